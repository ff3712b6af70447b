//! Float arithmetic. Halves are computed as singles, which is exact enough for all but a fused multiply-add.

use std::f64::consts::TAU;

use rustc_apfloat::ieee::{Double, Quad};
use rustc_apfloat::{Float, FloatConvert, Round, Status};

use super::kernel::{Inputs, Kernel, vectorised};
use super::narrow::{flush_single, narrow_half, widen_half};
use crate::float::{Arithmetic, Format, Rounding, scale};

/// A kernel that uses the host's arithmetic when rounding to nearest, and a method of [`Arithmetic`] otherwise.
macro_rules! rounded {
    ($real:ty, $format:expr, $method:ident, |$($name:ident),*| $nearest:expr) => {
        |io, results| {
            if io.rounding == Rounding::NearestEven {
                return vectorised(#[inline(always)] || each_lane!(io, results, lane, |$($name: $real),*| $nearest));
            }
            let arithmetic = Arithmetic { rounding: io.rounding, ..Arithmetic::ieee($format) };
            each_lane!(io, results, lane, |$($name: $real),*| {
                $format.decode(arithmetic.$method($($name.to_bits().into()),*)) as $real
            })
        }
    };
}

/// What singles and doubles both have.
macro_rules! common {
    ($module:ident, $real:ident, $format:expr) => {
        mod $module {
            use super::*;

            const QUIET: $real = $real::NAN;

            fn signals(x: $real) -> bool {
                x.is_nan() && x.to_bits() & QUIET.to_bits() != QUIET.to_bits()
            }

            /// The first operand that signals or else the first NaN, made quiet. The host's arithmetic promises no sign.
            fn chosen_nan(a: $real, b: $real) -> $real {
                let nan = if signals(a) || a.is_nan() && !signals(b) { a } else { b };
                $real::from_bits(nan.to_bits() | QUIET.to_bits())
            }

            /// The lesser value, with -0 below +0. A NaN loses, unless it signals in IEEE mode.
            pub fn min(io: &Inputs<'_>, a: $real, b: $real) -> $real {
                let number = if a == b {
                    $real::from_bits(a.to_bits() | b.to_bits())
                } else if a < b || b.is_nan() {
                    a
                } else {
                    b
                };
                if io.mode.is_ieee() && (signals(a) || signals(b)) || number.is_nan() {
                    chosen_nan(a, b)
                } else {
                    number
                }
            }

            pub fn max(io: &Inputs<'_>, a: $real, b: $real) -> $real {
                -min(io, -a, -b)
            }

            pub fn minimum(io: &Inputs<'_>, a: $real, b: $real) -> $real {
                if a.is_nan() || b.is_nan() { chosen_nan(a, b) } else { min(io, a, b) }
            }

            pub fn maximum(io: &Inputs<'_>, a: $real, b: $real) -> $real {
                -minimum(io, -a, -b)
            }

            pub fn kernel(stem: &str) -> Option<Kernel> {
                Some(match stem {
                    "add" => rounded!($real, $format, add, |a, b| a + b),
                    "sub" => rounded!($real, $format, sub, |a, b| a - b),
                    "mul" => rounded!($real, $format, mul, |a, b| a * b),
                    "fma" => rounded!($real, $format, fma, |a, b, c| a.mul_add(b, c)),
                    "min" => lanes!(io, |a: $real, b: $real| min(io, a, b)),
                    "max" => lanes!(io, |a: $real, b: $real| max(io, a, b)),
                    "minimum" => lanes!(io, |a: $real, b: $real| minimum(io, a, b)),
                    "maximum" => lanes!(io, |a: $real, b: $real| maximum(io, a, b)),
                    "floor" => lanes!(|a: $real| a.floor()),
                    "ceil" => lanes!(|a: $real| a.ceil()),
                    "trunc" => lanes!(|a: $real| a.trunc()),
                    "rndne" => lanes!(|a: $real| a.round_ties_even()),
                    "fract" => lanes!(|a: $real| fraction(a.into(), $format) as $real),
                    "ldexp" => lanes!(io, |a: $real, b: i32| {
                        $format.decode($format.encode(scaled(a.into(), b), io.rounding)) as $real
                    }),
                    "frexp_mant" => lanes!(|a: $real| scaled(a.into(), -exponent(a.into())) as $real),
                    "frexp_exp_i32" | "frexp_exp_i16" => lanes!(|a: $real| exponent(a.into())),
                    "div_scale" => lanes!(|a: $real, b: $real, c: $real| {
                        let (by, needs_undoing) = division_scale($format, [a, b, c].map(f64::from));
                        (if b == 0.0 || c == 0.0 { QUIET } else { scaled(a.into(), by) as $real }, needs_undoing)
                    }),
                    "div_fixup" => {
                        lanes!(|a: $real, b: $real, c: $real| fix_quotient([a, b, c].map(f64::from)) as $real)
                    }
                    _ => return None,
                })
            }
        }
    };
}

common!(single, f32, Format::F32);
common!(double, f64, Format::F64);

/// `value` times two to the power of `by`.
#[inline]
fn scaled(value: f64, by: i32) -> f64 {
    match by {
        -1022..=1023 => value * f64::from_bits(((by + 1023) as u64) << 52),
        _ => scale(value, by.into()),
    }
}

/// As `frexp` gives it.
fn exponent(value: f64) -> i32 {
    match value {
        _ if value == 0.0 || !value.is_finite() => 0,
        _ if value.is_subnormal() => exponent(scaled(value, 64)) - 64,
        _ => (value.abs().to_bits() >> 52) as i32 - 1022,
    }
}

fn fraction(value: f64, format: Format) -> f64 {
    let (fraction, below_one) = (value - value.floor(), format.decode(format.one() - 1));
    if fraction > below_one { below_one } else { fraction }
}

/// The power of two that keeps a division's iteration clear of subnormals, and whether it changes the quotient.
#[inline]
fn division_scale(format: Format, [value, denominator, numerator]: [f64; 3]) -> (i32, bool) {
    if [denominator, numerator].iter().all(|value| (1e-12..1e12).contains(&value.abs())) {
        return (0, false);
    }
    let (step, large, bias, tiny) = if format == Format::F32 { (64, 96, 127, 23) } else { (128, 768, 1023, 53) };
    let biased = |value: f64| (exponent(value) + bias - 1).max(0);
    let least_normal = scaled(1.0, 1 - bias);
    let has_tiny_quotient = (numerator / denominator).abs() < least_normal;
    let only = |operand: f64, by: i32| (if value == operand { by } else { 0 }, true);
    match (1.0 / denominator).abs() < least_normal {
        _ if !(denominator.is_finite() && numerator.is_finite()) => (0, false),
        _ if biased(numerator) - biased(denominator) >= large => only(denominator, step),
        _ if biased(denominator) == 0 => (step, false),
        true if has_tiny_quotient => only(denominator, -step),
        true => (-step, false),
        false if has_tiny_quotient => only(numerator, step),
        false => (if biased(numerator) <= tiny { step } else { 0 }, false),
    }
}

/// `a * b + c`, with the scaling of a quotient `c` undone before it is rounded.
fn unscaled_double([a, b, c]: [f64; 3]) -> f64 {
    let widen = |value: f64| -> Quad { Double::from_bits(value.to_bits().into()).convert(&mut false).value };
    let sum = widen(a).mul_add_r(widen(b), widen(c), Round::TowardZero);
    let odd = Quad::from_bits(sum.value.to_bits() | u128::from(sum.status.contains(Status::INEXACT)));
    let rounded: Double = odd.scalbn(if c.abs() >= 1.0 { 128 } else { -128 }).convert(&mut false).value;
    f64::from_bits(rounded.to_bits() as u64)
}

/// Gives a division its special cases and its sign.
fn fix_quotient([quotient, denominator, numerator]: [f64; 3]) -> f64 {
    let exact = numerator / denominator;
    let is_special = |value: f64| value == 0.0 || !value.is_finite();
    // An iteration that has failed has overflowed, or underflowed by far.
    if is_special(denominator) || is_special(numerator) {
        exact
    } else if quotient.is_finite() {
        quotient.copysign(exact)
    } else {
        (if exact.abs() < 1.0 { 0.0 } else { f64::INFINITY }).copysign(exact)
    }
}

/// The estimates for doubles are only about as good as a single, so code that does not refine them shows. An inexact one
/// is odd: from a power of two, AMD's division sequence could not reach the reciprocal of a number whose bits are all ones.
fn estimate(value: f64) -> f64 {
    const DROPPED: u64 = (1 << 27) - 1;
    let bits = value.to_bits();
    if value.is_normal() { f64::from_bits(bits & !DROPPED | u64::from(bits & DROPPED != 0)) } else { value }
}

/// 53 bits of 2/π, from where they start to matter for reducing `value`.
fn two_over_pi(value: f64, segment: u32) -> f64 {
    #[rustfmt::skip]
    const BITS: [u64; 19] = [
        0xA2F9836E4E441529, 0xFC2757D1F534DDC0, 0xDB6295993C439041, 0xFE5163ABDEBBC561, 0xB7246E3A424DD2E0,
        0x06492EEA09D1921C, 0xFE1DEB1CB129A73E, 0xE88235F52EBB4484, 0xE99C7026B45F7E41, 0x3991D639835339F4,
        0x9C845F8BBDF9283B, 0x1FF897FFDE05980F, 0xEF2F118B5A0A6D1F, 0x6D367ECF27CB09B7, 0x4F463F669E5FEA2D,
        0x7527BAC7EBE5F17B, 0x3D0739F78A5292EA, 0x6BFB5FB11F8D5D08, 0x56033046FC7B0000,
    ];
    let biased = (value.abs().to_bits() >> 52) as u32;
    let skipped = (segment & 31) * 53 + biased.saturating_sub(1077);
    let word = |index: u32| u128::from(BITS.get((skipped / 64 + index) as usize).copied().unwrap_or(0));
    let bits = ((word(0) << 64 | word(1)) << (skipped % 64)) >> 75;
    scaled(bits as u64 as f64, if biased >= 1968 { 128 } else { 0 } - 53 - skipped as i32)
}

/// The sine of a number of turns, exact at each quarter.
fn sine(turns: f64) -> f64 {
    let near = turns - turns.round();
    let folded = if near.abs() > 0.25 { 0.5f64.copysign(near) - near } else { near };
    if turns == 0.0 { turns } else { (folded * TAU).sin() }
}

/// The approximations take and give no subnormal singles. No half is one.
fn approximate(value: f32, function: impl Fn(f64) -> f64) -> f32 {
    flush_single(function(flush_single(value).into()) as f32)
}

fn legacy_product(a: f32, b: f32) -> f32 {
    if a == 0.0 || b == 0.0 { 0.0 } else { a * b }
}

fn median(io: &Inputs<'_>, a: f32, b: f32, c: f32) -> f32 {
    let (min, max) = (|a, b| single::min(io, a, b), |a, b| single::max(io, a, b));
    if a.is_nan() || b.is_nan() || c.is_nan() { min(min(a, b), c) } else { max(min(a, b), min(max(a, b), c)) }
}

fn arithmetic(io: &Inputs<'_>, format: Format) -> Arithmetic {
    Arithmetic { rounding: io.rounding, ..Arithmetic::ieee(format) }
}

/// The sum of two exact values, rounded once to a narrow format, as a single.
fn narrow_sum(io: &Inputs<'_>, format: Format, a: f64, b: f64) -> f32 {
    format.decode(arithmetic(io, format).sum(a, b)) as f32
}

fn dot2([a, b, c, d]: [f32; 4]) -> f64 {
    f64::from(a) * f64::from(c) + f64::from(b) * f64::from(d)
}

/// The face of a cube that a direction points at, its two coordinates there, and twice the major axis.
fn cube([x, y, z]: [f32; 3]) -> [f32; 4] {
    match () {
        () if z.abs() >= x.abs() && z.abs() >= y.abs() => {
            if z < 0.0 {
                [5.0, -x, -y, 2.0 * z]
            } else {
                [4.0, x, -y, 2.0 * z]
            }
        }
        () if y.abs() >= x.abs() => {
            if y < 0.0 {
                [3.0, x, -z, 2.0 * y]
            } else {
                [2.0, x, z, 2.0 * y]
            }
        }
        () => {
            if x < 0.0 {
                [1.0, z, -y, 2.0 * x]
            } else {
                [0.0, -z, -y, 2.0 * x]
            }
        }
    }
}

pub fn kernel(stem: &str, ty: &str) -> Option<Kernel> {
    use single::{max, maximum, min, minimum};
    Some(match (stem, ty) {
        ("rcp", "f64") => lanes!(|a: f64| estimate(1.0 / a)),
        ("rsq", "f64") => lanes!(|a: f64| estimate(1.0 / a.sqrt())),
        ("sqrt", "f64") => lanes!(|a: f64| estimate(a.sqrt())),
        ("rsq_clamp", "f64") => lanes!(|a: f64| estimate(1.0 / a.sqrt()).clamp(f64::MIN, f64::MAX)),
        ("trig_preop", _) => lanes!(|a: f64, b: u32| two_over_pi(a, b)),
        ("div_fmas", "f64") => lanes!(|a: f64, b: f64, c: f64, is_scaled: bool| {
            if is_scaled { unscaled_double([a, b, c]) } else { a.mul_add(b, c) }
        }),
        (_, "f64") => return double::kernel(stem),

        ("fma", "f16") => {
            lanes!(io, |a: f32, b: f32, c: f32| narrow_sum(io, Format::F16, f64::from(a) * f64::from(b), c.into()))
        }
        ("mad", "f16") => lanes!(|a: f32, b: f32, c: f32| {
            let half = |value: f32| widen_half(Format::F16.flush(narrow_half(value).into()) as u32);
            half(half(half(a) * half(b)) + half(c))
        }),
        ("fract", "f16") => lanes!(|a: f32| fraction(a.into(), Format::F16) as f32),
        ("dot2_f16", _) => lanes!(io, |a: f32, b: f32, c: f32, d: f32, e: f32| narrow_sum(
            io,
            Format::F16,
            dot2([a, b, c, d]),
            e.into()
        )),
        ("dot2_bf16", _) => lanes!(io, |a: f32, b: f32, c: f32, d: f32, e: f32| narrow_sum(
            io,
            Format::BF16,
            dot2([a, b, c, d]),
            e.into()
        )),
        ("dot2_f32", _) => lanes!(|a: f32, b: f32, c: f32, d: f32, e: f32| (dot2([a, b, c, d]) + f64::from(e)) as f32),

        ("mad", _) => lanes!(|a: f32, b: f32, c: f32| flush_single(
            flush_single(flush_single(a) * flush_single(b)) + flush_single(c)
        )),
        ("mad_legacy" | "mac_legacy", _) => lanes!(|a: f32, b: f32, c: f32| {
            flush_single(flush_single(legacy_product(flush_single(a), flush_single(b))) + flush_single(c))
        }),
        ("mul_dx9_zero", _) => lanes!(|a: f32, b: f32| legacy_product(a, b)),
        ("fma_dx9_zero" | "fmac_dx9_zero", _) => {
            lanes!(|a: f32, b: f32, c: f32| if a == 0.0 || b == 0.0 { c + 0.0 } else { a.mul_add(b, c) })
        }
        ("div_fmas", _) => lanes!(io, |a: f32, b: f32, c: f32, is_scaled: bool| {
            let factor = scaled(1.0, if c.abs() >= 1.0 { 64 } else { -64 });
            if is_scaled {
                narrow_sum(io, Format::F32, f64::from(a) * f64::from(b) * factor, f64::from(c) * factor)
            } else {
                a.mul_add(b, c)
            }
        }),

        ("min_legacy", _) => lanes!(|a: f32, b: f32| if a < b { a } else { b }),
        ("max_legacy", _) => lanes!(|a: f32, b: f32| if a >= b { a } else { b }),
        ("min3", _) => lanes!(io, |a: f32, b: f32, c: f32| min(io, min(io, a, b), c)),
        ("max3", _) => lanes!(io, |a: f32, b: f32, c: f32| max(io, max(io, a, b), c)),
        ("med3", _) => lanes!(io, |a: f32, b: f32, c: f32| median(io, a, b, c)),
        ("minmax", _) => lanes!(io, |a: f32, b: f32, c: f32| max(io, min(io, a, b), c)),
        ("maxmin", _) => lanes!(io, |a: f32, b: f32, c: f32| min(io, max(io, a, b), c)),
        ("minimum3", _) => lanes!(io, |a: f32, b: f32, c: f32| minimum(io, minimum(io, a, b), c)),
        ("maximum3", _) => lanes!(io, |a: f32, b: f32, c: f32| maximum(io, maximum(io, a, b), c)),
        ("minimummaximum", _) => lanes!(io, |a: f32, b: f32, c: f32| maximum(io, minimum(io, a, b), c)),
        ("maximumminimum", _) => lanes!(io, |a: f32, b: f32, c: f32| minimum(io, maximum(io, a, b), c)),

        ("rcp" | "rcp_iflag", _) => lanes!(|a: f32| approximate(a, f64::recip)),
        ("rsq", _) => lanes!(|a: f32| approximate(a, |a| 1.0 / a.sqrt())),
        ("sqrt", _) => lanes!(|a: f32| approximate(a, f64::sqrt)),
        ("exp" | "exp_legacy", _) => lanes!(|a: f32| approximate(a, f64::exp2)),
        ("log" | "log_legacy", _) => lanes!(|a: f32| approximate(a, f64::log2)),
        ("rcp_clamp", _) => lanes!(|a: f32| approximate(a, f64::recip).clamp(f32::MIN, f32::MAX)),
        ("rsq_clamp", _) => lanes!(|a: f32| approximate(a, |a| 1.0 / a.sqrt()).clamp(f32::MIN, f32::MAX)),
        ("log_clamp", _) => lanes!(|a: f32| approximate(a, f64::log2).clamp(f32::MIN, f32::MAX)),
        ("rcp_legacy", _) => lanes!(|a: f32| approximate(a, |a| if a == 0.0 { a } else { 1.0 / a })),
        ("rsq_legacy", _) => lanes!(|a: f32| approximate(a, |a| if a == 0.0 { a } else { 1.0 / a.sqrt() })),
        // The parameter is the most turns that the GPU can reduce.
        ("sin", _) => lanes!(io, |a: f32| if a.is_finite() && a.abs() > f32::from_bits(io.parameter) {
            0.0
        } else {
            sine(a.into()) as f32
        }),
        ("cos", _) => lanes!(io, |a: f32| {
            if a.is_finite() && a.abs() > f32::from_bits(io.parameter) {
                1.0
            } else {
                sine(0.25 - f64::from(a.fract().abs())) as f32
            }
        }),

        ("cubeid", _) => lanes!(|a: f32, b: f32, c: f32| cube([a, b, c])[0]),
        ("cubesc", _) => lanes!(|a: f32, b: f32, c: f32| cube([a, b, c])[1]),
        ("cubetc", _) => lanes!(|a: f32, b: f32, c: f32| cube([a, b, c])[2]),
        ("cubema", _) => lanes!(|a: f32, b: f32, c: f32| cube([a, b, c])[3]),
        _ => return single::kernel(stem),
    })
}
