//! Whether two memory accesses can touch the same byte.

use madcap_ir::*;

use crate::Editor;
use crate::machine::SHARED;

/// The bytes that a load or store touches.
#[derive(Clone, Copy)]
pub struct Location {
    pub base: Value,
    pub start: i64,
    pub size: u64,
    /// What `base` is an offset from.
    object: Value,
}

impl Location {
    pub fn end(self) -> i64 {
        self.start + self.size as i64
    }

    pub fn covers(self, other: Self) -> bool {
        self.base == other.base && self.start <= other.start && other.end() <= self.end()
    }

    pub fn is_same(self, other: Self) -> bool {
        (self.base, self.start, self.size) == (other.base, other.start, other.size)
    }
}

impl Editor<'_> {
    /// What a load, store or atomic moves.
    #[inline]
    pub fn accessed_type(&self, access: Value) -> Type {
        if self.ty(access) == Type::VOID { self.ty(self[access].args[1]) } else { self.ty(access) }
    }

    /// Where a load, store or atomic goes.
    pub fn location(&self, value: Value) -> Option<Location> {
        let inst = &self[value];
        let (access, base) = (inst.op.access()?, inst.args[0]);
        let size = self.types().store_size(self.accessed_type(value));
        Some(Location { base, start: access.offset.into(), size, object: self.object_of(base) })
    }

    /// Where a load or store goes that is neither atomic nor volatile.
    pub fn plain_location(&self, value: Value) -> Option<Location> {
        matches!(self[value].op, Op::Load(access) | Op::Store(access) if access.is_plain())
            .then(|| self.location(value))?
    }

    /// All that can be reached from a pointer.
    pub fn whole_object(&self, base: Value) -> Location {
        Location { base, start: -1 << 61, size: 1 << 62, object: self.object_of(base) }
    }

    /// What a pointer is an offset from, as far as a short walk finds.
    pub fn object_of(&self, pointer: Value) -> Value {
        const LONGEST_WALK: usize = 12;
        let step = |&pointer: &Value| {
            let is_advanced = |next: Value| self[next].op == Op::PtrAdd && self[next].args[0] == pointer;
            match (self[pointer].op, self.f.args(pointer)) {
                (Op::PtrAdd | Op::SpaceCast, &[base, ..]) => Some(base),
                (Op::Phi, &[start, next] | &[next, start]) if is_advanced(next) => Some(start),
                _ => None,
            }
        };
        std::iter::successors(Some(pointer), step).take(LONGEST_WALK).last().unwrap_or(pointer)
    }

    pub fn may_overlap(&self, a: Location, b: Location) -> bool {
        if a.base == b.base {
            return a.start < b.end() && b.start < a.end();
        }
        let (space_a, space_b) = (self.ty(a.base).space(), self.ty(b.base).space());
        if space_a != space_b && !self.machine.spaces_overlap(space_a, space_b) {
            return false;
        }
        a.object == b.object || !(self.is_apart(a.object, b.object) || self.is_apart(b.object, a.object))
    }

    /// Whether `object` is something that the different pointer `other` cannot lead into.
    fn is_apart(&self, object: Value, other: Value) -> bool {
        let is_variable = |symbol| self.module.variable(symbol).is_some_and(|variable| variable.initializer.is_some());
        match (self[object].op, self[other].op) {
            (Op::Alloca(..), Op::Alloca(..) | Op::Symbol(_) | Op::Param(_)) => true,
            (Op::Symbol(a), Op::Symbol(b)) => is_variable(a) && is_variable(b),
            // The host has no flat address of shared memory to give.
            (Op::Param(_), Op::Symbol(_))
                if self.ty(other).space() == SHARED && self.ty(object).space() != SHARED && self.is_kernel() =>
            {
                true
            }
            (Op::Param(_), Op::Param(_) | Op::Symbol(_)) => self.param_traits(object).contains(ParamTraits::NO_ALIAS),
            _ => false,
        }
    }

    pub fn is_kernel(&self) -> bool {
        self.module
            .prototype(self.f.symbol)
            .is_some_and(|prototype| prototype.signature.convention == Convention::Kernel)
    }

    /// The attributes of the parameter that a value is, if it is one.
    pub fn param_traits(&self, value: Value) -> ParamTraits {
        match (self[value].op, self.module.prototype(self.f.symbol)) {
            (Op::Param(index), Some(prototype)) if self.f.params.get(index as usize) == Some(&value) => {
                prototype.signature.params[index as usize].traits
            }
            _ => ParamTraits::empty(),
        }
    }
}
