//! Lets an instruction read a byte or a half of a register itself, in place of a shift or a mask before it.

use madcap_amd_isa::{Element, Feature, Flags, Form, Modifier, Op as I, Operand, OperandSpec, Slot};

use super::Combiner;
use crate::mir::{Bank, Instr, Reg};

#[derive(Clone, Copy)]
struct Field {
    reg: Reg,
    start: u32,
    width: u32,
    is_signed: bool,
}

impl Combiner<'_> {
    fn field(&self, reg: Reg) -> Option<Field> {
        let cut = self.instr(self.writer(reg)?);
        let number = |slot| self.constant(cut, slot).map(|bits| bits as u32);
        let (slot, start, width) = match cut.inst.op() {
            _ if cut.inst.form() > Form::E64 => return None,
            I::V_LSHRREV_B32 | I::V_ASHRREV_I32 => {
                (Slot::SRC1, number(Slot::SRC0)?, 32u32.checked_sub(number(Slot::SRC0)?)?)
            }
            I::V_BFE_U32 | I::V_BFE_I32 => (Slot::SRC0, number(Slot::SRC1)?, number(Slot::SRC2)?),
            I::V_AND_B32 => {
                let (slot, mask) = number(Slot::SRC0)
                    .map(|mask| (Slot::SRC1, mask))
                    .or(number(Slot::SRC1).map(|mask| (Slot::SRC0, mask)))?;
                (slot, 0, matches!(mask, 0xFF | 0xFFFF).then(|| mask.count_ones())?)
            }
            _ => return None,
        };
        let (reg, is_signed) = (cut.regs[slot.index()], matches!(cut.inst.op(), I::V_ASHRREV_I32 | I::V_BFE_I32));
        let is_aligned = matches!(width, 8 | 16) && start.is_multiple_of(width) && start < 32;
        (is_aligned && self.mir.bank(reg) == Bank::Vector && self.is_settled(reg)).then_some(Field {
            reg,
            start,
            width,
            is_signed,
        })
    }

    pub(super) fn select_fields(&mut self, index: u32) -> bool {
        let row = self.instr(index).inst.row;
        let mut has_changed = false;
        for spec in row.operands().iter().filter(|spec| spec.slot.is_source()) {
            let instr = self.instr(index);
            let Some(field) = self.field(instr.regs[spec.slot.index()]) else { continue };
            if let Some(mut new) = self.reading(*instr, spec, field) {
                new.regs[spec.slot.index()] = field.reg;
                self.replace(index, new);
                has_changed = true;
            }
        }
        has_changed
    }

    /// The instruction with one source narrowed to a field.
    fn reading(&self, mut instr: Instr, spec: &OperandSpec, field: Field) -> Option<Instr> {
        const BYTE_CONVERSIONS: [I; 4] =
            [I::V_CVT_F32_UBYTE0, I::V_CVT_F32_UBYTE1, I::V_CVT_F32_UBYTE2, I::V_CVT_F32_UBYTE3];
        let (target, inst, slot) = (self.target, &mut instr.inst, spec.slot);
        let (row, is_half) = (inst.row, spec.ty.is_half() && field.width == 16);
        if inst[slot].has(Operand::HIGH) || inst.form().is_dpp() || spec.ty.dwords != 1 || row.has(Flags::ACCUMULATES) {
            return None;
        }
        if matches!(row.op, I::V_CVT_F32_U32 | I::V_CVT_F32_I32) && field.width == 8 && !field.is_signed {
            inst.row = target.row(BYTE_CONVERSIONS[field.start as usize / 8])?;
        } else if is_half && field.start == 0 && inst.form() != Form::Sdwa {
            // It reads no more than that anyway.
        } else if is_half
            && inst.form() == Form::E64
            && (target.has(Feature::RealTrue16) && inst.addresses_halves(target, spec)
                || row.has(Flags::OP_SEL) && target.has(Feature::OpSel))
        {
            inst[slot] = inst[slot].with(Operand::HIGH);
        } else {
            let selector = *[Modifier::Src0Sel, Modifier::Src1Sel].get(slot.index() - Slot::SRC0.index())?;
            let is_integer = matches!(spec.ty.element, Element::B16 | Element::B32) && row.op != I::V_CNDMASK_B32;
            (row.has_form(target, Form::Sdwa) && row.op != I::V_MOV_B32 && (is_integer || is_half)).then_some(())?;
            *inst = inst.in_form(Form::Sdwa);
            (inst.get(selector) == WHOLE).then_some(())?;
            inst.set(selector, if field.width == 8 { field.start / 8 } else { LOW_HALF + field.start / 16 });
            if inst.get(Modifier::DstSel) == WHOLE {
                inst.set(Modifier::DstUnused, 0);
            }
            inst[slot] = inst[slot].with(if field.is_signed && !is_half { Operand::SEXT } else { 0 });
            inst.check(target).ok()?;
        }
        Some(instr)
    }
}

/// What SDWA calls them.
pub const LOW_HALF: u32 = 4;
const WHOLE: u32 = 6;
