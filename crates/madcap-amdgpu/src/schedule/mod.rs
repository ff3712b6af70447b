//! Orders each stretch of code between barriers, from the bottom up.
//!
//! An instruction goes just before its first use if that frees as many registers as it takes, and else keeps its place.
//! Loads are held back, so that they end up earlier and in batches, for as long as that costs no occupancy. A stretch
//! that needs many registers is also tried in order of depth, and the better of the two is kept.

mod ready;
mod spans;

use std::cmp::Reverse;

use std::ops::Range;

use madcap_amd_isa::{Format, Generation, Op as I, Slot};

use self::ready::Ready;
use self::spans::{Span, estimate_liveness, file_of};
use crate::mir::{Bank, Instr, Mir, Reg, Traits};
use crate::operands::{is_transcendental, is_vector_memory};
use crate::{Context, abi};

const NONE: u32 = u32::MAX;
/// Allocation needs some registers more than are live, for alignment.
const SLACK: i32 = 6;
/// Loads that start early are worth more than the last waves that fewer registers than this would allow.
const LEAST_PRESSURE: i32 = 33;
const CROWDED: i32 = 64;
const CROWDED_SLACK: i32 = 14;
const MATRIX_LATENCY: u32 = 12;
const SCALAR_BUDGET: i32 = 72;
const FEWEST_TO_RETRY: usize = 32;
/// The registers' worth of loads that start together even where that is over the budget.
const BATCH: i32 = 12;
/// In instructions. Starting a load earlier still would gain nothing.
const LONGEST_OVERDUE: u32 = 400;

/// Instructions that are glued together.
struct Unit {
    code: Range<u32>,
    /// Its stretch of [`Scheduler::edges`].
    predecessors: Range<u32>,
    unplaced_successors: u32,
    /// The instructions that should come between it and the first use of its result.
    latency: u32,
    /// For a store, the unit that wrote its kind of memory before it.
    previous_store: u32,
    /// Of two that could be placed, the one that is greater in this goes later. Equal ones keep their order.
    rank: u32,
}

impl Unit {
    fn of<'c>(&self, code: &'c [u32]) -> &'c [u32] {
        &code[self.code.start as usize..self.code.end as usize]
    }

    fn is_load(&self) -> bool {
        self.latency > MATRIX_LATENCY
    }
}

/// The last unit to write a register or a kind of memory, and a linked list of those that have read it since.
#[derive(Clone, Copy)]
struct History {
    writer: u32,
    readers: u32,
}

struct Scheduler<'a> {
    mir: &'a Mir,
    cx: &'a Context<'a>,
    spans: Vec<Span>,
    /// By register: the last block in which its liveness was noted, and what it was.
    live: Vec<(u32, bool)>,
    /// What that was before each change in this stretch.
    changes: Vec<(Reg, (u32, bool))>,
    block: u32,
    /// Live vector registers, and live scalar ones.
    pressure: [i32; 2],
    budget: i32,
    /// With more registers than this, fewer waves would fit.
    ceiling: i32,
    limit: i32,

    /// By register, and then for LDS, other memory and the fixed registers.
    histories: Vec<History>,
    readers: Vec<(u32, u32)>,
    /// The units of all stretches so far are numbered on, so that no history needs clearing.
    first_unit: u32,
    units: Vec<Unit>,
    edges: Vec<u32>,
    /// The instructions that are to get [`Traits::JOINS_CLAUSE`], and the results of those placed last in a row.
    in_clauses: Vec<u32>,
    clause_results: i32,
}

