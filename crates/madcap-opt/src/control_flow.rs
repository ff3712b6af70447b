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

pub(crate) fn resolve_branches(e: &mut Editor<'_>) -> bool {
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

pub(crate) fn only_target(e: &Editor<'_>, block: Block, terminator: Value) -> Option<Block> {
    let (&first, &selector) = (e.f[block].succs.first()?, e.f.args(terminator).first()?);
    if e[selector].op == Op::Undef || e.f[block].succs.iter().all(|&succ| succ == first) {
        return Some(first);
    }
    Some(target_for(e, block, terminator, e.bits_of(selector)?))
}

/// Where a branch or a switch goes when its operand has these bits.
pub(crate) fn target_for(e: &Editor<'_>, block: Block, terminator: Value, bits: u64) -> Block {
    let cases = &e.f.args(terminator)[1..];
    e.f[block].succs[match e[terminator].op {
        Op::Branch => usize::from(bits == 0),
        _ => cases.iter().position(|&case| e.bits_of(case) == Some(bits)).map_or(0, |at| at + 1),
    }]
}

fn join_blocks(e: &mut Editor<'_>) {
    let mut changed = false;
    for index in 0..e.dominators.preorder().len() {
        let block = e.dominators.preorder()[index];
        while let [next] = e.f[block].succs[..]
            && e.f[next].preds.len() == 1
            && e.f.phis(next).is_empty()
        {
            e.absorb(block, next);
            changed = true;
        }
    }
    if changed {
        e.control_flow_changed();
    }
}
