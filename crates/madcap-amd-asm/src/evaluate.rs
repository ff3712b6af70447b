//! Gives expressions their values, as far as the symbols defined so far allow.

use madcap_amd_isa::Feature;

use crate::cursor::lossy;
use crate::descriptor::extra_sgprs;
use crate::expression::{Expr, Function, Node, Operator, apply_unary};
use crate::object::RelocationKind;
use crate::symbols::{Definition, SymbolId, Symbols};

const DEPTH_LIMIT: u32 = 500;
const STEP_LIMIT: u64 = 1 << 16;
/// What all evaluations may take together: this, and so much for each mention of a symbol.
const FREE_STEPS: u64 = 1 << 26;
const STEPS_PER_MENTION: u64 = 64;

/// `add - subtract + constant`, which is all that a relocation can express.
#[derive(Clone, Copy, Default)]
pub struct Sum {
    pub add: Option<SymbolId>,
    pub subtract: Option<SymbolId>,
    pub constant: i64,
    pub specifier: Option<RelocationKind>,
    /// Whether the constant came from the distance between labels.
    measured: bool,
}

impl Sum {
    fn of(constant: i64) -> Self {
        Self { constant, ..Self::default() }
    }

    pub fn as_constant(self) -> Option<i64> {
        (self.add.is_none() && self.subtract.is_none()).then_some(self.constant)
    }

    fn settled(self) -> Option<Expr> {
        self.as_constant().filter(|_| !self.measured).map(Expr::Constant)
    }
}

#[derive(Clone, Copy)]
enum Failure {
    NotConstant(Option<SymbolId>),
    DivisionByZero,
    TooDeep,
}

struct Evaluation<'a> {
    symbols: &'a mut Symbols,
    last_step: u64,
}

impl Symbols {
    /// From then on every evaluation fails, so the assembler must refuse the input.
    pub fn is_overworked(&self) -> bool {
        self.steps > FREE_STEPS + STEPS_PER_MENTION * self.mentions
    }

    fn evaluation(&mut self) -> Evaluation<'_> {
        if self.is_overworked() {
            // No later mention earns it back.
            self.steps = u64::MAX / 2;
        }
        Evaluation { last_step: if self.is_overworked() { 0 } else { self.steps + STEP_LIMIT }, symbols: self }
    }

    pub fn evaluate(&mut self, expr: Expr) -> Result<Sum, String> {
        self.evaluation().sum(expr, 0).map_err(|failure| self.explain(failure))
    }

    pub fn constant(&mut self, expr: Expr) -> Result<i64, String> {
        self.evaluation().number(expr, 0).map(|sum| sum.constant).map_err(|failure| self.explain(failure))
    }

    /// The value, if it is known and depends on no label. Only such a value may become an inline constant, so that the
    /// size of an instruction never depends on the layout.
    pub fn settled(&mut self, expr: Expr) -> Option<i64> {
        self.evaluation().number(expr, 0).ok().filter(|sum| !sum.measured).map(|sum| sum.constant)
    }

    fn explain(&self, failure: Failure) -> String {
        match failure {
            Failure::NotConstant(Some(symbol)) if self[symbol].definition == Definition::Undefined => {
                format!("'{}' is not defined", lossy(&self[symbol].name))
            }
            Failure::NotConstant(_) => "the value depends on an address".to_owned(),
            Failure::DivisionByZero => "division by zero".to_owned(),
            Failure::TooDeep => format!("a symbol is defined by itself, or through more than {DEPTH_LIMIT} steps"),
        }
    }

    /// Whether a literal with this value counts from its own address, which is LLVM's default for a lone symbol.
    pub fn is_relative(&self, expr: Expr) -> bool {
        let mut pending = smallvec::SmallVec::<[Expr; 4]>::from_elem(expr, 1);
        while let Some(expr) = pending.pop() {
            match self.node_of(expr) {
                Some(Node::Symbol(_, Some(kind))) if !kind.is_relative() => {}
                Some(Node::Symbol(..) | Node::Variable(..)) => return true,
                Some(Node::Unary(_, operand)) => pending.push(*operand),
                Some(Node::Binary(operator, left, right)) if *operator != Operator::Subtract => {
                    pending.extend([*left, *right])
                }
                _ => {}
            }
        }
        false
    }
}

