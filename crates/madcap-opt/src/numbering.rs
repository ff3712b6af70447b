//! Finds an earlier instruction that is the same as a new one.
//!
//! Most values have one user. So an instruction is kept with its newest operand if it is the first there, which takes no
//! hashing and stays in the cache however large the function is. Only the rest go in a table.

use std::hash::{Hash, Hasher};

use hashbrown::HashTable;
use madcap_ir::*;
use rustc_hash::FxHasher;

use crate::Node;

pub struct Numbering {
    /// By value.
    firsts: Vec<Value>,
    others: HashTable<Value>,
}

/// Where an instruction is kept, or would be.
#[derive(Clone, Copy)]
pub enum Spot {
    With(Value),
    Hashed(u64),
}

#[inline(always)]
fn hash(op: Op, ty: Type, args: &[Value]) -> u64 {
    let mut hasher = FxHasher::default();
    (op, ty).hash(&mut hasher);
    args.iter().for_each(|arg| arg.hash(&mut hasher));
    hasher.finish()
}

#[inline(always)]
fn is_same(f: &Function, value: Value, node: Node<'_>) -> bool {
    // Differences in these flags change what may be done to the instruction, not just what is known of it.
    let (inst, identity) = (&f[value], Flags::FAST | Flags::EFFECTS);
    (inst.ty, inst.op, inst.flags & identity) == (node.ty, node.op, node.flags & identity) && f.args(value) == node.args
}

impl Numbering {
    pub fn new(f: &Function) -> Self {
        Self { firsts: Vec::new(), others: HashTable::with_capacity(f.value_count() / 3) }
    }

    pub fn clear(&mut self) {
        self.firsts.clear();
        self.others.clear();
    }

    /// The latest instruction like `node`, if there is one, and its spot.
    #[inline(always)]
    pub fn find(&self, f: &Function, node: Node<'_>) -> (Option<Value>, Spot) {
        let newest = node.args.iter().fold(Value::NONE, |newest, &arg| newest.max(arg));
        let first = self.firsts.get(newest.index()).and_then(|first| first.some());
        if first.is_none_or(|first| is_same(f, first, node)) {
            return (first, Spot::With(newest));
        }
        let hash = hash(node.op, node.ty, node.args);
        (self.others.find(hash, |&other| is_same(f, other, node)).copied(), Spot::Hashed(hash))
    }

    /// Takes what [`Self::find`] gave, and puts `value` in the place of the earlier instruction.
    #[inline(always)]
    pub fn keep(&mut self, f: &Function, (earlier, spot): (Option<Value>, Spot), value: Value) {
        match spot {
            Spot::With(newest) => {
                if newest.index() >= self.firsts.len() {
                    self.firsts.resize(f.value_count() + f.value_count() / 8, Value::NONE);
                }
                self.firsts[newest.index()] = value;
            }
            Spot::Hashed(key) => match earlier.and_then(|earlier| self.others.find_mut(key, |&other| other == earlier))
            {
                Some(entry) => *entry = value,
                None => {
                    _ = self.others.insert_unique(key, value, |&other| hash(f[other].op, f[other].ty, f.args(other)))
                }
            },
        }
    }
}
