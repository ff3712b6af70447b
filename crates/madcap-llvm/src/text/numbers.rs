//! Integer and float literals, in the spellings of every LLVM version.

use madcap_ir::{Kind, Type};
use num_bigint::{BigInt, BigUint};
use rustc_apfloat::Float;
use rustc_apfloat::ieee::{BFloat, Double, Half, Quad, Single};

use super::lexer::decimal;
use crate::constant::Form;

/// No number needs more characters, and the cost of reading one grows faster than its length.
const LONGEST: usize = 2000;

/// The bits of a decimal literal for an integer of at most 64 bits. As in LLVM, excess bits are dropped.
#[inline]
pub fn small_integer(text: &[u8], ty: Type) -> Option<u64> {
    let bits = match text {
        [b'-', digits @ ..] => decimal(digits)?.wrapping_neg(),
        digits => decimal(digits)?,
    };
    Some(bits & ty.mask())
}

pub fn integer(text: &[u8], ty: Type) -> Option<Form> {
    if ty.is_small_int()
        && let Some(bits) = small_integer(text, ty)
    {
        return Some(Form::Bits(bits));
    }
    let number = match text {
        _ if text.len() > LONGEST || text.contains(&b'_') => return None,
        [b'u', b'0', b'x', digits @ ..] => BigUint::parse_bytes(digits, 16)?.into(),
        // The highest set bit is the sign.
        [b's', b'0', b'x', digits @ ..] => match BigUint::parse_bytes(digits, 16)? {
            bits if bits.bits() == 0 => BigInt::ZERO,
            bits => BigInt::from(bits.clone()) - (BigInt::from(1) << bits.bits()),
        },
        _ => BigInt::parse_bytes(text, 10)?,
    };
    Some(Form::of_limbs(ty, (number & ((BigInt::from(1) << ty.width()) - 1u32)).to_u64_digits().1))
}

/// `payload` is the number in the parentheses of a NaN.
pub fn float(text: &[u8], payload: Option<&[u8]>, ty: Type) -> Option<Form> {
    let text = std::str::from_utf8(text).ok().filter(|text| text.len() <= LONGEST)?;
    let bits = float_bits(text, payload, ty).filter(|bits| ty.width() == 128 || bits >> ty.width() == 0)?;
    Some(match u64::try_from(bits) {
        Ok(bits) => Form::Bits(bits),
        Err(_) => Form::Limbs([bits as u64, (bits >> 64) as u64].into()),
    })
}

fn hexadecimal(digits: &str) -> Option<u128> {
    u128::from_str_radix(digits, 16).ok()
}

fn float_bits(text: &str, payload: Option<&[u8]>, ty: Type) -> Option<u128> {
    if let Some(digits) = text.strip_prefix("f0x") {
        return hexadecimal(digits);
    }
    if let Some(digits) = text.strip_prefix("0x").filter(|digits| !digits.contains(['.', 'p', 'P'])) {
        return match (digits.as_bytes().first()?, ty.kind()) {
            (b'H', Kind::Half) | (b'R', Kind::BFloat) | (b'K', Kind::Quad) => hexadecimal(&digits[1..]),
            // The low half comes first.
            (b'L' | b'M', Kind::Quad) => Some(hexadecimal(&digits[1..])?.rotate_left(64)),
            _ => from_double(hexadecimal(digits)?.try_into().ok()?, ty),
        };
    }
    let (fraction, sign) = (ty.fraction_bits(), u128::from(text.starts_with('-')) << (ty.width() - 1));
    let infinity = sign | ((1 << (ty.width() - 1)) - (1 << fraction));
    let quiet = 1 << (fraction - 1);
    let payload = match payload {
        Some(text) => hexadecimal(std::str::from_utf8(text).ok()?.strip_prefix("0x")?).filter(|&bits| bits < quiet)?,
        None => 0,
    };
    match text.strip_prefix(['+', '-']).unwrap_or(text) {
        "inf" => Some(infinity),
        "qnan" | "nan" => Some(infinity | quiet | payload),
        "snan" => (payload != 0).then_some(infinity | payload),
        digits if !digits.starts_with(|c: char| c.is_ascii_digit()) || !digits.contains(['.', 'p', 'P']) => None,
        _ => rounded(text, ty),
    }
}

