//! Float arithmetic. An approximate instruction gives the correctly rounded result, and nothing is contracted.

use super::{Decoder, Problem, Result, WHOLE};
use crate::float::{Arithmetic, Format, Rounding, maximum_number, minimum_number};
use crate::ptx::program::Flow;
use crate::ptx::types::Type;

/// What happens to a result after rounding.
#[derive(Clone, Copy)]
pub(super) struct Finish {
    pub format: Format,
    pub saturates: bool,
    pub rectifies: bool,
}

impl Finish {
    #[inline]
    pub fn apply(self, bits: u64) -> u64 {
        let format = self.format;
        match () {
            () if format.is_nan(bits) && self.saturates => 0,
            () if format.is_nan(bits) && format != Format::F64 => format.sign_bit() - 1,
            () if bits & format.sign_bit() != 0 && (self.saturates || self.rectifies) => 0,
            () if self.saturates => bits.min(format.one()),
            () => bits,
        }
    }
}

impl Decoder<'_, '_> {
    pub(super) fn arithmetic(&mut self, format: Format) -> Arithmetic {
        let (rounding, flushes) = (self.modifier(Rounding::named).unwrap_or(Rounding::NearestEven), self.flag("ftz"));
        Arithmetic { format, rounding, flushes_inputs: flushes, flushes_results: flushes }
    }

    pub(super) fn finish(&mut self, format: Format) -> Finish {
        Finish { format, saturates: self.flag("sat"), rectifies: self.flag("relu") }
    }

    pub(super) fn float(&mut self, name: &str) -> Result {
        let ty = self.ty()?;
        let format = ty.format().filter(|format| format.width() == ty.width).ok_or(Problem::NotEmulated)?;
        let (mode, finish) = (self.arithmetic(format), self.finish(format));
        if let Some(narrow) = self.modifier(Type::named) {
            return self.mixed_precision(name, narrow, mode, finish);
        }
        let is_approximate = self.flag("approx");
        let sign = format.sign_bit();
        let flushed = move |bits| if mode.flushes_inputs { format.flush(bits) } else { bits };
        let function: fn(f64) -> f64 = match name {
            // Most of a kernel's time goes here.
            "add" | "sub" | "mul" | "fma" if ty == Type::F32 && is_plain(mode, finish) => {
                return self.plain_single(name);
            }
            "add" => return self.apply_each(ty, WHOLE, move |[a, b]| finish.apply(mode.add(a, b))),
            "sub" => return self.apply_each(ty, WHOLE, move |[a, b]| finish.apply(mode.sub(a, b))),
            "mul" => return self.apply_each(ty, WHOLE, move |[a, b]| finish.apply(mode.mul(a, b))),
            "fma" | "mad" => return self.apply_each(ty, WHOLE, move |[a, b, c]| finish.apply(mode.fma(a, b, c))),
            "div" => {
                self.flag("full");
                // The fast form multiplies by a reciprocal, which is zero for a huge divisor.
                let huge = if is_approximate { format.encode(2f64.powi(126), mode.rounding) } else { u64::MAX };
                return self.apply_each(ty, WHOLE, move |[a, b]| {
                    match format.magnitude(b) > huge && !format.is_nan(b) {
                        true => finish.apply(mode.mul(a, b & sign)),
                        false => finish.apply(mode.div(a, b)),
                    }
                });
            }
            "rcp" if !is_approximate => {
                return self.apply_each(ty, WHOLE, move |[a]| finish.apply(mode.div(format.one(), a)));
            }
            "sqrt" => return self.apply_each(ty, WHOLE, move |[a]| finish.apply(mode.sqrt(a))),
            "abs" => return self.apply_each(ty, Flow::Exact, move |[a]| flushed(a) & !sign),
            "neg" => return self.apply_each(ty, Flow::Exact, move |[a]| flushed(a) ^ sign),
            "copysign" => return self.apply_each(ty, Flow::Exact, move |[a, b]| a & sign | b & !sign),
            "min" => return self.extreme(ty, mode, finish, minimum_number),
            "max" => return self.extreme(ty, mode, finish, maximum_number),
            "rcp" => f64::recip,
            "rsqrt" => |value| value.sqrt().recip(),
            "sin" => f64::sin,
            "cos" => f64::cos,
            "lg2" => f64::log2,
            "ex2" => f64::exp2,
            "tanh" => f64::tanh,
            _ => return Err(Problem::NotEmulated),
        };
        // The fast forms for doubles use only the upper word.
        let kept = if format == Format::F64 && mode.flushes_inputs { u64::MAX << 32 } else { u64::MAX };
        self.apply_each(ty, WHOLE, move |[a]| finish.apply(mode.result(function(mode.input(a & kept)))) & kept)
    }

    fn plain_single(&mut self, name: &str) -> Result {
        fn single<const N: usize>(function: impl Fn([f32; N]) -> f32) -> impl Fn([u64; N]) -> u64 {
            move |operands| match function(operands.map(|bits| f32::from_bits(bits as u32))) {
                result if result.is_nan() => 0x7FFF_FFFF,
                result => result.to_bits().into(),
            }
        }
        const F32: Type = Type::F32;
        match name {
            "add" => self.apply(F32, [F32; 2], WHOLE, single(|[a, b]| a + b)),
            "sub" => self.apply(F32, [F32; 2], WHOLE, single(|[a, b]| a - b)),
            "mul" => self.apply(F32, [F32; 2], WHOLE, single(|[a, b]| a * b)),
            _ => self.apply(F32, [F32; 3], WHOLE, single(|[a, b, c]| a.mul_add(b, c))),
        }
    }

    fn extreme(&mut self, ty: Type, mode: Arithmetic, finish: Finish, choose: fn(f64, f64) -> f64) -> Result {
        let (keeps_nan, xors_signs, sign) = (self.flag("NaN"), self.flag("xorsign"), mode.format.sign_bit());
        let kept = if self.flag("abs") { !sign } else { u64::MAX };
        let pair = move |a: u64, b: u64| {
            let (x, y) = (mode.input(a & kept), mode.input(b & kept));
            let result = mode.result(if keeps_nan && (x.is_nan() || y.is_nan()) { f64::NAN } else { choose(x, y) });
            finish.apply(if xors_signs { result | (a ^ b) & sign } else { result })
        };
        match self.operands.len() {
            4 => self.apply_each(ty, WHOLE, move |[a, b, c]| pair(pair(a, b), c)),
            _ => self.apply_each(ty, WHOLE, move |[a, b]| pair(a, b)),
        }
    }

    fn mixed_precision(&mut self, name: &str, narrow: Type, mode: Arithmetic, finish: Finish) -> Result {
        let format = narrow.format().filter(|_| mode.format == Format::F32).ok_or(Problem::NotEmulated)?;
        let sum = move |a: f64, c: f64| finish.apply(mode.sum(a, c));
        match name {
            "add" => {
                self.apply(Type::F32, [narrow, Type::F32], WHOLE, move |[a, c]| sum(format.decode(a), mode.input(c)))
            }
            "sub" => {
                self.apply(Type::F32, [narrow, Type::F32], WHOLE, move |[a, c]| sum(format.decode(a), -mode.input(c)))
            }
            "fma" => self.apply(Type::F32, [narrow, narrow, Type::F32], WHOLE, move |[a, b, c]| {
                sum(format.decode(a) * format.decode(b), mode.input(c))
            }),
            _ => Err(Problem::NotEmulated),
        }
    }
}

fn is_plain(mode: Arithmetic, finish: Finish) -> bool {
    mode.rounding == Rounding::NearestEven && !mode.flushes_inputs && !finish.saturates && !finish.rectifies
}
