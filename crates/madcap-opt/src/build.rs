//! Short ways to emit common instructions, conditionals and loops.

use madcap_ir::*;

use crate::{Contraction, Editor, Node, Values};

/// A value, or a number that is to have the type of the other operand.
pub trait Operand: Copy {
    fn of_type(self, e: &mut Editor<'_>, ty: Type) -> Value;
}

impl Operand for Value {
    #[inline]
    fn of_type(self, _: &mut Editor<'_>, _: Type) -> Value {
        self
    }
}

macro_rules! number_operands {
    ($($number:ty => $make:ident as $wide:ty),*) => {$(
        impl Operand for $number {
            #[inline]
            fn of_type(self, e: &mut Editor<'_>, ty: Type) -> Value {
                e.$make(ty, <$wide>::from(self))
            }
        }
    )*};
}

number_operands!(u64 => constant as u64, u32 => constant as u64, i64 => int as i64, i32 => int as i64, f64 => float as f64);

macro_rules! binary_operations {
    ($($name:ident $op:ident)*) => {$(
        #[inline]
        pub fn $name(&mut self, a: Value, b: impl Operand) -> Value {
            self.binary(Op::$op, a, b)
        }
    )*};
}

impl Editor<'_> {
    binary_operations!(add Add sub Sub mul Mul and And or Or xor Xor shl Shl lshr LShr ashr AShr);

    #[inline]
    pub fn emit(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        self.flagged(op, ty, Flags::empty(), args)
    }

    #[inline]
    pub fn flagged(&mut self, op: Op, ty: Type, flags: Flags, args: &[Value]) -> Value {
        self.node(Node { op, ty, flags, args })
    }

    /// Emits without folding or lowering.
    #[inline]
    pub fn raw(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        self.verbatim(Node { op, ty, flags: Flags::empty(), args })
    }

