//! Reads source text byte by byte. There are no tokens: each parser asks for what it expects.

use std::borrow::Cow;

use madcap_ir::diagnostic::Diagnostic;

/// A mistake at an offset of the text being read.
#[derive(Debug)]
pub struct Problem {
    pub at: usize,
    pub diagnostic: Diagnostic,
}

pub type Parsed<T> = Result<T, Box<Problem>>;

#[cold]
pub fn problem(at: usize, message: impl Into<String>) -> Box<Problem> {
    Box::new(Problem { at, diagnostic: Diagnostic::error(message) })
}

#[inline]
pub fn ensure(holds: bool, at: usize, message: &'static str) -> Parsed<()> {
    if holds { Ok(()) } else { Err(problem(at, message)) }
}

pub fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}

#[derive(Clone, Copy)]
pub enum Number {
    Integer(i64),
    Float(f64),
}

static IN_NAME: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0u8);
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$');
        byte += 1;
    }
    table
};

#[inline]
pub fn is_name_byte(byte: u8) -> bool {
    IN_NAME[usize::from(byte)]
}

/// Every method that reads something also skips the blanks after it, so the cursor always rests on something.
#[derive(Clone, Copy)]
pub struct Cursor<'t> {
    pub text: &'t [u8],
    pub at: usize,
}

impl<'t> Cursor<'t> {
    pub fn new(text: &'t [u8], at: usize) -> Self {
        let mut cursor = Self { text, at };
        cursor.skip_blanks();
        cursor
    }

    /// The next byte. The end of the text reads as the end of a line.
    #[inline]
    pub fn peek(&self) -> u8 {
        self.peek_ahead(0)
    }

    #[inline]
    pub fn peek_ahead(&self, distance: usize) -> u8 {
        self.text.get(self.at + distance).copied().unwrap_or(b'\n')
    }

