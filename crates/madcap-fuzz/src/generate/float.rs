//! Float expressions: only those that have one correct result, but for the bits of a NaN.

use super::Generator;
use super::values::{cast, intrinsic, without_payload};
use crate::program::Expression;
use crate::types::Numeric;

impl Generator {
    pub(super) fn float(&mut self, ty: Numeric, depth: u32) -> Expression {
        if self.mix.is_portable && self.one_in(2) {
            return self.unsettled(ty, depth);
        }
        let suffix = ty.suffix();
        let made = match self.weighted(&[12, 3, 4, 3, 2, 4, 4, 1, 1, 1, 1, 1, 2]) {
            1 => Some(intrinsic("fma", ty, self.expressions::<3>(ty, depth))),
            2 => {
                let name = self.pick(&[
                    "fabs",
                    "sqrt",
                    "floor",
                    "ceil",
                    "trunc",
                    "rint",
                    "nearbyint",
                    "round",
                    "roundeven",
                    "canonicalize",
                ]);
                Some(intrinsic(name, ty, [self.expression(ty, depth)]))
            }
            3 => Some(intrinsic(
                self.pick(&["minimum", "maximum", "minimumnum", "maximumnum"]),
                ty,
                self.expressions::<2>(ty, depth),
            )),
            4 => Some(Expression::template(ty, format!("$r = fneg {ty} $0"), [self.expression(ty, depth)])),
            5 => self
                .lane_where(ty, Numeric::is_int)
                .map(|from| cast(self.pick(&["sitofp", "uitofp"]), self.expression(from, depth), ty)),
            6 => self.lane_where(ty, |from| !from.is_int() && from.width() != ty.width()).map(|from| {
                cast(if from.width() > ty.width() { "fptrunc" } else { "fpext" }, self.expression(from, depth), ty)
            }),
            7 => {
                let text = without_payload(ty, "$1", "%.sign")
                    + &format!("$r = call {ty} @llvm.copysign.{suffix}({ty} $0, {ty} %.sign)");
                Some(Expression::template(ty, text, self.expressions::<2>(ty, depth)))
            }
            // These may do anything with two zeros or a signalling NaN. Adding zero leaves neither.
            8 => {
                let (name, zero) = (self.pick(&["minnum", "maxnum"]), ty.splat(0));
                let quiet = format!("%.a = fadd {ty} $0, {zero}\n%.b = fadd {ty} $1, {zero}\n");
                let text = format!("{quiet}$r = call {ty} @llvm.{name}.{suffix}({ty} %.a, {ty} %.b)");
                Some(Expression::template(ty, text, self.expressions::<2>(ty, depth)))
            }
            9 => Some(Expression::template(ty, format!("$r = frem {ty} $0, $1"), self.expressions::<2>(ty, depth))),
            10 if ty.lanes <= 8 => {
                let (exponent, shift) = (ty.with_width(32), ty.with_width(32).splat(self.pick(&[0, 20, 23, 27])));
                let call =
                    format!("call {ty} @llvm.ldexp.{suffix}.{}({ty} $0, {exponent} %.exponent)", exponent.suffix());
                let operands = [self.expression(ty, depth), self.expression(exponent, depth)];
                Some(Expression::template(
                    ty,
                    format!("%.exponent = ashr {exponent} $1, {shift}\n$r = {call}"),
                    operands,
                ))
            }
            11 => {
                let (relation, [yes, no]) = (
                    self.pick(&["olt", "ogt", "ole", "oge", "ult", "ugt", "oeq", "une"]),
                    self.pick(&[["$0", "$1"], ["$1", "$0"]]),
                );
                let text = format!(
                    "%.holds = fcmp {relation} {ty} $0, $1\n$r = select {} %.holds, {ty} {yes}, {ty} {no}",
                    ty.with_width(1)
                );
                Some(Expression::template(ty, text, self.expressions::<2>(ty, depth)))
            }
            12 => Some(self.contractible(ty, depth)),
            _ => None,
        };
        made.unwrap_or_else(|| {
            let name = self.pick(&["fadd", "fadd", "fsub", "fmul", "fmul", "fdiv"]);
            Expression::template(ty, format!("$r = {name} {ty} $0, $1"), self.expressions::<2>(ty, depth))
        })
    }

