//! Bytes to instructions. As in the hardware, bits that an instruction does not use are ignored.

use crate::encode::{DPP, DPP8, DPP8_FETCH_INACTIVE, NO_BASE, SDWA, extension, promotion};
use crate::layout::{Layout, Words};
use crate::{
    Class, Feature, Flags, Form, Format, Generation, Inst, Modifier, Operand, OperandSpec, Role, Row, Slot,
    SourceModifiers, Target,
};

/// The fields of an encoding, and which of their bits its layouts have.
#[derive(Default)]
struct Fields {
    words: Words,
    present: Words,
}

fn dword(bytes: &[u8], index: usize) -> Option<u32> {
    bytes.as_chunks().0.get(index).map(|&dword| u32::from_le_bytes(dword))
}

impl Inst {
    /// The instruction at the start of `bytes`, and its length. `None` if there is none or it is cut short.
    /// Its operands may still be illegal, which [`Inst::check`] tells.
    pub fn decode(target: &Target, bytes: &[u8]) -> Option<(Self, usize)> {
        let dwords = [0, 1, 2, 3].map(|index| dword(bytes, index).unwrap_or(0));
        let inst = Layout::matching(target.generation, dwords).find_map(|layout| {
            let mut fields = Fields::default();
            layout.unpack(dwords, &mut fields.words, &mut fields.present);
            let (row, form) = identify(target, layout.format, &fields)?;
            fields.instruction(target, row, form, bytes.get(4 * usize::from(layout.dwords)..)?)
        })?;
        let size = inst.size(target);
        (size <= bytes.len()).then_some((inst, size))
    }
}

fn identify(target: &Target, format: Format, fields: &Fields) -> Option<(&'static Row, Form)> {
    let opcode = fields.words.0[Words::OP];
    let promoted = |short| {
        let row = target.row_with_opcode(short, opcode.checked_sub(promotion(target.generation, short))?)?;
        row.has(Flags::E64).then_some(row)
    };
    let shorts: &[Format] = match format {
        Format::Vop3 => &[Format::Vopc, Format::Vop2, Format::Vop1],
        Format::Vop3interp => &[Format::Vintrp],
        _ => &[],
    };
    let row = target.row_with_opcode(format, opcode).or_else(|| shorts.iter().copied().find_map(promoted))?;
    let extensible =
        (Format::Vop1..=Format::Vop3p).contains(&format) && !matches!(format, Format::Vintrp | Format::Vop3interp);
    let form = match (fields.words.0[Slot::SRC0.index()] & 0x1ff, format.is_short()) {
        (SDWA, true) if extensible => Form::Sdwa,
        (DPP, true) if extensible => Form::Dpp,
        (DPP, false) if extensible => Form::E64Dpp,
        (DPP8 | DPP8_FETCH_INACTIVE, true) if extensible => Form::Dpp8,
        (DPP8 | DPP8_FETCH_INACTIVE, false) if extensible => Form::E64Dpp8,
        _ if !shorts.is_empty() => Form::E64,
        _ => row.shortest_form(),
    };
    row.has_form(target, form).then_some((row, form))
}

