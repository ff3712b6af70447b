//! Orders each stretch of code between barriers, from the bottom up.
//!
//! An instruction goes just before its first use if that frees as many registers as it takes, and else keeps its place.
//! Loads are held back, so that they end up earlier and in batches, for as long as that costs no occupancy. A stretch
//! that needs many registers is also tried in order of depth, and the better of the two is kept.

mod graph;
mod mentions;
mod pressure;
mod ready;

use std::cmp::Reverse;

use madcap_amd_isa::Slot;

use self::graph::{Graph, MATRIX_LATENCY};
use self::mentions::Mentions;
use self::pressure::{Counts, Pressure};
use self::ready::Ready;
use crate::mir::{Mir, Traits};
use crate::operands::is_vector_memory;
use crate::{Context, abi};

const NONE: u32 = u32::MAX;
/// Allocation needs some registers more than are live, for alignment.
const SLACK: i32 = 6;
/// Loads that start early are worth more than the last waves that fewer registers than this would allow.
const LEAST_PRESSURE: i32 = 33;
/// Above this pressure, the file has less room for a batch of loads that goes over the budget.
const CROWDED: i32 = 64;
const CROWDED_SLACK: i32 = 14;
/// Past so many live scalar registers, freeing them comes first.
const SCALAR_BUDGET: i32 = 72;
/// In units.
const FEWEST_TO_RETRY: usize = 32;
/// The registers' worth of loads that start together even where that is over the budget.
const BATCH: i32 = 12;
/// In instructions. Starting a load earlier still would gain nothing.
const LONGEST_OVERDUE: u32 = 400;

/// In vector registers.
#[derive(Clone, Copy, Default)]
struct Room {
    /// What loads may fill.
    budget: i32,
    /// With more than this, fewer waves would fit.
    ceiling: i32,
}

struct Scheduler<'a> {
    mir: &'a Mir,
    cx: &'a Context<'a>,
    mentions: &'a Mentions,
    graph: Graph<'a>,
    pressure: Pressure,
    ready: Ready,
    room: Room,
    limit: i32,
    /// The code of each block so far, backwards.
    placed: Vec<u32>,
    /// The instructions that are to get [`Traits::JOINS_CLAUSE`], and the results of those placed last in a row.
    in_clauses: Vec<u32>,
    clause_results: i32,
}

pub fn schedule(mir: &mut Mir, cx: &Context<'_>) {
    let mentions = &Mentions::of(mir);
    let mut scheduler = Scheduler {
        mir,
        cx,
        mentions,
        graph: Graph::new(mir, cx.target),
        pressure: Pressure::of(mir, mentions),
        ready: Ready::default(),
        room: Room::default(),
        // Spilling costs more than any latency, so this keeps further from the limit.
        limit: (cx.vgpr_limit().min(abi::NUMBERED_VGPRS) * 7 / 8) as i32,
        placed: Vec::with_capacity(mir.instrs.len()),
        in_clauses: Vec::new(),
        clause_results: 0,
    };
    scheduler.afford(scheduler.pressure.at_ends.iter().map(|counts| counts[0]).fold(LEAST_PRESSURE, i32::max));
    mir.blocks.iter().zip(0..).for_each(|(data, block)| scheduler.order_block(block, &data.code));
    let (mut placed, in_clauses) = (scheduler.placed.into_iter(), scheduler.in_clauses);
    for block in &mut mir.blocks {
        block.code.iter_mut().rev().zip(&mut placed).for_each(|(old, new)| *old = new);
    }
    in_clauses.into_iter().for_each(|index| mir.instrs[index as usize].traits |= Traits::JOINS_CLAUSE);
    free_lone_accesses(mir);
}

/// An access with no other beside it may overwrite its own operands.
fn free_lone_accesses(mir: &mut Mir) {
    for block in &mir.blocks {
        let (mut length, mut latest) = (0, 0);
        for &index in &block.code {
            let instr = &mir.instrs[index as usize];
            if is_vector_memory(instr.inst.row.format) {
                (length, latest) = (length + 1, index);
            } else if !instr.has(Traits::COPY | Traits::MARKER) && std::mem::take(&mut length) == 1 {
                mir.instrs[latest as usize].traits -= Traits::JOINS_CLAUSE;
            }
        }
    }
}

