//! LLVM's target-independent intrinsics, as operations of madcap's IR.

mod arithmetic;
mod lanes;
mod masked;

use madcap_ir::*;

use self::arithmetic::FixedPoint;
use self::lanes::Lanes;
use self::masked::Masked;
use crate::Result;
use crate::body::Body;

#[derive(Clone, Copy)]
pub enum Generic {
    /// An operation on the same arguments.
    Same(Op),
    /// An operation on the first argument. The second says whether its edge case is poison, which allows the flag.
    Unary(Op, Flags),
    /// The wrapped result of the first operation, paired with the second.
    WithOverflow(Op, Op),
    /// The results of two operations on the argument.
    Both(Op, Op),
    Modf,
    /// -1, 0 or 1, by this "less than".
    ThreeWay(IntCond),
    Reduce(Op),
    /// A reduction in order, from a starting value.
    ReduceFrom(Op),
    Transfer(fn(Transfer) -> Op),
    Lifetime(Op),
    IsFpClass,
    PointerMask,
    HalfToFloat,
    FloatToHalf,
    /// Rounds to a whole number and converts that to a signed integer.
    RoundToInt(Op),
    /// Gives its first argument.
    Identity,
    /// Gives this number and does nothing else.
    Constant(u64),
    ObjectSize,
    /// A transfer whose elements must each move in one piece.
    ElementTransfer(fn(Transfer) -> Op),
    Fill,
    RelativeLoad,
    FixedPoint(FixedPoint),
    CarrylessProduct,
    RoundTowards,
    /// Also takes metadata, which says that the rounding mode is known or that exceptions matter. GPUs raise none.
    Constrained(Op),
    ConstrainedCompare,
    Lanes(Lanes),
    Masked(Masked),
}

impl Generic {
    pub fn named(name: &[u8]) -> Option<Self> {
        let name = std::str::from_utf8(name).ok()?.strip_prefix("llvm.")?;
        if name.starts_with("nvvm.") || name.starts_with("amdgcn.") {
            return None;
        }
        let name = without_type_suffixes(name.strip_prefix("experimental.").unwrap_or(name));
        match name.strip_prefix("constrained.") {
            Some("fcmp" | "fcmps") => Some(Self::ConstrainedCompare),
            Some("trunc") => Some(Self::Constrained(Op::RoundToZero)),
            Some(name) => operation_named(name).map(Self::Constrained).or_else(|| Self::plain(name)),
            None => Self::plain(name)
                .or_else(|| FixedPoint::named(name).map(Self::FixedPoint))
                .or_else(|| Lanes::named(name).map(Self::Lanes))
                .or_else(|| Masked::named(name).map(Self::Masked)),
        }
    }

