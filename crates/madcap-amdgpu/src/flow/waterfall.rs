//! Loops for the operands that must be scalar but may differ between lanes.

use madcap_ir::*;
use madcap_opt::{Editor, Values};

use super::{Divergence, Layout, normalize_control_flow};
use crate::Context;
use crate::intrinsics::Intrinsic;
use crate::ops::Special;

/// Runs `body` once for each combination that `varying` has in some lane, with just those lanes.
pub fn for_each_distinct(
    e: &mut Editor<'_>,
    varying: &[Value],
    ty: Type,
    body: impl FnOnce(&mut Editor<'_>, &[Value]) -> Value,
) -> Value {
    let nothing = if ty == Type::VOID { Value::NONE } else { e.undef(ty) };
    let [result] = e.repeat([nothing], |e, _| {
        let flags = Flags::CONVERGENT | Flags::WRITES;
        let firsts: Values =
            varying.iter().map(|&value| e.flagged(Special::FirstLane.into(), e.ty(value), flags, &[value])).collect();
        let is_served = e.emit(Special::HalvesAgree.into(), Type::I1, &[varying, &firsts].concat());
        let result = e.if_else(is_served, |e| body(e, &firsts), |_| nothing);
        (e.not(is_served), [result])
    });
    result
}

/// The control flow must be normal, and is left so.
pub fn serve_buffers_in_turn(e: &mut Editor<'_>, cx: &Context<'_>) {
    // Where the descriptor and the scalar offset are among an access's operands.
    let scalar_operands = |e: &Editor<'_>, value: Value| {
        let Op::Intrinsic(symbol) = e[value].op else { return None };
        match cx.program.intrinsic(symbol)?.0 {
            Intrinsic::BufferLoad => Some([0, e.f.args(value).len() - 2]),
            Intrinsic::BufferStore | Intrinsic::BufferAtomic(_) => Some([1, e.f.args(value).len() - 2]),
            _ => None,
        }
    };
    let mut accesses: Vec<_> = e.f.placed().filter_map(|value| Some((value, scalar_operands(e, value)?))).collect();
    if accesses.is_empty() {
        return;
    }
    let divergence = Divergence::of(e, cx, &Layout::of(e));
    accesses.retain(|&(access, positions)| {
        positions.iter().any(|&position| divergence.is_divergent(e.f.args(access)[position]))
    });
    if accesses.is_empty() {
        return;
    }
    let accesses: rustc_hash::FxHashMap<_, _> = accesses.into_iter().collect();
    e.sweep(|e, value| {
        let (&positions, Inst { op, ty, flags, .. }) = (accesses.get(&value)?, e[value]);
        let mut args = Values::from(e.f.args(value));
        Some(for_each_distinct(e, &positions.map(|position| args[position]), ty, |e, firsts| {
            positions.iter().zip(firsts).for_each(|(&position, &first)| args[position] = first);
            e.flagged(op, ty, flags, &args)
        }))
    });
    normalize_control_flow(e);
}
