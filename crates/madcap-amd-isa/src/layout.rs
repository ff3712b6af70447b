//! Moves fields to and from the bits of an instruction, as `tables/layouts.txt` places them.

use crate::{Format, Generation, Modifier, Operand, Slot};

include!(concat!(env!("OUT_DIR"), "/layouts.rs"));

/// An instruction's fields as numbers: a word for each operand, then those named here, then the modifiers.
#[derive(Clone, Copy, Default)]
pub(crate) struct Words(pub [u32; 16]);

impl Words {
    pub const IMM: usize = Slot::COUNT;
    pub const OP: usize = 9;
    pub const OP_Y: usize = 10;
    pub const MORE_ADDRESSES: usize = 11;
    pub const MODIFIERS: usize = 12;
}

#[derive(Clone, Copy)]
struct Field {
    word: u8,
    shift: u8,
    width: u8,
}

impl Field {
    const fn word(index: usize) -> Self {
        Self { word: index as u8, shift: 0, width: 32 }
    }

    const fn flag(slot: Slot, flag: u32) -> Self {
        Self { word: slot.index() as u8, shift: flag.trailing_zeros() as u8, width: 1 }
    }

    const fn modifier(modifier: Modifier) -> Self {
        let (at, width) = modifier.place();
        Self { word: Words::MODIFIERS as u8 + at / 32, shift: at % 32, width }
    }

    const fn bits(self, high: u8, low: u8) -> Self {
        Self { shift: self.shift + low, width: high - low + 1, ..self }
    }

    const fn at(self, bit: u8) -> Piece {
        assert!(bit % 32 + self.width <= 32, "a field crosses a dword");
        Piece {
            word: self.word,
            dword: bit / 32,
            rotation: (32 + bit % 32 - self.shift) % 32,
            mask: u32::MAX >> (32 - self.width) << (bit % 32),
        }
    }
}

/// Rotating the word left and masking it gives its bits in the dword.
struct Piece {
    word: u8,
    dword: u8,
    rotation: u8,
    mask: u32,
}

pub(crate) struct Layout {
    pub format: Format,
    generations: u16,
    pub dwords: u8,
    mask: [u32; 4],
    fixed: [u32; 4],
    pieces: (u16, u16),
}

static BY_FORMAT: [[u8; Format::COUNT]; Generation::COUNT] = {
    let mut table = [[0; Format::COUNT]; Generation::COUNT];
    let mut cell = 0;
    while cell < LAYOUTS.len() * Generation::COUNT {
        let (index, generation) = (cell / Generation::COUNT, cell % Generation::COUNT);
        if LAYOUTS[index].generations >> generation & 1 == 1 {
            table[generation][LAYOUTS[index].format as usize] = index as u8;
        }
        cell += 1;
    }
    table
};

/// The layouts that can start an instruction, in the order of `LAYOUTS`, and then an index past its end.
static BY_GENERATION: [[u8; Format::COUNT]; Generation::COUNT] = {
    let (mut table, mut counts) = ([[u8::MAX; Format::COUNT]; Generation::COUNT], [0; Generation::COUNT]);
    let mut cell = 0;
    while cell < LAYOUTS.len() * Generation::COUNT {
        let (index, generation) = (cell / Generation::COUNT, cell % Generation::COUNT);
        if LAYOUTS[index].generations >> generation & 1 == 1 && LAYOUTS[index].mask[0] != 0 {
            table[generation][counts[generation]] = index as u8;
            counts[generation] += 1;
        }
        cell += 1;
    }
    table
};

impl Layout {
    #[inline]
    pub fn of(generation: Generation, format: Format) -> &'static Self {
        &LAYOUTS[usize::from(BY_FORMAT[generation as usize][format as usize])]
    }

    /// The layouts whose fixed bits are in `dwords`, the most specific first.
    pub fn matching(generation: Generation, dwords: [u32; 4]) -> impl Iterator<Item = &'static Self> {
        let indices = &BY_GENERATION[generation as usize];
        indices.iter().map_while(|&index| LAYOUTS.get(usize::from(index))).filter(move |layout| {
            dwords[0] & layout.mask[0] == layout.fixed[0]
                && (1..4).all(|index| dwords[index] & layout.mask[index] == layout.fixed[index])
        })
    }

    #[inline]
    fn pieces(&self) -> &'static [Piece] {
        &PIECES[self.pieces.0.into()..self.pieces.1.into()]
    }

    #[inline]
    pub fn pack(&self, words: &Words) -> [u32; 4] {
        let mut dwords = self.fixed;
        for piece in self.pieces() {
            dwords[usize::from(piece.dword % 4)] |=
                words.0[usize::from(piece.word % 16)].rotate_left(piece.rotation.into()) & piece.mask;
        }
        dwords
    }

    /// Adds the fields in `dwords` to `words`, and marks in `present` the bits that the layout has.
    pub fn unpack(&self, dwords: [u32; 4], words: &mut Words, present: &mut Words) {
        for piece in self.pieces() {
            let word = usize::from(piece.word % 16);
            words.0[word] |= (dwords[usize::from(piece.dword % 4)] & piece.mask).rotate_right(piece.rotation.into());
            present.0[word] |= piece.mask.rotate_right(piece.rotation.into());
        }
    }
}
