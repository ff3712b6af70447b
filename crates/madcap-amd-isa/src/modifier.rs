//! Modifiers: how they are held, how they are written, and which instructions have them.

use crate::{Feature, Flags, Form, Format, Generation, Inst, Op, Operand, Slot, Target};

/// How a modifier is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// Its name alone.
    Flag,
    /// `name:12`, left out when 0.
    Decimal,
    /// `name:12`, always printed.
    Always,
    /// `name:0xc`, left out when 0.
    Hex,
    /// `name:[0,1,1]`.
    Bits,
    /// A syntax of its own.
    Special,
}

macro_rules! modifiers {
    ($($(#[$doc:meta])* $name:ident $text:literal $syntax:ident $width:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Modifier {
            $($(#[$doc])* $name,)*
        }

        const WIDTHS: &[u8] = &[$($width,)*];

        impl Modifier {
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            /// The name on most GPUs.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$name => $text,)*
                }
            }

            pub fn named(name: &[u8]) -> Option<Self> {
                $(if !$text.is_empty() && name == $text.as_bytes() {
                    return Some(Self::$name);
                })*
                None
            }

            pub fn syntax(self) -> Syntax {
                match self {
                    $(Self::$name => Syntax::$syntax,)*
                }
            }
        }
    };
}

// Those of width 0 are views of the operands or of the immediate.
modifiers! {
    Clamp "clamp" Flag 1,
    /// 1 doubles the result, 2 quadruples it and 3 halves it.
    Omod "omod" Special 2,
    /// [`Operand::HIGH`] of each source, and in bit 3 of the result.
    OpSel "op_sel" Bits 0,
    OpSelHi "op_sel_hi" Bits 3,
    /// [`Operand::NEG`] of each source.
    NegLo "neg_lo" Bits 0,
    NegHi "neg_hi" Bits 3,
    ByteSel "byte_sel" Decimal 2,
    Bitop3 "bitop3" Special 8,
    High "high" Flag 1,
    IndexKey "index_key" Decimal 2,
    Cbsz "cbsz" Decimal 3,
    Abid "abid" Decimal 4,
    Blgp "blgp" Decimal 3,
    /// `blgp`, where it negates the sources.
    Neg "neg" Bits 0,
    /// Bytes 0 to 3, words 0 and 1, then the dword.
    DstSel "dst_sel" Special 3,
    /// Pad, sign-extend or preserve.
    DstUnused "dst_unused" Special 2,
    Src0Sel "src0_sel" Special 3,
    Src1Sel "src1_sel" Special 3,
    /// The hardware's `dpp_ctrl`.
    DppControl "quad_perm" Special 0,
    /// Three bits for each of eight lanes.
    Dpp8 "dpp8" Special 0,
    RowMask "row_mask" Special 4,
    BankMask "bank_mask" Special 4,
    BoundCtrl "bound_ctrl" Decimal 1,
    Fi "fi" Decimal 1,
    WaitExp "wait_exp" Always 3,
    WaitVdst "wait_vdst" Always 4,
    WaitVaVdst "wait_va_vdst" Always 4,
    WaitVmVsrc "wait_vm_vsrc" Always 1,
    Offset "offset" Special 0,
    Offset0 "offset0" Decimal 0,
    Offset1 "offset1" Decimal 0,
    /// A scalar load with an offset register has an immediate too, even if that is 0.
    HasOffset "" Special 1,
    /// `sc0` on CDNA 3.
    Glc "glc" Flag 1,
    /// `nt` on CDNA 3.
    Slc "slc" Flag 1,
    Dlc "dlc" Flag 1,
    /// `sc1` on CDNA 3.
    Scc "scc" Flag 1,
    Th "th" Special 3,
    Scope "scope" Special 2,
    Offen "offen" Flag 1,
    Idxen "idxen" Flag 1,
    Addr64 "addr64" Flag 1,
    Lds "lds" Flag 1,
    Gds "gds" Flag 1,
    Tfe "tfe" Flag 1,
    Format "format" Special 7,
    Dmask "dmask" Hex 4,
    Dim "dim" Special 3,
    Unorm "unorm" Flag 1,
    R128 "r128" Flag 1,
    A16 "a16" Flag 1,
    Lwe "lwe" Flag 1,
    Da "da" Flag 1,
    D16 "d16" Flag 1,
    Done "done" Flag 1,
    Compr "compr" Flag 1,
    Vm "vm" Flag 1,
    RowEn "row_en" Flag 1,
    /// These change only the text: the literal is written `lit(..)`, and halves speak for themselves.
    ShowLit "" Special 1,
    HideOpSel "" Special 1,
    /// Prints `op_sel` as encoded, as LLVM's disassembler does, without the result's half for an implied third source.
    RawOpSel "" Special 1,
    /// These follow from the operands, and exist only on the way to and from an encoding.
    Enable "" Special 4,
    Nsa "" Special 2,
}

/// The first bit of each modifier in `Inst::modifiers`. None crosses a dword.
const POSITIONS: [u8; WIDTHS.len()] = {
    let (mut positions, mut used, mut index) = ([0; WIDTHS.len()], [0; 4], 0);
    while index < WIDTHS.len() {
        let mut word = 0;
        while used[word] + WIDTHS[index] > 32 || used[word] == 32 {
            word += 1;
        }
        positions[index] = 32 * word as u8 + used[word];
        used[word] += WIDTHS[index];
        index += 1;
    }
    positions
};

const OP_SEL_SLOTS: [Slot; 4] = [Slot::SRC0, Slot::SRC1, Slot::SRC2, Slot::DST];

impl Modifier {
    /// The first bit and the width.
    #[inline]
    pub(crate) const fn place(self) -> (u8, u8) {
        (POSITIONS[self as usize], WIDTHS[self as usize])
    }

    /// The largest value that its field holds.
    pub fn maximum(self) -> u32 {
        match self {
            Self::Offset0 | Self::Offset1 => 255,
            _ => (1 << self.place().1) - 1,
        }
    }

    pub fn is_cache_policy(self) -> bool {
        matches!(self, Self::Glc | Self::Slc | Self::Dlc | Self::Scc | Self::Th | Self::Scope)
    }
}

impl Inst {
    #[inline(always)]
    pub fn get(&self, modifier: Modifier) -> u32 {
        let gather =
            |slots: &[Slot], flag| slots.iter().rev().fold(0, |bits, &s| bits << 1 | u32::from(self[s].has(flag)));
        let stored = |modifier: Modifier| {
            let (at, width) = modifier.place();
            self.modifiers[usize::from(at / 32)] >> (at % 32) & ((1 << width) - 1)
        };
        match modifier {
            Modifier::OpSel => gather(&OP_SEL_SLOTS, Operand::HIGH),
            Modifier::NegLo => gather(&OP_SEL_SLOTS[..3], Operand::NEG),
            Modifier::Neg => stored(Modifier::Blgp),
            Modifier::Offset | Modifier::DppControl | Modifier::Dpp8 => self.immediate as u32,
            Modifier::Offset0 => self.immediate as u32 & 0xff,
            Modifier::Offset1 => self.immediate as u32 >> 8 & 0xff,
            _ => stored(modifier),
        }
    }

    #[inline(always)]
    pub fn is_set(&self, modifier: Modifier) -> bool {
        self.get(modifier) != 0
    }

    /// Sets a modifier to the low bits of `value`. `OpSel` and `NegLo` mark operands, so set those first.
    #[inline(always)]
    pub fn set(&mut self, modifier: Modifier, value: u32) {
        let mut scatter = |slots: &[Slot], flag| {
            for (bit, &slot) in slots.iter().enumerate() {
                self[slot] = self[slot].without(flag).with(flag * (value >> bit & 1));
            }
        };
        match modifier {
            Modifier::OpSel => scatter(&OP_SEL_SLOTS, Operand::HIGH),
            Modifier::NegLo => scatter(&OP_SEL_SLOTS[..3], Operand::NEG),
            Modifier::Offset | Modifier::DppControl | Modifier::Dpp8 => self.immediate = value as i32,
            Modifier::Offset0 => self.immediate = self.immediate & 0xff00 | value as i32 & 0xff,
            Modifier::Offset1 => self.immediate = self.immediate & 0xff | (value as i32 & 0xff) << 8,
            _ => {
                let (at, width) = if modifier == Modifier::Neg { Modifier::Blgp } else { modifier }.place();
                let (word, mask) = (&mut self.modifiers[usize::from(at / 32)], ((1 << width) - 1) << (at % 32));
                *word = *word & !mask | value << (at % 32) & mask;
            }
        }
    }

    /// The modifiers that this instruction can have, in the order of the text.
    #[inline]
    pub fn modifiers<'a>(&'a self, target: &'a Target) -> impl Iterator<Item = Modifier> + 'a {
        self.modifier_order().iter().copied().filter(|&modifier| self.admits(target, modifier))
    }

    /// Every modifier that the format has on some GPU.
    #[inline]
    pub fn modifier_order(&self) -> &'static [Modifier] {
        use Modifier::*;
        const LONG: &[Modifier] = &[
            High, Bitop3, IndexKey, OpSel, OpSelHi, NegLo, NegHi, ByteSel, Clamp, Omod, // DPP follows.
            DppControl, RowMask, BankMask, BoundCtrl, Dpp8, Fi,
        ];
        const WITHOUT_DPP: usize = 10;
        match (self.form, self.row.format) {
            (_, crate::Format::Mai | crate::Format::MaiScale) => &[OpSel, OpSelHi, Cbsz, Abid, Blgp, Neg],
            (_, crate::Format::Vinterp) => &[Clamp, OpSel, WaitExp],
            (Form::E64, _) if self.row.swaps_lanes() => &[BoundCtrl, Fi],
            (Form::E64, _) => &LONG[..WITHOUT_DPP],
            (Form::E64Dpp | Form::E64Dpp8, _) => LONG,
            (Form::Dpp | Form::Dpp8, _) => &LONG[WITHOUT_DPP..],
            (Form::Sdwa, _) => &[Clamp, Omod, DstSel, DstUnused, Src0Sel, Src1Sel],
            (_, crate::Format::Smem) => &[Offset, Glc, Dlc, Th, Scope],
            (_, crate::Format::Ds) => &[Offset, Offset0, Offset1, Gds],
            (_, crate::Format::Ldsdir) => &[WaitVdst, WaitVaVdst, WaitVmVsrc],
            (_, crate::Format::Exp) => &[Done, Compr, Vm, RowEn],
            (_, format) if format.is_flat() => &[Offset, Glc, Slc, Dlc, Scc, Th, Scope, Lds],
            (_, crate::Format::Mubuf) if self.row.has(Flags::LDS_ONLY) => &[Offset, Lds, Glc, Slc, Scc],
            (_, format) if format.is_buffer() => {
                &[Format, Idxen, Offen, Addr64, Offset, Glc, Slc, Dlc, Scc, Th, Scope, Lds, Tfe]
            }
            (_, format) if format.is_image() => {
                &[Dmask, Dim, Unorm, Glc, Slc, Dlc, Scc, Th, Scope, R128, A16, Tfe, Lwe, Da, D16]
            }
            _ => &[],
        }
    }

    /// Whether the instruction has one of its format's modifiers on this GPU.
    #[inline]
    pub fn admits(&self, target: &Target, modifier: Modifier) -> bool {
        if self.form == Form::Plain { self.memory_admits(target, modifier) } else { self.alu_admits(target, modifier) }
    }

    #[inline]
    fn alu_admits(&self, target: &Target, modifier: Modifier) -> bool {
        let (row, sdwa) = (self.row, self.form == Form::Sdwa);
        let compare = row.format == Format::Vopc;
        match modifier {
            Modifier::Clamp if sdwa => !(row.operands().is_empty() || compare && target.has(Feature::SdwaScalar)),
            Modifier::Omod if sdwa => {
                target.has(Feature::SdwaScalar) && row.operand(Slot::DST).is_some_and(|dst| dst.ty.element.is_float())
            }
            Modifier::Clamp => row.has(Flags::CLAMP),
            Modifier::Omod => row.has(Flags::OMOD),
            Modifier::OpSel => {
                row.has(Flags::OP_SEL) && target.has(Feature::OpSel)
                    || target.has(Feature::RealTrue16) && self.is_true16(target) && row.op != Op::V_CNDMASK_B16
            }
            Modifier::OpSelHi => row.has(Flags::OP_SEL_HI),
            Modifier::NegLo => row.has(Flags::NEG_LO),
            Modifier::NegHi => row.has(Flags::NEG_HI),
            Modifier::ByteSel => row.has(Flags::BYTE_SEL),
            Modifier::Bitop3 => row.has(Flags::BITOP3),
            Modifier::High => row.has(Flags::HIGH),
            Modifier::IndexKey => row.has(Flags::INDEX_KEY2 | Flags::INDEX_KEY4),
            Modifier::Cbsz => row.has(Flags::CBSZ),
            Modifier::Abid => row.has(Flags::ABID),
            Modifier::Blgp => row.has(Flags::BLGP),
            Modifier::Neg => row.has(Flags::NEG64),
            Modifier::DstSel | Modifier::DstUnused => {
                !compare && !row.has(Flags::SDWA_SOURCE_ONLY) && !row.operands().is_empty()
            }
            Modifier::Src0Sel => !row.operands().is_empty(),
            Modifier::Src1Sel => row.format != Format::Vop1,
            Modifier::Dpp8 => matches!(self.form, Form::Dpp8 | Form::E64Dpp8),
            Modifier::DppControl | Modifier::RowMask | Modifier::BankMask | Modifier::BoundCtrl => {
                !matches!(self.form, Form::Dpp8 | Form::E64Dpp8)
            }
            Modifier::Fi => target.has(Feature::Dpp8) || self.form == Form::E64,
            _ => true,
        }
    }

    /// Whether the 16-bit operands are written as halves: there are some, and none is a whole VGPR.
    pub fn is_true16(&self, target: &Target) -> bool {
        let mut halves = self.row.operands().iter().filter(|spec| self.addresses_halves(target, spec)).peekable();
        let whole = |operand: Operand| operand.is_vector() && !operand.has(Operand::HALF);
        halves.peek().is_some() && halves.all(|spec| spec.class.takes(crate::Class::VGPR) && !whole(self[spec.slot]))
    }

    #[inline]
    fn memory_admits(&self, target: &Target, modifier: Modifier) -> bool {
        use Generation::*;
        let (row, format, generation) = (self.row, self.row.format, target.generation);
        let accesses = || row.operand(Slot::BASE).is_some() || format.is_flat();
        let cached = || match format {
            Format::Smem => {
                generation >= Gfx8
                    && row.operands().len() == 3
                    && row.operands()[0].role == crate::Role::Value
                    && row.operands()[2].slot == Slot::SOFFSET
            }
            Format::Mubuf => accesses() || generation == Gfx94 && matches!(row.op, Op::BUFFER_INV | Op::BUFFER_WBL2),
            _ => !row.has(Flags::RAY),
        };
        match modifier {
            Modifier::Offset => match format {
                Format::Smem => row.operand(Slot::SOFFSET).is_some() && row.operand(Slot::IMMEDIATE).is_none(),
                Format::Ds => !row.has(Flags::TWO_OFFSETS) && row.op != Op::DS_NOP,
                _ => !row.operands().is_empty(),
            },
            Modifier::Offset0 | Modifier::Offset1 => row.has(Flags::TWO_OFFSETS),
            Modifier::Gds => {
                (target.has(Feature::Gds) || row.has(Flags::GDS_ONLY))
                    && !row.has(Flags::LDS_ONLY)
                    && row.op != Op::DS_NOP
            }
            Modifier::Glc | Modifier::Slc => generation < Gfx12 && cached(),
            Modifier::Dlc => generation.within(Gfx10, Gfx11) && cached(),
            Modifier::Scc => generation.within(Gfx90a, Gfx94) && cached(),
            Modifier::Th | Modifier::Scope => generation >= Gfx12 && cached(),
            Modifier::Offen | Modifier::Idxen => accesses(),
            Modifier::Addr64 => generation <= Gfx7 && accesses(),
            Modifier::Format => format == Format::Mtbuf,
            Modifier::Lds => {
                let wide = matches!(row.op, Op::BUFFER_LOAD_B96 | Op::BUFFER_LOAD_B128);
                row.has(Flags::LDS) && generation <= Gfx10 && (!wide || target.has(Feature::WideLdsLoad))
                    || format == Format::Mubuf && row.has(Flags::LDS_ONLY)
            }
            Modifier::A16 => {
                target.has(Feature::ImageA16)
                    && !matches!(row.op, Op::IMAGE_BVH_DUAL_INTERSECT_RAY | Op::IMAGE_BVH8_INTERSECT_RAY)
            }
            _ if row.has(Flags::RAY) => false,
            Modifier::Tfe if format.is_image() => generation != Gfx90a,
            Modifier::Tfe => {
                format == Format::Mubuf && !target.has(Feature::UnifiedAccumulators) && row.operand(Slot::DST).is_some()
            }
            Modifier::Dim => generation >= Gfx10,
            Modifier::Da => generation < Gfx10,
            Modifier::Unorm | Modifier::Lwe => generation < Gfx12 || format == Format::Vsample,
            Modifier::R128 => target.has(Feature::ImageR128),
            Modifier::D16 => row.has(Flags::D16) && target.has(Feature::ImageD16),
            Modifier::WaitVdst => generation == Gfx11,
            Modifier::WaitVaVdst | Modifier::WaitVmVsrc => generation >= Gfx12,
            Modifier::Compr | Modifier::Vm => generation <= Gfx10,
            Modifier::RowEn => generation >= Gfx11,
            _ => true,
        }
    }

    /// What the modifier is called in this instruction.
    pub fn modifier_name(&self, target: &Target, modifier: Modifier) -> &'static str {
        let scoped = target.generation == Generation::Gfx94 && self.row.format != Format::Smem;
        match modifier {
            Modifier::Glc if scoped => "sc0",
            Modifier::Slc if scoped => "nt",
            Modifier::Scc if scoped => "sc1",
            _ => modifier.name(),
        }
    }

    /// Which bit of the value each entry of a `name:[..]` list stands for. Bit 4 is for an entry that means nothing.
    pub fn list_bits(&self, modifier: Modifier) -> &'static [u8] {
        let packed = matches!(self.row.format, Format::Vop3p | Format::Mai | Format::MaiScale);
        let op = self.op();
        match self.row.source_count() {
            _ if modifier != Modifier::OpSel || packed => {
                let three = self.row.source_count() > 2 || self.row.has(Flags::WMMA);
                if three { &[0, 1, 2] } else { &[0, 1] }
            }
            _ if op.name().starts_with("v_permlane") => &[0, 1],
            _ if self.row.format == Format::Vop3interp => &[0, 4, 1, 3],
            _ if self.selects_result_byte() => &[0, 1, 2, 3],
            2 if self.row.format == Format::Vopc && (self.form.is_dpp() || self.row.operand(Slot::DST).is_none()) => {
                &[0, 1]
            }
            2 if self.row.format == Format::Vopc => &[0, 1, 4],
            2 if self.row.has(Flags::ACCUMULATES) => &[0, 1, 2, 3],
            1 => &[0, 3],
            2 => &[0, 1, 3],
            _ => &[0, 1, 2, 3],
        }
    }

    /// Whether `op_sel` has an entry for a third source that is not there, as part of a byte's number.
    fn selects_result_byte(&self) -> bool {
        let name = self.op().name();
        matches!(self.op(), Op::V_CVT_SR_FP8_F32 | Op::V_CVT_SR_BF8_F32) || name.starts_with("v_cvt_scalef32_pk_fp4_")
    }
}

impl crate::Row {
    pub(crate) fn swaps_lanes(&self) -> bool {
        matches!(self.op, Op::V_PERMLANE16_SWAP_B32 | Op::V_PERMLANE32_SWAP_B32)
    }
}
