//! What must come before what, in one stretch of code.

use std::ops::Range;

use madcap_amd_isa::{Format, Generation, Op as I, Slot, Target};

use super::NONE;
use super::mentions::Mentions;
use crate::mir::{Bank, Instr, Mir, Reg, Traits};
use crate::operands::is_transcendental;

/// In instructions.
pub const MATRIX_LATENCY: u32 = 12;
const LDS_LATENCY: u32 = 64;
const MEMORY_LATENCY: u32 = 200;
const TRANSCENDENTAL_LATENCY: u32 = 6;

/// Instructions that are glued together.
pub struct Unit {
    pub code: Range<u32>,
    /// Its stretch of [`Graph::edges`].
    pub predecessors: Range<u32>,
    pub unplaced_successors: u32,
    /// The instructions that should come between it and the first use of its result.
    pub latency: u32,
    /// For a store, the unit that wrote its kind of memory before it.
    previous_store: u32,
    /// Of two that could be placed, the one that is greater in this goes later. Equal ones keep their order.
    pub rank: u32,
}

impl Unit {
    pub fn of<'c>(&self, code: &'c [u32]) -> &'c [u32] {
        &code[self.code.start as usize..self.code.end as usize]
    }

    pub fn is_load(&self) -> bool {
        self.latency > MATRIX_LATENCY
    }
}

/// The last unit to write a register or a kind of memory, and a linked list of those that have read it since.
#[derive(Clone, Copy)]
struct History {
    writer: u32,
    readers: u32,
}

pub struct Graph<'a> {
    mir: &'a Mir,
    target: &'a Target,
    /// By register, and then for LDS, other memory and the fixed registers.
    histories: Vec<History>,
    readers: Vec<(u32, u32)>,
    /// The units and readers of all stretches so far are numbered on, so that no history needs clearing.
    first_unit: u32,
    first_reader: u32,
    pub units: Vec<Unit>,
    pub edges: Vec<u32>,
}

impl<'a> Graph<'a> {
    pub fn new(mir: &'a Mir, target: &'a Target) -> Self {
        let (readers, units, edges) = Default::default();
        let histories = vec![History { writer: NONE, readers: NONE }; mir.group_of.len() + 3];
        Self { mir, target, histories, readers, first_unit: 0, first_reader: 0, units, edges }
    }

    /// The last unit of this stretch to write a register.
    #[inline]
    pub fn writer_of(&self, reg: Reg) -> Option<&Unit> {
        self.unit(self.histories[reg as usize].writer)
    }

    #[inline]
    fn unit(&self, number: u32) -> Option<&Unit> {
        self.units.get(number.wrapping_sub(self.first_unit) as usize)
    }

    /// Goes on to another stretch.
    pub fn build(&mut self, code: &[u32], mentions: &Mentions) {
        let (mir, [lds, memory, fixed]) = (self.mir, [0, 1, 2].map(|index| self.mir.group_of.len() + index));
        self.first_unit += self.units.len() as u32;
        self.units.clear();
        self.edges.clear();
        self.first_reader += self.readers.len() as u32;
        self.readers.clear();
        for (&index, position) in code.iter().zip(0..) {
            let (instr, (reads, writes)) = (&mir.instrs[index as usize], mentions.in_instr(index));
            if position == 0 || !instr.has(Traits::GLUED) {
                let edges = self.edges.len() as u32;
                self.units.push(Unit {
                    code: position..position,
                    predecessors: edges..edges,
                    unplaced_successors: 0,
                    latency: 0,
                    previous_store: NONE,
                    rank: 0,
                });
            }
            reads.iter().for_each(|&reg| self.read(reg as usize, self.histories[reg as usize].writer));
            writes.iter().for_each(|&reg| self.write(reg as usize));
            for (resource, reads, writes) in
                [(lds, Traits::READS_LDS, Traits::WRITES_LDS), (memory, Traits::READS_MEMORY, Traits::WRITES_MEMORY)]
            {
                if instr.has(writes) {
                    self.units
                        .last_mut()
                        .into_iter()
                        .for_each(|unit| unit.previous_store = self.histories[resource].writer);
                    self.write(resource);
                } else if instr.has(reads) {
                    self.read(resource, self.conflicting_store(code, self.histories[resource].writer, instr));
                }
            }
            if [Slot::DST, Slot::SRC0].iter().any(|slot| mir.group(instr.regs[slot.index()]).fixed.is_some()) {
                self.write(fixed);
            }
            let (latency, last) = (self.latency(instr), self.units.len() - 1);
            let unit = &mut self.units[last];
            (unit.code.end, unit.predecessors.end, unit.latency) = (position + 1, self.edges.len() as u32, latency);
        }
    }

