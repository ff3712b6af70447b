//! Assembling, linking and disassembling code for AMD GPUs.
//!
//! ```
//! use madcap::Source;
//! use madcap::assembler::{self, Emit, Options, Target};
//!
//! let options = Options::new(Target::new("gfx1100", "")?);
//! let code_object = assembler::assemble(Source::new("k.s", b"s_endpgm"), &options, Emit::CodeObject);
//! assert!(!code_object.failed());
//! assert!(assembler::disassemble(&code_object.output)?.contains("\ts_endpgm\n"));
//! # Ok::<(), madcap::Diagnostic>(())
//! ```

use madcap_amd_asm::object::Object;
pub use madcap_amd_asm::object::Os;
pub use madcap_amd_asm::{Options, Outcome, list_bytes, parse_integer};
pub use madcap_amd_isa::{Feature, GPUS, Generation, Gpu, Target};

use crate::{Diagnostic, Source};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Emit {
    /// The source with its macros expanded and its instructions in their canonical form.
    Listing { show_encoding: bool },
    /// An object for a linker.
    Relocatable,
    /// A linked object, which a driver loads.
    CodeObject,
}

/// Assembles a source file. After an error, a listing holds the other statements and an object is empty.
pub fn assemble(source: Source<'_>, options: &Options, emit: Emit) -> Outcome<Vec<u8>> {
    if let Emit::Listing { show_encoding } = emit {
        let Outcome { output, diagnostics, printed } = madcap_amd_asm::list(source, options, show_encoding);
        return Outcome { output: output.into_bytes(), diagnostics, printed };
    }
    let outcome = madcap_amd_asm::assemble(source, options);
    let (failed, Outcome { output: object, mut diagnostics, printed }) = (outcome.failed(), outcome);
    let written = match emit {
        _ if failed => Ok(Vec::new()),
        Emit::CodeObject => object.link(),
        _ => object.to_relocatable(),
    };
    let output = written.unwrap_or_else(|error| {
        diagnostics.push(Diagnostic { message: format!("{}: {}", source.name, error.message), ..error });
        Vec::new()
    });
    Outcome { output, diagnostics, printed }
}

/// Links one relocatable object into a code object.
pub fn link(relocatable: &[u8]) -> Result<Vec<u8>, Diagnostic> {
    let object = Object::read(relocatable)?;
    if object.sections.iter().any(|section| section.address != 0) {
        return Err(Diagnostic::error("the object is already linked"));
    }
    object.link()
}

/// Source that assembles to the same code, descriptors and metadata as a relocatable or linked object.
pub fn disassemble(object: &[u8]) -> Result<String, Diagnostic> {
    Object::read(object).map(|object| madcap_amd_asm::disassemble(&object))
}
