//! Instruction selection: from the shared IR to the machine IR, one block at a time in layout order.
//!
//! A value is a list of dwords, each a constant or a virtual register. An operation is scalar if all its operands are
//! constants or scalar registers, which only uniform values can be, and there is a scalar instruction for it. An `i1`
//! is a lane mask, all ones or all zeros if it is uniform. A narrower value has arbitrary bits above its own.

mod assembly;
mod buffers;
mod builder;
mod calls;
mod control;

mod addresses;
mod compare;
mod dead_code;
mod division;
mod entry;
mod extrema;
mod float;
mod integer;
mod intrinsics;
mod memory;
mod packed;
mod pieces;
mod recipes;
mod special;
mod stack;
mod synchronize;
mod whole_wave;
mod wide;

use madcap_amd_isa::{Op as I, Target};
use madcap_ir::*;
use madcap_opt::Editor;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

pub use self::builder::commuted;
pub use self::memory::{Family, atomic_name};
pub use self::packed::packed_integer;
use crate::Context;
use crate::code::{Inputs, KernelSetup};
use crate::flow::{Divergence, Layout, Position, Step, linearize};
use crate::mir::{Bank, Mir, Reg, Traits};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Word {
    Undef,
    Const(u32),
    Reg(Reg),
}

pub type Words = SmallVec<[Word; 4]>;

pub struct Selected {
    pub mir: Mir,
    pub kernel: Option<KernelSetup>,
    /// The SGPRs of a kernel with its wave's offset in scratch memory, and with the flat address of that memory.
    pub wave_offset: u16,
    pub flat_scratch_init: Option<u16>,
    /// How many VGPRs the hardware fills for a kernel.
    pub input_vgprs: u32,
    pub callees: Vec<Symbol>,
    pub calls_indirectly: bool,
    pub has_dynamic_slots: bool,
    /// Whether it has LDS instructions that take their bound from M0.
    pub needs_lds_bound: bool,
}

/// What the current block has already made, and need not make again.
#[derive(Default)]
struct Made {
    /// Copies of some dwords in a bank.
    copies: FxHashMap<(Words, Bank), Reg>,
    symbols: FxHashMap<Symbol, Words>,
    /// Addresses with the part of an offset added that an instruction has no room for.
    rebased: FxHashMap<(Value, i64), Words>,
    /// The constant dwords from which short values have been cut, by address and offset.
    loaded_dwords: FxHashMap<(Value, i64), Word>,
    /// For a stack address, an offset from it that an access has shown not to lie below the stack.
    true_offsets: FxHashMap<Value, i64>,
}

impl Made {
    /// Those are quicker to make again than to keep across a call, and hold only the lanes that were active.
    fn forget_copies(&mut self) {
        self.copies.clear();
        self.symbols.clear();
    }

    fn clear(&mut self) {
        self.forget_copies();
        self.rebased.clear();
        self.loaded_dwords.clear();
        self.true_offsets.clear();
    }
}

struct Selector<'a> {
    e: &'a Editor<'a>,
    cx: &'a Context<'a>,
    target: &'a Target,
    layout: &'a Layout,
    divergence: &'a Divergence,
    steps: &'a [Step],
    out: Selected,

    /// By value: its stretch of `pool`.
    spans: Vec<(u32, u32)>,
    pool: Vec<Word>,
    homes: Vec<Position>,
    /// By value: whether a short load's one use is to extend its sign.
    is_signed_load: Vec<bool>,
    /// For each `i1` that is used after a divergent loop, a VGPR that is not zero where it is true.
    lane_bits: FxHashMap<Value, Word>,
    /// For each phi, the registers that its predecessors write.
    inboxes: FxHashMap<Value, Reg>,
    /// By position: the mask with the lanes that will run the block, once something has been put in it.
    masks: Vec<Reg>,
    inputs: FxHashMap<u16, Words>,
    arguments: Vec<Word>,
    scalar_arguments: FxHashMap<u32, Word>,
    return_address: Words,
    result: Words,
    /// The fixed registers that have been filled for a call or a return.
    passed: Vec<(Reg, usize)>,

    position: Position,
    /// The machine block that is being filled.
    block: usize,
    origin: Origin,
    made: Made,
    /// On gfx6, the descriptor through which a kernel takes whole addresses.
    raw_descriptor: Option<Reg>,
    /// Whether global memory may have been written since the kernel began.
    is_memory_dirty: bool,
    /// How many instructions and groups there were when whole-wave mode began, and in which block.
    whole_wave: (usize, usize, usize),
    fault: Option<Fault>,
}

