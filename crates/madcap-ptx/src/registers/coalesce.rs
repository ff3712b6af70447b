//! Merges the two sides of copies into one register.
//!
//! Only the registers that a copy touches are looked at. Each gets the stretches of the program in which it is live,
//! labelled with the value that it holds there, and two can merge unless they hold different values at one point
//! (Boissinot et al., 2009). A copy that stays costs ptxas a little time and is never wrong, so the work has a budget.

use super::*;

/// The steps allowed for each instruction in following live ranges, and again in comparing them.
const BUDGET_PER_INSTRUCTION: usize = 16;
/// Moving this many stretches along a list counts as a step.
const MOVES_PER_STEP: usize = 16;

/// An instruction's points: first the copies before it, then its reads, then its writes.
const COPY: u32 = 0;
const READ: u32 = 1;
const WRITE: u32 = 2;
const POINTS: u32 = 3;

#[derive(Clone, Copy)]
struct Stretch {
    start: u32,
    end: u32,
    /// A register stands for the value that it is defined with.
    holds: Place,
}

#[derive(Default)]
struct Member {
    register: Virtual,
    /// Where it is defined. Nothing for an inbox.
    definition: Option<(Block, u32)>,
    /// Each block and point at which it is read.
    uses: SmallVec<[(Block, u32); 4]>,
    /// Once complete, the last first. Copies are merged in that order too, so a list mostly grows at its end.
    stretches: SmallVec<[Stretch; 4]>,
    /// The member that it has been merged into, or itself.
    parent: u32,
    is_complete: bool,
}

struct Coalescer<'a> {
    e: &'a Editor<'a>,
    /// The first point of each block, and the one after its last.
    spans: Vec<(u32, u32)>,
    /// By register: an index into `members`, from one.
    member_of: Vec<u32>,
    members: Vec<Member>,
    copies: Vec<(u32, u32)>,
    budget: usize,
}

pub fn coalesce(e: &Editor<'_>, cx: &Context<'_>, layout: &[Block], registers: &mut Registers) {
    let mut coalescer = Coalescer {
        e,
        spans: vec![(0, 0); e.f.blocks.len()],
        member_of: vec![0; registers.count()],
        members: vec![Member::default()],
        copies: Vec::new(),
        budget: 0,
    };
    coalescer.find_copies(cx, layout, registers);
    if coalescer.copies.is_empty() {
        return;
    }
    coalescer.find_uses(cx, layout, registers);
    let (mut live_in, budget) = (vec![0; e.f.blocks.len()], coalescer.budget);
    (1..coalescer.members.len()).for_each(|index| coalescer.find_stretches(index, &mut live_in));
    coalescer.budget = budget;
    for (a, b) in std::mem::take(&mut coalescer.copies) {
        coalescer.merge(a, b);
    }
    for index in 1..coalescer.members.len() as u32 {
        let root = coalescer.root(index);
        registers.leaders[coalescer.members[index as usize].register as usize] =
            coalescer.members[root as usize].register;
    }
}

