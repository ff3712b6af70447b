//! Portable floats: settles every choice that could change a float's bits, on the IR as it was read.
//!
//! Afterwards each float operation has one IEEE 754 result, which every later pass and every GPU must keep. Nothing here
//! asks about the target or looks at more than an instruction's operands. `docs/floats.md` gives the rule.

use madcap_ir::*;

use crate::multiply_add::fused;
use crate::{Editor, Neutral, Node, Values};

/// Without `fuses`, the pairs that the rule picks are left apart. Gives the bodies, and where those pairs are.
pub fn make_portable(module: &mut Module, functions: Vec<Function>, fuses: bool) -> (Vec<Function>, Vec<Origin>) {
    for data in module.symbols.values_mut() {
        if let SymbolKind::Function(prototype) = &mut data.kind {
            prototype
                .attributes
                .strings
                .retain(|(key, _)| !key.starts_with("denormal-fp-math") && &**key != "nvptx-f32ftz");
        }
    }
    let answers = [("nvvm-reflect-ftz", 0), ("nvvm-reflect-prec-sqrt", 1)];
    module.flags.splice(0..0, answers.map(|(name, answer)| (name.to_owned(), answer)));
    let mut left_apart = Vec::new();
    let settle = |f: Function| {
        let mut e = Editor::new(module, &Neutral, f);
        e.sweep(|e, value| {
            let fusion = fusion(e, value);
            if fusion.is_some() && !fuses {
                left_apart.push(e.origin);
                return None;
            }
            fusion.or_else(|| exact_form(e, value))
        });
        e.f.placed().collect::<Vec<_>>().into_iter().for_each(|value| e.f[value].flags -= Flags::FAST);
        crate::dead_code::remove_dead_code(&mut e);
        e.f
    };
    (functions.into_iter().map(settle).collect(), left_apart)
}

fn fusion(e: &mut Editor<'_>, value: Value) -> Option<Value> {
    let Inst { op, ty, args, .. } = e[value];
    match op {
        Op::FMulAdd => Some(e.emit(Op::Fma, ty, &args)),
        _ => fused(e, value, |inst| inst.flags.contains(Flags::CONTRACT), |_, _| 0),
    }
}

/// For an operation that GPUs do each in their own way, steps that they all do alike.
fn exact_form(e: &mut Editor<'_>, value: Value) -> Option<Value> {
    let Inst { op, ty, args: [x, ..], .. } = e[value];
    match op {
        Op::FpToSi => Some(e.emit(Op::FpToSiSat, ty, &[x])),
        Op::FpToUi => Some(e.emit(Op::FpToUiSat, ty, &[x])),
        // AMD's instruction for halves is not correctly rounded, and a float's root is precise enough to round again.
        Op::Sqrt if ty.width() == 16 => {
            let wide = e.cast(Op::FpExt, x, ty.with_lane(Type::F32));
            let root = e.unary(Op::Sqrt, wide);
            Some(e.cast(Op::FpTrunc, root, ty))
        }
        _ if crate::maths::is_elementary(op) => {
            let args = Values::from(e.f.args(value));
            crate::maths::expand(e, Node { op, ty, flags: Flags::empty(), args: &args })
        }
        _ => None,
    }
}
