//! Lets loads and 16-bit instructions write half of a register, in place of an instruction that packs their results.

use madcap_amd_isa::{Feature, Flags, Form, Modifier, Op as I, Operand, Setting, Slot};

use super::Combiner;
use super::fields::LOW_HALF;
use crate::mir::{Bank, Instr, Reg, Traits};

/// A 16-bit load, and those that write only the low half and only the high half of a register.
#[rustfmt::skip]
const HALF_LOADS: [[I; 3]; 5] = [
    [I::DS_LOAD_U16, I::DS_LOAD_U16_D16, I::DS_LOAD_U16_D16_HI],
    [I::GLOBAL_LOAD_U16, I::GLOBAL_LOAD_D16_B16, I::GLOBAL_LOAD_D16_HI_B16],
    [I::BUFFER_LOAD_U16, I::BUFFER_LOAD_D16_B16, I::BUFFER_LOAD_D16_HI_B16],
    [I::FLAT_LOAD_U16, I::FLAT_LOAD_D16_B16, I::FLAT_LOAD_D16_HI_B16],
    [I::SCRATCH_LOAD_U16, I::SCRATCH_LOAD_D16_B16, I::SCRATCH_LOAD_D16_HI_B16],
];

impl Combiner<'_> {
    pub(super) fn pack_in_place(&mut self, index: u32) -> bool {
        let pack = self.instr(index);
        let is_pack = pack.inst.op() == I::V_PERM_B32 && self.constant(pack, Slot::SRC2) == Some(0x0504_0100);
        is_pack && self.try_pack(index).is_some()
    }

    /// Whichever half comes later is written into the register of the other.
    fn try_pack(&mut self, index: u32) -> Option<()> {
        let pack = *self.instr(index);
        let [high, low] = [Slot::SRC0, Slot::SRC1].map(|slot| pack.regs[slot.index()]);
        let is_own = |reg: Reg| {
            self.uses[reg as usize].reads == 1 && self.mir.group(reg).len == 1 && self.mir.bank(reg) == Bank::Vector
        };
        let (high_writer, low_writer) = (self.writer(high).filter(|_| is_own(high) && is_own(low))?, self.writer(low)?);
        let mut writes_high = self.writing_half(*self.instr(high_writer), true)?;
        let (both, later, mut update) = if low_writer < high_writer {
            (low, high_writer, writes_high)
        } else {
            let writes_low = self.writing_half(*self.instr(low_writer), false)?;
            writes_high.inst.set(Modifier::DstUnused, 0);
            self.mir.instrs[high_writer as usize] = writes_high;
            (high, low_writer, writes_low)
        };
        (update.regs[Slot::DST.index()], update.traits) =
            (both, (update.traits | Traits::UPDATES) - Traits::ACCUMULATES);
        self.mir.instrs[later as usize] = update;
        for reg in [high, low] {
            self.uses[reg as usize].writes += 1;
        }
        self.replace(index, self.copy(&pack, pack.regs[Slot::DST.index()], both));
        Some(())
    }

    /// The instruction with its result in one half of a register, whose other half it leaves alone.
    fn writing_half(&self, mut instr: Instr, is_high: bool) -> Option<Instr> {
        const PRESERVE: u32 = 2;
        let (target, inst) = (self.target, &mut instr.inst);
        let (row, result) = (inst.row, inst.row.operand(Slot::DST)?);
        if let Some([_, halves @ ..]) = HALF_LOADS.iter().find(|loads| loads[0] == row.op) {
            // With error correction, the hardware writes whole registers.
            matches!(target.sramecc, Setting::Off | Setting::Unsupported).then_some(())?;
            inst.row = target.row(halves[usize::from(is_high)])?;
        } else if !row.format.is_vector_alu()
            || !result.ty.is_half()
            || row.has(Flags::ACCUMULATES | Flags::MIX)
            || instr.traits.contains(Traits::UPDATES)
        {
            return None;
        } else if target.has(Feature::RealTrue16) && inst.form() == Form::E64 && inst.addresses_halves(target, result) {
            inst[Slot::DST] = inst[Slot::DST].with(if is_high { Operand::HIGH } else { 0 });
        } else {
            (row.has_form(target, Form::Sdwa) && !inst.form().is_dpp()).then_some(())?;
            *inst = inst.in_form(Form::Sdwa);
            inst.set(Modifier::DstSel, LOW_HALF + u32::from(is_high));
            inst.set(Modifier::DstUnused, PRESERVE);
            inst.check(target).ok()?;
        }
        Some(instr)
    }
}
