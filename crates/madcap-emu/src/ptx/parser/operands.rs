//! Operands and constant expressions.

use super::{Parser, Result};
use crate::ptx::lexer::Kind;
use crate::ptx::syntax::{Literal, Operand};

fn number(text: &str) -> Option<Literal> {
    let integer = |digits: &str, radix| u64::from_str_radix(digits.trim_end_matches('U'), radix).ok();
    let value = match text.as_bytes() {
        [b'0', b'f' | b'F', digits @ ..] if digits.len() == 8 => {
            return Some(Literal::Single(integer(&text[2..], 16)? as u32));
        }
        [b'0', b'd' | b'D', digits @ ..] if digits.len() == 16 => {
            return Some(Literal::Double(f64::from_bits(integer(&text[2..], 16)?)));
        }
        [b'0', b'x' | b'X', ..] => integer(&text[2..], 16),
        [b'0', b'b' | b'B', ..] => integer(&text[2..], 2),
        _ if text.contains(['.', 'e', 'E']) => return text.parse().ok().map(Literal::Double),
        [b'0', ..] => integer(text, 8),
        _ => integer(text, 10),
    };
    Some(Literal::Integer(value? as i64))
}

fn precedence(operator: &str) -> Option<u8> {
    Some(match operator {
        "*" | "/" | "%" => 6,
        "+" | "-" => 5,
        "<<" | ">>" => 4,
        "&" => 3,
        "^" => 2,
        "|" => 1,
        _ => return None,
    })
}

fn apply(operator: &str, left: Literal, right: Literal) -> Option<Literal> {
    Some(match (left, right) {
        (Literal::Integer(a), Literal::Integer(b)) => Literal::Integer(match operator {
            "*" => a.wrapping_mul(b),
            "/" => a.checked_div(b)?,
            "%" => (a as u64).checked_rem(b as u64)? as i64,
            "+" => a.wrapping_add(b),
            "-" => a.wrapping_sub(b),
            "<<" => a.wrapping_shl(b as u32),
            ">>" => a.wrapping_shr(b as u32),
            "&" => a & b,
            "^" => a ^ b,
            _ => a | b,
        }),
        (Literal::Double(a), Literal::Double(b)) => Literal::Double(match operator {
            "*" => a * b,
            "/" => a / b,
            "+" => a + b,
            "-" => a - b,
            _ => return None,
        }),
        _ => return None,
    })
}

impl<'a> Parser<'a> {
    pub(super) fn guard(&mut self) -> Result<Operand<'a>> {
        Ok(if self.eat("!")? { Operand::Not(self.name()?) } else { Operand::Name(self.name()?) })
    }

    pub(super) fn operand(&mut self, is_in_call: bool) -> Result<Operand<'a>> {
        let first = self.single_operand(is_in_call)?;
        Ok(if self.eat("|")? { Operand::Pair(Box::new([first, self.single_operand(false)?])) } else { first })
    }

    fn single_operand(&mut self, is_in_call: bool) -> Result<Operand<'a>> {
        if self.eat("{")? {
            return Ok(Operand::Vector(self.list("}", |parser| parser.single_operand(false))?));
        }
        if is_in_call && self.eat("(")? {
            return Ok(Operand::List(self.list(")", |parser| parser.single_operand(false))?));
        }
        if self.eat("[")? {
            return self.address();
        }
        if self.token.text == "!" && self.lexer.clone().next()?.kind == Kind::Word {
            return self.guard();
        }
        if self.token.text == "-"
            && self.lexer.clone().next().is_ok_and(|next| next.kind == Kind::Word && next.text != "WARP_SZ")
        {
            return self.advance().and_then(|_| self.advance()).map(|_| Operand::Other);
        }
        if self.token.kind != Kind::Word || self.token.text == "WARP_SZ" {
            return Ok(Operand::Literal(self.expression()?));
        }
        let name = self.name()?;
        if self.eat("[")? {
            let index = self.integer()?;
            self.expect("]")?;
            return Ok(Operand::Indexed(name, index));
        }
        Ok(match self.displacement()? {
            0 => Operand::Name(name),
            offset => Operand::Displaced(name, offset),
        })
    }

    fn address(&mut self) -> Result<Operand<'a>> {
        let address = match self.token.kind {
            Kind::Word => Operand::Address(Some(self.name()?), self.displacement()?),
            _ => Operand::Address(None, self.integer()?),
        };
        if self.eat(",")? {
            self.skip_past("]")?;
            return Ok(Operand::Other);
        }
        self.expect("]")?;
        Ok(address)
    }

    /// The `+ 4` after a name, or 0.
    pub(super) fn displacement(&mut self) -> Result<i64> {
        if matches!(self.token.text, "+" | "-") { self.integer() } else { Ok(0) }
    }

    /// One number with no sign.
    pub(super) fn unsigned(&mut self) -> Result<u64> {
        match number(self.token.text).filter(|_| self.token.kind == Kind::Number) {
            Some(Literal::Integer(value)) => self.advance().map(|_| value as u64),
            _ => Err(self.expected("an integer")),
        }
    }

    pub(super) fn integer(&mut self) -> Result<i64> {
        let offset = self.token.offset;
        match self.expression()? {
            Literal::Integer(value) => Ok(value),
            _ => Err(self.source.error(offset, "expected an integer, found a float")),
        }
    }

    pub(super) fn expression(&mut self) -> Result<Literal> {
        self.binary(0)
    }

    fn binary(&mut self, weakest: u8) -> Result<Literal> {
        let mut left = self.unary()?;
        while let Some(strength) = precedence(self.token.text).filter(|&strength| strength > weakest) {
            let operator = self.advance()?;
            let right = self.binary(strength)?;
            left = apply(operator.text, left, right)
                .ok_or_else(|| self.source.error(operator.offset, "this constant expression has no value"))?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Literal> {
        if self.eat("WARP_SZ")? {
            return Ok(Literal::Integer(32));
        }
        if self.eat("(")? {
            let value = self.nested(Self::expression)?;
            self.expect(")")?;
            return Ok(value);
        }
        if !matches!(self.token.text, "+" | "-" | "~" | "!") {
            let value = number(self.token.text).filter(|_| self.token.kind == Kind::Number);
            let value = value.ok_or_else(|| self.expected("an operand"))?;
            self.advance()?;
            return Ok(value);
        }
        let operator = self.advance()?;
        Ok(match (operator.text, self.nested(Self::unary)?) {
            ("+", value) => value,
            ("-", Literal::Integer(value)) => Literal::Integer(value.wrapping_neg()),
            ("-", Literal::Single(bits)) => Literal::Single(bits ^ 1 << 31),
            ("-", Literal::Double(value)) => Literal::Double(-value),
            ("~", Literal::Integer(value)) => Literal::Integer(!value),
            (_, Literal::Integer(value)) => Literal::Integer((value == 0).into()),
            _ => return Err(self.source.error(operator.offset, "this operator needs an integer")),
        })
    }
}
