//! Pulls the constants out of address arithmetic, so that they become the offsets of accesses and neighbouring
//! addresses share the rest: `p + 4 * sext(i + 1)` becomes `(p + 4 * sext(i)) + 4`.

use madcap_ir::*;

use crate::Editor;

/// How many operations deep the search for a constant goes.
const DEPTH: u32 = 8;

/// How the value at hand reaches the width of the address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Widening {
    None,
    Signed,
    Unsigned,
}

pub fn split_offsets(e: &mut Editor<'_>) {
    if !e.any(|inst| inst.op == Op::PtrAdd) {
        return;
    }
    e.sweep(|e, value| {
        let Inst { op, ty, args: [mut base, mut bytes, _], .. } = e[value];
        // Nothing else is part of an address, or has one.
        if !(ty.is_small_int() || ty.is_pointer() || op.access().is_some()) || e.names_a_result(value) {
            return None;
        }
        if op != Op::PtrAdd || ty.is_vector() || e.bits_of(bytes).is_some() {
            return e.revisit(value);
        }
        let offset_type = e.ty(bytes);
        let mut constant = constant_in(e, bytes, Widening::None, DEPTH);
        if constant != 0 && (-Access::MAX_FOLDED..Access::MAX_FOLDED).contains(&offset_type.signed(constant as u64)) {
            bytes = without_constant(e, bytes, Widening::None, offset_type, DEPTH);
        } else {
            constant = 0;
        }
        if let Inst { op: Op::PtrAdd, args: [inner, earlier, _], .. } = e[base]
            && let Some(earlier) = e.f.const_signed(earlier)
        {
            (base, constant) = (inner, constant.wrapping_add(earlier));
        }
        if [base, bytes] == e[value].args[..2] {
            return e.revisit(value);
        }
        let variable = e.offset(base, bytes);
        Some(e.offset(variable, constant))
    });
}

/// Whether widening the result of an operation is the same as doing it on widened operands.
pub(crate) fn distributes(inst: &Inst, widening: Widening) -> bool {
    match (inst.op, widening) {
        (Op::Or, _) => inst.flags.contains(Flags::DISJOINT),
        (_, Widening::None) => true,
        (_, Widening::Signed) => inst.flags.contains(Flags::NSW),
        (_, Widening::Unsigned) => inst.flags.contains(Flags::NUW),
    }
}

/// How to look through an extension, if that is possible.
pub(crate) fn through_extension(e: &Editor<'_>, inst: &Inst, widening: Widening) -> Option<Widening> {
    let inner = &e[inst.args[0]];
    let is_non_negative = inst.flags.contains(Flags::NNEG) || e.is_non_negative(inst.args[0]);
    match inst.op {
        Op::SExt => (widening != Widening::Unsigned).then_some(Widening::Signed),
        _ if is_non_negative && !distributes(inner, Widening::Unsigned) => Some(Widening::Signed),
        _ => Some(Widening::Unsigned),
    }
}

fn widened_constant(e: &Editor<'_>, value: Value, widening: Widening) -> Option<i64> {
    if widening == Widening::Unsigned { e.bits_of(value).map(|bits| bits as i64) } else { e.f.const_signed(value) }
}

/// The constant term of a value, as far as it can be found.
fn constant_in(e: &Editor<'_>, value: Value, widening: Widening, depth: u32) -> i64 {
    let inst = &e[value];
    let [a, b, _] = inst.args;
    let inside = |operand| constant_in(e, operand, widening, depth - 1);
    match inst.op {
        Op::Const(_) => widened_constant(e, value, widening).unwrap_or(0),
        _ if depth == 0 || !inst.ty.is_small_int() => 0,
        Op::SExt | Op::ZExt => {
            through_extension(e, inst, widening).map_or(0, |inner| constant_in(e, a, inner, depth - 1))
        }
        Op::Add | Op::Or if distributes(inst, widening) => inside(a).wrapping_add(inside(b)),
        Op::Add => carry_free_part(e, inst),
        Op::Sub if distributes(inst, widening) => inside(a).wrapping_sub(inside(b)),
        Op::Mul if distributes(inst, widening) => {
            widened_constant(e, b, widening).map_or(0, |by| inside(a).wrapping_mul(by))
        }
        Op::Shl if distributes(inst, widening) => e.bits_of(b).map_or(0, |by| inside(a).wrapping_shl(by as u32)),
        Op::LShr | Op::And => constant_bits_in(e, inst).map_or(0, |(_, bits)| bits as i64),
        _ => 0,
    }
}

/// In a sum that may wrap, the low bits of a constant that meet only zeros. Those cannot carry.
fn carry_free_part(e: &Editor<'_>, sum: &Inst) -> i64 {
    let zeros = e.known(sum.args[0]).trailing_zeros().min(sum.ty.width() - 1);
    e.bits_of(sum.args[1]).map_or(0, |bits| (bits & ((1 << zeros) - 1)) as i64)
}

/// Shifting or masking `x | c` does the same to `c`. Gives `x`, and what becomes of `c`.
fn constant_bits_in(e: &Editor<'_>, inst: &Inst) -> Option<(Value, u64)> {
    let inner = Some(&e[inst.args[0]]).filter(|inner| inner.op == Op::Or && inner.flags.contains(Flags::DISJOINT))?;
    let (bits, operand) = (e.bits_of(inner.args[1])?, e.bits_of(inst.args[1])?);
    let bits = if inst.op == Op::And { bits & operand } else { bits.checked_shr(operand as u32)? };
    (bits < inst.ty.sign_bit()).then_some((inner.args[0], bits))
}

/// A value less its [`constant_in`], in the type of the address.
fn without_constant(e: &mut Editor<'_>, value: Value, widening: Widening, ty: Type, depth: u32) -> Value {
    let widen =
        |e: &mut Editor<'_>, value| e.cast(if widening == Widening::Signed { Op::SExt } else { Op::ZExt }, value, ty);
    if constant_in(e, value, widening, depth) == 0 {
        return widen(e, value);
    }
    let inst = e[value];
    let [a, b, _] = inst.args;
    match inst.op {
        Op::Const(_) => e.constant(ty, 0),
        Op::SExt | Op::ZExt => {
            without_constant(e, a, through_extension(e, &inst, widening).unwrap_or(widening), ty, depth - 1)
        }
        Op::LShr | Op::And => {
            let rest = e.binary(inst.op, constant_bits_in(e, &inst).map_or(a, |(rest, _)| rest), b);
            widen(e, rest)
        }
        Op::Add if !distributes(&inst, widening) => {
            let rest = e.add(a, e.bits_of(b).unwrap_or(0) - carry_free_part(e, &inst) as u64);
            widen(e, rest)
        }
        Op::Mul | Op::Shl => {
            let rest = without_constant(e, a, widening, ty, depth - 1);
            e.binary(inst.op, rest, widened_constant(e, b, widening).unwrap_or(0))
        }
        _ => {
            let [a, b] = [a, b].map(|operand| without_constant(e, operand, widening, ty, depth - 1));
            e.binary(if inst.op == Op::Sub { Op::Sub } else { Op::Add }, a, b)
        }
    }
}
