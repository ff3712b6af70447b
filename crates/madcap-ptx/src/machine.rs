//! What the GPU can do, as the shared passes ask it.

use madcap_ir::*;
use madcap_opt::{Contraction, Editor, Machine, Node};

use crate::{Program, Target, space};

/// The back end's view of one function.
pub struct Context<'p> {
    pub program: &'p Program<'p>,
    pub prototype: &'p Prototype,
    /// Whether `f32` arithmetic flushes denormals to zero.
    pub flushes: bool,
}

impl Context<'_> {
    pub fn target(&self) -> &Target {
        self.program.target
    }

    pub(crate) fn sm(&self) -> u16 {
        self.target().gpu.sm
    }

    pub(crate) fn is_kernel(&self) -> bool {
        self.prototype.signature.convention == Convention::Kernel
    }

    /// An error about a construct that this GPU, or this compiler, has no code for.
    #[cold]
    pub(crate) fn unsupported(&self, f: &Function, origin: Origin, construct: impl std::fmt::Display) -> Fault {
        let (gpu, function) = (self.target().gpu, self.program.module.symbols[f.symbol].display_name());
        Fault::new(origin.offset, format!("{construct} is not supported on {gpu}, in function '{function}'"))
    }

    fn has_atomic(&self, operation: AtomicOp, ty: Type) -> bool {
        use AtomicOp::*;
        let bits = self.program.module.types.bits(ty);
        match operation {
            Exchange => matches!(bits, 32 | 64) || bits == 128 && self.sm() >= 90,
            Add => matches!(bits, 32 | 64),
            And | Or | Xor | SMin | SMax | UMin | UMax => bits == 32 || bits == 64 && self.sm() >= 32,
            IncWrap | DecWrap => bits == 32,
            FAdd => match ty.kind() {
                Kind::Float => true,
                Kind::Double => self.sm() >= 60,
                Kind::Half => self.sm() >= 70,
                _ => self.sm() >= 90,
            },
            _ => false,
        }
    }

    fn has_float(&self, op: Op, ty: Type) -> bool {
        use Op::*;
        let rounds = matches!(op, Floor | Ceil | RoundToZero | RoundEven);
        let since = match (ty.kind(), op) {
            (Kind::Float, Exp2) => 0,
            (Kind::Float, Minimum | Maximum) => 80,
            (Kind::Float | Kind::Double, FAdd | FSub | FMul | FDiv | Fma | Sqrt | FNeg | FAbs | CopySign) => 0,
            (Kind::Float | Kind::Double, MinNum | MaxNum | FCmp(_)) => 0,
            (Kind::Float | Kind::Double | Kind::Half, _) if rounds && !ty.is_vector() => 0,
            (Kind::Half, FAdd | FSub | FMul | Fma | FCmp(_)) => 53,
            // Older GPUs have these too, but only in later versions of PTX than they need otherwise.
            (Kind::Half, FNeg | FAbs) => 80,
            (Kind::Half | Kind::BFloat, MinNum | MaxNum | Minimum | Maximum) => 80,
            (Kind::BFloat, FAdd | FSub | FMul | Fma | FNeg | FAbs) => 80,
            (Kind::BFloat, _) if matches!(op, FCmp(_)) || rounds && !ty.is_vector() => 90,
            _ => return false,
        };
        self.sm() >= since
    }
}

impl Machine for Context<'_> {
    fn supports(&self, op: Op, result: Type, operand: Type) -> bool {
        use Op::*;
        match op {
            Atomic(operation, _) => self.has_atomic(operation, result),
            CompareSwap(_) => self.has_atomic(AtomicOp::Exchange, result),
            Switch => self.sm() >= 30 && self.program.least_version.0 >= 60,
            _ if result == Type::I1 && !operand.is_float() || operand == Type::I1 => false,
            FpToUiSat | FpToSiSat => false,
            _ if op.shape() == Shape::Convert && (result == Type::BF16 || operand == Type::BF16) => {
                self.sm() >= 90 && result != Type::I1 || self.sm() >= 80 && operand == Type::F32
            }
            _ if op.shape() == Shape::Convert => !result.is_vector() && result != Type::I1,
            _ if operand.is_float() => self.has_float(op, operand),
            _ if result.is_vector() => false,
            UDiv | SDiv | URem | SRem | UMin | UMax | SMin | SMax | Abs | MulHiU | MulHiS => true,
            Ctpop | Ctlz | BitReverse => result != Type::I16,
            ByteSwap => result == Type::I32,
            FunnelShl | FunnelShr => result == Type::I32 && self.sm() >= 32,
            _ => false,
        }
    }

    fn expand(&self, e: &mut Editor<'_>, node: Node<'_>) -> Option<Value> {
        crate::expand::expand(e, self, node)
    }

    fn widest_access(&self, _: u32, align: Align) -> u64 {
        align.bytes().min(16)
    }

    fn is_read_only(&self, space: u32) -> bool {
        matches!(space, space::CONSTANT | space::PARAM)
    }

    fn spaces_overlap(&self, a: u32, b: u32) -> bool {
        matches!((a.min(b), a.max(b)), (space::FLAT, _) | (space::SHARED, space::CLUSTER))
    }

    fn refine(&self, e: &mut Editor<'_>, call: Value) -> Option<Value> {
        crate::lower::refine(e, self, call)
    }

    fn contraction(&self) -> Contraction {
        self.target().contraction
    }
}
