//! Macros let a few lines ask for any amount of work. These bounds keep time and memory in step with the input.

use madcap_ir::diagnostic::{Diagnostic, Severity};

use super::source::Site;
use super::{Assembler, Stop};
use crate::cursor::{Parsed, problem};

const NESTING_LIMIT: usize = 100;
/// The most text that macros, repetitions and includes may make, and the least that one expansion counts for.
pub const TEXT_LIMIT: u64 = 1 << 30;
pub const LEAST_COST: u64 = 128;
/// The most that arguments may add to one expansion.
pub const GROWTH_LIMIT: usize = 64 << 20;
/// Symbols, terms, fixups and the like, beyond two for each byte of the files.
const FREE_RECORDS: usize = 1 << 23;
/// Messages, beyond one for each 8 bytes of the files. One that quotes a long line counts for several.
const FREE_MESSAGES: usize = 1000;
const MESSAGE_LIMIT: usize = 200_000;

pub const OVERWORKED: &str = "working out the symbols takes more than 64 million steps";

#[derive(Default)]
pub struct Spent {
    /// The size of the files that have been read, each counted once.
    pub input: usize,
    text: u64,
    data: u64,
    messages: usize,
    has_given_up: bool,
}

impl Assembler<'_> {
    /// Past a limit, the rest of the input is not read.
    #[inline]
    pub(super) fn require(&mut self, holds: bool, at: usize, message: &'static str) -> Parsed<()> {
        if holds {
            return Ok(());
        }
        self.stop = Some(Stop::Everything);
        Err(problem(at, message))
    }

    /// Counts text that is about to be read.
    pub(super) fn spend_text(&mut self, bytes: u64, at: usize) -> Parsed<()> {
        self.spent.text = self.spent.text.saturating_add(bytes);
        self.require(self.spent.text <= TEXT_LIMIT, at, "macros and repetitions make more than 1 GiB of text")?;
        let is_shallow = self.macros.depth() < NESTING_LIMIT;
        self.require(is_shallow, at, "macros, repetitions and includes are nested more than 100 deep")
    }

    /// Counts bytes that go into a section.
    pub(super) fn spend_bytes(&mut self, bytes: u64, at: usize) -> Parsed<()> {
        self.spent.data = self.spent.data.saturating_add(bytes);
        self.require(self.spent.data <= crate::SIZE_LIMIT, at, "the sections would hold more than 1 GiB")
    }

    #[inline]
    pub(super) fn check_symbols(&mut self, at: usize) -> Parsed<()> {
        let symbols = self.symbols.all.len() + self.object.symbols.len();
        let records = symbols + self.symbols.nodes.len() + self.fixups.len() + self.debug.records();
        let are_few = records <= FREE_RECORDS + 2 * self.spent.input;
        self.require(are_few, at, "macros and repetitions make more than 8 million symbols, terms and references")?;
        self.require(!self.symbols.is_overworked(), at, OVERWORKED)
    }

    /// Past the limit, warnings are dropped and the next error is the last.
    #[cold]
    pub(super) fn report_at(&mut self, site: &Site, diagnostic: Diagnostic) {
        let is_full = self.spent.messages >= (FREE_MESSAGES + self.spent.input / 8).min(MESSAGE_LIMIT);
        if self.spent.has_given_up || is_full && diagnostic.severity != Severity::Error {
            return;
        }
        let mut diagnostic = site.locate(diagnostic);
        diagnostic.notes.extend(self.macros.backtrace());
        self.spent.messages += 1 + diagnostic.location.as_ref().map_or(0, |at| at.source_line.len() / 1024);
        self.diagnostics.push(diagnostic);
        if is_full {
            self.diagnostics.push(Diagnostic::error("too many errors"));
            (self.stop, self.spent.has_given_up) = (Some(Stop::Everything), true);
        }
    }
}
