//! Instructions that move data between lanes, and the permutations of DPP.

use std::array;

use madcap_amd_isa::{Form, Generation, Inst, Modifier, Op, Operand, Slot, Target};

use super::registers::{self, Registers, STAGING, Uniform};
use super::step::{Step, uniform};
use super::waits::Queue;
use super::wave::Wave;
use super::{Checks, Trap};
use crate::bits::{element, lanes_of, low_bits};
use crate::memory::Word;

/// Where each lane fetches from.
pub struct Permutation {
    sources: [u8; 64],
    /// The lanes that have a source.
    in_range: u64,
    /// The lanes that the row and bank masks let through.
    writable: u64,
    fetches_inactive: bool,
    /// Whether a lane without a valid source gets zero, or else is left as it is.
    fills_with_zero: bool,
}

impl Permutation {
    fn new(source: impl Fn(usize) -> Option<usize>, fetches_inactive: bool, fills_with_zero: bool) -> Self {
        let in_range = (0..64).filter(|&lane| source(lane).is_some()).map(|lane| 1 << lane).sum();
        let sources = array::from_fn(|lane| source(lane).unwrap_or(0) as u8 % 64);
        Self { sources, in_range, writable: u64::MAX, fetches_inactive, fills_with_zero }
    }

    pub fn of_dpp(inst: &Inst, target: &Target) -> Self {
        let (control, fetches_inactive) = (inst.immediate as usize, inst.is_set(Modifier::Fi));
        if matches!(inst.form(), Form::Dpp8 | Form::E64Dpp8) {
            return Self::new(|lane| Some(lane & !7 | control >> (3 * (lane % 8)) & 7), fetches_inactive, true);
        }
        let last = target.wave_size() as usize - 1;
        let source = |lane: usize| {
            let (row, column, amount) = (lane & !15, lane % 16, control % 16);
            match control {
                0..0x100 => Some(lane & !3 | control >> (2 * (lane % 4)) & 3),
                0x100..0x110 => (column + amount < 16).then_some(lane + amount),
                0x110..0x120 => column.checked_sub(amount).map(|column| row + column),
                0x120..0x130 => Some(row + (column + 16 - amount) % 16),
                0x130 => (lane < last).then_some(lane + 1),
                0x134 => Some((lane + 1) & last),
                0x138 => lane.checked_sub(1),
                0x13C => Some((lane + last) & last),
                0x140 => Some(lane ^ 15),
                0x141 => Some(lane ^ 7),
                0x142 => row.checked_sub(1),
                0x143 => (lane >= 32).then_some(31),
                0x150..0x160 => Some(row + amount),
                0x160..0x170 => Some(lane ^ amount),
                _ => None,
            }
        };
        let (rows, banks) = (inst.get(Modifier::RowMask), inst.get(Modifier::BankMask));
        let writable = (0..64).filter(|lane| rows >> (lane / 16) & banks >> (lane / 4 % 4) & 1 == 1);
        Self {
            writable: writable.map(|lane| 1 << lane).sum(),
            ..Self::new(source, fetches_inactive, inst.is_set(Modifier::BoundCtrl))
        }
    }

    /// The lanes that are written, and those of them that have a valid source.
    pub fn lanes(&self, exec: u64) -> (u64, u64) {
        let mut valid = self.in_range;
        if !self.fetches_inactive && exec != u64::MAX {
            valid &= self.sources.iter().rev().fold(0, |active, &source| active << 1 | exec >> source & 1);
        }
        let enabled = exec & self.writable & if self.fills_with_zero { u64::MAX } else { valid };
        (enabled, enabled & valid)
    }

    /// Fills a staging register, with zero outside the `valid` lanes.
    pub fn fetch(&self, registers: &mut Registers, staging: usize, from: usize, valid: u64) {
        let (source, kept) = (&registers[from], registers::spread(valid));
        let bits = array::from_fn(|lane| source.bits[usize::from(self.sources[lane]) % 64] & kept[lane]);
        let is_tainted = source.tainted & low_bits(registers.lanes as u32) != 0;
        (registers[staging].bits, registers[staging].tainted) = (bits, 0);
        for lane in lanes_of(if is_tainted { valid } else { 0 }) {
            let word = registers[from].get(self.sources[lane].into());
            registers[staging].set(lane, word);
        }
    }
}

pub struct CrossLane {
    kind: Kind,
    /// The result and the first two sources, where they are registers.
    registers: [usize; 3],
}

