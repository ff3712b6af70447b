//! Numbers held as the sum of two floats, which gives about twice the precision of one.

use std::f64::consts;
use std::ops::{Add, Div, Mul, Neg};

use madcap_ir::Type;

use super::term::Term;

/// A constant as a sum of doubles, each the rounding error of those before it.
#[derive(Clone, Copy, PartialEq)]
pub struct Constant([f64; 3]);

impl Constant {
    pub const ONE: Self = Self([1.0, 0.0, 0.0]);
    pub const THIRD: Self = Self([1.0 / 3.0, 1.850371707708594e-17, 1.0271626370065257e-33]);
    pub const FIFTH: Self = Self([0.2, -1.1102230246251566e-17, 6.162975822039155e-34]);
    pub const HALF_PI: Self = Self([consts::FRAC_PI_2, 6.123233995736766e-17, -1.4973849048591698e-33]);
    pub const LN_2: Self = Self([consts::LN_2, 2.3190468138462996e-17, 5.707708438416212e-34]);
    pub const LN_10: Self = Self([consts::LN_10, -2.1707562233822494e-16, -9.984262454465777e-33]);
    pub const LOG2_E: Self = Self([consts::LOG2_E, 2.0355273740931033e-17, -1.0614659956117258e-33]);
    pub const LOG10_E: Self = Self([consts::LOG10_E, 1.098319650216765e-17, 3.717181233110959e-34]);
    pub const LOG10_2: Self = Self([consts::LOG10_2, -2.8037281277851704e-18, 5.471948402314639e-35]);

    pub fn doubled(self) -> Self {
        Self(self.0.map(|part| 2.0 * part))
    }

    /// The same number as a sum of floats of a type.
    pub fn parts(self, ty: Type) -> [f64; 3] {
        if ty == Type::F64 {
            return self.0;
        }
        let mut rest = self.0[0];
        [(); 3].map(|()| {
            let part = f64::from((rest + self.0[1]) as f32);
            rest -= part;
            part
        })
    }
}

#[derive(Clone, Copy)]
pub struct Pair<'h> {
    pub high: Term<'h>,
    /// Smaller than `high`, and less than its ulp once [`Pair::normalized`].
    pub low: Term<'h>,
}

impl<'h> Pair<'h> {
    pub fn of(high: Term<'h>) -> Self {
        Self { high, low: high.like(0.0) }
    }

    pub fn constant(like: Term<'h>, constant: Constant) -> Self {
        let [high, low, _] = constant.parts(like.ty);
        Self { high: like.like(high), low: like.like(low) }
    }

    pub fn product(a: Term<'h>, b: Term<'h>) -> Self {
        let high = a * b;
        Self { high, low: a.fma(b, -high) }
    }

    /// Exact if `a` is zero or has at least the exponent of `b` (Dekker).
    pub fn ordered_sum(a: Term<'h>, b: Term<'h>) -> Self {
        let high = a + b;
        Self { high, low: (a - high) + b }
    }

    /// Exact in any order (Knuth).
    pub fn sum(a: Term<'h>, b: Term<'h>) -> Self {
        let high = a + b;
        let share = high - a;
        Self { high, low: (a - (high - share)) + (b - share) }
    }

    pub fn normalized(self) -> Self {
        Self::ordered_sum(self.high, self.low)
    }

    pub fn rounded(self) -> Term<'h> {
        self.high + self.low
    }

    /// Adds something small to the low part.
    pub fn nudged(self, amount: Term<'h>) -> Self {
        Self { low: self.low + amount, ..self }
    }

    /// Times a power of two.
    pub fn scaled(self, factor: Term<'h>) -> Self {
        Self { high: self.high * factor, low: self.low * factor }
    }

    pub fn unless(self, condition: Term<'h>, other: Self) -> Self {
        Self { high: self.high.unless(condition, other.high), low: self.low.unless(condition, other.low) }
    }
}

/// The operands must be ordered as for [`Pair::ordered_sum`].
impl Add for Pair<'_> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::ordered_sum(self.high, other.high).nudged(self.low + other.low)
    }
}

impl<'h> Mul<Term<'h>> for Pair<'h> {
    type Output = Self;

    fn mul(self, factor: Term<'h>) -> Self {
        let Self { high, low } = Self::product(self.high, factor);
        Self { high, low: self.low.fma(factor, low) }
    }
}

impl Mul for Pair<'_> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let Self { high, low } = self.mul(other.high);
        Self { high, low: self.high.fma(other.low, low) }
    }
}

/// The divisor must be normalised, and its reciprocal a normal number.
impl Div for Pair<'_> {
    type Output = Self;

    fn div(self, divisor: Self) -> Self {
        let inverse = divisor.high.like(1.0) / divisor.high;
        let high = self.high * inverse;
        let rest = (-high).fma(divisor.low, (-high).fma(divisor.high, self.high) + self.low);
        Self { high, low: rest * inverse }
    }
}

impl Neg for Pair<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        Self { high: -self.high, low: -self.low }
    }
}
