//! The AMD GPU assembler and disassembler, and the code objects that they and the code generator share.
//!
//! A code generator fills an [`object::Object`] with code from `madcap-amd-isa`, a [`descriptor::Descriptor`] for each
//! kernel and [`metadata::Metadata`], and then writes it as a relocatable file or links it.

mod assembler;
mod byte_list;
mod cursor;
pub mod descriptor;
mod disassembler;
pub mod dwarf;
mod evaluate;
mod expression;
mod instruction;
mod kernel_code;
mod listing;
pub mod metadata;
pub mod object;
mod symbols;

pub use assembler::{Options, Outcome, assemble, list};
pub use byte_list::list_bytes;
pub use cursor::{parse_integer, quoted, symbol_text};
pub use disassembler::disassemble;

/// The most bytes that an object's sections may hold.
const SIZE_LIMIT: u64 = 1 << 30;
/// The most that a section without contents may count.
const ZEROS_LIMIT: u64 = 1 << 40;
