//! From any control flow to code that a wave can run with one program counter and a mask of active lanes.

mod divergence;
mod layout;
mod linearize;
mod normalize;
mod waterfall;

pub use divergence::Divergence;
pub use layout::{Layout, Position};
pub use linearize::{Entry, Step, linearize};
pub use normalize::normalize_control_flow;
pub use waterfall::{for_each_distinct, serve_buffers_in_turn};
