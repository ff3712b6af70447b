//! Algebra on comparisons, conditions and selections.

use madcap_ir::*;

use crate::analysis::Range;
use crate::fold::floats::number;
use crate::{Editor, Node};

pub fn compare(e: &mut Editor<'_>, cond: IntCond, a: Value, b: Value) -> Option<Value> {
    let (Inst { op, ty, flags, args: [x, y, _], .. }, other) = (e[a], e[b]);
    if ty.is_address() && cond.is_equality() {
        let is_same_base = op == Op::PtrAdd && other.op == Op::PtrAdd && x == other.args[0];
        return match () {
            _ if is_same_base => Some(e.icmp(cond, y, other.args[1])),
            _ if op == Op::PtrAdd && x == b => Some(e.icmp(cond, y, 0)),
            _ if other.op == Op::PtrAdd && other.args[0] == a => Some(e.icmp(cond, other.args[1], 0)),
            _ => None,
        };
    }
    if !ty.is_small_int() {
        return None;
    }
    let keeps_order = cond.is_equality() || flags.contains(if cond.is_signed() { Flags::NSW } else { Flags::NUW });
    // Comparing bytes would only mean widening them again.
    let is_extension = matches!(op, Op::ZExt | Op::SExt) && !matches!(e.ty(x).width(), 1 | 8 | 16);
    let narrow_cond = if op == Op::ZExt { cond.unsigned() } else { cond };
    let Some(bound) = e.bits_of(b) else {
        return match op {
            _ if is_extension && other.op == op && e.ty(other.args[0]) == e.ty(x) => {
                Some(e.icmp(narrow_cond, x, other.args[0]))
            }
            Op::Add if x == b && keeps_order => Some(e.icmp(cond, y, 0)),
            _ => None,
        };
    };
    let number = |bits| cond.reads(ty, bits);
    match op {
        Op::ZExt if is_extension && bound <= e.ty(x).mask() => Some(e.icmp(narrow_cond, x, bound)),
        Op::SExt if is_extension && e.ty(x).signed(bound) == ty.signed(bound) => Some(e.icmp(cond, x, bound)),
        Op::Sub | Op::Xor if cond.is_equality() && bound == 0 => Some(e.icmp(cond, x, y)),
        Op::Add if keeps_order && e.uses(a) <= 1 => {
            let added = e.bits_of(y)?;
            let moved = bound.wrapping_sub(added) & ty.mask();
            (cond.is_equality() || number(moved) == number(bound) - number(added)).then(|| e.icmp(cond, x, moved))
        }
        _ => None,
    }
}

/// Two tests of one value are often one.
pub fn logic(e: &mut Editor<'_>, Node { op, args, .. }: Node<'_>) -> Option<Value> {
    let &[a, b] = args else { return None };
    let regrouped = |e: &mut Editor<'_>, one: Value, group: Value| {
        let [c, d, _] = e.only_use(group, op)?.args;
        let (joined, rest) =
            [(c, d), (d, c)].into_iter().find_map(|(near, rest)| Some((join(e, op, one, near)?, rest)))?;
        Some(e.binary(op, joined, rest))
    };
    join(e, op, a, b).or_else(|| regrouped(e, a, b)).or_else(|| regrouped(e, b, a))
}

fn join(e: &mut Editor<'_>, op: Op, a: Value, b: Value) -> Option<Value> {
    let decisive = op == Op::Or;
    for (first, second) in [(a, b), (b, a)] {
        if let Some(outcome) = e.implied(first, !decisive, second) {
            return Some(if outcome == decisive { e.bool(decisive) } else { first });
        }
    }
    let ((tested, first), (other, second)) = (e.tested_range(a, decisive)?, e.tested_range(b, decisive)?);
    let either = first.union(second).filter(|_| tested == other && e.uses(a) <= 1 && e.uses(b) <= 1)?;
    Some(match if decisive { Some(either) } else { either.complement() } {
        Some(range) => is_in(e, tested, range),
        None => e.bool(false),
    })
}

fn is_in(e: &mut Editor<'_>, value: Value, Range { first, span, ty }: Range) -> Value {
    let last = first.wrapping_add(span) & ty.mask();
    match () {
        _ if span == 0 => e.icmp(IntCond::Eq, value, first),
        _ if last == ty.mask() => e.icmp(IntCond::Uge, value, first),
        _ if first == ty.sign_bit() => e.icmp(IntCond::Sle, value, last),
        _ if last == ty.sign_bit() - 1 => e.icmp(IntCond::Sge, value, first),
        _ => {
            let distance = e.sub(value, first);
            e.icmp(IntCond::Ule, distance, span)
        }
    }
}

