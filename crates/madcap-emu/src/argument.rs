//! A kernel's arguments, and how people write them.

use std::fmt;
use std::str::FromStr;

use madcap_ir::Diagnostic;

use crate::bits::low_bits;
use crate::float::{Format, Rounding};

/// The type of a scalar argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar {
    Signed(u32),
    Unsigned(u32),
    Float(Format),
}

impl Scalar {
    const NAMES: &[(&str, Self)] = &[
        ("i8", Self::Signed(8)),
        ("i16", Self::Signed(16)),
        ("i32", Self::Signed(32)),
        ("i64", Self::Signed(64)),
        ("u8", Self::Unsigned(8)),
        ("u16", Self::Unsigned(16)),
        ("u32", Self::Unsigned(32)),
        ("u64", Self::Unsigned(64)),
        ("f16", Self::Float(Format::F16)),
        ("bf16", Self::Float(Format::BF16)),
        ("f32", Self::Float(Format::F32)),
        ("f64", Self::Float(Format::F64)),
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::NAMES.iter().find(|(known, _)| *known == name).map(|(_, scalar)| *scalar)
    }

    pub fn size(self) -> usize {
        match self {
            Self::Signed(width) | Self::Unsigned(width) => width as usize / 8,
            Self::Float(format) => format.width() as usize / 8,
        }
    }

    /// The bits of a number, if the text is one and it is in range.
    fn parse(self, text: &str) -> Option<u64> {
        let (width, range) = match self {
            Self::Float(Format::F32) => return text.parse::<f32>().ok().map(|value| value.to_bits().into()),
            Self::Float(format) => return text.parse().ok().map(|value| format.encode(value, Rounding::NearestEven)),
            Self::Signed(width) => (width, -(1i128 << (width - 1))..1 << (width - 1)),
            Self::Unsigned(width) => (width, 0..1 << width),
        };
        let value = match text.strip_prefix("0x") {
            Some(digits) => return u64::from_str_radix(digits, 16).ok().filter(|&bits| bits <= low_bits(width)),
            None => text.parse().ok()?,
        };
        range.contains(&value).then_some(value as u64 & low_bits(width))
    }

    /// A value of this type, as people write it.
    pub fn show(self, bits: u64) -> String {
        match self {
            Self::Signed(width) => crate::bits::sign_extend(bits, width).to_string(),
            Self::Unsigned(_) => bits.to_string(),
            Self::Float(Format::F64) => format!("{:?}", f64::from_bits(bits)),
            Self::Float(format) => format!("{:?}", format.decode(bits) as f32),
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAMES.iter().find(|(_, scalar)| scalar == self).map_or("scalar", |(name, _)| name))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Argument {
    /// The address of one of [`Run::buffers`](crate::Run::buffers).
    Buffer(usize),
    Scalar(Scalar, u64),
    /// An aggregate, passed by value.
    Bytes(Vec<u8>),
}

/// Reads `TYPE:VALUE` or `bytes:HEX`.
impl FromStr for Argument {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        let (kind, value) = text.split_once(':').unwrap_or(("", text));
        let bad = |reason: &str| Diagnostic::error(format!("bad argument '{text}': {reason}"));
        if kind == "bytes" {
            let digits: Option<Vec<u32>> = value.chars().map(|digit| digit.to_digit(16)).collect();
            let digits =
                digits.filter(|digits| digits.len() % 2 == 0).ok_or_else(|| bad("expected pairs of hex digits"))?;
            return Ok(Self::Bytes(digits.chunks(2).map(|pair| (pair[0] * 16 + pair[1]) as u8).collect()));
        }
        let scalar = Scalar::named(kind).ok_or_else(|| {
            let names: Vec<_> = Scalar::NAMES.iter().map(|(name, _)| *name).collect();
            bad("expected FILE.npy, TYPE:VALUE or bytes:HEX").note(format!("the types are {}", names.join(", ")))
        })?;
        let bits = scalar.parse(value).ok_or_else(|| bad(&format!("'{value}' is not a value of type {scalar}")))?;
        Ok(Self::Scalar(scalar, bits))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_parse_to_their_bits() {
        let bits = |text: &str| match text.parse() {
            Ok(Argument::Scalar(_, bits)) => Some(bits),
            _ => None,
        };
        assert_eq!(bits("i8:-77"), Some(0xB3));
        assert_eq!(bits("i8:0xff"), Some(0xFF));
        assert_eq!(bits("u64:18446744073709551615"), Some(u64::MAX));
        assert_eq!(bits("f16:1.5"), Some(0x3E00));
        assert_eq!(bits("f32:-inf"), Some(0xFF80_0000));
        for bad in ["i8:128", "u8:-1", "u8:0x100", "f32:1,5", "i32:", "7", "bytes:abc", "bytes:é1"] {
            assert!(bad.parse::<Argument>().is_err(), "{bad}");
        }
        assert_eq!("bytes:01fF".parse(), Ok(Argument::Bytes(vec![1, 255])));
    }
}
