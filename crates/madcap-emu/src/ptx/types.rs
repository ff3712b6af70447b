//! PTX's types.

use crate::bits::{element, low_bits, sign_extend};
use crate::float::Format;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Predicate,
    Bits,
    Unsigned,
    Signed,
    Float(Format),
}

/// A scalar, or `count` of them packed in one register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub class: Class,
    /// Of one element.
    pub width: u32,
    pub count: u32,
}

impl Type {
    pub const PREDICATE: Self = Self { class: Class::Predicate, width: 1, count: 1 };
    pub const B32: Self = Self::bits(32);
    pub const F32: Self = Self { class: Class::Float(Format::F32), ..Self::B32 };

    pub const fn bits(width: u32) -> Self {
        Self { class: Class::Bits, width, count: 1 }
    }

    /// Reads a name without its dot.
    pub fn named(name: &str) -> Option<Self> {
        let (scalar, count) = name.strip_suffix("x2").map_or((name, 1), |scalar| (scalar, 2));
        let (class, width) = match scalar {
            "pred" => return Some(Self::PREDICATE),
            "b128" => (Class::Bits, 128),
            "f64" => (Class::Float(Format::F64), 64),
            "f32" => (Class::Float(Format::F32), 32),
            "tf32" => (Class::Float(Format::TF32), 32),
            "f16" => (Class::Float(Format::F16), 16),
            "bf16" => (Class::Float(Format::BF16), 16),
            "e5m2" => (Class::Float(Format::E5M2), 8),
            "e4m3" => (Class::Float(Format::E4M3), 8),
            "e3m2" => (Class::Float(Format::E3M2), 8),
            "e2m3" => (Class::Float(Format::E2M3), 8),
            "e2m1" => (Class::Float(Format::E2M1), 4),
            _ => {
                let (class, width) = scalar.split_at_checked(1)?;
                let class = match class {
                    "b" => Class::Bits,
                    "u" => Class::Unsigned,
                    "s" => Class::Signed,
                    _ => return None,
                };
                (class, width.parse().ok().filter(|width| matches!(width, 2 | 4 | 8 | 16 | 32 | 64))?)
            }
        };
        (count == 1 || width <= 32).then_some(Self { class, width, count })
    }

    pub fn total_width(self) -> u32 {
        self.width * self.count
    }

    /// In bytes.
    pub fn size(self) -> usize {
        self.total_width().div_ceil(8) as usize
    }

    pub fn is_signed(self) -> bool {
        self.class == Class::Signed
    }

    pub fn format(self) -> Option<Format> {
        match self.class {
            Class::Float(format) => Some(format),
            _ => None,
        }
    }

    /// Extends one element to 64 bits, with its sign if the type is signed.
    #[inline]
    pub fn extend(self, bits: u64) -> u64 {
        if self.is_signed() { sign_extend(bits, self.width) as u64 } else { bits & low_bits(self.width) }
    }

    /// The number that one integer element stands for.
    #[inline]
    pub fn integer(self, bits: u64) -> i128 {
        if self.is_signed() { sign_extend(bits, self.width).into() } else { (bits & low_bits(self.width)).into() }
    }

    /// The nearest number that one integer element can hold.
    pub fn saturate(self, value: i128) -> u64 {
        let least = if self.is_signed() { -(1 << (self.width - 1)) } else { 0 };
        value.clamp(least, least + i128::from(low_bits(self.width))) as u64
    }

    /// Applies a function to each element of a packed type.
    #[inline]
    pub fn each<const N: usize>(self, operands: [u64; N], function: impl Fn([u64; N]) -> u64) -> u64 {
        (0..self.count).fold(0, |packed, index| {
            let result = function(operands.map(|operand| element(operand, index, self.width)));
            packed | (result & low_bits(self.width)) << (index * self.width)
        })
    }
}
