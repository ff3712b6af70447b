//! The rules that tie the operands of a vector ALU instruction together.

use crate::check::{Checked, require, require_of};
use crate::{Feature, Flags, Form, Format, Generation, Inst, Modifier, Op, Operand, Role, Slot, Target};

/// The distinct scalar values that an instruction reads.
#[derive(Default)]
struct ScalarReads {
    seen: [u32; 8],
    count: usize,
}

impl ScalarReads {
    #[inline]
    fn add(&mut self, operand: Operand) {
        let key = operand.without(Operand::FLAGS).0;
        if !self.seen[..self.count].contains(&key) && self.count < self.seen.len() {
            self.seen[self.count] = key;
            self.count += 1;
        }
    }

    #[inline]
    fn add_sources(&mut self, inst: &Inst) -> Option<Slot> {
        if inst.row.has(Flags::READS_VCC) {
            self.add(Operand::VCC.sized(2));
        } else if inst.row.has(Flags::READS_M0) {
            self.add(Operand::M0);
        }
        let mut last = None;
        for spec in inst.row.operands().iter().filter(|spec| spec.slot.is_source() && spec.role <= Role::Constant) {
            let operand = inst[spec.slot];
            if operand.is_vector()
                || operand.is_inline()
                || operand.is(Operand::NULL)
                || operand.is(Operand::LDS_DIRECT)
            {
                continue;
            }
            if !inst.form.is_long() && spec.role == Role::Mask {
                last = Some(spec.slot);
                // The implied `vcc` does not share a read with a written `vcc_lo`.
                self.add(Operand::VCC.sized(2));
                continue;
            }
            // One literal read at two sizes takes the bus twice.
            self.add(if operand.is(Operand::LITERAL) { operand.sized(spec.ty.dwords) } else { operand });
            last = Some(spec.slot);
        }
        last
    }
}

const BUS: &str = "invalid operand (violates constant bus restrictions)";

impl Inst {
    /// How many distinct scalar registers and literals the instruction may read.
    #[inline]
    pub fn constant_bus_limit(&self, target: &Target) -> usize {
        let shift = matches!(self.op(), Op::V_LSHLREV_B64 | Op::V_LSHRREV_B64 | Op::V_ASHRREV_I64);
        if target.has(Feature::WideConstantBus) && !shift { 2 } else { 1 }
    }

    pub(crate) fn check_vector_alu(&self, target: &Target) -> Checked {
        let row = self.row;
        let mut reads = ScalarReads::default();
        let one_source_at_most = self.form == Form::E32
            && self[Slot::SRC2].is_off()
            && !row.has(Flags::READS_M0)
            && (self[Slot::SRC1].is_vector() || self[Slot::SRC1].is_off());
        if !one_source_at_most && let Some(slot) = reads.add_sources(self) {
            let lane_in_m0 = row.op == Op::V_WRITELANE_B32 && self[Slot::SRC1].is(Operand::M0);
            require_of(slot, reads.count <= self.constant_bus_limit(target) || lane_in_m0, BUS)?;
        }
        match self.form {
            Form::E32 => return Ok(()),
            Form::Dpp | Form::E64Dpp => self.check_dpp(target)?,
            Form::Sdwa if row.has(Flags::ACCUMULATES) && target.generation == Generation::Gfx8 => {
                require(self.get(Modifier::DstSel) == 6, "an accumulating instruction needs dst_sel:DWORD")?;
            }
            _ => {}
        }
        let absolute = self.operands.iter().any(|operand| operand.has(Operand::ABS));
        require(!absolute || row.operand(Slot::DST1).is_none(), "ABS not allowed in VOP3B instructions")?;
        require(!absolute || row.format != Format::Vinterp, "ABS not allowed in VINTERP instructions")?;
        match row.format {
            Format::Mai | Format::MaiScale => self.check_matrix(target),
            Format::Vop3p if !row.has(Flags::MIX) => {
                let allowed = |first: Flags| (row.flags.0 / first.0) as u32 & 7;
                require(self.get(Modifier::NegLo) & !allowed(Flags::NEG_LO0) == 0, "invalid neg_lo operand")?;
                require(self.get(Modifier::NegHi) & !allowed(Flags::NEG_HI0) == 0, "invalid neg_hi operand")?;
                require(self.get(Modifier::IndexKey) < 2 || row.has(Flags::INDEX_KEY4), "out of range index_key")
            }
            _ if matches!(row.op, Op::V_DOT2_F16_F16 | Op::V_DOT2_BF16_BF16) => {
                require(self.get(Modifier::OpSel) & 3 == 0, "invalid op_sel operand")
            }
            _ => Ok(()),
        }
    }

    fn check_matrix(&self, target: &Target) -> Checked {
        let (result, addend) = (self[Slot::DST], self[Slot::SRC2]);
        require(
            !self[Slot::SRC0].is_off() && !self[Slot::SRC1].is_off(),
            "cbsz and blgp must name a format from 0 to 4",
        )?;
        if !target.has(Feature::UnifiedAccumulators) {
            require_of(Slot::DST, result.is_agpr(), "the result must be in AGPRs on this GPU")?;
            require_of(Slot::SRC2, addend.is_vector(), "inline constants are not allowed for this operand")?;
        }
        if self.row.has(Flags::ACCUMULATES) || !addend.is_vector() {
            return Ok(());
        }
        require_of(
            Slot::SRC2,
            addend.is_agpr() == result.is_agpr(),
            "source 2 must be in the same register file as dst",
        )?;
        let distance = result.index().abs_diff(addend.index());
        let apart = distance == 0 || distance >= result.dwords() || result.dwords() <= 4;
        require_of(Slot::SRC2, apart, "source 2 operand must not partially overlap with dst")
    }

    pub(crate) fn check_pair(&self, x: &Self, y: &Self, target: &Target) -> Checked {
        require(target.has(Feature::Wave32), "instruction requires wavesize=32")?;
        let mut reads = ScalarReads::default();
        reads.add_sources(x);
        reads.add_sources(y);
        require(reads.count <= 2, BUS)?;
        require(
            (x[Slot::DST].index() ^ y[Slot::DST].index()) & 1 == 1,
            "one dst register must be even and the other odd",
        )?;
        // On gfx12 the second of two moves reads through the third port.
        if target.generation >= Generation::Gfx12 && x.op() == Op::V_MOV_B32 && y.op() == Op::V_MOV_B32 {
            return Ok(());
        }
        let third = |half: &Self| if half.row.has(Flags::ACCUMULATES) { half[Slot::DST] } else { half[Slot::SRC2] };
        let clash = |a: Operand, b: Operand, banks: u8| {
            a.is_vector() && b.is_vector() && a.index() % banks == b.index() % banks
        };
        require(!clash(x[Slot::SRC0], y[Slot::SRC0], 4), "src0 operands must use different VGPR banks")?;
        require(!clash(x[Slot::SRC1], y[Slot::SRC1], 4), "src1 operands must use different VGPR banks")?;
        require(!clash(third(x), third(y), 2), "src2 operands must use different VGPR banks")
    }
}
