//! Loads, stores, atomics and fences, by the mapping in NVIDIA's PTX atomics ABI, and the making of addresses.
//!
//! From sm_70 an instruction says its own ordering and scope, and a sequentially consistent one follows a `fence.sc`.
//! Older GPUs get a `membar` before whatever releases and after whatever acquires.

use super::text::Address;
use super::*;
use crate::space;

impl<'a> Printer<'a> {
    fn space_suffix(&mut self, space: u32) -> Result<&'static str, Fault> {
        if space == space::CLUSTER {
            self.needs(90, 78, "a pointer into a cluster's shared memory")?;
        }
        space::suffix(space).ok_or_else(|| self.unsupported(format_args!("address space {space}")))
    }

    /// Only a block, or a cluster, can see its shared memory, so only they can synchronise through it.
    fn visible_scope(&self, scope: Scope, space: u32) -> Scope {
        match space {
            space::SHARED | space::SHORT_SHARED if !self.cx.program.may_reach_other_blocks => scope.min(Scope::Block),
            space::SHARED | space::SHORT_SHARED | space::CLUSTER => scope.min(Scope::Cluster),
            _ => scope,
        }
    }

    fn scope_suffix(&self, scope: Scope) -> &'static str {
        match scope {
            Scope::Thread | Scope::Wave | Scope::Block => ".cta",
            Scope::Cluster if self.cx.sm() >= 90 => ".cluster",
            Scope::Cluster | Scope::Device => ".gpu",
            Scope::System => ".sys",
        }
    }

    fn fence(&mut self, ordering: Ordering, scope: Scope) {
        match self.scope_suffix(scope) {
            _ if scope == Scope::Thread => {}
            ".gpu" if self.cx.sm() < 70 => statement!(self; "membar.gl"),
            scope if self.cx.sm() < 70 => statement!(self; "membar", scope),
            scope if ordering == Ordering::SeqCst => statement!(self; "fence.sc", scope),
            scope => statement!(self; "fence.acq_rel", scope),
        }
    }

    pub(super) fn memory(&mut self, value: Value) -> Result<(), Fault> {
        let e = self.e;
        let Inst { op, ty, args: [pointer, operand, _], .. } = e[value];
        let Some(mut access) = op.access() else {
            if let Op::Fence(ordering, scope) = op {
                self.fence(ordering, scope);
            }
            return Ok(());
        };
        let (space, data) = (e.ty(pointer).space(), if ty == Type::VOID { e.ty(operand) } else { ty });
        let suffix = self.space_suffix(space)?;
        if matches!(space, space::CONSTANT | space::PARAM) && !matches!(op, Op::Load(_)) {
            return Err(self.unsupported("writing to constant or parameter memory"));
        }
        if matches!(space, space::LOCAL | space::CONSTANT | space::PARAM) {
            (access.ordering, access.hints) = (Ordering::NotAtomic, Hints::empty());
        }
        if access.ordering != Ordering::NotAtomic {
            if access.align.bytes() < e.types().store_size(data) {
                return Err(self.unsupported("an atomic that is not aligned to its size"));
            }
            if e.types().bits(data) == 128 {
                self.needs(if matches!(op, Op::Load(_) | Op::Store(_)) { 70 } else { 90 }, 84, "a 128-bit atomic")?;
            } else if e.types().bits(data) > 64 || split_type(data).is_some() {
                return Err(self.unsupported("an atomic that is wider than 128 bits"));
            }
            if matches!(op, Op::Atomic(..)) && self.cx.target().relaxed_rmw {
                (access.ordering, access.scope) = (Ordering::Relaxed, access.scope.min(Scope::Device));
            }
            access.scope = self.visible_scope(access.scope, space);
        }
        let base = match self.bits(pointer) {
            number @ Operand::Int(_) => self.in_register(number, self.class(pointer)),
            // A function's name is the only symbol that is flat.
            symbol if space == space::FLAT => self.in_register(symbol, self.class(pointer)),
            base => base,
        };
        let (address, is_modern) = (Address(base, access.offset.into()), self.cx.sm() >= 70);
        if access.ordering == Ordering::SeqCst || access.ordering.releases() && !is_modern {
            self.fence(access.ordering, access.scope);
        }
        let qualifiers = (self.ordering_suffixes(op, access), suffix);
        match op {
            _ if data == Type::I128 && access.ordering != Ordering::NotAtomic => {
                self.wide_atomic(value, qualifiers, address)?
            }
            Op::Load(_) | Op::Store(_) => self.transfer(value, access, qualifiers, address),
            _ => self.atomic(value, qualifiers, address)?,
        }
        if access.ordering.acquires() && !is_modern && !matches!(op, Op::Store(_)) {
            self.fence(access.ordering, access.scope);
        }
        Ok(())
    }

    fn ordering_suffixes(&self, op: Op, access: Access) -> (&'static str, &'static str) {
        let is_transfer = matches!(op, Op::Load(_) | Op::Store(_));
        let ordering = match access.ordering {
            Ordering::NotAtomic if access.is_plain() => return ("", ""),
            Ordering::NotAtomic => return (".volatile", ""),
            _ if self.cx.sm() < 70 && is_transfer => return (".volatile", ""),
            _ if self.cx.sm() < 60 => return ("", ""),
            _ if self.cx.sm() < 70 => "",
            Ordering::Relaxed => ".relaxed",
            Ordering::SeqCst if matches!(op, Op::Store(_)) => ".relaxed",
            Ordering::Acquire | Ordering::SeqCst => ".acquire",
            Ordering::Release => ".release",
            Ordering::AcqRel => ".acq_rel",
        };
        (ordering, self.scope_suffix(access.scope))
    }

    fn transfer(&mut self, value: Value, access: Access, qualifiers: impl text::Print, address: Address<Operand<'a>>) {
        let Inst { ty, args: [pointer, stored, _], .. } = self.e[value];
        let data = if ty == Type::VOID { stored } else { value };
        let (parts, part) = (self.parts(data), split_type(self.e.ty(data)).map_or(self.e.ty(data), |(part, _)| part));
        let is_vector = parts.len() > 1;
        let shape =
            (is_vector.then_some((".v", parts.len())), self.suffix(part, if part == Type::I8 { 'u' } else { 'b' }));
        let parts = (is_vector.then_some("{"), (List(parts), is_vector.then_some("}")));
        let is_global = self.e.ty(pointer).space() == space::GLOBAL && access.is_plain();
        let streams = (is_global && access.hints.contains(Hints::NONTEMPORAL)).then_some(".cs");
        if ty == Type::VOID {
            return statement!(self; "st", qualifiers, streams, shape, " ", address, ", ", parts);
        }
        let is_read_only = is_global && access.hints.contains(Hints::INVARIANT) && self.cx.sm() >= 32;
        statement!(self; "ld", qualifiers, streams, is_read_only.then_some(".nc"), shape, " ", parts, ", ", address);
    }

    fn atomic(
        &mut self,
        value: Value,
        qualifiers: impl text::Print,
        address: Address<Operand<'a>>,
    ) -> Result<(), Fault> {
        let Inst { op, ty, .. } = self.e[value];
        let (name, letter) = match op {
            Op::Atomic(AtomicOp::Exchange, _) => (".exch", 'b'),
            Op::Atomic(AtomicOp::FAdd, _) if ty.width() == 16 => {
                self.needs_version(63);
                (".add.noftz", 'f')
            }
            Op::Atomic(AtomicOp::Add | AtomicOp::FAdd, _) => (".add", 'u'),
            Op::Atomic(AtomicOp::And, _) => (".and", 'b'),
            Op::Atomic(AtomicOp::Or, _) => (".or", 'b'),
            Op::Atomic(AtomicOp::Xor, _) => (".xor", 'b'),
            Op::Atomic(AtomicOp::SMin, _) => (".min", 's'),
            Op::Atomic(AtomicOp::UMin, _) => (".min", 'u'),
            Op::Atomic(AtomicOp::SMax, _) => (".max", 's'),
            Op::Atomic(AtomicOp::UMax, _) => (".max", 'u'),
            Op::Atomic(AtomicOp::IncWrap, _) => (".inc", 'u'),
            Op::Atomic(AtomicOp::DecWrap, _) => (".dec", 'u'),
            Op::CompareSwap(_) => (".cas", 'b'),
            _ => return Err(self.no_instruction(value)),
        };
        let operands: Operands<'a> = self.e.f.args(value)[1..].iter().map(|&operand| self.source(operand)).collect();
        statement!(self; "atom", qualifiers, name, self.suffix(ty, letter), " ", self.result(value), ", ", address, ", ", List(operands));
        Ok(())
    }

    fn wide_atomic(
        &mut self,
        value: Value,
        qualifiers: impl text::Print,
        address: Address<Operand<'a>>,
    ) -> Result<(), Fault> {
        let op = self.e[value].op;
        let operands = self.e.f.args(value)[1..].iter().map(|&operand| self.wide_operand(operand));
        let operands = List(operands.collect::<Result<Operands<'a>, _>>()?);
        if let Op::Store(_) = op {
            statement!(self; "st", qualifiers, ".b128 ", address, ", ", operands);
            return Ok(());
        }
        let old = self.temporary(Class::B128);
        match op {
            Op::Load(_) => statement!(self; "ld", qualifiers, ".b128 ", old, ", ", address),
            Op::CompareSwap(_) => {
                statement!(self; "atom", qualifiers, ".cas.b128 ", old, ", ", address, ", ", operands)
            }
            _ => statement!(self; "atom", qualifiers, ".exch.b128 ", old, ", ", address, ", ", operands),
        }
        statement!(self; "mov.b128 {", List(self.parts(value)), "}, ", old);
        Ok(())
    }

    /// A cast between address spaces, or a new piece of the stack.
    pub(super) fn address(&mut self, value: Value) -> Result<(), Fault> {
        let Inst { op, ty, args: [source, ..], .. } = self.e[value];
        if let Op::DynamicAlloca(align) = op {
            self.needs(52, 73, "an 'alloca' outside the entry block or of a size that is not constant")?;
            let (wide, size) = (self.wide_class(), self.register(source));
            let (size, address) = (self.resized(size, wide), self.temporary(wide));
            statement!(self; "alloca.u", wide.bits(), " ", address, ", ", size, ", ", align.bytes().max(8));
            self.finish_address(value, address);
            return Ok(());
        }
        let mut address = self.register(source);
        address = self.resized(address, self.wide_class());
        for (space, name) in [(self.e.ty(source).space(), "cvta"), (ty.space(), "cvta.to")] {
            if space == space::PARAM {
                self.needs(70, 77, "taking the address of a parameter")?;
            }
            if space != space::FLAT {
                let is_last = space == ty.space() || ty.space() == space::FLAT;
                let converted = match is_last && self.class(value) == self.wide_class() {
                    true => self.result(value),
                    false => self.temporary(self.wide_class()),
                };
                statement!(self; name, self.space_suffix(space)?, ".u", self.wide_class().bits(), " ", converted, ", ", address);
                address = converted;
            }
        }
        self.finish_address(value, address);
        Ok(())
    }

    /// Saves the top of the stack, or restores it from the operand.
    pub(super) fn stack_top(&mut self, value: Value) -> Result<(), Fault> {
        self.needs(52, 73, "saving and restoring the stack")?;
        let wide = self.wide_class();
        if let Some(saved) = self.e[value].args[0].some() {
            let saved = self.register(saved);
            let saved = self.resized(saved, wide);
            statement!(self; "stackrestore.u", wide.bits(), " ", saved);
        } else {
            let top = self.temporary(wide);
            statement!(self; "stacksave.u", wide.bits(), " ", top);
            self.finish_address(value, top);
        }
        Ok(())
    }

    /// The registers of flat addresses.
    fn wide_class(&self) -> Class {
        Class::of(self.e.types(), Type::pointer(space::FLAT))
    }

    fn resized(&mut self, operand: Operand<'a>, to: Class) -> Operand<'a> {
        match operand {
            Operand::Register(from, _) if from != to => {
                let resized = self.temporary(to);
                statement!(self; "cvt.u", to.bits(), ".u", from.bits(), " ", resized, ", ", operand);
                resized
            }
            _ => operand,
        }
    }

    fn finish_address(&mut self, value: Value, address: Operand<'a>) {
        let (address, result) = (self.resized(address, self.class(value)), self.result(value));
        self.copy(result, address);
    }
}
