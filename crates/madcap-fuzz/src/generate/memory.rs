//! Loads, stores, atomics and what threads do together.

use super::values::{cast, without_payload};
use super::{Generator, MOST_BITS};
use crate::program::{Expression, INPUT_BYTES, OUTPUT_BYTES, REGION_BYTES, Vendor};
use crate::types::{I1, I32, Numeric, Type};

/// Lines that leave an address in `%.at`. `$0` is a pointer and `$1` an `i32`, which they may use.
struct Address {
    lines: String,
    pointer_type: &'static str,
    alignment: u32,
    operands: Vec<Expression>,
}

/// A pointer's type, its value and the size of what it points at.
type Base = (&'static str, &'static str, u32);

const ANY_REGION: Base = ("ptr", "$0", REGION_BYTES);
const SHARED_REGION: Base = ("ptr addrspace(3)", "%shared3", REGION_BYTES);
const INPUT: Base = ("ptr addrspace(1)", "%input", INPUT_BYTES);
const TABLE: Base = ("ptr addrspace(4)", "@table", REGION_BYTES);

impl Generator {
    /// A place for `size` bytes, at a constant offset or at an index.
    fn address(
        &mut self,
        (pointer_type, base, room): Base,
        size: u32,
        alignment: u32,
        index: Option<Expression>,
    ) -> Address {
        let places = (room - size) / alignment + 1;
        let reach = if index.is_some() { 1 << self.rng.u32(..=places.ilog2()) } else { 1 };
        // Neighbouring accesses invite merging, so offsets are mostly small.
        let spread = if self.one_in(2) { places - reach + 1 } else { (places - reach + 1).min(4) };
        let (first, flag, element) =
            (self.rng.u32(..spread), self.pick(&["", "inbounds ", "inbounds nuw "]), format!("[{alignment} x i8]"));
        let masked = format!("%.index = and i32 $1, {}\n", reach - 1);
        let step = |to: &str, from: &str, index: &str| {
            format!("{to} = getelementptr {flag}{element}, {pointer_type} {from}, {index}\n")
        };
        let lines = match self.rng.u32(..4) {
            _ if index.is_none() => step("%.at", base, &format!("i32 {first}")),
            0 => masked + &step("%.row", base, "i32 %.index") + &step("%.at", "%.row", &format!("i64 {first}")),
            1 => {
                let (flag, extend) = (self.pick(&["", "nsw ", "nuw "]), self.pick(&["sext", "zext", "zext nneg"]));
                format!("{masked}%.sum = add {flag}i32 %.index, {first}\n%.wide = {extend} i32 %.sum to i64\n")
                    + &step("%.at", base, "i64 %.wide")
            }
            // The index alone is negative, or wraps, and only the sum is in range.
            2 => {
                let (bias, extend) = (self.pick(&[1, 7, 1000, 1 << 31]), self.pick(&["sext", "zext"]));
                let sum = format!(
                    "%.less = sub i32 %.index, {}\n%.sum = add i32 %.less, {}\n",
                    bias as i32,
                    (first + bias) as i32
                );
                format!("{masked}{sum}%.wide = {extend} i32 %.sum to i64\n") + &step("%.at", base, "i64 %.wide")
            }
            _ => masked + &step("%.row", base, &format!("i32 {first}")) + &step("%.at", "%.row", "i32 %.index"),
        };
        let pointer = if base == "$0" { self.expression(Type::Pointer, 1) } else { Expression::literal(I32, "0") };
        Address {
            lines,
            pointer_type,
            alignment,
            operands: vec![pointer, index.unwrap_or_else(|| Expression::literal(I32, "0"))],
        }
    }

    fn alignment_for(&mut self, size: u32) -> u32 {
        let natural = size.next_power_of_two().min(16);
        if self.one_in(4) { 1 << self.rng.u32(..=4) } else { natural }
    }

    fn any_address(&mut self, bases: &[Base], size: u32, depth: u32) -> Address {
        let base = if self.index == 0 { self.pick(bases) } else { ANY_REGION };
        let (alignment, index) = (self.alignment_for(size), self.one_in(2).then(|| self.expression(I32, depth.min(1))));
        self.address(base, size, alignment, index)
    }

    fn load_from(&mut self, address: Address, ty: Numeric) -> Expression {
        let (Address { lines, pointer_type, alignment, operands }, stored) = (address, ty.in_whole_bytes());
        let volatile = if self.one_in(24) { "volatile " } else { "" };
        let loaded = Expression::template(
            stored,
            format!("{lines}$r = load {volatile}{stored}, {pointer_type} %.at, align {alignment}"),
            operands,
        );
        if stored == ty { loaded } else { cast("trunc", loaded, ty) }
    }

