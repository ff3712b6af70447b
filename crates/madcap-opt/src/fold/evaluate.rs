//! Integer operations on constants of at most 64 bits.

use madcap_ir::{IntCond, Op, Type};

/// Nothing for an operation that is undefined on these operands, or that is expanded before it is folded.
pub fn evaluate(op: Op, ty: Type, [a, b, c]: [u64; 3]) -> Option<u64> {
    let (width, x, y) = (ty.width(), ty.signed(a), ty.signed(b));
    let amount = || u32::try_from(b).ok().filter(|&amount| amount < width);
    let joined = u128::from(a) << width | u128::from(b);
    let bits = match op {
        Op::Add => a.wrapping_add(b),
        Op::Sub => a.wrapping_sub(b),
        Op::Mul => a.wrapping_mul(b),
        Op::MulHiU => ((u128::from(a) * u128::from(b)) >> width) as u64,
        Op::MulHiS => ((i128::from(x) * i128::from(y)) >> width) as u64,
        Op::UDiv => a.checked_div(b)?,
        Op::URem => a.checked_rem(b)?,
        Op::SDiv => x.checked_div(y)? as u64,
        Op::SRem => x.checked_rem(y)? as u64,
        Op::Shl => a << amount()?,
        Op::LShr => a >> amount()?,
        Op::AShr => (x >> amount()?) as u64,
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
        Op::UMin => a.min(b),
        Op::UMax => a.max(b),
        Op::SMin => x.min(y) as u64,
        Op::SMax => x.max(y) as u64,
        Op::Abs => x.unsigned_abs(),
        Op::Ctpop => a.count_ones().into(),
        Op::Ctlz => (a.leading_zeros() - (64 - width)).into(),
        Op::Cttz => a.trailing_zeros().min(width).into(),
        Op::ByteSwap => a.swap_bytes() >> (64 - width),
        Op::BitReverse => a.reverse_bits() >> (64 - width),
        Op::FunnelShl => (joined << (c % u64::from(width)) >> width) as u64,
        Op::FunnelShr => (joined >> (c % u64::from(width))) as u64,
        _ => return None,
    };
    Some(bits & ty.mask())
}

pub fn compare(cond: IntCond, ty: Type, a: u64, b: u64) -> bool {
    cond.holds(cond.reads(ty, a).cmp(&cond.reads(ty, b)))
}
