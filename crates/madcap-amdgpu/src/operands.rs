//! The registers that a finished instruction reads and writes, all files in one numbering.

use madcap_amd_isa::{Feature, Flags, Form, Format, Inst, Modifier, Op as I, Operand, Slot};

use crate::allocate::VCC;

const FIRST_VGPR: u16 = 256;
const FIRST_AGPR: u16 = 768;

/// It is empty for an operand that is not a register.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Run(u32);

impl Run {
    pub const VCC: Self = Self::new(VCC, VCC + 2);
    pub const M0: Self = Self::new(124, 125);
    pub const EXEC: Self = Self::new(126, 128);
    /// The scalar registers, and the vector ones.
    pub const FILES: [Self; 2] = [Self::new(0, VCC + 2), Self::new(FIRST_VGPR, FIRST_AGPR + 256)];
    /// Not a register, but what a load straight to LDS writes.
    pub const LDS: Self = Self::new(FIRST_AGPR + 256, FIRST_AGPR + 257);

    /// One word lets all the operands of an instruction be converted at once.
    const fn new(first: u16, end: u16) -> Self {
        Self((end as u32) << 16 | first as u32)
    }

    #[inline]
    fn first(self) -> i32 {
        self.0 as i32 & 0xFFFF
    }

    #[inline]
    fn end(self) -> i32 {
        self.0 as i32 >> 16
    }

    #[inline]
    pub fn of(operand: Operand) -> Self {
        let (code, len) = (i32::from(operand.code()), i32::from(operand.dwords()));
        let is_register = ((code < Self::EXEC.end()) | (code >= FIRST_VGPR.into()))
            & (code != Operand::NULL.code().into())
            & (len != 0);
        Self((((code + len) << 16 | code) & -i32::from(is_register)) as u32)
    }

    #[inline]
    pub fn overlaps(self, other: Self) -> bool {
        (self.first() < other.end()) & (other.first() < self.end())
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn is_vector(self) -> bool {
        self.first() >= FIRST_VGPR.into()
    }

    /// A bit for each scalar register.
    #[inline]
    pub fn scalars(self) -> u128 {
        if self.is_vector() || self.is_empty() { 0 } else { ((1 << (self.end() - self.first())) - 1) << self.first() }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Operands {
    pub writes: [Run; 2],
    /// By slot from the first source. The last is what is read without being a source.
    pub reads: [Run; 6],
}

impl Operands {
    #[inline]
    pub fn of(inst: &Inst) -> Self {
        let [mut result, mut second, a, b, mut c, d, e, f] = inst.operands.map(Run::of);
        let implicit = match inst.op() {
            _ if inst.form() == Form::Dual => {
                // Either half may accumulate.
                c = if c.is_empty() { result } else { c };
                if f.is_empty() { second } else { f }
            }
            I::V_PERMLANE16_SWAP_B32 | I::V_PERMLANE32_SWAP_B32 => (second = a, result).1,
            I::V_DIV_FMAS_F32 | I::V_DIV_FMAS_F64 => Run::VCC,
            _ if inst.row.has(Flags::ACCUMULATES)
                || inst.form().is_dpp()
                || inst.op() == I::V_WRITELANE_B32
                || keeps_part_of_result(inst) =>
            {
                result
            }
            I::DS_LOAD_U16_D16 | I::DS_LOAD_U16_D16_HI => result,
            _ => Run::default(),
        };
        if inst.row.format == Format::Mubuf && inst.row.has(Flags::ATOMIC) && inst.returns() {
            result = b;
        }
        Self { writes: [result, second], reads: [a, b, c, d, e, implicit] }
    }

    pub fn source(&self, slot: Slot) -> Run {
        self.reads[slot.index() - Slot::SRC0.index()]
    }

    #[inline]
    pub fn reads(&self, run: Run) -> bool {
        self.reads.iter().fold(false, |found, read| found | read.overlaps(run))
    }

    #[inline]
    pub fn writes(&self, run: Run) -> bool {
        self.writes.iter().any(|written| written.overlaps(run))
    }

    pub fn changes_lanes(&self, inst: &Inst) -> bool {
        self.writes(Run::EXEC) || inst.row.format == Format::Sop1 && inst.op().name().contains("saveexec")
    }

    pub fn scalar_reads(&self) -> u128 {
        self.reads.iter().fold(0, |set, run| set | run.scalars())
    }

    pub fn scalar_writes(&self) -> u128 {
        self.writes[0].scalars() | self.writes[1].scalars()
    }
}

pub fn is_vector_memory(format: Format) -> bool {
    format.is_flat() || format.is_buffer()
}

pub fn is_transcendental(inst: &Inst) -> bool {
    inst.row.format == Format::Vop1
        && inst.op() != I::V_MOV_B32
        && matches!(inst.op().name().get(2..5), Some("exp" | "log" | "rcp" | "rsq" | "sqr" | "sin" | "cos"))
}

/// SDWA and the narrowing conversions write only some bytes of a register.
pub fn keeps_part_of_result(inst: &Inst) -> bool {
    inst.form() == Form::Sdwa && inst.row.format != Format::Vopc && inst.get(Modifier::DstSel) < 6
        || inst.row.format == Format::Vop3
            && matches!(
                inst.row.feature,
                Feature::CvtFp8 | Feature::CvtScale | Feature::CvtStochastic | Feature::AshrPk
            )
}
