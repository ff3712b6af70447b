//! madcap compiles LLVM IR for GPUs.

pub mod assembler;
mod compile;
mod pipeline;
pub mod run;
mod trace;

pub use madcap_amdgpu::Resources;
pub use madcap_ir::diagnostic::{Diagnostic, Location, Printable, Severity, Source};
pub use madcap_llvm::Library;
pub use madcap_opt::Contraction;
pub use madcap_ptx::Gpu as NvidiaGpu;

pub use self::compile::{Emit, Options, compile, compile_traced};
pub use self::trace::Trace;
