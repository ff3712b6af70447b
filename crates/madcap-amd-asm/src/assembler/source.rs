//! The texts that statements come from, and how an offset in one becomes a place in a file.

use std::borrow::Cow;
use std::cell::Cell;
use std::rc::Rc;

use madcap_ir::diagnostic::{Diagnostic, Location};

use crate::cursor::lossy;

/// A file, or the expansion of a macro, which has the lines of the macro's body.
pub struct Buffer<'s> {
    pub text: Cow<'s, [u8]>,
    origin: Origin,
    /// The last offset whose line was counted, and the lines before it.
    counted: Cell<(usize, usize)>,
}

/// Where a text starts.
#[derive(Clone)]
pub struct Origin {
    file: Rc<str>,
    line: usize,
}

#[derive(Clone)]
pub struct Site<'s> {
    pub buffer: Rc<Buffer<'s>>,
    pub at: usize,
}

impl<'s> Buffer<'s> {
    pub fn file(name: &str, mut text: Cow<'s, [u8]>) -> Rc<Self> {
        // Where lines end with a carriage return alone, the first comment would take the whole file.
        if memchr::memchr(b'\n', text.trim_ascii_end()).is_none() && text.contains(&b'\r') {
            text.to_mut().iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        }
        Rc::new(Self { text, origin: Origin { file: name.into(), line: 1 }, counted: Cell::default() })
    }

    pub fn expansion(origin: Origin, text: Vec<u8>) -> Rc<Self> {
        Rc::new(Self { text: text.into(), origin, counted: Cell::default() })
    }

    fn lines_before(&self, at: usize) -> usize {
        let ((last, lines), at) = (self.counted.get(), at.min(self.text.len()));
        let between = memchr::memchr_iter(b'\n', &self.text[last.min(at)..last.max(at)]).count();
        let lines = if at < last { lines - between } else { lines + between };
        self.counted.set((at, lines));
        lines
    }
}

impl Site<'_> {
    pub fn file_and_line(&self) -> (&str, usize) {
        (&self.buffer.origin.file, self.buffer.origin.line + self.buffer.lines_before(self.at))
    }

    pub fn origin(&self) -> Origin {
        Origin { file: self.buffer.origin.file.clone(), line: self.file_and_line().1 }
    }

    pub fn locate(&self, diagnostic: Diagnostic) -> Diagnostic {
        let (before, after) = self.buffer.text.split_at(self.at.min(self.buffer.text.len()));
        let before = &before[memchr::memrchr(b'\n', before).map_or(0, |newline| newline + 1)..];
        let after = &after[..memchr::memchr(b'\n', after).unwrap_or(after.len())];
        let ((file, line), source_line) =
            (self.file_and_line(), lossy(&[before, after].concat()).trim_end().to_owned());
        diagnostic.at(Location { file: file.to_owned(), line, column: lossy(before).chars().count() + 1, source_line })
    }
}
