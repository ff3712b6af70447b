//! Finds the scalar behind a lane.

use madcap_ir::*;

use crate::{Editor, Node};

/// How many inserts are looked past.
const REACH: usize = 32;

pub fn lane(e: &mut Editor<'_>, Node { op, ty, args, .. }: Node<'_>) -> Option<Value> {
    let fixed = |e: &Editor<'_>, index| e.bits_of(index).filter(|&at| at < e.ty(args[0]).lanes().into());
    match op {
        Op::ExtractAt => fixed(e, args[1]).map(|at| e.extract(args[0], at as u32, ty)),
        Op::InsertAt => fixed(e, args[2]).map(|at| e.emit(Op::Insert(at as u32), ty, &args[..2])),
        Op::Extract(index) => extract(e, args[0], index, ty),
        _ => None,
    }
}

fn extract(e: &mut Editor<'_>, whole: Value, index: u32, ty: Type) -> Option<Value> {
    let from = e.ty(whole);
    if !from.is_aggregate() && (!from.is_vector() || ty != from.lane()) {
        return None;
    }
    if let Inst { op: Op::Shuffle(_), args: [a, b, _], .. } = e[whole] {
        let (picked, count) = (e.f.shuffle_mask(whole)[index as usize], e.ty(a).lanes());
        return Some(match picked {
            Function::UNDEF_LANE => e.undef(ty),
            _ => e.extract(if picked < count { a } else { b }, picked % count, ty),
        });
    }
    let is_elsewhere = |inst: &Inst| {
        matches!(inst.op, Op::Insert(at) if at != index) && (from.is_aggregate() || e.ty(inst.args[1]) == ty)
    };
    let below = |&value: &Value| is_elsewhere(&e[value]).then(|| e[value].args[0]);
    let source = std::iter::successors(Some(whole), below).take(REACH).last()?;
    (source != whole && below(&source).is_none()).then(|| e.extract(source, index, ty))
}
