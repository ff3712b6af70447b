//! Which registers of one file are taken at each point of the code.

use std::ops::{BitAnd, BitOr, Not, Range};

use super::liveness::{Point, Stretch, Stretches};

/// A set of up to 256 registers.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(align(16))]
pub struct RegSet([u64; 4]);

impl RegSet {
    pub fn of(registers: impl IntoIterator<Item = u16>) -> Self {
        let mut set = Self::default();
        registers.into_iter().for_each(|number| set.0[usize::from(number / 64)] |= 1 << (number % 64));
        set
    }

    pub fn contains(self, number: u16) -> bool {
        self.0.get(usize::from(number / 64)).is_some_and(|word| word >> (number % 64) & 1 != 0)
    }

    /// The registers that are `distance` below those of this set. The distance is under 64.
    #[inline]
    pub fn lowered(self, distance: u32) -> Self {
        let [_, b, c, d] = self.0;
        self.combined(Self([b, c, d, 0]), |word, next| word >> distance | next << 1 << (63 - distance))
    }

    #[inline(always)]
    fn combined(self, Self([a, b, c, d]): Self, op: impl Fn(u64, u64) -> u64) -> Self {
        Self([op(self.0[0], a), op(self.0[1], b), op(self.0[2], c), op(self.0[3], d)])
    }

    /// The lowest register that is a multiple of `align`, which is 1, 2 or 4.
    #[inline]
    pub fn first_aligned(self, align: u8) -> Option<u16> {
        let multiples = [u64::MAX, u64::MAX / 3, u64::MAX / 15][usize::from(align / 2)];
        let word = self.0.iter().position(|word| word & multiples != 0)?;
        Some(64 * word as u16 + (self.0[word] & multiples).trailing_zeros() as u16)
    }
}

impl BitOr for RegSet {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        self.combined(other, u64::bitor)
    }
}

impl BitAnd for RegSet {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        self.combined(other, u64::bitand)
    }
}

impl Not for RegSet {
    type Output = Self;

    #[inline]
    fn not(self) -> Self {
        self.combined(self, |word, _| !word)
    }
}

/// Points are kept in chunks of this many, so that a long stretch costs a step for each chunk and not for each point.
const CHUNK: usize = 32;

pub struct Occupancy {
    points: Vec<RegSet>,
    /// By chunk: what is taken at all of its points, which those need not say again, and what is taken at any.
    everywhere: Vec<RegSet>,
    somewhere: Vec<RegSet>,
}

/// The chunks that a stretch covers, and the points before and after them, each within one chunk.
#[inline]
fn parts(start: Point, end: Point) -> (Range<usize>, [Range<usize>; 2]) {
    let (start, end) = (start as usize, end as usize);
    let first = start.next_multiple_of(CHUNK).min(end);
    let last = (end / CHUNK * CHUNK).max(first);
    (first / CHUNK..last / CHUNK, [start..first, last..end])
}

#[inline]
fn union(start: RegSet, sets: &[RegSet]) -> RegSet {
    sets.iter().fold(start, |all, &set| all | set)
}

impl Occupancy {
    pub fn new(end: Point) -> Self {
        let chunks = vec![RegSet::default(); end as usize / CHUNK + 1];
        Self { points: vec![RegSet::default(); end as usize], everywhere: chunks.clone(), somewhere: chunks }
    }

    pub fn take_at(&mut self, point: Point, registers: RegSet) {
        for taken in [&mut self.points[point as usize], &mut self.somewhere[point as usize / CHUNK]] {
            *taken = *taken | registers;
        }
    }

    /// The registers of a file at which a run with these members could start.
    pub fn free_for(&self, members: &[Stretches], file: RegSet) -> RegSet {
        match members {
            [only] => file & !self.taken_in(only),
            _ => (0..)
                .zip(members)
                .fold(file, |free, (offset, member)| free & (file & !self.taken_in(member)).lowered(offset)),
        }
    }

    pub fn give(&mut self, members: &[Stretches], first: u16) {
        for (member, number) in members.iter().zip(usize::from(first)..) {
            let add =
                |sets: &mut [RegSet]| sets.iter_mut().for_each(|set| set.0[number / 64 % 4] |= 1 << (number % 64));
            for &Stretch { start, end, .. } in member {
                let (chunks, [before, after]) = parts(start, end);
                add(&mut self.points[before]);
                add(&mut self.points[after]);
                add(&mut self.everywhere[chunks]);
                add(&mut self.somewhere[start as usize / CHUNK..(end as usize).div_ceil(CHUNK)]);
            }
        }
    }

    /// The registers that are taken anywhere in some stretches.
    #[inline]
    fn taken_in(&self, stretches: &[Stretch]) -> RegSet {
        let mut taken = RegSet::default();
        for stretch in stretches {
            let (chunks, ends) = parts(stretch.start, stretch.end);
            taken = union(taken, &self.somewhere[chunks]);
            for points in ends {
                if !points.is_empty() {
                    taken = union(taken | self.everywhere[points.start / CHUNK], &self.points[points]);
                }
            }
        }
        taken
    }
}