impl Evaluation<'_> {
    fn number(&mut self, expr: Expr, depth: u32) -> Result<Sum, Failure> {
        let sum = self.sum(expr, depth)?;
        sum.as_constant().map(|_| sum).ok_or(Failure::NotConstant(sum.add.or(sum.subtract)))
    }

    fn sum(&mut self, expr: Expr, depth: u32) -> Result<Sum, Failure> {
        let index = match expr {
            Expr::Constant(value) => return Ok(Sum::of(value)),
            Expr::Node(index) => index as usize,
        };
        self.symbols.steps += 1;
        if depth > DEPTH_LIMIT || self.symbols.steps > self.last_step {
            return Err(Failure::TooDeep);
        }
        match self.symbols.nodes[index].clone() {
            Node::Symbol(symbol, specifier) => match self.symbols[symbol].first_value {
                Some(value) => {
                    let sum = self.sum(value, depth + 1)?;
                    // Call graphs share their callees, so each is worked out once.
                    self.symbols[symbol].first_value = sum.settled().or(Some(value));
                    Ok(Sum { specifier: specifier.or(sum.specifier), ..sum })
                }
                None => Ok(Sum { add: Some(symbol), specifier, ..Sum::default() }),
            },
            Node::Variable(symbol, value) => {
                let sum = self.sum(value, depth + 1)?;
                self.symbols.nodes[index] = Node::Variable(symbol, sum.settled().unwrap_or(value));
                Ok(sum)
            }
            Node::Unary(b'+', operand) => self.sum(operand, depth + 1),
            Node::Unary(b'-', operand) => self.sum(operand, depth + 1).map(negated),
            Node::Unary(operator, operand) => {
                self.number(operand, depth + 1).map(|sum| Sum { constant: apply_unary(operator, sum.constant), ..sum })
            }
            Node::Binary(operator @ (Operator::Add | Operator::Subtract), left, right) => {
                let (left, right) = (self.sum(left, depth + 1)?, self.sum(right, depth + 1)?);
                self.added(left, if operator == Operator::Add { right } else { negated(right) })
            }
            Node::Binary(operator, left, right) => {
                let (left, right) = (self.number(left, depth + 1)?, self.number(right, depth + 1)?);
                let value = operator.apply(left.constant, right.constant).ok_or(Failure::DivisionByZero)?;
                Ok(Sum { measured: left.measured || right.measured, ..Sum::of(value) })
            }
            Node::Call(function, arguments) => {
                let sums = arguments
                    .iter()
                    .map(|&argument| self.number(argument, depth + 1))
                    .collect::<Result<Vec<_>, _>>()?;
                let values: Vec<_> = sums.iter().map(|sum| sum.constant).collect();
                let value = self.call(function, &values).ok_or(Failure::DivisionByZero)?;
                Ok(Sum { measured: sums.iter().any(|sum| sum.measured), ..Sum::of(value) })
            }
        }
    }

    fn added(&self, left: Sum, right: Sum) -> Result<Sum, Failure> {
        let mut sum = Sum::of(left.constant.wrapping_add(right.constant));
        (sum.specifier, sum.measured) = (left.specifier.or(right.specifier), left.measured || right.measured);
        let (mut adds, mut subtracts) = ([left.add, right.add], [left.subtract, right.subtract]);
        for add in &mut adds {
            for subtract in &mut subtracts {
                if let Some(distance) =
                    add.zip(*subtract).filter(|_| sum.specifier.is_none()).and_then(|(a, b)| self.distance(a, b))
                {
                    (*add, *subtract, sum.measured) = (None, None, true);
                    sum.constant = sum.constant.wrapping_add(distance);
                }
            }
        }
        if let ([Some(symbol), Some(_)], _) | (_, [Some(symbol), Some(_)]) = (adds, subtracts) {
            return Err(Failure::NotConstant(Some(symbol)));
        }
        Ok(Sum { add: adds[0].or(adds[1]), subtract: subtracts[0].or(subtracts[1]), ..sum })
    }

    fn distance(&self, to: SymbolId, from: SymbolId) -> Option<i64> {
        match (self.symbols[to].definition, self.symbols[from].definition) {
            (Definition::Label(a), Definition::Label(b)) if a.section == b.section => {
                Some(a.offset.wrapping_sub(b.offset) as i64)
            }
            _ => (to == from).then_some(0),
        }
    }

    fn call(&self, function: Function, arguments: &[i64]) -> Option<i64> {
        let target = &self.symbols.target;
        let aligned =
            |value: i64, to: i64| (value as u64).checked_next_multiple_of(to as u64).map(|value| value as i64);
        match (function, arguments) {
            (Function::AlignTo, &[value, to]) => aligned(value, to),
            (Function::ExtraSgprs, &[vcc, flat_scratch, xnack]) => {
                Some(extra_sgprs(target, vcc != 0, flat_scratch != 0, xnack != 0).into())
            }
            (Function::TotalVgprs, &[agprs, vgprs]) if agprs != 0 && target.has(Feature::UnifiedAccumulators) => {
                Some(aligned(vgprs, 4)?.wrapping_add(agprs))
            }
            (Function::Occupancy, &[most, granule, all_vgprs, generation, start, sgprs, vgprs]) => {
                let by_sgprs = if sgprs == 0 { start } else { waves_for_sgprs(generation, sgprs).unwrap_or(most) };
                let by_vgprs = match vgprs {
                    0 => start,
                    _ if vgprs < granule => most,
                    _ => all_vgprs.checked_div(aligned(vgprs, granule)?)?.max(1).min(most),
                };
                Some(start.min(by_sgprs).min(by_vgprs))
            }
            (Function::Or, _) => arguments.iter().copied().reduce(|a, b| a | b),
            _ => arguments.iter().copied().max(),
        }
    }
}

fn negated(sum: Sum) -> Sum {
    Sum { add: sum.subtract, subtract: sum.add, constant: sum.constant.wrapping_neg(), ..sum }
}

/// `generation` is LLVM's number: 7 is gfx8, and from 9, gfx10, SGPRs limit nothing.
fn waves_for_sgprs(generation: i64, sgprs: i64) -> Option<i64> {
    let limits: &[i64] = match generation {
        9.. => return None,
        7 | 8 => &[80, 88, 100],
        _ => &[48, 56, 64, 72, 80],
    };
    Some(10 - limits.iter().filter(|&&limit| sgprs > limit).count() as i64)
}
