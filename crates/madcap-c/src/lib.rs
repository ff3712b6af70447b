//! madcap as a C library. `include/madcap.h` is generated from this file, and opens with the rules for every pointer.

#![expect(unsafe_code, reason = "C hands over raw pointers")]
#![expect(clippy::missing_safety_doc, reason = "the header states one contract for all functions")]

use std::ffi::{CStr, CString, c_char, c_void};
use std::{ptr, slice};

use madcap::{Compiler, Diagnostic, Options, Source, contained};

/// Zero is the default of every field but `size` and `gpu`, and later versions only add fields at the end.
#[repr(C)]
pub struct MadcapOptions {
    /// `sizeof(MadcapOptions)`.
    pub size: usize,
    /// Such as "sm_80" or "gfx1100".
    pub gpu: *const c_char,
    /// Such as "+ptx87,+no-fma".
    pub features: *const c_char,
    /// "asm", "obj" or "hsaco". By default, what the driver loads.
    pub emit: *const c_char,
    /// "O0" to "O3", the default.
    pub level: *const c_char,
    /// As for `madcap compile --fp-contract`.
    pub fp_contract: *const c_char,
    /// How many threads may share the functions of a module.
    pub jobs: u32,
    /// A sum of `MADCAP_` flags.
    pub flags: u32,
}

/// The IR is already optimised, so only do `llc`'s job.
pub const MADCAP_ALREADY_OPTIMIZED: u32 = 1;
/// Flush `f32` denormals to zero in functions that have no attribute about it.
pub const MADCAP_FLUSH_DENORMALS: u32 = 2;

/// Compiles for one target. Threads may share it, except while linking to it or freeing it.
pub struct MadcapCompiler(Compiler);

/// What a compilation gave.
pub struct MadcapOutput {
    /// With a NUL after it.
    code: Vec<u8>,
    /// Each with the name that it points at.
    kernels: Vec<(MadcapKernel, CString)>,
    warnings: Vec<CString>,
}

/// The numbers are zero for PTX, whose registers ptxas allocates. Later versions only add fields at the end.
#[repr(C)]
pub struct MadcapKernel {
    pub name: *const c_char,
    pub sgprs: u32,
    pub vgprs: u32,
    pub agprs: u32,
    pub lds_bytes: u32,
    /// For each lane.
    pub scratch_bytes: u32,
    pub spilled_sgprs: u32,
    pub spilled_vgprs: u32,
    pub occupancy: u32,
    /// Whether recursion or an unknown callee may need more scratch.
    pub has_dynamic_stack: bool,
}

type Result<T> = std::result::Result<T, Diagnostic>;

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{FFFD}")).unwrap_or_default()
}

fn present<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| Diagnostic::error(format!("'{name}' is NULL")))
}

unsafe fn text<'a>(pointer: *const c_char) -> Result<Option<&'a str>> {
    let text = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_str());
    text.transpose().map_err(|_| Diagnostic::error("a string is not UTF-8"))
}

unsafe fn bytes<'a>(data: *const c_void, size: usize) -> Result<&'a [u8]> {
    match size {
        0 => Ok(&[]),
        _ => present((!data.is_null()).then(|| unsafe { slice::from_raw_parts(data.cast(), size) }), "data"),
    }
}

unsafe fn source<'a>(name: *const c_char, data: *const c_void, size: usize) -> Result<Source<'a>> {
    unsafe { Ok(Source::new(text(name)?.unwrap_or("<input>"), bytes(data, size)?)) }
}

/// Runs `work` so that no panic reaches C, and stores its message if it fails.
unsafe fn attempt<T>(error: *mut *mut c_char, work: impl FnOnce() -> Result<T>) -> Option<T> {
    let outcome = contained(work);
    if !error.is_null() {
        let message = outcome.as_ref().err().map(|diagnostic| c_string(&diagnostic.to_string()).into_raw());
        unsafe { error.write(message.unwrap_or(ptr::null_mut())) };
    }
    outcome.ok()
}

impl MadcapOptions {
    /// An older caller's structure is padded with zeros. A newer one's is taken if all that is new in it is zero.
    unsafe fn copy_of(options: *const Self) -> Result<Self> {
        const LARGEST: usize = 4096;
        let size = *present(unsafe { options.cast::<usize>().as_ref() }, "options")?;
        if !(size_of::<usize>()..=LARGEST).contains(&size) || size % align_of::<Self>() != 0 {
            return Err(Diagnostic::error("'size' must be sizeof(MadcapOptions)"));
        }
        let (known, newer) = unsafe { bytes(options.cast(), size)? }.split_at(size.min(size_of::<Self>()));
        if newer.iter().any(|&byte| byte != 0) {
            return Err(Diagnostic::error("the options use a field that this version of madcap does not have"));
        }
        let mut padded = [0; size_of::<Self>()];
        padded[..known.len()].copy_from_slice(known);
        Ok(unsafe { padded.as_ptr().cast::<Self>().read_unaligned() })
    }

    unsafe fn to_options(&self) -> Result<Options> {
        let [gpu, features, emit, level, fp_contract] =
            [self.gpu, self.features, self.emit, self.level, self.fp_contract].map(|field| unsafe { text(field) });
        let mut options = Options::loadable(present(gpu?, "gpu")?);
        options.add_features(features?.unwrap_or_default());
        options.emit = emit?.map_or(Ok(options.emit), str::parse)?;
        options.contraction = fp_contract?.map(str::parse).transpose()?;
        options.level = match level?.map(str::as_bytes) {
            None => options.level,
            Some([b'O', digit @ b'0'..=b'3']) => digit - b'0',
            Some(_) => return Err(Diagnostic::error("'level' must be O0, O1, O2 or O3")),
        };
        if self.flags & !(MADCAP_ALREADY_OPTIMIZED | MADCAP_FLUSH_DENORMALS) != 0 {
            return Err(Diagnostic::error("the options use a flag that this version of madcap does not have"));
        }
        options.jobs = self.jobs as usize;
        options.optimize_ir = self.flags & MADCAP_ALREADY_OPTIMIZED == 0;
        options.flush_denormals = self.flags & MADCAP_FLUSH_DENORMALS != 0;
        Ok(options)
    }
}

