//! Loops over lanes that the compiler can vectorise.

use crate::amd::registers::{Plane, Vector};
use crate::amd::wave::Mode;
use crate::float::Rounding;

pub const MOST_SOURCES: usize = 5;

#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    /// The low and high dwords of each source.
    pub sources: [[&'a Plane; 2]; MOST_SOURCES],
    /// No lane from this one on is active.
    pub lanes: usize,
    pub mode: Mode,
    pub rounding: Rounding,
    pub parameter: u32,
}

impl Inputs<'_> {
    /// Whole groups of lanes, so that a vectorised loop has no remainder.
    #[inline(always)]
    pub fn range(&self) -> std::ops::Range<usize> {
        0..self.lanes.div_ceil(8).min(8) * 8
    }
}

/// The low and high dwords, and all ones in the lanes whose bit of a mask is set.
pub type Results = [Vector; 3];

pub type Kernel = fn(&Inputs<'_>, &mut Results);

pub trait Read {
    fn read(planes: [&Plane; 2], lane: usize) -> Self;
}

pub trait Write {
    fn write(self, results: &mut Results, lane: usize);
}

macro_rules! numbers {
    ($($number:ty, $dwords:literal, $from_bits:expr, $to_bits:expr;)*) => {$(
        impl Read for $number {
            #[inline(always)]
            fn read([low, high]: [&Plane; 2], lane: usize) -> Self {
                $from_bits(u64::from(low[lane]) | if $dwords == 2 { u64::from(high[lane]) << 32 } else { 0 })
            }
        }

        impl Write for $number {
            #[inline(always)]
            fn write(self, results: &mut Results, lane: usize) {
                let bits: u64 = $to_bits(self);
                results[0].bits[lane] = bits as u32;
                if $dwords == 2 {
                    results[1].bits[lane] = (bits >> 32) as u32;
                }
            }
        }
    )*};
}

numbers! {
    u32, 1, |bits| bits as u32, u64::from;
    i32, 1, |bits| bits as i32, |value| value as u64;
    f32, 1, |bits| f32::from_bits(bits as u32), |value: f32| value.to_bits().into();
    u64, 2, u64::from, u64::from;
    i64, 2, |bits| bits as i64, |value| value as u64;
    f64, 2, f64::from_bits, f64::to_bits;
}

impl Read for bool {
    #[inline(always)]
    fn read([plane, _]: [&Plane; 2], lane: usize) -> Self {
        plane[lane] != 0
    }
}

impl Write for bool {
    #[inline(always)]
    fn write(self, results: &mut Results, lane: usize) {
        results[2].bits[lane] = if self { u32::MAX } else { 0 };
    }
}

impl<T: Write> Write for (T, bool) {
    #[inline(always)]
    fn write(self, results: &mut Results, lane: usize) {
        self.0.write(results, lane);
        self.1.write(results, lane);
    }
}

/// Runs an expression in each lane, with the sources in order as its variables.
macro_rules! each_lane {
    ($inputs:ident, $results:ident, $lane:ident, |$($name:ident: $ty:ty),*| $body:expr) => {{
        let [$($name,)* ..] = $inputs.sources;
        for $lane in $inputs.range() {
            $(let $name = <$ty as $crate::amd::vector::kernel::Read>::read($name, $lane);)*
            $crate::amd::vector::kernel::Write::write($body, $results, $lane);
        }
    }};
}

/// A [`Kernel`] from an expression for one lane, which may name the inputs and the lane.
macro_rules! lanes {
    (|$($name:ident: $ty:ty),*| $body:expr) => { lanes!(inputs, lane, |$($name: $ty),*| $body) };
    ($inputs:ident, |$($name:ident: $ty:ty),*| $body:expr) => { lanes!($inputs, lane, |$($name: $ty),*| $body) };
    ($inputs:ident, $lane:ident, |$($name:ident: $ty:ty),*| $body:expr) => {
        |$inputs, results| {
            $crate::amd::vector::kernel::vectorised(#[inline(always)] || each_lane!($inputs, results, $lane, |$($name: $ty),*| $body))
        }
    };
}

/// Runs `work`, which must be `#[inline(always)]`, with the processor's wide vectors and fused multiply-add if it has them.
#[inline(always)]
pub fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("fma") && is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "fma,avx2")]
        fn run<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the features were just detected. Without them a multiply-add is a call in each lane, and a shift is no vector operation.
        #[allow(unsafe_code)]
        return unsafe { run(work) };
    }
    work()
}
