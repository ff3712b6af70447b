//! The video instructions: arithmetic on bytes and halves, one at a time or packed in their natural order.

use super::{Decoder, Problem, Result, WHOLE};
use crate::bits::{element, low_bits};
use crate::ptx::syntax::Operand;
use crate::ptx::types::Type;

type Arithmetic = fn(i128, i128) -> i128;

const SECOND_OPERATIONS: &[(&str, Arithmetic)] = &[("add", |a, b| a + b), ("min", i128::min), ("max", i128::max)];

/// Splits `r.b2` into the register, and the width and index of its part.
fn part<'a>(operand: &Operand<'a>) -> Result<(Operand<'a>, u32, u32)> {
    let (name, selector) = match *operand {
        Operand::Name(name) => name.split_once('.').unwrap_or((name, "")),
        Operand::Literal(literal) => return Ok((Operand::Literal(literal), 32, 0)),
        _ => return Err(Problem::NotEmulated),
    };
    match *selector.as_bytes() {
        [] => Ok((Operand::Name(name), 32, 0)),
        [b'h', index @ b'0'..=b'1'] => Ok((Operand::Name(name), 16, (index - b'0').into())),
        [b'b', index @ b'0'..=b'3'] => Ok((Operand::Name(name), 8, (index - b'0').into())),
        _ => Err(Problem::NotEmulated),
    }
}

impl Decoder<'_, '_> {
    pub(super) fn video(&mut self, name: &str) -> Result {
        let count = name.strip_suffix('2').map(|_| 2).or(name.strip_suffix('4').map(|_| 4)).unwrap_or(1);
        let operation: Arithmetic =
            match name.trim_end_matches(['2', '4']) {
                "vadd" => |a, b| a + b,
                "vsub" => |a, b| a - b,
                "vabsdiff" => |a, b| (a - b).abs(),
                "vavrg" => |a, b| (a + b + i128::from(a + b >= 0)) >> 1,
                "vmin" => i128::min,
                "vmax" => i128::max,
                "vshl" => self
                    .required::<Arithmetic>(&[("clamp", |a, b| a << b.clamp(0, 32)), ("wrap", |a, b| a << (b & 31))])?,
                "vshr" => self
                    .required::<Arithmetic>(&[("clamp", |a, b| a >> b.clamp(0, 32)), ("wrap", |a, b| a >> (b & 31))])?,
                _ => return Err(Problem::NotEmulated),
            };
        let types = [self.scalar_type()?, self.scalar_type()?, self.scalar_type()?];
        let (saturates, second) = (self.flag("sat"), self.choice(SECOND_OPERATIONS));
        let parts = [part(self.operand()?)?, part(self.operand()?)?, part(self.operand()?)?];
        if count > 1 && parts.iter().any(|(_, width, _)| *width != 32) {
            return Err(Problem::NotEmulated);
        }
        let to = self.destination_from(&parts[0].0, Type::B32)?;
        let [a, b] = [self.source_from(&parts[1].0, Type::B32)?, self.source_from(&parts[2].0, Type::B32)?];
        let c = self.optional_source(Type::B32)?.unwrap_or(self.constant(0));
        let [result, left, right] =
            [0, 1, 2].map(|index| (Type { width: parts[index].1 / count, ..types[index] }, parts[index].2));
        self.compute(to, [a, b, c], WHOLE, move |[a, b, c]| {
            (0..count).fold(c, |merged, lane| {
                let read = |word, (ty, index): (Type, u32)| ty.integer(element(word, index + lane, ty.width));
                let (value, (ty, index)) = (operation(read(a, left), read(b, right)), result);
                let value = if saturates { ty.integer(ty.saturate(value)) } else { value };
                let shift = (index + lane) * ty.width;
                match second {
                    Some(second) => second(value, types[0].integer(merged)) as u64,
                    None => merged & !(low_bits(ty.width) << shift) | (value as u64 & low_bits(ty.width)) << shift,
                }
            })
        });
        Ok(())
    }
}
