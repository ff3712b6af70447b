//! The elementary functions, without a library or a table in memory.
//!
//! Each reduces its argument, evaluates a polynomial and undoes the reduction, carrying a second float wherever a
//! rounding would show. The steps are integer operations, IEEE operations and explicit fused multiply-adds, and depend
//! on nothing but the type, so every target gets the same bits. `docs/compiling.md` gives the errors.

mod exponential;
mod pair;
mod polynomials;
mod term;
mod trigonometric;

use madcap_ir::*;

use self::exponential::*;
use self::term::formula;
use self::trigonometric::*;
use crate::{Editor, Node, Values};

/// `powi` by a constant up to this is multiplications, each of which may add an ulp of error.
const MAX_MULTIPLIED_POWER: u64 = 16;

pub fn is_elementary(op: Op) -> bool {
    use Op::*;
    matches!(op, Exp | Exp2 | Exp10 | Log | Log2 | Log10 | Pow | Powi | Sinh | Cosh | Tanh)
        || matches!(op, Sin | Cos | Tan | SinPi | CosPi | Asin | Acos | Atan | Atan2)
}

/// Nothing for any other operation, or for `fp128`.
pub fn expand(e: &mut Editor<'_>, node: Node<'_>) -> Option<Value> {
    let Node { op, ty, args, .. } = node;
    if !is_elementary(op) || ty.width() > 64 {
        return None;
    }
    if ty.is_vector() {
        let lane_at = |index| {
            let lane_of = |&arg: &Value| if e.ty(arg) == ty { e.extract(arg, index, ty.lane()) } else { arg };
            let args: Values = args.iter().map(lane_of).collect();
            expand(e, Node { ty: ty.lane(), args: &args, ..node })
        };
        let lanes = (0..ty.lanes()).map(lane_at).collect::<Option<Values>>()?;
        return Some(e.emit(Op::Build, ty, &lanes));
    }
    if ty.width() == 16 {
        let widen = |&arg: &Value| if e.ty(arg) == ty { e.cast(Op::FpExt, arg, Type::F32) } else { arg };
        let args: Values = args.iter().map(widen).collect();
        let single = expand(e, Node { ty: Type::F32, args: &args, ..node })?;
        return Some(e.cast(Op::FpTrunc, single, ty));
    }
    let (x, y) = (args[0], args[args.len() - 1]);
    if let Some(n) = e.f.const_signed(y).filter(|n| n.unsigned_abs() <= MAX_MULTIPLIED_POWER) {
        return Some(multiplied(e, x, n));
    }
    Some(formula(e, [x, y], |[x, y]| match op {
        Op::Exp => exp(x, Base::E),
        Op::Exp2 => exp(x, Base::TWO),
        Op::Exp10 => exp(x, Base::TEN),
        Op::Log => log(x, Base::E),
        Op::Log2 => log(x, Base::TWO),
        Op::Log10 => log(x, Base::TEN),
        Op::Pow => pow(x, y),
        Op::Powi => powi(x, y),
        Op::Sinh | Op::Cosh => sinh_or_cosh(x, op),
        Op::Tanh => tanh(x),
        Op::Asin | Op::Acos => asin_or_acos(x, op),
        Op::Atan => atan(x),
        Op::Atan2 => atan2(x, y),
        _ => circular(x, op),
    }))
}

/// `e^x` for a target that has `exp2`.
pub fn exp_from_exp2(e: &mut Editor<'_>, x: Value) -> Value {
    formula(e, [x], |[x]| exp_by_exp2(x))
}

/// Squares and multiplies. A negative power inverts first, so that nothing overflows on the way to a denormal.
fn multiplied(e: &mut Editor<'_>, x: Value, n: i64) -> Value {
    formula(e, [x], |[x]| {
        let (base, count) = (if n < 0 { x.like(1.0) / x } else { x }, n.unsigned_abs());
        let Some(top) = count.checked_ilog2() else { return x.like(1.0) };
        (0..top).rev().fold(base, |power, bit| if count >> bit & 1 == 1 { power * power * base } else { power * power })
    })
}
