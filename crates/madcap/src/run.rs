//! Running kernels.

use std::borrow::Cow;

pub use madcap_emu::cuda::Gpu as Cuda;
use madcap_emu::interpret::Vendor;
pub use madcap_emu::{Argument, Buffer, Check, Launch, Run, Scalar};
use madcap_ir::DataLayout;
use madcap_llvm::Header;

use crate::{Diagnostic, Options, Source, Trace};

/// What a GPU would load: IR is compiled, and code stays as it is.
pub fn code_for<'a>(module: Source<'a>, gpu: &str) -> Result<Cow<'a, [u8]>, Diagnostic> {
    code_with(module, &Options::loadable(gpu), &mut Trace::default())
}

/// The same, with other options than the GPU's defaults.
pub fn code_with<'a>(module: Source<'a>, options: &Options, trace: &mut Trace) -> Result<Cow<'a, [u8]>, Diagnostic> {
    let gpu = options.gpu.as_deref().unwrap_or_default();
    if madcap_emu::ptx::is_ptx(module) {
        #[cfg(feature = "ptx")]
        crate::NvidiaGpu::named(gpu)?;
        return Ok(module.text.into());
    } else if madcap_emu::amd::is_code_object(module) {
        return madcap_emu::amd::check_gpu(module, gpu).map(|()| module.text.into());
    }
    crate::compile_traced(module, options, trace).map(Cow::from)
}

/// Runs a kernel on the CPU: PTX or an AMD code object in its emulator, and LLVM IR in the interpreter.
pub fn emulate(module: Source<'_>, run: &mut Run) -> Result<(), Diagnostic> {
    run_on_cpu(module, run, false)
}

/// The same, with IR interpreted under [`crate::Contraction::Portable`], to give the bits that GPUs then do.
pub fn emulate_portably(module: Source<'_>, run: &mut Run) -> Result<(), Diagnostic> {
    run_on_cpu(module, run, true)
}

fn run_on_cpu(module: Source<'_>, run: &mut Run, is_portable: bool) -> Result<(), Diagnostic> {
    if madcap_emu::amd::is_code_object(module) {
        madcap_emu::amd::run(module, run)
    } else if madcap_emu::ptx::is_ptx(module) {
        madcap_emu::ptx::run(module, run)
    } else {
        interpret(module, run, is_portable)
    }
}

fn interpret(source: Source<'_>, run: &mut Run, is_portable: bool) -> Result<(), Diagnostic> {
    let Header { triple, data_layout } = Header::of(source);
    let has_short_pointers = data_layout.is_some_and(|layout| layout.contains("p3:32"));
    let (vendor, layout) = match triple.as_deref().and_then(|triple| triple.split('-').next()) {
        Some(architecture) if crate::compile::is_amd_triple(architecture) => (Vendor::Amd, DataLayout::amdgcn()),
        None if memchr::memmem::find(source.text, b"amdgpu_kernel").is_some() => (Vendor::Amd, DataLayout::amdgcn()),
        Some("nvptx64") | None => (Vendor::Nvidia, DataLayout::nvptx(64, has_short_pointers)),
        Some("nvptx") => (Vendor::Nvidia, DataLayout::nvptx(32, false)),
        Some(other) => {
            return Err(Diagnostic::error(format!("'{}' is for '{other}', which is not a GPU", source.name)));
        }
    };
    let (mut module, mut functions) = madcap_llvm::read(source, layout)?;
    if is_portable {
        (functions, _) = madcap_opt::make_portable(&mut module, functions, true);
    }
    madcap_emu::interpret::run(source, &module, &functions, vendor, run)
}
