//! Floats of 16 bits and fewer, to and from singles.

use madcap_amd_isa::{Feature, Generation, Target};

use super::kernel::{Inputs, Results};
use crate::amd::registers::Plane;
use crate::float::{Format, Rounding};

/// Exact, and a signalling NaN stays one.
#[inline(always)]
pub fn widen_half(bits: u32) -> f32 {
    let (sign, magnitude) = ((bits & 0x8000) << 16, bits & 0x7FFF);
    let normal = (magnitude << 13) + if magnitude >= 0x7C00 { 224 << 23 } else { 112 << 23 };
    let subnormal = (magnitude as i32 as f32 * (1.0 / 16_777_216.0)).to_bits();
    f32::from_bits(sign | if magnitude < 0x400 { subnormal } else { normal })
}

/// Rounds to nearest.
#[inline(always)]
pub fn narrow_half(value: f32) -> u32 {
    let (sign, magnitude) = (value.to_bits() >> 16 & 0x8000, value.to_bits() & 0x7FFF_FFFF);
    // Adding a half leaves a subnormal's bits, rounded, at the bottom of the fraction.
    let subnormal = (f32::from_bits(magnitude) + 0.5).to_bits().wrapping_sub(0.5f32.to_bits());
    let normal = magnitude.wrapping_sub(112 << 23).wrapping_add(0xFFF + (magnitude >> 13 & 1)) >> 13;
    sign | match magnitude {
        0x7F80_0001.. => 0x7E00 | magnitude >> 13 & 0x3FF,
        0x4780_0000.. => 0x7C00,
        0x3880_0000.. => normal,
        _ => subnormal,
    }
}

#[inline(always)]
pub fn flush_single(value: f32) -> f32 {
    let bits = value.to_bits();
    f32::from_bits(if bits & 0x7F80_0000 == 0 { bits & 0x8000_0000 } else { bits })
}

#[inline(always)]
fn flush(plane: &mut Plane, format: Format) {
    let (exponent, sign) = (format.infinity() as u32, format.sign_bit() as u32);
    plane.iter_mut().for_each(|bits| *bits = if *bits & exponent == 0 { *bits & sign } else { *bits });
}

/// Turns the floats of a source into singles.
#[inline(always)]
pub fn widen(plane: &mut Plane, format: Format, flushes: bool) {
    if flushes {
        flush(plane, format);
    }
    match format {
        Format::F16 => plane.iter_mut().for_each(|bits| *bits = widen_half(*bits).to_bits()),
        Format::BF16 => plane.iter_mut().for_each(|bits| *bits <<= 16),
        _ => {}
    }
}

/// Turns a kernel's singles or doubles into the format of the result.
pub fn finish([low, high, _]: &mut Results, format: Format, flushes: bool, inputs: &Inputs<'_>) {
    let saturates = format == Format::F16 && inputs.mode.saturates();
    if format == Format::F64 {
        for (low, high) in low.bits.iter_mut().zip(&mut high.bits).filter(|(_, high)| **high & 0x7FF0_0000 == 0) {
            (*low, *high) = (0, *high & 0x8000_0000);
        }
        return;
    } else if format == Format::F16 && inputs.rounding == Rounding::NearestEven && !saturates {
        low.bits.iter_mut().for_each(|bits| *bits = narrow_half(f32::from_bits(*bits)));
    } else if format != Format::F32 {
        for bits in &mut low.bits[inputs.range()] {
            let (value, largest) = (f64::from(f32::from_bits(*bits)), format.decode(format.largest()));
            let value = if saturates && value.is_finite() { value.clamp(-largest, largest) } else { value };
            *bits = format.encode(value, inputs.rounding) as u32;
        }
    }
    if flushes {
        flush(&mut low.bits, format);
    }
}

/// A float of 8 bits or fewer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tiny {
    Fp8,
    Bf8,
    /// CDNA 3's have a bias one larger, no infinity, and a NaN in the place of -0.
    Fp8Fnuz,
    Bf8Fnuz,
    Fp6,
    Bf6,
    Fp4,
}

