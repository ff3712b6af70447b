//! The first pass: makes the calling convention, address spaces, intrinsics and inline assembly explicit.
//!
//! Afterwards a parameter is either a leaf in a register, or is loaded through the leaf `Param(n)` of a pointer type in
//! the parameter space. Calls and results take the pieces that [`abi::pieces`] lists.

use madcap_ir::*;
use madcap_opt::analysis::Known;
use madcap_opt::{Editor, Values};

use crate::abi::{self, Slot};
use crate::inline_asm::Constraints;
use crate::intrinsics::Intrinsic;
use crate::ops::TargetOp;
use crate::registers::Class;
use crate::{Context, space};

const FLAT: Type = Type::pointer(space::FLAT);
const LOCAL: Type = Type::pointer(space::LOCAL);
const PARAM: Type = Type::pointer(space::PARAM);

const MAX_STRAIGHT_COPY: u64 = 256;
/// A by-value argument is copied by straight-line code.
const MAX_ARGUMENT_BYTES: u64 = 1 << 20;

pub fn lower(e: &mut Editor<'_>, cx: &Context<'_>) -> Result<(), Fault> {
    check_signature(e, cx, &cx.prototype.signature, e.f.origin)?;
    let reaches = by_value_reaches(e, cx);
    e.origin = e.f.origin;
    e.at_start_of(Block::ENTRY, |e| {
        lower_symbols(e);
        lower_parameters(e, cx, &reaches);
    });
    let lowering = Lowering { cx };
    e.try_sweep(|e, value| lowering.instruction(e, value))
}

fn check_signature(e: &Editor<'_>, cx: &Context<'_>, signature: &Signature, origin: Origin) -> Result<(), Fault> {
    if signature.convention == Convention::Shader {
        return Err(cx.unsupported(&e.f, origin, "a shader calling convention"));
    }
    let results = Some(&signature.result).filter(|result| result.ty != Type::VOID);
    for ty in signature.params.iter().chain(results).map(|param| param.by_value().unwrap_or(param.ty)) {
        if !e.types().is_sized(ty) || e.types().size(ty).max(e.types().scalars(ty)) > MAX_ARGUMENT_BYTES {
            let construct =
                format!("passing a '{}', which has no size or is over the limit of 1 MiB,", e.types().name(ty));
            return Err(cx.unsupported(&e.f, origin, construct));
        }
    }
    Ok(())
}

/// Resolves aliases, and puts the variables that have no address space in global memory.
fn lower_symbols(e: &mut Editor<'_>) {
    for value in e.f.values() {
        let Inst { op: Op::Symbol(named), ty, .. } = e[value] else { continue };
        let (symbol, offset) = match e.module.symbols[named].kind {
            SymbolKind::Alias(target, offset) => (target, offset),
            _ => (named, 0),
        };
        let home = Type::pointer(crate::program::space_of(e.module, symbol));
        if (symbol, home) != (named, ty) {
            let start = e.leaf(Op::Symbol(symbol), home);
            let address = e.offset(start, offset);
            let lowered = e.cast(Op::SpaceCast, address, ty);
            e.replace(value, lowered);
        }
    }
}

/// What a function does with the object behind a `byval` pointer.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    #[default]
    FixedReads,
    Reads,
    Anything,
}

fn by_value_reaches(e: &Editor<'_>, cx: &Context<'_>) -> Vec<Reach> {
    let params = &cx.prototype.signature.params;
    let mut reaches = vec![Reach::default(); params.len()];
    if params.iter().all(|param| param.by_value().is_none()) {
        return reaches;
    }
    let mut roots = vec![None; e.f.value_count()];
    for (index, value) in e.f.params.iter().enumerate().filter(|(index, _)| params[*index].by_value().is_some()) {
        roots[value.index()] = Some(index);
    }
    let derives = |inst: &Inst| matches!(inst.op, Op::PtrAdd | Op::Bitcast) && !inst.ty.is_vector();
    for value in e.in_order().filter(|&value| derives(&e[value])) {
        roots[value.index()] = roots[e[value].args[0].index()];
    }
    for user in e.f.placed() {
        for (position, root) in
            e.f.args(user).iter().enumerate().filter_map(|(at, arg)| Some((at, roots[arg.index()]?)))
        {
            let reach = match e[user].op {
                Op::PtrAdd if derives(&e[user]) && e.bits_of(e[user].args[1]).is_none() => Reach::Reads,
                _ if derives(&e[user]) => Reach::FixedReads,
                Op::Load(access) if access.is_plain() => Reach::FixedReads,
                // A move compares flat addresses, which parameters lack before sm_70.
                Op::MemCopy(_) if position == 1 => Reach::Reads,
                _ => Reach::Anything,
            };
            reaches[root] = reaches[root].max(reach);
        }
    }
    reaches
}

