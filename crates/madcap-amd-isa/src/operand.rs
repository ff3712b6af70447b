//! Operands, numbered the same on every GPU.

use crate::{Feature, Generation, Target};

/// The place of an operand in an [`Inst`](crate::Inst), by what it is for rather than by where it is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot(u8);

impl Slot {
    pub const DST: Self = Self(0);
    /// A carry out.
    pub const DST1: Self = Self(1);
    /// ALU sources are numbered in the order of the text, constants and carries included.
    pub const SRC0: Self = Self(2);
    pub const SRC1: Self = Self(3);
    pub const SRC2: Self = Self(4);
    pub const SRC3: Self = Self(5);
    pub const SRC4: Self = Self(6);
    pub const SRC5: Self = Self(7);
    /// The vector address of a memory access.
    pub const ADDR: Self = Self::SRC0;
    /// What is stored. Buffer, image and scalar atomics return the old value here too.
    pub const DATA: Self = Self::SRC1;
    pub const DATA1: Self = Self::SRC2;
    /// The scalar address or resource descriptor.
    pub const BASE: Self = Self::SRC3;
    pub const SOFFSET: Self = Self::SRC4;
    pub const SAMPLER: Self = Self::SRC5;
    /// Not a register: the value is [`Inst::immediate`](crate::Inst::immediate).
    pub const IMMEDIATE: Self = Self(8);
    pub const COUNT: usize = 8;

    #[inline]
    pub const fn source(number: usize) -> Self {
        Self(2 + number as u8)
    }

    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    #[inline]
    pub fn is_source(self) -> bool {
        (Self::SRC0..=Self::SRC5).contains(&self)
    }
}

/// A register range or constant, with its source modifiers.
///
/// The low nine bits are gfx10's operand code, with spare codes given to registers that it lacks.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Operand(pub(crate) u32);

/// An [`Operand`] to match on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Off,
    Vgpr(u8),
    Agpr(u8),
    /// An SGPR, or one of the registers numbered with them: 106 is `vcc_lo`, 108 `ttmp0`, 124 `m0`, 125 `null` and 126
    /// `exec_lo`, on every GPU.
    Scalar(u8),
    /// Another named register or source, to compare with [`Operand::FLAT_SCRATCH`] and the like.
    Special(u8),
    /// An inline constant or the literal. [`Inst::constant`](crate::Inst::constant) gives its bits.
    Constant,
}

const CODE: u32 = 0x3ff;
const VECTOR: u32 = 0x100;
const DWORDS_SHIFT: u32 = 16;
const DWORDS: u32 = 0x3f << DWORDS_SHIFT;

/// The named registers: code, the name of one dword, and the name of two from there on.
const NAMED: [(u8, &str, &str); 22] = [
    (106, "vcc_lo", "vcc"),
    (107, "vcc_hi", ""),
    (124, "m0", ""),
    (125, "null", "null"),
    (126, "exec_lo", "exec"),
    (127, "exec_hi", ""),
    (210, "flat_scratch_lo", "flat_scratch"),
    (211, "flat_scratch_hi", ""),
    (212, "xnack_mask_lo", "xnack_mask"),
    (213, "xnack_mask_hi", ""),
    (214, "tba_lo", "tba"),
    (215, "tba_hi", ""),
    (216, "tma_lo", "tma"),
    (217, "tma_hi", ""),
    (235, "src_shared_base", "src_shared_base"),
    (236, "src_shared_limit", "src_shared_limit"),
    (237, "src_private_base", "src_private_base"),
    (238, "src_private_limit", "src_private_limit"),
    (239, "src_pops_exiting_wave_id", "src_pops_exiting_wave_id"),
    (251, "src_vccz", "src_vccz"),
    (252, "src_execz", "src_execz"),
    (253, "src_scc", "src_scc"),
];

impl Operand {
    /// Selects the high half of the register: `op_sel`, or `.h`.
    pub const HIGH: u32 = 1 << 10;
    /// `neg`, and `neg_lo` in packed instructions.
    pub const NEG: u32 = 1 << 11;
    pub const ABS: u32 = 1 << 12;
    pub const SEXT: u32 = 1 << 13;
    /// The VGPR is written as a half, `v0.l` or `v0.h`. This changes only the text.
    pub const HALF: u32 = 1 << 14;
    pub(crate) const FLAGS: u32 = 0x1f << 10;
    pub(crate) const ACC: u32 = 1 << 9;
    const ABSENT: u32 = 1 << 15;
    /// Flags that exist only on the way to and from an encoding.
    pub(crate) const SCALAR: u32 = 1 << 22;
    pub(crate) const ON: u32 = 1 << 23;

