//! From LLVM IR and a choice of GPU to code.

use madcap_llvm::{Header, Input};
#[cfg(feature = "ptx")]
use madcap_ptx::{Gpu, Target};

#[cfg(feature = "ptx")]
use crate::pipeline::ptx;
use crate::{Contraction, Diagnostic, Library, Source, Trace};
#[cfg(feature = "amd")]
use crate::{assembler, pipeline::amd};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Emit {
    /// PTX, or AMD assembly.
    Listing,
    /// An AMD object for a linker.
    Relocatable,
    /// A linked AMD object, which a driver loads.
    CodeObject,
}

/// Reads `asm`, `obj` or `hsaco`.
impl std::str::FromStr for Emit {
    type Err = Diagnostic;

    fn from_str(name: &str) -> Result<Self, Diagnostic> {
        Diagnostic::choose(
            "kind of output",
            name,
            &[("asm", Self::Listing), ("obj", Self::Relocatable), ("hsaco", Self::CodeObject)],
        )
    }
}

#[derive(Clone, Debug)]
pub struct Options {
    /// Such as `sm_80` or `gfx1100`. Without it, the architecture's default in `llc`.
    pub gpu: Option<String>,
    /// A target triple, or just its architecture. It overrules the module's own.
    pub triple: Option<String>,
    /// Each `+name` or `-name`.
    pub features: Vec<String>,
    /// Device libraries, of which only what the module reaches is linked in.
    pub libraries: Vec<Library>,
    pub emit: Emit,
    /// From 0 to 3.
    pub level: u8,
    /// Whether to do `opt`'s job before `llc`'s: inlining, unrolling and the rest. Level 0 never does.
    pub optimize_ir: bool,
    /// Without it, `Fast` for the architectures `ptx32` and `ptx64`, and else `On`.
    pub contraction: Option<Contraction>,
    /// The precision of an `f32` division without fast-math flags: 0 approximate, 1 within 2 ulp, 2 exact.
    pub division_precision: u8,
    /// Whether an `f32` square root without fast-math flags is exactly rounded.
    pub exact_sqrt: bool,
    /// Whether `f32` denormals are flushed to zero in functions that have no attribute about it.
    pub flush_denormals: bool,
    /// The most vector registers that AMD code may use. Under 16, or 64 with calls, counts as that.
    pub max_vgprs: Option<u32>,
    /// How many threads may share the functions of a module. The code does not depend on it.
    pub jobs: usize,
    /// Whether to say what became of each multiply-add. The code does not depend on it.
    pub report: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            gpu: None,
            triple: None,
            features: Vec::new(),
            libraries: Vec::new(),
            emit: Emit::Listing,
            level: 3,
            optimize_ir: true,
            contraction: None,
            division_precision: 2,
            exact_sqrt: true,
            flush_denormals: false,
            max_vgprs: None,
            jobs: 1,
            report: false,
        }
    }
}

impl Options {
    pub fn for_gpu(gpu: &str) -> Self {
        Self { gpu: Some(gpu.into()), ..Self::default() }
    }

    /// For what the GPU's driver loads: PTX, or an AMD code object.
    pub fn loadable(gpu: &str) -> Self {
        Self { emit: if Self::is_amd_gpu(gpu) { Emit::CodeObject } else { Emit::Listing }, ..Self::for_gpu(gpu) }
    }

    /// Whether a name is meant for an AMD GPU, even one that does not exist.
    pub fn is_amd_gpu(name: &str) -> bool {
        #[cfg(feature = "amd")]
        if assembler::Gpu::named(name.split(':').next().unwrap_or_default()).is_some() {
            return true;
        }
        name.starts_with("gfx")
    }

    /// Adds a comma-separated list.
    pub fn add_features(&mut self, list: &str) {
        self.features.extend(list.split(',').map(str::trim).filter(|feature| !feature.is_empty()).map(Into::into));
    }

    /// Finds what is wrong whatever the module.
    pub(crate) fn check(&self) -> Result<(), Diagnostic> {
        if self.level > 3 {
            return Err(Diagnostic::error("the level of optimisation must be from 0 to 3"));
        }
        let is_left_to_module = self.gpu.is_none() && self.triple.is_none();
        if is_left_to_module { Ok(()) } else { self.back_end(&Header::default()).map(drop) }
    }

