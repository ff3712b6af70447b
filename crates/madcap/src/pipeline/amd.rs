//! From a module to AMD code.

use madcap_amdgpu::passes::*;
use madcap_amdgpu::{Context, Finished, Listing, Program};
use madcap_ir::{DataLayout, Fault, Function, Module};
use madcap_llvm::{Input, Settings};
use madcap_opt::Editor;
use madcap_opt::passes::*;

use super::Run::*;
use super::When::*;
use super::{Pass, optimizer};
use crate::assembler::{self, Os};
use crate::floats::{self, Choices, Survey};
use crate::{Contraction, Diagnostic, Emit, Kernel, Options, Severity, Source, Trace};

#[rustfmt::skip]
fn passes<'p>() -> &'p [Pass<Context<'p>>] { &[
    ("lower",                  Always,     Fallible(lower)),
    ("simplify-control-flow",  Always,     Shared(simplify_control_flow)),
    ("lower-switches",         Always,     Shared(lower_switches)),
    ("expand-transfers",       Always,     Shared(expand_transfers)),
    ("split-aggregates",       Always,     Shared(split_aggregates)),
    ("promote-slots",          Optimizing, Shared(|e| _ = promote_slots(e))),
    ("mark-global-pointers",   Optimizing, Shared(mark_global_pointers)),
    ("infer-address-spaces",   Always,     Shared(infer_address_spaces)),
    ("guard-stack-atomics",    Always,     Own(guard_stack_atomics)),
    ("mark-read-only-loads",   Optimizing, Shared(mark_read_only_loads)),
    ("split-offsets",          Optimizing, Shared(split_offsets)),
    ("remove-dead-code",       Optimizing, Shared(remove_dead_code)),
    ("share-across-branches",  AfterOptimizer, Shared(share_across_branches)),
    ("reduce-strength",        Optimizing, Shared(reduce_strength)),
    ("reduce-products",        Optimizing, Shared(reduce_products)),
    ("share-reciprocals",      Optimizing, Shared(share_reciprocals)),
    ("merge-counters",         Optimizing, Shared(merge_counters)),
    ("merge-accesses",         Optimizing, Shared(merge_accesses)),
    ("share-bases",            Optimizing, Shared(share_bases)),
    ("gather-bytes",           AfterOptimizer, Shared(gather_bytes)),
    ("lay-out-frame",          Always,     Fallible(|e, _| lay_out_frame(e))),
    ("lower-space-casts",      Always,     Own(lower_space_casts)),
    ("reduce-division",        Optimizing, Shared(reduce_division)),
    ("legalize",               Always,     Shared(legalize)),
    ("remove-dead-code",       Optimizing, Shared(remove_dead_code)),
    ("fuse-multiply-adds",     Optimizing, Shared(fuse_multiply_adds)),
    ("pack-pairs",             Optimizing, Shared(pack_pairs)),
    ("sink",                   Optimizing, Shared(sink)),
    ("normalize-control-flow", Always,     Shared(normalize_control_flow)),
    ("serve-buffers-in-turn",  Always,     Own(serve_buffers_in_turn)),
    ("remove-dead-code",       Always,     Shared(remove_dead_code)),
] }

pub struct Target {
    pub gpu: assembler::Target,
    pub os: Os,
    pub contraction: Contraction,
}

pub fn compile(input: Input<'_>, target: &Target, options: &Options, trace: &mut Trace) -> Result<Vec<u8>, Diagnostic> {
    trace.start(super::names(passes()), madcap_amdgpu::target_op_name)?;
    input.check_vendor("nvptx", target.gpu)?;
    let control_constant = &|module: &Module, name: &[u8]| control_constant(module, name, target, options);
    let (mut module, mut functions) = input.read(&Settings { layout: DataLayout::amdgcn(), control_constant })?;
    trace.lap("read");
    let survey = floats::settle(&mut module, &mut functions, input, options, trace);
    madcap_opt::expand_variadics(&mut module, &mut functions, Some(madcap_ir::Align::of(4)))
        .map_err(|fault| input.explain(fault))?;
    madcap_opt::copy_aliased_definitions(&mut module, &mut functions, true);
    madcap_amdgpu::gather_constructors(&mut module, &mut functions);
    madcap_opt::copy_called_kernels(&mut module, &mut functions);
    if optimizer::is_needed(options) {
        let program = program_of(&module, &[], target, options);
        let optimized = optimizer::optimize(&module, functions, |f| program.context(f), options, input, trace);
        functions = optimized.map_err(|fault| input.explain(fault))?.finish(&mut module);
    }
    floats::check(&module, &functions, input, options, trace);
    let program = program_of(&module, &functions, target, options);
    trace.lap("prepare");
    let listing = Listing::new(&program, target.os, options.emit != Emit::Listing);
    let Finished { text, encoded, metadata, kernels } =
        fill(listing, &program, functions, survey, options, trace).map_err(|fault| input.explain(fault))?;
    trace.kernels =
        kernels.into_iter().map(|needs| Kernel { name: needs.kernel.clone(), resources: Some(needs) }).collect();
    trace.lap("print");
    if options.emit == Emit::Listing {
        return Ok(text.into_bytes());
    }
    let (name, settings) = (
        format!("{} (as assembly)", input.source.name),
        assembler::Options { os: target.os, encoded, metadata, ..assembler::Options::new(target.gpu) },
    );
    let object = assemble(Source::new(&name, text.as_bytes()), &settings, options.emit);
    trace.lap("assemble");
    object
}

