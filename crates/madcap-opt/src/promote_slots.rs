//! Keeps the contents of stack slots in SSA values.
//!
//! 1. Find the slots that are only loaded and stored, at constant offsets.
//! 2. Cut each wherever an access begins or ends. Every stretch between two cuts is a variable, and every access covers
//!    whole variables.
//! 3. Put phis at the iterated dominance frontier of the stores to each variable (Cytron et al., 1991).
//! 4. In one sweep, replace each load by the variables' current values.

use std::ops::Range;

use madcap_ir::*;

use crate::{Editor, Node, Values};

/// A place in a slot, as a position in all slots laid end to end.
#[derive(Clone, Copy)]
struct Pointer {
    slot: u32,
    position: i64,
}

struct Slot {
    bytes: Range<i64>,
    escapes: bool,
}

struct Variable {
    bytes: Range<i64>,
    /// The type of the first access that covers just this variable, or else one with as many bytes.
    ty: Option<Type>,
    /// The blocks that store to it.
    stores: Vec<Block>,
    /// Whether some block reads it before writing it. If none does, it needs no phis.
    crosses_blocks: bool,
}

struct Slots {
    slots: Vec<Slot>,
    pointers: Vec<Option<Pointer>>,
    variables: Vec<Variable>,
}

pub fn promote_slots(e: &mut Editor<'_>) {
    if !e.f[Block::ENTRY].insts.iter().any(|&value| matches!(e[value].op, Op::Alloca(..))) {
        return;
    }
    let mut slots = Slots::find(e);
    if slots.slots.iter().all(|slot| slot.escapes) {
        return;
    }
    slots.cut(e);
    let phis = slots.place_phis(e);
    slots.rename(e, &phis);
}

impl Slots {
    fn find(e: &Editor<'_>) -> Self {
        let mut found = Self { slots: Vec::new(), pointers: vec![None; e.f.value_count()], variables: Vec::new() };
        for value in e.in_order() {
            let Inst { op, ty, args: [base, bytes, _], .. } = e[value];
            found.pointers[value.index()] = match op {
                Op::Alloca(size, _) => {
                    let position = found.slots.last().map_or(0, |slot| slot.bytes.end);
                    found.slots.push(Slot { bytes: position..position + i64::from(size), escapes: false });
                    Some(Pointer { slot: found.slots.len() as u32 - 1, position })
                }
                Op::SpaceCast => found.pointers[base.index()],
                Op::PtrAdd if !ty.is_vector() => found.pointers[base.index()].and_then(|pointer| {
                    Some(Pointer { position: pointer.position.checked_add(e.f.const_signed(bytes)?)?, ..pointer })
                }),
                _ => None,
            };
        }
        for user in e.f.placed() {
            for (position, arg) in e.f.args(user).iter().enumerate() {
                let Some(pointer) = found.pointers[arg.index()] else { continue };
                let is_tame = position == 0
                    && (found.pointers[user.index()].is_some()
                        || matches!(e[user].op, Op::LifetimeStart | Op::LifetimeEnd)
                        || found.bytes_accessed(e, user).is_some());
                found.slots[pointer.slot as usize].escapes |= !is_tame;
            }
        }
        found
    }

    /// Whether a value points into a slot that is to be promoted.
    fn is_promoted(&self, value: Value) -> bool {
        self.pointers
            .get(value.index())
            .is_some_and(|pointer| pointer.is_some_and(|p| !self.slots[p.slot as usize].escapes))
    }

    /// The bytes that a load or store touches, if it is within a slot and can be done in registers.
    fn bytes_accessed(&self, e: &Editor<'_>, value: Value) -> Option<Range<i64>> {
        let (Op::Load(access) | Op::Store(access)) = e[value].op else { return None };
        let pointer = (*self.pointers.get(e[value].args[0].index())?)?;
        let location = e.location(value).filter(|_| !access.hints.contains(Hints::VOLATILE))?;
        let start = pointer.position.checked_add(location.start)?;
        let (end, slot) = (start.checked_add(location.size as i64)?, &self.slots[pointer.slot as usize].bytes);
        (slot.start <= start && end <= slot.end).then_some(start..end)
    }

