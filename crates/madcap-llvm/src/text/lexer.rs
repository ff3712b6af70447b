//! Splits borrowed bytes into tokens, one ahead of the parser.

use std::borrow::Cow;

use madcap_ir::find_any;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tok {
    /// A keyword, a type, `...` or `$comdat`.
    Word,
    /// Anything that starts like a number.
    Number,
    String,
    /// `name:`, `"name":` or `12:`.
    Label,
    /// `%name`, `%"name"` or `%12`.
    Local,
    Global,
    /// `!name`, `!12`, or a lone `!` with empty text.
    Metadata,
    /// `#12` or `#dbg_value`.
    Hash,
    Punct(u8),
    /// A string or comment with no end.
    Unterminated,
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: Tok,
    pub quoted: bool,
    pub offset: u32,
    /// Without sigil, quotes or colon.
    pub text: &'a [u8],
}

/// A value, block, type or symbol, by name or by number.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Name<'a> {
    Number(u32),
    Text(Cow<'a, [u8]>),
}

impl Name<'_> {
    pub fn to_bytes(&self) -> Box<[u8]> {
        match self {
            Self::Number(number) => number.to_string().into_bytes().into(),
            Self::Text(text) => (**text).into(),
        }
    }
}

impl std::fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.to_bytes()))
    }
}

impl<'a> Token<'a> {
    #[inline]
    pub fn name(&self) -> Name<'a> {
        if self.quoted {
            return Name::Text(self.unescaped());
        }
        match decimal(self.text).and_then(|number| u32::try_from(number).ok()) {
            Some(number) => Name::Number(number),
            None => Name::Text(self.text.into()),
        }
    }

    pub fn unescaped(&self) -> Cow<'a, [u8]> {
        unescape(self.text)
    }

    pub fn lossy(&self) -> String {
        String::from_utf8_lossy(&self.unescaped()).into_owned()
    }
}

/// The text with `\\` and `\XX` replaced.
pub fn unescape(text: &[u8]) -> Cow<'_, [u8]> {
    if find_any(text, [b'\\']).is_none() {
        return text.into();
    }
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let (mut bytes, mut rest) = (Vec::with_capacity(text.len()), text);
    while let Some((&first, after)) = rest.split_first() {
        rest = after;
        match (first, after) {
            (b'\\', [b'\\', after @ ..]) => rest = after,
            (b'\\', [high, low, after @ ..]) => {
                if let (Some(high), Some(low)) = (digit(high), digit(low)) {
                    bytes.push((high * 16 + low) as u8);
                    rest = after;
                    continue;
                }
            }
            _ => {}
        }
        bytes.push(first);
    }
    bytes.into()
}

/// The number that up to nine leading digits spell, and what follows them.
#[inline]
pub fn leading_number(text: &[u8]) -> Option<(u32, &[u8])> {
    let (mut number, mut count) = (0, 0);
    while count < text.len().min(9) && text[count].is_ascii_digit() {
        (number, count) = (10 * number + u32::from(text[count] - b'0'), count + 1);
    }
    (count > 0).then(|| (number, &text[count..]))
}

#[inline]
pub fn decimal(digits: &[u8]) -> Option<u64> {
    if let (1..=9, Some((number, []))) = (digits.len(), leading_number(digits)) {
        return Some(number.into());
    }
    if digits.len() <= 9 {
        return None;
    }
    digits.iter().try_fold(0u64, |sum, digit| {
        let digit = digit.checked_sub(b'0').filter(|&digit| digit < 10)?;
        sum.checked_mul(10)?.checked_add(digit.into())
    })
}

static IN_NAME: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0u8;
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'$' | b'.' | b'_');
        byte += 1;
    }
    table
};

/// How many of the first bytes can be in a name.
#[inline]
pub fn name_length(text: &[u8]) -> usize {
    text.iter().position(|&byte| !IN_NAME[usize::from(byte)]).unwrap_or(text.len())
}

const WINDOW: usize = 32;

