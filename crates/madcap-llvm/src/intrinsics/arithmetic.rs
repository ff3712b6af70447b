//! The arithmetic intrinsics that are a few operations each: fixed point, carry-less products and directed rounding.

use madcap_ir::*;

use crate::body::Body;

#[derive(Clone, Copy)]
pub struct FixedPoint {
    divides: bool,
    is_signed: bool,
    saturates: bool,
}

impl FixedPoint {
    pub fn named(name: &str) -> Option<Self> {
        let (operation @ ("smul" | "umul" | "sdiv" | "udiv"), ending @ ("" | ".sat")) = name.split_once(".fix")? else {
            return None;
        };
        Some(Self {
            divides: operation.ends_with("div"),
            is_signed: operation.starts_with('s'),
            saturates: !ending.is_empty(),
        })
    }
}

impl Body {
    /// In twice the width, where nothing overflows.
    pub(super) fn fixed_point(&mut self, kind: FixedPoint, [a, b]: [Value; 2], scale: Value) -> Option<Value> {
        let ty = Some(self.ty(a)).filter(|ty| ty.is_int() && 2 * ty.width() <= Type::MAX_INT_BITS)?;
        let [extend, divide, shift, least] = if kind.is_signed {
            [Op::SExt, Op::SDiv, Op::AShr, Op::SMin]
        } else {
            [Op::ZExt, Op::UDiv, Op::LShr, Op::UMin]
        };
        let [a, b] = [a, b].map(|operand| self.emit(extend, ty.with_lane(Type::int(2 * ty.width())), &[operand]));
        let scale = self.number(a, self.f.const_bits(scale)?);
        let partial = if kind.divides { self.binary(Op::Shl, a, scale) } else { self.binary(Op::Mul, a, b) };
        let mut exact = if kind.divides { self.binary(divide, partial, b) } else { self.binary(shift, partial, scale) };
        if kind.saturates {
            let [zero, one, bits] = [0, 1, ty.width() - u32::from(kind.is_signed)].map(|n| self.number(a, n.into()));
            let limit = self.binary(Op::Shl, one, bits);
            let (greatest, lowest) = (self.binary(Op::Sub, limit, one), self.binary(Op::Sub, zero, limit));
            exact = self.binary(least, exact, greatest);
            if kind.is_signed {
                exact = self.binary(Op::SMax, exact, lowest);
            }
        }
        Some(self.emit(Op::Trunc, ty, &[exact]))
    }

    pub(super) fn carryless_product(&mut self, a: Value, b: Value) -> Value {
        let (zero, one) = (self.number(a, 0), self.number(a, 1));
        (0..self.ty(a).width()).fold(zero, |sum, position| {
            let position = self.number(a, position.into());
            let (moved, lowered) = (self.binary(Op::Shl, a, position), self.binary(Op::LShr, b, position));
            let bit = self.binary(Op::And, lowered, one);
            let is_set = self.compare(IntCond::Ne, bit, zero);
            let term = self.select(is_set, moved, zero);
            self.binary(Op::Xor, sum, term)
        })
    }

    /// Rounds to nearest, and steps to the neighbour if that went the wrong way.
    pub(super) fn round_towards(&mut self, module: &Module, value: Value, mode: Value, to: Type) -> Option<Value> {
        let near = self.emit(Op::FpTrunc, to, &[value]);
        let (from, int) = (self.ty(value), Some(to).filter(|to| to.is_float()).map(|to| module.types.as_int(to))?);
        let (back, bits) = (self.emit(Op::FpExt, from, &[near]), self.emit(Op::Bitcast, int, &[near]));
        let [zero, up, down] = [0, 1, u64::MAX].map(|step| self.number(bits, step));
        let is_negative = self.compare(IntCond::Slt, bits, zero);
        let (compared, step) = match self.string_of(module, mode)? {
            b"round.tonearest" => return Some(near),
            b"round.upward" => ([back, value], self.select(is_negative, down, up)),
            b"round.downward" => ([value, back], self.select(is_negative, up, down)),
            b"round.towardzero" => ([value, back].map(|number| self.emit(Op::FAbs, from, &[number])), down),
            _ => return None,
        };
        let is_wrong = self.emit(Op::FCmp(FloatCond::Olt), to.with_lane(Type::I1), &compared);
        let step = self.select(is_wrong, step, zero);
        let stepped = self.binary(Op::Add, bits, step);
        Some(self.emit(Op::Bitcast, to, &[stepped]))
    }

    pub(super) fn named_comparison(&mut self, module: &Module, operands: [Value; 2], relation: Value) -> Option<Value> {
        let (ty, name) = (self.ty(operands[0]), self.string_of(module, relation)?);
        let op =
            if ty.is_float() { Op::FCmp(FloatCond::from_name(name)?) } else { Op::ICmp(IntCond::from_name(name)?) };
        Some(self.emit(op, ty.with_lane(Type::I1), &operands))
    }

    /// An operation that may depend on the rounding mode is kept between the changes to that mode, by a freeze with
    /// effects on either side. Nothing folds or fuses through one.
    pub(super) fn constrained(&mut self, module: &Module, op: Op, call: super::IntrinsicCall<'_>) -> Value {
        let (args, modes) =
            call.args.split_at(call.args.iter().take_while(|&&arg| self.ty(arg) != Type::OPAQUE).count());
        let rounding = modes.first().and_then(|&mode| self.string_of(module, mode)?.strip_prefix(b"round."));
        if rounding.is_none_or(|mode| mode == b"tonearest") {
            let value = self.flagged(op, call.result, call.flags, args);
            return if op == Op::FMul { self.emit(Op::Freeze, call.result, &[value]) } else { value };
        }
        let pin = |body: &mut Self, value| body.flagged(Op::Freeze, body.ty(value), Flags::WRITES, &[value]);
        let args: Vec<_> = args.iter().map(|&arg| pin(self, arg)).collect();
        let value = self.flagged(op, call.result, call.flags, &args);
        pin(self, value)
    }

    fn string_of<'m>(&self, module: &'m Module, metadata: Value) -> Option<&'m [u8]> {
        let index = self.f.const_bits(metadata).filter(|_| self.ty(metadata) == Type::OPAQUE)?;
        module.strings.get(index as usize).map(|text| &**text)
    }
}
