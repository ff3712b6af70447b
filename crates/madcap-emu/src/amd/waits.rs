//! The counters of memory instructions, and the registers that those still in flight own.
//!
//! Within a queue instructions finish in order, so a wait for a count of `n` proves that all but the last `n` have.
//! Scalar loads finish in any order, and only a wait for zero proves anything.

use std::collections::VecDeque;

use madcap_amd_isa::{Generation, Inst, Op, Slot, Target, symbolic};

use super::Trap;
use super::registers::{self, REGISTERS};
use super::step::{Action, Program, Step, Use};
use crate::fault::Fault;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Queue {
    Vector,
    Lds,
    Scalar,
    /// gfx6 reads the data of a store some time after issuing it.
    StoreData,
}

const QUEUES: [Queue; 4] = [Queue::Vector, Queue::Lds, Queue::Scalar, Queue::StoreData];

/// For each queue, how many instructions may stay in flight.
#[derive(Clone, Copy)]
pub struct Wait([u32; 4]);

impl Wait {
    pub fn drains(self, queue: Queue) -> bool {
        self.0[queue as usize] == 0
    }

    pub fn decode(inst: &Inst, target: &Target) -> Option<Self> {
        const ANY: u32 = u32::MAX;
        let count = inst.immediate as u32 & 0xFFFF;
        Some(Self(match inst.op() {
            Op::S_WAITCNT if target.generation < Generation::Gfx12 => {
                let [vector, export, lgkm] = symbolic::wait_counters(target).map(|counter| counter.get(count));
                [vector, lgkm, lgkm, export]
            }
            Op::S_WAITCNT | Op::S_WAIT_IDLE => [0; 4],
            Op::S_WAITCNT_VMCNT | Op::S_WAIT_LOADCNT => [count, ANY, ANY, ANY],
            Op::S_WAITCNT_LGKMCNT => [ANY, count, count, ANY],
            Op::S_WAIT_DSCNT => [ANY, count, ANY, ANY],
            Op::S_WAIT_KMCNT => [ANY, ANY, count, ANY],
            Op::S_WAIT_LOADCNT_DSCNT => [count >> 8 & 63, count & 63, ANY, ANY],
            Op::S_WAIT_STORECNT_DSCNT => [ANY, count & 63, ANY, ANY],
            _ => return None,
        }))
    }
}

struct InFlight {
    /// How many instructions had joined the queue once this one had.
    ticket: u64,
    registers: Use,
    lanes: u64,
    pc: u64,
}

pub struct Waits {
    generation: Generation,
    /// The most that each counter holds. An instruction that would overflow it stalls.
    capacity: [u32; 4],
    issued: [u64; 4],
    in_flight: [VecDeque<InFlight>; 4],
    total: usize,
    /// How many instructions in flight own each register.
    owners: Box<[u8; REGISTERS]>,
}

impl Waits {
    pub fn new(target: &Target) -> Self {
        let [vector, export, lgkm] = symbolic::wait_counters(target).map(symbolic::Counter::maximum);
        Self {
            generation: target.generation,
            capacity: [vector, lgkm, 128, export],
            issued: [0; 4],
            in_flight: Default::default(),
            total: 0,
            owners: Box::new([0; REGISTERS]),
        }
    }

    pub fn reset(&mut self) {
        self.wait(Wait([0; 4]));
    }

    /// Counts an instruction, which owns its results in `lanes` until it is waited for.
    pub fn issue(&mut self, queue: Queue, step: &Step, lanes: u64, pc: u64) {
        let index = queue as usize;
        self.issued[index] += 1;
        self.retire(index, self.capacity[index]);
        let is_owned = |used: &&Use| match queue {
            Queue::StoreData => used.slot == Some(Slot::DATA) && !used.is_write,
            _ => used.is_write,
        };
        if let Some(&registers) = step.uses.iter().find(is_owned).filter(|_| lanes != 0) {
            self.owners[registers.registers()].iter_mut().for_each(|owners| *owners = owners.wrapping_add(1));
            self.in_flight[index].push_back(InFlight { ticket: self.issued[index], registers, lanes, pc });
            self.total += 1;
        }
    }

    pub fn wait(&mut self, Wait(counts): Wait) {
        for (index, count) in counts.into_iter().enumerate() {
            if count == 0 || QUEUES[index] != Queue::Scalar {
                self.retire(index, count);
            }
        }
    }

    fn retire(&mut self, index: usize, kept: u32) {
        let last = self.issued[index].saturating_sub(kept.into());
        while let Some(done) = self.in_flight[index].pop_front_if(|oldest| oldest.ticket <= last) {
            self.owners[done.registers.registers()].iter_mut().for_each(|owners| *owners = owners.wrapping_sub(1));
            self.total -= 1;
        }
    }

    #[inline(always)]
    pub fn check(&self, step: &Step, exec: u64, program: &Program<'_>) -> Result<(), Trap> {
        let is_owned = |used: &Use| match used.count {
            1 => self.owners[usize::from(used.first)] != 0,
            _ => self.owners[used.registers()].iter().any(|&owners| owners != 0),
        };
        if self.total != 0 && step.uses.iter().any(is_owned) { self.find_owner(step, exec, program) } else { Ok(()) }
    }

    #[cold]
    fn find_owner(&self, step: &Step, exec: u64, program: &Program<'_>) -> Result<(), Trap> {
        let crosses_lanes =
            matches!(step.action, Action::CrossLane(_) | Action::Matrix(_)) || step.inst.form().is_dpp();
        // A later result of the same queue cannot overtake an earlier one.
        let follows = match &step.action {
            Action::VectorAccess(access) => {
                Some(access.queue()).filter(|&queue| queue == Queue::Lds || self.generation < Generation::Gfx12)
            }
            Action::CrossLane(operation) if operation.uses_lds() => Some(Queue::Lds),
            _ => None,
        };
        for (queue, in_flight) in QUEUES.into_iter().zip(&self.in_flight) {
            for (earlier, &used) in
                in_flight.iter().flat_map(|earlier| step.uses.iter().map(move |used| (earlier, used)))
            {
                let lanes = earlier.lanes & if crosses_lanes || !used.is_vector() { u64::MAX } else { exec };
                let is_harmless = if used.is_write { follows == Some(queue) } else { queue == Queue::StoreData };
                let Some(register) = used.shared_half(earlier.registers) else { continue };
                if lanes != 0 && !is_harmless {
                    let (name, verb) = (registers::name(register), if used.is_write { "written" } else { "read" });
                    let (counter, earlier) = (self.counter_name(queue), program.describe(earlier.pc));
                    let message = format!("{name} is {verb} before {earlier} has been waited for with {counter}");
                    return Err(Trap::first_of(Fault::new(message), lanes));
                }
            }
        }
        Ok(())
    }

    fn counter_name(&self, queue: Queue) -> &'static str {
        let names = match self.generation {
            Generation::Gfx12 => ["loadcnt", "dscnt", "kmcnt(0)", "expcnt"],
            _ => ["vmcnt", "lgkmcnt", "lgkmcnt(0)", "expcnt"],
        };
        names[queue as usize]
    }
}
