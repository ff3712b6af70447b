//! Runs GPU kernels on the CPU, and catches what hardware would hide.
//!
//! The executors are written from the manuals and share no semantics with the back ends that they check. They share
//! with each other a model of launches ([`launch`]), memory ([`memory`]), faults ([`fault`]) and floats ([`float`]).
//! Each has one entry point, which takes a module and a [`Run`].

mod address_map;
pub mod amd;
mod amd_dispatch;
mod argument;
pub mod bits;
mod collective;
pub mod cuda;
pub mod fault;
pub mod float;
pub mod interpret;
pub mod launch;
pub mod memory;
mod printf;
pub mod ptx;
mod runtime;
mod special_register;

pub use argument::{Argument, Scalar};
pub use launch::{Buffer, Check, Launch, Run};
