//! Edits of the control-flow graph, outside a sweep. Each keeps phis in step with predecessors, and leaves it to the
//! caller to bring the dominator tree up to date.

use madcap_ir::*;
use rustc_hash::FxHashSet;

use crate::{Editor, Node, Values};

impl Editor<'_> {
    /// An instruction without flags that is in no block yet.
    pub fn make(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        self.create(Node { op, ty, flags: Flags::empty(), args })
    }

    /// Gives a block that has none its terminator. The successors are not told.
    pub fn end_with(&mut self, block: Block, op: Op, args: &[Value], succs: &[Block]) {
        let terminator = self.make(op, Type::VOID, args);
        self.f[block].insts.push(terminator);
        self.f[block].succs = succs.into();
    }

    /// Whether an edge goes back to this block from one that it dominates.
    pub fn is_header(&self, block: Block) -> bool {
        self.f[block].preds.iter().any(|&pred| self.dominators.dominates(block, pred))
    }

    /// What the phis of `to` take from its predecessor `from`.
    pub fn incoming(&self, from: Block, to: Block) -> Values {
        self.f.phis(to).iter().map(|&phi| self.operand_from(from, to, phi)).collect()
    }

    /// What a phi of `to` takes from its predecessor `from`.
    pub fn operand_from(&self, from: Block, to: Block, phi: Value) -> Value {
        let position = self.f[to].preds.iter().rposition(|&pred| pred == from);
        position.map_or(Value::NONE, |position| self.f.args(phi)[position])
    }

    /// Adds a predecessor, with an operand for each phi.
    pub fn add_pred(&mut self, block: Block, pred: Block, operands: &[Value]) {
        self.f[block].preds.push(pred);
        for (index, &operand) in operands.iter().enumerate() {
            let phi = self.f[block].insts[index];
            let mut args = Values::from(self.f.args(phi));
            args.push(operand);
            self.f.set_args(phi, &args);
            *self.uses_mut(operand) = self.uses(operand).saturating_add(1);
        }
    }

    pub fn drop_pred(&mut self, block: Block, dropped: Block) {
        self.f.retain_preds(block, |_, pred| pred != dropped);
    }

    /// Makes the edges from `from` to `old` go to `new`, which `from` has none to yet.
    pub fn redirect(&mut self, from: Block, old: Block, new: Block, operands: &[Value]) {
        self.drop_pred(old, from);
        self.f[from].succs.iter_mut().filter(|succ| **succ == old).for_each(|succ| *succ = new);
        self.add_pred(new, from, operands);
    }

    /// Drops all edges from `block` but that to `target`.
    pub fn jump_to(&mut self, block: Block, target: Block) {
        for succ in std::mem::replace(&mut self.f[block].succs, [target].as_slice().into()) {
            if succ != target {
                self.drop_pred(succ, block);
            }
        }
        let terminator = self.f.terminator(block);
        self.f[terminator].op = Op::Jump;
        self.f.set_args(terminator, &[]);
    }

    /// Leads the edges from `preds` to `target` through a new block, which becomes the target's last predecessor.
    pub fn funnel(&mut self, preds: &[Block], target: Block) -> Block {
        let (block, moved): (_, FxHashSet<_>) = (self.f.add_block(), preds.iter().copied().collect());
        let old_preds = std::mem::take(&mut self.f[target].preds);
        for phi in self.f.phis(target).to_vec() {
            let (inner, outer): (Vec<_>, Vec<_>) =
                self.f.args(phi).iter().zip(&old_preds).partition(|(_, pred)| moved.contains(pred));
            let [inner, mut outer] =
                [inner, outer].map(|side| side.into_iter().map(|(&arg, _)| arg).collect::<Values>());
            if inner.iter().all(|&arg| arg == inner[0]) {
                outer.push(inner[0]);
            } else {
                outer.push(self.make(Op::Phi, self.ty(phi), &inner));
                self.f[block].insts.extend(outer.last());
            }
            self.f.set_args(phi, &outer);
        }
        for pred in old_preds {
            if moved.contains(&pred) {
                self.f[pred].succs.iter_mut().filter(|succ| **succ == target).for_each(|succ| *succ = block);
            }
            self.f[if moved.contains(&pred) { block } else { target }].preds.push(pred);
        }
        self.f[target].preds.push(block);
        self.end_with(block, Op::Jump, &[], &[target]);
        block
    }

    /// Appends to `block` its only successor, which has no other predecessor. If that has phis, a sweep must follow.
    pub fn absorb(&mut self, block: Block, next: Block) {
        let phi_count = self.f.phis(next).len();
        let insts = std::mem::take(&mut self.f[next].insts);
        insts[..phi_count].iter().for_each(|&phi| self.replace(phi, self[phi].args[0]));
        self.f[block].insts.pop();
        self.f[block].insts.extend(&insts[phi_count..]);
        self.f.move_successors(next, block);
        self.f[next].preds.clear();
    }

    /// Puts instructions that are in no block just before a block's terminator.
    pub fn append(&mut self, block: Block, values: &[Value]) {
        let end = self.f[block].insts.len() - 1;
        self.f[block].insts.splice(end..end, values.iter().copied());
    }
}
