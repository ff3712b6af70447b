//! Turns variables that are set in several places into SSA values (Cytron et al., 1991).
//!
//! Phis go at the iterated dominance frontier of the blocks that set a variable. A sweep then keeps each variable's
//! current value, and fills in the phis as it leaves their predecessors.

use madcap_ir::*;

use crate::{Editor, Values};

pub struct Variables {
    types: Vec<Type>,
    /// For each block, its new phis with their variables.
    phis: Vec<Vec<(usize, Value)>>,
    /// For each block, its successors that have new phis, with its position among their predecessors.
    edges: Vec<Vec<(Block, usize)>>,
    values: Vec<Value>,
    /// What each assignment overwrote, and its block.
    undo: Vec<(Block, usize, Value)>,
    block: Option<Block>,
}

impl Variables {
    /// Takes each variable's type, and the blocks from which a value of it may reach another block.
    pub fn new<'a>(e: &mut Editor<'_>, variables: impl Iterator<Item = (Type, &'a [Block])>) -> Self {
        let frontiers = dominance_frontiers(e);
        let (mut types, mut pending) = (Vec::new(), Vec::new());
        let mut phis = vec![Vec::<(usize, Value)>::new(); e.f.blocks.len()];
        for (index, (ty, setters)) in variables.enumerate() {
            types.push(ty);
            pending.extend_from_slice(setters);
            while let Some(block) = pending.pop() {
                for &join in &frontiers[Block::index(block)] {
                    if phis[join.index()].last().is_none_or(|&(last, _)| last != index) {
                        let args = Values::from_elem(e.undef(ty), e.f[join].preds.len());
                        phis[join.index()].push((index, e.make(Op::Phi, ty, &args)));
                        pending.push(join);
                    }
                }
            }
        }
        let mut edges = vec![Vec::new(); phis.len()];
        for (block, data) in e.f.blocks.iter().filter(|(block, _)| !phis[block.index()].is_empty()) {
            data.preds.iter().enumerate().for_each(|(position, pred)| edges[pred.index()].push((block, position)));
        }
        Self { values: vec![Value::NONE; types.len()], types, phis, edges, undo: Vec::new(), block: None }
    }

    /// To be called first for each instruction of the sweep.
    #[inline]
    pub fn visit(&mut self, e: &mut Editor<'_>, value: Value) {
        if self.block != Some(e.block()) {
            self.enter(e, e.block());
        }
        if e[value].op.is_terminator() {
            self.leave(e, e.block());
        }
    }

    #[inline(never)]
    fn enter(&mut self, e: &mut Editor<'_>, block: Block) {
        self.block = Some(block);
        while let Some((_, variable, old)) = self.undo.pop_if(|(home, ..)| !e.dominators.dominates(*home, block)) {
            self.values[variable] = old;
        }
        for index in 0..self.phis[block.index()].len() {
            let (variable, phi) = self.phis[block.index()][index];
            e.place(phi);
            self.set(e, variable, phi);
        }
    }

    #[inline(never)]
    fn leave(&self, e: &mut Editor<'_>, block: Block) {
        for &(succ, position) in &self.edges[block.index()] {
            for &(variable, phi) in &self.phis[succ.index()] {
                e.f.args_mut(phi)[position] = self.get(e, variable);
            }
        }
    }

    pub fn set(&mut self, e: &Editor<'_>, variable: usize, value: Value) {
        self.undo.push((e.block(), variable, std::mem::replace(&mut self.values[variable], value)));
    }

    pub fn get(&self, e: &mut Editor<'_>, variable: usize) -> Value {
        self.values[variable].some().unwrap_or_else(|| e.undef(self.types[variable]))
    }
}

fn dominance_frontiers(e: &Editor<'_>) -> Vec<Vec<Block>> {
    let mut frontiers = vec![Vec::new(); e.f.blocks.len()];
    for &join in e.dominators.preorder() {
        for &pred in &e.f[join].preds {
            let mut runner = pred;
            while runner != e.dominators.parent(join) && frontiers[runner.index()].last() != Some(&join) {
                frontiers[runner.index()].push(join);
                runner = e.dominators.parent(runner);
            }
        }
    }
    frontiers
}