impl Coalescer<'_> {
    fn member(&mut self, register: Virtual) -> u32 {
        if self.member_of[register as usize] == 0 {
            let parent = self.members.len() as u32;
            self.members.push(Member { register, parent, ..Member::default() });
            self.member_of[register as usize] = parent;
        }
        self.member_of[register as usize]
    }

    /// Records that `to` takes the value of `from` at `start`, and keeps it until `end`.
    fn copy(&mut self, to: Virtual, from: Place, start: u32, end: u32) {
        let to = self.member(to);
        self.members[to as usize].stretches.push(Stretch { start, end, holds: from });
        if let Place::Register(from) = from {
            let from = self.member(from);
            self.copies.push((to, from));
        }
    }

    fn find_copies(&mut self, cx: &Context<'_>, layout: &[Block], registers: &Registers) {
        let (e, mut point) = (self.e, 1);
        for &block in layout {
            let start = point;
            point += POINTS * (e.f[block].insts.len() as u32 + 1);
            self.spans[block.index()] = (start, point);
        }
        self.budget = BUDGET_PER_INSTRUCTION * (point / POINTS) as usize;
        for &block in layout {
            let statements = points(e, block, self.spans[block.index()].0);
            for (value, point) in statements.filter(|&(value, _)| matches!(e[value].op, Op::Asm(_))) {
                for (input, output) in operands(e, cx, value).filter_map(|(input, output)| Some((input, output?))) {
                    self.copy(registers.own(value) + output, registers.place(input), point + COPY, point + READ);
                }
            }
        }
        // The last blocks go first, which favours the copies inside loops over those that enter them.
        for &block in layout.iter().rev() {
            let start = self.spans[block.index()].0;
            for &phi in e.f.phis(block) {
                let inbox = registers.own(phi) + 1;
                self.copy(inbox, registers.place(phi), start, start + 1);
                for (position, (pred, &arg)) in e.f[block].preds.iter().zip(e.f.args(phi)).enumerate().rev() {
                    let (start, end) = self.spans[pred.index()];
                    let from = if registers.inherits(e, block, phi, position) { start } else { end - POINTS + COPY };
                    if e[arg].op != Op::Undef || registers.zeroes_undef {
                        self.copy(inbox, registers.place(arg), from, end);
                    }
                }
            }
        }
    }

    fn find_uses(&mut self, cx: &Context<'_>, layout: &[Block], registers: &Registers) {
        let Self { e, spans, member_of, members, .. } = self;
        let read = |members: &mut Vec<Member>, value: Value, at: (Block, u32)| {
            registers.each_register(e, value, &mut |register| match member_of[register as usize] {
                0 => {}
                // Of the reads in one block, only the last matters.
                member => match &mut members[member as usize].uses[..] {
                    [.., last] if last.0 == at.0 => last.1 = last.1.max(at.1),
                    _ => members[member as usize].uses.push(at),
                },
            });
        };
        let define = |members: &mut Vec<Member>, value: Value, at: (Block, u32)| {
            let mut define = |register| members[member_of[register as usize] as usize].definition = Some(at);
            registers.each_register(e, value, &mut define);
        };
        registers.params.iter().for_each(|&param| define(members, param, (Block::ENTRY, 0)));
        for &block in layout {
            for (value, point) in points(e, block, spans[block.index()].0) {
                if e[value].op == Op::Phi {
                    define(members, value, (block, spans[block.index()].0));
                    for (&pred, &arg) in e.f[block].preds.iter().zip(e.f.args(value)) {
                        read(members, arg, (pred, spans[pred.index()].1 - POINTS + COPY));
                    }
                } else if registers.shared_place(e, value).is_none() {
                    // These are several instructions, which may write a result before reading the last operand.
                    let writes_early =
                        matches!(e[value].op, Op::Asm(_) | Op::Intrinsic(_) | Op::AddLimbs | Op::SubLimbs);
                    define(members, value, (block, point + if writes_early { READ } else { WRITE }));
                    if let Op::Asm(_) = e[value].op {
                        for (arg, tied) in operands(e, cx, value) {
                            read(members, arg, (block, point + if tied.is_some() { COPY } else { READ }));
                        }
                    } else {
                        e.f.args(value).iter().for_each(|&arg| read(members, arg, (block, point + READ)));
                    }
                }
            }
        }
    }

    /// Walks back from each use to the definition.
    fn find_stretches(&mut self, index: usize, live_in: &mut [usize]) {
        let member = &mut self.members[index];
        if let Some((home, defined)) = member.definition {
            let holds = Place::Register(member.register);
            member.stretches.push(Stretch { start: defined, end: defined + 1, holds });
            let mut pending = std::mem::take(&mut member.uses);
            while let Some((block, point)) = pending.pop() {
                if !spend(&mut self.budget, 1) {
                    return;
                }
                let start = if block == home { defined } else { self.spans[block.index()].0 };
                member.stretches.push(Stretch { start, end: point + 1, holds });
                if block != home && std::mem::replace(&mut live_in[block.index()], index) != index {
                    pending.extend(self.e.f[block].preds.iter().map(|&pred| (pred, self.spans[pred.index()].1 - 1)));
                }
            }
        }
        member.stretches.sort_unstable_by_key(|stretch| stretch.start);
        member.stretches.dedup_by(|next, last| last.absorbs(next));
        member.stretches.reverse();
        member.is_complete = true;
    }

    fn root(&mut self, mut member: u32) -> u32 {
        while self.members[member as usize].parent != member {
            let grandparent = self.members[self.members[member as usize].parent as usize].parent;
            self.members[member as usize].parent = grandparent;
            member = grandparent;
        }
        member
    }

    fn merge(&mut self, a: u32, b: u32) {
        let (a, b) = (self.root(a) as usize, self.root(b) as usize);
        let Ok([a, b]) = self.members.get_disjoint_mut([a, b]) else { return };
        let (large, small) = if a.stretches.len() >= b.stretches.len() { (a, b) } else { (b, a) };
        let (Some(last), Some(first)) = (small.stretches.first(), small.stretches.last()) else { return };
        let near = large.stretches.partition_point(|stretch| stretch.start > last.end)
            ..large.stretches.partition_point(|stretch| stretch.end >= first.start);
        if !(large.is_complete && small.is_complete && spend(&mut self.budget, near.len() + small.stretches.len())) {
            return;
        }
        let Some(merged) = interleave(&large.stretches[near.clone()], &small.stretches) else { return };
        if merged.len() == near.len() {
            large.stretches[near].copy_from_slice(&merged);
        } else if spend(&mut self.budget, (large.stretches.len() - near.end) / MOVES_PER_STEP) {
            large.stretches.drain(near.clone());
            large.stretches.insert_from_slice(near.start, &merged);
        } else {
            return;
        }
        (small.stretches, small.parent) = (SmallVec::new(), large.parent);
    }
}

/// Gives whether so many steps were left.
fn spend(budget: &mut usize, steps: usize) -> bool {
    budget.checked_sub(steps).map(|left| *budget = left).is_some()
}

impl Stretch {
    /// Grows to cover `next`, which starts no earlier, if they touch and hold the same.
    fn absorbs(&mut self, next: &Self) -> bool {
        let continues = next.start <= self.end && next.holds == self.holds;
        if continues {
            self.end = self.end.max(next.end);
        }
        continues
    }
}

/// Both lists in one, unless they hold different values at some point. All have their last stretch first.
fn interleave<'a>(mut a: &'a [Stretch], mut b: &'a [Stretch]) -> Option<SmallVec<[Stretch; 8]>> {
    let mut merged = SmallVec::<[Stretch; 8]>::with_capacity(a.len() + b.len());
    loop {
        let takes_a = b.last().is_none_or(|b| a.last().is_some_and(|a| a.start <= b.start));
        let Some(next) = (if takes_a { &mut a } else { &mut b }).split_off_last() else { break };
        match merged.last_mut() {
            Some(last) if next.start < last.end && next.holds != last.holds => return None,
            Some(last) if next.start <= last.end && next.holds == last.holds => last.end = last.end.max(next.end),
            _ => merged.push(*next),
        }
    }
    merged.reverse();
    Some(merged)
}

/// A block's instructions with the first point of each. The block's own first point is for the copies to its phis.
fn points<'a>(e: &'a Editor<'_>, block: Block, start: u32) -> impl Iterator<Item = (Value, u32)> + use<'a> {
    e.f[block].insts.iter().copied().zip((start + POINTS..).step_by(POINTS as usize))
}
