//! Merges loads, and stores, of neighbouring bytes into wide ones.
//!
//! Within a block, accesses with one base and lanes of one size are sorted by offset and cut into aligned runs. A run
//! of loads is made at its first load, and a run of stores at its last store, provided that nothing in between may
//! touch the bytes of an access that moves.

use madcap_ir::*;

use crate::analysis::Location;
use crate::{Editor, Values};

/// The most other memory operations that an access is moved past.
const WINDOW: usize = 96;

/// An instruction that reads or writes memory.
struct Effect {
    value: Value,
    writes: bool,
    /// Nothing if it may touch anything, or orders other accesses.
    location: Option<Location>,
}

#[derive(Clone, Copy)]
struct Candidate {
    /// Accesses can merge only if this is equal: base, whether it is a store, lane size and hints.
    group: (Value, bool, u32, u8),
    location: Location,
    align: Align,
    /// Its index among the block's effects.
    order: usize,
}

struct Run {
    members: Values,
    /// The member at whose place the wide access is made.
    anchor: Value,
    access: Access,
    ty: Type,
    loaded: Value,
}

pub fn merge_accesses(e: &mut Editor<'_>) {
    let (mut runs, mut effects, mut candidates) = (Vec::new(), Vec::new(), Vec::new());
    for index in 0..e.dominators.preorder().len() {
        collect(e, e.dominators.preorder()[index], &mut effects, &mut candidates);
        candidates.sort_unstable_by_key(|candidate| (candidate.group, candidate.location.start, candidate.order));
        for group in candidates.chunk_by_mut(|a, b| a.group == b.group).filter(|group| group.len() > 1) {
            find_runs(e, &mut effects, group, &mut runs);
        }
    }
    if runs.is_empty() {
        return;
    }
    let mut run_of = vec![u32::MAX; e.f.value_count()];
    for (run, index) in runs.iter().zip(0..) {
        run.members.iter().for_each(|member| run_of[member.index()] = index);
    }
    e.sweep(|e, value| Some(runs.get_mut(run_of[value.index()] as usize)?.rewrite(e, value)));
}

fn collect(e: &Editor<'_>, block: Block, effects: &mut Vec<Effect>, candidates: &mut Vec<Candidate>) {
    effects.clear();
    candidates.clear();
    for &value in &e.f[block].insts {
        let writes = e[value].effects().contains(Flags::WRITES);
        match e[value].op {
            Op::Load(access) | Op::Store(access)
                if access.is_plain()
                    && let Some(location) = e.location(value) =>
            {
                let lane_bits = e.types().lane_bits(e.accessed_type(value));
                if matches!(lane_bits, 8 | 16 | 32 | 64) {
                    let align = access.align.max(e.known(location.base).align_at(location.start));
                    let group = (location.base, writes, lane_bits, access.hints.bits());
                    candidates.push(Candidate { group, location, align, order: effects.len() });
                }
                effects.push(Effect { value, writes, location: Some(location) });
            }
            _ if writes || e[value].effects().contains(Flags::READS) => {
                effects.push(Effect { value, writes, location: None })
            }
            _ => {}
        }
    }
}

fn find_runs(e: &mut Editor<'_>, effects: &mut [Effect], group: &mut [Candidate], runs: &mut Vec<Run>) {
    let base = group[0].location.base;
    let mut taken = vec![false; group.len()];
    for first in 0..group.len() {
        let start = group[first].location.start;
        // A stack slot can be given more alignment, which is free if its size is a multiple of that.
        let possible = match e[base].op {
            Op::Alloca(size, _) => group[first].align.max(Align::of(size.into()).at(start)),
            _ => group[first].align,
        };
        let mut size = e.machine.widest_access(e.ty(base).space(), possible);
        while !taken[first] && size > group[first].location.size {
            if let Some(members) = cover(group, &taken, first, size)
                && let Some(anchor) = anchor(e, effects, members.iter().map(|&member| group[member]))
            {
                let align = possible.min(Align::of(size.next_power_of_two()));
                if let Op::Alloca(_, slot) = &mut e.f[base].op {
                    *slot = align.max(*slot);
                }
                let (_, _, lane_bits, hints) = group[first].group;
                let access =
                    Access { offset: start as i32, hints: Hints::from_bits_retain(hints), ..Access::aligned(align) };
                runs.push(Run {
                    members: members.iter().map(|&member| effects[group[member].order].value).collect(),
                    anchor: effects[anchor].value,
                    access,
                    ty: Type::int(lane_bits).vector(8 * size as u32 / lane_bits),
                    loaded: Value::NONE,
                });
                members.iter().for_each(|&member| taken[member] = true);
                // Whatever is moved later must not cross the wide access either.
                if let Some(location) = &mut effects[anchor].location {
                    (location.start, location.size) = (start, size);
                }
            }
            size = match size {
                16 if e.machine.moves_three_dwords(e.ty(base).space()) && group[first].group.2 <= 32 => 12,
                12 => 8,
                _ => size / 2,
            };
        }
    }
}

/// Accesses that cover `size` bytes from `first` without gaps. Of several at one offset, takes the nearest to `first`.
fn cover(group: &[Candidate], taken: &[bool], first: usize, size: u64) -> Option<Vec<usize>> {
    let end = group[first].location.start + size as i64;
    let (mut members, mut reached) = (vec![first], group[first].location.end());
    while reached < end {
        let key = (reached, group[first].order.saturating_sub(WINDOW));
        let from = group.partition_point(|candidate| (candidate.location.start, candidate.order) < key);
        let next = (from..group.len())
            .take_while(|&at| group[at].location.start == reached && group[at].order <= group[first].order + WINDOW)
            .filter(|&at| !taken[at] && group[at].location.end() <= end)
            .min_by_key(|&at| group[at].order.abs_diff(group[first].order))?;
        members.push(next);
        reached = group[next].location.end();
    }
    Some(members)
}

/// The index of the effect at which the members can all be done, if there is one.
fn anchor(e: &Editor<'_>, effects: &[Effect], mut members: impl Iterator<Item = Candidate> + Clone) -> Option<usize> {
    let (_, is_store, _, hints) = members.clone().next()?.group;
    let orders = members.clone().map(|member| member.order);
    let anchor = if is_store { orders.max() } else { orders.min() }?;
    let can_move = |member: Candidate| {
        let crossed = if is_store { &effects[member.order + 1..=anchor] } else { &effects[anchor..member.order] };
        let conflicts = |effect: &Effect| {
            (is_store || effect.writes) && effect.location.is_none_or(|other| e.may_overlap(member.location, other))
        };
        !crossed.iter().any(conflicts)
    };
    (Hints::from_bits_retain(hints).contains(Hints::INVARIANT) && !is_store || members.all(can_move)).then_some(anchor)
}

impl Run {
    /// What takes the place of one member.
    fn rewrite(&mut self, e: &mut Editor<'_>, member: Value) -> Value {
        let (Inst { op, ty, args: [base, ..], .. }, lane) = (e[member], self.ty.lane());
        let Op::Load(access) = op else {
            if member == self.anchor {
                let lanes: Values = self.members.iter().flat_map(|&store| e.to_units(e[store].args[1], lane)).collect();
                let data = e.join(self.ty, &lanes);
                e.store(base, data, self.access);
            }
            return Value::NONE;
        };
        if member == self.anchor {
            self.loaded = e.load(self.ty, base, self.access);
        }
        let first = access.offset.abs_diff(self.access.offset) * 8 / lane.width();
        let lanes: Values = (first..first + ty.lanes()).map(|index| e.extract(self.loaded, index, lane)).collect();
        e.from_units(&lanes, ty)
    }
}
