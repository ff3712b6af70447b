//! Integer operations that the target lacks, in terms of simpler ones.

use madcap_ir::IntCond::*;
use madcap_ir::*;

use super::widths::exact_limbs;
use crate::{Editor, Node, Values};

pub fn expand(e: &mut Editor<'_>, node: Node<'_>) -> Option<Value> {
    let Node { op, args, .. } = node;
    let (a, b, ty) = (args[0], args.get(1).copied().unwrap_or_default(), e.ty(args[0]));
    if ty.width() < 64
        && ty != Type::I32
        && let Some(result) = widen(e, node, if ty.width() < 32 { Type::I32 } else { Type::I64 })
    {
        return Some(e.unsigned_as(result, ty));
    }
    Some(match op {
        Op::UMin | Op::UMax | Op::SMin | Op::SMax => {
            let cond = match op {
                Op::UMin => Ult,
                Op::UMax => Ugt,
                Op::SMin => Slt,
                _ => Sgt,
            };
            let first_wins = e.icmp(cond, a, b);
            e.select(first_wins, a, b)
        }
        Op::Abs => {
            let sign = sign_of(e, a);
            negate_if(e, a, sign)
        }
        Op::UDiv | Op::URem => long_division(e, a, b)[usize::from(op == Op::URem)],
        Op::SDiv | Op::SRem => {
            let [x, y] = [a, b].map(|operand| e.unary(Op::Abs, operand));
            let result = e.binary(if op == Op::SDiv { Op::UDiv } else { Op::URem }, x, y);
            let signed = if op == Op::SDiv { e.xor(a, b) } else { a };
            let sign = sign_of(e, signed);
            negate_if(e, result, sign)
        }
        Op::MulHiU | Op::MulHiS if ty.width() * 2 <= Type::MAX_INT_BITS => {
            let extend = if op == Op::MulHiS { Op::SExt } else { Op::ZExt };
            let [x, y] = [a, b].map(|operand| e.cast(extend, operand, Type::int(ty.width() * 2)));
            let product = e.mul(x, y);
            let high = e.lshr(product, ty.width());
            e.cast(Op::Trunc, high, ty)
        }
        Op::Cttz => {
            let reversed = e.unary(Op::BitReverse, a);
            e.unary(Op::Ctlz, reversed)
        }
        Op::Ctpop | Op::Ctlz if ty.width() > 64 => count_bits(e, op, a),
        Op::ByteSwap | Op::BitReverse if ty.width() >= 64 => {
            let piece = if ty == Type::I64 { Type::I32 } else { Type::I64 };
            let pieces: Values = e.pieces(a, piece).into_iter().rev().map(|piece| e.unary(op, piece)).collect();
            let reversed = e.join(Type::int(piece.width() * pieces.len() as u32), &pieces);
            let lowered = e.lshr(reversed, e.ty(reversed).width() - ty.width());
            e.unsigned_as(lowered, ty)
        }
        Op::FunnelShl | Op::FunnelShr => funnel_shift(e, op, a, b, args[2]),
        Op::UAddSat | Op::USubSat | Op::SAddSat | Op::SSubSat | Op::UShlSat | Op::SShlSat => saturate(e, op, a, b),
        _ if op.shape() == Shape::Overflow => overflows(e, op, a, b),
        _ => return None,
    })
}

