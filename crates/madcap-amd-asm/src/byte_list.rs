//! Disassembles bytes that are written as numbers, as `llvm-mc -disassemble` does.

use madcap_amd_isa::{Inst, Modifier, Op, Role, Target, symbolic};
use madcap_ir::diagnostic::{Diagnostic, Source};

use crate::assembler::Outcome;
use crate::cursor::{integer, lossy};
use crate::listing::Listing;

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