    fn promoted_access(&self, e: &Editor<'_>, value: Value) -> Option<Range<i64>> {
        self.bytes_accessed(e, value).filter(|_| self.is_promoted(e[value].args[0]))
    }

    fn variables_in(&self, bytes: &Range<i64>) -> Range<usize> {
        let index_of = |position| self.variables.partition_point(|variable| variable.bytes.start < position);
        index_of(bytes.start)..index_of(bytes.end)
    }

    fn cut(&mut self, e: &Editor<'_>) {
        let accesses = e.f.placed().filter_map(|value| self.promoted_access(e, value));
        let mut cuts: Vec<_> = accesses.flat_map(|bytes| [bytes.start, bytes.end]).collect();
        cuts.sort_unstable();
        cuts.dedup();
        let variable =
            |pair: &[i64]| Variable { bytes: pair[0]..pair[1], ty: None, stores: Vec::new(), crosses_blocks: false };
        self.variables = cuts.windows(2).map(variable).collect();
        for &block in e.dominators.preorder() {
            for &value in &e.f[block].insts {
                let Some(bytes) = self.promoted_access(e, value) else { continue };
                let is_store = e.ty(value) == Type::VOID;
                let covered = self.variables_in(&bytes);
                for variable in &mut self.variables[covered] {
                    if variable.bytes == bytes {
                        variable.ty.get_or_insert(if is_store { e.ty(e[value].args[1]) } else { e.ty(value) });
                    }
                    match (variable.stores.last() == Some(&block), is_store) {
                        (false, true) => variable.stores.push(block),
                        (false, false) => variable.crosses_blocks = true,
                        (true, _) => {}
                    }
                }
            }
        }
        // A type with padding bits cannot hold all that a wider store may write.
        for value in e.f.placed().filter(|&value| e.ty(value) == Type::VOID) {
            let Some(bytes) = self.promoted_access(e, value) else { continue };
            let (covered, stored) = (self.variables_in(&bytes), e.ty(e[value].args[1]));
            for variable in &mut self.variables[covered] {
                variable.ty = variable.ty.filter(|&ty| ty == stored || e.types().bits(ty).is_multiple_of(8));
            }
        }
    }

    /// For each block, its new phis with their variables. Their operands are still `undef`.
    fn place_phis(&self, e: &mut Editor<'_>) -> Vec<Vec<(usize, Value)>> {
        let frontiers = dominance_frontiers(e);
        let mut phis = vec![Vec::<(usize, Value)>::new(); e.f.blocks.len()];
        for (index, variable) in self.variables.iter().enumerate().filter(|(_, variable)| variable.crosses_blocks) {
            let mut pending = variable.stores.clone();
            while let Some(block) = pending.pop() {
                for &join in &frontiers[block.index()] {
                    if phis[join.index()].last().is_none_or(|&(last, _)| last != index) {
                        let ty = variable.ty();
                        let args = Values::from_elem(e.undef(ty), e.f[join].preds.len());
                        let phi = e.create(Node { op: Op::Phi, ty, flags: Flags::empty(), args: &args });
                        phis[join.index()].push((index, phi));
                        pending.push(join);
                    }
                }
            }
        }
        phis
    }

