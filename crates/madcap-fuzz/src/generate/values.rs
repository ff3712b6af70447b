//! Expressions of any type: leaves, selects, calls, and the ways to take values apart and put them together.

use super::{Generator, MOST_BITS};
use crate::program::{Expression, Vendor};
use crate::types::{I1, I32, Lane, Numeric, Type};

/// A call of an intrinsic that is overloaded on one type, with operands of that type.
pub fn intrinsic(name: &str, ty: Numeric, operands: impl Into<Vec<Expression>>) -> Expression {
    let operands = operands.into();
    let list: Vec<_> = (0..operands.len()).map(|index| format!("{ty} ${index}")).collect();
    Expression::template(ty, format!("$r = call {ty} @llvm.{name}.{}({})", ty.suffix(), list.join(", ")), operands)
}

pub fn cast(name: &str, value: Expression, to: Numeric) -> Expression {
    Expression::template(to, format!("$r = {name} {} $0 to {to}", value.ty), [value])
}

/// Lines that make `to` the same as `from`, but with every NaN the same NaN.
pub fn without_payload(ty: Numeric, from: &str, to: &str) -> String {
    let (condition, nan) = (ty.with_width(1), ty.splat(if ty.is_int() { 0 } else { ty.nan() }));
    format!("%.nan = fcmp uno {ty} {from}, {from}\n{to} = select {condition} %.nan, {ty} {nan}, {ty} {from}\n")
}

impl Generator {
    pub(super) fn expression(&mut self, ty: impl Into<Type>, depth: u32) -> Expression {
        let ty = ty.into();
        if depth == 0 || self.one_in(5) {
            return self.leaf(&ty);
        }
        let depth = depth - 1;
        let made = match (self.weighted(&[40, 4, 3, 3, 1, 1, 1, 1, 1]), &ty) {
            (1, _) => Some(self.select(&ty, depth)),
            (2, Type::Numeric(numeric)) => self.rearranged(*numeric, depth),
            (3, Type::Numeric(numeric)) => Some(self.load(*numeric, depth)),
            (4, _) => self.call(Some(&ty), depth),
            (5, _) => Some(self.through_memory(&ty, depth)),
            (6, _) => Some(Expression::template(
                ty.clone(),
                format!("$r = freeze {ty} $0"),
                [self.expression(ty.clone(), depth)],
            )),
            (7, _) => Some(self.past_undefined(&ty, depth)),
            (8, _) => self.about_pointers(&ty, depth),
            _ => None,
        };
        made.unwrap_or_else(|| match &ty {
            Type::Numeric(numeric) if numeric.is_int() => self.integer(*numeric, depth),
            Type::Numeric(numeric) => self.float(*numeric, depth),
            Type::Struct(fields) => {
                let index = self.rng.usize(..fields.len());
                let operands = [self.expression(ty.clone(), depth), self.expression(fields[index], depth)];
                Expression::template(
                    ty.clone(),
                    format!("$r = insertvalue {ty} $0, {} $1, {index}", fields[index]),
                    operands,
                )
            }
            _ => self.leaf(&ty),
        })
    }

    pub(super) fn expressions<const N: usize>(&mut self, ty: Numeric, depth: u32) -> [Expression; N] {
        let mut operands = [(); N].map(|()| self.expression(ty, depth));
        // Many folds look for a constant, or for the same value twice.
        match self.rng.u32(..12) {
            0..=2 if N > 1 => operands[N - 1] = self.constant(ty),
            3 => operands[N / 2] = operands[0].clone(),
            _ => {}
        }
        operands
    }

    pub(super) fn constant(&mut self, ty: Numeric) -> Expression {
        Expression::literal(ty, ty.random_constant(&mut self.rng))
    }

