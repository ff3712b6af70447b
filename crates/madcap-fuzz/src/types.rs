//! The types of random programs, and their constants.

use std::fmt;
use std::rc::Rc;

use fastrand::Rng;
use num_bigint::BigInt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Int(u32),
    Half,
    BFloat,
    Float,
    Double,
}

/// A scalar, or a vector of several lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Numeric {
    pub lane: Lane,
    pub lanes: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    Void,
    Numeric(Numeric),
    /// A generic pointer to the start of one of the thread's own regions of memory.
    Pointer,
    /// A pointer that a loop moves through a region.
    Cursor,
    Struct(Rc<[Numeric]>),
}

impl From<Numeric> for Type {
    fn from(numeric: Numeric) -> Self {
        Self::Numeric(numeric)
    }
}

pub const I1: Numeric = Numeric::int(1);
pub const I32: Numeric = Numeric::int(32);

impl Numeric {
    pub const fn int(width: u32) -> Self {
        Self { lane: Lane::Int(width), lanes: 1 }
    }

    /// Of one lane.
    pub fn width(self) -> u32 {
        match self.lane {
            Lane::Int(width) => width,
            Lane::Half | Lane::BFloat => 16,
            Lane::Float => 32,
            Lane::Double => 64,
        }
    }

    pub fn bits(self) -> u32 {
        self.width() * self.lanes
    }

    pub fn is_int(self) -> bool {
        matches!(self.lane, Lane::Int(_))
    }

    pub fn scalar(self) -> Self {
        Self { lanes: 1, ..self }
    }

    /// As many lanes, of integers.
    pub fn with_width(self, width: u32) -> Self {
        Self { lane: Lane::Int(width), ..self }
    }

    pub fn as_int(self) -> Self {
        self.with_width(self.width())
    }

    /// The nearest type that leaves no bit of memory unspecified.
    pub fn in_whole_bytes(self) -> Self {
        if self.is_int() { self.with_width(self.width().next_multiple_of(8)) } else { self }
    }

    /// How the name of an intrinsic spells it.
    pub fn suffix(self) -> String {
        let prefix = match self.lane {
            Lane::Int(_) => "i",
            Lane::BFloat => "bf",
            _ => "f",
        };
        let vector = if self.lanes > 1 { format!("v{}", self.lanes) } else { String::new() };
        format!("{vector}{prefix}{}", self.width())
    }

    /// A constant with these bits in every lane.
    pub fn splat(self, bits: impl Into<BigInt>) -> String {
        let lane = self.lane_constant(&bits.into());
        if self.lanes > 1 { format!("splat ({} {lane})", self.scalar()) } else { lane }
    }

    fn lane_constant(self, bits: &BigInt) -> String {
        let sign = BigInt::from(1) << (self.width() - 1);
        let bits: BigInt = bits & (&sign * 2 - 1);
        let low = bits.iter_u64_digits().next().unwrap_or(0);
        match self.lane {
            Lane::Int(1) => (low == 1).to_string(),
            Lane::Int(_) => ((bits ^ &sign) - sign).to_string(),
            Lane::Half => format!("0xH{low:04X}"),
            Lane::BFloat => format!("0xR{low:04X}"),
            Lane::Float => format!("0x{:016X}", f64::from(f32::from_bits(low as u32)).to_bits()),
            Lane::Double => format!("0x{low:016X}"),
        }
    }

    fn fraction_bits(self) -> u32 {
        match self.lane {
            Lane::Half => 10,
            Lane::BFloat => 7,
            Lane::Float => 23,
            _ => 52,
        }
    }

    /// The bits of a float lane's quiet NaN.
    pub fn nan(self) -> u64 {
        (u64::MAX >> (65 - self.width())) & u64::MAX << (self.fraction_bits() - 1)
    }

    /// The bits of a float lane's two to the power of `exponent`, or of its infinity.
    pub fn power_of_two(self, exponent: u32) -> u64 {
        (self.bias() + u64::from(exponent)).min(2 * self.bias() + 1) << self.fraction_bits()
    }

    fn bias(self) -> u64 {
        (1 << (self.width() - self.fraction_bits() - 2)) - 1
    }

    /// The bits of one lane, mostly near the edges where compilers go wrong.
    pub fn interesting_bits(self, rng: &mut Rng) -> BigInt {
        let width = self.width();
        if !self.is_int() {
            let fraction_bits = self.fraction_bits();
            let bias = self.bias();
            let fraction = rng.u64(..1 << fraction_bits) & u64::MAX << rng.u32(..=fraction_bits);
            let magnitude = match rng.u32(..16) {
                0 => 0,
                1 => (2 * bias + 1) << fraction_bits,
                2 => self.nan(),
                3 => fraction,
                4 => rng.u64(..=2 * bias) << fraction_bits | fraction,
                5..=7 => (bias - 1 + rng.u64(..3)) << fraction_bits,
                8 => self.power_of_two((8 << rng.u32(..4)) - rng.u32(..2)),
                _ => (bias - 4 + rng.u64(..12)) << fraction_bits | fraction,
            };
            return (magnitude | u64::from(rng.u32(..3) == 0) << (width - 1)).into();
        }
        let mut power = || {
            BigInt::from(1)
                << if rng.bool() { rng.u32(..=width) } else { (8 * rng.u32(..=width / 8)).max(1) - rng.u32(..2) }
        };
        let (a, b) = (power(), power());
        match rng.u32(..10) {
            0..=2 => rng.i32(-4..12).into(),
            3 => a,
            4 => a - 1,
            5 => a - b,
            6 => rng.i32(-2..3) + if rng.bool() { a } else { -a },
            7 => rng.i32(-1000..1000).into(),
            _ => (0..width.div_ceil(64)).fold(BigInt::from(0), |high, _| (high << 64) + rng.u64(..)),
        }
    }

    pub fn random_constant(self, rng: &mut Rng) -> String {
        if self.lanes == 1 || rng.bool() {
            return self.splat(self.interesting_bits(rng));
        }
        let lanes =
            (0..self.lanes).map(|_| format!("{} {}", self.scalar(), self.lane_constant(&self.interesting_bits(rng))));
        format!("<{}>", lanes.collect::<Vec<_>>().join(", "))
    }
}

impl Type {
    /// Its plainest value.
    pub fn zero(&self) -> String {
        match self {
            Self::Numeric(numeric) if numeric.lanes == 1 => numeric.splat(0),
            Self::Pointer | Self::Cursor => "%region".to_owned(),
            _ => "zeroinitializer".to_owned(),
        }
    }
}

impl fmt::Display for Numeric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.lane {
            _ if self.lanes > 1 => write!(f, "<{} x {}>", self.lanes, self.scalar()),
            Lane::Int(width) => write!(f, "i{width}"),
            Lane::Half => f.write_str("half"),
            Lane::BFloat => f.write_str("bfloat"),
            Lane::Float => f.write_str("float"),
            Lane::Double => f.write_str("double"),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Void => f.write_str("void"),
            Self::Numeric(numeric) => numeric.fmt(f),
            Self::Pointer | Self::Cursor => f.write_str("ptr"),
            Self::Struct(fields) => {
                write!(f, "{{ {} }}", fields.iter().map(Numeric::to_string).collect::<Vec<_>>().join(", "))
            }
        }
    }
}