enum Kind {
    ReadFirst,
    Read(Uniform),
    Write {
        value: Uniform,
        lane: Uniform,
    },
    Fixed(Box<Permutation>),
    Swizzle(Box<Permutation>),
    /// Within a row, or from the row next to it. The selectors are two scalars, or else a vector.
    Rows {
        selectors: Option<[Uniform; 2]>,
        flip: usize,
    },
    /// Through the LDS crossbar, which spans this many lanes.
    Gather(usize),
    Scatter(usize),
    /// Exchanges the result in the lanes that have this bit with the source in those that do not.
    SwapLanes(usize),
    /// The shifts of two fields of this width.
    Swap([u32; 2], u32),
}

impl CrossLane {
    pub fn decode(inst: &Inst, target: &Target) -> Option<Self> {
        let span = if target.generation.within(Generation::Gfx10, Generation::Gfx11) {
            32
        } else {
            target.wave_size() as usize
        };
        let selectors = || Some([Slot::SRC1, Slot::SRC2].map(|slot| uniform(inst, slot)));
        let kind = match inst.op() {
            Op::V_READFIRSTLANE_B32 => Kind::ReadFirst,
            Op::V_READLANE_B32 => Kind::Read(uniform(inst, Slot::SRC1)),
            Op::V_WRITELANE_B32 => Kind::Write { value: uniform(inst, Slot::SRC0), lane: uniform(inst, Slot::SRC1) },
            Op::V_PERMLANE64_B32 if target.wave_size() == 32 => Kind::Swap([0, 0], 0),
            Op::V_PERMLANE64_B32 => Kind::Fixed(Box::new(Permutation::new(|lane| Some(lane ^ 32), true, true))),
            Op::V_PERMLANE16_B32 => Kind::Rows { selectors: selectors(), flip: 0 },
            Op::V_PERMLANEX16_B32 => Kind::Rows { selectors: selectors(), flip: 16 },
            Op::V_PERMLANE16_VAR_B32 => Kind::Rows { selectors: None, flip: 0 },
            Op::V_PERMLANEX16_VAR_B32 => Kind::Rows { selectors: None, flip: 16 },
            Op::V_PERMLANE16_SWAP_B32 => Kind::SwapLanes(16),
            Op::V_PERMLANE32_SWAP_B32 => Kind::SwapLanes(32),
            Op::V_SWAP_B32 => Kind::Swap([0, 0], 32),
            Op::V_SWAP_B16 => {
                Kind::Swap([Slot::DST, Slot::SRC0].map(|slot| 16 * u32::from(inst[slot].has(Operand::HIGH))), 16)
            }
            Op::DS_SWIZZLE_B32 => Kind::Swizzle(Box::new(Permutation::new(
                |lane| Some(swizzle(inst.immediate as usize, lane)),
                false,
                true,
            ))),
            Op::DS_BPERMUTE_B32 | Op::DS_BPERMUTE_FI_B32 => Kind::Gather(span),
            Op::DS_PERMUTE_B32 => Kind::Scatter(span),
            _ => return None,
        };
        // What goes to `null` lands in a register that no operand names.
        let number = |slot| registers::number(inst[slot]).unwrap_or(Operand::NULL.code().into());
        Some(Self { kind, registers: [Slot::DST, Slot::SRC0, Slot::SRC1].map(number) })
    }

    pub fn uses_lds(&self) -> bool {
        matches!(self.kind, Kind::Swizzle(_) | Kind::Gather(_) | Kind::Scatter(_))
    }

