//! Reads LLVM IR into madcap's IR.
//!
//! `text` knows the syntax. The other modules know what LLVM's constructs mean and nothing of how they are spelled.

mod annotations;
mod body;
mod constant;
mod intrinsics;
mod text;

use madcap_ir::{DataLayout, Diagnostic, Fault, Function, Module, Source};

pub use text::Header;

type Result<T> = std::result::Result<T, Fault>;

/// Offsets into an input are 32 bits wide, and so are the handles of all that is made from it.
pub const MAX_INPUT_BYTES: usize = 1 << 30;

/// Reads and verifies a module and its function bodies.
///
/// `layout` is the target's. Like `llc`, this lets it overrule the module's own `target datalayout`.
pub fn read(source: Source<'_>, layout: DataLayout) -> std::result::Result<(Module, Vec<Function>), Diagnostic> {
    if source.text.len() > MAX_INPUT_BYTES {
        return Err(Diagnostic::error(format!("'{}' is larger than the limit of 1 GiB", source.name)));
    }
    if source.text.starts_with(b"BC\xC0\xDE") || source.text.starts_with(b"\xDE\xC0\x17\x0B") {
        return Err(Diagnostic::error(format!("'{}' is LLVM bitcode, which is not supported", source.name))
            .note("turn it into text with llvm-dis"));
    }
    text::parse(source.text, layout).map_err(|fault| fault.in_source(source))
}
