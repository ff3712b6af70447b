//! Gives each web the lowest run of registers that is free wherever it is live.

use std::cmp::Reverse;
use std::collections::binary_heap::{BinaryHeap, PeekMut};

use madcap_amd_isa::Target;
use rustc_hash::FxHashMap;

use super::VCC;
use super::files::Files;
use super::liveness::{Liveness, Point, Stretches};
use super::occupancy::{Occupancy, RegSet, Timeline};
use super::webs::Webs;
use crate::abi;
use crate::mir::{Bank, Group, Mir};

/// The webs of the scalar registers, or those of the others.
pub struct Assigner<'a> {
    mir: &'a Mir,
    target: &'a Target,
    liveness: &'a Liveness,
    webs: &'a Webs,
    /// The first group of each web, and the point at which the web starts.
    live: Vec<(u32, Point)>,
    timeline: Timeline,
}

#[derive(Clone, Copy, PartialEq)]
enum Order {
    /// This packs them best, and is given up at the first that does not fit.
    WidestFirst,
    MostUsedFirst,
}

#[inline]
fn members<'l>(liveness: &'l Liveness, group: &Group) -> &'l [Stretches] {
    &liveness.stretches[group.first as usize..][..group.len.into()]
}

impl<'a> Assigner<'a> {
    pub fn new(mir: &'a Mir, target: &'a Target, liveness: &'a Liveness, webs: &'a Webs, scalar: bool) -> Self {
        let (mut live, mut timeline) = (Vec::new(), Timeline::new(liveness.end));
        for (group, index) in mir.groups.iter().zip(0..).filter(|(group, _)| (group.bank == Bank::Scalar) == scalar) {
            let mut first = Point::MAX;
            for member in members(liveness, group) {
                for stretch in member {
                    timeline.mark(stretch.start);
                    first = first.min(stretch.start);
                }
            }
            live.extend((first != Point::MAX).then_some((index, first)));
        }
        liveness.calls.iter().for_each(|&call| timeline.mark(call));
        Self { mir, target, liveness, webs, live, timeline: timeline.numbered() }
    }

    /// Numbers the first group of each web, and gives those that found no room.
    pub fn assign(&self, files: &Files, numbers: &mut [u16]) -> Vec<u32> {
        let unplaced = self.assign_in(Order::WidestFirst, files, numbers);
        if unplaced.is_empty() { unplaced } else { self.assign_in(Order::MostUsedFirst, files, numbers) }
    }

    fn sorted(&self, order: Order) -> impl Iterator<Item = u32> {
        let key = |&(index, start): &(u32, Point)| {
            let group = &self.mir.groups[index as usize];
            let rank = match () {
                _ if group.fixed.is_some() => 0,
                _ if order == Order::MostUsedFirst && !group.is_temporary => u32::MAX - self.density(group).to_bits(),
                _ if self.webs.hints[index as usize].is_some() => 1,
                _ => 2 + u32::from(u8::MAX - group.len),
            };
            // One number sorts more quickly than three.
            u128::from(rank) << 64 | u128::from(start) << 32 | u128::from(index)
        };
        let mut keys: Vec<_> = self.live.iter().map(key).collect();
        keys.sort_unstable();
        keys.into_iter().map(|key| key as u32)
    }

    fn assign_in(&self, order: Order, files: &Files, numbers: &mut [u16]) -> Vec<u32> {
        let (mut occupancies, mut unplaced) = ([None, None, None], Vec::new());
        for index in self.sorted(order) {
            let (group, align) = (&self.mir.groups[index as usize], self.webs.alignments[index as usize]);
            let occupancy = occupancies[group.bank as usize].get_or_insert_with(|| self.clobbered_by_calls(group.bank));
            let members = members(self.liveness, group);
            let number = group.fixed.or_else(|| {
                let free = occupancy.free_for(members, files.for_run(group.bank, group.len));
                let preferred = self.webs.hints[index as usize].or(group.is_mask.then_some(VCC));
                preferred
                    .filter(|&number| free.contains(number) && number.is_multiple_of(align.into()))
                    .or_else(|| free.first_aligned(align))
            });
            let Some(number) = number else {
                unplaced.push(index);
                if order == Order::MostUsedFirst { continue } else { break }
            };
            occupancy.give(members, number);
            (0..group.len)
                .for_each(|offset| numbers[group.first as usize + usize::from(offset)] = number + u16::from(offset));
        }
        unplaced
    }

    /// Gives each web that is to be spilled a run of places, which webs of its size that have ended pass on.
    pub fn share_homes(&self, unplaced: &[u32]) -> Vec<(u32, u32)> {
        let extent = |&index: &u32| {
            let group = &self.mir.groups[index as usize];
            let stretches = || members(self.liveness, group).iter().flatten();
            let (start, end) =
                (stretches().map(|stretch| stretch.start).min()?, stretches().map(|stretch| stretch.end).max()?);
            (!group.is_temporary).then_some((start, end, group.len, index))
        };
        let mut extents: Vec<_> = unplaced.iter().filter_map(extent).collect();
        extents.sort_unstable();
        // By size: the runs, each with when it is free again.
        let (mut runs, mut count) = (FxHashMap::<u8, BinaryHeap<_>>::default(), 0);
        let place = |(start, end, len, index): (Point, Point, u8, u32)| {
            let runs = runs.entry(len).or_default();
            let free = runs
                .peek_mut()
                .filter(|run: &PeekMut<'_, (Reverse<Point>, u32)>| run.0.0 <= start)
                .map(|run| PeekMut::pop(run).1);
            let place = free.unwrap_or_else(|| {
                count += u32::from(len);
                count - u32::from(len)
            });
            runs.push((Reverse(end), place));
            (index, place)
        };
        extents.into_iter().map(place).collect()
    }

    /// How much a web is used for the room that it takes.
    fn density(&self, group: &Group) -> f32 {
        let length: u32 =
            members(self.liveness, group).iter().flatten().map(|stretch| stretch.end - stretch.start).sum();
        self.liveness.weights[group.first as usize..][..group.len.into()].iter().sum::<f32>() / length as f32
    }

    fn clobbered_by_calls(&self, bank: Bank) -> Occupancy<'_> {
        let mut occupancy = Occupancy::new(&self.timeline);
        if !self.liveness.calls.is_empty() {
            let clobbered = RegSet::of(
                (0..abi::NUMBERED_VGPRS as u16).filter(|&number| !abi::is_callee_saved(self.target, bank, number)),
            );
            self.liveness.calls.iter().for_each(|&point| occupancy.take_at(point, clobbered));
        }
        occupancy
    }
}
