//! The registers of one call by one warp, and which of their bits are undefined.

use rustc_hash::FxHashMap;

use super::program::{Address, Destination, Flow, Lanes, MOST_OPERANDS, Output, Routine, Source};
use crate::bits::{for_lanes, lanes_of, low_bits};
use crate::collective::WARP_SIZE;
use crate::memory::Word;

pub struct Registers<'a> {
    pub routine: &'a Routine,
    values: Vec<Lanes>,
    /// For each register, the lanes that have any undefined bit.
    spoiled: Vec<u32>,
    /// The undefined bits in the spoiled lanes of a register. With no entry, all are.
    undefined_bits: FxHashMap<u32, Box<Lanes>>,
}

impl<'a> Registers<'a> {
    /// `storage` comes from [`Registers::take_storage`], to save clearing it.
    pub fn new(routine: &'a Routine, mut storage: Vec<Lanes>) -> Self {
        if storage.len() < routine.register_count {
            storage.resize(routine.register_count, [Word::UNDEFINED.bits; WARP_SIZE]);
        }
        let spoiled = vec![u32::MAX; routine.register_count];
        Self { routine, values: storage, spoiled, undefined_bits: FxHashMap::default() }
    }

    pub fn take_storage(&mut self) -> Vec<Lanes> {
        std::mem::take(&mut self.values)
    }

    #[inline]
    pub fn lanes(&self, source: Source) -> &Lanes {
        match source {
            Source::Register(register) => &self.values[register as usize],
            Source::Constant(constant) => &self.routine.constants[constant as usize],
        }
    }

    /// The lanes in which some bit is undefined.
    #[inline]
    pub fn spoiled(&self, source: Source) -> u32 {
        match source {
            Source::Register(register) => self.spoiled[register as usize],
            Source::Constant(_) => 0,
        }
    }

    /// The lanes in which a predicate holds.
    pub fn truth(&self, predicate: Source) -> u32 {
        self.lanes(predicate).iter().enumerate().fold(0, |mask, (lane, &value)| mask | (value as u32 & 1) << lane)
    }

    #[inline]
    pub fn read(&self, source: Source, lane: usize) -> Word {
        let undefined = match source {
            Source::Register(register) if self.spoiled(source) >> lane & 1 == 1 => {
                self.undefined_bits.get(&register).map_or(u64::MAX, |undefined| undefined[lane])
            }
            _ => 0,
        };
        Word { bits: self.lanes(source)[lane], undefined }
    }

    #[inline]
    pub fn address(&self, address: Address, lane: usize) -> Word {
        let base = self.read(address.base, lane);
        Word { bits: base.bits.wrapping_add(address.offset), ..base }.rearranged(|bits| bits & address.mask)
    }

    #[inline]
    pub fn write(&mut self, to: Destination, lane: usize, word: Word) {
        self.values[to.register as usize][lane] = word.bits & to.mask;
        self.spoiled[to.register as usize] &= !(1 << lane);
        if word.undefined & to.mask != 0 {
            self.spoil(to, lane, word.undefined);
        }
    }

    fn spoil(&mut self, to: Destination, lane: usize, undefined: u64) {
        self.spoiled[to.register as usize] |= 1 << lane;
        let (register, blank) = (to.register, [u64::MAX; WARP_SIZE]);
        self.undefined_bits.entry(register).or_insert_with(|| Box::new(blank))[lane] = undefined & to.mask;
    }

    #[inline]
    pub fn write_lanes(&mut self, to: Destination, lanes: u32, results: &Lanes) {
        let values = &mut self.values[to.register as usize];
        for_lanes(lanes, |lane| values[lane] = results[lane] & to.mask);
        self.spoiled[to.register as usize] &= !lanes;
    }

    /// `doubtful` holds the lanes whose guard is undefined.
    #[inline]
    pub fn compute(
        &mut self,
        operands: &[Source; MOST_OPERANDS],
        outputs: &[Output],
        lanes: u32,
        doubtful: u32,
        scratch: &mut Vec<Lanes>,
    ) {
        if scratch.len() < outputs.len() {
            scratch.resize(outputs.len(), [0; WARP_SIZE]);
        }
        let inputs = operands.map(|operand| self.lanes(operand));
        for (output, results) in outputs.iter().zip(&mut *scratch) {
            (output.function)(inputs, lanes, results);
        }
        let spoiled = operands.iter().fold(0, |spoiled, &operand| spoiled | self.spoiled(operand)) & lanes | doubtful;
        let mut write = |registers: &mut Self| {
            outputs
                .iter()
                .zip(&mut *scratch)
                .for_each(|(output, results)| registers.write_lanes(output.to, lanes, results))
        };
        if spoiled == 0 {
            return write(self);
        }
        let undefined: Vec<Lanes> = outputs.iter().map(|output| self.trace(operands, output, spoiled)).collect();
        write(self);
        for (output, undefined) in outputs.iter().zip(undefined) {
            for lane in lanes_of(spoiled) {
                let undefined = if doubtful >> lane & 1 == 1 { u64::MAX } else { undefined[lane] };
                if undefined & output.to.mask != 0 {
                    self.spoil(output.to, lane, undefined);
                }
            }
        }
    }

    fn undefined_lanes(&self, source: Source) -> Lanes {
        let (mut lanes, spoiled) = ([0; WARP_SIZE], self.spoiled(source));
        if let (Source::Register(register), 1..) = (source, spoiled) {
            let known = self.undefined_bits.get(&register);
            for_lanes(spoiled, |lane| lanes[lane] = known.map_or(u64::MAX, |undefined| undefined[lane]));
        }
        lanes
    }

    /// The undefined bits of an output.
    #[cold]
    fn trace(&self, operands: &[Source; MOST_OPERANDS], output: &Output, lanes: u32) -> Lanes {
        let undefined = operands.map(|operand| self.undefined_lanes(operand));
        let any = |lane: usize| undefined.iter().fold(0, |any, undefined| any | undefined[lane]);
        match output.flow {
            Flow::Whole(width) => {
                std::array::from_fn(|lane| if any(lane) & low_bits(width) == 0 { 0 } else { u64::MAX })
            }
            Flow::Upward => std::array::from_fn(|lane| any(lane) | any(lane).wrapping_neg()),
            Flow::Exact => {
                let varied = (0..MOST_OPERANDS).filter(|&index| self.spoiled(operands[index]) & lanes != 0);
                let varied = varied.fold(0, |set, index| set | 1 << index);
                let (mut in_any, mut in_all) = ([0; WARP_SIZE], [u64::MAX; WARP_SIZE]);
                for filled in (0..=varied).filter(|filled| filled & !varied == 0) {
                    let [a, b, c, d] = std::array::from_fn(|index| {
                        let fill = if filled >> index & 1 == 1 { u64::MAX } else { 0 };
                        let (bits, undefined) = (self.lanes(operands[index]), &undefined[index]);
                        std::array::from_fn(|lane| bits[lane] & !undefined[lane] | fill & undefined[lane])
                    });
                    let mut results = [0; WARP_SIZE];
                    (output.function)([&a, &b, &c, &d], lanes, &mut results);
                    for lane in lanes_of(lanes) {
                        in_any[lane] |= results[lane];
                        in_all[lane] &= results[lane];
                    }
                }
                std::array::from_fn(|lane| in_any[lane] & !in_all[lane])
            }
        }
    }
}
