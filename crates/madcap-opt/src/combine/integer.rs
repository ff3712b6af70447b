//! Algebra on integers.

use madcap_ir::*;

use crate::{Editor, Node};

pub fn arithmetic(e: &mut Editor<'_>, node: Node<'_>) -> Option<Value> {
    let &[a, b] = node.args else { return None };
    ordered(e, node, a, b).or_else(|| node.op.is_commutative().then(|| ordered(e, node, b, a))?)
}

/// The operand of a binary `op` that is not `one`, if it has that.
fn other_operand(e: &Editor<'_>, value: Value, op: Op, one: Value) -> Option<Value> {
    match e[value] {
        Inst { op: found, .. } if found != op => None,
        Inst { args: [a, b, _], .. } if a == one => Some(b),
        Inst { args: [a, b, _], .. } => (b == one).then_some(a),
    }
}

/// A value as something times a constant.
fn multiple(e: &Editor<'_>, value: Value) -> (Value, u64) {
    let shifted = e.with_constant(value, Op::Shl).filter(|&(_, amount)| amount < e.ty(value).width().into());
    shifted.map(|(base, amount)| (base, 1 << amount)).or(e.with_constant(value, Op::Mul)).unwrap_or((value, 1))
}

/// The rules for `a op b`, with the operands in this order.
fn ordered(e: &mut Editor<'_>, Node { op, ty, flags, .. }: Node<'_>, a: Value, b: Value) -> Option<Value> {
    let (inner @ Inst { args: [x, y, _], .. }, constant) = (e[a], e.bits_of(b));
    let is_zero = |e: &Editor<'_>, value| e.bits_of(value) == Some(0);
    Some(match op {
        Op::Add if inner.op == Op::Sub && y == b => x,
        Op::Add if inner.op == Op::Sub && is_zero(e, x) => e.sub(b, y),
        Op::Add
            if inner.op == Op::Sub
                && let (Some(first), Some(second)) = (e.bits_of(x), constant) =>
        {
            e.sub_from(first.wrapping_add(second), y)
        }
        Op::Add if let (Some(inverse), Some(added)) = (e.inverse_of(a), constant) => {
            e.sub_from(added.wrapping_sub(1), inverse)
        }
        Op::Sub if let Some(rest) = other_operand(e, a, Op::Add, b) => rest,
        Op::Sub if let Some(rest) = other_operand(e, b, Op::Add, a) => e.negate(rest),
        Op::Sub if inner.op == Op::Sub && x == b => e.negate(y),
        Op::Sub if e[b].op == Op::Sub && e[b].args[0] == a => e[b].args[1],
        Op::Sub if e[b].op == Op::Sub && is_zero(e, e[b].args[0]) => e.add(a, e[b].args[1]),
        Op::Sub if let (Op::Add, Some(rest)) = (inner.op, other_operand(e, b, Op::Add, x)) => e.sub(y, rest),
        Op::Sub if let (Some(first), Some((rest, second))) = (e.bits_of(a), e.with_constant(b, Op::Add)) => {
            e.sub_from(first.wrapping_sub(second), rest)
        }
        // Two shifts and an addition are quicker than a multiplication, so only products are gathered.
        Op::Add | Op::Sub if e.only_use(a, Op::Mul).is_some() && multiple(e, a).0 == multiple(e, b).0 => {
            let ((base, first), (_, second)) = (multiple(e, a), multiple(e, b));
            (base != a).then_some(())?;
            e.mul(base, if op == Op::Add { first.wrapping_add(second) } else { first.wrapping_sub(second) })
        }
        Op::Mul | Op::Shl if e.uses(a) <= 1 && multiple(e, a).1 != 1 => {
            let (base, first) = multiple(e, a);
            let second = if op == Op::Mul { constant? } else { 1u64.checked_shl(constant?.try_into().ok()?)? };
            let fits = first.checked_mul(second).is_some_and(|product| product < ty.sign_bit());
            let kept = if fits { flags & inner.flags & Flags::NO_WRAP } else { Flags::empty() };
            let factor = e.constant(ty, first.wrapping_mul(second));
            e.flagged(Op::Mul, ty, kept, &[base, factor])
        }
        Op::Mul if inner.op == Op::ZExt && e.ty(x) == Type::I1 => {
            let zero = e.constant(ty, 0);
            e.select(x, b, zero)
        }
        Op::UDiv if let Some((_, first)) = e.with_constant(a, Op::UDiv) => {
            let divisor = first.checked_mul(constant?).filter(|&divisor| (1..=ty.mask()).contains(&divisor))?;
            e.binary(Op::UDiv, x, divisor)
        }
        Op::UDiv | Op::URem if e[b].op == Op::Shl && e.bits_of(e[b].args[0]) == Some(1) => match op {
            Op::UDiv => e.lshr(a, e[b].args[1]),
            _ => {
                let mask = e.add(b, -1);
                e.and(a, mask)
            }
        },
        Op::Xor if let Some(rest) = other_operand(e, a, Op::Xor, b) => rest,
        Op::And | Op::Or if other_operand(e, a, op, b).is_some() => a,
        Op::And if other_operand(e, a, Op::Or, b).is_some() => b,
        Op::Or if other_operand(e, a, Op::And, b).is_some() => b,
        // Writing a bit field masks away what earlier ones wrote.
        Op::And
            if matches!(inner.op, Op::Or | Op::Xor)
                && let Some(mask) = constant =>
        {
            let (_, kept) = [(x, y), (y, x)].into_iter().find(|&(lost, _)| e.known(lost).possible(ty) & mask == 0)?;
            e.and(kept, b)
        }
        Op::And if e.inverse_of(a) == Some(b) => e.constant(ty, 0),
        Op::Or | Op::Xor if e.inverse_of(a) == Some(b) => e.constant(ty, u64::MAX),
        Op::Or | Op::Xor | Op::Add if inner.op == Op::Shl && e[b].op == Op::LShr => funnel_shift(e, op, a, b)?,
        Op::Or | Op::Xor if e.only_use(a, Op::And).is_some() && e.only_use(b, Op::And).is_some() => {
            let shared = |(common, first)| Some((common, first, other_operand(e, b, Op::And, common)?));
            let (common, first, second) = [(x, y), (y, x)].into_iter().find_map(shared)?;
            let both = e.binary(op, first, second);
            e.and(common, both)
        }
        Op::UMin | Op::UMax | Op::SMin | Op::SMax if other_operand(e, a, op, b).is_some() => a,
        _ => return None,
    })
}