    fn back_end(&self, header: &Header) -> Result<BackEnd, Diagnostic> {
        let triple = self.triple.as_deref().or(header.triple.as_deref()).unwrap_or_default();
        let is_amd = self.gpu.as_deref().is_some_and(Self::is_amd_gpu)
            || is_amd_triple(triple) && !self.gpu.as_deref().is_some_and(|gpu| gpu.starts_with("sm_"));
        match () {
            #[cfg(feature = "amd")]
            () if is_amd => self.amd_target(triple).map(BackEnd::Amd),
            #[cfg(feature = "ptx")]
            () if !is_amd => self.ptx_target(triple, header).map(BackEnd::Ptx),
            () => Err(Diagnostic::error(format!(
                "madcap was built without the feature '{}'",
                if is_amd { "amd" } else { "ptx" }
            ))),
        }
    }

    /// Whether the feature `+no-fma` is absent.
    pub(crate) fn may_fuse(&self) -> bool {
        self.features.iter().rfind(|feature| feature.ends_with("no-fma")).is_none_or(|feature| feature.starts_with('-'))
    }

    /// What a back end may fuse by itself.
    fn back_end_contraction(&self, default: Contraction) -> Contraction {
        match self.contraction.unwrap_or(default) {
            mode if mode == Contraction::Portable || !self.may_fuse() => Contraction::Off,
            mode => mode,
        }
    }

    pub(crate) fn optimizes_ir(&self) -> bool {
        self.optimize_ir && self.level > 0
    }

    #[cfg(feature = "amd")]
    pub(crate) fn amd_target(&self, triple: &str) -> Result<amd::Target, Diagnostic> {
        if !triple.is_empty() && !is_amd_triple(triple) {
            return Err(Diagnostic::error(format!("cannot compile code for '{triple}' to AMD code")));
        }
        let os = if triple.is_empty() { assembler::Os::Hsa } else { assembler::Os::of_triple(triple) };
        let features: Vec<_> =
            self.features.iter().map(String::as_str).filter(|feature| !feature.ends_with("no-fma")).collect();
        // From LLVM 24 on, `amdgpu9.42` stands for gfx942.
        let version = triple.split('-').next().and_then(|architecture| architecture.strip_prefix("amdgpu"));
        let default_gpu = match version.and_then(|version| version.split_once('.')) {
            Some((major, rest)) => &format!("gfx{major}{rest}"),
            None if os == assembler::Os::Hsa => "gfx700",
            None => "gfx600",
        };
        let gpu = assembler::Target::new(self.gpu.as_deref().unwrap_or(default_gpu), &features.join(","))?;
        Ok(amd::Target { gpu, os, contraction: self.back_end_contraction(Contraction::On) })
    }

    #[cfg(feature = "ptx")]
    fn ptx_target(&self, triple: &str, header: &Header) -> Result<Target, Diagnostic> {
        if self.emit != Emit::Listing {
            return Err(
                Diagnostic::error("PTX is text, so there is no object file to write").note("ptxas makes a cubin of it")
            );
        }
        let architecture = triple.split('-').next().unwrap_or_default();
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
            contraction: self.back_end_contraction(if is_legacy { Contraction::Fast } else { Contraction::On }),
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

pub(crate) fn is_amd_triple(triple: &str) -> bool {
    triple.starts_with("amdgcn") || triple.starts_with("amdgpu")
}

enum BackEnd {
    #[cfg(feature = "amd")]
    Amd(amd::Target),
    #[cfg(feature = "ptx")]
    Ptx(Target),
}

/// Compiles LLVM IR, as text or bitcode, to PTX or to AMD code.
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
    let input = Input { source, libraries: &options.libraries };
    let exact = || Options { division_precision: 2, exact_sqrt: true, flush_denormals: false, ..options.clone() };
    let options = if options.contraction == Some(Contraction::Portable) { &exact() } else { options };
    match options.back_end(&Header::of(source))? {
        #[cfg(feature = "amd")]
        BackEnd::Amd(target) => amd::compile(input, &target, options, trace),
        #[cfg(feature = "ptx")]
        BackEnd::Ptx(target) => ptx::compile(input, &target, options, trace),
    }
}
