//! Folds of integer comparisons and of selections.

use madcap_ir::*;

use super::evaluate::compare;
use crate::{Editor, Node};

impl Editor<'_> {
    pub(super) fn fold_compare(&mut self, cond: IntCond, a: Value, b: Value) -> Option<Value> {
        let ty = self.ty(a);
        if ty.is_vector() {
            return None;
        }
        if a == b {
            return Some(self.bool(cond.holds(std::cmp::Ordering::Equal)));
        }
        if !ty.is_small_int() {
            return None;
        }
        if let Some(holds) = self.decide(cond, ty, a, b) {
            return Some(self.bool(holds));
        }
        let (inner, constant) = (self[a], self.bits_of(b)?);
        // An operand with two possible values makes this a test of what chooses between them.
        let (condition, if_true, if_false) = match inner.op {
            _ if ty == Type::I1 => (a, 1, 0),
            Op::ZExt if self.ty(inner.args[0]) == Type::I1 => (inner.args[0], 1, 0),
            Op::SExt if self.ty(inner.args[0]) == Type::I1 => (inner.args[0], ty.mask(), 0),
            Op::Select => (inner.args[0], self.bits_of(inner.args[1])?, self.bits_of(inner.args[2])?),
            Op::ZExt if !cond.is_signed() && crate::is_register(self.ty(inner.args[0])) => {
                let fits = constant <= self.ty(inner.args[0]).mask();
                return fits.then(|| self.icmp(cond, inner.args[0], constant));
            }
            _ => return None,
        };
        Some(match (compare(cond, ty, if_true, constant), compare(cond, ty, if_false, constant)) {
            (true, false) => condition,
            (false, true) => self.not(condition),
            (always, _) => self.bool(always),
        })
    }

    /// The outcome of a comparison, if the known bits settle it.
    fn decide(&self, cond: IntCond, ty: Type, a: Value, b: Value) -> Option<bool> {
        let [x, y] =
            [a, b].map(|value| if cond.is_signed() { self.known(value).biased(ty) } else { self.known(value) });
        if cond.is_equality() {
            let differ = x.ones & y.zeros | x.zeros & y.ones != 0;
            return differ.then_some(cond == IntCond::Ne);
        }
        let [lowest, highest] =
            [x.ones.cmp(&y.possible(ty)), x.possible(ty).cmp(&y.ones)].map(|order| cond.holds(order));
        (lowest == highest).then_some(lowest)
    }

    pub(super) fn fold_select(&mut self, node: Node<'_>) -> Option<Value> {
        let &[condition, if_true, if_false] = node.args else { return None };
        if let Some(bits) = self.f.const_bits(condition) {
            return Some(if bits != 0 { if_true } else { if_false });
        }
        if if_true == if_false || self[if_false].op == Op::Undef {
            return Some(if_true);
        }
        if self[if_true].op == Op::Undef || self[condition].op == Op::Undef {
            return Some(if_false);
        }
        if let Inst { op: Op::Xor, args: [inverse, ones, _], .. } = self[condition]
            && self.bits_of(ones) == Some(1)
        {
            return Some(self.node(Node { args: &[inverse, if_false, if_true], ..node }));
        }
        if node.ty != Type::I1 {
            return None;
        }
        let (op, invert, other) = match (self.bits_of(if_true), self.bits_of(if_false)) {
            (Some(1), _) => (Op::Or, false, if_false),
            (Some(_), _) => (Op::And, true, if_false),
            (_, Some(0)) => (Op::And, false, if_true),
            (_, Some(_)) => (Op::Or, true, if_true),
            _ => return None,
        };
        let condition = if invert { self.not(condition) } else { condition };
        Some(self.binary(op, condition, other))
    }
}
