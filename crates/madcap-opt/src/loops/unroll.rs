//! Unrolling. Done fully, it makes a loop's variables constants, and so lets arrays live in registers. Done partly, it
//! shares the count and the addresses among several rounds, and lets their loads start together.
//!
//! Each round still runs its convergent operations with the same threads, except where a second loop takes the
//! remainder. So only a loop without them gets one.

use madcap_ir::*;

use super::induction::{Counter, Test};
use super::{Loop, Nest};
use crate::Editor;
use crate::copies::Copies;
use crate::machine::SHARED;

/// The most that a fully unrolled loop may cost.
const FULL: u64 = 300;
/// The same where it indexes shared memory, whose accesses can then merge.
const FULL_WITH_SHARED: u64 = 1000;
/// The same where it indexes a stack slot.
const FULL_WITH_SLOT: u64 = 2700;
/// The most instructions that are copied for one loop, whatever its pragma says.
const MOST_COPIED: u64 = 1 << 17;
const MOST_ROUNDS: u64 = 4096;
/// No loop is unrolled once a function has had so many values.
const MOST_VALUES: usize = 1 << 21;

#[derive(Default)]
struct Size {
    instructions: u64,
    /// The cost of a round.
    rolled: u64,
    /// The cost of a round once the loop's variables are constants.
    unrolled: u64,
    indexes_slot: bool,
    indexes_shared: bool,
    loads: u64,
    is_convergent: bool,
    calls: bool,
}

/// How a value changes from round to round, once those are written out.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
enum Change {
    Constant,
    /// A different constant in each round.
    Counted,
    Invariant,
    /// An invariant plus a different constant, which an access takes as its offset.
    Offset,
    Any,
}

fn measure(e: &Editor<'_>, nest: &Nest, l: &Loop, changes: &mut [Change]) -> Size {
    // Inner loops whose counts follow from this one's variables will be unrolled next.
    let size = measure_with(e, nest, l, changes, true);
    let is_counted = |inner: &Loop| {
        nest.tests(e, inner)
            .any(|test| changes.get(e[e.f.terminator(test.block)].args[0].index()) == Some(&Change::Counted))
    };
    let mut inner = l.blocks[1..].iter().filter_map(|&block| nest.headed_by(e, block));
    if inner.all(is_counted) { size } else { measure_with(e, nest, l, changes, false) }
}

fn measure_with(e: &Editor<'_>, nest: &Nest, l: &Loop, changes: &mut [Change], counts_inner: bool) -> Size {
    let mut size = Size::default();
    for value in l.insts(e) {
        let Inst { op, flags, args: [first, second, _], .. } = e[value];
        let change_of = |arg: Value| match e[arg].op {
            Op::Const(_) => Change::Constant,
            _ if nest.is_invariant(e, l, arg) => Change::Invariant,
            _ => changes[arg.index()],
        };
        let change = if op == Op::Phi {
            let own = nest.headed_by(e, e.home(value)).filter(|_| counts_inner).unwrap_or(l);
            match nest.induction(e, own, value).filter(|variable| change_of(variable.step) == Change::Constant) {
                Some(variable) if change_of(variable.start) <= Change::Counted => Change::Counted,
                Some(_) if own.header == l.header => Change::Offset,
                _ => Change::Any,
            }
        } else {
            let most = e.f.args(value).iter().map(|&arg| change_of(arg)).max().unwrap_or(Change::Invariant);
            let moves = e.f.args(value).iter().any(|&arg| matches!(change_of(arg), Change::Counted | Change::Offset));
            match op {
                _ if !e[value].effects().is_empty() => Change::Any,
                _ if most <= Change::Counted || most == Change::Any || !moves => most,
                Op::Add | Op::PtrAdd | Op::SExt | Op::ZExt => Change::Offset,
                Op::Mul | Op::Shl if change_of(second) == Change::Constant => Change::Offset,
                _ => Change::Any,
            }
        };
        if op == Op::PtrAdd && matches!(change_of(second), Change::Counted | Change::Offset) {
            let object = e.object_of(first);
            size.indexes_slot |= matches!(e[object].op, Op::Alloca(..));
            size.indexes_shared |= e.ty(object).space() == SHARED;
        }
        changes[value.index()] = change;
        size.instructions += 1;
        size.rolled += u64::from(e.cost(value));
        size.unrolled += if change == Change::Any { e.cost(value).into() } else { 0 };
        size.loads += u64::from(matches!(op, Op::Load(_)));
        size.is_convergent |= flags.contains(Flags::CONVERGENT);
        size.calls |= matches!(op, Op::Call(_));
    }
    size
}