impl MadcapOutput {
    fn new(mut code: Vec<u8>, kernels: &[madcap::Kernel]) -> Box<Self> {
        let describe = |kernel: &madcap::Kernel| {
            let (name, needs) = (c_string(&kernel.name), kernel.resources.clone().unwrap_or_default());
            let described = MadcapKernel {
                name: name.as_ptr(),
                sgprs: needs.sgprs,
                vgprs: needs.vgprs,
                agprs: needs.agprs,
                lds_bytes: needs.lds_bytes,
                scratch_bytes: needs.scratch_bytes,
                spilled_sgprs: needs.spilled_sgprs,
                spilled_vgprs: needs.spilled_vgprs,
                occupancy: needs.occupancy,
                has_dynamic_stack: needs.has_dynamic_stack,
            };
            (described, name)
        };
        code.push(0);
        Box::new(Self { code, kernels: kernels.iter().map(describe).collect(), warnings: Vec::new() })
    }
}

/// The library's version, as MAJOR.MINOR.PATCH.
#[unsafe(no_mangle)]
pub extern "C" fn madcap_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Fails if the GPU, a feature or an option is unknown.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn madcap_compiler_new(
    options: *const MadcapOptions,
    error: *mut *mut c_char,
) -> Option<Box<MadcapCompiler>> {
    unsafe {
        attempt(error, || {
            let compiler = Compiler::with_options(MadcapOptions::copy_of(options)?.to_options()?)?;
            Ok(Box::new(MadcapCompiler(compiler)))
        })
    }
}

/// Adds a copy of a device library, as bitcode or text, for every later call. `name` is for messages, and may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn madcap_compiler_link(
    compiler: Option<&mut MadcapCompiler>,
    name: *const c_char,
    data: *const c_void,
    size: usize,
    error: *mut *mut c_char,
) -> bool {
    unsafe {
        attempt(error, || {
            let library = source(name, data, size)?;
            present(compiler, "compiler")?.0.link(library.name, library.text.into())
        })
        .is_some()
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn madcap_compiler_free(compiler: Option<Box<MadcapCompiler>>) {
    drop(compiler);
}

/// Compiles LLVM IR, as text or bitcode.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn madcap_compile(
    compiler: Option<&MadcapCompiler>,
    name: *const c_char,
    data: *const c_void,
    size: usize,
    error: *mut *mut c_char,
) -> Option<Box<MadcapOutput>> {
    unsafe {
        attempt(error, || {
            let output = present(compiler, "compiler")?.0.compile(source(name, data, size)?)?;
            let warnings = output.warnings.iter().map(|warning| c_string(&warning.to_string())).collect();
            Ok(Box::new(MadcapOutput { warnings, ..*MadcapOutput::new(output.code, &output.kernels) }))
        })
    }
}

/// Assembles AMD source. The output lists no kernels.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn madcap_assemble(
    compiler: Option<&MadcapCompiler>,
    name: *const c_char,
    data: *const c_void,
    size: usize,
    error: *mut *mut c_char,
) -> Option<Box<MadcapOutput>> {
    unsafe {
        attempt(error, || {
            Ok(MadcapOutput::new(present(compiler, "compiler")?.0.assemble(source(name, data, size)?)?, &[]))
        })
    }
}

/// Turns an AMD object back into source. The output lists no kernels.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn madcap_disassemble(
    data: *const c_void,
    size: usize,
    error: *mut *mut c_char,
) -> Option<Box<MadcapOutput>> {
    unsafe { attempt(error, || Ok(MadcapOutput::new(madcap::assembler::disassemble(bytes(data, size)?)?.into(), &[]))) }
}

/// The code, which lives as long as the output. A NUL follows it, so PTX can go straight to a driver.
#[unsafe(no_mangle)]
pub extern "C" fn madcap_output_code(output: Option<&MadcapOutput>) -> *const c_void {
    output.map_or(ptr::null(), |output| output.code.as_ptr().cast())
}

/// The size of the code, without that NUL.
#[unsafe(no_mangle)]
pub extern "C" fn madcap_output_size(output: Option<&MadcapOutput>) -> usize {
    output.map_or(0, |output| output.code.len() - 1)
}

/// A kernel, which lives as long as the output, or NULL after the last.
#[unsafe(no_mangle)]
pub extern "C" fn madcap_output_kernel(output: Option<&MadcapOutput>, index: usize) -> Option<&MadcapKernel> {
    output?.kernels.get(index).map(|(kernel, _)| kernel)
}

/// A warning, which lives as long as the output, or NULL after the last.
#[unsafe(no_mangle)]
pub extern "C" fn madcap_output_warning(output: Option<&MadcapOutput>, index: usize) -> *const c_char {
    output.and_then(|output| output.warnings.get(index)).map_or(ptr::null(), |warning| warning.as_ptr())
}

#[unsafe(no_mangle)]
pub extern "C" fn madcap_output_free(output: Option<Box<MadcapOutput>>) {
    drop(output);
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn madcap_error_free(error: *mut c_char) {
    if !error.is_null() {
        drop(unsafe { CString::from_raw(error) });
    }
}

#[cfg(test)]
mod tests;
