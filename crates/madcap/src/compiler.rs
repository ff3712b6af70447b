//! The interface for programs that embed madcap.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::{Diagnostic, Library, Options, Source, Trace, compile_traced};

/// Compiles for one target, with its device libraries indexed once. Any number of threads may share it.
///
/// Its methods do not unwind: a fault in madcap itself comes back as an error.
#[derive(Clone, Debug)]
pub struct Compiler {
    options: Options,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Output {
    /// What [`Options::emit`] asks for.
    pub code: Vec<u8>,
    pub kernels: Vec<Kernel>,
    /// What became of each, if [`Options::report`] asks.
    pub multiply_adds: Vec<crate::MultiplyAdd>,
    /// Under [`crate::Contraction::Portable`], the operations that may give other bits on other GPUs.
    pub warnings: Vec<Diagnostic>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Kernel {
    /// The name under which a driver finds it.
    pub name: String,
    /// Nothing for PTX, whose registers ptxas allocates.
    #[cfg(feature = "amd")]
    pub resources: Option<crate::Resources>,
}

#[cfg(feature = "ptx")]
impl Kernel {
    pub(crate) fn named(name: String) -> Self {
        Self {
            name,
            #[cfg(feature = "amd")]
            resources: None,
        }
    }
}

impl Compiler {
    /// Gives what the driver of a GPU such as `sm_80` or `gfx90a:xnack-` loads, fully optimised.
    pub fn new(gpu: &str) -> Result<Self, Diagnostic> {
        Self::with_options(Options::loadable(gpu))
    }

    /// Fails if the GPU or a feature is unknown.
    pub fn with_options(options: Options) -> Result<Self, Diagnostic> {
        options.check().map(|()| Self { options })
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Adds a device library, as bitcode or text, for every later call. `name` is for diagnostics.
    pub fn link(&mut self, name: &str, bytes: Vec<u8>) -> Result<(), Diagnostic> {
        contained(|| Library::new(name, bytes)).map(|library| self.options.libraries.push(library))
    }

    /// Compiles LLVM IR, as text or bitcode.
    pub fn compile(&self, source: Source<'_>) -> Result<Output, Diagnostic> {
        let mut trace = Trace::default();
        let code = contained(|| compile_traced(source, &self.options, &mut trace))?;
        Ok(Output { code, kernels: trace.kernels, multiply_adds: trace.multiply_adds, warnings: trace.warnings })
    }

    /// Assembles AMD source, and stops at its first error. [`crate::assembler`] gives every diagnostic.
    #[cfg(feature = "amd")]
    pub fn assemble(&self, source: Source<'_>) -> Result<Vec<u8>, Diagnostic> {
        let target = self.options.amd_target(self.options.triple.as_deref().unwrap_or_default())?;
        let settings = crate::assembler::Options { os: target.os, ..crate::assembler::Options::new(target.gpu) };
        contained(|| crate::pipeline::amd::assemble(source, &settings, self.options.emit))
    }
}

/// Turns a panic into an error. madcap has no global state that one could leave broken.
pub fn contained<T>(work: impl FnOnce() -> Result<T, Diagnostic>) -> Result<T, Diagnostic> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let message = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Err(Diagnostic::error(message.unwrap_or("internal error")).note("this is a fault in madcap"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error() {
        let error = contained::<()>(|| panic!("index {} is out of range", std::hint::black_box(7))).unwrap_err();
        assert_eq!(error.to_string(), "error: index 7 is out of range\nnote: this is a fault in madcap");
    }
}