    fn rename(&self, e: &mut Editor<'_>, phis: &[Vec<(usize, Value)>]) {
        let mut current = Current { values: vec![Value::NONE; self.variables.len()], undo: Vec::new() };
        let mut entered = None;
        let edges = phi_edges(e, phis);
        e.sweep(|e, value| {
            let block = e.block();
            if entered.replace(block) != Some(block) {
                current.enter(e, block);
                for &(variable, phi) in &phis[block.index()] {
                    e.place(phi);
                    current.set(block, variable, phi);
                }
            }
            let Inst { op, args: [address, stored, _], .. } = e[value];
            if op.is_terminator() {
                for &(succ, position) in &edges[block.index()] {
                    for &(variable, phi) in &phis[succ.index()] {
                        e.f.args_mut(phi)[position] = current.get(e, self, variable);
                    }
                }
            }
            if matches!(op, Op::LifetimeStart | Op::LifetimeEnd) && self.is_promoted(address) {
                return Some(Value::NONE);
            }
            let covered = self.variables_in(&self.promoted_access(e, value)?);
            let types: Vec<_> = self.variables[covered.clone()].iter().map(Variable::ty).collect();
            if let Op::Store(_) = op {
                covered
                    .zip(recut(e, &[stored], &types))
                    .for_each(|(variable, piece)| current.set(block, variable, piece));
                return Some(Value::NONE);
            }
            let pieces: Values = covered.map(|variable| current.get(e, self, variable)).collect();
            Some(recut(e, &pieces, &[e.ty(value)])[0])
        });
    }
}

impl Variable {
    fn ty(&self) -> Type {
        let size = (self.bytes.end - self.bytes.start) as u32;
        let lane_size = Align::of(size.into()).bytes().min(8) as u32;
        let lane = Type::int(8 * lane_size);
        self.ty.unwrap_or(if size == lane_size { lane } else { lane.vector(size / lane_size) })
    }
}

/// The value of each variable at the point that the sweep has reached.
struct Current {
    values: Vec<Value>,
    /// What each assignment overwrote, and its block.
    undo: Vec<(Block, usize, Value)>,
}

impl Current {
    fn enter(&mut self, e: &Editor<'_>, block: Block) {
        while let Some((_, variable, old)) = self.undo.pop_if(|(home, ..)| !e.dominators.dominates(*home, block)) {
            self.values[variable] = old;
        }
    }

    fn set(&mut self, block: Block, variable: usize, value: Value) {
        self.undo.push((block, variable, std::mem::replace(&mut self.values[variable], value)));
    }

    fn get(&self, e: &mut Editor<'_>, slots: &Slots, variable: usize) -> Value {
        self.values[variable].some().unwrap_or_else(|| e.undef(slots.variables[variable].ty()))
    }
}

/// The bytes of some values laid end to end, as values of other types.
fn recut(e: &mut Editor<'_>, values: &[Value], types: &[Type]) -> Values {
    if values.iter().map(|&value| e.ty(value)).eq(types.iter().copied()) {
        return values.into();
    }
    let size_of = |ty| e.module.types.store_size(ty);
    let sizes = values.iter().map(|&value| e.ty(value)).chain(types.iter().copied()).map(size_of);
    let unit_size = Align::of(sizes.fold(8, |all, size| all | size)).bytes();
    let counts: Vec<_> = types.iter().map(|&ty| (size_of(ty) / unit_size) as usize).collect();
    let units: Vec<_> = values.iter().flat_map(|&value| e.to_units(value, Type::int(8 * unit_size as u32))).collect();
    let mut rest = &units[..];
    types.iter().zip(counts).map(|(&ty, count)| e.from_units(rest.split_off(..count).unwrap_or_default(), ty)).collect()
}

fn dominance_frontiers(e: &Editor<'_>) -> Vec<Vec<Block>> {
    let mut frontiers = vec![Vec::new(); e.f.blocks.len()];
    for &join in e.dominators.preorder() {
        for &pred in &e.f[join].preds {
            let mut runner = pred;
            while runner != e.dominators.parent(join) && frontiers[runner.index()].last() != Some(&join) {
                frontiers[runner.index()].push(join);
                runner = e.dominators.parent(runner);
            }
        }
    }
    frontiers
}

/// For each block, its successors that have new phis, with its position among their predecessors.
fn phi_edges(e: &Editor<'_>, phis: &[Vec<(usize, Value)>]) -> Vec<Vec<(Block, usize)>> {
    let mut edges = vec![Vec::new(); phis.len()];
    for (block, data) in e.f.blocks.iter().filter(|(block, _)| !phis[block.index()].is_empty()) {
        data.preds.iter().enumerate().for_each(|(position, pred)| edges[pred.index()].push((block, position)));
    }
    edges
}