impl Fields {
    /// `rest` is what follows the base encoding.
    fn instruction(mut self, target: &Target, row: &'static Row, form: Form, rest: &[u8]) -> Option<Inst> {
        if form == Form::Dual {
            return self.dual(target, row, rest);
        }
        let marker = self.words.0[Slot::SRC0.index()] & 0x1ff;
        if let Some(format) = extension(form, row) {
            self.words.0[Slot::SRC0.index()] &= !0x1ff;
            self.present.0[Slot::SRC0.index()] &= !0x1ff;
            Layout::of(target.generation, format).unpack([dword(rest, 0)?; 4], &mut self.words, &mut self.present);
        }
        let mut inst = Inst::from_row(target, row).in_form(form);
        // Every field as the bits have it, from which those that the instruction uses are taken.
        let mut raw = inst;
        raw.modifiers.copy_from_slice(&self.words.0[Words::MODIFIERS..]);
        raw.operands = std::array::from_fn(|slot| Operand::OFF.with(self.words.0[slot]));
        raw.immediate = self.words.0[Words::IMM] as i32;
        recover_modifiers(&mut raw, marker);
        if target.generation < Generation::Gfx8 && row.operand(Slot::DST1).is_some() {
            raw.set(Modifier::Clamp, 0);
        }

        self.operands(target, &mut inst, rest)?;
        for &modifier in inst.modifier_order() {
            if inst.admits(target, modifier) {
                inst.set(modifier, raw.get(modifier) & used_bits(&inst, modifier) | unused_default(&inst, modifier));
            }
        }
        match row.format {
            Format::Smem => self.scalar_offset(target, &mut inst, &raw, rest)?,
            Format::Exp => exports(&mut inst, &raw),
            format if format.is_flat() => self.flat_address(target, &mut inst),
            format if format.is_image() => self.image_addresses(target, &mut inst, &raw, rest)?,
            _ => {}
        }
        size_operands(target, &mut inst)?;
        Some(inst)
    }

    fn dual(mut self, target: &Target, row: &'static Row, rest: &[u8]) -> Option<Inst> {
        let mut x = Inst::from_row(target, row);
        let mut y = Inst::from_row(target, target.row_with_opcode(Format::Vopd, self.words.0[Words::OP_Y])?);
        self.operands(target, &mut x, rest)?;
        for words in [&mut self.words.0, &mut self.present.0] {
            // The results are in different banks, so the second's lowest bit is not stored.
            words[Slot::DST.index()] = words[Slot::DST1.index()] | !words[Slot::DST.index()] & 1;
            words.copy_within(Slot::SRC3.index()..=Slot::SRC5.index(), Slot::SRC0.index());
        }
        self.operands(target, &mut y, rest)?;
        size_operands(target, &mut x)?;
        size_operands(target, &mut y)?;
        Inst::pair(target, &x, &y)
    }

    fn operands(&self, target: &Target, inst: &mut Inst, rest: &[u8]) -> Option<()> {
        let shape = *inst;
        let mut after_constant = false;
        for spec in shape.specs(target) {
            let field = if after_constant && spec.slot == Slot::SRC2 { Slot::SRC1 } else { spec.slot }.index();
            let word = self.words.0[field];
            let operand = match spec.role {
                Role::Label | Role::Simm => {
                    inst.immediate = (word as i16).into();
                    continue;
                }
                role if role >= Role::Attr => {
                    inst.immediate = word as i32;
                    continue;
                }
                Role::Param | Role::Count => Operand::number(word as u8),
                Role::Constant => Operand::LITERAL,
                Role::Mask if spec.class == Class::VCC => Operand::VCC,
                Role::Mask if inst.form == Form::Sdwa && word & Operand::ON == 0 => Operand::VCC,
                _ => self.register(target, &shape, &spec, field),
            };
            after_constant |= spec.role == Role::Constant;
            inst[spec.slot] = operand;
            if operand.is(Operand::LITERAL) && inst.row.format != Format::Smem {
                spec.class.takes(Class::LITERAL).then_some(())?;
                inst.literal = dword(rest, 0)?;
            }
        }
        Some(())
    }

