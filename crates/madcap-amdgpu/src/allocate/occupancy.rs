//! Which registers of one file are taken at each point of the code.

use std::ops::{BitAnd, BitOr, Not};

use super::liveness::{Point, Stretch, Stretches};

/// A set of up to 256 registers.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct RegSet([u128; 2]);

impl RegSet {
    pub fn of(registers: impl IntoIterator<Item = u16>) -> Self {
        registers.into_iter().fold(Self::default(), |mut set, number| {
            set.0[usize::from(number / 128)] |= 1 << (number % 128);
            set
        })
    }

    pub fn contains(self, number: u16) -> bool {
        self.0.get(usize::from(number / 128)).is_some_and(|half| half >> (number % 128) & 1 != 0)
    }

    /// The registers that are `distance` below those of this set. The distance is under 128.
    #[inline]
    pub fn lowered(self, distance: u32) -> Self {
        let [low, high] = self.0;
        Self([low >> distance | high << 1 << (127 - distance), high >> distance])
    }

    /// The lowest register that is a multiple of `align`, which is 1, 2 or 4.
    #[inline]
    pub fn first_aligned(self, align: u8) -> Option<u16> {
        let multiples = u128::MAX / ((1 << align) - 1);
        self.0
            .iter()
            .zip([0, 128])
            .find(|(half, _)| *half & multiples != 0)
            .map(|(half, base)| base + (half & multiples).trailing_zeros() as u16)
    }
}

impl BitOr for RegSet {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self([self.0[0] | other.0[0], self.0[1] | other.0[1]])
    }
}

impl BitAnd for RegSet {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self([self.0[0] & other.0[0], self.0[1] & other.0[1]])
    }
}

impl Not for RegSet {
    type Output = Self;

    #[inline]
    fn not(self) -> Self {
        Self(self.0.map(|half| !half))
    }
}

/// Points are kept in chunks of this many, so that a long stretch costs a step for each chunk and not for each point.
const CHUNK: usize = 32;

#[derive(Clone, Copy, Default)]
struct Chunk {
    everywhere: RegSet,
    somewhere: RegSet,
}

pub struct Occupancy {
    points: Vec<RegSet>,
    chunks: Vec<Chunk>,
}

/// Each chunk that a stretch touches, with the points in it unless those are all of them.
fn parts(start: Point, end: Point) -> impl Iterator<Item = (usize, Option<std::ops::Range<usize>>)> {
    let (start, end) = (start as usize, end as usize);
    (start / CHUNK..end.div_ceil(CHUNK)).map(move |chunk| {
        let points = start.max(chunk * CHUNK)..end.min((chunk + 1) * CHUNK);
        (chunk, (points.len() < CHUNK).then_some(points))
    })
}

impl Occupancy {
    pub fn new(end: Point) -> Self {
        Self {
            points: vec![RegSet::default(); end as usize],
            chunks: vec![Chunk::default(); (end as usize).div_ceil(CHUNK)],
        }
    }

    pub fn take(&mut self, start: Point, end: Point, registers: RegSet) {
        for (chunk, points) in parts(start, end) {
            let chunk = &mut self.chunks[chunk];
            chunk.somewhere = chunk.somewhere | registers;
            match points {
                Some(points) => self.points[points].iter_mut().for_each(|taken| *taken = *taken | registers),
                None => chunk.everywhere = chunk.everywhere | registers,
            }
        }
    }

    /// The registers of a file at which a run with these members could start.
    pub fn free_for(&self, members: &[Stretches], file: RegSet) -> RegSet {
        (0..).zip(members).fold(file, |free, (offset, member)| free & (file & !self.taken_in(member)).lowered(offset))
    }

    pub fn give(&mut self, members: &[Stretches], first: u16) {
        for (member, number) in members.iter().zip(first..) {
            member.iter().for_each(|stretch| self.take(stretch.start, stretch.end, RegSet::of([number])));
        }
    }

    /// The registers that are taken anywhere in some stretches.
    fn taken_in(&self, stretches: &[Stretch]) -> RegSet {
        let mut taken = RegSet::default();
        for stretch in stretches {
            for (chunk, points) in parts(stretch.start, stretch.end) {
                taken = match points {
                    Some(points) => self.points[points]
                        .iter()
                        .fold(taken | self.chunks[chunk].everywhere, |taken, &here| taken | here),
                    None => taken | self.chunks[chunk].somewhere,
                };
            }
        }
        taken
    }
}