fn lower_parameters(e: &mut Editor<'_>, cx: &Context<'_>, reaches: &[Reach]) {
    for (index, param) in cx.prototype.signature.params.iter().enumerate() {
        if abi::arrives_in_register(param) {
            continue;
        }
        let align = Slot::of(e.types(), param, cx.is_kernel()).align(e.types());
        let slot = e.leaf(Op::Param(index as u32), PARAM);
        e.learn(slot, Known::aligned(align));
        let lowered = match param.by_value() {
            None => e.load(param.ty, slot, Access { hints: Hints::INVARIANT, ..Access::aligned(align) }),
            Some(object) => {
                let is_constant = param.traits.contains(ParamTraits::GRID_CONSTANT) && cx.sm() >= 70;
                let address = match reaches[index] {
                    Reach::FixedReads if param.ty == FLAT => slot,
                    Reach::Reads if param.ty == FLAT && cx.is_kernel() => slot,
                    _ if is_constant && cx.is_kernel() => slot,
                    _ => copy_to_stack(e, cx, slot, e.types().size(object), align),
                };
                e.cast(Op::SpaceCast, address, param.ty)
            }
        };
        if lowered != e.f.params[index] {
            e.replace(e.f.params[index], lowered);
        }
    }
}

fn copy_to_stack(e: &mut Editor<'_>, cx: &Context<'_>, slot: Value, size: u64, align: Align) -> Value {
    let copy = e.raw(Op::Alloca(size as u32, align), LOCAL, &[]);
    if cx.is_kernel() && size > MAX_STRAIGHT_COPY {
        let length = e.constant(Type::I32, size);
        e.emit(Op::MemCopy(Transfer { to: align, from: align, volatile: false }), Type::VOID, &[copy, slot, length]);
        return copy;
    }
    // A device function's parameters have no addresses to loop over.
    let unit = align.at(size as i64 | 8).bytes();
    for offset in (0..size).step_by(unit as usize) {
        let access = Access::aligned(align).advanced(offset);
        let piece = e.load(Type::int(8 * unit as u32), slot, access);
        e.store(copy, piece, access);
    }
    copy
}

/// The part of lowering that the optimiser gains by, which does not depend on the function that a call ends up in.
pub(crate) fn refine(e: &mut Editor<'_>, cx: &Context<'_>, call: Value) -> Option<Value> {
    let ((Op::Intrinsic(symbol), _) | (Op::Call(_), Op::Symbol(symbol))) =
        (e[call].op, e[*e.f.args(call).first().unwrap_or(&call)].op)
    else {
        return None;
    };
    match cx.program.intrinsic(symbol)? {
        Intrinsic::Instruction(instruction) if e[call].op == Op::Intrinsic(symbol) => {
            e.f[call].flags = instruction.effects;
            e.learn(call, Lowering { cx }.range_of(&e.module.symbols[symbol].name));
            None
        }
        Intrinsic::Builtin(_) => Lowering { cx }.intrinsic(e, call, symbol).ok()?,
        _ => None,
    }
}

struct Lowering<'c> {
    cx: &'c Context<'c>,
}