pub fn select(e: &mut Editor<'_>, node: Node<'_>) -> Option<Value> {
    let (ty, &[condition, a, b]) = (node.ty, node.args) else { return None };
    if e.ty(condition) != Type::I1 {
        return None;
    }
    for (side, holds) in [(a, true), (b, false)] {
        let Inst { op: Op::Select, args: [inner, c, d], .. } = e[side] else { continue };
        if let Some(outcome) = e.implied(condition, holds, inner) {
            let known = if outcome { c } else { d };
            return Some(if holds { e.select(condition, known, b) } else { e.select(condition, a, known) });
        }
        if e.uses(side) <= 1 && e.ty(inner) == Type::I1 && (if holds { d == b } else { c == a }) {
            let both = e.binary(if holds { Op::And } else { Op::Or }, condition, inner);
            return Some(e.select(both, c, d));
        }
    }
    if e[a].op == Op::FNeg && e[b].op == Op::FNeg {
        let chosen = e.node(Node { args: &[condition, e[a].args[0], e[b].args[0]], ..node });
        return Some(e.unary(Op::FNeg, chosen));
    }
    let Inst { op: test, args: [x, y, _], flags, .. } = e[condition];
    match test {
        _ if ty.is_small_int() && [e.bits_of(a), e.bits_of(b)] == [Some(1), Some(0)] => {
            Some(e.cast(Op::ZExt, condition, ty))
        }
        Op::ICmp(cond) if ty.is_small_int() && e.ty(x) == ty => {
            choice(e, cond, [x, y], [a, b]).or_else(|| choice(e, cond.inverse(), [x, y], [b, a]))
        }
        Op::FCmp(cond) => {
            let cond = if [x, y] == [a, b] { cond } else { ([y, x] == [a, b]).then_some(cond.swapped())? };
            let op = match cond {
                FloatCond::Olt | FloatCond::Ole | FloatCond::Ult | FloatCond::Ule => Op::MinNum,
                FloatCond::Ogt | FloatCond::Oge | FloatCond::Ugt | FloatCond::Uge => Op::MaxNum,
                _ => return None,
            };
            // A minimum passes over a NaN, and takes -0 to be less than +0.
            let [on_nan, on_tie] =
                [None, Some(std::cmp::Ordering::Equal)].map(|order| number(e, if cond.holds(order) { a } else { b }));
            let suits_nans = on_nan.is_some() || (flags | node.flags).contains(Flags::NNAN);
            let suits_zeros = node.flags.contains(Flags::NSZ)
                || on_nan.is_some_and(|bound| bound != 0.0)
                || on_tie.is_some_and(|bound| bound != 0.0 || bound.is_sign_negative() == (op == Op::MinNum));
            (suits_nans && suits_zeros).then_some(())?;
            Some(e.flagged(op, ty, node.flags, &[a, b]))
        }
        _ => None,
    }
}

/// `x cond y ? a : b`, where `a` is `x` or its negation.
fn choice(e: &mut Editor<'_>, cond: IntCond, [x, y]: [Value; 2], [a, b]: [Value; 2]) -> Option<Value> {
    use IntCond::*;
    let ty = e.ty(x);
    let negates = e[a].op == Op::Sub && e.bits_of(e[a].args[0]) == Some(0) && e[a].args[1] == x;
    if negates && b == x && matches!((cond, e.f.const_signed(y)), (Slt, Some(0 | 1)) | (Sle, Some(-1 | 0))) {
        return Some(e.unary(Op::Abs, x));
    }
    if a != x {
        return None;
    }
    let (op, towards) = match cond {
        Eq => return (b == y).then_some(b),
        Ne => return (b == y).then_some(a),
        Ult | Ule => (Op::UMin, if cond == Ult { -1 } else { 1 }),
        Slt | Sle => (Op::SMin, if cond == Slt { -1 } else { 1 }),
        Ugt | Uge => (Op::UMax, if cond == Ugt { 1 } else { -1 }),
        Sgt | Sge => (Op::SMax, if cond == Sgt { 1 } else { -1 }),
    };
    // `x < 8 ? x : 7` is a minimum too.
    let number = |value| e.bits_of(value).map(|bits| cond.reads(ty, bits));
    let is_next = number(y).is_some_and(|bound| number(b) == Some(bound + towards));
    (b == y || is_next).then(|| e.binary(op, a, b))
}
