//! The intrinsics of older LLVMs and of NVIDIA's NVVM IR, in terms of what has taken their place.

use madcap_ir::*;

use crate::Result;
use crate::body::Body;
use crate::call::Callees;
use crate::intrinsics::{Generic, IntrinsicCall};

#[derive(Clone, Copy)]
pub enum Upgrade {
    /// An operation on the same arguments.
    Same(Op),
    /// A count of bits, as an `i32` whatever the operand's width.
    CountBits(Op),
    /// `memcpy` and its kin, whose alignment was once an argument.
    Transfer(Generic),
    /// AMD's atomics, with or without an ordering, a scope and a volatile flag.
    Atomic(AtomicOp),
    /// NVVM IR's one intrinsic for every kind of shuffle, which an argument picks.
    Shuffle,
    /// The same for votes.
    Vote,
    /// Only the name has changed.
    Renamed(&'static str),
}

impl Upgrade {
    pub fn named(name: &[u8]) -> Option<Self> {
        use Upgrade::*;
        let parts: smallvec::SmallVec<[_; 8]> =
            std::str::from_utf8(name.strip_prefix(b"llvm.")?).ok()?.split('.').collect();
        Some(match parts[..] {
            ["memcpy" | "memmove" | "memset", ..] => Transfer(Generic::named(name)?),
            ["nvvm", "abs", "i" | "ll"] => Same(Op::Abs),
            ["nvvm", "max", "s" | "i" | "ll"] => Same(Op::SMax),
            ["nvvm", "min", "s" | "i" | "ll"] => Same(Op::SMin),
            ["nvvm", "max", "us" | "ui" | "ull"] => Same(Op::UMax),
            ["nvvm", "min", "us" | "ui" | "ull"] => Same(Op::UMin),
            ["nvvm", "brev32" | "brev64"] => Same(Op::BitReverse),
            ["nvvm", "clz", "i" | "ll"] => CountBits(Op::Ctlz),
            ["nvvm", "popc", "i" | "ll"] => CountBits(Op::Ctpop),
            ["nvvm", "shfl", "sync", "i32"] => Shuffle,
            ["nvvm", "vote", "sync"] => Vote,
            ["nvvm", "match", "all", "sync", "i32"] => Renamed("llvm.nvvm.match.all.sync.i32p"),
            ["nvvm", "match", "all", "sync", "i64"] => Renamed("llvm.nvvm.match.all.sync.i64p"),
            ["cuda", "syncthreads"] => Renamed("llvm.nvvm.barrier0"),
            ["amdgcn", "alignbit"] => Same(Op::FunnelShr),
            ["amdgcn", "ldexp", ..] => Same(Op::Ldexp),
            ["amdgcn", "ds", operation @ ("fadd" | "fmin" | "fmax"), ..]
            | ["amdgcn", "global" | "flat", "atomic", operation @ ("fadd" | "fmin" | "fmax"), ..] => {
                Atomic(AtomicOp::from_name(operation.as_bytes())?)
            }
            ["amdgcn", "atomic", "inc", ..] => Atomic(AtomicOp::IncWrap),
            ["amdgcn", "atomic", "dec", ..] => Atomic(AtomicOp::DecWrap),
            ["amdgcn", "atomic", "cond", "sub", ..] => Atomic(AtomicOp::SubCond),
            ["amdgcn", "global", "atomic", "csub", ..] => Atomic(AtomicOp::SubSat),
            _ => return None,
        })
    }
}

impl Body {
    pub fn upgrade(
        &mut self,
        module: &mut Module,
        callees: &mut Callees,
        symbol: Symbol,
        upgrade: Upgrade,
        call: IntrinsicCall<'_>,
    ) -> Result<Value> {
        let mut vendor = |body: &mut Self, module: &mut Module, name: &str, result: Type, args: &[Value]| {
            let successor =
                callees.variant(module, symbol, name.as_bytes(), result, args.iter().map(|&arg| body.ty(arg)));
            body.flagged(Op::Intrinsic(successor), result, Flags::EFFECTS, args)
        };
        let IntrinsicCall { result, args, .. } = call;
        let value = match (upgrade, args) {
            (Upgrade::Same(op), _) => return self.intrinsic(module, Generic::Same(op), call),
            (Upgrade::Transfer(generic), &[to, from, length, align, volatile]) => {
                let align = self.f.const_bits(align).filter(|&bytes| bytes > 0).map(Align::of);
                let params = [Param { align, ..Param::default() }; 4];
                let args = [to, from, length, volatile];
                return self.intrinsic(module, generic, IntrinsicCall { args: &args, params: &params, ..call });
            }
            (Upgrade::Transfer(generic), _) => return self.intrinsic(module, generic, call),
            (Upgrade::CountBits(op), &[value]) if result.is_small_int() => {
                let count = self.emit(op, self.ty(value), &[value]);
                Some(self.resize(count, result, Op::ZExt))
            }
            (Upgrade::Atomic(operation), &[address, operand, ref rest @ ..]) => {
                Some(self.amd_atomic(module, operation, address, operand, rest))
            }
            (Upgrade::Shuffle, &[members, mode, value, lane, clamp]) if self.ty(mode) == Type::I32 => {
                self.by_mode(mode, &["idx", "up", "down", "bfly"], |body, kind| {
                    vendor(
                        body,
                        module,
                        &format!("llvm.nvvm.shfl.sync.{kind}.i32p"),
                        result,
                        &[members, value, lane, clamp],
                    )
                })
            }
            (Upgrade::Vote, &[members, mode, vote]) if self.ty(mode) == Type::I32 => {
                self.by_mode(mode, &["all", "any", "uni", "ballot"], |body, kind| {
                    let ty = if kind == "ballot" { Type::I32 } else { Type::I1 };
                    let outcome = vendor(body, module, &format!("llvm.nvvm.vote.{kind}.sync"), ty, &[members, vote]);
                    let fields =
                        [Type::I32, Type::I1].map(|field| if field == ty { outcome } else { body.f.undef(field) });
                    body.emit(Op::Build, result, &fields)
                })
            }
            (Upgrade::Renamed(name), _) => Some(vendor(self, module, name, result, args)),
            _ => None,
        };
        self.checked_result(value, result)
    }

