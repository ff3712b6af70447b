//! Makes the calling conventions, LDS addresses and address space casts explicit.
//!
//! A kernel's parameters that fill whole registers stay leaves, which selection loads all at once.

mod calls;
mod intrinsics;
mod spaces;
mod whole_wave;

use madcap_ir::*;
use madcap_opt::analysis::Known;
use madcap_opt::{Editor, is_register};

pub use self::calls::stack_argument_bytes;
use self::calls::{check_signature, function_parameters, lower_call};
pub use self::spaces::{guard_stack_atomics, lower_space_casts};
use crate::code::Inputs;

use crate::intrinsics::{Expansion, Intrinsic};
use crate::ops::Special;
use crate::{Context, abi, space};

const CONSTANT: Type = Type::pointer(space::CONSTANT);
const PRIVATE: Type = Type::pointer(space::PRIVATE);

pub fn lower(e: &mut Editor<'_>, cx: &Context<'_>) -> Result<(), Fault> {
    e.origin = e.f.origin;
    check_signature(e, cx, &cx.prototype.signature)?;
    e.at_start_of(Block::ENTRY, |e| {
        if cx.is_kernel() {
            kernel_parameters(e, cx)
        } else {
            function_parameters(e, cx)
        }
        lower_symbols(e, cx)
    })?;
    let mut result_slots = Vec::new();
    e.try_sweep(|e, value| {
        let Inst { op, ty, args: [first, ..], .. } = e[value];
        Ok(match op {
            Op::Intrinsic(symbol) => return intrinsics::lower(e, cx, value, symbol),
            Op::Call(call) => Some(lower_call(e, cx, value, &e.module.calls[call], &mut result_slots)?),
            Op::Alloca(..) if ty != PRIVATE => {
                let slot = e.raw(op, PRIVATE, &[]);
                Some(e.cast(Op::SpaceCast, slot, ty))
            }
            Op::DynamicAlloca(_) => {
                // The stack pointer is the whole wave's.
                let size = e.unsigned_as(first, Type::I32);
                let greatest = intrinsics::reduce(e, cx, Op::UMax, size);
                let memory = e.raw(op, PRIVATE, &[greatest]);
                Some(e.cast(Op::SpaceCast, memory, ty))
            }
            Op::Return if first != Value::NONE => {
                calls::lower_result(e, cx, first);
                let nothing = e.undef(e.ty(first));
                e.f.set_args(value, &[nothing]);
                None
            }
            _ => e.revisit(value),
        })
    })?;
    e.f[Block::ENTRY].insts.splice(0..0, result_slots);
    Ok(())
}

fn lower_symbols(e: &mut Editor<'_>, cx: &Context<'_>) -> Result<(), Fault> {
    for value in e.f.values() {
        let Inst { op: Op::Symbol(named), ty, .. } = e[value] else { continue };
        let (symbol, offset) = e.module.resolve(named);
        let lowered = match ty.space() {
            space::LDS | space::GDS => {
                let address =
                    cx.program.lds_address(cx, symbol).ok_or_else(|| cx.unsupported(e.origin, "a function in LDS"))?;
                let start = e.constant(ty, 0);
                e.learn(start, Known::aligned(Align::MAX));
                e.offset(start, i64::from(address) + offset)
            }
            _ if symbol == named => continue,
            _ => {
                let start = e.leaf(Op::Symbol(symbol), ty);
                e.offset(start, offset)
            }
        };
        e.replace(value, lowered);
    }
    Ok(())
}

pub fn input(e: &mut Editor<'_>, input: Inputs, ty: Type) -> Value {
    let value = e.emit(Special::Input(input).into(), ty, &[]);
    if ty.is_pointer() {
        e.learn(value, Known::aligned(Align::of(if input == Inputs::KERNARG_POINTER { 16 } else { 8 })));
    }
    value
}

/// Whether a kernel's parameter is left for selection to load.
pub fn is_loaded_at_entry(types: &Types, param: &Param) -> bool {
    is_register(param.ty) && param.pointee.is_none() && (32..=128).contains(&types.bits(param.ty))
}

fn kernel_parameters(e: &mut Editor<'_>, cx: &Context<'_>) {
    let signature = &cx.prototype.signature;
    let (places, _) = abi::kernel_arguments(e.types(), signature);
    for (index, param) in signature
        .params
        .iter()
        .enumerate()
        .filter(|(_, param)| !is_loaded_at_entry(&e.module.types, param))
        .collect::<Vec<_>>()
    {
        let (arguments, offset) = (input(e, Inputs::KERNARG_POINTER, CONSTANT), places[index].0);
        let address = e.offset(arguments, offset);
        let access = Access { hints: Hints::INVARIANT, ..Access::aligned(Align::of((offset | 16).into())) };
        let lowered = if param.pointee.is_some() {
            e.cast(Op::SpaceCast, address, param.ty)
        } else {
            e.load(param.ty, address, access)
        };
        e.replace(e.f.params[index], lowered);
    }
}

/// The part of lowering that the optimiser gains by, and that leaves the survey of the module all it needs.
pub(crate) fn refine(e: &mut Editor<'_>, cx: &Context<'_>, call: Value) -> Option<Value> {
    let Inst { op: Op::Intrinsic(symbol), ty, .. } = e[call] else { return None };
    let (intrinsic, _) = cx.program.intrinsic(symbol)?;
    e.f[call].flags = intrinsic.effects();
    match intrinsic {
        Intrinsic::Expanded(Expansion::WaveSize) if ty.is_small_int() => {
            return Some(e.constant(ty, cx.target.wave_size().into()));
        }
        Intrinsic::Expanded(Expansion::Input(which)) if abi::ITEMS.contains(&which) && ty == Type::I32 => {
            e.learn(call, Known::at_most(cx.max_item(which), ty));
        }
        Intrinsic::Instruction(recipe) if ty == Type::I32 && cx.target.wave_size() == 32 => match recipe.op {
            madcap_amd_isa::Op::V_MBCNT_HI_U32_B32 => return Some(e[call].args[1]),
            madcap_amd_isa::Op::V_MBCNT_LO_U32_B32 => {
                e.learn(call, Known::at_most(e.known(e[call].args[1]).possible(ty) + 31, ty))
            }
            _ => {}
        },
        _ => {}
    }
    None
}

pub fn mark_global_pointers(e: &mut Editor<'_>) {
    madcap_opt::mark_global_pointers(e, space::CONSTANT);
}
