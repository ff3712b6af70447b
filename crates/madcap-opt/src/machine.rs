//! What the shared passes need to know of a target.

use madcap_ir::{Align, Inst, Kind, Op, Type, Value};

use crate::{Editor, Node};

/// Which multiplications and additions may become one fused operation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Contraction {
    /// None, whatever the IR allows. An explicit `llvm.fma` is still fused.
    Off,
    /// Pairs marked `contract`, and `llvm.fmuladd`.
    #[default]
    On,
    /// Every pair.
    Fast,
    /// As `On`, but decided by one rule before anything else, so that every GPU gives the same bits. A back end is
    /// never told this, but `Off`.
    Portable,
}

impl std::str::FromStr for Contraction {
    type Err = madcap_ir::Diagnostic;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::Err::choose(
            "contraction mode",
            name,
            &[("off", Self::Off), ("on", Self::On), ("fast", Self::Fast), ("portable", Self::Portable)],
        )
    }
}

/// What the optimiser does differently for each vendor. Sizes are in its rough count of instructions.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tuning {
    /// The size to which a loop with a constant count is unrolled partly, and the most copies for that.
    pub partly_unrolled: u64,
    pub most_copies: u64,
    /// The largest loop that is unrolled unasked though its count is not a constant.
    pub unrolled_at_run_time: u64,
    /// Whether loops over shared memory are unrolled fully up to a larger size.
    pub unrolls_shared: bool,
    /// The most dwords of an array that is kept in registers though it is indexed at run time.
    pub indexed_lanes: u32,
}

pub trait Machine {
    /// Whether one instruction does `op` from an `operand` to a `result`, both [`is_register`] types.
    ///
    /// Not asked of the operations that every target has on scalars: integer addition, subtraction, multiplication,
    /// shifts, logic, comparisons and changes of width, and selection. For an atomic, `operand` is the address, and
    /// `result` may be any integer.
    fn supports(&self, op: Op, result: Type, operand: Type) -> bool;

    /// The target's own expansion of an operation that it does not support, if it has one.
    fn expand(&self, _: &mut Editor<'_>, _: Node<'_>) -> Option<Value> {
        None
    }

    /// The most bytes that one load or store moves, at an address with this alignment.
    fn widest_access(&self, space: u32, align: Align) -> u64;

    /// Whether an access of 12 bytes is possible wherever one of 16 is.
    fn moves_three_dwords(&self, _space: u32) -> bool {
        false
    }

    /// Whether nothing in an address space changes while a kernel runs.
    fn is_read_only(&self, space: u32) -> bool;

    /// Whether pointers into these two different address spaces can name the same byte.
    fn spaces_overlap(&self, a: u32, b: u32) -> bool;

    /// Before lowering, gives a call to an intrinsic its true effects and what is known of its bits. Or gives the value
    /// that takes its place.
    fn refine(&self, _: &mut Editor<'_>, _call: Value) -> Option<Value> {
        None
    }

    /// Whether some instructions work on two lanes of this float type.
    fn has_pairs_of(&self, lane: Type) -> bool {
        lane.width() == 16 && self.supports(Op::Fma, lane.vector(2), lane.vector(2))
    }

    /// Whether it pays to do a float operation, which may be on a vector, in one instruction with another like it.
    fn packs(&self, e: &Editor<'_>, value: Value) -> bool {
        let Inst { op, ty, .. } = e[value];
        !ty.is_vector() && ty.width() == 16 && self.supports(op, ty.vector(2), ty.vector(2))
    }

    fn tuning(&self) -> Tuning {
        Tuning::default()
    }

    fn contraction(&self) -> Contraction;

    /// Whether a fused multiply-add is the best way to multiply and add, where either would do.
    fn prefers_fma(&self, ty: Type) -> bool {
        self.supports(Op::Fma, ty, ty)
    }
}

/// No GPU in particular.
pub struct Neutral;

impl Machine for Neutral {
    fn supports(&self, _: Op, _: Type, _: Type) -> bool {
        true
    }

    fn widest_access(&self, _: u32, align: Align) -> u64 {
        align.bytes()
    }

    fn is_read_only(&self, _: u32) -> bool {
        false
    }

    fn spaces_overlap(&self, _: u32, _: u32) -> bool {
        true
    }

    fn contraction(&self) -> Contraction {
        Contraction::Off
    }
}

/// The address space whose pointers can point into the others, on both vendors.
pub const FLAT: u32 = 0;
pub const GLOBAL: u32 = 1;
pub const SHARED: u32 = 3;

/// Whether a value of this type fits one register as it is. Vectors do if they fill 32 bits with 8- or 16-bit lanes.
#[inline]
pub fn is_register(ty: Type) -> bool {
    match ty.kind() {
        _ if ty == Type::I32 || ty == Type::F32 => true,
        Kind::Int | Kind::Half | Kind::BFloat if ty.is_vector() => matches!((ty.lanes(), ty.width()), (2, 16) | (4, 8)),
        _ if ty.is_vector() => false,
        Kind::Int => matches!(ty.width(), 1 | 16 | 32 | 64),
        Kind::Half | Kind::BFloat | Kind::Float | Kind::Double | Kind::Pointer => true,
        _ => false,
    }
}
