//! Merges instructions of one block, where that depends on which registers and forms selection chose.
//!
//! One walk over each block tries each rule on each instruction. A rule looks back only through registers that are
//! written once, so what they hold cannot have changed on the way.

mod fields;
mod halves;
mod lanes;
mod lds;

use madcap_amd_isa::{Format, Op as I, Slot, Target};

use crate::mir::{Instr, Mir, Reg, Traits};

#[derive(Clone, Copy, Default)]
struct Uses {
    reads: u32,
    writes: u32,
    /// The last instruction to write it, once the walk has passed that.
    writer: Option<u32>,
}

struct Combiner<'a> {
    mir: &'a mut Mir,
    target: &'a Target,
    uses: Vec<Uses>,
    /// By instruction: whether it is no longer needed.
    is_dead: Vec<bool>,
    /// The first instruction since the block began, or since the lanes may have changed.
    horizon: u32,

    lds: lds::Unpaired,
}

pub fn combine(mir: &mut Mir, target: &Target) {
    let mut uses = vec![Uses::default(); mir.group_of.len()];
    for instr in mir.blocks.iter().flat_map(|block| &block.code).map(|&index| &mir.instrs[index as usize]) {
        instr.each_read(|reg| uses[reg as usize].reads += 1);
        instr.each_write(|reg| uses[reg as usize].writes += 1);
    }
    let is_dead = vec![false; mir.instrs.len()];
    let mut combiner = Combiner { mir, target, uses, is_dead, horizon: 0, lds: lds::Unpaired::default() };
    for block in 0..combiner.mir.blocks.len() {
        if combiner.mir.blocks[block].code.len() > 1 {
            combiner.block(block);
        }
    }
}

impl Combiner<'_> {
    fn block(&mut self, block: usize) {
        let mut code = std::mem::take(&mut self.mir.blocks[block].code);
        self.horizon = code.first().copied().unwrap_or(0);
        self.lds.clear();
        for &index in &code {
            let instr = &self.mir.instrs[index as usize];
            if instr.inst[Slot::DST].is(madcap_amd_isa::Operand::EXEC) {
                self.horizon = index;
            }
            match instr.inst.row.format {
                Format::Vop1 | Format::Vop2 | Format::Vopc | Format::Vop3
                    if !instr.has(Traits::COPY | Traits::GLUED | Traits::UPDATES) =>
                {
                    _ = self.pack_in_place(index) || self.cross_lanes(index) || self.select_fields(index)
                }
                _ if instr.has(Traits::BARRIER | Traits::READS_LDS | Traits::WRITES_LDS) => {
                    self.pair_lds_accesses(index)
                }
                _ => {}
            }
            let uses = &mut self.uses;
            self.mir.instrs[index as usize].each_write(|reg| uses[reg as usize].writer = Some(index));
        }
        self.lds.finish(&mut code);
        code.retain(|&index| self.is_dead.get(index as usize) != Some(&true));
        self.mir.blocks[block].code = code;
    }

    fn instr(&self, index: u32) -> &Instr {
        &self.mir.instrs[index as usize]
    }

    fn is_settled(&self, reg: Reg) -> bool {
        reg == 0 || self.uses[reg as usize].writes == 1 && self.mir.group(reg).fixed.is_none()
    }

    /// The one instruction that writes a register, if it is in this block and stands by itself.
    fn writer(&self, reg: Reg) -> Option<u32> {
        let is_glued = |index: u32| self.mir.instrs.get(index as usize).is_some_and(|instr| instr.has(Traits::GLUED));
        let index = self.uses[reg as usize]
            .writer
            .filter(|&index| index >= self.horizon && reg != 0 && self.is_settled(reg))?;
        (!is_glued(index) && !is_glued(index + 1)).then_some(index)
    }

    /// The bits of an operand that is a constant, or a register that one was moved to.
    fn constant(&self, instr: &Instr, slot: Slot) -> Option<u64> {
        match instr.regs[slot.index()] {
            0 => instr.inst.constant(slot),
            reg => {
                let source = self.instr(self.writer(reg)?);
                matches!(source.inst.op(), I::S_MOV_B32 | I::V_MOV_B32).then(|| source.inst.constant(Slot::SRC0))?
            }
        }
    }

    /// Puts another instruction in the place of one, and drops what only the old one needed.
    fn replace(&mut self, index: u32, new: Instr) {
        new.each_read(|reg| self.uses[reg as usize].reads += 1);
        std::mem::replace(&mut self.mir.instrs[index as usize], new).each_read(|reg| self.release(reg));
    }

    fn release(&mut self, reg: Reg) {
        self.uses[reg as usize].reads -= 1;
        if self.uses[reg as usize].reads == 0
            && let Some(index) = self.writer(reg)
            && let writer = *self.instr(index)
            && !writer.is_required()
            && writer.run(Slot::DST.index()).len() == 1
            && writer.regs[Slot::DST1.index()] == 0
            && !writer.has(Traits::SWAPS)
        {
            self.is_dead[index as usize] = true;
            writer.each_read(|source| self.uses[source as usize].reads -= 1);
        }
    }

    fn copy(&self, like: &Instr, to: Reg, from: Reg) -> Instr {
        let mut copy = Instr::new(crate::finish::instruction(self.target, I::V_MOV_B32), like.origin);
        for (slot, reg) in [(Slot::DST, to), (Slot::SRC0, from)] {
            (copy.inst[slot], copy.regs[slot.index()]) = (madcap_amd_isa::Operand::vgpr(0), reg);
        }
        Instr { traits: Traits::COPY, ..copy }
    }
}
