//! Whether two memory accesses can touch the same byte.

use madcap_ir::*;

use crate::Editor;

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
}

impl Editor<'_> {
    /// Where a load, store or atomic goes.
    pub fn location(&self, value: Value) -> Option<Location> {
        const LONGEST_WALK: usize = 12;
        let inst = &self[value];
        let (access, base) = (inst.op.access()?, inst.args[0]);
        let size = self.types().store_size(if inst.ty == Type::VOID { self.ty(inst.args[1]) } else { inst.ty });
        let step =
            |&pointer: &Value| matches!(self[pointer].op, Op::PtrAdd | Op::SpaceCast).then(|| self[pointer].args[0]);
        let object = std::iter::successors(Some(base), step).take(LONGEST_WALK).last()?;
        Some(Location { base, start: access.offset.into(), size, object })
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
            (Op::Param(_), Op::Param(_) | Op::Symbol(_)) => self.param_traits(object).contains(ParamTraits::NO_ALIAS),
            _ => false,
        }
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
