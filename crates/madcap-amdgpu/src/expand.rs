//! Division, square roots, exponentials and logarithms, from the hardware's approximations.

use madcap_amd_isa::{Generation, Op as I};
use madcap_ir::FloatCond::*;
use madcap_ir::*;
use madcap_opt::{Editor, Node};

use crate::Context;
use crate::ops::Special;

pub fn expand(e: &mut Editor<'_>, cx: &Context<'_>, node: Node<'_>) -> Option<Value> {
    let Node { op, ty, flags, args } = node;
    let (x, keeps_denormals) = (args[0], !cx.flushes[0] && !flags.contains(Flags::AFN));
    Some(match (op, ty) {
        (Op::UDiv | Op::URem, Type::I64) if e.fits_unsigned(x, 32) => {
            let [dividend, divisor] = [x, args[1]].map(|wide| e.cast(Op::Trunc, wide, Type::I32));
            let (short, is_too_great) = (
                divide(e, dividend, divisor)[usize::from(op == Op::URem)],
                e.icmp(IntCond::Ugt, args[1], i64::from(u32::MAX)),
            );
            let otherwise = if op == Op::URem { dividend } else { e.constant(Type::I32, 0) };
            let result = e.select(is_too_great, otherwise, short);
            e.cast(Op::ZExt, result, ty)
        }
        (Op::FpToUi, Type::I64) if matches!(e.ty(x), Type::F32 | Type::F64) => {
            let whole = e.unary(Op::RoundToZero, x);
            to_wide(e, whole)
        }
        (Op::FpToSi, Type::I64) if matches!(e.ty(x), Type::F32 | Type::F64) => to_signed_wide(e, x),
        (Op::UiToFp, Type::F32) if e.ty(x) == Type::I64 => single_of_wide(e, x),
        (Op::SiToFp, Type::F32) if e.ty(x) == Type::I64 => {
            let (sign, high) = (e.ashr(x, 63), e.extract(x, 1, Type::I32));
            let (size, donor) = (with_sign(e, x, sign), e.from_bits(high, ty));
            let single = single_of_wide(e, size);
            e.binary(Op::CopySign, single, donor)
        }
        (Op::FDiv, Type::F16) if flags.contains(Flags::AFN) && cx.target.supports(I::V_RCP_F16) => {
            quick_quotient(e, node, [I::V_RCP_F16, I::V_RSQ_F16])
        }
        (Op::FDiv, Type::F16) => half_quotient(e, x, args[1]),
        (Op::FDiv, Type::F32) if flags.contains(Flags::AFN) => quick_quotient(e, node, [I::V_RCP_F32, I::V_RSQ_F32]),
        (Op::FDiv, Type::F32) => e.emit(Special::Divide.into(), ty, args),
        (Op::UDiv | Op::URem, Type::I32 | Type::I64) => divide(e, x, args[1])[usize::from(op == Op::URem)],
        (Op::MulHiU | Op::MulHiS, Type::I64) => multiply_high(e, x, args[1], op == Op::MulHiS),
        (Op::UiToFp | Op::SiToFp, Type::F64) if e.ty(x) == Type::I64 => {
            let [low, high] = [0, 1].map(|index| e.extract(x, index, Type::I32));
            let (low, high, scale) = (e.cast(Op::UiToFp, low, ty), e.cast(op, high, ty), e.float(ty, 2f64.powi(32)));
            e.emit(Op::Fma, ty, &[high, scale, low])
        }
        (Op::Ldexp, Type::F32 | Type::F64) if e.ty(args[1]) == Type::I32 => ldexp(e, x, args[1]),
        // gfx6 is wrong about infinities and NaNs.
        (Op::FrexpFraction, Type::F32 | Type::F64) if cx.target.generation > Generation::Gfx6 => {
            instruction(e, if ty == Type::F32 { I::V_FREXP_MANT_F32 } else { I::V_FREXP_MANT_F64 }, x)
        }
        (Op::FrexpExponent, Type::I32) if matches!(e.ty(x), Type::F32 | Type::F64) => {
            let op = if e.ty(x) == Type::F32 { I::V_FREXP_EXP_I32_F32 } else { I::V_FREXP_EXP_I32_F64 };
            e.emit(Special::Instruction(op).into(), ty, &[x])
        }
        (Op::Sqrt, Type::F32) if flags.contains(Flags::AFN) => instruction(e, I::V_SQRT_F32, x),
        (Op::Sqrt, Type::F32) => single_sqrt(e, x),
        (Op::Sqrt, Type::F64) => double_sqrt(e, x),
        (Op::Exp2, Type::F32) => exp2(e, x, keeps_denormals),
        (Op::Exp, Type::F32) => exp(e, x, std::f64::consts::LOG2_E, [-103.972_08, 88.722_84]),
        (Op::Exp10, Type::F32) => exp(e, x, std::f64::consts::LOG2_10, [-45.154_5, 38.531_84]),
        (Op::Sin | Op::Cos, Type::F32) if flags.contains(Flags::AFN) => {
            // The hardware takes turns, and only so many.
            let turns = e.binary(Op::FMul, x, 1.0 / std::f64::consts::TAU);
            let fraction = instruction(e, I::V_FRACT_F32, turns);
            instruction(e, if op == Op::Sin { I::V_SIN_F32 } else { I::V_COS_F32 }, fraction)
        }
        (Op::Log2, Type::F32) => log2(e, x, keeps_denormals),
        (Op::Log, Type::F32) => log(e, x, std::f64::consts::LN_2, keeps_denormals),
        (Op::Log10, Type::F32) => log(e, x, std::f64::consts::LOG10_2, keeps_denormals),
        (Op::Floor | Op::Ceil | Op::RoundToZero | Op::RoundEven, Type::F64) => round_double(e, op, x),
        _ => return None,
    })
}

