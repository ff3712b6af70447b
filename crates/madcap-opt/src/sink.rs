//! Moves computations down into the branch that needs them, so that other paths neither run them nor hold their results.

use madcap_ir::*;

use crate::Editor;
use crate::analysis::Loops;

/// How far up the dominator tree a search goes.
const REACH: usize = 48;

#[derive(Clone, Copy, PartialEq)]
enum Need {
    Unseen,
    /// The deepest block that dominates all uses.
    Below(Block),
    Anywhere,
}

pub fn sink(e: &mut Editor<'_>) {
    if e.dominators.preorder().len() < 3 {
        return;
    }
    let loops = Loops::of(&e.f, &e.dominators);
    let Editor { f, dominators, .. } = e;
    let upward = |block: Block| std::iter::successors(Some(block), |&block| Some(dominators.parent(block))).take(REACH);
    let mut needs = vec![Need::Unseen; f.value_count()];
    let used_in = |needs: &mut [Need], value: Value, block: Block| {
        needs[value.index()] = match needs[value.index()] {
            Need::Unseen => Need::Below(block),
            Need::Below(old) => {
                upward(old).find(|&above| dominators.dominates(above, block)).map_or(Need::Anywhere, Need::Below)
            }
            Need::Anywhere => Need::Anywhere,
        };
    };
    for (block, data) in &f.blocks {
        for &phi in f.phis(block) {
            f.args(phi).iter().zip(&data.preds).for_each(|(&arg, &pred)| used_in(&mut needs, arg, pred));
        }
    }
    // Users are seen before what they use, so each block's arrivals are in reverse order.
    let mut arrivals = vec![Vec::new(); f.blocks.len()];
    for &block in dominators.preorder().iter().rev() {
        let mut insts = std::mem::take(&mut f[block].insts);
        for value in insts.iter_mut().rev().take_while(|value| f[**value].op != Op::Phi) {
            let is_branch =
                |&below: &Block| f[below].preds.len() == 1 && loops.innermost(below) == loops.innermost(block);
            let destination = match needs[value.index()] {
                Need::Below(needed) if can_move(&f[*value]) => {
                    upward(needed).take_while(|&below| below != block).find(is_branch)
                }
                _ => None,
            };
            f.args(*value).iter().for_each(|&arg| used_in(&mut needs, arg, destination.unwrap_or(block)));
            if let Some(destination) = destination {
                arrivals[destination.index()].push(std::mem::take(value));
            }
        }
        insts.retain(|&value| value != Value::NONE);
        f[block].insts = insts;
    }
    for (block, arrivals) in f.blocks.keys().zip(arrivals).filter(|(_, arrivals)| !arrivals.is_empty()) {
        let start = f.phis(block).len();
        f[block].insts.splice(start..start, arrivals.into_iter().rev());
    }
}

/// A load stays, since starting it early hides its latency.
fn can_move(inst: &Inst) -> bool {
    inst.effects().is_empty() && !matches!(inst.op, Op::Alloca(..) | Op::Load(_) | Op::Asm(_))
}
