//! Float arithmetic, comparisons and conversions.

use madcap_amd_isa::{Feature, Generation, Modifier, Operand};

use super::builder::Source;
use super::integer::{BIT_AND, BIT_OR, BIT_XOR};
use super::*;
use crate::ops::Special;

/// The instruction for a half, a float and a double.
type ByWidth = [I; 3];

/// In the order of [`FloatCond`], from the first that depends on its operands.
#[rustfmt::skip]
const COMPARES: [ByWidth; 14] = [
    [I::V_CMP_EQ_F16, I::V_CMP_EQ_F32, I::V_CMP_EQ_F64], [I::V_CMP_GT_F16, I::V_CMP_GT_F32, I::V_CMP_GT_F64],
    [I::V_CMP_GE_F16, I::V_CMP_GE_F32, I::V_CMP_GE_F64], [I::V_CMP_LT_F16, I::V_CMP_LT_F32, I::V_CMP_LT_F64],
    [I::V_CMP_LE_F16, I::V_CMP_LE_F32, I::V_CMP_LE_F64], [I::V_CMP_LG_F16, I::V_CMP_LG_F32, I::V_CMP_LG_F64],
    [I::V_CMP_O_F16, I::V_CMP_O_F32, I::V_CMP_O_F64], [I::V_CMP_U_F16, I::V_CMP_U_F32, I::V_CMP_U_F64],
    [I::V_CMP_NLG_F16, I::V_CMP_NLG_F32, I::V_CMP_NLG_F64], [I::V_CMP_NLE_F16, I::V_CMP_NLE_F32, I::V_CMP_NLE_F64],
    [I::V_CMP_NLT_F16, I::V_CMP_NLT_F32, I::V_CMP_NLT_F64], [I::V_CMP_NGE_F16, I::V_CMP_NGE_F32, I::V_CMP_NGE_F64],
    [I::V_CMP_NGT_F16, I::V_CMP_NGT_F32, I::V_CMP_NGT_F64], [I::V_CMP_NEQ_F16, I::V_CMP_NEQ_F32, I::V_CMP_NEQ_F64],
];

pub const HALF_ONE: u32 = 0x3C00;

pub(super) fn one(ty: Type) -> Words {
    match ty {
        Type::F16 => smallvec![Word::Const(HALF_ONE)],
        Type::F32 => smallvec![Word::Const(1f32.to_bits())],
        _ => smallvec![Word::Const(0), Word::Const((1f64.to_bits() >> 32) as u32)],
    }
}

pub fn by_width(ops: ByWidth, ty: Type) -> I {
    ops[(ty.width() / 32) as usize]
}

pub(super) fn negated(source: Source) -> Source {
    Source { modifiers: source.modifiers ^ Operand::NEG, ..source }
}

