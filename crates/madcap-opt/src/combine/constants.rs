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
    let next =
        contents.relocations.partition_point(|relocation| relocation.offset + u64::from(relocation.size) <= start);
    if let Some(relocation) = contents.relocations.get(next).filter(|relocation| relocation.offset < start + size) {
        return (relocation.offset == start && ty == Type::pointer(relocation.space)).then(|| {
            let target = e.leaf(Op::Symbol(relocation.symbol), Type::pointer(module.symbols[relocation.symbol].space));
            let address = e.offset(target, relocation.addend);
            e.cast(Op::SpaceCast, address, ty)
        });
    }
    let lane_bits = module.types.lane_bits(ty);
    if !matches!(lane_bits, 8 | 16 | 32 | 64) {
        return None;
    }
    let lane = |first: u64| {
        let byte = |at: u64| u64::from(contents.bytes.get((first + at) as usize).copied().unwrap_or(0)) << (8 * at);
        e.constant(ty.lane(), (0..u64::from(lane_bits / 8)).map(byte).sum())
    };
    let lanes: Values = (start..start + size).step_by(lane_bits as usize / 8).map(lane).collect();
    Some(if ty.is_vector() { e.emit(Op::Build, ty, &lanes) } else { lanes[0] })
}
