//! Whether an instruction is legal: its operands one by one, then the rules of memory instructions.

use crate::symbolic::{self, DppControl};
use crate::{
    Class, Feature, Flags, Form, Format, Generation, Inst, Modifier, Op, Operand, OperandSpec, Role, Slot,
    SourceModifiers, Target,
};

/// Why an instruction is illegal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    pub message: &'static str,
    /// The operand at fault, if it is one operand.
    pub slot: Option<Slot>,
}

pub(crate) type Checked = Result<(), Fault>;

#[inline]
pub(crate) fn require(holds: bool, message: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(Fault { message, slot: None }) }
}

#[inline]
pub(crate) fn require_of(slot: Slot, holds: bool, message: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(Fault { message, slot: Some(slot) }) }
}

const INVALID_OPERAND: &str = "invalid operand for instruction";

impl Inst {
    /// Whether the GPU can encode and run the instruction as it stands.
    pub fn check(&self, target: &Target) -> Result<(), Fault> {
        if let Some([x, y]) = self.unpair() {
            x.check_form(target)?;
            y.check_form(target)?;
            return self.check_pair(&x, &y, target);
        }
        require(self.form != Form::Dual, "expected '::' and a second instruction")?;
        self.check_form(target)?;
        self.check_modifiers(target)?;
        self.check_rules(target)
    }

    /// The part of [`Inst::check`] that decides between forms: each operand is of a kind that this one takes.
    pub fn check_form(&self, target: &Target) -> Result<(), Fault> {
        require(self.row.has_form(target, self.form), "the instruction does not have this form")?;
        let (mut halves, mut wholes) = (false, None);
        for spec in self.row.operands() {
            if spec.role > Role::Export {
                continue;
            }
            let operand = self[spec.slot];
            // One unmodified VGPR fits wherever the widest form of an ALU instruction takes one.
            let plain = operand.0 & !0xff == Operand::vgpr(0).0 && spec.ty.dwords == 1 && spec.ty.element.bits() == 32;
            if plain && self.form != Form::Plain && spec.class.takes(Class::VGPR) {
                continue;
            }
            let spec = self.row.operand_in(target, self.form, *spec);
            self.check_operand(target, &spec, operand).map_err(|message| Fault { message, slot: Some(spec.slot) })?;
            if operand.is_vector() && self.addresses_halves(target, &spec) {
                let reachable = self.form.is_long() || operand.index() < 128;
                require_of(spec.slot, reachable, "a 16-bit operand of a 32-bit encoding must be in v0 to v127")?;
                if operand.has(Operand::HALF) { halves = true } else { wholes = Some(spec.slot) }
            } else {
                require_of(spec.slot, !operand.has(Operand::HALF), "this operand is not half a register")?;
            }
        }
        match wholes {
            Some(slot) if halves || self.row.has(Flags::HALVES_ONLY) => {
                require_of(slot, false, "expected half a register, such as v0.l")
            }
            _ => {
                require(!halves || target.has(Feature::RealTrue16), "halves of registers need the feature real-true16")
            }
        }
    }

