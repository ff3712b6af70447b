//! Moving one piece between registers and memory, with the checks on its bounds and alignment.

use madcap_amd_isa::{Feature, Generation};

use super::address::{Region, Route};
use super::atomic::Operands;
use super::{Half, Operation, Piece};
use crate::amd::registers::Registers;
use crate::amd::vector::vectorised;
use crate::amd::wave::Wave;
use crate::amd::{Machine, Trap};
use crate::bits::{lanes_of, low_bits, sign_extend};
use crate::fault::Fault;
use crate::memory::{Access, Action, Place, Word, read_le};

/// Memory that has been checked, in units of up to four bytes.
pub trait Cells {
    fn get(&self, lane: usize, offset: usize, size: usize) -> Word;
    fn put(&mut self, lane: usize, offset: usize, size: usize, word: Word);
}

impl Cells for Place<'_> {
    #[inline(always)]
    fn get(&self, _: usize, offset: usize, size: usize) -> Word {
        self.read(offset, size)
    }

    #[inline(always)]
    fn put(&mut self, _: usize, offset: usize, size: usize, word: Word) {
        self.write(offset, size, word);
    }
}

/// What lies beyond the range of a buffer resource.
struct Nowhere;

impl Cells for Nowhere {
    fn get(&self, _: usize, _: usize, _: usize) -> Word {
        Word::default()
    }

    fn put(&mut self, _: usize, _: usize, _: usize, _: Word) {}
}

impl Piece {
    pub fn run(self, route: &Route, wave: &mut Wave, machine: &mut Machine<'_>) -> Result<(), Trap> {
        for region in [Region::Global, Region::Lds, Region::Scratch] {
            if route.lanes[region as usize] != 0 {
                self.run_in(region, route.lanes[region as usize], route, wave, machine)?;
            }
        }
        for lane in lanes_of(route.clipped) {
            for dword in 0..self.size.div_ceil(4) {
                let is_whole = self.size <= 4 || matches!(self.operation, Operation::Atomic { .. });
                let (offset, register) = (4 * u32::from(dword), self.register + usize::from(dword));
                let piece = if is_whole { self } else { Self { offset, size: 4, register, ..self } };
                if !is_whole && dword < route.dwords_in_range[lane] {
                    piece.run_in(Region::Global, 1 << lane, route, wave, machine)?;
                } else {
                    piece.transfer(&mut Nowhere, 1 << lane, |_| 0, &mut wave.registers);
                }
            }
        }
        Ok(())
    }

    fn run_in(
        self,
        region: Region,
        lanes: u64,
        route: &Route,
        wave: &mut Wave,
        machine: &mut Machine<'_>,
    ) -> Result<(), Trap> {
        self.check_data(region, lanes, &wave.registers, machine)?;
        let access = self.access(region, machine);
        let wrap = if region == Region::Global { u64::MAX } else { low_bits(32) };
        let (addresses, offset) = (&route.addresses, u64::from(self.offset));
        let address = move |lane: usize| addresses[lane].wrapping_add(offset) & wrap;
        let (least, most, any_bits) = vectorised(
            #[inline(always)]
            || {
                let (mut least, mut most, mut any_bits) = (u64::MAX, 0, 0);
                for_lanes(lanes, |lane| {
                    let at = address(lane);
                    (least, most, any_bits) = (at.min(least), at.max(most), any_bits | at);
                });
                (least, most, any_bits)
            },
        );
        let is_aligned = any_bits & (access.alignment - 1) == 0;
        let space = match region {
            Region::Global => &mut machine.global,
            Region::Lds => &mut machine.lds,
            Region::Scratch => {
                if !is_aligned || most + access.size > wave.scratch.bytes.into() || access.action == Action::Atomic {
                    lanes_of(lanes).try_for_each(|lane| {
                        check_scratch(address(lane), access, wave.scratch.bytes).map_err(|fault| Trap { fault, lane })
                    })?;
                }
                if least != most || !self.spill(least as usize, lanes, wave) {
                    self.transfer(&mut wave.scratch, lanes, |lane| address(lane) as usize, &mut wave.registers);
                }
                return Ok(());
            }
        };
        // Lanes nearly always stay within one object, and then one check serves them all.
        let span = Access { size: (most - least).saturating_add(access.size), alignment: 1, ..access };
        if is_aligned && let Ok(mut place) = space.locate(least, span) {
            let offset = move |lane| (address(lane) - least) as usize;
            if !place.plain_bytes().is_some_and(|bytes| {
                vectorised(
                    #[inline(always)]
                    || self.transfer_dwords(bytes, lanes, offset, &mut wave.registers),
                )
            }) {
                self.transfer(&mut place, lanes, offset, &mut wave.registers);
            }
            return Ok(());
        }
        for lane in lanes_of(lanes) {
            let mut place = space.locate(address(lane), access).map_err(|fault| Trap { fault, lane })?;
            self.transfer(&mut place, 1 << lane, |_| 0, &mut wave.registers);
        }
        Ok(())
    }

