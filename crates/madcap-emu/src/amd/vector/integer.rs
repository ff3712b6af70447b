//! Integer kernels. 16-bit sources arrive extended by their sign or with zeros, and results are cut to size later.

use super::kernel::{Inputs, Kernel};
use crate::bits::{element, low_bits, sign_extend};

/// Bits of [`Inputs::parameter`].
pub const SIGNED: u32 = 1;
pub const SECOND_SIGNED: u32 = 2;
pub const HALF: u32 = 4;
pub const SATURATES: u32 = 8;

fn width(inputs: &Inputs<'_>) -> u32 {
    if inputs.parameter & HALF == 0 { 32 } else { 16 }
}

fn number(inputs: &Inputs<'_>, bits: u32) -> i64 {
    if inputs.parameter & SIGNED == 0 { bits.into() } else { (bits as i32).into() }
}

/// Cuts an exact result to the range of its type if the instruction says so.
fn fit(inputs: &Inputs<'_>, exact: i64) -> u32 {
    let most = low_bits(width(inputs) - (inputs.parameter & SIGNED)) as i64;
    let least = if inputs.parameter & SIGNED == 0 { 0 } else { -most - 1 };
    (if inputs.parameter & SATURATES == 0 { exact } else { exact.clamp(least, most) }) as u32
}

fn number24(inputs: &Inputs<'_>, bits: u32) -> i64 {
    if inputs.parameter & SIGNED == 0 { (bits & 0xFF_FFFF).into() } else { sign_extend(bits.into(), 24) }
}

fn with_carry(inputs: &Inputs<'_>, exact: i64) -> (u32, bool) {
    (fit(inputs, exact), exact >> 32 != 0)
}

/// The sum of the absolute differences of elements. With `masks`, those that are zero in `b` do not count.
fn differences(a: u64, b: u32, width: u32, masks: bool) -> i64 {
    let pairs = (0..32 / width).map(|index| (element(a, index, width), element(b.into(), index, width)));
    pairs.filter(|&(_, b)| b != 0 || !masks).map(|(a, b)| a.abs_diff(b) as i64).sum()
}

fn quad_differences(a: u64, b: u32, c: u64, masks: bool) -> u64 {
    let sum = |index: u32| (differences(a >> (8 * index), b, 8, masks) as u64 + element(c, index, 16)) & 0xFFFF;
    (0..4).map(|index| sum(index) << (16 * index)).sum()
}

fn dot(inputs: &Inputs<'_>, [a, b, c]: [u32; 3], width: u32, is_signed: bool) -> u32 {
    let item = |bits: u32, index, flag| match element(bits.into(), index, width) {
        item if inputs.parameter & flag == 0 => item as i64,
        item => sign_extend(item, width),
    };
    let products: i64 = (0..32 / width).map(|index| item(a, index, SIGNED) * item(b, index, SECOND_SIGNED)).sum();
    let sum = Inputs { parameter: inputs.parameter & SATURATES | u32::from(is_signed), ..*inputs };
    fit(&sum, products + number(&sum, c))
}

#[inline(always)]
fn permute(a: u32, b: u32, selectors: u32) -> u32 {
    let bytes = u64::from(a) << 32 | u64::from(b);
    u32::from_le_bytes(selectors.to_le_bytes().map(|selector| match u32::from(selector) {
        index @ 0..8 => element(bytes, index, 8) as u8,
        index @ 8..12 => (bytes >> (16 * (index - 8) + 15) & 1) as u8 * 0xFF,
        12 => 0,
        _ => 0xFF,
    }))
}

fn pack(low: i32, high: i32, width: u32, least: i32, most: i32) -> u32 {
    let item = |value: i32| value.clamp(least, most) as u32 & low_bits(width) as u32;
    item(low) | item(high) << width
}

