//! Running kernels.

pub use madcap_emu::{Argument, Buffer, Check, Launch, Run, Scalar};

use crate::{Diagnostic, Source};

/// Runs a kernel of a PTX module on the CPU.
pub fn emulate(module: Source<'_>, run: &mut Run) -> Result<(), Diagnostic> {
    madcap_emu::ptx::run(module, run)
}
