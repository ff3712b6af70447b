//! Branches, lane masks and phis.
//!
//! Each block of the shared IR is two machine blocks. The first sets the active lanes and skips ahead if there are
//! none, and the second has the rest.

use madcap_amd_isa::{Operand, Slot};

use super::builder::run_of;
use super::*;
use crate::code::Note;
use crate::flow::Entry;
use crate::mir::{Instr, MachineBlock};

const MOVE: [I; 2] = [I::S_MOV_B32, I::S_MOV_B64];
pub const AND: [I; 2] = [I::S_AND_B32, I::S_AND_B64];
pub const OR: [I; 2] = [I::S_OR_B32, I::S_OR_B64];
pub const AND_NOT: [I; 2] = [I::S_AND_NOT1_B32, I::S_AND_NOT1_B64];

/// The lanes that take an edge: those that are active and, if there is a condition, for which it has a value.
type Share = Option<(Words, bool)>;

fn head(position: Position) -> u32 {
    2 * position
}

fn body(position: Position) -> u32 {
    2 * position + 1
}

impl Selector<'_> {
    pub(super) fn create_blocks(&mut self) {
        let (layout, blocks) = (self.layout, &mut self.out.mir.blocks);
        for (place, position) in layout.places.iter().zip(0..) {
            let empty = MachineBlock { loop_depth: place.loop_depth, ..MachineBlock::default() };
            let logical_preds = self.e.f[place.block].preds.iter().map(|&pred| body(layout.position(pred))).collect();
            let reached_from = (place.is_complete && !layout.is_header(position)).then(|| body(place.parent));
            blocks.push(MachineBlock { logical_preds, reached_from, ..empty.clone() });
            blocks.push(MachineBlock {
                code: Vec::with_capacity(2 * self.e.f[place.block].insts.len()),
                logical_preds: smallvec![head(position)],
                linear_preds: smallvec![head(position)],
                ..empty
            });
        }
        for (step, position) in self.steps.iter().zip(0..) {
            step.skip.iter().for_each(|&skip| blocks[head(skip) as usize].linear_preds.push(head(position)));
            step.next.iter().for_each(|&next| blocks[head(next) as usize].linear_preds.push(body(position)));
        }
    }

    pub(super) fn exec(&self) -> Operand {
        Operand::EXEC.sized(self.target.mask_dwords())
    }

    pub(super) fn enter_block(&mut self, position: Position) {
        let (place, step) = (self.layout.at(position), &self.steps[position as usize]);
        (self.position, self.block) = (position, head(position) as usize);
        self.made.clear();
        if place.loop_depth == 1 && self.layout.is_header(position) {
            let mut inside = (position..place.end).flat_map(|inside| &self.e.f[self.layout.at(inside).block].insts);
            self.is_memory_dirty |= inside.any(|&value| self.may_write_global_memory(value));
        }
        let only_ends =
            self.cx.is_kernel() && self.e.f[place.block].insts.len() == 1 && self.e.f[place.block].succs.is_empty();
        if matches!(step.entry, Entry::Restored | Entry::Gathered) && !only_ends {
            let mut instr = self.start(self.for_masks(MOVE));
            self.bind(&mut instr, Slot::SRC0, self.masks[position as usize], self.dwords(Type::I1));
            self.write_exec(instr);
        }
        if let Some(skip) = step.skip {
            self.branch(I::S_CBRANCH_EXECZ, skip);
        }
        self.block += 1;
    }

    fn write_exec(&mut self, mut instr: Instr) {
        (instr.inst[Slot::DST], instr.traits) = (self.exec(), Traits::BARRIER);
        self.push(instr);
    }

    fn branch(&mut self, op: I, target: Position) {
        self.control(op, 0);
        self.last().note = Note::Branch(head(target));
    }

    /// An instruction that gives the lanes of a share, with no destination yet.
    pub(super) fn lanes_of(&mut self, share: &Share) -> Instr {
        let mut instr = match share {
            None => self.start(self.for_masks(MOVE)),
            Some((condition, holds)) => {
                let op = self.for_masks(if *holds { AND } else { AND_NOT });
                self.with_sources(op, &mut [Word::Undef.into(), condition.clone().into()])
            }
        };
        instr.inst[Slot::SRC0] = self.exec();
        instr
    }

    /// Adds lanes to those that will run a block.
    fn send(&mut self, target: Position, share: &Share) {
        let (mask, len) = (self.masks[target as usize], self.dwords(Type::I1));
        let mut instr = self.lanes_of(share);
        if mask == 0 {
            self.masks[target as usize] = self.fresh(Bank::Scalar, len);
        } else {
            let lanes = if share.is_some() { self.complete(instr)[0].clone() } else { smallvec![Word::Undef] };
            instr = self.with_sources(self.for_masks(OR), &mut [lanes.into(), run_of(mask, len).into()]);
            if share.is_none() {
                instr.inst[Slot::SRC0] = self.exec();
            }
        }
        self.bind(&mut instr, Slot::DST, self.masks[target as usize], len);
        self.push(instr);
    }

    pub(super) fn leave_block(&mut self, terminator: Value) {
        let (e, layout, steps, position) = (self.e, self.layout, self.steps, self.position);
        let (place, step) = (layout.at(position), &steps[position as usize]);
        e.f[place.block]
            .succs
            .iter()
            .zip(place.edges)
            .for_each(|(&succ, index)| self.fill_inboxes(succ, index as usize));
        if step.next.is_empty() {
            return self.exit();
        }
        let condition = (e[terminator].op == Op::Branch).then(|| e[terminator].args[0]);
        let needs_mask =
            place.succs.iter().any(|&succ| matches!(steps[succ as usize].entry, Entry::Gathered | Entry::Preset));
        let mask = condition.filter(|_| needs_mask).map(|condition| self.words(condition));
        let share = |index: usize| mask.clone().map(|mask| (mask, index == 0));
        for (index, &succ) in
            place.succs.iter().enumerate().filter(|&(_, &succ)| steps[succ as usize].entry == Entry::Gathered)
        {
            self.send(succ, &share(index));
        }
        let children = std::iter::successors(Some(position + 1), |&child| {
            layout.places.get(child as usize).map(|place| place.end)
        });
        for child in children.take_while(|&child| child < place.end) {
            match steps[child as usize].entry {
                Entry::Restored => self.send(child, &None),
                Entry::Gathered if self.masks[child as usize] == 0 => {
                    let nothing: Words = smallvec![Word::Const(0); self.dwords(Type::I1)];
                    let Word::Reg(mask) = self.valu(self.for_masks(MOVE), [nothing.into()])[0] else { continue };
                    self.masks[child as usize] = mask;
                }
                _ => {}
            }
        }
        if let Some(index) = place.succs.iter().position(|&succ| steps[succ as usize].entry == Entry::Preset) {
            let instr = self.lanes_of(&share(index));
            self.write_exec(instr);
        }
        if let (Some(condition), &[if_true, if_false]) = (condition, &step.next[..])
            && if_true != if_false
        {
            // Only now is it known that a loop over the distinct values of a uniform operand has one round.
            if let Word::Const(bits) = self.word(condition) {
                return self.branch(I::S_BRANCH, if bits == 0 { if_false } else { if_true });
            }
            self.set_scc(condition);
            self.branch(I::S_CBRANCH_SCC1, if_true);
            self.mark(Traits::GLUED);
        }
        self.branch(I::S_BRANCH, step.next[step.next.len() - 1]);
    }

    /// Sets SCC to a uniform condition, for the instruction that comes next.
    pub(super) fn set_scc(&mut self, condition: Value) {
        let is_local = self.homes[condition.index()] == self.position;
        if !(is_local
            && matches!(self.peek(condition), Some(Inst { op: Op::ICmp(cond), args: [a, b, _], .. }) if self.scalar_compare(cond, a, b)))
        {
            let share = Some((self.words(condition), true));
            let instr = self.lanes_of(&share);
            self.complete(instr);
        }
    }

    /// A uniform value that vector instructions work on is better kept in a vector register.
    fn bank_of_phi(&self, phi: Value) -> Bank {
        let (e, ty) = (self.e, self.e.ty(phi));
        let is_accumulated = |&arg: &Value| {
            let producer = matches!(e[arg].op, Op::Extract(_)).then(|| self.cx.intrinsic(&e[e[arg].args[0]])?.op());
            producer.flatten().is_some_and(|op| self.matrix_bank(op) == Bank::Accumulator)
        };
        match () {
            () if e.f.args(phi).iter().any(is_accumulated) => Bank::Accumulator,
            () if self.divergence.is_divergent(phi) || ty.is_float() || ty.is_vector() => Bank::Vector,
            () => Bank::Scalar,
        }
    }

    /// A divergent `i1` is passed as a number in each lane, so that no lane's copy disturbs another's.
    fn inbox(&mut self, phi: Value) -> (Reg, usize) {
        let inbox = self.inboxes.get(&phi).copied().unwrap_or_else(|| {
            let (bank, ty) = (self.bank_of_phi(phi), self.e.ty(phi));
            self.fresh(bank, if ty == Type::I1 && bank == Bank::Vector { 1 } else { self.dwords(ty) })
        });
        self.inboxes.insert(phi, inbox);
        (inbox, self.out.mir.group(inbox).len.into())
    }

    /// The block is the predecessor of `succ` with this index.
    fn fill_inboxes(&mut self, succ: Block, index: usize) {
        let e = self.e;
        for &phi in e.f.phis(succ) {
            let (inbox, mut words) = (self.inbox(phi).0, self.words(e.f.args(phi)[index]));
            if e.ty(phi) == Type::I1 && self.out.mir.bank(inbox) == Bank::Vector {
                words = smallvec![if let Word::Reg(_) = words[0] {
                    self.pick(Word::Const(1), Word::Const(0), &words)
                } else {
                    words[0]
                }];
            }
            self.assign_all(inbox, &words);
        }
    }

    pub(super) fn phi(&mut self, phi: Value) -> Words {
        let (inbox, len) = self.inbox(phi);
        let bank = self.out.mir.bank(inbox);
        if self.e.ty(phi) == Type::I1 && bank == Bank::Vector {
            return self.valu(I::V_CMP_NE_U32, [0.into(), Word::Reg(inbox).into()]);
        }
        run_of(self.copy(&run_of(inbox, len), bank), len)
    }

    pub(super) fn choose(&mut self, value: Value) -> Words {
        let [condition, if_true, if_false] = self.e[value].args;
        let (a, b) = (self.words(if_true), self.words(if_false));
        if self.divergence.is_divergent(condition) || !self.is_scalar(&a) || !self.is_scalar(&b) {
            let mask = self.words(condition);
            if self.e.ty(value) == Type::F32 {
                let sources = [self.float_source(if_false), self.float_source(if_true), mask.into()];
                return self.valu(I::V_CNDMASK_B32, sources);
            }
            return a.iter().zip(&b).map(|(&a, &b)| if a == b { a } else { self.pick(a, b, &mask) }).collect();
        }
        self.scalar_choice(condition, &a, &b)
    }

    pub(super) fn scalar_choice(&mut self, condition: Value, if_true: &[Word], if_false: &[Word]) -> Words {
        let selects: SmallVec<[_; 2]> = if_true
            .iter()
            .zip(if_false)
            .map(|(&a, &b)| self.with_sources(I::S_CSELECT_B32, &mut [a.into(), b.into()]))
            .collect();
        self.set_scc(condition);
        selects.into_iter().map(|instr| self.complete(Instr { traits: Traits::GLUED, ..instr })[0][0]).collect()
    }
}
