//! Loads from constant variables.

use madcap_ir::*;

use crate::{Editor, Values};

pub fn load(e: &mut Editor<'_>, ty: Type, mut address: Value, access: Access) -> Option<Value> {
    let mut start = i64::from(access.offset);
    let symbol = loop {
        let Inst { op, args: [base, bytes, _], .. } = e[address];
        match op {
            Op::Symbol(symbol) => break symbol,
            Op::SpaceCast => {}
            Op::PtrAdd => start = start.checked_add(e.f.const_signed(bytes)?)?,
            _ => return None,
        }
        address = base;
    };
    let module = e.module;
    let variable = module.variable(symbol).filter(|variable| variable.constant && !variable.externally_initialized)?;
    let contents = variable.initializer.as_ref().filter(|_| module.symbols[symbol].linkage != Linkage::Weak)?;
    let (start, size) = (u64::try_from(start).ok()?, module.types.store_size(ty));
    if !access.is_plain() || ty.is_aggregate() || size > 64 || start + size > module.types.size(variable.ty) {
        return None;
    }
    let lane_bits = module.types.lane_bits(ty);
    if !matches!(lane_bits, 8 | 16 | 32 | 64) {
        return None;
    }
    let lane_size = u64::from(lane_bits / 8);
    let lane = |first: u64| {
        let next =
            contents.relocations.partition_point(|relocation| relocation.offset + u64::from(relocation.size) <= first);
        match contents.relocations.get(next).filter(|relocation| relocation.offset < first + lane_size) {
            Some(relocation) => part_of_address(e, relocation, first.checked_sub(relocation.offset)?, ty.lane()),
            None => {
                let byte =
                    |at: u64| u64::from(contents.bytes.get((first + at) as usize).copied().unwrap_or(0)) << (8 * at);
                Some(e.constant(ty.lane(), (0..lane_size).map(byte).sum()))
            }
        }
    };
    let lanes: Values = (start..start + size).step_by(lane_size as usize).map(lane).collect::<Option<_>>()?;
    Some(if ty.is_vector() { e.emit(Op::Build, ty, &lanes) } else { lanes[0] })
}

/// What lies so many bytes into a stored address. A copy of a structure reads it in pieces.
fn part_of_address(e: &mut Editor<'_>, relocation: &Relocation, skipped: u64, ty: Type) -> Option<Value> {
    let (pointer, size) = (Type::pointer(relocation.space), e.types().store_size(ty));
    let is_whole = e.types().store_size(pointer) == relocation.size.into();
    if !is_whole || !skipped.is_multiple_of(size) || skipped + size > relocation.size.into() {
        return None;
    }
    let target = e.leaf(Op::Symbol(relocation.symbol), Type::pointer(e.module.symbols[relocation.symbol].space));
    let address = e.offset(target, relocation.addend);
    let address = e.cast(Op::SpaceCast, address, pointer);
    let piece = e.to_units(address, Type::int(8 * size as u32))[(skipped / size) as usize];
    Some(e.from_bits(piece, ty))
}
