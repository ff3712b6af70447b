//! The operations that work on one lane at a time, as LLVM's language reference defines them.
//!
//! Where the reference gives poison, as for a broken `nsw` or an oversized shift, the result is undefined.

use std::cmp::Ordering;

use madcap_ir::{AtomicOp, Flags, FloatCond, IntCond, Kind, Op, Shape, Type};

use super::number::Number;
use crate::float::{Arithmetic, Format, Rounding, maximum_number, minimum_number};

pub fn format_of(ty: Type) -> Option<Format> {
    match ty.kind() {
        Kind::Half => Some(Format::F16),
        Kind::BFloat => Some(Format::BF16),
        Kind::Float => Some(Format::F32),
        Kind::Double => Some(Format::F64),
        _ => None,
    }
}

/// A lane's width, and how to compute with it if it is a float.
#[derive(Clone, Copy)]
pub struct LaneType {
    pub width: usize,
    pub float: Option<Arithmetic>,
}

#[derive(Clone, Copy)]
pub struct LaneOperation {
    pub op: Op,
    pub flags: Flags,
    /// Of the first two operands. A third is like the first.
    pub operands: [LaneType; 2],
    pub result: LaneType,
}

impl LaneOperation {
    pub fn covers(op: Op) -> bool {
        (op.shape() != Shape::Other && op != Op::SpaceCast)
            || matches!(op, Op::ICmp(_) | Op::FCmp(_) | Op::IsFpClass(_) | Op::PtrAdd | Op::Ldexp | Op::Powi)
            || op == Op::FrexpExponent
    }

    /// Takes and gives values with their undefined bits.
    #[inline]
    pub fn apply<N: Number>(&self, operands: [[N; 2]; 3]) -> [N; 2] {
        let width = self.result.width;
        let spoiled = || [N::of(crate::memory::Word::UNDEFINED.bits).wrap(width), N::ones(width)];
        if operands.iter().all(|[_, undefined]| undefined.is_zero()) {
            return self
                .compute(operands.map(|[bits, _]| bits))
                .map_or_else(spoiled, |bits| [bits.wrap(width), N::of(0)]);
        }
        self.with_undefined_bits(&operands).unwrap_or_else(spoiled)
    }

    /// An operation that only moves and masks bits spoils just those that change as the undefined ones do.
    #[cold]
    fn with_undefined_bits<N: Number>(&self, operands: &[[N; 2]; 3]) -> Option<[N; 2]> {
        use Op::*;
        let is_exact = match self.op {
            And | Or | Xor | Trunc | ZExt | SExt | ByteSwap | BitReverse | PtrToInt | IntToPtr => true,
            Shl | LShr | AShr => operands[1][1].is_zero(),
            FunnelShl | FunnelShr => operands[2][1].is_zero(),
            _ => false,
        };
        let unflagged = is_exact.then_some(Self { flags: Flags::empty(), ..*self })?;
        let (mut in_any, mut in_all) = (N::of(0), N::ones(self.result.width));
        for filled in 0..8 {
            let result = unflagged.compute(std::array::from_fn(|index| {
                let [bits, undefined] = operands[index].clone();
                if filled >> index & 1 == 1 { bits | undefined } else { bits & !undefined }
            }))?;
            (in_any, in_all) = (in_any | result.clone().wrap(self.result.width), in_all & result);
        }
        Some([in_all.clone(), in_any ^ in_all])
    }

    #[inline]
    fn compute<N: Number>(&self, operands: [N; 3]) -> Option<N> {
        match (self.operands[0].float, self.result.float) {
            (Some(mode), _) => self.on_floats(mode, operands),
            (None, Some(mode)) => {
                let [value, ..] = operands;
                let signed = value.clone().signed(self.operands[0].width);
                let holds = !self.flags.contains(Flags::NNEG) || signed == value;
                holds.then(|| N::of(integer_to_float(mode, if self.op == Op::SiToFp { signed } else { value })))
            }
            (None, None) => self.on_integers(operands),
        }
    }

