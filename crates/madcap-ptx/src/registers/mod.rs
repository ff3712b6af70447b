//! Gives values PTX's virtual registers, and takes the function out of SSA form.
//!
//! Registers have only a size, so a cast that keeps the bits is the same register under another name. A value that is
//! held in several has a run of them, and each [`Op::Extract`] of it is one of the run.
//!
//! A phi gets a second register, its inbox. Each predecessor ends by copying its operand there, and the phi's block
//! begins by copying the inbox to the phi (method I of Sreedhar et al., 1999). That is right in any control flow without
//! splitting edges. `coalesce` then merges the two sides of every copy that it safely can.

mod coalesce;

use madcap_ir::*;
use madcap_opt::{Editor, is_register, part_type};
use smallvec::SmallVec;

use crate::Context;
use crate::inline_asm::Input;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Predicate,
    B16,
    B32,
    B64,
    /// Only for the operands of inline assembly, intrinsics and atomics.
    B128,
}

impl Class {
    pub const ALL: [Self; 5] = [Self::Predicate, Self::B16, Self::B32, Self::B64, Self::B128];

    /// The register that holds a legal type. A byte has the low bits of a 32-bit one.
    #[inline]
    pub fn of(types: &Types, ty: Type) -> Self {
        match types.bits(ty) {
            1 => Self::Predicate,
            16 => Self::B16,
            64 => Self::B64,
            _ => Self::B32,
        }
    }

    /// The register that a type fills, if there is one.
    pub fn exactly(types: &Types, ty: Type) -> Option<Self> {
        if ty == Type::I128 { Some(Self::B128) } else { is_register(ty).then(|| Self::of(types, ty)) }
    }

    pub fn bits(self) -> u32 {
        [1, 16, 32, 64, 128][self as usize]
    }

    pub fn type_suffix(self) -> &'static str {
        [".pred", ".b16", ".b32", ".b64", ".b128"][self as usize]
    }

    /// How its registers' names start: the bytes, lowest first, and their number.
    #[inline]
    pub fn packed_prefix(self) -> (u32, usize) {
        let bytes = [*b"%p\0\0", *b"%rs\0", *b"%r\0\0", *b"%rd\0", *b"%rq\0"][self as usize];
        (u32::from_le_bytes(bytes), if bytes[2] == 0 { 2 } else { 3 })
    }
}

/// A register before coalescing and numbering.
pub type Virtual = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// The first of as many as the value needs.
    Register(Virtual),
    /// A constant, an address known at link time, or a [`Op::Build`] whose pieces are wherever they are.
    Inline(Value),
}

pub struct Registers {
    places: Vec<Place>,
    /// The register that each has been merged into, or itself.
    leaders: Vec<Virtual>,
    /// The parameters that are used and arrive in a register.
    pub params: Vec<Value>,
    /// Whether a phi's `undef` operands are copied as zeros. Otherwise the register is left as it is, which ptxas may
    /// read differently each time, and which a `freeze` must not see.
    pub zeroes_undef: bool,
    /// For each block, the successors that have phis, with its position among their predecessors.
    pub phi_edges: Vec<SmallVec<[(Block, u32); 2]>>,
}

/// The type of each register of a value that needs several, and their number.
#[inline]
pub fn split_type(ty: Type) -> Option<(Type, u32)> {
    match ty.kind() {
        _ if is_register(ty) => None,
        _ if ty.is_vector() => Some((part_type(ty), ty.lanes() / part_type(ty).lanes())),
        Kind::Int if ty.width() > 64 => Some((Type::I64, ty.width().div_ceil(64))),
        _ => None,
    }
}

fn register_count(types: &Types, ty: Type) -> u32 {
    match ty.kind() {
        Kind::Void => 0,
        Kind::Aggregate | Kind::Tuple => types.member_count(ty) as u32,
        _ => split_type(ty).map_or(1, |(_, count)| count),
    }
}

impl Registers {
    /// `layout` has the blocks in the order in which they will be printed.
    pub fn assign(e: &Editor<'_>, cx: &Context<'_>, layout: &[Block]) -> Self {
        let values = e.f.values();
        let is_incoming = |&value: &Value| {
            matches!(e[value].op, Op::Param(_))
                && e.uses(value) > 0
                && e.ty(value) != Type::pointer(crate::space::PARAM)
        };
        let params: Vec<_> = values.clone().filter(is_incoming).collect();
        let zeroes_undef = e.any(|inst| inst.op == Op::Freeze);
        let mut registers = Self {
            places: values.map(Place::Inline).collect(),
            leaders: Vec::new(),
            params,
            zeroes_undef,
            phi_edges: phi_edges(&e.f),
        };
        let mut count = 0;
        for value in registers.params.clone().into_iter().chain(e.in_order()) {
            registers.places[value.index()] = registers.shared_place(e, value).unwrap_or_else(|| {
                let first = count;
                count += register_count(e.types(), e.ty(value)) + u32::from(e[value].op == Op::Phi);
                Place::Register(first)
            });
        }
        registers.leaders = (0..count).collect();
        coalesce::coalesce(e, cx, layout, &mut registers);
        registers
    }

