//! The optimiser's main sweep: constant propagation, algebra and value numbering in one.
//!
//! A branch whose way is known closes its other edges at once, so later phis see only the operands that can arrive, and
//! a chain of decisions is settled in one sweep. Below a branch its condition is known, and so are those that it implies.
//!
//! The rules here go beyond the folds: they may bring in operations that the input did not have.

mod compare;
mod constants;
mod float;
mod integer;
mod vectors;

use madcap_ir::*;

use crate::control_flow::{only_target, resolve_branches};
use crate::{Editor, Node, Values};

/// How many of the enclosing conditions are asked about another.
const WINDOW: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Exit {
    Unseen,
    Dead,
    Only(Block),
    Any,
}

struct Paths {
    exits: Vec<Exit>,
    /// Conditions with their outcomes, each with the block from which that holds.
    facts: Vec<(Block, Value, bool)>,
    /// For the current block, whether each predecessor can lead to it.
    is_open: Vec<bool>,
}

pub fn combine(e: &mut Editor<'_>) {
    let mut paths = Paths { exits: vec![Exit::Unseen; e.f.blocks.len()], facts: Vec::new(), is_open: Vec::new() };
    let mut entered = None;
    e.rule = Some(rewrite);
    e.sweep(|e, value| {
        let block = e.block();
        if entered.replace(block) != Some(block) {
            paths.enter(e, block);
        }
        if paths.exits[block.index()] == Exit::Dead {
            return None;
        }
        paths.visit(e, value)
    });
    e.rule = None;
    resolve_branches(e);
}

impl Paths {
    fn enter(&mut self, e: &Editor<'_>, block: Block) {
        let preds = &e.f[block].preds;
        self.is_open.clear();
        self.is_open.extend(preds.iter().map(|pred| match self.exits[pred.index()] {
            Exit::Dead => false,
            Exit::Only(target) => target == block,
            Exit::Unseen | Exit::Any => true,
        }));
        let mut entries =
            preds.iter().zip(&self.is_open).filter(|&(&pred, &open)| open && !e.dominators.dominates(block, pred));
        while self.facts.pop_if(|(home, ..)| !e.dominators.dominates(*home, block)).is_some() {}
        match (entries.next(), entries.next()) {
            (None, _) if block != Block::ENTRY => self.exits[block.index()] = Exit::Dead,
            (Some((&pred, _)), None) if self.exits[pred.index()] == Exit::Any => {
                if let Some((condition, holds)) = e.edge_condition(pred, block) {
                    self.assume(e, condition, holds, 2);
                }
            }
            _ => {}
        }
    }

    fn assume(&mut self, e: &Editor<'_>, condition: Value, holds: bool, depth: u32) {
        let Inst { op, args: [a, b, _], .. } = e[condition];
        self.facts.push((e.block(), condition, holds));
        if depth > 0 && op == if holds { Op::And } else { Op::Or } {
            self.assume(e, a, holds, depth - 1);
            self.assume(e, b, holds, depth - 1);
        }
    }

    #[inline]
    fn visit(&mut self, e: &mut Editor<'_>, value: Value) -> Option<Value> {
        let Inst { op, args, .. } = e[value];
        if matches!(op, Op::Branch | Op::Select | Op::And | Op::Or | Op::ZExt) {
            for (position, &arg) in args.iter().enumerate() {
                if e.ty(arg) == Type::I1
                    && let Some(outcome) =
                        self.facts.iter().rev().take(WINDOW).find_map(|&(_, fact, holds)| e.implied(fact, holds, arg))
                {
                    e.f[value].args[position] = e.bool(outcome);
                }
            }
        }
        match op {
            Op::Phi => self.phi(e, value),
            Op::Intrinsic(_) | Op::Call(_) => { e.machine }.refine(e, value).or_else(|| e.revisit(value)),
            _ if op.is_terminator() => {
                let block = e.block();
                if op == Op::Branch
                    && let Some(inverse) = e.inverse_of(e[value].args[0])
                {
                    e.f[value].args[0] = inverse;
                    e.f[block].succs.swap(0, 1);
                }
                self.exits[block.index()] = only_target(e, block, value).map_or(Exit::Any, Exit::Only);
                None
            }
            _ => e.revisit(value),
        }
    }