/// Gives the first error, if there is one.
pub fn assemble(source: Source<'_>, settings: &assembler::Options, emit: Emit) -> Result<Vec<u8>, Diagnostic> {
    let emit = match emit {
        Emit::Listing => assembler::Emit::Listing { show_encoding: false },
        Emit::Relocatable => assembler::Emit::Relocatable,
        Emit::CodeObject => assembler::Emit::CodeObject,
    };
    let outcome = assembler::assemble(source, settings, emit);
    let error = outcome.diagnostics.into_iter().find(|diagnostic| diagnostic.severity == Severity::Error);
    error.map_or(Ok(outcome.output), Err)
}

/// What ocml and ockl ask about the GPU and the options.
fn control_constant(module: &Module, name: &[u8], target: &Target, options: &Options) -> Option<u64> {
    let ([major, minor, stepping], is_wave64) = (target.gpu.gpu.version(), !target.gpu.has(assembler::Feature::Wave32));
    Some(match name.strip_prefix(b"__oclc_")? {
        b"ISA_version" => (1000 * major + 100 * minor + stepping).into(),
        b"ABI_version" => 100 * madcap_amdgpu::code_object_version(module) as u64,
        b"wavefrontsize64" => is_wave64.into(),
        b"wavefrontsize_log2" => 5 + u64::from(is_wave64),
        b"daz_opt" => options.flush_denormals.into(),
        b"correctly_rounded_sqrt32" => options.exact_sqrt.into(),
        b"finite_only_opt" | b"unsafe_math_opt" => 0,
        _ => return None,
    })
}

fn program_of<'m>(module: &'m Module, functions: &[Function], target: &'m Target, options: &Options) -> Program<'m> {
    let mut program = Program::new(module, functions, &target.gpu, target.contraction);
    (program.flushes_by_default, program.max_vgprs) = (options.flush_denormals, options.max_vgprs);
    program.records_choices = options.report;
    program
}

fn fill(
    mut listing: Listing<'_>,
    program: &Program<'_>,
    functions: Vec<Function>,
    survey: Option<Survey<'_>>,
    options: &Options,
    trace: &mut Trace,
) -> Result<Finished, Fault> {
    let level = options.level;
    let order: Vec<_> = functions.iter().map(|function| function.symbol).collect();
    let mut batch = super::Batch::new(functions, options.jobs, trace, |function, trace| {
        let cx = program.context(&function)?;
        let mut e = Editor::new(program.module, &cx, function);
        trace.after_pass(super::first_name(options), &e)?;
        let candidates = survey.as_ref().map(|survey| (survey, survey.candidates(&e)));
        super::run(passes(), &mut e, &cx, options, trace)?;
        let mut code = madcap_amdgpu::generate(&e, &cx, level > 0, trace.verify_each, |stage| trace.lap(stage))?;
        let flushes_like_mad = cx.target.has(assembler::Feature::MadMacF32).then_some(cx.flushes[0]);
        let choices = Choices { instructions: std::mem::take(&mut code.choices), flushes_like_mad };
        Ok((code, candidates.map(|(survey, candidates)| survey.explain(&e, candidates, &choices))))
    });
    for symbol in order {
        if let Some((code, multiply_adds)) = batch.take(symbol, trace).transpose()? {
            listing.add(code);
            trace.multiply_adds.extend(multiply_adds.into_iter().flatten());
        }
        trace.lap("print");
    }
    listing.finish()
}
