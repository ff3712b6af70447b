//! The operations that this back end adds to the shared IR.

use madcap_amd_isa::Op as I;
use madcap_ir::Op;

use crate::code::Inputs;

/// The meaning of an [`Op::Target`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Special {
    /// One of the values that the hardware or the caller provides.
    Input(Inputs),
    /// A dword of a function's arguments that arrives in a register.
    Argument(u32),
    /// The same for the SGPR with this number.
    ScalarArgument(u32),
    /// The stack memory with this function's arguments, of so many bytes.
    IncomingArea(u32),
    /// The stack memory for the arguments of the next call, of so many bytes.
    OutgoingArea(u32),
    /// The callee, so many dwords for SGPRs, and then those for VGPRs. Gives a vector of dwords.
    Call(u32),
    /// The dwords of the function's result. It comes just before a `ret`.
    Result,
    /// The high half of the flat addresses of an address space.
    Aperture(u32),
    /// The operand's value in the first active lane.
    FirstLane,
    /// Whether the first half of the operands has the same bits as the second.
    HalvesAgree,
    /// The first operand's value in the lane that the second names.
    ReadLane,
    /// `ds_bpermute`.
    Permute,
    /// A correctly rounded division of singles.
    Divide,
    /// Activates every lane, and is true in those that were active.
    EnterWholeWave,
    /// Gives its first operand, and goes back to the lanes of its second.
    LeaveWholeWave,
    /// A bit for each.
    ActiveLanes,
    /// The field of a hardware register that this operand of `s_getreg` names.
    ReadHardware(u32),
    WriteHardware(u32),
    /// From an offset and a descriptor.
    FatPointer,
    /// The descriptor of a fat pointer.
    Descriptor,
    /// One of [`INSTRUCTIONS`], on the same operands.
    Instruction(I),
}

/// The instructions that expansions use.
#[rustfmt::skip]
const INSTRUCTIONS: &[I] = &[
    I::V_RCP_F16, I::V_RCP_F32, I::V_RCP_IFLAG_F32, I::V_RSQ_F16, I::V_RSQ_F32, I::V_RSQ_F64, I::V_SQRT_F32,
    I::V_EXP_F32, I::V_LOG_F32,
    I::V_FRACT_F32, I::V_SIN_F32, I::V_COS_F32,
    I::V_LDEXP_F32, I::V_LDEXP_F64, I::V_FREXP_MANT_F32, I::V_FREXP_MANT_F64, I::V_FREXP_EXP_I32_F32, I::V_FREXP_EXP_I32_F64, I::V_DIV_FIXUP_F32,
];

impl Special {
    pub fn of(op: Op) -> Option<Self> {
        let Op::Target(code) = op else { return None };
        let payload = code >> 5;
        Some(match code & 31 {
            0 => Self::Input(Inputs::from_bits_retain(payload as u16)),
            1 => Self::Argument(payload),
            2 => Self::IncomingArea(payload),
            3 => Self::OutgoingArea(payload),
            4 => Self::Call(payload),
            5 => Self::Result,
            6 => Self::Aperture(payload),
            7 => Self::FirstLane,
            8 => Self::HalvesAgree,
            9 => Self::ScalarArgument(payload),
            10 => Self::ReadLane,
            11 => Self::Permute,
            12 => Self::ActiveLanes,
            13 => Self::ReadHardware(payload),
            14 => Self::WriteHardware(payload),
            15 => Self::FatPointer,
            16 => Self::Descriptor,
            17 => Self::Divide,
            18 => Self::EnterWholeWave,
            19 => Self::LeaveWholeWave,
            _ => Self::Instruction(*INSTRUCTIONS.get(payload as usize)?),
        })
    }
}

impl From<Special> for Op {
    fn from(special: Special) -> Self {
        let (kind, payload) = match special {
            Special::Input(input) => (0, input.bits().into()),
            Special::Argument(index) => (1, index),
            Special::IncomingArea(bytes) => (2, bytes),
            Special::OutgoingArea(bytes) => (3, bytes),
            Special::Call(scalars) => (4, scalars),
            Special::Result => (5, 0),
            Special::Aperture(space) => (6, space),
            Special::FirstLane => (7, 0),
            Special::HalvesAgree => (8, 0),
            Special::ScalarArgument(number) => (9, number),
            Special::ReadLane => (10, 0),
            Special::Permute => (11, 0),
            Special::ActiveLanes => (12, 0),
            Special::ReadHardware(field) => (13, field),
            Special::WriteHardware(field) => (14, field),
            Special::FatPointer => (15, 0),
            Special::Descriptor => (16, 0),
            Special::Divide => (17, 0),
            Special::EnterWholeWave => (18, 0),
            Special::LeaveWholeWave => (19, 0),
            Special::Instruction(op) => (20, INSTRUCTIONS.iter().take_while(|&&listed| listed != op).count() as u32),
        };
        Self::Target(kind | payload << 5)
    }
}

/// For listings.
pub fn target_op_name(code: u32) -> String {
    Special::of(Op::Target(code)).map(|special| format!("{special:?}")).unwrap_or_default()
}

/// Whether the lanes of a wave get the same result from an operation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lanes {
    Agree,
    Differ,
    /// They agree if they agree on the operands.
    Follow,
}
