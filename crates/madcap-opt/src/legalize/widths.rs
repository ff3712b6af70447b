//! The basic integer operations at widths that no register has.
//!
//! A narrow integer is computed in a wider register, whose upper bits are arbitrary until an operation needs them. A
//! wide one is computed in 64-bit limbs, of which the top one is treated likewise.

use madcap_ir::*;

use crate::pieces::carrier;
use crate::{Editor, Node, Values, is_register};

#[inline]
pub fn lower(e: &mut Editor<'_>, node: Node<'_>) -> Option<Value> {
    let Node { op, ty, args, .. } = node;
    let source = e.ty(args[0]);
    match op {
        Op::Trunc | Op::ZExt | Op::SExt => resize(e, op, args[0], ty),
        Op::Build => build(e, ty, args),
        Op::Extract(index) => extract(e, args[0], index, ty),
        Op::ICmp(cond) if source == Type::I1 || !is_register(source) => Some(compare(e, cond, args[0], args[1])),
        Op::ICmp(_) => None,
        _ if ty == Type::I1 => boolean(e, node),
        _ if is_register(ty) || ty == Type::OPAQUE => None,
        Op::Select | Op::Freeze => {
            let (condition, values) = args.split_at(usize::from(op == Op::Select));
            let registers = e.registers_of(values);
            let count = registers.len() / values.len();
            let register_at = |index: usize| {
                let args: Values = condition.iter().chain(registers[index..].iter().step_by(count)).copied().collect();
                e.emit(op, e.ty(registers[index]), &args)
            };
            let results: Values = (0..count).map(register_at).collect();
            Some(e.from_registers(ty, &mut results.into_iter()))
        }
        _ => {
            let limbs = arithmetic(e, op, args[0], args[1]);
            Some(e.from_limbs(&limbs, ty))
        }
    }
}

fn boolean(e: &mut Editor<'_>, node: Node<'_>) -> Option<Value> {
    match (node.op, node.args) {
        (Op::Add | Op::Sub, &[a, b]) => Some(e.xor(a, b)),
        (Op::Mul, &[a, b]) => Some(e.and(a, b)),
        (Op::Shl | Op::LShr | Op::AShr, &[a, _]) => Some(a),
        (Op::Select, &[condition, if_true, if_false]) => {
            let otherwise = e.not(condition);
            let (first, second) = (e.and(condition, if_true), e.and(otherwise, if_false));
            Some(e.or(first, second))
        }
        _ => None,
    }
}

/// The limbs of an integer, with the top one extended by `extend`.
pub fn exact_limbs(e: &mut Editor<'_>, value: Value, extend: Op) -> Values {
    let (ty, mut limbs) = (e.ty(value), e.limbs(value));
    let spare = ty.width().next_multiple_of(carrier(ty).width()) - ty.width();
    if let Some(top) = limbs.last_mut().filter(|_| spare > 0) {
        *top = match extend {
            Op::SExt if ty == Type::I8 => e.cast(Op::SExt, value, Type::I32),
            Op::SExt => {
                let raised = e.shl(*top, spare);
                e.ashr(raised, spare)
            }
            _ => e.and(*top, carrier(ty).mask() >> spare),
        };
    }
    limbs
}

fn resize(e: &mut Editor<'_>, op: Op, value: Value, to: Type) -> Option<Value> {
    let from = e.ty(value);
    if op == Op::Trunc && to == Type::I1 {
        let low = e.limbs(value)[0];
        let bit = e.and(low, 1);
        return Some(e.icmp(IntCond::Ne, bit, 0));
    }
    let stays = match op {
        _ if is_register(from) && is_register(to) => true,
        Op::Trunc => from == carrier(to),
        Op::ZExt => from == Type::I8 && is_register(to) && e[value].op != Op::Trunc,
        _ => from == Type::I8 && is_register(to),
    };
    if stays {
        return None;
    }
    let mut limbs = if op == Op::Trunc { e.limbs(value) } else { exact_limbs(e, value, op) };
    limbs[0] = e.resize(limbs[0], carrier(to), if op == Op::SExt { op } else { Op::ZExt });
    let count = to.width().div_ceil(64) as usize;
    if count > limbs.len() {
        let fill = if op == Op::SExt { e.ashr(limbs[limbs.len() - 1], 63) } else { e.constant(Type::I64, 0) };
        limbs.resize(count, fill);
    }
    Some(e.from_limbs(&limbs[..count], to))
}

