//! Rough costs in machine instructions, by which the optimiser weighs code.

use madcap_ir::*;

use crate::Editor;

impl Editor<'_> {
    pub fn cost(&self, value: Value) -> u32 {
        use Op::*;
        let Inst { op, ty, args: [_, second, _], .. } = self[value];
        let each = match op {
            Phi | Jump | Bitcast | Trunc | Freeze | PtrToInt | IntToPtr | SpaceCast | FNeg | FAbs => return 0,
            Extract(_) | Insert(_) | Build | Shuffle(_) | LifetimeStart | LifetimeEnd | Alloca(..) => return 0,
            Load(_) | Store(_) | Intrinsic(_) | Asm(_) => return 1,
            Call(_) | MemCopy(_) | MemMove(_) | MemSet(_) => return 20,
            UDiv | SDiv | URem | SRem if self.f.const_bits(second).is_some() => 4,
            UDiv | SDiv | URem | SRem | FRem | Pow | Powi | Tan | Asin | Acos | Atan | Atan2 | Sinh | Cosh => 20,
            FDiv | Sqrt | Exp | Exp2 | Exp10 | Log | Log2 | Log10 | Sin | Cos | SinPi | CosPi | Tanh => 8,
            _ if ty.is_int() => ty.width().div_ceil(64),
            _ => 1,
        };
        each * if ty.is_vector() { ty.lanes() } else { 1 }
    }

    /// Whether an instruction may run where it would not have.
    pub fn can_speculate(&self, value: Value) -> bool {
        use Op::*;
        let inst = &self[value];
        match inst.op {
            UDiv | SDiv | URem | SRem => self.f.const_signed(inst.args[1]).is_some_and(|by| by != 0 && by != -1),
            Phi | Load(_) | Call(_) | Asm(_) | Alloca(..) => false,
            // One that takes an address may fault, though it reads nothing that changes.
            Intrinsic(_) if self.f.args(value).iter().any(|&arg| self.ty(arg).is_pointer()) => false,
            op => inst.effects().is_empty() && !op.is_terminator(),
        }
    }

    pub fn has_convergent(&self, block: Block) -> bool {
        self.f[block].insts.iter().any(|&value| self[value].flags.contains(Flags::CONVERGENT))
    }
}
