//! The `llvm.amdgcn.*` intrinsics, and the few generic ones that the shared IR has no operation for.

mod buffer;
mod table;

use madcap_amd_isa::{Feature, Op as I, Target};
use madcap_ir::{Flags, Op, Signature, Type};

pub use self::buffer::{Action, Buffer, Conversion};
pub use self::table::{Kind, Recipe};
use crate::code::Inputs;
use crate::ops::Lanes;
use crate::space;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intrinsic {
    Instruction(Recipe),
    Buffer(Buffer),
    /// It becomes other operations before any pass sees it.
    Expanded(Expansion),
    WaveId,
    LdsSize,
    Ballot,
    InverseBallot,
    /// A comparison whose last operand is LLVM's number for the condition, as a mask.
    Compare,
    ReadRegister,
    WriteRegister,
    ReadFirstLane,
    ReadLane,
    WriteLane,
    /// With the value for lanes that are not written as its first operand, or without.
    Dpp {
        has_old: bool,
    },
    Dpp8,
    WholeWave,
    SetInactive,
    /// Widens the 8-bit floats in the part of a dword that a constant picks. A part has so many bits.
    Unpack(I, u32),
    /// Rounds two floats to 8 bits each, into the half of a dword that a constant picks.
    Pack(I),
    /// A signed dot product, where the GPU has one for either sign.
    SignedDot(I),
    DivideScale,
    DivideUnscale,
    MakeDescriptor,
    ScalarBufferLoad,
    LoadToLds,
    SaveStack,
    RestoreStack,
    Clock {
        is_steady: bool,
    },
    Barrier,
    /// With its number for the trap handler.
    Trap(i32),
    EndWave,
    /// Keeps the scheduler from moving anything across it.
    Fence,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expansion {
    Input(Inputs),
    WaveSize,
    /// Whether a flat pointer is in this address space.
    IsIn(u32),
    /// An operation of the shared IR on the same operands.
    Same(Op),
    /// The whole product of two 24-bit numbers, which this extends.
    Multiply24(Op),
    ClampedRsq,
    /// Over the active lanes.
    Reduce(Op),
    Shuffle,
    /// Whether the exception flags come with the mode.
    GetMode {
        with_flags: bool,
    },
    SetMode {
        with_flags: bool,
    },
    GetRounding,
    /// Has no effect that a program can rely on, and no defined result.
    Nothing,
}

/// What each takes and gives: `i` an integer, `f` a float, `p` a pointer, `k` a constant integer, `*` anything.
type Shape = &'static str;

/// Whether `name` is `stem` with nothing after it but types.
fn is_overload(name: &str, stem: &str) -> bool {
    name.strip_prefix(stem).is_some_and(|rest| {
        rest.is_empty() || rest.strip_prefix('.').is_some_and(|types| types.split('.').all(is_type))
    })
}

fn is_type(part: &str) -> bool {
    let digits = part.strip_prefix("bf").or_else(|| part.strip_prefix(['i', 'f', 'p', 'v']));
    digits.is_some_and(|digits| digits.starts_with(|c: char| c.is_ascii_digit()))
        || part.starts_with("s_")
        || part.starts_with("sl_")
}

impl Intrinsic {
    /// Nothing if there is no such intrinsic on this GPU, or it has other types.
    pub fn named(name: &str, signature: &Signature, target: &Target) -> Option<(Self, Shape)> {
        let name = name.strip_prefix("llvm.")?;
        let name = name.strip_prefix("amdgcn.").unwrap_or(name);
        let stem = name.split('.').take_while(|part| !is_type(part)).collect::<Vec<_>>().join(".");
        let Some((intrinsic, shape)) = Self::with_own_code(name, &stem, signature, target) else {
            let buffer = Buffer::named(&stem, signature).map(Self::Buffer);
            return buffer.or_else(|| Recipe::named(name, signature, target).map(Self::Instruction)).zip(Some(""));
        };
        let (params, result) = shape.split_once(':')?;
        let suits = |(letter, ty): (u8, Type)| match letter {
            b'i' | b'k' => ty.is_small_int(),
            b'f' => ty.is_float() && !ty.is_vector(),
            b'p' => ty.is_address(),
            _ => ty != Type::VOID,
        };
        let is_well_typed = params.len() == signature.params.len()
            && params.bytes().zip(signature.params.iter().map(|param| param.ty)).all(suits)
            && result
                .bytes()
                .next()
                .map_or(signature.result.ty == Type::VOID, |letter| suits((letter, signature.result.ty)));
        is_well_typed.then_some((intrinsic, shape))
    }

    fn with_own_code(name: &str, stem: &str, signature: &Signature, target: &Target) -> Option<(Self, Shape)> {
        use Intrinsic::*;
        let needs = |op: I| target.supports(op).then_some(op);
        let operand = signature.params.first().map_or(Type::VOID, |param| param.ty);
        let is_divisible = matches!(operand, Type::F32 | Type::F64);
        Some(match (stem, name) {
            (_, "cvt.f32.fp8") => (Unpack(needs(I::V_CVT_F32_FP8)?, 8), "ik:f"),
            (_, "cvt.f32.bf8") => (Unpack(needs(I::V_CVT_F32_BF8)?, 8), "ik:f"),
            (_, "cvt.pk.f32.fp8") => (Unpack(needs(I::V_CVT_PK_F32_FP8)?, 16), "ik:*"),
            (_, "cvt.pk.f32.bf8") => (Unpack(needs(I::V_CVT_PK_F32_BF8)?, 16), "ik:*"),
            (_, "cvt.pk.fp8.f32") => (Pack(needs(I::V_CVT_PK_FP8_F32)?), "ffik:i"),
            (_, "cvt.pk.bf8.f32") => (Pack(needs(I::V_CVT_PK_BF8_F32)?), "ffik:i"),
            ("sdot4", _) => (SignedDot(needs(I::V_DOT4_I32_IU8)?), "iiik:i"),
            ("sdot8", _) => (SignedDot(needs(I::V_DOT8_I32_IU4)?), "iiik:i"),
            ("div.scale", _) if is_divisible => (DivideScale, "ffk:*"),
            ("div.fmas", _) if is_divisible => (DivideUnscale, "fffi:f"),
            ("wave.id", _) if target.has(Feature::ArchitectedSgprs) => (WaveId, ":i"),
            ("groupstaticsize", _) => (LdsSize, ":i"),

            ("ballot", _) if operand == Type::I1 => (Ballot, "i:i"),
            ("inverse.ballot", _) => (InverseBallot, "i:i"),
            ("icmp" | "fcmp", _) => (Compare, "**k:i"),
            ("read_register" | "read_volatile_register", _) => (ReadRegister, "*:i"),
            ("write_register", _) => (WriteRegister, "*i:"),
            ("readfirstlane", _) => (ReadFirstLane, "*:*"),
            ("readlane", _) => (ReadLane, "*i:*"),
            ("writelane", _) => (WriteLane, "*i*:*"),
            ("update.dpp", _) if target.has(Feature::Dpp) => (Dpp { has_old: true }, "**kkkk:*"),
            ("mov.dpp", _) if target.has(Feature::Dpp) => (Dpp { has_old: false }, "*kkkk:*"),
            ("mov.dpp8", _) if target.has(Feature::Dpp8) => (Dpp8, "*k:*"),

            ("strict.wwm" | "wwm", _) if operand == signature.result.ty => (WholeWave, "*:*"),
            ("set.inactive", _) if signature.params.iter().all(|param| param.ty == signature.result.ty) => {
                (SetInactive, "**:*")
            }

            ("make.buffer.rsrc", _) => (MakeDescriptor, "piii:p"),
            ("s.buffer.load", _) => (ScalarBufferLoad, "*ik:*"),
            ("global.load.lds" | "load.to.lds", _) => (LoadToLds, "ppkkk:"),
            ("stacksave", _) => (SaveStack, ":p"),
            ("stackrestore", _) => (RestoreStack, "p:"),
            ("readcyclecounter", _) => (Clock { is_steady: false }, ":i"),
            ("readsteadycounter", _) => (Clock { is_steady: true }, ":i"),
            ("s.barrier", _) => (Barrier, ":"),
            ("trap", _) => (Trap(2), ":"),
            ("ubsantrap", _) => (Trap(2), "i:"),
            ("debugtrap", _) => (Trap(3), ":"),
            ("endpgm", _) => (EndWave, ":"),
            ("wave.barrier", _) => (Fence, ":"),
            ("sched.barrier", _) => (Fence, "k:"),
            _ => {
                return Expansion::named(stem, signature, target)
                    .map(|(expansion, shape)| (Expanded(expansion), shape));
            }
        })
    }

    pub fn effects(self) -> Flags {
        use Intrinsic::*;
        match self {
            Instruction(Recipe { kind: Kind::Pure | Kind::Apart | Kind::Lane, .. }) => Flags::empty(),
            Instruction(Recipe { kind: Kind::Wave | Kind::Scalar, .. }) => Flags::CONVERGENT,
            Instruction(Recipe { kind: Kind::Reads, .. }) => Flags::READS | Flags::CONVERGENT,
            Buffer(buffer) if buffer.action == Action::Load => Flags::READS,
            WaveId | LdsSize | MakeDescriptor | ScalarBufferLoad | Unpack(..) | Pack(_) | SignedDot(_)
            | DivideScale | DivideUnscale => Flags::empty(),
            Ballot
            | InverseBallot
            | Compare
            | ReadFirstLane
            | ReadLane
            | WriteLane
            | Dpp { .. }
            | Dpp8
            | WholeWave
            | SetInactive => Flags::CONVERGENT,
            ReadRegister => Flags::READS | Flags::CONVERGENT,
            Expanded(Expansion::Reduce(_) | Expansion::Shuffle) => Flags::CONVERGENT,
            Expanded(Expansion::GetMode { .. } | Expansion::SetMode { .. } | Expansion::GetRounding) => Flags::EFFECTS,
            Expanded(_) => Flags::empty(),
            _ => Flags::EFFECTS,
        }
    }

    pub fn lanes(self) -> Lanes {
        use Intrinsic::*;
        match self {
            Instruction(Recipe { kind: Kind::Pure | Kind::Apart, .. }) => Lanes::Follow,
            Instruction(Recipe { op, .. }) if op.name().starts_with("s_") => Lanes::Agree,
            Ballot | Compare | ReadRegister | ReadFirstLane | ReadLane => Lanes::Agree,
            Instruction(_) | Buffer(_) | InverseBallot | WriteLane | Dpp { .. } | Dpp8 => Lanes::Differ,
            _ => Lanes::Follow,
        }
    }

    /// The instruction that it is, if it is in the table.
    pub fn op(self) -> Option<I> {
        if let Self::Instruction(recipe) = self { Some(recipe.op) } else { None }
    }
}

impl Expansion {
    fn named(stem: &str, signature: &Signature, target: &Target) -> Option<(Self, Shape)> {
        use Expansion::*;
        let (operand, result) = (signature.params.first().map_or(Type::VOID, |param| param.ty), signature.result.ty);
        let is_wide_float = matches!(operand, Type::F32 | Type::F64);
        Some(match stem {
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
            "is.shared" => (IsIn(space::LDS), "p:i"),
            "is.private" => (IsIn(space::PRIVATE), "p:i"),
            "addrspacecast.nonnull" => (Same(Op::SpaceCast), "p:p"),

            "fdiv.fast" if signature.params.iter().all(|param| param.ty == result) => (Same(Op::FDiv), "ff:f"),
            "rsq.clamp" if is_wide_float && operand == result && !target.supports(I::V_RSQ_CLAMP_F32) => {
                (ClampedRsq, "f:f")
            }
            "mul.u24" if result == Type::I64 => (Multiply24(Op::ZExt), "ii:i"),
            "mul.i24" if result == Type::I64 => (Multiply24(Op::SExt), "ii:i"),
            "wave.shuffle" if operand == result => (Shuffle, "*i:*"),
            "get.fpmode" if result == Type::I32 => (GetMode { with_flags: false }, ":i"),
            "get.fpenv" if result == Type::I64 => (GetMode { with_flags: true }, ":i"),
            "set.fpmode" if operand == Type::I32 => (SetMode { with_flags: false }, "i:"),
            "set.fpenv" if operand == Type::I64 => (SetMode { with_flags: true }, "i:"),
            "get.rounding" if result == Type::I32 => (GetRounding, ":i"),
            "dead" => (Nothing, ":*"),
            "unreachable" => (Nothing, ":"),
            "iglp.opt" => (Nothing, "k:"),
            "sched.group.barrier" => (Nothing, "kkk:"),
            "s.prefetch.data" => (Nothing, "pi:"),
            "s.buffer.prefetch.data" => (Nothing, "pii:"),
            _ => {
                let op = match stem.strip_prefix("wave.reduce.").filter(|_| operand == result)? {
                    "fadd" => return Some((Reduce(Op::FAdd), "fi:f")),
                    "fsub" => return Some((Reduce(Op::FSub), "fi:f")),
                    "fmin" => return Some((Reduce(Op::MinNum), "fi:f")),
                    "fmax" => return Some((Reduce(Op::MaxNum), "fi:f")),
                    "min" => Op::SMin,
                    "max" => Op::SMax,
                    name => [Op::Add, Op::Sub, Op::And, Op::Or, Op::Xor, Op::UMin, Op::UMax]
                        .into_iter()
                        .find(|op| op.name() == name)?,
                };
                (Reduce(op), "ii:i")
            }
        })
    }
}
