//! Text output in the manner of `llvm-mc`.

use std::fmt::Write;
use std::ops::Range;

use madcap_amd_isa::{Inst, Target};

use crate::cursor::{lossy, symbol_text};

const COMMENT_COLUMN: usize = 40;

pub struct Listing {
    pub text: String,
    pub show_encoding: bool,
}

impl Listing {
    pub fn new(show_encoding: bool) -> Self {
        Self { text: "\t.text\n".to_owned(), show_encoding }
    }

    pub fn label(&mut self, name: &[u8]) {
        let _ = writeln!(self.text, "{}:", symbol_text(name));
    }

    pub fn directive(&mut self, text: &[u8]) {
        let _ = writeln!(self.text, "\t{}", lossy(text.trim_ascii_end()).replace('\r', ""));
    }

    /// `fixup` is the expression that is not yet known, LLVM's name for its kind, and its bytes.
    pub fn instruction(
        &mut self,
        inst: &Inst,
        target: &Target,
        bytes: &[u8],
        fixup: Option<(String, &str, Range<usize>)>,
    ) {
        let out = &mut self.text;
        out.push('\t');
        let start = out.len();
        inst.print_with(target, fixup.as_ref().map(|fixup| fixup.0.as_str()), out);
        if self.show_encoding {
            out.extend(std::iter::repeat_n(' ', COMMENT_COLUMN.saturating_sub(8 + out.len() - start).max(1)));
            out.push_str("; encoding: ");
            for (index, byte) in bytes.iter().enumerate() {
                out.push(if index == 0 { '[' } else { ',' });
                match &fixup {
                    Some(fixup) if fixup.2.contains(&index) => out.push('A'),
                    _ => out.extend(['0', 'x', hex_digit(byte >> 4), hex_digit(byte & 15)]),
                }
            }
            out.push(']');
            if let Some((value, kind, bytes)) = fixup.filter(|fixup| !fixup.2.is_empty()) {
                let _ = write!(
                    out,
                    "\n{:COMMENT_COLUMN$};   fixup A - offset: {}, value: {value}, kind: {kind}",
                    "", bytes.start
                );
            }
        }
        out.push('\n');
    }
}

fn hex_digit(value: u8) -> char {
    b"0123456789abcdef"[usize::from(value & 15)].into()
}
