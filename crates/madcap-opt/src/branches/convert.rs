//! If-conversion. A branch that lanes may take differently costs several instructions, and both sides run anyway.

use madcap_ir::*;

use super::{SHORT, Tidier};
use crate::{Editor, Values};

/// The most that may be spent, selections included, to be rid of a branch.
const BUDGET: u32 = 8;
/// The same for the second of two tests, after which one branch is left.
const TEST_BUDGET: u32 = 4;

/// What it costs to run the body of `arm` whichever way `head` goes, if that can be done.
fn speculation_cost(e: &Editor<'_>, head: Block, arm: Block) -> Option<u32> {
    let (_, body) =
        e.f[arm].insts.split_last().filter(|(_, body)| body.len() <= SHORT && e.f[arm].preds[..] == [head])?;
    body.iter().map(|&value| e.can_speculate(value).then(|| e.cost(value))).sum()
}

fn selection_cost(e: &Editor<'_>, first: &[Value], second: &[Value]) -> Option<u32> {
    let cost = |(&a, &b): (&Value, &Value)| match e.ty(a) {
        _ if a == b || e[a].op == Op::Undef || e[b].op == Op::Undef => Some(0),
        ty if ty.is_aggregate() => None,
        ty => Some(e.types().bits(ty).div_ceil(64)),
    };
    first.iter().zip(second).map(cost).sum()
}

/// Moves the body of `arm` to the end of `head`, and leaves `arm` with no edges of its own.
fn speculate(e: &mut Editor<'_>, head: Block, arm: Block) {
    let BlockData { insts, succs, .. } = std::mem::take(&mut e.f[arm]);
    e.append(head, &insts[..insts.len() - 1]);
    e.replace(insts[insts.len() - 1], Value::NONE);
    succs.into_iter().for_each(|succ| e.drop_pred(succ, arm));
}

fn select_each(e: &mut Editor<'_>, head: Block, condition: Value, if_true: &[Value], if_false: &[Value]) -> Values {
    let select = |(&a, &b): (&Value, &Value)| {
        if a == b {
            return a;
        }
        let select = e.make(Op::Select, e.ty(a), &[condition, a, b]);
        e.append(head, &[select]);
        select
    };
    if_true.iter().zip(if_false).map(select).collect()
}

impl Tidier {
    /// `if c { a } else { b }`, where either side may be missing.
    pub(super) fn convert_to_selects(&self, e: &mut Editor<'_>, head: Block) -> Option<()> {
        let (terminator, &[left, right]) = (e.f.terminator(head), &e.f[head].succs[..]) else { return None };
        let after = |arm: Block| Some(&e.f[arm].succs).filter(|succs| succs.len() == 1).map(|succs| succs[0]);
        let (sides, join) = match (after(left), after(right)) {
            (Some(next), _) if next == right => ([left, head], right),
            (_, Some(next)) if next == left => ([head, right], left),
            (Some(next), Some(other)) if next == other => ([left, right], next),
            _ => return None,
        };
        if self.is_header[join.index()] || e.f[join].preds.len() > super::MOST_PREDS {
            return None;
        }
        let arms = sides.into_iter().filter(|&side| side != head);
        let work: u32 = arms.clone().map(|arm| speculation_cost(e, head, arm)).sum::<Option<_>>()?;
        let [if_true, if_false] = sides.map(|side| e.incoming(side, join));
        (work + selection_cost(e, &if_true, &if_false)? <= BUDGET).then_some(())?;

        e.origin = e.f.origin_of(terminator);
        arms.for_each(|arm| speculate(e, head, arm));
        let operands = select_each(e, head, e[terminator].args[0], &if_true, &if_false);
        e.drop_pred(join, head);
        e.add_pred(join, head, &operands);
        e.f[head].insts.pop();
        e.replace(terminator, Value::NONE);
        e.end_with(head, Op::Jump, &[], &[join]);
        Some(())
    }

    /// `if a { if b { then } }`, where both tests give up to the same place.
    pub(super) fn merge_conditions(&self, e: &mut Editor<'_>, head: Block) -> Option<()> {
        let (terminator, &[left, right]) = (e.f.terminator(head), &e.f[head].succs[..]) else { return None };
        let (second, common, other) = [(left, right), (right, left)].into_iter().find_map(|(second, common)| {
            let &[a, b] = &e.f[second].succs[..] else { return None };
            let is_test = e[e.f.terminator(second)].op == Op::Branch && (a == common) != (b == common);
            (is_test && speculation_cost(e, head, second).is_some()).then_some((
                second,
                common,
                if a == common { b } else { a },
            ))
        })?;
        let (early, late, onward) = (e.incoming(head, common), e.incoming(second, common), e.incoming(second, other));
        let cost = speculation_cost(e, head, second)? + selection_cost(e, &early, &late)?;
        // A loop's count is found from a test of its own.
        let is_loop_test = [head, common, other].iter().any(|block| self.is_header[block.index()]);
        if cost > TEST_BUDGET || is_loop_test || e.f[other].preds.len() > super::MOST_PREDS {
            return None;
        }

        e.origin = e.f.origin_of(terminator);
        let (first_test, second_test) = (e.edge_condition(head, second)?, e.edge_condition(second, other)?);
        speculate(e, head, second);
        let true_value = e.bool(true);
        let [goes_on, passes] = [first_test, second_test].map(|(condition, holds)| {
            if holds {
                return condition;
            }
            let inverse = e.make(Op::Xor, Type::I1, &[condition, true_value]);
            e.append(head, &[inverse]);
            inverse
        });
        let operands = select_each(e, head, goes_on, &late, &early);
        e.drop_pred(common, head);
        e.add_pred(common, head, &operands);
        e.add_pred(other, head, &onward);
        let both = e.make(Op::And, Type::I1, &[goes_on, passes]);
        *e.f[head].insts.last_mut()? = both;
        e.replace(terminator, Value::NONE);
        e.end_with(head, Op::Branch, &[both], &[other, common]);
        Some(())
    }
}
