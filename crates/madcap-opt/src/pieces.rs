//! Taking values apart and putting them together.
//!
//! A value that has been split stays in the IR as the [`Op::Build`] of its pieces, or for an integer in a wider
//! register as the [`Op::Trunc`] of that. Asking for a piece folds to the piece itself, so no pass keeps a table of
//! what it has split, and the wrapper dies once its last user has been split too.

use madcap_ir::*;

use crate::{Editor, Values, is_register};

/// The type of the equal parts in which a vector is held: 32-bit words of short lanes, or else single lanes.
#[inline]
pub fn part_type(ty: Type) -> Type {
    if ty.is_vector() && !ty.is_pointer() && matches!(ty.width(), 8 | 16) {
        let lanes = 32 / ty.width();
        if ty.lanes().is_multiple_of(lanes) {
            return ty.vector(lanes);
        }
    }
    ty.lane()
}

/// The register type that holds an integer, or each limb of it. The bits above the integer's own are arbitrary.
#[inline]
pub fn carrier(ty: Type) -> Type {
    match ty.width() {
        1 | 16 => ty,
        ..=32 => Type::I32,
        _ => Type::I64,
    }
}

fn gcd(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl Editor<'_> {
    /// The pieces of type `piece` that make up a vector or an integer.
    pub fn pieces(&mut self, whole: Value, piece: Type) -> Values {
        let ty = self.ty(whole);
        if ty == piece {
            return Values::from_elem(whole, 1);
        }
        let count = if ty.is_vector() { ty.lanes() / piece.lanes() } else { ty.width().div_ceil(piece.width()) };
        (0..count).map(|index| self.extract(whole, index, piece)).collect()
    }

    pub fn join(&mut self, ty: Type, pieces: &[Value]) -> Value {
        match *pieces {
            [only] if self.ty(only) == ty => only,
            _ => self.emit(Op::Build, ty, pieces),
        }
    }

    /// The members of an aggregate.
    pub fn members(&mut self, aggregate: Value) -> Values {
        let members = self.types().members(self.ty(aggregate));
        members.zip(0..).map(|((ty, _), index)| self.extract(aggregate, index, ty)).collect()
    }

    /// A scalar or a short vector as one integer.
    pub fn to_bits(&mut self, value: Value) -> Value {
        let ty = self.ty(value);
        self.cast(if ty.is_pointer() { Op::PtrToInt } else { Op::Bitcast }, value, Type::int(self.types().bits(ty)))
    }

    pub fn from_bits(&mut self, bits: Value, ty: Type) -> Value {
        self.cast(if ty.is_pointer() { Op::IntToPtr } else { Op::Bitcast }, bits, ty)
    }

    /// Cuts the bits of a run of equal integers into integers of another width, with zeros to fill the last.
    pub fn regroup(&mut self, ints: &[Value], to: Type) -> Values {
        let from = self.ty(ints[0]);
        if from == to {
            return ints.into();
        }
        if let [only] = *ints {
            let padded = self.unsigned_as(only, Type::int(from.width().next_multiple_of(to.width())));
            return self.pieces(padded, to);
        }
        let grain = Type::int(gcd(from.width(), to.width()));
        let per_result = (to.width() / grain.width()) as usize;
        let mut grains: Values = ints.iter().flat_map(|&int| self.pieces(int, grain)).collect();
        if !grains.len().is_multiple_of(per_result) {
            grains.resize(grains.len().next_multiple_of(per_result), self.constant(grain, 0));
        }
        grains.chunks(per_result).map(|chunk| self.join(to, chunk)).collect()
    }

    /// The bits of a scalar or vector as integers of type `unit`, in memory order.
    pub fn to_units(&mut self, value: Value, unit: Type) -> Values {
        let parts = self.pieces(value, part_type(self.ty(value)));
        let ints: Values = parts.into_iter().map(|part| self.to_bits(part)).collect();
        self.regroup(&ints, unit)
    }

    /// The inverse of [`Self::to_units`].
    pub fn from_units(&mut self, units: &[Value], ty: Type) -> Value {
        let part = part_type(ty);
        let (int, count) = (Type::int(self.types().bits(part)), (ty.lanes() / part.lanes()) as usize);
        let unit_width = self.ty(units[0]).width();
        let mut ints = if count == 1 && !int.width().is_multiple_of(unit_width) {
            let padded = self.join(Type::int(unit_width * units.len() as u32), units);
            Values::from_elem(self.unsigned_as(padded, int), 1)
        } else {
            self.regroup(units, int)
        };
        ints.truncate(count);
        let parts: Values = ints.into_iter().map(|int| self.from_bits(int, part)).collect();
        self.join(ty, &parts)
    }

    /// The registers of an integer, lowest first, whose bits above the integer's own are arbitrary.
    pub fn limbs(&mut self, value: Value) -> Values {
        self.pieces(value, carrier(self.ty(value)))
    }

    pub fn from_limbs(&mut self, limbs: &[Value], ty: Type) -> Value {
        match *limbs {
            [only] if self.ty(only) == ty => only,
            [only] if let Some(bits) = self.bits_of(only) => self.constant(ty, bits),
            [_] => self.raw(Op::Trunc, ty, limbs),
            _ => self.raw(Op::Build, ty, limbs),
        }
    }

    /// Splits values of any type but an aggregate into registers.
    pub fn registers_of(&mut self, values: &[Value]) -> Values {
        let mut registers = Values::new();
        for &value in values {
            let ty = self.ty(value);
            if is_register(ty) {
                registers.push(value);
            } else if ty.is_vector() {
                let parts = self.pieces(value, part_type(ty));
                registers.extend(self.registers_of(&parts));
            } else if ty.is_int() || ty.is_float() {
                let bits = self.to_bits(value);
                registers.extend(self.limbs(bits));
            }
        }
        registers
    }

    /// The inverse of [`Self::registers_of`] for one value.
    pub fn from_registers(&mut self, ty: Type, registers: &mut dyn Iterator<Item = Value>) -> Value {
        if is_register(ty) {
            registers.next().unwrap_or_default()
        } else if ty.is_vector() {
            let part = part_type(ty);
            let parts: Values = (0..ty.lanes() / part.lanes()).map(|_| self.from_registers(part, registers)).collect();
            self.raw(Op::Build, ty, &parts)
        } else if ty.is_int() || ty.is_float() {
            let limbs: Values = registers.take(ty.width().div_ceil(64) as usize).collect();
            let bits = self.from_limbs(&limbs, Type::int(ty.width()));
            self.from_bits(bits, ty)
        } else {
            self.undef(ty)
        }
    }

    /// Marks each [`Op::Insert`] whose one use is as the base of another. Leaving those be, and reading a whole chain
    /// at its end with [`Self::inserted`], keeps the cost of filling a long vector linear.
    pub fn inner_inserts(&self) -> Vec<bool> {
        let mut score = vec![0u8; self.f.value_count()];
        for user in self.f.placed() {
            for (position, arg) in self.f.args(user).iter().enumerate() {
                let is_base = position == 0 && matches!(self[user].op, Op::Insert(_));
                score[arg.index()] = score[arg.index()].saturating_add(if is_base { 1 } else { 2 });
            }
        }
        let is_inner = |(score, index)| score == 1 && matches!(self[Value::from_u32(index)].op, Op::Insert(_));
        score.into_iter().zip(0..).map(is_inner).collect()
    }

    /// The value under a chain of inserts, and the members put into it, the latest first.
    pub fn inserted(&self, index: u32, args: &[Value]) -> (Value, Vec<(u32, Value)>) {
        let (mut base, mut members) = (args[0], vec![(index, args[1])]);
        while let Inst { op: Op::Insert(index), args: [inner, member, _], .. } = self[base] {
            members.push((index, member));
            base = inner;
        }
        (base, members)
    }
}
