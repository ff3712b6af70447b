//! Replaces division by a constant with multiplication (Granlund and Montgomery, 1994), derives a remainder from its
//! quotient, and divides in 32 bits what fits them.

use madcap_ir::*;

use crate::{Editor, Node};

pub fn reduce_division(e: &mut Editor<'_>) {
    let divides = |inst: &Inst| matches!(inst.op, Op::UDiv | Op::SDiv | Op::URem | Op::SRem) && inst.ty.is_small_int();
    if e.any(divides) {
        e.sweep(|e, value| {
            let Inst { op, ty, flags, args, .. } = Some(e[value]).filter(divides)?;
            reduce(e, Node { op, ty, flags, args: &args[..2] }).or_else(|| e.revisit(value))
        });
    }
}

/// A cheaper way to do a division or remainder of at most 64 bits, if there is one.
pub fn reduce(e: &mut Editor<'_>, node: Node<'_>) -> Option<Value> {
    let Node { op, ty, flags, args: &[x, divisor] } = node else { return None };
    let is_signed = matches!(op, Op::SDiv | Op::SRem);
    let is_remainder = matches!(op, Op::URem | Op::SRem);
    let quotient = match e.bits_of(divisor) {
        Some(0) => return None,
        Some(by) if flags.contains(Flags::EXACT) => exact_quotient(e, x, by, is_signed),
        Some(by) if is_signed => signed_quotient(e, x, ty.signed(by)),
        Some(by) => unsigned_quotient(e, x, by),
        None if ty == Type::I64 && e.fits_unsigned(x, 32) && e.fits_unsigned(divisor, 32) => {
            let [x, divisor] = [x, divisor].map(|operand| e.cast(Op::Trunc, operand, Type::I32));
            let narrow = e.binary(if is_remainder { Op::URem } else { Op::UDiv }, x, divisor);
            return Some(e.cast(Op::ZExt, narrow, ty));
        }
        None if is_remainder => e.existing(if is_signed { Op::SDiv } else { Op::UDiv }, ty, &[x, divisor])?,
        None => return None,
    };
    if !is_remainder {
        return Some(quotient);
    }
    let product = e.mul(quotient, divisor);
    Some(e.sub(x, product))
}

/// With no remainder, dividing by an odd number is multiplying by its inverse.
fn exact_quotient(e: &mut Editor<'_>, x: Value, divisor: u64, is_signed: bool) -> Value {
    let shift = divisor.trailing_zeros();
    let odd = if is_signed { (e.ty(x).signed(divisor) >> shift) as u64 } else { divisor >> shift };
    // Each Newton step doubles the number of right bits, from three.
    let inverse = (0..5).fold(odd, |guess, _| guess.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(guess))));
    let shifted = e.binary(if is_signed { Op::AShr } else { Op::LShr }, x, shift);
    e.mul(shifted, inverse)
}

/// The least `shift`, with its factor, for which `x / divisor == x * factor >> (width + shift)` for all `x` up to
/// `greatest`. The factor may need one bit more than `width`. The divisor's top bit must be clear.
fn magic(divisor: u64, greatest: u64, width: u32) -> (u128, u32) {
    let divisor = u128::from(divisor);
    // The dividend that comes nearest to rounding up wrongly is the greatest that is one short of a multiple.
    let worst = (u128::from(greatest) + 1) / divisor * divisor;
    let worst = worst.checked_sub(1).unwrap_or(greatest.into());
    let mut shift = 0;
    loop {
        let scale = 1u128 << (width + shift);
        let factor = scale.div_ceil(divisor);
        if (factor * divisor - scale) * worst < scale {
            return (factor, shift);
        }
        shift += 1;
    }
}

fn unsigned_quotient(e: &mut Editor<'_>, x: Value, divisor: u64) -> Value {
    let ty = e.ty(x);
    if divisor.is_power_of_two() {
        return e.lshr(x, divisor.ilog2());
    }
    if divisor >= ty.sign_bit() {
        let fits_once = e.icmp(IntCond::Uge, x, divisor);
        return e.cast(Op::ZExt, fits_once, ty);
    }
    let (factor, shift) = magic(divisor, e.known(x).possible(ty), ty.width());
    if factor > ty.mask().into() && divisor.is_multiple_of(2) {
        // A smaller dividend needs a smaller factor.
        let halved = e.lshr(x, divisor.trailing_zeros());
        return unsigned_quotient(e, halved, divisor >> divisor.trailing_zeros());
    }
    let high = e.binary(Op::MulHiU, x, factor as u64);
    if factor <= ty.mask().into() {
        return e.lshr(high, shift);
    }
    // This adds the factor's top bit times `x`, halved so that it cannot overflow.
    let difference = e.sub(x, high);
    let half = e.lshr(difference, 1);
    let mean = e.add(half, high);
    e.lshr(mean, shift - 1)
}

fn signed_quotient(e: &mut Editor<'_>, x: Value, divisor: i64) -> Value {
    let (ty, magnitude) = (e.ty(x), divisor.unsigned_abs());
    let top = ty.width() - 1;
    let quotient = if magnitude == 1 {
        x
    } else if magnitude.is_power_of_two() {
        let sign = e.ashr(x, top);
        let bias = e.lshr(sign, ty.width() - magnitude.ilog2());
        let biased = e.add(x, bias);
        e.ashr(biased, magnitude.ilog2())
    } else {
        let (factor, shift) = magic(magnitude, ty.sign_bit(), ty.width());
        let mut high = e.binary(Op::MulHiS, x, factor as u64);
        if factor >= ty.sign_bit().into() {
            high = e.add(high, x);
        }
        let (floor, is_negative) = (e.ashr(high, shift), e.lshr(high, top));
        e.add(floor, is_negative)
    };
    if divisor < 0 { e.negate(quotient) } else { quotient }
}
