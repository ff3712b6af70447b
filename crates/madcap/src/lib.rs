//! madcap compiles LLVM IR for GPUs.

pub mod run;

pub use madcap_ir::diagnostic::{Diagnostic, Location, Printable, Severity, Source};