    fn phi(&self, e: &mut Editor<'_>, phi: Value) -> Option<Value> {
        let block = e.block();
        let arriving = e.f.args(phi).iter().zip(&e.f[block].preds).zip(&self.is_open);
        let arriving = arriving.filter_map(|((&arg, &pred), &open)| (open && arg != phi).then_some((arg, pred)));
        let mut defined = arriving.clone().filter(|&(arg, _)| e[arg].op != Op::Undef);
        let Some((first, _)) = defined.next() else { return Some(e.undef(e.ty(phi))) };
        if defined.all(|(arg, _)| arg == first) {
            // In a cycle with two entries, the sweep may not have reached the value yet.
            let is_seen = arriving.clone().any(|(arg, pred)| arg == first && self.exits[pred.index()] != Exit::Unseen);
            let is_always = arriving.clone().all(|(arg, _)| arg == first);
            if e[first].op.is_leaf() || is_seen && (is_always || e.dominators.dominates(e.home(first), block)) {
                return Some(first);
            }
        }
        if let Some(twin) = e.twin_phi(phi) {
            return Some(twin);
        }
        e.learn_phi(phi);
        None
    }
}

fn rewrite(e: &mut Editor<'_>, node: Node<'_>) -> Option<Value> {
    if e.depth > crate::fold::MAX_DEPTH {
        return None;
    }
    e.depth += 1;
    let rewritten = match node.op {
        Op::Load(access) => constants::load(e, node.ty, node.args[0], access),
        Op::ICmp(cond) => compare::compare(e, cond, node.args[0], node.args[1]),
        Op::Select => compare::select(e, node),
        Op::And | Op::Or if node.ty == Type::I1 => compare::logic(e, node).or_else(|| integer::arithmetic(e, node)),
        Op::Extract(_) | Op::ExtractAt | Op::InsertAt => vectors::lane(e, node),
        Op::IntToPtr => global_to_flat(e, node),
        Op::Trunc | Op::ZExt => integer::resize(e, node),
        op if op.shape() == Shape::Int(2) && node.ty.is_small_int() => integer::arithmetic(e, node),
        _ => float::rewrite(e, node),
    };
    e.depth -= 1;
    rewritten
}

/// A global address is its own flat one, which front ends use by storing one kind of pointer and loading the other.
fn global_to_flat(e: &mut Editor<'_>, node: Node<'_>) -> Option<Value> {
    let Inst { op: Op::PtrToInt, args: [pointer, ..], .. } = e[node.args[0]] else { return None };
    let is_match = (e.ty(pointer), node.ty) == (Type::pointer(crate::GLOBAL), Type::pointer(crate::FLAT));
    is_match.then(|| e.cast(Op::SpaceCast, pointer, node.ty))
}

impl Editor<'_> {
    /// What a value is the complement of.
    pub(crate) fn inverse_of(&self, value: Value) -> Option<Value> {
        let Inst { op, ty, args: [inverse, ones, _], .. } = self[value];
        (op == Op::Xor && self.bits_of(ones) == Some(ty.mask())).then_some(inverse)
    }

    /// One of the last few phis of the current block that is always equal to `phi`.
    fn twin_phi(&self, phi: Value) -> Option<Value> {
        let args = Values::from(self.f.args(phi));
        let moves_alike = |a: Value, b: Value, other: Value| {
            let (x, y) = (&self[a], &self[b]);
            x.op == Op::Add
                && (x.op, x.flags, x.args[0], x.args[1]) == (y.op, y.flags, phi, y.args[1])
                && y.args[0] == other
        };
        self.placed_phis().iter().rev().take(WINDOW).copied().find(|&other| {
            self.ty(other) == self.ty(phi)
                && args.iter().zip(self.f.args(other)).all(|(&a, &b)| a == b || moves_alike(a, b, other))
        })
    }
}
