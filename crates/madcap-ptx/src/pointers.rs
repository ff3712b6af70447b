//! What CUDA's rules say about where pointers lead.

use madcap_ir::*;
use madcap_opt::analysis::{Flow, follow_pointers};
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

/// Marks the loads from memory that cannot change while a kernel runs. From global memory they become `ld.global.nc`.
pub fn mark_read_only_loads(e: &mut Editor<'_>, cx: &Context<'_>) {
    let is_candidate = |e: &Editor<'_>, inst: &Inst| {
        matches!(inst.op, Op::Load(access) if access.is_plain())
            && matches!(e.ty(inst.args[0]).space(), space::GLOBAL | space::CONSTANT | space::PARAM)
    };
    if !e.any(|inst| is_candidate(e, inst)) {
        return;
    }
    let flows = follow_pointers(e, |value| {
        let is_read_only = match e[value].op {
            _ if matches!(e.ty(value).space(), space::CONSTANT | space::PARAM) => true,
            Op::SpaceCast => return None,
            Op::Symbol(symbol) => e.module.variable(symbol).is_some_and(|variable| variable.constant),
            // `noalias` holds only until the function returns, and the cache is not cleared until the kernel ends.
            _ => cx.is_kernel() && e.param_traits(value).contains(ParamTraits::NO_ALIAS | ParamTraits::READ_ONLY),
        };
        Some(if is_read_only { Flow::Always(()) } else { Flow::Mixed })
    });
    let is_read_only = |&load: &Value| is_candidate(e, &e[load]) && flows[e[load].args[0].index()] == Flow::Always(());
    for load in e.f.placed().filter(is_read_only).collect::<Vec<_>>() {
        if let Op::Load(access) = &mut e.f[load].op {
            access.hints |= Hints::INVARIANT;
        }
    }
}

/// PTX has no atomics on the stack. Where a flat pointer might lead there, this asks at run time.
pub fn guard_stack_atomics(e: &mut Editor<'_>, cx: &Context<'_>) {
    let is_flat_atomic = |e: &Editor<'_>, inst: &Inst| {
        matches!(inst.op, Op::Atomic(..) | Op::CompareSwap(_)) && e.ty(inst.args[0]) == FLAT
    };
    if !cx.program.has_stack_slots || !e.any(|inst| is_flat_atomic(e, inst)) {
        return;
    }
    e.sweep(|e, value| {
        let (Inst { op, ty, .. }, args) = (e[value], Values::from(e.f.args(value)));
        is_flat_atomic(e, &e[value]).then(|| {
            let is_local = e.emit(TargetOp::IsLocal.into(), Type::I1, &args[..1]);
            let on_stack = |e: &mut Editor<'_>| {
                let mut args = args.clone();
                args[0] = e.cast(Op::SpaceCast, args[0], Type::pointer(space::LOCAL));
                e.emit(op, ty, &args)
            };
            e.if_else(is_local, on_stack, |e| e.emit(op, ty, &args))
        })
    });
}
