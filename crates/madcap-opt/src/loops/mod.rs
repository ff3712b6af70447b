//! The passes over loops, and the form in which they take them: one block before the header, and one that goes back.

mod counters;
mod hoist;
mod induction;
mod rotate;
mod strength;
mod unroll;

use madcap_ir::*;

pub use self::counters::merge_counters;
pub use self::hoist::{hoist_invariants, keep_locations_in_slots};
pub use self::rotate::rotate_loops;
pub use self::strength::reduce_strength;
pub use self::unroll::{unroll_fully, unroll_partly};
use crate::Editor;
use crate::analysis::Loops;

/// Loops with more levels inside them are left alone, so no block is looked at more often than this.
const TALLEST: usize = 8;

struct Loop {
    header: Block,
    preheader: Block,
    latch: Block,
    /// In dominance order, with those of inner loops.
    blocks: Vec<Block>,
    is_innermost: bool,
}

struct Nest {
    loops: Loops,
    block_count: usize,
    /// In reverse dominance order, so each is before those around it.
    list: Vec<Loop>,
}

impl Nest {
    /// Nothing if there is no loop. Afterwards each value's home is known.
    fn of(e: &mut Editor<'_>) -> Option<Self> {
        let mut headers: Vec<_> = e.dominators.preorder().iter().copied().filter(|&block| e.is_header(block)).collect();
        if headers.is_empty() {
            return None;
        }
        let mut loops = Loops::of(&e.f, &e.dominators);
        if give_form(e, &loops, &headers) {
            e.control_flow_changed();
            loops = Loops::of(&e.f, &e.dominators);
            headers.sort_by_key(|&header| e.dominators.rank(header));
        }
        e.find_homes();
        let mut heights = vec![0; e.f.blocks.len()];
        for &header in headers.iter().rev() {
            if let Some(parent) = loops.parent(header) {
                heights[parent.index()] = heights[parent.index()].max(heights[header.index()] + 1);
            }
        }
        let mut members = vec![Vec::new(); e.f.blocks.len()];
        for &block in e.dominators.preorder() {
            loops.around(block).take(TALLEST).for_each(|header| members[header.index()].push(block));
        }
        let describe = |&header: &Block| {
            let &[a, b] = &e.f[header].preds[..] else { return None };
            let (preheader, latch) = if e.dominators.dominates(header, b) { (a, b) } else { (b, a) };
            let (blocks, height) = (std::mem::take(&mut members[header.index()]), heights[header.index()]);
            (height < TALLEST).then_some(Loop { header, preheader, latch, blocks, is_innermost: height == 0 })
        };
        let list = headers.iter().rev().filter_map(describe).collect();
        Some(Self { loops, block_count: e.f.blocks.len(), list })
    }

    fn headed_by(&self, e: &Editor<'_>, block: Block) -> Option<&Loop> {
        let rank = |block| std::cmp::Reverse(e.dominators.rank(block));
        self.list.binary_search_by_key(&rank(block), |l| rank(l.header)).ok().map(|at| &self.list[at])
    }

    fn contains(&self, l: &Loop, block: Block) -> bool {
        block.index() < self.block_count && self.loops.around(block).take(TALLEST).any(|header| header == l.header)
    }

    fn is_invariant(&self, e: &Editor<'_>, l: &Loop, value: Value) -> bool {
        e[value].op.is_leaf() || !self.contains(l, e.home(value))
    }

    /// The edges that leave a loop.
    fn exits<'a>(&'a self, e: &'a Editor<'_>, l: &'a Loop) -> impl Iterator<Item = (Block, Block)> {
        let edges = l.blocks.iter().flat_map(|&block| e.f[block].succs.iter().map(move |&succ| (block, succ)));
        edges.filter(|&(_, succ)| !self.contains(l, succ))
    }
}

impl Loop {
    fn insts<'a>(&'a self, e: &'a Editor<'_>) -> impl Iterator<Item = Value> {
        self.blocks.iter().flat_map(|&block| e.f[block].insts.iter().copied())
    }

    /// What a phi of the header starts as, and what it is next.
    fn operands(&self, e: &Editor<'_>, phi: Value) -> [Value; 2] {
        [self.preheader, self.latch].map(|pred| e.operand_from(pred, self.header, phi))
    }
}

/// Gives whether it added blocks.
fn give_form(e: &mut Editor<'_>, loops: &Loops, headers: &[Block]) -> bool {
    let block_count = e.f.blocks.len();
    let sides = |&header: &Block| -> (Vec<Block>, Vec<Block>) {
        e.f[header].preds.iter().partition(|&&pred| e.dominators.dominates(header, pred))
    };
    for (&header, (back, forward)) in headers.iter().zip(headers.iter().map(sides).collect::<Vec<_>>()) {
        e.origin = e.f.origin_of(e.f.terminator(header));
        if forward.len() > 1 || e.f[forward[0]].succs.len() > 1 {
            e.funnel(&forward, header);
        }
        let is_own = |&latch: &Block| loops.innermost(latch) == Some(header);
        if back.len() > 1 || !is_own(&back[0]) {
            let asked =
                back.iter().filter(|latch| is_own(latch)).map(|&latch| std::mem::take(&mut e.f[latch].unroll)).max();
            let latch = e.funnel(&back, header);
            e.f[latch].unroll = asked.unwrap_or_default();
        }
    }
    e.f.blocks.len() > block_count
}
