//! Conversions. Staging and finishing already convert between halves and singles.

use super::kernel::{Inputs, Kernel};
use super::narrow::Tiny;
use crate::float::{Format, Rounding};

fn single(io: &Inputs<'_>, value: f64) -> f32 {
    f32::from_bits(Format::F32.encode(value, io.rounding) as u32)
}

fn normalized(value: f32, least: f32, most: f32) -> i32 {
    (f64::from(value.clamp(least, 1.0)) * f64::from(most)).round_ties_even() as i32
}

/// Only the exponent of a scale counts.
fn power(scale: f32) -> f64 {
    match scale.to_bits() >> 23 & 0xFF {
        0xFF => f64::NAN,
        biased => f64::from_bits(u64::from(biased + 1023 - 127) << 52),
    }
}

fn tiny(io: &Inputs<'_>) -> Tiny {
    Tiny::numbered(io.parameter & 0xFF)
}

fn to_tiny(io: &Inputs<'_>, value: f64) -> u32 {
    tiny(io).encode(value, Rounding::NearestEven, io.mode.saturates())
}

/// `name` has lost its prefix, and its `pk_` if each half is a part of its own.
pub fn kernel(name: &str) -> Option<Kernel> {
    Some(match name {
        "cvt_f32_f16" | "cvt_hi_f32_f16" | "cvt_f32_bf16" | "cvt_f16_f32" | "cvt_rtz_f16_f32" | "cvt_bf16_f32" => {
            lanes!(|a: f32| if a.is_nan() { a + a } else { a })
        }
        "pack_b32_f16" => lanes!(|a: f32| a),
        "cvt_f64_f32" => lanes!(|a: f32| f64::from(a)),
        "cvt_f32_f64" => lanes!(io, |a: f64| single(io, a)),
        "cvt_f32_i32" | "cvt_f16_i16" => lanes!(io, |a: i32| single(io, a.into())),
        "cvt_f32_u32" | "cvt_f16_u16" => lanes!(io, |a: u32| single(io, a.into())),
        "cvt_f64_i32" => lanes!(|a: i32| f64::from(a)),
        "cvt_f64_u32" => lanes!(|a: u32| f64::from(a)),
        "cvt_i32_f32" => lanes!(|a: f32| a as i32),
        "cvt_u32_f32" => lanes!(|a: f32| a as u32),
        "cvt_i32_f64" => lanes!(|a: f64| a as i32),
        "cvt_u32_f64" => lanes!(|a: f64| a as u32),
        "cvt_i16_f16" | "cvt_i16_f32" => lanes!(|a: f32| i32::from(a as i16)),
        "cvt_u16_f16" | "cvt_u16_f32" => lanes!(|a: f32| u32::from(a as u16)),
        "cvt_floor_i32_f32" => lanes!(|a: f32| a.floor() as i32),
        "cvt_nearest_i32_f32" => lanes!(|a: f32| (f64::from(a) + 0.5).floor() as i32),
        "cvt_norm_i16_f16" | "cvt_norm_i16_f32" => lanes!(|a: f32| normalized(a, -1.0, 32767.0)),
        "cvt_norm_u16_f16" | "cvt_norm_u16_f32" => lanes!(|a: f32| normalized(a, 0.0, 65535.0)),
        "cvt_off_f32_i4" => lanes!(|a: i32| (a << 28 >> 28) as f32 / 16.0),
        "cvt_f32_ubyte0" => lanes!(|a: u32| f32::from(a as u8)),
        "cvt_f32_ubyte1" => lanes!(|a: u32| f32::from((a >> 8) as u8)),
        "cvt_f32_ubyte2" => lanes!(|a: u32| f32::from((a >> 16) as u8)),
        "cvt_f32_ubyte3" => lanes!(|a: u32| f32::from((a >> 24) as u8)),
        "cvt_pk_u8_f32" | "cvt_pkaccum_u8_f32" => lanes!(|a: f32, b: u32, c: u32| {
            c & !(0xFF << (8 * (b & 3))) | u32::from(a.round_ties_even() as u8) << (8 * (b & 3))
        }),
        _ => return None,
    })
}

/// From the format in the parameter, times a scale.
pub const FROM_TINY: Kernel = lanes!(io, |a: u32, scale: f32| (f64::from(tiny(io).decode(a)) * power(scale)) as f32);

/// Two values, divided by a scale, to the format in the parameter.
pub const TO_TINY_PAIR: Kernel = lanes!(io, |a: f32, b: f32, scale: f32| {
    to_tiny(io, f64::from(a) / power(scale)) | to_tiny(io, f64::from(b) / power(scale)) << tiny(io).width()
});

/// The parameter holds a format in each of its two low bytes.
pub const TINY_DOT: Kernel = lanes!(io, |a: u32, b: u32, c: f32| {
    let product = |shift| {
        f64::from(tiny(io).decode(a >> shift)) * f64::from(Tiny::numbered(io.parameter >> 8).decode(b >> shift))
    };
    ([0, 8, 16, 24].map(product).iter().sum::<f64>() + f64::from(c)) as f32
});