    #[inline]
    fn on_integers<N: Number>(&self, [a, b, c]: [N; 3]) -> Option<N> {
        use Op::*;
        let (width, has) = (self.operands[0].width, |flag| self.flags.contains(flag));
        let unsigned = || (a.clone(), b.clone());
        let signed = || (a.clone().signed(width), b.clone().signed(width));
        let fits_unsigned = |value: N| value.clone().wrap(self.result.width) == value;
        let fits_signed = |value: N| value.clone().wrap(self.result.width).signed(self.result.width) == value;
        let overflows_unsigned = |value: N| N::of((value.clone().wrap(width) != value).into());
        let overflows_signed = |value: N| N::of((value.clone().wrap(width).signed(width) != value).into());
        let amount = || (b < N::of(width as u64)).then(|| b.low_word() as usize);
        let (add, sub, mul) = (|(a, b): (N, N)| a + b, |(a, b): (N, N)| a - b, |(a, b): (N, N)| a * b);
        let unless_wrapped = |function: &dyn Fn((N, N)) -> N| {
            let result = function(unsigned());
            let holds = (!has(Flags::NUW) || fits_unsigned(result.clone()))
                && (!has(Flags::NSW) || fits_signed(function(signed())));
            holds.then_some(result)
        };
        let divide = |(a, b): (N, N)| {
            let is_valid =
                !b.is_zero() && (a.clone() / b.clone() < N::of(1) << (width - 1) || matches!(self.op, UDiv | URem));
            let (quotient, remainder) = is_valid.then(|| (a.clone() / b.clone(), a % b))?;
            (!has(Flags::EXACT) || remainder.is_zero()).then_some(if matches!(self.op, UDiv | SDiv) {
                quotient
            } else {
                remainder
            })
        };
        let shift_right = |value: N| {
            let amount = amount().filter(|&amount| !has(Flags::EXACT) || a.clone().wrap(amount).is_zero())?;
            Some(value >> amount)
        };
        let reverse =
            |size: usize| (0..width).step_by(size).fold(N::of(0), |high, at| high << size | N::of(a.field(at, size)));
        let unless_zero = |count: usize| (!has(Flags::NONZERO) || !a.is_zero()).then(|| N::of(count as u64));
        Some(match self.op {
            Add => unless_wrapped(&add)?,
            Sub => unless_wrapped(&sub)?,
            Mul => unless_wrapped(&mul)?,
            Shl => amount().and_then(|amount| unless_wrapped(&|(a, _)| a << amount))?,
            Trunc => unless_wrapped(&|(a, _)| a)?,
            MulHiU => mul(unsigned()) >> width,
            MulHiS => mul(signed()) >> width,
            UDiv | URem => divide(unsigned())?,
            SDiv | SRem => divide(signed())?,
            LShr => shift_right(a.clone())?,
            AShr => shift_right(signed().0)?,
            And => a & b,
            Or if has(Flags::DISJOINT) && !(a.clone() & b.clone()).is_zero() => return None,
            Or => a | b,
            Xor => a ^ b,
            UMin => a.min(b),
            UMax => a.max(b),
            SMin => signed().0.min(signed().1),
            SMax => signed().0.max(signed().1),
            UAddSat => saturate(add(unsigned()), width, false),
            SAddSat => saturate(add(signed()), width, true),
            USubSat => saturate(sub(unsigned()), width, false),
            SSubSat => saturate(sub(signed()), width, true),
            UShlSat => saturate(a.clone() << amount()?, width, false),
            SShlSat => saturate(signed().0 << amount()?, width, true),
            UAddOverflows => overflows_unsigned(add(unsigned())),
            SAddOverflows => overflows_signed(add(signed())),
            USubOverflows => overflows_unsigned(sub(unsigned())),
            SSubOverflows => overflows_signed(sub(signed())),
            UMulOverflows => overflows_unsigned(mul(unsigned())),
            SMulOverflows => overflows_signed(mul(signed())),
            FunnelShl | FunnelShr => {
                let amount = (c % N::of(width as u64)).low_word() as usize;
                (a << width | b) >> if self.op == FunnelShl { width - amount } else { amount }
            }
            Abs => signed().0.max(-signed().0),
            Ctpop => N::of((0..width).step_by(64).map(|at| u64::from(a.field(at, 64).count_ones())).sum()),
            Ctlz => unless_zero(width - a.length())?,
            Cttz => unless_zero((!a.clone() & (a.clone() - N::of(1))).wrap(width).length())?,
            ByteSwap => reverse(8),
            BitReverse => reverse(1),
            ZExt if has(Flags::NNEG) && a.length() == width => return None,
            SExt => signed().0,
            // Only the bits that the offset has can change.
            PtrAdd => a.clone() & !N::ones(self.operands[1].width) | (a + b).wrap(self.operands[1].width),
            ICmp(condition) => {
                use IntCond::*;
                let (a, b) = if matches!(condition, Slt | Sle | Sgt | Sge) { signed() } else { unsigned() };
                N::of(u64::from(match condition {
                    Eq => a == b,
                    Ne => a != b,
                    Ult | Slt => a < b,
                    Ule | Sle => a <= b,
                    Ugt | Sgt => a > b,
                    Uge | Sge => a >= b,
                }))
            }
            _ => a,
        })
    }

