//! A wave's scratch memory: the same dword of every lane lies side by side, as in a register.

use super::transfer::Cells;
use crate::amd::registers::Vector;
use crate::bits::low_bits;
use crate::memory::{JUNK, Word};

/// Where the runtime says that scratch memory is. Only the scratch instructions reach it.
pub const SCRATCH_ADDRESS: u64 = (0x7E00 << 32) - 0x400;

pub struct Scratch {
    /// Of this wave's part from [`SCRATCH_ADDRESS`].
    pub offset: u32,
    /// For each lane.
    pub bytes: u32,
    /// As many as have been written.
    dwords: Vec<Vector>,
}

impl Scratch {
    pub fn new(wave: usize, lanes: usize, bytes: u32) -> Self {
        // No wave is first, so that code which leaves out the offset is caught.
        Self { offset: (wave as u32 + 1) * (bytes * lanes as u32).next_multiple_of(1024), bytes, dwords: Vec::new() }
    }

    pub fn reset(&mut self) {
        self.dwords.clear();
    }

    pub fn base(&self) -> u64 {
        SCRATCH_ADDRESS + u64::from(self.offset)
    }

    /// One dword of every lane.
    #[inline]
    pub fn slot(&mut self, index: usize) -> &mut Vector {
        if self.dwords.len() <= index {
            self.dwords.resize(index + 1, Vector::filled(u32::from_le_bytes([JUNK; 4])));
        }
        &mut self.dwords[index]
    }

    #[inline]
    fn dword(&self, index: usize, lane: usize) -> Word {
        self.dwords.get(index).map_or(u64::from(u32::from_le_bytes([JUNK; 4])).into(), |dword| dword.get(lane))
    }

    #[inline]
    fn pair(&self, offset: usize, lane: usize) -> Word {
        self.dword(offset / 4, lane) | self.dword(offset / 4 + 1, lane).rearranged(|bits| bits << 32)
    }
}

impl Cells for Scratch {
    #[inline]
    fn get(&self, lane: usize, offset: usize, size: usize) -> Word {
        if size == 4 && offset.is_multiple_of(4) {
            return self.dword(offset / 4, lane);
        }
        self.pair(offset, lane).rearranged(|bits| bits >> (offset % 4 * 8) & low_bits(8 * size as u32))
    }

    #[inline]
    fn put(&mut self, lane: usize, offset: usize, size: usize, word: Word) {
        if size == 4 && offset.is_multiple_of(4) {
            return self.slot(offset / 4).set(lane, word);
        }
        let (shift, field) = (offset % 4 * 8, low_bits(8 * size as u32));
        let pair = self.pair(offset, lane).rearranged(|bits| bits & !(field << shift))
            | word.rearranged(|bits| (bits & field) << shift);
        self.slot(offset / 4).set(lane, pair);
        self.slot(offset / 4 + 1).set(lane, pair.rearranged(|bits| bits >> 32));
    }
}
