//! The `llvm.amdgcn.*` intrinsics, and the few generic ones that the shared IR has no operation for.

use madcap_amd_isa::{Op as I, Target};
use madcap_ir::{Flags, Signature, Type};

use crate::code::Inputs;
use crate::ops::Lanes;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intrinsic {
    Input(Inputs),
    WaveSize,
    WaveId,
    Frexp,
    /// Whether a flat pointer is in this address space.
    IsIn(u32),
    /// One vector instruction on the same operands.
    Alu(I),
    /// The same, where each lane's number is an operand too.
    CountLanes(I),
    Ballot,
    /// A comparison whose last operand is LLVM's number for the condition, as a mask.
    Compare,
    ReadRegister,
    ReadFirstLane,
    ReadLane,
    WriteLane,
    /// With the value for lanes that are not written as its first operand, or without.
    Dpp {
        has_old: bool,
    },
    PermuteRow(I),
    /// An LDS instruction that moves data between lanes and touches no memory.
    Exchange(I),
    /// MFMA and WMMA.
    Matrix(I),
    /// Widens the 8-bit floats in the part of a dword that a constant picks. A part has so many bits.
    Unpack(I, u32),
    /// Rounds two floats to 8 bits each, into the half of a dword that a constant picks.
    Pack(I),
    /// An LDS load that transposes a tile on its way to the lanes.
    Transpose(I),
    LdsSize,
    /// A scalar instruction that reads a hardware register or a clock.
    ReadState(I),
    MakeDescriptor,
    BufferLoad,
    BufferStore,
    /// With the end of its mnemonic.
    BufferAtomic(&'static str),
    /// A scalar instruction whose immediate is the first operand, if there is one.
    Control(I),
    Barrier,
    SendMessage,
    SetRegister,
    /// With its number for the trap handler.
    Trap(i32),
    /// Keeps the scheduler from moving anything across it.
    Fence,
    Hint,
}

/// What each takes and gives: `i` an integer, `f` a float, `p` a pointer, `k` a constant integer, `*` anything.
type Shape = &'static str;

/// Those that have one meaning, whatever their types.
#[rustfmt::skip]
const PLAIN: &[(&str, Intrinsic, Shape)] = { use Intrinsic::*; &[
    ("cubeid",           Alu(I::V_CUBEID_F32),           "fff:f"),
    ("cubema",           Alu(I::V_CUBEMA_F32),           "fff:f"),
    ("cubesc",           Alu(I::V_CUBESC_F32),           "fff:f"),
    ("cubetc",           Alu(I::V_CUBETC_F32),           "fff:f"),
    ("cvt.pk.i16",       Alu(I::V_CVT_PK_I16_I32),       "ii:*"),
    ("cvt.pk.u16",       Alu(I::V_CVT_PK_U16_U32),       "ii:*"),
    ("cvt.pknorm.i16",   Alu(I::V_CVT_PK_NORM_I16_F32),  "ff:*"),
    ("cvt.pknorm.u16",   Alu(I::V_CVT_PK_NORM_U16_F32),  "ff:*"),
    ("cvt.pk.u8.f32",    Alu(I::V_CVT_PK_U8_F32),        "fii:i"),
    ("cvt.f32.fp8",      Unpack(I::V_CVT_F32_FP8, 8),    "ik:f"),
    ("cvt.f32.bf8",      Unpack(I::V_CVT_F32_BF8, 8),    "ik:f"),
    ("cvt.pk.f32.fp8",   Unpack(I::V_CVT_PK_F32_FP8, 16), "ik:f"),
    ("cvt.pk.f32.bf8",   Unpack(I::V_CVT_PK_F32_BF8, 16), "ik:f"),
    ("cvt.pk.fp8.f32",   Pack(I::V_CVT_PK_FP8_F32),      "ffik:i"),
    ("cvt.pk.bf8.f32",   Pack(I::V_CVT_PK_BF8_F32),      "ffik:i"),
    ("ds.read.tr4.b64",  Transpose(I::DS_READ_B64_TR_B4), "p:*"),
    ("ds.read.tr6.b96",  Transpose(I::DS_READ_B96_TR_B6), "p:*"),
    ("ds.read.tr8.b64",  Transpose(I::DS_READ_B64_TR_B8), "p:*"),
    ("ds.read.tr16.b64", Transpose(I::DS_READ_B64_TR_B16), "p:*"),
    ("groupstaticsize",  LdsSize,                        ":i"),
    ("msad.u8",          Alu(I::V_MSAD_U8),              "iii:i"),
    ("mulhi.i24",        Alu(I::V_MUL_HI_I32_I24),       "ii:i"),
    ("mulhi.u24",        Alu(I::V_MUL_HI_U32_U24),       "ii:i"),
    ("rcp.legacy",       Alu(I::V_RCP_LEGACY_F32),       "f:f"),
    ("s.getreg",         ReadState(I::S_GETREG_B32),     "k:i"),
    ("s.memtime",        ReadState(I::S_MEMTIME),        ":i"),
    ("s.memrealtime",    ReadState(I::S_MEMREALTIME),    ":i"),
    ("sad.hi.u8",        Alu(I::V_SAD_HI_U8),            "iii:i"),
    ("sad.u16",          Alu(I::V_SAD_U16),              "iii:i"),
    ("sdot2",            Alu(I::V_DOT2_I32_I16),         "**ik:i"),
    ("udot2",            Alu(I::V_DOT2_U32_U16),         "**ik:i"),
    ("sdot8",            Alu(I::V_DOT8_I32_I4),          "iiik:i"),
    ("udot8",            Alu(I::V_DOT8_U32_U4),          "iiik:i"),
] };

impl Intrinsic {
    /// Nothing if there is no such intrinsic on this GPU, or it has other types.
    pub fn named(name: &str, signature: &Signature, target: &Target) -> Option<(Self, Shape)> {
        use Intrinsic::*;
        let is_type = |part: &&str| {
            let digits = part.strip_prefix("bf").or_else(|| part.strip_prefix(['i', 'f', 'p', 'v']));
            digits.is_some_and(|digits| digits.starts_with(|c: char| c.is_ascii_digit()))
        };
        let name = name.strip_prefix("llvm.")?;
        let name = name.strip_prefix("amdgcn.").unwrap_or(name);
        if name.starts_with("mfma.") || name.starts_with("wmma.") {
            return matrix(name, target).map(|op| (Matrix(op), ""));
        }
        let stem = name.split('.').take_while(|part| !is_type(part)).collect::<Vec<_>>().join(".");
        let operand = signature.params.first().map_or(Type::VOID, |param| param.ty);
        let by_width =
            |ops: [I; 3]| [Type::F16, Type::F32, Type::F64].iter().position(|&ty| ty == operand).map(|at| Alu(ops[at]));
        let single = |op: I| (operand == Type::F32).then_some(Alu(op));
        let halves = |ops: [I; 2]| [Type::F16, Type::F32].iter().position(|&ty| ty == operand).map(|at| Alu(ops[at]));
        let plain = PLAIN.iter().find(|(plain, ..)| *plain == name || *plain == stem);
        let found = match stem.as_str() {
            _ if let Some(&(_, intrinsic, shape)) = plain => (intrinsic, shape),
            "workitem.id.x" => (Input(Inputs::ITEM_X), ":i"),
            "workitem.id.y" => (Input(Inputs::ITEM_Y), ":i"),
            "workitem.id.z" => (Input(Inputs::ITEM_Z), ":i"),
            "workgroup.id.x" => (Input(Inputs::GROUP_X), ":i"),
            "workgroup.id.y" => (Input(Inputs::GROUP_Y), ":i"),
            "workgroup.id.z" => (Input(Inputs::GROUP_Z), ":i"),
            "dispatch.ptr" => (Input(Inputs::DISPATCH_POINTER), ":p"),
            "queue.ptr" => (Input(Inputs::QUEUE_POINTER), ":p"),
            "kernarg.segment.ptr" => (Input(Inputs::KERNARG_POINTER), ":p"),
            "implicitarg.ptr" => (Input(Inputs::HIDDEN_ARGUMENTS), ":p"),
            "dispatch.id" => (Input(Inputs::DISPATCH_ID), ":i"),
            "wavefrontsize" => (WaveSize, ":i"),
            "wave.id" if target.has(madcap_amd_isa::Feature::ArchitectedSgprs) => (WaveId, ":i"),
            "frexp" if matches!(operand, Type::F32 | Type::F64) => (Frexp, "f:*"),
            "is.shared" => (IsIn(crate::space::LDS), "p:i"),
            "is.private" => (IsIn(crate::space::PRIVATE), "p:i"),

            "rcp" => (by_width([I::V_RCP_F16, I::V_RCP_F32, I::V_RCP_F64])?, "f:f"),
            "rsq" => (by_width([I::V_RSQ_F16, I::V_RSQ_F32, I::V_RSQ_F64])?, "f:f"),
            "sqrt" => (by_width([I::V_SQRT_F16, I::V_SQRT_F32, I::V_SQRT_F64])?, "f:f"),
            "fract" => (by_width([I::V_FRACT_F16, I::V_FRACT_F32, I::V_FRACT_F64])?, "f:f"),
            "frexp.mant" => (by_width([I::V_FREXP_MANT_F16, I::V_FREXP_MANT_F32, I::V_FREXP_MANT_F64])?, "f:f"),
            "frexp.exp" => (by_width([I::V_FREXP_EXP_I16_F16, I::V_FREXP_EXP_I32_F32, I::V_FREXP_EXP_I32_F64])?, "f:i"),
            "class" => (by_width([I::V_CMP_CLASS_F16, I::V_CMP_CLASS_F32, I::V_CMP_CLASS_F64])?, "fi:i"),
            "div.fixup" => (by_width([I::V_DIV_FIXUP_F16, I::V_DIV_FIXUP_F32, I::V_DIV_FIXUP_F64])?, "fff:f"),
            "trig.preop" if operand == Type::F64 => (Alu(I::V_TRIG_PREOP_F64), "fi:f"),
            "exp2" => (halves([I::V_EXP_F16, I::V_EXP_F32])?, "f:f"),
            "log" => (halves([I::V_LOG_F16, I::V_LOG_F32])?, "f:f"),
            "sin" => (halves([I::V_SIN_F16, I::V_SIN_F32])?, "f:f"),
            "cos" => (halves([I::V_COS_F16, I::V_COS_F32])?, "f:f"),
            "fmed3" => (single(I::V_MED3_F32)?, "fff:f"),
            "fmul.legacy" => (single(I::V_MUL_DX9_ZERO_F32)?, "ff:f"),
            "fma.legacy" => (single(I::V_FMA_DX9_ZERO_F32)?, "fff:f"),
            "cvt.pkrtz" => (single(I::V_CVT_PK_RTZ_F16_F32)?, "ff:f"),
            "fdot2" if signature.result.ty == Type::BF16 => (Alu(I::V_DOT2_BF16_BF16), "fff:f"),
            "fdot2" if signature.result.ty == Type::F16 => (Alu(I::V_DOT2_F16_F16), "fff:f"),
            "fdot2" if operand == Type::BF16.vector(2) => (Alu(I::V_DOT2_F32_BF16), "fffk:f"),
            "fdot2" => (Alu(I::V_DOT2_F32_F16), "fffk:f"),
            "sdot4" => (Alu(I::V_DOT4_I32_I8), "iiik:i"),
            "udot4" => (Alu(I::V_DOT4_U32_U8), "iiik:i"),
            "perm" => (Alu(I::V_PERM_B32), "iii:i"),
            "alignbyte" => (Alu(I::V_ALIGNBYTE_B32), "iii:i"),
            "lerp" => (Alu(I::V_LERP_U8), "iii:i"),
            "sad.u8" => (Alu(I::V_SAD_U8), "iii:i"),
            "ubfe" if operand == Type::I32 => (Alu(I::V_BFE_U32), "iii:i"),
            "sbfe" if operand == Type::I32 => (Alu(I::V_BFE_I32), "iii:i"),
            "mul.u24" if signature.result.ty == Type::I32 => (Alu(I::V_MUL_U32_U24), "ii:i"),
            "mul.i24" if signature.result.ty == Type::I32 => (Alu(I::V_MUL_I32_I24), "ii:i"),
            "mbcnt.lo" => (CountLanes(I::V_MBCNT_LO_U32_B32), "ii:i"),
            "mbcnt.hi" => (CountLanes(I::V_MBCNT_HI_U32_B32), "ii:i"),

            "ballot" if operand == Type::I1 => (Ballot, "i:i"),
            "icmp" | "fcmp" => (Compare, "**k:i"),
            "read_register" => (ReadRegister, "*:i"),
            "readfirstlane" => (ReadFirstLane, "*:*"),
            "readlane" => (ReadLane, "*i:*"),
            "writelane" => (WriteLane, "*i*:*"),
            "update.dpp" if target.has(madcap_amd_isa::Feature::Dpp) => (Dpp { has_old: true }, "**kkkk:*"),
            "mov.dpp" if target.has(madcap_amd_isa::Feature::Dpp) => (Dpp { has_old: false }, "*kkkk:*"),
            "permlane16" => (PermuteRow(I::V_PERMLANE16_B32), "**iikk:*"),
            "permlanex16" => (PermuteRow(I::V_PERMLANEX16_B32), "**iikk:*"),
            "ds.bpermute" => (Exchange(I::DS_BPERMUTE_B32), "ii:i"),
            "ds.permute" => (Exchange(I::DS_PERMUTE_B32), "ii:i"),
            "ds.swizzle" => (Exchange(I::DS_SWIZZLE_B32), "ik:i"),

            "make.buffer.rsrc" if signature.result.ty == Type::pointer(crate::space::DESCRIPTOR) => {
                (MakeDescriptor, "piii:p")
            }
            "raw.ptr.buffer.load" | "raw.buffer.load" => (BufferLoad, "*iik:*"),
            "raw.ptr.buffer.store" | "raw.buffer.store" => (BufferStore, "**iik:"),
            "struct.ptr.buffer.load" | "struct.buffer.load" => (BufferLoad, "*iiik:*"),
            "struct.ptr.buffer.store" | "struct.buffer.store" => (BufferStore, "**iiik:"),
            "s.barrier" => (Barrier, ":"),
            "s.barrier.signal" => (Control(I::S_BARRIER_SIGNAL), "k:"),
            "s.barrier.wait" => (Control(I::S_BARRIER_WAIT), "k:"),
            "s.sleep" => (Control(I::S_SLEEP), "k:"),
            "s.setprio" => (Control(I::S_SETPRIO), "k:"),
            "s.nop" => (Control(I::S_NOP), "k:"),
            "s.waitcnt" => (Control(I::S_WAITCNT), "k:"),
            "s.wait.dscnt" => (Control(I::S_WAIT_DSCNT), "k:"),
            "s.wait.loadcnt" => (Control(I::S_WAIT_LOADCNT), "k:"),
            "s.sendmsg" => (SendMessage, "ki:"),
            "s.setreg" => (SetRegister, "ki:"),
            "trap" => (Trap(2), ":"),
            "debugtrap" => (Trap(3), ":"),
            "wave.barrier" => (Fence, ":"),
            "sched.barrier" => (Fence, "k:"),
            "sched.group.barrier" => (Hint, "kkk:"),
            "iglp.opt" => (Hint, "k:"),
            _ => (
                BufferAtomic(buffer_atomic(&stem, operand)?),
                if stem.starts_with("struct.") { "**iiik:*" } else { "**iik:*" },
            ),
        };
        let (params, result) = found.1.split_once(':')?;
        let suits = |(letter, ty): (u8, Type)| match letter {
            b'i' | b'k' => ty.is_small_int(),
            b'f' => ty.is_float(),
            b'p' => ty.is_pointer() && !ty.is_vector(),
            _ => ty != Type::VOID,
        };
        let is_supported = match found.0 {
            Alu(op)
            | CountLanes(op)
            | PermuteRow(op)
            | Exchange(op)
            | Control(op)
            | Unpack(op, _)
            | Pack(op)
            | Transpose(op)
            | ReadState(op) => target.supports(op),
            _ => true,
        };
        let is_well_typed = params.len() == signature.params.len()
            && params.bytes().zip(signature.params.iter().map(|param| param.ty)).all(suits)
            && result
                .bytes()
                .next()
                .map_or(signature.result.ty == Type::VOID, |letter| suits((letter, signature.result.ty)));
        (is_supported && is_well_typed).then_some(found)
    }

    pub fn effects(self) -> Flags {
        use Intrinsic::*;
        match self {
            Input(_) | WaveSize | WaveId | Frexp | IsIn(_) | Alu(_) | CountLanes(_) | MakeDescriptor | Unpack(..)
            | Pack(_) | LdsSize | Hint => Flags::empty(),
            Ballot
            | Compare
            | ReadRegister
            | ReadFirstLane
            | ReadLane
            | WriteLane
            | Dpp { .. }
            | PermuteRow(_)
            | Exchange(_)
            | Matrix(_) => Flags::CONVERGENT,
            BufferLoad => Flags::READS,
            Transpose(_) => Flags::READS | Flags::CONVERGENT,
            _ => Flags::EFFECTS,
        }
    }

    pub fn lanes(self) -> Lanes {
        use Intrinsic::*;
        match self {
            Ballot | Compare | ReadRegister | ReadFirstLane | ReadLane => Lanes::Agree,
            CountLanes(_)
            | WriteLane
            | Dpp { .. }
            | PermuteRow(_)
            | Exchange(_)
            | Matrix(_)
            | Transpose(_)
            | BufferLoad
            | BufferAtomic(_) => Lanes::Differ,
            _ => Lanes::Follow,
        }
    }
}

/// A matrix instruction is named as its intrinsic is, less the types that tell overloads apart.
fn matrix(name: &str, target: &Target) -> Option<I> {
    let parts = name.split('.').take_while(|part| !part.starts_with('v'));
    let mnemonic = parts.fold("v".to_owned(), |mnemonic, part| mnemonic + "_" + part);
    target.row_named(mnemonic.as_bytes()).map(|row| row.op)
}

fn buffer_atomic(stem: &str, ty: Type) -> Option<&'static str> {
    let operation = stem
        .split_once(".buffer.atomic.")
        .filter(|(kind, _)| matches!(*kind, "raw" | "raw.ptr" | "struct" | "struct.ptr"))?
        .1;
    let narrow_and_wide = match operation {
        "fadd" if ty == Type::F16.vector(2) => return Some("pk_add_f16"),
        "fadd" if ty == Type::BF16.vector(2) => return Some("pk_add_bf16"),
        "fadd" => ["add_f32", "add_f64"],
        "swap" => ["swap_b32", "swap_b64"],
        "add" => ["add_u32", "add_u64"],
        "sub" => ["sub_u32", "sub_u64"],
        "smin" => ["min_i32", "min_i64"],
        "smax" => ["max_i32", "max_i64"],
        "umin" => ["min_u32", "min_u64"],
        "umax" => ["max_u32", "max_u64"],
        "inc" => ["inc_u32", "inc_u64"],
        "dec" => ["dec_u32", "dec_u64"],
        "and" => ["and_b32", "and_b64"],
        "or" => ["or_b32", "or_b64"],
        "xor" => ["xor_b32", "xor_b64"],
        _ => return None,
    };
    [32, 64].iter().position(|&width| !ty.is_vector() && ty.width() == width).map(|index| narrow_and_wide[index])
}
