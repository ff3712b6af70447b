//! Comparisons. [`Inputs::parameter`](super::kernel::Inputs) holds the outcomes for which one is true.

use super::kernel::Kernel;
use crate::float::Format;

const LESS: u32 = 1;
const EQUAL: u32 = 2;
const GREATER: u32 = 4;
const UNORDERED: u32 = 8;

macro_rules! comparison {
    ($number:ty) => {
        lanes!(io, |a: $number, b: $number| {
            let holds = |outcome: u32| io.parameter & outcome != 0;
            let (less, equal, greater) = (a < b, a == b, a > b);
            less & holds(LESS)
                | equal & holds(EQUAL)
                | greater & holds(GREATER)
                | !(less | equal | greater) & holds(UNORDERED)
        })
    };
}

/// The bit of a class mask that stands for a value.
fn class(format: Format, bits: u64) -> u32 {
    let magnitude = format.magnitude(bits);
    let distance = match () {
        () if format.is_nan(bits) => return u32::from(magnitude >= format.quiet_nan()),
        () if magnitude == format.infinity() => 3,
        () if magnitude == 0 => 0,
        () if format.is_subnormal(bits) => 1,
        () => 2,
    };
    if bits & format.sign_bit() == 0 { 6 + distance } else { 5 - distance }
}

/// The kernel and its parameter.
pub fn kernel(relation: &str, ty: &str) -> Option<(Kernel, u32)> {
    const RELATIONS: &str = "f lt eq le gt lg ge o u nge nlg ngt nle neq nlt t";
    let kernel: Kernel = match (relation, ty) {
        ("class", "f16") => lanes!(|a: u32, b: u32| b >> class(Format::F16, a.into()) & 1 == 1),
        ("class", "f32") => lanes!(|a: u32, b: u32| b >> class(Format::F32, a.into()) & 1 == 1),
        ("class", _) => lanes!(|a: u64, b: u32| b >> class(Format::F64, a) & 1 == 1),
        (_, "f16" | "f32") => comparison!(f32),
        (_, "f64") => comparison!(f64),
        (_, "i16" | "i32") => comparison!(i32),
        (_, "u16" | "u32") => comparison!(u32),
        (_, "i64") => comparison!(i64),
        _ => comparison!(u64),
    };
    let relation = match relation {
        "ne" => "lg",
        "tru" | "class" => "t",
        other => other,
    };
    Some((kernel, RELATIONS.split(' ').position(|known| known == relation)? as u32))
}