    fn plain(name: &str) -> Option<Self> {
        use Generic::*;
        use Op::*;
        Some(match name {
            "abs" => Unary(Abs, Flags::empty()),
            "ctlz" => Unary(Ctlz, Flags::NONZERO),
            "cttz" => Unary(Cttz, Flags::NONZERO),
            "ctpop" => Same(Ctpop),
            "bswap" => Same(ByteSwap),
            "bitreverse" => Same(BitReverse),
            "umin" => Same(UMin),
            "umax" => Same(UMax),
            "smin" => Same(SMin),
            "smax" => Same(SMax),
            "uadd.sat" => Same(UAddSat),
            "sadd.sat" => Same(SAddSat),
            "usub.sat" => Same(USubSat),
            "ssub.sat" => Same(SSubSat),
            "ushl.sat" => Same(UShlSat),
            "sshl.sat" => Same(SShlSat),
            "fshl" => Same(FunnelShl),
            "fshr" => Same(FunnelShr),
            "uadd.with.overflow" => WithOverflow(Add, UAddOverflows),
            "sadd.with.overflow" => WithOverflow(Add, SAddOverflows),
            "usub.with.overflow" => WithOverflow(Sub, USubOverflows),
            "ssub.with.overflow" => WithOverflow(Sub, SSubOverflows),
            "umul.with.overflow" => WithOverflow(Mul, UMulOverflows),
            "smul.with.overflow" => WithOverflow(Mul, SMulOverflows),
            "clmul" => CarrylessProduct,
            "ucmp" => ThreeWay(IntCond::Ult),
            "scmp" => ThreeWay(IntCond::Slt),

            "fabs" => Same(FAbs),
            "copysign" => Same(CopySign),
            "sqrt" => Same(Sqrt),
            "floor" => Same(Floor),
            "ceil" => Same(Ceil),
            "trunc" => Same(RoundToZero),
            "rint" | "nearbyint" | "roundeven" => Same(RoundEven),
            "round" => Same(Round),
            "lround" | "llround" => RoundToInt(Round),
            "lrint" | "llrint" => RoundToInt(RoundEven),
            "canonicalize" => Same(Canonicalize),
            "minnum" | "minimumnum" => Same(MinNum),
            "maxnum" | "maximumnum" => Same(MaxNum),
            "minimum" => Same(Minimum),
            "maximum" => Same(Maximum),
            "fma" => Same(Fma),
            "fmuladd" => Same(FMulAdd),
            "exp" => Same(Exp),
            "exp2" => Same(Exp2),
            "exp10" => Same(Exp10),
            "log" => Same(Log),
            "log2" => Same(Log2),
            "log10" => Same(Log10),
            "sin" => Same(Sin),
            "cos" => Same(Cos),
            "tan" => Same(Tan),
            "sincos" => Both(Sin, Cos),
            "sincospi" => Both(SinPi, CosPi),
            "asin" => Same(Asin),
            "acos" => Same(Acos),
            "atan" => Same(Atan),
            "atan2" => Same(Atan2),
            "sinh" => Same(Sinh),
            "cosh" => Same(Cosh),
            "tanh" => Same(Tanh),
            "frexp" => Both(FrexpFraction, FrexpExponent),
            "modf" => Modf,
            "pow" => Same(Pow),
            "powi" => Same(Powi),
            "ldexp" => Same(Ldexp),
            "fptoui.sat" => Same(FpToUiSat),
            "fptosi.sat" => Same(FpToSiSat),
            "is.fpclass" => Generic::IsFpClass,
            "convert.from.fp16" => HalfToFloat,
            "convert.to.fp16" => FloatToHalf,
            "fptrunc.round" => RoundTowards,
            "arithmetic.fence" => Same(Freeze),

            "vector.reduce.add" => Reduce(Add),
            "vector.reduce.mul" => Reduce(Mul),
            "vector.reduce.and" => Reduce(And),
            "vector.reduce.or" => Reduce(Or),
            "vector.reduce.xor" => Reduce(Xor),
            "vector.reduce.umin" => Reduce(UMin),
            "vector.reduce.umax" => Reduce(UMax),
            "vector.reduce.smin" => Reduce(SMin),
            "vector.reduce.smax" => Reduce(SMax),
            "vector.reduce.fmin" => Reduce(MinNum),
            "vector.reduce.fmax" => Reduce(MaxNum),
            "vector.reduce.fminimum" => Reduce(Minimum),
            "vector.reduce.fmaximum" => Reduce(Maximum),
            "vector.reduce.fadd" | "vector.reduce.v2.fadd" => ReduceFrom(FAdd),
            "vector.reduce.fmul" | "vector.reduce.v2.fmul" => ReduceFrom(FMul),

            "memcpy" | "memcpy.inline" => Generic::Transfer(MemCopy),
            "memmove" => Generic::Transfer(MemMove),
            "memset" | "memset.inline" => Generic::Transfer(MemSet),
            "memcpy.element.unordered.atomic" => ElementTransfer(MemCopy),
            "memmove.element.unordered.atomic" => ElementTransfer(MemMove),
            "memset.element.unordered.atomic" => ElementTransfer(MemSet),
            "memset.pattern" => Fill,
            "load.relative" => RelativeLoad,
            "lifetime.start" => Lifetime(LifetimeStart),
            "lifetime.end" => Lifetime(LifetimeEnd),
            "ptrmask" => PointerMask,
            "objectsize" => ObjectSize,

            "expect" | "expect.with.probability" | "annotation" | "ptr.annotation" | "ssa.copy" => Identity,
            "launder.invariant.group" | "strip.invariant.group" | "preserve.static.offset" => Identity,
            "allow.runtime.check" | "allow.ubsan.check" | "widenable.condition" | "vscale" => Constant(1),
            _ if name.starts_with("allow.sanitize.") => Constant(0),
            // These may always answer that they do not know.
            "returnaddress" | "frameaddress" => Constant(0),
            "get.dynamic.area.offset" | "pcmarker" | "codeview.annotation" | "reloc.none" => Constant(0),
            "is.constant" | "invariant.start" | "invariant.end" | "assume" | "donothing" | "sideeffect" => Constant(0),
            "dbg.value" | "dbg.declare" | "dbg.label" | "dbg.assign" | "dbg.addr" | "pseudoprobe" => Constant(0),
            "noalias.scope.decl" | "var.annotation" | "fake.use" | "prefetch" => Constant(0),
            "convergence.entry" | "convergence.anchor" | "convergence.loop" => Constant(0),
            _ => return None,
        })
    }
}

