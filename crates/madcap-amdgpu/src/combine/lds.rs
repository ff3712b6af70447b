//! Makes one instruction of two LDS loads, or two stores, that differ only in their offsets.
//!
//! Loads are made at the place of the first, and stores at that of the second.

use madcap_amd_isa::{Modifier, Op as I, Operand, Slot};

use super::Combiner;
use crate::mir::{Bank, Instr, Traits};

/// How many accesses may wait for a partner.
const WINDOW: usize = 8;

/// An access, its size, the instruction for two, and that for two whose offsets count 64 elements.
#[rustfmt::skip]
const PAIRS: [(I, i32, [I; 2]); 4] = [
    (I::DS_LOAD_B32, 4, [I::DS_LOAD_2ADDR_B32, I::DS_LOAD_2ADDR_STRIDE64_B32]),
    (I::DS_LOAD_B64, 8, [I::DS_LOAD_2ADDR_B64, I::DS_LOAD_2ADDR_STRIDE64_B64]),
    (I::DS_STORE_B32, 4, [I::DS_STORE_2ADDR_B32, I::DS_STORE_2ADDR_STRIDE64_B32]),
    (I::DS_STORE_B64, 8, [I::DS_STORE_2ADDR_B64, I::DS_STORE_2ADDR_STRIDE64_B64]),
];

#[derive(Default)]
pub struct Unpaired {
    /// Accesses of one kind that nothing since has to stay behind.
    waiting: Vec<u32>,
    /// Copies from the result of a pair of loads, each with the instruction that it must follow.
    copies: Vec<(u32, u32)>,
}

impl Unpaired {
    pub fn clear(&mut self) {
        self.waiting.clear();
    }

    pub fn finish(&mut self, code: &mut Vec<u32>) {
        if !self.copies.is_empty() {
            // Selection numbered the instructions in their order.
            let mut placed: Vec<_> = code.drain(..).map(|index| (index, index)).chain(self.copies.drain(..)).collect();
            placed.sort_unstable();
            code.extend(placed.into_iter().map(|(_, index)| index));
        }
    }
}

impl Combiner<'_> {
    pub(super) fn pair_lds_accesses(&mut self, index: u32) {
        if self.lds.waiting.is_empty() && !self.instr(index).has(Traits::PLAIN) {
            return;
        }
        let second = *self.instr(index);
        let is_store = second.has(Traits::WRITES_LDS);
        let is_movable = second.has(Traits::PLAIN)
            && !second.has(Traits::GLUED)
            && (Slot::ADDR.index()..Slot::COUNT).all(|slot| second.run(slot).all(|reg| self.is_settled(reg)));
        let kind = PAIRS.iter().find(|(op, ..)| *op == second.inst.op()).filter(|_| is_movable);
        let mut waiting = std::mem::take(&mut self.lds.waiting);
        waiting.retain(|&earlier| self.may_cross(self.instr(earlier), &second));
        if let Some(&(op, size, pairs)) = kind {
            let offsets = |&earlier: &u32| {
                let first = self.instr(earlier);
                let is_alike =
                    first.inst.op() == op && first.regs[Slot::ADDR.index()] == second.regs[Slot::ADDR.index()];
                let both = [first.inst.immediate, second.inst.immediate];
                let fits = |&(unit, _): &(i32, I)| {
                    is_alike && both.iter().all(|offset| offset % unit == 0 && offset / unit < 256)
                };
                [size, 64 * size]
                    .into_iter()
                    .zip(pairs)
                    .find(fits)
                    .map(|(unit, op)| (op, both.map(|offset| offset / unit)))
            };
            match waiting.iter().enumerate().rev().find_map(|(at, earlier)| Some((at, offsets(earlier)?))) {
                Some((at, (op, offsets))) if is_store => self.join_stores(waiting.remove(at), index, op, offsets),
                Some((at, (op, offsets))) => self.join_loads(waiting.remove(at), index, op, offsets),
                None => {
                    waiting.drain(..waiting.len().saturating_sub(WINDOW));
                    waiting.push(index);
                }
            }
        }
        self.lds.waiting = waiting;
    }

    /// Whether a waiting access can still be paired with one that comes after `later`.
    fn may_cross(&self, waiting: &Instr, later: &Instr) -> bool {
        !later.has(Traits::BARRIER)
            && (if waiting.has(Traits::WRITES_LDS) {
                waiting.is_apart_from(later)
            } else {
                !later.has(Traits::WRITES_LDS)
            })
    }

    fn with_two_offsets(&self, mut instr: Instr, op: I, offsets: [i32; 2]) -> Instr {
        instr.inst.row = crate::finish::instruction(self.target, op).row;
        instr.inst.set(Modifier::Offset0, offsets[0] as u32);
        instr.inst.set(Modifier::Offset1, offsets[1] as u32);
        instr
    }

    fn join_stores(&mut self, first: u32, second: u32, op: I, offsets: [i32; 2]) {
        let mut both = self.with_two_offsets(*self.instr(first), op, offsets);
        let later = self.instr(second);
        (both.inst[Slot::DATA1], both.regs[Slot::DATA1.index()]) =
            (later.inst[Slot::DATA], later.regs[Slot::DATA.index()]);
        self.mir.instrs[second as usize] = both;
        self.is_dead[first as usize] = true;
    }

    fn join_loads(&mut self, first: u32, second: u32, op: I, offsets: [i32; 2]) {
        let mut both = self.with_two_offsets(*self.instr(first), op, offsets);
        let results = [first, second].map(|load| self.instr(load).run(Slot::DST.index()));
        let len = 2 * results[0].len() as u8;
        let wide = self.mir.new_group(Bank::Vector, len);
        self.uses.resize(self.mir.group_of.len(), super::Uses::default());
        (both.inst[Slot::DST], both.regs[Slot::DST.index()]) = (Operand::vgpr(0).sized(len), wide);
        for (result, part) in results.into_iter().flatten().zip(wide..) {
            let copy = self.copy(&both, result, part);
            self.lds.copies.push((first, self.mir.add(copy)));
            // Its writer is no longer what the other rules would find.
            self.uses[result as usize].writer = None;
        }
        self.mir.instrs[first as usize] = both;
        self.mir.instrs[second as usize].regs = [0; Slot::COUNT];
        self.is_dead[second as usize] = true;
    }
}
