//! The vector unit's lane-by-lane instructions, and the scalar unit's floats.
//!
//! An instruction has one part, or two if it is packed or dual. Each part stages its sources (DPP, selects, float
//! modifiers), runs a [`kernel`] over all lanes, and applies the output modifiers. Narrow sources are staged as 32-bit
//! numbers, so one kernel serves both sizes. Results are written once every part has run.

#[macro_use]
mod kernel;

mod compare;
mod convert;
mod decode;
mod integer;
mod narrow;
mod real;

use smallvec::SmallVec;

use self::kernel::{Inputs, Kernel, MOST_SOURCES};
pub use self::kernel::{Results, vectorised};
pub use self::narrow::{Tiny, widen_half};
use super::cross_lane::Permutation;
use super::registers::{EXEC, Registers, STAGING, Uniform, VARIATIONS, gather, spread, vary};
use super::wave::{Mode, Wave};
use super::{Machine, Trap};
use crate::bits::{lanes_of, low_bits};
use crate::float::{Format, Rounding};
use crate::memory::Word;

pub struct VectorAlu {
    parts: SmallVec<[Part; 1]>,
    /// Where DPP fetches the first operand from.
    permutation: Option<Box<Permutation>>,
    /// It works on scalar registers, whatever `exec` is.
    is_scalar: bool,
}

#[derive(Clone)]
struct Part {
    kernel: Kernel,
    sources: SmallVec<[Source; 3]>,
    result: Option<Destination>,
    /// Where a carry or a comparison goes.
    mask: Option<u8>,
    writes_exec: bool,
    /// The format whose rounding mode applies.
    rounds_as: Format,
    /// In the place of the mode's.
    rounding: Option<Rounding>,
    /// The output modifier.
    factor: f32,
    clamps: bool,
    /// Neither its sources nor its result have modifiers or are narrow floats.
    is_plain: bool,
    /// Means what the kernel wants it to.
    parameter: u32,
}

#[derive(Clone, Copy)]
enum Origin {
    Vector(u16),
    /// A vector, through DPP.
    Permuted(u16),
    Uniform(Uniform),
    /// Each lane gets all ones or zero.
    Mask(u8),
}

/// Some bits of a dword.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Field {
    shift: u8,
    width: u8,
    is_signed: bool,
}

impl Field {
    const WHOLE: Self = Self { shift: 0, width: 32, is_signed: false };

    #[inline(always)]
    fn extract(self, bits: u32) -> u32 {
        let (top, unused) = (bits << (32 - self.shift - self.width), 32 - self.width);
        if self.is_signed { (top as i32 >> unused) as u32 } else { top >> unused }
    }
}

#[derive(Clone, Copy)]
struct Source {
    origin: Origin,
    dwords: u8,
    field: Field,
    /// `abs` and `neg`, on the top dword.
    keep: u32,
    flip: u32,
    /// Halves are staged as singles.
    format: Option<Format>,
    /// Subnormals pass in every mode.
    is_exact: bool,
}

#[derive(Clone, Copy)]
struct Destination {
    first: u16,
    dwords: u8,
    field: Field,
    /// Whether the bits outside the field stay as they are.
    preserves: bool,
    format: Option<Format>,
    is_exact: bool,
}

impl VectorAlu {
    #[inline(always)]
    pub fn run(&self, wave: &mut Wave, machine: &mut Machine<'_>) -> Result<(), Trap> {
        let exec = if self.is_scalar { 1 } else { wave.exec(machine.checks)? };
        let (enabled, fetched) = match &self.permutation {
            Some(permutation) => permutation.lanes(exec),
            None => (exec, 0),
        };
        let Wave { registers, mode, .. } = wave;
        let keeps_subnormals = mode.keeps_subnormals();
        for (part, results) in self.parts.iter().zip(machine.results.iter_mut()) {
            let mut places = [[STAGING; 2]; MOST_SOURCES];
            for (index, (source, place)) in part.sources.iter().zip(&mut places).enumerate() {
                let first = match source.origin {
                    Origin::Vector(first) if part.is_plain && keeps_subnormals => first.into(),
                    origin => {
                        let lanes = if matches!(origin, Origin::Permuted(_)) { fetched } else { enabled };
                        source.stage(STAGING + 2 * index, registers, *mode, self.permutation.as_deref(), lanes)
                    }
                };
                *place = [first, first + usize::from(source.dwords) - 1];
            }
            let (mut sources, mut tainted) = ([[&registers[STAGING].bits; 2]; MOST_SOURCES], 0);
            for (planes, &[low, high]) in sources.iter_mut().zip(&places).take(part.sources.len()) {
                let (low, high) = (&registers[low], &registers[high]);
                (*planes, tainted) = ([&low.bits, &high.bits], tainted | low.tainted | high.tainted);
            }
            let inputs = Inputs {
                sources,
                lanes: 64 - enabled.leading_zeros() as usize,
                mode: *mode,
                rounding: part.rounding.unwrap_or(mode.rounding(part.rounds_as)),
                parameter: part.parameter,
            };
            if part.is_plain && keeps_subnormals {
                (part.kernel)(&inputs, results)
            } else {
                part.compute(&inputs, results)
            }
            results.iter_mut().for_each(|result| result.tainted = 0);
            if tainted & enabled != 0 {
                part.find_undefined(&inputs, &places, tainted & enabled, registers, results);
            }
        }
        for (part, results) in self.parts.iter().zip(machine.results.iter_mut()) {
            part.commit(results, enabled, registers, self.is_scalar);
        }
        Ok(())
    }
}

