//! The operations that only this back end has.

use madcap_ir::*;

macro_rules! target_operations {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// The meaning of an [`Op::Target`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum TargetOp {
            $($(#[$doc])* $name,)*
            /// A call through a pointer.
            CallIndirect(CallId),
        }

        /// By code. The codes after these are those of indirect calls.
        const PLAIN: &[TargetOp] = &[$(TargetOp::$name),*];
    };
}

target_operations! {
    /// The low half of `a * b + c`.
    Mad,
    /// Two 32-bit factors give a 64-bit product. ptxas adds to it in the same instruction, which it does not for `mad.wide`.
    WideSigned,
    WideUnsigned,
    /// Two floats, low then high, rounded to a pair of halves or bfloats.
    RoundPair,
    /// The bytes of two words that a `prmt` selector picks.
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
}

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
