//! Correctly rounded float division.

use super::builder::{Source, run_of};
use super::*;
use crate::mir::Instr;
use madcap_amd_isa::{Generation, Operand, Slot, symbolic};

use super::float::{negated, one};

impl Selector<'_> {
    /// Scales the operands clear of the denormals, refines the reciprocal, and corrects the quotient by its residual.
    pub(super) fn divide(&mut self, value: Value) -> Words {
        let Inst { ty, args: [a, b, _], .. } = self.e[value];
        let is_single = ty == Type::F32;
        let [rcp, fma, mul, fixup] = match is_single {
            true => [I::V_RCP_F32, I::V_FMA_F32, I::V_MUL_F32, I::V_DIV_FIXUP_F32],
            false => [I::V_RCP_F64, I::V_FMA_F64, I::V_MUL_F64, I::V_DIV_FIXUP_F64],
        };

        let top = if self.words(a) == one(ty) { one(ty) } else { self.in_vgprs(a) };
        let bottom = self.in_vgprs(b);
        let [[divisor, _], [dividend, mut was_scaled]] =
            [false, true].map(|is_top| self.scale_for_division(&top, &bottom, is_top));
        if !is_single && self.target.generation == Generation::Gfx6 {
            // Its flag is wrong here, so this looks at which operands have changed.
            let [x, y] = [(&top, &dividend), (&bottom, &divisor)]
                .map(|(old, new)| self.valu(I::V_CMP_EQ_U32, [old[1].into(), new[1].into()]));
            was_scaled = self.valu(I::S_XOR_B64, [x.into(), y.into()]);
        }
        let mut inverse = self.valu(rcp, [divisor.clone().into()]);
        let (start, minus_divisor) = (self.out.mir.instrs.len(), negated(divisor.into()));
        let switches_mode = self.cx.flushes[usize::from(!is_single)];
        if switches_mode {
            self.set_denormals([false; 2]);
        }
        for _ in 0..if is_single { 1 } else { 2 } {
            let error = self.valu(fma, [minus_divisor.clone(), inverse.clone().into(), one(ty).into()]);
            inverse = self.multiply_add(fma, [error.into(), inverse.clone().into(), inverse.into()]);
        }
        let mut quotient = self.valu(mul, [dividend.clone().into(), inverse.clone().into()]);
        let mut rest = self.valu(fma, [minus_divisor.clone(), quotient.clone().into(), dividend.clone().into()]);
        if is_single {
            quotient = self.multiply_add(fma, [rest.into(), inverse.clone().into(), quotient.into()]);
            rest = self.valu(fma, [minus_divisor, quotient.clone().into(), dividend.into()]);
        }
        if switches_mode {
            self.set_denormals(self.cx.flushes);
            self.glue_since(start);
            self.mark(Traits::BARRIER);
        }
        let unscaled = self.unscale_quotient([rest.into(), inverse.into(), quotient.into()], &was_scaled);
        self.valu(fixup, [unscaled.into(), bottom.into(), top.into()])
    }

    pub(super) fn in_vgprs(&mut self, value: Value) -> Words {
        let words = self.words(value);
        run_of(self.in_bank(&words, Bank::Vector), words.len())
    }

    /// One operand of a division, and whether the quotient must be scaled back. The instruction has no modifiers, and tells
    /// its operands apart by their registers.
    pub(super) fn scale_for_division(&mut self, top: &[Word], bottom: &[Word], is_top: bool) -> [Words; 2] {
        let op = if top.len() == 1 { I::V_DIV_SCALE_F32 } else { I::V_DIV_SCALE_F64 };
        let instr = self.with_sources(op, &mut [if is_top { top } else { bottom }, bottom, top].map(Source::from));
        self.complete(instr)
    }

    pub(super) fn unscale_quotient(&mut self, mut sources: [Source; 3], was_scaled: &[Word]) -> Words {
        let op = if sources[0].words.len() == 1 { I::V_DIV_FMAS_F32 } else { I::V_DIV_FMAS_F64 };
        let mut instr = self.with_sources(op, &mut sources);
        let (start, vcc) =
            (self.out.mir.instrs.len(), self.fixed(Bank::Scalar, crate::allocate::VCC, was_scaled.len()));
        self.assign_all(vcc, was_scaled);
        // The instruction reads VCC without naming it.
        let result = self.bind_result(&mut instr, Slot::DST, Bank::Vector, sources[0].words.len());
        self.push(instr);
        self.marker(Slot::SRC0, vcc, was_scaled.len(), Traits::empty());
        self.marker(Slot::DST, instr.regs[Slot::DST.index()], result.len(), Traits::UPDATES);
        self.glue_since(start);
        result
    }

    fn set_denormals(&mut self, flushes: [bool; 2]) {
        const MODE: u32 = 1;
        let mode = u32::from(!flushes[0]) * 0b0011 + u32::from(!flushes[1]) * 0b1100;
        let mut instr: Instr =
            self.start(if self.target.supports(I::S_DENORM_MODE) { I::S_DENORM_MODE } else { I::S_SETREG_IMM32_B32 });
        if instr.inst.op() == I::S_DENORM_MODE {
            instr.inst.immediate = mode as i32;
        } else {
            (instr.inst[Slot::SRC0], instr.inst.literal) = (Operand::LITERAL, mode);
            instr.inst.immediate = symbolic::hardware_register(MODE, 4, 4) as i32;
        }
        self.push(instr);
    }
}
