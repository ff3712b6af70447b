//! The intrinsics that other operations can stand for, and the types that their instructions do not take.

use madcap_amd_isa::{Generation, Op as I, symbolic};
use madcap_ir::*;
use madcap_opt::analysis::Known;
use madcap_opt::{Editor, Values};

use super::input;
use super::spaces::is_in;
use crate::flow::for_each_distinct;
use crate::intrinsics::{Action, Buffer, Conversion, Expansion, Intrinsic, Kind};
use crate::ops::Special;
use crate::{Context, abi, space};

const MODE: u32 = 1;
const TRAP_STATUS: u32 = 3;

pub fn lower(e: &mut Editor<'_>, cx: &Context<'_>, value: Value, symbol: Symbol) -> Result<Option<Value>, Fault> {
    // Selection reports one that is unknown, unless it turns out to be in a branch for another GPU.
    let Some((intrinsic, _)) = cx.program.intrinsic(symbol) else { return Ok(None) };
    let (ty, args) = (e.ty(value), Values::from(e.f.args(value)));
    e.f[value].flags = intrinsic.effects();
    Ok(match intrinsic {
        Intrinsic::Expanded(expansion) => Some(expand(e, cx, expansion, ty, &args).ok_or_else(|| {
            cx.unsupported(e.origin, format_args!("'{}' with these types", e.module.symbols[symbol].display_name()))
        })?),
        Intrinsic::WholeWave => Some(super::whole_wave::lower(e, cx, args[0])?),
        Intrinsic::Buffer(buffer) if let Some(split) = split_buffer_access(e, cx, value, buffer) => Some(split),
        Intrinsic::ReadFirstLane | Intrinsic::ReadLane | Intrinsic::WriteLane | Intrinsic::Dpp { .. }
            if ty == Type::I1 =>
        {
            let data = if let Intrinsic::Dpp { has_old } = intrinsic { 1 + usize::from(has_old) } else { args.len() };
            let widen = |(index, &arg)| if index < data { e.unsigned_as(arg, Type::I32) } else { arg };
            let args: Values = args.iter().enumerate().map(widen).collect();
            let moved = e.flagged(Op::Intrinsic(symbol), Type::I32, Flags::CONVERGENT, &args);
            Some(e.cast(Op::Trunc, moved, ty))
        }
        Intrinsic::Instruction(recipe) if recipe.kind == Kind::Lane && [ty, e.ty(args[1])] == [Type::I32; 2] => {
            e.learn(value, Known::at_most(e.known(args[1]).possible(ty).saturating_add(32), ty));
            e.revisit(value)
        }
        _ => e.revisit(value),
    })
}

/// Nothing if the types do not suit it.
fn expand(e: &mut Editor<'_>, cx: &Context<'_>, expansion: Expansion, ty: Type, args: &[Value]) -> Option<Value> {
    Some(match expansion {
        Expansion::Input(which) if abi::ITEMS.contains(&which) && cx.max_item(which) == 0 => e.constant(ty, 0),
        Expansion::Input(which) => {
            let is_id = abi::GROUPS.contains(&which) || abi::ITEMS.contains(&which);
            let read = (e.types().bits(ty) == if is_id { 32 } else { 64 }).then(|| input(e, which, ty))?;
            if abi::ITEMS.contains(&which) {
                e.learn(read, Known::at_most(cx.max_item(which), ty));
            }
            read
        }
        Expansion::WaveSize => e.constant(ty, cx.target.wave_size().into()),
        Expansion::IsIn(space) if ty == Type::I1 && e.ty(args[0]).space() == space::FLAT => {
            is_in(e, cx, args[0], space)
        }
        Expansion::IsIn(_) => return None,
        Expansion::Same(Op::SpaceCast) => e.cast(Op::SpaceCast, args[0], ty),
        Expansion::Same(op) => e.emit(op, ty, args),
        Expansion::Multiply24(extend) => {
            let [a, b] = [args[0], args[1]].map(|factor| {
                let short = e.unsigned_as(factor, Type::int(24));
                e.cast(extend, short, ty)
            });
            e.mul(a, b)
        }
        Expansion::ClampedRsq => {
            let (op, greatest) =
                if ty == Type::F32 { (I::V_RSQ_F32, f32::MAX.into()) } else { (I::V_RSQ_F64, f64::MAX) };
            let root = e.emit(Special::Instruction(op).into(), ty, args);
            let capped = e.binary(Op::MinNum, root, greatest);
            e.binary(Op::MaxNum, capped, -greatest)
        }
        Expansion::Reduce(op) => reduce(e, cx, op, args[0]),
        Expansion::Shuffle if e.types().bits(ty) == 32 => shuffle(e, cx, args[0], args[1]),
        Expansion::Shuffle => return None,
        Expansion::GetMode { with_flags } => {
            let fields: Values = mode_fields(with_flags).map(|field| read_hardware(e, field)).collect();
            e.join(ty, &fields)
        }
        Expansion::SetMode { with_flags } => {
            for (field, bits) in mode_fields(with_flags).zip(e.pieces(args[0], Type::I32)) {
                e.flagged(Special::WriteHardware(field).into(), Type::VOID, Flags::EFFECTS, &[bits]);
            }
            Value::NONE
        }
        Expansion::GetRounding => rounding_mode(e),
        Expansion::Nothing if ty == Type::VOID => Value::NONE,
        Expansion::Nothing => e.undef(ty),
    })
}