/// Does an operation in a wider type, whose low bits are then the result.
fn widen(e: &mut Editor<'_>, node: Node<'_>, wide: Type) -> Option<Value> {
    use Op::*;
    let (op, ty) = (node.op, node.ty);
    let extend = match op {
        SDiv | SRem | SMin | SMax | Abs | SAddSat | SSubSat => SExt,
        UDiv | URem | UMin | UMax | Ctpop | Ctlz | Cttz | ByteSwap | BitReverse | UAddSat => ZExt,
        MulHiS if ty.width() <= 16 => SExt,
        MulHiU if ty.width() <= 16 => ZExt,
        _ => return None,
    };
    let args: Values = node.args.iter().map(|&arg| e.cast(extend, arg, wide)).collect();
    let spare = wide.width() - ty.width();
    let (first, then, constant) = match op {
        Cttz => {
            let stopped = e.or(args[0], 1u64 << ty.width());
            return Some(e.unary(Cttz, stopped));
        }
        SAddSat | SSubSat => {
            let exact = e.emit(if op == SAddSat { Add } else { Sub }, wide, &args);
            let raised = e.binary(SMax, exact, ty.signed(ty.sign_bit()));
            return Some(e.binary(SMin, raised, ty.mask() >> 1));
        }
        UAddSat => (Add, UMin, ty.mask()),
        MulHiS | MulHiU => (Mul, LShr, ty.width().into()),
        Ctlz => (op, Sub, spare.into()),
        ByteSwap | BitReverse => (op, LShr, spare.into()),
        _ => return Some(e.emit(op, wide, &args)),
    };
    let result = e.emit(first, wide, &args);
    Some(e.binary(then, result, constant))
}

/// All ones if the value is negative, else zero.
pub fn sign_of(e: &mut Editor<'_>, value: Value) -> Value {
    e.ashr(value, e.ty(value).width() - 1)
}

pub fn negate_if(e: &mut Editor<'_>, value: Value, sign: Value) -> Value {
    let flipped = e.xor(value, sign);
    e.sub(flipped, sign)
}

/// The greatest signed number of a type of any width.
pub fn signed_max(e: &mut Editor<'_>, ty: Type) -> Value {
    let ones = e.int(ty, -1);
    if ty == Type::I1 { e.bool(false) } else { e.lshr(ones, 1) }
}

fn count_bits(e: &mut Editor<'_>, op: Op, value: Value) -> Value {
    let (ty, limbs) = (e.ty(value), exact_limbs(e, value, Op::ZExt));
    let mut total = e.constant(Type::I32, 0);
    for &limb in &limbs {
        let count = e.unary(op, limb);
        let count = e.cast(Op::Trunc, count, Type::I32);
        total = e.add(total, count);
        if op == Op::Ctlz {
            let ends_here = e.icmp(Ne, limb, 0);
            total = e.select(ends_here, count, total);
        }
    }
    if op == Op::Ctlz {
        total = e.sub(total, 64 * limbs.len() as u32 - ty.width());
    }
    e.cast(Op::ZExt, total, ty)
}

/// The quotient and the remainder, with one step for each bit that the quotient can have.
fn long_division(e: &mut Editor<'_>, dividend: Value, divisor: Value) -> [Value; 2] {
    let ty = e.ty(dividend);
    let [dividend_zeros, divisor_zeros] = [dividend, divisor].map(|value| {
        let zeros = e.unary(Op::Ctlz, value);
        e.unsigned_as(zeros, Type::I32)
    });
    let gap = e.sub(divisor_zeros, dividend_zeros);
    let steps = e.binary(Op::SMax, gap, 0);
    let shift = e.unsigned_as(steps, ty);
    let initial = [e.constant(ty, 0), dividend, e.shl(divisor, shift), steps];
    let [quotient, remainder, ..] = e.repeat(initial, |e, [quotient, remainder, divisor, steps]| {
        let fits = e.icmp(Uge, remainder, divisor);
        let (doubled, digit, reduced) = (e.shl(quotient, 1), e.cast(Op::ZExt, fits, ty), e.sub(remainder, divisor));
        let next = [e.or(doubled, digit), e.select(fits, reduced, remainder), e.lshr(divisor, 1), e.sub(steps, 1)];
        (e.icmp(Ne, steps, 0), next)
    });
    [quotient, remainder]
}