    /// No operand: `off`, and every slot that the instruction does not use.
    pub const OFF: Self = Self(Self::ABSENT);
    /// These are one dword. [`Operand::sized`] makes the pair.
    pub const VCC: Self = Self::from_code(106);
    pub const M0: Self = Self::from_code(124);
    pub const NULL: Self = Self::from_code(125);
    pub const EXEC: Self = Self::from_code(126);
    pub const FLAT_SCRATCH: Self = Self::from_code(210);
    pub const XNACK_MASK: Self = Self::from_code(212);
    pub const SHARED_BASE: Self = Self::from_code(235);
    pub const SHARED_LIMIT: Self = Self::from_code(236);
    pub const PRIVATE_BASE: Self = Self::from_code(237);
    pub const PRIVATE_LIMIT: Self = Self::from_code(238);
    pub const VCCZ: Self = Self::from_code(251);
    pub const EXECZ: Self = Self::from_code(252);
    pub const SCC: Self = Self::from_code(253);
    pub const LDS_DIRECT: Self = Self::from_code(254);
    /// The value is [`Inst::literal`](crate::Inst::literal).
    pub const LITERAL: Self = Self::from_code(255);

    #[inline]
    pub const fn from_code(code: u16) -> Self {
        Self(code as u32 | 1 << DWORDS_SHIFT)
    }

    #[inline]
    pub const fn sgpr(number: u8) -> Self {
        Self::from_code(number as u16)
    }

    #[inline]
    pub const fn vgpr(number: u8) -> Self {
        Self::from_code(0x100 | number as u16)
    }

    #[inline]
    pub const fn agpr(number: u8) -> Self {
        Self::from_code(0x300 | number as u16)
    }

    pub const fn ttmp(number: u8) -> Self {
        Self::from_code(108 + number as u16)
    }

    /// A plain number in an operand's field.
    pub const fn number(value: u8) -> Self {
        Self::from_code(value as u16)
    }

    /// The register called `name`, other than a numbered one.
    pub fn named(name: &[u8]) -> Option<Self> {
        match name {
            b"vcc_lo" => return Some(Self::VCC),
            b"vcc" => return Some(Self::VCC.sized(2)),
            b"exec_lo" => return Some(Self::EXEC),
            b"exec" => return Some(Self::EXEC.sized(2)),
            b"null" => return Some(Self::NULL),
            [b'e' | b'f' | b'l' | b'm' | b'p' | b's' | b't' | b'v' | b'x', ..] => {}
            _ => return None,
        }
        if name.strip_prefix(b"src_").unwrap_or(name) == b"lds_direct" {
            return Some(Self::LDS_DIRECT);
        }
        NAMED.iter().find_map(|&(code, one, two)| {
            let operand = Self::from_code(code.into());
            let short = one.strip_prefix("src_").unwrap_or(one);
            let is = |text: &str| !text.is_empty() && text.as_bytes() == name;
            if is(one) || is(short) { Some(operand) } else { is(two).then_some(operand.sized(2)) }
        })
    }

