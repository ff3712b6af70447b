//! The registers that each instruction reads and writes, as plain lists, since the scheduler asks many times.

use crate::mir::{Mir, Reg};

pub struct Mentions {
    regs: Vec<Reg>,
    /// By instruction: where its reads start in `regs`, where its writes start, and where those end.
    bounds: Vec<[u32; 3]>,
}

impl Mentions {
    pub fn of(mir: &Mir) -> Self {
        let (mut regs, mut bounds) = (Vec::with_capacity(4 * mir.instrs.len()), vec![[0; 3]; mir.instrs.len()]);
        for block in &mir.blocks {
            for &index in &block.code {
                let (instr, start) = (&mir.instrs[index as usize], regs.len() as u32);
                instr.each_read(|reg| regs.push(reg));
                let middle = regs.len() as u32;
                instr.each_write(|reg| regs.push(reg));
                bounds[index as usize] = [start, middle, regs.len() as u32];
            }
        }
        Self { regs, bounds }
    }

    /// An instruction's reads, and its writes.
    #[inline]
    pub fn in_instr(&self, index: u32) -> (&[Reg], &[Reg]) {
        let [start, middle, end] = self.bounds[index as usize].map(|bound| bound as usize);
        (&self.regs[start..middle], &self.regs[middle..end])
    }
}
