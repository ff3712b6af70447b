//! Which registers are live as the scheduler goes up a block. Between blocks it takes a register to be live in all from
//! its first to its last, which is quicker than the allocator's liveness.

use super::NONE;
use super::mentions::Mentions;
use crate::mir::{Bank, Mir, Reg};

/// Of vector registers, and of scalar ones.
pub type Counts = [i32; 2];

#[derive(Clone, Copy)]
struct Register {
    /// The first and last blocks that name it.
    first: u32,
    last: u32,
    is_live_out_of_last: bool,
    /// It is written in several blocks, as a phi's is, and is taken to be live only at their ends.
    is_merged: bool,
    is_scalar: bool,
    /// Whether it is live, if that has been noted in the current block.
    is_live: bool,
    noted_in: u32,
}

pub struct Pressure {
    registers: Vec<Register>,
    pub at_ends: Vec<Counts>,
    block: u32,
    pub counts: Counts,
    /// The registers whose liveness has changed since the last checkpoint.
    changes: Vec<Reg>,
}

impl Register {
    #[inline]
    fn is_live_in(&self, block: u32) -> bool {
        if self.noted_in == block {
            self.is_live
        } else {
            !self.is_merged && (self.last > block || self.is_live_out_of_last)
        }
    }
}

impl Pressure {
    pub fn of(mir: &Mir, mentions: &Mentions) -> Self {
        let unseen = |&group: &u32| Register {
            first: NONE,
            last: 0,
            is_live_out_of_last: false,
            is_merged: false,
            is_scalar: mir.groups[group as usize].bank == Bank::Scalar,
            is_live: false,
            noted_in: NONE,
        };
        let mut registers: Vec<_> = mir.group_of.iter().map(unseen).collect();
        for (data, block) in mir.blocks.iter().zip(0..) {
            let mut note = |reg: Reg, is_write: bool| {
                let register = &mut registers[reg as usize];
                (register.first, register.last) = (register.first.min(block), block);
                if register.first != block {
                    register.is_live_out_of_last =
                        is_write || data.loop_depth > mir.blocks[register.first as usize].loop_depth;
                    register.is_merged |= is_write && !register.is_scalar;
                }
            };
            for (reads, writes) in data.code.iter().map(|&index| mentions.in_instr(index)) {
                reads.iter().for_each(|&reg| note(reg, false));
                writes.iter().for_each(|&reg| note(reg, true));
            }
        }
        let (mut at_ends, mut sum) = (vec![[0; 2]; mir.blocks.len() + 1], [0; 2]);
        for register in registers.iter().filter(|register| register.first < register.last && !register.is_merged) {
            at_ends[register.first as usize][usize::from(register.is_scalar)] += 1;
            at_ends[register.last as usize + usize::from(register.is_live_out_of_last)]
                [usize::from(register.is_scalar)] -= 1;
        }
        for counts in &mut at_ends {
            sum = [sum[0] + counts[0], sum[1] + counts[1]];
            *counts = sum;
        }
        Self { registers, at_ends, block: 0, counts: [0; 2], changes: Vec::new() }
    }

    /// Goes to the end of a block with this code.
    pub fn enter(&mut self, block: u32, code: &[u32], mentions: &Mentions) {
        (self.block, self.counts) = (block, self.at_ends[block as usize]);
        for &index in code {
            for &reg in mentions.in_instr(index).1 {
                if self.registers[reg as usize].is_merged {
                    self.set_live(reg, true);
                }
            }
        }
    }

    /// Whether a register is live, and which of the [`Counts`] it belongs to.
    #[inline]
    pub fn of_register(&self, reg: Reg) -> (bool, usize) {
        let register = &self.registers[reg as usize];
        (register.is_live_in(self.block), register.is_scalar.into())
    }

    #[inline]
    pub fn set_live(&mut self, reg: Reg, is_live: bool) {
        let register = &mut self.registers[reg as usize];
        if register.is_live_in(self.block) != is_live {
            (register.noted_in, register.is_live) = (self.block, is_live);
            self.counts[usize::from(register.is_scalar)] += if is_live { 1 } else { -1 };
            self.changes.push(reg);
        }
    }

    pub fn checkpoint(&mut self) -> Counts {
        self.changes.clear();
        self.counts
    }

    pub fn roll_back(&mut self, checkpoint: Counts) {
        self.changes.drain(..).for_each(|reg| self.registers[reg as usize].is_live ^= true);
        self.counts = checkpoint;
    }
}