/// The instruction with this name, or else the intrinsic if that is one operation.
fn operation_named(name: &str) -> Option<Op> {
    use Op::*;
    let integer =
        [Add, Sub, Mul, UDiv, SDiv, URem, SRem, Shl, LShr, AShr, And, Or, Xor, Trunc, ZExt, SExt, PtrToInt, IntToPtr];
    let float = [FNeg, FAdd, FSub, FMul, FDiv, FRem, FpTrunc, FpExt, FpToUi, FpToSi, UiToFp, SiToFp];
    integer.into_iter().chain(float).find(|op| op.name() == name).or_else(|| match Generic::plain(name)? {
        Generic::Same(op) | Generic::Unary(op, _) => Some(op),
        _ => None,
    })
}

/// Drops the `.v4f32.p0` by which LLVM tells the overloads of an intrinsic apart.
fn without_type_suffixes(mut name: &str) -> &str {
    let is_type = |part: &str| {
        let digits = part.strip_prefix("bf").or_else(|| part.strip_prefix(['i', 'f', 'p', 'v']));
        // tinygrad spells float types as the IR does, and LLVM lets it.
        digits.is_some_and(|digits| digits.starts_with(|c: char| c.is_ascii_digit()))
            || matches!(part, "half" | "bfloat" | "float" | "double")
    };
    let mut start = 0;
    for part in name.split('.') {
        if start > 0 && is_type(part) && part != "v2" {
            name = &name[..start - 1];
            break;
        }
        start += part.len() + 1;
    }
    name
}

#[derive(Clone, Copy)]
pub struct IntrinsicCall<'a> {
    pub result: Type,
    pub flags: Flags,
    pub args: &'a [Value],
    pub params: &'a [Param],
}

impl Body {
    pub fn intrinsic(&mut self, module: &mut Module, generic: Generic, call: IntrinsicCall<'_>) -> Result<Value> {
        let result = call.result;
        let value = self.lower(module, generic, call);
        self.checked_result(value, result)
    }

    pub fn checked_result(&self, value: Option<Value>, wanted: Type) -> Result<Value> {
        let value = value.filter(|&value| self.ty(value) == wanted);
        value.ok_or_else(|| self.fault("the arguments or the result do not suit this intrinsic"))
    }