/// Unrolls the loops that are worth it and hold no other such. Gives whether there were any.
pub fn unroll_fully(e: &mut Editor<'_>) -> bool {
    let Some(nest) = Nest::of(e) else { return false };
    let mut changes = vec![Change::Any; e.f.value_count()];
    let (mut plans, mut waits, mut values) = (Vec::new(), vec![false; e.f.blocks.len()], e.f.value_count());
    for l in &nest.list {
        let Some((test, rounds)) = nest.counted_test(e, l).filter(|_| !waits[l.header.index()]) else { continue };
        nest.learn_ranges(e, l, rounds);
        let size = measure(e, &nest, l, &mut changes);
        let bodies = rounds - u64::from(test.block != l.latch);
        let limit = match () {
            _ if size.indexes_slot => FULL_WITH_SLOT,
            _ if !l.is_innermost => 0,
            _ if size.indexes_shared && e.machine.tuning().unrolls_shared => FULL_WITH_SHARED,
            _ => FULL,
        };
        let is_wanted = match e.f[l.latch].unroll {
            _ if bodies <= 1 => true,
            Unroll::Never => false,
            Unroll::Wanted => true,
            Unroll::Times(times) => bodies <= times.into(),
            _ => bodies.saturating_mul(size.unrolled.max(1)) <= limit,
        };
        if is_wanted && rounds <= MOST_ROUNDS && rounds * size.instructions <= MOST_COPIED && values < MOST_VALUES {
            values += (rounds * size.instructions) as usize;
            nest.loops.around(l.header).take(super::TALLEST).for_each(|header| waits[header.index()] = true);
            plans.push((l, test, rounds));
        }
    }
    let mut copies = Copies::default();
    for (l, test, rounds) in plans {
        e.f[l.latch].unroll = Unroll::Unstated;
        let [first, _, last_test] = chain(e, &mut copies, l, rounds, Some(test));
        e.jump_to(last_test, test.leave);
        Copies::enter(e, l.preheader, l.header, first);
    }
    copies.finish(e)
}

/// Makes so many copies of a loop's body, each going on to the next, and all but the last without the `passed` test.
/// Gives the first one's header, and the last one's latch and test. That latch still goes to the loop's own header.
fn chain(e: &mut Editor<'_>, copies: &mut Copies, l: &Loop, count: u64, passed: Option<Test>) -> [Block; 3] {
    let mut first = copies.copy(e, &l.blocks);
    let (last_latch, last_test) = (copies.block(l.latch), copies.block(passed.map_or(l.latch, |test| test.block)));
    for _ in 1..count {
        let next = std::mem::replace(&mut first, copies.copy(e, &l.blocks));
        if let Some(test) = passed {
            e.jump_to(copies.block(test.block), if test.stay == l.header { l.header } else { copies.block(test.stay) });
        }
        Copies::enter(e, copies.block(l.latch), l.header, next);
        e.f[copies.block(l.latch)].unroll = Unroll::Unstated;
    }
    [first, last_latch, last_test]
}

enum Way {
    /// The test is kept in the last copy alone, or if there is none, in all.
    InPlace(Option<Test>),
    WithRemainder(Test, Counter),
}

/// Gives whether it changed anything.
pub fn unroll_partly(e: &mut Editor<'_>) -> bool {
    let Some(nest) = Nest::of(e) else { return false };
    let mut changes = vec![Change::Any; e.f.value_count()];
    let (mut plans, mut is_taken, mut values) = (Vec::new(), vec![false; e.f.blocks.len()], e.f.value_count());
    for l in &nest.list {
        let asked = e.f[l.latch].unroll;
        if asked == Unroll::Never || is_taken[l.header.index()] || !l.is_innermost && !matches!(asked, Unroll::Times(_))
        {
            continue;
        }
        let size = measure(e, &nest, l, &mut changes);
        if let Some((times, way)) = plan(e, &nest, l, &size)
            && times > 1
            && times * size.instructions <= MOST_COPIED
            && values < MOST_VALUES
        {
            values += (times * size.instructions) as usize;
            nest.loops.around(l.header).take(super::TALLEST).for_each(|header| is_taken[header.index()] = true);
            plans.push((l, times, way));
        }
    }
    let mut copies = Copies::default();
    for (l, times, way) in plans {
        e.f[l.latch].unroll = Unroll::Never;
        match way {
            Way::InPlace(test) => {
                let [first, last_latch, _] = chain(e, &mut copies, l, times, test);
                Copies::enter(e, last_latch, l.header, first);
                Copies::enter(e, l.preheader, l.header, first);
            }
            Way::WithRemainder(test, counter) => unroll_with_remainder(e, &mut copies, l, times, test, counter),
        }
    }
    copies.finish(e)
}