    pub(super) fn load(&mut self, ty: Numeric, depth: u32) -> Expression {
        let address = self.any_address(
            &[ANY_REGION, ANY_REGION, ANY_REGION, SHARED_REGION, INPUT, TABLE],
            ty.in_whole_bytes().bits() / 8,
            depth,
        );
        self.load_from(address, ty)
    }

    pub(super) fn load_input(&mut self, ty: Numeric) -> Expression {
        let (size, base) =
            (ty.in_whole_bytes().bits() / 8, if self.index == 0 { INPUT } else { ("ptr", "%region", REGION_BYTES) });
        let index = (!self.one_in(4)).then(|| Expression::literal(I32, "%id"));
        let address = self.address(base, size, size.next_power_of_two().min(16), index);
        self.load_from(address, ty)
    }

    /// Stores a value in a form whose every bit is specified.
    fn store_to(&mut self, address: Address, ty: Numeric, value: Expression) {
        let (Address { mut lines, pointer_type, alignment, mut operands }, stored) = (address, ty.in_whole_bytes());
        operands.push(if stored == ty { value } else { cast(self.pick(&["zext", "sext"]), value, stored) });
        if !ty.is_int() {
            lines += &without_payload(ty, "$2", "%.plain");
        }
        let (volatile, value) =
            (if self.one_in(24) { "volatile " } else { "" }, if ty.is_int() { "$2" } else { "%.plain" });
        self.effect(Expression::template(
            Type::Void,
            format!("{lines}store {volatile}{stored} {value}, {pointer_type} %.at, align {alignment}"),
            operands,
        ));
    }

    pub(super) fn store(&mut self) {
        let ty = self.numeric_where(|_| true).unwrap_or(I32);
        let size = ty.in_whole_bytes().bits() / 8;
        let mut address = self.any_address(&[ANY_REGION, ANY_REGION, SHARED_REGION], size, 1);
        let value = self.expression(ty, 2);
        if !self.one_in(4) || !size.is_power_of_two() || size > 8 {
            return self.store_to(address, ty, value);
        }
        // A run of neighbours, read and written in any order.
        address.operands[0] = self.leaf(&Type::Pointer);
        for _ in 0..self.rng.u32(2..8) {
            let place = |generator: &mut Self| {
                let offset = size * generator.rng.u32(..8);
                let lines = format!("%.at = getelementptr inbounds i8, ptr $0, i64 {offset}\n");
                let operands = vec![address.operands[0].clone(), Expression::literal(I32, "0")];
                Address { lines, pointer_type: "ptr", alignment: 1 << (offset | 16).trailing_zeros(), operands }
            };
            let (from, to) = (place(self), place(self));
            let loaded = self.load_from(from, ty);
            match (0..self.counters)
                .find(|&variable| self.function.variables[variable].0 == ty.into() && self.rng.bool())
            {
                Some(variable) if self.one_in(2) => self.assign(variable, loaded),
                Some(variable) => self.store_to(to, ty, self.variable(variable)),
                None => self.store_to(to, ty, loaded),
            }
        }
    }

    /// Stores any value as it is, padding and all, and loads it back.
    pub(super) fn through_memory(&mut self, ty: &Type, depth: u32) -> Expression {
        let (volatile, alignment) = (self.pick(&["", "volatile "]), self.pick(&[1, 2, 4, 16]));
        let text = format!(
            "store {volatile}{ty} $0, ptr %spare, align {alignment}\n$r = load {volatile}{ty}, ptr %spare, align {alignment}"
        );
        Expression::template(ty.clone(), text, [self.expression(ty.clone(), depth)])
    }

    pub(super) fn transfer(&mut self) {
        let size = self.pick(&[1, 2, 3, 4, 7, 8, 12, 16, 24, 31, 32, 48, 64]);
        let [to, from] = [(); 2].map(|()| {
            let alignment = 1 << self.rng.u32(..=4);
            (alignment * self.rng.u32(..=(REGION_BYTES - size) / alignment), alignment)
        });
        let (length, named) = match self.one_in(3) {
            true => (format!("%.length = urem i32 $2, {}\n", size + 1), "%.length".to_owned()),
            false => (String::new(), size.to_string()),
        };
        let start = format!("{length}%.to = getelementptr i8, ptr $0, i32 {}\n", to.0);
        let (second, text) = if self.one_in(3) {
            (
                self.expression(Numeric::int(8), 1),
                format!("{start}call void @llvm.memset.p0.i32(ptr align {} %.to, i8 $1, i32 {named}, i1 false)", to.1),
            )
        } else {
            let name = if to.0.abs_diff(from.0) >= size && self.one_in(2) { "memcpy" } else { "memmove" };
            let call = format!(
                "call void @llvm.{name}.p0.p0.i32(ptr align {} %.to, ptr align {} %.from, i32 {named}, i1 false)",
                to.1, from.1
            );
            (
                self.expression(Type::Pointer, 1),
                format!("{start}%.from = getelementptr i8, ptr $1, i32 {}\n{call}", from.0),
            )
        };
        let operands = [self.expression(Type::Pointer, 1), second, self.leaf(&I32.into())];
        self.effect(Expression::template(Type::Void, text, operands));
    }

