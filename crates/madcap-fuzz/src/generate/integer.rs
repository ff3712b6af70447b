//! Integer expressions. Where an operation has undefined cases, its template steers the operands clear of them.

use num_bigint::BigInt;

use super::Generator;
use super::values::{cast, intrinsic};
use crate::program::{Expression, Vendor};
use crate::types::{I32, Numeric};

const CONDITIONS: &[&str] = &["eq", "ne", "ult", "ule", "ugt", "uge", "slt", "sle", "sgt", "sge"];

fn power(exponent: u32) -> BigInt {
    BigInt::from(1) << exponent
}

impl Generator {
    /// Four bytes of one or two words, often in order or reversed, put together by shifts and masks.
    fn word_of_bytes(&mut self, depth: u32) -> Expression {
        let (order, mut text) = (self.rng.u32(..3), "%.word0 = and i32 $0, 0\n".to_owned());
        for at in 0..4 {
            let (word, from) = [(0, at), (0, 3 - at), (self.rng.u32(..2), self.rng.u32(..4))][order as usize];
            text += &format!(
                "%.low{at} = lshr i32 ${word}, {}\n%.byte{at} = and i32 %.low{at}, 255\n\
                 %.placed{at} = shl i32 %.byte{at}, {}\n%.word{} = or i32 %.word{at}, %.placed{at}\n",
                8 * from,
                8 * at,
                at + 1
            );
        }
        Expression::template(I32, text + "$r = add i32 %.word4, 0", self.expressions::<2>(I32, depth))
    }

    pub(super) fn integer(&mut self, ty: Numeric, depth: u32) -> Expression {
        if ty.width() == 1 && !self.one_in(3) {
            return self.condition(ty, depth);
        }
        let made = match self.weighted(&[16, 8, 3, 10, 4, 4, 2, 5, 2, 2, 3, 1]) {
            11 if ty == I32 => Some(self.word_of_bytes(depth)),
            1 => Some(self.shift(ty, depth)),
            2 if ty.width() > 1 => Some(self.division(ty, depth)),
            3 => self.resized(ty, depth),
            4 => {
                let name = self.pick(&["umin", "umax", "smin", "smax", "uadd.sat", "sadd.sat", "usub.sat", "ssub.sat"]);
                Some(intrinsic(name, ty, self.expressions::<2>(ty, depth)))
            }
            5 => Some(self.bit_counting(ty, depth)),
            6 => Some(intrinsic(self.pick(&["fshl", "fshr"]), ty, self.expressions::<3>(ty, depth))),
            7 if ty.width() >= 4 => Some(self.flagged(ty, depth)),
            8 => self.float_to_integer(ty, depth),
            9 => Some(self.with_overflow(ty, 0, depth)),
            10 if ty == I32 && self.vendor == Vendor::Nvidia && self.one_in(8) => {
                let (name, last) = self.pick(&[
                    ("prmt", ", i32 $2"),
                    ("mulhi.i", ""),
                    ("mulhi.ui", ""),
                    ("mul24.i", ""),
                    ("mul24.ui", ""),
                ]);
                Some(Expression::template(
                    ty,
                    format!("$r = call i32 @llvm.nvvm.{name}(i32 $0, i32 $1{last})"),
                    self.expressions::<3>(ty, depth),
                ))
            }
            10 if ty.width() >= 4 => Some(self.idiom(ty, depth)),
            _ => None,
        };
        made.unwrap_or_else(|| {
            let name = self.pick(&["add", "add", "sub", "mul", "and", "or", "xor"]);
            Expression::template(ty, format!("$r = {name} {ty} $0, $1"), self.expressions::<2>(ty, depth))
        })
    }

