//! What the GPU can do, as the shared passes ask it.

use madcap_amd_isa::{Feature, Generation, Op as I, Target};
use madcap_ir::*;
use madcap_opt::{Contraction, Editor, Machine, Node, Tuning};

use crate::code::Inputs;
use crate::intrinsics::Intrinsic;
use crate::ops::{Lanes, Special};
use crate::select::{Family, atomic_name, packed_integer};
use crate::{Program, abi, space};

/// The back end's view of one function.
pub struct Context<'p> {
    pub program: &'p Program<'p>,
    pub target: &'p Target,
    pub symbol: Symbol,
    pub prototype: &'p Prototype,
    /// Whether `f32` denormals are flushed, and whether `f16` and `f64` ones are.
    pub flushes: [bool; 2],
}

impl Context<'_> {
    pub(crate) fn is_kernel(&self) -> bool {
        self.prototype.signature.convention == Convention::Kernel
    }

    /// An error about a construct that this GPU, or this compiler, has no code for.
    #[cold]
    pub(crate) fn unsupported(&self, origin: Origin, construct: impl std::fmt::Display) -> Fault {
        let (gpu, function) = (self.target.gpu.name, self.program.module.symbols[self.symbol].display_name());
        Fault::new(origin.offset, format!("{construct} is not supported on {gpu}, in function '{function}'"))
    }

    /// The numbers of an attribute such as `"amdgpu-waves-per-eu"="2,4"`.
    pub(crate) fn numbers(&self, key: &str) -> impl Iterator<Item = u32> {
        self.prototype.attributes.get(key).into_iter().flat_map(|text| text.split(',')).filter_map(|number| {
            number
                .trim()
                .strip_prefix("0x")
                .map_or_else(|| number.trim().parse(), |hex| u32::from_str_radix(hex, 16))
                .ok()
        })
    }

    pub(crate) fn max_group_size(&self) -> u32 {
        let required = self.numbers("reqd_work_group_size").reduce(u32::saturating_mul);
        required
            .or_else(|| self.numbers("amdgpu-flat-work-group-size").nth(1))
            .unwrap_or(abi::LARGEST_GROUP)
            .clamp(1, abi::LARGEST_GROUP)
    }

    /// The greatest number that a work-item can have along one axis.
    pub(crate) fn max_item(&self, item: Inputs) -> u64 {
        let required = abi::ITEMS.into_iter().zip(self.numbers("reqd_work_group_size")).find(|&(axis, _)| axis == item);
        u64::from(required.map_or(self.max_group_size(), |(_, size)| size.clamp(1, abi::LARGEST_GROUP))) - 1
    }

    /// The most vector registers that the function may use.
    pub(crate) fn vgpr_limit(&self) -> u32 {
        const FEWEST: u32 = 16;
        const FEWEST_WITH_CALLS: u32 = 64;
        let wanted = self.numbers("amdgpu-waves-per-eu").next().unwrap_or(1);
        let group_size = if self.is_kernel() { self.max_group_size() } else { abi::LARGEST_GROUP };
        let limit = abi::vgprs_for_occupancy(self.target, wanted.max(abi::least_occupancy(self.target, group_size)));
        self.numbers("amdgpu-num-vgpr")
            .take(1)
            .chain(self.program.max_vgprs)
            .filter(|&count| count > 0)
            .fold(limit, u32::min)
            .max(if self.is_kernel() && !self.program.has_callees { FEWEST } else { FEWEST_WITH_CALLS })
    }

    /// The intrinsic that an instruction calls, if the GPU has it.
    pub(crate) fn intrinsic(&self, inst: &Inst) -> Option<Intrinsic> {
        let Op::Intrinsic(symbol) = inst.op else { return None };
        self.program.intrinsic(symbol).map(|(intrinsic, _)| intrinsic)
    }

    pub(crate) fn lanes(&self, e: &Editor<'_>, value: Value) -> Lanes {
        let inst = &e[value];
        match inst.op {
            Op::Load(_) if matches!(e.ty(inst.args[0]).space(), space::FLAT | space::PRIVATE) => Lanes::Differ,
            Op::Atomic(..) | Op::CompareSwap(_) | Op::Asm(_) => Lanes::Differ,
            Op::Intrinsic(_) => self.intrinsic(inst).map_or(Lanes::Follow, Intrinsic::lanes),
            op => match Special::of(op) {
                Some(Special::Input(input)) if input.intersects(Inputs::ITEM_X | Inputs::ITEM_Y | Inputs::ITEM_Z) => {
                    Lanes::Differ
                }
                Some(Special::Argument(_) | Special::Call(_) | Special::Permute | Special::EnterWholeWave) => {
                    Lanes::Differ
                }
                Some(Special::FirstLane | Special::ReadLane) => Lanes::Agree,
                _ => Lanes::Follow,
            },
        }
    }

    pub(crate) fn op_named(&self, name: &str) -> Option<I> {
        op_named(self.target, name)
    }

    fn has_atomic(&self, operation: AtomicOp, access: Access, ty: Type, space: u32) -> bool {
        use AtomicOp::*;
        let types = &self.program.module.types;
        let exists = |family: Family| self.op_named(&family.atomic(&atomic_name(operation, ty, types)?, true));
        match operation {
            Exchange | Add | Sub | And | Or | Xor | SMin | SMax | UMin | UMax | IncWrap | DecWrap => {
                matches!(types.bits(ty), 32 | 64) && !ty.is_vector()
            }
            FAdd | FMin | FMax | SubCond | SubSat => match space {
                space::LDS => exists(Family::Lds).is_some(),
                _ if !self.can_trust_newer_atomic(operation, access, ty) => false,
                space::GLOBAL => exists(Family::Global).is_some(),
                space::FLAT => exists(Family::Flat).is_some(),
                _ => false,
            },
            _ => false,
        }
    }

    /// These do nothing over PCIe, nor before gfx942 and gfx12 on any memory that the host shares byte by byte.
    fn can_trust_newer_atomic(&self, operation: AtomicOp, Access { scope, hints, .. }: Access, ty: Type) -> bool {
        use Generation::*;
        let generation = self.target.generation;
        let stays_on_device = scope != Scope::System || hints.contains(Hints::ON_DEVICE);
        let arrives = hints.contains(Hints::COARSE_GRAINED) || matches!(generation, Gfx94 | Gfx12) && stays_on_device;
        // gfx90a flushes the denormals of a sum of singles, and gfx908 cannot give the old value.
        let may_flush = self.flushes[0] || hints.contains(Hints::ANY_DENORMALS);
        arrives
            && generation >= Gfx90a
            && (generation != Gfx90a || (operation, ty) != (AtomicOp::FAdd, Type::F32) || may_flush)
    }

    fn has_float(&self, op: Op, ty: Type) -> bool {
        use Op::*;
        let has_half = self.target.supports(I::V_ADD_F16);
        match (ty.kind(), op) {
            (Kind::Quad, _) => false,
            (_, FNeg | FAbs | CopySign) => true,
            (Kind::Half, FAdd | FSub | FMul | Fma | MinNum | MaxNum) if ty.is_vector() => {
                self.target.supports(I::V_PK_ADD_F16)
            }
            (Kind::BFloat, _) => false,
            _ if ty.is_vector() => false,
            (Kind::Half, Sqrt | Exp2 | Log2) => has_half,
            (Kind::Half, FDiv | Ldexp) | (Kind::Float, FDiv) => false,
            (Kind::Double, Floor | Ceil | RoundToZero | RoundEven) => self.target.supports(I::V_FLOOR_F64),
            (
                _,
                FAdd | FSub | FMul | FDiv | Fma | MinNum | MaxNum | Minimum | Maximum | FCmp(_) | IsFpClass(_)
                | Canonicalize,
            ) => ty != Type::F16 || has_half,
            (_, Floor | Ceil | RoundToZero | RoundEven) => ty != Type::F16 || has_half,
            _ => false,
        }
    }
}