impl Lowering<'_> {
    #[inline]
    fn instruction(&self, e: &mut Editor<'_>, value: Value) -> Result<Option<Value>, Fault> {
        let Inst { op, ty, args: [first, ..], .. } = e[value];
        Ok(match op {
            Op::Intrinsic(symbol) => return self.intrinsic(e, value, symbol),
            Op::Call(call) => return self.call(e, value, call).map(Some),
            Op::Asm(asm) => return self.inline_asm(e, value, asm),
            Op::Alloca(..) | Op::DynamicAlloca(_) if ty != LOCAL => {
                let size = first.some().map(|size| e.unsigned_as(size, e.types().offset_type(LOCAL)));
                let slot = e.raw(op, LOCAL, size.as_slice());
                Some(e.cast(Op::SpaceCast, slot, ty))
            }
            Op::Return if first != Value::NONE => {
                let pieces = to_pieces(e, &self.cx.prototype.signature.result, first);
                e.flagged(TargetOp::StoreResult.into(), Type::VOID, Flags::WRITES, &pieces);
                let nothing = e.undef(e.ty(first));
                e.f.set_args(value, &[nothing]);
                None
            }
            Op::Extract(_) if e.names_a_result(value) && e[first].is_required() => None,
            _ => e.revisit(value),
        })
    }

    fn intrinsic(&self, e: &mut Editor<'_>, value: Value, symbol: Symbol) -> Result<Option<Value>, Fault> {
        let name = || e.module.symbols[symbol].display_name();
        match self.cx.program.intrinsic(symbol) {
            Some(Intrinsic::Instruction(instruction)) => {
                e.f[value].flags = instruction.effects;
                e.learn(value, self.range_of(&e.module.symbols[symbol].name));
                Ok(e.revisit(value))
            }
            Some(&Intrinsic::Builtin(builtin)) => {
                let skipped = usize::from(matches!(e[value].op, Op::Call(_)));
                let (name, args) = (name(), Values::from(&e.f.args(value)[skipped..]));
                let expanded = builtin.expand(e, self.cx, e.ty(value), &args);
                let fault = || self.cx.unsupported(&e.f, e.origin, format_args!("'{name}' with these arguments"));
                expanded.map(Some).ok_or_else(fault)
            }
            // The printer reports it, unless it turns out to be in a branch for another GPU.
            _ => Ok(None),
        }
    }

    /// What the hardware and the launch bounds say of a special register.
    fn range_of(&self, intrinsic: &[u8]) -> Known {
        let Some(register) = intrinsic.strip_prefix(b"llvm.nvvm.read.ptx.sreg.") else { return Known::default() };
        let extents =
            |key| self.cx.prototype.attributes.get(key).filter(|_| self.cx.is_kernel()).and_then(crate::print::extents);
        let threads = |axis: u8| {
            let required =
                extents("nvvm.reqntid").map(|extents| extents.get(usize::from(axis - b'x')).copied().unwrap_or(1));
            let allowed = extents("nvvm.maxntid").map(|extents| extents.into_iter().fold(1, u64::saturating_mul));
            required.or(allowed).filter(|&count| count > 0).unwrap_or(1024).min(1024)
        };
        let most = match *register {
            [b't', b'i', b'd', b'.', axis @ b'x'..=b'z'] => threads(axis) - 1,
            [b'n', b't', b'i', b'd', b'.', axis @ b'x'..=b'z'] => threads(axis),
            _ => match register {
                b"laneid" => 31,
                b"warpsize" => 32,
                b"ctaid.x" | b"nctaid.x" => i32::MAX as u64,
                b"ctaid.y" | b"ctaid.z" | b"nctaid.y" | b"nctaid.z" => 0xFFFF,
                _ => return Known::default(),
            },
        };
        Known::at_most(most, Type::I32)
    }

    fn call(&self, e: &mut Editor<'_>, value: Value, call: CallId) -> Result<Value, Fault> {
        let (module, args) = (e.module, Values::from(e.f.args(value)));
        let (mut signature, mut op) = (&module.calls[call], TargetOp::CallIndirect(call));
        if let Op::Symbol(symbol) = e[args[0]].op
            && let Some(callee) = module.prototype(symbol)
        {
            if self.cx.program.intrinsic(symbol).is_some()
                && let Some(expanded) = self.intrinsic(e, value, symbol)?
            {
                return Ok(expanded);
            }
            if callee.signature.convention == Convention::Kernel {
                let construct = format_args!(
                    "a call to the kernel '{}', which has no body here,",
                    module.symbols[symbol].display_name()
                );
                return Err(self.cx.unsupported(&e.f, e.origin, construct));
            }
            if abi::are_compatible(signature, &callee.signature) {
                (signature, op) = (&callee.signature, TargetOp::Call);
            }
        }
        check_signature(e, self.cx, signature, e.origin)?;
        let mut operands = Values::from_elem(args[0], 1);
        for (param, &arg) in signature.params.iter().zip(&args[1..]) {
            operands.extend(to_pieces(e, param, arg));
        }
        let pieces = abi::pieces(e.types(), &signature.result);
        let ty = if pieces.is_empty() { Type::VOID } else { Type::tuple(pieces.len() as u32) };
        let results = e.flagged(op.into(), ty, e[value].flags & Flags::EFFECTS | Flags::WRITES, &operands);
        let results: Values =
            pieces.iter().zip(0..).map(|(piece, index)| e.extract(results, index, piece.ty)).collect();
        Ok(from_pieces(e, &signature.result, &results))
    }

    /// Gives each operand and result the size of its constraint's register.
    fn inline_asm(&self, e: &mut Editor<'_>, value: Value, asm: AsmId) -> Result<Option<Value>, Fault> {
        let unsupported = |e: &Editor<'_>, construct: &str| self.cx.unsupported(&e.f, e.origin, construct);
        let constraints: &Constraints = match &self.cx.program.constraints[asm] {
            Ok(constraints) => constraints,
            Err(constraint) => return Err(unsupported(e, &format!("the inline assembly constraint '{constraint}'"))),
        };
        let Inst { op, ty, flags, .. } = e[value];
        let types = e.types();
        let result_count = if ty.is_aggregate() { types.member_count(ty) } else { (ty != Type::VOID).into() };
        if e.f.args(value).len() != constraints.inputs.len() || result_count != constraints.outputs.len() as u64 {
            return Err(Fault::new(
                e.origin.offset,
                "the constraints do not match the operands of this inline assembly",
            ));
        }
        let fits = |ty: Type, class: Class| Class::exactly(types, ty) == Some(class);
        let convertible = |ty: Type, class: Class| {
            !ty.is_aggregate() && types.is_sized(ty) && (types.bits(ty) <= class.bits() || ty.is_small_int())
        };
        for (position, &input) in constraints.inputs.iter().enumerate() {
            let arg = e.f.args(value)[position];
            let Some(class) = constraints.class_of(input).filter(|&class| !fits(e.ty(arg), class)) else { continue };
            if !convertible(e.ty(arg), class) {
                return Err(unsupported(
                    e,
                    &format!("a '{}' in a {}-bit operand of inline assembly", types.name(e.ty(arg)), class.bits()),
                ));
            }
            e.f.args_mut(value)[position] = e.to_units(arg, Type::int(class.bits()))[0];
        }
        let result_type =
            |index: usize| if ty.is_aggregate() { types.member(ty, index as u64).unwrap_or(ty) } else { ty };
        let outputs = || constraints.outputs.iter().enumerate().map(|(index, &class)| (result_type(index), class));
        if outputs().all(|(ty, class)| fits(ty, class) && class != Class::B128) {
            return Ok(e.revisit(value));
        }
        if let Some((ty, class)) =
            outputs().find(|&(ty, class)| !convertible(ty, class) || types.bits(ty) > class.bits())
        {
            return Err(unsupported(
                e,
                &format!("a '{}' in a {}-bit result of inline assembly", types.name(ty), class.bits()),
            ));
        }
        let count = constraints.outputs.iter().map(|class| class.bits().div_ceil(64)).sum();
        let args = Values::from(e.f.args(value));
        let (registers, mut indices) = (e.flagged(op, Type::tuple(count), flags, &args), 0..);
        let convert = |(ty, class): (Type, Class)| {
            let indices = indices.by_ref().take(class.bits().div_ceil(64) as usize);
            let units: Values =
                indices.map(|index| e.extract(registers, index, Type::int(class.bits().min(64)))).collect();
            e.from_units(&units, ty)
        };
        let results: Values = outputs().map(convert).collect();
        Ok(Some(e.join(ty, &results)))
    }
}

