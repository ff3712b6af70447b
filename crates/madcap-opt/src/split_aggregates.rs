//! Replaces structures and arrays in registers by their scalars and vectors.
//!
//! Afterwards the only aggregates are the results of calls and inline assembly, used by [`Op::Extract`] alone, and
//! the arguments and results that a back end has yet to lower.

use madcap_ir::*;

use crate::{Editor, Node, Values};

pub fn split_aggregates(e: &mut Editor<'_>) {
    let makes_one = |inst: &Inst| inst.ty.is_aggregate() && !matches!(inst.op, Op::Asm(_) | Op::Intrinsic(_));
    if !e.any(|inst| makes_one(inst) || matches!(inst.op, Op::Store(_)) && e.ty(inst.args[1]).is_aggregate()) {
        return;
    }
    e.split_phis(
        |e, phi| e.ty(phi).is_aggregate(),
        |e, _, value| e.leaves(value).into_iter().map(|(leaf, _)| leaf).collect(),
        |e, phi, leaves| {
            let mut leaves = leaves.iter();
            e.from_leaves(e.ty(phi), 0, &mut |_, _, _| leaves.next().copied().unwrap_or_default())
        },
    );
    let inner = e.inner_inserts();
    e.rule = Some(split);
    e.sweep(|e, value| {
        let Inst { op, ty, args: [whole, stored, _], .. } = e[value];
        let is_concerned = match op {
            Op::Store(_) => e.ty(stored).is_aggregate(),
            Op::Extract(_) => e.ty(whole).is_aggregate(),
            _ => ty.is_aggregate(),
        };
        (is_concerned && !inner[value.index()] && !e.names_a_result(value)).then(|| e.revisit(value))?
    });
    e.rule = None;
}

fn split(e: &mut Editor<'_>, node: Node<'_>) -> Option<Value> {
    let Node { op, ty, args, .. } = node;
    let members = match op {
        Op::Store(access) if e.ty(args[1]).is_aggregate() => {
            e.leaves(args[1]).into_iter().for_each(|(leaf, offset)| e.store(args[0], leaf, access.advanced(offset)));
            return Some(Value::NONE);
        }
        _ if !ty.is_aggregate() => return None,
        Op::Load(access) => {
            return Some(e.from_leaves(ty, 0, &mut |e, ty, at| e.load(ty, args[0], access.advanced(at))));
        }
        Op::Insert(index) => {
            let (base, inserted) = e.inserted(index, args);
            let mut members = e.members(base);
            inserted.into_iter().rev().for_each(|(index, member)| members[index as usize] = member);
            members
        }
        Op::Freeze => e.members(args[0]).into_iter().map(|member| e.unary(Op::Freeze, member)).collect(),
        Op::Select => {
            let pairs = e.members(args[1]).into_iter().zip(e.members(args[2]));
            pairs.map(|(if_true, if_false)| e.select(args[0], if_true, if_false)).collect()
        }
        _ => return None,
    };
    Some(e.emit(Op::Build, ty, &members))
}

impl Editor<'_> {
    /// The scalars and vectors in a value, each with its byte offset.
    pub fn leaves(&mut self, value: Value) -> Vec<(Value, u64)> {
        let mut leaves = Vec::with_capacity(self.types().scalars(self.ty(value)).min(64) as usize);
        self.gather_leaves(value, 0, &mut leaves);
        leaves
    }

    fn gather_leaves(&mut self, value: Value, start: u64, leaves: &mut Vec<(Value, u64)>) {
        let Inst { op, ty, .. } = self[value];
        if !ty.is_aggregate() {
            return leaves.push((value, start));
        }
        for (index, (ty, offset)) in self.types().members(ty).enumerate() {
            let member =
                if op == Op::Build { self.f.args(value)[index] } else { self.extract(value, index as u32, ty) };
            self.gather_leaves(member, start + offset, leaves);
        }
    }

    /// Builds a value at byte offset `start` from what `leaf` gives for each scalar's or vector's type and offset.
    pub fn from_leaves(&mut self, ty: Type, start: u64, leaf: &mut dyn FnMut(&mut Self, Type, u64) -> Value) -> Value {
        if !ty.is_aggregate() {
            return leaf(self, ty, start);
        }
        let members: Values = self.types().members(ty).map(|(ty, at)| self.from_leaves(ty, start + at, leaf)).collect();
        self.emit(Op::Build, ty, &members)
    }
}
