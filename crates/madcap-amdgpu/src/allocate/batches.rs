//! Groups the transfers to and from the stack, so that one wait serves several. Their temporaries live longer for it.

use std::ops::Range;

use crate::mir::Reg;

/// The most registers that a batch takes, and the instructions over which it gathers them.
const MOST_DWORDS: usize = 8;
const REACH: usize = 24;

/// Dwords of the stack.
pub type Place = Range<u32>;

fn overlap(a: &Place, b: &Place) -> bool {
    a.start < b.end && b.start < a.end
}

/// Fetches that start together.
#[derive(Default)]
pub struct Fetches {
    /// Where in the code the next one goes.
    end: usize,
    dwords: usize,
    written_since: Vec<Place>,
}

impl Fetches {
    /// Moves the fetch at the end of the code, from `start`, up to the others. Or it begins a new batch.
    pub fn add(&mut self, code: &mut [u32], start: usize, place: Place) {
        let has_room = self.dwords > 0 && self.dwords + place.len() <= MOST_DWORDS && start - self.end <= REACH;
        if has_room && !self.written_since.iter().any(|written| overlap(written, &place)) {
            let count = code.len() - start;
            code[self.end..].rotate_right(count);
            (self.end, self.dwords) = (self.end + count, self.dwords + place.len());
        } else {
            *self = Self { end: code.len(), dwords: place.len(), written_since: Vec::new() };
        }
    }

    pub fn note_write(&mut self, place: Place) {
        self.written_since.extend((self.dwords > 0).then_some(place));
    }
}

/// Loaded values that have yet to be saved, each with its temporary.
#[derive(Default)]
pub struct Saves {
    waiting: Vec<(Reg, Place)>,
    /// Where in the code the first was loaded.
    since: usize,
}

impl Saves {
    pub fn add(&mut self, temporary: Reg, place: Place, now: usize) {
        if self.waiting.is_empty() {
            self.since = now;
        }
        self.waiting.push((temporary, place));
    }

    pub fn holder_of(&self, place: &Place) -> Option<Reg> {
        self.waiting.iter().find(|(_, waiting)| waiting == place).map(|&(temporary, _)| temporary)
    }

    pub fn touches(&self, place: &Place) -> bool {
        self.waiting.iter().any(|(_, waiting)| overlap(waiting, place))
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn is_full(&self, now: usize) -> bool {
        now - self.since > 2 * REACH || self.waiting.iter().map(|(_, place)| place.len()).sum::<usize>() >= MOST_DWORDS
    }

    pub fn take(&mut self) -> Vec<(Reg, Place)> {
        std::mem::take(&mut self.waiting)
    }
}
