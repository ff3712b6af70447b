//! The analyses and passes that both vendors use.
//!
//! A pass is a function of an [`Editor`]. Most are one sweep over the blocks in dominance order, which keeps, replaces
//! or deletes each instruction. None keeps use lists, and none repeats until nothing changes.

pub mod analysis;
mod bases;
mod build;
mod copies;
mod cost;
mod editor;
mod fold;
mod graph;
mod legalize;
mod machine;
mod maths;
mod numbering;
mod pieces;
mod ssa;

mod address_spaces;
mod arrays;
mod branches;
mod bytes;
mod calls;
mod combine;
mod control_flow;
mod dead_code;
mod division;
mod entries;
mod forward;
mod frame;
mod host_pointers;
mod loops;
mod merge_accesses;
mod multiply_add;
mod offsets;
mod pack;
mod portable;
mod products;
mod promote_slots;
mod read_only;
mod reciprocals;
mod share;
mod sink;
mod split_aggregates;
mod stack_atomics;
mod switches;
mod transfers;
mod variadics;

pub use calls::CallGraph;
pub use editor::{Editor, Node, Values};
pub use entries::{copy_aliased_definitions, copy_called_kernels, gather_constructors};
pub use host_pointers::mark_global_pointers;
pub use machine::{Contraction, FLAT, GLOBAL, Machine, Neutral, Tuning, is_register};
pub use maths::exp_from_exp2;
pub use pieces::part_type;
pub use portable::make_portable;
pub use stack_atomics::guard_stack_atomics;
pub use variadics::expand_variadics;

/// Every pass that a pipeline can list.
pub mod passes {
    pub use crate::address_spaces::infer_address_spaces;
    pub use crate::arrays::{index_slots, read_originals};
    pub use crate::bases::share_bases;
    pub use crate::branches::{thread_jumps, tidy_branches};
    pub use crate::bytes::gather_bytes;
    pub use crate::calls::inline_calls;
    pub use crate::combine::combine;
    pub use crate::control_flow::simplify_control_flow;
    pub use crate::dead_code::remove_dead_code;
    pub use crate::division::reduce_division;
    pub use crate::fold::simplify;
    pub use crate::forward::{forward_loads, remove_dead_stores};
    pub use crate::frame::lay_out_frame;
    pub use crate::legalize::legalize;
    pub use crate::loops::{
        hoist_invariants, keep_locations_in_slots, merge_counters, reduce_strength, rotate_loops, unroll_fully,
        unroll_partly,
    };
    pub use crate::merge_accesses::merge_accesses;
    pub use crate::multiply_add::{fuse_multiply_adds, shape_integer_multiply_adds};
    pub use crate::offsets::split_offsets;
    pub use crate::pack::pack_pairs;
    pub use crate::products::reduce_products;
    pub use crate::promote_slots::promote_slots;
    pub use crate::read_only::{mark_read_only_loads, mark_unwritten_parameters};
    pub use crate::reciprocals::share_reciprocals;
    pub use crate::share::share_across_branches;
    pub use crate::sink::sink;
    pub use crate::split_aggregates::split_aggregates;
    pub use crate::switches::lower_switches;
    pub use crate::transfers::{expand_short_transfers, expand_transfers};
}