    #[inline]
    pub fn rest(&self) -> &'t [u8] {
        self.text.get(self.at..).unwrap_or_default()
    }

    #[inline(always)]
    pub fn skip_blanks(&mut self) {
        // Nearly always there is one space or none.
        self.at += usize::from(self.peek() == b' ');
        if matches!(self.peek(), b' ' | b'\t' | b'\r' | b'/') {
            self.skip_more_blanks();
        }
    }

    fn skip_more_blanks(&mut self) {
        loop {
            match self.peek() {
                b' ' | b'\t' | b'\r' => self.at += 1,
                b'/' if self.peek_ahead(1) == b'*' => self.skip_block_comment(),
                _ => return,
            }
        }
    }

    /// One that never ends puts the cursor far past the end, where `in_open_comment` finds it.
    #[cold]
    fn skip_block_comment(&mut self) {
        self.at += memchr::memmem::find(&self.rest()[2..], b"*/").map_or(2 * self.text.len() + 4, |end| end + 4);
    }

    pub fn in_open_comment(&self) -> bool {
        self.at >= 2 * self.text.len() + 4
    }

    #[inline(always)]
    pub fn advance(&mut self, bytes: usize) {
        self.at += bytes;
        self.skip_blanks();
    }

    /// Whether the statement ends here.
    #[inline]
    pub fn at_end(&self) -> bool {
        matches!(self.peek(), b'\n' | b';') || self.peek() == b'/' && self.peek_ahead(1) == b'/'
    }

    pub fn expect_end(&self) -> Parsed<()> {
        ensure(self.at_end(), self.at, "unexpected text at the end of the statement")
    }

    fn line_length(&self) -> usize {
        memchr::memchr(b'\n', self.rest()).unwrap_or(self.rest().len())
    }

    /// Moves to the start of the next line, whatever is left of this one.
    #[inline]
    pub fn next_line(&mut self) {
        if self.peek() != b'\n' {
            let mut length = self.line_length();
            if !self.at_end() && self.peek() != b'#' && memchr::memchr(b'/', &self.rest()[..length]).is_some() {
                // A block comment may carry the statement over to later lines.
                self.skip_to_end();
                length = self.line_length();
            }
            self.at += length;
        }
        self.at += 1;
    }

    /// The rest of the statement, without its comment.
    pub fn skip_to_end(&mut self) -> &'t [u8] {
        let start = self.at;
        while !self.at_end() {
            if self.peek() == b'/' && self.peek_ahead(1) == b'*' {
                self.skip_block_comment();
            } else if self.peek() != b'"' {
                self.at += 1;
            } else if self.raw_string().is_none() {
                self.at += self.line_length();
            }
        }
        self.text.get(start..self.at).unwrap_or_default().trim_ascii_end()
    }

    #[inline(always)]
    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == byte;
        if found {
            self.advance(1);
        }
        found
    }

    #[inline]
    pub fn expect(&mut self, byte: u8) -> Parsed<()> {
        if self.eat(byte) { Ok(()) } else { Err(problem(self.at, format!("expected '{}'", byte as char))) }
    }

    /// The run of letters, digits, `_`, `.` and `$` that starts here.
    #[inline]
    pub fn peek_word(&self) -> &'t [u8] {
        let rest = self.rest();
        &rest[..rest.iter().position(|&byte| !is_name_byte(byte)).unwrap_or(rest.len())]
    }

    #[inline]
    pub fn word(&mut self) -> &'t [u8] {
        let word = self.peek_word();
        self.advance(word.len());
        word
    }

    #[inline]
    pub fn eat_word(&mut self, word: &str) -> bool {
        let found = self.rest().starts_with(word.as_bytes()) && !is_name_byte(self.peek_ahead(word.len()));
        if found {
            self.advance(word.len());
        }
        found
    }

    /// Reads `word` if `next` follows it, and `next` too.
    pub fn eat_word_before(&mut self, word: &str, next: u8) -> bool {
        let mut ahead = *self;
        let found = ahead.eat_word(word) && ahead.eat(next);
        if found {
            *self = ahead;
        }
        found
    }

    /// A symbol's name, plain or in quotes.
    #[inline]
    pub fn name(&mut self) -> Parsed<Cow<'t, [u8]>> {
        let at = self.at;
        let name = match self.peek() {
            b'"' => Cow::Owned(self.string()?),
            b'0'..=b'9' => Cow::default(),
            _ => Cow::Borrowed(self.word()),
        };
        ensure(!name.is_empty(), at, "expected a name").map(|()| name)
    }

    /// What is between the quotes that start here. The blanks after them are not skipped.
    pub fn raw_string(&mut self) -> Option<&'t [u8]> {
        let mut length = 1;
        loop {
            match self.peek_ahead(length) {
                b'"' => break,
                b'\n' => return None,
                b'\\' if self.peek_ahead(length + 1) != b'\n' => length += 2,
                _ => length += 1,
            }
        }
        let inside = &self.rest()[1..length];
        self.at += length + 1;
        Some(inside)
    }

    pub fn string(&mut self) -> Parsed<Vec<u8>> {
        let at = self.at;
        ensure(self.peek() == b'"', at, "expected a string")?;
        let mut raw = self.raw_string().ok_or_else(|| problem(at, "unterminated string"))?;
        self.skip_blanks();
        let mut bytes = Vec::with_capacity(raw.len());
        while let [first, rest @ ..] = raw {
            let byte;
            (byte, raw) = if *first == b'\\' {
                escape(rest).ok_or_else(|| problem(at, "invalid escape sequence"))?
            } else {
                (*first, rest)
            };
            bytes.push(byte);
        }
        Ok(bytes)
    }

    pub fn character(&mut self) -> Parsed<i64> {
        let inside = match &self.rest()[1..] {
            [b'\\', rest @ ..] => escape(rest).or_else(|| rest.split_first().map(|(byte, rest)| (*byte, rest))),
            [byte, rest @ ..] => Some((*byte, rest)),
            [] => None,
        };
        let Some((byte, [b'\'', rest @ ..])) = inside else {
            return Err(problem(self.at, "unterminated single quote"));
        };
        self.advance(self.rest().len() - rest.len());
        Ok(byte.into())
    }

    /// Decimal digits, if they are all that the word holds. This is nearly every number.
    #[inline]
    pub fn small_decimal(&mut self) -> Option<i64> {
        let (mut value, mut length) = (0, 0);
        while let digit @ b'0'..=b'9' = self.peek_ahead(length)
            && length < 18
        {
            value = value * 10 + i64::from(digit - b'0');
            length += 1;
        }
        let plain = length > 0 && !is_name_byte(self.peek_ahead(length)) && (length == 1 || self.peek() != b'0');
        plain.then(|| {
            self.advance(length);
            value
        })
    }

    #[inline]
    pub fn at_number(&self) -> bool {
        self.peek().is_ascii_digit()
            || self.peek() == b'.' && self.peek_ahead(1).is_ascii_digit() && self.float_length().is_some()
    }

    /// The length of the floating-point number that starts here.
    pub fn float_length(&self) -> Option<usize> {
        let word = self.peek_word();
        let hex = word.len() > 1 && word[1] | 32 == b'x';
        let exponent = if hex { b'p' } else { b'e' };
        word.iter().any(|&byte| byte == b'.' || byte | 32 == exponent).then_some(())?;
        let valid = |byte: &u8| {
            byte.is_ascii_digit()
                || *byte == b'.'
                || *byte | 32 == exponent
                || hex && (byte.is_ascii_hexdigit() || *byte | 32 == b'x')
        };
        word.iter().all(valid).then_some(())?;
        let signed = word[word.len() - 1] | 32 == exponent && matches!(self.peek_ahead(word.len()), b'+' | b'-');
        Some(
            word.len()
                + if signed { 1 + Cursor { at: self.at + word.len() + 1, ..*self }.peek_word().len() } else { 0 },
        )
    }

    pub fn number(&mut self) -> Parsed<Number> {
        if let Some(value) = self.small_decimal() {
            return Ok(Number::Integer(value));
        }
        let at = self.at;
        if let Some(length) = self.float_length() {
            let text = lossy(&self.rest()[..length]);
            self.advance(length);
            return float(&text).map(Number::Float).ok_or_else(|| problem(at, "invalid floating-point number"));
        }
        let value = integer(&lossy(self.word())).ok_or_else(|| problem(at, "invalid number"))?;
        u64::try_from(value)
            .map(|value| Number::Integer(value as i64))
            .map_err(|_| problem(at, "the number does not fit 64 bits"))
    }
}

