//! Rewriting a function in sweeps.
//!
//! A sweep visits the blocks in dominance order and rebuilds each one's list. Operands are brought up to date through
//! a replacement table just before an instruction is visited, so no pass needs to find a value's users. Whatever a
//! pass emits is folded, lowered by the current [`Rule`] and value-numbered on the way in.

use std::mem::replace;
use std::ops::Index;

use madcap_ir::*;
use smallvec::SmallVec;

use crate::Machine;
use crate::analysis::Known;
use crate::numbering::Numbering;

pub type Values = SmallVec<[Value; 8]>;

/// An instruction that may not exist yet.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub op: Op,
    pub ty: Type,
    pub flags: Flags,
    pub args: &'a [Value],
}

/// Gives the value of a node in terms of other operations, or nothing if it can stay as it is.
pub type Rule = fn(&mut Editor<'_>, Node<'_>) -> Option<Value>;

#[derive(Clone, Copy, Default)]
struct Facts {
    replacement: Value,
    home: Block,
    uses: u32,
    /// For a load, the state of memory that it saw.
    epoch: u32,
    known: Known,
}

pub struct Editor<'m> {
    pub module: &'m Module,
    pub machine: &'m dyn Machine,
    pub f: Function,
    pub dominators: Dominators,
    /// Given to each new instruction.
    pub origin: Origin,
    pub(crate) rule: Option<Rule>,
    /// How many folds are in progress.
    pub(crate) depth: u32,
    facts: Vec<Facts>,

    block: Block,
    phis: Vec<Value>,
    body: Vec<Value>,

    /// Off outside a sweep, and once a sweep has made blocks that the dominator tree does not know.
    numbering: bool,
    available: Numbering,
    /// Changes at each write, and wherever paths join.
    epoch: u32,
    last_epoch: u32,
}

impl Index<Value> for Editor<'_> {
    type Output = Inst;

    #[inline]
    fn index(&self, value: Value) -> &Inst {
        &self.f[value]
    }
}

impl<'m> Editor<'m> {
    pub const MAX_VALUES: usize = 1 << 23;

    /// Takes a verified function, and drops its unreachable blocks.
    pub fn new(module: &'m Module, machine: &'m dyn Machine, f: Function) -> Self {
        let mut editor = Self {
            module,
            machine,
            origin: f.origin,
            facts: Vec::with_capacity(f.value_count() * 2),
            available: Numbering::new(&f),
            f,
            dominators: Dominators::default(),
            rule: None,
            depth: 0,
            block: Block::ENTRY,
            phis: Vec::new(),
            body: Vec::new(),
            numbering: false,
            epoch: 0,
            last_epoch: 0,
        };
        editor.cover_new_values();
        editor.control_flow_changed();
        editor
    }

    /// Whether the function has had too many values. Expansion then stops, and the pipeline must refuse it.
    #[inline]
    pub fn is_too_large(&self) -> bool {
        self.f.value_count() > Self::MAX_VALUES
    }