    fn register(&self, target: &Target, inst: &Inst, spec: &OperandSpec, field: usize) -> Operand {
        let (word, present) = (self.words.0[field], self.present.0[field]);
        let vector = match present {
            _ if present & 0x100 != 0 => word & 0x100 != 0,
            _ if present & Operand::SCALAR != 0 => word & Operand::SCALAR == 0,
            _ => spec.class.takes(Class::VGPR | Class::AGPR),
        };
        // A matrix instruction's accumulator is in the file of its result, and a second datum in that of the first.
        let file = match (inst.row.format, spec.slot) {
            (Format::Mai | Format::MaiScale, Slot::SRC2) => self.words.0[Slot::DST.index()],
            (Format::Ds, Slot::DATA1) => self.words.0[Slot::DATA.index()],
            _ => word,
        };
        let gfx908_accumulator = inst.row.format == Format::Mai
            && !target.has(Feature::UnifiedAccumulators)
            && matches!(spec.slot, Slot::DST | Slot::SRC2);
        let agpr = spec.class.takes(Class::AGPR)
            && (file & Operand::ACC != 0 || !spec.class.takes(Class::VGPR) || gfx908_accumulator);
        let mut operand = match () {
            () if !vector => Operand::from_hardware(word as u8, target),
            () if agpr => Operand::agpr(word as u8),
            () => Operand::vgpr(word as u8),
        };
        if inst.addresses_halves(target, spec) && spec.class.takes(Class::VGPR) {
            if inst.form.is_long() {
                operand = operand.with(word & Operand::HIGH);
            } else if vector && word & 0x80 != 0 {
                operand = Operand::vgpr(word as u8 & 0x7f).with(Operand::HIGH);
            }
            let only_as_half = operand.has(Operand::HIGH) && !(inst.form.is_long() && inst.row.has(Flags::OP_SEL));
            if vector && (target.has(Feature::RealTrue16) || inst.row.has(Flags::HALVES_ONLY) || only_as_half) {
                operand = operand.with(Operand::HALF);
            }
        }
        operand.with(
            word & match spec.modifiers {
                SourceModifiers::Float if inst.row.operand(Slot::DST1).is_some() => Operand::NEG,
                SourceModifiers::Float if inst.row.format == Format::Vinterp => Operand::NEG,
                SourceModifiers::Float => Operand::NEG | Operand::ABS,
                SourceModifiers::Sext => Operand::SEXT,
                SourceModifiers::None => 0,
            },
        )
    }

    fn signed_immediate(&self) -> i32 {
        let unused = self.present.0[Words::IMM].leading_zeros();
        (self.words.0[Words::IMM] << unused) as i32 >> unused
    }

    fn scalar_offset(&self, target: &Target, inst: &mut Inst, raw: &Inst, rest: &[u8]) -> Option<()> {
        if inst.row.operand(Slot::SOFFSET).is_none() {
            return Some(());
        }
        let (offset, generation) = (self.words.0[Words::IMM], target.generation);
        inst.immediate = if generation >= Generation::Gfx9 { self.signed_immediate() } else { offset as i32 };
        let with_register = self.words.0[Slot::SOFFSET.index()] & Operand::ON != 0 && generation >= Generation::Gfx9;
        if inst.row.operand(Slot::IMMEDIATE).is_some() {
            return Some(());
        } else if generation >= Generation::Gfx10 {
            if inst[Slot::SOFFSET].is(Operand::NULL) && (offset != 0 || generation >= Generation::Gfx12) {
                inst[Slot::SOFFSET] = Operand::OFF;
            }
        } else if raw.is_set(Modifier::HasOffset) {
            if with_register { inst.set(Modifier::HasOffset, 1) } else { inst[Slot::SOFFSET] = Operand::OFF }
        } else if generation == Generation::Gfx7 && offset == 0xff {
            (inst[Slot::SOFFSET], inst.immediate) = (Operand::OFF, dword(rest, 0).filter(|&long| long > 0xff)? as i32);
        } else {
            inst.immediate = 0;
            if !with_register {
                inst[Slot::SOFFSET] = Operand::from_hardware(offset as u8 & 0x7f, target);
            }
        }
        Some(())
    }

    fn flat_address(&self, target: &Target, inst: &mut Inst) {
        let format = inst.row.format;
        if inst.immediate != 0 && (format != Format::Flat || target.generation >= Generation::Gfx12) {
            inst.immediate = self.signed_immediate();
        }
        let base = self.words.0[Slot::BASE.index()];
        let no_base = base == NO_BASE && target.generation < Generation::Gfx11;
        if no_base || inst[Slot::BASE].is(Operand::NULL) && target.has(Feature::NullRegister) {
            inst[Slot::BASE] = Operand::OFF;
        }
        let address = Slot::ADDR.index();
        let no_address = match self.present.0[address] & Operand::ON {
            0 => !inst[Slot::BASE].is_off() || no_base && target.has(Feature::NullRegister),
            _ => self.words.0[address] & Operand::ON == 0,
        };
        if format == Format::Scratch && no_address {
            inst[Slot::ADDR] = Operand::OFF;
        }
    }

