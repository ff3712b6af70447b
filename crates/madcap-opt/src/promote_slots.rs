//! Keeps the contents of stack slots in SSA values.
//!
//! 1. Find the slots that are only loaded and stored, at constant offsets.
//! 2. Cut each wherever an access begins or ends. Every stretch between two cuts is a variable, and every access covers
//!    whole variables.
//! 3. In one sweep, replace each load by the variables' current values.

use std::ops::Range;

use madcap_ir::*;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::ssa::Variables;
use crate::{Editor, Values};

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
    stores: SmallVec<[Block; 4]>,
    /// Whether some block reads it before writing it. If none does, it needs no phis.
    crosses_blocks: bool,
}

/// A load or a store within a slot.
struct Use {
    value: Value,
    block: Block,
    slot: u32,
    bytes: Range<i64>,
    /// The variables that it covers.
    variables: Range<usize>,
}

struct Slots {
    /// In dominance order.
    uses: Vec<Use>,
    slots: Vec<Slot>,
    pointers: Vec<Option<Pointer>>,
    variables: Vec<Variable>,
}

/// Gives whether it promoted any.
pub fn promote_slots(e: &mut Editor<'_>) -> bool {
    if !e.f.has_slots() {
        return false;
    }
    let mut slots = Slots::find(e);
    if slots.slots.iter().all(|slot| slot.escapes) {
        return false;
    }
    slots.cut(e);
    slots.rename(e);
    true
}

impl Slots {
    fn find(e: &Editor<'_>) -> Self {
        let mut found = Self {
            uses: Vec::new(),
            slots: Vec::new(),
            pointers: vec![None; e.f.value_count()],
            variables: Vec::new(),
        };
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
        for &block in e.dominators.preorder() {
            for &user in &e.f[block].insts {
                for (position, arg) in e.f.args(user).iter().enumerate() {
                    let Some(pointer @ Pointer { slot, .. }) = found.pointers[arg.index()] else { continue };
                    if position == 0
                        && let Some(bytes) = found.bytes_accessed(e, user, pointer)
                    {
                        found.uses.push(Use { value: user, block, slot, bytes, variables: 0..0 });
                        continue;
                    }
                    let is_tame = found.pointers[user.index()].is_some()
                        || matches!(e[user].op, Op::LifetimeStart | Op::LifetimeEnd);
                    found.slots[slot as usize].escapes |= position > 0 || !is_tame;
                }
            }
        }
        found.uses.retain(|access| !found.slots[access.slot as usize].escapes);
        found
    }

    /// Whether a value points into a slot that is to be promoted.
    fn is_promoted(&self, value: Value) -> bool {
        self.pointers
            .get(value.index())
            .is_some_and(|pointer| pointer.is_some_and(|p| !self.slots[p.slot as usize].escapes))
    }

    /// The bytes that a load or store touches, if it is within a slot and can be done in registers.
    fn bytes_accessed(&self, e: &Editor<'_>, value: Value, pointer: Pointer) -> Option<Range<i64>> {
        let (Op::Load(access) | Op::Store(access)) = e[value].op else { return None };
        let start = pointer.position.checked_add(access.offset.into())?;
        let end = start.checked_add(e.types().store_size(e.accessed_type(value)) as i64)?;
        let slot = &self.slots[pointer.slot as usize].bytes;
        (slot.start <= start && end <= slot.end && !access.hints.contains(Hints::VOLATILE)).then_some(start..end)
    }

    fn cut(&mut self, e: &Editor<'_>) {
        // Most accesses repeat another's bytes, so there are far fewer cuts to sort.
        let ends = self.uses.iter().flat_map(|access| [access.bytes.start, access.bytes.end]);
        let mut indices: FxHashMap<i64, usize> = ends.map(|cut| (cut, 0)).collect();
        let mut cuts: Vec<_> = indices.keys().copied().collect();
        cuts.sort_unstable();
        indices.extend(cuts.iter().copied().zip(0..));
        let variable = |pair: &[i64]| Variable {
            bytes: pair[0]..pair[1],
            ty: None,
            stores: SmallVec::new(),
            crosses_blocks: false,
        };
        self.variables = cuts.windows(2).map(variable).collect();
        for Use { value, block, bytes, variables, .. } in &mut self.uses {
            let first = indices[&bytes.start];
            *variables = first..first + cuts[first..].iter().take_while(|&&cut| cut < bytes.end).count();
            for variable in &mut self.variables[variables.clone()] {
                if variable.bytes == *bytes {
                    variable.ty.get_or_insert(e.accessed_type(*value));
                }
                match (variable.stores.last() == Some(block), e.ty(*value) == Type::VOID) {
                    (false, true) => variable.stores.push(*block),
                    (false, false) => variable.crosses_blocks = true,
                    (true, _) => {}
                }
            }
        }
        // A type with padding bits cannot hold all that a wider store may write.
        for store in self.uses.iter().filter(|access| e.ty(access.value) == Type::VOID) {
            let stored = e.accessed_type(store.value);
            for variable in &mut self.variables[store.variables.clone()] {
                variable.ty = variable.ty.filter(|&ty| ty == stored || e.types().bits(ty).is_multiple_of(8));
            }
        }
    }

    fn rename(&self, e: &mut Editor<'_>) {
        let variables = self.variables.iter().map(|v| (v.ty(), if v.crosses_blocks { &v.stores[..] } else { &[] }));
        let (mut current, mut uses) = (Variables::new(e, variables), self.uses.iter().peekable());
        e.sweep(|e, value| {
            current.visit(e, value);
            let Inst { op, ty, args: [address, stored, _], .. } = e[value];
            if matches!(op, Op::LifetimeStart | Op::LifetimeEnd) && self.is_promoted(address) {
                return Some(Value::NONE);
            }
            let covered = uses.next_if(|access| access.value == value)?.variables.clone();
            let is_whole = covered.len() == 1 && self.variables[covered.start].ty == Some(e.accessed_type(value));
            match op {
                Op::Store(_) if is_whole => current.set(e, covered.start, stored),
                Op::Store(_) => {
                    let types: Vec<_> = self.variables[covered.clone()].iter().map(Variable::ty).collect();
                    covered
                        .zip(recut(e, &[stored], &types))
                        .for_each(|(variable, piece)| current.set(e, variable, piece));
                }
                _ if is_whole => return Some(current.get(e, covered.start)),
                _ => {
                    let pieces: Values = covered.map(|variable| current.get(e, variable)).collect();
                    return Some(recut(e, &pieces, &[ty])[0]);
                }
            }
            Some(Value::NONE)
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
