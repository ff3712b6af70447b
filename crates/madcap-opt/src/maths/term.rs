//! Values that emit instructions when Rust's operators are applied to them, so that a formula reads as one.

use std::cell::RefCell;
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Shl, Shr, Sub};

use madcap_ir::*;

use super::polynomials::Polynomial;
use crate::Editor;
use crate::build::Operand;
use crate::legalize::floats::bias;

/// An editor that many terms can share.
trait Host {
    fn edit(&self, edit: &mut dyn FnMut(&mut Editor<'_>) -> Value) -> (Value, Type);
}

impl Host for RefCell<&mut Editor<'_>> {
    fn edit(&self, edit: &mut dyn FnMut(&mut Editor<'_>) -> Value) -> (Value, Type) {
        let mut e = self.borrow_mut();
        let value = edit(&mut e);
        (value, e.ty(value))
    }
}

/// A scalar float, integer or condition. Each float operation is rounded by itself, in every contraction mode.
#[derive(Clone, Copy)]
pub struct Term<'h> {
    host: &'h dyn Host,
    pub value: Value,
    pub ty: Type,
}

/// Emits a formula of some values.
pub fn formula<const N: usize>(
    e: &mut Editor<'_>,
    values: [Value; N],
    body: impl for<'h> FnOnce([Term<'h>; N]) -> Term<'h>,
) -> Value {
    let (typed, host) = (values.map(|value| (value, e.ty(value))), RefCell::new(e));
    body(typed.map(|(value, ty)| Term { host: &host, value, ty })).value
}

impl Operand for Term<'_> {
    fn of_type(self, _: &mut Editor<'_>, _: Type) -> Value {
        self.value
    }
}

impl Term<'_> {
    /// Whatever `edit` makes of this value.
    pub fn edit(self, mut edit: impl FnMut(&mut Editor<'_>, Value) -> Value) -> Self {
        let (value, ty) = self.host.edit(&mut |e| edit(e, self.value));
        Self { value, ty, ..self }
    }

    /// A number of the same type.
    pub fn like(self, number: impl Operand) -> Self {
        self.edit(|e, _| number.of_type(e, self.ty))
    }

    pub fn unary(self, op: Op) -> Self {
        self.cast(op, self.ty)
    }

    pub fn binary(self, op: Op, other: impl Operand) -> Self {
        self.emit(op, self.ty, &[self, self.like(other)])
    }

    pub fn cast(self, op: Op, to: Type) -> Self {
        self.emit(op, to, &[self])
    }

    /// A vector with this as its first lane.
    pub fn join(self, [second, third]: [Self; 2]) -> Self {
        self.emit(Op::Build, self.ty.vector(3), &[self, second, third])
    }

    fn emit(self, op: Op, ty: Type, operands: &[Self]) -> Self {
        let args: crate::Values = operands.iter().map(|operand| operand.value).collect();
        self.edit(|e, _| e.emit(op, ty, &args))
    }

    /// `self * factor + addend`, with one rounding.
    pub fn fma(self, factor: impl Operand, addend: impl Operand) -> Self {
        self.emit(Op::Fma, self.ty, &[self, self.like(factor), self.like(addend)])
    }

    pub fn abs(self) -> Self {
        self.unary(if self.ty.is_float() { Op::FAbs } else { Op::Abs })
    }

    pub fn is(self, cond: FloatCond, other: impl Operand) -> Self {
        self.emit(Op::FCmp(cond), Type::I1, &[self, self.like(other)])
    }

    pub fn compares(self, cond: IntCond, other: impl Operand) -> Self {
        self.emit(Op::ICmp(cond), Type::I1, &[self, self.like(other)])
    }

    pub fn has_bit(self, bit: u32) -> Self {
        (self & (1u64 << bit)).compares(IntCond::Ne, 0)
    }

    /// Whether a float's sign bit is set.
    pub fn has_sign(self) -> Self {
        self.bits().compares(IntCond::Slt, 0)
    }

    /// `other` where `condition` holds, and this elsewhere.
    pub fn unless(self, condition: Self, other: impl Operand) -> Self {
        self.emit(Op::Select, self.ty, &[condition, self.like(other), self])
    }

    /// A NaN stays one.
    pub fn at_most(self, limit: f64) -> Self {
        self.unless(self.is(FloatCond::Ogt, limit), limit)
    }

    pub fn within(self, limit: f64) -> Self {
        self.at_most(limit).unless(self.is(FloatCond::Olt, -limit), -limit)
    }

    pub fn bits(self) -> Self {
        self.cast(Op::Bitcast, Type::int(self.ty.width()))
    }

    /// Truncates an integer, or extends it by `extend`.
    pub fn resize(self, to: Type, extend: Op) -> Self {
        self.edit(|e, value| e.resize(value, to, extend))
    }

    /// Two to the power of this `i32`, as a normal float.
    pub fn power_of_two(self, ty: Type) -> Self {
        (self + bias(ty)).edit(|e, biased| crate::legalize::floats::power_of_two(e, ty, biased))
    }

    /// The nearest whole number to `self * factor`, as a float and as an `i32` that may wrap. It must be under a
    /// quarter of the first number whose ulp is 2, since it is found by adding a constant whose ulp is 1.
    pub fn nearest_whole(self, factor: f64) -> (Self, Self) {
        let lift = self.like(1.5 * 2f64.powi(self.ty.fraction_bits() as i32));
        let lifted = self.fma(factor, lift);
        let [low, zero] = [lifted, lift].map(|term| term.bits().resize(Type::I32, Op::ZExt));
        (lifted - lift, low - zero)
    }

    /// By Horner's rule.
    pub fn polynomial(self, polynomial: Polynomial) -> Self {
        let coefficients = polynomial[usize::from(self.ty == Type::F64)].iter().rev();
        coefficients.map(|&number| self.like(number)).reduce(|sum, next| sum.fma(self, next)).unwrap_or(self)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $int:ident $float:ident,)*) => {$(
        impl<O: Operand> $trait<O> for Term<'_> {
            type Output = Self;

            fn $method(self, other: O) -> Self {
                self.binary(if self.ty.is_float() { Op::$float } else { Op::$int }, other)
            }
        }
    )*};
}

operators! {
    Add add Add FAdd, Sub sub Sub FSub, Div div UDiv FDiv,
    BitAnd bitand And And, BitOr bitor Or Or, BitXor bitxor Xor Xor, Shl shl Shl Shl, Shr shr AShr AShr,
}

impl<O: Operand> Mul<O> for Term<'_> {
    type Output = Self;

    fn mul(self, other: O) -> Self {
        if self.ty.is_float() {
            self.edit(|e, value| e.rounded_product(value, other))
        } else {
            self.binary(Op::Mul, other)
        }
    }
}

impl Neg for Term<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        if self.ty.is_float() { self.unary(Op::FNeg) } else { self.like(0) - self }
    }
}

impl Not for Term<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.binary(Op::Xor, -1)
    }
}