    pub(super) fn leaf(&mut self, ty: &Type) -> Expression {
        let variables = &self.function.variables;
        let suitable: Vec<_> = (0..variables.len()).filter(|&variable| variables[variable].0 == *ty).collect();
        match ty {
            Type::Numeric(numeric) if self.one_in(10) => self.constant(*numeric),
            _ if suitable.is_empty() || self.one_in(10) => self.fresh(ty),
            _ => {
                let variable = self.pick(&suitable);
                self.variable(variable)
            }
        }
    }

    /// A value that the compiler knows nothing about, made from no variable.
    pub(super) fn fresh(&mut self, ty: &Type) -> Expression {
        match ty {
            Type::Numeric(I32) if self.one_in(4) => {
                Expression::literal(I32, if self.index == 0 && self.one_in(2) { "%uniform" } else { "%id" })
            }
            Type::Numeric(numeric @ Numeric { lane: Lane::Int(8 | 64), lanes: 1 })
                if self.index == 0 && self.one_in(6) =>
            {
                Expression::literal(*numeric, if numeric.width() == 8 { "%small" } else { "%large" })
            }
            Type::Numeric(numeric) => self.load_input(*numeric),
            Type::Struct(fields) => {
                fields.iter().enumerate().fold(Expression::literal(ty.clone(), "poison"), |whole, (index, &field)| {
                    Expression::template(
                        ty.clone(),
                        format!("$r = insertvalue {ty} $0, {field} $1, {index}"),
                        [whole, self.load_input(field)],
                    )
                })
            }
            _ => {
                let regions = match (self.index, self.vendor) {
                    (0, Vendor::Nvidia) if self.one_in(8) => &["%packet"][..],
                    (0, _) => &["%region", "%local", "%shared"],
                    _ => &["%region", "%local"],
                };
                Expression::literal(Type::Pointer, self.pick(regions))
            }
        }
    }

    /// A value that meets undefined ones on its way, and keeps nothing of them.
    fn past_undefined(&mut self, ty: &Type, depth: u32) -> Expression {
        let undefined = self.pick(&["undef", "poison"]);
        let text = match *ty {
            Type::Numeric(numeric) if numeric.lanes > 1 && self.one_in(2) => {
                let (lanes, wide) = (numeric.lanes, Numeric { lanes: numeric.lanes + 1, ..numeric });
                let mask = |first: u32| {
                    (first..first + lanes).map(|lane| format!("i32 {lane}")).collect::<Vec<_>>().join(", ")
                };
                format!(
                    "%.wide = shufflevector {ty} $0, {ty} {undefined}, {} <i32 poison, {}>\n\
                     $r = shufflevector {wide} %.wide, {wide} {undefined}, {} <{}>",
                    wide.with_width(32),
                    mask(0),
                    numeric.with_width(32),
                    mask(1)
                )
            }
            Type::Numeric(numeric) if numeric.lanes == 1 && self.one_in(2) => {
                let (vector, lane) = (Numeric { lanes: self.pick(&[2, 4]), ..numeric }, self.rng.u32(..2));
                format!(
                    "%.some = insertelement {vector} {undefined}, {ty} $0, i32 {lane}\n\
                     %.all = shufflevector {vector} %.some, {vector} {undefined}, <2 x i32> <i32 {lane}, i32 poison>\n\
                     $r = extractelement <2 x {ty}> %.all, i32 0"
                )
            }
            _ => format!("%.maybe = select i1 $2, {ty} $0, {ty} {undefined}\n$r = select i1 $2, {ty} %.maybe, {ty} $1"),
        };
        let operands = [self.expression(ty.clone(), depth), self.leaf(ty), self.leaf(&I1.into())];
        Expression::template(ty.clone(), text, operands)
    }

