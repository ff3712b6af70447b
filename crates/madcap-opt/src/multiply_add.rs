//! Multiply-adds: fusing those of floats, and giving those of integers the shape that selection looks for.

use madcap_ir::*;

use crate::{Contraction, Editor};

/// Fuses each allowed pair. Neither the product's other uses nor its block have a say, so that results do not change
/// with code motion. Of two products, the one with fewer uses is fused, and else the left.
pub fn fuse_multiply_adds(e: &mut Editor<'_>) {
    let mode = e.machine.contraction();
    let allows = move |inst: &Inst| mode == Contraction::Fast || inst.flags.contains(Flags::CONTRACT);
    if mode == Contraction::Off || !e.any(|inst| inst.op == Op::FMul && allows(inst)) {
        return;
    }
    e.sweep(|e, value| {
        let is_sum = matches!(e[value].op, Op::FAdd | Op::FSub);
        (is_sum && e.machine.prefers_fma(e.ty(value))).then(|| fused(e, value, allows, Editor::uses))?
    });
}

/// The fused form of an addition or subtraction of a product. Of two, it takes that of least `rank`, and else the left.
pub(crate) fn fused<'m>(
    e: &mut Editor<'m>,
    value: Value,
    allows: impl Fn(&Inst) -> bool,
    rank: impl Fn(&Editor<'m>, Value) -> u32,
) -> Option<Value> {
    let sum = Some(e[value]).filter(|sum| matches!(sum.op, Op::FAdd | Op::FSub) && allows(sum))?;
    let product_in = |side: usize| {
        let term = sum.args[side];
        let (product, negated) = if e[term].op == Op::FNeg { (e[term].args[0], true) } else { (term, false) };
        (e[product].op == Op::FMul && allows(&e[product])).then_some((side, product, negated))
    };
    let (side, product, negated) = (0..2).filter_map(product_in).min_by_key(|&(_, product, _)| rank(e, product))?;
    let Inst { args: [mut a, mut b, _], flags, .. } = e[product];
    let mut addend = sum.args[1 - side];
    if negated != (sum.op == Op::FSub && side == 1) {
        let factor = if e.f.const_bits(b).is_some() { &mut b } else { &mut a };
        *factor = e.unary(Op::FNeg, *factor);
    }
    if sum.op == Op::FSub && side == 0 {
        addend = e.unary(Op::FNeg, addend);
    }
    Some(e.flagged(Op::Fma, sum.ty, flags & sum.flags, &[a, b, addend]))
}

/// Rewrites the integer expressions in which a multiply-add is hidden.
pub fn shape_integer_multiply_adds(e: &mut Editor<'_>) {
    let hides_one = |term: Value| match e[term] {
        Inst { op: Op::Add, args: [_, one, _], .. } => e.bits_of(one) == Some(1),
        Inst { op, .. } => op == Op::Select,
    };
    let guards_one = |term: Value| e[term].op == Op::Select && e[term].args.iter().any(|&side| e[side].op == Op::Mul);
    let is_candidate = |&Inst { op, args: [a, b, _], .. }: &Inst| match op {
        Op::Mul => hides_one(a) || hides_one(b),
        Op::Add => guards_one(a) || guards_one(b),
        _ => false,
    };
    if !e.any(is_candidate) {
        return;
    }
    e.sweep(|e, value| {
        let Inst { op, ty, args: [a, b, _], .. } = e[value];
        let rewrite = match op {
            _ if !ty.is_small_int() => return None,
            Op::Mul => multiply_by_successor,
            Op::Add => add_guarded_product,
            _ => return None,
        };
        rewrite(e, a, b).or_else(|| rewrite(e, b, a))
    });
    // Selection needs to see that a product has lost its old user.
    crate::dead_code::remove_dead_code(e);
}

/// `(n + 1) * m` is `n * m + m`, and `select(p, 1, n + 1) * m` is `select(p, m, n * m + m)`.
fn multiply_by_successor(e: &mut Editor<'_>, factor: Value, m: Value) -> Option<Value> {
    let expand = |e: &mut Editor<'_>, successor: Value| {
        let [n, one, _] = e.only_use(successor, Op::Add)?.args;
        (e.bits_of(one) == Some(1)).then(|| {
            let product = e.mul(n, m);
            e.add(product, m)
        })
    };
    expand(e, factor).or_else(|| through_select(e, factor, 1, m, expand))
}

/// `c + select(p, a * b, 0)` is `select(p, a * b + c, c)`.
fn add_guarded_product(e: &mut Editor<'_>, guarded: Value, c: Value) -> Option<Value> {
    through_select(e, guarded, 0, c, |e, product| e.only_use(product, Op::Mul).map(|_| e.add(product, c)))
}

/// Moves an operation into a `select` that has the operation's `identity` on one side, where the result is `other`, if
/// `combine` makes a multiply-add of the other side.
fn through_select(
    e: &mut Editor<'_>,
    select: Value,
    identity: u64,
    other: Value,
    combine: impl FnOnce(&mut Editor<'_>, Value) -> Option<Value>,
) -> Option<Value> {
    let [condition, if_true, if_false] = e.only_use(select, Op::Select)?.args;
    if e.bits_of(if_true) == Some(identity) {
        combine(e, if_false).map(|combined| e.select(condition, other, combined))
    } else if e.bits_of(if_false) == Some(identity) {
        combine(e, if_true).map(|combined| e.select(condition, combined, other))
    } else {
        None
    }
}