fn rounded(text: &str, ty: Type) -> Option<u128> {
    fn soft<F: Float>(text: &str) -> Option<u128> {
        Some(F::from_str_r(text, rustc_apfloat::Round::NearestTiesToEven).ok()?.value.to_bits())
    }
    match ty.kind() {
        Kind::Float => text.parse::<f32>().map(|x| x.to_bits().into()).ok().or_else(|| soft::<Single>(text)),
        Kind::Double => text.parse::<f64>().map(|x| x.to_bits().into()).ok().or_else(|| soft::<Double>(text)),
        Kind::Half => soft::<Half>(text),
        Kind::BFloat => soft::<BFloat>(text),
        _ => soft::<Quad>(text),
    }
}

/// The legacy spelling gives the bits of the double that has the same value, so it must convert exactly.
fn from_double(bits: u64, ty: Type) -> Option<u128> {
    fn exactly<F: Float>(bits: u64) -> Option<u128>
    where
        Double: rustc_apfloat::FloatConvert<F>,
    {
        let mut loses_information = false;
        let converted: F =
            rustc_apfloat::FloatConvert::convert(Double::from_bits(bits.into()), &mut loses_information).value;
        (!loses_information).then(|| converted.to_bits())
    }
    if f64::from_bits(bits).is_nan() && ty.width() < 64 {
        // A conversion would make a signalling NaN quiet.
        let (fraction, dropped) = (bits & ((1 << 52) - 1), 52 - ty.fraction_bits());
        let infinity = (bits >> 63 << (ty.width() - 1)) | (ty.sign_bit() - (1 << ty.fraction_bits()));
        return (fraction.trailing_zeros() >= dropped).then_some((infinity | fraction >> dropped).into());
    }
    match ty.kind() {
        Kind::Double => Some(bits.into()),
        Kind::Float => {
            let single = f64::from_bits(bits) as f32;
            (f64::from(single).to_bits() == bits).then(|| single.to_bits().into())
        }
        Kind::Half => exactly::<Half>(bits),
        Kind::BFloat => exactly::<BFloat>(bits),
        _ => exactly::<Quad>(bits),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bits(form: Option<Form>) -> Option<u128> {
        match form? {
            Form::Bits(bits) => Some(bits.into()),
            Form::Limbs(limbs) => Some(u128::from(limbs[0]) | u128::from(limbs[1]) << 64),
            _ => None,
        }
    }

    #[test]
    fn floats() {
        for (text, ty, wanted) in [
            ("f0x3FB8AA3B", Type::F32, Some(0x3FB8_AA3B)),
            ("f0x3FB8AA3B", Type::F16, None),
            ("+inf", Type::F16, Some(0x7C00)),
            ("-inf", Type::F64, Some(0xFFF0 << 48)),
            ("-qnan", Type::F32, Some(0xFFC0_0000)),
            ("1.000000e-01", Type::F32, Some(0x3DCC_CCCD)),
            ("1.000000e-01", Type::F16, Some(0x2E66)),
            ("1.000000e-01", Type::BF16, Some(0x3DCD)),
            // Rounding through a double would give 1.0.
            ("1.00000005960464478", Type::F32, Some(0x3F80_0001)),
            ("-0.0", Type::F16, Some(0x8000)),
            ("0x1.8p+1", Type::F32, Some(0x4040_0000)),
            ("0x3FF8000000000000", Type::F32, Some(0x3FC0_0000)),
            ("0x3FF8000000000001", Type::F32, None),
            ("0x7FF4000000000000", Type::F32, Some(0x7FA0_0000)),
            ("0xH3C00", Type::F16, Some(0x3C00)),
            ("0xR3F80", Type::F16, None),
            ("0xL00000000000000003FFF000000000000", Type::F128, Some(0x3FFF << 112)),
            ("1", Type::F32, None),
        ] {
            assert_eq!(bits(float(text.as_bytes(), None, ty)), wanted, "{ty} {text}");
        }
        assert_eq!(bits(float(b"+snan", Some(b"0x5"), Type::F32)), Some(0x7F80_0005));
    }

    #[test]
    fn integers() {
        for (text, ty, wanted) in [
            ("-1", Type::I8, Some(0xFF)),
            ("-1", Type::int(100), Some((1 << 100) - 1)),
            ("18446744073709551617", Type::I128, Some((1 << 64) + 1)),
            ("u0x8000", Type::I32, Some(0x8000)),
            ("s0x8000", Type::I32, Some(0xFFFF_8000)),
            ("1.0", Type::I32, None),
        ] {
            assert_eq!(bits(integer(text.as_bytes(), ty)), wanted, "{ty} {text}");
        }
    }
}
