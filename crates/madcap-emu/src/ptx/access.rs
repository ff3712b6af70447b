//! The steps that touch memory.

use std::collections::VecDeque;

use super::program::{Address, AsyncCopy, Atomic, Destination, Lanes, Source, Transfer};
use super::registers::Registers;
use super::{Machine, Trap};
use crate::address_map::Region;
use crate::bits::{for_lanes, lanes_of, low_bits, sign_extend};
use crate::collective::WARP_SIZE;
use crate::fault::Fault;
use crate::memory::{Access, Action, Place, Word, read_le, write_le};

impl<T> Transfer<T> {
    fn access(&self, action: Action) -> Access {
        Access::natural(action, self.size * self.elements.len())
    }
}

/// A thread's asynchronous copies. Each lands as late as it may, and until then its destination is undefined.
#[derive(Default)]
pub struct Copies {
    open: Vec<PendingCopy>,
    committed: VecDeque<Vec<PendingCopy>>,
}

struct PendingCopy {
    address: u64,
    size: usize,
    bytes: [u8; 16],
}

impl Copies {
    /// Past this many, the oldest land unasked, so that a runaway kernel cannot use up memory.
    const MOST_PENDING: usize = 1024;

    pub fn commit(&mut self) {
        self.committed.push_back(std::mem::take(&mut self.open));
    }
}

