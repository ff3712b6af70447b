//! Algebra on floats. Without fast-math flags a rule changes no result, but for a NaN's payload.

use madcap_ir::*;

use crate::fold::floats::{constant, evaluated, number};
use crate::{Editor, Node};

pub fn rewrite(e: &mut Editor<'_>, node: Node<'_>) -> Option<Value> {
    let Node { op, ty, args, .. } = node;
    match op {
        Op::FCmp(cond) => compare(e, node, cond),
        _ if op.shape() == Shape::Convert => convert(e, node),
        _ if !matches!(op.shape(), Shape::Float(_)) => None,
        _ if args.iter().all(|&arg| e.f.const_bits(arg).is_some()) => evaluated(e, op, ty, args),
        _ => arithmetic(e, node),
    }
}

fn compare(e: &mut Editor<'_>, node: Node<'_>, cond: FloatCond) -> Option<Value> {
    let &[a, b] = node.args else { return None };
    if let (Some(a), Some(b)) = (number(e, a), number(e, b)) {
        return Some(e.constant(node.ty, cond.holds(a.partial_cmp(&b)).into()));
    }
    let both_negated = e[a].op == Op::FNeg && e[b].op == Op::FNeg;
    both_negated.then(|| e.node(Node { args: &[e[b].args[0], e[a].args[0]], ..node }))
}

fn convert(e: &mut Editor<'_>, Node { op, ty, args, .. }: Node<'_>) -> Option<Value> {
    let inner @ Inst { args: [a, b, _], .. } = e[args[0]];
    let is_widened = |e: &Editor<'_>, value: Value| e[value].op == Op::FpExt && e.ty(e[value].args[0]) == ty;
    match op {
        // A 64-bit conversion is many instructions.
        Op::SiToFp | Op::UiToFp if inner.ty == Type::I64 && matches!(inner.op, Op::ZExt | Op::SExt) => {
            let narrow = if inner.op == Op::ZExt { Op::UiToFp } else { (op == Op::SiToFp).then_some(op)? };
            (e.ty(a) == Type::I32).then(|| e.emit(narrow, ty, &[a]))
        }
        Op::FpTrunc if is_widened(e, args[0]) => Some(a),
        // Rounding twice does no harm where the wide format has more than twice the precision.
        Op::FpTrunc
            if matches!(inner.op, Op::FAdd | Op::FSub | Op::FMul | Op::FDiv)
                && matches!((ty, inner.ty), (Type::F16, Type::F32) | (Type::F32, Type::F64))
                && e.uses(args[0]) <= 1 =>
        {
            let mut narrowed = |value: Value| match number(e, value) {
                Some(wide) => constant(e, ty, wide).filter(|&narrow| number(e, narrow) == Some(wide)),
                None => is_widened(e, value).then(|| e[value].args[0]),
            };
            let operands = [narrowed(a)?, narrowed(b)?];
            Some(e.flagged(inner.op, ty, inner.flags & Flags::CONTRACT, &operands))
        }
        _ => None,
    }
}

fn arithmetic(e: &mut Editor<'_>, node: Node<'_>) -> Option<Value> {
    let Node { op, ty, flags, args } = node;
    let (a, &b) = (args[0], args.get(1)?);
    let (first, second) = (number(e, a), number(e, b));
    let is = |found: Option<f64>, wanted: f64| found.is_some_and(|found| found.to_bits() == wanted.to_bits());
    let is_neutral = |found, zero: f64| is(found, zero) || is(found, -zero) && flags.contains(Flags::NSZ);
    let negated = |e: &Editor<'_>, value: Value| (e[value].op == Op::FNeg).then(|| e[value].args[0]);
    let with = |e: &mut Editor<'_>, op, args: &[Value]| e.flagged(op, ty, flags, args);
    Some(match op {
        Op::FAdd if is_neutral(second, -0.0) => a,
        Op::FSub if is_neutral(second, 0.0) => a,
        Op::FSub if is_neutral(first, -0.0) => with(e, Op::FNeg, &[b]),
        Op::FMul | Op::FDiv | Op::Pow if is(second, 1.0) => a,
        Op::FMul | Op::FDiv if is(second, -1.0) => with(e, Op::FNeg, &[a]),
        Op::FMul if second == Some(0.0) && flags.contains(Flags::NNAN | Flags::NSZ) => b,
        Op::FAdd if let Some(b) = negated(e, b) => with(e, Op::FSub, &[a, b]),
        Op::FAdd if let (Some(a), None) = (negated(e, a), second) => with(e, Op::FSub, &[b, a]),
        Op::FSub if let Some(b) = negated(e, b) => with(e, Op::FAdd, &[a, b]),
        Op::FMul | Op::FDiv if let (Some(a), Some(b)) = (negated(e, a), negated(e, b)) => with(e, op, &[a, b]),
        Op::FMul if let (Some(a), Some(factor)) = (negated(e, a), second) => {
            let factor = constant(e, ty, -factor)?;
            with(e, op, &[a, factor])
        }
        Op::FDiv if let Some(divisor) = second.filter(|divisor| divisor.is_normal()) => {
            let is_power_of_two = divisor.to_bits() << 12 == 0;
            let inverse = constant(e, ty, 1.0 / divisor).filter(|_| is_power_of_two || flags.contains(Flags::ARCP))?;
            number(e, inverse).filter(|inverse| inverse.is_normal())?;
            with(e, Op::FMul, &[a, inverse])
        }
        Op::FMul | Op::FAdd
            if e[a].op == op && second.is_some() && (flags & e[a].flags).contains(Flags::REASSOC | Flags::NSZ) =>
        {
            let (inner, outer) = (number(e, e[a].args[1])?, second?);
            let both = constant(e, ty, if op == Op::FMul { inner * outer } else { inner + outer })?;
            number(e, both).filter(|both| both.is_normal())?;
            with(e, op, &[e[a].args[0], both])
        }
        Op::Fma | Op::FMulAdd if is(second, 1.0) => with(e, Op::FAdd, &[a, args[2]]),
        Op::Fma | Op::FMulAdd if is(first, 1.0) => with(e, Op::FAdd, &[b, args[2]]),
        Op::Fma | Op::FMulAdd if is_neutral(number(e, args[2]), -0.0) => with(e, Op::FMul, &[a, b]),
        Op::Minimum | Op::Maximum | Op::CopySign if a == b => a,
        _ => return None,
    })
}
