//! Instructions to bytes.

use crate::layout::{Layout, Words};
use crate::{Feature, Flags, Form, Format, Generation, Inst, Modifier, Operand, Role, Row, Slot, Target};

/// The codes in the first source's field that announce one more dword.
pub(crate) const SDWA: u32 = 0xf9;
pub(crate) const DPP: u32 = 0xfa;
pub(crate) const DPP8: u32 = 0xe9;
pub(crate) const DPP8_FETCH_INACTIVE: u32 = 0xea;
/// The code of a scalar address that is off, before there was a `null`.
pub(crate) const NO_BASE: u32 = 0x7f;

/// Where the opcodes of a short format lie among those of VOP3.
pub(crate) fn promotion(generation: Generation, format: Format) -> u32 {
    let gcn3 = generation.within(Generation::Gfx8, Generation::Gfx94);
    match format {
        Format::Vop2 => 0x100,
        Format::Vop1 if gcn3 => 0x140,
        Format::Vop1 => 0x180,
        Format::Vintrp if gcn3 => 0x270,
        Format::Vintrp => 0x200,
        _ => 0,
    }
}

/// The format of the dword that a form adds.
#[inline]
pub(crate) fn extension(form: Form, row: &Row) -> Option<Format> {
    match form {
        Form::Sdwa if row.format == Format::Vopc => Some(Format::Sdwac),
        Form::Sdwa => Some(Format::Sdwa),
        Form::Dpp => Some(Format::Dpp),
        Form::E64Dpp => Some(Format::E64Dpp),
        Form::Dpp8 | Form::E64Dpp8 => Some(Format::Dpp8),
        _ => None,
    }
}