impl Machine<'_> {
    /// The bits of a value that must be defined. `what` names its use.
    #[inline]
    pub fn require(&self, word: Word, lane: usize, what: &str) -> Result<u64, Trap> {
        if word.undefined != 0 && self.checks_undefined {
            Err(Trap::new(Fault::undefined(what), lane))
        } else {
            Ok(word.bits)
        }
    }

    #[inline]
    pub fn locate(
        &mut self,
        registers: &Registers<'_>,
        address: Address,
        first_thread: usize,
        lane: usize,
        access: Access,
    ) -> Result<(Place<'_>, Region), Trap> {
        let at = self.require(registers.address(address, lane), lane, "an address")?;
        self.memory.locate(address.region, first_thread + lane, at, access).map_err(|fault| Trap::new(fault, lane))
    }

    /// The usual case, checked once for all lanes: their addresses are defined and aligned, and in one object that they
    /// share and that is wholly defined. Gives its bytes, and each lane's offset in them.
    #[inline]
    fn locate_together(
        &mut self,
        registers: &Registers<'_>,
        address: Address,
        lanes: u32,
        access: Access,
    ) -> Option<(&mut [u8], Lanes)> {
        if registers.spoiled(address.base) & lanes != 0 || address.region == Region::Local {
            return None;
        }
        let (bases, mut addresses) = (registers.lanes(address.base), [0; WARP_SIZE]);
        let (mut least, mut most, mut any) = (u64::MAX, 0, 0);
        for_lanes(lanes, |lane| {
            let at = bases[lane].wrapping_add(address.offset) & address.mask;
            (addresses[lane], least, most, any) = (at, least.min(at), most.max(at), any | at);
        });
        let span = Access { size: (most - least).checked_add(access.size)?, ..access };
        let bytes =
            self.memory.locate_common(address.region, least, span).filter(|_| any & (access.alignment - 1) == 0)?;
        Some((bytes, addresses.map(|at| at.wrapping_sub(least))))
    }

    pub fn load(
        &mut self,
        registers: &mut Registers<'_>,
        transfer: &Transfer<Destination>,
        extends_sign: bool,
        first_thread: usize,
        lanes: u32,
    ) -> Result<(), Trap> {
        let (access, size) = (transfer.access(Action::Load), transfer.size);
        let extend = |bits| if extends_sign { sign_extend(bits, 8 * size as u32) as u64 } else { bits };
        if let Some((bytes, offsets)) = self.locate_together(registers, transfer.address, lanes, access) {
            let mut values = [0; WARP_SIZE];
            for (index, &to) in transfer.elements.iter().enumerate() {
                let bytes = &bytes[index * size..];
                match (size, extends_sign) {
                    (4, false) => {
                        for_lanes(lanes, |lane| values[lane] = read_le(&bytes[offsets[lane] as usize..][..4]))
                    }
                    _ => for_lanes(lanes, |lane| {
                        values[lane] = extend(read_le(&bytes[offsets[lane] as usize..][..size]))
                    }),
                }
                registers.write_lanes(to, lanes, &values);
            }
            return Ok(());
        }
        for lane in lanes_of(lanes) {
            let (place, _) = self.locate(registers, transfer.address, first_thread, lane, access)?;
            for (index, &to) in transfer.elements.iter().enumerate() {
                registers.write(to, lane, place.read(index * size, size).rearranged(extend));
            }
        }
        Ok(())
    }

    /// An undefined value may go to the stack or to shared memory, which remember that it is undefined.
    pub fn store(
        &mut self,
        registers: &Registers<'_>,
        transfer: &Transfer<Source>,
        first_thread: usize,
        lanes: u32,
    ) -> Result<(), Trap> {
        let (access, size, checks_undefined) = (transfer.access(Action::Store), transfer.size, self.checks_undefined);
        if transfer.elements.iter().all(|&from| registers.spoiled(from) & lanes == 0)
            && let Some((bytes, offsets)) = self.locate_together(registers, transfer.address, lanes, access)
        {
            for (index, &from) in transfer.elements.iter().enumerate() {
                let (bytes, values) = (&mut bytes[index * size..], registers.lanes(from));
                for_lanes(lanes, |lane| write_le(&mut bytes[offsets[lane] as usize..][..size], values[lane]));
            }
            return Ok(());
        }
        for lane in lanes_of(lanes) {
            let (mut place, region) = self.locate(registers, transfer.address, first_thread, lane, access)?;
            for (index, &from) in transfer.elements.iter().enumerate() {
                let word = registers.read(from, lane);
                if word.undefined & low_bits(8 * size as u32) != 0 && region == Region::Global && checks_undefined {
                    return Err(Trap::new(Fault::undefined("a stored value"), lane));
                }
                place.write(index * size, size, word);
            }
        }
        Ok(())
    }

    pub fn atomic(
        &mut self,
        registers: &mut Registers<'_>,
        atomic: &Atomic,
        first_thread: usize,
        lanes: u32,
    ) -> Result<(), Trap> {
        let Transfer { address, size, ref elements } = atomic.transfer;
        let (access, mask) = (atomic.transfer.access(Action::Atomic), low_bits(8 * size as u32));
        for lane in lanes_of(lanes) {
            let read = |source| registers.read(source, lane).rearranged(|bits| bits & mask);
            for source in elements.iter().flat_map(|element| element.expected.into_iter().chain([element.operand])) {
                self.require(read(source), lane, "a stored value")?;
            }
            let (mut place, region) = self.locate(registers, address, first_thread, lane, access)?;
            if !matches!(region, Region::Global | Region::Shared) {
                return Err(Trap::new(Fault::new("atomics work only on global and shared memory"), lane));
            }
            let mut olds = [Word::default(); 8];
            let olds = &mut olds[..elements.len().min(8)];
            olds.iter_mut().enumerate().for_each(|(index, old)| *old = place.read(index * size, size));
            let pairs = || elements.iter().zip(&*olds);
            if pairs().all(|(element, old)| element.expected.is_none_or(|expected| read(expected).bits == old.bits)) {
                for (index, (element, old)) in pairs().enumerate() {
                    let operand = read(element.operand);
                    let new = atomic.update.as_ref().map_or(operand, |update| {
                        Word::defined_if(old.undefined == 0, update(old.bits, operand.bits, region == Region::Global))
                    });
                    place.write(index * size, size, new);
                }
            }
            pairs().for_each(|(element, old)| registers.write(element.old, lane, *old));
        }
        Ok(())
    }

    pub fn start_copy(
        &mut self,
        registers: &Registers<'_>,
        copy: &AsyncCopy,
        first_thread: usize,
        lane: usize,
    ) -> Result<(), Trap> {
        let bytes_read = self.require(registers.read(copy.bytes_read, lane), lane, "the size of a copy")?;
        if bytes_read > copy.size {
            return Err(Trap::new(Fault::new(format!("a copy of {} bytes cannot read {bytes_read}", copy.size)), lane));
        }
        let mut bytes = [0; 16];
        if bytes_read > 0 {
            let access = Access { action: Action::Load, size: bytes_read, alignment: copy.size };
            let (place, _) = self.locate(registers, copy.from, first_thread, lane, access)?;
            (0..bytes_read as usize).for_each(|offset| bytes[offset] = place.read(offset, 1).bits as u8);
        }
        let access = Access::natural(Action::Store, copy.size as usize);
        let (mut place, _) = self.locate(registers, copy.to, first_thread, lane, access)?;
        (0..copy.size as usize).step_by(4).for_each(|offset| place.write(offset, 4, Word::UNDEFINED));
        let copies = &mut self.copies[first_thread + lane];
        copies.open.push(PendingCopy {
            address: registers.address(copy.to, lane).bits,
            size: copy.size as usize,
            bytes,
        });
        if copies.open.len() > Copies::MOST_PENDING {
            copies.commit();
            self.await_copies(first_thread + lane, 0);
        }
        Ok(())
    }

    pub fn commit_copies(&mut self, thread: usize) {
        self.copies[thread].commit();
        self.await_copies(thread, Copies::MOST_PENDING as u64);
    }

    pub fn await_copies(&mut self, thread: usize, left_pending: u64) {
        let groups = &mut self.copies[thread].committed;
        for PendingCopy { address, size, bytes } in
            groups.drain(..groups.len().saturating_sub(left_pending as usize)).flatten()
        {
            let access = Access { action: Action::Store, size: size as u64, alignment: 1 };
            if let Ok((mut place, _)) = self.memory.locate(Region::Shared, thread, address, access) {
                for (index, word) in bytes[..size].chunks(4).enumerate() {
                    place.write(4 * index, 4, read_le(word).into());
                }
            }
        }
    }
}