    /// An operation that LLVM leaves free to differ between GPUs.
    fn unsettled(&mut self, ty: Numeric, depth: u32) -> Expression {
        let mut flags = || self.pick(&["contract", "contract", "contract", "fast", "nsz arcp afn", ""]);
        let (first, second, last, suffix) = (flags(), flags(), flags(), ty.suffix());
        let products =
            format!("%.p = fmul {first} {ty} $0, $1\n%.q = fmul {second} {ty} $2, $3\n%.n = fneg {ty} %.p\n");
        let text = match self.rng.u32(..12) {
            0 => format!("$r = call {ty} @llvm.fmuladd.{suffix}({ty} $0, {ty} $1, {ty} $2)"),
            1 => format!("$r = fdiv {last} {ty} $0, $1"),
            2 => format!("$r = call {ty} @llvm.{}.{suffix}({ty} $0, {ty} $1)", self.pick(&["minnum", "maxnum"])),
            3 if ty.lanes <= 2 && self.one_in(2) => {
                match self.pick(&["exp", "exp2", "log", "log2", "sin", "cos", "tanh", "pow"]) {
                    "pow" => format!("$r = call {ty} @llvm.pow.{suffix}({ty} $0, {ty} $1)"),
                    name => format!("$r = call {ty} @llvm.{name}.{suffix}({ty} $0)"),
                }
            }
            4 => {
                let (int, sign) = (ty.with_width(self.pick(&[8, 32, 32, 64])), self.pick(&["si", "ui"]));
                format!("%.whole = fpto{sign} {ty} $0 to {int}\n$r = {sign}tofp {int} %.whole to {ty}")
            }
            _ => {
                let terms = self.pick(&["%.p, $2", "$2, %.p", "%.p, %.q", "%.n, %.q", "%.q, %.n", "%.p, %.p"]);
                format!("{products}$r = {} {last} {ty} {terms}", self.pick(&["fadd", "fsub"]))
            }
        };
        let operands =
            [self.expression(ty, depth), self.leaf(&ty.into()), self.expression(ty, depth), self.leaf(&ty.into())];
        Expression::template(ty, text, operands)
    }

    /// A multiply-add whose product is exact, so that fusing it or not gives the same.
    fn contractible(&mut self, ty: Numeric, depth: u32) -> Expression {
        let small = ty.with_width(8);
        let factor = |index| {
            format!(
                "%.i{index} = ashr {small} ${index}, {}\n%.f{index} = sitofp {small} %.i{index} to {ty}\n",
                small.splat(4)
            )
        };
        let product = format!("%.product = fmul contract {ty} %.f0, %.f1\n%.minus = fneg contract {ty} %.product\n");
        let last = match self.rng.u32(..4) {
            0 => format!("$r = call {ty} @llvm.fmuladd.{}({ty} %.f0, {ty} %.f1, {ty} $2)", ty.suffix()),
            _ => format!(
                "{product}$r = {} contract {ty} {}",
                self.pick(&["fadd", "fsub"]),
                self.pick(&["%.product, $2", "$2, %.product", "%.minus, $2"])
            ),
        };
        let operands = [self.leaf(&small.into()), self.leaf(&small.into()), self.expression(ty, depth)];
        Expression::template(ty, factor(0) + &factor(1) + &last, operands)
    }

    pub(super) fn float_condition(&mut self, ty: Numeric, depth: u32) -> Expression {
        let result = ty.with_width(1);
        if self.one_in(5) {
            // Both kinds of NaN, or neither.
            let classes = self.rng.u32(..256) << 2 | self.pick(&[0, 3]);
            let text = format!("$r = call {result} @llvm.is.fpclass.{}({ty} $0, i32 {classes})", ty.suffix());
            return Expression::template(result, text, [self.expression(ty, depth)]);
        }
        let relation = match self.one_in(6) {
            true => self.pick(&["ord", "uno", "ord", "uno", "true", "false"]).to_owned(),
            false => format!("{}{}", self.pick(&["o", "u"]), self.pick(&["eq", "ne", "lt", "le", "gt", "ge"])),
        };
        Expression::template(result, format!("$r = fcmp {relation} {ty} $0, $1"), self.expressions::<2>(ty, depth))
    }

    pub(super) fn float_to_integer(&mut self, ty: Numeric, depth: u32) -> Option<Expression> {
        let from = self.lane_where(ty, |from| !from.is_int())?;
        let is_signed = self.one_in(2);
        let name = if is_signed { "fptosi" } else { "fptoui" };
        let text = if self.one_in(2) {
            format!("$r = call {ty} @llvm.{name}.sat.{}.{}({from} $0)", ty.suffix(), from.suffix())
        } else {
            let (limit, condition) =
                (from.splat(from.power_of_two(ty.width() - u32::from(is_signed))), ty.with_width(1));
            let size = format!(
                "%.size = call {from} @llvm.fabs.{}({from} $0)\n%.fits = fcmp olt {from} %.size, {limit}",
                from.suffix()
            );
            let value = if is_signed { "$0" } else { "%.size" };
            format!(
                "{size}\n%.safe = select {condition} %.fits, {from} {value}, {from} {}\n$r = {name} {from} %.safe to {ty}",
                from.splat(0)
            )
        };
        Some(Expression::template(ty, text, [self.expression(from, depth)]))
    }
}
