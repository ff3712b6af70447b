//! Scalar loads.

use madcap_amd_isa::{Generation, Inst, Slot, Target};

use super::address::{Resource, defined};
use super::decode::element;
use crate::amd::registers::{self, Uniform};
use crate::amd::step::Step;
use crate::amd::waits::Queue;
use crate::amd::wave::Wave;
use crate::amd::{Machine, Trap};
use crate::bits::sign_extend;
use crate::fault::Fault;
use crate::memory::{Access, Action, Space, Word};

/// Compilers widen scalar loads, which is safe as long as they stay within a cache line.
const CACHE_LINE: u64 = 64;

pub struct ScalarAccess {
    result: Option<usize>,
    base: usize,
    is_buffer: bool,
    scalar_offset: Uniform,
    offset: i64,
    size: u8,
    is_signed: bool,
}

impl ScalarAccess {
    pub fn decode(inst: &Inst, target: &Target) -> Option<Self> {
        let name = inst.op().name();
        let is_buffer = name.starts_with("s_buffer_load");
        let (size, is_signed) = element(name).filter(|_| is_buffer || name.starts_with("s_load"))?;
        Some(Self {
            result: registers::number(inst[Slot::DST]),
            base: registers::number(inst[Slot::BASE])?,
            is_buffer,
            scalar_offset: Uniform::of(inst[Slot::SOFFSET], 1),
            offset: i64::from(inst.immediate) * if target.generation < Generation::Gfx8 { 4 } else { 1 },
            size,
            is_signed,
        })
    }

    pub fn run(&self, step: &Step, wave: &mut Wave, machine: &mut Machine<'_>) -> Result<(), Trap> {
        let registers = &mut wave.registers;
        let offset = defined(self.scalar_offset, registers, machine.checks)?.wrapping_add_signed(self.offset);
        let (base, room) = if self.is_buffer {
            let resource = Resource::read(self.base, registers, machine)?;
            (resource.base(), (resource.records() * resource.stride().max(1)).saturating_sub(offset))
        } else {
            (defined(Uniform::register(self.base, 2), registers, machine.checks)?, u64::MAX)
        };
        let (address, unit) = (base.wrapping_add(offset), self.size.min(4));
        let access = Access {
            action: Action::Load,
            size: self.size.into(),
            alignment: if machine.checks.alignment { unit.into() } else { 1 },
        };
        // The hardware drops the low bits of the base before it adds the offset.
        if machine.checks.alignment && unit == 4 && !base.is_multiple_of(4) {
            return Err(Fault::new(format!("misaligned {access}: its base {base:#x} is not a multiple of 4")).into());
        }
        let mut words = [Word::default(); 16];
        let count = u64::from(self.size / unit).min(room.div_ceil(4)) as usize;
        read(&mut machine.global, address, access, &mut words[..count])?;
        for (register, word) in
            self.result.into_iter().flat_map(|first| first..).zip(&words[..usize::from(self.size / unit)])
        {
            let extend = |bits| if self.is_signed { sign_extend(bits, 8 * u32::from(unit)) as u64 } else { bits };
            registers.set_scalar(register, 1, word.rearranged(extend));
        }
        wave.waits.issue(Queue::Scalar, step, u64::MAX, wave.pc);
        Ok(())
    }
}

/// What a widened load reads beyond the end of its object is undefined.
fn read(global: &mut Space, address: u64, access: Access, words: &mut [Word]) -> Result<(), Fault> {
    let unit = access.size.min(4) as usize;
    let size = (unit * words.len()) as u64;
    let fault = match global.locate(address, Access { size, ..access }) {
        _ if size == 0 => return Ok(()),
        Ok(place) => {
            words.iter_mut().enumerate().for_each(|(index, word)| *word = place.read(unit * index, unit));
            return Ok(());
        }
        Err(fault) => fault,
    };
    let line = address.wrapping_add(size - 1) & !(CACHE_LINE - 1);
    let Some(within) =
        global.remaining(address).filter(|&within| address + within > line && address.is_multiple_of(access.alignment))
    else {
        return Err(fault);
    };
    let place = global.locate(address, Access { size: within, ..access })?;
    for (index, word) in words.iter_mut().enumerate() {
        let byte = |at: usize| {
            if (at as u64) < within { place.read(at, 1) } else { Word::UNDEFINED.rearranged(|bits| bits & 0xFF) }
        };
        *word = (0..unit)
            .fold(Word::default(), |word, at| word | byte(unit * index + at).rearranged(|bits| bits << (8 * at)));
    }
    Ok(())
}
