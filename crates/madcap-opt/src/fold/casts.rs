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
            (_, Op::Const(bits)) => self.cast_constant(op, value, ty, bits.get()),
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
            (Op::ZExt, Op::ICmp(IntCond::Ne))
                if self.bits_of(inner.args[1]) == Some(0) && self.fits_unsigned(source, 1) =>
            {
                Some(self.unsigned_as(source, ty))
            }
            (Op::SExt, Op::Trunc) if self.fits_signed(source, inner.ty.width()) => Some(self.resize(source, ty, op)),
            (Op::SExt, _) if self.is_non_negative(value) => Some(self.flagged(Op::ZExt, ty, Flags::NNEG, &[value])),
            (Op::Trunc, _) if ty.is_small_int() => {
                let bits = self.integer_bits(op, ty, [value, Value::NONE, Value::NONE]).value(ty)?;
                Some(self.constant(ty, bits))
            }
            _ => None,
        }
    }

    fn cast_constant(&mut self, op: Op, value: Value, to: Type, bits: u64) -> Option<Value> {
        match op {
            Op::Trunc | Op::ZExt | Op::PtrToInt | Op::IntToPtr => Some(self.constant(to, bits)),
            Op::SExt => self.f.const_signed(value).map(|number| self.int(to, number)),
            _ => super::floats::converted(self, op, to, value),
        }
    }
}