/// A number as C writes it.
pub fn integer(text: &str) -> Option<u128> {
    let text = text.trim_end_matches(['u', 'U', 'l', 'L']);
    let (digits, radix) = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&text[2..], 16),
        [b'0', b'b' | b'B', ..] => (&text[2..], 2),
        [b'0', _, ..] => (text, 8),
        _ => (text, 10),
    };
    u128::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))
}

/// A number as the source language writes it, with its sign.
pub fn parse_integer(text: &str) -> Option<i64> {
    let (digits, sign) = text.strip_prefix('-').map_or((text, 1), |digits| (digits, -1));
    u64::try_from(integer(digits)?).ok().map(|number| (number as i64).wrapping_mul(sign))
}

fn float(text: &str) -> Option<f64> {
    use rustc_apfloat::Float;
    let hex = || text.parse::<rustc_apfloat::ieee::Double>().ok().map(|value| f64::from_bits(value.to_bits() as u64));
    text.trim_end_matches(['e', 'E']).parse().ok().or_else(hex)
}

/// The byte that an escape stands for, and the text after it. `text` follows the backslash.
fn escape(text: &[u8]) -> Option<(u8, &[u8])> {
    let digits = |skip: usize, most: usize, radix: u32| {
        let digits = text[skip..].iter().take(most).map_while(|&byte| (byte as char).to_digit(radix));
        let (value, count) =
            digits.fold((0u32, 0), |(value, count), digit| (value.wrapping_mul(radix) | digit, count + 1));
        (count > 0).then(|| (value as u8, &text[skip + count..]))
    };
    let byte = match *text.first()? {
        b'x' | b'X' => return digits(1, usize::MAX, 16),
        b'0'..=b'7' => return digits(0, 3, 8),
        b'b' => 8,
        b'f' => 12,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        byte @ (b'"' | b'\\') => byte,
        _ => return None,
    };
    Some((byte, &text[1..]))
}

/// A string as the assembler reads it.
pub fn quoted(bytes: &[u8]) -> String {
    let escaped = bytes.iter().map(|&byte| match byte {
        b'"' | b'\\' => format!("\\{}", byte as char),
        b' '..=b'~' => (byte as char).to_string(),
        _ => format!("\\{byte:03o}"),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

/// A symbol's name as the assembler reads it.
pub fn symbol_text(name: &[u8]) -> String {
    let plain =
        name.first().is_some_and(|first| !first.is_ascii_digit()) && name.iter().all(|&byte| is_name_byte(byte));
    if plain { lossy(name).into_owned() } else { quoted(name) }
}