    #[inline]
    fn check_operand(&self, target: &Target, spec: &OperandSpec, operand: Operand) -> Result<(), &'static str> {
        let ensure = |holds: bool, message| if holds { Ok(()) } else { Err(message) };
        let (class, wanted) = (spec.class, self.dwords_wanted(target, spec));
        if operand.is_off() || wanted == 0 {
            return ensure(operand.is_off() && wanted == 0, INVALID_OPERAND);
        }
        if operand.has(Operand::NEG | Operand::ABS | Operand::SEXT) {
            let allowed = match spec.modifiers {
                SourceModifiers::Float => Operand::NEG | Operand::ABS,
                SourceModifiers::Sext => Operand::SEXT,
                SourceModifiers::None if self.row.has(Flags::NEG_LO) => Operand::NEG,
                SourceModifiers::None => 0,
            };
            ensure(
                !operand.has((Operand::NEG | Operand::ABS | Operand::SEXT) & !allowed),
                "the operand does not take this modifier",
            )?;
        }
        ensure(operand.exists_on(target), "register not available on this GPU")?;
        let sized = operand.dwords() == wanted;
        if operand.is_vector() {
            ensure(class.takes(if operand.is_agpr() { Class::AGPR } else { Class::VGPR }), INVALID_OPERAND)?;
            // An image address has rules of its own.
            ensure(
                sized || self.row.format.is_image() && spec.slot == Slot::ADDR,
                "the operand has the wrong number of registers",
            )?;
            let aligned =
                operand.dwords() == 1 || operand.index().is_multiple_of(2) || self.op() == Op::DS_READ_B96_TR_B6;
            return ensure(aligned || !target.has(Feature::AlignedVgprTuples), "vgpr tuples must be 64 bit aligned");
        }
        if operand.is(Operand::LITERAL) {
            return ensure(class.takes(Class::LITERAL), "literal operands are not supported here");
        } else if operand.is_inline() {
            let has_type = spec.ty.element != crate::Element::F16 || target.has(Feature::HalfInlineConstants);
            return ensure(class.takes(Class::INLINE) && has_type, "constants are not allowed for this operand");
        } else if operand.is(Operand::LDS_DIRECT) {
            let first = spec.slot == Slot::SRC0 && self.row.format.is_vector_alu() && wanted == 1;
            let general = class.takes(Class::SCALAR) && class.takes(Class::VGPR)
                || matches!(self.op(), Op::V_READLANE_B32 | Op::V_READFIRSTLANE_B32)
                || self.op() == Op::V_WRITELANE_B32 && !target.generation.within(Generation::Gfx8, Generation::Gfx94);
            return ensure(
                first && general && self.form != Form::Sdwa && !self.row.has(Flags::REVERSED),
                "lds_direct cannot be used here",
            );
        } else if class == Class::VCC {
            return ensure(operand.is(Operand::VCC) && sized, "expected vcc, or vcc_lo in waves of 32");
        }
        ensure(
            class.takes(Class::SCALAR)
                || class.takes(Class::INLINE) && operand.is_sizeless() && self.op() != Op::V_ACCVGPR_WRITE_B32,
            INVALID_OPERAND,
        )?;
        if spec.role == Role::Barrier {
            return ensure(operand.is(Operand::M0), "expected m0 or an inline constant");
        } else if operand.is(Operand::NULL) {
            return ensure(
                (wanted <= 2 || spec.slot == Slot::DST)
                    && !(self.row.format == Format::Global && self.row.operand(Slot::ADDR).is_some()),
                INVALID_OPERAND,
            );
        } else if operand.is_sizeless() {
            let wide_field = spec.slot.is_source()
                && (class.takes(Class::INLINE) || self.row.format.is_vector_alu() || self.row.format == Format::Sop1);
            return ensure(wide_field, "this value can only be read by an ALU source");
        }
        let mask_or_m0 = operand.is(Operand::M0) || operand.code() & !1 == Operand::EXEC.code();
        let excluded = match (self.row.format, spec.slot) {
            (Format::Smem, Slot::DST | Slot::DATA) => mask_or_m0,
            (Format::Global, Slot::BASE) => mask_or_m0 && self.row.operand(Slot::ADDR).is_some(),
            (_, Slot::DST) if matches!(self.op(), Op::V_READLANE_B32 | Op::V_READFIRSTLANE_B32) => {
                operand.is(Operand::M0)
            }
            (Format::Vop3, Slot::DST) => mask_or_m0 && !operand.is(Operand::M0),
            (Format::Scratch, Slot::BASE) => operand.code() == Operand::EXEC.code() + 1,
            _ => false,
        };
        ensure(!excluded, INVALID_OPERAND)?;
        ensure(sized, "the operand has the wrong number of registers")?;
        ensure(operand.index().is_multiple_of(wanted.next_power_of_two().min(4)), "invalid register alignment")
    }

    /// No modifier is set that the instruction lacks.
    fn check_modifiers(&self, target: &Target) -> Checked {
        let mut bare = Self { operands: self.operands, ..Self::from_row(target, self.row).in_form(self.form) };
        for modifier in [Modifier::HasOffset, Modifier::ShowLit, Modifier::HideOpSel] {
            bare.set(modifier, self.get(modifier));
        }
        self.modifiers(target).for_each(|modifier| bare.set(modifier, self.get(modifier)));
        require(bare.modifiers == self.modifiers, "the instruction does not have this modifier")?;
        let selects = self.form.is_long() && self.admits(target, Modifier::OpSel);

        let stray =
            self.operands.iter().any(|operand| operand.has(Operand::HIGH) && !selects && !operand.has(Operand::HALF));
        require(!stray, "the instruction cannot select the high half")
    }

    /// The part of [`Inst::check`] that looks at operands and modifiers together.
    #[inline]
    pub fn check_rules(&self, target: &Target) -> Result<(), Fault> {
        match self.row.format {
            Format::Vopd => self.unpair().map_or(Ok(()), |[x, y]| self.check_pair(&x, &y, target)),
            format if format.is_vector_alu() => self.check_vector_alu(target),
            Format::Sopk if target.generation >= Generation::Gfx11 && self.op().name().starts_with("s_waitcnt") => {
                require_of(Slot::SRC0, self[Slot::SRC0].is(Operand::NULL), "src0 must be null")
            }
            format if format.is_scalar_alu() => Ok(()),
            Format::Exp => require(
                symbolic::export_target(target, self.immediate as u32).is_some(),
                "exp target is not supported on this GPU",
            ),
            _ => self.check_memory(target),
        }
    }

    /// The offsets that a memory instruction can hold.
    pub fn offset_range(&self, target: &Target) -> std::ops::RangeInclusive<i64> {
        use Generation::*;
        let signed = |bits: u32| -(1 << (bits - 1))..=(1 << (bits - 1)) - 1;
        let unsigned = |bits: u32| 0..=(1 << bits) - 1;
        let buffer = self.row.operand(Slot::BASE).is_some_and(|base| base.ty.dwords == 4);
        match (self.row.format, target.generation) {
            (Format::Ds, _) => unsigned(16),
            (_, Gfx12) if buffer => unsigned(23),
            (_, Gfx12) => signed(24),
            (Format::Smem, Gfx6) => unsigned(8),
            (Format::Smem, Gfx7) => unsigned(32),
            (Format::Smem, generation) if buffer || generation == Gfx8 => unsigned(20),
            (Format::Smem, _) => signed(21),
            _ if buffer => unsigned(12),
            _ if !target.has(Feature::FlatOffsets) => 0..=0,
            (Format::Flat, Gfx10) => unsigned(11),
            (Format::Flat, _) => unsigned(12),
            (_, Gfx10) => signed(12),
            _ => signed(13),
        }
    }

    fn check_memory(&self, target: &Target) -> Checked {
        let (row, format) = (self.row, self.row.format);
        let long = format == Format::Smem && target.generation == Generation::Gfx7;
        let in_range = long || format == Format::Ldsdir || self.offset_range(target).contains(&self.immediate.into());
        require(in_range, "the offset is out of range")?;
        let mut data =
            [Slot::DST, Slot::DATA, Slot::DATA1].into_iter().map(|slot| self[slot]).filter(|o| o.is_vector());
        let first = data.next().is_some_and(Operand::is_agpr);
        require(data.all(|operand| operand.is_agpr() == first), "data and dst should be all VGPR or AGPR")?;
        if target.generation >= Generation::Gfx12 && format == Format::Smem {
            require(self.get(Modifier::Th) < 4, "invalid th value for SMEM instruction")?;
        }
        if row.has(Flags::ATOMIC) && row.feature == Feature::AtomicFadd && !target.has(Feature::AtomicFaddReturn) {
            require(!self.returns(), "instruction must not use glc")?;
        }
        match format {
            Format::Smem if !self[Slot::SOFFSET].is_off() && target.generation < Generation::Gfx9 => require(
                self.immediate == 0 && !self.is_set(Modifier::HasOffset),
                "an offset register and an immediate need gfx9",
            ),
            Format::Ds if target.has(Feature::AlignedVgprTuples) && row.has(Flags::GDS_ONLY) => {
                require_of(Slot::ADDR, self[Slot::ADDR].index().is_multiple_of(2), "vgpr must be even aligned")
            }
            Format::Scratch => match (self[Slot::ADDR].is_off(), self[Slot::BASE].is_off()) {
                (true, true) => {
                    require(target.has(Feature::ScratchWithoutAddress), "this GPU needs an address register")
                }
                (false, false) => {
                    require(target.has(Feature::ScratchWithBothAddresses), "this GPU takes only one address register")
                }
                _ => Ok(()),
            },
            Format::Mubuf | Format::Mtbuf => {
                let indexed = self.is_set(Modifier::Offen) || self.is_set(Modifier::Idxen);
                require(!(indexed && self.is_set(Modifier::Addr64)), "addr64 excludes offen and idxen")?;
                require(!(self.is_set(Modifier::Lds) && self.is_set(Modifier::Tfe)), "lds excludes tfe")
            }
            Format::Mimg | Format::Vsample => self.check_image(target),
            _ => Ok(()),
        }
    }

    fn check_image(&self, target: &Target) -> Checked {
        const MULTISAMPLED: u32 = 6;
        let (row, dmask, size) = (self.row, self.get(Modifier::Dmask), self[Slot::ADDR].dwords());
        let fits = if target.generation < Generation::Gfx10 {
            let sizes = self.unchecked_address_sizes();
            sizes.contains(&size)
                || size == 4 && *sizes.end() == 3
                || size == 8 && *sizes.end() >= 5
                || size == 16 && *sizes.end() > 12
        } else {
            let wanted = self.address_sizes(target).next().unwrap_or(0);
            let listed = self.more_address_count > 0 || target.generation >= Generation::Gfx12;
            match listed {
                true => size == wanted && usize::from(self.more_address_count) + 1 == self.listed_address_count(target),
                false => size == wanted || size == 8 && (5..8).contains(&wanted),
            }
        };
        require_of(Slot::ADDR, fits, "image address size does not match dim and a16")?;
        require_of(
            Slot::ADDR,
            self.addresses(target).all(|address| address.exists_on(target)),
            "register index is out of range",
        )?;
        if row.has(Flags::ATOMIC) {
            let swaps = row.op.name().ends_with("cmpswap");
            let data = self[Slot::DATA].dwords();
            require(
                matches!(dmask, 1 | 3 | 15) && if swaps { data > 1 } else { data < 4 },
                "invalid atomic image dmask",
            )?;
        }
        require(
            !row.has(Flags::GATHER) || dmask.count_ones() == 1,
            "invalid image_gather dmask: only one bit must be set",
        )?;
        require(
            row.op != Op::IMAGE_MSAA_LOAD || self.get(Modifier::Dim) >= MULTISAMPLED,
            "invalid dim; must be MSAA type",
        )
    }

    pub(crate) fn check_dpp(&self, target: &Target) -> Checked {
        let control = DppControl::decode(target, self.get(Modifier::DppControl));
        let (control, _) = control.ok_or(Fault { message: "invalid DPP control", slot: None })?;
        let wide = target.has(Feature::DppNewBroadcast) && self.row.operands().iter().any(|spec| spec.ty.dwords == 2);
        require(!wide || control.name == "row_newbcast", "DP ALU dpp only supports row_newbcast")
    }
}
