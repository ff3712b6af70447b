//! Variables that move by a fixed step, and the tests of them that count a loop's rounds.

use madcap_ir::*;

use super::{Loop, Nest};
use crate::Editor;
use crate::analysis::Known;
use crate::fold::evaluate::{compare, evaluate};

/// The most rounds that are counted by running a loop's test.
const MOST_SIMULATED: u32 = 128;

#[derive(Clone, Copy)]
pub struct Induction {
    pub phi: Value,
    pub start: Value,
    /// It is the same in every round.
    pub step: Value,
}

/// A branch that every round reaches, and that may leave the loop.
#[derive(Clone, Copy)]
pub struct Test {
    pub block: Block,
    pub stay: Block,
    pub leave: Block,
}

/// A test that stays while `variable + offset` is `cond` to `bound`.
#[derive(Clone, Copy)]
pub struct Counter {
    pub variable: Induction,
    pub step: i64,
    pub offset: u64,
    pub cond: IntCond,
    pub bound: Value,
}

/// A value as another, which is nothing for a constant, plus a constant. Also gives that addition's wrap flags.
fn split_constant(e: &Editor<'_>, value: Value) -> (Option<Value>, u64, Flags) {
    let inst @ Inst { op, flags, .. } = e[value];
    match op {
        Op::Const(bits) => (None, bits.get(), Flags::NO_WRAP),
        _ if inst.is_sum()
            && let Some((base, added)) = e.with_constant(value, op) =>
        {
            (Some(base), added, if op == Op::Or { Flags::NO_WRAP } else { flags })
        }
        _ => (Some(value), 0, Flags::NO_WRAP),
    }
}

impl Nest {
    pub fn induction(&self, e: &Editor<'_>, l: &Loop, phi: Value) -> Option<Induction> {
        if e[phi].op != Op::Phi || e.home(phi) != l.header || e.ty(phi).is_vector() {
            return None;
        }
        let [start, next] = l.operands(e, phi);
        let step = match e[next] {
            Inst { op: Op::Add | Op::PtrAdd, args: [base, step, _], .. } if base == phi => step,
            Inst { op: Op::Add, args: [step, base, _], .. } if base == phi => step,
            _ => return None,
        };
        let is_fit = e.ty(step).is_small_int() && self.is_invariant(e, l, step);
        is_fit.then_some(Induction { phi, start, step })
    }

    /// From the last to the first.
    pub fn tests<'a>(&'a self, e: &'a Editor<'_>, l: &'a Loop) -> impl Iterator<Item = Test> {
        let up = |&block: &Block| (block != l.header).then(|| e.dominators.parent(block));
        std::iter::successors(Some(l.latch), up).filter_map(|block| {
            let (&[a, b], Op::Branch) = (&e.f[block].succs[..], e[e.f.terminator(block)].op) else { return None };
            let (stay, leave) = if self.contains(l, a) { (a, b) } else { (b, a) };
            let is_own = self.loops.innermost(block) == Some(l.header);
            (is_own && !self.contains(l, leave)).then_some(Test { block, stay, leave })
        })
    }

    pub fn counter(&self, e: &Editor<'_>, l: &Loop, test: Test) -> Option<Counter> {
        let (condition, holds) = e.edge_condition(test.block, test.stay)?;
        let Inst { op: Op::ICmp(cond), args: [a, b, _], .. } = e[condition] else { return None };
        let cond = if holds { cond } else { cond.inverse() };
        let (cond, tested, bound) = if self.is_invariant(e, l, b) { (cond, a, b) } else { (cond.swapped(), b, a) };
        let (phi, offset, _) = split_constant(e, tested);
        let variable = self.induction(e, l, phi?).filter(|_| self.is_invariant(e, l, bound))?;
        let step = e.f.const_signed(variable.step).filter(|&step| step != 0 && step != i64::MIN)?;
        let moves_towards = match cond.unsigned() {
            IntCond::Eq => false,
            IntCond::Ne => true,
            IntCond::Ult | IntCond::Ule => step > 0,
            _ => step < 0,
        };
        moves_towards.then_some(Counter { variable, step, offset, cond, bound })
    }

    /// How often a test is run, if that is a constant and no other way out is taken.
    pub fn rounds(&self, e: &Editor<'_>, l: &Loop, test: Test) -> Option<u64> {
        self.counter(e, l, test).and_then(|counter| counter.rounds(e)).or_else(|| simulate(e, l, test))
    }

    /// A test that is run a constant number of times, with the least such number.
    pub fn counted_test(&self, e: &Editor<'_>, l: &Loop) -> Option<(Test, u64)> {
        const MOST_TESTS: usize = 8;
        let counted = self.tests(e, l).take(MOST_TESTS).filter_map(|test| Some((test, self.rounds(e, l, test)?)));
        counted.min_by_key(|&(_, rounds)| rounds)
    }

    /// Learns how large the variables of a loop with so many rounds get.
    pub fn learn_ranges(&self, e: &mut Editor<'_>, l: &Loop, rounds: u64) {
        for phi in e.f.phis(l.header).to_vec() {
            if let Some(Induction { start, step, .. }) = self.induction(e, l, phi)
                && let (ty, Some(step)) = (e.ty(phi), e.f.const_signed(step))
                && ty.is_small_int()
            {
                let (travel, start) = (i128::from(step) * i128::from(rounds - 1), e.known(start));
                let (least, most) =
                    (i128::from(start.ones) + travel.min(0), i128::from(start.possible(ty)) + travel.max(0));
                if least >= 0 && most <= ty.mask().into() {
                    e.learn(phi, Known::at_most(most as u64, ty));
                }
            }
        }
    }
}

