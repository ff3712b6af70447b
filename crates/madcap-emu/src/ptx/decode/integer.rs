//! Integer arithmetic. Operands arrive zero-extended, and results are cut to the destination's width.

use super::{CARRY, Decoder, Problem, Result, WHOLE, output};
use crate::bits::{element, low_bits};
use crate::ptx::program::{Flow, Source};
use crate::ptx::types::{Class, Type};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Low,
    High,
    Wide,
}

const PARTS: &[(&str, Part)] = &[("lo", Part::Low), ("hi", Part::High), ("wide", Part::Wide)];

fn high_product(ty: Type, a: u64, b: u64) -> u64 {
    (ty.integer(a).wrapping_mul(ty.integer(b)) >> ty.width) as u64
}

impl Decoder<'_, '_> {
    pub(super) fn integer(&mut self, name: &str) -> Result {
        let ty = self.ty()?;
        if !matches!(ty.class, Class::Signed | Class::Unsigned) || ty.width < 16 {
            return Err(Problem::NotEmulated);
        }
        match name {
            "addc" | "subc" | "madc" => self.carry_chain(&name[..3], ty, true),
            "add" | "sub" | "mad" if self.modifiers.contains(&"cc") => self.carry_chain(name, ty, false),
            "add" if self.flag("sat") => {
                self.apply_each(ty, WHOLE, move |[a, b]| ty.saturate(ty.integer(a) + ty.integer(b)))
            }
            "sub" if self.flag("sat") => {
                self.apply_each(ty, WHOLE, move |[a, b]| ty.saturate(ty.integer(a) - ty.integer(b)))
            }
            "add" => self.apply_each(ty, Flow::Upward, |[a, b]| a.wrapping_add(b)),
            "sub" => self.apply_each(ty, Flow::Upward, |[a, b]| a.wrapping_sub(b)),
            "neg" => self.apply_each(ty, Flow::Upward, |[a]| a.wrapping_neg()),
            "min" | "max" => {
                let (is_min, floor) = (name == "min", if self.flag("relu") { 0 } else { i128::MIN });
                self.apply_each(ty, WHOLE, move |[a, b]| {
                    let (a, b) = (ty.integer(a), ty.integer(b));
                    (if is_min { a.min(b) } else { a.max(b) }).max(floor) as u64
                })
            }
            _ if ty.count > 1 => Err(Problem::NotEmulated),
            "abs" => self.apply(ty, [ty], WHOLE, move |[a]| ty.integer(a).unsigned_abs() as u64),
            "sad" => self.apply(ty, [ty; 3], WHOLE, move |[a, b, c]| {
                c.wrapping_add(ty.integer(a).abs_diff(ty.integer(b)) as u64)
            }),
            // Dividing by zero does not trap, and gives a value that the manual leaves open.
            "div" => self
                .apply(ty, [ty; 2], WHOLE, move |[a, b]| ty.integer(a).checked_div(ty.integer(b)).unwrap_or(-1) as u64),
            "rem" => self
                .apply(ty, [ty; 2], WHOLE, move |[a, b]| ty.integer(a).checked_rem(ty.integer(b)).unwrap_or(-1) as u64),
            "mul" | "mad" | "mul24" | "mad24" => self.multiply(ty, name.starts_with("mad"), name.ends_with("24")),
            "dp4a" | "dp2a" => self.dot_product(ty, if name == "dp4a" { 4 } else { 2 }),
            _ => Err(Problem::NotEmulated),
        }
    }

    fn multiply(&mut self, ty: Type, adds: bool, is_24_bit: bool) -> Result {
        let (part, saturates) = (self.required(PARTS)?, self.flag("sat"));
        let result = if part == Part::Wide { Type { width: 2 * ty.width, ..ty } } else { ty };
        let (to, [a, b]) = (self.destination(result)?, self.sources([ty; 2])?);
        let operands = [a, b, if adds { self.source(result)? } else { self.constant(0) }];
        let factor = if is_24_bit { Type { width: 24, ..ty } } else { ty };
        let product = move |a, b| factor.extend(a).wrapping_mul(factor.extend(b));
        if part == Part::High {
            self.compute(to, operands, WHOLE, move |[a, b, c]| {
                let high = if is_24_bit { product(a, b) >> 16 } else { high_product(ty, a, b) };
                if saturates { ty.saturate(ty.integer(high) + ty.integer(c)) } else { high.wrapping_add(c) }
            });
        } else if part == Part::Low && !is_24_bit {
            self.compute(to, operands, Flow::Upward, |[a, b, c]| a.wrapping_mul(b).wrapping_add(c));
        } else {
            self.compute(to, operands, Flow::Upward, move |[a, b, c]| product(a, b).wrapping_add(c));
        }
        Ok(())
    }

    /// After a subtraction the flag holds the borrow, as the manual has it.
    fn carry_chain(&mut self, name: &str, ty: Type, takes_carry: bool) -> Result {
        let (gives_carry, subtracts) = (self.flag("cc"), name == "sub");
        let part = if name == "mad" { Some(self.required(&PARTS[..2])?) } else { None };
        let (to, [a, b]) = (self.destination(ty)?, self.sources([ty; 2])?);
        let carry = if takes_carry { Source::Register(CARRY.register) } else { self.constant(0) };
        let operands = if part.is_some() { [a, b, self.source(ty)?, carry] } else { [a, self.constant(1), b, carry] };
        let total = move |[a, b, c, carry]: [u64; 4]| {
            let product = if part == Some(Part::High) { high_product(ty, a, b) } else { a.wrapping_mul(b) };
            let [left, right] = [product, c].map(|term| i128::from(term & low_bits(ty.width)));
            let right = right + i128::from(carry & 1);
            if subtracts { left - right } else { left + right }
        };
        let flow = if part == Some(Part::High) { WHOLE } else { Flow::Upward };
        let mut outputs = vec![output(to, flow, move |operands| total(operands) as u64)];
        outputs.extend(gives_carry.then(|| output(CARRY, WHOLE, move |operands| (total(operands) >> ty.width) as u64)));
        self.compute_all(&operands, outputs);
        Ok(())
    }

    fn dot_product(&mut self, left: Type, terms: u32) -> Result {
        let (left, right) = (Type { width: 32 / terms, ..left }, Type { width: 8, ..self.ty()? });
        let first = if terms == 2 { self.required(&[("lo", 0), ("hi", 2)])? } else { 0 };
        self.apply(Type::B32, [Type::B32; 3], WHOLE, move |[a, b, c]| {
            let term = |index| {
                left.extend(element(a, index, left.width)).wrapping_mul(right.extend(element(b, first + index, 8)))
            };
            (0..terms).map(term).fold(c, u64::wrapping_add)
        })
    }
}