    fn lower(&mut self, module: &mut Module, generic: Generic, call: IntrinsicCall<'_>) -> Option<Value> {
        let IntrinsicCall { result, flags, args, params } = call;
        Some(match (generic, args) {
            (Generic::Same(op), _) => self.flagged(op, result, flags, args),
            (Generic::Unary(op, _), &[value]) => self.emit(op, result, &[value]),
            (Generic::Unary(op, allowed), &[value, edge_is_poison]) => {
                let flags = if self.f.const_bits(edge_is_poison)? != 0 { allowed } else { Flags::empty() };
                self.flagged(op, result, flags, &[value])
            }
            (Generic::WithOverflow(op, test), &[a, _]) if self.ty(a).is_int() => {
                let value = self.emit(op, self.ty(a), args);
                let overflows = self.emit(test, self.ty(a).with_lane(Type::I1), args);
                self.pair(module, value, overflows)
            }
            (Generic::Both(first, second), &[_]) if result.is_aggregate() => {
                let (first_type, second_type) = (module.types.member(result, 0)?, module.types.member(result, 1)?);
                let parts =
                    [(first, first_type), (second, second_type)].map(|(op, ty)| self.flagged(op, ty, flags, args));
                self.pair(module, parts[0], parts[1])
            }
            (Generic::Modf, &[value]) if self.ty(value).is_float() => {
                let ty = self.ty(value);
                let (whole, zero) = (self.emit(Op::RoundToZero, ty, args), self.f.constant(ty, 0));
                let rest = self.emit(Op::FSub, ty, &[value, whole]);
                // An infinity is whole too.
                let is_whole = self.emit(Op::FCmp(FloatCond::Oeq), ty.with_lane(Type::I1), &[value, whole]);
                let size = self.emit(Op::Select, ty, &[is_whole, zero, rest]);
                let fraction = self.emit(Op::CopySign, ty, &[size, value]);
                self.pair(module, fraction, whole)
            }
            (Generic::ThreeWay(less), &[a, _]) if self.ty(a).is_int() => {
                let [below, above] = [less, less.swapped()].map(|cond| {
                    let holds = self.emit(Op::ICmp(cond), self.ty(a).with_lane(Type::I1), args);
                    self.emit(Op::ZExt, result, &[holds])
                });
                self.emit(Op::Sub, result, &[above, below])
            }
            (Generic::Reduce(op), &[vector]) => self.reduce(op, flags, None, vector)?,
            (Generic::ReduceFrom(op), &[start, vector]) => self.reduce(op, flags, Some(start), vector)?,
            (Generic::Transfer(op), &[to, from, length, volatile]) => {
                let align = |index: usize| params[index].align.unwrap_or_default();
                let transfer = Transfer { to: align(0), from: align(1), volatile: self.f.const_bits(volatile)? != 0 };
                self.emit(op(transfer), Type::VOID, &[to, from, length])
            }
            (Generic::Lifetime(op), &[slot] | &[_, slot]) => self.emit(op, Type::VOID, &[slot]),
            (Generic::IsFpClass, &[value, classes]) => {
                self.emit(Op::IsFpClass(self.f.const_bits(classes)? as u16 & 0x3FF), result, &[value])
            }
            (Generic::PointerMask, &[pointer, mask]) if result.is_pointer() && self.ty(mask).is_int() => {
                // As an offset from the pointer, the result keeps its object and address space.
                let ty = module.types.offset_type(result);
                let bits = self.cast(module, Op::PtrToInt, Flags::empty(), pointer, ty);
                let mask = self.resize(mask, ty, Op::ZExt);
                let kept = self.emit(Op::And, ty, &[bits, mask]);
                let change = self.emit(Op::Sub, ty, &[kept, bits]);
                self.emit(Op::PtrAdd, result, &[pointer, change])
            }
            (Generic::HalfToFloat, &[bits]) => {
                let half = self.emit(Op::Bitcast, Type::F16, &[bits]);
                self.emit(Op::FpExt, result, &[half])
            }
            (Generic::FloatToHalf, &[value]) => {
                let half = self.emit(Op::FpTrunc, Type::F16, &[value]);
                self.emit(Op::Bitcast, result, &[half])
            }
            (Generic::RoundToInt(op), &[value, ..]) => {
                let whole = self.emit(op, self.ty(value), &[value]);
                self.emit(Op::FpToSi, result, &[whole])
            }
            (Generic::ElementTransfer(op), &[to, from, length, size]) => {
                let align = Align::of(self.f.const_bits(size)?);
                self.emit(op(Transfer { to: align, from: align, volatile: true }), Type::VOID, &[to, from, length])
            }
            (Generic::Fill, &[base, pattern, count, volatile]) => {
                let hints = if self.f.const_bits(volatile)? == 0 { Hints::empty() } else { Hints::VOLATILE };
                self.fill(
                    module,
                    base,
                    pattern,
                    count,
                    Access { hints, ..Access::aligned(params[0].align.unwrap_or_default()) },
                )?
            }
            (Generic::RelativeLoad, &[base, offset]) => {
                let entry = self.indexed(module, Type::I8, base, offset)?;
                let distance = self.emit(Op::Load(Access::aligned(Align::of(4))), Type::I32, &[entry]);
                self.indexed(module, Type::I8, base, distance)?
            }
            (Generic::FixedPoint(kind), &[a, b, scale]) => self.fixed_point(kind, [a, b], scale)?,
            (Generic::CarrylessProduct, &[a, b]) if result.is_int() && self.ty(a) == result => {
                self.carryless_product(a, b)
            }
            (Generic::RoundTowards, &[value, mode]) => self.round_towards(module, value, mode, result)?,
            (Generic::Constrained(op), _) => self.constrained(module, op, call),
            (Generic::ConstrainedCompare, &[a, b, relation, _]) => self.named_comparison(module, [a, b], relation)?,
            (Generic::Lanes(kind), _) => self.lane_intrinsic(module, kind, call)?,
            (Generic::Masked(kind), _) => self.masked_intrinsic(module, kind, call)?,
            (Generic::Identity, &[value, ..]) => self.copy(value),
            (Generic::Constant(_), _) if result == Type::VOID => Value::NONE,
            (Generic::Constant(bits), _) if bits == 0 || result.is_int() => self.f.leaf(Op::constant(bits), result),
            (Generic::ObjectSize, &[_, lower_bound, ..]) if result.is_small_int() => {
                let unknown = if self.f.const_bits(lower_bound)? != 0 { 0 } else { u64::MAX };
                self.f.constant(result, unknown)
            }
            _ => return None,
        })
    }

    /// Combines the lanes in order where that matters, and as a balanced tree elsewhere.
    fn reduce(&mut self, op: Op, flags: Flags, start: Option<Value>, vector: Value) -> Option<Value> {
        let (ty, mut terms) = (self.ty(vector), self.lanes_of(vector)?);
        let mut combine = |a, b| self.flagged(op, ty.lane(), flags, &[a, b]);
        while terms.len() > 1 && (start.is_none() || flags.contains(Flags::REASSOC)) {
            terms = terms.chunks(2).filter_map(|pair| pair.iter().copied().reduce(&mut combine)).collect();
        }
        start.into_iter().chain(terms).reduce(combine)
    }
}