    /// The alignment is what the GPU needs in the mode that the runtime sets.
    fn access(self, region: Region, machine: &Machine<'_>) -> Access {
        let (target, size) = (&machine.target, u64::from(self.size));
        let natural = size.next_power_of_two();
        let has_lds_fault = || {
            target.generation == Generation::Gfx10 && !target.has(Feature::Gfx103) && machine.descriptor.is_wgp_mode()
        };
        let alignment = match region {
            _ if !machine.checks.alignment => 1,
            _ if matches!(self.operation, Operation::Atomic { .. }) => natural,
            Region::Global if target.generation >= Generation::Gfx7 => 1,
            Region::Lds if target.generation < Generation::Gfx9 || size > 4 && has_lds_fault() => natural,
            Region::Lds | Region::Scratch if target.generation >= Generation::Gfx9 => 1,
            _ => natural.min(4),
        };
        let action = match self.operation {
            Operation::Load { .. } => Action::Load,
            Operation::Store { .. } => Action::Store,
            Operation::Atomic { .. } => Action::Atomic,
        };
        Access { action, size, alignment }
    }

    /// LDS and scratch memory may hold undefined bits, as they hold spills and padding.
    fn check_data(self, region: Region, lanes: u64, registers: &Registers, machine: &Machine<'_>) -> Result<(), Trap> {
        let (firsts, shift) = match self.operation {
            Operation::Store { shift } if region == Region::Global => ([self.register; 2], shift),
            Operation::Atomic { operands, .. } => (operands, 0),
            _ => return Ok(()),
        };
        let stored = low_bits(8 * u32::from(self.size.min(4))) << shift;
        for register in firsts.into_iter().flat_map(|first| first..first + usize::from(self.size.div_ceil(4))) {
            let data = &registers[register];
            let undefined = lanes_of(data.tainted & lanes).find(|&lane| data.get(lane).undefined & stored != 0);
            machine.checks.require_defined(undefined.map_or(0, |lane| 1 << lane), "a stored value")?;
        }
        Ok(())
    }

    /// The common case of [`Piece::transfer`], if this is it: whole dwords, all defined.
    #[inline(always)]
    fn transfer_dwords(
        self,
        bytes: &mut [u8],
        lanes: u64,
        offset: impl Fn(usize) -> usize,
        registers: &mut Registers,
    ) -> bool {
        let dwords = (0..usize::from(self.size / 4)).map(|dword| (self.register + dword, 4 * dword));
        match self.operation {
            _ if self.size < 4 => return false,
            Operation::Load { .. } => {
                for (register, start) in dwords {
                    let (result, bytes) = (&mut registers[register], &bytes[start..]);
                    for_lanes(lanes, |lane| result.bits[lane] = read_le(&bytes[offset(lane)..offset(lane) + 4]) as u32);
                    result.tainted &= !lanes;
                }
            }
            Operation::Store { .. } if dwords.clone().all(|(register, _)| registers[register].tainted & lanes == 0) => {
                for (register, start) in dwords {
                    let (data, bytes) = (&registers[register], &mut bytes[start..]);
                    for_lanes(lanes, |lane| bytes[offset(lane)..][..4].copy_from_slice(&data.bits[lane].to_le_bytes()));
                }
            }
            _ => return false,
        }
        true
    }

