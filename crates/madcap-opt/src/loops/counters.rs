//! Removes the variables of a loop that keep a fixed distance from another: those that take the same steps, and the
//! copies that software pipelining carries into later rounds. Each becomes a sum, which often folds into an offset or
//! an immediate operand, and needs no register of its own.

use madcap_ir::*;
use rustc_hash::FxHashMap;

use crate::Editor;

/// How far into a sum the search goes.
const DEPTH: u32 = 3;
/// How many rounds late a copy may be.
const STAGES: usize = 4;

/// `counter + rest + constant`, where the first two may be missing.
#[derive(Clone, Copy, Default)]
struct Sum {
    counter: Value,
    rest: Value,
    constant: i64,
}

impl Sum {
    fn plus(self, other: Self) -> Option<Self> {
        let either = |a: Value, b: Value| (a == Value::NONE || b == Value::NONE).then_some(a.max(b));
        let constant = self.constant.wrapping_add(other.constant);
        Some(Self { counter: either(self.counter, other.counter)?, rest: either(self.rest, other.rest)?, constant })
    }
}

pub fn merge_counters(e: &mut Editor<'_>) {
    let (mut changed, mut sums) = (false, FxHashMap::default());
    for block in e.f.blocks.keys() {
        let &[first, second] = &e.f[block].preds[..] else { continue };
        let back = match [first, second].map(|pred| e.dominators.dominates(block, pred)) {
            [false, true] => 1,
            [true, false] => 0,
            _ => continue,
        };
        sums.clear();
        find_sums(e, block, back, &mut sums);
        let merged: Vec<_> =
            e.f.phis(block)
                .iter()
                .filter_map(|phi| Some((*phi, *sums.get(phi).filter(|sum| sum.counter != *phi)?)))
                .collect();
        if merged.is_empty() {
            continue;
        }
        e.f[block].insts.retain(|value| sums.get(value).is_none_or(|sum| sum.counter == *value));
        e.at_start_of(block, |e| {
            for (phi, Sum { counter, rest, constant }) in merged {
                // It now counts for the others too, where its own wrapping did not matter.
                let next = e[counter].args[back];
                e.f[next].flags.remove(Flags::NO_WRAP | Flags::DISJOINT);
                let base = rest.some().map_or(counter, |rest| e.add(counter, rest));
                let value = if e.ty(phi).is_pointer() { e.offset(base, constant) } else { e.add(base, constant) };
                e.replace(phi, value);
            }
        });
        changed = true;
    }
    if changed {
        crate::fold::simplify(e);
        crate::dead_code::remove_dead_code(e);
    }
}

/// Gives each phi that is one a sum, which for a counter that stays is itself.
fn find_sums(e: &Editor<'_>, header: Block, back: usize, sums: &mut FxHashMap<Value, Sum>) {
    let is_scalar = |&phi: &Value| e.ty(phi).is_small_int() || e.ty(phi).is_address();
    let phis = || e.f.phis(header).iter().copied().filter(is_scalar);
    let start_of = |phi: Value| sum_of(e, &FxHashMap::default(), e[phi].args[1 - back], DEPTH);
    let step_of = |phi: Value| match e[e[phi].args[back]] {
        Inst { op: Op::Add | Op::PtrAdd, args: [old, step, _], .. } if old == phi => Some(step),
        _ => None,
    };
    let mut leaders = FxHashMap::default();
    for (phi, step) in phis().filter_map(|phi| Some((phi, step_of(phi)?))) {
        let start = start_of(phi);
        let &mut (counter, first) = leaders.entry((start.rest, step, e.ty(phi))).or_insert((phi, start.constant));
        sums.insert(phi, Sum { counter, rest: Value::NONE, constant: start.constant.wrapping_sub(first) });
    }
    for _ in 0..STAGES {
        let known = sums.len();
        for phi in phis().filter(|&phi| e.ty(phi).is_int()) {
            // What the last round left is right for this one if it was for the first.
            let late = || {
                let next = sum_of(e, sums, e[phi].args[back], DEPTH);
                let step = e.f.const_signed(step_of(next.counter.some()?)?)?;
                let sum = Sum { constant: next.constant.wrapping_sub(step), ..next };
                let (first, start) = (start_of(sum.counter).plus(Sum { counter: Value::NONE, ..sum })?, start_of(phi));
                let is_same =
                    first.rest == start.rest && (first.constant ^ start.constant) as u64 & e.ty(phi).mask() == 0;
                is_same.then_some(sum)
            };
            if let Some(sum) = (!sums.contains_key(&phi)).then(late).flatten() {
                sums.insert(phi, sum);
            }
        }
        if sums.len() == known {
            break;
        }
    }
}

fn sum_of(e: &Editor<'_>, sums: &FxHashMap<Value, Sum>, value: Value, depth: u32) -> Sum {
    let Inst { op, args: [a, b, _], .. } = e[value];
    let sum = match op {
        Op::Phi => sums.get(&value).copied(),
        _ if e[value].is_sum() && depth > 0 => sum_of(e, sums, a, depth - 1).plus(sum_of(e, sums, b, depth - 1)),
        _ => e.f.const_signed(value).map(|constant| Sum { constant, ..Sum::default() }),
    };
    sum.unwrap_or(Sum { rest: value, ..Sum::default() })
}