impl Machine for Context<'_> {
    fn supports(&self, op: Op, result: Type, operand: Type) -> bool {
        use Op::*;
        match op {
            Atomic(operation, access) => self.has_atomic(operation, access, result, operand.space()),
            CompareSwap(_) => matches!(self.program.module.types.bits(result), 32 | 64),
            FpExt | FpTrunc => match (operand, result) {
                (Type::F32, Type::BF16) => self.target.supports(I::V_CVT_PK_BF16_F32),
                (Type::F32, other) | (other, Type::F32) => matches!(other, Type::F16 | Type::F64),
                _ => false,
            },
            FpToUi | FpToSi | FpToUiSat | FpToSiSat => result == Type::I32 && matches!(operand, Type::F32 | Type::F64),
            UiToFp | SiToFp => operand == Type::I32 && matches!(result, Type::F32 | Type::F64),
            _ if operand.is_float() => self.has_float(op, operand),
            _ if result == Type::I16.vector(2) => packed_integer(op).is_some_and(|op| self.target.supports(op)),
            UAddSat | USubSat | SAddSat | SSubSat => {
                matches!(result, Type::I16 | Type::I32) && self.target.supports(I::V_PK_ADD_U16)
            }
            ByteSwap if result == Type::I16 => self.target.supports(I::V_PERM_B32),
            UMin | UMax | SMin | SMax | MulHiU | MulHiS | FunnelShl | FunnelShr | BitReverse | ByteSwap | Abs => {
                result == Type::I32
            }
            Ctpop | Ctlz | Cttz => result == Type::I32 || result == Type::I64,
            _ => false,
        }
    }

    fn expand(&self, e: &mut Editor<'_>, node: Node<'_>) -> Option<Value> {
        crate::expand::expand(e, self, node)
    }

    fn widest_access(&self, space: u32, align: Align) -> u64 {
        let widest = match space {
            space::PRIVATE if !abi::has_flat_scratch(self.target) => 4,
            // Two halves with their own offsets are one instruction too.
            space::LDS if align.bytes() >= 4 && self.target.generation >= Generation::Gfx7 => {
                (2 * align.bytes()).min(16)
            }
            space::LDS | space::GDS => align.bytes().min(8),
            space::FLAT
                if self.target.generation < Generation::Gfx9
                    || self.target.generation == Generation::Gfx10 && !self.target.has(Feature::Gfx103) =>
            {
                align.bytes().min(16)
            }
            space::FLAT => return 16,
            _ => 16,
        };
        let is_anywhere = match space {
            space::GLOBAL | space::CONSTANT => self.target.generation >= Generation::Gfx7,
            space::PRIVATE => self.target.generation >= Generation::Gfx9,
            _ => false,
        };
        if align.bytes() >= 4 || is_anywhere { widest } else { align.bytes() }
    }

    fn moves_three_dwords(&self, space: u32) -> bool {
        self.target.generation >= Generation::Gfx7 && space != space::LDS
    }

    fn is_read_only(&self, space: u32) -> bool {
        matches!(space, space::CONSTANT | space::SHORT_CONSTANT)
    }

    fn spaces_overlap(&self, a: u32, b: u32) -> bool {
        let is_apart = |space| matches!(space, space::LDS | space::PRIVATE);
        a == space::FLAT || b == space::FLAT || !is_apart(a) && !is_apart(b)
    }

    fn prefers_fma(&self, ty: Type) -> bool {
        let has_quicker_mad =
            self.flushes[0] && self.target.has(Feature::MadMacF32) && !self.target.has(Feature::FmacXnor);
        self.has_float(Op::Fma, ty) && !(ty == Type::F32 && has_quicker_mad)
    }

    fn refine(&self, e: &mut Editor<'_>, call: Value) -> Option<Value> {
        crate::lower::refine(e, self, call)
    }

    fn has_pairs_of(&self, lane: Type) -> bool {
        lane == Type::F16 && self.target.supports(I::V_PK_ADD_F16)
            || lane == Type::F32 && self.target.supports(I::V_PK_FMA_F32)
    }

    fn packs(&self, e: &Editor<'_>, value: Value) -> bool {
        use Op::*;
        let Inst { op, ty, .. } = e[value];
        // The instruction that widens halves on the way has no packed form.
        let mixes = || {
            op != FMul
                && e.f
                    .args(value)
                    .iter()
                    .any(|&arg| e.only_use(arg, FpExt).is_some_and(|inst| e.ty(inst.args[0]) == Type::F16))
        };
        (matches!(op, FAdd | FSub | FMul | Fma) || matches!(op, MinNum | MaxNum) && ty == Type::F16)
            && self.has_pairs_of(ty)
            && !mixes()
    }

    fn tuning(&self) -> Tuning {
        Tuning {
            partly_unrolled: 150,
            most_copies: 16,
            unrolled_at_run_time: 0,
            unrolls_shared: true,
            indexed_lanes: 16,
        }
    }

    fn contraction(&self) -> Contraction {
        self.program.contraction
    }
}

/// Whether the GPU has flat addresses at all.
pub fn has_flat(target: &Target) -> bool {
    target.supports(I::FLAT_LOAD_B32)
}

pub fn reads_apertures_from_memory(target: &Target) -> bool {
    !target.has(Feature::ApertureRegisters)
}

/// An instruction that the GPU has, by the name that it has in the tables.
pub fn op_named(target: &Target, name: &str) -> Option<I> {
    let spelled = target.row_named(name.as_bytes()).filter(|row| row.op.name() == name);
    spelled.or_else(|| target.rows().find(|row| row.op.name() == name)).map(|row| row.op)
}
