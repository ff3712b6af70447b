//! Local simplification, applied to every instruction as it is emitted.
//!
//! A fold looks at an instruction and at most a step or two into its operands, which have been folded already. It
//! makes no type and no kind of operation that was not there before, besides the basic integer ones, so it is as
//! valid after legalisation as before.

mod casts;
mod compare;
pub(crate) mod evaluate;
pub(crate) mod floats;
mod integer;
mod structure;

use madcap_ir::*;

use crate::{Editor, Node};

/// Folds emit instructions, which are folded in turn. Past this depth only those that legalisation relies on apply.
pub(crate) const MAX_DEPTH: u32 = 12;

/// Folds and value-numbers every instruction, with what is known of each one's bits.
pub fn simplify(e: &mut Editor<'_>) {
    e.sweep(Editor::revisit);
}

impl Editor<'_> {
    /// Moves a constant operand to the right.
    #[inline]
    pub(crate) fn canonical_order(&self, node: Node<'_>) -> Option<(Op, [Value; 2])> {
        let &[a, b] = node.args else { return None };
        if !matches!(self[a].op, Op::Const(_)) || matches!(self[b].op, Op::Const(_)) {
            return None;
        }
        match node.op {
            Op::ICmp(cond) => Some((Op::ICmp(cond.swapped()), [b, a])),
            Op::FCmp(cond) => Some((Op::FCmp(cond.swapped()), [b, a])),
            op => op.is_commutative().then_some((op, [b, a])),
        }
    }

    #[inline]
    pub(crate) fn fold(&mut self, node: Node<'_>) -> Option<Value> {
        self.depth += 1;
        let folded = self.fold_by_kind(node);
        self.depth -= 1;
        folded
    }

    #[inline]
    fn fold_by_kind(&mut self, node: Node<'_>) -> Option<Value> {
        let Node { op, ty, args, .. } = node;
        match op {
            Op::Extract(index) => self.fold_extract(index, ty, args[0]),
            Op::Build => self.fold_build(ty, args),
            Op::Bitcast => self.fold_bitcast(ty, args[0]),
            Op::Load(_) | Op::Store(_) | Op::Atomic(..) | Op::CompareSwap(_) => self.fold_access(node),
            _ if op.shape() == Shape::Convert => self.fold_cast(node),
            _ if self.depth > MAX_DEPTH => None,
            Op::PtrAdd => self.fold_offset(ty, args[0], args[1]),
            Op::ICmp(cond) => self.fold_compare(cond, args[0], args[1]),
            Op::FCmp(cond @ (FloatCond::False | FloatCond::True)) => Some(self.constant(ty, cond as u64)),
            Op::Select => self.fold_select(node),
            Op::Freeze if !node.flags.contains(Flags::WRITES) => self.fold_freeze(ty, args[0]),
            Op::FNeg | Op::FAbs => self.fold_sign(op, ty, args[0]),
            _ if ty.is_small_int() && matches!(op.shape(), Shape::Int(_)) => self.fold_integer(node),
            _ => None,
        }
    }

    /// A phi of one value and of itself is that value.
    pub(crate) fn fold_phi(&mut self, phi: Value) -> Option<Value> {
        let args = self.f.args(phi);
        let mut others = args.iter().copied().filter(|&arg| arg != phi);
        let first = others.next()?;
        if others.all(|other| other == first) {
            return Some(first);
        }
        self.learn_phi(phi);
        None
    }

    pub(crate) fn learn_phi(&mut self, phi: Value) {
        let args = self.f.args(phi);
        let Some(&first) = args.iter().find(|&&arg| arg != phi) else { return };
        let known = args.iter().fold(self.known(first), |known, &arg| known.either(self.stepped_bits(phi, arg, first)));
        self.learn(phi, known);
    }

    /// What is known of a phi's operand. One that only adds a step to the phi keeps the step's low zero bits, provided
    /// that all the other operands have them.
    fn stepped_bits(&self, phi: Value, arg: Value, first: Value) -> crate::analysis::Known {
        match self[arg] {
            Inst { op: Op::Add | Op::PtrAdd, args: [base, step, _], .. } if base == phi && arg != first => {
                crate::analysis::Known::aligned(Align::from_log2(self.known(step).trailing_zeros()))
            }
            _ => self.known(arg),
        }
    }

    fn fold_freeze(&mut self, ty: Type, value: Value) -> Option<Value> {
        match self[value].op {
            Op::Undef => Some(self.leaf(Op::constant(0), ty)),
            Op::Const(_) | Op::Symbol(_) | Op::Freeze => Some(value),
            _ => None,
        }
    }

    fn fold_sign(&mut self, op: Op, ty: Type, value: Value) -> Option<Value> {
        let inner = self[value];
        match (op, inner.op) {
            (_, Op::Const(_)) if ty.width() > 64 => None,
            (Op::FNeg, Op::Const(bits)) => Some(self.constant(ty, bits.get() ^ ty.sign_bit())),
            (Op::FAbs, Op::Const(bits)) => Some(self.constant(ty, bits.get() & !ty.sign_bit())),
            (Op::FNeg, Op::FNeg) => Some(inner.args[0]),
            (Op::FAbs, Op::FNeg | Op::FAbs) => Some(self.unary(Op::FAbs, inner.args[0])),
            _ => None,
        }
    }

    fn fold_offset(&mut self, ty: Type, pointer: Value, bytes: Value) -> Option<Value> {
        let added = self.f.const_bits(bytes)?;
        match self[pointer] {
            _ if added == 0 => Some(pointer),
            Inst { op: Op::PtrAdd, args: [base, earlier, _], .. } if !ty.is_vector() => {
                Some(self.offset(base, self.bits_of(earlier)?.wrapping_add(added)))
            }
            _ => None,
        }
    }

    /// Moves a constant part of the address into the access.
    #[inline]
    fn fold_access(&mut self, node: Node<'_>) -> Option<Value> {
        let access = node.op.access()?;
        if matches!(node.op, Op::Store(_)) && access.is_plain() && self[node.args[1]].op == Op::Undef {
            return Some(Value::NONE);
        }
        let Inst { op: Op::PtrAdd, args: [base, bytes, _], .. } = self[node.args[0]] else { return None };
        let offset = self.f.const_signed(bytes)?.checked_add(access.offset.into())?;
        if !(-Access::MAX_FOLDED..Access::MAX_FOLDED).contains(&offset) {
            return None;
        }
        let mut args = crate::Values::from(node.args);
        args[0] = base;
        Some(self.node(Node {
            op: node.op.with_access(Access { offset: offset as i32, ..access }),
            args: &args,
            ..node
        }))
    }
}
