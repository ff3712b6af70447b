//! Folds of conversions between scalars.

use madcap_ir::*;

use crate::{Editor, Node, is_register};

impl Editor<'_> {
    #[inline]
    pub(super) fn fold_cast(&mut self, node: Node<'_>) -> Option<Value> {
        let Node { op, ty, args: &[value], .. } = node else { return None };
        let inner = self[value];
        if ty.is_vector() {
            return None;
        }
        let source = inner.args[0];
        match (op, inner.op) {
            (_, Op::Const(bits)) => self.cast_constant(op, inner.ty, ty, bits.get()),
            (Op::ZExt | Op::SExt, Op::Undef) => Some(self.constant(ty, 0)),
            (Op::Trunc | Op::FpTrunc | Op::PtrToInt | Op::IntToPtr | Op::SpaceCast, Op::Undef) => Some(self.undef(ty)),
            (Op::PtrToInt, Op::IntToPtr) | (Op::IntToPtr, Op::PtrToInt) | (Op::SpaceCast, Op::SpaceCast) => {
                (self.ty(source) == ty).then_some(source)
            }
            _ if self.depth > super::MAX_DEPTH => None,
            (Op::ZExt | Op::SExt, Op::ZExt) => Some(self.flagged(Op::ZExt, ty, inner.flags, &[source])),
            (Op::SExt, Op::SExt) | (Op::Trunc, Op::Trunc) => Some(self.cast(op, source, ty)),
            (Op::Trunc, Op::ZExt | Op::SExt) => Some(self.resize(source, ty, inner.op)),
            (Op::Trunc, Op::Build) if self.ty(self.f.args(value)[0]).width() >= ty.width() => {
                Some(self.unsigned_as(self.f.args(value)[0], ty))
            }
            (Op::Trunc, Op::And) if !is_register(ty) && self.known(inner.args[1]).ones & ty.mask() == ty.mask() => {
                ty.is_small_int().then(|| self.cast(Op::Trunc, source, ty))
            }
            (Op::ZExt, Op::Trunc) if self.fits_unsigned(source, inner.ty.width()) => Some(self.unsigned_as(source, ty)),
            (Op::SExt, Op::Trunc) if self.fits_signed(source, inner.ty.width()) => Some(self.resize(source, ty, op)),
            (Op::SExt, _) if self.is_non_negative(value) => Some(self.flagged(Op::ZExt, ty, Flags::NNEG, &[value])),
            (Op::Trunc, _) if ty.is_small_int() => {
                let bits = self.integer_bits(op, ty, [value, Value::NONE, Value::NONE]).value(ty)?;
                Some(self.constant(ty, bits))
            }
            _ => None,
        }
    }

    fn cast_constant(&mut self, op: Op, from: Type, to: Type, bits: u64) -> Option<Value> {
        let is_native = |ty| ty == Type::F32 || ty == Type::F64;
        // Integers this small are exact in a double, so there is only one rounding.
        let exact = |number: i128| (number.unsigned_abs() < 1 << 53).then_some(number as f64);
        let number = match op {
            Op::Trunc | Op::ZExt | Op::PtrToInt | Op::IntToPtr => return Some(self.constant(to, bits)),
            Op::SExt if from.is_small_int() => return Some(self.int(to, from.signed(bits))),
            Op::UiToFp if is_native(to) => exact(bits.into())?,
            Op::SiToFp if is_native(to) && from.is_small_int() => exact(from.signed(bits).into())?,
            Op::FpExt if from == Type::F32 && to == Type::F64 => {
                Some(f32::from_bits(bits as u32)).filter(|x| x.is_normal() || *x == 0.0)?.into()
            }
            _ => return None,
        };
        Some(self.float(to, number))
    }
}