    fn condition(&mut self, ty: Numeric, depth: u32) -> Expression {
        let compared = self.lane_where(ty, |other| other.width() > 1).unwrap_or(ty);
        if !compared.is_int() {
            return self.float_condition(compared, depth);
        }
        if self.one_in(8) {
            return self.with_overflow(compared, 1, depth);
        }
        Expression::template(
            ty,
            format!("$r = icmp {} {compared} $0, $1", self.pick(CONDITIONS)),
            self.expressions::<2>(compared, depth),
        )
    }

    fn with_overflow(&mut self, ty: Numeric, part: u32, depth: u32) -> Expression {
        let (name, pair) =
            (self.pick(&["uadd", "sadd", "usub", "ssub", "umul", "smul"]), format!("{{ {ty}, {} }}", ty.with_width(1)));
        let call = format!("call {pair} @llvm.{name}.with.overflow.{}({ty} $0, {ty} $1)", ty.suffix());
        let result = if part == 0 { ty } else { ty.with_width(1) };
        Expression::template(
            result,
            format!("%.pair = {call}\n$r = extractvalue {pair} %.pair, {part}"),
            self.expressions::<2>(ty, depth),
        )
    }

    fn shift(&mut self, ty: Numeric, depth: u32) -> Expression {
        let (width, mut operands) = (ty.width(), vec![self.expression(ty, depth)]);
        let amount = match self.rng.u32(..4) {
            _ if width == 1 => format!("or {ty} {0}, {0}", ty.splat(0)),
            0 => format!("and {ty} $1, {}", ty.splat(power(width.ilog2()) - 1)),
            1 => format!("urem {ty} $1, {}", ty.splat(width)),
            _ => {
                let amount = if self.one_in(3) { 8 * self.rng.u32(..width.div_ceil(8)) } else { self.rng.u32(..width) };
                return Expression::template(
                    ty,
                    format!("$r = {} {ty} $0, {}", self.pick(&["shl", "lshr", "ashr"]), ty.splat(amount)),
                    operands,
                );
            }
        };
        operands.push(self.expression(ty, depth));
        let shift = match self.rng.u32(..10) {
            0 => format!("call {ty} @llvm.{}shl.sat.{}({ty} $0, {ty} %.amount)", self.pick(&["u", "s"]), ty.suffix()),
            _ => format!("{} {ty} $0, %.amount", self.pick(&["shl", "lshr", "ashr"])),
        };
        Expression::template(ty, format!("%.amount = {amount}\n$r = {shift}"), operands)
    }

    fn division(&mut self, ty: Numeric, depth: u32) -> Expression {
        let (name, condition, one) = (self.pick(&["udiv", "sdiv", "urem", "srem"]), ty.with_width(1), ty.splat(1));
        if self.one_in(2) {
            let divisor = ty.splat(ty.interesting_bits(&mut self.rng));
            let divisor = if [ty.splat(0), ty.splat(-1)].contains(&divisor) { one } else { divisor };
            return Expression::template(ty, format!("$r = {name} {ty} $0, {divisor}"), [self.expression(ty, depth)]);
        }
        let text = format!(
            "%.next = add {ty} $1, {one}\n%.unsafe = icmp ule {ty} %.next, {one}\n\
             %.divisor = select {condition} %.unsafe, {ty} {one}, {ty} $1\n$r = {name} {ty} $0, %.divisor"
        );
        Expression::template(ty, text, self.expressions::<2>(ty, depth))
    }

    fn resized(&mut self, ty: Numeric, depth: u32) -> Option<Expression> {
        let from = self.lane_where(ty, |other| other.is_int() && other.width() != ty.width())?;
        if ty.width() > 1 && self.one_in(16) {
            let (name, to, of) = (self.pick(&["ucmp", "scmp"]), ty.suffix(), from.suffix());
            let text = format!("$r = call {ty} @llvm.{name}.{to}.{of}({from} $0, {from} $1)");
            return Some(Expression::template(ty, text, self.expressions::<2>(from, depth)));
        }
        let name = if from.width() > ty.width() { "trunc" } else { self.pick(&["zext", "sext"]) };
        Some(cast(name, self.expression(from, depth), ty))
    }

