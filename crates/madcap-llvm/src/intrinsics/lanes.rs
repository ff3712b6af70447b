//! The intrinsics that rearrange or search the lanes of vectors, matrices among them.

use madcap_ir::*;

use crate::body::Body;

#[derive(Clone, Copy)]
pub enum Lanes {
    Steps,
    Insert,
    Extract,
    Reverse,
    /// A negative amount counts from the end of the first vector.
    Splice,
    SpliceRight,
    Interleave,
    Deinterleave,
    ActiveMask,
    FirstSet,
    LastActive,
    Match,
    Compress,
    PartialSum(Op),
    Transpose,
    MatrixProduct,
    LoadColumns,
    StoreColumns,
}

/// A matrix product is written out, one operation for each of at most so many products.
const MAX_PRODUCTS: usize = 1 << 20;

impl Lanes {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name.trim_end_matches(|c: char| c.is_ascii_digit()) {
            "stepvector" => Self::Steps,
            "vector.insert" => Self::Insert,
            "vector.extract" => Self::Extract,
            "vector.reverse" => Self::Reverse,
            "vector.splice" | "vector.splice.left" => Self::Splice,
            "vector.splice.right" => Self::SpliceRight,
            "vector.interleave" => Self::Interleave,
            "vector.deinterleave" => Self::Deinterleave,
            "get.active.lane.mask" => Self::ActiveMask,
            "cttz.elts" => Self::FirstSet,
            "vector.extract.last.active" => Self::LastActive,
            "vector.match" => Self::Match,
            "vector.compress" => Self::Compress,
            "vector.partial.reduce.add" => Self::PartialSum(Op::Add),
            "vector.partial.reduce.fadd" => Self::PartialSum(Op::FAdd),
            "matrix.transpose" => Self::Transpose,
            "matrix.multiply" => Self::MatrixProduct,
            "matrix.column.major.load" => Self::LoadColumns,
            "matrix.column.major.store" => Self::StoreColumns,
            _ => return None,
        })
    }
}

impl Body {
    pub(super) fn lanes_of(&mut self, vector: Value) -> Option<Vec<Value>> {
        let ty = Some(self.ty(vector)).filter(|ty| ty.is_vector())?;
        Some((0..ty.lanes()).map(|lane| self.emit(Op::Extract(lane), ty.lane(), &[vector])).collect())
    }

    /// An operation whose result has the type of its first operand.
    pub(super) fn binary(&mut self, op: Op, a: Value, b: Value) -> Value {
        self.emit(op, self.ty(a), &[a, b])
    }

    pub(super) fn compare(&mut self, cond: IntCond, a: Value, b: Value) -> Value {
        self.emit(Op::ICmp(cond), self.ty(a).with_lane(Type::I1), &[a, b])
    }

