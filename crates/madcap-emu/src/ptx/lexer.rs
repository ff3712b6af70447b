//! PTX text as tokens.

use madcap_ir::{Diagnostic, Source};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A name or an opcode, with any dotted parts: `%tid.x`, `ld.global.L1::evict_last.u32`.
    Word,
    /// One dotted word, such as `.reg`.
    Directive,
    Number,
    /// With its quotes.
    String,
    Symbol,
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub offset: usize,
}

#[derive(Clone)]
pub struct Lexer<'a> {
    source: Source<'a>,
    position: usize,
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$'
}

impl<'a> Lexer<'a> {
    pub fn new(source: Source<'a>) -> Self {
        Self { source, position: 0 }
    }

    pub fn next(&mut self) -> Result<Token<'a>, Diagnostic> {
        self.skip_blanks()?;
        let offset = self.position;
        let rest = &self.source.text[offset..];
        let (kind, length) = match rest {
            [] => (Kind::End, 0),
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => (Kind::Number, number_length(rest)),
            [b'.', next, ..] if is_word_byte(*next) => (Kind::Directive, word_length(rest, false)),
            [b'%', next, ..] if is_word_byte(*next) => (Kind::Word, word_length(rest, true)),
            [first, ..] if is_word_byte(*first) => (Kind::Word, word_length(rest, true)),
            [b'"', ..] => {
                (Kind::String, string_length(rest).ok_or_else(|| self.source.error(offset, "this string never ends"))?)
            }
            [b'<', b'<', ..] | [b'>', b'>', ..] => (Kind::Symbol, 2),
            [first, ..] if first.is_ascii_punctuation() => (Kind::Symbol, 1),
            _ => return Err(self.source.error(offset, "this character has no meaning in PTX")),
        };
        self.position += length;
        // Only a string can hold other than ASCII, and only file names are read from strings.
        let text = str::from_utf8(&rest[..length]).unwrap_or("\"?\"");
        Ok(Token { kind, text, offset })
    }

    fn skip_blanks(&mut self) -> Result<(), Diagnostic> {
        loop {
            let rest = &self.source.text[self.position..];
            self.position += match rest {
                [blank, ..] if blank.is_ascii_whitespace() => 1,
                [b'/', b'/', ..] => memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len()),
                [b'/', b'*', comment @ ..] => match memchr::memmem::find(comment, b"*/") {
                    Some(length) => length + 4,
                    None => return Err(self.source.error(self.position, "this comment never ends")),
                },
                // Compilers hand PTX over as a C string, and people save it so.
                [0] => 1,
                _ => return Ok(()),
            };
        }
    }
}

fn word_length(text: &[u8], spans_dots: bool) -> usize {
    let mut length = 1;
    loop {
        length += match text[length..] {
            [byte, ..] if is_word_byte(byte) => 1,
            [b'.', byte, ..] if spans_dots && is_word_byte(byte) => 2,
            [b':', b':', ..] => 2,
            _ => return length,
        };
    }
}

fn number_length(text: &[u8]) -> usize {
    let is_decimal = !matches!(text, [b'0', b'x' | b'X' | b'f' | b'F' | b'd' | b'D', ..]);
    let continues = |pair: &[u8]| match *pair {
        [b'e' | b'E', b'+' | b'-'] => is_decimal,
        [_, byte] => byte.is_ascii_alphanumeric() || byte == b'.',
        _ => false,
    };
    1 + text.windows(2).take_while(|pair| continues(pair)).count()
}

fn string_length(text: &[u8]) -> Option<usize> {
    let mut length = 1;
    loop {
        length += match text.get(length)? {
            b'"' => return Some(length + 1),
            b'\n' => return None,
            b'\\' => 2,
            _ => 1,
        };
    }
}
