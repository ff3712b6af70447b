//! Reads LLVM IR into madcap's IR, and links libraries to it.
//!
//! `text` and `bitcode` know the two encodings. The other modules know what LLVM's constructs mean, in every version,
//! and nothing of how they are spelled.

mod annotations;
mod attributes;
mod bitcode;
mod body;
mod call;
mod constant;
mod input;
mod intrinsics;
mod link;
mod metadata;
mod symbols;
mod text;
mod upgrade;

use madcap_ir::{DataLayout, Diagnostic, Fault, Function, Module, Source, Symbol};

pub use self::input::{Input, Library, Settings};

type Result<T> = std::result::Result<T, Fault>;

/// Offsets into an input and its libraries are 32 bits wide, and so are the handles of all that is made from them.
pub const MAX_INPUT_BYTES: usize = 1 << 30;

/// How deeply types, constants and metadata may nest.
const MAX_NESTING: u32 = 256;

/// What a module says of its target, which decides the layout with which it is read.
#[derive(Clone, Debug, Default)]
pub struct Header {
    pub triple: Option<String>,
    pub data_layout: Option<String>,
}

impl Header {
    /// Looks only at the start of the module. What is wrong there is left for the reader to report.
    pub fn of(source: Source<'_>) -> Self {
        if source.is_bitcode() { bitcode::header(source.text) } else { text::header(source.text) }
    }
}

/// Reads and verifies a module that needs no library.
pub fn read(source: Source<'_>, layout: DataLayout) -> std::result::Result<(Module, Vec<Function>), Diagnostic> {
    Input { source, libraries: &[] }.read(&layout.into())
}

/// A module in either encoding, of which only what is asked for is decoded.
trait Unit {
    fn module(&self) -> &Module;

    /// The symbol of this name, unless it is only declared.
    fn definition_of(&mut self, name: &[u8]) -> Result<Option<Symbol>>;

    /// Gives a function's body, a variable its contents, or an alias its target. To be called once for a symbol.
    fn complete(&mut self, symbol: Symbol) -> Result<Option<Function>>;
}
