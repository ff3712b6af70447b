//! Moves what is the same in every round out of a loop: computations, loads, and the accesses to a place that the loop
//! updates.

use madcap_ir::*;

use super::{Loop, Nest};
use crate::analysis::Location;
use crate::{Editor, Values};

/// A loop with more accesses than this keeps them, since each is compared with all.
const MOST_ACCESSES: usize = 128;
/// What costs more is not taken from a branch.
const CHEAP: u32 = 4;

impl Nest {
    /// The last block that runs whenever the loop is entered. So do those that dominate it.
    fn last_certain_block(&self, e: &Editor<'_>, l: &Loop) -> Block {
        self.exits(e, l).fold(l.latch, |mut certain, (exiting, _)| {
            while !e.dominators.dominates(certain, exiting) {
                certain = e.dominators.parent(certain);
            }
            certain
        })
    }
}

/// Where the instructions with any of these effects go. Nothing if one may go anywhere, or there are too many.
fn accesses(e: &Editor<'_>, l: &Loop, effects: Flags) -> Option<Vec<(Value, Location)>> {
    let is_marker = |value: Value| matches!(e[value].op, Op::LifetimeStart | Op::LifetimeEnd);
    let found = l.insts(e).filter(|&value| e[value].effects().intersects(effects)).take(MOST_ACCESSES + 1);
    let locate = |value| {
        Some((value, if is_marker(value) { e.whole_object(e[value].args[0]) } else { e.plain_location(value)? }))
    };
    found.map(locate).collect::<Option<Vec<_>>>().filter(|found| found.len() <= MOST_ACCESSES)
}

/// Gives whether it moved anything.
pub fn hoist_invariants(e: &mut Editor<'_>) -> bool {
    let Some(nest) = Nest::of(e) else { return false };
    let mut changed = false;
    for l in &nest.list {
        let (certain, writes) = (nest.last_certain_block(e, l), accesses(e, l, Flags::WRITES));
        let mut hoisted = Vec::new();
        for &block in l.blocks.iter().filter(|&&block| nest.loops.innermost(block) == Some(l.header)) {
            let (is_certain, is_usual) =
                (e.dominators.dominates(block, certain), e.dominators.dominates(block, l.latch));
            let mut insts = std::mem::take(&mut e.f[block].insts);
            insts.retain(|&value| {
                let is_unwritten = |location| {
                    writes
                        .as_ref()
                        .is_some_and(|writes| writes.iter().all(|&(_, other)| !e.may_overlap(location, other)))
                };
                let moves = e.f.args(value).iter().all(|&arg| nest.is_invariant(e, l, arg))
                    && match e[value].op {
                        Op::Load(_) if e[value].effects().is_empty() => is_certain,
                        Op::Load(_) => is_certain && e.plain_location(value).is_some_and(is_unwritten),
                        Op::UDiv | Op::SDiv | Op::URem | Op::SRem if is_certain => true,
                        _ => e.can_speculate(value) && (is_usual || e.cost(value) <= CHEAP),
                    };
                if moves {
                    e.set_home(value, l.preheader);
                    hoisted.push(value);
                }
                !moves
            });
            e.f[block].insts = insts;
        }
        e.append(l.preheader, &hoisted);
        changed |= !hoisted.is_empty();
    }
    changed
}

/// Where a loop is certain to store to a fixed place, and reaches it in no other way, it works on a stack slot instead,
/// which is filled before and written back after. Gives whether it made any, which are then to be promoted.
pub fn keep_locations_in_slots(e: &mut Editor<'_>) -> bool {
    let Some(nest) = Nest::of(e) else { return false };
    let mut plans = Vec::new();
    for l in nest.list.iter().filter(|l| l.is_innermost) {
        let is_fixed_store =
            |value: Value| matches!(e[value].op, Op::Store(_)) && nest.is_invariant(e, l, e[value].args[0]);
        if !l.insts(e).any(is_fixed_store) {
            continue;
        }
        let Some(all) = accesses(e, l, Flags::READS | Flags::WRITES) else { continue };
        let certain = nest.last_certain_block(e, l);
        let mut groups = Vec::<(Value, Values)>::new();
        for &(store, place) in all.iter().filter(|&&(value, _)| is_fixed_store(value)) {
            let touching = || all.iter().filter(|&&(_, other)| e.may_overlap(place, other));
            if e.dominators.dominates(e.home(store), certain)
                && touching().all(|&(_, other)| other.is_same(place))
                && groups.iter().all(|(_, members)| !members.contains(&store))
            {
                groups.push((store, touching().map(|&(value, _)| value).collect()));
            }
        }
        let mut exits: Vec<_> = nest.exits(e, l).collect();
        exits.sort_unstable_by_key(|&(from, to)| (to, from));
        exits.dedup();
        // Other threads may be waiting for the stores of a loop that never ends.
        if !groups.is_empty() && !exits.is_empty() {
            plans.push((l, groups, exits));
        }
    }
    for (l, groups, exits) in &plans {
        let leave =
            |edges: &[(Block, Block)]| e.funnel(&edges.iter().map(|edge| edge.0).collect::<Vec<_>>(), edges[0].1);
        let landings: Vec<_> = exits.chunk_by(|a, b| a.1 == b.1).map(leave).collect();
        groups.iter().for_each(|(store, members)| move_to_slot(e, l, *store, members, &landings));
    }
    if !plans.is_empty() {
        e.control_flow_changed();
    }
    !plans.is_empty()
}

fn move_to_slot(e: &mut Editor<'_>, l: &Loop, store: Value, members: &[Value], landings: &[Block]) {
    let Inst { op, args: [address, stored, _], .. } = e[store];
    let (ty, access) = (e.ty(stored), op.access().unwrap_or_default());
    let (size, inner) = (e.types().store_size(ty) as u32, Access::aligned(access.align));
    let slot = e.make(Op::Alloca(size, access.align), Type::pointer(e.types().layout.stack_space), &[]);
    e.f[Block::ENTRY].insts.insert(0, slot);
    let copy = |e: &mut Editor<'_>, block, (from, read), (to, write)| {
        e.origin = e.f.origin_of(store);
        let value = e.make(Op::Load(read), ty, &[from]);
        let write = e.make(Op::Store(write), Type::VOID, &[to, value]);
        e.append(block, &[value, write]);
    };
    copy(e, l.preheader, (address, access), (slot, inner));
    landings.iter().for_each(|&landing| copy(e, landing, (slot, inner), (address, access)));
    for &member in members {
        (e.f[member].op, e.f[member].args[0]) = (e[member].op.with_access(inner), slot);
    }
}
