//! Packs the stack slots into one frame. Slots whose lifetimes never overlap share their bytes.
//!
//! A slot may be alive from a `lifetime.start` until a `lifetime.end`. Two slots conflict if one may be alive where the
//! other starts, and a slot without markers conflicts with all.

use madcap_ir::*;

use crate::{Editor, Node};

/// A set of slots. Only the largest that have markers are tracked, as many as this has bits.
type Set = u128;

struct Slot {
    value: Value,
    size: u64,
    align: Align,
    /// Its bit, or nothing if it is not tracked.
    bit: Set,
    offset: u64,
}

pub fn lay_out_frame(e: &mut Editor<'_>) -> Result<(), Fault> {
    let slot = |&value: &Value| match e[value].op {
        Op::Alloca(size, align) => Some(Slot { value, size: size.max(1).into(), align, bit: 0, offset: 0 }),
        _ => None,
    };
    let mut slots: Vec<_> = e.f[Block::ENTRY].insts.iter().filter_map(slot).collect();
    if slots.is_empty() {
        return Ok(());
    }
    slots.sort_by_key(|slot| std::cmp::Reverse(slot.size));
    let bits = track(e, &mut slots);
    let size = place(&mut slots, &conflicts(e, &bits));
    if size > Access::MAX_FOLDED as u64 {
        return Err(Fault::new(e.f.origin.offset, "this function's stack frame is larger than the limit of 1 GiB"));
    }
    let (ty, align) = (e.ty(slots[0].value), slots.iter().map(|slot| slot.align).max().unwrap_or_default());
    let frame = e.create(Node { op: Op::Alloca(size as u32, align), ty, flags: Flags::empty(), args: &[] });
    e.f[Block::ENTRY].insts.insert(0, frame);
    slots.sort_unstable_by_key(|slot| slot.value);
    e.sweep(|e, value| match e[value].op {
        Op::Alloca(..) => {
            let index = slots.binary_search_by_key(&value, |slot| slot.value).ok()?;
            Some(e.offset(frame, slots[index].offset))
        }
        Op::LifetimeStart | Op::LifetimeEnd => Some(Value::NONE),
        _ => e.revisit(value),
    });
    Ok(())
}

/// Gives bits to slots, and returns each value's.
fn track(e: &Editor<'_>, slots: &mut [Slot]) -> Vec<Set> {
    let markers = || e.f.placed().filter(|&value| matches!(e[value].op, Op::LifetimeStart | Op::LifetimeEnd));
    let mut bits = vec![0; e.f.value_count()];
    // A marker on a computed pointer could be any slot's.
    if markers().all(|marker| matches!(e[e[marker].args[0]].op, Op::Alloca(..))) {
        markers()
            .filter(|&marker| e[marker].op == Op::LifetimeStart)
            .for_each(|start| bits[e[start].args[0].index()] = 1);
    }
    let mut next: Set = 1;
    for slot in slots.iter_mut().filter(|slot| bits[slot.value.index()] != 0).collect::<Vec<_>>() {
        (slot.bit, bits[slot.value.index()]) = (next, next);
        next <<= 1;
    }
    bits
}

/// For each bit, the slots that may be alive where its slot starts.
fn conflicts(e: &Editor<'_>, bits: &[Set]) -> [Set; Set::BITS as usize] {
    let mut conflicts = [0; Set::BITS as usize];
    let mut alive_on_entry: Vec<Option<Set>> = vec![None; e.f.blocks.len()];
    let mut pending = std::collections::BTreeSet::from([(0, Block::ENTRY)]);
    while let Some((_, block)) = pending.pop_first() {
        let mut alive = alive_on_entry[block.index()].unwrap_or(0);
        for &value in &e.f[block].insts {
            match (e[value].op, e[value].args[0]) {
                (Op::LifetimeEnd, slot) => alive &= !bits[slot.index()],
                (Op::LifetimeStart, slot) if bits[slot.index()] != 0 => {
                    conflicts[bits[slot.index()].trailing_zeros() as usize] |= alive;
                    alive |= bits[slot.index()];
                }
                _ => {}
            }
        }
        for &succ in &e.f[block].succs {
            let joined = Some(alive | alive_on_entry[succ.index()].unwrap_or(0));
            if joined != std::mem::replace(&mut alive_on_entry[succ.index()], joined) {
                pending.insert((e.dominators.rank(succ), succ));
            }
        }
    }
    conflicts
}

/// Puts each tracked slot at the first offset that is free of those it conflicts with, and the others after them all.
/// Gives the size of the frame.
fn place(slots: &mut [Slot], conflicts: &[Set]) -> u64 {
    slots.sort_by_key(|slot| {
        (slot.bit == 0, std::cmp::Reverse(if slot.bit == 0 { slot.align.bytes() } else { slot.size }))
    });
    let meets = |a: &Slot, b: &Slot| conflicts[a.bit.trailing_zeros() as usize] & b.bit != 0;
    let mut end = 0u64;
    for index in 0..slots.len() {
        let (placed, [slot, ..]) = slots.split_at_mut(index) else { break };
        slot.offset = if slot.bit == 0 { end.next_multiple_of(slot.align.bytes()) } else { 0 };
        let overlaps = |slot: &Slot, other: &Slot| {
            (meets(slot, other) || meets(other, slot))
                && slot.offset < other.offset + other.size
                && other.offset < slot.offset + slot.size
        };
        while let Some(other) = (slot.bit != 0).then(|| placed.iter().find(|other| overlaps(slot, other))).flatten() {
            slot.offset = (other.offset + other.size).next_multiple_of(slot.align.bytes());
        }
        end = end.max(slot.offset + slot.size);
    }
    end
}