    /// The place of a value that needs no instruction of its own.
    #[inline(always)]
    pub fn shared_place(&self, e: &Editor<'_>, value: Value) -> Option<Place> {
        let Inst { op, ty, args: [source, ..], .. } = e[value];
        match op {
            Op::Bitcast | Op::PtrToInt | Op::IntToPtr | Op::Freeze => Some(self.place(source)),
            Op::Trunc if ty == Type::I8 => Some(self.place(source)),
            // Whatever else makes a byte clears the rest of its register.
            Op::ZExt if ty == Type::I32 && e.ty(source) == Type::I8 && e[source].op != Op::Trunc => {
                Some(self.place(source))
            }
            Op::Extract(index) if !is_register(e.ty(source)) => match self.place(source) {
                Place::Register(first) => Some(Place::Register(first + index)),
                Place::Inline(_) => None,
            },
            Op::Build if !is_register(ty) => Some(Place::Inline(value)),
            Op::Alloca(..) => Some(Place::Inline(value)),
            _ => None,
        }
    }

    #[inline]
    pub fn place(&self, value: Value) -> Place {
        self.places[value.index()]
    }

    /// The first register of an instruction that has its own. A phi's inbox is the one after it.
    #[inline]
    pub fn own(&self, value: Value) -> Virtual {
        if let Place::Register(first) = self.place(value) { first } else { 0 }
    }

    #[inline]
    pub fn leader(&self, register: Virtual) -> Virtual {
        self.leaders[register as usize]
    }

    pub fn count(&self) -> usize {
        self.leaders.len()
    }

    /// Whether a phi's inbox already has the constant for the edge at `position`, because the only way there is from a
    /// block that puts the same one in it.
    pub fn inherits(&self, e: &Editor<'_>, block: Block, phi: Value, position: usize) -> bool {
        let args = e.f.args(phi);
        let &[earlier] = &e.f[e.f[block].preds[position]].preds[..] else { return false };
        let has_same = |&(succ, at): &(Block, u32)| succ == block && args[at as usize] == args[position];
        matches!(e[args[position]].op, Op::Const(_)) && self.phi_edges[earlier.index()].iter().take(2).any(has_same)
    }

    /// Calls `visit` with each register of an operand.
    #[inline(always)]
    fn each_register(&self, e: &Editor<'_>, value: Value, visit: &mut impl FnMut(Virtual)) {
        match self.place(value) {
            Place::Register(only) if is_register(e.ty(value)) => visit(only),
            Place::Inline(leaf) if e[leaf].op != Op::Build => {}
            _ => self.each_of_several(e, value, visit),
        }
    }

    fn each_of_several(&self, e: &Editor<'_>, value: Value, visit: &mut impl FnMut(Virtual)) {
        match self.place(value) {
            Place::Register(first) => (first..first + register_count(e.types(), e.ty(value))).for_each(visit),
            Place::Inline(build) => e.f.args(build).iter().for_each(|&piece| self.each_register(e, piece, visit)),
        }
    }
}

/// Each operand of an instruction. If inline assembly wants it in the register of a result, with that result's index.
pub fn operands<'a>(
    e: &'a Editor<'_>,
    cx: &'a Context<'_>,
    value: Value,
) -> impl Iterator<Item = (Value, Option<u32>)> {
    let constraints = match e[value].op {
        // A 128-bit result has two registers, and the printer ties such operands by itself.
        Op::Asm(asm) => cx.program.constraints[asm].as_ref().ok().filter(|c| !c.outputs.contains(&Class::B128)),
        _ => None,
    };
    let inputs = constraints.map_or(&[][..], |constraints| &constraints.inputs);
    e.f.args(value).iter().enumerate().map(|(position, &arg)| match inputs.get(position) {
        Some(&Input::Tied(output)) => (arg, Some(output as u32)),
        _ => (arg, None),
    })
}

fn phi_edges(f: &Function) -> Vec<SmallVec<[(Block, u32); 2]>> {
    let mut edges = vec![SmallVec::new(); f.blocks.len()];
    for (block, data) in f.blocks.iter().filter(|&(block, _)| !f.phis(block).is_empty()) {
        data.preds.iter().zip(0..).for_each(|(pred, position)| edges[pred.index()].push((block, position)));
    }
    edges
}
