//! Text output in the manner of `llvm-mc`, and its disassembly of bytes written as numbers.

use std::fmt::Write;
use std::ops::Range;

use madcap_amd_isa::{Inst, Modifier, Op, Role, Target, symbolic};
use madcap_ir::diagnostic::{Diagnostic, Source};

use crate::assembler::Outcome;
use crate::cursor::{integer, lossy, symbol_text};

const COMMENT_COLUMN: usize = 40;

pub struct Listing {
    pub text: String,
    show_encoding: bool,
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

/// The number that a word spells, if it is a byte.
#[inline]
fn byte_value(word: &[u8]) -> Option<u8> {
    match *word {
        [b'0', b'x', high, low] => Some((char::from(high).to_digit(16)? << 4 | char::from(low).to_digit(16)?) as u8),
        _ => integer(&lossy(word))?.try_into().ok(),
    }
}

/// Disassembles text such as `0x01,0x05,0x00,0x02`. No instruction crosses a square bracket.
pub fn list_bytes(source: Source, target: &Target, show_encoding: bool) -> Outcome<String> {
    const REPORTED: usize = 1000;
    let (mut listing, mut diagnostics) = (Listing::new(show_encoding), Vec::new());
    let mut report = |diagnostic: fn(&str) -> Diagnostic, message, at| {
        diagnostics.extend((diagnostics.len() < REPORTED).then(|| diagnostic(message).at(source.locate(at))));
    };
    let (mut bytes, mut offsets, mut encoding, mut at) = (Vec::new(), Vec::new(), Vec::new(), 0);
    while at <= source.text.len() {
        let rest = &source.text[at..];
        let mut length = 1;
        match rest.first() {
            Some(b' ' | b'\t' | b'\r' | b'\n' | b',') => {}
            Some(b'#') => length = memchr::memchr(b'\n', rest).unwrap_or(rest.len()),
            None | Some(b'[' | b']') => {
                let mut done = 0;
                while done < bytes.len() {
                    let Some((mut inst, size)) = Inst::decode(target, &bytes[done..]) else {
                        report(|message| Diagnostic::warning(message), "invalid instruction encoding", offsets[done]);
                        done += 4;
                        continue;
                    };
                    if inst.row.operands().iter().any(|spec| spec.role == Role::Label) {
                        inst.immediate &= 0xffff;
                    }
                    inst.set(Modifier::RawOpSel, 1);
                    encoding.clear();
                    if show_encoding {
                        inst.encode(target, &mut encoding);
                    }
                    let version =
                        (inst.op() == Op::S_VERSION).then(|| symbolic::version_text(inst.immediate as u32)).flatten();
                    listing.instruction(&inst, target, &encoding, version.map(|text| (text, "", 0..0)));
                    done += size;
                }
                bytes.clear();
                offsets.clear();
            }
            Some(_) => {
                length = rest
                    .iter()
                    .position(|byte| matches!(byte, b' ' | b'\t' | b'\r' | b'\n' | b',' | b'#' | b'[' | b']'))
                    .unwrap_or(rest.len());
                match byte_value(&rest[..length]) {
                    Some(byte) => {
                        bytes.push(byte);
                        offsets.push(at);
                    }
                    None => report(
                        |message| Diagnostic::error(message),
                        "invalid input token: expected a byte such as 0x7e",
                        at,
                    ),
                }
            }
        }
        at += length;
    }
    Outcome { output: listing.text, diagnostics, printed: String::new() }
}