pub fn schedule(mir: &mut Mir, cx: &Context<'_>) {
    let (spans, pressures) = estimate_liveness(mir);
    let mut scheduler = Scheduler {
        mir,
        cx,
        live: vec![(NONE, false); spans.len()],
        histories: vec![History { writer: NONE, readers: NONE }; spans.len() + 3],
        spans,
        changes: Vec::new(),
        block: 0,
        pressure: [0; 2],
        budget: 0,
        // Spilling costs more than any latency, so this keeps further from the limit.
        limit: (cx.vgpr_limit().min(256) * 7 / 8) as i32,
        readers: Vec::new(),
        first_unit: 0,
        units: Vec::new(),
        edges: Vec::new(),
        in_clauses: Vec::new(),
        clause_results: 0,
        ceiling: 0,
    };
    scheduler.afford(pressures.iter().map(|pressure| pressure[0]).fold(LEAST_PRESSURE, i32::max));
    let orders: Vec<_> = (0..)
        .zip(pressures)
        .take(mir.blocks.len())
        .map(|(block, pressure)| scheduler.order_block(block, pressure))
        .collect();
    for index in scheduler.in_clauses {
        mir.instrs[index as usize].traits |= Traits::JOINS_CLAUSE;
    }
    mir.blocks.iter_mut().zip(orders).for_each(|(block, order)| block.code = order);
}

