//! Marks the loads from memory that cannot change while a kernel runs. They may merge across stores, and use a cache
//! that stores do not keep up to date.

use madcap_ir::*;

use crate::Editor;
use crate::analysis::{Flow, Objects, follow_pointers};
use crate::machine::GLOBAL;

pub fn mark_read_only_loads(e: &mut Editor<'_>) {
    let is_candidate = |e: &Editor<'_>, inst: &Inst| {
        matches!(inst.op, Op::Load(access) if access.is_plain())
            && (e.ty(inst.args[0]).space() == GLOBAL || e.machine.is_read_only(e.ty(inst.args[0]).space()))
    };
    if !e.any(|inst| is_candidate(e, inst)) {
        return;
    }
    let is_kernel = e.is_kernel();
    let flows = follow_pointers(e, |value| {
        let is_read_only = match e[value].op {
            _ if e.machine.is_read_only(e.ty(value).space()) => true,
            Op::SpaceCast => return None,
            Op::Symbol(symbol) => e.module.variable(symbol).is_some_and(|variable| variable.constant),
            // `noalias` holds only until the function returns, and the cache is not cleared until the kernel ends.
            _ => is_kernel && e.param_traits(value).contains(ParamTraits::NO_ALIAS | ParamTraits::READ_ONLY),
        };
        Some(if is_read_only { Flow::Always(()) } else { Flow::Mixed })
    });
    let is_read_only = |&load: &Value| is_candidate(e, &e[load]) && flows[e[load].args[0].index()] == Flow::Always(());
    mark(e, e.f.placed().filter(is_read_only).collect());
}

/// Finds the `noalias` parameters of a kernel that it never writes through, though they are not marked `readonly`.
pub fn mark_unwritten_parameters(e: &mut Editor<'_>) {
    let is_own = |param: Value| e.param_traits(param).contains(ParamTraits::NO_ALIAS) && e.ty(param).space() <= GLOBAL;
    if !e.is_kernel() || !e.f.params.iter().any(|&param| is_own(param)) {
        return;
    }
    let objects = Objects::of(e);
    let is_read_only = |&load: &Value| {
        matches!(e[load].op, Op::Load(_))
            && objects.behind(e[load].args[0]).is_some_and(|(object, usage)| is_own(object) && usage.writes == 0)
    };
    mark(e, e.f.placed().filter(is_read_only).collect());
}

fn mark(e: &mut Editor<'_>, loads: Vec<Value>) {
    for load in loads {
        if let Op::Load(access) = &mut e.f[load].op {
            access.hints |= Hints::INVARIANT;
        }
    }
}
