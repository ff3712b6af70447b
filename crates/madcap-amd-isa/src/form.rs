//! The encodings that a vector instruction comes in, and what each does to its operands.

use crate::{
    Class, Feature, Flags, Format, Generation, Inst, Modifier, OperandSpec, Role, Row, Slot, SourceModifiers, Target,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    /// The only form of scalar, memory and export instructions.
    Plain,
    /// VOP1, VOP2, VOPC and VINTRP.
    E32,
    /// VOP3, VOP3P and their kin.
    E64,
    Sdwa,
    Dpp,
    Dpp8,
    E64Dpp,
    E64Dpp8,
    /// VOPD, or one half of it.
    Dual,
}

impl Form {
    /// In the order that an assembler tries them.
    pub const ALL: [Self; 9] =
        [Self::Plain, Self::E32, Self::E64, Self::Sdwa, Self::Dpp, Self::Dpp8, Self::E64Dpp, Self::E64Dpp8, Self::Dual];

    /// Whether it is built on the 64-bit encoding.
    #[inline]
    pub fn is_long(self) -> bool {
        matches!(self, Self::E64 | Self::E64Dpp | Self::E64Dpp8)
    }

    #[inline]
    pub fn is_dpp(self) -> bool {
        matches!(self, Self::Dpp | Self::Dpp8 | Self::E64Dpp | Self::E64Dpp8)
    }
}

impl Row {
    #[inline]
    pub fn shortest_form(&self) -> Form {
        match self.format {
            Format::Vopd => Form::Dual,
            format if format.is_short() => Form::E32,
            format if format.is_vector_alu() => Form::E64,
            _ => Form::Plain,
        }
    }

    #[inline(always)]
    pub fn has_form(&self, target: &Target, form: Form) -> bool {
        let short = self.format.is_short();
        let short_dpp = short && self.has(Flags::DPP | Flags::DPP32);
        let long_dpp = self.has(Flags::DPP) && target.has(Feature::Vop3Dpp);
        match form {
            Form::E64 if short => self.has(Flags::E64),
            Form::Sdwa => short && self.has(Flags::SDWA) && target.has(Feature::Sdwa),
            Form::Dpp => short_dpp && target.has(Feature::Dpp),
            Form::Dpp8 => short_dpp && target.has(Feature::Dpp8),
            Form::E64Dpp | Form::E64Dpp8 => long_dpp,
            _ => form == self.shortest_form(),
        }
    }

    /// What one of this row's operands takes in a form.
    #[inline(always)]
    pub fn operand_in(&self, target: &Target, form: Form, mut spec: OperandSpec) -> OperandSpec {
        if form == Form::Plain {
            if !target.has(Feature::UnifiedAccumulators) {
                spec.class = spec.class.without(Class::AGPR);
            }
            if spec.slot == Slot::SOFFSET && target.generation >= Generation::Gfx12 {
                spec.class = Class::SCALAR;
            }
        } else if spec.role == Role::Mask {
            let sdwa_result = form == Form::Sdwa && spec.slot == Slot::DST && target.has(Feature::SdwaScalar);
            if !form.is_long() && !sdwa_result {
                spec.class = Class::VCC;
            }
        } else if spec.role == Role::Value && spec.slot.is_source() {
            let (first, no_literal) = (spec.slot == Slot::SRC0, spec.class.without(Class::LITERAL));
            spec.class = match form {
                Form::E32 | Form::Dual if first || !spec.class.takes(Class::VGPR) => spec.class,
                Form::E64 if target.has(Feature::Vop3Literal) => spec.class,
                Form::E64 => no_literal,
                Form::Sdwa if target.has(Feature::SdwaScalar) => no_literal,
                Form::E64Dpp | Form::E64Dpp8
                    if spec.slot == Slot::SRC2 && self.has(Flags::NEG_LO2) && !self.has(Flags::NEG_LO0) =>
                {
                    Class::VGPR
                }
                Form::E64Dpp | Form::E64Dpp8 if spec.slot == Slot::SRC2 => no_literal,
                Form::E64Dpp | Form::E64Dpp8
                    if !first && target.has(Feature::DppScalarSource1) && self.format != Format::Vop3p =>
                {
                    no_literal
                }
                _ => Class::VGPR,
            };
            spec.modifiers = match form {
                Form::E32 | Form::Dpp8 | Form::Dual => SourceModifiers::None,
                Form::Sdwa if spec.modifiers == SourceModifiers::None && !self.has(Flags::SDWA_SOURCE_ONLY) => {
                    SourceModifiers::Sext
                }
                _ => spec.modifiers,
            };
        }
        spec
    }
}

