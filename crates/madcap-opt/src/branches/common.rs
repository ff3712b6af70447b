//! Does once what several ways all do: the same first instructions of two sides, and last stores to one place.

use madcap_ir::*;

use crate::{Editor, Values};

/// How many instructions of each side are compared.
const WINDOW: usize = 32;

/// Moves what both sides of a branch begin with before it.
pub fn hoist_common(e: &mut Editor<'_>, head: Block) -> bool {
    let &[left, right] = &e.f[head].succs[..] else { return false };
    if left == right || [left, right].iter().any(|&side| e.f[side].preds.len() > 1) {
        return false;
    }
    let mut count = 0;
    while count < WINDOW
        && let [a, b] = [left, right].map(|side| e.f[side].insts[count])
        && let (x, y) = (e[a], e[b])
        && (x.op, x.ty, x.flags) == (y.op, y.ty, y.flags)
        && !x.flags.intersects(Flags::CONVERGENT | Flags::WRITES)
        && !x.op.is_terminator()
        && x.op != Op::Phi
        && e.f.args(a).iter().map(|&arg| e.resolved(arg)).eq(e.f.args(b).iter().map(|&arg| e.resolved(arg)))
    {
        e.replace(b, if x.ty == Type::VOID { Value::NONE } else { a });
        count += 1;
    }
    if count > 0 {
        let moved: Values = e.f[left].insts.drain(..count).collect();
        e.f[right].insts.drain(..count);
        e.append(head, &moved);
    }
    count > 0
}

/// Where predecessors end by storing to one place, leads them through a block that does that. Gives it.
pub fn sink_stores(e: &mut Editor<'_>, join: Block) -> Option<Block> {
    let last_store = |&pred: &Block| {
        let &[.., store, _] = &e.f[pred].insts[..] else { return None };
        let Inst { op: op @ Op::Store(access), args: [address, stored, _], .. } = e[store] else { return None };
        let place = (op, e.resolved(address), e.ty(stored));
        (access.is_plain() && e.f[pred].succs.len() == 1).then_some((pred, store, place))
    };
    let stores: Vec<_> = e.f[join].preds.iter().filter_map(last_store).collect();
    let &(_, model, place) =
        stores.iter().find(|(_, _, place)| stores.iter().filter(|other| other.2 == *place).count() > 1)?;
    let (preds, stored): (Vec<_>, Values) =
        stores.iter().filter(|other| other.2 == place).map(|&(pred, store, _)| (pred, e[store].args[1])).unzip();
    for &pred in &preds {
        let store = e.f[pred].insts.len() - 2;
        e.f[pred].insts.remove(store);
    }
    e.origin = e.f.origin_of(model);
    let block = e.funnel(&preds, join);
    let phi = e.make(Op::Phi, place.2, &stored);
    e.f.set_args(model, &[place.1, phi]);
    e.append(block, &[phi, model]);
    Some(block)
}

/// Leaves one of the blocks that only return nothing, so that the tests that lead there can be joined.
pub fn merge_returns(e: &mut Editor<'_>, blocks: &[Block]) -> bool {
    let only_returns = |&block: &Block| matches!(e.f[block].insts[..], [only] if e[only].op == Op::Return && e.f.args(only).is_empty());
    let returns: Vec<_> = blocks.iter().copied().filter(only_returns).collect();
    let Some((&kept, others)) = returns.split_last() else { return false };
    for &other in others {
        for pred in std::mem::take(&mut e.f[other]).preds {
            if !e.f[pred].succs.contains(&kept) {
                e.f[kept].preds.push(pred);
            }
            e.f[pred].succs.iter_mut().filter(|succ| **succ == other).for_each(|succ| *succ = kept);
        }
    }
    !others.is_empty()
}
