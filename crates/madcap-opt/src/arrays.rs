//! Takes arrays that are indexed at run time off the stack.

use madcap_ir::*;
use rustc_hash::FxHashMap;

use crate::Editor;
use crate::analysis::Objects;

/// Where a slot is only ever filled with a copy of something that cannot change, its loads go to that instead. Front ends
/// make such slots of local tables and of a kernel's arguments.
pub fn read_originals(e: &mut Editor<'_>) {
    let copies: Vec<_> = e.f.placed().filter(|&value| matches!(e[value].op, Op::MemCopy(_))).collect();
    if copies.is_empty() {
        return;
    }
    let objects = Objects::of(e);
    let original = |copy: Value| {
        let Inst { op: Op::MemCopy(transfer), args: [to, from, length], .. } = e[copy] else { return None };
        let ((slot, usage), source) = (objects.behind(to)?, root(e, from));
        let is_fixed = match e[source].op {
            Op::Symbol(symbol) => e.module.variable(symbol)?.constant,
            op => matches!(op, Op::Param(_)) && e.machine.is_read_only(e.ty(source).space()),
        };
        let fills = matches!(e[slot].op, Op::Alloca(size, _) if e.bits_of(length) == Some(size.into()));
        let is_start = |address| terms(e, address).next().is_none();
        let is_fit = is_fixed
            && fills
            && usage.writes == 1
            && !usage.escapes
            && root(e, to) == slot
            && is_start(to)
            && is_start(from);
        is_fit.then_some((slot, (source, transfer.from)))
    };
    let mut originals: FxHashMap<_, _> = copies.into_iter().filter_map(original).collect();
    for address in e.f.placed().filter(|&value| matches!(e[value].op, Op::Load(_))).map(|load| e[load].args[0]) {
        if let Some((slot, _)) = objects.behind(address).filter(|&(slot, _)| root(e, address) != slot) {
            originals.remove(&slot);
        }
    }
    if originals.is_empty() {
        return;
    }
    e.sweep(|e, value| {
        let Inst { op: op @ (Op::Load(_) | Op::MemCopy(_)), ty, args: [address, ..], .. } = e[value] else {
            return None;
        };
        let &(mut pointer, align) = originals.get(&objects.behind(address)?.0)?;
        let Op::Load(access) = op else { return Some(Value::NONE) };
        for term in terms(e, address).collect::<Vec<_>>() {
            let term = e.resize(term, e.types().offset_type(e.ty(pointer)), Op::SExt);
            pointer = e.offset(pointer, term);
        }
        Some(e.load(ty, pointer, Access { align: access.align.min(align), ..access }))
    });
    crate::dead_code::remove_dead_code(e);
}

/// Makes each access at a variable index into a small array one to the whole array, with a lane picked or replaced.
/// Promotion then sees only fixed offsets. Gives whether it changed anything.
pub fn index_slots(e: &mut Editor<'_>) -> bool {
    let most_lanes = e.machine.tuning().indexed_lanes;
    if most_lanes == 0 || !e.f.has_slots() {
        return false;
    }
    let objects = Objects::of(e);
    let (mut is_unfit, mut indexed) = (vec![false; e.f.value_count()], Vec::new());
    for value in e.f.placed() {
        let Inst { op, args: [address, ..], .. } = e[value];
        let Some((access, (slot, usage))) = op.access().zip(objects.behind(address)) else { continue };
        let Op::Alloca(size, align) = e[slot].op else { continue };
        let lane = e.accessed_type(value);
        let bytes = e.types().store_size(lane) as u32;
        let is_fixed = terms(e, address).all(|term| e.bits_of(term).is_some());
        let fits = matches!(lane, Type::I32 | Type::F32 | Type::I64 | Type::F64)
            && access.align.min(align).bytes() >= bytes.into()
            && size % bytes == 0
            && (2 * bytes..=4 * most_lanes).contains(&size);
        is_unfit[slot.index()] |= usage.escapes || root(e, address) != slot || !is_fixed && !fits;
        if !is_fixed && fits {
            indexed.push((value, slot, lane.vector(size / bytes)));
        }
    }
    indexed.retain(|(_, slot, _)| !is_unfit[slot.index()]);
    if indexed.is_empty() {
        return false;
    }
    indexed.sort_unstable_by_key(|&(value, ..)| value);
    e.sweep(|e, value| {
        let (_, slot, array) = indexed[indexed.binary_search_by_key(&value, |&(value, ..)| value).ok()?];
        let Inst { op, ty, args: [address, stored, _], .. } = e[value];
        let (bytes, offset) = (u64::from(array.width() / 8), op.access()?.offset);
        let mut position = e.int(Type::I32, offset.into());
        for term in terms(e, address).collect::<Vec<_>>() {
            let term = e.resize(term, Type::I32, Op::SExt);
            position = e.add(position, term);
        }
        let (index, access) = (e.lshr(position, bytes.ilog2()), Access::aligned(Align::of(bytes)));
        let whole = e.load(array, slot, access);
        if ty != Type::VOID {
            return Some(e.emit(Op::ExtractAt, ty, &[whole, index]));
        }
        let changed = e.emit(Op::InsertAt, array, &[whole, stored, index]);
        e.store(slot, changed, access);
        Some(Value::NONE)
    });
    crate::dead_code::remove_dead_code(e);
    true
}

fn steps(e: &Editor<'_>, address: Value) -> impl Iterator<Item = Value> {
    const LONGEST: usize = 16;
    let back = |&pointer: &Value| matches!(e[pointer].op, Op::PtrAdd | Op::SpaceCast).then(|| e[pointer].args[0]);
    std::iter::successors(Some(address), back).take(LONGEST)
}

fn root(e: &Editor<'_>, address: Value) -> Value {
    steps(e, address).last().unwrap_or(address)
}

/// The byte offsets that lead from a slot to an address.
fn terms(e: &Editor<'_>, address: Value) -> impl Iterator<Item = Value> {
    steps(e, address).filter(|&step| e[step].op == Op::PtrAdd).map(|step| e[step].args[1])
}
