//! Gives a function one exit, and makes every cycle a loop with one way in and one way back. No block is cloned.

use madcap_ir::*;
use madcap_opt::{Editor, Node, Values};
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
                funnel(e, &preds, header);
            }
        }
    }
    e.control_flow_changed();
}

fn create(e: &mut Editor<'_>, op: Op, ty: Type, args: &[Value]) -> Value {
    e.create(Node { op, ty, flags: Flags::empty(), args })
}

fn end_with(e: &mut Editor<'_>, block: Block, op: Op, args: &[Value], succs: &[Block]) {
    let terminator = create(e, op, Type::VOID, args);
    e.f[block].insts.push(terminator);
    e.f[block].succs = succs.into();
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
        phis.push(create(e, Op::Phi, Type::I32, &args));
    }
    let last = e.f.terminator(first);
    e.f[exit].insts = phis.iter().copied().chain(model).chain([last]).collect();
    for &block in &exits {
        let kept = e.f[block].insts.len() - 1 - usize::from(result_of(e, block).is_some());
        e.f[block].insts.truncate(kept);
        end_with(e, block, Op::Jump, &[], &[exit]);
    }
    model.into_iter().for_each(|model| e.f.set_args(model, &phis));
    e.f[exit].preds = exits.into();
    e.control_flow_changed();
}

/// Leads the edges from `preds` to `target` through a new block, which becomes the target's last predecessor.
fn funnel(e: &mut Editor<'_>, preds: &[Block], target: Block) -> Block {
    let (block, moved): (_, FxHashSet<_>) = (e.f.add_block(), preds.iter().copied().collect());
    let old_preds = std::mem::take(&mut e.f[target].preds);
    for phi in e.f.phis(target).to_vec() {
        let (inner, outer): (Vec<_>, Vec<_>) =
            e.f.args(phi).iter().zip(&old_preds).partition(|(_, pred)| moved.contains(pred));
        let [inner, mut outer] = [inner, outer].map(|side| side.into_iter().map(|(&arg, _)| arg).collect::<Values>());
        if inner.iter().all(|&arg| arg == inner[0]) {
            outer.push(inner[0]);
        } else {
            outer.push(create(e, Op::Phi, e.ty(phi), &inner));
            e.f[block].insts.extend(outer.last());
        }
        e.f.set_args(phi, &outer);
    }
    for pred in old_preds {
        if moved.contains(&pred) {
            e.f[pred].succs.iter_mut().filter(|succ| **succ == target).for_each(|succ| *succ = block);
        }
        e.f[if moved.contains(&pred) { block } else { target }].preds.push(pred);
    }
    e.f[target].preds.push(block);
    end_with(e, block, Op::Jump, &[], &[target]);
    block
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
            let relay = funnel(e, &preds, entry);
            e.f[relay].succs[0] = header;
            e.f[header].preds.push(relay);
        }
    }
    let numbers: Values = (0..2 * entries.len() as u64).map(|edge| e.constant(Type::I32, edge / 2)).collect();
    let selector = create(e, Op::Phi, Type::I32, &numbers);
    e.f[header].insts.push(selector);
    for (index, &entry) in entries.iter().enumerate() {
        for phi in e.f.phis(entry).to_vec() {
            let mut args = Values::from_elem(e.undef(e.ty(phi)), numbers.len());
            args[2 * index..][..2].copy_from_slice(e.f.args(phi));
            let carried = create(e, Op::Phi, e.ty(phi), &args);
            e.f[header].insts.push(carried);
            e.f.set_args(phi, &[carried]);
        }
    }
    let mut test = header;
    for (index, &entry) in entries.iter().enumerate() {
        e.f[entry].preds = [test].as_slice().into();
        if index + 1 == entries.len() {
            end_with(e, test, Op::Jump, &[], &[entry]);
            break;
        }
        let (next, is_meant) =
            (e.f.add_block(), create(e, Op::ICmp(IntCond::Eq), Type::I1, &[selector, numbers[2 * index]]));
        e.f[test].insts.push(is_meant);
        end_with(e, test, Op::Branch, &[is_meant], &[entry, next]);
        e.f[next].preds.push(test);
        test = next;
    }
}
