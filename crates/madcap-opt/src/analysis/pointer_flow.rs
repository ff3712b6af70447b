//! Carries a fact from where pointers are made, through offsets, selects and phis, to where they are used.

use madcap_ir::*;

use crate::Editor;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow<T> {
    /// Nothing reaches it, or only `undef`.
    Unset,
    /// All its sources agree.
    Always(T),
    Mixed,
}

impl<T: Copy + Eq> Flow<T> {
    fn meet(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unset, flow) | (flow, Self::Unset) => flow,
            _ if self == other => self,
            _ => Self::Mixed,
        }
    }
}

/// The fact of each scalar pointer that is used, by [`Value::index`].
///
/// `source` is asked about every other kind of pointer. It gives that pointer's fact, or nothing for an instruction
/// that passes on the fact of its first operand. Each value changes at most twice, so the cost is linear.
pub fn follow_pointers<T: Copy + Eq>(e: &Editor<'_>, source: impl Fn(Value) -> Option<Flow<T>>) -> Vec<Flow<T>> {
    const END: u32 = u32::MAX;
    let mut facts = vec![Flow::Unset; e.f.value_count()];
    // For each value, a linked list of those that its fact flows into.
    let (mut first_edge, mut edges) = (vec![END; facts.len()], Vec::<(Value, u32)>::new());
    let mut changed = Vec::new();
    let leaves = e.f.values().filter(|&value| e[value].op.is_leaf());
    for value in leaves.chain(e.f.placed()).filter(|&value| e.ty(value).is_address()) {
        let args = e.f.args(value);
        let inputs = match e[value].op {
            Op::Undef => continue,
            Op::Phi => args,
            Op::Select => &args[1..],
            Op::PtrAdd | Op::Freeze => &args[..1],
            _ if let Some(fact) = source(value) => {
                facts[value.index()] = fact;
                changed.push(value);
                continue;
            }
            _ => &args[..1],
        };
        for input in inputs {
            edges.push((value, std::mem::replace(&mut first_edge[input.index()], edges.len() as u32)));
        }
    }
    while let Some(value) = changed.pop() {
        let mut edge = first_edge[value.index()];
        while let Some(&(user, next)) = edges.get(edge as usize) {
            let met = facts[user.index()].meet(facts[value.index()]);
            if met != std::mem::replace(&mut facts[user.index()], met) {
                changed.push(user);
            }
            edge = next;
        }
    }
    facts
}