fn instruction(e: &mut Editor<'_>, op: I, x: Value) -> Value {
    e.emit(Special::Instruction(op).into(), e.ty(x), &[x])
}

/// A product with the reciprocal, which divisions by one number then share.
fn quick_quotient(
    e: &mut Editor<'_>,
    Node { ty, flags, args, .. }: Node<'_>,
    [reciprocal, reciprocal_root]: [I; 2],
) -> Value {
    let divisor = e[args[1]];
    let is_root = divisor.op == Special::Instruction(I::V_SQRT_F32).into()
        || divisor.op == Op::Sqrt && divisor.flags.contains(Flags::AFN);
    let inverse =
        if is_root { instruction(e, reciprocal_root, divisor.args[0]) } else { instruction(e, reciprocal, args[1]) };
    let one = if ty == Type::F16 { 0x3C00 } else { 0x3F80_0000 };
    if e.f.const_bits(args[0]) == Some(one) { inverse } else { e.flagged(Op::FMul, ty, flags, &[args[0], inverse]) }
}

/// A quotient of halves is a tie or at least 2^-23 of its size from one. One correction brings a single closer than that.
fn half_quotient(e: &mut Editor<'_>, a: Value, b: Value) -> Value {
    let [top, bottom] = [a, b].map(|half| e.cast(Op::FpExt, half, Type::F32));
    let inverse = instruction(e, I::V_RCP_F32, bottom);
    let estimate = e.rounded_product(top, inverse);
    let rest = residual(e, bottom, estimate, top);
    let quotient = fma(e, rest, inverse, estimate);
    let fixed = e.emit(Special::Instruction(I::V_DIV_FIXUP_F32).into(), Type::F32, &[quotient, bottom, top]);
    e.cast(Op::FpTrunc, fixed, Type::F16)
}

fn ldexp(e: &mut Editor<'_>, x: Value, exponent: Value) -> Value {
    let op = if e.ty(x) == Type::F32 { I::V_LDEXP_F32 } else { I::V_LDEXP_F64 };
    e.emit(Special::Instruction(op).into(), e.ty(x), &[x, exponent])
}

/// `x` times two to the power of `exponent` where `condition` holds.
fn scale_if(e: &mut Editor<'_>, condition: Value, x: Value, exponent: i32) -> Value {
    let zero = e.constant(Type::I32, 0);
    let exponent = e.select(condition, exponent, zero);
    ldexp(e, x, exponent)
}

fn fma(e: &mut Editor<'_>, a: Value, b: Value, c: Value) -> Value {
    e.emit(Op::Fma, e.ty(a), &[a, b, c])
}

