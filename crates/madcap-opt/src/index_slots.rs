//! Lets a small array that is indexed at run time live in registers: each such access becomes one to the whole array,
//! with a lane picked or replaced. Promotion then sees only fixed offsets.

use madcap_ir::*;

use crate::Editor;
use crate::analysis::Objects;

/// Gives whether it changed anything.
pub fn index_slots(e: &mut Editor<'_>) -> bool {
    let most_lanes = e.machine.tuning().indexed_lanes;
    if most_lanes == 0 || !e.f[Block::ENTRY].insts.iter().any(|&value| matches!(e[value].op, Op::Alloca(..))) {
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
