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

    pub fn below(end: u16) -> Self {
        Self(std::array::from_fn(|word| {
            u64::MAX.checked_shr(64 - u32::from(end).saturating_sub(64 * word as u32).min(64)).unwrap_or(0)
        }))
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

/// Two stretches overlap if one holds the other's start, so only the points at which one starts need a place.
pub struct Timeline {
    /// By point: how many such points come before it.
    places: Vec<u32>,
}

impl Timeline {
    pub fn new(end: Point) -> Self {
        Self { places: vec![0; end as usize + 1] }
    }

    #[inline]
    pub fn mark(&mut self, start: Point) {
        self.places[start as usize] = 1;
    }

    /// Follows the marking of all starts.
    pub fn numbered(mut self) -> Self {
        let mut count = 0;
        self.places.iter_mut().for_each(|place| count += std::mem::replace(place, count));
        self
    }

    #[inline]
    fn places(&self, stretch: &Stretch) -> Range<usize> {
        self.places[stretch.start as usize] as usize..self.places[stretch.end as usize] as usize
    }
}

/// Places are the leaves of a tree with so many branches at each node, so that a long stretch costs few steps.
const FAN: usize = 16;

/// What is taken at all places below each node of one depth, which those need not say again, and what is taken at any.
struct Level {
    everywhere: Vec<RegSet>,
    somewhere: Vec<RegSet>,
}

pub struct Occupancy<'t> {
    timeline: &'t Timeline,
    leaves: Vec<RegSet>,
    /// From the leaves' parents upward.
    levels: Vec<Level>,
}

/// Takes from a range of nodes those that make up whole parents, and gives those parents and the nodes on either side.
#[inline]
fn parts(Range { start, end }: Range<usize>, has_parents: bool) -> (Range<usize>, [Range<usize>; 2]) {
    match (start.div_ceil(FAN), end / FAN) {
        (first, last) if first < last && has_parents => (first..last, [start..first * FAN, last * FAN..end]),
        _ => (0..0, [start..end, 0..0]),
    }
}

#[inline]
fn union(start: RegSet, sets: &[RegSet], ranges: [Range<usize>; 2]) -> RegSet {
    ranges.into_iter().fold(start, |all, range| sets[range].iter().fold(all, |all, &set| all | set))
}

impl<'t> Occupancy<'t> {
    pub fn new(timeline: &'t Timeline) -> Self {
        let (count, nothing) =
            (timeline.places[timeline.places.len() - 1] as usize, |count| vec![RegSet::default(); count]);
        let counts =
            std::iter::successors(Some(count), |&count| (count > 2 * FAN).then(|| count.div_ceil(FAN))).skip(1);
        let levels = counts.map(|count| Level { everywhere: nothing(count), somewhere: nothing(count) }).collect();
        Self { timeline, leaves: nothing(count), levels }
    }

    pub fn take_at(&mut self, point: Point, registers: RegSet) {
        let mut node = self.timeline.places[point as usize] as usize;
        self.leaves[node] = self.leaves[node] | registers;
        for level in &mut self.levels {
            node /= FAN;
            level.somewhere[node] = level.somewhere[node] | registers;
        }
    }

    /// The registers of a file at which a run with these members could start.
    #[inline]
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
            let add = |set: &mut RegSet| set.0[number / 64 % 4] |= 1 << (number % 64);
            for places in member.iter().map(|stretch| self.timeline.places(stretch)) {
                let (mut ends, mut above) = ([places.start, places.end - 1], self.levels.len());
                let (mut whole, sides) = parts(places, above > 0);
                sides.into_iter().for_each(|side| self.leaves[side].iter_mut().for_each(add));
                for Level { everywhere, somewhere } in &mut self.levels {
                    (ends, above) = ([ends[0] / FAN, ends[1] / FAN], above - 1);
                    ends.into_iter().for_each(|end| add(&mut somewhere[end]));
                    if !whole.is_empty() {
                        let sides;
                        (whole, sides) = parts(whole, above > 0);
                        for side in sides {
                            everywhere[side.clone()].iter_mut().for_each(add);
                            somewhere[side].iter_mut().for_each(add);
                        }
                    }
                }
            }
        }
    }

    /// The registers that are taken anywhere in some stretches.
    fn taken_in(&self, stretches: &[Stretch]) -> RegSet {
        let mut taken = RegSet::default();
        for places in stretches.iter().map(|stretch| self.timeline.places(stretch)) {
            let (mut ends, mut above) = ([places.start, places.end - 1], self.levels.len());
            let (mut whole, mut sides) = parts(places, above > 0);
            taken = union(taken, &self.leaves, sides);
            for Level { everywhere, somewhere } in &self.levels {
                (ends, above) = ([ends[0] / FAN, ends[1] / FAN], above - 1);
                taken = taken | everywhere[ends[0]] | everywhere[ends[1]];
                if !whole.is_empty() {
                    (whole, sides) = parts(whole, above > 0);
                    taken = union(taken, somewhere, sides);
                }
            }
        }
        taken
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_register_is_taken_in_just_the_stretches_that_meet_its_own() {
        const END: Point = 2000;
        let timeline = Timeline { places: (0..=END).collect() };
        let bounds = [0, 1, 15, 16, 17, 255, 256, 300, 512, 1025, 1792, 1999, END];
        let pairs = bounds.into_iter().flat_map(|start| bounds.map(|end| Stretch { start, end, holds: 0 }));
        let stretches: Vec<_> = pairs.filter(|stretch| stretch.start < stretch.end).collect();
        let mut occupancy = Occupancy::new(&timeline);
        (0..)
            .zip(&stretches)
            .for_each(|(number, &stretch)| occupancy.give(&[Stretches::from_slice(&[stretch])], number));
        for a in &stretches {
            let meeting = (0..).zip(&stretches).filter(|(_, b)| a.start < b.end && b.start < a.end);
            assert!(occupancy.taken_in(&[*a]) == RegSet::of(meeting.map(|(number, _)| number)), "{a:?}");
        }
    }
}
