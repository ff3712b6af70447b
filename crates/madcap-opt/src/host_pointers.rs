//! The host can only give a kernel addresses in global memory. Casting each there and back tells inference so.

use madcap_ir::*;

use crate::{Editor, GLOBAL, Node, Values};

const FLAT: Type = Type::pointer(crate::FLAT);

/// `arguments` is the address space from which the kernel loads those that are not leaves.
pub fn mark_global_pointers(e: &mut Editor<'_>, arguments: u32) {
    if !e.is_kernel() {
        return;
    }
    let through_global = |e: &mut Editor<'_>, pointer: Value| {
        let global = e.raw(Op::SpaceCast, Type::pointer(GLOBAL), &[pointer]);
        e.raw(Op::SpaceCast, FLAT, &[global])
    };
    let copy_of = |e: &mut Editor<'_>, value: Value| {
        let (Inst { op, ty, flags, .. }, args) = (e[value], Values::from(e.f.args(value)));
        let copy = e.create(Node { op, ty, flags, args: &args });
        e.learn(copy, e.known(value));
        copy
    };
    let params =
        e.module.prototype(e.f.symbol).into_iter().flat_map(|prototype| &prototype.signature.params).enumerate();
    let flat_params: Vec<_> = params.filter(|(_, param)| param.ty == FLAT && param.pointee.is_none()).collect();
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
        (loads_pointers(&e[value]) && comes_from_host(e, value, arguments)).then(|| {
            let copy = copy_of(e, value);
            e.place(copy);
            through_global(e, copy)
        })
    });
}

/// Whether a value is a kernel's parameter, or a whole piece of one.
fn comes_from_host(e: &Editor<'_>, mut value: Value, arguments: u32) -> bool {
    while matches!(e[value].op, Op::IntToPtr | Op::Bitcast | Op::Extract(_)) {
        value = e[value].args[0];
    }
    if e[value].op == Op::Build && e.ty(value) == Type::I64 {
        return e.f.args(value).iter().all(|&half| e.ty(half) == Type::I32 && comes_from_host(e, half, arguments));
    }
    if let Op::Load(_) = e[value].op {
        value = e[value].args[0];
        while matches!(e[value].op, Op::PtrAdd | Op::SpaceCast) && e.ty(value).space() != arguments {
            value = e[value].args[0];
        }
        return e.ty(value).space() == arguments;
    }
    matches!(e[value].op, Op::Param(_))
}
