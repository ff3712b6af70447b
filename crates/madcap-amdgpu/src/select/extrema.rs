//! Minima and maxima that are hidden in other operations, or that take more than one instruction.

use madcap_amd_isa::{Generation, Modifier};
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

    /// A number that is kept between two constants is the median of the three. That of a quiet NaN is the lower one.
    pub(super) fn median(&mut self, value: Value) -> Option<Words> {
        let Inst { op, ty: Type::I32 | Type::F32, args: [inner, outer_bound, _], .. } = self.e[value] else {
            return None;
        };
        let (opposite, median) = match op {
            Op::MinNum => (Op::MaxNum, I::V_MED3_F32),
            Op::UMin => (Op::UMax, I::V_MED3_U32),
            Op::UMax => (Op::UMin, I::V_MED3_U32),
            Op::SMin => (Op::SMax, I::V_MED3_I32),
            _ => (Op::SMin, I::V_MED3_I32),
        };
        let [x, inner_bound, _] = self.absorb(inner, opposite)?;
        let bounds =
            if matches!(op, Op::UMax | Op::SMax) { [outer_bound, inner_bound] } else { [inner_bound, outer_bound] };
        let [low, high] = [self.e.f.const_bits(bounds[0])? as u32, self.e.f.const_bits(bounds[1])? as u32];
        let (is_ordered, source) = match median {
            I::V_MED3_F32 => (
                f32::from_bits(low) < f32::from_bits(high) && self.cx.target.generation < Generation::Gfx12,
                self.operand_of(inner, x),
            ),
            I::V_MED3_I32 => ((low as i32) < high as i32, self.word(x).into()),
            _ => (low < high, self.word(x).into()),
        };
        is_ordered.then(|| self.valu(median, [source, low.into(), high.into()]))
    }

    /// `minimum` or `maximum`. The hardware's older instructions order the zeros as these do, but ignore a NaN.
    pub(super) fn extremum_or_nan(&mut self, value: Value) -> Words {
        let Inst { op, ty, flags, args: [a, b, _], .. } = self.e[value];
        let (exact, of_three, older) = match op {
            Op::Minimum => (
                [I::V_MINIMUM_F16, I::V_MINIMUM_F32, I::V_MINIMUM_F64],
                I::V_MINIMUM3_F32,
                [I::V_MIN_F16, I::V_MIN_F32, I::V_MIN_F64],
            ),
            _ => (
                [I::V_MAXIMUM_F16, I::V_MAXIMUM_F32, I::V_MAXIMUM_F64],
                I::V_MAXIMUM3_F32,
                [I::V_MAX_F16, I::V_MAX_F32, I::V_MAX_F64],
            ),
        };
        let [x, y] = [a, b].map(|operand| self.float_source(operand));
        if self.target.supports(by_width(exact, ty)) {
            return self.valu(by_width(exact, ty), [x, y]);
        }
        if ty == Type::F32 && self.target.supports(of_three) {
            return self.valu(of_three, [x, y.clone(), y]);
        }
        let mut result = self.valu(by_width(older, ty), [x, y]);
        if !flags.contains(Flags::NNAN) {
            // With all bits set in its top dword, it is a quiet NaN.
            let (is_unordered, top) = (self.float_compare(FloatCond::Uno, a, b), result.len() - 1);
            result[top] = self.pick(Word::Const(u32::MAX), result[top], &is_unordered);
        }
        result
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
