//! Integer arithmetic and logic on one dword, and on lane masks.

use madcap_amd_isa::{Feature, Generation, Modifier, Operand};

use super::control::{AND, AND_NOT, OR};
use super::*;

pub const ZERO: Word = Word::Const(0);
pub const BIT_AND: [I; 2] = [I::S_AND_B32, I::V_AND_B32];
pub const BIT_OR: [I; 2] = [I::S_OR_B32, I::V_OR_B32];
pub const BIT_XOR: [I; 2] = [I::S_XOR_B32, I::V_XOR_B32];
pub const SHIFT_LEFT: [I; 2] = [I::S_LSHL_B32, I::V_LSHLREV_B32];
pub const SHIFT_RIGHT: [I; 2] = [I::S_LSHR_B32, I::V_LSHRREV_B32];
pub const SHIFT_SIGNED: [I; 2] = [I::S_ASHR_I32, I::V_ASHRREV_I32];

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
        // Only logic treats two packed lanes as it does one word.
        let inner_op = Some(self.e[inner].op).filter(|&inner| !ty.is_vector() || matches!(inner, And | Or | Xor))?;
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
            const PARITY_TABLE: u32 = 0b1001_0110;
            let result = self.alu(I::V_BITOP3_B32, sources);
            self.last().inst.set(Modifier::Bitop3, PARITY_TABLE);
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
    pub(super) fn multiply(&mut self, a: Value, b: Value) -> Word {
        let vector = match () {
            _ if self.fit_24_bits(a, b, false) => I::V_MUL_U32_U24,
            _ if self.fit_24_bits(a, b, true) => I::V_MUL_I32_I24,
            _ => I::V_MUL_LO_U32,
        };
        let (x, y) = (self.word(a), self.word(b));
        self.product(vector, x, y)
    }

    /// A full vector multiplication takes four times as long as a shift and an addition.
    pub(super) fn product(&mut self, vector: I, x: Word, y: Word) -> Word {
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
    pub(super) fn count_bits(&mut self, value: Value) -> Word {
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
}
