//! What CUDA's rules say about where pointers lead.

use madcap_ir::*;

use madcap_opt::{Editor, Node, Values};

use crate::select::TargetOp;
use crate::{Context, space};

const FLAT: Type = Type::pointer(space::FLAT);

/// The host can only give a kernel addresses in global memory. Casting each there and back tells inference so.
pub fn mark_global_pointers(e: &mut Editor<'_>, cx: &Context<'_>) {
    if !cx.is_kernel() {
        return;
    }
    let through_global = |e: &mut Editor<'_>, pointer: Value| {
        let global = e.raw(Op::SpaceCast, Type::pointer(space::GLOBAL), &[pointer]);
        e.raw(Op::SpaceCast, FLAT, &[global])
    };
    let copy_of = |e: &mut Editor<'_>, value: Value| {
        let (Inst { op, ty, flags, .. }, args) = (e[value], Values::from(e.f.args(value)));
        let copy = e.create(Node { op, ty, flags, args: &args });
        e.learn(copy, e.known(value));
        copy
    };
    let params = cx.prototype.signature.params.iter().enumerate();
    let flat_params: Vec<_> = params.filter(|(_, param)| param.ty == FLAT && param.by_value().is_none()).collect();
    let loads_pointers = |inst: &Inst| inst.ty == FLAT && matches!(inst.op, Op::Load(_) | Op::IntToPtr);
    if flat_params.is_empty() && !e.any(loads_pointers) {
        return;
    }
    e.origin = e.f.origin;
    e.at_start_of(Block::ENTRY, |e| {
        for (index, _) in flat_params {
            let param = e.f.params[index];
            e.f.params[index] = copy_of(e, param);
            let marked = through_global(e, e.f.params[index]);
            e.replace(param, marked);
        }
    });
    e.sweep(|e, value| {
        (loads_pointers(&e[value]) && comes_from_host(e, value)).then(|| {
            let copy = copy_of(e, value);
            e.place(copy);
            through_global(e, copy)
        })
    });
}

/// Whether a value is a kernel's parameter, or a whole piece of one.
fn comes_from_host(e: &Editor<'_>, mut value: Value) -> bool {
    while matches!(e[value].op, Op::IntToPtr | Op::Bitcast | Op::Extract(_)) {
        value = e[value].args[0];
    }
    if e[value].op == Op::Build && e.ty(value) == Type::I64 {
        return e.f.args(value).iter().all(|&half| e.ty(half) == Type::I32 && comes_from_host(e, half));
    }
    if let Op::Load(_) = e[value].op {
        value = e[value].args[0];
        while matches!(e[value].op, Op::PtrAdd | Op::SpaceCast) && e.ty(value).space() != space::PARAM {
            value = e[value].args[0];
        }
        return e.ty(value).space() == space::PARAM;
    }
    matches!(e[value].op, Op::Param(_))
}

pub fn guard_stack_atomics(e: &mut Editor<'_>, cx: &Context<'_>) {
    if cx.program.has_stack_slots {
        madcap_opt::guard_stack_atomics(e, |e, pointer| e.emit(TargetOp::IsLocal.into(), Type::I1, &[pointer]));
    }
}
