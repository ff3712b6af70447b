//! Makes several divisions by one float a single reciprocal and as many products, where their `arcp` flags allow it.
//! Normalising a row or a vector is the usual case.

use madcap_ir::*;
use rustc_hash::FxHashMap;

use crate::Editor;
use crate::fold::floats::{constant, number};

pub fn share_reciprocals(e: &mut Editor<'_>) {
    let mut quotients = FxHashMap::<_, u32>::default();
    for (block, data) in &e.f.blocks {
        for divisor in data.insts.iter().filter_map(|&value| divisor_of(e, value)) {
            *quotients.entry((block, divisor)).or_default() +=
                if e.f.is_splat(divisor) { e.ty(divisor).lanes() } else { 1 };
        }
    }
    if quotients.values().all(|&count| count == 1) {
        return;
    }
    e.sweep(|e, value| {
        let divisor = divisor_of(e, value).filter(|&divisor| quotients.get(&(e.block(), divisor)) > Some(&1))?;
        let Inst { ty, flags, args: [dividend, ..], .. } = e[value];
        let divisor = if e.f.is_splat(divisor) { e.extract(divisor, 0, ty.lane()) } else { divisor };
        let one = constant(e, e.ty(divisor), 1.0)?;
        let reciprocal = e.flagged(Op::FDiv, e.ty(divisor), flags, &[one, divisor]);
        let factor = e.join(ty, &vec![reciprocal; (ty.lanes() / e.ty(divisor).lanes()) as usize]);
        Some(e.flagged(Op::FMul, ty, flags, &[dividend, factor]))
    });
}

/// The divisor of a division that may use a reciprocal, and is not one.
#[inline]
fn divisor_of(e: &Editor<'_>, value: Value) -> Option<Value> {
    let Inst { op: Op::FDiv, flags, args: [dividend, divisor, _], .. } = e[value] else { return None };
    (flags.contains(Flags::ARCP) && number(e, dividend) != Some(1.0)).then_some(divisor)
}
