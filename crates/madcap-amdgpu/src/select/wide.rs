//! Integer arithmetic on several dwords.

use super::*;
use crate::mir::Instr;
use madcap_amd_isa::Generation;

use super::integer::{BIT_AND, BIT_OR, BIT_XOR, SHIFT_LEFT, SHIFT_RIGHT, SHIFT_SIGNED, ZERO};

impl Selector<'_> {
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

    pub(super) fn wide(&mut self, value: Value) -> Words {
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