    /// Starts again, with each unit ranked by the longest chain of computations that leads to it.
    pub fn rank_by_depth(&mut self) {
        for index in 0..self.units.len() {
            for edge in self.units[index].predecessors.clone() {
                let earlier = &mut self.units[self.edges[edge as usize] as usize];
                earlier.unplaced_successors += 1;
                let depth = earlier.rank + u32::from(!earlier.is_load());
                self.units[index].rank = depth.max(self.units[index].rank);
            }
        }
    }

    fn current(&self) -> u32 {
        self.first_unit + self.units.len() as u32 - 1
    }

    #[inline]
    fn depend(&mut self, on: u32) {
        let earlier = on.wrapping_sub(self.first_unit);
        if (earlier as usize) < self.units.len() - 1 {
            self.units[earlier as usize].unplaced_successors += 1;
            self.edges.push(earlier);
        }
    }

    #[inline]
    fn read(&mut self, resource: usize, writer: u32) {
        self.depend(writer);
        let earlier =
            std::mem::replace(&mut self.histories[resource].readers, self.first_reader + self.readers.len() as u32);
        self.readers.push((self.current(), earlier));
    }

    #[inline]
    fn write(&mut self, resource: usize) {
        let History { writer, mut readers } = self.histories[resource];
        self.depend(writer);
        while let Some(&(reader, next)) = self.readers.get(readers.wrapping_sub(self.first_reader) as usize) {
            self.depend(reader);
            readers = next;
        }
        self.histories[resource] = History { writer: self.current(), readers: NONE };
    }

    /// Goes back from a unit that writes memory, past the stores that are known to leave a load's bytes alone.
    fn conflicting_store(&self, code: &[u32], mut writer: u32, load: &Instr) -> u32 {
        const MOST_PASSED: usize = 16;
        for _ in 0..MOST_PASSED {
            match self.unit(writer) {
                Some(unit)
                    if let &[store] = unit.of(code)
                        && self.mir.instrs[store as usize].is_apart_from(load) =>
                {
                    writer = unit.previous_store
                }
                _ => break,
            }
        }
        writer
    }

    fn latency(&self, instr: &Instr) -> u32 {
        let (format, is_cdna3) = (instr.inst.row.format, self.target.generation == Generation::Gfx94);
        let writes_scalar = || {
            [Slot::DST, Slot::DST1]
                .iter()
                .any(|slot| instr.regs[slot.index()] != 0 && self.mir.bank(instr.regs[slot.index()]) == Bank::Scalar)
        };
        match format {
            Format::Ds if instr.has(Traits::LOAD) => LDS_LATENCY,
            _ if instr.has(Traits::LOAD) => MEMORY_LATENCY,
            Format::Mai | Format::MaiScale => MATRIX_LATENCY,
            _ if is_cdna3 && format.is_vector_alu() && writes_scalar() => 2,
            // Its result cannot be read at once.
            _ if self.target.generation == Generation::Gfx11 && is_transcendental(&instr.inst) => {
                TRANSCENDENTAL_LATENCY
            }
            _ if is_cdna3 && is_transcendental(&instr.inst) => 1,
            // Neighbours that do not depend on each other can be paired.
            _ => u32::from(
                self.target.generation >= Generation::Gfx90a
                    && matches!(
                        instr.inst.op(),
                        I::V_ADD_F32 | I::V_SUB_F32 | I::V_MUL_F32 | I::V_FMA_F32 | I::V_FMAAK_F32 | I::V_FMAMK_F32
                    ),
            ),
        }
    }
}
