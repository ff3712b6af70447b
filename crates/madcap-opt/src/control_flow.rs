//! Takes out branches whose way is known, and joins blocks that always run one after the other.

use madcap_ir::*;

use crate::Editor;
use crate::fold::simplify;

/// Resolving a branch can make a phi, and so another condition, constant. Libraries nest their tests of
/// `__nvvm_reflect` no deeper than this.
const ROUNDS: usize = 4;

pub fn simplify_control_flow(e: &mut Editor<'_>) {
    for _ in 0..ROUNDS {
        if !resolve_branches(e) {
            break;
        }
        simplify(e);
    }
    join_blocks(e);
}

fn resolve_branches(e: &mut Editor<'_>) -> bool {
    let mut losers = Vec::new();
    for block in e.f.blocks.keys() {
        let terminator = e.f.terminator(block);
        if let Some(target) = only_target(e, block, terminator) {
            losers.extend(e.f[block].succs.iter().filter(|&&succ| succ != target));
            e.f[block].succs = [target].as_slice().into();
            e.f[terminator].op = Op::Jump;
            e.f.set_args(terminator, &[]);
        }
    }
    losers.sort_unstable();
    losers.dedup();
    for &loser in &losers {
        e.f.retain_preds(loser, |f, pred| f[f.terminator(pred)].op != Op::Jump || f[pred].succs[0] == loser);
    }
    if !losers.is_empty() {
        e.control_flow_changed();
    }
    !losers.is_empty()
}

fn only_target(e: &Editor<'_>, block: Block, terminator: Value) -> Option<Block> {
    let (succs, args) = (&e.f[block].succs, e.f.args(terminator));
    let selector = *args.first()?;
    let index = match e[terminator].op {
        Op::Return => return None,
        _ if e[selector].op == Op::Undef || succs.iter().all(|&succ| succ == succs[0]) => 0,
        Op::Branch => usize::from(e.bits_of(selector)? == 0),
        _ => e.bits_of(selector).map(|_| args[1..].iter().position(|&case| case == selector).map_or(0, |at| at + 1))?,
    };
    Some(succs[index])
}

fn join_blocks(e: &mut Editor<'_>) {
    let mut changed = false;
    for index in 0..e.dominators.preorder().len() {
        let block = e.dominators.preorder()[index];
        while let [next] = e.f[block].succs[..]
            && e.f[next].preds.len() == 1
            && e.f.phis(next).is_empty()
        {
            let insts = std::mem::take(&mut e.f[next].insts);
            e.f[block].insts.pop();
            e.f[block].insts.extend(insts);
            e.f.move_successors(next, block);
            e.f[next].preds.clear();
            changed = true;
        }
    }
    if changed {
        e.control_flow_changed();
    }
}