impl Counter {
    fn rounds(&self, e: &Editor<'_>) -> Option<u64> {
        let ty = e.ty(self.variable.step);
        let (base, start, start_flags) = split_constant(e, self.variable.start);
        let (other, bound, bound_flags) = split_constant(e, self.bound);
        let (first, stride) = (start.wrapping_add(self.offset) & ty.mask(), i128::from(self.step).abs());
        if base != other {
            return None;
        }
        if self.cond == IntCond::Ne {
            let distance = if self.step > 0 { bound.wrapping_sub(first) } else { first.wrapping_sub(bound) };
            let distance = i128::from(distance & ty.mask());
            return (distance % stride == 0).then(|| u64::try_from(distance / stride + 1).ok())?;
        }
        let number = |bits| self.cond.reads(ty, bits);
        let no_wrap = if self.cond.is_signed() { Flags::NSW } else { Flags::NUW };
        let is_exact = self.cond.holds(std::cmp::Ordering::Equal);
        let distance = (number(bound) - number(first)) * i128::from(self.step.signum()) + i128::from(is_exact);
        let stays = (distance.max(0) + stride - 1) / stride;
        let last = number(first) + stays * i128::from(self.step);
        let is_sound = match base {
            None => number(last as u64 & ty.mask()) == last,
            // All that is tested lies between the start and the bound, which do not wrap.
            Some(_) => {
                let is_inside = (number(first) - number(start)) * i128::from(self.step) >= 0 && last == number(bound);
                (start_flags & bound_flags).contains(no_wrap) && is_inside
            }
        };
        (is_sound && number(last as u64 & ty.mask()) == last).then(|| u64::try_from(stays + 1).ok())?
    }
}

/// Counts by running the test, where that depends only on constants. It serves loops that halve or double.
fn simulate(e: &Editor<'_>, l: &Loop, test: Test) -> Option<u64> {
    const MOST_VARIABLES: usize = 4;
    let (condition, holds) = e.edge_condition(test.block, test.stay)?;
    let with_start = |&phi: &Value| Some((phi, e.bits_of(l.operands(e, phi)[0])?));
    let mut state: Vec<_> = e.f.phis(l.header).iter().filter_map(with_start).take(MOST_VARIABLES).collect();
    for round in 1..=MOST_SIMULATED {
        if (value_in(e, &state, condition, 4)? != 0) != holds {
            return Some(round.into());
        }
        state =
            state.iter().filter_map(|&(phi, _)| Some((phi, value_in(e, &state, l.operands(e, phi)[1], 4)?))).collect();
    }
    None
}

fn value_in(e: &Editor<'_>, state: &[(Value, u64)], value: Value, depth: u32) -> Option<u64> {
    let Inst { op, ty, args: [a, b, _], .. } = e[value];
    let of = |operand| value_in(e, state, operand, depth.checked_sub(1)?);
    match op {
        _ if !ty.is_small_int() => None,
        Op::Const(bits) => Some(bits.get()),
        Op::Phi => state.iter().find(|(phi, _)| *phi == value).map(|&(_, bits)| bits),
        Op::ICmp(cond) => Some(compare(cond, e.ty(a), of(a)?, of(b)?).into()),
        Op::ZExt | Op::Trunc => Some(of(a)? & ty.mask()),
        Op::SExt => of(a).map(|bits| e.ty(a).signed(bits) as u64 & ty.mask()),
        _ if op.shape() == Shape::Int(2) => evaluate(op, ty, [of(a)?, of(b)?, 0]),
        _ => None,
    }
}
