//! From LLVM IR and a choice of GPU to code.

use madcap_llvm::Header;
use madcap_ptx::{Gpu, Program, Target};

use crate::{Contraction, Diagnostic, Source, Trace, pipeline};

#[derive(Clone, Debug)]
pub struct Options {
    /// Such as `sm_80`. Without it, the architecture's default in `llc`.
    pub gpu: Option<String>,
    /// A target triple, or just its architecture. It overrules the module's own.
    pub triple: Option<String>,
    /// Each `+name` or `-name`.
    pub features: Vec<String>,
    /// From 0 to 3.
    pub level: u8,
    /// Without it, `Fast` for the architectures `ptx32` and `ptx64`, and else `On`.
    pub contraction: Option<Contraction>,
    /// The precision of an `f32` division without fast-math flags: 0 approximate, 1 within 2 ulp, 2 exact.
    pub division_precision: u8,
    /// Whether an `f32` square root without fast-math flags is exactly rounded.
    pub exact_sqrt: bool,
    /// Whether `f32` denormals are flushed to zero in functions that have no attribute about it.
    pub flush_denormals: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            gpu: None,
            triple: None,
            features: Vec::new(),
            level: 3,
            contraction: None,
            division_precision: 2,
            exact_sqrt: true,
            flush_denormals: false,
        }
    }
}

impl Options {
    pub fn for_gpu(gpu: &str) -> Self {
        Self { gpu: Some(gpu.into()), ..Self::default() }
    }

    fn target(&self, header: &Header) -> Result<Target, Diagnostic> {
        let triple = self.triple.as_deref().or(header.triple.as_deref()).unwrap_or_default();
        let architecture = triple.split('-').next().unwrap_or_default();
        let is_amd = |name: &str| name.starts_with("amdg") || name.starts_with("gfx");
        if self.gpu.as_deref().map_or(is_amd(architecture), is_amd) {
            return Err(Diagnostic::error("compiling LLVM IR for AMD GPUs is not supported"));
        }
        let (address_bits, is_legacy) = match architecture {
            "nvptx" => (32, false),
            "nvptx64" => (64, false),
            "ptx32" => (32, true),
            "ptx64" => (64, true),
            "" if self.gpu.is_some() => (64, false),
            "" => return Err(Diagnostic::error("neither the module nor the command names a target")),
            _ => {
                let error = Diagnostic::error(format!("cannot compile code for '{triple}' to PTX"));
                return Err(error.suggest(architecture, ["nvptx64", "nvptx", "ptx32", "ptx64"]));
            }
        };
        let names_gpu = self.features.iter().any(|feature| feature.starts_with("+sm"));
        let default_gpu = if is_legacy || names_gpu { "sm_20" } else { "sm_30" };
        let mut target = Target {
            address_bits,
            // A front end that has laid out its data for short pointers needs them.
            short_pointers: header.data_layout.as_ref().is_some_and(|layout| layout.contains("-p3:32")),
            contraction: self.contraction.unwrap_or(if is_legacy { Contraction::Fast } else { Contraction::On }),
            spells_mad: is_legacy,
            division_precision: self.division_precision,
            exact_sqrt: self.exact_sqrt,
            flushes_by_default: self.flush_denormals,
            ..Target::new(Gpu::named(self.gpu.as_deref().unwrap_or(default_gpu))?)
        };
        self.features.iter().try_for_each(|feature| target.set_feature(feature))?;
        Ok(target)
    }
}

/// Compiles LLVM's textual IR to PTX.
///
/// ```
/// let ir = b"define ptx_kernel void @k(ptr %out) { store i32 7, ptr %out \n ret void }";
/// let ptx = madcap::compile(madcap::Source::new("k.ll", ir), &madcap::Options::for_gpu("sm_80"))?;
/// assert!(String::from_utf8_lossy(&ptx).contains("st.global.b32"));
/// # Ok::<(), madcap::Diagnostic>(())
/// ```
pub fn compile(source: Source<'_>, options: &Options) -> Result<Vec<u8>, Diagnostic> {
    compile_traced(source, options, &mut Trace::default())
}

/// Like [`compile`], and records what `trace` asks for.
pub fn compile_traced(source: Source<'_>, options: &Options, trace: &mut Trace) -> Result<Vec<u8>, Diagnostic> {
    trace.start(pipeline::pass_names())?;
    let target = options.target(&Header::of(source))?;
    let (mut module, mut functions) = madcap_llvm::read(source, target.layout())?;
    trace.lap("read");
    madcap_ptx::copy_aliased_functions(&mut module, &mut functions);
    let program = Program::new(&module, &functions, &target);
    let mut bodies = Vec::new();
    bodies.resize_with(module.symbols.len(), || None);
    for function in functions {
        let index = function.symbol.as_u32() as usize;
        bodies[index] = Some(function);
    }
    trace.lap("prepare");
    let listing = program.link(|symbol| {
        let body = bodies[symbol.as_u32() as usize].take();
        body.map(|body| pipeline::compile_function(&program, body, options.level, trace)).transpose()
    });
    trace.lap("link");
    listing.map_err(|fault| fault.in_source(source))
}
