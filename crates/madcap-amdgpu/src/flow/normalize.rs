//! Gives a function one exit, and makes every cycle a loop with one way in and one way back. No block is cloned.

use madcap_ir::*;
use madcap_opt::{Editor, Values};
use rustc_hash::FxHashSet;

pub fn normalize_control_flow(e: &mut Editor<'_>) {
    unify_exits(e);
    while let Some(entry) = irreducible_entry(e) {
        add_dispatch_header(e, entry);
        e.control_flow_changed();
    }
    let block_count = e.f.blocks.len();
    for header in e.dominators.preorder().to_vec() {
        let (back, forward): (Vec<Block>, Vec<Block>) = e.f[header]
            .preds
            .iter()
            .partition(|&&pred| pred.index() < block_count && e.dominators.dominates(header, pred));
        for preds in [forward, back.clone()].into_iter().filter(|_| !back.is_empty()) {
            if preds.len() > 1 || e.f[preds[0]].succs.len() > 1 {
                e.funnel(&preds, header);
            }
        }
    }
    e.control_flow_changed();
}

/// The result has already been handed over before each `ret`.
fn unify_exits(e: &mut Editor<'_>) {
    let exits: Vec<_> = e.dominators.preorder().iter().copied().filter(|&block| e.f[block].succs.is_empty()).collect();
    let returns = |e: &Editor<'_>, block: Block| e[e.f.terminator(block)].op == Op::Return;
    let Some(&first) = exits.iter().find(|&&block| returns(e, block)).or(exits.first()).filter(|_| exits.len() > 1)
    else {
        return;
    };
    let exit = e.f.add_block();
    // What each gives its caller is the instruction before its `ret`.
    let result_of = |e: &Editor<'_>, block: Block| {
        let before = e.f[block].insts.iter().rev().nth(1).copied();
        before.filter(|&value| e[value].op == crate::ops::Special::Result.into())
    };
    let model = result_of(e, first);
    let mut phis = Values::new();
    for position in 0..model.map_or(0, |model| e.f.args(model).len()) {
        let undef = e.undef(Type::I32);
        let args: Values =
            exits.iter().map(|&block| result_of(e, block).map_or(undef, |result| e.f.args(result)[position])).collect();
        phis.push(e.make(Op::Phi, Type::I32, &args));
    }
    let last = e.f.terminator(first);
    e.f[exit].insts = phis.iter().copied().chain(model).chain([last]).collect();
    for &block in &exits {
        let kept = e.f[block].insts.len() - 1 - usize::from(result_of(e, block).is_some());
        e.f[block].insts.truncate(kept);
        e.end_with(block, Op::Jump, &[], &[exit]);
    }
    model.into_iter().for_each(|model| e.f.set_args(model, &phis));
    e.f[exit].preds = exits.into();
    e.control_flow_changed();
}

/// A block that an edge goes back to without being dominated by it.
fn irreducible_entry(e: &Editor<'_>) -> Option<Block> {
    let mut is_seen = vec![false; e.f.blocks.len()];
    e.dominators.reverse_postorder().iter().find_map(|&block| {
        is_seen[block.index()] = true;
        e.f[block].succs.iter().copied().find(|&succ| is_seen[succ.index()] && !e.dominators.dominates(succ, block))
    })
}

/// Sends every edge to an entry of the cycle through one header, which branches to the entry that was meant.
fn add_dispatch_header(e: &mut Editor<'_>, entry: Block) {
    let above = e.dominators.parent(entry);
    let reach = |neighbours: fn(&BlockData) -> &[Block]| {
        let (mut seen, mut pending) = (FxHashSet::default(), vec![entry]);
        while let Some(block) = pending.pop() {
            if block != above && e.dominators.dominates(above, block) && seen.insert(block) {
                pending.extend(neighbours(&e.f[block]));
            }
        }
        seen
    };
    let cycle = &reach(|block| &block.succs) & &reach(|block| &block.preds);
    let mut entries: Vec<_> =
        cycle.iter().copied().filter(|&block| e.f[block].preds.iter().any(|pred| !cycle.contains(pred))).collect();
    entries.sort_unstable();

    // Each entry is left with two predecessors, one from inside and one from outside, which then go to the header.
    let header = e.f.add_block();
    for &entry in &entries {
        let (inside, outside): (Vec<_>, Vec<_>) = e.f[entry].preds.iter().partition(|pred| cycle.contains(pred));
        for preds in [outside, inside] {
            let relay = e.funnel(&preds, entry);
            e.f[relay].succs[0] = header;
            e.f[header].preds.push(relay);
        }
    }
    let numbers: Values = (0..2 * entries.len() as u64).map(|edge| e.constant(Type::I32, edge / 2)).collect();
    let selector = e.make(Op::Phi, Type::I32, &numbers);
    e.f[header].insts.push(selector);
    for (index, &entry) in entries.iter().enumerate() {
        for phi in e.f.phis(entry).to_vec() {
            let mut args = Values::from_elem(e.undef(e.ty(phi)), numbers.len());
            args[2 * index..][..2].copy_from_slice(e.f.args(phi));
            let carried = e.make(Op::Phi, e.ty(phi), &args);
            e.f[header].insts.push(carried);
            e.f.set_args(phi, &[carried]);
        }
    }
    let mut test = header;
    for (index, &entry) in entries.iter().enumerate() {
        e.f[entry].preds = [test].as_slice().into();
        if index + 1 == entries.len() {
            e.end_with(test, Op::Jump, &[], &[entry]);
            break;
        }
        let (next, is_meant) =
            (e.f.add_block(), e.make(Op::ICmp(IntCond::Eq), Type::I1, &[selector, numbers[2 * index]]));
        e.f[test].insts.push(is_meant);
        e.end_with(test, Op::Branch, &[is_meant], &[entry, next]);
        e.f[next].preds.push(test);
        test = next;
    }
}