impl Scheduler<'_> {
    /// Raises the budget to the most registers that allow as many waves as this pressure does.
    fn afford(&mut self, pressure: i32) {
        let waves = abi::occupancy(self.cx.target, (pressure + SLACK / 2).max(0) as u32);
        // A crowded file has less room for the batch that may go over.
        let slack = if pressure > CROWDED { CROWDED_SLACK } else { SLACK };
        let ceiling = abi::vgprs_for_occupancy(self.cx.target, waves) as i32;
        (self.budget, self.ceiling) = (self.limit.min(ceiling - slack).max(self.budget), ceiling.max(self.ceiling));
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
        for &index in code {
            mir.instrs[index as usize].each_write(|reg| {
                if self.spans[reg as usize].is_merged {
                    self.set_live(reg, true)
                }
            });
        }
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

    /// Goes back from a unit that writes memory, past the stores that are known to leave a load's bytes alone.
    fn conflicting_store(&self, code: &[u32], mut writer: u32, load: &Instr) -> u32 {
        const MOST_PASSED: usize = 16;
        for _ in 0..MOST_PASSED {
            match writer.checked_sub(self.first_unit).and_then(|index| self.units.get(index as usize)) {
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
                    previous_store: NONE,
                    rank: 0,
                });
            }
            instr.each_read(|reg| self.access(reg as usize, false));
            instr.each_write(|reg| self.access(reg as usize, true));
            for (resource, reads, writes) in
                [(lds, Traits::READS_LDS, Traits::WRITES_LDS), (memory, Traits::READS_MEMORY, Traits::WRITES_MEMORY)]
            {
                let History { writer, readers } = self.histories[resource];
                if instr.has(writes) {
                    self.units.last_mut().into_iter().for_each(|unit| unit.previous_store = writer);
                    self.access(resource, true);
                } else if instr.has(reads) {
                    self.depend(self.conflicting_store(code, writer, instr));
                    self.histories[resource].readers = self.readers.len() as u32;
                    self.readers.push((self.first_unit + self.units.len() as u32 - 1, readers));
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
            (_, span) => span.reaches_end_of(self.block),
        }
    }

    /// The registers that become live with a read. Those that one load fills come all at once, and those of a load with
    /// no other use go wherever that use goes.
    fn cost_of_reading(&self, reg: Reg) -> i32 {
        let writer = self.histories[reg as usize].writer.checked_sub(self.first_unit);
        match writer.and_then(|index| self.units.get(index as usize)).filter(|unit| unit.is_load()) {
            _ if self.is_live(reg) => 0,
            None => 1,
            Some(load) => (load.unplaced_successors > 1).into(),
        }
    }

    /// How many more registers of each file would be live above some instructions than are below.
    fn growth(&self, code: &[u32]) -> [i32; 2] {
        let mut growth = [0; 2];
        for instr in code.iter().map(|&index| &self.mir.instrs[index as usize]) {
            let result = instr.regs[Slot::DST.index()];
            if !instr.has(Traits::UPDATES) && (result == 0 || result != instr.regs[Slot::SRC2.index()]) {
                instr
                    .each_write(|reg| growth[file_of(self.mir, reg)] -= i32::from(self.is_live(reg) || code.len() > 1));
            }
            instr.each_read(|reg| growth[file_of(self.mir, reg)] += self.cost_of_reading(reg));
        }
        growth
    }

    #[inline]
    fn set_live(&mut self, reg: Reg, is_live: bool) {
        self.pressure[file_of(self.mir, reg)] += i32::from(is_live) - i32::from(self.is_live(reg));
        self.changes.push((reg, std::mem::replace(&mut self.live[reg as usize], (self.block, is_live))));
    }

    fn place(&mut self, code: &[u32], reversed: &mut Vec<u32>) {
        for &index in code.iter().rev() {
            let instr = &self.mir.instrs[index as usize];
            instr.each_write(|reg| self.set_live(reg, false));
            instr.each_read(|reg| self.set_live(reg, true));
            reversed.push(index);
        }
    }

    fn order_stretch(&mut self, code: &[u32], reversed: &mut Vec<u32>) {
        if code.len() < 2 {
            return self.place(code, reversed);
        }
        self.find_dependencies(code);
        self.changes.clear();
        let (start, pressure, budget, ceiling) = (reversed.len(), self.pressure, self.budget, self.ceiling);
        let peak = self.order_units(code, reversed);
        if peak <= budget + SLACK || self.units.len() < FEWEST_TO_RETRY {
            return;
        }

        // Long sums that share their terms need fewer registers if they advance together.
        let (first_order, first_budget) = (reversed.split_off(start), (self.budget, self.ceiling));
        self.changes.drain(..).rev().for_each(|(reg, old)| self.live[reg as usize] = old);
        (self.pressure, self.budget, self.ceiling) = (pressure, budget, ceiling);
        for index in 0..self.units.len() {
            self.units[index].rank = 0;
            for edge in self.units[index].predecessors.clone() {
                let earlier = &mut self.units[self.edges[edge as usize] as usize];
                earlier.unplaced_successors += 1;
                let depth = earlier.rank + u32::from(!earlier.is_load());
                self.units[index].rank = depth.max(self.units[index].rank);
            }
        }
        if self.order_units(code, reversed) >= peak {
            reversed.truncate(start);
            reversed.extend(first_order);
            (self.budget, self.ceiling) = first_budget;
        }
    }

    /// Gives the most vector registers that were needed, not counting those of loads that were held back by choice.
    fn order_units(&mut self, code: &[u32], reversed: &mut Vec<u32>) -> i32 {
        let mut ready = Ready::default();
        for index in (0..self.units.len() as u32).filter(|&index| self.units[index as usize].unplaced_successors == 0) {
            let unit = &self.units[index as usize];
            if unit.is_load() { ready.hold(index, unit.latency, 0) } else { ready.in_order.push((unit.rank, index)) }
        }
        while let Some(index) = self.choose(code, &mut ready) {
            let unit = &self.units[index as usize];
            let (own, predecessors, latency) = (unit.of(code), unit.predecessors.clone(), unit.latency);
            self.place(own, reversed);
            if let &[only] = own
                && self.cx.replays_accesses()
            {
                self.note_clause(only);
            }
            ready.clock += own
                .iter()
                .filter(|&&index| !self.mir.instrs[index as usize].has(Traits::COPY | Traits::MARKER))
                .count() as u32;
            for edge in predecessors {
                let earlier = self.edges[edge as usize];
                let unit = &mut self.units[earlier as usize];
                unit.unplaced_successors -= 1;
                if unit.unplaced_successors == 0 {
                    let is_chained = latency == MATRIX_LATENCY && unit.latency == MATRIX_LATENCY;
                    self.release(code, earlier, is_chained, &mut ready);
                }
            }
        }
        ready.peak
    }

    fn note_clause(&mut self, index: u32) {
        let instr = &self.mir.instrs[index as usize];
        let results = self.clause_results + instr.run(Slot::DST.index()).len() as i32;
        if is_vector_memory(instr.inst.row.format)
            && !instr.has(Traits::UPDATES | Traits::RETURNS_IN_DATA)
            && self.pressure[0] + results + SLACK / 2 <= self.budget
        {
            self.in_clauses.push(index);
            self.clause_results = results;
        } else if !instr.has(Traits::COPY | Traits::MARKER) {
            self.clause_results = 0;
        }
    }

    /// Files a unit whose successors have all been placed.
    fn release(&self, code: &[u32], index: u32, is_chained: bool, ready: &mut Ready) {
        let unit = &self.units[index as usize];
        match self.growth(unit.of(code)) {
            [vector, _] if unit.is_load() => ready.hold(index, unit.latency, -vector),
            _ if unit.latency > 0 && !is_chained => ready.delayed.push((Reverse(ready.clock + unit.latency), index)),
            [..0, _] | [0, ..=0] => ready.sinking.push(index),
            [_, ..0] if self.pressure[1] > SCALAR_BUDGET => ready.sinking.push(index),
            _ => ready.in_order.push((unit.rank, index)),
        }
    }

    /// A load whose address takes more registers than its result keeps its place, unless there are some to spare.
    fn next_of_batch(&self, code: &[u32], ready: &mut Ready) -> Option<u32> {
        while let Some(load) = ready.batch.pop() {
            let [vector, scalar] = self.growth(self.units[load as usize].of(code));
            if vector <= 0 || scalar < 0 || self.pressure[0] + vector <= self.budget {
                return Some(load);
            }
            ready.in_order.push((self.units[load as usize].rank, load));
        }
        None
    }

    fn choose(&mut self, code: &[u32], ready: &mut Ready) -> Option<u32> {
        if let Some(load) = self.next_of_batch(code, ready) {
            return Some(load);
        }
        let is_over = self.pressure[0] > self.budget;
        let is_idle = ready.sinking.is_empty() && ready.in_order.is_empty();
        let has_batch =
            ready.held_registers >= BATCH || self.pressure[0] > (self.limit + BATCH).min(self.ceiling - SLACK / 2);
        let frees_scalars =
            || ready.loads.front().is_some_and(|load| self.growth(self.units[load.unit as usize].of(code))[1] < 0);
        if !ready.loads.is_empty()
            && (is_over && has_batch && ready.held_registers > 0
                || is_idle && ready.delayed.is_empty()
                || self.pressure[1] > SCALAR_BUDGET && frees_scalars()
                || ready.is_overdue())
        {
            ready.start_batch(is_idle);
            if let Some(load) = self.next_of_batch(code, ready) {
                return Some(load);
            }
        }
        while let Some(&(_, index)) = ready.delayed.peek().filter(|&&(Reverse(due), _)| {
            due <= ready.clock || is_over || ready.sinking.is_empty() && ready.in_order.is_empty()
        }) {
            ready.delayed.pop();
            match self.growth(self.units[index as usize].of(code)) {
                [vector, scalar] if vector > 0 && scalar >= 0 => {
                    ready.in_order.push((self.units[index as usize].rank, index))
                }
                _ => return Some(index),
            }
        }
        if let Some(index) = ready.sinking.pop() {
            return Some(index);
        }
        let (_, index) = ready.in_order.pop()?;
        let needed = self.pressure[0] - ready.held_registers;
        if needed > ready.peak && self.growth(self.units[index as usize].of(code))[0] > 0 {
            ready.peak = needed;
            if needed > self.budget + SLACK {
                self.afford(needed);
            }
        }
        Some(index)
    }
}
