//! The AMD back end: from the shared IR to a listing, which the assembler makes an object of.

mod abi;
mod allocate;
mod code;
mod combine;
mod emit;
mod expand;
mod finish;
mod flow;
mod intrinsics;
mod lower;
mod machine;
mod mir;
mod operands;
mod ops;
mod program;
mod protect;
mod schedule;
mod select;

pub use code::Code;
pub use emit::{Finished, Listing, Resources, code_object_version};
pub use machine::Context;
pub use ops::target_op_name;
pub use program::{Program, gather_constructors};

/// The passes over the shared IR that only this back end has.
pub mod passes {
    pub use crate::flow::{normalize_control_flow, serve_buffers_in_turn};
    pub use crate::lower::{guard_stack_atomics, lower, lower_space_casts, mark_global_pointers};
}

mod space {
    pub const FLAT: u32 = 0;
    pub const GLOBAL: u32 = 1;
    pub const GDS: u32 = 2;
    pub const LDS: u32 = 3;
    pub const CONSTANT: u32 = 4;
    pub const PRIVATE: u32 = 5;
    /// The low half of a constant address.
    pub const SHORT_CONSTANT: u32 = 6;
    /// An offset, and above it a buffer descriptor.
    pub const FAT: u32 = 7;
    pub const DESCRIPTOR: u32 = 8;
}

/// Takes a function from the last pass over the shared IR to its final instructions. `done` is told of each stage.
pub fn generate(
    e: &madcap_opt::Editor<'_>,
    cx: &Context<'_>,
    optimizes: bool,
    verifies: bool,
    mut done: impl FnMut(&'static str),
) -> Result<Code, madcap_ir::Fault> {
    let mut selected = select::select(e, cx)?;
    done("select");
    if optimizes {
        combine::combine(&mut selected.mir, cx.target);
        done("combine");
        schedule::schedule(&mut selected.mir, cx);
        done("schedule");
    }
    let allocation = allocate::allocate(&mut selected.mir, cx, e.f.origin)?;
    done("allocate");
    if verifies {
        allocate::check(&selected.mir, &allocation, cx.target).map_err(|why| {
            madcap_ir::Fault::new(e.f.origin.offset, why)
                .map(|error| error.note("this is a fault in madcap's register allocation"))
        })?;
        done("verify");
    }
    let mut code = finish::finish(selected, &allocation, cx, e.f.origin)?;
    done("finish");
    protect::protect(&mut code, cx);
    done("protect");
    Ok(code)
}
