//! The calling convention of functions that are not kernels.

use crate::flow::for_each_distinct;
use crate::ops::Special;
use crate::{Context, abi};
use madcap_ir::*;
use madcap_opt::{Editor, Node, Values, part_type};

use super::PRIVATE;

const MAX_ARGUMENT_BYTES: u64 = 1 << 20;

/// The caller then passes the address of a stack slot for it, before the other arguments.
fn returns_in_memory(types: &Types, signature: &Signature) -> bool {
    let result = signature.result.ty;
    result != Type::VOID && (types.scalars(result) > 256 || dword_count(types, result) > abi::RESULT_VGPRS)
}

pub(super) fn check_signature(e: &Editor<'_>, cx: &Context<'_>, signature: &Signature) -> Result<(), Fault> {
    let types = e.types();
    let objects = signature.params.iter().map(|param| param.pointee.unwrap_or(param.ty));
    let size = objects.clone().fold(0u64, |sum, ty| sum.saturating_add(types.size(ty).max(types.scalars(ty))));

    let construct = match () {
        _ if signature.convention == Convention::Shader => "a shader calling convention",
        _ if !objects.clone().all(|ty| types.is_sized(ty)) || size > MAX_ARGUMENT_BYTES => {
            "passing what has no size or is over the limit of 1 MiB"
        }

        _ => return Ok(()),
    };
    Err(cx.unsupported(e.origin, construct))
}

/// Pairs of 16-bit lanes share a dword, and any other lane has its own.
fn is_paired(leaf: Type) -> bool {
    !leaf.is_pointer() && leaf.width() == 16
}

fn dword_count(types: &Types, ty: Type) -> u32 {
    match ty {
        Type::VOID => 0,
        _ if ty.is_aggregate() => types.members(ty).map(|(member, _)| dword_count(types, member)).sum(),
        _ if is_paired(ty) => ty.lanes().div_ceil(2),
        _ => ty.lanes() * types.lane_bits(ty).div_ceil(32),
    }
}

fn to_dwords(e: &mut Editor<'_>, param: &Param, value: Value) -> Values {
    if param.ty.is_small_int()
        && param.ty.width() < 32
        && param.traits.intersects(ParamTraits::SIGN_EXTEND | ParamTraits::ZERO_EXTEND)
    {
        let extend = if param.traits.contains(ParamTraits::SIGN_EXTEND) { Op::SExt } else { Op::ZExt };
        return Values::from_elem(e.cast(extend, value, Type::I32), 1);
    }
    let mut dwords = Values::new();
    for (leaf, _) in e.leaves(value) {
        let (ty, lane) = (e.ty(leaf), e.ty(leaf).lane());
        let mut pieces = e.pieces(leaf, if is_paired(ty) { part_type(ty) } else { lane });
        if is_paired(ty) && part_type(ty) == lane {
            pieces.push(e.undef(lane));
            pieces = pieces.chunks_exact(2).map(|pair| e.join(lane.vector(2), pair)).collect();
        }
        dwords.extend(pieces.into_iter().flat_map(|piece| e.to_units(piece, Type::I32)));
    }
    dwords
}

fn from_dwords(e: &mut Editor<'_>, ty: Type, mut dwords: &[Value]) -> Value {
    if ty == Type::VOID {
        return Value::NONE;
    }
    e.from_leaves(ty, 0, &mut |e, leaf, _| {
        let piece = if is_paired(leaf) { leaf } else { leaf.lane() };
        let count = dword_count(e.types(), piece) as usize;
        let next = |_| e.from_units(dwords.split_off(..count).unwrap_or_default(), piece);
        let pieces: Values = (0..leaf.lanes() / piece.lanes()).map(next).collect();
        e.join(leaf, &pieces)
    })
}

/// Where a dword of an argument, or a `byval` object, is passed.
#[derive(Clone, Copy)]
enum Home {
    Vector(u32),
    /// For an `inreg` parameter.
    Scalar(u32),
    Stack(u32),
}

/// The homes of each parameter, and the bytes of stack that they take.
fn homes(cx: &Context<'_>, signature: &Signature) -> (Vec<Vec<Home>>, u32) {
    let (types, mut scalars) = (&cx.program.module.types, abi::argument_sgprs(cx.target));
    let (mut registers, mut end) = (u32::from(returns_in_memory(types, signature))..abi::ARGUMENT_VGPRS, 0u32);
    let mut on_stack = |size: u64, align: u64| {
        let offset = end.next_multiple_of(align.clamp(4, abi::STACK_ALIGN.into()) as u32);
        end = offset + size as u32;
        Home::Stack(offset)
    };
    let of_param = |param: &Param| match param.by_value() {
        Some(object) => vec![on_stack(types.size(object), param.align.map_or(types.align(object), Align::bytes))],
        None => (0..dword_count(types, param.ty))
            .map(|_| {
                let scalar = param.traits.contains(ParamTraits::IN_REGISTER).then(|| scalars.next()).flatten();
                scalar
                    .map(Home::Scalar)
                    .or_else(|| registers.next().map(Home::Vector))
                    .unwrap_or_else(|| on_stack(4, 4))
            })
            .collect(),
    };
    (signature.params.iter().map(of_param).collect(), end.next_multiple_of(abi::STACK_ALIGN))
}

