//! Turns switches into trees of comparisons, with jump tables for their dense stretches where the target has them.
//!
//! A switch that remains has an `i32` selector that is known to be one of its cases, which are 1, 2, 3 and so on. Zero
//! goes to its default.

use madcap_ir::*;
use rustc_hash::FxHashMap;

use crate::Editor;

/// A jump table needs this many ranges, and at most this many entries for each.
const TABLE_MIN_RANGES: usize = 4;
const TABLE_MAX_SPREAD: u64 = 8;
/// Up to this many ranges are tested one after another.
const CHAIN_MAX_RANGES: usize = 3;

/// Neighbouring cases that go to one block.
#[derive(Clone, Copy)]
struct Range {
    first: i64,
    last: i64,
    target: Block,
}

struct Switch {
    selector: Value,
    default: Block,
    /// Whether the default is `unreachable`, so that the selector is always one of the cases.
    is_complete: bool,
}

pub fn lower_switches(e: &mut Editor<'_>) {
    if !e.f.blocks.keys().any(|block| e[e.f.terminator(block)].op == Op::Switch) {
        return;
    }
    e.sweep(|e, value| {
        if e[value].op != Op::Switch {
            return None;
        }
        let args = e.f.args(value).to_vec();
        let default = e.f[e.block()].succs[0];
        let is_complete = e.f.is_dead_end(default);
        let targets = detach_successors(e);
        let switch = Switch { selector: args[0], default: targets[0], is_complete };
        // The sweep ends its block in an unreachable one.
        let end = e.f.add_block();
        match ranges(e, &args[1..], &targets[1..]) {
            Some(ranges) => switch.search(e, &ranges, end),
            None => switch.test_each(e, &args[1..], &targets[1..], end),
        }
        Some(Value::NONE)
    });
}

/// Puts a block on the way to each successor, so that any number of tests can lead there with its phis unchanged.
fn detach_successors(e: &mut Editor<'_>) -> Vec<Block> {
    let block = e.block();
    let succs = std::mem::take(&mut e.f[block].succs);
    let mut relays = FxHashMap::default();
    let relay_to = |succ: Block| {
        *relays.entry(succ).or_insert_with(|| {
            let relay = e.f.add_block();
            let jump = e.create(crate::Node { op: Op::Jump, ty: Type::VOID, flags: Flags::empty(), args: &[] });
            e.f[relay] = BlockData { insts: vec![jump], succs: [succ].as_slice().into(), ..BlockData::default() };
            e.f[relay].unroll = e.f[block].unroll;
            e.f[succ].preds.iter_mut().filter(|pred| **pred == block).for_each(|pred| *pred = relay);
            relay
        })
    };
    succs.into_iter().map(relay_to).collect()
}

/// The cases in signed order. Nothing if they are too wide for that.
fn ranges(e: &Editor<'_>, cases: &[Value], targets: &[Block]) -> Option<Vec<Range>> {
    let single = |(&case, &target)| e.f.const_signed(case).map(|first| Range { first, last: first, target });
    let mut ranges = cases.iter().zip(targets).map(single).collect::<Option<Vec<_>>>()?;
    ranges.sort_unstable_by_key(|range| range.first);
    ranges.dedup_by(|next, range| {
        let continues = next.target == range.target && next.first - 1 == range.last;
        range.last = if continues { next.last } else { range.last };
        continues
    });
    Some(ranges)
}

impl Switch {
    /// Ends the current block with a choice among `ranges`, and goes on in `next`.
    fn search(&self, e: &mut Editor<'_>, ranges: &[Range], next: Block) {
        if ranges.len() >= TABLE_MIN_RANGES
            && ranges[ranges.len() - 1].last.abs_diff(ranges[0].first) < TABLE_MAX_SPREAD * ranges.len() as u64
            && e.machine.supports(Op::Switch, Type::VOID, Type::I32)
        {
            return self.table(e, ranges, next);
        }
        if ranges.len() > CHAIN_MAX_RANGES {
            let (low, high) = ranges.split_at(ranges.len() / 2);
            let halves = [e.f.add_block(), e.f.add_block()];
            let is_low = e.icmp(IntCond::Slt, self.selector, high[0].first);
            e.end_block(Op::Branch, &[is_low], &halves, halves[0]);
            self.search(e, low, halves[1]);
            return self.search(e, high, next);
        }
        let (fallback, tested) = match ranges {
            [tested @ .., last] if self.is_complete => (last.target, tested),
            _ => (self.default, ranges),
        };
        for range in tested {
            let matches = match range.first == range.last {
                true => e.icmp(IntCond::Eq, self.selector, range.first),
                false => self.within(e, range.first, range.last).1,
            };
            go_if(e, matches, range.target);
        }
        e.end_block(Op::Jump, &[], &[fallback], next);
    }

    /// The selector's distance from `first`, and whether it is no greater than `last`.
    fn within(&self, e: &mut Editor<'_>, first: i64, last: i64) -> (Value, Value) {
        let distance = e.sub(self.selector, first);
        (distance, e.icmp(IntCond::Ule, distance, last.abs_diff(first)))
    }

    fn table(&self, e: &mut Editor<'_>, ranges: &[Range], next: Block) {
        let (first, last) = (ranges[0].first, ranges[ranges.len() - 1].last);
        let (distance, inside) = self.within(e, first, last);
        if !self.is_complete {
            let outside = e.not(inside);
            go_if(e, outside, self.default);
        }
        let mut targets = vec![self.default; last.abs_diff(first) as usize + 1];
        for range in ranges {
            targets[range.first.abs_diff(first) as usize..=range.last.abs_diff(first) as usize].fill(range.target);
        }
        let mut args = vec![e.unsigned_as(distance, Type::I32)];
        args.extend((1..targets.len() as u64).map(|case| e.constant(Type::I32, case)));
        e.end_block(Op::Switch, &args, &targets, next);
    }

    fn test_each(&self, e: &mut Editor<'_>, cases: &[Value], targets: &[Block], next: Block) {
        for (&case, &target) in cases.iter().zip(targets) {
            let matches = e.icmp(IntCond::Eq, self.selector, case);
            go_if(e, matches, target);
        }
        e.end_block(Op::Jump, &[], &[self.default], next);
    }
}

fn go_if(e: &mut Editor<'_>, condition: Value, target: Block) {
    let rest = e.f.add_block();
    e.end_block(Op::Branch, &[condition], &[target, rest], rest);
}
