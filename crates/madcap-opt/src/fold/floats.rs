//! Float constants. Nothing is folded from or to a NaN or a denormal, since what becomes of those is up to the GPU.

use madcap_ir::*;
use rustc_apfloat::ieee::{BFloat, Double, Half, Single};
use rustc_apfloat::{Float, FloatConvert, Round};

use crate::Editor;

/// Calls a generic function with the float type that stands for `$ty`.
macro_rules! with_format {
    ($ty:expr, $function:ident($($arg:expr),*)) => {
        match $ty.lane() {
            Type::F16 => $function::<Half>($($arg),*),
            Type::BF16 => $function::<BFloat>($($arg),*),
            Type::F32 => $function::<Single>($($arg),*),
            Type::F64 => $function::<Double>($($arg),*),
            _ => None,
        }
    };
}

fn ordinary<F: Float>(number: F) -> Option<F> {
    (!number.is_nan() && !number.is_denormal()).then_some(number)
}

fn widened<F: Float + FloatConvert<Double>>(bits: u64) -> Option<f64> {
    Some(f64::from_bits(ordinary(F::from_bits(bits.into()))?.convert(&mut false).value.to_bits() as u64))
}

fn rounded<F: Float>(number: f64) -> Option<u64>
where
    Double: FloatConvert<F>,
{
    let narrow: F = Double::from_bits(number.to_bits().into()).convert(&mut false).value;
    Some(ordinary(narrow)?.to_bits() as u64)
}

fn evaluate<F: Float>(op: Op, operands: [u64; 3]) -> Option<u64> {
    let [a, b, c] = operands.map(|bits| ordinary(F::from_bits(bits.into())));
    let (a, b, c) = (a?, b?, c?);
    let result = match op {
        Op::FAdd => a + b,
        Op::FSub => a - b,
        Op::FMul => a * b,
        Op::FDiv => a / b,
        Op::Fma | Op::FMulAdd => a.mul_add(b, c),
        Op::Floor => a.round_to_integral(Round::TowardNegative),
        Op::Ceil => a.round_to_integral(Round::TowardPositive),
        Op::RoundToZero => a.round_to_integral(Round::TowardZero),
        Op::RoundEven => a.round_to_integral(Round::NearestTiesToEven),
        Op::Round => a.round_to_integral(Round::NearestTiesToAway),
        Op::CopySign => return Some(a.copy_sign(b).to_bits() as u64),
        Op::MinNum | Op::Minimum => return Some(a.minimum(b).to_bits() as u64),
        Op::MaxNum | Op::Maximum => return Some(a.maximum(b).to_bits() as u64),
        Op::Canonicalize => return Some(a.to_bits() as u64),
        _ => return None,
    };
    Some(ordinary(result.value)?.to_bits() as u64)
}

/// A constant, or that in every lane.
pub fn number(e: &Editor<'_>, value: Value) -> Option<f64> {
    with_format!(e.ty(value), widened(e.f.const_bits(value)?))
}

pub fn constant(e: &mut Editor<'_>, ty: Type, number: f64) -> Option<Value> {
    with_format!(ty, rounded(number)).map(|bits| e.constant(ty, bits))
}

/// Arithmetic whose operands are all constants.
pub fn evaluated(e: &mut Editor<'_>, op: Op, ty: Type, args: &[Value]) -> Option<Value> {
    let operands = [0, 1, 2].map(|at| args.get(at).map_or(Some(0), |&arg| e.f.const_bits(arg)));
    with_format!(ty, evaluate(op, [operands[0]?, operands[1]?, operands[2]?])).map(|bits| e.constant(ty, bits))
}

/// A conversion of a constant to or from a float.
pub fn converted(e: &mut Editor<'_>, op: Op, ty: Type, value: Value) -> Option<Value> {
    match op {
        Op::FpExt | Op::FpTrunc => constant(e, ty, number(e, value)?),
        Op::FpToSi | Op::FpToUi if ty.is_small_int() => {
            let whole = number(e, value).filter(|number| number.abs() < 1e18)? as i64;
            let fits = if op == Op::FpToSi {
                ty.signed(whole as u64) == whole
            } else {
                whole >= 0 && whole as u64 <= ty.mask()
            };
            fits.then(|| e.int(ty, whole))
        }
        // Integers this small are exact in a double, so there is only one rounding.
        Op::SiToFp | Op::UiToFp => {
            let whole = if op == Op::SiToFp { i128::from(e.f.const_signed(value)?) } else { e.bits_of(value)?.into() };
            constant(e, ty, Some(whole).filter(|whole| whole.unsigned_abs() < 1 << 53)? as f64)
        }
        _ => None,
    }
}
