//! Moves, logic, shifts and bit fields.

use super::{Decoder, Problem, Result, WHOLE, malformed, output};
use crate::bits::{low_bits, permute_bytes, sign_extend};
use crate::ptx::program::Flow::Exact;
use crate::ptx::program::MOST_OPERANDS;
use crate::ptx::syntax::Operand;
use crate::ptx::types::Type;

const B32: Type = Type::B32;

/// The selectors that each mode of `prmt` stands for, by the low two bits of its last operand.
const PERMUTE_MODES: &[(&str, [u64; 4])] = &[
    ("f4e", [0x3210, 0x4321, 0x5432, 0x6543]),
    ("b4e", [0x5670, 0x6701, 0x7012, 0x0123]),
    ("rc8", [0x0000, 0x1111, 0x2222, 0x3333]),
    ("ecl", [0x3210, 0x3211, 0x3222, 0x3333]),
    ("ecr", [0x0000, 0x1110, 0x2210, 0x3210]),
    ("rc16", [0x1010, 0x3232, 0x1010, 0x3232]),
];

fn shift_left(value: u64, amount: u64) -> u64 {
    value.unbounded_shl(amount as u32)
}

fn extract_field(ty: Type, value: u64, position: u64, length: u64) -> u64 {
    let (position, length) = (position as u32 & 0xFF, length as u32 & 0xFF);
    // Past its top, the value goes on with its sign or with zeros.
    let field = (ty.integer(value) >> position.min(64)) as u64;
    if length == 0 { 0 } else { Type { width: length.min(64), ..ty }.extend(field) }
}

fn nth_set_bit(mask: u64, base: u64, offset: u64) -> u64 {
    let (base, offset) = (base & 31, sign_extend(offset, 32));
    let is_set = |position: &u64| mask >> position & 1 == 1;
    let found = match offset {
        0 => Some(base).filter(is_set),
        1.. => (base..32).filter(is_set).nth(offset as usize - 1),
        _ => (0..=base).rev().filter(is_set).nth(-offset as usize - 1),
    };
    found.unwrap_or(u64::MAX)
}

impl Decoder<'_, '_> {
    pub(super) fn bitwise(&mut self, name: &str) -> Result {
        let ty = self.scalar_type()?;
        let mask = low_bits(ty.width);
        match name {
            "and" => self.apply(ty, [ty; 2], Exact, |[a, b]| a & b),
            "or" => self.apply(ty, [ty; 2], Exact, |[a, b]| a | b),
            "xor" => self.apply(ty, [ty; 2], Exact, |[a, b]| a ^ b),
            "not" => self.apply(ty, [ty], Exact, |[a]| !a),
            "cnot" => self.apply(ty, [ty], WHOLE, |[a]| (a == 0).into()),
            "lop3" => self.lookup_logic(),
            "shl" => self.apply(ty, [ty, B32], Exact, |[a, b]| shift_left(a, b)),
            "shr" if ty.is_signed() => {
                self.apply(ty, [ty, B32], Exact, move |[a, b]| (sign_extend(a, ty.width) >> b.min(63)) as u64)
            }
            "shr" => self.apply(ty, [ty, B32], Exact, move |[a, b]| (a & mask).unbounded_shr(b as u32)),
            "shf" => {
                let (is_left, limit) = (self.required(&[("l", true), ("r", false)])?, self.amount_limit()?);
                self.apply(B32, [B32; 3], Exact, move |[low, high, amount]| {
                    (high << 32 | low & low_bits(32)) >> if is_left { 32 - limit(amount) } else { limit(amount) }
                })
            }
            "prmt" => match self.choice(PERMUTE_MODES) {
                Some(selectors) => {
                    self.apply(B32, [B32; 3], Exact, move |[a, b, c]| permute_bytes(a, b, selectors[c as usize & 3]))
                }
                None => self.apply(B32, [B32; 3], Exact, |[a, b, c]| permute_bytes(a, b, c)),
            },
            "popc" => self.apply(B32, [ty], WHOLE, |[a]| a.count_ones().into()),
            "clz" => self.apply(B32, [ty], WHOLE, move |[a]| ((a & mask).leading_zeros() + ty.width - 64).into()),
            "brev" => self.apply(ty, [ty], Exact, move |[a]| a.reverse_bits() >> (64 - ty.width)),
            "bfind" => {
                let gives_shift = self.flag("shiftamt");
                self.apply(B32, [ty], WHOLE, move |[a]| {
                    let top = ((if ty.integer(a) < 0 { !a } else { a }) & mask).checked_ilog2();
                    top.map_or(u64::MAX, |top| (if gives_shift { ty.width - 1 - top } else { top }).into())
                })
            }
            "fns" => self.apply(B32, [B32; 3], WHOLE, |[mask, base, offset]| nth_set_bit(mask, base, offset)),
            "bfe" => self.apply(ty, [ty, B32, B32], Exact, move |[a, b, c]| extract_field(ty, a, b, c)),
            "bfi" => self.apply(ty, [ty, ty, B32, B32], Exact, |[field, base, position, length]| {
                let selected = shift_left(low_bits(length as u32 & 0xFF), position & 0xFF);
                base & !selected | shift_left(field, position & 0xFF) & selected
            }),
            "szext" => {
                let limit = self.amount_limit()?;
                self.apply(ty, [ty, B32], Exact, move |[a, b]| extract_field(ty, a, 0, limit(b)))
            }
            _ => {
                let limit = self.amount_limit()?;
                self.apply(B32, [B32; 2], WHOLE, move |[position, length]| {
                    low_bits(limit(length) as u32) << limit(position)
                })
            }
        }
    }

