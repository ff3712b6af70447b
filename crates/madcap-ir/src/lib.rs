//! The SSA IR that both back ends share, with its verifier, printer and diagnostics.

pub mod diagnostic;

pub use diagnostic::{Diagnostic, Severity, Source};
