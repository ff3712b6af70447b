//! Jump threading: where the way out of a short block is known from the way in, that way in gets its own copy.
//!
//! This undoes the flags by which front ends leave nested scopes, and joins runs of tests of one condition. It moves the
//! point where threads meet again, so it never crosses a convergent operation or a loop's header.

use madcap_ir::*;

use crate::Editor;
use crate::control_flow::target_for;
use crate::copies::Copies;
use crate::fold::evaluate::compare;

const BUDGET: u32 = 6;
const MOST_INSTRUCTIONS: usize = 48;
const MOST_PREDS: usize = 16;
/// How many blocks back a condition is looked for.
const REACH: usize = 4;

/// Gives whether it changed anything.
pub fn thread_jumps(e: &mut Editor<'_>) -> bool {
    let is_candidate = |&block: &Block| {
        let data = &e.f[block];
        data.succs.len() > 1
            && (2..=MOST_PREDS).contains(&data.preds.len())
            && data.insts.len() <= MOST_INSTRUCTIONS
            && data.insts.iter().map(|&value| e.cost(value)).sum::<u32>() <= BUDGET
            && !e.has_convergent(block)
            && !e.is_header(block)
    };
    let candidates: Vec<_> = e.dominators.preorder().iter().copied().filter(is_candidate).collect();
    if candidates.is_empty() {
        return false;
    }
    let is_convergent: Vec<_> = e.f.blocks.keys().map(|block| e.has_convergent(block)).collect();
    let has_convergent = is_convergent.contains(&true);
    let mut copies = Copies::default();
    // The branch of a copy is gone, so what it knew is kept here.
    let mut decided = rustc_hash::FxHashMap::default();
    for block in candidates {
        if has_convergent && follows_convergent(e, block, &is_convergent) {
            continue;
        }
        let mut by_target = Vec::<(Block, Block)>::new();
        for pred in e.f[block].preds.clone() {
            let Some(target) = known_target(e, pred, block, &decided) else { continue };
            let copy =
                by_target.iter().find(|(other, _)| *other == target).map(|&(_, copy)| copy).unwrap_or_else(|| {
                    let copy = copies.copy(e, &[block]);
                    // Only a condition from outside the block is the same value in every copy.
                    let is_outer = |&(condition, _): &(Value, bool)| !e.f[block].insts.contains(&condition);
                    decided.extend(e.edge_condition(block, target).filter(is_outer).map(|fact| (copy, fact)));
                    e.jump_to(copy, target);
                    by_target.push((target, copy));
                    copy
                });
            Copies::enter(e, pred, block, copy);
        }
        if e.f[block].preds.is_empty() {
            std::mem::take(&mut e.f[block]).succs.into_iter().for_each(|succ| e.drop_pred(succ, block));
        }
    }
    copies.finish(e)
}

/// Whether a convergent operation may lie between a block and its dominator.
fn follows_convergent(e: &Editor<'_>, block: Block, is_convergent: &[bool]) -> bool {
    const FURTHEST: usize = 32;
    let mut seen = vec![e.dominators.parent(block), block];
    let mut next = 1;
    while let Some(&reached) = seen.get(next).filter(|_| next < FURTHEST) {
        for &pred in e.f[reached].preds.iter().take(FURTHEST) {
            if !seen.contains(&pred) {
                seen.push(pred);
            }
        }
        next += 1;
    }
    next == FURTHEST || seen[1..].iter().any(|block| is_convergent.get(block.index()) == Some(&true))
}

fn known_target(
    e: &Editor<'_>,
    pred: Block,
    block: Block,
    decided: &rustc_hash::FxHashMap<Block, (Value, bool)>,
) -> Option<Block> {
    let terminator = e.f.terminator(block);
    let selector = e.f.args(terminator)[0];
    let arriving = |value| e.f.phis(block).contains(&value).then(|| e.bits_of(e.operand_from(pred, block, value)))?;
    let bits = match e[selector] {
        _ if !e.f[block].insts.contains(&selector) => {
            let sole_pred =
                |block: Block| Some(&e.f[block].preds).filter(|preds| preds.len() == 1).map(|preds| preds[0]);
            let edges = std::iter::successors(Some((pred, block)), |&(from, _)| Some((sole_pred(from)?, from)));
            let mut facts =
                edges.take(REACH).filter_map(|(from, to)| decided.get(&from).copied().or(e.edge_condition(from, to)));
            // Another condition's operands may be versions from a block that has been copied.
            facts.find(|&(fact, _)| fact == selector)?.1.into()
        }
        Inst { op: Op::ICmp(cond), args: [a, b, _], .. } => compare(cond, e.ty(a), arriving(a)?, e.bits_of(b)?).into(),
        _ => arriving(selector)?,
    };
    Some(target_for(e, block, terminator, bits))
}
