//! Floats of every width, in every rounding and flush mode, as bit patterns.
//!
//! A format narrower than `f64` is computed in `f64` and rounded to odd, which keeps enough to round once more
//! without error. Only `f64` in a directed mode needs software arithmetic.

use rustc_apfloat::ieee::Double;
use rustc_apfloat::{Float, Round, StatusAnd};

use crate::bits::low_bits;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    NearestEven,
    NearestAway,
    TowardZero,
    Down,
    Up,
}

impl Rounding {
    /// By the name that PTX and NVVM give it.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "rn" => Self::NearestEven,
            "rna" => Self::NearestAway,
            "rz" => Self::TowardZero,
            "rm" => Self::Down,
            "rp" => Self::Up,
            _ => return None,
        })
    }

    pub fn to_integral(self, value: f64) -> f64 {
        match self {
            Self::NearestEven => value.round_ties_even(),
            Self::NearestAway => value.round(),
            Self::TowardZero => value.trunc(),
            Self::Down => value.floor(),
            Self::Up => value.ceil(),
        }
    }

    /// Whether a number of this sign never grows in magnitude.
    fn truncates(self, is_negative: bool) -> bool {
        self == Self::TowardZero || self == if is_negative { Self::Up } else { Self::Down }
    }
}

/// What the largest exponent of a format holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Specials {
    InfinityAndNans,
    OneNan,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    exponent_bits: u8,
    fraction_bits: u8,
    specials: Specials,
}

impl Format {
    pub const F64: Self = Self::ieee(11, 52);
    pub const F32: Self = Self::ieee(8, 23);
    pub const TF32: Self = Self::ieee(8, 10);
    pub const BF16: Self = Self::ieee(8, 7);
    pub const F16: Self = Self::ieee(5, 10);
    pub const E5M2: Self = Self::ieee(5, 2);
    pub const E4M3: Self = Self { specials: Specials::OneNan, ..Self::ieee(4, 3) };
    pub const E3M2: Self = Self { specials: Specials::None, ..Self::ieee(3, 2) };
    pub const E2M3: Self = Self { specials: Specials::None, ..Self::ieee(2, 3) };
    pub const E2M1: Self = Self { specials: Specials::None, ..Self::ieee(2, 1) };

    pub const fn ieee(exponent_bits: u8, fraction_bits: u8) -> Self {
        Self { exponent_bits, fraction_bits, specials: Specials::InfinityAndNans }
    }

    pub const fn width(self) -> u32 {
        1 + self.exponent_bits as u32 + self.fraction_bits as u32
    }

    pub const fn sign_bit(self) -> u64 {
        1 << (self.width() - 1)
    }

    pub const fn magnitude(self, bits: u64) -> u64 {
        bits & (self.sign_bit() - 1)
    }

    pub const fn one(self) -> u64 {
        low_bits(self.exponent_bits as u32 - 1) << self.fraction_bits
    }

    /// The largest finite value.
    pub const fn largest(self) -> u64 {
        match self.specials {
            Specials::InfinityAndNans => self.sign_bit() - (1 << self.fraction_bits) - 1,
            Specials::OneNan => self.sign_bit() - 2,
            Specials::None => self.sign_bit() - 1,
        }
    }

    /// What an overflow becomes: infinity, or failing that NaN, or failing that the largest value.
    pub const fn infinity(self) -> u64 {
        self.largest() + !matches!(self.specials, Specials::None) as u64
    }

    pub const fn quiet_nan(self) -> u64 {
        self.infinity() | 1 << (self.fraction_bits - 1)
    }

    pub const fn is_nan(self, bits: u64) -> bool {
        self.magnitude(bits) > self.largest() + matches!(self.specials, Specials::InfinityAndNans) as u64
    }

    pub const fn is_subnormal(self, bits: u64) -> bool {
        self.magnitude(bits) != 0 && self.magnitude(bits) >> self.fraction_bits == 0
    }