/// `high << n | low >> (width - n)`
fn funnel_shift(e: &mut Editor<'_>, op: Op, left: Value, right: Value) -> Option<Value> {
    let (ty, [high, up, _], [low, down, _]) = (e.ty(left), e[left].args, e[right].args);
    let width = u64::from(ty.width());
    // Rotations of narrow integers are no instruction on any GPU.
    if e.uses(left) > 1 || e.uses(right) > 1 || !width.is_power_of_two() || matches!(width, 8 | 16) {
        return None;
    }
    if let (Some(n), Some(m)) = (e.bits_of(up), e.bits_of(down)) {
        return (n + m == width && high == low).then(|| e.emit(Op::FunnelShl, ty, &[high, low, up]));
    }
    let unmasked = |amount: Value| match e[amount] {
        Inst { op: Op::And, args: [amount, mask, _], .. } if e.bits_of(mask) == Some(width - 1) => amount,
        _ => amount,
    };
    let is_opposite = |a: Value, b: Value| {
        let Inst { op, args: [minuend, subtrahend, _], .. } = e[unmasked(a)];
        op == Op::Sub && e.bits_of(minuend).is_some_and(|n| n % width == 0) && unmasked(subtrahend) == unmasked(b)
    };
    let (rotation, amount) = match () {
        _ if high != low || op != Op::Or => return None,
        _ if is_opposite(down, up) => (Op::FunnelShl, unmasked(up)),
        _ if is_opposite(up, down) => (Op::FunnelShr, unmasked(down)),
        _ => return None,
    };
    Some(e.emit(rotation, ty, &[high, low, amount]))
}

pub fn resize(e: &mut Editor<'_>, Node { op, ty, args, .. }: Node<'_>) -> Option<Value> {
    let inner @ Inst { args: [a, b, _], .. } = e[args[0]];
    if !ty.is_small_int() {
        return None;
    }
    if op == Op::ZExt {
        return (inner.op == Op::Trunc && e.ty(a) == ty && ty != Type::I64).then(|| e.and(a, inner.ty.mask()));
    }
    // The low bits of these depend only on their operands' low bits. Registers are no narrower than 32.
    let narrows = match inner.op {
        Op::Add | Op::Sub | Op::Mul | Op::And | Op::Or | Op::Xor => true,
        Op::Shl => e.bits_of(b).is_some_and(|amount| amount < ty.width().into()),
        _ => false,
    };
    let is_free = |value: Value| match e[value].op {
        Op::ZExt | Op::SExt => e.ty(e[value].args[0]).width() <= ty.width(),
        op => matches!(op, Op::Const(_)),
    };
    let is_worthwhile =
        narrows && !matches!(ty.width(), 1 | 8 | 16) && e.uses(args[0]) <= 1 && (is_free(a) || is_free(b));
    is_worthwhile.then(|| {
        let [a, b] = [a, b].map(|operand| e.cast(Op::Trunc, operand, ty));
        e.binary(inner.op, a, b)
    })
}
