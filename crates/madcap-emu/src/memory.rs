//! Address spaces made of separate objects, in which each bit knows whether it is defined.
//!
//! Objects lie far enough apart that running off one does not reach the next. Memory that nothing has written holds
//! junk, which counts as defined: copying a struct's padding is no fault. Bits become undefined only when an undefined
//! register is stored, as in a spill.

use std::fmt;
use std::ops::{BitOr, Range};
use std::rc::Rc;

use crate::bits::low_bits;
use crate::fault::Fault;

/// Every byte of memory that nothing has written. As a float of any width it is large and negative.
pub const JUNK: u8 = 0xDB;

/// Up to 64 bits, and which of them are undefined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Word {
    pub bits: u64,
    pub undefined: u64,
}

impl Word {
    pub const UNDEFINED: Self = Self { bits: u64::from_le_bytes([JUNK; 8]), undefined: u64::MAX };

    /// Applies a function that only moves, copies or clears bits.
    pub fn rearranged(self, rearrange: impl Fn(u64) -> u64) -> Self {
        Self { bits: rearrange(self.bits), undefined: rearrange(self.undefined) }
    }

    /// `bits`, either wholly defined or wholly undefined.
    pub fn defined_if(is_defined: bool, bits: u64) -> Self {
        Self { bits, undefined: if is_defined { 0 } else { u64::MAX } }
    }
}

/// Joins words whose fields do not overlap.
impl BitOr for Word {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self { bits: self.bits | other.bits, undefined: self.undefined | other.undefined }
    }
}

impl From<u64> for Word {
    fn from(bits: u64) -> Self {
        Self { bits, undefined: 0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Load,
    Store,
    Atomic,
}

#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub action: Action,
    pub size: u64,
    /// A power of two.
    pub alignment: u64,
}

impl Access {
    /// One that is aligned to its size.
    pub fn natural(action: Action, size: usize) -> Self {
        Self { action, size: size as u64, alignment: size as u64 }
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let action = match self.action {
            Action::Load => "load",
            Action::Store => "store",
            Action::Atomic => "atomic update",
        };
        write!(f, "{}-byte {action}", self.size)
    }
}

#[derive(Clone)]
struct Object {
    name: Rc<str>,
    base: u64,
    bytes: Vec<u8>,
    /// A mask for each byte. Empty until something undefined is stored.
    undefined: Vec<u8>,
    is_writable: bool,
}

impl Object {
    fn end(&self) -> u64 {
        self.base + self.bytes.len() as u64
    }
}

/// One address space: global memory, a block's shared memory or a thread's stack.
#[derive(Clone)]
pub struct Space {
    name: &'static str,
    addresses: Range<u64>,
    gap: u64,
    /// In order of address.
    objects: Vec<Object>,
    capacity: u64,
    used: u64,
}

impl Space {
    /// A space that places objects within `addresses`, `gap` bytes apart, up to `capacity` bytes in all.
    pub fn new(name: &'static str, addresses: Range<u64>, gap: u64, capacity: u64) -> Self {
        Self { name, addresses, gap, objects: Vec::new(), capacity, used: 0 }
    }

    /// Global memory for 64-bit pointers. It starts just below a multiple of 2^32, so that a lost carry or a
    /// truncated pointer shows.
    pub fn global() -> Self {
        Self::new("global", (0x10 << 32) - 256..1 << 46, 1 << 28, 1 << 34)
    }

    /// Adds an object after all others, and gives its address.
    pub fn insert(&mut self, name: Rc<str>, bytes: Vec<u8>, alignment: u64) -> Result<u64, Fault> {
        let base = self.next_address(&name, bytes.len() as u64, alignment)?;
        self.used += bytes.len() as u64;
        self.objects.push(Object { name, base, bytes, undefined: Vec::new(), is_writable: true });
        Ok(base)
    }

    /// Adds an object at an address of the caller's choice, which no other object may cover.
    pub fn insert_at(&mut self, name: Rc<str>, bytes: Vec<u8>, base: u64) {
        let index = self.objects.partition_point(|object| object.base <= base);
        self.objects.insert(index, Object { name, base, bytes, undefined: Vec::new(), is_writable: true });
    }

    /// How many bytes there are from `address` to the end of the object that holds it.
    pub fn remaining(&self, address: u64) -> Option<u64> {
        let object = self.objects.iter().find(|object| (object.base..object.end()).contains(&address))?;
        Some(object.end() - address)
    }

