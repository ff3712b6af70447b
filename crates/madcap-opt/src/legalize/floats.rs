//! Float operations that the target lacks, in terms of others. Each expansion here gives the exactly rounded result.

use madcap_ir::FloatCond::*;
use madcap_ir::*;

use super::conversions::round_to_odd;
use crate::{Contraction, Editor, Node, Values};

pub fn multiply_add(e: &mut Editor<'_>, node: Node<'_>) -> Value {
    let Node { ty, flags, args, .. } = node;
    if e.machine.contraction() != Contraction::Off && e.machine.prefers_fma(ty) {
        return e.node(Node { op: Op::Fma, ..node });
    }
    let product = e.flagged(Op::FMul, ty, flags, &args[..2]);
    e.flagged(Op::FAdd, ty, flags, &[product, args[2]])
}

/// The bits of infinity, which are also the mask of the exponent.
pub fn infinity(ty: Type) -> u64 {
    ty.sign_bit() - (1 << ty.fraction_bits())
}

fn quiet_bit(ty: Type) -> u64 {
    1 << (ty.fraction_bits() - 1)
}

/// What is added to an exponent to store it.
pub fn bias(ty: Type) -> u64 {
    infinity(ty) >> (ty.fraction_bits() + 1)
}

pub fn expand(e: &mut Editor<'_>, node: Node<'_>) -> Option<Value> {
    let Node { op, args, .. } = node;
    let (a, ty) = (args[0], e.ty(args[0]));
    Some(match op {
        Op::FNeg | Op::FAbs | Op::CopySign => change_sign(e, op, args),
        _ if ty.width() > 64 => return None,
        Op::IsFpClass(classes) => classify(e, a, classes),
        Op::Canonicalize => {
            let one = e.constant(ty, bias(ty) << ty.fraction_bits());
            e.binary(Op::FMul, a, one)
        }
        Op::Fma if ty.width() == 16 => narrow_fma(e, args),
        // A float has more than twice the precision of these, so rounding twice does no harm.
        _ if ty.width() == 16 => {
            let widen = |&arg: &Value| if e.ty(arg) == ty { e.cast(Op::FpExt, arg, Type::F32) } else { arg };
            let args: Values = args.iter().map(widen).collect();
            let result = e.node(Node { ty: if node.ty == ty { Type::F32 } else { node.ty }, args: &args, ..node });
            e.cast(Op::FpTrunc, result, node.ty)
        }
        Op::Round => {
            // Adding just under a half carries exactly when the fraction is a half or more.
            let under_half = e.constant(ty, ((bias(ty) - 1) << ty.fraction_bits()) - 1);
            let nudge = e.binary(Op::CopySign, under_half, a);
            let nudged = e.binary(Op::FAdd, a, nudge);
            e.unary(Op::RoundToZero, nudged)
        }
        // Both vendors' `min` and `max` already take -0 to be less than +0.
        Op::Minimum | Op::Maximum => {
            let number = e.node(Node { op: if op == Op::Minimum { Op::MinNum } else { Op::MaxNum }, ..node });
            let (unordered, nan) = (e.fcmp(Uno, a, args[1]), e.constant(ty, infinity(ty) | quiet_bit(ty)));
            e.select(unordered, nan, number)
        }
        Op::FRem => remainder(e, a, args[1]),
        Op::Ldexp if e.ty(args[1]).width() < 32 => {
            let exponent = e.cast(Op::SExt, args[1], Type::I32);
            e.node(Node { args: &[a, exponent], ..node })
        }
        Op::Ldexp => scale(e, a, args[1]),
        Op::FrexpFraction => split_exponent(e, a)[0],
        Op::FrexpExponent => {
            let exponent = split_exponent(e, a)[1];
            e.resize(exponent, node.ty, Op::SExt)
        }
        _ => return crate::maths::expand(e, node),
    })
}

