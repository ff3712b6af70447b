//! The circular functions and their inverses.

use std::f64::consts::FRAC_2_PI;

use madcap_ir::FloatCond::*;
use madcap_ir::*;

use super::pair::{Constant, Pair};
use super::polynomials::{ATAN, COS, SIN};
use super::term::{Term, formula};
use crate::legalize::floats::{bias, decompose};
use crate::{Editor, Values};

/// The leading bits of 2/π.
#[rustfmt::skip]
const TWO_OVER_PI: [u64; 19] = [
    0xA2F9836E4E441529, 0xFC2757D1F534DDC0, 0xDB6295993C439041, 0xFE5163ABDEBBC561, 0xB7246E3A424DD2E0,
    0x06492EEA09D1921C, 0xFE1DEB1CB129A73E, 0xE88235F52EBB4484, 0xE99C7026B45F7E41, 0x3991D639835339F4,
    0x9C845F8BBDF9283B, 0x1FF897FFDE05980F, 0xEF2F118B5A0A6D1F, 0x6D367ECF27CB09B7, 0x4F463F669E5FEA2D,
    0x7527BAC7EBE5F17B, 0x3D0739F78A5292EA, 0x6BFB5FB11F8D5D08, 0x56033046FC7B6BAB,
];

/// An angle as a number of right angles, of which only the low two bits count, and a rest of about π/4 at most.
#[derive(Clone, Copy)]
struct Angle<'h> {
    quadrant: Term<'h>,
    rest: Pair<'h>,
}

impl<'h> Angle<'h> {
    /// Of a number of radians that is not negative.
    fn of(x: Term<'h>) -> Self {
        let limit = 2f64.powi(if x.ty == Type::F32 { 15 } else { 40 });
        let is_large = x.is(Ogt, limit) & x.is(Olt, f64::INFINITY);
        let packed = is_large.edit(|e, is_large| {
            let x = x.value;
            let large = |e: &mut Editor<'_>| formula(e, [x], |[x]| Angle::of_large(x).packed());
            e.if_else(is_large, large, |e| formula(e, [x], |[x]| Angle::of_moderate(x).packed()))
        });
        let [high, low, quadrant] = [0, 1, 2].map(|lane| packed.cast(Op::Extract(lane), x.ty));
        Self { quadrant: quadrant.bits().resize(Type::I32, Op::ZExt), rest: Pair { high, low } }
    }

    /// As one vector, to pass it out of a branch.
    fn packed(self) -> Term<'h> {
        let Pair { high, low } = self.rest;
        high.join([low, self.quadrant.resize(Type::int(high.ty.width()), Op::ZExt).cast(Op::Bitcast, high.ty)])
    }

    /// Takes away a multiple of π/2 in three parts (Cody and Waite). The first step is exact.
    fn of_moderate(x: Term<'h>) -> Self {
        let [first, second, third] = Constant::HALF_PI.parts(x.ty);
        let (whole, quadrant) = x.nearest_whole(FRAC_2_PI);
        let middle = Pair::product(whole, x.like(-second));
        Self { quadrant, rest: Pair::sum(whole.fma(-first, x), middle.high).nudged(whole.fma(-third, middle.low)) }
    }

    /// Multiplies the significand by the only bits of 2/π that matter (Payne and Hanek): higher ones give whole turns,
    /// and lower ones are lost even on the float that is nearest to a multiple of π/2.
    fn of_large(x: Term<'h>) -> Self {
        let (ty, precision) = (x.ty, x.ty.fraction_bits() + 1);
        let (window, words) = if ty == Type::F32 { (Type::int(96), 4) } else { (Type::int(192), TWO_OVER_PI.len()) };
        let table = x.edit(|e, _| {
            let words: Values = TWO_OVER_PI[..words].iter().rev().map(|&word| e.constant(Type::I64, word)).collect();
            e.join(Type::int(64 * words.len() as u32), &words)
        });
        let (significand, biased) = (x.edit(|e, x| decompose(e, x).0), x.edit(|e, x| decompose(e, x).1));
        // The product is to have two bits before its point.
        let most = u64::from(table.ty.width() + 2 - window.width() + ty.fraction_bits()) + bias(ty);
        let bits = table.binary(Op::LShr, (biased.like(most) - biased).cast(Op::ZExt, table.ty));
        let product = bits.cast(Op::Trunc, window) * significand.cast(Op::ZExt, window);
        let halves = (product >> (window.width() - 3)).cast(Op::Trunc, Type::I32);
        let [first, second, third] = [1, 2, 3].map(|count| {
            let digits = (product >> (window.width() - 2 - count * precision)).cast(Op::Trunc, Type::int(precision));
            digits.cast(if count == 1 { Op::SiToFp } else { Op::UiToFp }, ty) * 0.5f64.powi((count * precision) as i32)
        });
        let fraction = Pair::ordered_sum(first, second).nudged(third).normalized();
        Self { quadrant: (halves + 1) >> 1, rest: fraction * Pair::constant(x, Constant::HALF_PI) }
    }

    /// Of a number of half turns that is not negative. Only the last step rounds.
    fn of_half_turns(x: Term<'h>) -> Self {
        let x = (x * 0.5).unary(Op::RoundToZero).fma(-2.0, x);
        let (whole, quadrant) = x.nearest_whole(2.0);
        Self { quadrant, rest: Pair::constant(x, Constant::HALF_PI.doubled()) * whole.fma(-0.5, x) }
    }

    /// The sine and the cosine of the rest.
    fn legs(self) -> [Pair<'h>; 2] {
        let Pair { high: r, low } = self.rest;
        let square = Pair::product(r, r);
        let (z, one) = (square.high, r.like(1.0));
        let leading = z.fma(-0.5, one);
        let sine = Pair { high: r, low: (r * z).fma(z.polynomial(SIN), low * leading) };
        let lost = (-r).fma(low, square.low.fma(-0.5, z.fma(-0.5, one - leading)));
        [sine, Pair { high: leading, low: (z * z).fma(z.polynomial(COS), lost) }]
    }

    /// The sine of this angle and so many more right angles.
    fn sine(self, more: i32) -> Term<'h> {
        let ([sine, cosine], quadrant) = (self.legs(), self.quadrant + more);
        let size = sine.rounded().unless(quadrant.has_bit(0), cosine.rounded());
        size.unless(quadrant.has_bit(1), -size)
    }

    fn tangent(self) -> Term<'h> {
        let ([sine, cosine], is_steep) = (self.legs().map(Pair::normalized), self.quadrant.has_bit(0));
        (sine.unless(is_steep, -cosine) / cosine.unless(is_steep, sine)).rounded()
    }
}

