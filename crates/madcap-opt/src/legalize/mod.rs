//! Rewrites a function to use only the types and operations that the target has.
//!
//! There is one rule, which takes a single step: it splits a vector, widens or splits an integer, narrows an access or
//! expands an operation. The editor applies it again to whatever that step emits, so each expansion is written once, in
//! terms of any types, and comes out legal. The rule stays in force for the passes that follow.
//!
//! Afterwards every value [`is_register`], except for:
//!
//! - an `i8` that is loaded, stored, extended, truncated to, or a piece of a register;
//! - a vector or wide integer that a load, a store or a target's instruction takes or gives in several registers,
//!   which only [`Op::Build`] makes and only [`Op::Extract`] reads;
//! - what has no expansion, which is left for the back end to report.

mod atomics;
mod conversions;
pub(crate) mod floats;
mod integers;
mod memory;
mod vectors;
mod widths;

use madcap_ir::*;

use crate::{Editor, Node, is_register};

pub fn legalize(e: &mut Editor<'_>) {
    e.split_phis(
        |e, phi| !is_register(e.ty(phi)),
        |e, _, value| e.registers_of(&[value]),
        |e, phi, registers| e.from_registers(e.ty(phi), &mut registers.iter().copied()),
    );
    let inner = if e.any(|inst| matches!(inst.op, Op::Insert(_))) { e.inner_inserts() } else { Vec::new() };
    e.rule = Some(lower);
    e.sweep(
        |e, value| {
            if inner.get(value.index()) == Some(&true) || e.names_a_result(value) { None } else { e.revisit(value) }
        },
    );
}

fn lower(e: &mut Editor<'_>, node: Node<'_>) -> Option<Value> {
    use Op::*;
    let operand = e.ty(*node.args.first()?);
    match node.op {
        Load(access) => memory::load(e, node, access),
        Store(access) => memory::store(e, node, access),
        Atomic(..) | CompareSwap(_) => atomics::lower(e, node),
        Call(_) | Intrinsic(_) | Asm(_) | Target(_) | AddLimbs | SubLimbs | Return => None,
        _ if operand.is_compound() || node.ty.is_compound() => None,
        _ if operand.is_vector() || node.ty.is_vector() => vectors::lower(e, node),
        Add | Sub | Mul | Shl | LShr | AShr | And | Or | Xor | ICmp(_) | Select | Freeze | Trunc | ZExt | SExt
        | Build | Extract(_) => widths::lower(e, node),
        FMulAdd => Some(floats::multiply_add(e, node)),
        Bitcast | PtrAdd | PtrToInt | IntToPtr | SpaceCast | Branch | Switch => None,
        _ if is_register(operand) && is_register(node.ty) && e.machine.supports(node.op, node.ty, operand) => None,
        UDiv | SDiv | URem | SRem
            if is_register(operand)
                && let Some(cheaper) = crate::division::reduce(e, node) =>
        {
            Some(cheaper)
        }
        _ if let Some(expanded) = e.machine.expand(e, node) => Some(expanded),
        op => match op.shape() {
            Shape::Int(_) | Shape::Overflow => integers::expand(e, node),
            Shape::Convert => conversions::expand(e, node),
            _ if operand.is_float() => floats::expand(e, node),
            _ => None,
        },
    }
}
