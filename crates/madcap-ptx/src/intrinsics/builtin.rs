//! The intrinsics that are rewritten in the shared IR, where its passes can see through them.

use madcap_ir::*;
use madcap_opt::Editor;

use crate::ops::TargetOp;
use crate::{Context, space};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Builtin {
    /// An operation on the same operands and types.
    Same(Op),
    Rotate(Op),
    SwapHalves,
    /// The low or the high word of a double.
    WordOfDouble(u32),
    DoubleFromWords,
    /// A change of type or address space that keeps the meaning.
    Cast,
    /// `ldg` and `ldu`.
    ReadOnlyLoad,
    Atomic(AtomicOp, Scope),
    Reflect,
    Trap,
    SaveStack,
    RestoreStack,
    /// There is only the default, to nearest.
    RoundingMode,
    Nothing,
}

impl Builtin {
    pub fn named(name: &str) -> Option<Self> {
        use Builtin::*;
        if matches!(name, "__nvvm_reflect" | "__nvvm_reflect_ocl" | "llvm.nvvm.reflect") {
            return Some(Reflect);
        }
        if matches!(name, "llvm.get.rounding" | "llvm.flt.rounds") {
            return Some(RoundingMode);
        }
        let Some(name) = name.strip_prefix("llvm.nvvm.") else {
            return Some(match name.strip_prefix("llvm.")?.split('.').next()? {
                "ubsantrap" => Trap,
                "stacksave" => SaveStack,
                "stackrestore" => RestoreStack,
                _ => return None,
            });
        };
        let parts: Vec<_> = name.split('.').collect();
        Some(match parts[..] {
            ["mulhi", "s" | "i" | "ll"] => Same(Op::MulHiS),
            ["mulhi", "us" | "ui" | "ull"] => Same(Op::MulHiU),
            ["fabs"] | ["fabs", "f" | "d" | "f32" | "f64" | "f16" | "v2f16" | "bf16" | "v2bf16"] => Same(Op::FAbs),
            ["compiler", "warn" | "error", ..] => Nothing,
            ["sqrt", "f"] => Same(Op::Sqrt),
            ["rotate", "b32" | "b64"] => Rotate(Op::FunnelShl),
            ["rotate", "right", "b64"] => Rotate(Op::FunnelShr),
            ["swap", "lo", "hi", "b64"] => SwapHalves,
            ["d2i", "lo"] => WordOfDouble(0),
            ["d2i", "hi"] => WordOfDouble(1),
            ["lohi", "i2d"] => DoubleFromWords,
            ["bitcast" | "move", ..] | ["internal", "addrspace", "wrap", ..] | ["ptr", _, "to", _, ..] => Cast,
            ["ldg" | "ldu", "global", ..] => ReadOnlyLoad,
            ["atomic", "load", "inc", ..] => Atomic(AtomicOp::IncWrap, Scope::Device),
            ["atomic", "load", "dec", ..] => Atomic(AtomicOp::DecWrap, Scope::Device),
            ["atomic", "load", "add", ..] => Atomic(AtomicOp::FAdd, Scope::Device),
            ["atomic", operation, "gen", kind, scope @ ("cta" | "sys"), ..] => {
                let operation = match (operation, kind) {
                    ("add", "f") => AtomicOp::FAdd,
                    ("exch", _) => AtomicOp::Exchange,
                    ("inc", _) => AtomicOp::IncWrap,
                    ("dec", _) => AtomicOp::DecWrap,
                    // The extra operand tells it apart.
                    ("cas", _) => AtomicOp::Exchange,
                    _ => AtomicOp::from_name(operation.as_bytes())?,
                };
                Atomic(operation, if scope == "cta" { Scope::Block } else { Scope::System })
            }
            _ => return None,
        })
    }

