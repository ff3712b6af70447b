//! The intrinsics that take a mask of lanes: `masked.*`, `vp.*` and histograms.
//!
//! An access to memory gets a branch for each lane, unless all lanes share one condition. Anything else ignores its
//! mask, since the other lanes are poison.

use madcap_ir::*;

use super::{Generic, IntrinsicCall};
use crate::body::Body;

/// Where each lane is in memory.
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// Side by side, or wherever a vector of pointers says.
    Lanes,
    /// The active lanes are side by side.
    Packed,
    Strided,
}

#[derive(Clone, Copy)]
pub enum Masked {
    Load(Layout),
    Store(Layout),
    Histogram(Op),
    /// These all take a mask and then the number of lanes that count.
    LoadFirst(Layout),
    StoreFirst(Layout),
    Compute(Op),
    Compare,
    Reduce(Op),
    Merge,
}

impl Masked {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "masked.load" | "masked.gather" => Self::Load(Layout::Lanes),
            "masked.store" | "masked.scatter" => Self::Store(Layout::Lanes),
            "masked.expandload" => Self::Load(Layout::Packed),
            "masked.compressstore" => Self::Store(Layout::Packed),
            "vector.histogram.add" => Self::Histogram(Op::Add),
            "vector.histogram.uadd.sat" => Self::Histogram(Op::UAddSat),
            "vector.histogram.umin" => Self::Histogram(Op::UMin),
            "vector.histogram.umax" => Self::Histogram(Op::UMax),
            "vp.load" | "vp.gather" => Self::LoadFirst(Layout::Lanes),
            "vp.store" | "vp.scatter" => Self::StoreFirst(Layout::Lanes),
            "vp.strided.load" => Self::LoadFirst(Layout::Strided),
            "vp.strided.store" => Self::StoreFirst(Layout::Strided),
            "vp.icmp" | "vp.fcmp" => Self::Compare,
            "vp.select" | "vp.merge" => Self::Merge,
            "vp.roundtozero" => Self::Compute(Op::RoundToZero),
            _ if let Some(kind) = name.strip_prefix("vp.reduce.") => {
                match Generic::plain(&format!("vector.reduce.{kind}"))? {
                    Generic::Reduce(op) | Generic::ReduceFrom(op) => Self::Reduce(op),
                    _ => return None,
                }
            }
            _ => Self::Compute(super::operation_named(name.strip_prefix("vp.")?)?),
        })
    }
}

struct Accesses {
    /// The values to store, or those that inactive lanes load.
    data: Value,
    base: Value,
    mask: Value,
    align: Option<Align>,
    layout: Layout,
    /// In bytes, for [`Layout::Strided`].
    stride: Value,
}

impl Body {
    pub(super) fn masked_intrinsic(&mut self, module: &Module, kind: Masked, call: IntrinsicCall<'_>) -> Option<Value> {
        let IntrinsicCall { result, flags, args, params } = call;
        let stores = matches!(kind, Masked::Store(_) | Masked::StoreFirst(_));
        let align = params.get(usize::from(stores))?.align;
        // Before LLVM 22, the alignment was an argument.
        let stated = |body: &Self, old: &[Value]| {
            old.first().and_then(|&bytes| body.f.const_bits(bytes)).filter(|&bytes| bytes > 0).map(Align::of).or(align)
        };
        let accesses = match (kind, args) {
            (Masked::Load(layout), &[base, ref old @ .., mask, data])
            | (Masked::Store(layout), &[data, base, ref old @ .., mask]) => Accesses {
                data,
                base,
                mask,
                align: stated(self, old).or(Some(Align::BYTE)),
                layout,
                stride: Value::NONE,
            },
            (Masked::LoadFirst(layout) | Masked::StoreFirst(layout), &[ref operands @ .., mask, count]) => {
                let data = if stores { *operands.first()? } else { self.f.undef(result) };
                let (base, stride) = (*operands.get(usize::from(stores))?, *operands.last()?);
                Accesses { data, base, mask: self.within(mask, count)?, align, layout, stride }
            }
            (Masked::Histogram(op), &[buckets, amount, mask]) => {
                let access = Access::aligned(Align::of(module.types.align(self.ty(amount))));
                for (bucket, is_active) in self.lanes_of(buckets)?.into_iter().zip(self.lanes_of(mask)?) {
                    self.only_if(is_active, Value::NONE, |body| {
                        let old = body.emit(Op::Load(access), body.ty(amount), &[bucket]);
                        let new = body.binary(op, old, amount);
                        body.emit(Op::Store(access), Type::VOID, &[bucket, new])
                    });
                }
                return Some(Value::NONE);
            }
            (Masked::Compute(op @ (Op::UDiv | Op::SDiv | Op::URem | Op::SRem)), &[a, b, mask, count]) => {
                let (mask, one) = (self.within(mask, count)?, self.number(b, 1));
                let divisor = self.select(mask, b, one);
                return Some(self.binary(op, a, divisor));
            }
            (Masked::Compute(op @ (Op::Abs | Op::Ctlz | Op::Cttz)), &[a, _, _, _]) => {
                return Some(self.emit(op, result, &[a]));
            }
            (Masked::Compute(op @ (Op::PtrToInt | Op::IntToPtr)), &[a, _, _]) => {
                return Some(self.cast(module, op, flags, a, result));
            }
            (Masked::Compute(op), [operands @ .., _, _]) => return Some(self.flagged(op, result, flags, operands)),
            (Masked::Compare, &[a, b, relation, _, _]) => return self.named_comparison(module, [a, b], relation),
            (Masked::Merge, &[mask, if_true, if_false, count]) => {
                let mask = self.within(mask, count)?;
                return Some(self.select(mask, if_true, if_false));
            }
            (Masked::Reduce(op), &[start, vector, mask, count]) => {
                let mask = self.within(mask, count)?;
                let lanes = self.lanes_of(vector)?.into_iter().zip(self.lanes_of(mask)?);
                return Some(lanes.fold(start, |total, (lane, is_active)| {
                    let with = self.flagged(op, result, flags, &[total, lane]);
                    self.select(is_active, with, total)
                }));
            }
            _ => return None,
        };
        self.access_lanes(module, &accesses, stores)
    }

