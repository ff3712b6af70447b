//! The integers that pass a comparison with a constant: a stretch that may wrap round.

use madcap_ir::*;

use crate::Editor;

/// Never empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub first: u64,
    /// How far the last is from the first.
    pub span: u64,
    pub ty: Type,
}

impl Range {
    /// Nothing if no number passes.
    pub fn passing(cond: IntCond, bound: u64, ty: Type) -> Option<Self> {
        let least = if cond.is_signed() { ty.sign_bit() } else { 0 };
        let below = bound.wrapping_sub(least) & ty.mask();
        let (first, span) = match cond.unsigned() {
            IntCond::Eq => (bound, 0),
            IntCond::Ne => (bound.wrapping_add(1), ty.mask() - 1),
            IntCond::Ult => (least, below.checked_sub(1)?),
            IntCond::Ule => (least, below),
            IntCond::Ugt => (bound.wrapping_add(1), (ty.mask() - below).checked_sub(1)?),
            _ => (bound, ty.mask() - below),
        };
        Some(Self { first: first & ty.mask(), span, ty })
    }

    pub fn complement(self) -> Option<Self> {
        let span = (self.ty.mask() - self.span).checked_sub(1)?;
        Some(Self { first: self.first.wrapping_add(self.span).wrapping_add(1) & self.ty.mask(), span, ..self })
    }

    fn distance_to(self, other: Self) -> u128 {
        (other.first.wrapping_sub(self.first) & self.ty.mask()).into()
    }

    pub fn contains(self, other: Self) -> bool {
        self.span == self.ty.mask() || self.distance_to(other) + u128::from(other.span) <= self.span.into()
    }

    /// Nothing if there is a gap on both sides.
    pub fn union(self, other: Self) -> Option<Self> {
        [(self, other), (other, self)].into_iter().find_map(|(a, b)| {
            let end = (a.distance_to(b) + u128::from(b.span)).clamp(a.span.into(), a.ty.mask().into());
            (a.distance_to(b) <= u128::from(a.span) + 1).then_some(Self { span: end as u64, ..a })
        })
    }
}

impl Editor<'_> {
    /// For a comparison with a constant, the integer that it tests and the values of that for which it is `outcome`.
    pub fn tested_range(&self, test: Value, outcome: bool) -> Option<(Value, Range)> {
        let Inst { op: Op::ICmp(cond), args: [tested, bound, _], .. } = self[test] else { return None };
        let ty = self.ty(tested);
        let range = Range::passing(if outcome { cond } else { cond.inverse() }, self.bits_of(bound)?, ty)?;
        let (inner, added) = self.with_constant(tested, Op::Add).unwrap_or((tested, 0));
        Some((inner, Range { first: range.first.wrapping_sub(added) & ty.mask(), ..range }))
    }

    /// What `fact` being `holds` says of the condition `asked`.
    pub fn implied(&self, fact: Value, holds: bool, asked: Value) -> Option<bool> {
        if fact == asked {
            return Some(holds);
        }
        let (Op::ICmp(known), Op::ICmp(wanted)) = (self[fact].op, self[asked].op) else { return None };
        let ([a, b, _], [c, d, _]) = (self[fact].args, self[asked].args);
        if (a, b) == (c, d) || (a, b) == (d, c) {
            let known = if holds { known } else { known.inverse() };
            let wanted = if a == c { wanted } else { wanted.swapped() };
            if known.is_signed() != wanted.is_signed() && !known.is_equality() && !wanted.is_equality() {
                return None;
            }
            let orders = [std::cmp::Ordering::Less, std::cmp::Ordering::Equal, std::cmp::Ordering::Greater];
            let mut outcomes = orders.into_iter().filter(|&order| known.holds(order)).map(|order| wanted.holds(order));
            return outcomes.next().filter(|&first| outcomes.all(|other| other == first));
        }
        let (tested, range) = self.tested_range(fact, holds)?;
        [true, false].into_iter().find(|&outcome| {
            self.tested_range(asked, outcome).is_some_and(|(other, wider)| other == tested && wider.contains(range))
        })
    }

    /// The condition on which the edge from `from` to `to` is taken.
    pub fn edge_condition(&self, from: Block, to: Block) -> Option<(Value, bool)> {
        let (terminator, succs) = (&self[self.f.terminator(from)], &self.f[from].succs);
        (terminator.op == Op::Branch && succs[0] != succs[1]).then(|| (terminator.args[0], succs[0] == to))
    }
}
