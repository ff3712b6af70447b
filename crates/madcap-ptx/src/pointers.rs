//! What CUDA's rules say about where pointers lead.

use madcap_ir::*;
use madcap_opt::Editor;

use crate::ops::TargetOp;
use crate::{Context, space};

pub fn mark_global_pointers(e: &mut Editor<'_>, _: &Context<'_>) {
    madcap_opt::mark_global_pointers(e, space::PARAM);
}

pub fn guard_stack_atomics(e: &mut Editor<'_>, cx: &Context<'_>) {
    if cx.program.has_stack_slots {
        madcap_opt::guard_stack_atomics(e, |e, pointer| e.emit(TargetOp::IsLocal.into(), Type::I1, &[pointer]));
    }
}
