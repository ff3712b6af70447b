//! From allocated machine IR to real instructions, each in its shortest form.

mod assembly;
mod branches;
mod frame;
mod pairs;
mod shorten;

use madcap_amd_isa::{Inst, Op as I, Operand, Slot, Target};
use madcap_ir::{Fault, Origin};

pub use self::branches::inverted;
use self::frame::Frame;
use self::pairs::Pairing;
use crate::allocate::{Allocation, VCC};
use crate::code::{Code, Item, Note, Usage};
use crate::mir::{AssemblyOperand, Instr, Traits};
use crate::select::Selected;
use crate::{Context, abi};

/// An instruction that the GPU is known to have.
pub fn instruction(target: &Target, op: I) -> Inst {
    Inst::new(target, op).unwrap_or_else(|| unreachable!("{} lacks {}", target.gpu.name, op.name()))
}

/// The same with its operands, in the order of the text.
pub fn with_operands(target: &Target, op: I, operands: &[Operand]) -> Inst {
    let mut inst = instruction(target, op);
    inst.row.operands().iter().zip(operands).for_each(|(spec, &operand)| inst[spec.slot] = operand);
    inst
}

pub fn finish(selected: Selected, allocation: &Allocation, cx: &Context<'_>, origin: Origin) -> Result<Code, Fault> {
    let (mir, target) = (&selected.mir, cx.target);
    const FIRST_BODY: usize = 1;
    let (mut choices, mut ends, pairing) = (Vec::new(), Vec::with_capacity(mir.blocks.len()), Pairing::of(target));
    // There is room for what protects it, too.
    let mut items = Vec::with_capacity(mir.blocks.iter().map(|block| block.code.len()).sum::<usize>() * 5 / 4);
    for block in &mir.blocks {
        let (start, mut has_lds_bound) = (items.len(), ends.len() != FIRST_BODY);
        for instr in block.code.iter().map(|&index| &mir.instrs[index as usize]) {
            if selected.needs_lds_bound && !instr.has(Traits::GLUED) && !std::mem::replace(&mut has_lds_bound, true) {
                items.push(with_operands(target, I::S_MOV_B32, &[Operand::M0, frame::ALL_ONES]).into());
            }
            has_lds_bound &= !instr.has(Traits::CALL)
                && !matches!(instr.note, Note::Assembly(_))
                && !instr.inst[Slot::DST].is(Operand::M0);
            let number = |slot: Slot| {
                (mir.bank(instr.regs[slot.index()]), allocation.numbers[instr.regs[slot.index()] as usize])
            };
            let is_identity = instr.has(Traits::COPY) && number(Slot::DST) == number(Slot::SRC0);
            if !instr.has(Traits::MARKER) && !is_identity {
                let mut inst = numbered(instr, allocation);
                if let Some(carrier) = allocation
                    .carrier
                    .filter(|_| inst.op() == I::V_MOV_B32 && inst[Slot::DST].is_agpr() && inst[Slot::SRC0].is_agpr())
                {
                    let source = std::mem::replace(&mut inst[Slot::SRC0], Operand::vgpr(carrier as u8));
                    items.push(with_operands(target, I::V_ACCVGPR_READ_B32, &[inst[Slot::SRC0], source]).into());
                }
                let inst = shorten::shortest(inst, target)
                    .map_err(|why| cx.unsupported(origin, format_args!("'{}' ({why})", inst.display(target))))?;
                if cx.program.records_choices {
                    let text = inst.display(target).to_string();
                    let name = text.split_whitespace().next().unwrap_or_default();
                    choices
                        .push((instr.origin.offset, name.trim_end_matches("_e32").trim_end_matches("_e64").to_owned()));
                }
                shorten::push(&mut items, start, Item { inst, note: instr.note, line: instr.origin.line }, target);
            }
        }
        if let Some(pairing) = pairing.filter(|_| items.len() > start + 1) {
            let len = pairing.apply(&mut items[start..], target);
            items.truncate(start + len);
        }
        ends.push(items.len());
    }
    branches::tidy(&mut items, &ends, target);
    let stack_bytes = Frame::of(&selected, allocation, cx).surround(&mut items);
    let assembly =
        mir.assembly.iter().map(|text| assembly::fill_in(text, mir, allocation, cx)).collect::<Result<_, _>>()?;
    let markers = mir.assembly.iter().flat_map(|assembly| &assembly.operands).filter_map(|operand| match operand {
        AssemblyOperand::Register(index, _) => Some(numbered(&mir.instrs[*index as usize], allocation)),
        AssemblyOperand::Text(_) => None,
    });
    let mut usage = Usage {
        stack_bytes,
        spilled_sgprs: allocation.spilled_sgprs,
        spilled_vgprs: allocation.spilled_vgprs,
        ..Usage::default()
    };
    items.iter().for_each(|item| usage.include(&item.inst, target));
    markers.for_each(|marker| usage.include(&marker, target));
    if selected.kernel.is_some() {
        (usage.sgprs, usage.vgprs) =
            (usage.sgprs.max(u32::from(selected.wave_offset) + 1), usage.vgprs.max(selected.input_vgprs));
    }
    let Selected { kernel, callees, calls_indirectly, has_dynamic_slots, .. } = selected;
    Ok(Code {
        choices,
        symbol: cx.symbol,
        items,
        assembly,
        usage,
        kernel,
        callees,
        calls_indirectly,
        has_dynamic_slots,
    })
}

#[inline]
fn numbered(instr: &Instr, allocation: &Allocation) -> Inst {
    let mut inst = instr.inst;
    for slot in 0..Slot::COUNT {
        // Register zero stands for none, and its number is zero.
        inst.operands[slot] = inst.operands[slot].advanced(allocation.numbers[instr.regs[slot] as usize]);
    }
    inst
}

impl Usage {
    fn include(&mut self, inst: &Inst, target: &Target) {
        for operand in inst.operands.iter().filter(|operand| !operand.is_off()) {
            let count = match operand.code() {
                ..VCC => &mut self.sgprs,
                _ if operand.is_agpr() => &mut self.agprs,
                _ if operand.is_vector() => &mut self.vgprs,
                _ => continue,
            };
            *count = (*count).max(u32::from(operand.index()) + u32::from(operand.dwords()));
        }
        if abi::reads_past_shift_amount(inst, target) && inst[Slot::SRC0].is_vector() {
            self.vgprs = self.vgprs.max(u32::from(inst[Slot::SRC0].index()) + 2);
        }
    }
}