    /// The low bits of `bits`, zero-extended to a wider type.
    #[inline]
    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        let mask = if ty.is_pointer() { self.types().as_int(ty).mask() } else { ty.mask() };
        self.leaf(Op::constant(bits & mask), ty)
    }

    /// A number, sign-extended to a wider type.
    pub fn int(&mut self, ty: Type, number: i64) -> Value {
        if number >= 0 || !ty.is_int() || ty.width() <= 64 {
            return self.constant(ty, number as u64);
        }
        let mut limbs = Values::from_elem(self.constant(Type::I64, u64::MAX), ty.width().div_ceil(64) as usize);
        limbs[0] = self.constant(Type::I64, number as u64);
        self.raw(Op::Build, ty, &limbs)
    }

    /// A `float` or `double`.
    pub fn float(&mut self, ty: Type, number: f64) -> Value {
        debug_assert!(ty == Type::F32 || ty == Type::F64);
        self.constant(ty, if ty == Type::F32 { (number as f32).to_bits().into() } else { number.to_bits() })
    }

    pub fn bool(&mut self, value: bool) -> Value {
        self.constant(Type::I1, value.into())
    }

    pub fn undef(&mut self, ty: Type) -> Value {
        self.leaf(Op::Undef, ty)
    }

    /// The bits of a constant integer of at most 64 bits.
    #[inline]
    pub fn bits_of(&self, value: Value) -> Option<u64> {
        self.f.const_bits(value).filter(|_| self.ty(value).is_small_int())
    }

    /// For a binary `op` whose second operand is a constant integer, its first operand and that constant.
    #[inline]
    pub fn with_constant(&self, value: Value, op: Op) -> Option<(Value, u64)> {
        let inst = Some(&self[value]).filter(|inst| inst.op == op)?;
        Some((inst.args[0], self.bits_of(inst.args[1])?))
    }

    #[inline]
    pub fn unary(&mut self, op: Op, a: Value) -> Value {
        self.emit(op, self.ty(a), &[a])
    }

    #[inline]
    pub fn binary(&mut self, op: Op, a: Value, b: impl Operand) -> Value {
        let ty = self.ty(a);
        let b = b.of_type(self, ty);
        self.emit(op, ty, &[a, b])
    }

    #[inline]
    pub fn cast(&mut self, op: Op, value: Value, to: Type) -> Value {
        if self.ty(value) == to { value } else { self.emit(op, to, &[value]) }
    }

    /// A float product that is rounded by itself in every contraction mode, since nothing fuses through a freeze.
    pub fn rounded_product(&mut self, a: Value, b: impl Operand) -> Value {
        let product = self.binary(Op::FMul, a, b);
        if self.machine.contraction() == Contraction::Fast { self.unary(Op::Freeze, product) } else { product }
    }

    pub fn not(&mut self, a: Value) -> Value {
        self.xor(a, -1)
    }

    pub fn negate(&mut self, a: Value) -> Value {
        self.sub_from(0, a)
    }

    pub fn sub_from(&mut self, a: impl Operand, b: Value) -> Value {
        let a = a.of_type(self, self.ty(b));
        self.sub(a, b)
    }

    pub fn icmp(&mut self, cond: IntCond, a: Value, b: impl Operand) -> Value {
        let b = b.of_type(self, self.ty(a));
        self.emit(Op::ICmp(cond), Type::I1, &[a, b])
    }

    pub fn fcmp(&mut self, cond: FloatCond, a: Value, b: impl Operand) -> Value {
        let b = b.of_type(self, self.ty(a));
        self.emit(Op::FCmp(cond), Type::I1, &[a, b])
    }

    pub fn select(&mut self, condition: Value, if_true: impl Operand, if_false: Value) -> Value {
        let ty = self.ty(if_false);
        let if_true = if_true.of_type(self, ty);
        self.emit(Op::Select, ty, &[condition, if_true, if_false])
    }

    /// Truncates an integer, or extends it by `extend`.
    pub fn resize(&mut self, value: Value, to: Type, extend: Op) -> Value {
        self.cast(if self.ty(value).width() > to.width() { Op::Trunc } else { extend }, value, to)
    }

    pub fn unsigned_as(&mut self, value: Value, to: Type) -> Value {
        self.resize(value, to, Op::ZExt)
    }

    pub fn extract(&mut self, whole: Value, index: u32, ty: Type) -> Value {
        self.emit(Op::Extract(index), ty, &[whole])
    }

    pub fn offset(&mut self, pointer: Value, bytes: impl Operand) -> Value {
        let ty = self.ty(pointer);
        let bytes = bytes.of_type(self, self.types().offset_type(ty));
        self.emit(Op::PtrAdd, ty, &[pointer, bytes])
    }

    pub fn load(&mut self, ty: Type, address: Value, access: Access) -> Value {
        self.emit(Op::Load(access), ty, &[address])
    }

    pub fn store(&mut self, address: Value, value: Value, access: Access) {
        self.emit(Op::Store(access), Type::VOID, &[address, value]);
    }

    /// A phi in the current block, whose operands may be set later.
    pub fn phi(&mut self, ty: Type, args: &[Value]) -> Value {
        self.raw(Op::Phi, ty, args)
    }

    /// Inside a sweep, runs one of two pieces of code and gives its value.
    pub fn if_else(
        &mut self,
        condition: Value,
        then: impl FnOnce(&mut Self) -> Value,
        otherwise: impl FnOnce(&mut Self) -> Value,
    ) -> Value {
        if let Some(bits) = self.bits_of(condition) {
            return if bits != 0 { then(self) } else { otherwise(self) };
        }
        let (join, first, second) = (self.continuation(), self.f.add_block(), self.f.add_block());
        self.end_block(Op::Branch, &[condition], &[first, second], first);
        let value = then(self);
        let if_true = self.registers_of(&[value]);
        self.end_block(Op::Jump, &[], &[join], second);
        let value = otherwise(self);
        let if_false = self.registers_of(&[value]);
        self.end_block(Op::Jump, &[], &[join], join);
        let phis: Values = if_true.iter().zip(if_false).map(|(&a, b)| self.phi(self.ty(a), &[a, b])).collect();
        self.from_registers(self.ty(value), &mut phis.into_iter())
    }

    /// Inside a sweep, runs `body` until the condition that it gives is false. It takes the loop's variables and gives
    /// their next values. The last of those are the result.
    pub fn repeat<const N: usize>(
        &mut self,
        initial: [Value; N],
        body: impl FnOnce(&mut Self, [Value; N]) -> (Value, [Value; N]),
    ) -> [Value; N] {
        let entering = self.registers_of(&initial);
        let (exit, header) = (self.continuation(), self.f.add_block());
        self.end_block(Op::Jump, &[], &[header], header);
        let phis: Values = entering.iter().map(|&value| self.phi(self.ty(value), &[])).collect();
        let mut remaining = phis.iter().copied();
        let variables = initial.map(|value| self.from_registers(self.ty(value), &mut remaining));
        let (again, next) = body(self, variables);
        for ((&phi, first), later) in phis.iter().zip(entering).zip(self.registers_of(&next)) {
            self.set_phi_operands(phi, &[first, later]);
        }
        // These loops are slow paths, which are not worth their size again.
        let latch = self.block();
        self.f[latch].unroll = Unroll::Never;
        self.end_block(Op::Branch, &[again], &[header, exit], exit);
        next
    }

    pub fn set_phi_operands(&mut self, phi: Value, args: &[Value]) {
        self.f.set_args(phi, args);
        args.iter().for_each(|&arg| *self.uses_mut(arg) = self.uses(arg).saturating_add(1));
    }

    /// Outside a sweep, replaces each phi that is `wanted` by phis of the pieces that `split` makes of its operands.
    /// `join` puts them together again. A sweep must follow.
    pub fn split_phis(
        &mut self,
        wanted: impl Fn(&Self, Value) -> bool,
        split: impl Fn(&mut Self, Value, Value) -> Values,
        join: impl Fn(&mut Self, Value, &[Value]) -> Value,
    ) {
        for index in 0..self.dominators.preorder().len() {
            let block = self.dominators.preorder()[index];
            let phis: Values = self.f.phis(block).iter().copied().filter(|&phi| wanted(self, phi)).collect();
            if phis.is_empty() {
                continue;
            }
            let preds = self.f[block].preds.clone();
            let split_operands = |e: &mut Self, phi: Value| -> Vec<Values> {
                let in_pred = |(position, &pred)| e.at_end_of(pred, |e| split(e, phi, e.f.args(phi)[position]));
                preds.iter().enumerate().map(in_pred).collect()
            };
            let incoming: Vec<_> = phis.iter().map(|&phi| split_operands(self, phi)).collect();
            let mut doomed = phis.iter().peekable();
            self.f[block].insts.retain(|value| doomed.next_if_eq(&value).is_none());
            self.at_start_of(block, |e| {
                for (&phi, incoming) in phis.iter().zip(&incoming) {
                    e.origin = e.f.origin_of(phi);
                    let piece_phi = |piece: usize| {
                        let args: Values = incoming.iter().map(|pieces| pieces[piece]).collect();
                        e.phi(e.ty(args[0]), &args)
                    };
                    let pieces: Values = (0..incoming[0].len()).map(piece_phi).collect();
                    let whole = join(e, phi, &pieces);
                    e.replace(phi, whole);
                }
            });
        }
    }
}