    fn on_floats<N: Number>(&self, mode: Arithmetic, operands: [N; 3]) -> Option<N> {
        use Op::*;
        let ([a, b, c], format) = (operands.each_ref().map(N::low_word), mode.format);
        let (x, y, sign) = (mode.input(a), mode.input(b), format.sign_bit());
        let exponent = || {
            let [least, most] = [-N::of(1 << 31), N::of(1 << 31)];
            (operands[1].clone().signed(self.operands[1].width).clamp(least.clone(), most) - least).low_word() as i64
                - (1 << 31)
        };
        let either_nan = x.is_nan() || y.is_nan();
        Some(N::of(match self.op {
            FAdd => mode.add(a, b),
            FSub => mode.sub(a, b),
            FMul => mode.mul(a, b),
            FDiv => mode.div(a, b),
            Fma | FMulAdd => mode.fma(a, b, c),
            Sqrt => mode.sqrt(a),
            FNeg => a ^ sign,
            FAbs => a & !sign,
            CopySign => a & !sign | b & sign,
            FCmp(condition) => float_relation(condition, x.partial_cmp(&y)).into(),
            IsFpClass(classes) => u64::from(classes >> class_of(format, a) & 1),
            FpTrunc | FpExt => self.result.float?.result(x),
            FpToUi | FpToSi | FpToUiSat | FpToSiSat => return self.float_to_integer(x),
            FrexpExponent => return Some(N::of(split_exponent(x).1 as u64).signed(64)),
            _ => mode.result(match self.op {
                Minimum | Maximum if either_nan => f64::NAN,
                MinNum | Minimum => minimum_number(x, y),
                MaxNum | Maximum => maximum_number(x, y),
                FRem => x % y,
                Floor => x.floor(),
                Ceil => x.ceil(),
                RoundToZero => x.trunc(),
                RoundEven => x.round_ties_even(),
                Round => x.round(),
                Exp => x.exp(),
                Exp2 => x.exp2(),
                Exp10 => 10f64.powf(x),
                Log => x.ln(),
                Log2 => x.log2(),
                Log10 => x.log10(),
                Sin => x.sin(),
                Cos => x.cos(),
                Tan => x.tan(),
                SinPi => (sine_of_half_turns(x.abs() % 2.0) + 0.0) * x.signum(),
                CosPi => cosine_of_half_turns(x.abs() % 2.0) + 0.0,
                Asin => x.asin(),
                Acos => x.acos(),
                Atan => x.atan(),
                Atan2 => x.atan2(y),
                Sinh => x.sinh(),
                Cosh => x.cosh(),
                Tanh => x.tanh(),
                FrexpFraction => split_exponent(x).0,
                Pow => x.powf(y),
                Powi => x.powf(exponent() as f64),
                Ldexp => crate::float::scale(x, exponent()),
                _ => x,
            }),
        }))
    }

    fn float_to_integer<N: Number>(&self, value: f64) -> Option<N> {
        let (is_signed, saturates) =
            (matches!(self.op, Op::FpToSi | Op::FpToSiSat), matches!(self.op, Op::FpToUiSat | Op::FpToSiSat));
        if value.is_nan() {
            return saturates.then(|| N::of(0));
        }
        let (width, exponent) = (self.result.width, (value.abs().to_bits() >> 52) as usize);
        let significand = N::of(value.to_bits()).wrap(52) | N::of(1 << 52);
        let magnitude = match exponent {
            _ if value.is_infinite() || exponent > 1023 + width => N::of(2) << width,
            ..1023 => N::of(0),
            1023..1075 => significand >> (1075 - exponent),
            _ => significand << (exponent - 1075),
        };
        let exact = if value < 0.0 { -magnitude } else { magnitude };
        Some(saturate(exact.clone(), width, is_signed)).filter(|nearest| saturates || *nearest == exact)
    }
}

/// For `0 <= x < 2`. The reflections are exact.
fn sine_of_half_turns(x: f64) -> f64 {
    match x {
        1.0.. => -sine_of_half_turns(x - 1.0),
        _ => (x.min(1.0 - x) * std::f64::consts::PI).sin(),
    }
}

