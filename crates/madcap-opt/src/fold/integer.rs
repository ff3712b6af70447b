//! Folds of arithmetic and logic on integers of at most 64 bits.

use madcap_ir::*;

use super::evaluate::evaluate;
use crate::{Editor, Node};

impl Editor<'_> {
    #[inline]
    pub(super) fn fold_integer(&mut self, node: Node<'_>) -> Option<Value> {
        let Node { op, ty, args, .. } = node;
        let padded = [0, 1, 2].map(|index| args.get(index).copied().unwrap_or_default());
        if args.iter().all(|&arg| matches!(self[arg].op, Op::Const(_))) {
            let bits = evaluate(op, ty, padded.map(|arg| self.bits_of(arg).unwrap_or(0)))?;
            return Some(self.constant(ty, bits));
        }
        if let Some(bits) = self.integer_bits(op, ty, padded).value(ty) {
            return Some(self.constant(ty, bits));
        }
        let &[a, b] = args else { return None };
        if let Some(constant) = self.bits_of(b)
            && let Some(folded) = self.fold_with_constant(node, a, constant)
        {
            return Some(folded);
        }
        let (x, y) = (self.known(a), self.known(b));
        let unsigned = |e: &mut Self, op| Some(e.node(Node { op, ..node }));
        match op {
            Op::And | Op::Or | Op::UMin | Op::UMax | Op::SMin | Op::SMax if a == b => Some(a),
            Op::Sub | Op::Xor if a == b => Some(self.constant(ty, 0)),
            Op::And if x.possible(ty) & !y.ones == 0 => Some(a),
            Op::Or if y.possible(ty) & !x.ones == 0 => Some(a),
            // As an `or`, it can become part of an address.
            Op::Xor if x.possible(ty) & y.possible(ty) == 0 => Some(self.flagged(Op::Or, ty, Flags::DISJOINT, args)),
            Op::Add | Op::Sub if ty == Type::I1 => Some(self.xor(a, b)),
            Op::Mul if ty == Type::I1 => Some(self.and(a, b)),
            Op::Add if let Some(negated) = self.negation_of(b) => Some(self.sub(a, negated)),
            Op::AShr if x.is_non_negative(ty) => unsigned(self, Op::LShr),
            Op::SDiv if x.either(y).is_non_negative(ty) => unsigned(self, Op::UDiv),
            Op::SRem if x.either(y).is_non_negative(ty) => unsigned(self, Op::URem),
            Op::UMin if x.possible(ty) <= y.ones => Some(a),
            Op::URem if x.possible(ty) < y.ones => Some(a),
            _ => None,
        }
    }

    fn negation_of(&self, value: Value) -> Option<Value> {
        let Inst { op, args: [zero, negated, _], .. } = self[value];
        (op == Op::Sub && self.bits_of(zero) == Some(0)).then_some(negated)
    }

    #[inline]
    fn fold_with_constant(&mut self, node: Node<'_>, a: Value, constant: u64) -> Option<Value> {
        let Node { op, ty, flags, .. } = node;
        let with = |e: &mut Self, op, flags, a, bits| {
            let b = e.constant(ty, bits);
            Some(e.flagged(op, ty, flags, &[a, b]))
        };
        let log2 = || u64::from(constant.trailing_zeros());
        // The sign bit is its own negation, and is negative as a factor but not as a shift.
        let signed_flag = if constant == ty.sign_bit() { Flags::empty() } else { flags & Flags::NSW };
        match (op, constant) {
            (Op::Add | Op::Sub | Op::Or | Op::Xor | Op::Shl | Op::LShr | Op::AShr | Op::UMax, 0) => return Some(a),
            (Op::Mul | Op::UDiv | Op::SDiv, 1) => return Some(a),
            (Op::Shl | Op::LShr | Op::AShr, _) if constant >= ty.width().into() => return Some(self.constant(ty, 0)),
            (Op::Sub, _) => return with(self, Op::Add, signed_flag, a, constant.wrapping_neg()),
            (Op::Mul, _) if constant == ty.mask() => return Some(self.negate(a)),
            (Op::Mul, _) if constant.is_power_of_two() => {
                return with(self, Op::Shl, signed_flag | flags & Flags::NUW, a, log2());
            }
            (Op::UDiv, _) if constant.is_power_of_two() => return with(self, Op::LShr, flags, a, log2()),
            (Op::URem, _) if constant.is_power_of_two() => return Some(self.and(a, constant - 1)),
            _ => {}
        }
        let inner = self[a];
        match inner.op {
            Op::ICmp(cond) if op == Op::Xor => Some(self.icmp(cond.inverse(), inner.args[0], inner.args[1])),
            Op::FCmp(cond) if op == Op::Xor => {
                Some(self.flagged(Op::FCmp(cond.inverse()), ty, inner.flags, &inner.args[..2]))
            }
            _ if inner.op.shape() == Shape::Int(2) => self.fold_two_constants(node, inner, constant),
            _ => None,
        }
    }

    /// `(x inner first) op second`
    fn fold_two_constants(&mut self, node: Node<'_>, inner: Inst, second: u64) -> Option<Value> {
        let Node { op, ty, flags, .. } = node;
        let (x, first) = (inner.args[0], self.bits_of(inner.args[1])?);
        let inner_flags = if inner.flags.contains(Flags::DISJOINT) { Flags::NO_WRAP } else { inner.flags };
        let (op, flags, combined) = match (inner.op, op) {
            (Op::Add | Op::Or, Op::Add) if inner.is_sum() => {
                let sum = first.wrapping_add(second);
                let mut kept = flags & inner_flags;
                if i128::from(ty.signed(first)) + i128::from(ty.signed(second)) != ty.signed(sum).into() {
                    kept -= Flags::NSW;
                }
                (Op::Add, kept, sum)
            }
            (Op::And, Op::And) | (Op::Xor, Op::Xor) | (Op::Mul, Op::Mul) => {
                (op, Flags::empty(), evaluate(op, ty, [first, second, 0])?)
            }
            (Op::Or, Op::Or) => (op, flags & inner.flags, first | second),
            (Op::Shl, Op::Shl) | (Op::LShr, Op::LShr) if first + second < ty.width().into() => {
                (op, flags & inner.flags, first + second)
            }
            (Op::AShr, Op::AShr) => (op, Flags::empty(), (first + second).min(u64::from(ty.width()) - 1)),
            (Op::Shl, Op::LShr) if first == second => (Op::And, Flags::empty(), ty.mask() >> first),
            (Op::LShr | Op::AShr, Op::Shl) if first == second => (Op::And, Flags::empty(), ty.mask() << first),
            (Op::Shl, Op::AShr) if first == second && self.fits_signed(x, ty.width() - first as u32) => return Some(x),
            (Op::Or | Op::Xor, Op::And) if first & second == 0 => (op, Flags::empty(), second),
            _ => return None,
        };
        let combined = self.constant(ty, combined);
        Some(self.flagged(op, ty, flags, &[x, combined]))
    }
}