/// `c - a * b`, with one rounding.
fn residual(e: &mut Editor<'_>, a: Value, b: Value, c: Value) -> Value {
    let negated = e.unary(Op::FNeg, a);
    fma(e, negated, b, c)
}

fn multiply_high(e: &mut Editor<'_>, a: Value, b: Value, is_signed: bool) -> Value {
    let [[a0, a1], [b0, b1]] = [a, b].map(|x| [0, 1].map(|index| half(e, x, index)));
    let multiply_add = |e: &mut Editor<'_>, x, y, addend| {
        let product = e.mul(x, y);
        e.add(product, addend)
    };
    let lowest = e.mul(a0, b0);
    let carry = half(e, lowest, 1);
    let first = multiply_add(e, a1, b0, carry);
    let (first_low, first_high) = (half(e, first, 0), half(e, first, 1));
    let second = multiply_add(e, a0, b1, first_low);
    let second_high = half(e, second, 1);
    let carries = e.add(first_high, second_high);
    let mut high = multiply_add(e, a1, b1, carries);
    for (negative, other) in [(a, b), (b, a)].into_iter().filter(|_| is_signed) {
        let sign = e.ashr(negative, 63);
        let excess = e.and(sign, other);
        high = e.sub(high, excess);
    }
    high
}

fn half(e: &mut Editor<'_>, x: Value, index: u32) -> Value {
    let word = e.extract(x, index, Type::I32);
    e.cast(Op::ZExt, word, Type::I64)
}

/// Splits a whole number into its dwords, each step of which is exact.
fn to_wide(e: &mut Editor<'_>, whole: Value) -> Value {
    let (words, word_scale) = (e.binary(Op::FMul, whole, 2f64.powi(-32)), e.float(e.ty(whole), 2f64.powi(32)));
    let high = e.unary(Op::RoundToZero, words);
    let low = residual(e, high, word_scale, whole);
    let words = [low, high].map(|word| e.cast(Op::FpToUiSat, word, Type::I32));
    e.join(Type::I64, &words)
}

/// Only a double has room for the low dword of a negative number.
fn to_signed_wide(e: &mut Editor<'_>, x: Value) -> Value {
    let whole = e.unary(Op::RoundToZero, x);
    if e.ty(x) == Type::F32 {
        let (bits, size) = (e.to_bits(x), e.unary(Op::FAbs, whole));
        let (half, wide) = (e.ashr(bits, 31), to_wide(e, size));
        let sign = e.join(Type::I64, &[half; 2]);
        return with_sign(e, wide, sign);
    }
    let (words, word_scale) = (e.binary(Op::FMul, whole, 2f64.powi(-32)), e.float(Type::F64, 2f64.powi(32)));
    let high = e.unary(Op::Floor, words);
    let low = residual(e, high, word_scale, whole);
    let words = [e.cast(Op::FpToUiSat, low, Type::I32), e.cast(Op::FpToSiSat, high, Type::I32)];
    e.join(Type::I64, &words)
}

/// Negates `x` if `sign` is all ones.
fn with_sign(e: &mut Editor<'_>, x: Value, sign: Value) -> Value {
    let flipped = e.binary(Op::Xor, x, sign);
    e.sub(flipped, sign)
}

/// Rounds the leading 32 bits, the last of which stands for all that follow.
fn single_of_wide(e: &mut Editor<'_>, x: Value) -> Value {
    let high = e.extract(x, 1, Type::I32);
    let zeros = e.unary(Op::Ctlz, high);
    let amount = e.unsigned_as(zeros, Type::I64);
    let shifted = e.shl(x, amount);
    let [rest, leading] = [0, 1].map(|index| e.extract(shifted, index, Type::I32));
    let sticky = e.binary(Op::UMin, rest, 1);
    let (word, exponent) = (e.binary(Op::Or, leading, sticky), e.sub_from(32, zeros));
    let rounded = e.cast(Op::UiToFp, word, Type::F32);
    ldexp(e, rounded, exponent)
}

