//! Float minima and maxima that are hidden in other operations.

use madcap_amd_isa::Modifier;
use madcap_opt::Machine;

use super::float::{HALF_ONE, by_width};
use super::*;

impl Selector<'_> {
    /// `x > c ? x : c` is the hardware's maximum, which ignores a quiet NaN and takes -0 to be less than +0.
    pub(super) fn selected_extremum(&mut self, value: Value) -> Option<Words> {
        let Inst { ty: Type::F32, args: [condition, if_true, if_false], .. } = self.e[value] else { return None };
        let Inst { op: Op::FCmp(cond), args: [a, b, _], .. } = self.peek(condition)? else { return None };
        let (cond, x, bound) = if self.e.f.const_bits(a).is_some() { (cond.swapped(), b, a) } else { (cond, a, b) };
        let takes_x = match (if_true, if_false) {
            pair if pair == (x, bound) => cond,
            pair if pair == (bound, x) => cond.inverse(),
            _ => return None,
        };
        let limit = f32::from_bits(self.e.f.const_bits(bound)? as u32);
        let op = match takes_x {
            FloatCond::Ogt if limit.is_normal() || limit.to_bits() == 0 => I::V_MAX_F32,
            FloatCond::Oge if limit.is_normal() => I::V_MAX_F32,
            FloatCond::Olt | FloatCond::Ole if limit.is_normal() => I::V_MIN_F32,
            _ => return None,
        };
        self.is_quiet(x, 1).then(|| {
            let sources = [bound, x].map(|operand| self.float_source(operand));
            self.valu(op, sources)
        })
    }

    /// `min(max(x, 0), 1)` is the modifier `clamp`, which also makes zero of a NaN.
    pub(super) fn clamped(&mut self, value: Value) -> Option<Words> {
        let Inst { op: Op::MinNum, ty, args: [raised, top, _], .. } = self.e[value] else { return None };
        let [x, bottom, _] = self.absorb(raised, Op::MaxNum)?;
        let one = if ty.lane() == Type::F16 { HALF_ONE } else { 1f32.to_bits() };
        let has_bounds = [top, bottom].map(|bound| self.e.f.const_bits(bound)) == [Some(one.into()), Some(0)];
        (has_bounds && matches!(ty.lane(), Type::F16 | Type::F32) && Machine::supports(self.cx, Op::MaxNum, ty, ty))
            .then_some(())?;
        let result = match self.e[x].op {
            op @ (Op::FMul | Op::FAdd | Op::FSub | Op::Fma) if self.absorb(x, op).is_some() => self.float(x),
            _ => Words::new(),
        };
        let target = self.target;
        let result = if !result.is_empty() && self.last().inst.admits(target, Modifier::Clamp) {
            result
        } else {
            let source = self.float_source(x);
            self.valu(
                if ty.is_vector() { I::V_PK_MAX_F16 } else { by_width([I::V_MAX_F16, I::V_MAX_F32, I::V_MAX_F64], ty) },
                [source.clone(), source],
            )
        };
        self.last().inst.set(Modifier::Clamp, 1);
        Some(result)
    }

    /// Of three numbers.
    pub(super) fn nested_extremum(&mut self, value: Value) -> Option<Words> {
        let Inst { op: op @ (Op::MinNum | Op::MaxNum), ty: Type::F32, args: [a, b, _], .. } = self.e[value] else {
            return None;
        };
        let (inner, other) = [(a, b), (b, a)].into_iter().find(|&(inner, _)| self.absorb(inner, op).is_some())?;
        let [p, q, _] = self.e[inner].args;
        let sources = [(inner, p), (inner, q), (value, other)].map(|(user, operand)| self.operand_of(user, operand));
        Some(self.valu(if op == Op::MinNum { I::V_MIN3_F32 } else { I::V_MAX3_F32 }, sources))
    }
}
