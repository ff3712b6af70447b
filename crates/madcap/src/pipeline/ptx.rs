//! From a module to PTX.

use madcap_llvm::Input;
use madcap_opt::Editor;
use madcap_opt::passes::*;
use madcap_ptx::passes::*;
use madcap_ptx::{Context, Program, Target};

use super::Run::*;
use super::When::*;
use super::{Pass, optimizer};
use crate::floats::{self, Choices};
use crate::{Diagnostic, Kernel, Options, Trace};

#[rustfmt::skip]
fn passes<'p>() -> &'p [Pass<Context<'p>>] { &[
    ("lower",                 Always,     Fallible(lower)),
    ("simplify-control-flow", Always,     Shared(simplify_control_flow)),
    ("lower-switches",        Always,     Shared(lower_switches)),
    ("expand-transfers",      Always,     Shared(expand_transfers)),
    ("split-aggregates",      Always,     Shared(split_aggregates)),
    ("promote-slots",         Optimizing, Shared(|e| _ = promote_slots(e))),
    ("mark-global-pointers",  Optimizing, Own(mark_global_pointers)),
    ("infer-address-spaces",  Always,     Shared(infer_address_spaces)),
    ("guard-stack-atomics",   Always,     Own(guard_stack_atomics)),
    ("mark-read-only-loads",  Optimizing, Shared(mark_read_only_loads)),
    ("split-offsets",         Optimizing, Shared(split_offsets)),
    ("remove-dead-code",      Optimizing, Shared(remove_dead_code)),
    ("share-across-branches", AfterOptimizer, Shared(share_across_branches)),
    ("reduce-products",       Optimizing, Shared(reduce_products)),
    ("share-reciprocals",     Optimizing, Shared(share_reciprocals)),
    ("merge-counters",        Optimizing, Shared(merge_counters)),
    ("merge-accesses",        Optimizing, Shared(merge_accesses)),
    ("gather-bytes",          AfterOptimizer, Shared(gather_bytes)),
    ("lay-out-frame",         Always,     Fallible(|e, _| lay_out_frame(e))),
    ("legalize",              Always,     Shared(legalize)),
    ("reduce-division",       Optimizing, Shared(reduce_division)),
    ("remove-dead-code",      Optimizing, Shared(remove_dead_code)),
    ("fuse-multiply-adds",    Optimizing, Shared(fuse_multiply_adds)),
    ("pack-pairs",            Optimizing, Shared(pack_pairs)),
    ("shorten-addresses",     Optimizing, Own(shorten_addresses)),
    ("shape-multiply-adds",   Optimizing, Shared(shape_integer_multiply_adds)),
    ("select",                Optimizing, Own(select)),
    ("remove-dead-code",      Always,     Shared(remove_dead_code)),
] }

pub fn compile(input: Input<'_>, target: &Target, options: &Options, trace: &mut Trace) -> Result<Vec<u8>, Diagnostic> {
    trace.start(super::names(passes()), madcap_ptx::target_op_name)?;
    input.check_vendor("amdg", target.gpu)?;
    let (mut module, mut functions) = input.read(&target.layout().into())?;
    trace.lap("read");
    let survey = floats::settle(&mut module, &mut functions, input, options, trace);
    madcap_ptx::prepare(&mut module, &mut functions).map_err(|fault| input.explain(fault))?;
    if optimizer::is_needed(options) {
        let program = Program::new(&module, &[], target);
        let optimized = optimizer::optimize(&module, functions, |f| program.context(f), options, input, trace);
        functions = optimized.map_err(|fault| input.explain(fault))?.finish(&mut module);
    }
    floats::check(&module, &functions, input, options, trace);
    let program = Program::new(&module, &functions, target);
    let kernel_names = functions.iter().filter_map(|f| program.kernel_name(f.symbol));
    trace.kernels = kernel_names.map(|name| Kernel::named(name.into())).collect();
    trace.lap("prepare");
    let mut batch = super::Batch::new(functions, options.jobs, trace, |body, trace| {
        let cx = program.context(&body)?;
        let mut e = Editor::new(&module, &cx, body);
        trace.after_pass(super::first_name(options), &e)?;
        let candidates = survey.as_ref().map(|survey| (survey, survey.candidates(&e)));
        super::run(passes(), &mut e, &cx, options, trace)?;
        let mut printed = madcap_ptx::print_function(&e, &cx, options.report)?;
        trace.lap("print");
        let choices = Choices { instructions: std::mem::take(&mut printed.choices), flushes_like_mad: None };
        Ok((printed, candidates.map(|(survey, candidates)| survey.explain(&e, candidates, &choices))))
    });
    let listing = program.link(|symbol| {
        let Some((printed, multiply_adds)) = batch.take(symbol, trace).transpose()? else { return Ok(None) };
        trace.multiply_adds.extend(multiply_adds.into_iter().flatten());
        Ok(Some(printed))
    });
    trace.lap("link");
    listing.map_err(|fault| input.explain(fault))
}