    fn bit_counting(&mut self, ty: Numeric, depth: u32) -> Expression {
        let (operand, suffix) = ([self.expression(ty, depth)], ty.suffix());
        let text = match self.pick(&["ctpop", "bitreverse", "bswap", "ctlz", "cttz", "abs"]) {
            "bswap" if !ty.width().is_multiple_of(16) => return intrinsic("bitreverse", ty, operand),
            name @ ("ctpop" | "bitreverse" | "bswap") => return intrinsic(name, ty, operand),
            name @ ("ctlz" | "cttz") if self.one_in(3) => {
                let bit = ty.splat(power(self.rng.u32(..ty.width())));
                format!("%.some = or {ty} $0, {bit}\n$r = call {ty} @llvm.{name}.{suffix}({ty} %.some, i1 true)")
            }
            name => format!("$r = call {ty} @llvm.{name}.{suffix}({ty} $0, i1 false)"),
        };
        Expression::template(ty, text, operand)
    }

    /// A line that makes `name` a number of `bits` bits out of an operand, signed or not.
    fn narrowed(&mut self, ty: Numeric, name: &str, operand: &str, bits: u32, is_signed: bool) -> String {
        let (narrow, spare) = (ty.with_width(bits), ty.splat(ty.width() - bits));
        match (self.rng.u32(..3), is_signed) {
            (0, _) if self.mix.has_odd_widths || matches!(bits, 8 | 16 | 32) => {
                let extend = if is_signed { "sext" } else { "zext" };
                format!(
                    "{name}.low = trunc {ty} {operand} to {narrow}\n{name} = {extend} {narrow} {name}.low to {ty}\n"
                )
            }
            (1, false) => format!("{name} = lshr {ty} {operand}, {spare}\n"),
            (_, false) => format!("{name} = and {ty} {operand}, {}\n", ty.splat(power(bits) - 1)),
            (1, true) => format!("{name} = ashr {ty} {operand}, {spare}\n"),
            (_, true) => {
                format!("{name}.high = shl {ty} {operand}, {spare}\n{name} = ashr exact {ty} {name}.high, {spare}\n")
            }
        }
    }

    /// An operation with a flag that its narrowed operands only just keep true.
    fn flagged(&mut self, ty: Numeric, depth: u32) -> Expression {
        let (width, is_signed) = (ty.width(), self.one_in(2));
        let (flag, split) =
            (if is_signed { "nsw" } else { "nuw" }, if self.one_in(2) { width / 2 } else { self.rng.u32(1..width) });
        let (left, right, last) = match self.rng.u32(..9) {
            8 => (
                split,
                split,
                format!(
                    "%.odd = or {ty} %.b, {}\n$r = {} {ty} %.a, %.odd",
                    ty.splat(1),
                    self.pick(&["udiv", "urem", "sdiv", "srem"])
                ),
            ),
            0 | 1 => (width - 1, width - 1, format!("$r = add {flag} {ty} %.a, %.b")),
            2 => (width - 1, width - 1, format!("$r = sub nsw {ty} %.a, %.b")),
            3 => (split, width - split, format!("$r = mul {flag} {ty} %.a, %.b")),
            4 => (split, 1, format!("$r = shl {flag} {ty} %.a, {}", ty.splat(width - split))),
            5 => (
                width - 1,
                1,
                format!("$r = add {flag} {ty} %.a, {}", ty.splat(self.rng.u32(..1 << (width - 2).min(10)))),
            ),
            6 => {
                let low = self.narrowed(ty, "%.low", "$1", split, false);
                let text =
                    format!("{low}%.high = shl {ty} $0, {}\n$r = or disjoint {ty} %.high, %.low", ty.splat(split));
                return Expression::template(ty, text, self.expressions::<2>(ty, depth));
            }
            _ => {
                let factor = ty.splat(self.rng.u32(1..1 << (width - 2).min(6)));
                let divide = if is_signed { "sdiv" } else { "udiv" };
                (
                    width - (width - 1).min(7),
                    1,
                    format!("%.product = mul {ty} %.a, {factor}\n$r = {divide} exact {ty} %.product, {factor}"),
                )
            }
        };
        let mut text = self.narrowed(ty, "%.a", "$0", left, is_signed);
        if last.contains("%.b") {
            text += &self.narrowed(ty, "%.b", "$1", right, is_signed);
        }
        Expression::template(ty, text + &last, self.expressions::<2>(ty, depth))
    }

