//! Integer arithmetic, logic and comparisons.

use madcap_amd_isa::{Feature, Generation, Modifier, Operand};

use super::builder::Source;
use super::control::{AND, AND_NOT, OR};
use super::*;
use crate::mir::Instr;

const ZERO: Word = Word::Const(0);
pub const BIT_AND: [I; 2] = [I::S_AND_B32, I::V_AND_B32];
pub const BIT_OR: [I; 2] = [I::S_OR_B32, I::V_OR_B32];
pub const BIT_XOR: [I; 2] = [I::S_XOR_B32, I::V_XOR_B32];
pub const SHIFT_LEFT: [I; 2] = [I::S_LSHL_B32, I::V_LSHLREV_B32];
pub const SHIFT_RIGHT: [I; 2] = [I::S_LSHR_B32, I::V_LSHRREV_B32];
const SHIFT_SIGNED: [I; 2] = [I::S_ASHR_I32, I::V_ASHRREV_I32];

/// In the order of [`IntCond`].
#[rustfmt::skip]
const SCALAR_COMPARES: [I; 10] = [
    I::S_CMP_EQ_U32, I::S_CMP_LG_U32, I::S_CMP_LT_U32, I::S_CMP_GE_U32, I::S_CMP_GT_U32, I::S_CMP_LE_U32,
    I::S_CMP_LT_I32, I::S_CMP_GE_I32, I::S_CMP_GT_I32, I::S_CMP_LE_I32,
];
#[rustfmt::skip]
const VECTOR_COMPARES: [[I; 10]; 3] = [
    [I::V_CMP_EQ_U16, I::V_CMP_NE_U16, I::V_CMP_LT_U16, I::V_CMP_GE_U16, I::V_CMP_GT_U16, I::V_CMP_LE_U16,
     I::V_CMP_LT_I16, I::V_CMP_GE_I16, I::V_CMP_GT_I16, I::V_CMP_LE_I16],
    [I::V_CMP_EQ_U32, I::V_CMP_NE_U32, I::V_CMP_LT_U32, I::V_CMP_GE_U32, I::V_CMP_GT_U32, I::V_CMP_LE_U32,
     I::V_CMP_LT_I32, I::V_CMP_GE_I32, I::V_CMP_GT_I32, I::V_CMP_LE_I32],
    [I::V_CMP_EQ_U64, I::V_CMP_NE_U64, I::V_CMP_LT_U64, I::V_CMP_GE_U64, I::V_CMP_GT_U64, I::V_CMP_LE_U64,
     I::V_CMP_LT_I64, I::V_CMP_GE_I64, I::V_CMP_GT_I64, I::V_CMP_LE_I64],
];

