//! No GPU has atomics on the stack. Where a flat pointer might lead there, the code asks at run time.

use madcap_ir::*;

use crate::{Editor, FLAT, Values};

pub fn guard_stack_atomics(e: &mut Editor<'_>, is_on_stack: impl Fn(&mut Editor<'_>, Value) -> Value) {
    let is_flat_atomic = |e: &Editor<'_>, inst: &Inst| {
        matches!(inst.op, Op::Atomic(..) | Op::CompareSwap(_)) && e.ty(inst.args[0]).space() == FLAT
    };
    if !e.any(|inst| is_flat_atomic(e, inst)) {
        return;
    }
    e.sweep(|e, value| {
        let (Inst { op, ty, .. }, args) = (e[value], Values::from(e.f.args(value)));
        is_flat_atomic(e, &e[value]).then(|| {
            let is_local = is_on_stack(e, args[0]);
            let on_stack = |e: &mut Editor<'_>| {
                let mut args = args.clone();
                args[0] = e.cast(Op::SpaceCast, args[0], Type::pointer(e.types().layout.stack_space));
                e.emit(op, ty, &args)
            };
            e.if_else(is_local, on_stack, |e| e.emit(op, ty, &args))
        })
    });
}