    /// Moves whole registers to or from one offset of every lane's scratch memory, if that is what this does.
    fn spill(self, offset: usize, lanes: u64, wave: &mut Wave) -> bool {
        let is_plain =
            self.size >= 4 && offset.is_multiple_of(4) && !matches!(self.operation, Operation::Atomic { .. });
        for dword in (0..usize::from(self.size / 4)).filter(|_| is_plain) {
            let (slot, register) = (wave.scratch.slot(offset / 4 + dword), &mut wave.registers[self.register + dword]);
            if matches!(self.operation, Operation::Load { .. }) {
                register.merge(slot, lanes)
            } else {
                slot.merge(register, lanes)
            }
        }
        is_plain
    }

    #[inline(always)]
    fn transfer(self, cells: &mut impl Cells, lanes: u64, offset: impl Fn(usize) -> usize, registers: &mut Registers) {
        let (size, dwords) = (usize::from(self.size), usize::from(self.size / 4));
        match self.operation {
            Operation::Load { .. } if dwords > 0 => {
                for dword in 0..dwords {
                    let result = &mut registers[self.register + dword];
                    lanes_of(lanes).for_each(|lane| result.set(lane, cells.get(lane, offset(lane) + 4 * dword, 4)));
                }
            }
            Operation::Store { .. } if dwords > 0 => {
                for dword in 0..dwords {
                    let data = &registers[self.register + dword];
                    lanes_of(lanes).for_each(|lane| cells.put(lane, offset(lane) + 4 * dword, 4, data.get(lane)));
                }
            }
            Operation::Load { is_signed, half } => {
                let result = &mut registers[self.register];
                for lane in lanes_of(lanes) {
                    let extend = |bits| if is_signed { sign_extend(bits, 8 * size as u32) as u64 } else { bits };
                    let mut word = cells.get(lane, offset(lane), size).rearranged(extend);
                    if let Some(Half { shift, preserves_other }) = half {
                        let old = if preserves_other { result.get(lane) } else { Word::UNDEFINED };
                        word = word.rearranged(|bits| (bits & 0xFFFF) << shift)
                            | old.rearranged(|bits| bits & !(0xFFFF << shift));
                    }
                    result.set(lane, word);
                }
            }
            Operation::Store { shift } => {
                let data = &registers[self.register];
                lanes_of(lanes).for_each(|lane| {
                    cells.put(lane, offset(lane), size, data.get(lane).rearranged(|bits| bits >> shift))
                });
            }
            Operation::Atomic { update, operands } => {
                for lane in lanes_of(lanes) {
                    let dword = |dword: usize| {
                        cells.get(lane, offset(lane) + 4 * dword, 4).rearranged(|bits| bits << (32 * dword))
                    };
                    let old = (0..dwords).map(dword).fold(Word::default(), |all, dword| all | dword);
                    let [data, second] = operands.map(|first| registers.lane(first, dwords, lane).bits);
                    let new = update.0(Operands { old: old.bits, data, second, width: 8 * size as u32 });
                    let new = Word::defined_if(old.undefined == 0, new);
                    (0..dwords).for_each(|dword| {
                        cells.put(lane, offset(lane) + 4 * dword, 4, new.rearranged(|bits| bits >> (32 * dword)))
                    });
                    registers.set_lane(self.register, dwords, lane, old);
                }
            }
        }
    }
}

/// Visits the lanes of a mask, with a plain loop if they are the first so many.
#[inline(always)]
fn for_lanes(lanes: u64, mut visit: impl FnMut(usize)) {
    if lanes & lanes.wrapping_add(1) == 0 {
        for lane in 0..(lanes.trailing_ones() as usize).min(64) {
            visit(lane);
        }
    } else {
        for lane in lanes_of(lanes) {
            visit(lane % 64);
        }
    }
}

fn check_scratch(address: u64, access: Access, bytes: u32) -> Result<(), Fault> {
    let place = format!("offset {} of a thread's {bytes} bytes of scratch memory", address as i32);
    Err(Fault::new(match () {
        () if address + access.size > bytes.into() => format!("out-of-bounds {access} at {place}"),
        () if !address.is_multiple_of(access.alignment) => format!("misaligned {access} at {place}"),
        () if access.action == Action::Atomic && access.size == 8 => {
            format!("{access} at {place}, which the hardware drops")
        }
        () => return Ok(()),
    }))
}
