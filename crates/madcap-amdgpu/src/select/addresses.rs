//! The ways in which accesses take addresses and offsets.

use super::builder::run_of;
use super::*;
use crate::mir::Instr;
use crate::{abi, space};
use madcap_amd_isa::{Generation, Modifier, Operand, Slot};

/// A descriptor that takes 64-bit addresses: 32-bit elements, with no bound.
pub fn raw_descriptor([low, high]: [Word; 2]) -> Words {
    smallvec![low, high, Word::Const(0), Word::Const(0x0100_F000)]
}

impl Selector<'_> {
    pub(super) fn plus(&mut self, address: &[Word], bytes: i64) -> Words {
        match *address {
            _ if bytes == 0 => address.into(),
            [only] => smallvec![self.add(only, Word::Const(bytes as u32))],
            _ => self.add_wide(address, &[Word::Const(bytes as u32), Word::Const((bytes >> 32) as u32)]),
        }
    }

    /// `address` plus the part of an offset that does not fit an instruction. Neighbouring accesses share the sum.
    fn rebased(&mut self, address: Value, excess: i64) -> Words {
        let words = self.words(address);
        if excess == 0 {
            return words;
        }
        if !self.made.rebased.contains_key(&(address, excess)) {
            let sum = self.plus(&words, excess);
            self.made.rebased.insert((address, excess), sum);
        }
        self.made.rebased[&(address, excess)].clone()
    }

    /// A uniform base and an unsigned 32-bit offset from it, if the address is their sum.
    fn base_and_offset(&mut self, address: Value) -> Option<(Value, Word)> {
        if !self.divergence.is_divergent(address) {
            // One that vector instructions have made is quicker to use where it is.
            let words = self.words(address);
            return self.is_scalar(&words).then_some((address, Word::Const(0)));
        }
        let [base, bytes, _] = self.peek(address).filter(|inst| inst.op == Op::PtrAdd)?.args;
        (!self.divergence.is_divergent(base) && self.e.fits_unsigned(bytes, 32)).then(|| (base, self.word(bytes)))
    }

    /// `stride` is the size of each half of an LDS access that has two offsets.
    pub(super) fn place_address(
        &mut self,
        instr: &mut Instr,
        family: Family,
        address: Value,
        offset: i64,
        stride: Option<i64>,
    ) {
        let (range, space) = (instr.inst.offset_range(self.target), self.e.ty(address).space());
        if space == space::FAT {
            // An offset that wraps on the way must wrap before it is checked against the bounds.
            let words = self.words(address);
            let offset = self.add(words[0], Word::Const(offset as u32));
            return self.place_in_buffer(instr, &words[1..], None, offset, Word::Const(0));
        }
        let is_constant = self.e.f.const_bits(address).is_some();
        // Some hardware checks or swizzles the base before it adds the offset, so a base below the object will not do.
        let needs_true_base = match family {
            Family::Lds => self.target.generation == Generation::Gfx6,
            Family::Scratch => self.target.generation < Generation::Gfx12,
            Family::Buffer => space == space::PRIVATE,
            Family::Flat => space == space::FLAT,
            _ => false,
        };
        // An earlier access shows that its address is a true one.
        let proven =
            self.made.true_offsets.get(&address).copied().filter(|&proven| {
                needs_true_base && stride.is_none() && (0..=*range.end()).contains(&(offset - proven))
            });
        let window = match stride {
            _ if needs_true_base && (offset < 0 || !is_constant && !self.is_inside_object(address)) => 1,
            Some(stride) if offset % stride != 0 => 1,
            Some(stride) => 128 * stride,
            // gfx10.1 ignores the offset of a flat access that leads to global memory.
            None if family == Family::Flat && self.target.generation == Generation::Gfx10 => 1,
            None => range.end() + 1,
        };
        let fits = match stride {
            _ if window == 1 => false,
            Some(stride) => (0..255 * stride).contains(&offset),
            None => range.contains(&offset) && (offset >= 0 || family == Family::Global),
        };
        let immediate = match family {
            _ if window == 1
                && let Some(proven) = proven =>
            {
                offset - proven
            }
            _ if fits => offset,
            Family::Global => (offset + window).rem_euclid(2 * window) - window,
            _ => offset.rem_euclid(window),
        };
        instr.inst.immediate = stride.map_or(immediate, |stride| (immediate / stride) * 0x101 + 0x100) as i32;
        let excess = offset - immediate;
        if needs_true_base && space == space::PRIVATE {
            self.made.true_offsets.insert(address, excess);
        }
        let pair = (space != space::PRIVATE && matches!(family, Family::Global | Family::Buffer))
            .then(|| self.base_and_offset(address))
            .flatten();
        let words = self.rebased(pair.map_or(address, |(base, _)| base), excess);
        match (family, pair) {
            (Family::Global, Some((_, bytes))) => {
                self.bind_words(instr, Slot::BASE, &words, Bank::Scalar);
                self.bind_words(instr, Slot::ADDR, &[bytes], Bank::Vector);
            }
            (Family::Scratch | Family::Buffer, _) if space == space::PRIVATE => {
                self.place_stack_address(instr, words[0])
            }
            (Family::Buffer, _) => {
                let zero = Word::Const(0);
                let (base, added) =
                    pair.map_or(([zero; 2], [words[0], words[1]]), |(_, bytes)| ([words[0], words[1]], [bytes, zero]));
                let descriptor = match self.raw_descriptor {
                    Some(shared) if pair.is_none() => run_of(shared, 4),
                    _ => raw_descriptor(base),
                };
                self.bind_words(instr, Slot::BASE, &descriptor, Bank::Scalar);
                self.bind_words(instr, Slot::ADDR, &added, Bank::Vector);
                instr.inst[Slot::SOFFSET] = abi::no_offset(self.target);
                instr.inst.set(Modifier::Addr64, 1);
            }
            _ => self.bind_words(instr, Slot::ADDR, &words, Bank::Vector),
        }
    }

    /// Whether an address is known not to lie below the start of memory.
    fn is_inside_object(&self, mut address: Value) -> bool {
        while let Inst { op: Op::PtrAdd, args: [base, bytes, _], .. } = self.e[address] {
            if !self.e.is_non_negative(bytes) {
                return false;
            }
            address = base;
        }
        matches!(self.e[address].op, Op::Alloca(..) | Op::Const(_) | Op::Target(_))
    }

    fn place_stack_address(&mut self, instr: &mut Instr, address: Word) {
        let is_flat = abi::has_flat_scratch(self.target);
        if !is_flat {
            (instr.inst[Slot::BASE], instr.inst[Slot::SOFFSET]) =
                (Operand::sgpr(0).sized(4), abi::no_offset(self.target));
        }
        if address != Word::Const(0) && is_flat && self.is_scalar(&[address]) {
            self.bind_words(instr, Slot::BASE, &[address], Bank::Scalar);
        } else if address != Word::Const(0) {
            self.bind_words(instr, Slot::ADDR, &[address], Bank::Vector);
            instr.inst.set(Modifier::Offen, (!is_flat).into());
        }
    }
}