    /// Turns a subnormal into a zero of the same sign.
    pub const fn flush(self, bits: u64) -> u64 {
        if self.is_subnormal(bits) { bits & self.sign_bit() } else { bits }
    }

    const fn least_exponent(self) -> i32 {
        2 - (1 << (self.exponent_bits - 1))
    }

    /// The exact value. Bits above the format's width are ignored.
    #[inline]
    pub fn decode(self, bits: u64) -> f64 {
        match self {
            Self::F64 => f64::from_bits(bits),
            Self::F32 => f32::from_bits(bits as u32).into(),
            _ => self.decode_narrow(bits),
        }
    }

    fn decode_narrow(self, bits: u64) -> f64 {
        let magnitude = self.magnitude(bits);
        let value = if magnitude <= self.largest() {
            let binade = (magnitude >> self.fraction_bits).saturating_sub(1);
            let significand = magnitude - (binade << self.fraction_bits);
            significand as f64 * power_of_two(self.least_exponent() + binade as i32 - i32::from(self.fraction_bits))
        } else if self.is_nan(bits) {
            f64::NAN
        } else {
            f64::INFINITY
        };
        if bits & self.sign_bit() == 0 { value } else { -value }
    }

    #[inline]
    pub fn encode(self, value: f64, rounding: Rounding) -> u64 {
        match (self, rounding) {
            (Self::F64, _) => value.to_bits(),
            (Self::F32, Rounding::NearestEven) => (value as f32).to_bits().into(),
            _ => self.encode_narrow(value, rounding),
        }
    }

    fn encode_narrow(self, value: f64, rounding: Rounding) -> u64 {
        let sign = if value.is_sign_negative() { self.sign_bit() } else { 0 };
        if !value.is_finite() {
            return sign | if value.is_nan() { self.quiet_nan() } else { self.infinity() };
        }
        let exponent = ((value.abs().to_bits() >> 52) as i32 - 1023).max(self.least_exponent());
        let significand = rounding.to_integral(value * power_of_two(i32::from(self.fraction_bits) - exponent)).abs();
        // The significand's leading one, and any carry out of it, add to the exponent field.
        let magnitude = (((exponent - self.least_exponent()) as u64) << self.fraction_bits) + significand as u64;
        sign | magnitude.min(if rounding.truncates(sign != 0) { self.largest() } else { self.infinity() })
    }

    pub fn encode_integer(self, magnitude: u128, is_negative: bool, rounding: Rounding) -> u64 {
        let dropped = (128 - magnitude.leading_zeros()).saturating_sub(u32::from(self.fraction_bits) + 1);
        let (kept, rest) = (magnitude >> dropped, magnitude & ((1 << dropped) - 1));
        let half = (1 << dropped) / 2;
        let rounds_up = rest != 0
            && match rounding {
                Rounding::NearestEven => rest > half || (rest == half && kept & 1 == 1),
                Rounding::NearestAway => rest >= half,
                _ => !rounding.truncates(is_negative),
            };
        let value = (kept as u64 + u64::from(rounds_up)) as f64 * power_of_two(dropped as i32);
        self.encode(if is_negative { -value } else { value }, rounding)
    }
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// `value` times two to the power of `exponent`, rounded to nearest.
pub fn scale(value: f64, exponent: i64) -> f64 {
    let scaled = Double::from_bits(value.to_bits().into()).scalbn(exponent.clamp(-5000, 5000) as i32);
    f64::from_bits(scaled.to_bits() as u64)
}

/// The lesser value, with -0 below +0. A NaN loses to a number.
pub fn minimum_number(a: f64, b: f64) -> f64 {
    if a == b {
        f64::from_bits(a.to_bits() | b.to_bits())
    } else if a < b || b.is_nan() {
        a
    } else {
        b
    }
}

pub fn maximum_number(a: f64, b: f64) -> f64 {
    -minimum_number(-a, -b)
}

/// A format with the modes to compute in. The payload of a NaN result is unspecified.
#[derive(Clone, Copy, Debug)]
pub struct Arithmetic {
    pub format: Format,
    pub rounding: Rounding,
    pub flushes_inputs: bool,
    pub flushes_results: bool,
}

impl Arithmetic {
    /// Round to nearest, with subnormals.
    pub const fn ieee(format: Format) -> Self {
        Self { format, rounding: Rounding::NearestEven, flushes_inputs: false, flushes_results: false }
    }

