//! Lets an instruction read another lane itself, in place of a DPP move before it.

use madcap_amd_isa::{Flags, Form, Format, Modifier, Op as I, Slot};

use super::Combiner;
use crate::mir::{Bank, Instr, Traits};
use crate::select::commuted;

impl Combiner<'_> {
    pub(super) fn cross_lanes(&mut self, index: u32) -> bool {
        let instr = self.instr(index);
        instr.inst.row.format == Format::Vop2
            && [Slot::SRC0, Slot::SRC1].into_iter().any(|slot| self.try_cross(index, slot).is_some())
    }

    /// Only a move that writes every lane will do, and selection gives such a one no old value.
    fn try_cross(&mut self, index: u32, slot: Slot) -> Option<()> {
        let moved = self.instr(index).regs[slot.index()];
        let mover = self.instr(self.writer(moved)?);
        let is_whole = mover.inst.form() == Form::Dpp && mover.inst.op() == I::V_MOV_B32 && !mover.has(Traits::UPDATES);
        let source = Some(mover.regs[Slot::SRC0.index()]).filter(|&source| is_whole && self.is_settled(source))?;
        let mut new: Instr = *self.instr(index);
        (self.uses[moved as usize].reads == 1 && new.inst.form() == Form::E64 && !new.inst.row.has(Flags::ACCUMULATES))
            .then_some(())?;
        if slot == Slot::SRC1 {
            new.inst.row = self.target.row(commuted(new.inst.op())?)?;
            new.inst.operands.swap(Slot::SRC0.index(), Slot::SRC1.index());
            new.regs.swap(Slot::SRC0.index(), Slot::SRC1.index());
        }
        new.regs[Slot::SRC0.index()] = source;
        new.inst = new.inst.in_form(Form::Dpp);
        for control in [Modifier::DppControl, Modifier::BoundCtrl] {
            new.inst.set(control, mover.inst.get(control));
        }
        let is_plain = new.inst.row.operands().iter().all(|spec| spec.ty.dwords == 1 && spec.ty.element.bits() == 32);
        (is_plain && self.mir.bank(new.regs[Slot::SRC1.index()]) == Bank::Vector && new.inst.check(self.target).is_ok())
            .then(|| self.replace(index, new))
    }
}
