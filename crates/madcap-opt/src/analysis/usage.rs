//! What a function does with the memory behind each of its stack slots and parameters.

use madcap_ir::*;

use super::{Flow, follow_pointers};
use crate::Editor;

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub is_read: bool,
    /// How many instructions write it.
    pub writes: u32,
    /// Whether its address goes where it cannot be followed. It then counts as read and written.
    pub escapes: bool,
}

pub struct Objects {
    flows: Vec<Flow<Value>>,
    usages: Vec<Usage>,
}

impl Objects {
    pub fn of(e: &Editor<'_>) -> Self {
        let flows = follow_pointers(e, |value| match e[value].op {
            Op::SpaceCast => None,
            Op::Alloca(..) | Op::Param(_) => Some(Flow::Always(value)),
            _ => Some(Flow::Mixed),
        });
        let mut usages = vec![Usage::default(); flows.len()];
        for user in e.f.placed() {
            for (position, arg) in e.f.args(user).iter().enumerate() {
                let Flow::Always(object) = flows[arg.index()] else { continue };
                let usage = &mut usages[object.index()];
                match (e[user].op, position) {
                    _ if flows[user.index()] == Flow::Always(object) => {}
                    (Op::ICmp(_) | Op::LifetimeStart | Op::LifetimeEnd, _) => {}
                    (Op::Load(access), _) if access.is_plain() => usage.is_read = true,
                    (Op::Store(access), 0) if access.is_plain() => usage.writes += 1,
                    (Op::MemCopy(transfer), 0) if !transfer.volatile => usage.writes += 1,
                    _ => *usage = Usage { is_read: true, writes: usage.writes + 1, escapes: true },
                }
            }
        }
        Self { flows, usages }
    }

    /// The slot or parameter that a pointer always leads into, and what is done with that.
    pub fn behind(&self, pointer: Value) -> Option<(Value, Usage)> {
        let &Flow::Always(object) = self.flows.get(pointer.index())? else { return None };
        Some((object, self.usages[object.index()]))
    }
}
