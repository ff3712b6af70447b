//! Random programs, to compare the interpreter with compiled code.
//!
//! A seed gives a [`Program`] ([`generate`]), which prints as LLVM IR and has one defined result. A [`Trial`] compiles
//! and runs it, and [`shrink`] cuts a program that fails down to what makes it fail.

mod generate;
mod print;
mod program;
mod shrink;
mod trial;
mod types;

pub use generate::{generate, generate_portable};
pub use program::{Program, Vendor};
pub use shrink::shrink;
pub use trial::{Compiler, Failure, Trial};