    /// Only in the kernel, where it is known which pointers are not to the stack.
    pub(super) fn atomic(&mut self) {
        let ty = Numeric::int(self.pick(&[8, 16, 32, 32, 32, 64]));
        let scope = self
            .pick(&["", if self.vendor == Vendor::Amd { "syncscope(\"agent\") " } else { "syncscope(\"device\") " }]);
        let (size, ordering) =
            (ty.bits() / 8, self.pick(&["monotonic", "monotonic", "acquire", "release", "acq_rel", "seq_cst"]));
        if self.one_in(4) {
            // Each total has one operation of one width, so that the order of the threads does not matter.
            let (index, name) = self.pick(&[(0, "add"), (1, "xor"), (2, "umax"), (3, "min"), (4, "or")]);
            let offset = 32 * index + 2 * size;
            let text = format!(
                "%.at = getelementptr i8, ptr addrspace(1) %totals, i32 {offset}\n%.old = atomicrmw {name} ptr addrspace(1) %.at, {ty} $0 {scope}{ordering}"
            );
            let operand = self.expression(ty, 1);
            return self.effect(Expression::template(Type::Void, text, [operand]));
        }
        let base = self.pick(&[SHARED_REGION, ("ptr", "%region", REGION_BYTES), ("ptr", "%shared", REGION_BYTES)]);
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

    /// Assigns a value to a variable of its type, or else stores it.
    pub(super) fn keep(&mut self, value: Expression) {
        match ((0..self.counters).rev().find(|&variable| self.function.variables[variable].0 == value.ty), &value.ty) {
            (Some(variable), _) => self.assign(variable, value),
            (None, &Type::Numeric(ty)) => {
                let address = self.any_address(&[ANY_REGION], ty.in_whole_bytes().bits() / 8, 0);
                self.store_to(address, ty, value);
            }
            _ => self.effect(value),
        }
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

    /// Writes every variable and both private regions to the thread's output, as far as there is room.
    pub(super) fn write_results(&mut self) {
        let mut values = Vec::new();
        for whole in (0..self.function.variables.len()).map(|variable| self.variable(variable)) {
            match &whole.ty {
                Type::Numeric(ty) => values.push((*ty, whole)),
                Type::Struct(fields) => values.extend(fields.iter().enumerate().map(|(index, &ty)| {
                    (
                        ty,
                        Expression::template(
                            ty,
                            format!("$r = extractvalue {} $0, {index}", whole.ty),
                            [whole.clone()],
                        ),
                    )
                })),
                _ => values.push((I32, Expression::template(I32, "$r = load i32, ptr $0", [whole]))),
            }
        }
        let place = |offset| format!("%.at = getelementptr inbounds i8, ptr addrspace(1) %output, i32 {offset}\n");
        for (region, offset) in [("%local", 0), ("%shared", REGION_BYTES)] {
            let copy = format!(
                "call void @llvm.memcpy.p1.p0.i32(ptr addrspace(1) align 16 %.at, ptr align 16 {region}, i32 {REGION_BYTES}, i1 false)"
            );
            // Copying a stack slot whole keeps it from being split up, so it is not always done.
            if self.one_in(2) {
                self.effect(Expression::template(Type::Void, place(offset) + &copy, []));
            }
        }
        let mut offset = 2 * REGION_BYTES;
        for (ty, value) in values {
            let size = ty.in_whole_bytes().bits() / 8;
            let alignment = size.next_power_of_two().min(16);
            offset = offset.next_multiple_of(alignment) + size;
            if offset <= OUTPUT_BYTES {
                let operands = vec![Expression::literal(I32, "0"); 2];
                self.store_to(
                    Address { lines: place(offset - size), pointer_type: "ptr addrspace(1)", alignment, operands },
                    ty,
                    value,
                );
            }
        }
    }
}