impl Inst {
    /// The operands in the order of the text, as this form takes them.
    #[inline]
    pub fn specs<'a>(&'a self, target: &'a Target) -> impl Iterator<Item = OperandSpec> + 'a {
        self.row.operands().iter().map(|&spec| self.row.operand_in(target, self.form, spec))
    }

    /// Whether a 16-bit VGPR operand names a half of the register in this instruction.
    #[inline(always)]
    pub fn addresses_halves(&self, target: &Target, spec: &OperandSpec) -> bool {
        // The `v_s_*` instructions, which have a scalar result, read whole registers.
        let has_scalar_result =
            || matches!(self.row.operands(), [OperandSpec { role: Role::Value, class: Class::SCALAR, .. }, ..]);
        spec.ty.is_half()
            && target.has(Feature::True16)
            && spec.role == Role::Value
            && self.form != Form::Plain
            && self.row.format != Format::Vop3p
            && !has_scalar_result()
    }

    /// Whether the operand is left out of the text: the result of an atomic that returns none, or of a load to LDS.
    #[inline(always)]
    pub fn omits(&self, spec: &OperandSpec) -> bool {
        spec.slot == Slot::DST
            && self.form == Form::Plain
            && (self.is_set(Modifier::Lds) || self.row.has(Flags::ATOMIC) && !self.returns())
    }

    /// How many registers an operand must have, given the modifiers and the other operands. 0 means `off`.
    #[inline(always)]
    pub fn dwords_wanted(&self, target: &Target, spec: &OperandSpec) -> u8 {
        match spec.role {
            Role::Mask => target.mask_dwords(),
            _ if self.row.format < Format::Mai && self.row.format != Format::Smem => spec.ty.dwords,
            _ => self.variable_dwords(target, spec),
        }
    }

    fn variable_dwords(&self, target: &Target, spec: &OperandSpec) -> u8 {
        let format = self.row.format;
        let on = |slot: Slot| u8::from(!self[slot].is_off());
        let set = |modifier| self.get(modifier) as u8;
        match (format, spec.slot) {
            (Format::Mai | Format::MaiScale, Slot::SRC0 | Slot::SRC1) if self.has_matrix_formats() => {
                let kind = if spec.slot == Slot::SRC0 { Modifier::Cbsz } else { Modifier::Blgp };
                [8, 8, 6, 6, 4, 0, 0, 0][usize::from(set(kind))]
            }
            _ if format.is_vector_alu() => spec.ty.dwords,
            _ if self.omits(spec) => 0,
            (Format::Smem, Slot::SOFFSET) if self.row.operand(Slot::IMMEDIATE).is_none() => on(Slot::SOFFSET),
            (Format::Mimg | Format::Vsample, Slot::DST)
                if self[Slot::DST].is_off() && self.may_discard_texels(target) =>
            {
                0
            }
            (Format::Exp, _) => on(spec.slot),
            (Format::Flat, Slot::ADDR) => 2,
            (Format::Global, Slot::ADDR) => 2 - on(Slot::BASE),
            (Format::Global, Slot::BASE) => 2 * on(Slot::BASE),
            (Format::Scratch, Slot::ADDR | Slot::BASE) => on(spec.slot),
            (Format::Mubuf | Format::Mtbuf, Slot::ADDR) => {
                set(Modifier::Offen) + set(Modifier::Idxen) + 2 * set(Modifier::Addr64)
            }
            (Format::Mubuf | Format::Mtbuf, Slot::DST | Slot::DATA) => {
                set(Modifier::Tfe)
                    + if target.has(Feature::UnpackedD16) && spec.ty.element.bits() == 16 {
                        spec.ty.count
                    } else {
                        spec.ty.dwords
                    }
            }
            (Format::Mimg | Format::Vsample, Slot::DST | Slot::DATA) if !self.row.has(Flags::RAY) => {
                self.texel_dwords(target)
            }
            (Format::Mimg | Format::Vsample, Slot::ADDR) => self.address_sizes(target).next().unwrap_or(0),
            _ => spec.ty.dwords,
        }
    }

    /// Whether `cbsz` and `blgp` give the element formats of the first two sources.
    pub(crate) fn has_matrix_formats(&self) -> bool {
        self.row.name().ends_with("f8f6f4")
    }
}
