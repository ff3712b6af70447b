//! The forms of instructions that depend on which registers they were given.

use madcap_amd_isa::{Feature, Form, Inst, Modifier, Op as I, Operand, Slot, Target};

use super::with_operands;
use crate::code::Item;
use crate::select::commuted;

/// The shortest instruction that does the same, or why the GPU cannot run it.
pub fn shortest(mut inst: Inst, target: &Target) -> Result<Inst, &'static str> {
    let (result, source) = (inst[Slot::DST], inst[Slot::SRC0]);
    if inst.op() == I::V_MOV_B32 && (result.is_agpr() || source.is_agpr()) {
        let op = if !source.is_agpr() {
            I::V_ACCVGPR_WRITE_B32
        } else if result.is_agpr() {
            I::V_ACCVGPR_MOV_B32
        } else {
            I::V_ACCVGPR_READ_B32
        };
        return Ok(with_operands(target, op, &[result, source]));
    }
    if !inst.row.format.is_vector_alu() {
        return Ok(inst);
    }
    if target.has(Feature::RealTrue16) {
        for spec in inst.row.operands() {
            if inst.addresses_halves(target, spec) && inst[spec.slot].is_vector() {
                inst[spec.slot] = inst[spec.slot].with(Operand::HALF);
            }
        }
    }
    let has_modifiers = inst.operands.iter().any(|operand| {
        operand.has(Operand::NEG | Operand::ABS)
            || operand.has(Operand::HIGH) && (!operand.has(Operand::HALF) || accumulating(inst.op()).is_some())
    });
    let short = match accumulating(inst.op()) {
        _ if has_modifiers || inst.form() != Form::E64 || inst.is_set(Modifier::Clamp) => None,
        Some(op) => Some(op).filter(|_| result == inst[Slot::SRC2]).and_then(|op| in_short_form(&inst, op, target)),
        None => Some(inst.op()).filter(|_| inst.row.format.is_short()).and_then(|op| in_short_form(&inst, op, target)),
    };
    short.map_or_else(|| check(&inst, target).map(|()| inst), Ok)
}

/// Most instructions have no modifiers, and looking for a wrong one is the greater part of a full check.
fn check(inst: &Inst, target: &Target) -> Result<(), &'static str> {
    let mut bare = Inst::from_row(target, inst.row).in_form(inst.form());
    (bare.operands, bare.literal) = (inst.operands, inst.literal);
    let is_bare =
        bare == *inst && !inst.operands.iter().fold(false, |found, operand| found | operand.has(Operand::HIGH));
    if is_bare { inst.check_form(target).and_then(|()| inst.check_rules(target)) } else { inst.check(target) }
        .map_err(|fault| fault.message)
}

fn accumulating(op: I) -> Option<I> {
    Some(match op {
        I::V_FMA_F32 => I::V_FMAC_F32,
        I::V_FMA_F16 => I::V_FMAC_F16,
        I::V_FMA_F64 => I::V_FMAC_F64,
        I::V_MAD_F32 => I::V_MAC_F32,
        I::V_FMA_DX9_ZERO_F32 => I::V_FMAC_DX9_ZERO_F32,
        I::V_MAD_LEGACY_F32 => I::V_MAC_LEGACY_F32,
        _ => return None,
    })
}

fn in_short_form(long: &Inst, op: I, target: &Target) -> Option<Inst> {
    let swaps = !long[Slot::SRC1].is_off() && !long[Slot::SRC1].is_vector();
    let mut short = if op == long.op() { long.in_form(Form::E32) } else { Inst::new(target, op)? };
    if swaps {
        let is_product = op != long.op();
        short.row = target.row(commuted(op).or(is_product.then_some(op))?)?;
    }
    (short.operands, short.literal) = (long.operands, long.literal);
    if short.row.operand(Slot::SRC2).is_none() {
        short[Slot::SRC2] = Operand::OFF;
    }
    if swaps {
        short.operands.swap(Slot::SRC0.index(), Slot::SRC1.index());
    }
    check(&short, target).is_ok().then_some(short)
}

/// Appends an instruction to the block that begins at `start`, or joins it with the one before.
#[inline]
pub fn push(items: &mut Vec<Item>, start: usize, item: Item, target: &Target) {
    let last =
        items[start..].last_mut().filter(|last| matches!(last.inst.op(), I::S_MOV_B32 | I::S_MOV_B64 | I::V_MOV_B32));
    match last.and_then(|last| Some((joined(&last.inst, &item.inst, target)?, last))) {
        Some((inst, last)) => last.inst = inst,
        None => items.push(item),
    }
}

fn joined(first: &Inst, second: &Inst, target: &Target) -> Option<Inst> {
    let ([to, _, from, ..], [next_to, _, next_from, condition, ..]) = (first.operands, second.operands);
    let pair = |low: Operand, high: Operand| {
        (low.code().is_multiple_of(2) && low.code() + 1 == high.code()).then(|| low.sized(2))
    };
    let both_moves = |op| {
        let source = match () {
            () if from.is_constant() && next_from.is_constant() => {
                let [low, high] =
                    [first, second].map(|half| half.constant(Slot::SRC0).map(|bits| u64::from(bits as u32)));
                let (bits, mut both) = (low? | high? << 32, with_operands(target, op, &[pair(to, next_to)?]));
                both.set_constant(target, Slot::SRC0, bits)?;
                return Some(both)
                    .filter(|both| !(both.has_literal() && op == I::V_MOV_B64) && check(both, target).is_ok());
            }
            () if from.is_constant()
                || from.is_agpr()
                || next_from.is_constant()
                || first.form() != second.form()
                || first.form().is_dpp() =>
            {
                return None;
            }
            () => pair(from, next_from)?,
        };
        Some(with_operands(target, op, &[pair(to, next_to)?, source])).filter(|inst| check(inst, target).is_ok())
    };
    let saves_exec = from.is(Operand::EXEC)
        && next_from.is(Operand::EXEC)
        && next_to.is(Operand::EXEC)
        && condition != to
        && !condition.is(Operand::LITERAL);
    match (first.op(), second.op()) {
        (I::S_MOV_B32, I::S_AND_B32) if saves_exec => {
            Some(with_operands(target, I::S_AND_SAVEEXEC_B32, &[to, condition]))
        }
        (I::S_MOV_B64, I::S_AND_B64) if saves_exec => {
            Some(with_operands(target, I::S_AND_SAVEEXEC_B64, &[to, condition]))
        }
        (I::S_MOV_B32, I::S_MOV_B32) => both_moves(I::S_MOV_B64),
        (I::V_MOV_B32, I::V_MOV_B32) if target.supports(I::V_MOV_B64) => both_moves(I::V_MOV_B64),
        _ => None,
    }
}
