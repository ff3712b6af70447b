//! Copies of regions of a function, as threading, rotation and unrolling make them.
//!
//! While a pass makes copies and moves edges, a use of a value from outside its region means whichever version of it
//! ran last. [`Copies::finish`] then makes that explicit for all regions at once, so no pass needs closed loops.

use madcap_ir::*;

use crate::ssa::Variables;
use crate::{Editor, Node, Values};

#[derive(Clone, Copy, Default)]
struct Original {
    latest_copy: Value,
    /// The head of its region, once it has been copied.
    region: Option<Block>,
}

#[derive(Default)]
pub struct Copies {
    originals: Vec<Original>,
    /// By block: its latest copy, and the head of the region that it is in or is a copy from.
    blocks: Vec<Option<(Block, Block)>>,
    /// Each copy with its original.
    made: Vec<(Value, Value)>,
}

impl Copies {
    /// Copies blocks that are entered only through the first, and gives the copy of that, which has no predecessors.
    /// Edges back to the first block, like those out of the region, go where the original's do. Regions must be the
    /// same or disjoint.
    pub fn copy(&mut self, e: &mut Editor<'_>, region: &[Block]) -> Block {
        let (head, first_made) = (region[0], self.made.len());
        self.originals.resize(e.f.value_count(), Original::default());
        self.blocks.resize(e.f.blocks.len() + region.len(), None);
        for &block in region {
            let copy = e.f.add_block();
            (self.blocks[block.index()], self.blocks[copy.index()]) = (Some((copy, head)), Some((copy, head)));
            for index in 0..e.f[block].insts.len() {
                let value = e.f[block].insts[index];
                let Inst { op, ty, flags, .. } = e[value];
                let args = if op == Op::Phi && block == head { Values::new() } else { e.f.args(value).into() };
                e.origin = e.f.origin_of(value);
                let new = e.create(Node { op, ty, flags, args: &args });
                e.learn(new, e.known(value));
                e.f[copy].insts.push(new);
                self.originals[value.index()] = Original { latest_copy: new, region: Some(head) };
                self.made.push((new, value));
            }
        }
        for &(new, _) in &self.made[first_made..] {
            e.f.args_mut(new).iter_mut().for_each(|arg| *arg = self.value(head, *arg));
        }
        for &block in region {
            let copy = self.block(block);
            e.f[copy].unroll = e.f[block].unroll;
            if block != head {
                e.f[copy].preds = e.f[block].preds.iter().map(|&pred| self.block(pred)).collect();
            }
            for succ in e.f[block].succs.clone() {
                let is_inside = succ != head && self.region_of(succ) == Some(head);
                e.f[copy].succs.push(if is_inside { self.block(succ) } else { succ });
                if !is_inside && e.f[succ].preds.last() != Some(&copy) {
                    let operands: Values = e.incoming(block, succ).iter().map(|&arg| self.value(head, arg)).collect();
                    e.add_pred(succ, copy, &operands);
                }
            }
        }
        self.block(head)
    }

    /// Moves an edge from the head of a region to a copy of that.
    pub fn enter(e: &mut Editor<'_>, from: Block, head: Block, copy: Block) {
        let operands = e.incoming(from, head);
        e.redirect(from, head, copy, &operands);
    }

    /// The latest copy of a block.
    pub fn block(&self, block: Block) -> Block {
        self.blocks[block.index()].map_or(block, |(copy, _)| copy)
    }

    fn value(&self, head: Block, value: Value) -> Value {
        let original = self.originals.get(value.index()).filter(|original| original.region == Some(head));
        original.map_or(value, |original| original.latest_copy)
    }

    fn region_of(&self, block: Block) -> Option<Block> {
        self.blocks.get(block.index()).copied().flatten().map(|(_, head)| head)
    }

    /// Restores SSA form and the dominator tree. Gives whether there were any copies.
    pub fn finish(self, e: &mut Editor<'_>) -> bool {
        const UNTRACKED: u32 = u32::MAX;
        if self.made.is_empty() {
            return false;
        }
        e.control_flow_changed();
        // By block: the operands that are read from outside their regions there, in order. A phi reads at the end of a
        // predecessor.
        let mut reads = vec![Vec::<(Value, usize)>::new(); e.f.blocks.len()];
        let mut phi_reads = reads.clone();
        let (mut variable_of, mut variables) = (vec![UNTRACKED; e.f.value_count()], Vec::<(Type, Vec<Block>)>::new());
        for (block, data) in &e.f.blocks {
            for &user in &data.insts {
                for (position, &arg) in e.f.args(user).iter().enumerate() {
                    let Some(&Original { region: region @ Some(_), .. }) = self.originals.get(arg.index()) else {
                        continue;
                    };
                    let is_phi = e[user].op == Op::Phi;
                    let reader = if is_phi { data.preds[position] } else { block };
                    if self.region_of(reader) != region {
                        (if is_phi { &mut phi_reads } else { &mut reads })[reader.index()].push((user, position));
                        if variable_of[arg.index()] == UNTRACKED {
                            variable_of[arg.index()] = variables.len() as u32;
                            variables.push((e.ty(arg), Vec::new()));
                        }
                    }
                }
            }
        }
        if variables.is_empty() {
            return true;
        }
        self.made.iter().for_each(|&(copy, original)| variable_of[copy.index()] = variable_of[original.index()]);
        for (block, data) in &e.f.blocks {
            for value in data.insts.iter().filter(|value| variable_of[value.index()] != UNTRACKED) {
                variables[variable_of[value.index()] as usize].1.push(block);
            }
        }
        let mut current = Variables::new(e, variables.iter().map(|(ty, setters)| (*ty, &setters[..])));
        reads.iter_mut().for_each(|reads| reads.reverse());
        e.sweep(|e, value| {
            current.visit(e, value);
            let block = e.block().index();
            let ends_block = e[value].op.is_terminator();
            while let Some((user, position)) =
                (reads[block].pop_if(|(user, _)| *user == value)).or_else(|| phi_reads[block].pop_if(|_| ends_block))
            {
                let variable = variable_of[e.f.args(user)[position].index()];
                e.f.args_mut(user)[position] = current.get(e, variable as usize);
            }
            if variable_of[value.index()] != UNTRACKED {
                current.set(e, variable_of[value.index()] as usize, value);
            }
            None
        });
        true
    }
}