    /// One of several intrinsics, by a number that all threads agree on. Unless that is a constant, all are run.
    fn by_mode(
        &mut self,
        mode: Value,
        kinds: &[&str],
        mut call: impl FnMut(&mut Self, &str) -> Value,
    ) -> Option<Value> {
        if let Some(mode) = self.f.const_bits(mode) {
            return kinds.get(mode as usize).map(|kind| call(self, kind));
        }
        let first = call(self, kinds[0]);
        Some(kinds.iter().zip(0..).skip(1).fold(first, |earlier, (kind, number)| {
            let (outcome, number) = (call(self, kind), self.f.constant(Type::I32, number));
            let is_picked = self.emit(Op::ICmp(IntCond::Eq), Type::I1, &[mode, number]);
            self.emit(Op::Select, self.ty(outcome), &[is_picked, outcome, earlier])
        }))
    }

    fn amd_atomic(
        &mut self,
        module: &Module,
        operation: AtomicOp,
        address: Value,
        operand: Value,
        rest: &[Value],
    ) -> Value {
        let stated = |index: usize| rest.get(index).map(|&value| self.f.const_bits(value));
        let ordering = match stated(0).flatten() {
            Some(2) => Ordering::Relaxed,
            Some(4) => Ordering::Acquire,
            Some(5) => Ordering::Release,
            Some(6) => Ordering::AcqRel,
            _ => Ordering::SeqCst,
        };
        // These intrinsics always were the bare instruction, with its limits.
        let (given, mut hints) = (self.ty(operand), Hints::COARSE_GRAINED);
        hints.set(Hints::ANY_DENORMALS, operation == AtomicOp::FAdd && given == Type::F32);
        hints.set(Hints::VOLATILE, stated(2).is_some_and(|flag| flag != Some(0)));
        let access = Access { ordering, scope: Scope::Device, hints, ..Access::default() };
        let access = crate::body::aligned(access, None, given, &module.types);
        // Before LLVM had `bfloat`, integers stood for it.
        let ty = if operation.is_float() && given.lane() == Type::I16 { given.with_lane(Type::BF16) } else { given };
        let cast = |body: &mut Self, value, to| if ty == given { value } else { body.emit(Op::Bitcast, to, &[value]) };
        let operand = cast(self, operand, ty);
        let old = self.emit(Op::Atomic(operation, access), ty, &[address, operand]);
        cast(self, old, given)
    }
}