fn plan(e: &mut Editor<'_>, nest: &Nest, l: &Loop, size: &Size) -> Option<(u64, Way)> {
    const MOST_AT_RUN_TIME: u64 = 4;
    let (asked, tuning) = (e.f[l.latch].unroll, e.machine.tuning());
    let test = nest.tests(e, l).next().filter(|test| test.block == l.latch);
    let rounds = test.and_then(|test| nest.rounds(e, l, test));
    if let Some(rounds) = rounds {
        nest.learn_ranges(e, l, rounds);
    }
    let counter = test.and_then(|test| nest.counter(e, l, test)).filter(|counter| {
        let ty = e.ty(counter.bound);
        !size.is_convergent && ty.is_small_int() && counter.step.unsigned_abs() < ty.mask() >> 18
    });
    let with_remainder = || Some(Way::WithRemainder(test?, counter?));
    if let Unroll::Times(times) = asked {
        let times = u64::from(times).min(MOST_ROUNDS);
        let divides = rounds.is_some_and(|rounds| rounds % times == 0);
        return Some((
            times,
            if divides { Way::InPlace(test) } else { with_remainder().unwrap_or(Way::InPlace(None)) },
        ));
    }
    let budget = if asked == Unroll::Wanted { FULL } else { tuning.partly_unrolled };
    let most = (budget / size.rolled.max(size.instructions / 2).max(1)).min(tuning.most_copies);
    if size.calls || nest.exits(e, l).count() > 1 {
        return None;
    }
    if let Some(times) = rounds.and_then(|rounds| (2..=most).rev().find(|times| rounds % times == 0)) {
        return Some((times, Way::InPlace(test)));
    }
    let is_worthwhile = asked == Unroll::Wanted
        || asked == Unroll::Unstated && size.loads > 0 && size.rolled <= tuning.unrolled_at_run_time;
    Some((1 << most.min(MOST_AT_RUN_TIME).checked_ilog2()?, with_remainder().filter(|_| is_worthwhile)?))
}

/// Puts an unrolled loop before the loop itself, which takes the rounds that are left. The new one counts down the
/// distance from the tested value to the bound, so nothing rests on wrap flags.
fn unroll_with_remainder(e: &mut Editor<'_>, copies: &mut Copies, l: &Loop, times: u64, test: Test, counter: Counter) {
    let Counter { variable, step, offset, cond, bound } = counter;
    let (ty, stride) = (e.ty(bound), step.unsigned_abs());
    // With more than this distance, so many tests after the first pass too.
    let is_inclusive = cond.holds(std::cmp::Ordering::Equal);
    let far = if is_inclusive { IntCond::Uge } else { IntCond::Ugt };
    let [first, last_latch, _] = chain(e, copies, l, times, Some(test));
    let (distance, has_room) = e.at_end_of(l.preheader, |e| {
        let tested = e.add(variable.start, offset);
        let distance = if step > 0 { e.sub(bound, tested) } else { e.sub(tested, bound) };
        let (passes, is_far) = (e.icmp(cond, tested, bound), e.icmp(far, distance, (times - 2) * stride));
        (distance, e.and(passes, is_far))
    });
    let (entering, going_round) = (e.incoming(l.preheader, l.header), e.incoming(last_latch, l.header));
    e.f[l.preheader].insts.pop();
    e.end_with(l.preheader, Op::Branch, &[has_room], &[first, l.header]);
    e.add_pred(first, l.preheader, &entering);

    // The last copy's own test moves behind the new loop, where it asks whether any rounds are left.
    let after = e.f.add_block();
    e.f[after].insts = Vec::from_iter(e.f[last_latch].insts.pop());
    e.f.move_successors(last_latch, after);
    let left = e.make(Op::Phi, ty, &[]);
    let [taken, needed] = [times * stride, (2 * times - 2) * stride].map(|bits| e.constant(ty, bits));
    let (still_left, again) = (e.make(Op::Sub, ty, &[left, taken]), e.make(Op::ICmp(far), Type::I1, &[left, needed]));
    e.f[last_latch].insts.extend([still_left, again]);
    e.end_with(last_latch, Op::Branch, &[again], &[first, after]);
    (e.f[last_latch].unroll, e.f[after].unroll) = (Unroll::Never, Unroll::Unstated);
    e.f[after].preds.push(last_latch);
    e.add_pred(first, last_latch, &going_round);
    e.set_phi_operands(left, &[distance, still_left]);
    e.f[first].insts.insert(0, left);
}
