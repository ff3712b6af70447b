//! Disassembles bytes that are written as numbers, as `llvm-mc -disassemble` does.

use std::ops::Range;

use madcap_amd_isa::{Inst, Modifier, Op, Role, Target, symbolic};
use madcap_ir::diagnostic::{Diagnostic, Source};
use rustc_hash::FxHashMap;

use crate::assembler::Outcome;
use crate::cursor::{integer, lossy};
use crate::listing::Listing;

const MESSAGE_LIMIT: usize = 1000;
/// So many instructions stay in the processor's cache.
const MEMO_CAPACITY: usize = 1 << 13;

/// Disassembles text such as `0x01,0x05,0x00,0x02`. No instruction crosses a square bracket.
pub fn list_bytes(source: Source, target: &Target, show_encoding: bool) -> Outcome<String> {
    let mut lister =
        Lister { target, listing: Listing::new(show_encoding), encoding: Vec::new(), memo: Default::default() };
    let mut diagnostics = Vec::new();
    let mut report = |diagnostic: fn(&'static str) -> Diagnostic, message, at| {
        diagnostics.extend((diagnostics.len() < MESSAGE_LIMIT).then(|| diagnostic(message).at(source.locate(at))));
    };
    let (mut bytes, mut dword_offsets, mut at) = (Vec::new(), Vec::new(), 0);
    while at <= source.text.len() {
        let (token, length) = token(&source.text[at..]);
        match token {
            Token::Blank => {}
            Token::Byte(byte) => {
                if bytes.len() % 4 == 0 {
                    dword_offsets.push(at);
                }
                bytes.push(byte);
            }
            Token::Invalid => report(Diagnostic::error, "invalid input token: expected a byte such as 0x7e", at),
            Token::Boundary => {
                let mut done = 0;
                while done < bytes.len() {
                    done += lister.instruction(&bytes[done..]).unwrap_or_else(|| {
                        report(Diagnostic::warning, "invalid instruction encoding", dword_offsets[done / 4]);
                        4
                    });
                }
                bytes.clear();
                dword_offsets.clear();
            }
        }
        at += length;
    }
    Outcome { output: lister.listing.text, diagnostics, printed: String::new() }
}

enum Token {
    Blank,
    Byte(u8),
    Invalid,
    /// A square bracket, or the end.
    Boundary,
}

/// The token that starts a text, and its length.
#[inline]
fn token(text: &[u8]) -> (Token, usize) {
    let is_blank = |byte: &u8| matches!(byte, b' ' | b'\t' | b'\r' | b'\n' | b',');
    let digit = |byte| char::from(byte).to_digit(16);
    match *text {
        [b'0', b'x', high, low, b',' | b' ' | b'\n', ..] if let (Some(high), Some(low)) = (digit(high), digit(low)) => {
            (Token::Byte((high << 4 | low) as u8), 5)
        }
        [] | [b'[' | b']', ..] => (Token::Boundary, 1),
        [b'#', ..] => (Token::Blank, memchr::memchr2(b'\n', b'\r', text).unwrap_or(text.len())),
        [first, ..] if is_blank(&first) => (Token::Blank, 1),
        _ => {
            let length = text.iter().take_while(|byte| !is_blank(byte) && !b"#[]".contains(byte)).count();
            let byte = integer(&lossy(&text[..length])).and_then(|number| number.try_into().ok());
            (byte.map_or(Token::Invalid, Token::Byte), length)
        }
    }
}

struct Lister<'t> {
    target: &'t Target,
    listing: Listing,
    encoding: Vec<u8>,
    /// Most instructions have appeared before. This is where in the listing, for those of one dword and of two.
    memo: [FxHashMap<u64, Range<usize>>; 2],
}

impl Lister<'_> {
    /// Lists the instruction that starts the bytes, and gives its size.
    fn instruction(&mut self, bytes: &[u8]) -> Option<usize> {
        let first = u32::from_le_bytes(*bytes.first_chunk()?);
        let keys = [Some(first.into()), bytes.first_chunk().map(|&both| u64::from_le_bytes(both))];
        for ((memo, key), size) in self.memo.iter().zip(keys).zip([4, 8]) {
            if let Some(line) = key.and_then(|key| memo.get(&key)) {
                self.listing.text.extend_from_within(line.clone());
                return Some(size);
            }
        }
        let ((inst, size), start) = (Inst::decode(self.target, bytes)?, self.listing.text.len());
        self.print(inst);
        // Only this instruction can also be the first half of a longer one.
        if size <= 8 && inst.op() != Op::V_MFMA_LD_SCALE_B32 && self.memo[size / 8].len() < MEMO_CAPACITY {
            self.memo[size / 8].insert(keys[size / 8]?, start..self.listing.text.len());
        }
        Some(size)
    }

    fn print(&mut self, mut inst: Inst) {
        if inst.row.operands().iter().any(|spec| spec.role == Role::Label) {
            inst.immediate &= 0xffff;
        }
        inst.set(Modifier::RawOpSel, 1);
        self.encoding.clear();
        if self.listing.show_encoding {
            inst.encode(self.target, &mut self.encoding);
        }
        let version = (inst.op() == Op::S_VERSION).then(|| symbolic::version_text(inst.immediate as u32)).flatten();
        self.listing.instruction(&inst, self.target, &self.encoding, version.map(|text| (text, "", 0..0)));
    }
}
