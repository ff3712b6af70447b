//! Removes the loads whose values are at hand, and the stores that nothing can see.
//!
//! The writes on the way to the current point form a chain. Where paths join, the chain goes on from the dominator's,
//! with every write that may lie between. A load takes the value last seen at its address if no write since may overlap.

use madcap_ir::*;
use rustc_hash::FxHashMap;

use crate::Editor;
use crate::analysis::{Location, Objects};

/// The most writes that a value is carried past, and the most blocks that are searched for them.
const WINDOW: usize = 64;

/// A place in the chain of writes. Zero is the function's entry.
type Link = u32;

struct Seen {
    value: Value,
    block: Block,
    link: Link,
}

#[derive(Default)]
struct Memory {
    /// Where each write goes, if that is known, and the one before it.
    chain: Vec<(Option<Location>, Link)>,
    link: Link,
    seen: FxHashMap<(Value, i64), Seen>,
}

fn written(e: &Editor<'_>, value: Value) -> Option<Location> {
    match e[value].op {
        Op::LifetimeStart | Op::LifetimeEnd => Some(e.whole_object(e[value].args[0])),
        _ => e.plain_location(value),
    }
}

/// Gives whether it changed anything.
pub fn forward_loads(e: &mut Editor<'_>) -> bool {
    if !e.any(|inst| matches!(inst.op, Op::Load(_)) && inst.effects() == Flags::READS) {
        return false;
    }
    let writes_of = |data: &BlockData| {
        let writes = data.insts.iter().filter(|&&value| e[value].effects().contains(Flags::WRITES));
        writes.take(WINDOW + 1).map(|&value| written(e, value)).collect()
    };
    let writes: Vec<Vec<_>> = e.f.blocks.values().map(writes_of).collect();
    let mut memory = Memory { chain: vec![(None, 0)], ..Memory::default() };
    let (mut exits, mut entered, mut changed) = (vec![0; writes.len()], None, false);
    e.sweep(|e, value| {
        let block = e.block();
        if entered.replace(block) != Some(block) {
            memory.link = exits[e.dominators.parent(block).index()];
            if e.f[block].preds.len() > 1 {
                memory.join(e, block, &writes);
            }
        }
        let outcome = if e[value].effects().is_empty() { e.revisit(value) } else { memory.visit(e, value) };
        exits[block.index()] = memory.link;
        changed |= outcome.is_some();
        outcome
    });
    changed
}

impl Memory {
    fn write(&mut self, location: Option<Location>) {
        self.chain.push((location, self.link));
        self.link = self.chain.len() as Link - 1;
    }

    fn join(&mut self, e: &Editor<'_>, block: Block, writes: &[Vec<Option<Location>>]) {
        let mut between = vec![e.dominators.parent(block)];
        let (mut pending, first) = (vec![block], self.chain.len());
        while let Some(reached) = pending.pop() {
            for &pred in &e.f[reached].preds {
                if between.len() > WINDOW || self.chain.len() - first > WINDOW {
                    return self.write(None);
                } else if !between.contains(&pred) {
                    between.push(pred);
                    pending.push(pred);
                    writes[pred.index()].iter().for_each(|&location| self.write(location));
                }
            }
        }
    }

    /// What a place holds, if that has been seen and cannot have changed.
    fn contents(&self, e: &Editor<'_>, place: Location) -> Option<Value> {
        let seen =
            self.seen.get(&(place.base, place.start)).filter(|seen| e.dominators.dominates(seen.block, e.block()))?;
        let mut link = self.link;
        for _ in 0..WINDOW {
            if link == seen.link {
                return Some(seen.value);
            }
            let (location, earlier) = self.chain[link as usize];
            location.filter(|&location| !e.may_overlap(place, location))?;
            link = earlier;
        }
        None
    }

    fn visit(&mut self, e: &mut Editor<'_>, value: Value) -> Option<Value> {
        let Inst { op, ty, args: [_, stored, _], .. } = e[value];
        let Some(place) = matches!(op, Op::Load(_) | Op::Store(_)).then(|| e.plain_location(value)).flatten() else {
            if e[value].effects().contains(Flags::WRITES) {
                self.write(written(e, value));
            }
            return None;
        };
        let is_bytes = |ty: Type| !ty.is_aggregate() && !ty.is_pointer() && ty.width().is_multiple_of(8);
        match (op, self.contents(e, place)) {
            (Op::Store(_), Some(held)) if held == stored => return Some(Value::NONE),
            (Op::Store(_), _) => self.write(Some(place)),
            (_, Some(held)) if e.ty(held) == ty => return Some(held),
            (_, Some(held))
                if is_bytes(ty) && is_bytes(e.ty(held)) && e.types().bits(e.ty(held)) == e.types().bits(ty) =>
            {
                return Some(e.cast(Op::Bitcast, held, ty));
            }
            _ => {}
        }
        let seen = Seen { value: if ty == Type::VOID { stored } else { value }, block: e.block(), link: self.link };
        self.seen.insert((place.base, place.start), seen);
        None
    }
}

/// Removes the stores that a later one in their block covers before anything may read them, and those to stack slots
/// that are never read.
pub fn remove_dead_stores(e: &mut Editor<'_>) {
    const MOST_LATER: usize = 16;
    let objects = e.f.has_slots().then(|| Objects::of(e));
    let mut later = Vec::<Location>::new();
    for block in e.f.blocks.keys() {
        let mut insts = std::mem::take(&mut e.f[block].insts);
        later.clear();
        for value in
            insts.iter_mut().rev().filter(|value| e[**value].effects().intersects(Flags::READS | Flags::WRITES))
        {
            let Inst { op, args: [address, ..], .. } = e[*value];
            let behind = objects.as_ref().and_then(|objects| objects.behind(address));
            let is_unread =
                behind.is_some_and(|(object, usage)| matches!(e[object].op, Op::Alloca(..)) && !usage.is_read);
            match (op, e.plain_location(*value)) {
                (Op::Store(_) | Op::LifetimeStart | Op::LifetimeEnd, _) if is_unread => *value = Value::NONE,
                (Op::Store(_), Some(place)) if later.iter().any(|other| other.covers(place)) => *value = Value::NONE,
                (Op::Store(_), Some(place)) => {
                    if later.len() == MOST_LATER {
                        later.remove(0);
                    }
                    later.push(place);
                }
                (_, Some(place)) => later.retain(|&other| !e.may_overlap(place, other)),
                _ => later.clear(),
            }
        }
        insts.retain(|&value| value != Value::NONE);
        e.f[block].insts = insts;
    }
}