/// The quotient and the remainder, by Newton's method on a float estimate of the reciprocal that is never too great
/// (Rodeheffer, "Software Integer Division", 2008). The quotient is then at most two short.
fn divide(e: &mut Editor<'_>, x: Value, y: Value) -> [Value; 2] {
    let to_float = |e: &mut Editor<'_>, word| e.cast(Op::UiToFp, word, Type::F32);

    let (mut inverse, steps) = if e.ty(x) == Type::I32 {
        let divisor = to_float(e, y);
        let reciprocal = instruction(e, I::V_RCP_IFLAG_F32, divisor);
        let scaled = e.binary(Op::FMul, reciprocal, 2f64.powi(32) - 512.0);
        (e.cast(Op::FpToUiSat, scaled, Type::I32), 1)
    } else {
        let [low, high] = [0, 1].map(|index| {
            let word = e.extract(y, index, Type::I32);
            to_float(e, word)
        });
        let word_scale = e.float(Type::F32, 2f64.powi(32));
        let divisor = fma(e, high, word_scale, low);
        let reciprocal = instruction(e, I::V_RCP_F32, divisor);
        let scaled = e.binary(Op::FMul, reciprocal, 2f64.powi(64) - 2f64.powi(42));
        (to_wide(e, scaled), 2)
    };
    let negated = e.negate(y);
    for _ in 0..steps {
        let error = e.mul(negated, inverse);
        let correction = e.binary(Op::MulHiU, inverse, error);
        inverse = e.add(inverse, correction);
    }
    let mut quotient = e.binary(Op::MulHiU, x, inverse);
    let product = e.mul(quotient, y);
    let mut remainder = e.sub(x, product);
    for _ in 0..2 {
        let (is_short, next, reduced) = (e.icmp(IntCond::Uge, remainder, y), e.add(quotient, 1), e.sub(remainder, y));
        (quotient, remainder) = (e.select(is_short, next, quotient), e.select(is_short, reduced, remainder));
    }
    [quotient, remainder]
}

/// Zeros and positive infinity are their own square roots.
fn is_own_root(e: &mut Editor<'_>, x: Value) -> Value {
    const ZEROS_AND_INFINITY: u16 = 0b10_0110_0000;
    e.emit(Op::IsFpClass(ZEROS_AND_INFINITY), Type::I1, &[x])
}

/// The hardware's root is within one ulp, so the right one is it or a neighbour.
fn single_sqrt(e: &mut Editor<'_>, x: Value) -> Value {
    let is_tiny = e.fcmp(Olt, x, 2f64.powi(-96));
    let scaled = scale_if(e, is_tiny, x, 32);
    let estimate = instruction(e, I::V_SQRT_F32, scaled);
    let (bits, mut root) = (e.to_bits(estimate), estimate);
    for (step, is_better) in [(-1, Ole), (1, Ogt)] {
        let neighbour = e.add(bits, step);
        let neighbour = e.from_bits(neighbour, Type::F32);
        let error = residual(e, neighbour, estimate, scaled);
        let takes_neighbour = e.fcmp(is_better, error, 0.0);
        root = e.select(takes_neighbour, neighbour, root);
    }
    let (unscaled, is_exact) = (scale_if(e, is_tiny, root, -16), is_own_root(e, scaled));
    e.select(is_exact, scaled, unscaled)
}

/// Goldschmidt's iteration, with two corrections by the exact residual.
fn double_sqrt(e: &mut Editor<'_>, x: Value) -> Value {
    let is_tiny = e.fcmp(Olt, x, 2f64.powi(-767));
    let scaled = scale_if(e, is_tiny, x, 256);
    let (estimate, one_half) = (instruction(e, I::V_RSQ_F64, scaled), e.float(Type::F64, 0.5));
    let (root, half_inverse) = (e.binary(Op::FMul, scaled, estimate), e.binary(Op::FMul, estimate, one_half));
    let error = residual(e, half_inverse, root, one_half);
    let (mut root, half_inverse) = (fma(e, root, error, root), fma(e, half_inverse, error, half_inverse));
    for _ in 0..2 {
        let rest = residual(e, root, root, scaled);
        root = fma(e, rest, half_inverse, root);
    }
    let (unscaled, is_exact) = (scale_if(e, is_tiny, root, -128), is_own_root(e, scaled));
    e.select(is_exact, scaled, unscaled)
}