    #[inline]
    pub fn input(self, bits: u64) -> f64 {
        self.format.decode(if self.flushes_inputs { self.format.flush(bits) } else { bits })
    }

    #[inline]
    pub fn result(self, value: f64) -> u64 {
        let bits = self.format.encode(value, self.rounding);
        if self.flushes_results { self.format.flush(bits) } else { bits }
    }

    #[inline]
    pub fn add(self, a: u64, b: u64) -> u64 {
        self.sum(self.input(a), self.input(b))
    }

    #[inline]
    pub fn sub(self, a: u64, b: u64) -> u64 {
        self.sum(self.input(a), -self.input(b))
    }

    #[inline]
    pub fn mul(self, a: u64, b: u64) -> u64 {
        let (a, b) = (self.input(a), self.input(b));
        self.result(self.directed_double([a, b], |[a, b], round| a.mul_r(b, round)).unwrap_or(a * b))
    }

    #[inline]
    pub fn fma(self, a: u64, b: u64, c: u64) -> u64 {
        let (a, b, c) = (self.input(a), self.input(b), self.input(c));
        if self.format != Format::F64 {
            return self.sum(a * b, c);
        }
        let directed = self.directed_double([a, b, c], |[a, b, c], round| a.mul_add_r(b, c, round));
        self.result(directed.unwrap_or_else(|| a.mul_add(b, c)))
    }

    pub fn div(self, a: u64, b: u64) -> u64 {
        let (a, b) = (self.input(a), self.input(b));
        let quotient = a / b;
        let directed = self.directed_double([a, b], |[a, b], round| a.div_r(b, round));
        self.result(directed.unwrap_or_else(|| self.to_odd(quotient, (-quotient).mul_add(b, a) * b.signum())))
    }

    pub fn sqrt(self, a: u64) -> u64 {
        let a = self.input(a);
        let root = a.sqrt();
        // Scaled so that the residue of a tiny double does not underflow.
        let scale = if a < 1.0 { power_of_two(256) } else { 1.0 };
        let residue = (-root * scale).mul_add(root * scale, a * scale * scale);
        self.result(match (self.format, self.rounding) {
            (Format::F64, Rounding::Up) if residue > 0.0 => root.next_up(),
            (Format::F64, Rounding::Down | Rounding::TowardZero) if residue < 0.0 => root.next_down(),
            _ => self.to_odd(root, residue),
        })
    }

    /// The sum of two exact values, rounded once.
    #[inline]
    pub fn sum(self, a: f64, b: f64) -> u64 {
        if let Some(sum) = self.directed_double([a, b], |[a, b], round| a.add_r(b, round)) {
            return self.result(sum);
        }
        // An exact cancellation gives -0 only when rounding down.
        let sum = if self.rounding == Rounding::Down { -(-a - b) } else { a + b };
        let b_part = sum - a;
        self.result(self.to_odd(sum, (a - (sum - b_part)) + (b - b_part)))
    }

    /// Prepares a rounded `f64` for rounding to a narrower format. The exact value lies on `error`'s side of it.
    #[inline]
    fn to_odd(self, value: f64, error: f64) -> f64 {
        match self.format != Format::F64 && value.to_bits() & 1 == 0 {
            true if error > 0.0 => value.next_up(),
            true if error < 0.0 => value.next_down(),
            _ => value,
        }
    }

