//! The back end for NVIDIA PTX.
//!
//! ptxas allocates registers and schedules, so this prints straight from the shared IR. It adds a few passes of its own
//! to the shared ones, and [`Program`] puts the printed functions together with the variables that they need.

mod abi;
mod expand;
mod gpu;
mod inline_asm;
mod intrinsics;
mod lower;
mod machine;
mod names;
mod ops;
mod pointers;
mod print;
mod program;
mod registers;
mod select;
mod short_addresses;
mod target;

pub use gpu::{Gpu, Version};
pub use intrinsics::sample_calls;
pub use machine::Context;
pub use ops::target_op_name;
pub use print::{PrintedFunction, print_function};
pub use program::{Program, prepare};
pub use target::Target;

/// The passes that only PTX needs.
pub mod passes {
    pub use crate::lower::lower;
    pub use crate::pointers::{guard_stack_atomics, mark_global_pointers};
    pub use crate::select::select;
    pub use crate::short_addresses::shorten_addresses;
}

/// PTX's address spaces, by LLVM's numbers.
mod space {
    pub const FLAT: u32 = madcap_opt::FLAT;
    pub const GLOBAL: u32 = madcap_opt::GLOBAL;
    pub const SHARED: u32 = 3;
    pub const CONSTANT: u32 = 4;
    pub const LOCAL: u32 = 5;
    pub const TENSOR: u32 = 6;
    pub const CLUSTER: u32 = 7;
    /// Shared memory by a 32-bit address, whatever the width of the module's own pointers to it.
    pub const SHORT_SHARED: u32 = madcap_ir::DataLayout::NVPTX_SHORT_SHARED;
    pub const PARAM: u32 = 101;

    /// The suffix by which an instruction names a space.
    pub fn suffix(space: u32) -> Option<&'static str> {
        Some(match space {
            FLAT => "",
            GLOBAL => ".global",
            SHARED | SHORT_SHARED => ".shared",
            CONSTANT => ".const",
            LOCAL => ".local",
            CLUSTER => ".shared::cluster",
            PARAM => ".param",
            _ => return None,
        })
    }
}
