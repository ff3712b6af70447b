//! The passes that take a function to PTX, in order. `docs/architecture.md` says why each is where it is.

use madcap_ir::{Fault, Function};
use madcap_opt::Editor;
use madcap_opt::passes::*;
use madcap_ptx::passes::*;
use madcap_ptx::{Context, PrintedFunction, Program};

use self::Run::*;
use self::When::*;
use crate::Trace;

enum Run {
    Shared(fn(&mut Editor<'_>)),
    Ptx(fn(&mut Editor<'_>, &Context<'_>)),
    Fallible(fn(&mut Editor<'_>, &Context<'_>) -> Result<(), Fault>),
}

#[derive(PartialEq)]
enum When {
    Always,
    /// At -O1 and above.
    Optimizing,
}

#[rustfmt::skip]
const PASSES: &[(&str, When, Run)] = &[
    ("lower",                 Always,     Fallible(lower)),
    ("simplify-control-flow", Always,     Shared(simplify_control_flow)),
    ("lower-switches",        Always,     Shared(lower_switches)),
    ("expand-transfers",      Always,     Shared(expand_transfers)),
    ("split-aggregates",      Always,     Shared(split_aggregates)),
    ("promote-slots",         Optimizing, Shared(promote_slots)),
    ("mark-global-pointers",  Optimizing, Ptx(mark_global_pointers)),
    ("infer-address-spaces",  Always,     Shared(infer_address_spaces)),
    ("guard-stack-atomics",   Always,     Ptx(guard_stack_atomics)),
    ("mark-read-only-loads",  Optimizing, Ptx(mark_read_only_loads)),
    ("split-offsets",         Optimizing, Shared(split_offsets)),
    ("remove-dead-code",      Optimizing, Shared(remove_dead_code)),
    ("merge-accesses",        Optimizing, Shared(merge_accesses)),
    ("lay-out-frame",         Always,     Fallible(|e, _| lay_out_frame(e))),
    ("legalize",              Always,     Shared(legalize)),
    ("reduce-division",       Optimizing, Shared(reduce_division)),
    ("remove-dead-code",      Optimizing, Shared(remove_dead_code)),
    ("fuse-multiply-adds",    Optimizing, Shared(fuse_multiply_adds)),
    ("shape-multiply-adds",   Optimizing, Shared(shape_integer_multiply_adds)),
    ("select",                Optimizing, Ptx(select)),
    ("remove-dead-code",      Always,     Shared(remove_dead_code)),
];

pub fn pass_names() -> impl Iterator<Item = &'static str> + Clone {
    ["read"].into_iter().chain(PASSES.iter().map(|(name, ..)| *name))
}

pub fn compile_function(
    program: &Program<'_>,
    f: Function,
    level: u8,
    trace: &mut Trace,
) -> Result<PrintedFunction, Fault> {
    let cx = program.context(&f)?;
    let mut e = Editor::new(program.module, &cx, f);
    trace.after_pass("read", &e)?;
    for (name, _, run) in PASSES.iter().filter(|(_, when, _)| *when == Always || level > 0) {
        match run {
            Shared(run) => run(&mut e),
            Ptx(run) => run(&mut e, &cx),
            Fallible(run) => run(&mut e, &cx)?,
        }
        trace.after_pass(name, &e)?;
    }
    let printed = madcap_ptx::print_function(&e, &cx);
    trace.lap("print");
    printed
}
