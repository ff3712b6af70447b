//! What each atomic does to the value in memory.

use crate::bits::sign_extend;
use crate::float::{Arithmetic, Format, Rounding, maximum_number, minimum_number};

/// All zero-extended from `width` bits.
#[derive(Clone, Copy)]
pub struct Operands {
    pub old: u64,
    pub data: u64,
    pub second: u64,
    pub width: u32,
}

impl Operands {
    fn format(self) -> Format {
        if self.width == 32 { Format::F32 } else { Format::F64 }
    }

    fn select(self, choose: fn(f64, f64) -> f64) -> u64 {
        let format = self.format();
        format.encode(choose(format.decode(self.old), format.decode(self.data)), Rounding::NearestEven)
    }

    fn add_pairs(self, format: Format) -> u64 {
        [0, 16].iter().map(|shift| Arithmetic::ieee(format).add(self.old >> shift, self.data >> shift) << shift).sum()
    }
}

#[derive(Clone, Copy)]
pub struct Atomic(pub fn(Operands) -> u64);

impl Atomic {
    /// The atomic and its size in bytes, for a name such as `add_rtn_u32`.
    pub fn named(name: &str) -> Option<(Self, u8)> {
        let name = name.replace("_rtn", "").replace("fcmpswap_x2", "cmpswap_f64");
        let (stem, ty) = name.rsplit_once('_')?;
        let update: fn(Operands) -> u64 = match (stem, &ty[..1]) {
            ("swap" | "storexchg", _) => |o| o.data,
            ("cmpswap" | "cmpstore", "f") => {
                |o| if o.format().decode(o.old) == o.format().decode(o.second) { o.data } else { o.old }
            }
            ("cmpswap" | "cmpstore", _) => |o| if o.old == o.second { o.data } else { o.old },
            // Before gfx11 the DS form has its operands the other way round.
            ("cmpst", "f") => |o| if o.format().decode(o.old) == o.format().decode(o.data) { o.second } else { o.old },
            ("cmpst", _) => |o| if o.old == o.data { o.second } else { o.old },
            ("add", "f") => |o| Arithmetic::ieee(o.format()).add(o.old, o.data),
            ("min", "f") => |o| o.select(minimum_number),
            ("max", "f") => |o| o.select(maximum_number),
            ("pk_add", "f") => |o| o.add_pairs(Format::F16),
            ("pk_add", _) => |o| o.add_pairs(Format::BF16),
            ("add", _) => |o| o.old.wrapping_add(o.data),
            ("sub", _) => |o| o.old.wrapping_sub(o.data),
            ("rsub", _) => |o| o.data.wrapping_sub(o.old),
            ("csub" | "sub_clamp", _) => |o| o.old.saturating_sub(o.data),
            ("cond_sub", _) => |o| o.old.checked_sub(o.data).unwrap_or(o.old),
            ("wrap", _) => |o| o.old.checked_sub(o.data).unwrap_or(o.old + o.second),
            ("inc", _) => |o| if o.old >= o.data { 0 } else { o.old + 1 },
            ("dec", _) => |o| if o.old == 0 || o.old > o.data { o.data } else { o.old - 1 },
            ("min", "i") => |o| sign_extend(o.old, o.width).min(sign_extend(o.data, o.width)) as u64,
            ("max", "i") => |o| sign_extend(o.old, o.width).max(sign_extend(o.data, o.width)) as u64,
            ("min", _) => |o| o.old.min(o.data),
            ("max", _) => |o| o.old.max(o.data),
            ("and", _) => |o| o.old & o.data,
            ("or", _) => |o| o.old | o.data,
            ("xor", _) => |o| o.old ^ o.data,
            ("mskor", _) => |o| o.old & !o.data | o.second,
            _ => return None,
        };
        Some((Self(update), if ty.ends_with("64") { 8 } else { 4 }))
    }
}