    /// What can be done with pointers without an address showing in the result.
    fn about_pointers(&mut self, ty: &Type, depth: u32) -> Option<Expression> {
        let inside = "%.offset = and i32 $2, 63\n%.inside = getelementptr inbounds i8, ptr $0, i32 %.offset\n";
        let text = match ty {
            Type::Pointer if self.one_in(2) => {
                "%.bits = ptrtoint ptr $0 to i64\n$r = inttoptr i64 %.bits to ptr".to_owned()
            }
            Type::Pointer => {
                format!("{inside}%.back = sub i32 0, %.offset\n$r = getelementptr i8, ptr %.inside, i32 %.back")
            }
            Type::Numeric(I1) if self.one_in(2) => {
                format!("$r = icmp {} ptr $0, {}", self.pick(&["eq", "ne"]), self.pick(&["$1", "$1", "null"]))
            }
            Type::Numeric(I1) => format!(
                "{inside}%.middle = getelementptr i8, ptr $0, i32 20\n$r = icmp {} ptr %.inside, %.middle",
                self.pick(&["ult", "uge", "eq"])
            ),
            Type::Numeric(Numeric { lane: Lane::Int(_), lanes: 1 }) => {
                format!(
                    "{inside}%.a = ptrtoint ptr %.inside to {ty}\n%.b = ptrtoint ptr $0 to {ty}\n$r = sub {ty} %.a, %.b"
                )
            }
            _ => return None,
        };
        let operands = [self.expression(Type::Pointer, depth), self.leaf(&Type::Pointer), self.leaf(&I32.into())];
        Some(Expression::template(ty.clone(), text, operands))
    }

    fn select(&mut self, ty: &Type, depth: u32) -> Expression {
        let condition = match ty {
            Type::Numeric(numeric) if self.one_in(2) => numeric.with_width(1),
            _ => I1,
        };
        let operands = [
            self.expression(condition, depth + 1),
            self.expression(ty.clone(), depth),
            self.expression(ty.clone(), depth),
        ];
        Expression::template(ty.clone(), format!("$r = select {condition} $0, {ty} $1, {ty} $2"), operands)
    }

    /// A type from the palette that passes a test, or now and then any that does.
    pub(super) fn numeric_where(&mut self, test: impl Fn(Numeric) -> bool) -> Option<Numeric> {
        let candidate = |generator: &mut Self| match generator.palette_type() {
            Type::Numeric(numeric) if !generator.one_in(4) => numeric,
            _ => generator.numeric(),
        };
        (0..8).map(|_| candidate(self)).find(|&numeric| test(numeric))
    }

    /// A type with as many lanes as `like`, whose lane passes a test.
    pub(super) fn lane_where(&mut self, like: Numeric, test: impl Fn(Numeric) -> bool) -> Option<Numeric> {
        let fits = |other: Numeric| other.in_whole_bytes().width() * like.lanes <= MOST_BITS;
        self.numeric_where(|other| fits(other) && test(other)).map(|other| Numeric { lanes: like.lanes, ..other })
    }

    /// A lane's number, after the lines that compute it from operand `$1`.
    fn lane_index(&mut self, lanes: u32) -> (String, String) {
        match self.one_in(4) {
            true => (format!("%.lane = urem i32 $1, {lanes}\n"), "%.lane".to_owned()),
            false => (String::new(), self.rng.u32(..lanes).to_string()),
        }
    }

