//! Prologues and epilogues.

use madcap_amd_isa::{Generation, Inst, Op as I, Operand, Slot, Target, symbolic};

use rustc_hash::FxHashSet;

use super::with_operands;
use crate::allocate::{Allocation, stack_access};
use crate::code::{Additions, Item};
use crate::mir::Bank;
use crate::select::Selected;
use crate::{Context, abi};

pub const ALL_ONES: Operand = Operand::integer(-1).unwrap();
const ZERO: Operand = Operand::integer(0).unwrap();
const STACK_POINTER: Operand = Operand::sgpr(abi::STACK_POINTER as u8);
const FRAME_POINTER: Operand = Operand::sgpr(abi::FRAME_POINTER as u8);

pub struct Frame<'a> {
    selected: &'a Selected,
    target: &'a Target,
    /// What a function that is not a kernel must restore in its active lanes, and in all lanes.
    saved: Vec<Operand>,
    saved_whole: Vec<Operand>,
    /// Scalar registers that are kept in the lanes of the last of those instead.
    in_lanes: Vec<Operand>,
    code: Vec<Item>,
}

impl<'a> Frame<'a> {
    pub fn of(selected: &'a Selected, allocation: &Allocation, cx: &Context<'a>) -> Self {
        let mut frame = Self {
            selected,
            target: cx.target,
            saved: Vec::new(),
            saved_whole: Vec::new(),
            in_lanes: Vec::new(),
            code: Vec::new(),
        };
        if !cx.is_kernel() {
            let used = allocation.numbers.iter().zip(0..).map(|(&number, reg)| (selected.mir.bank(reg), number));
            let used = used.chain(selected.mir.has_calls.then_some((Bank::Scalar, abi::FRAME_POINTER)));
            frame.saved = used
                .filter(|&(bank, number)| abi::is_callee_saved(cx.target, bank, number))
                .map(|(bank, number)| bank.operand(number, 1))
                .collect();
            frame.saved.sort_unstable_by_key(|operand| operand.code());
            frame.saved.dedup();
            frame.saved_whole = allocation
                .lane_vgprs
                .iter()
                .copied()
                .chain(selected.mir.whole_wave_vgprs.clone())
                .map(|number| Operand::vgpr(number as u8))
                .collect();
            frame.move_scalars_to_lanes(allocation, cx);
        }
        frame
    }

    /// Where a register is free for it, and there are enough of them to pay for saving that.
    fn move_scalars_to_lanes(&mut self, allocation: &Allocation, cx: &Context<'_>) {
        const FEWEST: usize = 3;
        let mir = &self.selected.mir;
        let scalars =
            self.saved.partition_point(|register| !register.is_vector()).min(self.target.wave_size() as usize);
        let used = allocation
            .numbers
            .iter()
            .zip(0..)
            .filter(|&(_, reg)| mir.bank(reg) == Bank::Vector)
            .map(|(&number, _)| number);
        let used: FxHashSet<_> = used.chain(allocation.lane_vgprs.iter().copied()).collect();
        let is_free = |number: &u16| {
            !used.contains(number) && (!mir.has_calls || abi::is_callee_saved(self.target, Bank::Vector, *number))
        };
        if let Some(free) = (abi::SPARE_VGPRS.end..cx.vgpr_limit().min(abi::NUMBERED_VGPRS) as u16)
            .find(is_free)
            .filter(|_| scalars >= FEWEST)
        {
            self.in_lanes = self.saved.drain(..scalars).collect();
            self.saved_whole.push(Operand::vgpr(free as u8));
        }
    }

    fn transfer_lanes(&mut self, saves: bool) {
        let Some(&holder) = self.saved_whole.last() else { return };
        for (register, lane) in self.in_lanes.clone().into_iter().zip(0..) {
            let (op, operands) =
                if saves { (I::V_WRITELANE_B32, [holder, register]) } else { (I::V_READLANE_B32, [register, holder]) };
            let target = self.target;
            self.emit(op, &operands).set_constant(target, Slot::SRC1, lane);
        }
    }

    /// Gives the bytes of stack that the function needs.
    pub fn surround(mut self, items: &mut Vec<Item>) -> u32 {
        let mir = &self.selected.mir;
        let bytes = mir.frame_bytes.next_multiple_of(4) + 4 * (self.saved.len() + self.saved_whole.len()) as u32;
        let bytes = if mir.has_calls { bytes.next_multiple_of(abi::STACK_ALIGN) } else { bytes };
        let scaled = bytes.wrapping_mul(abi::stack_scale(self.target));
        let mut epilogue = Vec::new();
        if self.selected.kernel.is_some() {
            if (bytes > 0 || mir.has_calls) && !abi::has_flat_scratch(self.target) {
                self.find_scratch();
            }
            if mir.has_calls {
                self.emit_with_constant(I::S_MOV_B32, &[STACK_POINTER], scaled);
            }
        } else {
            if mir.has_calls {
                self.emit(I::S_MOV_B32, &[STACK_POINTER, FRAME_POINTER]);
            }
            self.transfer_lanes(false);
            self.transfer_saved(false);
            epilogue = std::mem::take(&mut self.code);
            self.transfer_saved(true);
            self.transfer_lanes(true);
            if mir.has_calls {
                self.emit(I::S_MOV_B32, &[FRAME_POINTER, STACK_POINTER]);
                self.emit_with_constant(I::S_ADD_U32, &[STACK_POINTER, STACK_POINTER, STACK_POINTER], scaled);
            }
        }
        let mut out = Additions::default();
        out.extend(self.code);
        if let Some(position) =
            items.iter().rposition(|item| item.inst.op() == I::S_SETPC_B64).filter(|_| !epilogue.is_empty())
        {
            out.position = position;
            out.extend(epilogue);
        }
        Additions::apply(out.list.iter(), items);
        bytes + mir.outgoing_bytes
    }