fn to_pieces(e: &mut Editor<'_>, param: &Param, value: Value) -> Values {
    let (types, slot) = (e.types(), Slot::of(e.types(), param, false));
    if param.by_value().is_some() {
        let access = Access::aligned(param.align.unwrap_or(slot.align(types)));
        return abi::pieces(types, param)
            .iter()
            .map(|piece| e.load(piece.ty, value, access.advanced(piece.offset)))
            .collect();
    }
    if let Slot::Scalar(ty) = slot {
        let extend = if param.traits.contains(ParamTraits::SIGN_EXTEND) { Op::SExt } else { Op::ZExt };
        return Values::from_elem(e.cast(extend, value, ty), 1);
    }
    let leaves = e.leaves(value).into_iter();
    leaves
        .flat_map(|(leaf, offset)| e.to_units(leaf, abi::unit(types, e.ty(leaf), slot.align(types), offset)))
        .collect()
}

fn from_pieces(e: &mut Editor<'_>, param: &Param, mut pieces: &[Value]) -> Value {
    match Slot::of(e.types(), param, false) {
        _ if param.ty == Type::VOID => Value::NONE,
        Slot::Scalar(_) => e.cast(Op::Trunc, pieces[0], param.ty),
        Slot::Bytes { .. } => e.from_leaves(param.ty, 0, &mut |e, ty, _| {
            let count = e.types().store_size(ty) / e.types().store_size(e.ty(pieces[0]));
            e.from_units(pieces.split_off(..count as usize).unwrap_or_default(), ty)
        }),
    }
}