pub fn stack_argument_bytes(cx: &Context<'_>) -> u32 {
    homes(cx, &cx.prototype.signature).1
}

fn stack_access(offset: u32) -> Access {
    Access::aligned(Align::of(abi::STACK_ALIGN.into())).advanced(offset.into())
}

pub(super) fn function_parameters(e: &mut Editor<'_>, cx: &Context<'_>) {
    let signature = &cx.prototype.signature;
    let (homes, bytes) = homes(cx, signature);
    let area = e.emit(Special::IncomingArea(bytes).into(), PRIVATE, &[]);
    for (index, (param, homes)) in signature.params.iter().zip(homes).enumerate() {
        let fetch = |home| match home {
            Home::Vector(number) => e.emit(Special::Argument(number).into(), Type::I32, &[]),
            Home::Scalar(number) => e.emit(Special::ScalarArgument(number).into(), Type::I32, &[]),
            Home::Stack(offset) if param.by_value().is_some() => e.offset(area, offset),
            Home::Stack(offset) => e.load(Type::I32, area, stack_access(offset)),
        };
        let fetched: Values = homes.into_iter().map(fetch).collect();
        let lowered = if param.by_value().is_some() {
            e.cast(Op::SpaceCast, fetched[0], param.ty)
        } else {
            from_dwords(e, param.ty, &fetched)
        };
        e.replace(e.f.params[index], lowered);
    }
}

pub(super) fn lower_call(
    e: &mut Editor<'_>,
    cx: &Context<'_>,
    value: Value,
    signature: &Signature,
    result_slots: &mut Vec<Value>,
) -> Result<Value, Fault> {
    check_signature(e, cx, signature)?;
    let (args, (homes, bytes)) = (Values::from(e.f.args(value)), homes(cx, signature));
    if let Op::Symbol(callee) = e[args[0]].op
        && e.module.prototype(callee).is_some_and(|callee| callee.signature.convention == Convention::Kernel)
    {
        return Err(cx.unsupported(e.origin, "a call to a kernel"));
    }
    // A dynamic slot moves the area.
    let area = e.flagged(Special::OutgoingArea(bytes).into(), PRIVATE, Flags::READS, &[]);
    let mut scalars = Values::new();
    let (mut operands, result) = (Values::from_elem(args[0], 1), signature.result.ty);
    let slot = returns_in_memory(e.types(), signature).then(|| {
        let op = Op::Alloca(e.types().size(result).min(u32::MAX.into()) as u32, Align::of(abi::STACK_ALIGN.into()));
        let slot = *result_slots.push_mut(e.create(Node { op, ty: PRIVATE, flags: Flags::empty(), args: &[] }));
        operands.push(e.to_bits(slot));
        slot
    });
    for ((param, homes), &arg) in signature.params.iter().zip(homes).zip(&args[1..]) {
        if let (Some(object), &[Home::Stack(offset)]) = (param.by_value(), &homes[..]) {
            let (copy, length) = (e.offset(area, offset), e.constant(Type::I32, e.types().size(object)));
            let transfer =
                Transfer { to: stack_access(offset).align, from: param.align.unwrap_or_default(), volatile: false };
            e.emit(Op::MemCopy(transfer), Type::VOID, &[copy, arg, length]);
            continue;
        }
        for (dword, home) in to_dwords(e, param, arg).into_iter().zip(homes) {
            match home {
                Home::Vector(_) => operands.push(dword),
                Home::Scalar(_) => scalars.push(dword),
                Home::Stack(offset) => e.store(area, dword, stack_access(offset)),
            }
        }
    }
    let count = if slot.is_some() { 0 } else { dword_count(e.types(), result) };
    let ty = if count == 0 { Type::VOID } else { Type::I32.vector(count) };
    let call = |e: &mut Editor<'_>, callee: &[Value]| {
        e.flagged(
            Special::Call(scalars.len() as u32).into(),
            ty,
            Flags::EFFECTS,
            &[callee, &scalars, &operands[1..]].concat(),
        )
    };
    let results = if let Op::Symbol(_) = e[args[0]].op {
        call(e, &args[..1])
    } else {
        for_each_distinct(e, &args[..1], ty, call)
    };
    let dwords: Values = (0..count).map(|index| e.extract(results, index, Type::I32)).collect();
    Ok(match slot {
        Some(slot) => e.load(result, slot, stack_access(0)),
        None => from_dwords(e, result, &dwords),
    })
}

/// Hands a result over, just before the `ret`.
pub(super) fn lower_result(e: &mut Editor<'_>, cx: &Context<'_>, result: Value) {
    if returns_in_memory(e.types(), &cx.prototype.signature) {
        let address = e.emit(Special::Argument(0).into(), Type::I32, &[]);
        let slot = e.from_bits(address, PRIVATE);
        e.store(slot, result, Access::aligned(Align::of(4)));
    } else {
        let dwords = to_dwords(e, &cx.prototype.signature.result, result);
        e.flagged(Special::Result.into(), Type::VOID, Flags::WRITES, &dwords);
    }
}
