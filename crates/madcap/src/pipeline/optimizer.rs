//! What `madcap compile` does before a back end's passes.

use madcap_ir::*;
use madcap_llvm::Input;
use madcap_opt::passes::*;
use madcap_opt::{CallGraph, Editor, Machine};

use super::Pass;
use super::Run::*;
use super::When::*;
use crate::{Options, Trace};

const READ: &[Pass<CallGraph>] = &[("read", Optimizing, Shared(|_| ()))];
/// For an `optnone` function, which takes in only `alwaysinline` ones.
const UNTOUCHED: &[Pass<CallGraph>] = &[("inline", Optimizing, Own(|e, graph| _ = inline_calls(e, graph)))];
/// Finds again what is known of each value.
const RESUME: &[Pass<CallGraph>] = &[("clean-up", Optimizing, Shared(clean_up))];

/// For every function, callees first.
#[rustfmt::skip]
const SIMPLIFY: &[Pass<CallGraph>] = &[
    ("split-early",            Optimizing, Shared(split_aggregates)),
    ("promote-early",          Optimizing, Shared(|e| _ = promote_slots(e))),
    ("inline",                 Optimizing, Own(|e, graph| _ = inline_calls(e, graph))),
    ("clean-up",               Optimizing, Shared(clean_up)),
    ("promote-inlined",        Optimizing, Changing(promote_anew)),
    ("inline-uncovered",       Optimizing, Own(|e, graph| if inline_calls(e, graph) { clean_up(e) })),
];

/// For the functions that are left, and before it is inlined for one with `noalias` parameters, which that loses.
#[rustfmt::skip]
const IMPROVE: &[Pass<CallGraph>] = &[
    ("unroll-fully",              Optimizing, Shared(unroll_nests)),
    ("mark-unwritten-parameters", Optimizing, Shared(mark_unwritten_parameters)),
    ("forward-loads",             Optimizing, Changing(forward_loads)),
    ("promote-unrolled",          Optimizing, Changing(promote_anew)),
    ("rotate-loops",              Optimizing, Changing(rotate_loops)),
    ("hoist",                     Optimizing, Changing(hoist_invariants)),
    ("promote-locations",         Optimizing, Changing(|e| keep_locations_in_slots(e) && promote_slots(e))),
    ("remove-dead-stores",        Optimizing, Shared(remove_dead_stores)),
];

/// For the functions that are left.
#[rustfmt::skip]
const FINISH: &[Pass<CallGraph>] = &[
    ("index-slots",   Optimizing, Changing(|e| index_slots(e) && promote_slots(e))),
    ("unroll-partly", Growing,    Changing(unroll_partly)),
];

pub const LAST: &str = "optimize";

pub fn names() -> impl Iterator<Item = &'static str> + Clone {
    [SIMPLIFY, IMPROVE, FINISH].into_iter().flatten().map(|(name, ..)| *name).chain([LAST])
}

/// Whether [`optimize`] has anything to do.
pub fn is_needed(options: &Options) -> bool {
    options.optimizes_ir() || !options.libraries.is_empty()
}

pub fn optimize<M: Machine>(
    module: &Module,
    functions: Vec<Function>,
    machine_for: impl Fn(&Function) -> Result<M, Fault>,
    options: &Options,
    input: Input<'_>,
    trace: &mut Trace,
) -> Result<CallGraph, Fault> {
    if !options.optimizes_ir() {
        return prune_libraries(module, functions, machine_for, input);
    }
    let mut graph = CallGraph::new(module, functions);
    let mut run = |graph: &mut CallGraph, symbol, lists: &[&[Pass<CallGraph>]]| {
        let Some(function) = graph.take(symbol) else { return Ok(()) };
        let machine = machine_for(&function)?;
        let mut e = Editor::new(module, &machine, function);
        lists.iter().try_for_each(|passes| super::run(passes, &mut e, graph, options, trace))?;
        graph.offer(e.f);
        Ok(())
    };
    let functions =
        |graph: &CallGraph| graph.reached(module).into_iter().filter_map(|at| Some((at, module.prototype(at)?)));
    let is_left_alone = |prototype: &Prototype| prototype.attributes.traits.contains(FunctionTraits::OPT_NONE);
    let is_kernel = |prototype: &Prototype| prototype.signature.convention == Convention::Kernel;
    for (symbol, prototype) in functions(&graph) {
        let has_noalias = prototype.signature.params.iter().any(|param| param.traits.contains(ParamTraits::NO_ALIAS));
        let lists: &[_] = match () {
            _ if is_left_alone(prototype) => &[READ, UNTOUCHED],
            _ if is_kernel(prototype) => &[READ, SIMPLIFY, IMPROVE, FINISH],
            _ if has_noalias => &[READ, SIMPLIFY, IMPROVE],
            _ => &[READ, SIMPLIFY],
        };
        run(&mut graph, symbol, lists)?;
    }
    for (symbol, _) in functions(&graph).filter(|(_, prototype)| !is_kernel(prototype) && !is_left_alone(prototype)) {
        run(&mut graph, symbol, &[RESUME, IMPROVE, FINISH])?;
    }
    Ok(graph)
}

/// Needed at every level: a library's branches for other GPUs may call what this one cannot compile.
fn prune_libraries<M: Machine>(
    module: &Module,
    functions: Vec<Function>,
    machine_for: impl Fn(&Function) -> Result<M, Fault>,
    input: Input<'_>,
) -> Result<CallGraph, Fault> {
    let prune = |f: Function| {
        if !input.is_in_library(f.origin.offset) {
            return Ok(f);
        }
        let machine = machine_for(&f)?;
        let mut e = Editor::new(module, &machine, f);
        clean_up(&mut e);
        Ok(e.f)
    };
    Ok(CallGraph::new(module, functions.into_iter().map(prune).collect::<Result<_, _>>()?))
}

/// Simplifies values and branches in turn, since each uncovers work for the other.
pub fn clean_up(e: &mut Editor<'_>) {
    const ROUNDS: usize = 3;
    remove_dead_code(e);
    combine(e);
    for _ in 0..ROUNDS {
        remove_dead_code(e);
        if e.f[Block::ENTRY].succs.is_empty() || !(tidy_branches(e) | thread_jumps(e)) {
            return;
        }
        combine(e);
    }
    remove_dead_code(e);
}

fn promote_anew(e: &mut Editor<'_>) -> bool {
    let before = e.f.value_count();
    read_originals(e);
    expand_short_transfers(e);
    promote_slots(e) || e.f.value_count() > before
}

/// A level of each nest at a time. Unrolling a loop can also give those inside it their counts.
fn unroll_nests(e: &mut Editor<'_>) {
    const LEVELS: usize = 6;
    for _ in 0..LEVELS {
        // Copies of a branch could not share what is invariant in it.
        hoist_invariants(e);
        if !unroll_fully(e) {
            break;
        }
        clean_up(e);
    }
}
