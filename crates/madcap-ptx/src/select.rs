//! The last pass: finds the groups of operations that are one PTX instruction. The printer then goes one by one.

use madcap_ir::*;
use madcap_opt::Editor;

use crate::Context;

/// The meaning of an [`Op::Target`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TargetOp {
    /// The low half of `a * b + c`.
    Mad,
    /// Two 32-bit factors give a 64-bit product. ptxas adds to it in the same instruction, which it does not for `mad.wide`.
    WideSigned,
    WideUnsigned,
    /// Two floats, low then high, rounded to a pair of halves or bfloats.
    RoundPair,
    /// The bytes of a word that a `prmt` selector picks.
    Permute,
    /// The hardware's approximations.
    Log2,
    Sin,
    Cos,
    Tanh,
    /// Whether a flat pointer points into the stack.
    IsLocal,
    /// Gives the top of the stack, as a local pointer.
    SaveStack,
    RestoreStack,
    Trap,
    /// The pieces of the function's result.
    StoreResult,
    /// A function, then the pieces of its arguments. Gives a tuple of the pieces of its result.
    Call,
    /// The same through a pointer.
    CallIndirect(CallId),
}

const PLAIN: [TargetOp; 15] = {
    use TargetOp::*;
    [
        Mad,
        WideSigned,
        WideUnsigned,
        RoundPair,
        Permute,
        Log2,
        Sin,
        Cos,
        Tanh,
        IsLocal,
        SaveStack,
        RestoreStack,
        Trap,
        StoreResult,
        Call,
    ]
};

impl TargetOp {
    pub fn from_code(code: u32) -> Self {
        PLAIN
            .get(code as usize)
            .copied()
            .unwrap_or_else(|| Self::CallIndirect(CallId::from_u32(code - PLAIN.len() as u32)))
    }

    pub fn of(op: Op) -> Option<Self> {
        if let Op::Target(code) = op { Some(Self::from_code(code)) } else { None }
    }
}

impl From<TargetOp> for Op {
    fn from(op: TargetOp) -> Self {
        Self::Target(match op {
            TargetOp::CallIndirect(call) => PLAIN.len() as u32 + call.as_u32(),
            _ => PLAIN.iter().take_while(|&&plain| plain != op).count() as u32,
        })
    }
}

/// For listings.
pub fn target_op_name(code: u32) -> String {
    match TargetOp::from_code(code) {
        TargetOp::CallIndirect(_) => "CallIndirect".into(),
        op => format!("{op:?}"),
    }
}

pub fn select(e: &mut Editor<'_>, cx: &Context<'_>) {
    e.sweep(|e, value| {
        let Inst { op, ty, args: [a, b, _], .. } = e[value];
        match op {
            Op::Mul | Op::Shl if ty == Type::I64 => wide_product(e, op, a, b),
            Op::Add => multiply_add(e, ty, a, b).or_else(|| multiply_add(e, ty, b, a)),
            Op::PtrAdd => multiply_add(e, ty, b, a),
            Op::Build if ty.is_float() && cx.sm() >= 80 && !cx.flushes => round_pair(e, value),
            Op::Branch if e[a].op == Op::Xor && e.bits_of(e[a].args[1]) == Some(1) => {
                let block = e.block();
                e.f[value].args[0] = e[a].args[0];
                e.f[block].succs.swap(0, 1);
                None
            }
            Op::SExt if e.ty(a) == Type::I8 => signed_byte(e, a, ty),
            _ => None,
        }
    });
}

fn wide_product(e: &mut Editor<'_>, op: Op, a: Value, mut b: Value) -> Option<Value> {
    if op == Op::Shl {
        b = e.constant(Type::I64, 1 << e.bits_of(b).filter(|&amount| amount < 31)?);
    }
    let op = match [a, b] {
        factors if factors.iter().all(|&factor| e.fits_unsigned(factor, 32)) => TargetOp::WideUnsigned,
        factors if factors.iter().all(|&factor| e.fits_signed(factor, 32)) => TargetOp::WideSigned,
        _ => return None,
    };
    let factors = [a, b].map(|factor| e.cast(Op::Trunc, factor, Type::I32));
    Some(e.emit(op.into(), Type::I64, &factors))
}

/// A product in another block may have been hoisted out of a loop, and stays there.
fn multiply_add(e: &mut Editor<'_>, ty: Type, product: Value, addend: Value) -> Option<Value> {
    let [a, b, _] = e.only_use(product, Op::Mul).filter(|_| e.home(product) == e.block())?.args;
    Some(e.emit(TargetOp::Mad.into(), ty, &[a, b, addend]))
}

/// One `prmt` both picks a byte and extends its sign.
fn signed_byte(e: &mut Editor<'_>, byte: Value, ty: Type) -> Option<Value> {
    let Inst { op: Op::Extract(index), args: [word, ..], .. } = e[byte] else { return None };
    // A byte of a call's results has a register to itself.
    if e.ty(word).is_compound() {
        return None;
    }
    let selector = e.constant(Type::I32, (0x8880 + 0x1111 * index).into());
    let extended = e.emit(TargetOp::Permute.into(), Type::I32, &[word, selector]);
    Some(e.resize(extended, ty, Op::SExt))
}

fn round_pair(e: &mut Editor<'_>, build: Value) -> Option<Value> {
    let &[low, high] = e.f.args(build) else { return None };
    let single =
        |lane: Value| (e[lane].op == Op::FpTrunc && e.ty(e[lane].args[0]) == Type::F32).then(|| e[lane].args[0]);
    let singles = [single(low)?, single(high)?];
    Some(e.emit(TargetOp::RoundPair.into(), e.ty(build), &singles))
}
