//! `.if` and its kin, and the directives that only print or stop.

use madcap_ir::diagnostic::{Diagnostic, Printable};

use super::{Assembler, Stop};
use crate::cursor::{Cursor, Parsed, Problem, ensure, lossy, problem};
use crate::symbols::Definition;

pub struct Condition {
    taken: bool,
    after_else: bool,
}

/// Moves to the start of the first later line whose directive `closes` the block, past nested blocks. `opens` and
/// `ends` say which directives begin and finish those.
pub fn skip_block(
    cursor: &mut Cursor,
    opens: impl Fn(&[u8]) -> bool,
    ends: impl Fn(&[u8]) -> bool,
    closes: impl Fn(&[u8]) -> bool,
) -> Option<usize> {
    let mut depth = 0u32;
    loop {
        cursor.next_line();
        let line = cursor.at;
        if line >= cursor.text.len() {
            return None;
        }
        cursor.skip_blanks();
        let word = if cursor.peek() == b'.' { cursor.peek_word() } else { continue };
        if depth == 0 && closes(word) {
            return Some(line);
        }
        depth = (depth + u32::from(opens(word))).saturating_sub(ends(word).into());
    }
}

fn is_if(word: &[u8]) -> bool {
    const ENDINGS: [&str; 16] =
        ["", "def", "ndef", "notdef", "b", "nb", "c", "nc", "eq", "ne", "eqs", "nes", "ge", "gt", "le", "lt"];
    word.len() >= 3
        && word[..3].eq_ignore_ascii_case(b".if")
        && ENDINGS.iter().any(|ending| word[3..].eq_ignore_ascii_case(ending.as_bytes()))
}

impl Assembler<'_> {
    pub(super) fn conditional_directive(&mut self, name: &[u8], cursor: &mut Cursor, start: usize) -> Parsed<bool> {
        match name {
            b".else" | b".elseif" => {
                let open = self.conditions.last_mut().filter(|condition| !condition.after_else);
                let condition = open
                    .ok_or_else(|| problem(start, format!("'{}' does not follow '.if' or '.elseif'", lossy(name))))?;
                condition.after_else = name == b".else";
                let enter = !condition.taken && (condition.after_else || self.test(b".if", cursor));
                self.branch(enter, cursor, start)?;
            }
            b".endif" => ensure(self.conditions.pop().is_some(), start, "'.endif' does not follow '.if'")?,
            b".err" => return Err(problem(start, ".err encountered")),
            b".error" | b".warning" | b".print" => {
                let text = if cursor.at_end() {
                    [name, b" directive invoked in source file"].concat()
                } else {
                    cursor.string()?
                };
                match name {
                    b".error" => return Err(problem(start, lossy(&text))),
                    b".warning" => self.report(Problem { at: start, diagnostic: Diagnostic::warning(lossy(&text)) }),
                    _ => self.printed += &format!("{}\n", Printable(&lossy(&text))),
                }
            }
            b".end" | b".abort" => {
                self.stop = Some(Stop::Everything);
                ensure(name == b".end", start, ".abort encountered")?;
            }
            _ if is_if(name) => {
                self.conditions.push(Condition { taken: false, after_else: false });
                let enter = self.test(name, cursor);
                self.branch(enter, cursor, start)?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Enters the branch, or stops at the end of the line before the next one.
    fn branch(&mut self, enter: bool, cursor: &mut Cursor, start: usize) -> Parsed<()> {
        if enter {
            self.conditions.last_mut().into_iter().for_each(|condition| condition.taken = true);
            return Ok(());
        }
        let ends = |word: &[u8]| word.eq_ignore_ascii_case(b".endif");
        let closes =
            |word: &[u8]| ends(word) || word.eq_ignore_ascii_case(b".else") || word.eq_ignore_ascii_case(b".elseif");
        let Some(line) = skip_block(cursor, is_if, ends, closes) else {
            self.conditions.pop();
            return Err(problem(start, "'.if' has no '.endif'"));
        };
        cursor.at = line - 1;
        Ok(())
    }

    /// A condition that cannot be read is reported and counts as false.
    fn test(&mut self, name: &[u8], cursor: &mut Cursor) -> bool {
        self.holds(&name[3..], cursor).and_then(|holds| cursor.expect_end().map(|()| holds)).unwrap_or_else(|problem| {
            self.report(*problem);
            false
        })
    }

    fn holds(&mut self, test: &[u8], cursor: &mut Cursor) -> Parsed<bool> {
        Ok(match test {
            b"def" | b"ndef" | b"notdef" => {
                let defined = self
                    .symbols
                    .find(&cursor.name()?)
                    .is_some_and(|id| self.symbols[id].definition != Definition::Undefined);
                defined == (test == b"def")
            }
            b"b" | b"nb" => cursor.skip_to_end().is_empty() == (test == b"b"),
            b"c" | b"nc" => {
                let (at, both) = (cursor.at, cursor.skip_to_end());
                let comma = memchr::memchr(b',', both)
                    .ok_or_else(|| problem(at, "expected two texts with a comma between them"))?;
                (both[..comma].trim_ascii() == both[comma + 1..].trim_ascii()) == (test == b"c")
            }
            b"eqs" | b"nes" => {
                let first = cursor.string()?;
                cursor.expect(b',')?;
                (first == cursor.string()?) == (test == b"eqs")
            }
            _ => {
                let value = self.symbols.absolute(cursor)?;
                match test {
                    b"eq" => value == 0,
                    b"ge" => value >= 0,
                    b"gt" => value > 0,
                    b"le" => value <= 0,
                    b"lt" => value < 0,
                    _ => value != 0,
                }
            }
        })
    }
}