    fn within(&mut self, mask: Value, count: Value) -> Option<Value> {
        let first = self.first_lanes(count, self.ty(mask).lanes())?;
        Some(self.binary(Op::And, mask, first))
    }

    fn access_lanes(&mut self, module: &Module, accesses: &Accesses, stores: bool) -> Option<Value> {
        let &Accesses { data, mut base, mask, align, layout, stride } = accesses;
        let (ty, is_scattered) = (self.ty(data), self.ty(base).is_vector());
        let size = module.types.store_size(ty.lane());
        // In a vector, lanes that are not whole bytes have no addresses.
        if !is_scattered && layout == Layout::Lanes && u64::from(module.types.lane_bits(ty)) != 8 * size {
            return None;
        }
        let align = align.unwrap_or(Align::of(size));
        if !is_scattered && layout == Layout::Lanes && self.f.is_splat(mask) {
            let is_active = self.emit(Op::Extract(0), Type::I1, &[mask]);
            return Some(self.access_if(is_active, stores, base, data, Access::aligned(align)));
        }
        let mut lanes = self.lanes_of(data)?;
        for ((lane, is_active), index) in lanes.iter_mut().zip(self.lanes_of(mask)?).zip(0..) {
            let (address, access) = match layout {
                _ if is_scattered => {
                    (self.emit(Op::Extract(index), self.ty(base).lane(), &[base]), Access::aligned(align))
                }
                Layout::Lanes => (base, Access::aligned(align).advanced(u64::from(index) * size)),
                _ => (base, Access::aligned(align.min(Align::of(size)))),
            };
            *lane = self.access_if(is_active, stores, address, *lane, access);
            if layout == Layout::Packed {
                let step = self.emit(Op::ZExt, Type::I32, &[is_active]);
                base = self.indexed(module, ty.lane(), base, step)?;
            } else if layout == Layout::Strided {
                base = self.indexed(module, Type::I8, base, stride)?;
            }
        }
        Some(if stores { Value::NONE } else { self.emit(Op::Build, ty, &lanes) })
    }

    /// `data` is what to store, or what a load gives where the condition does not hold.
    fn access_if(&mut self, condition: Value, stores: bool, address: Value, data: Value, access: Access) -> Value {
        match stores {
            true => {
                self.only_if(condition, Value::NONE, |body| body.emit(Op::Store(access), Type::VOID, &[address, data]))
            }
            false => self.only_if(condition, data, |body| body.emit(Op::Load(access), body.ty(data), &[address])),
        }
    }

    /// The value that `then` makes where a condition holds, else `otherwise`.
    fn only_if(&mut self, condition: Value, otherwise: Value, then: impl FnOnce(&mut Self) -> Value) -> Value {
        let (before, taken, join) = (self.block, self.f.add_block(), self.f.add_block());
        self.go_on_in(taken, Op::Branch, &[condition], &[taken, join]);
        let value = then(self);
        self.go_on_in(join, Op::Jump, &[], &[join]);
        if otherwise == Value::NONE { otherwise } else { self.inner_phi(&[(before, otherwise), (taken, value)]) }
    }

    /// `memset.pattern`.
    pub(super) fn fill(
        &mut self,
        module: &Module,
        base: Value,
        pattern: Value,
        count: Value,
        access: Access,
    ) -> Option<Value> {
        let (before, body, exit) = (self.block, self.f.add_block(), self.f.add_block());
        let (zero, one, next) = (self.number(count, 0), self.number(count, 1), self.placeholder(self.ty(count)));
        let has_work = self.compare(IntCond::Ne, count, zero);
        self.go_on_in(body, Op::Branch, &[has_work], &[body, exit]);
        let index = self.inner_phi(&[(before, zero), (body, next)]);
        let address = self.indexed(module, self.ty(pattern), base, index)?;
        let align = access.align.min(Align::of(module.types.size(self.ty(pattern))));
        self.emit(Op::Store(Access { align, ..access }), Type::VOID, &[address, pattern]);
        let following = self.binary(Op::Add, index, one);
        self.resolve(next, following);
        let again = self.compare(IntCond::Ne, following, count);
        self.go_on_in(exit, Op::Branch, &[again], &[body, exit]);
        Some(Value::NONE)
    }
}