    /// Adds an object that is filled with one byte.
    pub fn allocate(&mut self, name: Rc<str>, size: u64, alignment: u64, fill: u8) -> Result<u64, Fault> {
        self.next_address(&name, size, alignment)?;
        let bytes = filled(&name, size, fill)?;
        self.insert(name, bytes, alignment)
    }

    /// The address is no better aligned than asked, so that code which assumes more is caught.
    fn next_address(&self, name: &str, size: u64, alignment: u64) -> Result<u64, Fault> {
        let alignment = alignment.clamp(1, 1 << 32).next_power_of_two();
        let free = self.objects.last().map_or(self.addresses.start, |last| last.end() + self.gap);
        let base = free.next_multiple_of(alignment) | if self.gap == 0 { 0 } else { alignment };
        if size > self.capacity - self.used || base + size > self.addresses.end {
            let (space, capacity) = (self.name, self.capacity);
            return Err(Fault::new(format!(
                "'{name}' needs {size} bytes, which takes {space} memory past its limit of {capacity} bytes"
            )));
        }
        Ok(base)
    }

    /// Removes the object that starts at `address`, and gives its bytes.
    pub fn remove(&mut self, address: u64) -> Option<Vec<u8>> {
        let index = self.objects.binary_search_by_key(&address, |object| object.base).ok()?;
        self.used -= self.objects[index].bytes.len() as u64;
        Some(self.objects.remove(index).bytes)
    }

    /// An address above every object, for [`Space::pop_to`].
    pub fn top(&self) -> u64 {
        self.objects.last().map_or(self.addresses.start, |last| last.end() + 1)
    }

    /// Removes the objects that were added since [`Space::top`] gave `top`.
    pub fn pop_to(&mut self, top: u64) {
        while let Some(object) = self.objects.pop_if(|object| object.base >= top) {
            self.used -= object.bytes.len() as u64;
        }
    }

    /// Makes the object that starts at `address` read-only.
    pub fn protect(&mut self, address: u64) {
        if let Ok(index) = self.objects.binary_search_by_key(&address, |object| object.base) {
            self.objects[index].is_writable = false;
        }
    }

    /// The object that allows an access.
    #[inline]
    fn find(&self, address: u64, access: Access) -> Option<usize> {
        let index = self.objects.partition_point(|object| object.base <= address).wrapping_sub(1);
        let is_allowed = self.objects.get(index).is_some_and(|object| {
            address.saturating_add(access.size) <= object.end()
                && address & (access.alignment - 1) == 0
                && (object.is_writable || access.action == Action::Load)
        });
        is_allowed.then_some(index)
    }

    /// The bytes from an access to the end of its object, if the access is allowed and the object has never held an
    /// undefined bit.
    #[inline]
    pub fn defined_bytes(&mut self, address: u64, access: Access) -> Option<&mut [u8]> {
        let object = self.find(address, access).map(|index| &mut self.objects[index])?;
        object.undefined.is_empty().then(|| &mut object.bytes[(address - object.base) as usize..])
    }

    /// Checks an access, and gives the bytes that it covers.
    #[inline]
    pub fn locate(&mut self, address: u64, access: Access) -> Result<Place<'_>, Fault> {
        let index = self.find(address, access).ok_or_else(|| self.explain(address, access))?;
        let object = &mut self.objects[index];
        Ok(Place { offset: (address - object.base) as usize, object })
    }

    #[cold]
    fn explain(&self, address: u64, access: Access) -> Fault {
        let space = self.name;
        let distance = |object: &&Object| object.base.saturating_sub(address).max(address.saturating_sub(object.end()));
        let nearest = self.objects.iter().min_by_key(distance).filter(|object| distance(object) < 1 << 27);
        let Some(object) = nearest.filter(|_| address != 0 || self.addresses.start == 0) else {
            return Fault::new(format!("out-of-bounds {access} at {address:#x}, where {space} memory holds nothing"));
        };
        let offset = address.wrapping_sub(object.base) as i64;
        let place = format!("offset {offset} of '{}' ({} bytes of {space} memory)", object.name, object.bytes.len());
        Fault::new(if offset < 0 || address.saturating_add(access.size) > object.end() {
            format!("out-of-bounds {access} at {place}")
        } else if !address.is_multiple_of(access.alignment) {
            format!("misaligned {access} at {place}: {address:#x} is not a multiple of {}", access.alignment)
        } else {
            format!("{access} at {place}, which is read-only")
        })
    }
}

