//! Reads registers and constants, with the modifiers that wrap them.

use madcap_amd_isa::{Generation, Operand, OperandSpec, Row, Slot};
use smallvec::SmallVec;

use super::Reader;
use crate::cursor::{Cursor, Number, Parsed, ensure, is_name_byte, lossy, problem};
use crate::expression::Expr;

#[derive(Clone, Copy)]
pub enum Kind {
    /// Or `off`.
    Register(Operand),
    Number(Number),
    Unknown(Expr),
}

/// An operand as it was written.
#[derive(Clone, Copy)]
pub struct Written {
    pub kind: Kind,
    /// `NEG`, `ABS` and `SEXT` of [`Operand`].
    pub flags: u32,
    /// Whether `lit(..)` asks for a literal.
    pub forced: bool,
    pub at: usize,
}

impl Written {
    pub fn new(kind: Kind, at: usize) -> Self {
        Self { kind, flags: 0, forced: false, at }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum File {
    Vgpr,
    Sgpr,
    Agpr,
    Ttmp,
}

/// The register file whose name starts here, and the length of that name, if a number or `[` follows.
#[inline]
fn file_at(cursor: &Cursor) -> Option<(File, usize)> {
    let (file, length) = match cursor.peek() {
        b'v' => (File::Vgpr, 1),
        b's' => (File::Sgpr, 1),
        b'a' if cursor.rest().starts_with(b"acc") => (File::Agpr, 3),
        b'a' => (File::Agpr, 1),
        b't' if cursor.rest().starts_with(b"ttmp") => (File::Ttmp, 4),
        _ => return None,
    };
    let mut end = length;
    while cursor.peek_ahead(end).is_ascii_digit() {
        end += 1;
    }
    let found = if end == length {
        Cursor::new(cursor.text, cursor.at + length).peek() == b'['
    } else {
        let half = cursor.peek_ahead(end) == b'.' && matches!(cursor.peek_ahead(end + 1), b'l' | b'h');
        !is_name_byte(cursor.peek_ahead(if half { end + 2 } else { end }))
    };
    found.then_some((file, length))
}

/// A decimal number of up to three digits, and the text after it.
#[inline(always)]
fn digits(text: &[u8]) -> Option<(u16, &[u8])> {
    let value = |digit: &u8| u16::from(digit - b'0');
    match text {
        [a @ b'1'..=b'9', b @ b'0'..=b'9', c @ b'0'..=b'9', rest @ ..] => {
            Some((100 * value(a) + 10 * value(b) + value(c), rest))
        }
        [a @ b'1'..=b'9', b @ b'0'..=b'9', rest @ ..] => Some((10 * value(a) + value(b), rest)),
        [a @ b'0'..=b'9', rest @ ..] => Some((value(a), rest)),
        _ => None,
    }
}

pub fn at_register(cursor: &Cursor) -> bool {
    cursor.peek() == b'['
        || cursor.peek().is_ascii_lowercase()
            && (file_at(cursor).is_some() || Operand::named(cursor.peek_word()).is_some())
}

impl Reader<'_, '_> {
    /// The next operand, or `None` if a modifier comes next.
    #[inline]
    pub(super) fn value(
        &mut self,
        row: &Row,
        spec: &OperandSpec,
        more: &mut SmallVec<[Operand; 4]>,
    ) -> Parsed<Option<Written>> {
        let at = self.cursor.at;
        let register = if let Some(register) = self.plain_register() {
            register
        } else if let Some((file, length)) = file_at(self.cursor) {
            self.numbered(file, length)?
        } else if self.cursor.peek().is_ascii_digit() {
            let mut ahead = *self.cursor;
            let plain = ahead.small_decimal().filter(|_| matches!(ahead.peek(), b',' | b'\n'));
            let kind = match plain {
                Some(value) => {
                    *self.cursor = ahead;
                    Kind::Number(Number::Integer(value))
                }
                None => self.number(false)?,
            };
            return Ok(Some(Written::new(kind, at)));
        } else if row.format.is_image()
            && spec.slot == Slot::ADDR
            && self.target.generation >= Generation::Gfx10
            && self.cursor.eat(b'[')
        {
            let first = self.register()?;
            while self.cursor.eat(b',') {
                more.push(self.register()?);
            }
            self.cursor.expect(b']').map(|()| first)?
        } else if self.cursor.eat_word("off") {
            Operand::OFF
        } else if !row.format.is_vector_alu()
            && spec.slot != Slot::SOFFSET
            && !row.format.is_scalar_alu()
            && self.cursor.peek_word() == b"scc"
        {
            return Ok(None);
        } else if let Some(register) = self.named()? {
            register
        } else {
            return if self.at_modifier() { Ok(None) } else { self.modified().map(Some) };
        };
        Ok(Some(Written::new(Kind::Register(register), at)))
    }

    /// A register such as `v12` or `s[4:7]` with nothing unusual about it, which is most operands.
    #[inline(always)]
    fn plain_register(&mut self) -> Option<Operand> {
        let (base, limit, file) = match self.cursor.peek() {
            b'v' => (Operand::vgpr(0), 256, File::Vgpr),
            b's' => (Operand::sgpr(0), 106, File::Sgpr),
            _ => return None,
        };
        let (first, last, rest) = match &self.cursor.rest()[1..] {
            [b'[', range @ ..] => {
                let (first, rest) = digits(range)?;
                let (last, rest) = digits(rest.strip_prefix(b":")?)?;
                (first, last, rest.strip_prefix(b"]")?)
            }
            single => digits(single).map(|(number, rest)| (number, number, rest))?,
        };
        if last >= limit || last.wrapping_sub(first) >= 32 || rest.first().is_some_and(|&byte| is_name_byte(byte)) {
            return None;
        }
        self.cursor.advance(self.cursor.rest().len() - rest.len());
        let used = &mut self.registers_used[file as usize];
        *used = (last + 1).max(*used);
        Some(Operand::from_code(base.code() + first).sized((last - first + 1) as u8))
    }

    /// A value inside any of `-`, `neg()`, `abs()`, `||`, `sext()` and `lit()`.
    fn modified(&mut self) -> Parsed<Written> {
        let at = self.cursor.at;
        let mut after_sign = Cursor::new(self.cursor.text, at + 1);
        ensure(self.cursor.peek() != b'-' || after_sign.peek() != b'-', at, "invalid syntax, expected 'neg' modifier")?;
        // Before a number, `-` is part of the expression.
        let minus = self.cursor.peek() == b'-'
            && (at_register(&after_sign) || after_sign.peek() == b'|' || after_sign.eat_word("abs"));
        if minus {
            self.cursor.advance(1);
        }
        let mut wrapper = |name, allowed: bool| -> Parsed<bool> {
            let found = allowed && self.cursor.eat_word(name);
            if found { self.cursor.expect(b'(').map(|()| true) } else { Ok(false) }
        };
        let sext = wrapper("sext", !minus)?;
        let (neg, abs, outer_lit) = (wrapper("neg", !minus && !sext)?, wrapper("abs", !sext)?, wrapper("lit", true)?);
        let bars = !abs && !sext && self.cursor.eat(b'|');
        let inner_lit = bars && self.cursor.eat_word_before("lit", b'(');
        let kind =
            if at_register(self.cursor) { Kind::Register(self.register()?) } else { self.number(bars && !inner_lit)? };
        for (_, closer) in
            [inner_lit, bars, sext, neg, abs, outer_lit].into_iter().zip(*b")|))))").filter(|open| open.0)
        {
            self.cursor.expect(closer)?;
        }
        let flag = |on: bool, flag: u32| if on { flag } else { 0 };
        let flags = flag(minus || neg, Operand::NEG) | flag(abs || bars, Operand::ABS) | flag(sext, Operand::SEXT);
        let forced = outer_lit || inner_lit;
        ensure(flags == 0 || !matches!(kind, Kind::Unknown(_)), at, "expected an absolute expression")?;
        ensure(!forced || matches!(kind, Kind::Number(_)), at, "expected immediate with lit modifier")?;
        Ok(Written { kind, flags, forced, at })
    }

    /// Between bars, `|` cannot be an operator.
    #[inline]
    fn number(&mut self, in_bars: bool) -> Parsed<Kind> {
        let mut ahead = *self.cursor;
        let negative = ahead.eat(b'-');
        if ahead.at_number()
            && ahead.float_length().is_some()
            && let Number::Float(value) = ahead.number()?
        {
            *self.cursor = ahead;
            return Ok(Kind::Number(Number::Float(if negative { -value } else { value })));
        }
        Ok(match if in_bars { self.symbols.primary(self.cursor)? } else { self.symbols.expression(self.cursor)? } {
            Expr::Constant(value) => Kind::Number(Number::Integer(value)),
            expr => Kind::Unknown(expr),
        })
    }

    fn register(&mut self) -> Parsed<Operand> {
        let at = self.cursor.at;
        if !self.cursor.eat(b'[') {
            return self.single_or_range();
        }
        let first = self.single_or_range()?;
        let mut count = 1;
        while self.cursor.eat(b',') {
            let (at, next) = (self.cursor.at, self.single_or_range()?);
            let starts_another_file = matches!(next.code(), 106 | 108 | 124..=126);
            ensure(next.dwords() == 1, at, "expected a single 32-bit register")?;
            ensure(
                next.code() == first.code() + count && !starts_another_file && count < 32,
                at,
                "registers in a list must be consecutive",
            )?;
            count += 1;
        }
        ensure(first.dwords() == 1, at, "expected a single 32-bit register")?;
        self.cursor.expect(b']').map(|()| first.sized(count as u8))
    }

    fn single_or_range(&mut self) -> Parsed<Operand> {
        match file_at(self.cursor) {
            Some((file, length)) => self.numbered(file, length),
            None => self.named()?.ok_or_else(|| problem(self.cursor.at, "expected a register")),
        }
    }

    fn named(&mut self) -> Parsed<Option<Operand>> {
        let (at, name) = (self.cursor.at, self.cursor.peek_word());
        let Some(register) = Operand::named(name) else { return Ok(None) };
        self.cursor.advance(name.len());
        match register.exists_on(self.target) {
            true => Ok(Some(register)),
            false => Err(problem(at, format!("{} register not available on this GPU", lossy(name)))),
        }
    }

    #[inline]
    fn numbered(&mut self, file: File, length: usize) -> Parsed<Operand> {
        let at = self.cursor.at;
        self.cursor.advance(length);
        let (first, last) = if self.cursor.eat(b'[') {
            let first = self.symbols.absolute(self.cursor)?;
            let last = if self.cursor.eat(b':') { self.symbols.absolute(self.cursor)? } else { first };
            ensure(self.cursor.peek() == b']', self.cursor.at, "expected a closing square bracket")?;
            self.cursor.at += 1;
            (first, last)
        } else {
            let mut number = 0;
            while let digit @ b'0'..=b'9' = self.cursor.peek() {
                number = (number * 10 + i64::from(digit - b'0')).min(1 << 20);
                self.cursor.at += 1;
            }
            (number, number)
        };
        let half = match self.cursor.peek() {
            b'.' if self.cursor.eat_word(".l") => Operand::HALF,
            b'.' if self.cursor.eat_word(".h") => Operand::HALF | Operand::HIGH,
            _ => 0,
        };
        self.cursor.skip_blanks();
        let (limit, register) = match file {
            File::Vgpr => (256, Operand::vgpr(first as u8)),
            File::Agpr => (256, Operand::agpr(first as u8)),
            File::Sgpr => (106, Operand::sgpr(first as u8)),
            File::Ttmp => (16, Operand::ttmp(first as u8)),
        };
        ensure(0 <= first && last < limit, at, "register index is out of range")?;
        ensure(first <= last, at, "first register index should not exceed second index")?;
        ensure(last - first < 32 && (half == 0 || first == last), at, "invalid or unsupported register size")?;
        if let Some(used) = self.registers_used.get_mut(file as usize) {
            *used = (last as u16 + 1).max(*used);
        }
        Ok(register.sized((last - first + 1) as u8).with(half))
    }
}
