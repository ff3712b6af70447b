//! Addresses in the frame, and the stack pointer.

use super::integer::{BIT_AND, SHIFT_LEFT, SHIFT_RIGHT};
use super::*;
use crate::abi;
use madcap_amd_isa::Operand;

impl Selector<'_> {
    /// The address of each lane's stack at the start of this function's frame, or at the stack pointer.
    fn stack_address(&mut self, register: u16) -> Word {
        let scaled = self.special_register(Operand::sgpr(register as u8))[0];
        self.dword(SHIFT_RIGHT, scaled, Word::Const(abi::stack_scale(self.target).ilog2()))
    }

    pub(super) fn stack_top(&mut self) -> Word {
        self.stack_address(abi::STACK_POINTER)
    }

    pub(super) fn set_stack_top(&mut self, top: Word) {
        let scaled = self.dword(SHIFT_LEFT, top, Word::Const(abi::stack_scale(self.target).ilog2()));
        self.write_special_register(Operand::sgpr(abi::STACK_POINTER as u8), &[scaled]);
    }

    /// The size is the same in all lanes.
    pub(super) fn dynamic_slot(&mut self, size: Value, align: Align) -> Words {
        let round_up = |this: &mut Self, word, multiple: u32| {
            let raised = this.add(word, Word::Const(multiple.wrapping_sub(1)));
            this.dword(BIT_AND, raised, Word::Const(multiple.wrapping_neg()))
        };
        let (top, size) = (self.stack_top(), self.word(size));
        let start =
            if align.bytes() > abi::STACK_ALIGN.into() { round_up(self, top, align.bytes() as u32) } else { top };
        let size = round_up(self, size, abi::STACK_ALIGN);
        let end = self.add(start, size);
        self.set_stack_top(end);
        smallvec![start]
    }

    pub(super) fn frame_base(&mut self) -> Word {
        match self.out.mir.has_calls {
            _ if self.cx.is_kernel() => Word::Const(0),
            true => self.stack_address(abi::FRAME_POINTER),
            false => self.stack_address(abi::STACK_POINTER),
        }
    }

    pub(super) fn frame(&mut self, size: u32, align: Align) -> Words {
        let slack = if self.cx.is_kernel() { 0 } else { (align.bytes() as u32).saturating_sub(abi::STACK_ALIGN) };
        let (base, start) = (self.frame_base(), self.out.mir.frame_bytes);
        self.out.mir.frame_bytes += size + slack;
        let address = self.add(base, Word::Const(start + slack));
        smallvec![self.dword(
            BIT_AND,
            address,
            Word::Const(if slack > 0 { (align.bytes() as u32).wrapping_neg() } else { u32::MAX })
        )]
    }
}
