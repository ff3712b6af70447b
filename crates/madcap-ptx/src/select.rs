//! The last pass: finds the groups of operations that are one PTX instruction. The printer then goes one by one.

use madcap_ir::*;
use madcap_opt::Editor;

use crate::Context;
use crate::ops::TargetOp;

pub fn select(e: &mut Editor<'_>, cx: &Context<'_>) {
    e.sweep(|e, value| {
        let Inst { op, ty, args: [a, b, _], .. } = e[value];
        match op {
            Op::Mul | Op::Shl if ty == Type::I64 => wide_product(e, op, a, b),
            Op::Add => multiply_add(e, ty, a, b).or_else(|| multiply_add(e, ty, b, a)).or_else(|| reuse_sum(e, value)),
            Op::PtrAdd => multiply_add(e, ty, b, a),
            Op::Build if ty.is_float() && cx.sm() >= 80 && !cx.flushes => round_pair(e, value),
            Op::Build if madcap_opt::is_register(ty) && e.f.args(value).len() == 4 => gather_bytes(e, value),
            Op::Branch if e[a].op == Op::Xor && e.bits_of(e[a].args[1]) == Some(1) => {
                let block = e.block();
                e.f[value].args[0] = e[a].args[0];
                e.f[block].succs.swap(0, 1);
                None
            }
            Op::SExt if e.ty(a) == Type::I8 => signed_byte(e, a, ty),
            _ => None,
        }
    });
}

fn wide_product(e: &mut Editor<'_>, op: Op, a: Value, mut b: Value) -> Option<Value> {
    if op == Op::Shl {
        b = e.constant(Type::I64, 1 << e.bits_of(b).filter(|&amount| amount < 31)?);
    }
    let op = match [a, b] {
        factors if factors.iter().all(|&factor| e.fits_unsigned(factor, 32)) => TargetOp::WideUnsigned,
        factors if factors.iter().all(|&factor| e.fits_signed(factor, 32)) => TargetOp::WideSigned,
        _ => return None,
    };
    let factors = [a, b].map(|factor| e.cast(Op::Trunc, factor, Type::I32));
    Some(e.emit(op.into(), Type::I64, &factors))
}

/// A product in another block may have been hoisted out of a loop, and stays there.
fn multiply_add(e: &mut Editor<'_>, ty: Type, product: Value, addend: Value) -> Option<Value> {
    let [a, b, _] = e.only_use(product, Op::Mul).filter(|_| e.home(product) == e.block())?.args;
    Some(e.emit(TargetOp::Mad.into(), ty, &[a, b, addend]))
}

/// `(x + a) + b` is `x + (a + b)` where that sum exists already, which needs neither `a` nor `b` to be kept.
fn reuse_sum(e: &mut Editor<'_>, sum: Value) -> Option<Value> {
    let Inst { ty, args: [inner, b, _], .. } = e[sum];
    if let Inst { op: Op::Add, args: [x, a, _], .. } = e[inner]
        && e.bits_of(b).is_none()
        && let Some(known) = e.existing(Op::Add, ty, &[a, b]).or_else(|| e.existing(Op::Add, ty, &[b, a]))
    {
        return Some(e.add(x, known));
    }
    e.revisit(sum)
}

/// One `prmt` both picks a byte and extends its sign.
fn signed_byte(e: &mut Editor<'_>, byte: Value, ty: Type) -> Option<Value> {
    let Inst { op: Op::Extract(index), args: [word, ..], .. } = e[byte] else { return None };
    // A byte of a call's results has a register to itself.
    if e.ty(word).is_compound() {
        return None;
    }
    let selector = e.constant(Type::I32, (0x8880 + 0x1111 * index).into());
    let zero = e.constant(Type::I32, 0);
    let extended = e.emit(TargetOp::Permute.into(), Type::I32, &[word, zero, selector]);
    Some(e.resize(extended, ty, Op::SExt))
}

/// The register that a byte is part of, and its place there.
fn source_of_byte(e: &mut Editor<'_>, byte: Value) -> (Value, u32) {
    let Inst { op, args: [mut whole, ..], .. } = e[byte];
    let mut place = match op {
        Op::Extract(index) if madcap_opt::is_register(e.ty(whole)) => return (whole, index),
        Op::Trunc => 0,
        _ => return (byte, 0),
    };
    loop {
        let Inst { op, args: [inner, amount, _], .. } = e[whole];
        let skipped = match (op, e.bits_of(amount)) {
            (Op::ZExt, _) if e.ty(inner) == Type::I16 => 0,
            (Op::LShr | Op::AShr, Some(bits @ (8 | 16 | 24))) => bits as u32 / 8,
            _ => break,
        };
        if 8 * (place + skipped) >= e.ty(inner).width() {
            break;
        }
        (whole, place) = (inner, place + skipped);
    }
    (e.unsigned_as(whole, Type::I32), place)
}

/// Picks each byte straight from the word that has it: with one `prmt` from two words, and with three from more.
fn gather_bytes(e: &mut Editor<'_>, build: Value) -> Option<Value> {
    fn permute(e: &mut Editor<'_>, bytes: &[(Value, u32)]) -> Value {
        let mut words = bytes.iter().map(|&(word, _)| word).filter(|&word| e[word].op != Op::Undef);
        let first = words.next().unwrap_or(bytes[0].0);
        let second = words.find(|&word| word != first).unwrap_or(first);
        if words.any(|word| word != first && word != second) {
            let [low, high] = [0, 2].map(|start| permute(e, &bytes[start..start + 2]));
            return permute(e, &[(low, 0), (low, 1), (high, 0), (high, 1)]);
        }
        let selector =
            bytes.iter().rfold(0, |rest, &(word, place)| (rest << 4) | (place + if word == first { 0 } else { 4 }));
        let selector = e.constant(Type::I32, selector.into());
        e.emit(TargetOp::Permute.into(), Type::I32, &[first, second, selector])
    }
    let bytes = <[Value; 4]>::try_from(e.f.args(build)).ok()?.map(|byte| source_of_byte(e, byte));
    let word = permute(e, &bytes);
    Some(e.cast(Op::Bitcast, word, e.ty(build)))
}

fn round_pair(e: &mut Editor<'_>, build: Value) -> Option<Value> {
    let &[low, high] = e.f.args(build) else { return None };
    let single =
        |lane: Value| (e[lane].op == Op::FpTrunc && e.ty(e[lane].args[0]) == Type::F32).then(|| e[lane].args[0]);
    let singles = [single(low)?, single(high)?];
    Some(e.emit(TargetOp::RoundPair.into(), e.ty(build), &singles))
}
