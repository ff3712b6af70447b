//! Orders each stretch of code between barriers, from the bottom up.
//!
//! An instruction goes just before its first use if that frees as many registers as it takes, and else keeps its place.
//! One with a slow result is held back, so that it ends up earlier, for as long as that costs no occupancy.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use madcap_amd_isa::{Format, Generation, Op as I, Slot};

use crate::mir::{Bank, Instr, Mir, Reg, Traits};
use crate::operands::is_transcendental;
use crate::{Context, abi};

const NONE: u32 = u32::MAX;
/// Allocation needs some registers more than are live, for alignment.
const SLACK: i32 = 6;
/// Loads that start early are worth more than the last waves that fewer registers than this would allow.
const LEAST_PRESSURE: i32 = 33;
const MATRIX_LATENCY: u32 = 12;
const SCALAR_BUDGET: i32 = 72;

/// Instructions that are glued together.
struct Unit {
    code: Range<u32>,
    /// Its stretch of [`Scheduler::edges`].
    predecessors: Range<u32>,
    unplaced_successors: u32,
    /// The instructions that should come between it and the first use of its result.
    latency: u32,
    due: u32,
}

/// The last unit to write a register or a kind of memory, and a linked list of those that have read it since.
#[derive(Clone, Copy)]
struct History {
    writer: u32,
    readers: u32,
}

/// The first and last blocks in which a register may be live.
#[derive(Clone, Copy)]
struct Span {
    first: u32,
    last: u32,
    is_live_out_of_last: bool,
}

struct Scheduler<'a> {
    mir: &'a Mir,
    cx: &'a Context<'a>,
    spans: Vec<Span>,
    /// By register: the last block in which its liveness was noted, and what it was.
    live: Vec<(u32, bool)>,
    block: u32,
    /// Live vector registers, and live scalar ones.
    pressure: [i32; 2],
    budget: i32,
    limit: i32,

    /// By register, and then for LDS, other memory and the fixed registers.
    histories: Vec<History>,
    readers: Vec<(u32, u32)>,
    /// The units of all stretches so far are numbered on, so that no history needs clearing.
    first_unit: u32,
    units: Vec<Unit>,
    edges: Vec<u32>,
}

pub fn schedule(mir: &mut Mir, cx: &Context<'_>) {
    let (spans, pressures) = estimate_liveness(mir);
    let mut scheduler = Scheduler {
        mir,
        cx,
        live: vec![(NONE, false); spans.len()],
        histories: vec![History { writer: NONE, readers: NONE }; spans.len() + 3],
        spans,
        block: 0,
        pressure: [0; 2],
        budget: 0,
        // Spilling costs more than any latency, so this keeps further from the limit.
        limit: (cx.vgpr_limit().min(256) * 7 / 8) as i32,
        readers: Vec::new(),
        first_unit: 0,
        units: Vec::new(),
        edges: Vec::new(),
    };
    scheduler.afford(pressures.iter().map(|pressure| pressure[0]).fold(LEAST_PRESSURE, i32::max));
    let orders: Vec<_> = (0..)
        .zip(pressures)
        .take(mir.blocks.len())
        .map(|(block, pressure)| scheduler.order_block(block, pressure))
        .collect();
    mir.blocks.iter_mut().zip(orders).for_each(|(block, order)| block.code = order);
}

/// Takes a register to be live in all blocks between its first and last. Also gives the pressure at each block's end.
fn estimate_liveness(mir: &Mir) -> (Vec<Span>, Vec<[i32; 2]>) {
    let mut spans = vec![Span { first: NONE, last: 0, is_live_out_of_last: false }; mir.group_of.len()];
    for (data, block) in mir.blocks.iter().zip(0..) {
        for instr in data.code.iter().map(|&index| &mir.instrs[index as usize]) {
            let mut note = |reg: Reg, is_write: bool| {
                let first = spans[reg as usize].first.min(block);
                let is_live_out_of_last =
                    first != block && (is_write || data.loop_depth > mir.blocks[first as usize].loop_depth);
                spans[reg as usize] = Span { first, last: block, is_live_out_of_last };
            };
            instr.each_read(|reg| note(reg, false));
            instr.each_write(|reg| note(reg, true));
        }
    }
    let mut pressures = vec![[0; 2]; mir.blocks.len() + 1];
    for (span, reg) in spans.iter().zip(0..).filter(|(span, _)| span.first != NONE) {
        pressures[span.first as usize][file_of(mir, reg)] += 1;
        pressures[span.last as usize + usize::from(span.is_live_out_of_last)][file_of(mir, reg)] -= 1;
    }
    (1..pressures.len())
        .for_each(|block| pressures[block] = [0, 1].map(|file| pressures[block - 1][file] + pressures[block][file]));
    (spans, pressures)
}

fn file_of(mir: &Mir, reg: Reg) -> usize {
    usize::from(mir.bank(reg) == Bank::Scalar)
}