macro_rules! ordered {
    ($stem:expr, $number:ty) => {
        Some(match $stem {
            "min" => lanes!(|a: $number, b: $number| a.min(b)),
            "max" => lanes!(|a: $number, b: $number| a.max(b)),
            "min3" => lanes!(|a: $number, b: $number, c: $number| a.min(b).min(c)),
            "max3" => lanes!(|a: $number, b: $number, c: $number| a.max(b).max(c)),
            "med3" => lanes!(|a: $number, b: $number, c: $number| a.min(b).max(a.max(b).min(c))),
            "minmax" => lanes!(|a: $number, b: $number, c: $number| a.min(b).max(c)),
            "maxmin" => lanes!(|a: $number, b: $number, c: $number| a.max(b).min(c)),
            _ => return None,
        })
    };
}

/// `stem` is the name without its types, with sources in the order that they have without `rev`.
pub fn kernel(stem: &str, ty: &str, clamps: bool) -> Option<Kernel> {
    Some(match (stem, ty) {
        ("mov", "b64") => lanes!(|a: u64| a),
        ("lshl", "b64") => lanes!(|a: u64, b: u32| a << (b & 63)),
        ("lshr", "b64") => lanes!(|a: u64, b: u32| a >> (b & 63)),
        ("ashr", "i64") => lanes!(|a: i64, b: u32| a >> (b & 63)),
        // Shifts beyond 4 are not defined.
        ("lshl_add", "u64") => {
            lanes!(|a: u64, b: u32, c: u64| (a << if b & 7 > 4 { 0 } else { b & 7 }).wrapping_add(c))
        }
        ("mad_u64", _) => lanes!(io, |a: u32, b: u32, c: u64| {
            let (sum, carries) = (u64::from(a) * u64::from(b)).overflowing_add(c);
            (if carries && io.parameter & SATURATES != 0 { u64::MAX } else { sum }, carries)
        }),
        ("mad_i64", _) => lanes!(io, |a: i32, b: i32, c: i64| {
            let product = i64::from(a) * i64::from(b);
            let sum = if io.parameter & SATURATES == 0 { product.wrapping_add(c) } else { product.saturating_add(c) };
            (sum, i128::from(product) + i128::from(c) < 0)
        }),

        ("mov" | "accvgpr_read" | "accvgpr_write" | "accvgpr_mov" | "cvt_i32" | "cvt_u32", _) => lanes!(|a: u32| a),
        ("cndmask", _) => lanes!(|a: u32, b: u32, takes_b: bool| if takes_b { b } else { a }),
        ("not", _) => lanes!(|a: u32| !a),
        ("and", _) => lanes!(|a: u32, b: u32| a & b),
        ("or", _) => lanes!(|a: u32, b: u32| a | b),
        ("xor", _) => lanes!(|a: u32, b: u32| a ^ b),
        ("xnor", _) => lanes!(|a: u32, b: u32| !(a ^ b)),
        ("or3", _) => lanes!(|a: u32, b: u32, c: u32| a | b | c),
        ("xor3", _) => lanes!(|a: u32, b: u32, c: u32| a ^ b ^ c),
        ("and_or", _) => lanes!(|a: u32, b: u32, c: u32| a & b | c),
        ("bfi", _) => lanes!(|a: u32, b: u32, c: u32| a & b | !a & c),
        ("bitop3", _) => lanes!(io, |a: u32, b: u32, c: u32| {
            let term = |row: u32| {
                [c, b, a].iter().zip(0..).fold(!0, |all, (&x, bit)| all & if row >> bit & 1 == 1 { x } else { !x })
            };
            (0..8).filter(|row| io.parameter >> row & 1 == 1).fold(0, |any, row| any | term(row))
        }),

        ("lshl", _) => lanes!(io, |a: u32, b: u32| a << (b & (width(io) - 1))),
        ("lshr", _) => lanes!(io, |a: u32, b: u32| a >> (b & (width(io) - 1))),
        ("ashr", _) => lanes!(io, |a: i32, b: u32| a >> (b & (width(io) - 1))),
        ("lshl_add", _) => lanes!(|a: u32, b: u32, c: u32| (a << (b & 31)).wrapping_add(c)),
        ("lshl_or", _) => lanes!(|a: u32, b: u32, c: u32| a << (b & 31) | c),
        ("add_lshl", _) => lanes!(|a: u32, b: u32, c: u32| a.wrapping_add(b) << (c & 31)),
        ("alignbit", _) => lanes!(|a: u32, b: u32, c: u32| ((u64::from(a) << 32 | u64::from(b)) >> (c & 31)) as u32),
        ("alignbyte", _) => {
            lanes!(|a: u32, b: u32, c: u32| ((u64::from(a) << 32 | u64::from(b)) >> (8 * (c & 3))) as u32)
        }
        ("bfe", "u32") => lanes!(|a: u32, b: u32, c: u32| a >> (b & 31) & !(u32::MAX << (c & 31))),
        ("bfe", _) => lanes!(|a: i32, b: u32, c: u32| {
            if c & 31 == 0 { 0 } else { sign_extend((a >> (b & 31)) as u64, c & 31) as i32 }
        }),
        ("bfm", _) => lanes!(|a: u32, b: u32| !(u32::MAX << (a & 31)) << (b & 31)),
        ("bfrev", _) => lanes!(|a: u32| a.reverse_bits()),
        ("perm", _) => lanes!(|a: u32, b: u32, c: u32| permute(a, b, c)),
        ("clz_i32", _) => lanes!(|a: u32| if a == 0 { u32::MAX } else { a.leading_zeros() }),
        ("ctz_i32", _) => lanes!(|a: u32| if a == 0 { u32::MAX } else { a.trailing_zeros() }),
        ("cls", _) => lanes!(|a: i32| if a == a >> 31 { u32::MAX } else { (a ^ a >> 31).leading_zeros() }),
        ("bcnt_u32", _) => lanes!(|a: u32, b: u32| b.wrapping_add(a.count_ones())),
        ("mbcnt_lo_u32", _) => {
            lanes!(io, lane, |a: u32, b: u32| b.wrapping_add((a & low_bits(lane as u32) as u32).count_ones()))
        }
        ("mbcnt_hi_u32", _) => {
            lanes!(io, lane, |a: u32, b: u32| b.wrapping_add((a & (low_bits(lane as u32) >> 32) as u32).count_ones()))
        }
        ("prng", _) => lanes!(|a: u32| a << 1 ^ ((a >> 31) * 197)),

        ("add", _) if !clamps => lanes!(|a: u32, b: u32| a.wrapping_add(b)),
        ("sub", _) if !clamps => lanes!(|a: u32, b: u32| a.wrapping_sub(b)),
        ("add_co", _) if !clamps => lanes!(|a: u32, b: u32| (a.wrapping_add(b), a.wrapping_add(b) < a)),
        ("add", _) => lanes!(io, |a: u32, b: u32| fit(io, number(io, a) + number(io, b))),
        ("sub", _) => lanes!(io, |a: u32, b: u32| fit(io, number(io, a) - number(io, b))),
        ("add_co", _) => lanes!(io, |a: u32, b: u32| with_carry(io, i64::from(a) + i64::from(b))),
        ("sub_co", _) => lanes!(io, |a: u32, b: u32| with_carry(io, i64::from(a) - i64::from(b))),
        ("add_co_ci", _) => {
            lanes!(io, |a: u32, b: u32, c: bool| with_carry(io, i64::from(a) + i64::from(b) + i64::from(c)))
        }
        ("sub_co_ci", _) => {
            lanes!(io, |a: u32, b: u32, c: bool| with_carry(io, i64::from(a) - i64::from(b) - i64::from(c)))
        }
        ("add3", _) => lanes!(|a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_add(c)),
        ("xad", _) => lanes!(|a: u32, b: u32, c: u32| (a ^ b).wrapping_add(c)),

        ("mul_lo", _) => lanes!(|a: u32, b: u32| a.wrapping_mul(b)),
        ("mul_hi", "u32") => lanes!(|a: u32, b: u32| ((u64::from(a) * u64::from(b)) >> 32) as u32),
        ("mul_hi", _) => lanes!(|a: i32, b: i32| ((i64::from(a) * i64::from(b)) >> 32) as i32),
        ("mul_i32" | "mul_u32", _) => lanes!(io, |a: u32, b: u32| fit(io, number24(io, a) * number24(io, b))),
        ("mul_hi_i32" | "mul_hi_u32", _) => {
            lanes!(io, |a: u32, b: u32| ((number24(io, a) * number24(io, b)) >> 32) as u32)
        }
        // 16-bit factors are 24-bit ones too.
        ("mad" | "mad_i32" | "mad_u32", _) => {
            lanes!(io, |a: u32, b: u32, c: u32| fit(io, number24(io, a) * number24(io, b) + number(io, c)))
        }
        ("dot2_i32" | "dot2_u32", _) => lanes!(io, |a: u32, b: u32, c: u32, d: u32, e: u32| {
            fit(io, number(io, a) * number(io, c) + number(io, b) * number(io, d) + number(io, e))
        }),
        ("dot4_i32", _) => lanes!(io, |a: u32, b: u32, c: u32| dot(io, [a, b, c], 8, true)),
        ("dot4_u32", _) => lanes!(io, |a: u32, b: u32, c: u32| dot(io, [a, b, c], 8, false)),
        ("dot8_i32", _) => lanes!(io, |a: u32, b: u32, c: u32| dot(io, [a, b, c], 4, true)),
        ("dot8_u32", _) => lanes!(io, |a: u32, b: u32, c: u32| dot(io, [a, b, c], 4, false)),

        ("sad", "u8") => {
            lanes!(io, |a: u32, b: u32, c: u32| fit(io, differences(a.into(), b, 8, false) + i64::from(c)))
        }
        ("sad", "u16") => {
            lanes!(io, |a: u32, b: u32, c: u32| fit(io, differences(a.into(), b, 16, false) + i64::from(c)))
        }
        ("sad", _) => lanes!(io, |a: u32, b: u32, c: u32| fit(io, i64::from(a.abs_diff(b)) + i64::from(c))),
        ("sad_hi", _) => {
            lanes!(io, |a: u32, b: u32, c: u32| fit(io, (differences(a.into(), b, 8, false) << 16) + i64::from(c)))
        }
        ("msad", _) => lanes!(io, |a: u32, b: u32, c: u32| fit(io, differences(a.into(), b, 8, true) + i64::from(c))),
        ("qsad_pk_u16", _) => lanes!(|a: u64, b: u32, c: u64| quad_differences(a, b, c, false)),
        ("mqsad_pk_u16", _) => lanes!(|a: u64, b: u32, c: u64| quad_differences(a, b, c, true)),
        ("lerp", _) => lanes!(|a: u32, b: u32, c: u32| {
            let byte = |bits: u32, index: u32| bits >> (8 * index) & 0xFF;
            (0..4)
                .map(|index| ((byte(a, index) + byte(b, index) + (byte(c, index) & 1)) / 2) << (8 * index))
                .sum::<u32>()
        }),

        ("cvt_pk_u16", _) => lanes!(|a: u32, b: u32| a.min(0xFFFF) | b.min(0xFFFF) << 16),
        ("cvt_pk_i16", _) => lanes!(|a: i32, b: i32| pack(a, b, 16, -0x8000, 0x7FFF)),
        ("sat_pk_u8", _) => lanes!(|a: i32| pack(a << 16 >> 16, a >> 16, 8, 0, 255)),
        ("ashr_pk_i8", _) => lanes!(|a: i32, b: i32, c: u32| pack(a >> (c & 31), b >> (c & 31), 8, -128, 127)),
        ("ashr_pk_u8", _) => lanes!(|a: i32, b: i32, c: u32| pack(a >> (c & 31), b >> (c & 31), 8, 0, 255)),
        _ if ty.starts_with('i') => return ordered!(stem, i32),
        _ => return ordered!(stem, u32),
    })
}
