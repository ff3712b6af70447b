//! Tidies control flow: joins blocks, skips empty ones, and turns short branches into selections.
//!
//! Blocks are taken bottom up, so a nest of conditionals folds from the inside out in one pass. Loop headers stay, and no
//! edit joins two loops or splits one, since threads meet again by that structure.

mod common;
mod convert;
mod thread;

use madcap_ir::*;

pub use self::thread::thread_jumps;
use crate::{Editor, Values};

/// A longer block is joined to its predecessor only at the end, top down, which copies each block once.
const SHORT: usize = 48;
/// Blocks with more predecessors are left alone, since each edit takes a search among them.
const MOST_PREDS: usize = 256;

struct Tidier {
    is_header: Vec<bool>,
}

/// Gives whether it changed anything.
pub fn tidy_branches(e: &mut Editor<'_>) -> bool {
    let mut order = e.dominators.preorder().to_vec();
    if order.len() == 1 {
        return false;
    }
    let mut tidier = Tidier { is_header: vec![false; e.f.blocks.len()] };
    order.iter().for_each(|&block| tidier.is_header[block.index()] = e.is_header(block));
    let mut changed = common::merge_returns(e, &order);
    for index in 0..order.len() {
        let join = order[index];
        if (2..=MOST_PREDS).contains(&e.f[join].preds.len())
            && !tidier.is_header[join.index()]
            && let Some(block) = common::sink_stores(e, join)
        {
            order.push(block);
            changed = true;
        }
    }
    tidier.is_header.resize(e.f.blocks.len(), false);
    for &block in order.iter().rev() {
        while !e.f[block].insts.is_empty() && tidier.step(e, block) {
            changed = true;
        }
    }
    for &block in &order {
        while let Some(next) = sole_successor(e, block) {
            e.absorb(block, next);
            changed = true;
        }
    }
    for &block in order.iter().skip(1) {
        changed |= tidier.bypass(e, block);
    }
    if changed {
        e.control_flow_changed();
        e.apply_replacements();
    }
    changed
}

/// The block that always runs next, and after no other.
fn sole_successor(e: &Editor<'_>, block: Block) -> Option<Block> {
    let &[next] = &e.f[block].succs[..] else { return None };
    (e.f[next].preds.len() == 1 && next != block).then_some(next)
}

impl Tidier {
    fn step(&self, e: &mut Editor<'_>, block: Block) -> bool {
        if let Some(next) = sole_successor(e, block) {
            let is_short = e.f[next].insts.len() <= SHORT;
            if is_short {
                e.absorb(block, next);
            }
            return is_short;
        }
        let is_crowded = e.f[block].succs.iter().any(|&succ| e.f[succ].preds.len() > MOST_PREDS);
        match e[e.f.terminator(block)].op {
            _ if is_crowded => false,
            Op::Switch => simplify_switch(e, block),
            Op::Branch => {
                avoid_unreachable(e, block)
                    || common::hoist_common(e, block)
                    || self.convert_to_selects(e, block).is_some()
                    || self.merge_conditions(e, block).is_some()
            }
            _ => false,
        }
    }

    /// Sends the edges to a block that only jumps on straight to where it goes.
    fn bypass(&self, e: &mut Editor<'_>, block: Block) -> bool {
        let (&[target], phi_count) = (&e.f[block].succs[..], e.f.phis(block).len()) else { return false };
        let preds = e.f[block].preds.clone();
        if e.f[block].insts.len() > phi_count + 1
            || phi_count > SHORT
            || target == block
            || self.is_header[block.index()]
            || preds.len().max(e.f[target].preds.len()) > MOST_PREDS
        {
            return false;
        }
        // A block that does not dominate its target can have its phis used only by the target's.
        let is_fine = match preds[..] {
            _ if !self.is_header[target.index()] => phi_count == 0 || e.f[target].preds.len() > 1,
            [pred] => {
                let is_latch = e.f[pred].succs.iter().any(|succ| self.is_header[succ.index()]);
                phi_count == 0 && !is_latch && e.dominators.dominates(target, block)
            }
            _ => false,
        };
        let mut changed = false;
        for &pred in preds.iter().filter(|_| is_fine) {
            let (own, outgoing) = (e.incoming(pred, block), e.incoming(block, target));
            let through = |&arg: &Value| {
                let arg = e.resolved(arg);
                e.f.phis(block).iter().position(|&phi| phi == arg).map_or(arg, |at| own[at])
            };
            let operands: Values = outgoing.iter().map(through).collect();
            if !e.f[target].preds.contains(&pred) {
                e.redirect(pred, block, target, &operands);
            } else if e.incoming(pred, target) == operands {
                e.drop_pred(block, pred);
                e.f[pred].succs.iter_mut().filter(|succ| **succ == block).for_each(|succ| *succ = target);
            } else {
                continue;
            }
            if self.is_header[target.index()] {
                e.f[pred].unroll = e.f[block].unroll;
            }
            changed = true;
        }
        if changed && e.f[block].preds.is_empty() {
            e.drop_pred(target, block);
            e.f[block] = BlockData::default();
        }
        changed
    }
}

fn avoid_unreachable(e: &mut Editor<'_>, block: Block) -> bool {
    let &[a, b] = &e.f[block].succs[..] else { return false };
    let is_decided = a == b || e.f.is_dead_end(a) || e.f.is_dead_end(b);
    if is_decided {
        e.jump_to(block, if e.f.is_dead_end(a) { b } else { a });
    }
    is_decided
}

/// Drops the cases that go where the default does, and makes a branch of a switch that has one left.
fn simplify_switch(e: &mut Editor<'_>, block: Block) -> bool {
    let (terminator, succs) = (e.f.terminator(block), e.f[block].succs.clone());
    let args = Values::from(e.f.args(terminator));
    let default = if e.f.is_dead_end(succs[0]) { succs[succs.len() - 1] } else { succs[0] };
    let kept = || args.iter().zip(&succs).skip(1).filter(|(_, succ)| **succ != default);
    let count = kept().count();
    if count > 1 && count + 1 == succs.len() {
        return false;
    }
    if default != succs[0] && kept().all(|(_, succ)| *succ != succs[0]) {
        e.drop_pred(succs[0], block);
    }
    e.origin = e.f.origin_of(terminator);
    e.f[block].insts.pop();
    match kept().next() {
        None => e.end_with(block, Op::Jump, &[], &[default]),
        Some((&case, &target)) if count == 1 => {
            let is_equal = e.make(Op::ICmp(IntCond::Eq), Type::I1, &[args[0], case]);
            e.f[block].insts.push(is_equal);
            e.end_with(block, Op::Branch, &[is_equal], &[target, default]);
        }
        _ => {
            let (args, succs): (Vec<_>, Vec<_>) = [(&args[0], &default)].into_iter().chain(kept()).unzip();
            e.end_with(block, Op::Switch, &args, &succs);
        }
    }
    true
}
