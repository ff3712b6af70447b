//! Function bodies: an arena of instructions, and blocks that list them.
//!
//! An instruction is its own result. Taking it off its block's list deletes it; the arena never shrinks.

use std::hash::BuildHasher;
use std::ops::{Index, IndexMut};

use cranelift_entity::{PrimaryMap, entity_impl};
use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use crate::{Flags, LineId, Op, Symbol, Type};

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(u32);
entity_impl!(Value, "%");

impl Value {
    /// An `undef` of type `void`, which fills unused operand slots and table entries.
    pub const NONE: Self = Self(0);

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }

    #[inline]
    pub fn some(self) -> Option<Self> {
        (self != Self::NONE).then_some(self)
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Block(u32);
entity_impl!(Block, "block");

impl Block {
    pub const ENTRY: Self = Self(0);

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Where an instruction came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// The byte offset in the input, for errors.
    pub offset: u32,
    /// The line in the user's program, for line tables.
    pub line: LineId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Inst {
    pub op: Op,
    pub ty: Type,
    pub flags: Flags,
    /// How many of `args` are in use, or `POOLED`.
    count: u16,
    /// The operands, where there are at most three, padded with [`Value::NONE`]. An operation that can have more is
    /// read through [`Function::args`].
    pub args: [Value; 3],
}

/// Marks an instruction whose `args` hold the start and length of its operands in the pool.
const POOLED: u16 = u16::MAX;

const _: () = assert!(size_of::<Inst>() == 32);

impl Inst {
    #[inline]
    pub fn effects(&self) -> Flags {
        self.flags & Flags::EFFECTS | self.op.effects()
    }

    /// Whether it adds its two operands, as an `or` does that has no bits in common.
    #[inline]
    pub fn is_sum(&self) -> bool {
        matches!(self.op, Op::Add | Op::PtrAdd) || self.op == Op::Or && self.flags.contains(Flags::DISJOINT)
    }

    /// Whether it must run even if its result is unused.
    #[inline]
    pub fn is_required(&self) -> bool {
        self.effects().contains(Flags::WRITES) || self.op.is_terminator()
    }

    /// The operands with their padding, unless there are too many. A loop over these has no exit to mispredict.
    #[inline]
    pub fn padded_args(&self) -> Option<[Value; 3]> {
        (self.count != POOLED).then_some(self.args)
    }

    #[inline]
    fn pooled(&self) -> Option<std::ops::Range<usize>> {
        (self.count == POOLED).then(|| self.args[0].index()..self.args[0].index() + self.args[1].index())
    }
}

#[derive(Clone, Debug, Default)]
pub struct BlockData {
    /// Phis first, and one terminator last. Empty once the block has been removed.
    pub insts: Vec<Value>,
    /// Each predecessor once, however many edges it has to here.
    pub preds: SmallVec<[Block; 4]>,
    /// In the order that the terminator gives them meaning.
    pub succs: SmallVec<[Block; 4]>,
    /// What is asked for the loop that this block's back edge closes.
    pub unroll: Unroll,
}

/// In order of precedence, where a loop has several.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unroll {
    #[default]
    Unstated,
    /// Not with a remainder loop.
    NotAtRunTime,
    /// `#pragma unroll`
    Wanted,
    /// `#pragma unroll N`
    Times(u16),
    Never,
}

#[derive(Clone, Debug)]
pub struct Function {
    pub symbol: Symbol,
    pub origin: Origin,
    pub params: Vec<Value>,
    pub blocks: PrimaryMap<Block, BlockData>,
    insts: Vec<Inst>,
    origins: Vec<Origin>,
    operands: Vec<Value>,
    masks: Vec<u32>,
    leaves: HashTable<Value>,
}

impl Function {
    /// A lane of a shuffle that is `undef`.
    pub const UNDEF_LANE: u32 = u32::MAX;

    pub fn new(symbol: Symbol, origin: Origin, expected_values: usize) -> Self {
        let mut function = Self {
            symbol,
            origin,
            params: Vec::new(),
            blocks: PrimaryMap::new(),
            insts: Vec::with_capacity(expected_values),
            origins: Vec::with_capacity(expected_values),
            operands: Vec::new(),
            masks: Vec::new(),
            leaves: HashTable::with_capacity(expected_values / 16),
        };
        function.undef(Type::VOID);
        function
    }

    /// The size of a table indexed by [`Value::index`].
    #[inline]
    pub fn value_count(&self) -> usize {
        self.insts.len()
    }

    /// All that have been made so far, leaves and deleted instructions among them.
    #[inline]
    pub fn values(&self) -> impl Iterator<Item = Value> + Clone + use<> {
        (0..self.insts.len() as u32).map(Value)
    }

    /// Whether it has stack slots of a fixed size.
    pub fn has_slots(&self) -> bool {
        self[Block::ENTRY].insts.iter().any(|&value| matches!(self[value].op, Op::Alloca(..)))
    }

    /// Whether control never gets to a block, since it holds only `unreachable`.
    pub fn is_dead_end(&self, block: Block) -> bool {
        matches!(self[block].insts[..], [only] if self[only].op == Op::Unreachable)
    }

    /// Makes an instruction that is not yet in any block.
    #[inline]
    pub fn create(&mut self, op: Op, ty: Type, flags: Flags, args: &[Value], origin: Origin) -> Value {
        let (count, args) = self.pack(args);
        self.insts.push(Inst { op, ty, flags, count, args });
        self.origins.push(origin);
        Value(self.insts.len() as u32 - 1)
    }

    #[inline]
    fn pack(&mut self, args: &[Value]) -> (u16, [Value; 3]) {
        const NONE: Value = Value::NONE;
        match *args {
            [] => (0, [NONE; 3]),
            [a] => (1, [a, NONE, NONE]),
            [a, b] => (2, [a, b, NONE]),
            [a, b, c] => (3, [a, b, c]),
            _ => {
                let start = self.operands.len();
                self.operands.extend_from_slice(args);
                (POOLED, [Value(start as u32), Value(args.len() as u32), NONE])
            }
        }
    }

    #[inline]
    pub fn args(&self, value: Value) -> &[Value] {
        let inst = &self[value];
        inst.pooled().map_or_else(|| &inst.args[..inst.count.into()], |range| &self.operands[range])
    }

    #[inline]
    pub fn args_mut(&mut self, value: Value) -> &mut [Value] {
        let inst = &mut self.insts[value.index()];
        match inst.pooled() {
            Some(range) => &mut self.operands[range],
            None => &mut inst.args[..inst.count.into()],
        }
    }

    pub fn set_args(&mut self, value: Value, args: &[Value]) {
        match self[value].pooled() {
            Some(range) if (4..=range.len()).contains(&args.len()) => {
                self.operands[range][..args.len()].copy_from_slice(args);
                self[value].args[1] = Value(args.len() as u32);
            }
            _ => (self[value].count, self[value].args) = self.pack(args),
        }
    }

    #[inline]
    pub fn origin_of(&self, value: Value) -> Origin {
        self.origins[value.index()]
    }

    /// Gives a source line to the values that have these indices.
    pub fn set_lines(&mut self, values: std::ops::Range<usize>, line: LineId) {
        self.origins[values].iter_mut().for_each(|origin| origin.line = line);
    }

    /// Moves the body to another module, by changing the handles in every value and origin.
    pub fn transplant<E>(&mut self, mut change: impl FnMut(&mut Inst, &mut Origin) -> Result<(), E>) -> Result<(), E> {
        self.insts.iter_mut().zip(&mut self.origins).try_for_each(|(inst, origin)| change(inst, origin))?;
        std::mem::take(&mut self.leaves).into_iter().for_each(|leaf| self.index_leaf(leaf));
        Ok(())
    }

    /// The one value for a leaf operation of a type.
    #[inline]
    pub fn leaf(&mut self, op: Op, ty: Type) -> Value {
        let is_same = |&leaf: &Value| self[leaf].ty == ty && self[leaf].op == op;
        self.leaves.find(FxBuildHasher.hash_one((op, ty)), is_same).copied().unwrap_or_else(|| self.new_leaf(op, ty))
    }

    #[inline(never)]
    fn new_leaf(&mut self, op: Op, ty: Type) -> Value {
        let leaf = self.create(op, ty, Flags::empty(), &[], self.origin);
        self.index_leaf(leaf);
        leaf
    }

    fn index_leaf(&mut self, leaf: Value) {
        let hash = |leaf: &Value| FxBuildHasher.hash_one((self.insts[leaf.index()].op, self.insts[leaf.index()].ty));
        self.leaves.insert_unique(hash(&leaf), leaf, hash);
    }

    /// A constant, cut to the width of an integer or float type. A pointer's bits must already fit.
    #[inline]
    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.leaf(Op::constant(if ty.is_pointer() { bits } else { bits & ty.mask() }), ty)
    }

    pub fn undef(&mut self, ty: Type) -> Value {
        self.leaf(Op::Undef, ty)
    }

    /// The bits of a constant of any type.
    #[inline]
    pub fn const_bits(&self, value: Value) -> Option<u64> {
        match self[value].op {
            Op::Const(bits) => Some(bits.get()),
            _ => None,
        }
    }

    /// The bits of an integer constant of at most 64 bits, read as signed.
    #[inline]
    pub fn const_signed(&self, value: Value) -> Option<i64> {
        let ty = self[value].ty;
        self.const_bits(value).filter(|_| ty.is_small_int()).map(|bits| ty.signed(bits))
    }

    /// The operation that picks these lanes. Those of the second operand count on from the first's.
    pub fn shuffle(&mut self, lanes: &[u32]) -> Op {
        self.masks.extend_from_slice(lanes);
        Op::Shuffle((self.masks.len() - lanes.len()) as u32)
    }

    pub fn shuffle_mask(&self, shuffle: Value) -> &[u32] {
        self.mask(self[shuffle].op, self[shuffle].ty)
    }

    /// Whether a vector is made by repeating one lane.
    pub fn is_splat(&self, value: Value) -> bool {
        let (Inst { op, ty, .. }, args) = (self[value], self.args(value));
        ty.is_vector()
            && match op {
                Op::Shuffle(_) => self.shuffle_mask(value).windows(2).all(|pair| pair[0] == pair[1]),
                Op::Build => args.len() == ty.lanes() as usize && args.iter().all(|&lane| lane == args[0]),
                _ => matches!(op, Op::Const(_)),
            }
    }

    /// The lanes that an [`Op::Shuffle`] with this result type picks.
    pub fn mask(&self, op: Op, ty: Type) -> &[u32] {
        match op {
            Op::Shuffle(start) => &self.masks[start as usize..][..ty.lanes() as usize],
            _ => &[],
        }
    }

    pub fn add_block(&mut self) -> Block {
        self.blocks.push(BlockData::default())
    }

    #[inline]
    pub fn terminator(&self, block: Block) -> Value {
        self[block].insts.last().copied().unwrap_or_default()
    }

    #[inline]
    pub fn phis(&self, block: Block) -> &[Value] {
        let insts = &self[block].insts;
        &insts[..insts.iter().take_while(|&&value| self[value].op == Op::Phi).count()]
    }

    /// Every instruction that is in a block.
    #[inline]
    pub fn placed(&self) -> impl Iterator<Item = Value> {
        self.blocks.values().flat_map(|block| block.insts.iter().copied())
    }

    /// Makes the successors of `from` see `to` as their predecessor instead, and gives `to` the edges.
    pub fn move_successors(&mut self, from: Block, to: Block) {
        let succs = std::mem::take(&mut self[from].succs);
        for &succ in &succs {
            if let Some(pred) = self[succ].preds.iter_mut().find(|pred| **pred == from) {
                *pred = to;
            }
        }
        self[to].succs = succs;
        self[to].unroll = std::mem::take(&mut self[from].unroll);
    }

    /// Drops the predecessors of `block` that `keep` turns down, with their phi operands.
    pub fn retain_preds(&mut self, block: Block, keep: impl Fn(&Self, Block) -> bool) {
        let kept: SmallVec<[bool; 16]> = self[block].preds.iter().map(|&pred| keep(self, pred)).collect();
        if !kept.contains(&false) {
            return;
        }
        fn filtered<'a, T: Copy>(items: &'a [T], kept: &'a [bool]) -> impl Iterator<Item = T> {
            items.iter().zip(kept).filter(|(_, kept)| **kept).map(|(item, _)| *item)
        }
        self[block].preds = filtered(&self[block].preds, &kept).collect();
        for index in 0..self.phis(block).len() {
            let phi = self[block].insts[index];
            let args: SmallVec<[Value; 8]> = filtered(self.args(phi), &kept).collect();
            self.set_args(phi, &args);
        }
    }
}

impl Index<Value> for Function {
    type Output = Inst;

    #[inline]
    fn index(&self, value: Value) -> &Inst {
        &self.insts[value.index()]
    }
}

impl IndexMut<Value> for Function {
    #[inline]
    fn index_mut(&mut self, value: Value) -> &mut Inst {
        &mut self.insts[value.index()]
    }
}

impl Index<Block> for Function {
    type Output = BlockData;

    #[inline]
    fn index(&self, block: Block) -> &BlockData {
        &self.blocks[block]
    }
}

impl IndexMut<Block> for Function {
    #[inline]
    fn index_mut(&mut self, block: Block) -> &mut BlockData {
        &mut self.blocks[block]
    }
}
