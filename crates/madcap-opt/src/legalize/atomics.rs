//! Atomic operations that the target lacks, as loops around compare-and-swap.

use madcap_ir::*;

use crate::{Editor, Node, is_register};

pub fn lower(e: &mut Editor<'_>, node: Node<'_>) -> Option<Value> {
    let Node { op, ty, args, .. } = node;
    let (access, address) = (op.access()?, args[0]);
    if e.ty(address).space() == e.types().layout.stack_space {
        return Some(on_stack(e, node, access));
    }
    let supports = |op| (is_register(ty) || ty == Type::I128) && e.machine.supports(op, ty, e.ty(address));
    let word = Type::int(e.types().bits(ty).clamp(32, Type::MAX_INT_BITS));
    if supports(op)
        || !e.machine.supports(Op::CompareSwap(access), word, e.ty(address))
        || access.align.bytes() < e.types().store_size(ty)
    {
        return None;
    }
    let (addition, negated) = match op {
        Op::Atomic(AtomicOp::Sub, _) if supports(Op::Atomic(AtomicOp::Add, access)) => {
            (AtomicOp::Add, e.negate(args[1]))
        }
        Op::Atomic(AtomicOp::FSub, _) if supports(Op::Atomic(AtomicOp::FAdd, access)) => {
            (AtomicOp::FAdd, e.unary(Op::FNeg, args[1]))
        }
        Op::Atomic(operation, _) => return Some(update_loop(e, operation, address, args[1], access)),
        _ => return (e.types().bits(ty) < 32).then(|| swap_within_word(e, args, access)),
    };
    Some(e.emit(Op::Atomic(addition, access), ty, &[address, negated]))
}

/// No other thread can reach the stack.
fn on_stack(e: &mut Editor<'_>, node: Node<'_>, access: Access) -> Value {
    let access = Access { ordering: Ordering::NotAtomic, ..access };
    let old = e.load(node.ty, node.args[0], access);
    let new = match node.op {
        Op::Atomic(operation, _) => apply(e, operation, old, node.args[1]),
        _ => {
            let matches = e.icmp(IntCond::Eq, old, node.args[1]);
            e.select(matches, node.args[2], old)
        }
    };
    e.store(node.args[0], new, access);
    old
}

fn apply(e: &mut Editor<'_>, operation: AtomicOp, old: Value, operand: Value) -> Value {
    let op = match operation {
        AtomicOp::Exchange => return operand,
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
        AtomicOp::SubSat => Op::USubSat,
        AtomicOp::Nand => {
            let both = e.and(old, operand);
            return e.not(both);
        }
        AtomicOp::IncWrap => {
            let (wraps, next) = (e.icmp(IntCond::Uge, old, operand), e.add(old, 1));
            return e.select(wraps, 0, next);
        }
        AtomicOp::DecWrap => {
            // Zero wraps round to the greatest number, which the minimum then turns into the operand.
            let previous = e.sub(old, 1);
            return e.binary(Op::UMin, previous, operand);
        }
        AtomicOp::SubCond => {
            let (fits, difference) = (e.icmp(IntCond::Uge, old, operand), e.sub(old, operand));
            return e.select(fits, difference, old);
        }
    };
    e.binary(op, old, operand)
}

/// The aligned word, of at least 32 bits, that holds the operand of an atomic.
struct Word {
    address: Value,
    access: Access,
    ty: Type,
    /// The position of the operand's lowest bit.
    shift: Value,
}

impl Word {
    fn around(e: &mut Editor<'_>, address: Value, access: Access, operand: Type) -> Self {
        let ty = Type::int(e.types().bits(operand).max(32));
        if access.align.bytes() >= 4 {
            return Self { address, access, ty, shift: e.constant(ty, 0) };
        }
        let address = e.offset(address, access.offset);
        let bits = e.to_bits(address);
        let byte = e.and(bits, 3);
        let (distance, short) = (e.unsigned_as(byte, e.types().offset_type(e.ty(address))), e.unsigned_as(byte, ty));
        let back = e.negate(distance);
        let access = Access { offset: 0, align: Align::of(4), ..access };
        Self { address: e.offset(address, back), access, ty, shift: e.shl(short, 3) }
    }

    fn read(&self, e: &mut Editor<'_>) -> Value {
        e.load(self.ty, self.address, Access { ordering: Ordering::Relaxed, ..self.access })
    }

    fn swap(&self, e: &mut Editor<'_>, expected: Value, new: Value) -> Value {
        e.emit(Op::CompareSwap(self.access), self.ty, &[self.address, expected, new])
    }

    fn field(&self, e: &mut Editor<'_>, word: Value, ty: Type) -> Value {
        let lowered = e.lshr(word, self.shift);
        let bits = e.unsigned_as(lowered, Type::int(e.types().bits(ty)));
        e.from_units(&[bits], ty)
    }

    fn with_field(&self, e: &mut Editor<'_>, word: Value, field: Value) -> Value {
        let int = Type::int(e.types().bits(e.ty(field)));
        let (bits, ones) = (e.to_units(field, int)[0], e.constant(self.ty, int.mask()));
        if int == self.ty {
            return bits;
        }
        let widened = e.unsigned_as(bits, self.ty);
        let (placed, mask) = (e.shl(widened, self.shift), e.shl(ones, self.shift));
        let hole = e.not(mask);
        let others = e.and(word, hole);
        e.or(others, placed)
    }
}

fn update_loop(e: &mut Editor<'_>, operation: AtomicOp, address: Value, operand: Value, access: Access) -> Value {
    let ty = e.ty(operand);
    let word = Word::around(e, address, access, ty);
    let first = word.read(e);
    let [last] = e.repeat([first], |e, [expected]| {
        let old = word.field(e, expected, ty);
        let new = apply(e, operation, old, operand);
        let updated = word.with_field(e, expected, new);
        let seen = word.swap(e, expected, updated);
        (e.icmp(IntCond::Ne, seen, expected), [seen])
    });
    word.field(e, last, ty)
}

/// Tries again only while it is the neighbours in the word that differ.
fn swap_within_word(e: &mut Editor<'_>, args: &[Value], access: Access) -> Value {
    let ty = e.ty(args[1]);
    let word = Word::around(e, args[0], access, ty);
    let first = word.read(e);
    let [last] = e.repeat([first], |e, [guess]| {
        let [expected, new] = [args[1], args[2]].map(|field| word.with_field(e, guess, field));
        let seen = word.swap(e, expected, new);
        let found = word.field(e, seen, ty);
        let (failed, field_matched) = (e.icmp(IntCond::Ne, seen, expected), e.icmp(IntCond::Eq, found, args[1]));
        (e.and(failed, field_matched), [seen])
    });
    word.field(e, last, ty)
}
