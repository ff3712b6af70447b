//! madcap compiles LLVM IR for GPUs.

pub use madcap_ir::diagnostic::{Diagnostic, Location, Severity, Source};