    /// Nothing if the operands do not suit it.
    pub fn expand(self, e: &mut Editor<'_>, cx: &Context<'_>, ty: Type, args: &[Value]) -> Option<Value> {
        let result = match (self, args) {
            (Self::Same(op), _) if args.iter().all(|&arg| e.ty(arg) == ty) => {
                let shape = if ty.is_int() { Shape::Int(args.len()) } else { Shape::Float(args.len()) };
                (op.shape() == shape && (ty.is_int() || ty.is_float())).then(|| e.emit(op, ty, args))?
            }
            (Self::Rotate(op), &[value, amount])
                if ty.is_small_int() && [ty, Type::I32] == [e.ty(value), e.ty(amount)] =>
            {
                let amount = e.unsigned_as(amount, ty);
                e.emit(op, ty, &[value, value, amount])
            }
            (Self::Nothing, _) => Value::NONE,
            (Self::SwapHalves, &[value]) if e.ty(value) == Type::I64 => {
                let halves = [1, 0].map(|index| e.extract(value, index, Type::I32));
                e.join(Type::I64, &halves)
            }
            (Self::WordOfDouble(index), &[value]) if e.ty(value) == Type::F64 => {
                e.to_units(value, Type::I32)[index as usize]
            }
            (Self::DoubleFromWords, &[low, high]) if [e.ty(low), e.ty(high)] == [Type::I32; 2] => {
                e.from_units(args, Type::F64)
            }
            (Self::Cast, &[value]) if e.ty(value).is_address() && ty.is_address() => e.cast(Op::SpaceCast, value, ty),
            (Self::Cast, &[value]) => {
                let is_number = |ty: Type| ty.is_small_int() || ty == Type::F32 || ty == Type::F64;
                (is_number(ty) && is_number(e.ty(value)) && ty.width() == e.ty(value).width())
                    .then(|| e.cast(Op::Bitcast, value, ty))?
            }
            (Self::ReadOnlyLoad, &[address, ref align @ ..])
                if e.ty(address).is_address() && e.types().is_sized(ty) =>
            {
                let align = align.first().and_then(|&align| e.bits_of(align)).filter(|&bytes| bytes > 0);
                let align = Align::of(align.unwrap_or(e.types().align(ty)));
                let address = e.cast(Op::SpaceCast, address, Type::pointer(space::GLOBAL));
                e.load(ty, address, Access { hints: Hints::INVARIANT, ..Access::aligned(align) })
            }
            (Self::Atomic(operation, scope), &[address, ref operands @ ..]) if e.ty(address).is_address() => {
                let suits = if operation.is_float() { ty.is_float() } else { ty.is_small_int() };
                let access =
                    Access { ordering: Ordering::Relaxed, scope, ..Access::aligned(Align::of(e.types().size(ty))) };
                let op = match operands {
                    [_] => Op::Atomic(operation, access),
                    [_, _] => Op::CompareSwap(access),
                    _ => return None,
                };
                (suits && operands.iter().all(|&operand| e.ty(operand) == ty)).then(|| e.emit(op, ty, args))?
            }
            (Self::Reflect, &[name]) if ty.is_small_int() => {
                let answer = reflect(e, cx, name)?;
                e.int(ty, answer)
            }
            (Self::Trap, _) => e.flagged(TargetOp::Trap.into(), Type::VOID, Flags::WRITES, &[]),
            (Self::SaveStack, []) if ty.is_address() => {
                let top = e.flagged(
                    TargetOp::SaveStack.into(),
                    Type::pointer(space::LOCAL),
                    Flags::READS | Flags::WRITES,
                    &[],
                );
                e.cast(Op::SpaceCast, top, ty)
            }
            (Self::RestoreStack, &[top]) if e.ty(top).is_address() => {
                let top = e.cast(Op::SpaceCast, top, Type::pointer(space::LOCAL));
                e.flagged(TargetOp::RestoreStack.into(), Type::VOID, Flags::READS | Flags::WRITES, &[top]);
                Value::NONE
            }
            (Self::RoundingMode, []) if ty.is_small_int() => e.constant(ty, 1),
            _ => return None,
        };
        (e.ty(result) == ty).then_some(result)
    }
}

/// The answer to `__nvvm_reflect`, if its argument is a constant string.
fn reflect(e: &Editor<'_>, cx: &Context<'_>, mut name: Value) -> Option<i64> {
    while e[name].op == Op::SpaceCast {
        name = e[name].args[0];
    }
    let Op::Symbol(symbol) = e[name].op else { return None };
    let text = &e.module.variable(symbol)?.initializer.as_ref()?.bytes;
    Some(match text.split(|&byte| byte == 0).next()? {
        b"__CUDA_ARCH" => 10 * i64::from(cx.sm()),
        b"__CUDA_FTZ" => e.module.flag("nvvm-reflect-ftz").unwrap_or(0),
        b"__CUDA_PREC_SQRT" => e.module.flag("nvvm-reflect-prec-sqrt").unwrap_or(0),
        _ => 0,
    })
}