/// The hardware gives no denormals, so a result that would be one is computed 2^64 times greater.
fn exp2(e: &mut Editor<'_>, x: Value, keeps_denormals: bool) -> Value {
    if !keeps_denormals {
        return instruction(e, I::V_EXP_F32, x);
    }
    let (is_tiny, zero) = (e.fcmp(Olt, x, -126.0), e.float(Type::F32, 0.0));
    let lift = e.select(is_tiny, 64.0, zero);
    let lifted = e.binary(Op::FAdd, x, lift);
    let power = instruction(e, I::V_EXP_F32, lifted);
    scale_if(e, is_tiny, power, -64)
}

fn log2(e: &mut Editor<'_>, x: Value, keeps_denormals: bool) -> Value {
    if !keeps_denormals {
        return instruction(e, I::V_LOG_F32, x);
    }
    let (is_tiny, zero) = (e.fcmp(Olt, x, f64::from(f32::MIN_POSITIVE)), e.float(Type::F32, 0.0));
    let scaled = scale_if(e, is_tiny, x, 32);
    let (logarithm, lift) = (instruction(e, I::V_LOG_F32, scaled), e.select(is_tiny, 32.0, zero));
    e.binary(Op::FSub, logarithm, lift)
}

/// `x` times a constant, as a float and the error of that float.
fn precise_product(e: &mut Editor<'_>, x: Value, constant: f64) -> (Value, Value) {
    let [head, tail] = [constant, constant - f64::from(constant as f32)].map(|part| e.float(Type::F32, part));
    let product = e.rounded_product(x, head);
    let negated = e.unary(Op::FNeg, product);
    let error = fma(e, x, head, negated);
    (product, fma(e, x, tail, error))
}

/// Below the first of `limits` the result is zero, and above the second it is infinite.
fn exp(e: &mut Editor<'_>, x: Value, log2_of_base: f64, limits: [f64; 2]) -> Value {
    let (power, error) = precise_product(e, x, log2_of_base);
    let whole = e.unary(Op::RoundEven, power);
    let fraction = e.binary(Op::FSub, power, whole);
    let fraction = e.binary(Op::FAdd, fraction, error);
    let (unscaled, exponent) = (instruction(e, I::V_EXP_F32, fraction), e.cast(Op::FpToSiSat, whole, Type::I32));
    let result = ldexp(e, unscaled, exponent);
    let (underflows, overflows) = (e.fcmp(Olt, x, limits[0]), e.fcmp(Ogt, x, limits[1]));
    let result = e.select(underflows, 0.0, result);
    e.select(overflows, f64::INFINITY, result)
}

fn log(e: &mut Editor<'_>, x: Value, log_of_two: f64, keeps_denormals: bool) -> Value {
    let binary = log2(e, x, keeps_denormals);
    let (product, error) = precise_product(e, binary, log_of_two);
    let (result, size) = (e.binary(Op::FAdd, product, error), e.unary(Op::FAbs, binary));
    let is_finite = e.fcmp(Olt, size, f64::INFINITY);
    e.select(is_finite, result, binary)
}

/// gfx6 cannot round a double. Adding 2^52 does, since the sum has no bits left for a fraction.
fn round_double(e: &mut Editor<'_>, op: Op, x: Value) -> Value {
    let (size, limit) = (e.unary(Op::FAbs, x), 2f64.powi(52));
    let lifted = e.binary(Op::FAdd, size, limit);
    let mut whole = e.binary(Op::FSub, lifted, limit);
    let reference = if op == Op::RoundToZero { size } else { x };
    if op != Op::RoundToZero {
        whole = e.binary(Op::CopySign, whole, x);
    }
    if op != Op::RoundEven {
        let (overshoots, step) = if op == Op::Ceil { (Olt, 1.0) } else { (Ogt, -1.0) };
        let (went_too_far, corrected) = (e.fcmp(overshoots, whole, reference), e.binary(Op::FAdd, whole, step));
        whole = e.select(went_too_far, corrected, whole);
    }
    let (signed, has_fraction) = (e.binary(Op::CopySign, whole, x), e.fcmp(Olt, size, limit));
    e.select(has_fraction, signed, x)
}