/// The type in which a register's pieces of this width are grouped first: itself if the target can pick them directly.
fn word_for(register: Type, piece: Type) -> Option<Type> {
    matches!((register.width(), piece.width()), (32 | 64, 8 | 16) | (64, 32)).then_some(if piece.width() < 32 {
        Type::I32
    } else {
        register
    })
}

fn build(e: &mut Editor<'_>, ty: Type, pieces: &[Value]) -> Option<Value> {
    let (piece, limb) = (e.ty(pieces[0]), carrier(ty));
    let group = match word_for(limb, piece) {
        _ if piece == limb && pieces.len() > 1 => return None,
        Some(word) if word == ty => return None,
        Some(word) => word,
        None if limb.width() < ty.width() && piece.width() < 64 && 64 % piece.width() == 0 => limb,
        None => {
            let placed = |(&piece, index): (&Value, u32)| {
                let widened = e.unsigned_as(piece, ty);
                e.shl(widened, index * e.ty(piece).width())
            };
            let placed: Values = pieces.iter().zip(0..).map(placed).collect();
            return placed.into_iter().reduce(|all, piece| e.or(all, piece));
        }
    };
    let per_group = (group.width() / piece.width()) as usize;
    let mut padded = Values::from(pieces);
    padded.resize(pieces.len().next_multiple_of(per_group), e.undef(piece));
    let groups: Values = padded.chunks(per_group).map(|chunk| e.join(group, chunk)).collect();
    Some(if group == limb { e.from_limbs(&groups, ty) } else { e.join(ty, &groups) })
}

fn extract(e: &mut Editor<'_>, whole: Value, index: u32, piece: Type) -> Option<Value> {
    let (ty, limb) = (e.ty(whole), carrier(e.ty(whole)));
    let group = match word_for(ty, piece) {
        _ if piece == limb && ty.width() > 64 => return None,
        _ if piece == limb && e[whole].op == Op::Trunc => return Some(e.unsigned_as(e[whole].args[0], limb)),
        _ if piece == limb => return Some(e.raw(Op::ZExt, limb, &[whole])),
        Some(word) if word == ty => return None,
        Some(word) => word,
        None if ty != limb && limb.width().is_multiple_of(piece.width()) => limb,
        None => {
            let shifted = e.lshr(whole, index * piece.width());
            return Some(e.unsigned_as(shifted, piece));
        }
    };
    let per_group = group.width() / piece.width();
    let outer = e.extract(whole, index / per_group, group);
    Some(e.extract(outer, index % per_group, piece))
}

fn compare(e: &mut Editor<'_>, cond: IntCond, a: Value, b: Value) -> Value {
    let extend = if cond.is_signed() { Op::SExt } else { Op::ZExt };
    if e.ty(a) == Type::I1 {
        // True is the greater as an unsigned number and the lesser as a signed one.
        let (a, b) = if cond.is_signed() { (b, a) } else { (a, b) };
        let (op, a, b) = match cond.unsigned() {
            IntCond::Ne => (Op::Xor, a, b),
            IntCond::Eq => (Op::Xor, e.not(a), b),
            IntCond::Ult => (Op::And, e.not(a), b),
            IntCond::Ule => (Op::Or, e.not(a), b),
            IntCond::Ugt => (Op::And, a, e.not(b)),
            _ => (Op::Or, a, e.not(b)),
        };
        return e.binary(op, a, b);
    }
    let (a, b) = (exact_limbs(e, a, extend), exact_limbs(e, b, extend));
    if cond.is_equality() && a.len() > 1 {
        let differences: Values = a.iter().zip(&b).map(|(&a, &b)| e.xor(a, b)).collect();
        let any = differences[1..].iter().fold(differences[0], |any, &difference| e.or(any, difference));
        return e.icmp(cond, any, 0);
    }
    let cond_at = |index: usize| if index + 1 == a.len() { cond } else { cond.unsigned() };
    let lowest = e.icmp(cond_at(0), a[0], b[0]);
    (1..a.len()).fold(lowest, |lower, index| {
        let strict = match cond_at(index) {
            cond if cond.holds(std::cmp::Ordering::Equal) => cond.inverse().swapped(),
            cond => cond,
        };
        let (decides, same) = (e.icmp(strict, a[index], b[index]), e.icmp(IntCond::Eq, a[index], b[index]));
        let deferred = e.and(same, lower);
        e.or(decides, deferred)
    })
}

