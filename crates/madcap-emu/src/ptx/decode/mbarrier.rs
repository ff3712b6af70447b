//! Barriers in shared memory. Each is one 64-bit word, and every operation on it is an ordinary atomic or load.

use super::{Decoder, Problem, Result, SINK, WHOLE};
use crate::address_map::Region;
use crate::bits::{element, low_bits};
use crate::ptx::program::{Address, Atomic, AtomicElement, Destination, Operation, Source, Transfer};
use crate::ptx::types::Type;

const B64: Type = Type::bits(64);

/// The word holds three counts of this width, and the phase in its top bit.
const COUNT_WIDTH: u32 = 21;

/// The arrivals that a phase expects, those still pending, and the bytes still pending.
fn counts(word: u64) -> [u64; 3] {
    [0, 1, 2].map(|index| element(word, index, COUNT_WIDTH))
}

fn word_of(counts: [u64; 3], phase: u64) -> u64 {
    counts.into_iter().rev().fold(phase & 1, |word, count| word << COUNT_WIDTH | count & low_bits(COUNT_WIDTH))
}

/// Takes amounts from the counts, and starts the next phase when nothing is pending.
fn count_down(word: u64, amounts: [u64; 3]) -> u64 {
    let left = word_of(std::array::from_fn(|index| counts(word)[index].wrapping_sub(amounts[index])), word >> 63);
    match counts(left) {
        [expected, 0, 0] => word_of([expected, expected, 0], !word >> 63),
        _ => left,
    }
}

impl Decoder<'_, '_> {
    pub(super) fn mbarrier(&mut self, region: Region) -> Result {
        self.ignore(&["b64", "noComplete"]);
        if self.flag("pending_count") {
            return self.apply(Type::B32, [B64], WHOLE, |[state]| counts(state)[1]);
        }
        if self.flag("test_wait") || self.flag("try_wait") {
            let (by_parity, done, word) = (self.flag("parity"), self.destination(Type::PREDICATE)?, self.temporary());
            let transfer = Transfer { address: self.address(region)?, size: 8, elements: vec![word] };
            let awaited = self.source(if by_parity { Type::B32 } else { B64 })?;
            self.optional_source(Type::B32)?;
            self.emit(Operation::Yield);
            self.emit(Operation::Load { transfer, extends_sign: false });
            let operands = [Source::Register(word.register), awaited];
            self.compute(done, operands, WHOLE, move |[word, awaited]| {
                word >> 63 ^ if by_parity { awaited } else { awaited >> 63 }
            });
            return Ok(());
        }
        let drops = self.choice(&[("arrive", false), ("arrive_drop", true)]);
        let (state, address) = (if drops.is_some() { self.destination(B64)? } else { SINK }, self.address(region)?);
        let amount = self.optional_source(Type::B32)?.unwrap_or(self.constant(1));
        let (expects_bytes, dropped) = (self.flag("expect_tx"), u64::from(drops == Some(true)));
        let update = |decoder: &mut Self, change: Box<dyn Fn(u64, u64) -> u64>| {
            decoder.update_mbarrier(address, state, amount, change)
        };
        match drops {
            Some(_) if expects_bytes => {
                update(self, Box::new(move |word, bytes| count_down(word, [dropped, 1, bytes.wrapping_neg()])))
            }
            Some(_) => update(self, Box::new(move |word, count| count_down(word, [dropped * count, count, 0]))),
            None if expects_bytes => {
                update(self, Box::new(|word, bytes| count_down(word, [0, 0, bytes.wrapping_neg()])))
            }
            None if self.flag("complete_tx") => update(self, Box::new(|word, bytes| count_down(word, [0, 0, bytes]))),
            None if self.flag("init") => {
                let elements = vec![self.derive([amount], |[count]| word_of([count, count, 0], 0))];
                self.emit(Operation::Store(Transfer { address, size: 8, elements }));
            }
            None if self.flag("inval") => {}
            None => return Err(Problem::NotEmulated),
        }
        Ok(())
    }

    /// `cp.async.mbarrier.arrive`. The thread's copies land at once.
    pub(super) fn arrive_after_copies(&mut self, region: Region) -> Result {
        self.ignore(&["arrive", "b64"]);
        let (address, count) = (self.address(region)?, u64::from(self.flag("noinc")));
        let count = self.constant(count);
        self.emit(Operation::CommitCopies);
        self.emit(Operation::AwaitCopies(0));
        self.update_mbarrier(address, SINK, count, Box::new(|word, count| count_down(word, [0, count, 0])));
        Ok(())
    }

    fn update_mbarrier(
        &mut self,
        address: Address,
        old: Destination,
        operand: Source,
        change: Box<dyn Fn(u64, u64) -> u64>,
    ) {
        let transfer = Transfer { address, size: 8, elements: vec![AtomicElement { old, operand, expected: None }] };
        self.emit(Operation::Atomic(Atomic {
            transfer,
            update: Some(Box::new(move |word, operand, _| change(word, operand))),
        }));
    }
}