    fn rearranged(&mut self, ty: Numeric, depth: u32) -> Option<Expression> {
        let same_lane = Numeric { lanes: self.pick(&[2, 3, 4, 8]).min(MOST_BITS / ty.in_whole_bytes().width()), ..ty };
        let vector = self.numeric_where(|other| other.lane == ty.lane && other.lanes > 1).unwrap_or(same_lane);
        Some(match self.rng.u32(..5) {
            0 => {
                let whole = self.palette_type();
                let Type::Struct(fields) = &whole else { return None };
                let index = fields.iter().position(|&field| field == ty)?;
                Expression::template(
                    ty,
                    format!("$r = extractvalue {whole} $0, {index}"),
                    [self.expression(whole.clone(), depth)],
                )
            }
            1 => self.bitcast(ty, depth)?,
            _ if !self.mix.has_vectors || vector.lanes < 2 => return None,
            2 if ty.lanes == 1 && ty.is_int() => {
                let name = self.pick(&["add", "mul", "and", "or", "xor", "umin", "umax", "smin", "smax"]);
                let text = format!("$r = call {ty} @llvm.vector.reduce.{name}.{}({vector} $0)", vector.suffix());
                Expression::template(ty, text, [self.expression(vector, depth)])
            }
            _ if ty.lanes == 1 => {
                let (lines, index) = self.lane_index(vector.lanes);
                let operands = [self.expression(vector, depth), self.leaf(&I32.into())];
                Expression::template(ty, format!("{lines}$r = extractelement {vector} $0, i32 {index}"), operands)
            }
            2 => {
                let (lines, index) = self.lane_index(ty.lanes);
                let operands =
                    [self.expression(ty, depth), self.leaf(&I32.into()), self.expression(ty.scalar(), depth)];
                Expression::template(
                    ty,
                    format!("{lines}$r = insertelement {ty} $0, {} $2, i32 {index}", ty.scalar()),
                    operands,
                )
            }
            _ => {
                let mask: Vec<_> = (0..ty.lanes).map(|_| format!("i32 {}", self.rng.u32(..2 * vector.lanes))).collect();
                let text =
                    format!("$r = shufflevector {vector} $0, {vector} $1, {} <{}>", ty.with_width(32), mask.join(", "));
                Expression::template(ty, text, self.expressions::<2>(vector, depth))
            }
        })
    }

    fn bitcast(&mut self, ty: Numeric, depth: u32) -> Option<Expression> {
        let lane = match self.one_in(3) {
            true => Lane::Int(ty.bits()),
            false => self.numeric_where(|other| ty.bits().is_multiple_of(other.width()))?.lane,
        };
        let from = Numeric { lane, lanes: ty.bits() / Numeric { lane, lanes: 1 }.width() };
        let is_allowed = from != ty
            && from.lanes <= if self.mix.has_vectors { 32 } else { 1 }
            && from.in_whole_bytes().bits() <= MOST_BITS;
        let value = is_allowed.then(|| self.expression(from, depth))?;
        Some(match from.is_int() {
            true => cast("bitcast", value, ty),
            false => Expression::template(
                ty,
                format!("{}$r = bitcast {from} %.plain to {ty}", without_payload(from, "$0", "%.plain")),
                [value],
            ),
        })
    }

    /// A call of a later function with this result, or with any.
    pub(super) fn call(&mut self, result: Option<&Type>, depth: u32) -> Option<Expression> {
        let later = self.index + 1..self.signatures.len();
        let callee = self
            .rng
            .choice(later.clone())
            .filter(|&callee| result.is_none_or(|ty| *ty == self.signatures[callee].result))?;
        let signature = self.signatures[callee].clone();
        let is_alike = |other: &usize| {
            let other = &self.signatures[*other];
            (&other.result, other.result_attribute, &other.parameters)
                == (&signature.result, signature.result_attribute, &signature.parameters)
        };
        let other = later.rev().find(is_alike).filter(|&other| other != callee && self.one_in(2));
        let mut operands: Vec<_> =
            signature.parameters.iter().map(|(ty, _)| self.expression(ty.clone(), depth.min(1))).collect();
        let list = signature
            .parameters
            .iter()
            .enumerate()
            .map(|(index, (ty, attributes))| format!("{ty} {attributes}${index}"));
        let (choice, callee) = match other {
            Some(other) => {
                operands.push(self.expression(I1, 1));
                (
                    format!("%.callee = select i1 ${}, ptr @f{callee}, ptr @f{other}\n", operands.len() - 1),
                    "%.callee".to_owned(),
                )
            }
            None => (String::new(), format!("@f{callee}")),
        };
        let (result, attribute) = (signature.result.clone(), signature.result_attribute);
        let named = if result == Type::Void { "" } else { "$r = " };
        let text = format!("{choice}{named}call {attribute}{result} {callee}({})", list.collect::<Vec<_>>().join(", "));
        Some(Expression::template(result, text, operands))
    }
}