impl Selector<'_> {
    pub(super) fn integer(&mut self, value: Value) -> Words {
        let Inst { op, ty, args: [a, b, _], .. } = self.e[value];
        match op {
            Op::ICmp(cond) => self.compare(cond, a, b),
            Op::Trunc => smallvec![self.word(a)],
            Op::ZExt | Op::SExt => {
                let low = self.extended(a, op == Op::SExt);
                match self.dwords(ty) {
                    1 => smallvec![low],
                    _ if op == Op::ZExt => smallvec![low, ZERO],
                    _ => smallvec![low, self.dword(SHIFT_SIGNED, low, Word::Const(31))],
                }
            }
            _ if ty == Type::I1 => self.mask_logic(op, a, b),
            _ if ty == Type::I16.vector(2)
                && let Some(packed) = packed_integer(op) =>
            {
                self.packed_integers(value, packed)
            }
            Op::UAddSat | Op::USubSat | Op::SAddSat | Op::SSubSat if let Some(packed) = packed_integer(op) => {
                match ty {
                    Type::I16 => self.packed_integers(value, packed),
                    Type::I32 => self.saturated(op, a, b),
                    _ => self.no_instruction(value),
                }
            }
            _ if self.dwords(ty) == 2 => self.wide(value),
            _ => self.narrow(value).map_or_else(|| self.no_instruction(value), |word| smallvec![word]),
        }
    }

    /// An operation on single dwords, with the identities that splitting a wider value brings out.
    pub(super) fn dword(&mut self, ops: [I; 2], a: Word, b: Word) -> Word {
        match (a, b) {
            (x, Word::Const(u32::MAX)) | (Word::Const(u32::MAX), x) if ops == BIT_AND => x,
            (_, ZERO) | (ZERO, _) if ops == BIT_AND => ZERO,
            (x, ZERO) | (ZERO, x) if ops == BIT_OR || ops == BIT_XOR => x,
            (x, ZERO) | (x @ ZERO, _) if [SHIFT_LEFT, SHIFT_RIGHT, SHIFT_SIGNED].contains(&ops) => x,
            _ => self.either(ops, &[a], &[b])[0],
        }
    }

    pub(super) fn add(&mut self, a: Word, b: Word) -> Word {
        let vector = if self.target.supports(I::V_ADD_NC_U32) { I::V_ADD_NC_U32 } else { I::V_ADD_CO_U32 };
        match (a, b) {
            (Word::Const(a), Word::Const(b)) => Word::Const(a.wrapping_add(b)),
            (x, ZERO) | (ZERO, x) => x,
            _ => self.dword([I::S_ADD_I32, vector], a, b),
        }
    }

    fn subtract(&mut self, a: Word, b: Word) -> Word {
        let vector = if self.target.supports(I::V_SUB_NC_U32) { I::V_SUB_NC_U32 } else { I::V_SUB_CO_U32 };
        self.dword([I::S_SUB_I32, vector], a, b)
    }

    fn saturated(&mut self, op: Op, a: Value, b: Value) -> Words {
        let vector = match op {
            Op::UAddSat => I::V_ADD_NC_U32,
            Op::USubSat => I::V_SUB_NC_U32,
            Op::SAddSat => I::V_ADD_NC_I32,
            _ => I::V_SUB_NC_I32,
        };
        // Only the long form has `clamp`, and before gfx10 that has no literal.
        let sources = [a, b].map(|operand| match self.word(operand) {
            word @ Word::Const(_) if !self.target.has(Feature::Vop3Literal) => {
                Word::Reg(self.in_bank(&[word], Bank::Scalar)).into()
            }
            word => word.into(),
        });
        let result = self.valu(vector, sources);
        self.last().inst.set(Modifier::Clamp, 1);
        result
    }

    fn mask_logic(&mut self, op: Op, a: Value, b: Value) -> Words {
        let inverse_of = |value: Value| {
            self.peek(value).filter(|inst| inst.op == Op::Xor && self.e.bits_of(inst.args[1]) == Some(1))
        };
        let (plain, inverted) = match op {
            Op::And => (AND, Some(AND_NOT)),
            Op::Or => (OR, Some([I::S_OR_NOT1_B32, I::S_OR_NOT1_B64])),
            _ => ([I::S_XOR_B32, I::S_XOR_B64], None),
        };
        let (ops, a, b) = match (inverted, inverse_of(a), inverse_of(b)) {
            (Some(ops), _, Some(inverse)) => (ops, a, inverse.args[0]),
            (Some(ops), Some(inverse), _) => (ops, b, inverse.args[0]),
            _ => (plain, a, b),
        };
        let (x, y) = (self.words(a), self.words(b));
        if op == Op::Xor && x.iter().chain(&y).all(|&word| word == Word::Const(u32::MAX)) {
            return smallvec![ZERO; x.len()];
        }
        let result = self.valu(self.for_masks(ops), [x.into(), y.into()]);
        if let Word::Reg(mask) = result[0] {
            self.out.mir.group_mut(mask).is_mask = true;
        }
        result
    }

    /// Emits a comparison that sets SCC, if the scalar unit can do it.
    pub(super) fn scalar_compare(&mut self, cond: IntCond, a: Value, b: Value) -> bool {
        let (x, y) = self.comparands(cond, a, b, true);
        let op = match x.len() {
            _ if !self.is_scalar(&x) || !self.is_scalar(&y) => return false,
            1 => SCALAR_COMPARES[cond as usize],
            _ if cond.is_equality() && self.target.supports(I::S_CMP_EQ_U64) => {
                [I::S_CMP_EQ_U64, I::S_CMP_LG_U64][cond as usize]
            }
            _ => return false,
        };
        self.valu(op, [x.into(), y.into()]);
        true
    }

    /// The operands in as few dwords as will do. With `extends`, short ones fill theirs.
    fn comparands(&mut self, cond: IntCond, a: Value, b: Value, extends: bool) -> (Words, Words) {
        let fit = |bits| if cond.is_signed() { self.e.fits_signed(bits, 32) } else { self.e.fits_unsigned(bits, 32) };
        let (is_short, is_narrow) = (self.e.ty(a) == Type::I16 && extends, fit(a) && fit(b));
        let [x, y] = [a, b].map(|operand| match is_short {
            true => smallvec![self.extended(operand, cond.is_signed())],
            false if is_narrow => smallvec![self.word(operand)],
            false => self.words(operand),
        });
        (x, y)
    }

    fn compare(&mut self, cond: IntCond, a: Value, b: Value) -> Words {
        if self.scalar_compare(cond, a, b) {
            return self.scc_as_mask();
        }
        self.vector_compare(cond, a, b)
    }

    /// What the last instruction left in SCC.
    pub(super) fn scc_as_mask(&mut self) -> Words {
        let [ones, zeros] =
            [u32::MAX, 0].map(|bits| Source::from(Words::from_elem(Word::Const(bits), self.dwords(Type::I1))));
        let mask = self.valu(self.for_masks([I::S_CSELECT_B32, I::S_CSELECT_B64]), [ones, zeros]);
        self.mark(Traits::GLUED);
        mask
    }

    pub(super) fn vector_compare(&mut self, cond: IntCond, a: Value, b: Value) -> Words {
        let has_short = self.e.ty(a) == Type::I16 && self.target.supports(I::V_CMP_EQ_U16);
        let (x, y) = self.comparands(cond, a, b, !has_short);
        let row = &VECTOR_COMPARES[if has_short { 0 } else { x.len() }];
        // The short form takes a scalar only as its first source.
        if self.is_scalar(&y) {
            self.valu(row[cond.swapped() as usize], [y.into(), x.into()])
        } else {
            self.valu(row[cond as usize], [x.into(), y.into()])
        }
    }

    fn narrow(&mut self, value: Value) -> Option<Word> {
        let Inst { op, ty, args: [a, b, c], .. } = self.e[value];
        if let Some(fused) = self.fuse(op, ty, a, b).or_else(|| op.is_commutative().then(|| self.fuse(op, ty, b, a))?) {
            return Some(fused);
        }
        let (x, y) = (self.word(a), self.word(b));
        let is_scalar = self.is_scalar(&[x, y]);
        Some(match op {
            Op::Add | Op::PtrAdd => self.add(x, y),
            Op::Sub => self.subtract(x, y),
            Op::Mul => self.multiply(a, b),
            Op::MulHiU => self.dword([I::S_MUL_HI_U32, I::V_MUL_HI_U32], x, y),
            Op::MulHiS => self.dword([I::S_MUL_HI_I32, I::V_MUL_HI_I32], x, y),
            Op::And => self.dword(BIT_AND, x, y),
            Op::Or => self.dword(BIT_OR, x, y),
            Op::Xor => self.dword(BIT_XOR, x, y),
            Op::Shl | Op::LShr | Op::AShr
                if ty == Type::I16 && !is_scalar && self.target.supports(I::V_LSHLREV_B16) =>
            {
                let shifts = [(Op::Shl, I::V_LSHLREV_B16), (Op::LShr, I::V_LSHRREV_B16), (Op::AShr, I::V_ASHRREV_I16)];
                self.alu(shifts.into_iter().find(|&(shift, _)| shift == op)?.1, [y, x])
            }
            Op::Shl => self.dword(SHIFT_LEFT, x, y),
            Op::LShr
                if y == Word::Const(31)
                    && let Some([unshifted, ..]) = self.absorb(a, Op::AShr) =>
            {
                let word = self.word(unshifted);
                self.dword(SHIFT_RIGHT, word, y)
            }
            Op::LShr | Op::AShr => {
                let extended = self.extended(a, op == Op::AShr);
                self.dword(if op == Op::AShr { SHIFT_SIGNED } else { SHIFT_RIGHT }, extended, y)
            }
            Op::UMin => self.dword([I::S_MIN_U32, I::V_MIN_U32], x, y),
            Op::UMax => self.dword([I::S_MAX_U32, I::V_MAX_U32], x, y),
            Op::SMin => self.dword([I::S_MIN_I32, I::V_MIN_I32], x, y),
            Op::SMax => self.dword([I::S_MAX_I32, I::V_MAX_I32], x, y),
            Op::Abs if is_scalar => self.alu(I::S_ABS_I32, [x]),
            Op::Abs => {
                let negated = self.subtract(ZERO, x);
                self.alu(I::V_MAX_I32, [x, negated])
            }
            Op::BitReverse => self.alu(if is_scalar { I::S_BREV_B32 } else { I::V_BFREV_B32 }, [x]),
            Op::ByteSwap if self.target.supports(I::V_PERM_B32) => {
                self.alu(I::V_PERM_B32, [ZERO, x, Word::Const(if ty == Type::I16 { 0x0001 } else { 0x0001_0203 })])
            }
            Op::ByteSwap => {
                let [odd, even] = [8, 24].map(|amount| self.alu(I::V_ALIGNBIT_B32, [x, x, Word::Const(amount)]));
                self.alu(I::V_BFI_B32, [Word::Const(0x00FF_00FF), even, odd])
            }
            Op::Ctpop | Op::Ctlz | Op::Cttz => self.count_bits(value),
            Op::FunnelShl | Op::FunnelShr => {
                let amount = self.word(c);
                self.funnel_shift(op == Op::FunnelShl, x, y, amount)
            }
            _ => return None,
        })
    }

    /// A vector instruction that does `op` and the operation behind its operand `inner` at once.
    fn fuse(&mut self, op: Op, ty: Type, inner: Value, other: Value) -> Option<Word> {
        use Op::*;
        let inner_op = self.e[inner].op;
        // One instruction takes a field from the unshifted word, so the shift may have other uses.
        let is_field = (op, inner_op) == (AShr, Shl) && {
            let shifted = self.word(inner);
            !self.is_scalar(&[shifted])
        };
        let [p, q, _] = if is_field { self.peek(inner)?.args } else { self.absorb(inner, inner_op)? };
        let is_sum = op == Add || op == PtrAdd;
        let bits = |value| self.e.bits_of(value).map(|bits| bits as u32);
        let fused = match (op, inner_op) {
            (_, Mul) if is_sum && self.fit_24_bits(p, q, false) => I::V_MAD_U32_U24,
            (_, Mul) if is_sum && self.fit_24_bits(p, q, true) => I::V_MAD_I32_I24,
            (_, Shl) if is_sum => I::V_LSHL_ADD_U32,
            (_, Add | PtrAdd) if is_sum => I::V_ADD3_U32,
            (_, Xor) if is_sum => I::V_XAD_U32,
            (Shl, Add) => I::V_ADD_LSHL_U32,
            (Or, Shl) => I::V_LSHL_OR_B32,
            (Or, And) => I::V_AND_OR_B32,
            (Or, Or) => I::V_OR3_B32,
            (Xor, Xor) => I::V_XOR3_B32,
            (UMin, UMin) => I::V_MIN3_U32,
            (UMax, UMax) => I::V_MAX3_U32,
            (SMin, SMin) => I::V_MIN3_I32,
            (SMax, SMax) => I::V_MAX3_I32,
            (And, LShr)
                if ty == Type::I32
                    && bits(other).is_some_and(|mask| mask.checked_add(1).is_some_and(u32::is_power_of_two)) =>
            {
                let sources = [self.word(p), self.word(q), Word::Const(bits(other)?.count_ones())];
                return Some(self.alu(I::V_BFE_U32, sources));
            }
            (AShr, Shl) if ty == Type::I32 && bits(other) >= bits(q) && bits(q).is_some_and(|left| left > 0) => {
                let sources = [Word::Const(bits(other)? - bits(q)?), Word::Const(32 - bits(other)?)];
                let shifted = self.word(p);
                return Some(self.alu(I::V_BFE_I32, [shifted, sources[0], sources[1]]));
            }
            // `r ^ (m & (s ^ r))` takes `s` where `m` is set, and else `r`.
            (Xor, And) => {
                let differs = |side: Value| {
                    self.absorb(side, Xor).and_then(|[x, y, _]| [(x, y), (y, x)].into_iter().find(|&(x, _)| x == other))
                };
                let (mask, (_, set)) = differs(p).map(|pair| (q, pair)).or(differs(q).map(|pair| (p, pair)))?;
                let sources = [mask, set, other].map(|operand| self.word(operand));
                return Some(self.alu(I::V_BFI_B32, sources));
            }
            _ => return None,
        };
        let sources = [p, q, other].map(|operand| self.word(operand));
        if fused == I::V_XOR3_B32 && self.target.supports(I::V_BITOP3_B32) {
            let result = self.alu(I::V_BITOP3_B32, sources);
            self.last().inst.set(Modifier::Bitop3, 0x96);
            return Some(result);
        }
        // Without literals, a constant goes in an SGPR, and there is room for only one of those.
        let is_large =
            |word: Word| matches!(word, Word::Const(bits) if Operand::integer((bits as i32).into()).is_none());
        let on_bus = |&word: &Word| is_large(word) || matches!(word, Word::Reg(_)) && self.is_scalar(&[word]);
        let needs_move = self.target.generation < Generation::Gfx10
            && sources.into_iter().any(is_large)
            && sources.into_iter().filter(on_bus).count() > 1;
        (self.target.supports(fused) && !needs_move).then(|| self.alu(fused, sources))
    }

    /// The low bits of a short product do not depend on the bits above its factors' own.
    fn fit_24_bits(&self, a: Value, b: Value, is_signed: bool) -> bool {
        let fits = |value| if is_signed { self.e.fits_signed(value, 24) } else { self.e.fits_unsigned(value, 24) };
        self.e.ty(a) == Type::I16 || fits(a) && fits(b)
    }

    /// The low dword of a product.
    fn multiply(&mut self, a: Value, b: Value) -> Word {
        let vector = match () {
            _ if self.fit_24_bits(a, b, false) => I::V_MUL_U32_U24,
            _ if self.fit_24_bits(a, b, true) => I::V_MUL_I32_I24,
            _ => I::V_MUL_LO_U32,
        };
        let (x, y) = (self.word(a), self.word(b));
        self.product(vector, x, y)
    }

    /// A full vector multiplication takes four times as long as a shift and an addition.
    fn product(&mut self, vector: I, x: Word, y: Word) -> Word {
        match y {
            Word::Const(factor)
                if factor.wrapping_sub(1).is_power_of_two()
                    && vector == I::V_MUL_LO_U32
                    && !self.is_scalar(&[x])
                    && self.target.supports(I::V_LSHL_ADD_U32) =>
            {
                self.alu(I::V_LSHL_ADD_U32, [x, Word::Const((factor - 1).ilog2()), x])
            }
            _ => self.dword([I::S_MUL_I32, vector], x, y),
        }
    }

    pub(super) fn funnel_shift(&mut self, is_left: bool, high: Word, low: Word, amount: Word) -> Word {
        let (high, low, amount) = match amount {
            Word::Const(bits) if bits % 32 == 0 => return if is_left { high } else { low },
            Word::Const(bits) => (high, low, Word::Const(if is_left { 32 - bits % 32 } else { bits % 32 })),
            _ if !is_left => (high, low, amount),
            _ if high == low => (high, low, self.subtract(ZERO, amount)),
            // A shift left by zero would be one right by 32, so the pair first moves right by one.
            _ => {
                let (top, inverse) =
                    (self.dword(SHIFT_RIGHT, high, Word::Const(1)), self.dword(BIT_XOR, amount, Word::Const(u32::MAX)));
                (top, self.funnel_shift(false, high, low, Word::Const(1)), inverse)
            }
        };
        if matches!(amount, Word::Const(_)) && self.is_scalar(&[high, low]) {
            return self.valu(I::S_LSHR_B64, [[low, high].as_slice().into(), amount.into()])[0];
        }
        self.alu(I::V_ALIGNBIT_B32, [high, low, amount])
    }

    /// The hardware's searches give all ones where they find no bit, which an unsigned minimum turns into the width.
    fn count_bits(&mut self, value: Value) -> Word {
        let Inst { op, flags, args: [a, ..], .. } = self.e[value];
        let mut words = self.words(a);
        let width = 32 * words.len() as u32;
        let (scalar, vector) = match op {
            Op::Ctpop => ([I::S_BCNT1_I32_B32, I::S_BCNT1_I32_B64], I::V_BCNT_U32_B32),
            Op::Ctlz => ([I::S_CLZ_I32_U32, I::S_CLZ_I32_U64], I::V_CLZ_I32_U32),
            _ => ([I::S_CTZ_I32_B32, I::S_CTZ_I32_B64], I::V_CTZ_I32_B32),
        };
        let count = if self.is_scalar(&words) {
            self.valu(scalar[words.len() - 1], [words.into()])[0]
        } else if op == Op::Ctpop {
            words.into_iter().filter(|&word| word != ZERO).fold(ZERO, |sum, word| self.alu(vector, [word, sum]))
        } else {
            if op == Op::Ctlz {
                words.reverse();
            }
            let first = self.alu(vector, [words[0]]);
            words.get(1).map_or(first, |&second| {
                let found = self.alu(vector, [second]);
                let further = self.alu(I::V_OR_B32, [Word::Const(32), found]);
                self.alu(I::V_MIN_U32, [first, further])
            })
        };
        if op == Op::Ctpop || flags.contains(Flags::NONZERO) {
            count
        } else {
            self.dword([I::S_MIN_U32, I::V_MIN_U32], count, Word::Const(width))
        }
    }

    /// Adds or subtracts numbers of several dwords.
    pub(super) fn carry_chain(&mut self, adds: bool, a: &[Word], b: &[Word]) -> Words {
        let pairs = a.iter().zip(b).enumerate();
        if self.is_scalar(a) && self.is_scalar(b) {
            let ops = if adds { [I::S_ADD_U32, I::S_ADDC_U32] } else { [I::S_SUB_U32, I::S_SUBB_U32] };
            let steps: Vec<_> = pairs
                .map(|(index, (&a, &b))| self.with_sources(ops[index.min(1)], &mut [a.into(), b.into()]))
                .collect();
            let glued = |index| if index > 0 { Traits::GLUED } else { Traits::empty() };
            return steps
                .into_iter()
                .enumerate()
                .map(|(index, instr)| self.complete(Instr { traits: glued(index), ..instr })[0][0])
                .collect();
        }
        let ops = if adds { [I::V_ADD_CO_U32, I::V_ADD_CO_CI_U32] } else { [I::V_SUB_CO_U32, I::V_SUB_CO_CI_U32] };
        let mut carry = Words::new();
        let step = |(index, (&a, &b)): (usize, (&Word, &Word))| {
            let mut sources = [a.into(), b.into(), carry.clone().into()];
            let instr = self.with_sources(ops[index.min(1)], &mut sources[..2 + index.min(1)]);
            let [sum, out] = self.complete(instr);
            carry = out;
            sum[0]
        };
        pairs.map(step).collect()
    }

    pub(super) fn add_wide(&mut self, a: &[Word], b: &[Word]) -> Words {
        match (a, b) {
            (&[ZERO, high], &[low, other]) | (&[low, other], &[ZERO, high]) => smallvec![low, self.add(high, other)],
            _ if self.is_scalar(a) && self.is_scalar(b) || !self.target.supports(I::V_LSHL_ADD_U64) => {
                self.carry_chain(true, a, b)
            }
            _ => self.valu(I::V_LSHL_ADD_U64, [a.into(), 0.into(), b.into()]),
        }
    }

    fn wide(&mut self, value: Value) -> Words {
        let Inst { op, args: [a, b, _], .. } = self.e[value];
        let (x, y, fits_a_dword) = (self.words(a), self.words(b), self.e.fits_unsigned(value, 32));
        let is_scalar = self.is_scalar(&x) && self.is_scalar(&y);
        match op {
            Op::Add if fits_a_dword => smallvec![self.add(x[0], y[0]), ZERO],
            Op::Add | Op::PtrAdd => {
                self.fuse_wide(a, &y).or_else(|| self.fuse_wide(b, &x)).unwrap_or_else(|| self.add_wide(&x, &y))
            }
            Op::Sub => self.carry_chain(false, &x, &y),
            Op::Mul if fits_a_dword => smallvec![self.multiply(a, b), ZERO],
            Op::Mul => self.multiply_wide(a, b, &[ZERO; 2]),
            Op::And | Op::Or | Op::Xor => {
                let (whole, halves) = match op {
                    Op::And => (I::S_AND_B64, BIT_AND),
                    Op::Or => (I::S_OR_B64, BIT_OR),
                    _ => (I::S_XOR_B64, BIT_XOR),
                };
                if is_scalar && x.iter().chain(&y).all(|word| matches!(word, Word::Reg(_))) {
                    return self.valu(whole, [x.into(), y.into()]);
                }
                (0..2).map(|half| self.dword(halves, x[half], y[half])).collect()
            }
            Op::Shl | Op::LShr | Op::AShr => self.shift_wide(op, &x, y[0], fits_a_dword),
            Op::Ctpop | Op::Ctlz | Op::Cttz => smallvec![self.count_bits(value), ZERO],
            _ => self.no_instruction(value),
        }
    }

    fn fuse_wide(&mut self, inner: Value, addend: &[Word]) -> Option<Words> {
        if let Some([a, b, _]) = self.absorb(inner, Op::Mul) {
            return Some(self.multiply_wide(a, b, addend));
        }
        if !self.target.supports(I::V_LSHL_ADD_U64) {
            return self.add_scaled_index(inner, addend);
        }
        let [shifted, amount, _] = self.absorb(inner, Op::Shl)?;
        let amount = self.e.bits_of(amount).filter(|&amount| amount <= 4)? as u32;
        let shifted = self.words(shifted);
        Some(self.valu(I::V_LSHL_ADD_U64, [shifted.into(), amount.into(), addend.into()]))
    }

    /// One multiply-add does the work of widening an index, shifting it and two additions.
    fn add_scaled_index(&mut self, bytes: Value, base: &[Word]) -> Option<Words> {
        let [index, amount, _] = self.peek(bytes).filter(|inst| inst.op == Op::Shl && self.e.uses(bytes) <= 2)?.args;
        let scale = 1 << self.e.bits_of(amount).filter(|&amount| amount <= 6)?;
        let is_signed = !self.e.fits_unsigned(index, 32);
        let is_worthwhile =
            self.e.fits_signed(index, 32) && is_signed || !is_signed && !self.e.fits_unsigned(bytes, 32);
        let (op, index) = (if is_signed { I::V_MAD_I64_I32 } else { I::V_MAD_U64_U32 }, self.word(index));
        (is_worthwhile && !self.is_scalar(&[index]) && self.target.supports(op))
            .then(|| self.multiply_add_wide(op, index, Word::Const(scale), base))
    }

    fn multiply_add_wide(&mut self, op: I, a: Word, b: Word, addend: &[Word]) -> Words {
        let sum = self.valu(op, [a.into(), b.into(), addend.into()]);
        // gfx11 can forward the low half of the result into a source that it has yet to read.
        if self.target.generation == Generation::Gfx11 {
            self.mark(Traits::EARLY);
        }
        sum
    }

    fn multiply_wide(&mut self, a: Value, b: Value, addend: &[Word]) -> Words {
        let (x, y) = (self.words(a), self.words(b));
        let is_signed = [a, b].iter().all(|&factor| self.e.fits_signed(factor, 32)) && (x[1], y[1]) != (ZERO, ZERO);
        let (whole, high) = match is_signed {
            true => (I::V_MAD_I64_I32, [I::S_MUL_HI_I32, I::V_MUL_HI_I32]),
            false => (I::V_MAD_U64_U32, [I::S_MUL_HI_U32, I::V_MUL_HI_U32]),
        };
        let is_scalar = self.is_scalar(&x) && self.is_scalar(&y) && self.target.supports(high[0]);
        let mut product = if self.target.supports(whole) && !is_scalar {
            self.multiply_add_wide(whole, x[0], y[0], addend)
        } else {
            let halves = [self.dword([I::S_MUL_I32, I::V_MUL_LO_U32], x[0], y[0]), self.dword(high, x[0], y[0])];
            self.add_wide(&halves, addend)
        };
        let crossed = [(x[0], y[1]), (x[1], y[0])].into_iter().filter(|&(a, b)| !is_signed && a != ZERO && b != ZERO);
        let crosses: Words = crossed.map(|(a, b)| self.product(I::V_MUL_LO_U32, a, b)).collect();
        product[1] = match crosses[..] {
            [a, b] if !is_scalar && self.target.supports(I::V_ADD3_U32) => self.alu(I::V_ADD3_U32, [product[1], a, b]),
            _ => crosses.into_iter().fold(product[1], |sum, cross| self.add(sum, cross)),
        };
        product
    }

    fn shift_wide(&mut self, op: Op, x: &[Word], amount: Word, fits_a_dword: bool) -> Words {
        let has_reversed = self.target.supports(I::V_LSHLREV_B64);
        let (narrow, wide) = match op {
            Op::Shl => (SHIFT_LEFT, [I::S_LSHL_B64, if has_reversed { I::V_LSHLREV_B64 } else { I::V_LSHL_B64 }]),
            Op::LShr => (SHIFT_RIGHT, [I::S_LSHR_B64, if has_reversed { I::V_LSHRREV_B64 } else { I::V_LSHR_B64 }]),
            _ => (SHIFT_SIGNED, [I::S_ASHR_I64, if has_reversed { I::V_ASHRREV_I64 } else { I::V_ASHR_I64 }]),
        };
        match (op, amount) {
            (Op::Shl, Word::Const(bits @ 32..)) => smallvec![ZERO, self.dword(narrow, x[0], Word::Const(bits - 32))],
            (_, Word::Const(bits @ 32..)) => {
                let fill = if op == Op::AShr { self.dword(narrow, x[1], Word::Const(31)) } else { ZERO };
                smallvec![self.dword(narrow, x[1], Word::Const(bits - 32)), fill]
            }
            (Op::Shl, Word::Const(_)) if fits_a_dword => smallvec![self.dword(narrow, x[0], amount), ZERO],
            (Op::LShr, Word::Const(_)) if x[1] == ZERO => smallvec![self.dword(narrow, x[0], amount), ZERO],
            _ => self.either(wide, x, &[amount]),
        }
    }
}