    pub(crate) fn name(self) -> Option<&'static str> {
        if self.is(Self::LDS_DIRECT) {
            return Some("src_lds_direct");
        }
        let (_, one, two) = NAMED.iter().find(|(code, ..)| u16::from(*code) == self.code())?;
        Some(if self.dwords() == 1 || two.is_empty() { one } else { two })
    }

    /// The register that is so many further on in the same file.
    #[inline]
    pub const fn advanced(self, registers: u16) -> Self {
        Self(self.0 + registers as u32)
    }

    /// The range of `dwords` registers that starts here.
    #[inline]
    pub const fn sized(self, dwords: u8) -> Self {
        Self(self.0 & !DWORDS | (dwords as u32 & 0x3f) << DWORDS_SHIFT)
    }

    #[inline]
    pub const fn with(self, flags: u32) -> Self {
        Self(self.0 | flags & Self::FLAGS)
    }

    #[inline]
    pub const fn without(self, flags: u32) -> Self {
        Self(self.0 & !(flags & Self::FLAGS))
    }

    /// Whether any of `flags` is set.
    #[inline]
    pub const fn has(self, flags: u32) -> bool {
        self.0 & flags != 0
    }

    #[inline]
    pub const fn flags(self) -> u32 {
        self.0 & Self::FLAGS
    }

    /// Below 256 for scalars and constants, from 256 for VGPRs and from 768 for AGPRs.
    #[inline]
    pub const fn code(self) -> u16 {
        (self.0 & CODE) as u16
    }

    /// The number of the first register in its file.
    #[inline]
    pub const fn index(self) -> u8 {
        self.0 as u8
    }

    /// 0 for `off`, and 1 for constants.
    #[inline]
    pub const fn dwords(self) -> u8 {
        ((self.0 & DWORDS) >> DWORDS_SHIFT) as u8
    }

    /// Whether both start at the same register, whatever their sizes and modifiers.
    #[inline]
    pub const fn is(self, other: Self) -> bool {
        (self.0 ^ other.0) & (CODE | Self::ABSENT) == 0
    }

    #[inline]
    pub const fn is_off(self) -> bool {
        self.has(Self::ABSENT)
    }

    /// Whether this is a VGPR or an AGPR.
    #[inline]
    pub const fn is_vector(self) -> bool {
        self.has(VECTOR)
    }

    #[inline]
    pub const fn is_agpr(self) -> bool {
        self.has(Self::ACC)
    }

    #[inline]
    pub const fn is_inline(self) -> bool {
        matches!(self.code(), 128..=208 | 240..=248)
    }

    #[inline]
    pub const fn is_constant(self) -> bool {
        self.is_inline() || self.is(Self::LITERAL)
    }

    /// Whether this is a named value that fits an operand of any size, as a constant does.
    #[inline]
    pub const fn is_sizeless(self) -> bool {
        matches!(self.code(), 125 | 235..=239 | 251..=253)
    }

    #[inline]
    pub const fn value(self) -> Value {
        match self.code() {
            _ if self.is_off() => Value::Off,
            0..=127 => Value::Scalar(self.index()),
            256..=511 => Value::Vgpr(self.index()),
            768.. => Value::Agpr(self.index()),
            _ if self.is_constant() => Value::Constant,
            _ => Value::Special(self.index()),
        }
    }

    /// Whether the GPU has all of these registers.
    #[inline]
    pub fn exists_on(self, target: &Target) -> bool {
        let end = u16::from(self.index()) + u16::from(self.dwords());
        match self.code() {
            256..=511 => end <= 256,
            0..=105 => end <= target.sgpr_count(),
            106 | 107 => end <= 108,
            124 => end <= 125,
            126 | 127 => end <= 128,
            210..=217 if self.dwords() > 2 => false,
            128..=208 | 240..=247 | 253 | 255 => true,
            108..=123 => end <= if target.has(Feature::TrapBaseRegisters) { 120 } else { 124 },
            125 => target.has(Feature::NullRegister),
            210 | 211 => target.has(Feature::FlatScratchRegister),
            212 | 213 => target.has(Feature::XnackSupport) && target.generation < Generation::Gfx10,
            214..=217 => target.has(Feature::TrapBaseRegisters),
            235..=238 => target.has(Feature::ApertureRegisters),
            239 => target.generation.within(Generation::Gfx9, Generation::Gfx10),
            248 => target.has(Feature::Inv2Pi),
            251 | 252 => target.has(Feature::ZeroFlagSources),
            254 => target.has(Feature::LdsDirect),
            768.. => end <= 256 && target.has(Feature::Matrix),
            _ => false,
        }
    }

    /// The operand with the code that this GPU gives it.
    #[inline]
    pub(crate) fn to_hardware(self, target: &Target) -> u32 {
        let code = match self.code() {
            code @ 108..=119 if target.has(Feature::TrapBaseRegisters) => code + 4,
            code @ (124 | 125) if target.generation >= Generation::Gfx11 => code ^ 1,
            code @ (210 | 211) if target.generation == Generation::Gfx7 => code - 106,
            code @ 210..=213 => code - 108,
            code @ 214..=217 => code - 106,
            _ => return self.0,
        };
        self.0 & !CODE | u32::from(code)
    }

    pub(crate) fn from_hardware(code: u8, target: &Target) -> Self {
        Self::from_code(u16::from(match code {
            104 | 105 if target.generation <= Generation::Gfx7 => code + 106,
            102..=105 if target.sgpr_count() == 102 => code + 108,
            108..=111 if target.has(Feature::TrapBaseRegisters) => code + 106,
            112..=123 if target.has(Feature::TrapBaseRegisters) => code - 4,
            124 | 125 if target.generation >= Generation::Gfx11 => code ^ 1,
            // Reserved, and not to be taken for the registers that borrow these codes.
            210..=217 => 209,
            _ => code,
        }))
    }
}

impl std::fmt::Debug for Operand {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}#{}x{}+{:05b}", self.value(), self.code(), self.dwords(), self.flags() >> 10)
    }
}
