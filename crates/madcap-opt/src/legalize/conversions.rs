//! Conversions to and from floats that the target lacks.
//!
//! One that takes two steps rounds the first to odd: an inexact result gets its lowest bit set, so that the second step
//! cannot mistake it for a tie.

use madcap_ir::*;

use super::floats::{bias, decompose, power_of_two};
use super::integers::{negate_if, sign_of, signed_max};
use crate::{Editor, Node};

pub fn expand(e: &mut Editor<'_>, node: Node<'_>) -> Option<Value> {
    let Node { op, ty: to, args: &[value], .. } = node else { return None };
    let from = e.ty(value);
    if from == Type::F128 || to == Type::F128 {
        return None;
    }
    let register_for = |int: Type| if int.width() <= 32 { Type::I32 } else { Type::I64 };
    Some(match op {
        Op::FpExt if to == Type::F32 => {
            let halves = [e.constant(Type::I16, 0), e.to_bits(value)];
            let bits = e.join(Type::I32, &halves);
            e.from_bits(bits, to)
        }
        Op::FpTrunc if from == Type::F32 => float_to_bfloat(e, value),
        Op::FpTrunc => {
            let near = e.cast(Op::FpTrunc, value, Type::F32);
            let back = e.cast(Op::FpExt, near, from);
            let error = e.binary(Op::FSub, value, back);
            let odd = round_to_odd(e, near, error);
            e.cast(op, odd, to)
        }
        _ if from.is_float() && from.width() == 16 => {
            let single = e.cast(Op::FpExt, value, Type::F32);
            e.cast(op, single, to)
        }
        Op::FpToUiSat | Op::FpToSiSat => saturating(e, value, to, op == Op::FpToSiSat),
        Op::FpToUi | Op::FpToSi if to.width() >= 64 => float_to_wide(e, value, to),
        Op::FpToUi | Op::FpToSi if to != register_for(to) => {
            let int = e.cast(op, value, register_for(to));
            e.cast(Op::Trunc, int, to)
        }
        Op::UiToFp | Op::SiToFp
            if (to == Type::F16 || from.width() <= 24 && to == Type::BF16)
                && !e.machine.supports(op, to, Type::I32) =>
        {
            let exact = e.cast(op, value, Type::F32);
            e.cast(Op::FpTrunc, exact, to)
        }
        Op::UiToFp | Op::SiToFp if from.width() < register_for(from).width() => {
            let int = e.cast(if op == Op::SiToFp { Op::SExt } else { Op::ZExt }, value, register_for(from));
            e.cast(op, int, to)
        }
        Op::SiToFp => {
            let (magnitude, is_negative) = (e.unary(Op::Abs, value), e.icmp(IntCond::Slt, value, 0));
            let positive = e.cast(Op::UiToFp, magnitude, to);
            let negative = e.unary(Op::FNeg, positive);
            e.select(is_negative, negative, positive)
        }
        Op::UiToFp if to.width() == 16 => {
            let odd = leading_bits_to_float(e, value, 24, Type::F32);
            e.cast(Op::FpTrunc, odd, to)
        }
        Op::UiToFp if from.width() > 64 => leading_bits_to_float(e, value, 64, to),
        Op::UiToFp if from == Type::I64 && to == Type::F32 => leading_bits_to_float(e, value, 32, to),
        _ => return None,
    })
}

/// Turns a result that was rounded to nearest into one rounded to odd. `error` is the exact result less `near`.
pub fn round_to_odd(e: &mut Editor<'_>, near: Value, error: Value) -> Value {
    let (bits, error_bits) = (e.to_bits(near), e.to_bits(error));
    let [is_negative, is_over] = [bits, error_bits].map(|bits| e.icmp(IntCond::Slt, bits, 0));
    let rounded_outward = e.xor(is_negative, is_over);
    let step = e.cast(Op::ZExt, rounded_outward, e.ty(bits));
    let truncated = e.sub(bits, step);
    let (odd, is_inexact) = (e.or(truncated, 1), e.fcmp(FloatCond::One, error, 0.0));
    let result = e.select(is_inexact, odd, bits);
    e.from_bits(result, e.ty(near))
}

fn float_to_bfloat(e: &mut Editor<'_>, value: Value) -> Value {
    let bits = e.to_bits(value);
    let kept = e.lshr(bits, 16);
    let (is_odd, biased) = (e.and(kept, 1), e.add(bits, 0x7FFF));
    let rounded = e.add(biased, is_odd);
    let (is_nan, quieted) = (e.fcmp(FloatCond::Uno, value, value), e.or(bits, 0x40_0000));
    let result = e.select(is_nan, quieted, rounded);
    let high = e.extract(result, 1, Type::I16);
    e.from_bits(high, Type::BF16)
}

/// Converts the `kept` leading bits of an unsigned number, rounded to odd, and scales the result.
fn leading_bits_to_float(e: &mut Editor<'_>, value: Value, kept: u32, to: Type) -> Value {
    let ty = e.ty(value);
    let zeros = e.unary(Op::Ctlz, value);
    let zeros = e.unsigned_as(zeros, Type::I32);
    let excess = e.sub_from(ty.width() - kept, zeros);
    let dropped = e.binary(Op::SMax, excess, 0);
    let shift = e.unsigned_as(dropped, ty);
    let leading = e.lshr(value, shift);
    let restored = e.shl(leading, shift);
    let is_inexact = e.icmp(IntCond::Ne, restored, value);
    let short = Type::int(kept.next_power_of_two());
    let (leading, sticky) = (e.unsigned_as(leading, short), e.cast(Op::ZExt, is_inexact, short));
    let odd = e.or(leading, sticky);
    let unscaled = e.cast(Op::UiToFp, odd, to);
    // The greatest scale already makes the product infinite.
    let exponent = e.binary(Op::UMin, dropped, bias(to));
    let biased = e.add(exponent, bias(to));
    let scale = power_of_two(e, to, biased);
    e.binary(Op::FMul, unscaled, scale)
}

fn float_to_wide(e: &mut Editor<'_>, value: Value, to: Type) -> Value {
    let ty = e.ty(value);
    let (significand, biased) = decompose(e, value);
    let exponent = e.sub(biased, bias(ty) + u64::from(ty.fraction_bits()));
    let left = e.binary(Op::SMax, exponent, 0);
    let right = e.sub(left, exponent);
    let right = e.binary(Op::UMin, right, 63);
    let (left, right) = (e.cast(Op::ZExt, left, to), e.cast(Op::ZExt, right, Type::I64));
    let whole = e.lshr(significand, right);
    let whole = e.cast(Op::ZExt, whole, to);
    let (magnitude, bits) = (e.shl(whole, left), e.to_bits(value));
    let sign = sign_of(e, bits);
    let sign = e.cast(Op::SExt, sign, to);
    negate_if(e, magnitude, sign)
}

fn saturating(e: &mut Editor<'_>, value: Value, to: Type, is_signed: bool) -> Value {
    let limit = 2f64.powi((to.width() - u32::from(is_signed)) as i32);
    let greatest = if is_signed { signed_max(e, to) } else { e.int(to, -1) };
    let least = e.not(greatest);
    let converted = e.cast(if is_signed { Op::FpToSi } else { Op::FpToUi }, value, to);
    let too_low = e.fcmp(FloatCond::Ole, value, if is_signed { -limit } else { 0.0 });
    let (too_high, is_nan) = (e.fcmp(FloatCond::Oge, value, limit), e.fcmp(FloatCond::Uno, value, value));
    let raised = e.select(too_low, least, converted);
    let clamped = e.select(too_high, greatest, raised);
    e.select(is_nan, 0, clamped)
}