/// The bytes of an object whose size the module chose, which the host may not have room for.
pub fn filled(name: &str, size: u64, fill: u8) -> Result<Vec<u8>, Fault> {
    // `vec!` leaves zeroed pages untouched but cannot fail, so a large size is tried first.
    if size > 1 << 20 && std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(size as usize).is_err() {
        return Err(Fault::new(format!(
            "'{name}' needs {size} bytes, which is more memory than this process can have"
        )));
    }
    Ok(vec![fill; size as usize])
}

/// The bytes of a checked access. Offsets count from its start, and must stay within its size.
pub struct Place<'a> {
    object: &'a mut Object,
    offset: usize,
}

impl Place<'_> {
    /// The bytes from here to the end of the object, if nothing undefined has been stored in it.
    #[inline]
    pub fn plain_bytes(&mut self) -> Option<&mut [u8]> {
        self.object.undefined.is_empty().then(|| &mut self.object.bytes[self.offset..])
    }

    /// Reads up to 8 bytes, zero-extended.
    #[inline]
    pub fn read(&self, offset: usize, size: usize) -> Word {
        let (start, Object { bytes, undefined, .. }) = (self.offset + offset, &*self.object);
        let undefined = if undefined.is_empty() { 0 } else { read_le(&undefined[start..start + size]) };
        Word { bits: read_le(&bytes[start..start + size]), undefined }
    }

    /// Writes the low `size` bytes of a word.
    #[inline]
    pub fn write(&mut self, offset: usize, size: usize, word: Word) {
        let (start, Object { bytes, undefined, .. }) = (self.offset + offset, &mut *self.object);
        write_le(&mut bytes[start..start + size], word.bits);
        if undefined.is_empty() {
            if word.undefined & low_bits(8 * size as u32) == 0 {
                return;
            }
            undefined.resize(bytes.len(), 0);
        }
        write_le(&mut undefined[start..start + size], word.undefined);
    }
}

/// A little-endian number of up to 8 bytes.
#[inline]
pub fn read_le(bytes: &[u8]) -> u64 {
    match *bytes {
        [a] => a.into(),
        [a, b] => u16::from_le_bytes([a, b]).into(),
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        [a, b, c, d, e, f, g, h] => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
        _ => bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)),
    }
}

#[inline]
pub fn write_le(bytes: &mut [u8], value: u64) {
    // The fixed sizes compile to one move each.
    match bytes.len() {
        1 => bytes[0] = value as u8,
        2 => bytes.copy_from_slice(&(value as u16).to_le_bytes()),
        4 => bytes.copy_from_slice(&(value as u32).to_le_bytes()),
        8 => bytes.copy_from_slice(&value.to_le_bytes()),
        size => bytes.copy_from_slice(&value.to_le_bytes()[..size]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn store(size: u64) -> Access {
        Access { action: Action::Store, size, alignment: size }
    }

    #[test]
    fn bad_accesses_name_the_object() {
        let mut space = Space::global();
        let base = space.allocate("x".into(), 10, 256, 0).unwrap();
        let mut fault =
            |address, access| madcap_ir::Diagnostic::from(space.locate(address, access).err().unwrap()).message;
        assert_eq!(
            fault(base + 8, store(4)),
            "out-of-bounds 4-byte store at offset 8 of 'x' (10 bytes of global memory)"
        );
        assert!(fault(base - 4, store(4)).contains("offset -4 of 'x'"));
        assert!(fault(base + 2, store(4)).starts_with("misaligned"));
        assert!(fault(u64::MAX, store(1)).contains("holds nothing"));
    }

    #[test]
    fn undefined_bits_survive_a_round_trip() {
        let mut space = Space::global();
        let base = space.allocate("x".into(), 8, 8, 0).unwrap();
        let mut place = space.locate(base, store(8)).unwrap();
        place.write(2, 2, Word { bits: 0x1234, undefined: 0xF_FF00 });
        assert_eq!(place.read(0, 8), Word { bits: 0x1234_0000, undefined: 0xFF00_0000 });
    }
}
