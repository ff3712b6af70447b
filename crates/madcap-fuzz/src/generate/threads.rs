//! Atomics, and what threads do together.

use super::memory::{ANY_REGION, Address, SHARED_REGION};
use super::{Generator, MOST_BITS};
use crate::program::{Expression, REGION_BYTES, Vendor};
use crate::types::{I1, I32, Numeric, Type};

impl Generator {
    pub(super) fn atomic(&mut self) {
        let ty = Numeric::int(self.pick(&[8, 16, 32, 32, 32, 64]));
        let scope = self
            .pick(&["", if self.vendor == Vendor::Amd { "syncscope(\"agent\") " } else { "syncscope(\"device\") " }]);
        let (size, ordering) =
            (ty.bits() / 8, self.pick(&["monotonic", "monotonic", "acquire", "release", "acq_rel", "seq_cst"]));
        if self.index == 0 && self.one_in(4) {
            // Each total has one operation of one width, so that the order of the threads does not matter.
            let (index, name) = self.pick(&[(0, "add"), (1, "xor"), (2, "umax"), (3, "min"), (4, "or")]);
            let offset = 32 * index + 2 * size;
            let text = format!(
                "%.at = getelementptr i8, ptr addrspace(1) %totals, i32 {offset}\n%.old = atomicrmw {name} ptr addrspace(1) %.at, {ty} $0 {scope}{ordering}"
            );
            let operand = self.expression(ty, 1);
            return self.effect(Expression::template(Type::Void, text, [operand]));
        }
        let bases = [ANY_REGION, SHARED_REGION, ("ptr", "%region", REGION_BYTES), ("ptr", "%shared", REGION_BYTES)];
        let base = if self.index == 0 { self.pick(&bases) } else { ANY_REGION };
        let index = self.one_in(2).then(|| self.leaf(&I32.into()));
        let Address { lines, pointer_type, mut operands, .. } = self.address(base, size, size, index);
        let at = format!("{pointer_type} %.at");
        let text = match self.rng.u32(..8) {
            0 => format!(
                "%.now = load atomic {ty}, {at} {scope}{}, align {size}\n%.same = icmp slt {ty} $3, 0\n%.expected = select i1 %.same, {ty} %.now, {ty} $3\n\
                 %.pair = cmpxchg {at}, {ty} %.expected, {ty} $2 {scope}{ordering} monotonic\n%.old = extractvalue {{ {ty}, i1 }} %.pair, 0\n\
                 %.swapped = extractvalue {{ {ty}, i1 }} %.pair, 1\n%.bit = zext i1 %.swapped to {ty}\n$r = add {ty} %.old, %.bit",
                self.pick(&["monotonic", "acquire", "seq_cst"]),
            ),
            1 => format!(
                "$r = load {ty}, {at}\nstore atomic {ty} $2, {at} {scope}{}, align {size}",
                self.pick(&["monotonic", "release", "seq_cst"])
            ),
            2 => format!(
                "$r = load {ty}, {at}\nfence {scope}{}\nstore {ty} $2, {at}",
                self.pick(&["acquire", "release", "acq_rel", "seq_cst"])
            ),
            // Whole numbers keep clear of the subnormals that some atomic units flush.
            3 if self.mix.has_floats && size > 1 => {
                let float = match size {
                    2 => self.pick(&["half", "bfloat"]),
                    4 => "float",
                    _ => "double",
                };
                format!(
                    "%.a = sitofp {ty} $2 to {float}\n%.b = sitofp {ty} $3 to {float}\nstore {float} %.a, {at}\n\
                     %.old = atomicrmw {} {at}, {float} %.b {scope}{ordering}\n$r = bitcast {float} %.old to {ty}",
                    self.pick(&["fadd", "fsub", "fmin", "fmax", "xchg"])
                )
            }
            _ => {
                let names = [
                    "xchg",
                    "add",
                    "sub",
                    "and",
                    "nand",
                    "or",
                    "xor",
                    "max",
                    "min",
                    "umax",
                    "umin",
                    "uinc_wrap",
                    "udec_wrap",
                    "usub_cond",
                    "usub_sat",
                ];
                format!("$r = atomicrmw {} {at}, {ty} $2 {scope}{ordering}", self.pick(&names))
            }
        };
        operands.extend(self.expressions::<2>(ty, 1));
        self.keep(Expression::template(ty, lines + &text, operands));
    }

    /// Only where every thread of the block comes.
    pub(super) fn meeting(&mut self) {
        let (across, is_nvidia) = (self.rng.u32(..self.threads.min(32)), self.vendor == Vendor::Nvidia);
        let (ty, operand, text) = match self.rng.u32(..4) {
            0 if is_nvidia => {
                (I32, I32, format!("$r = call i32 @llvm.nvvm.shfl.sync.bfly.i32(i32 -1, i32 $0, i32 {across}, i32 31)"))
            }
            0 => (
                I32,
                I32,
                format!(
                    "%.lane = xor i32 %thread, {across}\n%.byte = shl i32 %.lane, 2\n$r = call i32 @llvm.amdgcn.ds.bpermute(i32 %.byte, i32 $0)"
                ),
            ),
            1 if is_nvidia => (I32, I1, "$r = call i32 @llvm.nvvm.vote.ballot.sync(i32 -1, i1 $0)".to_owned()),
            _ => {
                let (ty, other) = (self.numeric_where(|_| true).unwrap_or(I32), self.rng.u32(..self.threads));
                let barrier = match self.vendor {
                    Vendor::Nvidia => "call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)",
                    Vendor::Amd => {
                        "fence syncscope(\"workgroup\") release\ncall void @llvm.amdgcn.s.barrier()\nfence syncscope(\"workgroup\") acquire"
                    }
                };
                let slot = |name: &str, thread: &str| {
                    format!("{name} = getelementptr [{} x i8], ptr addrspace(3) @exchange, i32 {thread}", MOST_BITS / 8)
                };
                let text = format!(
                    "{}\nstore {ty} $0, ptr addrspace(3) %.own, align 16\n{barrier}\n%.other = xor i32 %thread, {other}\n{}\n\
                     $r = load {ty}, ptr addrspace(3) %.theirs, align 16\n{barrier}",
                    slot("%.own", "%thread"),
                    slot("%.theirs", "%.other"),
                );
                (ty, ty, text)
            }
        };
        let operand = self.expression(operand, 1);
        self.keep(Expression::template(ty, text, [operand]));
    }
}