impl Source {
    /// Gives the first register that holds the value: the source itself if nothing changes it, or else `staging`.
    /// Only `lanes` matter.
    #[inline(always)]
    fn stage(
        &self,
        staging: usize,
        registers: &mut Registers,
        mode: Mode,
        dpp: Option<&Permutation>,
        lanes: u64,
    ) -> usize {
        let flushes =
            self.format.is_some_and(|format| !self.is_exact && format != Format::BF16 && mode.flushes_inputs(format));
        let is_changed = flushes || !self.is_plain();
        let dwords = usize::from(self.dwords);
        match self.origin {
            Origin::Vector(first) if !is_changed => return first.into(),
            Origin::Vector(first) => {
                for dword in 0..dwords {
                    registers.stage(staging + dword, usize::from(first) + dword, lanes);
                }
            }
            Origin::Permuted(first) => {
                for (dword, permutation) in (0..dwords).filter_map(|dword| Some((dword, dpp?))) {
                    permutation.fetch(registers, staging + dword, usize::from(first) + dword, lanes);
                }
            }
            Origin::Uniform(uniform) => {
                let word = registers.uniform(uniform);
                for dword in 0..dwords {
                    let (vector, undefined) =
                        (&mut registers[staging + dword], (word.undefined >> (32 * dword)) as u32);
                    (vector.bits, vector.tainted) = ([(word.bits >> (32 * dword)) as u32; 64], 0);
                    if undefined != 0 {
                        (vector.undefined, vector.tainted) = ([undefined; 64], u64::MAX);
                    }
                }
            }
            Origin::Mask(first) => {
                let (mask, vector) = (registers.mask(first.into()), &mut registers[staging]);
                (vector.bits, vector.tainted) = (spread(mask.bits), mask.undefined);
                if mask.undefined != 0 {
                    vector.undefined = [u32::MAX; 64];
                }
            }
        }
        if is_changed {
            self.modify(staging, registers, flushes);
        }
        staging
    }

    #[inline]
    fn is_plain(&self) -> bool {
        self.field.width == 32 && self.keep == u32::MAX && self.flip == 0 && !self.is_narrow_float()
    }

    #[inline]
    fn is_narrow_float(&self) -> bool {
        self.format.is_some_and(|format| format.width() == 16)
    }

    #[inline(always)]
    fn modify(&self, staging: usize, registers: &mut Registers, flushes: bool) {
        let Self { field, keep, flip, .. } = *self;
        let top = &mut registers[staging + usize::from(self.dwords) - 1];
        top.bits.iter_mut().for_each(|bits| *bits = field.extract(*bits) & keep ^ flip);
        for lane in lanes_of(top.tainted) {
            let undefined = field.extract(top.undefined[lane]) & keep;
            top.undefined[lane] = if self.is_narrow_float() && undefined as u16 != 0 { u32::MAX } else { undefined };
            top.tainted &= !(u64::from(undefined == 0) << lane);
        }
        match self.format {
            Some(Format::F64) if flushes => {
                for lane in 0..64 {
                    let word = registers.lane(staging, 2, lane);
                    registers.set_lane(staging, 2, lane, Word { bits: Format::F64.flush(word.bits), ..word });
                }
            }
            Some(format) => narrow::widen(&mut top.bits, format, flushes),
            None => {}
        }
    }
}

impl Part {
    #[inline(always)]
    fn compute(&self, inputs: &Inputs<'_>, results: &mut Results) {
        (self.kernel)(inputs, results);
        let Some(Destination { format: Some(format), is_exact, .. }) = self.result else { return };
        let flushes = format != Format::BF16 && inputs.mode.flushes_results(format);
        if self.clamps || self.factor != 1.0 {
            self.apply_output_modifiers(format, flushes, inputs.mode, results);
        }
        if format.width() == 16 || flushes && !is_exact {
            narrow::finish(results, format, flushes && !is_exact, inputs);
        }
    }