    fn image_addresses(&self, target: &Target, inst: &mut Inst, raw: &Inst, rest: &[u8]) -> Option<()> {
        let in_fields = self.words.0[Words::MORE_ADDRESSES].to_le_bytes();
        let listed = match raw.get(Modifier::Nsa) as usize {
            _ if target.generation >= Generation::Gfx12 => &in_fields,
            0 => return Some(()),
            dwords => rest.get(..4 * dwords)?,
        };
        let count = inst.listed_address_count(target) - 1;
        (target.generation >= Generation::Gfx12 || count.div_ceil(4) == listed.len() / 4).then_some(())?;
        inst.set_more_addresses(listed.get(..count)?)
    }
}

/// Reads back the modifiers that are encoded in other fields.
fn recover_modifiers(raw: &mut Inst, marker: u32) {
    let selects = raw.get(Modifier::OpSel);
    if marker == DPP8_FETCH_INACTIVE && raw.form.is_dpp() {
        raw.set(Modifier::Fi, 1);
    }
    if raw.row.has(Flags::BYTE_SEL) {
        raw.set(
            Modifier::ByteSel,
            if raw.row.format.is_short() { (selects & 1) << 1 | selects >> 1 & 1 } else { selects >> 2 },
        );
    } else if raw.row.has(Flags::BITOP3) {
        let middle: u32 = (0..3).map(|source| u32::from(raw[Slot::source(source)].has(Operand::ABS)) << source).sum();
        raw.set(Modifier::Bitop3, raw.get(Modifier::NegLo) | middle << 3 | raw.get(Modifier::Omod) << 6);
    } else if raw.row.swaps_lanes() {
        raw.set(Modifier::Fi, selects);
        raw.set(Modifier::BoundCtrl, selects >> 1);
    }
}

/// The bits of a modifier that mean something in this instruction.
fn used_bits(inst: &Inst, modifier: Modifier) -> u32 {
    match modifier {
        Modifier::OpSel | Modifier::OpSelHi | Modifier::NegLo | Modifier::NegHi => {
            inst.list_bits(modifier).iter().map(|bit| 1 << bit).sum()
        }
        Modifier::IndexKey if inst.row.has(Flags::INDEX_KEY2) => 1,
        _ => u32::MAX,
    }
}

/// `op_sel_hi` keeps its default for a source that is not there.
fn unused_default(inst: &Inst, modifier: Modifier) -> u32 {
    if modifier == Modifier::OpSelHi { inst.get(modifier) & !used_bits(inst, modifier) } else { 0 }
}

fn exports(inst: &mut Inst, raw: &Inst) {
    let (enable, compressed) = (raw.get(Modifier::Enable), inst.is_set(Modifier::Compr));
    for source in 0..4 {
        if enable >> if compressed { 2 * source } else { source } & 1 == 0 {
            inst[Slot::source(source)] = Operand::OFF;
        }
    }
}

/// Gives each register its size, and fails for one that the GPU does not have.
fn size_operands(target: &Target, inst: &mut Inst) -> Option<()> {
    let shape = *inst;
    for spec in shape.specs(target).filter(|spec| spec.role <= Role::Export) {
        let operand = &mut inst[spec.slot];
        match shape.dwords_wanted(target, &spec) {
            0 => *operand = Operand::OFF,
            _ if operand.is_constant() || operand.is_sizeless() => {}
            dwords => *operand = operand.sized(dwords),
        }
        (operand.is_off() || operand.exists_on(target)).then_some(())?;
    }
    Some(())
}