/// Dead code must have been removed, and the control flow normalised.
pub fn select(e: &Editor<'_>, cx: &Context<'_>) -> Result<Selected, Fault> {
    const DEEPEST_LOOP: u32 = 1024;
    let layout = Layout::of(e);
    if layout.places.iter().any(|place| place.loop_depth > DEEPEST_LOOP) {
        return Err(cx.unsupported(e.f.origin, format_args!("nesting loops past the limit of {DEEPEST_LOOP}")));
    }
    let divergence = Divergence::of(e, cx, &layout);
    let steps = linearize(e, &layout, &divergence);
    let count = e.f.value_count();
    let mir = Mir::new(2 * e.f.placed().count());
    let mut selector = Selector {
        e,
        cx,
        target: cx.target,
        layout: &layout,
        divergence: &divergence,
        steps: &steps,
        out: Selected {
            mir,
            kernel: None,
            wave_offset: 0,
            input_vgprs: 0,
            flat_scratch_init: None,
            callees: Vec::new(),
            calls_indirectly: false,
            has_dynamic_slots: false,
            needs_lds_bound: false,
        },
        spans: vec![(0, 0); count],
        pool: Vec::with_capacity(count),
        homes: vec![0; count],
        is_signed_load: vec![false; count],
        lane_bits: FxHashMap::default(),
        inboxes: FxHashMap::default(),
        masks: vec![0; layout.places.len()],
        inputs: FxHashMap::default(),
        arguments: Vec::new(),
        scalar_arguments: FxHashMap::default(),
        return_address: Words::new(),
        result: Words::new(),
        passed: Vec::new(),
        position: 0,
        block: 1,
        origin: e.f.origin,
        made: Made::default(),
        raw_descriptor: None,
        is_memory_dirty: !cx.is_kernel(),
        whole_wave: (0, 0, 0),
        fault: None,
    };
    selector.function();
    dead_code::remove_dead_code(&mut selector.out.mir);
    selector.fault.map_or(Ok(selector.out), Err)
}