fn change_sign(e: &mut Editor<'_>, op: Op, args: &[Value]) -> Value {
    let bits = e.to_bits(args[0]);
    let magnitude_mask = super::integers::signed_max(e, e.ty(bits));
    let sign_mask = e.not(magnitude_mask);
    let mut result = if op == Op::FNeg { e.xor(bits, sign_mask) } else { e.and(bits, magnitude_mask) };
    if op == Op::CopySign {
        let donor = e.to_bits(args[1]);
        let sign = e.and(donor, sign_mask);
        result = e.or(result, sign);
    }
    e.from_bits(result, e.ty(args[0]))
}

/// In a double the product is exact, and the sum's error (Knuth's two-sum) says which way it was rounded.
fn narrow_fma(e: &mut Editor<'_>, args: &[Value]) -> Value {
    let [a, b, c] = [0, 1, 2].map(|index| e.cast(Op::FpExt, args[index], Type::F64));
    let product = e.binary(Op::FMul, a, b);
    let mut sum = e.binary(Op::FAdd, product, c);
    // Halves span so few powers of two that a double's rounding never makes or breaks a tie.
    if e.ty(args[0]) == Type::BF16 {
        let c_share = e.binary(Op::FSub, sum, product);
        let product_share = e.binary(Op::FSub, sum, c_share);
        let errors = [e.binary(Op::FSub, product, product_share), e.binary(Op::FSub, c, c_share)];
        let error = e.binary(Op::FAdd, errors[0], errors[1]);
        sum = round_to_odd(e, sum, error);
    }
    e.cast(Op::FpTrunc, sum, e.ty(args[0]))
}

/// Without its sign, each class of floats is a stretch of integers.
fn classify(e: &mut Editor<'_>, value: Value, classes: u16) -> Value {
    let (ty, bits) = (e.ty(value), e.to_bits(value));
    let (magnitude, is_negative) = (e.and(bits, ty.mask() >> 1), e.icmp(IntCond::Slt, bits, 0));
    let (normal, infinite, quiet) = (1 << ty.fraction_bits(), infinity(ty), infinity(ty) | quiet_bit(ty));
    // The first magnitude of each class, and the bits that ask for its negative and positive members.
    let starts = [0, 1, normal, infinite, infinite + 1, quiet, ty.sign_bit()];
    let signs = [(5, 6), (4, 7), (3, 8), (2, 9), (0, 0), (1, 1)]
        .map(|(minus, plus)| [minus, plus].map(|bit| classes >> bit & 1));
    let (mut result, mut index) = (e.bool(false), 0);
    for run in signs.chunk_by(|a, b| a == b) {
        let (first, end) = (starts[index], starts[index + run.len()]);
        index += run.len();
        let distance = e.sub(magnitude, first);
        let inside = e.icmp(IntCond::Ult, distance, end - first);
        let [if_negative, if_positive] = run[0].map(|wanted| e.bool(wanted != 0));
        let sign_suits = e.select(is_negative, if_negative, if_positive);
        let matches = e.and(inside, sign_suits);
        result = e.or(result, matches);
    }
    result
}

/// A float's magnitude as an `i64` significand and an `i32` biased exponent, which is 1 for a denormal.
pub fn decompose(e: &mut Editor<'_>, value: Value) -> (Value, Value) {
    let (ty, bits) = (e.ty(value), e.to_bits(value));
    let magnitude = e.and(bits, ty.mask() >> 1);
    let stored = e.lshr(magnitude, ty.fraction_bits());
    let exponent = e.binary(Op::UMax, stored, 1);
    // Taking away all but one of the exponent leaves the implicit bit.
    let excess = e.sub(exponent, 1);
    let excess = e.shl(excess, ty.fraction_bits());
    let significand = e.sub(magnitude, excess);
    (e.unsigned_as(significand, Type::I64), e.unsigned_as(exponent, Type::I32))
}

/// The float with this `i32` biased exponent and no fraction.
pub fn power_of_two(e: &mut Editor<'_>, ty: Type, biased: Value) -> Value {
    let exponent = e.unsigned_as(biased, Type::int(ty.width()));
    let bits = e.shl(exponent, ty.fraction_bits());
    e.from_bits(bits, ty)
}

