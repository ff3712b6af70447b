//! Exponentials, logarithms, powers and the hyperbolic functions.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use madcap_ir::FloatCond::*;
use madcap_ir::*;

use super::pair::{Constant, Pair};
use super::polynomials::{ATANH, ATANH_TAIL, EXP};
use super::term::Term;
use crate::legalize::floats::bias;

#[derive(Clone, Copy)]
pub struct Base {
    /// The logarithms of two and of e to this base.
    of_two: Constant,
    of_e: Constant,
    /// Its natural logarithm.
    ln: Constant,
}

impl Base {
    pub const E: Self = Self { of_two: Constant::LN_2, of_e: Constant::ONE, ln: Constant::ONE };
    pub const TWO: Self = Self { of_two: Constant::ONE, of_e: Constant::LOG2_E, ln: Constant::LN_2 };
    pub const TEN: Self = Self { of_two: Constant::LOG10_2, of_e: Constant::LOG10_E, ln: Constant::LN_10 };
}

/// Two to this power overflows, and to its negative rounds to zero.
fn greatest_power(ty: Type) -> f64 {
    (bias(ty) + u64::from(ty.fraction_bits()) + 3) as f64
}

/// `e^r` for `|r| < 0.35`.
fn near_one(r: Pair<'_>) -> Pair<'_> {
    let whole = r.rounded();
    Pair::ordered_sum(whole.like(1.0), r.high).nudged((whole * whole).fma(whole.polynomial(EXP), r.low))
}

/// `base^(x + extra)` as a number near one and a power of two. `x` must be within [`greatest_power`] once scaled.
fn split_power<'h>(x: Term<'h>, extra: Option<Term<'h>>, base: Base) -> (Pair<'h>, Term<'h>) {
    let [head, tail, _] = base.of_two.parts(x.ty);
    let (whole, power) = x.nearest_whole(1.0 / head);
    // The first step is exact.
    let rest =
        Pair { high: whole.fma(-head, x), low: extra.map_or_else(|| whole * -tail, |low| whole.fma(-tail, low)) };
    let r = match base.ln {
        Constant::ONE => rest,
        ln if tail == 0.0 => Pair::constant(x, ln) * rest.high,
        ln => rest * Pair::constant(x, ln),
    };
    (near_one(r), power)
}

/// In two steps, so that each factor is a normal number and only the second rounds.
fn scale<'h>(x: Term<'h>, power: Term<'h>) -> Term<'h> {
    let half = power >> 1;
    x * half.power_of_two(x.ty) * (power - half).power_of_two(x.ty)
}

