//! Operations, and the facts that qualify them.

use std::hash::{Hash, Hasher};
use std::mem::discriminant;

use bitflags::bitflags;

use crate::{AsmId, CallId, Symbol, Type};

/// The operand and result types of an operation that has no payload. All but `Other` work lane by lane on vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// This many operands, of the result's integer type.
    Int(usize),
    /// This many operands, of the result's float type.
    Float(usize),
    /// Two integers give an `i1`.
    Overflow,
    /// One operand gives another type with as many lanes.
    Convert,
    Other,
}

macro_rules! operations {
    (
        plain { $($shape:expr => { $($(#[$doc:meta])* $plain:ident $name:literal,)* })* }
        with_payload { $($(#[$rich_doc:meta])* $rich:ident($($field:ident: $payload:ty),*) $rich_name:literal,)* }
    ) => {
        #[derive(Clone, Copy, Debug, Eq)]
        #[repr(u8)]
        pub enum Op {
            $($($(#[$doc])* $plain,)*)*
            $($(#[$rich_doc])* $rich($($payload),*),)*
        }

        /// A derived comparison is too large to be inlined, and most operations need only the tag.
        #[derive(PartialEq)]
        enum Payload {
            None,
            $($rich($($payload),*),)*
        }

        impl Op {
            #[inline(always)]
            fn has_payload(self) -> bool {
                matches!(self, $(Self::$rich(..))|*)
            }

            #[inline]
            fn payload(self) -> Payload {
                match self {
                    $(Self::$rich($($field),*) => Payload::$rich($($field),*),)*
                    _ => Payload::None,
                }
            }

            pub fn name(self) -> &'static str {
                match self {
                    $($(Self::$plain => $name,)*)*
                    $(Self::$rich(..) => $rich_name,)*
                }
            }

            #[inline]
            pub fn shape(self) -> Shape {
                match self {
                    $($(Self::$plain)|* => $shape,)*
                    _ => Shape::Other,
                }
            }
        }
    };
}

operations! {
    plain {
        Shape::Int(1) => {
            Abs "abs",
            Ctpop "ctpop",
            /// The width for zero, unless [`Flags::NONZERO`].
            Ctlz "ctlz",
            Cttz "cttz",
            ByteSwap "bswap",
            BitReverse "bitreverse",
        }
        Shape::Int(2) => {
            Add "add",
            Sub "sub",
            Mul "mul",
            /// The high half of the double-width product.
            MulHiU "mulhi.u",
            MulHiS "mulhi.s",
            UDiv "udiv",
            SDiv "sdiv",
            URem "urem",
            SRem "srem",
            /// A shift by the width or more gives some value.
            Shl "shl",
            LShr "lshr",
            AShr "ashr",
            And "and",
            Or "or",
            Xor "xor",
            UMin "umin",
            UMax "umax",
            SMin "smin",
            SMax "smax",
            UAddSat "uadd.sat",
            SAddSat "sadd.sat",
            USubSat "usub.sat",
            SSubSat "ssub.sat",
            UShlSat "ushl.sat",
            SShlSat "sshl.sat",
        }
        Shape::Int(3) => {
            /// High, low, amount. The amount is taken modulo the width.
            FunnelShl "fshl",
            FunnelShr "fshr",
        }
        Shape::Overflow => {
            UAddOverflows "uadd.overflows",
            SAddOverflows "sadd.overflows",
            USubOverflows "usub.overflows",
            SSubOverflows "ssub.overflows",
            UMulOverflows "umul.overflows",
            SMulOverflows "smul.overflows",
        }
        Shape::Float(1) => {
            FNeg "fneg",
            FAbs "fabs",
            Sqrt "sqrt",
            Floor "floor",
            Ceil "ceil",
            RoundToZero "ftrunc",
            RoundEven "roundeven",
            /// Halves round away from zero.
            Round "round",
            Canonicalize "canonicalize",
            Exp "exp",
            Exp2 "exp2",
            Exp10 "exp10",
            Log "log",
            Log2 "log2",
            Log10 "log10",
            Sin "sin",
            Cos "cos",
            Tan "tan",
            /// The sine of π times the operand.
            SinPi "sinpi",
            CosPi "cospi",
            Asin "asin",
            Acos "acos",
            Atan "atan",
            Sinh "sinh",
            Cosh "cosh",
            Tanh "tanh",
            FrexpFraction "frexp.fraction",
        }
        Shape::Float(2) => {
            FAdd "fadd",
            FSub "fsub",
            FMul "fmul",
            FDiv "fdiv",
            FRem "frem",
            Pow "pow",
            Atan2 "atan2",
            CopySign "copysign",
            /// Gives the other operand when one is a NaN.
            MinNum "minnum",
            MaxNum "maxnum",
            /// Gives a NaN when an operand is one, and takes -0 to be less than +0.
            Minimum "minimum",
            Maximum "maximum",
        }
        Shape::Float(3) => {
            Fma "fma",
            /// May be fused or not.
            FMulAdd "fmuladd",
        }
        Shape::Convert => {
            Trunc "trunc",
            ZExt "zext",
            SExt "sext",
            FpTrunc "fptrunc",
            FpExt "fpext",
            FpToUi "fptoui",
            FpToSi "fptosi",
            FpToUiSat "fptoui.sat",
            FpToSiSat "fptosi.sat",
            UiToFp "uitofp",
            SiToFp "sitofp",
            /// The integer is exactly as wide as the pointer.
            PtrToInt "ptrtoint",
            IntToPtr "inttoptr",
            SpaceCast "addrspacecast",
        }
        Shape::Other => {
            /// `undef` and `poison`: any value, and not the same at each use.
            Undef "undef",
            /// One operand for each predecessor of the block, in their order.
            Phi "phi",
            /// Condition, value if true, value if false. The condition is an `i1` or has one for each lane.
            Select "select",
            Freeze "freeze",
            Bitcast "bitcast",
            /// A pointer and a number of bytes, of the pointer's [`crate::Types::offset_type`].
            PtrAdd "ptradd",
            /// A float times two to the power of an integer.
            Ldexp "ldexp",
            /// The integer that `frexp` gives for a float.
            FrexpExponent "frexp.exponent",
            /// A float to the power of a scalar integer.
            Powi "powi",
            /// An aggregate from its members, or a vector or integer from pieces of one type, lowest first. A vector's
            /// pieces are lanes or shorter vectors. An integer's last piece may reach past its top.
            Build "build",
            /// Vector, index.
            ExtractAt "extractat",
            /// Vector, lane value, index.
            InsertAt "insertat",
            /// The limbs of one number and then of another, lowest first, give a tuple of the limbs of the sum.
            AddLimbs "addlimbs",
            SubLimbs "sublimbs",
            /// Marks where the contents of a stack slot begin and cease to matter.
            LifetimeStart "lifetime.start",
            LifetimeEnd "lifetime.end",
            /// Takes the next variadic argument from the list that the operand points at.
            VaArg "va_arg",
            Jump "jump",
            /// Goes to the first successor if the operand is true, else to the second.
            Branch "branch",
            /// The operands after the first are the cases. The successors are the default, then one for each case.
            Switch "switch",
            Return "ret",
            Unreachable "unreachable",
        }
    }
    with_payload {
        /// The bits of a scalar, zero-extended, or of every lane of a vector. An aggregate can only be zero.
        Const(a: Bits) "const",
        /// The address of a variable or function.
        Symbol(a: Symbol) "symbol",
        Param(a: u32) "param",
        ICmp(a: IntCond) "icmp",
        FCmp(a: FloatCond) "fcmp",
        /// Tests a float against a mask of classes, numbered as in `llvm.is.fpclass`.
        IsFpClass(a: u16) "is.fpclass",
        /// A member of an aggregate or tuple, or one of the pieces from which [`Op::Build`] would make the operand.
        Extract(a: u32) "extract",
        /// Aggregate or vector, new member.
        Insert(a: u32) "insert",
        /// Lanes picked from two vectors by [`crate::Function::shuffle_mask`].
        Shuffle(a: u32) "shuffle",
        /// A stack slot of so many bytes, which lives as long as the call. Only in the entry block.
        Alloca(a: u32, b: Align) "alloca",
        /// Fresh stack memory of as many bytes as the operand says.
        DynamicAlloca(a: Align) "dynamic.alloca",
        Load(a: Access) "load",
        /// Address, value.
        Store(a: Access) "store",
        /// Address, operand. Gives the old value.
        Atomic(a: AtomicOp, b: Access) "atomicrmw",
        /// Address, expected value, new value. Gives the old value, and never fails spuriously.
        CompareSwap(a: Access) "cmpxchg",
        Fence(a: Ordering, b: Scope) "fence",
        /// Destination, source, length.
        MemCopy(a: Transfer) "memcpy",
        MemMove(a: Transfer) "memmove",
        /// Destination, byte, length.
        MemSet(a: Transfer) "memset",
        /// The callee, then the arguments.
        Call(a: CallId) "call",
        /// A call to a declared `llvm.*` function that has no operation of its own.
        Intrinsic(a: Symbol) "intrinsic",
        Asm(a: AsmId) "asm",
        /// An operation whose meaning only the back end that made it knows.
        Target(a: u32) "target",
    }
}

impl PartialEq for Op {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        fn same_payload(a: &Op, b: &Op) -> bool {
            a.payload() == b.payload()
        }
        discriminant(self) == discriminant(other) && (!other.has_payload() || same_payload(self, other))
    }
}

/// Takes in only the payloads that often tell two instructions with the same operands apart.
impl Hash for Op {
    #[inline(always)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        discriminant(self).hash(state);
        state.write_u64(match *self {
            Self::Const(bits) => bits.get(),
            Self::Param(index)
            | Self::Extract(index)
            | Self::Insert(index)
            | Self::Shuffle(index)
            | Self::Target(index) => index.into(),
            Self::Symbol(symbol) | Self::Intrinsic(symbol) => symbol.as_u32().into(),
            Self::Call(call) => call.as_u32().into(),
            Self::Asm(asm) => asm.as_u32().into(),
            Self::Load(access) => access.offset as u64,
            _ => 0,
        });
    }
}

impl Op {
    #[inline]
    pub fn constant(bits: u64) -> Self {
        Self::Const(Bits([bits as u32, (bits >> 32) as u32]))
    }

    /// A leaf has no operands and is in no block: it can be used anywhere in its function.
    #[inline]
    pub fn is_leaf(self) -> bool {
        matches!(self, Self::Const(_) | Self::Undef | Self::Symbol(_) | Self::Param(_))
    }

    #[inline]
    pub fn is_terminator(self) -> bool {
        matches!(self, Self::Jump | Self::Branch | Self::Switch | Self::Return | Self::Unreachable)
    }

    #[inline]
    pub fn is_commutative(self) -> bool {
        use Op::*;
        matches!(self, Add | Mul | MulHiU | MulHiS | And | Or | Xor | UMin | UMax | SMin | SMax)
            || matches!(self, FAdd | FMul | MinNum | MaxNum | Minimum | Maximum)
    }

    /// How an operation whose first operand is an address reaches memory.
    #[inline]
    pub fn access(self) -> Option<Access> {
        match self {
            Self::Load(access) | Self::Store(access) | Self::Atomic(_, access) | Self::CompareSwap(access) => {
                Some(access)
            }
            _ => None,
        }
    }

    /// The same operation with another [`Access`].
    #[inline]
    pub fn with_access(mut self, new: Access) -> Self {
        if let Self::Load(access) | Self::Store(access) | Self::Atomic(_, access) | Self::CompareSwap(access) =
            &mut self
        {
            *access = new;
        }
        self
    }

    /// The effects that an operation has whatever its flags say. Calls and their kin have only their flags.
    #[inline]
    pub fn effects(self) -> Flags {
        use Op::*;
        match self {
            Load(access) if access.is_plain() && access.hints.contains(Hints::INVARIANT) => Flags::empty(),
            Load(access) if access.is_plain() => Flags::READS,
            Store(_) | MemSet(_) | LifetimeStart | LifetimeEnd => Flags::WRITES,
            Load(_) | Atomic(..) | CompareSwap(_) | Fence(..) | MemCopy(_) | MemMove(_) | DynamicAlloca(_) | VaArg => {
                Flags::READS | Flags::WRITES
            }
            _ => Flags::empty(),
        }
    }
}

/// A `u64` in two halves, so that an [`Op`] needs only four-byte alignment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bits([u32; 2]);

impl Bits {
    #[inline]
    pub fn get(self) -> u64 {
        u64::from(self.0[0]) | u64::from(self.0[1]) << 32
    }
}

bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Flags: u16 {
        /// No unsigned wrap.
        const NUW = 1;
        /// No signed wrap.
        const NSW = 1 << 1;
        /// A division or right shift leaves no remainder.
        const EXACT = 1 << 2;
        /// The operands of an `or` have no set bit in common.
        const DISJOINT = 1 << 3;
        /// The operand of a `zext` or `uitofp` is not negative.
        const NNEG = 1 << 4;
        /// The operand of a `ctlz` or `cttz` is not zero.
        const NONZERO = 1 << 5;

        const NNAN = 1 << 6;
        const NINF = 1 << 7;
        const NSZ = 1 << 8;
        const ARCP = 1 << 9;
        const CONTRACT = 1 << 10;
        const AFN = 1 << 11;
        const REASSOC = 1 << 12;

        /// The result depends on memory.
        const READS = 1 << 13;
        /// Changes memory or has another effect, so it stays even if its result is unused.
        const WRITES = 1 << 14;
        /// Depends on which threads run it together, so it stays in its block.
        const CONVERGENT = 1 << 15;
    }
}

impl Flags {
    pub const NO_WRAP: Self = Self::NUW.union(Self::NSW);
    pub const FAST: Self = Self::from_bits_retain(0x7F << 6);
    pub const EFFECTS: Self = Self::READS.union(Self::WRITES).union(Self::CONVERGENT);
}

/// A power of two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Align(u8);

impl Align {
    pub const BYTE: Self = Self(0);
    pub const MAX: Self = Self(32);

    /// The largest power of two that divides `bytes`.
    #[inline]
    pub const fn of(bytes: u64) -> Self {
        Self::from_log2(bytes.trailing_zeros())
    }

    #[inline]
    pub const fn from_log2(log2: u32) -> Self {
        if log2 > Self::MAX.0 as u32 { Self::MAX } else { Self(log2 as u8) }
    }

    #[inline]
    pub const fn bytes(self) -> u64 {
        1 << self.0
    }

    /// The alignment of an address `offset` bytes further on.
    #[inline]
    pub fn at(self, offset: i64) -> Self {
        self.min(Self::of(offset as u64))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Ordering {
    #[default]
    NotAtomic,
    /// `unordered` and `monotonic`.
    Relaxed,
    Acquire,
    Release,
    AcqRel,
    SeqCst,
}

impl Ordering {
    pub fn acquires(self) -> bool {
        matches!(self, Self::Acquire | Self::AcqRel | Self::SeqCst)
    }

    pub fn releases(self) -> bool {
        matches!(self, Self::Release | Self::AcqRel | Self::SeqCst)
    }
}

/// The threads with which an atomic operation or fence synchronises.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Scope {
    Thread,
    Wave,
    Block,
    Cluster,
    Device,
    #[default]
    System,
}

bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Hints: u8 {
        const VOLATILE = 1;
        /// Nothing writes this memory while the kernel runs.
        const INVARIANT = 1 << 1;
        const NONTEMPORAL = 1 << 2;
        /// For an AMD atomic: the host does not share this memory byte by byte.
        const COARSE_GRAINED = 1 << 3;
        /// Likewise: the memory is on this GPU.
        const ON_DEVICE = 1 << 4;
        /// Likewise: it does not matter what becomes of denormals.
        const ANY_DENORMALS = 1 << 5;
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Access {
    /// Added to the address operand.
    pub offset: i32,
    /// Of the address with the offset added.
    pub align: Align,
    pub ordering: Ordering,
    pub scope: Scope,
    pub hints: Hints,
}

impl Access {
    pub fn aligned(align: Align) -> Self {
        Self { align, ..Self::default() }
    }

    /// Neither atomic nor volatile.
    #[inline]
    pub fn is_plain(self) -> bool {
        self.ordering == Ordering::NotAtomic && !self.hints.contains(Hints::VOLATILE)
    }

    /// The access to a part that starts `bytes` further on. Offsets are folded only up to [`Self::MAX_FOLDED`], which
    /// leaves room for the parts of any value.
    #[inline]
    pub fn advanced(self, bytes: u64) -> Self {
        Self { offset: self.offset.wrapping_add(bytes as i32), align: self.align.at(bytes as i64), ..self }
    }

    pub const MAX_FOLDED: i64 = 1 << 30;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Transfer {
    pub to: Align,
    pub from: Align,
    pub volatile: bool,
}

macro_rules! named_enum {
    ($(#[$doc:meta])* $enum:ident { $($(#[$variant_doc:meta])* $variant:ident $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $enum { $($(#[$variant_doc])* $variant,)* }

        impl $enum {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// LLVM's spelling.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            #[inline]
            pub fn from_name(name: &[u8]) -> Option<Self> {
                $(if name == $name.as_bytes() { return Some(Self::$variant); })*
                None
            }
        }
    };
}

named_enum! {
    AtomicOp {
        Exchange "xchg", Add "add", Sub "sub", And "and", Nand "nand", Or "or", Xor "xor",
        SMax "max", SMin "min", UMax "umax", UMin "umin",
        FAdd "fadd", FSub "fsub", FMax "fmax", FMin "fmin", FMaximum "fmaximum", FMinimum "fminimum",
        IncWrap "uinc_wrap", DecWrap "udec_wrap", SubCond "usub_cond", SubSat "usub_sat",
    }
}

impl AtomicOp {
    pub fn is_float(self) -> bool {
        matches!(self, Self::FAdd | Self::FSub | Self::FMax | Self::FMin | Self::FMaximum | Self::FMinimum)
    }
}

named_enum! {
    IntCond { Eq "eq", Ne "ne", Ult "ult", Uge "uge", Ugt "ugt", Ule "ule", Slt "slt", Sge "sge", Sgt "sgt", Sle "sle", }
}

impl IntCond {
    /// Holds where this does not.
    pub fn inverse(self) -> Self {
        Self::ALL[self as usize ^ 1]
    }

    /// Means the same with the operands exchanged.
    pub fn swapped(self) -> Self {
        use IntCond::*;
        [Eq, Ne, Ugt, Ule, Ult, Uge, Sgt, Sle, Slt, Sge][self as usize]
    }

    pub fn is_equality(self) -> bool {
        matches!(self, Self::Eq | Self::Ne)
    }

    pub fn is_signed(self) -> bool {
        self as u8 >= Self::Slt as u8
    }

    /// The number that this takes the bits of a small integer for.
    pub fn reads(self, ty: Type, bits: u64) -> i128 {
        if self.is_signed() { ty.signed(bits).into() } else { bits.into() }
    }

    /// The same relation between unsigned numbers.
    pub fn unsigned(self) -> Self {
        if self.is_signed() { Self::ALL[self as usize - 4] } else { self }
    }

    /// Whether this holds between two numbers that compare so, as signed or unsigned ones as it asks.
    pub fn holds(self, order: std::cmp::Ordering) -> bool {
        match self.unsigned() {
            Self::Eq => order.is_eq(),
            Self::Ne => order.is_ne(),
            Self::Ult => order.is_lt(),
            Self::Uge => order.is_ge(),
            Self::Ugt => order.is_gt(),
            _ => order.is_le(),
        }
    }
}

named_enum! {
    /// The bits of the discriminant say, from the lowest, whether it holds for equal, greater, less and unordered.
    FloatCond {
        False "false", Oeq "oeq", Ogt "ogt", Oge "oge", Olt "olt", Ole "ole", One "one", Ord "ord",
        Uno "uno", Ueq "ueq", Ugt "ugt", Uge "uge", Ult "ult", Ule "ule", Une "une", True "true",
    }
}

impl FloatCond {
    pub fn inverse(self) -> Self {
        Self::ALL[self as usize ^ 15]
    }

    pub fn swapped(self) -> Self {
        let bits = self as usize;
        Self::ALL[bits & 9 | (bits & 2) << 1 | (bits & 4) >> 1]
    }

    /// `None` stands for unordered.
    pub fn holds(self, order: Option<std::cmp::Ordering>) -> bool {
        use std::cmp::Ordering::*;
        let bit = order.map_or(8, |order| match order {
            Equal => 1,
            Greater => 2,
            Less => 4,
        });
        self as u8 & bit != 0
    }
}

#[cfg(test)]
mod tests {
    use std::cmp::Ordering::*;

    use super::*;

    #[test]
    fn conditions_invert_and_swap() {
        for order in [Less, Equal, Greater] {
            for cond in IntCond::ALL {
                assert_eq!(cond.inverse().holds(order), !cond.holds(order));
                assert_eq!(cond.swapped().holds(order.reverse()), cond.holds(order));
                assert_eq!(cond.swapped().is_signed(), cond.is_signed());
            }
        }
        for order in [Some(Less), Some(Equal), Some(Greater), None] {
            for cond in FloatCond::ALL {
                assert_eq!(cond.inverse().holds(order), !cond.holds(order));
                assert_eq!(cond.swapped().holds(order.map(|order| order.reverse())), cond.holds(order));
            }
        }
    }
}