/// `frexp`. Zeros, infinities and NaNs are their own fraction, with an exponent of zero.
fn split_exponent(e: &mut Editor<'_>, value: Value) -> [Value; 2] {
    let (ty, size) = (e.ty(value), e.unary(Op::FAbs, value));
    let is_denormal = e.fcmp(Olt, size, 2f64.powi(1 - bias(ty) as i32));
    let lifted = e.binary(Op::FMul, value, 2f64.powi(ty.fraction_bits() as i32));
    let normal = e.select(is_denormal, lifted, value);
    let (bits, biased) = (e.to_bits(normal), decompose(e, normal).1);
    let (kept, exponent) = (e.and(bits, !infinity(ty)), e.sub(biased, bias(ty) - 1));
    let (fraction, lowered) = (e.or(kept, (bias(ty) - 1) << ty.fraction_bits()), e.sub(exponent, ty.fraction_bits()));
    let (fraction, exponent) = (e.from_bits(fraction, ty), e.select(is_denormal, lowered, exponent));
    let (is_zero, is_unbounded) = (e.fcmp(Oeq, size, 0.0), e.fcmp(Ueq, size, f64::INFINITY));
    let is_special = e.or(is_zero, is_unbounded);
    [e.select(is_special, value, fraction), e.select(is_special, 0, exponent)]
}

/// Long division of the significands, with as many bits at a time as an `i64` has room for.
fn remainder(e: &mut Editor<'_>, x: Value, y: Value) -> Value {
    let ty = e.ty(x);
    let ((dividend, x_exponent), (divisor, y_exponent)) = (decompose(e, x), decompose(e, y));
    let (divisor, gap) = (e.binary(Op::UMax, divisor, 1), e.sub(x_exponent, y_exponent));
    let gap = e.binary(Op::SMax, gap, 0);
    let [rest, _] = e.repeat([dividend, gap], |e, [rest, gap]| {
        let step = e.binary(Op::UMin, gap, 63 - ty.fraction_bits());
        let (shift, gap) = (e.cast(Op::ZExt, step, Type::I64), e.sub(gap, step));
        let shifted = e.shl(rest, shift);
        (e.icmp(IntCond::Ne, gap, 0), [e.binary(Op::URem, shifted, divisor), gap])
    });
    let whole = e.cast(Op::UiToFp, rest, ty);
    let (fraction, unit) =
        (e.binary(Op::FMul, whole, 0.5f64.powi(ty.fraction_bits() as i32)), power_of_two(e, ty, y_exponent));
    let magnitude = e.binary(Op::FMul, fraction, unit);
    let reduced = e.binary(Op::CopySign, magnitude, x);

    let [x_size, y_size] = [x, y].map(|value| e.unary(Op::FAbs, value));
    let is_smaller = e.fcmp(Olt, x_size, y_size);
    let result = e.select(is_smaller, x, reduced);
    let (bad_x, bad_y) = (e.fcmp(Ueq, x_size, f64::INFINITY), e.fcmp(Ueq, y, 0.0));
    let is_invalid = e.or(bad_x, bad_y);
    e.select(is_invalid, f64::NAN, result)
}

/// `ldexp`, as three multiplications. Those before the last stay clear of the denormals, so only it rounds.
fn scale(e: &mut Editor<'_>, mut value: Value, mut exponent: Value) -> Value {
    let ty = e.ty(value);
    let (most, precision) = (bias(ty) as i64, i64::from(ty.fraction_bits()) + 1);
    let (least, step_down) = (1 - most, 1 - most + precision);
    exponent = e.binary(Op::SMin, exponent, 3 * most);
    exponent = e.binary(Op::SMax, exponent, least + 2 * step_down);
    exponent = e.cast(Op::Trunc, exponent, Type::I32);
    for is_last in [false, false, true] {
        let mut step = exponent;
        if !is_last {
            let (is_high, is_low) = (e.icmp(IntCond::Sgt, exponent, most), e.icmp(IntCond::Slt, exponent, least));
            step = e.constant(Type::I32, 0);
            step = e.select(is_high, most, step);
            step = e.select(is_low, step_down, step);
            exponent = e.sub(exponent, step);
        }
        let biased = e.add(step, most);
        let factor = power_of_two(e, ty, biased);
        value = e.binary(Op::FMul, value, factor);
    }
    value
}