impl Selector<'_> {
    fn function(&mut self) {
        let e = self.e;
        for (place, position) in self.layout.places.iter().zip(0..) {
            for &value in &e.f[place.block].insts {
                self.homes[value.index()] = position;
                if let Inst { op: Op::SExt, args: [load, ..], .. } = e[value] {
                    self.is_signed_load[load.index()] = e.uses(load) == 1;
                }
            }
        }
        self.create_blocks();
        self.entry();
        for position in 0..self.layout.places.len() as Position {
            self.enter_block(position);
            for &value in &e.f[self.layout.at(position).block].insts {
                self.origin = e.f.origin_of(value);
                if e[value].op.is_terminator() {
                    self.leave_block(value);
                } else {
                    let words = self.instruction(value);
                    self.define(value, words);
                }
            }
        }
    }

    fn instruction(&mut self, value: Value) -> Words {
        let Inst { op, ty, args: [a, ..], .. } = self.e[value];
        match op {
            Op::Phi => self.phi(value),
            Op::Bitcast => self.words(a),
            Op::PtrToInt | Op::IntToPtr => {
                // A wide integer fills whole pairs of dwords.
                let (mut words, len) = (self.words(a), self.dwords(ty));
                words.resize(if op == Op::PtrToInt && len > 1 { len.next_multiple_of(2) } else { len }, Word::Undef);
                words
            }
            Op::PtrAdd if self.dwords(ty) > 2 && matches!(ty.space(), crate::space::FAT) => {
                let (mut words, added) = (self.words(a), self.word(self.e[value].args[1]));
                words[0] = self.add(words[0], added);
                words
            }
            Op::DynamicAlloca(align) => self.dynamic_slot(a, align),
            Op::SpaceCast if [ty, self.e.ty(a)].map(|ty| self.e.types().bits(ty)) == [64; 2] => self.words(a),
            Op::Freeze => {
                self.words(a).into_iter().map(|word| if word == Word::Undef { Word::Const(0) } else { word }).collect()
            }
            Op::Build => self.build(value),
            Op::Extract(index) => self.extract(value, index),
            Op::Select => self.selected_extremum(value).unwrap_or_else(|| self.choose(value)),
            Op::MinNum if let Some(words) = self.clamped(value) => words,
            Op::MinNum | Op::UMin | Op::UMax | Op::SMin | Op::SMax if let Some(words) = self.median(value) => words,
            Op::MinNum | Op::MaxNum if let Some(words) = self.nested_extremum(value) => words,
            Op::Minimum | Op::Maximum if madcap_opt::Machine::supports(self.cx, op, ty, ty) => {
                self.extremum_or_nan(value)
            }
            Op::Alloca(size, align) => self.frame(size, align),
            Op::Load(_) | Op::Store(_) | Op::Atomic(..) | Op::CompareSwap(_) => self.memory(value),
            Op::Fence(ordering, scope) => {
                self.fence(ordering, scope);
                Words::new()
            }
            Op::Intrinsic(symbol) => self.intrinsic(value, symbol),
            Op::Asm(asm) => self.inline_assembly(value, asm),
            Op::Target(_) => self.special(value),
            Op::AddLimbs | Op::SubLimbs => {
                let words: Words = self.e.f.args(value).iter().flat_map(|&limb| self.words(limb)).collect();
                let (left, right) = words.split_at(words.len() / 2);
                self.carry_chain(op == Op::AddLimbs, left, right)
            }
            _ if self.dwords(ty).max(self.dwords(self.e.ty(a))) > 2 => self.no_instruction(value),
            _ if ty.is_float() || self.e.ty(a).is_float() => self.float(value),
            _ => self.integer(value),
        }
    }

    fn define(&mut self, value: Value, mut words: Words) {
        let ty = self.e.ty(value);
        if ty == Type::I64 && words.len() == 2 {
            let known = self.e.known(value);
            for (word, shift) in
                words.iter_mut().zip([0, 32]).filter(|&(_, shift)| ((known.zeros | known.ones) >> shift) as u32 == !0)
            {
                *word = Word::Const((known.ones >> shift) as u32);
            }
        }
        if self.divergence.escapes(value) && ty == Type::I1 {
            let bit = self.pick(Word::Const(1), Word::Const(0), &words);
            self.lane_bits.insert(value, bit);
        } else if self.divergence.escapes(value) {
            for word in words.iter_mut().filter(|word| matches!(word, Word::Reg(_))) {
                *word = Word::Reg(self.in_bank(&[*word], Bank::Vector));
            }
        }
        self.spans[value.index()] = (self.pool.len() as u32, words.len() as u32);
        self.pool.extend_from_slice(&words);
    }

    /// How many dwords hold a value of a type.
    #[inline]
    fn dwords(&self, ty: Type) -> usize {
        match ty {
            Type::I32 | Type::F32 | Type::I16 | Type::F16 => 1,
            Type::I64 | Type::F64 => 2,
            _ => self.dwords_of_any(ty),
        }
    }

    fn dwords_of_any(&self, ty: Type) -> usize {
        match ty {
            Type::VOID | Type::OPAQUE => 0,
            Type::I1 => self.target.mask_dwords().into(),
            _ if ty.kind() == Kind::Tuple => 2 * ty.tuple_len() as usize,
            _ if ty.is_aggregate() => self.e.types().members(ty).map(|(member, _)| self.dwords(member)).sum(),
            _ => {
                let part = madcap_opt::part_type(ty);
                (ty.lanes() / part.lanes() * self.e.types().bits(part).div_ceil(32)) as usize
            }
        }
    }

    fn words(&mut self, value: Value) -> Words {
        let (Inst { op, ty, .. }, (start, len)) = (self.e[value], self.spans[value.index()]);
        match op {
            Op::Undef => smallvec![Word::Undef; self.dwords(ty)],
            Op::Const(bits) if ty == Type::I1 => {
                smallvec![Word::Const((bits.get() as u32).wrapping_neg()); self.dwords(ty)]
            }
            Op::Const(bits) => {
                let part = madcap_opt::part_type(ty);
                let bits = (0..part.lanes()).fold(0, |all, lane| all | bits.get() << (lane * ty.width()));
                let per_part = self.dwords(part).max(1);
                (0..self.dwords(ty))
                    .map(|index| Word::Const(bits.checked_shr(32 * (index % per_part) as u32).unwrap_or(0) as u32))
                    .collect()
            }
            Op::Symbol(symbol) => self.symbol_address(symbol),
            _ if ty == Type::I1
                && self.divergence.escapes(value)
                && self.homes[value.index()] != self.position
                && let Some(&bit) = self.lane_bits.get(&value) =>
            {
                self.valu(I::V_CMP_NE_U32, [Word::Const(0).into(), bit.into()])
            }
            _ => Words::from_slice(&self.pool[start as usize..][..len as usize]),
        }
    }

    /// The low dword of a value.
    fn word(&mut self, value: Value) -> Word {
        match self.spans[value.index()] {
            (start, 1..) if self.e.ty(value) != Type::I1 => self.pool[start as usize],
            _ => self.words(value).first().copied().unwrap_or(Word::Undef),
        }
    }

    /// The instruction behind a value, if its operands still have here the values that they had there.
    fn peek(&self, value: Value) -> Option<Inst> {
        (!self.divergence.escapes(value)).then(|| self.e[value])
    }

    /// The operands of a value, if it is an `op` whose vector instruction its one user may absorb.
    fn absorb(&self, value: Value, op: Op) -> Option<[Value; 3]> {
        let (start, len) = self.spans[value.index()];
        let is_local =
            self.homes[value.index()] == self.position && !self.is_scalar(&self.pool[start as usize..][..len as usize]);
        self.peek(value).filter(|inst| inst.op == op && self.e.uses(value) == 1 && is_local).map(|inst| inst.args)
    }

    fn is_scalar(&self, words: &[Word]) -> bool {
        words.iter().all(|&word| !matches!(word, Word::Reg(reg) if self.out.mir.bank(reg) != Bank::Scalar))
    }

    /// Records a fault, and gives something with which to go on.
    #[cold]
    fn unsupported(&mut self, ty: Type, construct: impl std::fmt::Display) -> Words {
        self.fault.get_or_insert_with(|| self.cx.unsupported(self.origin, construct));
        smallvec![Word::Undef; self.dwords(ty)]
    }

    #[cold]
    fn no_instruction(&mut self, value: Value) -> Words {
        let (e, inst) = (self.e, self.e[value]);
        let ty = e.f.args(value).first().map_or(inst.ty, |&arg| e.ty(arg));
        self.unsupported(inst.ty, format_args!("'{}' of '{}'", inst.op.name(), e.types().name(ty)))
    }

    fn input(&mut self, input: Inputs) -> Words {
        self.inputs.get(&input.bits()).cloned().unwrap_or_else(|| smallvec![Word::Const(0); 2])
    }

    fn last(&mut self) -> &mut crate::mir::Instr {
        let last = self.out.mir.instrs.len() - 1;
        &mut self.out.mir.instrs[last]
    }

    fn mark(&mut self, traits: Traits) {
        self.last().traits |= traits;
    }
}