    pub fn run(&self, step: &Step, wave: &mut Wave, checks: Checks) -> Result<(), Trap> {
        let exec = wave.exec(checks)?;
        let (inst, registers, [result, first, second]) = (&step.inst, &mut wave.registers, self.registers);
        let last = registers.lanes - 1;
        let permute = |registers: &mut Registers, permutation: &Permutation, from: usize, unknown: u64| {
            let (enabled, valid) = permutation.lanes(exec);
            permutation.fetch(registers, STAGING, from, valid);
            lanes_of(unknown).for_each(|lane| registers[STAGING].set(lane, Word::UNDEFINED));
            registers.copy(result, STAGING, enabled);
        };
        let addressed = |registers: &Registers, lane: usize, span: usize| {
            lane & !(span - 1)
                | (registers[first].bits[lane].wrapping_add(inst.immediate as u32) as usize / 4) & (span - 1)
        };
        match &self.kind {
            Kind::ReadFirst => {
                registers.set_scalar(result, 1, registers[first].get(exec.trailing_zeros() as usize % 64))
            }
            Kind::Read(lane) => {
                let lane = registers.uniform(*lane);
                let word = registers[first].get(lane.bits as usize & last);
                registers.set_scalar(
                    result,
                    1,
                    if lane.undefined as usize & last == 0 { word } else { Word::UNDEFINED },
                );
            }
            Kind::Write { value, lane } => {
                let (value, lane) = (registers.uniform(*value), registers.uniform(*lane));
                checks.require_defined((lane.undefined as usize & last != 0).into(), "the choice of a lane")?;
                registers[result].set(lane.bits as usize & last, value);
            }
            Kind::Fixed(permutation) | Kind::Swizzle(permutation) => permute(registers, permutation, first, 0),
            Kind::Rows { selectors, flip } => {
                let selectors = selectors
                    .map(|[low, high]| registers.uniform(low) | registers.uniform(high).rearranged(|bits| bits << 32));
                let column = |lane: usize| match selectors {
                    Some(selectors) => element(selectors.bits, lane as u32 % 16, 4) as usize,
                    None => registers[second].bits[lane] as usize % 16,
                };
                let unknown = selectors
                    .map_or_else(|| registers[second].tainted, |word| if word.undefined == 0 { 0 } else { exec });
                let selects = inst.get(Modifier::OpSel);
                let permutation = Permutation::new(
                    |lane| Some((lane & !15 ^ flip) + column(lane)),
                    selects & 1 != 0,
                    selects & 2 != 0,
                );
                permute(registers, &permutation, first, unknown);
            }
            Kind::Gather(span) => {
                let fetches_inactive = inst.op() == Op::DS_BPERMUTE_FI_B32;
                let permutation =
                    Permutation::new(|lane| Some(addressed(registers, lane, *span)), fetches_inactive, true);
                permute(registers, &permutation, second, registers[first].tainted & exec);
            }
            Kind::Scatter(span) => {
                checks.require_defined(registers[first].tainted & exec, "the choice of a lane")?;
                let mut senders = [None; 64];
                lanes_of(exec).for_each(|lane| senders[addressed(registers, lane, *span)] = Some(lane));
                permute(registers, &Permutation::new(|lane| senders[lane], true, true), second, 0);
            }
            Kind::SwapLanes(bit) => {
                for lane in (0..64).filter(|lane| lane & bit == 0) {
                    for (staging, (to, from), register) in
                        [(STAGING, (lane + bit, lane), first), (STAGING + 1, (lane, lane + bit), result)]
                    {
                        let word = if exec >> from & 1 == 1 { registers[register].get(from) } else { Word::UNDEFINED };
                        registers[staging].set(to, word);
                    }
                }
                let upper: u64 = (0..64).filter(|lane| lane & bit != 0).map(|lane| 1 << lane).sum();
                registers.copy(result, STAGING, exec & upper);
                registers.copy(first, STAGING + 1, exec & !upper);
            }
            Kind::Swap(shifts, width) => {
                let places = [(result, shifts[0]), (first, shifts[1])];
                for lane in lanes_of(exec) {
                    let [a, b] = places.map(|(register, shift)| {
                        registers[register].get(lane).rearranged(|bits| bits >> shift & low_bits(*width))
                    });
                    for ((register, shift), word) in places.into_iter().zip([b, a]) {
                        let kept = registers[register].get(lane).rearranged(|bits| bits & !(low_bits(*width) << shift));
                        registers[register].set(lane, kept | word.rearranged(|bits| bits << shift));
                    }
                }
            }
        }
        if self.uses_lds() {
            wave.waits.issue(Queue::Lds, step, exec, wave.pc);
        }
        Ok(())
    }
}

/// The lane that `ds_swizzle_b32` reads.
fn swizzle(pattern: usize, lane: usize) -> usize {
    let (within, mask) = (lane % 32, pattern % 32);
    lane & 32
        | match pattern {
            0xE000.. => usize::from((within as u8).reverse_bits() >> 3) >> mask.count_ones() | within & mask,
            0xC000.. => {
                let amount = pattern >> 5 & 31;
                within & mask | (within + if pattern & 0x400 == 0 { amount } else { 32 - amount }) & !mask & 31
            }
            0x8000.. => within & !3 | pattern >> (2 * (lane % 4)) & 3,
            _ => (within & mask | pattern >> 5 & 31) ^ pattern >> 10 & 31,
        }
}
