//! Comparison and selection.

use std::cmp::Ordering;

use super::{Decoder, Problem, Result, SINK, WHOLE, output};
use crate::bits::element;
use crate::float::{Arithmetic, Format};
use crate::ptx::program::{Flow, Source};
use crate::ptx::types::Type;

const LESS: u8 = 1;
const EQUAL: u8 = 2;
const GREATER: u8 = 4;
const UNORDERED: u8 = 8;

/// The outcomes for which each comparison holds.
const RELATIONS: &[(&str, u8)] = &[
    ("eq", EQUAL),
    ("ne", LESS | GREATER),
    ("lt", LESS),
    ("le", LESS | EQUAL),
    ("gt", GREATER),
    ("ge", GREATER | EQUAL),
    ("lo", LESS),
    ("ls", LESS | EQUAL),
    ("hi", GREATER),
    ("hs", GREATER | EQUAL),
    ("equ", UNORDERED | EQUAL),
    ("neu", UNORDERED | LESS | GREATER),
    ("ltu", UNORDERED | LESS),
    ("leu", UNORDERED | LESS | EQUAL),
    ("gtu", UNORDERED | GREATER),
    ("geu", UNORDERED | GREATER | EQUAL),
    ("num", LESS | EQUAL | GREATER),
    ("nan", UNORDERED),
];

/// Truth tables, by the comparison's result and twice the predicate operand.
const COMBINERS: &[(&str, u64)] = &[("and", 0b1000), ("or", 0b1110), ("xor", 0b0110)];

#[derive(Clone, Copy)]
struct Comparison {
    ty: Type,
    float: Option<Arithmetic>,
    relation: u8,
    combiner: Option<u64>,
}

impl Comparison {
    #[inline]
    fn holds(self, a: u64, b: u64) -> bool {
        let order = match self.float {
            Some(mode) => mode.input(a).partial_cmp(&mode.input(b)),
            None if self.ty.is_signed() => Some((self.ty.extend(a) as i64).cmp(&(self.ty.extend(b) as i64))),
            None => Some(a.cmp(&b)),
        };
        let outcome = match order {
            Some(Ordering::Less) => LESS,
            Some(Ordering::Equal) => EQUAL,
            Some(Ordering::Greater) => GREATER,
            None => UNORDERED,
        };
        self.relation & outcome != 0
    }

    fn holds_in_element(self, a: u64, b: u64, index: u32) -> bool {
        self.holds(element(a, index, self.ty.width), element(b, index, self.ty.width))
    }

    #[inline]
    fn combine(self, holds: bool, other: u64) -> u64 {
        self.combiner.map_or(holds.into(), |table| table >> (u64::from(holds) + 2 * (other & 1)) & 1)
    }
}

impl Decoder<'_, '_> {
    pub(super) fn compare(&mut self, name: &str) -> Result {
        let ty = self.ty()?;
        match name {
            "setp" => self.set_predicates(ty),
            "set" => self.set(ty),
            "selp" => {
                self.apply(ty, [ty, ty, Type::PREDICATE], Flow::Exact, |[a, b, c]| if c & 1 == 1 { a } else { b })
            }
            "slct" => {
                let test = self.scalar_type()?;
                let float = test.format().map(|format| self.arithmetic(format));
                let comparison = Comparison { ty: test, float, relation: GREATER | EQUAL, combiner: None };
                self.apply(ty, [ty, ty, test], Flow::Exact, move |[a, b, c]| if comparison.holds(c, 0) { a } else { b })
            }
            _ => {
                type Test = fn(Format, u64) -> bool;
                const TESTS: &[(&str, Test)] = &[
                    ("finite", |format, bits| format.decode(bits).is_finite()),
                    ("infinite", |format, bits| format.decode(bits).is_infinite()),
                    ("number", |format, bits| !format.is_nan(bits)),
                    ("notanumber", Format::is_nan),
                    // The manual counts zero as normal.
                    ("normal", |format, bits| format.decode(bits).is_finite() && !format.is_subnormal(bits)),
                    ("subnormal", Format::is_subnormal),
                ];
                let (test, format) = (self.required(TESTS)?, ty.format().ok_or(Problem::NotEmulated)?);
                self.apply(Type::PREDICATE, [ty], WHOLE, move |[a]| test(format, a).into())
            }
        }
    }

    fn comparison(&mut self, ty: Type) -> Result<Comparison> {
        let float = ty.format().map(|format| self.arithmetic(format));
        Ok(Comparison { ty, float, relation: self.required(RELATIONS)?, combiner: self.choice(COMBINERS) })
    }

    fn compared(&mut self, comparison: Comparison) -> Result<[Source; 3]> {
        let [a, b] = self.sources([comparison.ty; 2])?;
        Ok([a, b, if comparison.combiner.is_some() { self.source(Type::PREDICATE)? } else { self.constant(0) }])
    }

    fn set_predicates(&mut self, ty: Type) -> Result {
        let test = self.comparison(ty)?;
        let ([first, second], [a, b, other]) = (self.destination_pair(Type::PREDICATE)?, self.compared(test)?);
        let plain = Comparison { combiner: None, ..test };
        if ty.count == 1 && test.combiner.is_none() && second.register == SINK.register {
            // Flipping the sign bits makes a signed comparison an unsigned one.
            let flip = u64::from(ty.is_signed()) << (ty.width - 1);
            let [less, equal, greater] = [LESS, EQUAL, GREATER].map(|outcome| test.relation & outcome != 0);
            match test.float {
                Some(_) => self.compute(first, [a, b], WHOLE, move |[a, b]| plain.holds(a, b).into()),
                None => self.compute(first, [a, b], WHOLE, move |[a, b]| {
                    (less & (a ^ flip < b ^ flip) | equal & (a == b) | greater & (a ^ flip > b ^ flip)).into()
                }),
            }
            return Ok(());
        }
        // Comparing and combining are separate steps, so that a defined predicate can settle the result alone.
        let both = self.temporary();
        self.compute(both, [a, b], if ty.count == 1 { WHOLE } else { Flow::Exact }, move |[a, b]| {
            let low = plain.holds_in_element(a, b, 0);
            u64::from(low) | u64::from(if ty.count == 1 { !low } else { plain.holds_in_element(a, b, 1) }) << 1
        });
        let combine =
            |to, bit: u32| output(to, Flow::Exact, move |[both, other]| test.combine(both >> bit & 1 == 1, other));
        self.compute_all(&[Source::Register(both.register), other], vec![combine(first, 0), combine(second, 1)]);
        Ok(())
    }

    fn set(&mut self, result: Type) -> Result {
        let ty = self.ty()?;
        let test = self.comparison(ty)?;
        let (to, operands) = (self.destination(result)?, self.compared(test)?);
        let width = result.total_width() / ty.count;
        let truth = result.format().map_or(crate::bits::low_bits(width), Format::one);
        self.compute(to, operands, WHOLE, move |[a, b, other]| {
            let piece = |index| (test.combine(test.holds_in_element(a, b, index), other) * truth) << (index * width);
            (0..ty.count).map(piece).sum()
        });
        Ok(())
    }
}