impl Scheduler<'_> {
    /// Raises the budget to the most registers that allow as many waves as this pressure does.
    fn afford(&mut self, pressure: i32) {
        let waves = abi::occupancy(self.cx.target, (pressure + SLACK / 2).max(0) as u32);
        let ceiling = abi::vgprs_for_occupancy(self.cx.target, waves) as i32;
        let budget = self.limit.min(ceiling - if pressure > CROWDED { CROWDED_SLACK } else { SLACK });
        self.room = Room { budget: budget.max(self.room.budget), ceiling: ceiling.max(self.room.ceiling) };
    }

    fn order_block(&mut self, block: u32, code: &[u32]) {
        self.pressure.enter(block, code, self.mentions);
        let (mut end, mut stretch_end, mut is_barrier) = (code.len(), code.len(), false);
        for (start, &index) in code.iter().enumerate().rev() {
            let instr = &self.mir.instrs[index as usize];
            is_barrier |= instr.has(Traits::BARRIER);
            if start == 0 || !instr.has(Traits::GLUED) {
                if std::mem::take(&mut is_barrier) {
                    self.order_stretch(&code[end..stretch_end]);
                    self.place(&code[start..end]);
                    stretch_end = start;
                }
                end = start;
            }
        }
        self.order_stretch(&code[..stretch_end]);
    }

    /// How many more registers of each file would be live above a unit than are below.
    fn growth(&self, code: &[u32], unit: u32) -> Counts {
        let (code, mut growth) = (self.graph.units[unit as usize].of(code), [0; 2]);
        for &index in code {
            let (instr, (reads, writes)) = (&self.mir.instrs[index as usize], self.mentions.in_instr(index));
            let result = instr.regs[Slot::DST.index()];
            if !instr.has(Traits::UPDATES) && (result == 0 || result != instr.regs[Slot::SRC2.index()]) {
                for (is_live, file) in writes.iter().map(|&reg| self.pressure.of_register(reg)) {
                    growth[file] -= i32::from(is_live || code.len() > 1);
                }
            }
            for &reg in reads {
                if let (false, file) = self.pressure.of_register(reg) {
                    // A load with no other use goes wherever this one goes.
                    let follows =
                        self.graph.writer_of(reg).is_some_and(|unit| unit.is_load() && unit.unplaced_successors <= 1);
                    growth[file] += i32::from(!follows);
                }
            }
        }
        growth
    }

    fn place(&mut self, code: &[u32]) {
        for &index in code.iter().rev() {
            let (reads, writes) = self.mentions.in_instr(index);
            writes.iter().for_each(|&reg| self.pressure.set_live(reg, false));
            reads.iter().for_each(|&reg| self.pressure.set_live(reg, true));
            self.placed.push(index);
        }
    }

    #[inline]
    fn order_stretch(&mut self, code: &[u32]) {
        match code.len() {
            0 => {}
            1 => self.place(code),
            _ => self.order_by_the_better_rank(code),
        }
    }

    fn order_by_the_better_rank(&mut self, code: &[u32]) {
        self.graph.build(code, self.mentions);
        let (start, checkpoint, room) = (self.placed.len(), self.pressure.checkpoint(), self.room);
        let peak = self.order_units(code);
        if peak <= room.budget + SLACK || self.graph.units.len() < FEWEST_TO_RETRY {
            return;
        }
        // Long sums that share their terms need fewer registers if they advance together.
        let (first_order, first_room) = (self.placed.split_off(start), std::mem::replace(&mut self.room, room));
        self.pressure.roll_back(checkpoint);
        self.graph.rank_by_depth();
        if self.order_units(code) >= peak {
            self.placed[start..].copy_from_slice(&first_order);
            self.room = first_room;
        }
    }

    /// Gives the most vector registers that were needed, not counting those of loads that were held back by choice.
    fn order_units(&mut self, code: &[u32]) -> i32 {
        (self.ready.clock, self.ready.peak) = (0, 0);
        for (unit, index) in self.graph.units.iter().zip(0..).filter(|(unit, _)| unit.unplaced_successors == 0) {
            if unit.is_load() {
                self.ready.hold(index, unit.latency, 0)
            } else {
                self.ready.keep_in_order(index, unit.rank)
            }
        }
        while let Some(index) = self.choose(code) {
            let unit = &self.graph.units[index as usize];
            let (own, predecessors, latency) = (unit.of(code), unit.predecessors.clone(), unit.latency);
            self.place(own);
            if let &[only] = own
                && abi::replays_accesses(self.cx.target)
            {
                self.note_clause(only);
            }
            self.ready.clock += own
                .iter()
                .filter(|&&index| !self.mir.instrs[index as usize].has(Traits::COPY | Traits::MARKER))
                .count() as u32;
            for edge in predecessors {
                let earlier = self.graph.edges[edge as usize];
                let unit = &mut self.graph.units[earlier as usize];
                unit.unplaced_successors -= 1;
                if unit.unplaced_successors == 0 {
                    let is_chained = latency == MATRIX_LATENCY && unit.latency == MATRIX_LATENCY;
                    self.release(code, earlier, is_chained);
                }
            }
        }
        self.ready.peak
    }

    fn note_clause(&mut self, index: u32) {
        let instr = &self.mir.instrs[index as usize];
        let results = self.clause_results + instr.run(Slot::DST.index()).len() as i32;
        if is_vector_memory(instr.inst.row.format)
            && !instr.has(Traits::UPDATES | Traits::RETURNS_IN_DATA)
            && self.pressure.counts[0] + results + SLACK / 2 <= self.room.budget
        {
            self.in_clauses.push(index);
            self.clause_results = results;
        } else if !instr.has(Traits::COPY | Traits::MARKER) {
            self.clause_results = 0;
        }
    }

    /// Files a unit whose successors have all been placed.
    fn release(&mut self, code: &[u32], index: u32, is_chained: bool) {
        let unit = &self.graph.units[index as usize];
        if unit.latency > 0 && !is_chained && !unit.is_load() {
            return self.ready.delayed.push((Reverse(self.ready.clock + unit.latency), index));
        }
        match self.growth(code, index) {
            [vector, _] if unit.is_load() => self.ready.hold(index, unit.latency, -vector),
            [..0, _] | [0, ..=0] => self.ready.sinking.push(index),
            [_, ..0] if self.pressure.counts[1] > SCALAR_BUDGET => self.ready.sinking.push(index),
            _ => self.ready.keep_in_order(index, unit.rank),
        }
    }

    /// A load whose address takes more registers than its result keeps its place, unless there are some to spare.
    #[inline]
    fn next_of_batch(&mut self, code: &[u32]) -> Option<u32> {
        while let Some(load) = self.ready.batch.pop() {
            let [vector, scalar] = self.growth(code, load);
            if vector <= 0 || scalar < 0 || self.pressure.counts[0] + vector <= self.room.budget {
                return Some(load);
            }
            self.ready.keep_in_order(load, self.graph.units[load as usize].rank);
        }
        None
    }

    /// Whether the loads that are held back must now go.
    fn is_batch_due(&self, code: &[u32]) -> bool {
        let (ready, [vectors, scalars]) = (&self.ready, self.pressure.counts);
        let Some(oldest) = ready.loads.front() else { return false };
        let is_full =
            ready.held_registers >= BATCH || vectors > (self.limit + BATCH).min(self.room.ceiling - SLACK / 2);
        vectors > self.room.budget && is_full && ready.held_registers > 0
            || ready.is_idle() && ready.delayed.is_empty()
            || scalars > SCALAR_BUDGET && self.growth(code, oldest.unit)[1] < 0
            || ready.clock > oldest.due + LONGEST_OVERDUE
    }

    fn choose(&mut self, code: &[u32]) -> Option<u32> {
        if let Some(load) = self.next_of_batch(code) {
            return Some(load);
        }
        if self.is_batch_due(code) {
            self.ready.start_batch();
            if let Some(load) = self.next_of_batch(code) {
                return Some(load);
            }
        }
        let is_over = self.pressure.counts[0] > self.room.budget;
        while let Some(&(Reverse(due), index)) = self.ready.delayed.peek()
            && (due <= self.ready.clock || is_over || self.ready.is_idle())
        {
            self.ready.delayed.pop();
            match self.growth(code, index) {
                [vector, scalar] if vector > 0 && scalar >= 0 => {
                    self.ready.keep_in_order(index, self.graph.units[index as usize].rank)
                }
                _ => return Some(index),
            }
        }
        if let Some(index) = self.ready.sinking.pop() {
            return Some(index);
        }
        let (index, needed) = (self.ready.next_in_order()?, self.pressure.counts[0] - self.ready.held_registers);
        if needed > self.ready.peak && self.growth(code, index)[0] > 0 {
            self.ready.peak = needed;
            if needed > self.room.budget + SLACK {
                self.afford(needed);
            }
        }
        Some(index)
    }
}