    pub(super) fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.emit(Op::Select, self.ty(if_true), &[condition, if_true, if_false])
    }

    /// A number with the type of `like`.
    pub(super) fn number(&mut self, like: Value, bits: u64) -> Value {
        self.f.constant(self.ty(like), bits)
    }

    /// The lanes whose numbers are under `count`.
    pub(super) fn first_lanes(&mut self, count: Value, lanes: u32) -> Option<Value> {
        let ty = Some(self.ty(count)).filter(|ty| ty.is_small_int())?;
        let is_under = |lane: u64| {
            let index = self.f.constant(ty, lane.min(ty.mask()));
            self.compare(IntCond::Ult, index, count)
        };
        let bits: Vec<_> = (0..lanes.into()).map(is_under).collect();
        Some(self.emit(Op::Build, Type::I1.vector(lanes), &bits))
    }

    /// The address of element `index` of an array.
    pub(super) fn indexed(&mut self, module: &Module, element: Type, base: Value, index: Value) -> Option<Value> {
        self.element(module, element, Flags::empty(), base, &[index]).ok()
    }

    pub(super) fn lane_intrinsic(
        &mut self,
        module: &Module,
        kind: Lanes,
        call: super::IntrinsicCall<'_>,
    ) -> Option<Value> {
        let super::IntrinsicCall { result, flags, args, .. } = call;
        let count = result.lanes() as usize;
        let constant =
            |body: &Self, value| body.f.const_bits(value).and_then(|bits| u32::try_from(bits).ok()).map(|n| n as usize);
        let lanes: Vec<Value> = match (kind, args) {
            (Lanes::Steps, []) if result.is_int() => {
                (0..count as u64).map(|lane| self.f.constant(result.lane(), lane)).collect()
            }
            (Lanes::Insert, &[whole, part, at]) => {
                let (mut lanes, part) = (self.lanes_of(whole)?, self.lanes_of(part)?);
                lanes.get_mut(constant(self, at)?..)?.get_mut(..part.len())?.copy_from_slice(&part);
                lanes
            }
            (Lanes::Extract, &[whole, at]) => self.lanes_of(whole)?.get(constant(self, at)?..)?.get(..count)?.into(),
            (Lanes::Reverse, &[vector]) => self.lanes_of(vector)?.into_iter().rev().collect(),
            (Lanes::Splice | Lanes::SpliceRight, &[first, second, amount]) => {
                let start = match (kind, self.f.const_signed(amount)?) {
                    (Lanes::Splice, amount @ 0..) => amount,
                    (_, amount) => (count as i64).checked_sub_unsigned(amount.unsigned_abs())?,
                };
                let both = [self.lanes_of(first)?, self.lanes_of(second)?].concat();
                both.get(usize::try_from(start).ok()?..)?.get(..count)?.into()
            }
            (Lanes::Interleave, [_, ..]) => {
                let parts = args.iter().map(|&arg| self.lanes_of(arg)).collect::<Option<Vec<_>>>()?;
                (0..count)
                    .map(|lane| parts[lane % parts.len()].get(lane / parts.len()).copied())
                    .collect::<Option<_>>()?
            }
            (Lanes::Deinterleave, &[whole]) => {
                let (lanes, ways) = (self.lanes_of(whole)?, module.types.member_count(result) as usize);
                let ty = module.types.member(result, 0).filter(|_| ways <= lanes.len())?;
                let part =
                    |first| self.emit(Op::Build, ty, &lanes[first..].iter().step_by(ways).copied().collect::<Vec<_>>());
                (0..ways).map(part).collect()
            }
            (Lanes::ActiveMask, &[base, end]) => {
                let left = self.binary(Op::USubSat, end, base);
                return self.first_lanes(left, result.lanes());
            }
            (Lanes::FirstSet, &[vector, _]) => {
                let lanes = self.lanes_of(vector)?;
                let none = self.f.constant(result, lanes.len() as u64);
                return Some(lanes.into_iter().enumerate().rfold(none, |later, (index, lane)| {
                    let (zero, index) = (self.number(lane, 0), self.number(later, index as u64));
                    let is_set = self.compare(IntCond::Ne, lane, zero);
                    self.select(is_set, index, later)
                }));
            }
            (Lanes::LastActive, &[vector, mask, fallback]) => {
                let lanes = self.lanes_of(vector)?.into_iter().zip(self.lanes_of(mask)?);
                return Some(lanes.fold(fallback, |earlier, (lane, is_active)| self.select(is_active, lane, earlier)));
            }
            (Lanes::Match, &[vector, needles, mask]) => {
                let mut found = self.number(mask, 0);
                for needle in self.lanes_of(needles)? {
                    let needle = self.splat(needle, self.ty(vector));
                    let is_equal = self.compare(IntCond::Eq, vector, needle);
                    found = self.binary(Op::Or, found, is_equal);
                }
                return Some(self.binary(Op::And, found, mask));
            }
            (Lanes::Compress, &[vector, mask, mut packed]) => {
                let mut next = self.f.constant(Type::I32, 0);
                for (lane, is_active) in self.lanes_of(vector)?.into_iter().zip(self.lanes_of(mask)?) {
                    let (with, step) =
                        (self.insert_element(packed, lane, next), self.emit(Op::ZExt, Type::I32, &[is_active]));
                    (packed, next) = (self.select(is_active, with, packed), self.binary(Op::Add, next, step));
                }
                return Some(packed);
            }
            (Lanes::PartialSum(op), &[start, terms]) => {
                let mut sums = self.lanes_of(start).filter(|sums| sums.len() == count)?;
                for (index, term) in self.lanes_of(terms)?.into_iter().enumerate() {
                    sums[index % count] = self.binary(op, sums[index % count], term);
                }
                sums
            }
            (Lanes::Transpose, &[matrix, rows, columns]) => {
                let (lanes, rows, columns) = (self.lanes_of(matrix)?, constant(self, rows)?, constant(self, columns)?);
                let source = |at: usize| lanes.get(at.checked_rem(columns)? * rows + at / columns).copied();
                (0..count).map(source).collect::<Option<_>>()?
            }
            (Lanes::MatrixProduct, &[left, right, rows, inner, _]) => {
                let (left, right) = (self.lanes_of(left)?, self.lanes_of(right)?);
                let (rows, inner) =
                    (constant(self, rows)?, constant(self, inner).filter(|inner| inner * count <= MAX_PRODUCTS)?);
                let [times, plus] = if result.is_float() { [Op::FMul, Op::FAdd] } else { [Op::Mul, Op::Add] };
                let entry = |at: usize| {
                    let (row, column) = (at.checked_rem(rows)?, at / rows);
                    (0..inner).try_fold(None, |sum, k| {
                        let factors = [*left.get(k * rows + row)?, *right.get(column * inner + k)?];
                        let product = self.flagged(times, result.lane(), flags, &factors);
                        Some(Some(sum.map_or(product, |sum| self.flagged(plus, result.lane(), flags, &[sum, product]))))
                    })?
                };
                (0..count).map(entry).collect::<Option<_>>()?
            }
            (Lanes::LoadColumns | Lanes::StoreColumns, &[ref stored @ .., base, stride, volatile, rows, _]) => {
                let ty = stored.first().map_or(result, |&matrix| self.ty(matrix));
                let (rows, size) = (constant(self, rows).filter(|&rows| rows > 0)?, module.types.size(ty.lane()));
                let align = call.params[stored.len()].align.unwrap_or(Align::MAX).min(Align::of(size));
                let hints = if constant(self, volatile)? == 0 { Hints::empty() } else { Hints::VOLATILE };
                let (mut lanes, mut column) = (Vec::new(), base);
                for at in 0..ty.lanes() {
                    let row = at as usize % rows;
                    if at > 0 && row == 0 {
                        column = self.indexed(module, ty.lane(), column, stride)?;
                    }
                    let access = Access { hints, ..Access::aligned(align) }.advanced(row as u64 * size);
                    lanes.push(match stored.first() {
                        None => self.emit(Op::Load(access), ty.lane(), &[column]),
                        Some(&matrix) => {
                            let lane = self.emit(Op::Extract(at), ty.lane(), &[matrix]);
                            self.emit(Op::Store(access), Type::VOID, &[column, lane])
                        }
                    });
                }
                if !stored.is_empty() {
                    return Some(Value::NONE);
                }
                lanes
            }
            _ => return None,
        };
        Some(self.emit(Op::Build, result, &lanes))
    }
}
