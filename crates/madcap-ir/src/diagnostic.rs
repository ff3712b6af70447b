//! Errors and warnings as values, and how they read in a terminal.

use std::fmt;

/// A named input. A byte-order mark is not part of its text.
#[derive(Clone, Copy, Debug)]
pub struct Source<'a> {
    pub name: &'a str,
    pub text: &'a [u8],
}

impl<'a> Source<'a> {
    pub fn new(name: &'a str, bytes: &'a [u8]) -> Self {
        Self { name, text: bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes) }
    }

    /// Whether this is LLVM bitcode, with or without its wrapper.
    pub fn is_bitcode(&self) -> bool {
        self.text.starts_with(b"BC\xC0\xDE") || self.text.starts_with(b"\xDE\xC0\x17\x0B")
    }

    /// The line and column of a byte offset. This scans the text, so call it only to report.
    pub fn locate(&self, offset: usize) -> Location {
        if self.is_bitcode() {
            return Location { file: self.name.to_owned(), line: 0, column: 0, source_line: String::new() };
        }
        let (before, after) = self.text.split_at(offset.min(self.text.len()));
        let start = memchr::memrchr(b'\n', before).map_or(0, |newline| newline + 1);
        let end = before.len() + memchr::memchr(b'\n', after).unwrap_or(after.len());
        Location {
            file: self.name.to_owned(),
            line: memchr::memchr_iter(b'\n', before).count() + 1,
            column: String::from_utf8_lossy(&before[start..]).chars().count() + 1,
            source_line: String::from_utf8_lossy(&self.text[start..end]).trim_end().to_owned(),
        }
    }

    pub fn error(&self, offset: usize, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(message).at(self.locate(offset))
    }
}

/// An error at a byte offset of an input that is not at hand. [`Fault::in_source`] makes it a [`Diagnostic`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault(Box<(u32, Diagnostic)>);

impl Fault {
    #[cold]
    pub fn new(offset: u32, message: impl Into<String>) -> Self {
        Self(Box::new((offset, Diagnostic::error(message))))
    }

    /// Changes the message or the notes.
    pub fn map(self, change: impl FnOnce(Diagnostic) -> Diagnostic) -> Self {
        let (offset, diagnostic) = *self.0;
        Self(Box::new((offset, change(diagnostic))))
    }

    pub fn offset(&self) -> u32 {
        self.0.0
    }

    pub fn moved_to(mut self, offset: u32) -> Self {
        self.0.0 = offset;
        self
    }

    pub fn in_source(self, source: Source<'_>) -> Diagnostic {
        let (offset, diagnostic) = *self.0;
        diagnostic.at(source.locate(offset as usize))
    }
}

/// A place in an input. Lines and columns count from 1, columns in characters. In bitcode, both are 0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    pub file: String,
    pub line: usize,
    pub column: usize,
    pub source_line: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    pub location: Option<Box<Location>>,
    pub notes: Vec<String>,
}

impl Diagnostic {
    pub fn error(message: impl Into<String>) -> Self {
        Self { severity: Severity::Error, message: message.into(), location: None, notes: Vec::new() }
    }

    pub fn warning(message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(message) }
    }

    pub fn at(self, location: Location) -> Self {
        Self { location: Some(Box::new(location)), ..self }
    }

    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    /// The choice that has this name, or an error that lists them all.
    pub fn choose<T: Copy>(what: &str, name: &str, choices: &[(&str, T)]) -> Result<T, Self> {
        choices.iter().find(|(known, _)| *known == name).map(|&(_, choice)| choice).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|&(known, _)| known).collect();
            Self::error(format!("unknown {what} '{name}'")).note(format!("the choices are {}", names.join(", ")))
        })
    }

    /// Adds a note that names the candidate nearest to `unknown`, if any is near.
    pub fn suggest<S: AsRef<str>>(self, unknown: &str, candidates: impl IntoIterator<Item = S>) -> Self {
        const LONGEST_NAME: usize = 200;
        if unknown.len() > LONGEST_NAME {
            return self;
        }
        let unknown = unknown.to_ascii_lowercase();
        let nearest = candidates
            .into_iter()
            .map(|candidate| (strsim::osa_distance(&unknown, &candidate.as_ref().to_ascii_lowercase()), candidate))
            .min_by_key(|(distance, _)| *distance);
        match nearest {
            Some((distance, name)) if distance <= unknown.len().div_ceil(3) => {
                self.note(format!("did you mean '{}'?", name.as_ref()))
            }
            _ => self,
        }
    }
}

/// Shows users' text on one line, with nothing in it that a terminal would obey.
pub struct Printable<'a>(pub &'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '\t' => f.write_str(" "),
            _ if c.is_control() => f.write_str("\u{FFFD}"),
            _ => write!(f, "{c}"),
        })
    }
}

impl Location {
    /// The source line with a caret under the column. Generated IR has very long lines, so this shows a window.
    fn write_excerpt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const WIDTH: usize = 160;
        let before = self.column.saturating_sub(1);
        let skipped = if before < WIDTH { 0 } else { before - WIDTH / 2 };
        let mut rest = self.source_line.chars().skip(skipped);
        let shown: String = rest.by_ref().take(WIDTH).collect();
        let lead = if skipped > 0 { "..." } else { "" };
        let tail = if rest.next().is_some() { "..." } else { "" };
        write!(f, "\n{lead}{}{tail}\n{:indent$}^", Printable(&shown), "", indent = lead.len() + before - skipped)
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.location.as_deref() {
            Some(Location { file, line: 0, .. }) => write!(f, "{}: ", Printable(file))?,
            Some(at) => write!(f, "{}:{}:{}: ", Printable(&at.file), at.line, at.column)?,
            None => {}
        }
        let severity = match self.severity {
            Severity::Error => "error",
            Severity::Warning => "warning",
        };
        write!(f, "{severity}: {}", Printable(&self.message))?;
        if let Some(at) = self.location.as_ref().filter(|at| at.line > 0) {
            at.write_excerpt(f)?;
        }
        self.notes.iter().try_for_each(|note| write!(f, "\nnote: {}", Printable(note)))
    }
}

impl std::error::Error for Diagnostic {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn points_at_the_column_past_a_byte_order_mark_and_crlf() {
        let source = Source::new("a.ll", "\u{FEFF}one\r\né two\r\n".as_bytes());
        assert_eq!(source.error(8, "bad").to_string(), "a.ll:2:3: error: bad\né two\n  ^");
    }

    #[test]
    fn control_characters_stay_text() {
        assert_eq!(Diagnostic::error("a\x1b[2J\nb").to_string(), "error: a\u{FFFD}[2J\u{FFFD}b");
    }

    #[test]
    fn long_lines_are_clipped_around_the_column() {
        let text = format!("{}X{}", "a".repeat(1000), "b".repeat(1000));
        let shown = Source::new("f", text.as_bytes()).error(1000, "bad").to_string();
        let lines: Vec<_> = shown.lines().collect();
        assert_eq!(lines[1].find('X'), lines[2].find('^'));
        assert_eq!(lines[1].len(), 166);
    }

    #[test]
    fn suggests_only_what_is_near() {
        assert_eq!(Diagnostic::error("").suggest("sm80", ["sm_75", "sm_80"]).notes, ["did you mean 'sm_80'?"]);
        assert!(Diagnostic::error("").suggest("banana", ["sm_80"]).notes.is_empty());
    }
}
