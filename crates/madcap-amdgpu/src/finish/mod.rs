//! From allocated machine IR to real instructions, each in its shortest form.

mod branches;
mod frame;
mod pairs;
mod shorten;

use madcap_amd_isa::{Feature, Generation, Inst, Op as I, Operand, Slot, Target};
use madcap_ir::{Fault, Origin};

pub use self::branches::inverted;
use self::frame::Frame;
use crate::Context;
use crate::allocate::{Allocation, VCC};
use crate::code::{Code, CodeBlock, Item, Note, Usage};
use crate::mir::{Assembly, AssemblyOperand, Instr, Mir, Traits};
use crate::select::Selected;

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

/// How many SGPRs a function may number, leaving room for VCC and its kin.
pub fn sgpr_limit(target: &Target) -> u32 {
    match target.generation {
        _ if target.has(Feature::SgprInitBug) => 90,
        Generation::Gfx6 | Generation::Gfx7 => 100,
        _ => target.sgpr_count().into(),
    }
}

pub fn finish(selected: Selected, allocation: &Allocation, cx: &Context<'_>, origin: Origin) -> Result<Code, Fault> {
    let (mir, target) = (&selected.mir, cx.target);
    const FIRST_BODY: usize = 1;
    let mut choices = Vec::new();
    let mut blocks = Vec::with_capacity(mir.blocks.len());
    for block in &mir.blocks {
        let (mut items, mut has_lds_bound) = (Vec::with_capacity(block.code.len()), blocks.len() != FIRST_BODY);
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
                shorten::push(&mut items, Item { inst, note: instr.note, line: instr.origin.line }, target);
            }
        }
        pairs::pair_up(&mut items, target);
        blocks.push(CodeBlock { items });
    }
    branches::tidy(&mut blocks, target);
    let stack_bytes = Frame::of(&selected, allocation, cx).surround(&mut blocks);
    let assembly =
        mir.assembly.iter().map(|assembly| fill_in(assembly, mir, allocation, cx)).collect::<Result<_, _>>()?;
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
    blocks
        .iter()
        .flat_map(|block| &block.items)
        .map(|item| item.inst)
        .chain(markers)
        .for_each(|inst| usage.include(&inst, target));
    if selected.kernel.is_some() {
        (usage.sgprs, usage.vgprs) =
            (usage.sgprs.max(u32::from(selected.wave_offset) + 1), usage.vgprs.max(selected.input_vgprs));
    }
    let Selected { kernel, callees, calls_indirectly, has_dynamic_slots, .. } = selected;
    Ok(Code {
        choices,
        symbol: cx.symbol,
        blocks,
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
        for operand in &inst.operands {
            let end = u32::from(operand.index()) + u32::from(operand.dwords());
            match operand.code() {
                ..VCC => self.sgprs = self.sgprs.max(end),
                _ if operand.is_agpr() => self.agprs = self.agprs.max(end),
                _ if operand.is_vector() => self.vgprs = self.vgprs.max(end),
                _ => {}
            }
        }
        if reads_past_shift_amount(inst, target) && inst[Slot::SRC0].is_vector() {
            self.vgprs = self.vgprs.max(u32::from(inst[Slot::SRC0].index()) + 2);
        }
    }
}

/// gfx90a takes a wrong amount for a 64-bit shift from the last VGPR that a wave has.
pub fn reads_past_shift_amount(inst: &Inst, target: &Target) -> bool {
    target.generation == Generation::Gfx90a
        && matches!(inst.op(), I::V_LSHLREV_B64 | I::V_LSHRREV_B64 | I::V_ASHRREV_I64)
}

/// Puts the operands of inline assembly in the places of `$0` and `${0}`.
fn fill_in(assembly: &Assembly, mir: &Mir, allocation: &Allocation, cx: &Context<'_>) -> Result<String, Fault> {
    let text = String::from_utf8_lossy(&assembly.text);
    let (mut filled, mut rest) = (String::new(), &text[..]);
    while let Some((before, after)) = rest.split_once('$') {
        filled += before;
        let name;
        (name, rest) = match after.strip_prefix('{').and_then(|inside| inside.split_once('}')) {
            Some(parts) => parts,
            None if after.starts_with('$') => after.split_at(1),
            None => after.split_at(after.bytes().take_while(u8::is_ascii_digit).count()),
        };
        filled += &match name
            .split(':')
            .next()
            .and_then(|number| number.parse().ok())
            .and_then(|index: usize| assembly.operands.get(index))
        {
            Some(AssemblyOperand::Text(text)) => text.clone(),
            Some(&AssemblyOperand::Register(index, slot)) => {
                register_text(numbered(&mir.instrs[index as usize], allocation)[slot])
            }
            None if name == "$" => name.into(),
            None if name == ":uid" => format!("{}{}", cx.symbol.as_u32(), assembly.origin.offset),
            None => return Err(cx.unsupported(assembly.origin, format_args!("the inline assembly operand '${name}'"))),
        };
    }
    Ok(filled + rest)
}

fn register_text(operand: Operand) -> String {
    let (file, first) = (
        if operand.is_agpr() {
            'a'
        } else if operand.is_vector() {
            'v'
        } else {
            's'
        },
        u32::from(operand.index()),
    );
    match (operand.dwords(), !operand.is_vector() && first >= VCC.into()) {
        (1, true) => ["vcc_lo", "vcc_hi"][first as usize % 2].into(),
        (_, true) => "vcc".into(),
        (1, _) => format!("{file}{first}"),
        (len, _) => format!("{file}[{first}:{}]", first + u32::from(len) - 1),
    }
}