fn funnel_shift(e: &mut Editor<'_>, op: Op, high: Value, low: Value, amount: Value) -> Value {
    let (ty, is_left) = (e.ty(high), op == Op::FunnelShl);
    if ty == Type::I1 {
        return if is_left { high } else { low };
    }
    let amount = match ty.width() {
        width if width.is_power_of_two() => e.and(amount, width - 1),
        width if let Some(bits) = e.f.const_bits(amount) => e.constant(ty, bits % u64::from(width)),
        width => e.binary(Op::URem, amount, width),
    };
    if ty == Type::I64 && e.machine.supports(op, Type::I32, Type::I32) {
        return funnel_shift_in_halves(e, op, high, low, amount);
    }
    // The other side moves by one and then by the rest, so that neither shift is by the whole width.
    let rest = e.sub_from(ty.width() - 1, amount);
    let (main, shift, other, opposite) =
        if is_left { (high, Op::Shl, low, Op::LShr) } else { (low, Op::LShr, high, Op::Shl) };
    let (kept, nudged) = (e.binary(shift, main, amount), e.binary(opposite, other, 1));
    let entering = e.binary(opposite, nudged, rest);
    e.or(kept, entering)
}

fn funnel_shift_in_halves(e: &mut Editor<'_>, op: Op, high: Value, low: Value, amount: Value) -> Value {
    let words = e.regroup(&[low, high], Type::I32);
    let amount = e.cast(Op::Trunc, amount, Type::I32);
    let takes_lower = e.icmp(if op == Op::FunnelShl { Uge } else { Ult }, amount, 32);
    let window = [0, 1, 2].map(|index| e.select(takes_lower, words[index], words[index + 1]));
    let halves = [0, 1].map(|index| e.emit(op, Type::I32, &[window[index + 1], window[index], amount]));
    e.join(Type::I64, &halves)
}

fn saturate(e: &mut Editor<'_>, op: Op, a: Value, b: Value) -> Value {
    let (result, is_lost) = match op {
        Op::UAddSat => {
            let room = e.not(b);
            let clamped = e.binary(Op::UMin, a, room);
            return e.add(clamped, b);
        }
        Op::USubSat => {
            let clamped = e.binary(Op::UMax, a, b);
            return e.sub(clamped, b);
        }
        Op::SAddSat => (e.add(a, b), overflows(e, Op::SAddOverflows, a, b)),
        Op::SSubSat => (e.sub(a, b), overflows(e, Op::SSubOverflows, a, b)),
        _ => {
            let shifted = e.shl(a, b);
            let back = e.binary(if op == Op::UShlSat { Op::LShr } else { Op::AShr }, shifted, b);
            (shifted, e.icmp(Ne, back, a))
        }
    };
    if op == Op::UShlSat {
        return e.select(is_lost, -1, result);
    }
    // A signed result overflows away from zero on the side of the first operand.
    let (greatest, sign) = (signed_max(e, e.ty(a)), sign_of(e, a));
    let limit = e.xor(greatest, sign);
    e.select(is_lost, limit, result)
}

fn overflows(e: &mut Editor<'_>, op: Op, a: Value, b: Value) -> Value {
    match op {
        Op::UAddOverflows => {
            let sum = e.add(a, b);
            e.icmp(Ult, sum, a)
        }
        Op::USubOverflows => e.icmp(Ult, a, b),
        Op::SAddOverflows | Op::SSubOverflows => {
            let is_add = op == Op::SAddOverflows;
            let result = if is_add { e.add(a, b) } else { e.sub(a, b) };
            let (fell, should_fall) = (e.icmp(Slt, result, a), e.icmp(if is_add { Slt } else { Sgt }, b, 0));
            e.xor(fell, should_fall)
        }
        Op::UMulOverflows => {
            let high = e.binary(Op::MulHiU, a, b);
            e.icmp(Ne, high, 0)
        }
        _ => {
            let (high, low) = (e.binary(Op::MulHiS, a, b), e.mul(a, b));
            let sign = sign_of(e, low);
            e.icmp(Ne, high, sign)
        }
    }
}
