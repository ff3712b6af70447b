//! Most lines of a large listing have appeared in it before. One that names no symbol always gives the same bytes.

use rustc_hash::FxHashMap;

/// So many lines stay in the processor's cache.
const CAPACITY: usize = 1 << 13;

#[derive(Clone, Copy)]
pub struct Known {
    code: [u8; 12],
    code_length: u8,
    /// How much of the line is the instruction.
    pub text_length: u8,
    pub registers_used: [u16; 3],
}

impl Known {
    pub fn code(&self) -> &[u8] {
        &self.code[..self.code_length.into()]
    }
}

/// By the text from the mnemonic to the end of the line.
#[derive(Default)]
pub struct Memo(FxHashMap<Box<[u8]>, Known>);

impl Memo {
    #[inline]
    pub fn get(&self, line: &[u8]) -> Option<Known> {
        self.0.get(line).copied()
    }

    /// Leaves out what is too long, or goes on past its line.
    pub fn remember(&mut self, line: &[u8], text_length: usize, code: &[u8], registers_used: [u16; 3]) {
        let mut known =
            Known { code: [0; 12], code_length: code.len() as u8, text_length: text_length as u8, registers_used };
        if code.len() <= known.code.len() && text_length <= line.len().min(u8::MAX.into()) && self.0.len() < CAPACITY {
            known.code[..code.len()].copy_from_slice(code);
            self.0.insert(line.into(), known);
        }
    }
}
