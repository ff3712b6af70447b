//! What the tables say about one instruction.

use std::ops::BitOr;

use crate::table::Name;
use crate::{Feature, Op, Slot};

/// How an operation is written and encoded on some generations.
#[derive(Debug, PartialEq, Eq)]
pub struct Row {
    pub op: Op,
    /// The shortest format that can hold the instruction.
    pub format: Format,
    pub opcode: u16,
    pub flags: Flags,
    pub feature: Feature,
    pub(crate) generations: u16,
    pub(crate) name: Name,
    pub(crate) operands: (u16, u8),
}

impl Row {
    /// Whether the row has any of `flags`.
    #[inline]
    pub fn has(&self, flags: Flags) -> bool {
        self.flags.0 & flags.0 != 0
    }

    #[inline]
    pub fn operand(&self, slot: Slot) -> Option<&'static OperandSpec> {
        self.operands().iter().find(|spec| spec.slot == slot)
    }

    /// How many sources take part in `op_sel` and its kin.
    pub fn source_count(&self) -> usize {
        self.operands().iter().filter(|spec| spec.slot.is_source() && spec.role == Role::Value).count()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Format {
    Sop1,
    Sop2,
    Sopc,
    Sopk,
    Sopp,
    Smem,
    Vop1,
    Vop2,
    Vopc,
    Vintrp,
    Vop3,
    Vop3interp,
    Vop3p,
    /// Matrix multiplies of CDNA.
    Mai,
    MaiScale,
    Vinterp,
    Vopd,
    Ldsdir,
    Exp,
    Ds,
    Flat,
    Global,
    Scratch,
    Mubuf,
    Mtbuf,
    Mimg,
    Vsample,
    // Dwords that extend another format. No row has these.
    Sdwa,
    Sdwac,
    Dpp,
    E64Dpp,
    Dpp8,
}

impl Format {
    pub(crate) const COUNT: usize = Self::Dpp8 as usize + 1;

    #[inline]
    pub fn is_scalar_alu(self) -> bool {
        self <= Self::Sopp
    }

    #[inline]
    pub fn is_vector_alu(self) -> bool {
        (Self::Vop1..=Self::Vopd).contains(&self)
    }

    /// Whether this is a vector format of one dword, the `_e32` form.
    #[inline]
    pub fn is_short(self) -> bool {
        (Self::Vop1..=Self::Vintrp).contains(&self)
    }

    #[inline]
    pub fn is_flat(self) -> bool {
        matches!(self, Self::Flat | Self::Global | Self::Scratch)
    }

    #[inline]
    pub fn is_buffer(self) -> bool {
        matches!(self, Self::Mubuf | Self::Mtbuf)
    }

    #[inline]
    pub fn is_image(self) -> bool {
        matches!(self, Self::Mimg | Self::Vsample)
    }
}

/// The attributes of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flags(pub(crate) u64);

macro_rules! flags {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum FlagBit { $($name,)* }

        impl Flags {
            $($(#[$doc])* pub const $name: Self = Self(1 << FlagBit::$name as u8);)*
        }
    };
}

flags! {
    /// A short instruction that also has a VOP3 form.
    E64,
    SDWA,
    /// Has the DPP forms of all its encodings, where the GPU has them.
    DPP,
    /// Has DPP forms of its short encoding only.
    DPP32,
    /// No form has a suffix.
    BARE,
    /// A VOP3 instruction that answers to `_e32`.
    AS_E32,
    /// Its 16-bit operands must be written as halves.
    HALVES_ONLY,
    /// Its SDWA form selects a part of the source only.
SDWA_SOURCE_ONLY,
/// An inline float fills both halves of a packed source.
SPLATS,
/// LLVM makes a literal of an inline float that is written as its bits.
BITS_ARE_LITERAL,
/// `scc` is accepted and not encoded.
IGNORES_SCC,
CLAMP,
    OMOD,
    OP_SEL,
    OP_SEL_HI,
    NEG_LO0,
    NEG_LO1,
    NEG_LO2,
    NEG_HI0,
    NEG_HI1,
    NEG_HI2,
    BYTE_SEL,
    BITOP3,
    HIGH,
    INDEX_KEY2,
    INDEX_KEY4,
    CBSZ,
    ABID,
    BLGP,
    /// `neg:[..]` in the place of `blgp`.
    NEG64,
    /// Sources are f32, or halves where `op_sel_hi` says so.
    MIX,
    WMMA,
    /// Reads its destination.
    ACCUMULATES,
    /// The twin of an instruction with its sources the other way round.
    REVERSED,
    READS_VCC,
    READS_M0,
    /// Returns the old value when `glc`, or the first bit of `th`, is set.
    ATOMIC,
    TWO_OFFSETS,
    GDS_ONLY,
    LDS_ONLY,
    /// May load into LDS.
    LDS,
    D16,
    /// Gives four texels of one component.
    GATHER,
    RAY,
}

impl Flags {
    pub(crate) const fn union(list: &[Self]) -> Self {
        match list {
            [] => Self(0),
            [first, rest @ ..] => Self(first.0 | Self::union(rest).0),
        }
    }

    pub const NEG_LO: Self = Self(7 * Self::NEG_LO0.0);
    pub const NEG_HI: Self = Self(7 * Self::NEG_HI0.0);
}

impl BitOr for Flags {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OperandSpec {
    pub slot: Slot,
    pub role: Role,
    pub ty: Type,
    pub class: Class,
    pub modifiers: SourceModifiers,
}

/// What an operand is for. Those from `Attr` on are held in [`Inst::immediate`](crate::Inst::immediate).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Value,
    /// A bit for each lane.
    Mask,
    /// Always a literal, as in `v_madmk_f32`.
    Constant,
    /// `m0` or an inline constant.
    Barrier,
    Export,
    /// `p10`, `p20` or `p0`, as an [`Operand::number`](crate::Operand::number).
    Param,
    /// A small [`Operand::number`](crate::Operand::number).
    Count,
    /// The attribute in bits 0 to 5, and its channel above.
    Attr,
    Target,
    /// Dwords from the end of the instruction.
    Label,
    Offset,
    Simm,
    Uimm,
    Hex,
    Number,
    ExitCode,
    Hwreg,
    Sendmsg,
    Waitcnt,
    Depctr,
    Delay,
    GprIdx,
    Version,
}

/// The kinds of value that an operand takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Class(u8);

impl Class {
    pub const VGPR: Self = Self(1);
    pub const AGPR: Self = Self(2);
    /// SGPRs and the named scalar registers.
    pub const SCALAR: Self = Self(4);
    pub const INLINE: Self = Self(8);
    pub const LITERAL: Self = Self(16);
    /// Only `vcc`, which is not encoded.
    pub const VCC: Self = Self(32);

    pub(crate) const fn from_letters(mut letters: &[u8]) -> Self {
        let mut bits = 0;
        while let [letter, rest @ ..] = letters {
            bits |= match letter {
                b'v' => Self::VGPR.0,
                b'a' => Self::AGPR.0,
                b's' => Self::SCALAR.0,
                b'i' => Self::INLINE.0,
                _ => Self::LITERAL.0,
            };
            letters = rest;
        }
        Self(bits)
    }

    /// Whether any of `kinds` is taken.
    #[inline]
    pub fn takes(self, kinds: Self) -> bool {
        self.0 & kinds.0 != 0
    }

    #[inline]
    pub fn without(self, kinds: Self) -> Self {
        Self(self.0 & !kinds.0)
    }
}

impl BitOr for Class {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceModifiers {
    None,
    /// `neg` and `abs`.
    Float,
    Sext,
}

/// Integers are `B`s: whether they are signed is a matter of the operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    B16,
    F16,
    Bf16,
    B32,
    F32,
    B64,
    F64,
}

impl Element {
    #[inline]
    pub const fn bits(self) -> u32 {
        match self {
            Self::B16 | Self::F16 | Self::Bf16 => 16,
            Self::B32 | Self::F32 => 32,
            Self::B64 | Self::F64 => 64,
        }
    }

    pub fn is_float(self) -> bool {
        !matches!(self, Self::B16 | Self::B32 | Self::B64)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub element: Element,
    pub count: u8,
    pub dwords: u8,
}

impl Type {
    pub const fn new(element: Element, count: u8) -> Self {
        Self { element, count, dwords: (element.bits() * count as u32).div_ceil(32) as u8 }
    }

    /// Whether a value fills half a register.
    #[inline]
    pub fn is_half(self) -> bool {
        self.count == 1 && self.element.bits() == 16
    }
}