impl Inst {
    #[inline]
    fn layout(&self, target: &Target) -> &'static Layout {
        let format = match self.row.format {
            Format::Vintrp if self.form.is_long() => Format::Vop3interp,
            format if format.is_short() && self.form.is_long() => Format::Vop3,
            format => format,
        };
        Layout::of(target.generation, format)
    }

    /// Whether the offset of a gfx7 scalar load follows as a literal.
    fn has_long_offset(&self, target: &Target) -> bool {
        self.row.format == Format::Smem && target.generation == Generation::Gfx7 && self.immediate as u32 > 0xff
    }

    fn address_dwords(&self, target: &Target) -> usize {
        if target.generation < Generation::Gfx12 { usize::from(self.more_address_count).div_ceil(4) } else { 0 }
    }

    /// The length of the encoding in bytes. A literal is its last dword.
    pub fn size(&self, target: &Target) -> usize {
        let extra = self.has_literal() || self.has_long_offset(target) || extension(self.form, self.row).is_some();
        4 * (usize::from(self.layout(target).dwords) + usize::from(extra) + self.address_dwords(target))
    }

    /// Appends the encoding, which is right only if [`Inst::check`] passes.
    pub fn encode(&self, target: &Target, out: &mut Vec<u8>) {
        let has_literal = self.has_literal();
        let mut words = self.words(target, has_literal);
        let layout = self.layout(target);
        let last = if let Some(format) = extension(self.form, self.row) {
            let dword = Layout::of(target.generation, format).pack(&words)[0];
            let marker = match self.form {
                Form::Sdwa => SDWA,
                Form::Dpp | Form::E64Dpp => DPP,
                _ if self.is_set(Modifier::Fi) => DPP8_FETCH_INACTIVE,
                _ => DPP8,
            };
            let source = &mut words.0[Slot::SRC0.index()];
            *source = *source & Operand::FLAGS | marker;
            Some(dword)
        } else if has_literal {
            Some(self.literal)
        } else {
            self.has_long_offset(target).then_some(self.immediate as u32)
        };
        let end = out.len() + 4 * usize::from(layout.dwords);
        out.extend_from_slice(layout.pack(&words).map(u32::to_le_bytes).as_flattened());
        out.truncate(end);
        if let Some(dword) = last {
            out.extend_from_slice(&dword.to_le_bytes());
        } else if self.more_address_count > 0 {
            out.extend_from_slice(&self.more_addresses[..4 * self.address_dwords(target)]);
        }
    }

    #[inline]
    fn words(&self, target: &Target, has_literal: bool) -> Words {
        let row = self.row;
        let mut inst = *self;
        let mut opcode = u32::from(row.opcode);
        match row.format {
            _ if row.has(Flags::IGNORES_SCC) => inst.set(Modifier::Scc, 0),
            Format::Mubuf if row.has(Flags::ATOMIC) && target.generation == Generation::Gfx10 => {
                inst.set(Modifier::Dlc, 0)
            }
            Format::Smem => inst.place_scalar_offset(target),
            Format::Exp => inst.place_exports(),
            Format::Mimg => inst.set(Modifier::Nsa, self.address_dwords(target) as u32),
            format if format.is_vector_alu() => {
                inst.place_alu_operands(target);
                if self.form.is_long() {
                    opcode += promotion(target.generation, format);
                }
            }
            _ => {}
        }
        let mut words = Words::default();
        for (word, operand) in words.0.iter_mut().zip(inst.operands) {
            *word = match operand {
                _ if operand.is_off() => operand.flags(),
                _ if operand.is_vector() => operand.0 | Operand::ON,
                _ => operand.to_hardware(target) | Operand::ON | Operand::SCALAR,
            };
        }
        words.0[Words::IMM] = inst.immediate as u32;
        words.0[Words::OP] = opcode;
        words.0[Words::MORE_ADDRESSES] = u32::from_le_bytes(self.more_addresses.as_chunks().0[0]);
        words.0[Words::MODIFIERS..].copy_from_slice(&inst.modifiers);

        if let Some(row_y) = self.row_y {
            words.0[Words::OP_Y] = row_y.opcode.into();
            drop_constant(row_y, &mut words.0[Slot::SRC3.index()..]);
        }
        if has_literal {
            drop_constant(row, &mut words.0[Slot::SRC0.index()..]);
        }
        if row.format.is_flat() && self[Slot::BASE].is_off() {
            words.0[Slot::BASE.index()] = self.absent_base(target);
        } else if row.format == Format::Smem
            && target.generation < Generation::Gfx10
            && !inst.is_set(Modifier::HasOffset)
            && !self[Slot::SOFFSET].is_off()
        {
            // A lone offset register goes where the immediate would.
            words.0[Words::IMM] = std::mem::take(&mut words.0[Slot::SOFFSET.index()]) & 0xff;
        }
        words
    }

    fn absent_base(&self, target: &Target) -> u32 {
        let no_address = self.row.format == Format::Scratch && self[Slot::ADDR].is_off();
        match target.generation {
            Generation::Gfx10 if no_address => NO_BASE,
            _ if target.has(Feature::NullRegister) => Operand::NULL.to_hardware(target),
            _ if self.row.format == Format::Flat => 0,
            _ => NO_BASE,
        }
    }

    fn place_scalar_offset(&mut self, target: &Target) {
        if self.row.operand(Slot::SOFFSET).is_none() {
            return;
        }
        let no_register = self[Slot::SOFFSET].is_off();
        if self.has_long_offset(target) {
            self.immediate = 0xff;
            self.set(Modifier::HasOffset, 0);
        } else if no_register || self.immediate != 0 {
            self.set(Modifier::HasOffset, 1);
        }
        if no_register && target.has(Feature::NullRegister) {
            self[Slot::SOFFSET] = Operand::NULL;
        }
        if target.generation == Generation::Gfx8 {
            self.immediate &= 0xf_ffff;
        }
    }

    fn place_exports(&mut self) {
        let on = |source| u32::from(!self[Slot::source(source)].is_off());
        let compressed = self.is_set(Modifier::Compr);
        let enable = if compressed { 3 * on(0) + 12 * on(1) } else { (0..4).map(|source| on(source) << source).sum() };
        self.set(Modifier::Enable, enable);
    }

    /// Moves into the operands' fields what the hardware keeps there.
    #[inline]
    fn place_alu_operands(&mut self, target: &Target) {
        let (row, long) = (self.row, self.form.is_long());
        if !long && target.has(Feature::True16) {
            for operand in self.operands.iter_mut().filter(|operand| operand.is_vector() && operand.has(Operand::HIGH))
            {
                operand.0 |= 0x80;
            }
        }
        if row.has(Flags::ACCUMULATES) && row.format == Format::Vop2 {
            self[Slot::SRC2] = Operand::OFF;
        }
        // The carry lies where gfx6 and gfx7 would have `clamp`.
        if target.generation < Generation::Gfx8 && !self[Slot::DST1].is_off() {
            self.set(Modifier::Clamp, 0);
        }
        if row.format == Format::Vopc {
            if long && self[Slot::DST].is_off() {
                self[Slot::DST] = Operand::EXEC;
            } else if !long && self[Slot::DST].is(Operand::VCC) {
                self[Slot::DST] = Operand::OFF;
            }
        }
        if row.has(Flags::BYTE_SEL) && long {
            let byte = self.get(Modifier::ByteSel);
            self.set(Modifier::OpSel, if row.format.is_short() { byte >> 1 | (byte & 1) << 1 } else { byte << 2 });
        } else if row.has(Flags::BITOP3) {
            let table = self.get(Modifier::Bitop3);
            self.set(Modifier::NegLo, table);
            self.set(Modifier::Omod, table >> 6);
            for source in 0..3 {
                self[Slot::source(source)].0 |= Operand::ABS * (table >> (3 + source) & 1);
            }
        } else if row.swaps_lanes() {
            self.set(Modifier::OpSel, self.get(Modifier::Fi) | self.get(Modifier::BoundCtrl) << 1);
        }
    }
}

/// Takes a constant such as `v_madmk_f32`'s out of the sources' fields, since only the literal holds it.
fn drop_constant(row: &Row, sources: &mut [u32]) {
    match row.operands().iter().find(|spec| spec.role == Role::Constant) {
        Some(spec) if spec.slot == Slot::SRC0 => sources[0] = 0,
        Some(spec) if spec.slot == Slot::SRC1 => sources[1] = sources[2],
        _ => {}
    }
}
