//! Merges the two sides of copies into webs, each of which gets one run of registers.
//!
//! A web starts as one group. A smaller web can merge into a place inside a larger one, if none of its dwords holds
//! another value than the dword that it would share while both are live.

use madcap_amd_isa::{Slot, Target};

use super::alignment;
use super::liveness::{Liveness, Stretch, Stretches};
use crate::mir::{Mir, Reg, Traits};

pub struct Webs {
    /// By register: one that shares its place, on the way to the one in the web's first group.
    parents: Vec<Reg>,
    /// By group: the alignment that its web needs.
    pub alignments: Vec<u8>,
    /// Each register of a web with the fixed register to or from which it is copied.
    pub hints: Vec<(Reg, u16)>,
}

impl Webs {
    /// Moves the stretches and weights of each register to the one that stands for it.
    pub fn coalesce(mir: &Mir, target: &Target, liveness: &mut Liveness) -> Self {
        let alignments = mir.groups.iter().map(|group| alignment(target, group.bank, group.len.into()) as u8).collect();
        let mut webs = Self { parents: (0..mir.group_of.len() as Reg).collect(), alignments, hints: Vec::new() };
        let mut pairs = Vec::new();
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
                    pairs.push((!instr.has(Traits::COPY), std::cmp::Reverse(block.loop_depth), result, source));
                }
            }
        }
        pairs.sort_by_key(|&(is_optional, depth, ..)| (is_optional, depth));
        for (.., a, b) in pairs {
            let fixed = |reg: Reg| mir.group(reg).fixed.map(|number| number + (reg - mir.group(reg).first) as u16);
            match (fixed(a), fixed(b)) {
                (None, None) => webs.merge(mir, liveness, a, b),
                (Some(number), None) => webs.hints.push((b, number)),
                (None, Some(number)) => webs.hints.push((a, number)),
                _ => {}
            }
        }
        for reg in 0..webs.parents.len() as Reg {
            webs.parents[reg as usize] = webs.find(reg);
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
        let merged = pairs.clone().map(|(to, from)| Union::of(&liveness.stretches[to], &liveness.stretches[from]));
        let Some(merged) = merged.collect::<Option<smallvec::SmallVec<[_; 2]>>>() else { return };
        for ((to, from), union) in pairs.zip(merged) {
            let [a, b] = [to, from].map(|reg| std::mem::take(&mut liveness.stretches[reg]));
            let mut longer = if a.len() >= b.len() { a } else { b };
            longer.drain(union.replaced.clone());
            longer.insert_from_slice(union.replaced.start, &union.middle);
            liveness.stretches[to] = longer;
            liveness.weights[to] += liveness.weights[from];
            self.parents[from] = to as Reg;
        }
        self.alignments[big_index] = self.alignments[big_index].max(self.alignments[small_index]);
    }
}

/// Two lists of stretches in one, as a change to the longer, so that a web grows in time that does not depend on its size.
struct Union {
    replaced: std::ops::Range<usize>,
    middle: Stretches,
}

impl Union {
    fn of(a: &[Stretch], b: &[Stretch]) -> Option<Self> {
        let (longer, shorter) = if a.len() >= b.len() { (a, b) } else { (b, a) };
        let replaced = shorter.first().zip(shorter.last()).map_or(0..0, |(first, last)| {
            longer.partition_point(|stretch| stretch.end < first.start)
                ..longer.partition_point(|stretch| stretch.start <= last.end)
        });
        Some(Self { middle: interleave(&longer[replaced.clone()], shorter)?, replaced })
    }
}

/// Both lists in one, unless they hold different values at some point.
fn interleave<'a>(mut a: &'a [Stretch], mut b: &'a [Stretch]) -> Option<Stretches> {
    let mut merged = Stretches::new();
    loop {
        let takes_a = b.first().is_none_or(|b| a.first().is_some_and(|a| a.start <= b.start));
        let Some(next) = (if takes_a { &mut a } else { &mut b }).split_off_first() else { return Some(merged) };
        match merged.last_mut() {
            Some(last) if next.start < last.end && next.holds != last.holds => return None,
            Some(last) if next.start <= last.end && next.holds == last.holds => last.end = last.end.max(next.end),
            _ => merged.push(*next),
        }
    }
}
