//! Strength reduction in straight code: `(i + 2) * n` is the earlier `(i + 1) * n` plus `n`. Unrolling leaves many such.
//!
//! The sums have no wrap flags, so this follows the passes that look into addresses.

use madcap_ir::*;
use rustc_hash::FxHashMap;

use crate::Editor;

/// A product as `(base + constant) * factor`, either way round.
fn readings(e: &Editor<'_>, product: Value) -> impl Iterator<Item = ((Value, Value), u64)> {
    let Inst { op, ty, args: [a, b, _], .. } = e[product];
    let is_fit = op == Op::Mul && ty.is_small_int() && e.bits_of(b).is_none();
    [(a, b), (b, a)].into_iter().filter(move |_| is_fit).map(|(sum, factor)| {
        let (base, constant) = e.with_constant(sum, e[sum].op).filter(|_| e[sum].is_sum()).unwrap_or((sum, 0));
        ((base, factor), constant)
    })
}

pub fn reduce_products(e: &mut Editor<'_>) {
    if !e.f.placed().any(|value| e[value].op == Op::Mul && readings(e, value).any(|(_, constant)| constant != 0)) {
        return;
    }
    let mut latest = FxHashMap::<_, (Value, u64, Block)>::default();
    e.sweep(|e, value| {
        let (ty, readings) = (e.ty(value), readings(e, value).collect::<smallvec::SmallVec<[_; 2]>>());
        let near = readings.iter().find_map(|&(key, constant)| {
            let &(earlier, other, _) = latest.get(&key).filter(|(.., block)| *block == e.block())?;
            let distance = ty.signed(constant.wrapping_sub(other));
            distance.unsigned_abs().is_power_of_two().then_some((earlier, key.1, distance))
        });
        let reduced = near.map(|(earlier, factor, distance)| {
            let step = e.mul(factor, distance.unsigned_abs());
            e.binary(if distance > 0 { Op::Add } else { Op::Sub }, earlier, step)
        });
        latest
            .extend(readings.into_iter().map(|(key, constant)| (key, (reduced.unwrap_or(value), constant, e.block()))));
        reduced
    });
}
