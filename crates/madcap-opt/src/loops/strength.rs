//! Strength reduction: an address that moves by a fixed step becomes a variable of the loop, instead of being worked
//! out from the count in every round.
//!
//! It follows the splitting of offsets, so neighbouring accesses share one variable. Each takes registers for the whole
//! loop, so a loop gets only a few, for the addresses that cost most.

use madcap_ir::*;

use super::{Loop, Nest};
use crate::offsets::{Widening, distributes, through_extension};
use crate::{Editor, Values};

const DEPTH: u32 = 8;
const MOST_VARIABLES: usize = 12;

struct Analysis<'a> {
    nest: &'a Nest,
    l: &'a Loop,
}

pub fn reduce_strength(e: &mut Editor<'_>) {
    let Some(nest) = Nest::of(e) else { return };
    let mut is_seen = vec![false; e.f.value_count()];
    let mut replaced = Vec::new();
    for l in &nest.list {
        let analysis = Analysis { nest: &nest, l };
        if let Some((_, rounds)) = nest.counted_test(e, l) {
            nest.learn_ranges(e, l, rounds);
        }
        let own = l.blocks.iter().filter(|&&block| nest.loops.innermost(block) == Some(l.header));
        let accesses = own.flat_map(|&block| &e.f[block].insts).filter(|&&value| e[value].op.access().is_some());
        let mut chosen: Vec<_> = accesses
            .map(|&access| (e[access].args[0], e.dominators.dominates(e.home(access), l.latch)))
            .filter(|&(address, _)| {
                e[address].op == Op::PtrAdd && !std::mem::replace(&mut is_seen[address.index()], true)
            })
            .filter_map(|(address, is_usual)| Some((analysis.saving(e, address)?, address, is_usual)))
            .collect();
        chosen.sort_by_key(|&(saving, ..)| std::cmp::Reverse(saving));
        for (_, address, is_usual) in chosen.into_iter().take(MOST_VARIABLES) {
            replaced.push((address, analysis.variable_for(e, address, is_usual)));
        }
    }
    if !replaced.is_empty() {
        replaced.sort_unstable();
        e.sweep(|e, value| {
            let found = replaced.binary_search_by_key(&value, |&(address, _)| address).ok();
            found.map(|at| replaced[at].1).or_else(|| e.revisit(value))
        });
        crate::dead_code::remove_dead_code(e);
    }
}

impl Analysis<'_> {
    /// How many instructions a round would save, if any.
    fn saving(&self, e: &Editor<'_>, address: Value) -> Option<u32> {
        let (words, [base, bytes, _]) = (e.types().bits(e.ty(address)) / 32, e[address].args);
        // An access adds an offset of 32 bits to a parameter by itself.
        let is_free = words == 2 && e.fits_unsigned(bytes, 32) && e[base].op.is_leaf();
        let kept = words + if is_free { words + 1 } else { 0 };
        self.work(e, address, Widening::None, DEPTH)?.checked_sub(kept).filter(|&saving| saving > 0)
    }

    /// A value in the first round.
    fn first(&self, e: &mut Editor<'_>, value: Value) -> Value {
        if self.nest.is_invariant(e, self.l, value) {
            return value;
        } else if let Some(variable) = self.nest.induction(e, self.l, value) {
            return variable.start;
        }
        let Inst { op, ty, flags, .. } = e[value];
        let args: Values = Values::from(e.f.args(value)).into_iter().map(|arg| self.first(e, arg)).collect();
        e.flagged(op, ty, flags, &args)
    }

    /// How many instructions a round spends on a value, if it moves by a fixed step. Nothing is spent on an invariant.
    fn work(&self, e: &Editor<'_>, value: Value, widening: Widening, depth: u32) -> Option<u32> {
        let inst = &e[value];
        let [a, b, _] = inst.args;
        let is_invariant = |value| self.nest.is_invariant(e, self.l, value);
        if is_invariant(value) {
            return Some(0);
        }
        let (depth, words) = (depth.checked_sub(1)?, e.types().bits(inst.ty).div_ceil(32));
        let of = |operand| self.work(e, operand, widening, depth);
        match inst.op {
            _ if inst.ty.is_vector() || words > 2 => None,
            Op::Phi => {
                let variable = self.nest.induction(e, self.l, value)?;
                distributes(&e[self.l.operands(e, variable.phi)[1]], widening).then_some(0)
            }
            Op::SExt | Op::ZExt => Some(1 + self.work(e, a, through_extension(e, inst, widening)?, depth)?),
            Op::Add | Op::Sub | Op::Or | Op::PtrAdd if distributes(inst, widening) => Some(words + of(a)? + of(b)?),
            Op::Shl if distributes(inst, widening) && e.bits_of(b).is_some() => Some(1 + of(a)?),
            Op::Mul if distributes(inst, widening) && (is_invariant(a) || is_invariant(b)) => {
                Some(2 * words + of(a)? + of(b)?)
            }
            _ => None,
        }
    }

    /// A value's start and its step, with integers widened to `ty`.
    fn progression(&self, e: &mut Editor<'_>, value: Value, widening: Widening, ty: Type) -> [Value; 2] {
        let widen = |e: &mut Editor<'_>, value: Value| match widening {
            Widening::None => value,
            Widening::Signed => e.cast(Op::SExt, value, ty),
            Widening::Unsigned => e.cast(Op::ZExt, value, ty),
        };
        if self.nest.is_invariant(e, self.l, value) {
            return [widen(e, value), e.constant(ty, 0)];
        } else if let Some(variable) = self.nest.induction(e, self.l, value) {
            return [widen(e, variable.start), widen(e, variable.step)];
        }
        let inst = e[value];
        if let Op::SExt | Op::ZExt = inst.op {
            return self.progression(e, inst.args[0], through_extension(e, &inst, widening).unwrap_or(widening), ty);
        }
        let [[a, a_step], [b, b_step]] = [0, 1].map(|side| self.progression(e, inst.args[side], widening, ty));
        match inst.op {
            Op::PtrAdd => [e.offset(a, b), e.add(a_step, b_step)],
            Op::Add | Op::Or => [e.add(a, b), e.add(a_step, b_step)],
            Op::Sub => [e.sub(a, b), e.sub(a_step, b_step)],
            _ if self.nest.is_invariant(e, self.l, inst.args[1]) => {
                [e.binary(inst.op, a, b), e.binary(inst.op, a_step, b)]
            }
            _ => [e.mul(a, b), e.mul(a, b_step)],
        }
    }

    /// The wrap flags hold in the first round only for an address that every round uses. Another starts from widened terms.
    fn variable_for(&self, e: &mut Editor<'_>, address: Value, is_usual: bool) -> Value {
        let (l, ty) = (self.l, e.ty(address));
        let [start, step] =
            e.at_end_of(l.preheader, |e| self.progression(e, address, Widening::None, e.types().offset_type(ty)));
        let start = if is_usual { e.at_end_of(l.preheader, |e| self.first(e, address)) } else { start };
        let phi = e.at_start_of(l.header, |e| e.phi(ty, &[]));
        let next = e.at_end_of(l.latch, |e| e.raw(Op::PtrAdd, ty, &[phi, step]));
        let operands = [0, 1].map(|side| if e.f[l.header].preds[side] == l.latch { next } else { start });
        e.set_phi_operands(phi, &operands);
        phi
    }
}
