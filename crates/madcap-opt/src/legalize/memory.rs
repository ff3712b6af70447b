//! Cuts loads and stores into accesses that the target has at their alignment.

use madcap_ir::*;

use super::vectors::bit_field_type;
use crate::{Editor, Node, Values, is_register, part_type};

/// How a value's bytes are moved.
struct Plan {
    /// The integer type in which the value is put together. Every chunk is a whole number of these.
    unit: Type,
    /// The offset and type of each access.
    chunks: Vec<(u64, Type)>,
}

/// Nothing if the access can stay as it is. An atomic one has to.
fn plan(e: &Editor<'_>, ty: Type, address: Value, access: &mut Access) -> Option<Plan> {
    let (size, part) = (e.types().store_size(ty), part_type(ty));
    let is_single = is_register(ty) && ty != Type::I1 || ty == Type::I8;
    if is_single && (size <= 4 || access.ordering != Ordering::NotAtomic) && access.align.bytes() >= size {
        return None;
    }
    let widest = |align: Align| e.machine.widest_access(e.ty(address).space(), align);
    let takes_three = e.machine.moves_three_dwords(e.ty(address).space());
    let is_tuple = is_register(part)
        && e.types().bits(part) >= 32
        && (matches!(ty.lanes() / part.lanes(), 2 | 4) || size == 12 && takes_three);
    let is_atomic = access.ordering != Ordering::NotAtomic;
    if (is_single || is_tuple) && widest(access.align) >= size && !is_atomic {
        return None;
    }
    access.align = access.align.max(e.known(address).align_at(access.offset.into()));
    let natural = if e.types().bits(part) > 32 || is_atomic { 8 } else { 4 };
    let unit =
        Align::of(size | natural).bytes().min(if is_atomic { access.align.bytes() } else { widest(access.align) });
    if is_atomic && unit < size {
        let is_one_word = size == 16 && ty != Type::I128;
        return is_one_word.then(|| Plan { unit: Type::I64, chunks: vec![(0, Type::I128)] });
    }
    let (mut chunks, mut offset) = (Vec::new(), 0);
    while offset < size {
        let register = unit.max(4);
        let most = (size - offset).min(4 * register).min(widest(access.align.at(offset as i64)).max(unit));
        let bytes = if (12..16).contains(&most) && register == 4 && takes_three { 12 } else { 1 << most.ilog2() };
        let int = Type::int(8 * register.min(bytes) as u32);
        chunks.push((offset, if bytes > register { int.vector((bytes / register) as u32) } else { int }));
        offset += bytes;
    }
    Some(Plan { unit: Type::int(8 * unit as u32), chunks })
}

pub fn load(e: &mut Editor<'_>, node: Node<'_>, mut access: Access) -> Option<Value> {
    if let Some(int) = bit_field_type(node.ty) {
        let bits = e.load(int, node.args[0], access);
        return Some(e.cast(Op::Bitcast, bits, node.ty));
    }
    let Plan { unit, chunks } = plan(e, node.ty, node.args[0], &mut access)?;
    let mut units = Values::new();
    for (offset, ty) in chunks {
        let chunk = e.load(ty, node.args[0], access.advanced(offset));
        units.extend(e.to_units(chunk, unit));
    }
    Some(e.from_units(&units, node.ty))
}

pub fn store(e: &mut Editor<'_>, node: Node<'_>, mut access: Access) -> Option<Value> {
    if let Some(int) = bit_field_type(e.ty(node.args[1])) {
        let bits = e.cast(Op::Bitcast, node.args[1], int);
        e.store(node.args[0], bits, access);
        return Some(Value::NONE);
    }
    let Plan { unit, chunks } = plan(e, e.ty(node.args[1]), node.args[0], &mut access)?;
    let units = e.to_units(node.args[1], unit);
    let unit_size = u64::from(unit.width() / 8);
    for (offset, ty) in chunks {
        let count = e.types().store_size(ty) / unit_size;
        let chunk = e.from_units(&units[(offset / unit_size) as usize..][..count as usize], ty);
        e.store(node.args[0], chunk, access.advanced(offset));
    }
    Some(Value::NONE)
}