    fn amount_limit(&mut self) -> Result<impl Fn(u64) -> u64 + use<>> {
        let clamps = self.required(&[("clamp", true), ("wrap", false)])?;
        Ok(move |amount: u64| if clamps { amount.min(32) } else { amount & 31 })
    }

    fn lookup_logic(&mut self) -> Result {
        let is_and = self.choice(&[("and", true), ("or", false)]);
        let ([to, predicate], [a, b, c], table) =
            (self.destination_pair(B32)?, self.sources([B32; 3])?, self.immediate()?);
        let other = if is_and.is_some() { self.source(Type::PREDICATE)? } else { self.constant(0) };
        let logic = move |[a, b, c]: [u64; 3]| {
            let literal = |value: u64, is_true: bool| if is_true { value } else { !value };
            let term = |row: u32| literal(a, row & 4 != 0) & literal(b, row & 2 != 0) & literal(c, row & 1 != 0);
            (0..8).filter(|row| table >> row & 1 == 1).fold(0, |result, row| result | term(row)) & low_bits(32)
        };
        let mut outputs = vec![output(to, Exact, logic)];
        outputs.extend(is_and.map(|is_and| {
            output(predicate, WHOLE, move |[a, b, c, other]| {
                let is_nonzero = u64::from(logic([a, b, c]) != 0);
                if is_and { is_nonzero & other } else { is_nonzero | other }
            })
        }));
        self.compute_all(&[a, b, c, other], outputs);
        Ok(())
    }

    pub(super) fn mov(&mut self) -> Result {
        let (length, ty) = (self.vector_length(), self.modifier(Type::named).ok_or(Problem::NotEmulated)?);
        let (to, from) = (self.operand()?, self.operand()?);
        let [parts_to, parts_from] = [to, from].map(|operand| match (operand, self.register_named(operand)) {
            (Operand::Vector(elements), _) => elements.len(),
            (Operand::Name(name), Some(named)) if !name.contains('.') => named.variable.vector_length as usize,
            _ => 1,
        });
        if length == 1 && ty.width <= 64 && parts_to == 1 && parts_from == 1 {
            let (to, from) = (self.destination_from(to, ty)?, self.source_from(from, ty)?);
            self.compute(to, [from], Exact, |[value]| value);
            return Ok(());
        }
        // Both sides are one string of bits, cut into pieces.
        let width = ty.total_width() * length as u32;
        let piece = |parts: usize| match parts {
            1 | 2 | 4 if width >= 8 * parts as u32 && width <= 128 * parts as u32 => {
                Ok(Type::bits(width / parts as u32))
            }
            _ => malformed(format!("{width} bits do not make a vector of {parts}")),
        };
        let (piece_to, piece_from) = (piece(parts_to)?, piece(parts_from)?);
        let (to, from) =
            (self.vector_destinations(to, piece_to, parts_to)?, self.vector_sources(from, piece_from, parts_from)?);
        if from.len() > MOST_OPERANDS {
            return Err(Problem::NotEmulated);
        }
        let (width_to, width_from) = (piece_to.width.min(64), piece_from.width.min(64));
        let outputs = to.into_iter().zip(0..).map(|(to, index)| {
            let (first, skipped) = ((index * width_to / width_from) as usize, index * width_to % width_from);
            let pieces = first..first + width_to.div_ceil(width_from) as usize;
            output(to, Exact, move |operands: [u64; MOST_OPERANDS]| {
                let join = |joined: u64, piece: &u64| joined.unbounded_shl(width_from) | piece & low_bits(width_from);
                operands[pieces.clone()].iter().rev().fold(0, join) >> skipped & low_bits(width_to)
            })
        });
        self.compute_all(&from, outputs.collect());
        Ok(())
    }
}
