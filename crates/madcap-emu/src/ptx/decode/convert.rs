//! `cvt`.

use super::{Decoder, Problem, Result, WHOLE};
use crate::bits::{element, low_bits};
use crate::float::{Arithmetic, Format, Rounding};
use crate::ptx::program::Flow;
use crate::ptx::types::Type;

impl Decoder<'_, '_> {
    pub(super) fn convert(&mut self) -> Result {
        if self.flag("pack") {
            return self.saturate_and_pack();
        }
        let (to, from) = (self.ty()?, self.ty()?);
        let integral = self.modifier(|name| Rounding::named(name.strip_suffix('i')?));
        let whole = Flow::Whole(from.total_width());
        // `.ftz` touches only what is single precision.
        let flushes = self.flag("ftz");
        let input = from
            .format()
            .map(|format| Arithmetic { flushes_inputs: flushes && format == Format::F32, ..Arithmetic::ieee(format) });
        let Some(format) = to.format() else {
            return match (input, self.flag("sat")) {
                (None, false) => self.convert_with(to, from, Flow::Exact, move |a| to.extend(from.extend(a))),
                (None, true) => self.convert_with(to, from, whole, move |a| to.saturate(from.integer(a))),
                (Some(input), _) => {
                    let rounding = integral.ok_or(Problem::NotEmulated)?;
                    let nan = if from.width == 64 || to.width == 64 { to.extend(1 << (to.width - 1)) } else { 0 };
                    self.convert_with(to, from, whole, move |a| match rounding.to_integral(input.input(a)) {
                        value if value.is_nan() => nan,
                        value => to.saturate(value as i128),
                    })
                }
            };
        };
        let mode = Arithmetic { flushes_results: flushes && format == Format::F32, ..self.arithmetic(format) };
        let (finish, stays_finite) = (self.finish(format), self.flag("satfinite"));
        let Some(input) = input else {
            return self.convert_with(to, from, whole, move |a| {
                finish.apply(format.encode_integer(from.integer(a).unsigned_abs(), from.integer(a) < 0, mode.rounding))
            });
        };
        let largest = if stays_finite { format.decode(format.largest()) } else { f64::INFINITY };
        let padding = if format == Format::TF32 { 13 } else { 0 };
        self.convert_with(to, from, whole, move |a| {
            let value = input.input(a);
            // A format with no NaN takes its largest value, which has the same bits.
            if value.is_nan() && !format.is_nan(format.quiet_nan()) {
                return format.largest();
            }
            let value = integral.map_or(value, |rounding| rounding.to_integral(value));
            finish.apply(mode.result(value.clamp(-largest, largest))) << padding
        })
    }

    fn convert_with(&mut self, to: Type, from: Type, flow: Flow, convert: impl Fn(u64) -> u64 + 'static) -> Result {
        let (result, first) = (self.operand()?, self.operand()?);
        let (result, first) = (self.destination_of_width(result, to, true)?, self.source_of_width(first, from, true)?);
        let width = to.width;
        let pack = move |high: u64, low: u64| (high & low_bits(width)) << width | low & low_bits(width);
        match (to.count, from.count) {
            (1, 1) => self.compute(result, [first], flow, move |[a]| convert(a)),
            (2, 1) => {
                let second = self.source(from)?;
                self.compute(result, [first, second], Flow::Exact, move |[a, b]| pack(convert(a), convert(b)));
            }
            (2, 2) => self.compute(result, [first], Flow::Exact, move |[a]| {
                pack(convert(element(a, 1, from.width)), convert(element(a, 0, from.width)))
            }),
            _ => return Err(Problem::NotEmulated),
        }
        Ok(())
    }

    fn saturate_and_pack(&mut self) -> Result {
        self.ignore(&["sat", "b32"]);
        let (to, from) = (self.scalar_type()?, self.scalar_type()?);
        if to.width > 16 {
            return Err(Problem::NotEmulated);
        }
        let piece = move |bits| to.saturate(from.integer(bits)) & low_bits(to.width);
        let pack = move |a, b, rest: u64| (rest << to.width | piece(a)) << to.width | piece(b);
        match to.width {
            16 => self.apply(Type::B32, [from; 2], WHOLE, move |[a, b]| pack(a, b, 0)),
            _ => self.apply(Type::B32, [from; 3], Flow::Exact, move |[a, b, c]| pack(a, b, c)),
        }
    }
}