impl Selector<'_> {
    /// A float operand, with the negations and absolute values around it as modifiers.
    pub(super) fn float_source(&mut self, value: Value) -> Source {
        let (plain, modifiers) = self.without_signs(value);
        Source { words: self.words(plain), modifiers }
    }

    fn without_signs(&self, mut value: Value) -> (Value, u32) {
        let mut modifiers = 0;
        while let Some(Inst { op: op @ (Op::FNeg | Op::FAbs), ty, args: [inner, ..], .. }) =
            self.peek(value).filter(|inst| !inst.ty.is_vector())
        {
            let flag = if op == Op::FNeg { Operand::NEG } else { Operand::ABS };
            modifiers ^= if modifiers & Operand::ABS == 0 && ty.is_float() { flag } else { 0 };
            value = inner;
        }
        (value, modifiers)
    }

    pub(super) fn float(&mut self, value: Value) -> Words {
        let Inst { op, ty, args: [a, b, c], .. } = self.e[value];
        let from = self.e.ty(a);
        match op {
            Op::FNeg | Op::FAbs | Op::CopySign => return self.change_sign(op, a, b),
            Op::And | Op::Or | Op::Xor => return self.integer(value),
            Op::FAdd | Op::FSub | Op::FMul | Op::Fma if ty == Type::F32.vector(2) => return self.packed(value),
            _ if !madcap_opt::Machine::supports(self.cx, op, ty, from) => return self.no_instruction(value),
            _ if ty.is_vector() => return self.packed(value),
            Op::FCmp(cond) => return self.float_compare(cond, a, b),
            Op::FDiv => return self.divide(value),
            Op::FpTrunc if let Some(half) = self.half_of_short(value) => return half,
            Op::FpExt if let Some(single) = self.unrounded(a) => return self.words(single),
            Op::FAdd if let Some(mixed) = self.mixed_multiply_add([a, Value::NONE, b]) => return mixed,
            Op::FAdd | Op::FSub if let Some(fused) = self.unfused_multiply_add(value) => return fused,
            _ => {}
        }
        let (x, y) = (self.operand_of(value, a), self.operand_of(value, b));
        let unary = match op {
            Op::FAdd => return self.valu(by_width([I::V_ADD_F16, I::V_ADD_F32, I::V_ADD_F64], ty), [x, y]),
            Op::FSub if ty == Type::F64 => return self.valu(I::V_ADD_F64, [x, negated(y)]),
            Op::FSub => return self.valu(if ty == Type::F16 { I::V_SUB_F16 } else { I::V_SUB_F32 }, [x, y]),
            Op::FMul => return self.valu(by_width([I::V_MUL_F16, I::V_MUL_F32, I::V_MUL_F64], ty), [x, y]),
            Op::MinNum => return self.valu(by_width([I::V_MIN_F16, I::V_MIN_F32, I::V_MIN_F64], ty), [x, y]),
            Op::MaxNum => return self.valu(by_width([I::V_MAX_F16, I::V_MAX_F32, I::V_MAX_F64], ty), [x, y]),
            Op::Canonicalize => {
                return self.valu(by_width([I::V_MUL_F16, I::V_MUL_F32, I::V_MUL_F64], ty), [one(ty).into(), x]);
            }
            Op::Fma if let Some(mixed) = self.mixed_multiply_add([a, b, c]) => return mixed,
            Op::Fma => {
                let sources = [x, y, self.float_source(c)];
                return self.multiply_add(by_width([I::V_FMA_F16, I::V_FMA_F32, I::V_FMA_F64], ty), sources);
            }
            Op::IsFpClass(classes) => {
                return self.valu(
                    by_width([I::V_CMP_CLASS_F16, I::V_CMP_CLASS_F32, I::V_CMP_CLASS_F64], from),
                    [x, u32::from(classes).into()],
                );
            }
            Op::FpTrunc if ty == Type::BF16 => return self.valu(I::V_CVT_PK_BF16_F32, [x, 0.into()]),
            Op::Sqrt => I::V_SQRT_F16,
            Op::Exp2 => I::V_EXP_F16,
            Op::Log2 => I::V_LOG_F16,
            Op::Floor => by_width([I::V_FLOOR_F16, I::V_FLOOR_F32, I::V_FLOOR_F64], ty),
            Op::Ceil => by_width([I::V_CEIL_F16, I::V_CEIL_F32, I::V_CEIL_F64], ty),
            Op::RoundToZero => by_width([I::V_TRUNC_F16, I::V_TRUNC_F32, I::V_TRUNC_F64], ty),
            Op::RoundEven => by_width([I::V_RNDNE_F16, I::V_RNDNE_F32, I::V_RNDNE_F64], ty),
            _ => match (op, from == Type::F64 || ty == Type::F64) {
                (Op::FpExt, false) => I::V_CVT_F32_F16,
                (Op::FpExt, true) => I::V_CVT_F64_F32,
                (Op::FpTrunc, false) => I::V_CVT_F16_F32,
                (Op::FpTrunc, true) => I::V_CVT_F32_F64,
                (Op::SiToFp, false) => I::V_CVT_F32_I32,
                (Op::SiToFp, true) => I::V_CVT_F64_I32,
                (Op::UiToFp, false) => I::V_CVT_F32_U32,
                (Op::UiToFp, true) => I::V_CVT_F64_U32,
                (Op::FpToSi | Op::FpToSiSat, false) => I::V_CVT_I32_F32,
                (Op::FpToSi | Op::FpToSiSat, true) => I::V_CVT_I32_F64,
                (_, false) => I::V_CVT_U32_F32,
                (_, true) => I::V_CVT_U32_F64,
            },
        };
        self.valu(unary, [x])
    }

    /// A single holds a 16-bit integer exactly, so going by way of one changes nothing.
    fn half_of_short(&mut self, value: Value) -> Option<Words> {
        let Inst { op, ty, args: [integer, ..], .. } = self.peek(self.e[value].args[0])?;
        let direct = match op {
            Op::SiToFp if self.e.fits_signed(integer, 16) => I::V_CVT_F16_I16,
            Op::UiToFp if self.e.fits_unsigned(integer, 16) => I::V_CVT_F16_U16,
            _ => return None,
        };
        let word = self.word(integer);
        ((ty, self.e.ty(value)) == (Type::F32, Type::F16) && self.target.supports(direct))
            .then(|| self.valu(direct, [word.into()]))
    }

    /// The single behind a half, if rounding it changed nothing: it is the greater or lesser of two halves.
    fn unrounded(&self, half: Value) -> Option<Value> {
        let [single, ..] = self.peek(half).filter(|inst| (inst.op, inst.ty) == (Op::FpTrunc, Type::F16))?.args;
        let Inst { op: Op::MinNum | Op::MaxNum, ty: Type::F32, args: [a, b, _], .. } = self.e[single] else {
            return None;
        };
        let is_half = |operand: Value| match self.e[operand] {
            Inst { op: Op::FpExt, args: [source, ..], .. } => self.e.ty(source) == Type::F16,
            Inst { op: Op::Const(bits), .. } => {
                let size = f32::from_bits(bits.get() as u32).abs();
                size == 0.0 || bits.get().trailing_zeros() >= 13 && (2f32.powi(-14)..65536.0).contains(&size)
            }
            _ => false,
        };
        (is_half(a) && is_half(b) && !self.cx.flushes[1]).then_some(single)
    }

    /// Before gfx12, `min` and `max` pass on a signalling NaN instead of ignoring it, so one must be made quiet first.
    pub(super) fn needs_quieting(&self, user: Value, operand: Value) -> bool {
        matches!(self.e[user].op, Op::MinNum | Op::MaxNum)
            && operand != Value::NONE
            && !self.e[user].flags.contains(Flags::NNAN)
            && self.target.generation < Generation::Gfx12
            && !self.is_quiet(operand, 4)
    }

    pub(super) fn operand_of(&mut self, user: Value, operand: Value) -> Source {
        let (ty, source) = (self.e.ty(user), self.float_source(operand));
        if !self.needs_quieting(user, operand) {
            return source;
        }
        let max =
            if ty.is_vector() { I::V_PK_MAX_F16 } else { by_width([I::V_MAX_F16, I::V_MAX_F32, I::V_MAX_F64], ty) };
        self.valu(max, [source.clone(), source]).into()
    }

    pub(super) fn is_quiet(&self, value: Value, depth: u32) -> bool {
        use Op::*;
        let Inst { op, ty, args: [a, b, c], .. } = self.e[value];
        match op {
            Target(_) => matches!(Special::of(op), Some(Special::Divide | Special::Instruction(_))),
            FAdd | FSub | FMul | FDiv | Fma | MinNum | MaxNum | Minimum | Maximum | Canonicalize | FpExt | FpTrunc
            | UiToFp | SiToFp | Undef => true,
            Const(bits) => {
                bits.get() & ty.lane().mask() >> 1 <= ty.lane().sign_bit() - (1 << ty.lane().fraction_bits())
            }
            Build if ty.lanes() == 2 => depth > 0 && self.is_quiet(a, depth - 1) && self.is_quiet(b, depth - 1),
            Extract(_) if self.e.ty(a).is_float() => depth > 0 && self.is_quiet(a, depth - 1),
            FNeg | FAbs => depth > 0 && self.is_quiet(a, depth - 1),
            Select => depth > 0 && self.is_quiet(b, depth - 1) && self.is_quiet(c, depth - 1),
            _ => false,
        }
    }

    fn change_sign(&mut self, op: Op, a: Value, b: Value) -> Words {
        let (ty, mut words) = (self.e.ty(a), self.words(a));
        let sign = match ty.width() {
            16 if ty.is_vector() => 0x8000_8000,
            16 => 0x8000,
            _ => 0x8000_0000,
        };
        let top = words.len() - 1;
        words[top] = match op {
            Op::FNeg => self.dword(BIT_XOR, words[top], Word::Const(sign)),
            Op::FAbs => self.dword(BIT_AND, words[top], Word::Const(!sign)),
            _ => match self.words(b)[top] {
                donor if self.is_scalar(&[words[top], donor]) => {
                    let parts = [(words[top], !sign), (donor, sign)]
                        .map(|(word, mask)| self.dword(BIT_AND, word, Word::Const(mask)));
                    self.dword(BIT_OR, parts[0], parts[1])
                }
                donor => self.alu(I::V_BFI_B32, [Word::Const(!sign), words[top], donor]),
            },
        };
        words
    }

    pub(super) fn float_compare(&mut self, cond: FloatCond, a: Value, b: Value) -> Words {
        let (mut cond, mut sources) = (cond, [self.float_source(a), self.float_source(b)]);
        if self.is_scalar(&sources[1].words) {
            cond = cond.swapped();
            sources.reverse();
        }
        match COMPARES.get((cond as usize).wrapping_sub(1)) {
            Some(&ops) => self.valu(by_width(ops, self.e.ty(a)), sources),
            None => smallvec![Word::Const(if cond == FloatCond::True { u32::MAX } else { 0 }); self.dwords(Type::I1)],
        }
    }

    /// Two floats rounded to a pair of halves or bfloats by one instruction.
    pub(super) fn round_pair(&mut self, pieces: &[Value]) -> Option<Word> {
        let &[low, high] = pieces else { return None };
        let op = if self.e.ty(low) == Type::BF16 { I::V_CVT_PK_BF16_F32 } else { I::V_CVT_PK_F16_F32 };
        let single = |lane| {
            self.peek(lane).filter(|inst| inst.op == Op::FpTrunc && self.target.supports(op)).map(|inst| inst.args[0])
        };
        let sources = [single(low)?, single(high)?].map(|single| self.float_source(single));
        Some(self.valu(op, sources)[0])
    }

    /// `v_mad_f32` rounds its product, so it is a multiplication and an addition, except that it flushes denormals.
    fn unfused_multiply_add(&mut self, value: Value) -> Option<Words> {
        let Inst { op, ty, args, .. } = self.e[value];
        if ty != Type::F32 || !self.cx.flushes[0] || !self.target.has(Feature::MadMacF32) {
            return None;
        }
        let product_in = |side: usize| {
            let mad = match self.e[args[side]].op {
                Op::FMul => I::V_MAD_F32,
                Op::Intrinsic(symbol) if self.cx.program.intrinsic(symbol)?.0.op() == Some(I::V_MUL_DX9_ZERO_F32) => {
                    I::V_MAD_LEGACY_F32
                }
                _ => return None,
            };
            Some((side, mad, self.absorb(args[side], self.e[args[side]].op)?))
        };
        let (side, mad, [a, b, _]) = product_in(0).or_else(|| product_in(1))?;
        let mut sources = [a, b, args[1 - side]].map(|operand| self.float_source(operand));
        if op == Op::FSub {
            sources[2 - 2 * side].modifiers ^= Operand::NEG;
        }
        Some(self.multiply_add(mad, sources))
    }

    /// Widening a half is exact, so `v_fma_mix_f32` can do it on the way, from either half of a register. A
    /// missing factor is one.
    fn mixed_multiply_add(&mut self, args: [Value; 3]) -> Option<Words> {
        let half_behind = |arg| {
            self.absorb(arg, Op::FpExt)
                .map(|[half, ..]| half)
                .filter(|&half| (self.e.ty(half), self.e.ty(arg)) == (Type::F16, Type::F32))
        };
        let halves = args.map(half_behind);
        if halves == [None; 3] || !self.target.supports(I::V_FMA_MIX_F32) || self.cx.flushes != [false; 2] {
            return None;
        }
        let (mut is_half, mut is_high) = (0, 0);
        let mut sources = [0, 1, 2].map(|index| {
            let (operand, modifiers) = self.without_signs(halves[index].unwrap_or(args[index]));
            let is_one = operand == Value::NONE
                || halves[index].is_none() && self.e.f.const_bits(operand) == Some(1f32.to_bits().into());
            let (word, start) = match halves[index] {
                _ if is_one => (Word::Const(HALF_ONE), 0),
                Some(_) => self.field_of(operand),
                None => (self.word(operand), 0),
            };
            is_half |= u32::from(is_one || halves[index].is_some()) << index;
            is_high |= (start / 16) << index;
            // The tables take every source for a half, so another constant would be cut short.
            let is_ready = is_one || matches!(word, Word::Reg(_));
            Source {
                modifiers,
                ..(if is_ready { word } else { Word::Reg(self.in_bank(&[word], Bank::Scalar)) }).into()
            }
        });
        let mut instr = self.with_sources(I::V_FMA_MIX_F32, &mut sources);
        instr.inst.set(Modifier::OpSel, is_high);
        instr.inst.set(Modifier::OpSelHi, is_half);
        Some(self.complete(instr)[0].clone())
    }

    /// A literal gets the short form that has room for it. An inline constant needs no room.
    pub(super) fn multiply_add(&mut self, op: I, mut sources: [Source; 3]) -> Words {
        let is_literal = |source: &Source| {
            let ty = madcap_amd_isa::Type::new(madcap_amd_isa::Element::F32, 1);
            matches!(source.words[..], [Word::Const(bits)] if Operand::inline(self.target, ty, bits.into()).is_none())
        };
        if is_literal(&sources[0]) || !is_literal(&sources[1]) && self.is_scalar(&sources[1].words) {
            sources.swap(0, 1);
        }
        let forms = match op {
            I::V_MAD_F32 => Some([I::V_MADMK_F32, I::V_MADAK_F32]),
            I::V_FMA_F32 => Some([I::V_FMAMK_F32, I::V_FMAAK_F32]),
            _ => None,
        };
        let is_vector = sources.each_ref().map(|source| !self.is_scalar(&source.words));
        let has_room = is_vector[0] || self.target.has(Feature::WideConstantBus) && !is_literal(&sources[0]);
        match forms.filter(|forms| {
            self.target.supports(forms[0]) && has_room && sources.iter().all(|source| source.modifiers == 0)
        }) {
            Some([literal_factor, _]) if is_literal(&sources[1]) && is_vector[2] => self.valu(literal_factor, sources),
            Some([_, literal_addend]) if is_literal(&sources[2]) && is_vector[1] => self.valu(literal_addend, sources),
            _ => {
                let result = self.valu(op, sources);
                self.mark(Traits::ACCUMULATES);
                result
            }
        }
    }
}