pub fn circular(x: Term<'_>, op: Op) -> Term<'_> {
    let size = x.abs();
    // Adding zero gives the exact zeros of `sinpi` and `cospi` their sign.
    let of_size = match op {
        Op::Cos => return Angle::of(size).sine(1),
        Op::CosPi => return Angle::of_half_turns(size).sine(1) + 0.0,
        Op::Sin => Angle::of(size).sine(0),
        Op::SinPi => Angle::of_half_turns(size).sine(0) + 0.0,
        _ => Angle::of(size).tangent(),
    };
    of_size.unless(x.has_sign(), -of_size)
}

/// The angle of a point whose coordinates have these sizes. The greater is between 2^-110 and 2^120.
fn angle_of<'h>(x: Pair<'h>, y: Pair<'h>, is_left: Term<'h>) -> Term<'h> {
    let is_steep = y.high.is(Ogt, x.high);
    let slope = y.unless(is_steep, x) / x.unless(is_steep, y);
    let (t, z) = (slope.high, slope.high * slope.high);
    let rest = Pair { high: t, low: (t * z).fma(z.polynomial(ATAN), slope.low * z.fma(-0.5, 1.0)) };
    let [right, straight] = [Constant::HALF_PI, Constant::HALF_PI.doubled()].map(|angle| Pair::constant(t, angle));
    let axis = Pair::of(t.like(0.0)).unless(is_left, straight).unless(is_steep, right);
    (axis + rest.unless(is_steep ^ is_left, -rest)).rounded()
}

pub fn atan(x: Term<'_>) -> Term<'_> {
    let never = x.edit(|e, _| e.bool(false));
    angle_of(Pair::of(x.like(1.0)), Pair::of(x.abs().at_most(2f64.powi(60))), never).binary(Op::CopySign, x)
}

pub fn atan2<'h>(y: Term<'h>, x: Term<'h>) -> Term<'h> {
    let greater = x.abs().binary(Op::MaxNum, y.abs());
    let lift = 2f64.powi(2 * x.ty.fraction_bits() as i32);
    let factor = x.like(1.0).unless(greater.is(Olt, 1.0), lift).unless(greater.is(Ogt, lift), 1.0 / 256.0);
    // Beside an infinity, which stands for one, anything else is zero.
    let [across, up] = [x, y].map(|leg| {
        let at_infinity = x.like(0.0).unless(leg.abs().is(Oeq, f64::INFINITY), 1.0);
        (leg.abs() * factor).unless(greater.is(Oeq, f64::INFINITY), at_infinity)
    });
    let angle = angle_of(Pair::of(across.unless(greater.is(Oeq, 0.0), 1.0)), Pair::of(up), x.has_sign());
    angle.binary(Op::CopySign, y).unless(x.is(Uno, y), f64::NAN)
}

pub fn asin_or_acos(x: Term<'_>, op: Op) -> Term<'_> {
    let (size, square) = (Pair::of(x.abs()), Pair::product(x, x));
    let rest = Pair::ordered_sum(x.like(1.0), -square.high).nudged(-square.low).normalized();
    let root = rest.high.unary(Op::Sqrt);
    let error = (-root).fma(root, rest.high) + rest.low;
    let other = Pair { high: root, low: error / (root * 2.0).binary(Op::MaxNum, 2f64.powi(-60)) };
    match op {
        Op::Acos => angle_of(size, other, x.has_sign()),
        _ => angle_of(other, size, x.edit(|e, _| e.bool(false))).binary(Op::CopySign, x),
    }
}
