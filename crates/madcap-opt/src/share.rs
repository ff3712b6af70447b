//! Computes once, before them, the address arithmetic that several branches repeat. Unrolling a loop around a guarded
//! access and then splitting offsets leaves the same base in every guard.

use madcap_ir::*;
use rustc_hash::FxHashMap;

use crate::Editor;
use crate::analysis::Loops;

/// A longer block may have so many values to share that holding them all costs more.
const LONGEST_GUARD: usize = 24;

pub fn share_across_branches(e: &mut Editor<'_>) {
    if e.dominators.preorder().len() < 4 {
        return;
    }
    e.find_homes();
    let loops = Loops::of(&e.f, &e.dominators);
    let (mut latest, mut moved) = (FxHashMap::<_, Value>::default(), Vec::new());
    for block in e.dominators.preorder().to_vec() {
        let mut insts = std::mem::take(&mut e.f[block].insts);
        insts.retain(|&value| {
            use Op::*;
            e.update_operands(value);
            let Inst { op, ty, flags, args, .. } = e[value];
            if !matches!(op, Add | Sub | Mul | Shl | Or | ZExt | SExt | Trunc | PtrAdd)
                || ty.is_vector()
                || ty == Type::I1
            {
                return true;
            }
            let Some(earlier) = latest.insert((op, ty, args), value) else { return true };
            let (home, above) = (e.home(earlier), e.dominators.parent(e.home(earlier)));
            if !e.dominators.dominates(home, block) {
                let is_in_one_loop = [home, above].map(|other| loops.innermost(other)) == [loops.innermost(block); 2];
                if e.f[home].preds.len() > 1
                    || e.f[home].insts.len() > LONGEST_GUARD
                    || !e.dominators.dominates(above, block)
                    || !is_in_one_loop
                {
                    return true;
                }
                e.set_home(earlier, above);
                moved.push(earlier);
            }
            latest.insert((op, ty, args), earlier);
            e.f[earlier].flags &= flags;
            e.replace(value, earlier);
            false
        });
        e.f[block].insts = insts;
    }
    for block in e.f.blocks.keys().filter(|_| !moved.is_empty()) {
        let mut insts = std::mem::take(&mut e.f[block].insts);
        insts.retain(|&value| e.home(value) == block);
        e.f[block].insts = insts;
    }
    // One that has moved twice is placed when it last did, which is after its operands.
    let mut is_placed = vec![false; e.f.value_count()];
    moved.reverse();
    moved.retain(|value| !std::mem::replace(&mut is_placed[value.index()], true));
    moved.into_iter().rev().for_each(|value| e.append(e.home(value), &[value]));
    e.apply_replacements();
}
