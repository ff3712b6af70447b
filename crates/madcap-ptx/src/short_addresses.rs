//! Computes the addresses of shared memory in 32 bits, which is all that the hardware reads of them.
//!
//! Each sum gets a short twin beside it, which only accesses use. Any other user keeps the long one, and the rest die.

use madcap_ir::*;
use madcap_opt::Editor;

use crate::{Context, space};

/// How far into an offset the narrowing goes.
const DEPTH: u32 = 4;

pub fn shorten_addresses(e: &mut Editor<'_>, _: &Context<'_>) {
    let types = e.types();
    let is_long = |ty: Type| ty == Type::pointer(space::SHARED) && types.bits(ty) == 64;
    if !e.any(|inst| inst.op == Op::PtrAdd && is_long(inst.ty)) {
        return;
    }
    let mut twins = vec![Value::NONE; e.f.value_count()];
    e.sweep(|e, value| {
        let Inst { op, ty, args: [base, bytes, _], .. } = e[value];
        let twin = twins.get(base.index()).and_then(|twin| twin.some());
        if op == Op::PtrAdd && is_long(ty) {
            let start = twin.unwrap_or_else(|| {
                let bits = e.to_bits(base);
                e.cast(Op::Trunc, bits, Type::I32)
            });
            let bytes = narrowed(e, bytes, DEPTH);
            twins[value.index()] = e.add(start, bytes);
        } else if let (Some(_), Some(twin)) = (op.access(), twin) {
            e.f[value].args[0] = e.raw(Op::IntToPtr, Type::pointer(space::SHORT_SHARED), &[twin]);
        }
        None
    });
    // Selection needs to see which products have lost a user.
    madcap_opt::passes::remove_dead_code(e);
}

/// The low word of a long integer, from the low words of its operands where those decide it.
fn narrowed(e: &mut Editor<'_>, value: Value, depth: u32) -> Value {
    let Inst { op, args: [a, b, _], .. } = e[value];
    let keeps_low_words = matches!(op, Op::Add | Op::Sub | Op::Mul | Op::And | Op::Or | Op::Xor)
        || op == Op::Shl && e.bits_of(b).is_some_and(|amount| amount < 32);
    if depth == 0 || !keeps_low_words {
        return e.cast(Op::Trunc, value, Type::I32);
    }
    let [a, b] = [a, b].map(|operand| narrowed(e, operand, depth - 1));
    e.binary(op, a, b)
}