impl Tiny {
    const ALL: [Self; 7] = [Self::Fp8, Self::Bf8, Self::Fp8Fnuz, Self::Bf8Fnuz, Self::Fp6, Self::Bf6, Self::Fp4];

    pub fn named(name: &str, target: &Target) -> Option<Self> {
        let is_fnuz = target.generation == Generation::Gfx94 && !target.has(Feature::CvtScale);
        Some(match name {
            "fp8" if is_fnuz => Self::Fp8Fnuz,
            "bf8" if is_fnuz => Self::Bf8Fnuz,
            "fp8" => Self::Fp8,
            "bf8" => Self::Bf8,
            "fp4" => Self::Fp4,
            _ => return None,
        })
    }

    /// The inverse of `as u32`.
    pub fn numbered(number: u32) -> Self {
        Self::ALL[number as usize % Self::ALL.len()]
    }

    /// The FNUZ formats are the lower half of a format with one more exponent bit, times a factor.
    fn format(self) -> (Format, Option<f64>) {
        match self {
            Self::Fp8 => (Format::E4M3, None),
            Self::Bf8 => (Format::E5M2, None),
            Self::Fp8Fnuz => (Format::ieee(5, 3), Some(128.0)),
            Self::Bf8Fnuz => (Format::ieee(6, 2), Some(32768.0)),
            Self::Fp6 => (Format::E2M3, None),
            Self::Bf6 => (Format::E3M2, None),
            Self::Fp4 => (Format::E2M1, None),
        }
    }

    pub fn width(self) -> u32 {
        self.format().0.width().min(8)
    }

    /// Bits above its width are ignored.
    pub fn decode(self, bits: u32) -> f32 {
        (match self.format() {
            (format, None) => format.decode(bits.into()),
            _ if bits as u8 == 0x80 => f64::NAN,
            (format, Some(factor)) => format.decode((bits & 0x7F | (bits & 0x80) << 1).into()) * factor,
        }) as f32
    }

    pub fn encode(self, value: f64, rounding: Rounding, saturates: bool) -> u32 {
        let (format, factor) = self.format();
        let largest = factor.map_or(format.decode(format.largest()), |_| self.decode(0x7F).into());
        let value = if saturates && value.is_finite() { value.clamp(-largest, largest) } else { value };
        let bits = format.encode(value / factor.unwrap_or(1.0), rounding) as u32;
        match bits & 0xFF {
            _ if factor.is_none() => bits,
            0 => 0,
            0x80.. => 0x80,
            magnitude => magnitude | bits >> 1 & 0x80,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn halves_convert_as_the_shared_formats_do() {
        for bits in (0..0x1_0000).filter(|&bits| !Format::F16.is_nan(bits)) {
            let value = widen_half(bits as u32);
            assert_eq!(f64::from(value).to_bits(), Format::F16.decode(bits).to_bits());
            let halfway = (value + widen_half(bits as u32 + 1)) / 2.0;
            for near in [value, halfway, halfway.next_up(), halfway.next_down()].into_iter().filter(|x| !x.is_nan()) {
                assert_eq!(u64::from(narrow_half(near)), Format::F16.encode(near.into(), Rounding::NearestEven));
            }
        }
    }

    #[test]
    fn fnuz_formats_have_their_published_ranges() {
        assert_eq!([0x7F, 0x01, 0xC0].map(|bits| Tiny::Fp8Fnuz.decode(bits)), [240.0, 1.0 / 1024.0, -1.0]);
        assert_eq!(Tiny::Bf8Fnuz.decode(0x7F), 57344.0);
        let encode = |value, saturates| Tiny::Fp8Fnuz.encode(value, Rounding::NearestEven, saturates);
        assert_eq!(
            [encode(-0.0, false), encode(-1.0, false), encode(300.0, false), encode(300.0, true)],
            [0, 0xC0, 0x80, 0x7F]
        );
    }
}