    #[inline]
    fn directed_double<const N: usize>(
        self,
        values: [f64; N],
        operation: fn([Double; N], Round) -> StatusAnd<Double>,
    ) -> Option<f64> {
        let round = match self.rounding {
            _ if self.format != Format::F64 => return None,
            Rounding::NearestEven => return None,
            Rounding::NearestAway => Round::NearestTiesToAway,
            Rounding::TowardZero => Round::TowardZero,
            Rounding::Down => Round::TowardNegative,
            Rounding::Up => Round::TowardPositive,
        };
        let result = operation(values.map(|value| Double::from_bits(value.to_bits().into())), round);
        Some(f64::from_bits(result.value.to_bits() as u64))
    }
}

#[cfg(test)]
mod tests {
    use rustc_apfloat::ieee::{BFloat, Half, Single};

    use super::*;

    const MODES: [(Rounding, Round); 5] = [
        (Rounding::NearestEven, Round::NearestTiesToEven),
        (Rounding::NearestAway, Round::NearestTiesToAway),
        (Rounding::TowardZero, Round::TowardZero),
        (Rounding::Down, Round::TowardNegative),
        (Rounding::Up, Round::TowardPositive),
    ];

    fn agrees_with_software_floats<F: Float>(format: Format) {
        let mut state = 0x9E37_79B9_7F4A_7C15_u64;
        let mut random = || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            state ^ state >> 32
        };
        let edges = [0, 1, format.one(), format.largest(), format.infinity(), format.sign_bit()];
        for _ in 0..4000 {
            let a = random() & low_bits(format.width());
            let [b, c] = [(); 2].map(|()| match random() % 4 {
                0 => edges[random() as usize % edges.len()],
                1 => a ^ format.sign_bit() ^ (random() % 4),
                _ => random() & low_bits(format.width()),
            });
            let integer = i128::from(random() as i64 >> (random() % 64));
            let [x, y, z] = [a, b, c].map(|bits| F::from_bits(bits.into()));
            for (rounding, round) in MODES {
                let ours = Arithmetic { rounding, ..Arithmetic::ieee(format) };
                let results = [
                    (ours.add(a, b), x.add_r(y, round)),
                    (ours.mul(a, b), x.mul_r(y, round)),
                    (ours.div(a, b), x.div_r(y, round)),
                    (ours.fma(a, b, c), x.mul_add_r(y, z, round)),
                    (
                        format.encode_integer(integer.unsigned_abs(), integer < 0, rounding),
                        F::from_i128_r(integer, round),
                    ),
                ];
                for (index, (got, StatusAnd { value: wanted, .. })) in results.into_iter().enumerate() {
                    let is_right =
                        if wanted.is_nan() { format.is_nan(got) } else { u128::from(got) == wanted.to_bits() };
                    assert!(is_right, "operation {index} of {a:#x} {b:#x} {c:#x} {integer} in {rounding:?}: {got:#x}");
                }
            }
        }
    }

    #[test]
    fn every_format_and_mode_rounds_correctly() {
        agrees_with_software_floats::<Half>(Format::F16);
        agrees_with_software_floats::<BFloat>(Format::BF16);
        agrees_with_software_floats::<Single>(Format::F32);
        agrees_with_software_floats::<Double>(Format::F64);
    }

    #[test]
    fn directed_roots_bracket_the_true_one() {
        for (format, two) in [(Format::F32, 0x4000_0000), (Format::F64, 2f64.to_bits()), (Format::F64, 2)] {
            let root = |rounding| Arithmetic { rounding, ..Arithmetic::ieee(format) }.sqrt(two);
            assert_eq!(root(Rounding::Down) + 1, root(Rounding::Up));
        }
    }

    #[test]
    fn tiny_formats_have_their_published_ranges() {
        let largest =
            [Format::E5M2, Format::E4M3, Format::E3M2, Format::E2M3, Format::E2M1].map(|f| f.decode(f.largest()));
        assert_eq!(largest, [57344.0, 448.0, 28.0, 7.5, 6.0]);
    }
}
