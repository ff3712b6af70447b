//! Finds the flat pointers that always point into one address space, and computes them there.
//!
//! Each such pointer is replaced by the cast of a twin in its own space. The casts then cancel against the accesses and
//! comparisons that use them, and stay only where a flat pointer is really needed.

use madcap_ir::*;

use crate::analysis::{Flow, follow_pointers};
use crate::machine::FLAT;
use crate::{Editor, Node, Values};

const FLAT_POINTER: Type = Type::pointer(FLAT);

pub fn infer_address_spaces(e: &mut Editor<'_>) {
    if !e.any(|inst| inst.op == Op::SpaceCast && inst.ty == FLAT_POINTER) {
        return;
    }
    let flows = follow_pointers(e, |value| {
        Some(if e[value].op == Op::SpaceCast { Flow::Always(e.ty(e[value].args[0])) } else { Flow::Mixed })
    });
    let specific = |e: &Editor<'_>, value: Value| match flows.get(value.index()) {
        Some(&Flow::Always(ty)) if e.ty(value) == FLAT_POINTER => Some(ty),
        _ => None,
    };
    e.split_phis(
        |e, phi| specific(e, phi).is_some(),
        |e, phi, value| specific(e, phi).map(|ty| e.cast(Op::SpaceCast, value, ty)).into_iter().collect(),
        |e, _, twin| e.raw(Op::SpaceCast, FLAT_POINTER, twin),
    );
    e.sweep(|e, value| match (e[value].op, specific(e, value)) {
        (Op::PtrAdd | Op::Select | Op::Freeze, Some(ty)) => Some(compute_in(e, value, ty)),
        (Op::SpaceCast, _) if e.ty(value) != FLAT_POINTER => e.revisit(value),
        (op, _) => use_twins(e, value, op),
    });
}

fn compute_in(e: &mut Editor<'_>, value: Value, ty: Type) -> Value {
    let Inst { op, flags, .. } = e[value];
    let args = Values::from(e.f.args(value));
    let convert = |arg: Value| match e.ty(arg) {
        FLAT_POINTER => e.cast(Op::SpaceCast, arg, ty),
        Type::I1 => arg,
        _ => offset_as(e, arg, e.types().offset_type(ty), 4),
    };
    let args: Values = args.into_iter().map(convert).collect();
    let twin = e.node(Node { op, ty, flags, args: &args });
    e.raw(Op::SpaceCast, FLAT_POINTER, &[twin])
}

/// An offset for a pointer of another width. For a shorter one, it is worked out in that width all along.
fn offset_as(e: &mut Editor<'_>, offset: Value, ty: Type, depth: u32) -> Value {
    let Inst { op, ty: wide, args: [a, b, _], .. } = e[offset];
    let narrows = match op {
        Op::Add | Op::Sub | Op::Mul | Op::Or => true,
        Op::Shl => e.bits_of(b).is_some_and(|amount| amount < ty.width().into()),
        _ => false,
    };
    if !narrows || depth == 0 || wide.width() <= ty.width() {
        return e.resize(offset, ty, Op::SExt);
    }
    let operands = [a, b].map(|operand| offset_as(e, operand, ty, depth - 1));
    e.flagged(op, ty, e[offset].flags & Flags::DISJOINT, &operands)
}

/// Lets an instruction that does not care about its pointers' address space use their twins.
fn use_twins(e: &mut Editor<'_>, value: Value, op: Op) -> Option<Value> {
    let twin_of = |e: &Editor<'_>, pointer: Value| {
        (e[pointer].op == Op::SpaceCast && e.ty(pointer) == FLAT_POINTER).then(|| e[pointer].args[0])
    };
    let [first, second, _] = e[value].args;
    if op.access().is_some() || matches!(op, Op::LifetimeStart | Op::LifetimeEnd) {
        e.f[value].args[0] = twin_of(e, first)?;
    } else if let Op::ICmp(_) = op {
        let twins = [twin_of(e, first)?, twin_of(e, second)?];
        if e.ty(twins[0]) == e.ty(twins[1]) {
            e.f.set_args(value, &twins);
        }
    }
    None
}
