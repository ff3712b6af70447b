//! Loops for the operands that must be scalar but may differ between lanes.

use madcap_ir::*;
use madcap_opt::{Editor, Values};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::{Divergence, Layout, normalize_control_flow};
use crate::intrinsics::Intrinsic;
use crate::ops::{Lanes, Special};
use crate::{Context, space};

/// Runs `body` once for each combination that `varying` has in some lane, with just those lanes.
pub fn for_each_distinct(
    e: &mut Editor<'_>,
    varying: &[Value],
    ty: Type,
    body: impl FnOnce(&mut Editor<'_>, &[Value]) -> Value,
) -> Value {
    let nothing = if ty == Type::VOID { Value::NONE } else { e.undef(ty) };
    let [result] = e.repeat([nothing], |e, _| {
        let flags = Flags::CONVERGENT | Flags::WRITES;
        let firsts: Values =
            varying.iter().map(|&value| e.flagged(Special::FirstLane.into(), e.ty(value), flags, &[value])).collect();
        let is_served = e.emit(Special::HalvesAgree.into(), Type::I1, &[varying, &firsts].concat());
        let result = e.if_else(is_served, |e| body(e, &firsts), |_| nothing);
        (e.not(is_served), [result])
    });
    result
}

/// The control flow must be normal, and is left so.
pub fn serve_buffers_in_turn(e: &mut Editor<'_>, cx: &Context<'_>) {
    let is_doubtful = |&value: &Value| {
        scalar_operands(e, cx, value)
            .into_iter()
            .any(|place| !is_plainly_uniform(e, cx, e.f.args(value)[place], UNIFORM_DEPTH))
    };
    let accesses: Vec<_> =
        e.f.placed()
            .filter(|&value| matches!(e[value].op, Op::Intrinsic(_)) || e[value].op.access().is_some())
            .filter(is_doubtful)
            .collect();
    if accesses.is_empty() {
        return;
    }
    let (divergence, origins) = (Divergence::of(e, cx, &Layout::of(e)), fat_pointer_origins(e));
    let plan = |&access: &Value| {
        let operands = scalar_operands(e, cx, access).into_iter().map(|place| (place, e.f.args(access)[place]));
        let sources = operands.map(|(place, arg)| (place, origins.get(&arg).copied().unwrap_or(arg)));
        (access, sources.map(|(place, source)| (place, source, divergence.is_divergent(source))).collect::<Vec<_>>())
    };
    let mut plans: FxHashMap<_, _> = accesses.iter().map(plan).collect();
    plans.retain(|_, plan| plan.iter().any(|&(_, source, is_divergent)| is_divergent || is_fat(e, source)));
    if plans.is_empty() {
        return;
    }
    e.sweep(|e, value| {
        let (plan, Inst { op, ty, flags, .. }) = (plans.get(&value)?, e[value]);
        let mut args = Values::from(e.f.args(value));
        let scalar = |&(place, source, is_divergent): &(usize, Value, bool)| match is_fat(e, source) {
            true => e.raw(
                Special::Descriptor.into(),
                Type::pointer(space::DESCRIPTOR),
                &[if is_divergent { args[place] } else { source }],
            ),
            false => args[place],
        };
        let scalars: Values = plan.iter().map(scalar).collect();
        let mut access = |e: &mut Editor<'_>, scalars: &[Value]| {
            for (&(place, ..), &scalar) in plan.iter().zip(scalars) {
                args[place] = if is_fat(e, args[place]) {
                    e.raw(Special::FatPointer.into(), FAT, &[args[place], scalar])
                } else {
                    scalar
                };
            }
            e.verbatim(madcap_opt::Node { op, ty, flags, args: &args })
        };
        Some(match plan.iter().any(|&(.., is_divergent)| is_divergent) {
            true => for_each_distinct(e, &scalars, ty, |e, firsts| {
                Some(access(e, firsts)).filter(|_| ty != Type::VOID).unwrap_or_default()
            }),
            false => access(e, &scalars),
        })
    });
    normalize_control_flow(e);
}

/// How many operations deep [`is_plainly_uniform`] looks.
const UNIFORM_DEPTH: u32 = 6;

/// Most descriptors come straight from a kernel's parameters, and need no analysis. A value that is so made is the same
/// in each round of any loop.
fn is_plainly_uniform(e: &Editor<'_>, cx: &Context<'_>, value: Value, depth: u32) -> bool {
    let op = e[value].op;
    let is_computed = || op != Op::Phi && e[value].effects().is_empty() && cx.lanes(e, value) == Lanes::Follow;
    !is_fat(e, value)
        && (op.is_leaf()
            || depth > 0
                && is_computed()
                && e.f.args(value).iter().all(|&arg| is_plainly_uniform(e, cx, arg, depth - 1)))
}

const FAT: Type = Type::pointer(space::FAT);

fn is_fat(e: &Editor<'_>, value: Value) -> bool {
    e.ty(value) == FAT
}

/// Which operands of an instruction the hardware takes from scalar registers. Of a fat pointer, that is the descriptor.
fn scalar_operands(e: &Editor<'_>, cx: &Context<'_>, value: Value) -> SmallVec<[usize; 3]> {
    let Inst { op, args: [first, ..], .. } = e[value];
    match cx.intrinsic(&e[value]) {
        Some(Intrinsic::Buffer(buffer)) => smallvec![buffer.descriptor(), buffer.scalar_offset()],
        Some(Intrinsic::ScalarBufferLoad) => smallvec![0],
        Some(Intrinsic::LoadToLds) if is_fat(e, e.f.args(value)[0]) => smallvec![0],
        None if op.access().is_some() && is_fat(e, first) => smallvec![0],
        _ => SmallVec::new(),
    }
}

/// For each fat pointer that always has the descriptor of one earlier pointer, that pointer.
fn fat_pointer_origins(e: &Editor<'_>) -> FxHashMap<Value, Value> {
    let mut origins = FxHashMap::default();
    let pointers: Vec<_> = e
        .dominators
        .reverse_postorder()
        .iter()
        .flat_map(|&block| &e.f[block].insts)
        .filter(|&&value| is_fat(e, value))
        .collect();
    let passes_on = |value: Value| matches!(e[value].op, Op::PtrAdd | Op::Phi | Op::Select);
    let mut has_changed = true;
    // A value not yet reached is taken to agree. One that is found not to becomes its own origin, for good.
    while std::mem::take(&mut has_changed) {
        for &&pointer in pointers.iter().filter(|&&&pointer| passes_on(pointer)) {
            let sources = e.f.args(pointer).iter().filter(|&&arg| is_fat(e, arg));
            let mut found =
                sources.filter_map(|&arg| if passes_on(arg) { origins.get(&arg).copied() } else { Some(arg) });
            let Some(first) = found.next() else { continue };
            let is_settled = origins.get(&pointer) == Some(&pointer);
            let origin = if found.all(|other| other == first) && !is_settled { first } else { pointer };
            has_changed |= origins.insert(pointer, origin) != Some(origin);
        }
    }
    origins
}