    fn apply_output_modifiers(&self, format: Format, flushes: bool, mode: Mode, results: &mut Results) {
        // The hardware ignores the factor where it could not be exact.
        let factor = if flushes && !mode.is_ieee() { f64::from(self.factor) } else { 1.0 };
        let staged = if format == Format::F64 { format } else { Format::F32 };
        let [low, high, _] = results;
        for (low, high) in low.bits.iter_mut().zip(&mut high.bits) {
            let value = staged.decode(u64::from(*high) << 32 | u64::from(*low));
            let value = match if factor == 1.0 { value } else { value * factor + 0.0 } {
                value if !self.clamps || value.is_nan() && !mode.clamps_nan_to_zero() => value,
                value if value > 0.0 => value.min(1.0),
                _ => 0.0,
            };
            let bits = staged.encode(value, Rounding::NearestEven);
            (*low, *high) = (bits as u32, (bits >> 32) as u32);
        }
    }

    /// Marks the bits of the results that change when undefined bits of the sources do.
    #[cold]
    fn find_undefined(
        &self,
        inputs: &Inputs<'_>,
        places: &[[usize; 2]; MOST_SOURCES],
        lanes: u64,
        registers: &Registers,
        results: &mut Results,
    ) {
        let mut planes = inputs.sources.map(|planes| planes.map(|plane| *plane));
        let mut other = Results::default();
        results.iter_mut().for_each(|result| result.undefined.fill(0));
        let used = [self.result.is_some(), self.result.is_some_and(|result| result.dwords == 2), true];
        for variation in 0..VARIATIONS {
            for (index, dword) in (0..self.sources.len()).flat_map(|index| [(index, 0), (index, 1)]) {
                let source = &registers[places[index][dword]];
                let neighbour = inputs.sources[(index ^ 1).min(self.sources.len() - 1)][dword];
                for lane in lanes_of(source.tainted & lanes) {
                    planes[index][dword][lane] = vary(source.get(lane), neighbour[lane].into(), variation) as u32;
                }
            }
            self.compute(&Inputs { sources: planes.each_ref().map(<[_; 2]>::each_ref), ..*inputs }, &mut other);
            for (index, (result, other)) in results.iter_mut().zip(&other).enumerate().filter(|(index, _)| used[*index])
            {
                let is_meaningful = index < 2 || self.mask.is_some() || self.writes_exec;
                for lane in lanes_of(lanes).filter(|&lane| is_meaningful && result.bits[lane] != other.bits[lane]) {
                    result.undefined[lane] |= result.bits[lane] ^ other.bits[lane];
                    result.tainted |= 1 << lane;
                }
            }
        }
    }

    #[inline(always)]
    fn commit(&self, results: &mut Results, lanes: u64, registers: &mut Registers, is_scalar: bool) {
        if let Some(Destination { first, dwords, field, preserves, .. }) = self.result {
            let first = usize::from(first);
            if is_scalar {
                let (old, mask) = (registers.scalar(first, 1), low_bits(field.width.into()) << field.shift);
                let new = results[0].get(0).rearranged(|bits| bits << field.shift & mask);
                registers.set_scalar(first, 1, new | old.rearranged(|bits| if preserves { bits & !mask } else { 0 }));
            } else if field.width == 32 {
                for (dword, result) in results[..dwords.into()].iter().enumerate() {
                    registers[first + dword].merge(result, lanes);
                }
            } else {
                let (old, new) = (&mut registers[first], &mut results[0]);
                let kept = if preserves { !((low_bits(field.width.into()) as u32) << field.shift) } else { 0 };
                let insert = |new: u32, old: u32| Field { shift: 0, ..field }.extract(new) << field.shift | old & kept;
                for lane in lanes_of((new.tainted | if preserves { old.tainted } else { 0 }) & lanes) {
                    new.undefined[lane] = insert(new.get(lane).undefined as u32, old.get(lane).undefined as u32);
                    new.tainted = new.tainted & !(1 << lane) | u64::from(new.undefined[lane] != 0) << lane;
                }
                new.bits.iter_mut().zip(&old.bits).for_each(|(new, old)| *new = insert(*new, *old));
                old.merge(new, lanes);
            }
        }
        if self.mask.is_some() || self.writes_exec {
            let mask = Word { bits: gather(&results[2].bits) & lanes, undefined: results[2].tainted };
            let dwords = if is_scalar { 1 } else { (registers.lanes / 32) as u8 };
            for first in self.mask.map(usize::from).into_iter().chain(self.writes_exec.then_some(EXEC)) {
                registers.set_scalar(first, dwords, mask);
            }
        }
    }
}