fn arithmetic(e: &mut Editor<'_>, op: Op, a: Value, b: Value) -> Values {
    if matches!(op, Op::Shl | Op::LShr | Op::AShr) {
        return shift(e, op, a, b);
    }
    let (a, b) = (e.limbs(a), e.limbs(b));
    match op {
        Op::Add | Op::Sub => carry_chain(e, op, &a, &b),
        Op::Mul => multiply(e, &a, &b),
        _ => a.iter().zip(&b).map(|(&a, &b)| e.binary(op, a, b)).collect(),
    }
}

fn carry_chain(e: &mut Editor<'_>, op: Op, a: &[Value], b: &[Value]) -> Values {
    let is_zero = |e: &Editor<'_>, limb: Value| e.bits_of(limb) == Some(0);
    let (a, b) = if op == Op::Add && is_zero(e, a[0]) { (b, a) } else { (a, b) };
    // Nothing carries out of the low limbs to which zero is added.
    let skipped = b.iter().take_while(|&&limb| is_zero(e, limb)).count();
    let mut result = Values::from(&a[..skipped]);
    match (&a[skipped..], &b[skipped..]) {
        ([], _) => {}
        (&[a], &[b]) => result.push(e.binary(op, a, b)),
        (a, b) => {
            let chain = if op == Op::Add { Op::AddLimbs } else { Op::SubLimbs };
            let limbs = e.emit(chain, Type::tuple(a.len() as u32), &[a, b].concat());
            result.extend((0..a.len() as u32).map(|index| e.extract(limbs, index, Type::I64)));
        }
    }
    result
}

fn multiply(e: &mut Editor<'_>, a: &[Value], b: &[Value]) -> Values {
    let mut sum = Values::from_elem(e.constant(e.ty(a[0]), 0), a.len());
    for (row, &factor) in a.iter().enumerate() {
        for (half, start) in [(Op::Mul, row), (Op::MulHiU, row + 1)] {
            let products: Values = b[..a.len() - start].iter().map(|&limb| e.binary(half, factor, limb)).collect();
            if !products.is_empty() {
                let updated = carry_chain(e, Op::Add, &sum[start..], &products);
                sum[start..].copy_from_slice(&updated);
            }
        }
    }
    sum
}

fn shift(e: &mut Editor<'_>, op: Op, value: Value, amount: Value) -> Values {
    let mut limbs = match op {
        Op::Shl => e.limbs(value),
        _ => exact_limbs(e, value, if op == Op::AShr { Op::SExt } else { Op::ZExt }),
    };
    let amount = exact_limbs(e, amount, Op::ZExt)[0];
    if let [only] = limbs[..] {
        return Values::from_elem(e.binary(op, only, amount), 1);
    }
    let fill = if op == Op::AShr { e.ashr(limbs[limbs.len() - 1], 63) } else { e.constant(Type::I64, 0) };
    // In reverse order, a left shift too takes each limb from those after it.
    if op == Op::Shl {
        limbs.reverse();
    }
    let short_amount = e.cast(Op::Trunc, amount, Type::I32);
    // With the longest moves first, a user of few limbs leaves most of the rest dead.
    for distance in (0..limbs.len().next_power_of_two().ilog2()).rev().map(|power| 1usize << power) {
        let bit = e.and(short_amount, 64 * distance as u64);
        let moves = e.icmp(IntCond::Ne, bit, 0);
        for index in 0..limbs.len() {
            limbs[index] = e.select(moves, *limbs.get(index + distance).unwrap_or(&fill), limbs[index]);
        }
    }
    let within = e.and(amount, 63);
    for index in 0..limbs.len() {
        limbs[index] = match limbs.get(index + 1) {
            None => e.binary(op, limbs[index], within),
            Some(&lower) if op == Op::Shl => e.emit(Op::FunnelShl, Type::I64, &[limbs[index], lower, within]),
            Some(&higher) => e.emit(Op::FunnelShr, Type::I64, &[higher, limbs[index], within]),
        };
    }
    if op == Op::Shl {
        limbs.reverse();
    }
    limbs
}
