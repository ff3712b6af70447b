//! The SSA IR that both back ends share, with its verifier, printer and diagnostics.
//!
//! It is LLVM's IR with the structure that a GPU back end has no use for taken out:
//!
//! - A `getelementptr` is byte arithmetic ([`Op::PtrAdd`]), and a memory access carries a constant offset.
//! - Constant expressions are ordinary instructions, and an initialiser is bytes and relocations.
//! - Generic intrinsics are operations. Only a vendor's intrinsics keep their names.
//! - Edges live in the blocks, and a phi has one operand for each predecessor, in the same order.
//! - There is no poison. An operation whose [`Flags`] are broken gives some value of its type.

pub mod diagnostic;
mod dominators;
mod function;
mod layout;
mod module;
mod op;
mod print;
mod search;
mod types;
mod verify;

pub use diagnostic::{Diagnostic, Fault, Severity, Source};
pub use dominators::Dominators;
pub use function::{Block, BlockData, Function, Inst, Origin, Unroll, Value};
pub use layout::DataLayout;
pub use module::*;
pub use op::*;
pub use print::Listing;
pub use search::find_any;
pub use types::{Aggregate, Kind, Members, Type, Types};
pub use verify::verify;
