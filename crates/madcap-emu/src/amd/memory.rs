//! Loads, stores and atomics.
//!
//! An access first gives each lane an address in global memory, LDS or scratch ([`address`]), and then moves one or
//! more pieces at each ([`transfer`]).

mod address;
mod atomic;
mod decode;
mod scalar;
mod scratch;
mod transfer;

use madcap_amd_isa::Generation;
use smallvec::SmallVec;

use self::address::{Addressing, Region, Route};
use self::atomic::Atomic;
pub use self::scalar::ScalarAccess;
pub use self::scratch::{SCRATCH_ADDRESS, Scratch};
use super::registers::{M0, STAGING};
use super::step::Step;
use super::waits::Queue;
use super::wave::Wave;
use super::{Machine, Trap};
use crate::bits::{lanes_of, low_bits};
use crate::fault::Fault;
use crate::memory::Word;

/// Where LDS and scratch memory appear among flat addresses.
pub const SHARED_APERTURE: u64 = 1 << 48;
pub const PRIVATE_APERTURE: u64 = 2 << 48;

pub struct VectorAccess {
    addressing: Addressing,
    /// Two for the DS instructions that have two offsets.
    pieces: SmallVec<[Piece; 2]>,
    afterwards: Afterwards,
}

/// What moves at one address of each lane.
#[derive(Clone, Copy)]
struct Piece {
    operation: Operation,
    /// From the lane's address.
    offset: u32,
    size: u8,
    /// The first register that is loaded or stored, or that an atomic returns the old value in.
    register: usize,
}

#[derive(Clone, Copy)]
enum Operation {
    Load { is_signed: bool, half: Option<Half> },
    Store { shift: u32 },
    Atomic { update: Atomic, operands: [usize; 2] },
}

/// The half of a register that a `d16` load fills.
#[derive(Clone, Copy)]
struct Half {
    shift: u32,
    /// With ECC on, the hardware writes whole registers.
    preserves_other: bool,
}

/// Where a load's data goes from the staging registers, if it went there.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Afterwards {
    Nothing,
    /// To LDS, at this offset from `m0`.
    Lds(i32),
    /// To a pair of registers, with elements of this width transposed within each 16 lanes.
    Transpose {
        result: usize,
        width: u32,
    },
}

impl VectorAccess {
    /// The queue that the access stays in order with. Only a flat one's lanes in LDS differ.
    pub fn queue(&self) -> Queue {
        if matches!(self.addressing, Addressing::Lds { .. }) { Queue::Lds } else { Queue::Vector }
    }

    pub fn run(&self, step: &Step, wave: &mut Wave, machine: &mut Machine<'_>) -> Result<(), Trap> {
        let exec = wave.exec(machine.checks)?;
        let mut route = Route::default();
        if exec != 0 {
            self.addressing.route(&mut route, exec, self.pieces[0], wave, machine)?;
            self.transfer(&route, exec, wave, machine)?;
        }

        let generation = machine.target.generation;
        let is_store = !step.uses.last().is_some_and(|used| used.is_write) && self.afterwards == Afterwards::Nothing;
        let in_lds = route.lanes[Region::Lds as usize];
        let is_flat = matches!(self.addressing, Addressing::Flat { may_be_local: true, .. });
        // From gfx10 a flat access keeps its place in both queues, and stores have a counter of their own.
        let joins_both = is_flat && generation >= Generation::Gfx10;
        if self.queue() == Queue::Lds {
            wave.waits.issue(Queue::Lds, step, exec, wave.pc);
            return Ok(());
        } else if in_lds != 0 || joins_both {
            wave.waits.issue(Queue::Lds, step, in_lds, wave.pc);
        }
        if (in_lds != exec || exec == 0 || joins_both) && !(is_store && generation >= Generation::Gfx10) {
            wave.waits.issue(Queue::Vector, step, exec & !in_lds, wave.pc);
        }
        if generation == Generation::Gfx6 && !matches!(self.pieces[0].operation, Operation::Load { .. }) {
            wave.waits.issue(Queue::StoreData, step, exec, wave.pc);
        }
        Ok(())
    }

    fn transfer(&self, route: &Route, exec: u64, wave: &mut Wave, machine: &mut Machine<'_>) -> Result<(), Trap> {
        for &piece in &self.pieces {
            piece.run(route, wave, machine)?;
        }
        let piece = self.pieces[0];
        match self.afterwards {
            Afterwards::Nothing => Ok(()),
            Afterwards::Lds(offset) => {
                let m0 = wave.registers.scalar(M0, 1);
                machine.checks.require_defined((m0.undefined != 0).into(), "an address")?;
                let size = piece.size.max(4);
                let base = ((m0.bits & 0x3_FFFF) as u32).wrapping_add_signed(offset);
                let mut route = Route::default();
                let stride = u32::from(size.next_power_of_two());
                lanes_of(exec)
                    .for_each(|lane| route.add(Region::Lds, lane, base.wrapping_add(lane as u32 * stride).into()));
                Piece { operation: Operation::Store { shift: 0 }, size, ..piece }.run(&route, wave, machine)
            }
            Afterwards::Transpose { result, width } => {
                if exec != u64::MAX {
                    return Err(Trap::first_of(Fault::new("a transposing load needs every lane to be active"), !exec));
                }
                let count = 64 / width as usize;
                for lane in 0..64 {
                    let item = |index: usize| {
                        let word =
                            wave.registers.lane(STAGING, 2, (lane & !15) + index * (16 / count) + lane % 16 / count);
                        word.rearranged(|bits| {
                            (bits >> (lane % count * width as usize) & low_bits(width)) << (index * width as usize)
                        })
                    };
                    let word = (0..count).map(item).fold(Word::default(), |all, item| all | item);
                    wave.registers.set_lane(result, 2, lane, word);
                }
                Ok(())
            }
        }
    }
}
