//! Facts about values.

mod alias;
mod known_bits;
mod loops;
mod pointer_flow;
mod range;
mod usage;

pub use alias::Location;
pub use known_bits::Known;
pub use loops::Loops;
pub use pointer_flow::{Flow, follow_pointers};
pub use range::Range;
pub use usage::Objects;