pub struct Lexer<'a> {
    text: &'a [u8],
    position: usize,
    pub token: Token<'a>,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        let mut lexer =
            Self { text, position: 0, token: Token { kind: Tok::End, quoted: false, offset: 0, text: &[] } };
        lexer.advance();
        lexer
    }

    pub fn seek(&mut self, offset: u32) {
        self.position = offset as usize;
        self.advance();
    }

    /// The token after the current one.
    pub fn peek(&self) -> Token<'a> {
        let mut ahead = Self { ..*self };
        ahead.advance();
        ahead.token
    }

    #[inline]
    fn byte(&self, position: usize) -> u8 {
        self.text.get(position).copied().unwrap_or(0)
    }

    #[inline]
    fn name_end(&self, position: usize) -> usize {
        position + name_length(self.text.get(position..).unwrap_or_default())
    }

    /// The input from the current token on.
    #[inline]
    pub fn here(&self) -> &'a [u8] {
        &self.text[self.token.offset as usize..]
    }

    /// The input after the current token.
    #[inline]
    pub fn after(&self) -> &'a [u8] {
        self.text.get(self.position..).unwrap_or_default()
    }

    /// Goes on where `rest` is all that is left of the input. That must be where a token ends.
    #[inline]
    pub fn resume(&mut self, rest: &[u8]) {
        self.position = self.text.len() - rest.len();
        self.advance();
    }

    #[inline]
    fn set(&mut self, kind: Tok, offset: usize, text: std::ops::Range<usize>, next: usize) {
        self.token = Token { kind, quoted: false, offset: offset as u32, text: &self.text[text] };
        self.position = next;
    }

    /// Takes the short, common tokens from a window that needs no checks of bounds.
    pub fn advance(&mut self) {
        let Some(window) = self.after().first_chunk::<WINDOW>() else { return self.advance_anywhere() };
        let start = match window {
            [b' ', ..] => 1,
            [b'\n', b' ', b' ', ..] => 3,
            _ => 0,
        };
        let (first, offset) = (window[start], self.position + start);
        let (kind, from) = match first {
            b',' | b'(' | b')' | b'=' | b'<' | b'>' | b'[' | b']' | b'{' | b'}' => {
                self.token = Token {
                    kind: Tok::Punct(first),
                    quoted: false,
                    offset: offset as u32,
                    text: &window[start..=start],
                };
                self.position = offset + 1;
                return;
            }
            b'%' => (Tok::Local, start + 1),
            b'!' => (Tok::Metadata, start + 1),
            b'a'..=b'z' => (Tok::Word, start),
            b'0'..=b'9' => (Tok::Number, start),
            _ => return self.advance_anywhere(),
        };
        let mut end = start + 1;
        while end < WINDOW - 1 && IN_NAME[usize::from(window[end])] {
            end += 1;
        }
        if end == WINDOW - 1 || end == from || matches!(window[end], b':' | b'+') {
            return self.advance_anywhere();
        }
        self.token = Token { kind, quoted: false, offset: offset as u32, text: &window[from..end] };
        self.position += end;
    }

    #[inline(never)]
    fn advance_anywhere(&mut self) {
        let mut start = self.position;
        loop {
            let Some(&first) = self.text.get(start) else {
                return self.set(Tok::End, start, 0..0, start);
            };
            let sigil = match first {
                b' ' | b'\n' | b'\t' | b'\r' => {
                    start += 1;
                    continue;
                }
                b'%' => Tok::Local,
                b'@' => Tok::Global,
                b'!' => Tok::Metadata,
                b'#' => Tok::Hash,
                b'"' => return self.quoted(Tok::String, start, start),
                b'0'..=b'9' | b'-' | b'+' => return self.number(start),
                _ if IN_NAME[usize::from(first)] => return self.word(Tok::Word, start, self.name_end(start + 1)),
                b';' | b'/' => match self.comment_end(start) {
                    Some(end) if end > start => {
                        start = end;
                        continue;
                    }
                    Some(_) => return self.set(Tok::Punct(first), start, start..start + 1, start + 1),
                    None => return self.set(Tok::Unterminated, start, 0..0, self.text.len()),
                },
                _ => return self.set(Tok::Punct(first), start, start..start + 1, start + 1),
            };
            let end = self.name_end(start + 1);
            if end > start + 1 || sigil == Tok::Metadata {
                return self.set(sigil, start, start + 1..end, end);
            }
            return match self.byte(end) {
                b'"' => self.quoted(sigil, start, end),
                _ => self.set(Tok::Punct(first), start, start..end, end),
            };
        }
    }

    #[inline]
    fn word(&mut self, kind: Tok, start: usize, end: usize) {
        match self.byte(end) {
            b':' => self.set(Tok::Label, start, start..end, end + 1),
            _ => self.set(kind, start, start..end, end),
        }
    }

    #[inline]
    fn number(&mut self, start: usize) {
        let mut end = self.name_end(start + 1);
        if self.byte(end) == b'+' && matches!(self.text[end - 1], b'e' | b'E' | b'p' | b'P') {
            end = self.name_end(end + 1);
        }
        self.word(Tok::Number, start, end);
    }

    fn quoted(&mut self, kind: Tok, start: usize, quote: usize) {
        let Some(length) = find_any(&self.text[quote + 1..], [b'"']) else {
            return self.set(Tok::Unterminated, start, 0..0, self.text.len());
        };
        let end = quote + 1 + length;
        match self.byte(end + 1) {
            b':' if kind == Tok::String => self.set(Tok::Label, start, quote + 1..end, end + 2),
            _ => self.set(kind, start, quote + 1..end, end + 1),
        }
        self.token.quoted = true;
    }

    /// Where the comment at `start` ends: at `start` if there is none, and nowhere if it is not closed.
    fn comment_end(&self, start: usize) -> Option<usize> {
        let rest = &self.text[start..];
        match rest {
            [b';', ..] => Some(start + find_any(rest, *b"\n\r").unwrap_or(rest.len())),
            [b'/', b'*', inside @ ..] => Some(start + 4 + inside.windows(2).position(|pair| pair == b"*/")?),
            _ => Some(start),
        }
    }

    /// Moves past the `}` that matches the current `{` without making tokens. Nothing if there is none.
    pub fn skip_braces(&mut self) -> Option<()> {
        let (text, mut position, mut depth) = (self.text, self.position, 1usize);
        while depth > 0 {
            let found = position + find_any(&text[position..], *b"{}\";/")?;
            position = found + 1;
            match text[found] {
                b'{' => depth += 1,
                b'}' => depth -= 1,
                b'"' => position += find_any(&text[position..], [b'"'])? + 1,
                _ => position = self.comment_end(found)?.max(position),
            }
        }
        self.seek(position as u32);
        Some(())
    }
}