fn mode_fields(with_flags: bool) -> impl Iterator<Item = u32> {
    let fields = [(MODE, if with_flags { 23 } else { 19 }), (TRAP_STATUS, 5)];
    fields
        .into_iter()
        .take(1 + usize::from(with_flags))
        .map(|(register, width)| symbolic::hardware_register(register, 0, width))
}

fn read_hardware(e: &mut Editor<'_>, field: u32) -> Value {
    e.flagged(Special::ReadHardware(field).into(), Type::I32, Flags::EFFECTS, &[])
}

/// `FLT_ROUNDS` where singles and doubles round alike. The twelve other combinations are numbered from 8.
fn rounding_mode(e: &mut Editor<'_>) -> Value {
    let mode = read_hardware(e, symbolic::hardware_register(MODE, 0, 4));
    let (single, double) = (e.and(mode, 3), e.lshr(mode, 2));
    let (next, row, skips) = (e.add(single, 1), e.mul(single, 3), e.icmp(IntCond::Ugt, double, single));
    let (standard, correction, position) = (e.and(next, 3), e.cast(Op::SExt, skips, Type::I32), e.add(row, double));
    let index = e.add(position, correction);
    let (mixed, are_alike) = (e.add(index, 8), e.icmp(IntCond::Eq, single, double));
    e.select(are_alike, standard, mixed)
}

fn read_lane(e: &mut Editor<'_>, value: Value, lane: Value) -> Value {
    e.flagged(Special::ReadLane.into(), e.ty(value), Flags::CONVERGENT, &[value, lane])
}

/// Visits the active lanes from the lowest.
pub fn reduce(e: &mut Editor<'_>, cx: &Context<'_>, op: Op, value: Value) -> Value {
    let (ty, mask_type) = (e.ty(value), Type::int(cx.target.wave_size()));
    let identity = match op {
        Op::And | Op::UMin => ty.mask(),
        Op::SMin => ty.mask() >> 1,
        Op::SMax | Op::FAdd => ty.sign_bit(),
        Op::MinNum | Op::MaxNum => ty.mask() >> 1,
        _ => 0,
    };
    let start = [e.flagged(Special::ActiveLanes.into(), mask_type, Flags::CONVERGENT, &[]), e.constant(ty, identity)];
    e.repeat(start, |e, [mask, total]| {
        let lowest = e.flagged(Op::Cttz, mask_type, Flags::NONZERO, &[mask]);
        let (lane, below) = (e.unsigned_as(lowest, Type::I32), e.sub(mask, 1));
        let (term, rest) = (read_lane(e, value, lane), e.and(mask, below));
        (e.icmp(IntCond::Ne, rest, 0), [rest, e.binary(op, total, term)])
    })[1]
}

/// From gfx10, `ds_bpermute` stays within 32 lanes.
fn shuffle(e: &mut Editor<'_>, cx: &Context<'_>, value: Value, lane: Value) -> Value {
    let (ty, lane) = (e.ty(value), e.unsigned_as(lane, Type::I32));
    if cx.target.supports(I::DS_BPERMUTE_B32)
        && (cx.target.generation < Generation::Gfx10 || cx.target.wave_size() == 32)
    {
        let address = e.shl(lane, 2);
        return e.flagged(Special::Permute.into(), ty, Flags::CONVERGENT, &[address, value]);
    }
    for_each_distinct(e, &[lane], ty, |e, first| read_lane(e, value, first[0]))
}

/// Cuts a load or a store of any type into accesses that there are instructions for.
fn split_buffer_access(e: &mut Editor<'_>, cx: &Context<'_>, value: Value, buffer: Buffer) -> Option<Value> {
    let (Inst { op, ty, flags, .. }, mut args) = (e[value], Values::from(e.f.args(value)));
    let is_store = buffer.action == Action::Store;
    let moved = if is_store { e.ty(args[0]) } else { ty };
    let is_plain = buffer.conversion == Conversion::None
        && (is_store || matches!(buffer.action, Action::Load | Action::AtomicLoad));
    if !is_plain || moved.is_compound() || !e.types().is_sized(moved) {
        return None;
    }
    let bytes = e.types().store_size(moved) as u32;
    let unit = Type::int(8 * Align::of((bytes | 4).into()).bytes() as u32);
    let (place, unit_bytes) = (buffer.scalar_offset() - 1, unit.width() / 8);
    let (start, stored) = (args[place], is_store.then(|| e.to_units(args[0], unit)));
    let (mut loaded, mut done) = (Values::new(), 0);
    while done < bytes {
        let has_triple = bytes - done == 12 && cx.target.generation > Generation::Gfx6;
        let size = if has_triple { 12 } else { 1 << (bytes - done).min(16).ilog2() };
        let chunk = if size > 4 { Type::I32.vector(size / 4) } else { Type::int(8 * size) };
        let added = e.constant(e.ty(start), done.into());
        args[place] = e.emit(Op::Add, e.ty(start), &[start, added]);
        if let Some(units) = &stored {
            args[0] = e.from_units(&units[(done / unit_bytes) as usize..][..(size / unit_bytes) as usize], chunk);
            e.flagged(op, ty, flags, &args);
        } else {
            let part = e.flagged(op, chunk, flags, &args);
            loaded.extend(e.to_units(part, unit));
        }
        done += size;
    }
    Some(if is_store { Value::NONE } else { e.from_units(&loaded, ty) })
}
