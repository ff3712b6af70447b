//! Merges the two sides of copies into webs, each of which gets one run of registers.
//!
//! A web starts as one group. A smaller web can merge into a place inside a larger one, if none of its dwords holds
//! another value than the dword that it would share while both are live.

use std::ops::Range;

use madcap_amd_isa::{Slot, Target};

use super::alignment;
use super::liveness::{Liveness, Stretch, Stretches};
use crate::mir::{Mir, Reg, Traits};

pub struct Webs {
    /// By register: one that shares its place, on the way to the one in the web's first group.
    parents: Vec<Reg>,
    /// By group: the alignment that its web needs.
    pub alignments: Vec<u8>,
    /// By group: where its web would start if a copy to or from a fixed register were to go.
    pub hints: Vec<Option<u16>>,
    unions: Unions,
}

impl Webs {
    /// Moves the stretches and weights of each register to the one that stands for it.
    pub fn coalesce(mir: &Mir, target: &Target, liveness: &mut Liveness) -> Self {
        let alignments = mir.groups.iter().map(|group| alignment(target, group.bank, group.len.into()) as u8).collect();
        let mut webs = Self {
            parents: (0..mir.group_of.len() as Reg).collect(),
            alignments,
            hints: vec![None; mir.groups.len()],
            unions: Unions::default(),
        };
        let (mut pairs, mut hints) = (Vec::new(), Vec::new());
        for block in &mir.blocks {
            for instr in block
                .code
                .iter()
                .map(|&index| &mir.instrs[index as usize])
                .filter(|instr| instr.has(Traits::COPY | Traits::ACCUMULATES))
            {
                let source = instr.regs[if instr.has(Traits::COPY) { Slot::SRC0 } else { Slot::SRC2 }.index()];
                let result = instr.regs[Slot::DST.index()];
                if source != 0
                    && mir.bank(source) == mir.bank(result)
                    && !liveness.stretches[result as usize].is_empty()
                {
                    // A copy that stays costs an instruction, and a missed short form only four bytes.
                    pairs.push((
                        if instr.has(Traits::COPY) { u32::MAX / 2 } else { u32::MAX } - block.loop_depth,
                        result,
                        source,
                    ));
                }
            }
        }
        pairs.sort_by_key(|&(rank, ..)| rank);
        for (.., a, b) in pairs {
            let fixed = |reg: Reg| mir.group(reg).fixed.map(|number| number + (reg - mir.group(reg).first) as u16);
            match (fixed(a), fixed(b)) {
                (None, None) => webs.merge(mir, liveness, a, b),
                (Some(number), None) => hints.push((b, number)),
                (None, Some(number)) => hints.push((a, number)),
                _ => {}
            }
        }
        for reg in 0..webs.parents.len() as Reg {
            webs.parents[reg as usize] = webs.find(reg);
        }
        for (reg, number) in hints.into_iter().rev() {
            let leader = webs.leader(reg);
            webs.hints[mir.group_of[leader as usize] as usize] =
                number.checked_sub((leader - mir.group(leader).first) as u16);
        }
        webs
    }

    fn find(&mut self, mut reg: Reg) -> Reg {
        while self.parents[reg as usize] != reg {
            self.parents[reg as usize] = self.parents[self.parents[reg as usize] as usize];
            reg = self.parents[reg as usize];
        }
        reg
    }

    /// The register that stands for this one.
    #[inline]
    pub fn leader(&self, reg: Reg) -> Reg {
        self.parents[reg as usize]
    }

    /// Gives each register the number of the one that stands for it.
    pub fn share_numbers(&self, numbers: &mut [u16]) {
        self.parents.iter().enumerate().for_each(|(reg, &leader)| numbers[reg] = numbers[leader as usize]);
    }

    fn merge(&mut self, mir: &Mir, liveness: &mut Liveness, a: Reg, b: Reg) {
        let (a, b) = (self.find(a), self.find(b));
        let (outer, inner) = if mir.group(a).len >= mir.group(b).len { (a, b) } else { (b, a) };
        let (big, small) = (mir.group(outer), mir.group(inner));
        let Some(offset) = (outer - big.first).checked_sub(inner - small.first) else { return };
        let [big_index, small_index] = [outer, inner].map(|reg| mir.group_of[reg as usize] as usize);
        if big_index == small_index
            || offset + u32::from(small.len) > big.len.into()
            || !offset.is_multiple_of(self.alignments[small_index].into())
            || big.is_temporary
            || small.is_temporary
        {
            return;
        }
        let pairs = (0..Reg::from(small.len))
            .map(|index| ((big.first + offset + index) as usize, (small.first + index) as usize));
        self.unions.clear();
        if !pairs.clone().all(|(to, from)| self.unions.plan(&liveness.stretches[to], &liveness.stretches[from])) {
            return;
        }
        for (index, (to, from)) in pairs.enumerate() {
            let mut other = std::mem::take(&mut liveness.stretches[from]);
            if other.len() > liveness.stretches[to].len() {
                std::mem::swap(&mut other, &mut liveness.stretches[to]);
            }
            self.unions.apply(index, &mut liveness.stretches[to]);
            liveness.weights[to] += liveness.weights[from];
            self.parents[from] = to as Reg;
        }
        self.alignments[big_index] = self.alignments[big_index].max(self.alignments[small_index]);
    }
}

/// Pairs of lists of stretches in one, each as a change to the longer, so that a web grows in time that does not depend on its size.
#[derive(Default)]
struct Unions {
    /// A part of the longer list, and the part of `middles` that takes its place.
    changes: Vec<(Range<usize>, Range<usize>)>,
    middles: Vec<Stretch>,
}

impl Unions {
    fn clear(&mut self) {
        self.changes.clear();
        self.middles.clear();
    }

    /// Fails if the lists hold different values at some point.
    fn plan(&mut self, a: &[Stretch], b: &[Stretch]) -> bool {
        let (longer, shorter) = if a.len() >= b.len() { (a, b) } else { (b, a) };
        let replaced = shorter.first().zip(shorter.last()).map_or(0..0, |(first, last)| {
            longer.partition_point(|stretch| stretch.end < first.start)
                ..longer.partition_point(|stretch| stretch.start <= last.end)
        });
        let (start, mut a, mut b) = (self.middles.len(), &longer[replaced.clone()], shorter);
        loop {
            let takes_a = b.first().is_none_or(|b| a.first().is_some_and(|a| a.start <= b.start));
            let Some(next) = (if takes_a { &mut a } else { &mut b }).split_off_first() else { break };
            match self.middles[start..].last_mut() {
                Some(last) if next.start < last.end && next.holds != last.holds => return false,
                Some(last) if next.start <= last.end && next.holds == last.holds => last.end = last.end.max(next.end),
                _ => self.middles.push(*next),
            }
        }
        self.changes.push((replaced, start..self.middles.len()));
        true
    }

    fn apply(&self, index: usize, longer: &mut Stretches) {
        let (replaced, middle) = self.changes[index].clone();
        let (kept, added) = self.middles[middle.clone()].split_at(replaced.len().min(middle.len()));
        let end = replaced.start + kept.len();
        longer[replaced.start..end].copy_from_slice(kept);
        if end < replaced.end {
            longer.drain(end..replaced.end);
        } else if !added.is_empty() {
            longer.insert_from_slice(end, added);
        }
    }
}