    #[inline]
    pub fn types(&self) -> &'m Types {
        &self.module.types
    }

    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        self.f[value].ty
    }

    /// The block that is being built.
    #[inline]
    pub fn block(&self) -> Block {
        self.block
    }

    /// The block in which the last sweep put a value.
    #[inline]
    pub fn home(&self, value: Value) -> Block {
        self.facts[value.index()].home
    }

    pub(crate) fn set_home(&mut self, value: Value, block: Block) {
        self.facts[value.index()].home = block;
    }

    /// Brings every value's home up to date without a sweep.
    pub(crate) fn find_homes(&mut self) {
        for (block, data) in &self.f.blocks {
            data.insts.iter().for_each(|value| self.facts[value.index()].home = block);
        }
    }

    /// The phis that the current block has so far.
    pub(crate) fn placed_phis(&self) -> &[Value] {
        &self.phis
    }

    /// What the next sweep will use for a value.
    pub(crate) fn resolved(&self, value: Value) -> Value {
        std::iter::successors(Some(value), |old| self.facts[old.index()].replacement.some()).last().unwrap_or(value)
    }

    /// Exact after dead code has been removed, and an estimate after that. Fit to decide only what is profitable.
    #[inline]
    pub fn uses(&self, value: Value) -> u32 {
        self.facts[value.index()].uses
    }

    #[inline]
    pub(crate) fn uses_mut(&mut self, value: Value) -> &mut u32 {
        &mut self.facts[value.index()].uses
    }

    pub(crate) fn set_uses(&mut self, counts: impl Iterator<Item = u32>) {
        self.facts.iter_mut().zip(counts).for_each(|(facts, count)| facts.uses = count);
    }

    /// The instruction behind `value`, if it is an `op` that nothing else uses.
    #[inline]
    pub fn only_use(&self, value: Value, op: Op) -> Option<Inst> {
        (self[value].op == op && self.uses(value) <= 1).then(|| self[value])
    }

    #[inline]
    pub fn known(&self, value: Value) -> Known {
        self.facts[value.index()].known
    }

    /// Adds to what is known of a value's bits.
    #[inline]
    pub fn learn(&mut self, value: Value, known: Known) {
        let old = &mut self.facts[value.index()].known;
        *old = old.union(known);
    }

    /// Whether any instruction passes `test`. Passes ask this to skip functions that do not concern them.
    #[inline]
    pub fn any(&self, mut test: impl FnMut(&Inst) -> bool) -> bool {
        self.f.blocks.values().any(|block| block.insts.iter().any(|&value| test(&self[value])))
    }

    /// Every instruction, each after those that dominate it.
    pub fn in_order(&self) -> impl DoubleEndedIterator<Item = Value> {
        self.dominators.preorder().iter().flat_map(|&block| self.f[block].insts.iter().copied())
    }

    #[inline]
    pub(crate) fn cover_new_values(&mut self) {
        while self.facts.len() < self.f.value_count() {
            let known = Known::of_leaf(self, Value::from_u32(self.facts.len() as u32));
            self.facts.push(Facts { known, ..Facts::default() });
        }
    }

    #[inline]
    pub fn leaf(&mut self, op: Op, ty: Type) -> Value {
        let value = self.f.leaf(op, ty);
        self.cover_new_values();
        value
    }

    /// Brings the dominator tree up to date, and drops the blocks that can no longer be reached.
    pub fn control_flow_changed(&mut self) {
        self.dominators = Dominators::of(&self.f);
        let Self { f, dominators, .. } = self;
        let dead: Vec<_> = f.blocks.keys().filter(|&b| !dominators.is_reachable(b) && !f[b].insts.is_empty()).collect();
        if dead.is_empty() {
            return;
        }
        dead.into_iter().for_each(|block| f[block] = BlockData::default());
        for &block in dominators.preorder() {
            f.retain_preds(block, |_, pred| dominators.is_reachable(pred));
        }
    }

    /// Visits every instruction. `visit` gives nothing to keep it, or the value that takes its place, which is
    /// [`Value::NONE`] for an instruction without a result. What it emits goes before the instruction.
    pub fn sweep(&mut self, mut visit: impl FnMut(&mut Self, Value) -> Option<Value>) {
        let block_count = self.f.blocks.len();
        let mut exit_epochs = vec![0; block_count];
        let mut insts = Vec::new();
        self.available.clear();
        self.numbering = true;
        for index in 0..self.dominators.preorder().len() {
            let block = self.dominators.preorder()[index];
            match self.f[block].preds[..] {
                [pred] if self.numbering => self.epoch = exit_epochs[pred.index()],
                _ => self.memory_changed(),
            }
            self.block = block;
            insts.clear();
            insts.append(&mut self.f[block].insts);
            self.body.reserve(insts.len());
            for &value in &insts {
                self.update_operands(value);
                self.origin = self.f.origin_of(value);
                match visit(self, value) {
                    None => self.place(value),
                    Some(new) => self.replace(value, new),
                }
            }
            self.close_block();
            exit_epochs[block.index()] = self.epoch;
        }
        self.numbering = false;
        for block in self.f.blocks.keys() {
            for index in 0..self.f.phis(block).len() {
                self.update_operands(self.f[block].insts[index]);
            }
        }
        if self.f.blocks.len() != block_count {
            self.control_flow_changed();
        }
    }

    /// A sweep that goes on past a fault, and gives the first.
    pub fn try_sweep(
        &mut self,
        mut visit: impl FnMut(&mut Self, Value) -> Result<Option<Value>, Fault>,
    ) -> Result<(), Fault> {
        let mut outcome = Ok(());
        self.sweep(|e, value| {
            visit(e, value).unwrap_or_else(|fault| {
                outcome = outcome.clone().and(Err(fault));
                None
            })
        });
        outcome
    }

    #[inline]
    pub(crate) fn update_operands(&mut self, value: Value) {
        let is_current = |arg: Value| self.facts[arg.index()].replacement == Value::NONE;
        if !self[value].padded_args().is_some_and(|[a, b, c]| is_current(a) & is_current(b) & is_current(c)) {
            self.follow_replacements(value);
        }
    }

    #[inline(never)]
    fn follow_replacements(&mut self, value: Value) {
        for arg in self.f.args_mut(value) {
            while let Some(new) = self.facts[arg.index()].replacement.some() {
                *arg = new;
            }
        }
    }

    /// Brings all operands up to date without a sweep.
    pub(crate) fn apply_replacements(&mut self) {
        for block in self.f.blocks.keys() {
            for index in 0..self.f[block].insts.len() {
                self.update_operands(self.f[block].insts[index]);
            }
        }
    }

    /// Makes the next sweep, or the rest of this one, use `new` for `old`, which must no longer be in a block.
    #[inline]
    pub fn replace(&mut self, old: Value, new: Value) {
        debug_assert!(old != new && self.ty(old) == self.ty(new), "{:?} cannot become {:?}", self[old], self[new]);
        self.facts[old.index()].replacement = new;
        *self.uses_mut(new) = self.uses(new).saturating_add(self.uses(old));
        for arg in self.f.args(old) {
            let uses = &mut self.facts[arg.index()].uses;
            *uses = uses.saturating_sub(1);
        }
    }

    #[inline]
    fn memory_changed(&mut self) {
        self.last_epoch += 1;
        self.epoch = self.last_epoch;
    }

    /// Appends an instruction to the current block.
    #[inline(always)]
    pub fn place(&mut self, value: Value) {
        let (facts, inst) = (&mut self.facts[value.index()], &self.f[value]);
        (facts.home, facts.epoch) = (self.block, self.epoch);
        if inst.op == Op::Phi {
            return self.phis.push(value);
        }
        if inst.effects().contains(Flags::WRITES) {
            self.memory_changed();
        }
        self.body.push(value);
    }

    fn close_block(&mut self) {
        let insts = &mut self.f[self.block].insts;
        insts.reserve(self.phis.len() + self.body.len());
        insts.append(&mut self.phis);
        insts.append(&mut self.body);
    }

    /// Makes an instruction that is in no block yet.
    #[inline]
    pub fn create(&mut self, Node { op, ty, flags, args }: Node<'_>) -> Value {
        let value = self.f.create(op, ty, flags, args, self.origin);
        self.facts.push(Facts::default());
        args.iter().for_each(|&arg| *self.uses_mut(arg) = self.uses(arg).saturating_add(1));
        value
    }

    /// The value of a node: folded, lowered or found among earlier instructions if it can be, else a new instruction.
    pub fn node(&mut self, node: Node<'_>) -> Value {
        match self.canonical_order(node) {
            Some((op, args)) => self.node(Node { op, args: &args, ..node }),
            None => self.rewrite(node).unwrap_or_else(|| self.verbatim(node)),
        }
    }

    #[inline]
    fn rewrite(&mut self, node: Node<'_>) -> Option<Value> {
        self.fold(node).or_else(|| self.rule.filter(|_| !self.is_too_large())?(self, node))
    }

    /// Like [`Self::node`], without folding or lowering.
    pub fn verbatim(&mut self, node: Node<'_>) -> Value {
        self.number(node, |e| {
            let value = e.create(node);
            e.place(value);
            value
        })
    }

    /// Treats the instruction that a sweep is visiting as if it had just been emitted.
    #[inline]
    pub fn revisit(&mut self, value: Value) -> Option<Value> {
        let Inst { op, ty, flags, args, .. } = self[value];
        let count = self.f.args(value).len();
        if op == Op::Phi {
            return self.fold_phi(value);
        }
        let pooled: Values;
        let args = if count <= args.len() {
            &args[..count]
        } else {
            pooled = self.f.args(value).into();
            &pooled
        };
        let node = Node { op, ty, flags, args };
        if let Some((op, args)) = self.canonical_order(node) {
            return Some(self.node(Node { op, args: &args, ..node }));
        }
        if let Some(new) = self.rewrite(node) {
            return Some(new);
        }
        Some(self.number(node, |_| value)).filter(|&found| found != value)
    }

    /// Whether an instruction only names one of the results of a target's instruction, so that no rule can change it.
    #[inline]
    pub fn names_a_result(&self, value: Value) -> bool {
        let inst = &self[value];
        matches!(inst.op, Op::Extract(_))
            && matches!(self[inst.args[0]], Inst { op: Op::Asm(_) | Op::Intrinsic(_), ty, .. } if ty.is_compound())
    }

    /// An earlier instruction of this sweep that computes `op` of `args`.
    pub fn existing(&mut self, op: Op, ty: Type, args: &[Value]) -> Option<Value> {
        let node = Node { op, ty, flags: Flags::empty(), args };
        self.numbering.then(|| self.available.find(&self.f, node).0)?.filter(|&earlier| self.reuse(earlier, node))
    }

    #[inline]
    fn is_numbered(&self, node: Node<'_>) -> bool {
        self.numbering
            && node.ty != Type::VOID
            && !(node.flags | node.op.effects()).contains(Flags::WRITES)
            && !matches!(node.op, Op::Alloca(..) | Op::Phi)
    }

    /// An earlier instruction that can stand for `node`, or else the one that `make` gives.
    #[inline(always)]
    fn number(&mut self, node: Node<'_>, make: impl FnOnce(&mut Self) -> Value) -> Value {
        let found = self.is_numbered(node).then(|| self.available.find(&self.f, node));
        if let Some((Some(earlier), _)) = found
            && self.reuse(earlier, node)
        {
            return earlier;
        }
        let value = make(self);
        self.infer(value);
        if let Some(found) = found {
            self.available.keep(&self.f, found, value);
        }
        value
    }

    /// Whether an instruction like `node` has the same value here. If so, it keeps only the flags that both have.
    fn reuse(&mut self, earlier: Value, node: Node<'_>) -> bool {
        let (facts, effects) = (&self.facts[earlier.index()], self[earlier].effects());
        let is_available = self.dominators.dominates(facts.home, self.block)
            && (!effects.contains(Flags::READS) || facts.epoch == self.epoch)
            && (!effects.contains(Flags::CONVERGENT) || facts.home == self.block);
        if is_available {
            self.f[earlier].flags &= node.flags;
            self.infer(earlier);
        }
        is_available
    }

    /// Outside a sweep, emits into a block just before its terminator.
    pub fn at_end_of<T>(&mut self, block: Block, emit: impl FnOnce(&mut Self) -> T) -> T {
        let terminator = self.f[block].insts.pop().unwrap_or_default();
        (self.block, self.origin) = (block, self.f.origin_of(terminator));
        let result = emit(self);
        self.place(terminator);
        self.close_block();
        result
    }

    /// Outside a sweep, emits phis, and instructions to go just after the phis.
    pub fn at_start_of<T>(&mut self, block: Block, emit: impl FnOnce(&mut Self) -> T) -> T {
        let phi_count = self.f.phis(block).len();
        let rest = self.f[block].insts.split_off(phi_count);
        self.block = block;
        let result = emit(self);
        self.close_block();
        self.f[block].insts.extend(rest);
        result
    }

    /// Inside a sweep, a block for the rest of the current one, which takes over its outgoing edges.
    pub fn continuation(&mut self) -> Block {
        let rest = self.f.add_block();
        self.f.move_successors(self.block, rest);
        rest
    }

    /// Ends the current block, which must have no outgoing edges, and goes on in `next`.
    pub fn end_block(&mut self, op: Op, args: &[Value], succs: &[Block], next: Block) {
        self.numbering = false;
        self.verbatim(Node { op, ty: Type::VOID, flags: Flags::empty(), args });
        self.close_block();
        let block = replace(&mut self.block, next);
        debug_assert!(self.f[block].succs.is_empty());
        self.f[block].succs = succs.into();
        for &succ in succs {
            if self.f[succ].preds.last() != Some(&block) {
                self.f[succ].preds.push(block);
            }
        }
    }
}
