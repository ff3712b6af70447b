//! The two ends of whole-wave mode.

use madcap_amd_isa::Operand;

use super::builder::run_of;
use super::*;
use crate::abi;
use crate::allocate::alignment;

impl Selector<'_> {
    pub(super) fn enter_whole_wave(&mut self) -> Words {
        self.made.forget_copies();
        self.whole_wave = (self.out.mir.instrs.len(), self.out.mir.groups.len(), self.block);
        let was_active = self.special_register(self.exec());
        self.write_special_register(self.exec(), &Words::from_elem(Word::Const(u32::MAX), was_active.len()));
        was_active
    }

    pub(super) fn leave_whole_wave(&mut self, value: Value, was_active: Value) -> Words {
        let ((start, first_group, block), words, was_active) =
            (self.whole_wave, self.words(value), self.words(was_active));
        self.write_special_register(Operand::EXEC.sized(was_active.len() as u8), &was_active);
        self.glue_since(start);
        self.made.forget_copies();

        // These come after the registers in which anything is passed.
        let mir = &mut self.out.mir;
        let first = if self.cx.is_kernel() && !mir.has_calls { abi::ITEMS.len() as u16 } else { abi::SPARE_VGPRS.end };
        let mut next = first;
        for group in mir.groups[first_group..].iter_mut().filter(|group| group.bank == Bank::Vector) {
            let number = next.next_multiple_of(alignment(self.target, Bank::Vector, group.len.into()) as u16);
            (group.fixed, next) = (Some(number), number.saturating_add(group.len.into()).min(1024));
        }
        mir.whole_wave_vgprs = first..next.max(mir.whole_wave_vgprs.end);
        if block != self.block || u32::from(next) + 8 > self.cx.vgpr_limit().min(abi::NUMBERED_VGPRS) {
            return self.unsupported(self.e.ty(value), "whole-wave mode that needs a branch or so many registers");
        }
        run_of(self.copy(&words, Bank::Vector), words.len())
    }
}
