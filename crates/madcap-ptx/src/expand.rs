//! Elementary functions of floats from the hardware's approximations, where those are close enough or `afn` allows them.

use std::f64::consts::{LN_2, LOG2_10, LOG2_E, LOG10_2};

use madcap_ir::*;
use madcap_opt::{Editor, Node};

use crate::Context;
use crate::ops::TargetOp;

pub fn expand(e: &mut Editor<'_>, cx: &Context<'_>, node: Node<'_>) -> Option<Value> {
    let Node { op, ty: Type::F32, flags, args: &[x] } = node else { return None };
    let approximate = |e: &mut Editor<'_>, op: TargetOp| e.unary(op.into(), x);
    Some(match op {
        Op::Exp if !flags.contains(Flags::AFN) => madcap_opt::exp_from_exp2(e, x),
        _ if !flags.contains(Flags::AFN) => return None,
        Op::Exp | Op::Exp10 => {
            let power = e.binary(Op::FMul, x, if op == Op::Exp { LOG2_E } else { LOG2_10 });
            e.unary(Op::Exp2, power)
        }
        Op::Log | Op::Log10 => {
            let binary = approximate(e, TargetOp::Log2);
            e.binary(Op::FMul, binary, if op == Op::Log { LN_2 } else { LOG10_2 })
        }
        Op::Log2 => approximate(e, TargetOp::Log2),
        Op::Sin => approximate(e, TargetOp::Sin),
        Op::Cos => approximate(e, TargetOp::Cos),
        Op::Tanh if cx.sm() >= 75 => approximate(e, TargetOp::Tanh),
        _ => return None,
    })
}