impl Scheduler<'_> {
    /// Raises the budget to the most registers that allow as many waves as this pressure does.
    fn afford(&mut self, pressure: i32) {
        let waves = abi::occupancy(self.cx.target, (pressure + SLACK / 2).max(0) as u32);
        self.budget = self.limit.min(abi::vgprs_for_occupancy(self.cx.target, waves) as i32 - SLACK).max(self.budget);
    }

    fn latency(&self, instr: &Instr) -> u32 {
        let (format, is_cdna3) = (instr.inst.row.format, self.cx.target.generation == Generation::Gfx94);
        let writes_scalar = || {
            [Slot::DST, Slot::DST1]
                .iter()
                .any(|slot| instr.regs[slot.index()] != 0 && self.mir.bank(instr.regs[slot.index()]) == Bank::Scalar)
        };
        match format {
            Format::Ds if instr.has(Traits::LOAD) => 64,
            _ if instr.has(Traits::LOAD) => 200,
            Format::Mai | Format::MaiScale => MATRIX_LATENCY,
            _ if is_cdna3 && format.is_vector_alu() && writes_scalar() => 2,
            // Its result cannot be read at once.
            _ if is_transcendental(&instr.inst) && self.cx.target.generation == Generation::Gfx11 => 6,
            _ if is_transcendental(&instr.inst) && is_cdna3 => 1,
            // Neighbours that do not depend on each other can be paired.
            _ => u32::from(
                self.cx.target.generation >= Generation::Gfx90a
                    && matches!(
                        instr.inst.op(),
                        I::V_ADD_F32 | I::V_SUB_F32 | I::V_MUL_F32 | I::V_FMA_F32 | I::V_FMAAK_F32 | I::V_FMAMK_F32
                    ),
            ),
        }
    }

    fn order_block(&mut self, block: u32, pressure: [i32; 2]) -> Vec<u32> {
        (self.block, self.pressure) = (block, pressure);
        let (mir, code) = (self.mir, &self.mir.blocks[block as usize].code);
        let (mut reversed, mut end, mut stretch_end) = (Vec::with_capacity(code.len()), code.len(), code.len());
        while end > 0 {
            let start =
                code[..end].iter().rposition(|&index| !mir.instrs[index as usize].has(Traits::GLUED)).unwrap_or(0);
            if code[start..end].iter().any(|&index| mir.instrs[index as usize].has(Traits::BARRIER)) {
                self.order_stretch(&code[end..stretch_end], &mut reversed);
                self.place(&code[start..end], &mut reversed);
                stretch_end = start;
            }
            end = start;
        }
        self.order_stretch(&code[..stretch_end], &mut reversed);
        reversed.reverse();
        reversed
    }

    fn depend(&mut self, on: u32) {
        if let Some(earlier) =
            on.checked_sub(self.first_unit).filter(|&earlier| (earlier as usize) < self.units.len() - 1)
        {
            self.units[earlier as usize].unplaced_successors += 1;
            self.edges.push(earlier);
        }
    }

    fn access(&mut self, resource: usize, is_write: bool) {
        let (unit, History { writer, mut readers }) =
            (self.first_unit + self.units.len() as u32 - 1, self.histories[resource]);
        self.depend(writer);
        if is_write {
            while let Some(&(reader, next)) =
                self.readers.get(readers as usize).filter(|(reader, _)| *reader >= self.first_unit)
            {
                self.depend(reader);
                readers = next;
            }
            self.histories[resource] = History { writer: unit, readers: NONE };
        } else {
            self.histories[resource].readers = self.readers.len() as u32;
            self.readers.push((unit, readers));
        }
    }

    fn find_dependencies(&mut self, code: &[u32]) {
        let (mir, [lds, memory, fixed]) = (self.mir, [0, 1, 2].map(|index| self.spans.len() + index));
        self.first_unit += self.units.len() as u32;
        self.units.clear();
        self.edges.clear();
        for (instr, position) in code.iter().map(|&index| &mir.instrs[index as usize]).zip(0..) {
            if position == 0 || !instr.has(Traits::GLUED) {
                let edges = self.edges.len() as u32;
                self.units.push(Unit {
                    code: position..position,
                    predecessors: edges..edges,
                    unplaced_successors: 0,
                    latency: 0,
                    due: 0,
                });
            }
            instr.each_read(|reg| self.access(reg as usize, false));
            instr.each_write(|reg| self.access(reg as usize, true));
            for (resource, reads, writes) in
                [(lds, Traits::READS_LDS, Traits::WRITES_LDS), (memory, Traits::READS_MEMORY, Traits::WRITES_MEMORY)]
            {
                if instr.has(reads | writes) {
                    self.access(resource, instr.has(writes));
                }
            }
            if [Slot::DST, Slot::SRC0].iter().any(|slot| mir.group(instr.regs[slot.index()]).fixed.is_some()) {
                self.access(fixed, true);
            }
            let (latency, last) = (self.latency(instr), self.units.len() - 1);
            let unit = &mut self.units[last];
            (unit.code.end, unit.predecessors.end, unit.latency) = (position + 1, self.edges.len() as u32, latency);
        }
    }

    fn is_live(&self, reg: Reg) -> bool {
        match (self.live[reg as usize], self.spans[reg as usize]) {
            ((block, is_live), _) if block == self.block => is_live,
            (_, span) => span.last > self.block || span.is_live_out_of_last,
        }
    }

    /// Whether a register is loaded in this stretch for one instruction, so that it goes wherever that goes.
    fn follows_its_use(&self, reg: Reg) -> bool {
        let unit = self.histories[reg as usize]
            .writer
            .checked_sub(self.first_unit)
            .and_then(|index| self.units.get(index as usize));
        unit.is_some_and(|unit| unit.latency > MATRIX_LATENCY && unit.unplaced_successors == 1)
    }

    /// How many more registers of each file would be live above some instructions than are below.
    fn growth(&self, code: &[u32]) -> [i32; 2] {
        let mut growth = [0; 2];
        for instr in code.iter().map(|&index| &self.mir.instrs[index as usize]) {
            instr.each_write(|reg| growth[file_of(self.mir, reg)] -= i32::from(self.is_live(reg) || code.len() > 1));
            instr.each_read(|reg| {
                growth[file_of(self.mir, reg)] += i32::from(!self.is_live(reg) && !self.follows_its_use(reg))
            });
        }
        growth
    }

    fn place(&mut self, code: &[u32], reversed: &mut Vec<u32>) {
        for &index in code.iter().rev() {
            let instr = &self.mir.instrs[index as usize];
            let mut set = |reg: Reg, is_live: bool| {
                self.pressure[file_of(self.mir, reg)] += i32::from(is_live) - i32::from(self.is_live(reg));
                self.live[reg as usize] = (self.block, is_live);
            };
            instr.each_write(|reg| set(reg, false));
            instr.each_read(|reg| set(reg, true));
            reversed.push(index);
        }
    }

    fn order_stretch(&mut self, code: &[u32], reversed: &mut Vec<u32>) {
        if code.len() < 2 {
            return self.place(code, reversed);
        }
        self.find_dependencies(code);
        let code_of = |unit: &Unit| &code[unit.code.start as usize..unit.code.end as usize];
        let (mut in_order, mut held, mut sinking, mut clock) = (BinaryHeap::new(), BinaryHeap::new(), Vec::new(), 0);
        for (unit, index) in self.units.iter().zip(0u32..).filter(|(unit, _)| unit.unplaced_successors == 0) {
            if unit.latency > 2 { held.push((Reverse(unit.latency), index)) } else { in_order.push(index) }
        }
        loop {
            let is_tight = self.pressure[0] > self.budget
                || self.pressure[1] > SCALAR_BUDGET
                    && held.peek().is_some_and(|&(_, index)| self.growth(code_of(&self.units[index as usize]))[1] < 0);
            let index = match held.peek() {
                Some(&(Reverse(due), index))
                    if due <= clock || is_tight || sinking.is_empty() && in_order.is_empty() =>
                {
                    held.pop();
                    let [vector, scalar] = self.growth(code_of(&self.units[index as usize]));
                    if vector > 0 && scalar >= 0 {
                        in_order.push(index);
                        continue;
                    }
                    index
                }
                _ => {
                    let Some(index) = sinking.pop().or_else(|| in_order.pop()) else { return };
                    if held.is_empty() && sinking.is_empty() && self.pressure[0] > self.budget + SLACK {
                        self.afford(self.pressure[0]);
                    }
                    index
                }
            };
            let unit = &self.units[index as usize];
            let (own, predecessors, is_matrix) =
                (code_of(unit), unit.predecessors.clone(), unit.latency == MATRIX_LATENCY);
            self.place(own, reversed);
            clock += own
                .iter()
                .filter(|&&index| !self.mir.instrs[index as usize].has(Traits::COPY | Traits::MARKER))
                .count() as u32;
            for edge in predecessors {
                let earlier = self.edges[edge as usize];
                let unit = &mut self.units[earlier as usize];
                unit.unplaced_successors -= 1;
                unit.due = clock + if is_matrix && unit.latency == MATRIX_LATENCY { 0 } else { unit.latency };
                if unit.unplaced_successors > 0 {
                    continue;
                }
                let (due, own) = (unit.due, code_of(unit));
                match self.growth(own) {
                    _ if due > clock => held.push((Reverse(due), earlier)),
                    [..0, _] | [0, ..=0] => sinking.push(earlier),
                    [_, ..0] if self.pressure[1] > SCALAR_BUDGET => sinking.push(earlier),
                    _ => in_order.push(earlier),
                }
            }
        }
    }
}