fn cosine_of_half_turns(x: f64) -> f64 {
    ((0.5 - x.min(2.0 - x)) * std::f64::consts::PI).sin()
}

/// `frexp`.
fn split_exponent(x: f64) -> (f64, i64) {
    if x == 0.0 || !x.is_finite() {
        return (x, 0);
    }
    let lift = if x.is_subnormal() { 64 } else { 0 };
    let exponent = (crate::float::scale(x.abs(), lift).to_bits() >> 52) as i64 - 1022 - lift;
    (crate::float::scale(x, -exponent), exponent)
}

fn saturate<N: Number>(value: N, width: usize, is_signed: bool) -> N {
    let least = if is_signed { -(N::of(1) << (width - 1)) } else { N::of(0) };
    value.clamp(least.clone(), least + N::ones(width))
}

fn integer_to_float<N: Number>(mode: Arithmetic, value: N) -> u64 {
    let (is_negative, magnitude) = (value < N::of(0), value.clone().max(-value));
    // Bits that are far below any format's precision matter only in not all being zero.
    let dropped = magnitude.length().saturating_sub(64);
    let kept = magnitude.field(dropped, 64) | u64::from(!magnitude.wrap(dropped).is_zero());
    let rounded = mode.format.decode(mode.format.encode_integer(kept.into(), is_negative, Rounding::NearestEven));
    mode.result(crate::float::scale(rounded, dropped as i64))
}

fn float_relation(condition: FloatCond, order: Option<Ordering>) -> bool {
    use FloatCond::*;
    let Some(order) = order else { return matches!(condition, Uno | Ueq | Ugt | Uge | Ult | Ule | Une | True) };
    match condition {
        False | Uno => false,
        True | Ord => true,
        Oeq | Ueq => order.is_eq(),
        One | Une => order.is_ne(),
        Ogt | Ugt => order.is_gt(),
        Oge | Uge => order.is_ge(),
        Olt | Ult => order.is_lt(),
        Ole | Ule => order.is_le(),
    }
}

/// The bit for a value in the mask of `llvm.is.fpclass`.
fn class_of(format: Format, bits: u64) -> u32 {
    let size = match format.decode(bits) {
        value if value.is_nan() => return (bits & format.quiet_nan() == format.quiet_nan()).into(),
        value if value.is_infinite() => 3,
        0.0 => 0,
        _ if format.is_subnormal(bits) => 1,
        _ => 2,
    };
    if bits & format.sign_bit() == 0 { 6 + size } else { 5 - size }
}

/// What an atomic operation writes, given the old value and its operand.
pub fn atomic_update<N: Number>(operation: AtomicOp, ty: LaneType, old: [N; 2], operand: [N; 2]) -> [N; 2] {
    let ([a, a_undefined], [b, _]) = (old.clone(), operand.clone());
    let spoiled = if a_undefined.is_zero() { a_undefined } else { N::ones(ty.width) };
    let op = match operation {
        AtomicOp::Exchange => return operand,
        AtomicOp::Nand => return [(!(a & b)).wrap(ty.width), spoiled],
        AtomicOp::IncWrap => return [if a >= b { N::of(0) } else { a + N::of(1) }, spoiled],
        AtomicOp::DecWrap => return [if a.is_zero() || a > b { b } else { a - N::of(1) }, spoiled],
        AtomicOp::SubCond => return [if a >= b { a - b } else { a }, spoiled],
        AtomicOp::SubSat => Op::USubSat,
        AtomicOp::Add => Op::Add,
        AtomicOp::Sub => Op::Sub,
        AtomicOp::And => Op::And,
        AtomicOp::Or => Op::Or,
        AtomicOp::Xor => Op::Xor,
        AtomicOp::SMax => Op::SMax,
        AtomicOp::SMin => Op::SMin,
        AtomicOp::UMax => Op::UMax,
        AtomicOp::UMin => Op::UMin,
        AtomicOp::FAdd => Op::FAdd,
        AtomicOp::FSub => Op::FSub,
        AtomicOp::FMax => Op::MaxNum,
        AtomicOp::FMin => Op::MinNum,
        AtomicOp::FMaximum => Op::Maximum,
        AtomicOp::FMinimum => Op::Minimum,
    };
    LaneOperation { op, flags: Flags::empty(), operands: [ty; 2], result: ty }.apply([
        old,
        operand,
        [N::of(0), N::of(0)],
    ])
}