pub fn exp(x: Term<'_>, base: Base) -> Term<'_> {
    let (near, power) = split_power(x.within(greatest_power(x.ty) * base.of_two.parts(x.ty)[0]), None, base);
    scale(near.rounded(), power)
}

/// `e^x` from the target's own `exp2`, which is asked only for powers between -1/2 and 1/2.
pub fn exp_by_exp2(x: Term<'_>) -> Term<'_> {
    let (x, [head, tail, _]) = (x.within(greatest_power(x.ty) * LN_2), Constant::LOG2_E.parts(x.ty));
    let (whole, power) = x.nearest_whole(LOG2_E);
    scale(x.fma(tail, x.fma(head, -whole)).unary(Op::Exp2), power)
}

/// Writes a positive finite `x` as `2^power * (1 + s) / (1 - s)`, whose second factor is within a factor of √2 of one.
fn split_logarithm(x: Term<'_>) -> (Term<'_>, Pair<'_>) {
    let (ty, fraction_bits) = (x.ty, x.ty.fraction_bits());
    let is_denormal = x.is(Olt, 2f64.powi(1 - bias(ty) as i32));
    let bits = x.unless(is_denormal, x * 2f64.powi(fraction_bits as i32)).bits();
    let excess = (bits - x.like(FRAC_1_SQRT_2).bits()) & (-1i64 << fraction_bits);
    let (near_one, power) =
        ((bits - excess).cast(Op::Bitcast, ty), (excess >> fraction_bits).resize(Type::I32, Op::SExt));
    let (f, inverse) = (near_one - 1.0, x.like(1.0) / (near_one + 1.0));
    let s = f * inverse;
    let power = power.unless(is_denormal, power - fraction_bits).cast(Op::SiToFp, ty);
    (power, Pair { high: s, low: (-s).fma(f, s.fma(-2.0, f)) * inverse })
}

/// The logarithm of `2^power * e^(2 * atanh)`.
fn join_logarithm<'h>(power: Term<'h>, atanh: Pair<'h>, base: Base) -> Pair<'h> {
    let fraction = match base.of_e {
        Constant::ONE => atanh.scaled(power.like(2.0)),
        factor => atanh * Pair::constant(power, factor.doubled()),
    };
    match base.of_two {
        Constant::ONE => Pair::ordered_sum(power, fraction.high).nudged(fraction.low),
        factor => Pair::constant(power, factor) * power + fraction,
    }
}

/// Gives zero, infinity and NaN their logarithms.
fn at_the_ends<'h>(x: Term<'h>, logarithm: Term<'h>) -> Term<'h> {
    logarithm.unless(x.is(Uge, f64::INFINITY), x).unless(x.is(Oeq, 0.0), f64::NEG_INFINITY)
}

pub fn log(x: Term<'_>, base: Base) -> Term<'_> {
    let (power, s) = split_logarithm(x);
    let square = s.high * s.high;
    let atanh = Pair { high: s.high, low: (s.high * square).fma(square.polynomial(ATANH), s.low) };
    at_the_ends(x, join_logarithm(power, atanh, base).rounded()).unless(x.is(Olt, 0.0), f64::NAN)
}

/// `|x|^y`, where `extra` belongs to `y`. The power multiplies the error of the logarithm by up to 745, so the first
/// three terms of its series are computed in pairs.
fn magnitude_of_power<'h>(x: Term<'h>, y: Term<'h>, extra: Option<Term<'h>>) -> Term<'h> {
    let size = x.abs();
    let (power, s) = split_logarithm(size);
    let (square, fifth) = (s * s, Pair::constant(x, Constant::FIFTH));
    let inner = Pair::ordered_sum(fifth.high, square.high * square.high.polynomial(ATANH_TAIL)).nudged(fifth.low);
    let atanh = s + s * square * (Pair::constant(x, Constant::THIRD) + square * inner);
    let Pair { high, low } = join_logarithm(power, atanh, Base::E).normalized();
    let logarithm = Pair { high: at_the_ends(size, high), low };
    let product = extra.map_or_else(|| logarithm * y, |low| logarithm * Pair { high: y, low });
    let limit = greatest_power(x.ty) * LN_2;
    let low = product.low.unless(product.high.abs().is(Ogt, limit), 0.0);
    let (near, power) = split_power(product.high.within(limit), Some(low), Base::E);
    scale(near.rounded(), power).unless(y.is(Oeq, 0.0), 1.0)
}

pub fn pow<'h>(x: Term<'h>, y: Term<'h>) -> Term<'h> {
    let is_whole = |number: Term<'h>| number.unary(Op::RoundToZero).is(Oeq, number);
    let is_one = x.is(Oeq, 1.0) | x.is(Oeq, -1.0) & y.is(Ord, y);
    let size = magnitude_of_power(x, y, None).unless(is_one, 1.0);
    let has_no_root = x.is(Olt, 0.0) & x.is(Ogt, f64::NEG_INFINITY) & !is_whole(y);
    size.unless(is_whole(y) & !is_whole(y * 0.5), size.binary(Op::CopySign, x)).unless(has_no_root, f64::NAN)
}

pub fn powi<'h>(x: Term<'h>, n: Term<'h>) -> Term<'h> {
    let n = n.resize(if n.ty.width() > 32 { Type::I64 } else { Type::I32 }, Op::SExt);
    // Each part fits a float exactly, for any exponent that does not make the result zero, one or infinite.
    let [high, low] = [n & !0x7FF, n & 0x7FF].map(|part| part.cast(Op::SiToFp, x.ty));
    let y = Pair::ordered_sum(high, low);
    let size = magnitude_of_power(x, y.high, Some(y.low));
    size.unless(n.has_bit(0), size.binary(Op::CopySign, x))
}

/// Under this size, `sinh x` and `tanh x` round to `x`.
fn is_tiny(size: Term<'_>) -> Term<'_> {
    size.is(Olt, 0.5f64.powi(size.ty.fraction_bits() as i32 / 2 + 2))
}

pub fn sinh_or_cosh(x: Term<'_>, op: Op) -> Term<'_> {
    let size = x.abs();
    let (near, power) = split_power(size.at_most(greatest_power(x.ty) * LN_2), None, Base::E);
    let rising = near.normalized();
    // Past this power the falling term is far under an ulp.
    let weight = (power.binary(Op::UMin, 40) * -2).power_of_two(x.ty);
    let falling = Pair::of(weight) / rising;
    if op == Op::Cosh {
        return scale((rising + falling).rounded(), power - 1);
    }
    scale((rising + -falling).rounded(), power - 1).binary(Op::CopySign, x).unless(is_tiny(size), x)
}

pub fn tanh(x: Term<'_>) -> Term<'_> {
    let size = x.abs();
    let (near, power) = split_power(size.at_most(20.0) * 2.0, None, Base::E);
    let (rising, unit) = (near.normalized(), (-power).power_of_two(x.ty));
    let [above, below] = [-unit, unit].map(|term| Pair::ordered_sum(rising.high, term).nudged(rising.low));
    (above.normalized() / below).rounded().binary(Op::CopySign, x).unless(is_tiny(size), x)
}