    fn emit(&mut self, op: I, operands: &[Operand]) -> &mut Inst {
        &mut self.code.push_mut(with_operands(self.target, op, operands).into()).inst
    }

    /// The constant is the first source.
    fn emit_with_constant(&mut self, op: I, operands: &[Operand], bits: u32) {
        let target = self.target;
        self.emit(op, operands).set_constant(target, Slot::SRC0, bits.into());
    }

    /// Points the buffer descriptor and the flat aperture at this wave's part of scratch memory.
    fn find_scratch(&mut self) {
        const FLAT_SCRATCH_REGISTERS: [u32; 2] = [20, 21];
        let halves = |first: Operand| [first, Operand::from_code(first.code() + 1)];
        let (offset, flat) = (Operand::sgpr(self.selected.wave_offset as u8), halves(Operand::FLAT_SCRATCH));
        let add_offset = |frame: &mut Self, to: [Operand; 2], from: [Operand; 2]| {
            frame.emit(I::S_ADD_U32, &[to[0], from[0], offset]);
            frame.emit(I::S_ADDC_U32, &[to[1], from[1], ZERO]);
        };
        add_offset(self, halves(Operand::sgpr(0)), halves(Operand::sgpr(0)));
        let Some(given) = self.selected.flat_scratch_init.map(|number| halves(Operand::sgpr(number as u8))) else {
            return;
        };
        if self.target.generation >= Generation::Gfx10 {
            add_offset(self, given, given);
            for (half, register) in given.into_iter().zip(FLAT_SCRATCH_REGISTERS) {
                let set = self.emit(I::S_SETREG_B32, &[]);
                let slot = set.row.operands()[1].slot;
                (set[slot], set.immediate) = (half, symbolic::hardware_register(register, 0, 32) as i32);
            }
        } else if self.target.generation >= Generation::Gfx9 {
            add_offset(self, flat, given);
        } else {
            // Here it is a size, and an offset in units of 256 bytes.
            self.emit(I::S_MOV_B32, &[flat[0], given[1]]);
            self.emit(I::S_ADD_U32, &[given[0], given[0], offset]);
            self.emit(I::S_LSHR_B32, &[flat[1], given[0], const { Operand::integer(8).unwrap() }]);
        }
    }

    /// Each active lane keeps its own copy of a scalar register.
    fn transfer_saved(&mut self, saves: bool) {
        let mut offsets = (self.selected.mir.frame_bytes.next_multiple_of(4)..).step_by(4);
        let mut transfer = |frame: &mut Self, register: Operand| {
            let (setup, mut access) =
                stack_access(frame.target, saves, Some(abi::STACK_POINTER), offsets.next().unwrap_or(0), 1);
            access[if saves { Slot::DATA } else { Slot::DST }] = register;
            frame.code.extend(setup.into_iter().chain([access]).map(Item::from));
        };
        if !self.saved_whole.is_empty() {
            let len = self.target.mask_dwords();
            let [widen, copy] =
                if len == 1 { [I::S_OR_SAVEEXEC_B32, I::S_MOV_B32] } else { [I::S_OR_SAVEEXEC_B64, I::S_MOV_B64] };
            self.emit(widen, &[Operand::VCC.sized(len), ALL_ONES]);
            self.saved_whole.clone().into_iter().for_each(|register| transfer(self, register));
            self.emit(copy, &[Operand::EXEC.sized(len), Operand::VCC.sized(len)]);
        }
        for batch in self.saved.clone().chunks(abi::SPARE_VGPRS.len()) {
            let carriers = batch.iter().zip(abi::SPARE_VGPRS).map(|(&register, spare)| {
                (register, if register.is_vector() { register } else { Operand::vgpr(spare as u8) })
            });
            let scalars = carriers.clone().filter(|(register, carrier)| register != carrier);
            for (register, carrier) in scalars.clone().filter(|_| saves) {
                self.emit(I::V_MOV_B32, &[carrier, register]);
            }
            carriers.for_each(|(_, carrier)| transfer(self, carrier));
            for (register, carrier) in scalars.filter(|_| !saves) {
                self.emit(I::V_READFIRSTLANE_B32, &[register, carrier]);
            }
        }
    }
}
