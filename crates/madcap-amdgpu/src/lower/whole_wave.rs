//! `strict.wwm`: a value that is computed with every lane active.
//!
//! What leads to the value is emitted again between two marks. Selection runs that stretch in one piece, in registers
//! that nothing else uses, since other registers may hold the values of the inactive lanes.

use madcap_ir::*;
use madcap_opt::{Editor, Node, Values};
use rustc_hash::FxHashMap;

use crate::Context;
use crate::intrinsics::Intrinsic;
use crate::ops::Special;

const MOST_OPERATIONS: usize = 256;

struct Region<'c> {
    cx: &'c Context<'c>,
    /// True in the lanes that were active before.
    was_active: Value,
    copies: FxHashMap<Value, Value>,
}

pub fn lower(e: &mut Editor<'_>, cx: &Context<'_>, value: Value) -> Result<Value, Fault> {
    let was_active = e.flagged(Special::EnterWholeWave.into(), Type::I1, Flags::EFFECTS, &[]);
    let inside = Region { cx, was_active, copies: FxHashMap::default() }.copy(e, value);
    let inside = inside.filter(|_| e.ty(value) != Type::I1 && !e.ty(value).is_compound()).ok_or_else(|| {
        cx.unsupported(e.origin, "whole-wave mode that reaches over memory, branches or so many operations")
    })?;
    Ok(e.flagged(Special::LeaveWholeWave.into(), e.ty(value), Flags::EFFECTS, &[inside, was_active]))
}

impl Region<'_> {
    fn copy(&mut self, e: &mut Editor<'_>, value: Value) -> Option<Value> {
        let inst @ Inst { op, ty, flags, args: [active, inactive, _], .. } = e[value];
        let is_input =
            matches!(Special::of(op), Some(Special::Input(_) | Special::Argument(_) | Special::ScalarArgument(_)));
        if let Some(&copy) = self.copies.get(&value).or((op.is_leaf() || is_input).then_some(&value)) {
            return Some(copy);
        }
        let is_local = e.home(value) == e.block() || !flags.contains(Flags::CONVERGENT);
        (is_local
            && op != Op::Phi
            && !inst.effects().intersects(Flags::READS | Flags::WRITES)
            && self.copies.len() < MOST_OPERATIONS)
            .then_some(())?;
        self.copies.insert(value, value);
        let copy = match op {
            _ if self.cx.intrinsic(&inst) == Some(Intrinsic::SetInactive) => {
                let inactive = self.copy(e, inactive)?;
                e.select(self.was_active, active, inactive)
            }
            _ => {
                let args = Values::from(e.f.args(value))
                    .into_iter()
                    .map(|arg| self.copy(e, arg))
                    .collect::<Option<Values>>()?;
                // With an effect, it is not taken for the one outside.
                e.verbatim(Node { op, ty, flags: flags | Flags::WRITES, args: &args })
            }
        };
        self.copies.insert(value, copy);
        Some(copy)
    }
}
