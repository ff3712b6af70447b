//! Casts between address spaces, and the pointers that no instruction takes as they are.

use madcap_ir::*;
use madcap_opt::Editor;

use super::{CONSTANT, input};
use crate::code::Inputs;
use crate::ops::Special;
use crate::{Context, abi, space};

pub fn is_in(e: &mut Editor<'_>, cx: &Context<'_>, flat: Value, space: u32) -> Value {
    let (high, aperture) = (e.to_units(flat, Type::I32)[1], aperture(e, cx, space));
    e.icmp(IntCond::Eq, high, aperture)
}

pub fn guard_stack_atomics(e: &mut Editor<'_>, cx: &Context<'_>) {
    if !cx.is_kernel() || e.any(|inst| matches!(inst.op, Op::Alloca(..) | Op::DynamicAlloca(_))) {
        madcap_opt::guard_stack_atomics(e, |e, pointer| is_in(e, cx, pointer, space::PRIVATE));
    }
}

fn aperture(e: &mut Editor<'_>, cx: &Context<'_>, space: u32) -> Value {
    if !crate::machine::reads_apertures_from_memory(cx.target) {
        return e.emit(Special::Aperture(space).into(), Type::I32, &[]);
    }
    let offset = if space == space::LDS { abi::SHARED_APERTURE_OFFSET } else { abi::PRIVATE_APERTURE_OFFSET };
    let hidden = input(e, Inputs::HIDDEN_ARGUMENTS, CONSTANT);
    e.load(Type::I32, hidden, Access { offset, hints: Hints::INVARIANT, ..Access::aligned(Align::of(4)) })
}

/// Follows inference, which has no more use for the casts.
pub fn lower_space_casts(e: &mut Editor<'_>, cx: &Context<'_>) {
    let is_concerned = |e: &Editor<'_>, inst: &Inst| match inst.op {
        Op::SpaceCast => [inst.ty, e.ty(inst.args[0])].map(|ty| e.types().lane_bits(ty)) != [64; 2],
        Op::ICmp(_) => e.ty(inst.args[0]).is_pointer() && e.types().lane_bits(e.ty(inst.args[0])) > 64,
        op => op.access().is_some() && e.ty(inst.args[0]).space() == space::SHORT_CONSTANT,
    };
    if !e.any(|inst| is_concerned(e, inst)) {
        return;
    }
    e.sweep(|e, value| {
        let inst @ Inst { op, ty, args: [first, second, _], .. } = e[value];
        match op {
            _ if !is_concerned(e, &inst) => None,
            Op::SpaceCast => {
                let lanes = e.pieces(first, e.ty(first).lane());
                let cast = lanes.into_iter().map(|lane| cast(e, cx, lane, ty.lane())).collect::<Option<Vec<_>>>()?;
                Some(e.join(ty, &cast))
            }
            Op::ICmp(_) => {
                let operands =
                    [first, second].map(|pointer| e.cast(Op::PtrToInt, pointer, e.types().as_int(e.ty(pointer))));
                Some(e.emit(op, ty, &operands))
            }
            _ => {
                e.f[value].args[0] = cast(e, cx, first, CONSTANT)?;
                None
            }
        }
    });
}

/// A flat address of LDS or the stack is the aperture above the short one, whose null is all ones.
fn cast(e: &mut Editor<'_>, cx: &Context<'_>, source: Value, to: Type) -> Option<Value> {
    let from = e.ty(source);
    let is_wide = |ty: Type| e.types().bits(ty) == 64;
    let (converted, nulls) = match (from.space(), to.space()) {
        (space::DESCRIPTOR, space::FAT) => {
            let start = e.constant(Type::I32, 0);
            return Some(e.emit(Special::FatPointer.into(), to, &[start, source]));
        }
        (space::FLAT, space::LDS | space::PRIVATE) => (e.to_units(source, Type::I32)[0], Some((0, -1))),
        (space::LDS | space::PRIVATE, space::FLAT) => {
            let halves = [e.to_bits(source), aperture(e, cx, from.space())];
            (e.join(Type::I64, &halves), Some((-1, 0)))
        }
        (_, space::SHORT_CONSTANT) if is_wide(from) => (e.to_units(source, Type::I32)[0], None),
        (space::SHORT_CONSTANT, _) if is_wide(to) => {
            let high = cx.numbers("amdgpu-32bit-address-high-bits").next().unwrap_or(0);
            let halves = [e.to_bits(source), e.constant(Type::I32, high.into())];
            (e.join(Type::I64, &halves), None)
        }
        // The spaces share no byte, so no result could be used.
        (..=space::SHORT_CONSTANT, ..=space::SHORT_CONSTANT) => return Some(e.undef(to)),
        _ => return None,
    };
    let mut object = source;
    while e[object].op == Op::PtrAdd {
        object = e[object].args[0];
    }
    let may_be_null = !matches!(e[object].op, Op::Alloca(..))
        && e.f.const_bits(object).is_none_or(|bits| bits != 0 || from.space() == space::FLAT);
    let Some((null, new_null)) = nulls.filter(|_| may_be_null) else { return Some(e.from_bits(converted, to)) };
    let bits = e.to_bits(source);
    let is_null = e.icmp(IntCond::Eq, bits, null);
    let result = e.select(is_null, new_null, converted);
    Some(e.from_bits(result, to))
}
