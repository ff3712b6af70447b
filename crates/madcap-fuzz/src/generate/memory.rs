//! Loads, stores and copies.

use super::Generator;
use super::values::{cast, without_payload};
use crate::program::{Expression, INPUT_BYTES, OUTPUT_BYTES, REGION_BYTES, Vendor};
use crate::types::{I32, Numeric, Type};

/// Lines that leave an address in `%.at`. `$0` is a pointer and `$1` an `i32`, which they may use.
pub(super) struct Address {
    pub lines: String,
    pub pointer_type: &'static str,
    pub alignment: u32,
    pub operands: Vec<Expression>,
}

/// A pointer's type, its value and the size of what it points at.
type Base<'a> = (&'static str, &'a str, u32);

pub(super) const ANY_REGION: Base = ("ptr", "$0", REGION_BYTES);
pub(super) const SHARED_REGION: Base = ("ptr addrspace(3)", "%shared3", REGION_BYTES);
const INPUT: Base = ("ptr addrspace(1)", "%input", INPUT_BYTES);
const TABLE: Base = ("ptr addrspace(4)", "@table", REGION_BYTES);

impl Generator {
    /// A place for `size` bytes, at a constant offset or at an index.
    pub(super) fn address(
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
        let lines = match self.rng.u32(..6) {
            _ if index.is_none() => step("%.at", base, &format!("i32 {first}")),
            0 => masked + &step("%.row", base, "i32 %.index") + &step("%.at", "%.row", &format!("i64 {first}")),
            1 => {
                let (flag, extend) = (self.pick(&["", "nsw ", "nuw "]), self.pick(&["sext", "zext", "zext nneg"]));
                format!("{masked}%.sum = add {flag}i32 %.index, {first}\n%.wide = {extend} i32 %.sum to i64\n")
                    + &step("%.at", base, "i64 %.wide")
            }
            4 => {
                let flag = self.pick(&["", "nsw ", "nuw "]);
                format!("{masked}%.sum = sub {flag}i32 {}, %.index\n", first + reach - 1)
                    + &step("%.at", base, "i32 %.sum")
            }
            5 if reach > 1 => {
                let (low, flag) = (self.rng.u32(..reach), self.pick(&["or", "xor", "or disjoint"]));
                let mask = if flag == "or disjoint" || self.one_in(2) { (reach - 1) & !low } else { reach - 1 };
                format!("%.index = and i32 $1, {mask}\n%.sum = {flag} i32 %.index, {low}\n")
                    + &step("%.at", base, "i32 %.sum")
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
        let slot = self.rng.choice(&self.open_slots).cloned().filter(|_| !self.one_in(4));
        let base = match &slot {
            Some(slot) => ("ptr", slot.as_str(), REGION_BYTES),
            None if self.index == 0 => self.pick(bases),
            None => ANY_REGION,
        };
        let (alignment, index) = (self.alignment_for(size), self.one_in(2).then(|| self.expression(I32, depth.min(1))));
        self.address(base, size, alignment, index)
    }

    pub(super) fn load_from(&mut self, address: Address, ty: Numeric) -> Expression {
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
        if self.one_in(24) {
            let lines = "%.index = and i32 $1, 1\n%.entry = getelementptr ptr, ptr addrspace(1) @rows, i32 %.index\n%.at = load ptr, ptr addrspace(1) %.entry\n";
            let operands = vec![Expression::literal(I32, "0"), self.leaf(&I32.into())];
            return self
                .load_from(Address { lines: lines.to_owned(), pointer_type: "ptr", alignment: 16, operands }, ty);
        }
        let packet = (if self.vendor == Vendor::Amd { "ptr addrspace(4)" } else { "ptr" }, "%packet", REGION_BYTES);
        let address = self.any_address(
            &[ANY_REGION, ANY_REGION, ANY_REGION, SHARED_REGION, INPUT, TABLE, packet],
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
    pub(super) fn store_to(&mut self, address: Address, ty: Numeric, value: Expression) {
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
        let round_trip = |at| {
            format!(
                "store {volatile}{ty} $0, ptr {at}, align {alignment}\n$r = load {volatile}{ty}, ptr {at}, align {alignment}\n"
            )
        };
        if self.vendor == Vendor::Nvidia && self.one_in(8) {
            let grow = "%.top = call ptr @llvm.stacksave.p0()\n%.more = and i32 $1, 63\n%.size = add i32 %.more, 512\n%.fresh = alloca i8, i32 %.size, align 16\n";
            let text = format!("{grow}{}call void @llvm.stackrestore.p0(ptr %.top)", round_trip("%.fresh"));
            return Expression::template(
                ty.clone(),
                text,
                [self.expression(ty.clone(), depth), self.leaf(&I32.into())],
            );
        }
        let text = round_trip("%spare");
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

    /// Writes every variable and both private regions to the thread's output, as far as there is room.
    pub(super) fn write_results(&mut self) {
        let mut values = Vec::new();
        for whole in (0..self.counters).map(|variable| self.variable(variable)) {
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
