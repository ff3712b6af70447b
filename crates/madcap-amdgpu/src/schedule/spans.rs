//! A rough liveness between blocks, which is quicker than the allocator's.

use super::NONE;
use crate::mir::{Bank, Mir, Reg};

/// The first and last blocks in which a register may be live.
#[derive(Clone, Copy)]
pub struct Span {
    first: u32,
    last: u32,
    is_live_out_of_last: bool,
    /// It is written in several blocks, as a phi's is, and is taken to be live only at their ends.
    pub is_merged: bool,
}

impl Span {
    pub fn reaches_end_of(self, block: u32) -> bool {
        !self.is_merged && (self.last > block || self.is_live_out_of_last)
    }
}

/// Takes a register to be live in all blocks between its first and last. Also gives the pressure at each block's end.
pub fn estimate_liveness(mir: &Mir) -> (Vec<Span>, Vec<[i32; 2]>) {
    let mut spans =
        vec![Span { first: NONE, last: 0, is_live_out_of_last: false, is_merged: false }; mir.group_of.len()];
    for (data, block) in mir.blocks.iter().zip(0..) {
        for instr in data.code.iter().map(|&index| &mir.instrs[index as usize]) {
            let mut note = |reg: Reg, is_write: bool| {
                let first = spans[reg as usize].first.min(block);
                let is_live_out_of_last =
                    first != block && (is_write || data.loop_depth > mir.blocks[first as usize].loop_depth);
                let is_merged =
                    spans[reg as usize].is_merged || is_write && first != block && mir.bank(reg) != Bank::Scalar;
                spans[reg as usize] = Span { first, last: block, is_live_out_of_last, is_merged };
            };
            instr.each_read(|reg| note(reg, false));
            instr.each_write(|reg| note(reg, true));
        }
    }
    let mut pressures = vec![[0; 2]; mir.blocks.len() + 1];
    for (span, reg) in spans.iter().zip(0..).filter(|(span, _)| span.first != NONE && !span.is_merged) {
        pressures[span.first as usize][file_of(mir, reg)] += 1;
        pressures[span.last as usize + usize::from(span.is_live_out_of_last)][file_of(mir, reg)] -= 1;
    }
    (1..pressures.len())
        .for_each(|block| pressures[block] = [0, 1].map(|file| pressures[block - 1][file] + pressures[block][file]));
    (spans, pressures)
}

pub fn file_of(mir: &Mir, reg: Reg) -> usize {
    usize::from(mir.bank(reg) == Bank::Scalar)
}
