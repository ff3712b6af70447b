//! Reads and prints expressions. Constants are folded as they are read, so most expressions allocate nothing.

use crate::cursor::{Cursor, Number, Parsed, ensure, lossy, problem, symbol_text};
use crate::object::RelocationKind;
use crate::symbols::{Definition, SymbolId, Symbols};

/// Each parenthesis, call and operator that waits for its operand is one level.
const NESTING_LIMIT: u32 = 400;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Expr {
    Constant(i64),
    /// An index into `Symbols::nodes`.
    Node(u32),
}

#[derive(Clone)]
pub enum Node {
    /// A label, or a symbol that was not yet defined.
    Symbol(SymbolId, Option<RelocationKind>),
    /// A variable, with the value that it had.
    Variable(SymbolId, Expr),
    Unary(u8, Expr),
    Binary(Operator, Expr, Expr),
    Call(Function, Box<[Expr]>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    LogicalOr,
    LogicalAnd,
    Equal,
    NotEqual,
    LessEqual,
    GreaterEqual,
    ShiftLeft,
    ShiftRight,
    Less,
    Greater,
    Add,
    Subtract,
    Or,
    OrNot,
    Xor,
    And,
    Multiply,
    Divide,
    Remainder,
}

/// Spelling and precedence, as in the GNU assembler: `|` and `&` bind tighter than `+`.
const OPERATORS: [(Operator, &str, u8); 20] = [
    (Operator::Add, "+", 4),
    (Operator::Subtract, "-", 4),
    (Operator::Multiply, "*", 6),
    (Operator::Divide, "/", 6),
    (Operator::Remainder, "%", 6),
    (Operator::LogicalOr, "||", 1),
    (Operator::LogicalAnd, "&&", 2),
    (Operator::Equal, "==", 3),
    (Operator::NotEqual, "!=", 3),
    (Operator::NotEqual, "<>", 3),
    (Operator::LessEqual, "<=", 3),
    (Operator::GreaterEqual, ">=", 3),
    (Operator::ShiftLeft, "<<", 6),
    (Operator::ShiftRight, ">>", 6),
    (Operator::Less, "<", 3),
    (Operator::Greater, ">", 3),
    (Operator::Or, "|", 5),
    (Operator::OrNot, "!", 5),
    (Operator::Xor, "^", 5),
    (Operator::And, "&", 5),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Function {
    Max,
    Or,
    AlignTo,
    ExtraSgprs,
    TotalVgprs,
    Occupancy,
}

/// The name, and the number of arguments if that is fixed.
const FUNCTIONS: [(Function, &str, Option<usize>); 6] = [
    (Function::Max, "max", None),
    (Function::Or, "or", None),
    (Function::AlignTo, "alignto", Some(2)),
    (Function::ExtraSgprs, "extrasgprs", Some(3)),
    (Function::TotalVgprs, "totalnumvgprs", Some(2)),
    (Function::Occupancy, "occupancy", Some(7)),
];

/// The operator at the cursor, its length and its precedence.
#[inline]
pub fn operator_at(cursor: &Cursor) -> Option<(Operator, usize, u8)> {
    if !matches!(cursor.peek(), b'+' | b'-' | b'*' | b'/' | b'%' | b'|' | b'&' | b'=' | b'!' | b'<' | b'>' | b'^')
        || cursor.at_end()
    {
        return None;
    }
    let next = [cursor.peek(), cursor.peek_ahead(1)];
    let matches = |text: &[u8]| text[0] == next[0] && text.get(1).is_none_or(|&second| second == next[1]);
    OPERATORS
        .iter()
        .find(|entry| matches(entry.1.as_bytes()))
        .map(|&(operator, text, rank)| (operator, text.len(), rank))
}

impl Operator {
    /// `None` for a division by zero.
    #[inline]
    pub fn apply(self, a: i64, b: i64) -> Option<i64> {
        let truth = |holds: bool| -i64::from(holds);
        Some(match self {
            Self::LogicalOr => (a != 0 || b != 0).into(),
            Self::LogicalAnd => (a != 0 && b != 0).into(),
            Self::Equal => truth(a == b),
            Self::NotEqual => truth(a != b),
            Self::LessEqual => truth(a <= b),
            Self::GreaterEqual => truth(a >= b),
            Self::Less => truth(a < b),
            Self::Greater => truth(a > b),
            Self::ShiftLeft => a.wrapping_shl(b as u32),
            Self::ShiftRight => (a as u64).wrapping_shr(b as u32) as i64,
            Self::Add => a.wrapping_add(b),
            Self::Subtract => a.wrapping_sub(b),
            Self::Or => a | b,
            Self::OrNot => a | !b,
            Self::Xor => a ^ b,
            Self::And => a & b,
            Self::Multiply => a.wrapping_mul(b),
            Self::Divide | Self::Remainder if b == 0 => return None,
            Self::Divide => a.wrapping_div(b),
            Self::Remainder => a.wrapping_rem(b),
        })
    }
}

pub fn apply_unary(operator: u8, value: i64) -> i64 {
    match operator {
        b'-' => value.wrapping_neg(),
        b'~' => !value,
        b'!' => (value == 0).into(),
        _ => value,
    }
}

impl Symbols {
    pub fn node(&mut self, node: Node) -> Expr {
        self.nodes.push(node);
        Expr::Node(self.nodes.len() as u32 - 1)
    }

    pub fn node_of(&self, expr: Expr) -> Option<&Node> {
        if let Expr::Node(index) = expr { Some(&self.nodes[index as usize]) } else { None }
    }

    #[inline]
    pub fn expression(&mut self, cursor: &mut Cursor) -> Parsed<Expr> {
        self.operations(cursor, 1, 0)
    }

    /// An expression whose value must be known by now.
    #[inline]
    pub fn absolute(&mut self, cursor: &mut Cursor) -> Parsed<i64> {
        let at = cursor.at;
        match self.expression(cursor)? {
            Expr::Constant(value) => Ok(value),
            expr => self.constant(expr).map_err(|why| {
                let mut problem = problem(at, "expected absolute expression");
                problem.diagnostic.notes.push(why);
                problem
            }),
        }
    }

    pub fn absolute_in(
        &mut self,
        cursor: &mut Cursor,
        range: std::ops::RangeInclusive<i64>,
        what: &str,
    ) -> Parsed<i64> {
        let at = cursor.at;
        let value = self.absolute(cursor)?;
        match range.contains(&value) {
            true => Ok(value),
            false => {
                Err(problem(at, format!("invalid {what}: {value} is not in {} to {}", range.start(), range.end())))
            }
        }
    }

    /// An expression whose operators all have at least this precedence.
    #[inline]
    fn operations(&mut self, cursor: &mut Cursor, least: u8, depth: u32) -> Parsed<Expr> {
        let mut left = match cursor.small_decimal() {
            Some(value) => Expr::Constant(value),
            None => self.primary_within(cursor, depth)?,
        };
        while let Some((operator, length, precedence)) = operator_at(cursor).filter(|found| found.2 >= least) {
            cursor.advance(length);
            let right = self.operations(cursor, precedence + 1, depth + 1)?;
            let folded = match (left, right) {
                (Expr::Constant(a), Expr::Constant(b)) => operator.apply(a, b),
                _ => None,
            };
            left = folded.map_or_else(|| self.node(Node::Binary(operator, left, right)), Expr::Constant);
        }
        Ok(left)
    }

    /// An expression with no operator between operands, outside parentheses.
    pub fn primary(&mut self, cursor: &mut Cursor) -> Parsed<Expr> {
        self.primary_within(cursor, 0)
    }

    fn primary_within(&mut self, cursor: &mut Cursor, depth: u32) -> Parsed<Expr> {
        ensure(depth < NESTING_LIMIT, cursor.at, "the expression is nested more than 400 deep")?;
        match cursor.peek() {
            b'(' => {
                cursor.advance(1);
                let inner = self.operations(cursor, 1, depth + 1)?;
                cursor.expect(b')').map(|()| inner)
            }
            operator @ (b'-' | b'+' | b'~' | b'!') => {
                cursor.advance(1);
                Ok(match self.primary_within(cursor, depth + 1)? {
                    Expr::Constant(value) => Expr::Constant(apply_unary(operator, value)),
                    operand => self.node(Node::Unary(operator, operand)),
                })
            }
            b'\'' => cursor.character().map(Expr::Constant),
            _ if cursor.at_number() => self.number(cursor),
            _ => {
                let name = &*cursor.name().map_err(|found| problem(found.at, "expected an expression"))?;
                let function = || FUNCTIONS.iter().find(|function| function.1.as_bytes() == name);
                match (cursor.peek() == b'(').then(function).flatten() {
                    Some(&(function, _, count)) => self.call(cursor, function, count, depth),
                    None => {
                        let symbol = if name == b"." { self.label_at(self.here) } else { self.named(name) };
                        self.reference(cursor, symbol)
                    }
                }
            }
        }
    }

    fn number(&mut self, cursor: &mut Cursor) -> Parsed<Expr> {
        if let [digits @ .., direction @ (b'b' | b'f')] = cursor.peek_word()
            && let Ok(number) = lossy(digits).parse()
        {
            let (at, symbol) = (cursor.at, self.numbered(number, *direction == b'f'));
            ensure(
                *direction == b'f' || self[symbol].definition != Definition::Undefined,
                at,
                "directional label undefined",
            )?;
            cursor.word();
            return self.reference(cursor, symbol);
        }
        Ok(Expr::Constant(match cursor.number()? {
            Number::Integer(value) => value,
            Number::Float(value) => value.to_bits() as i64,
        }))
    }

    #[inline]
    fn reference(&mut self, cursor: &mut Cursor, symbol: SymbolId) -> Parsed<Expr> {
        let specifier = if cursor.peek() == b'@' { Some(specifier(cursor)?) } else { None };
        Ok(match self[symbol].definition {
            Definition::Variable(value @ Expr::Constant(_)) if specifier.is_none() => value,
            Definition::Variable(value) if specifier.is_none() => match self.settled(value) {
                Some(constant) => Expr::Constant(constant),
                None => self.node(Node::Variable(symbol, value)),
            },
            _ => {
                self[symbol].referenced = true;
                self.node(Node::Symbol(symbol, specifier))
            }
        })
    }

    fn call(&mut self, cursor: &mut Cursor, function: Function, count: Option<usize>, depth: u32) -> Parsed<Expr> {
        let at = cursor.at;
        cursor.advance(1);
        let mut arguments = vec![self.operations(cursor, 1, depth + 1)?];
        while cursor.eat(b',') {
            arguments.push(self.operations(cursor, 1, depth + 1)?);
        }
        cursor.expect(b')')?;
        ensure(count.is_none_or(|count| count == arguments.len()), at, "wrong number of arguments")?;
        let constant = arguments.iter().all(|argument| matches!(argument, Expr::Constant(_)));
        let call = self.node(Node::Call(function, arguments.into()));
        Ok(if constant { self.settled(call).map_or(call, Expr::Constant) } else { call })
    }

    /// The expression as `llvm-mc` prints it.
    pub fn text(&self, expr: Expr) -> String {
        let mut text = String::new();
        // Pieces in reverse: a long chain of operators is a deep tree, too deep for recursion.
        let mut pending: Vec<Result<Expr, &str>> = vec![Ok(expr)];
        let wrapped = |operand: Expr, bare: fn(&Node) -> bool| match self.node_of(operand) {
            None | Some(Node::Symbol(..) | Node::Variable(..)) => [Err(""), Ok(operand), Err("")],
            Some(node) if bare(node) => [Err(""), Ok(operand), Err("")],
            Some(_) => [Err(")"), Ok(operand), Err("(")],
        };
        while let Some(piece) = pending.pop() {
            match piece.map(|expr| (expr, self.node_of(expr))) {
                Err(literal) => text += literal,
                Ok((Expr::Constant(value), _)) => text += &value.to_string(),
                Ok((_, Some(node @ (Node::Symbol(symbol, _) | Node::Variable(symbol, _))))) => {
                    let name = &*self[*symbol].name;
                    text += &symbol_text(if name == b".L" { b"." } else { name });
                    if let Node::Symbol(_, Some(kind)) = node {
                        pending.extend([Err(kind.specifier()), Err("@")]);
                    }
                }
                Ok((_, Some(Node::Unary(operator, operand)))) => {
                    text.push(*operator as char);
                    pending.extend(wrapped(*operand, |node| !matches!(node, Node::Binary(..))));
                }
                Ok((_, Some(&Node::Binary(operator, left, right)))) => {
                    let negative = operator == Operator::Add && matches!(right, Expr::Constant(..0));
                    pending.extend(wrapped(right, |_| false));
                    pending.extend(
                        OPERATORS.iter().find(|entry| entry.0 == operator && !negative).map(|entry| Err(entry.1)),
                    );
                    pending.extend(match operator {
                        Operator::Add | Operator::Subtract => {
                            wrapped(left, |node| matches!(node, Node::Binary(Operator::Add | Operator::Subtract, ..)))
                        }
                        _ => wrapped(left, |_| false),
                    });
                }
                Ok((_, Some(Node::Call(function, arguments)))) => {
                    text += FUNCTIONS[*function as usize].1;
                    pending.push(Err(")"));
                    for (index, argument) in arguments.iter().enumerate().rev() {
                        pending.extend([Ok(*argument), Err(if index == 0 { "(" } else { ", " })]);
                    }
                }
                Ok((_, None)) => {}
            }
        }
        text
    }
}

/// `@rel32@lo` and the like.
fn specifier(cursor: &mut Cursor) -> Parsed<RelocationKind> {
    let at = cursor.at;
    let length = cursor.rest().iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'@').count();
    let text = &cursor.rest()[1..length];
    cursor.advance(length);
    let kind = RelocationKind::ALL
        .into_iter()
        .find(|kind| !text.is_empty() && kind.specifier().as_bytes().eq_ignore_ascii_case(text));
    kind.ok_or_else(|| problem(at, format!("invalid variant '{}'", lossy(text))))
}
