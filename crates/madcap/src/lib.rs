//! madcap compiles LLVM IR for GPUs.
//!
//! ```
//! use madcap::{Compiler, Source};
//!
//! let ir = b"define amdgpu_kernel void @seven(ptr addrspace(1) %out) {
//!     store i32 7, ptr addrspace(1) %out
//!     ret void
//! }";
//! let output = Compiler::new("gfx1100")?.compile(Source::new("seven.ll", ir))?;
//! assert!(output.code.starts_with(b"\x7FELF"));
//! assert_eq!(output.kernels[0].name, "seven");
//! # Ok::<(), madcap::Diagnostic>(())
//! ```
//!
//! | Feature | Gives |
//! |---|---|
//! | `ptx` | The back end for NVIDIA GPUs |
//! | `amd` | The back end for AMD GPUs, and [`assembler`] |
//! | `emulators` | [`run`] |
//!
//! All are on by default.

#[cfg(not(any(feature = "amd", feature = "ptx")))]
compile_error!("madcap needs the feature 'amd', the feature 'ptx', or both");

#[cfg(feature = "amd")]
pub mod assembler;
mod compile;
mod compiler;
mod floats;
mod pipeline;
#[cfg(feature = "emulators")]
pub mod run;
mod trace;

#[cfg(feature = "amd")]
pub use madcap_amdgpu::Resources;
pub use madcap_ir::diagnostic::{Diagnostic, Location, Printable, Severity, Source};
pub use madcap_llvm::Library;
pub use madcap_opt::Contraction;
#[cfg(feature = "ptx")]
pub use madcap_ptx::Gpu as NvidiaGpu;

pub use self::compile::{Emit, Options, compile, compile_traced};
pub use self::compiler::{Compiler, Kernel, Output, contained};
pub use self::floats::{MultiplyAdd, Reason};
pub use self::trace::Trace;