    /// The shapes that back ends look for, and their near misses.
    fn idiom(&mut self, ty: Numeric, depth: u32) -> Expression {
        let (width, condition) = (ty.width(), ty.with_width(1));
        let (amount, is_signed) = (self.rng.u32(1..width), self.one_in(2));
        let text = match self.rng.u32(..7) {
            0 | 1 => {
                let bits = (self.pick(&[width / 2, width / 2, 24, 16, 8]) + self.pick(&[0, 0, 0, 1])).min(width - 1);
                let other_is_signed = is_signed ^ self.one_in(4);
                let factors = self.narrowed(ty, "%.a", "$0", bits, is_signed)
                    + &self.narrowed(ty, "%.b", "$1", bits, other_is_signed);
                format!(
                    "{factors}%.product = mul {ty} %.a, %.b\n$r = {} {ty} %.product, $2",
                    self.pick(&["add", "add", "sub"])
                )
            }
            2 if ty.bits() <= 128 => {
                let (wide, extend) = (ty.with_width(2 * width), if is_signed { "sext" } else { "zext" });
                format!(
                    "%.a = {extend} {ty} $0 to {wide}\n%.b = {extend} {ty} $1 to {wide}\n%.product = mul {wide} %.a, %.b\n\
                     %.high = {} {wide} %.product, {}\n$r = trunc {wide} %.high to {ty}",
                    self.pick(&["lshr", "ashr"]),
                    wide.splat(width + self.pick(&[0, 0, 0, 1, 2]) - 1 + u32::from(!self.one_in(4))),
                )
            }
            3 => {
                let (field, shift) = (self.rng.u32(1..width), self.pick(&["lshr", "ashr"]));
                format!(
                    "%.down = {shift} {ty} $0, {}\n{}$r = or {ty} %.field, {}",
                    ty.splat(amount),
                    self.narrowed(ty, "%.field", "%.down", field, is_signed),
                    ty.splat(0)
                )
            }
            4 => format!(
                "%.high = shl {ty} $0, {}\n%.low = lshr {ty} $1, {}\n$r = {} {ty} %.high, %.low",
                ty.splat(amount),
                ty.splat((width - amount + u32::from(self.one_in(5))) % width),
                self.pick(&["or", "or", "add", "xor"]),
            ),
            5 => {
                let chosen =
                    self.pick(&[["$0", "$1"], ["$1", "$0"], ["$0", "%.minus"], ["%.minus", "$0"], ["$0", "$2"]]);
                format!(
                    "%.minus = sub {ty} {}, $0\n%.holds = icmp {} {ty} $0, {}\n$r = select {condition} %.holds, {ty} {}, {ty} {}",
                    ty.splat(0),
                    self.pick(CONDITIONS),
                    self.pick(&["$1".to_owned(), "$1".to_owned(), ty.splat(0), ty.splat(-1)]),
                    chosen[0],
                    chosen[1],
                )
            }
            _ => {
                let mask = ty.interesting_bits(&mut self.rng);
                let (kept, other) = (ty.splat(mask.clone()), ty.splat(!mask));
                format!(
                    "%.up = shl {ty} $1, {}\n%.a = and {ty} $0, {other}\n%.b = and {ty} %.up, {kept}\n$r = or {ty} %.a, %.b",
                    ty.splat(amount)
                )
            }
        };
        Expression::template(ty, text, self.expressions::<3>(ty, depth))
    }
}
