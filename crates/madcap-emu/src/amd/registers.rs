//! A wave's registers, in which each bit knows whether it is defined.
//!
//! One numbering covers them all: scalars by their operand codes, then staging registers, VGPRs and AGPRs.

use std::array;
use std::ops::{Index, IndexMut, Range};

use madcap_amd_isa::{Operand, Value};

use super::descriptor::Allocation;
use super::memory::{PRIVATE_APERTURE, SHARED_APERTURE};
use crate::bits::{lanes_of, low_bits};
use crate::memory::Word;

pub const VCC: usize = Operand::VCC.code() as usize;
pub const TTMP: usize = Operand::ttmp(0).code() as usize;
pub const M0: usize = Operand::M0.code() as usize;
pub const EXEC: usize = Operand::EXEC.code() as usize;
pub const FLAT_SCRATCH: usize = Operand::FLAT_SCRATCH.code() as usize;
pub const SCC: usize = Operand::SCC.code() as usize;
/// Vectors for an instruction's own use.
pub const STAGING: usize = 256;
pub const FIRST_VGPR: usize = STAGING + 10;
pub const FIRST_AGPR: usize = FIRST_VGPR + 256;
pub const REGISTERS: usize = FIRST_AGPR + 256;

/// The number of an operand's first register. Constants and `null` have none.
pub fn number(operand: Operand) -> Option<usize> {
    match operand.value() {
        Value::Vgpr(index) => Some(FIRST_VGPR + usize::from(index)),
        Value::Agpr(index) => Some(FIRST_AGPR + usize::from(index)),
        Value::Scalar(_) | Value::Special(_) if operand.is(Operand::SCC) || !operand.is_sizeless() => {
            Some(operand.code().into())
        }
        _ => None,
    }
}

pub fn name(register: usize) -> String {
    match register {
        FIRST_AGPR.. => format!("a{}", register - FIRST_AGPR),
        FIRST_VGPR.. => format!("v{}", register - FIRST_VGPR),
        ..VCC => format!("s{register}"),
        _ if register & !1 == VCC => "vcc".to_owned(),
        TTMP..M0 => format!("ttmp{}", register - TTMP),
        M0 => "m0".to_owned(),
        _ if register & !1 == EXEC => "exec".to_owned(),
        SCC => "scc".to_owned(),
        _ => "a special register".to_owned(),
    }
}

/// One dword for each lane.
pub type Plane = [u32; 64];

#[derive(Clone)]
#[repr(C, align(32))]
pub struct Vector {
    pub bits: Plane,
    /// The lanes that have undefined bits. `undefined` means nothing in the others.
    pub tainted: u64,
    pub undefined: Plane,
}

impl Default for Vector {
    fn default() -> Self {
        Self::filled(0)
    }
}

impl Vector {
    pub fn filled(bits: u32) -> Self {
        Self { bits: [bits; 64], tainted: 0, undefined: [0; 64] }
    }

    #[inline]
    pub fn get(&self, lane: usize) -> Word {
        let undefined = if self.tainted >> lane & 1 == 1 { self.undefined[lane] } else { 0 };
        Word { bits: self.bits[lane].into(), undefined: undefined.into() }
    }

    /// Sets a lane to the low dword of `word`.
    #[inline]
    pub fn set(&mut self, lane: usize, word: Word) {
        self.bits[lane] = word.bits as u32;
        self.tainted &= !(1 << lane);
        if word.undefined as u32 != 0 {
            self.undefined[lane] = word.undefined as u32;
            self.tainted |= 1 << lane;
        }
    }

    /// Copies some lanes of another vector.
    #[inline(always)]
    pub fn merge(&mut self, other: &Self, lanes: u64) {
        match lanes {
            u64::MAX => self.bits = other.bits,
            0xFFFF_FFFF => self.bits[..32].copy_from_slice(&other.bits[..32]),
            _ => {
                for half in 0..if lanes >> 32 == 0 { 1 } else { 2 } {
                    let mask = (lanes >> (32 * half)) as u32;
                    for (lane, bit) in (32 * half..).zip(LANE_BITS) {
                        let chosen = if mask & bit == 0 { 0 } else { u32::MAX };
                        self.bits[lane] = self.bits[lane] & !chosen | other.bits[lane] & chosen;
                    }
                }
            }
        }
        self.tainted = self.tainted & !lanes | other.tainted & lanes;
        for lane in lanes_of(other.tainted & lanes) {
            self.undefined[lane] = other.undefined[lane];
        }
    }
}

const LANE_BITS: [u32; 32] = {
    let (mut bits, mut lane) = ([0; 32], 0);
    while lane < 32 {
        bits[lane] = 1 << lane;
        lane += 1;
    }
    bits
};

/// All ones in the lanes of a mask, and zero in the others.
#[inline(always)]
pub fn spread(mask: u64) -> Plane {
    let mut plane = [0; 64];
    for lane in 0..32 {
        plane[lane] = if mask as u32 & LANE_BITS[lane] == 0 { 0 } else { u32::MAX };
        plane[32 + lane] = if (mask >> 32) as u32 & LANE_BITS[lane] == 0 { 0 } else { u32::MAX };
    }
    plane
}

/// The inverse of [`spread`].
#[inline(always)]
pub fn gather(plane: &Plane) -> u64 {
    let half = |lanes: &[u32]| lanes.iter().zip(&LANE_BITS).fold(0, |mask, (flag, bit)| mask | flag & bit);
    u64::from(half(&plane[..32])) | u64::from(half(&plane[32..])) << 32
}

/// How many ways [`vary`] has.
pub const VARIATIONS: usize = 4;

/// Gives the undefined bits of a value other contents. A bit of a result is undefined if any variation of the sources
/// changes it, so no operation needs a rule of its own and none raises a false alarm. Taking the bits of `neighbour`,
/// another source, is what makes a test for equality change.
pub fn vary(word: Word, neighbour: u64, variation: usize) -> u64 {
    let scrambled = (word.bits ^ word.bits >> 15).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(23);
    word.bits & !word.undefined | [0, u64::MAX, scrambled, neighbour][variation] & word.undefined
}

/// A value that is the same in every lane.
#[derive(Clone, Copy)]
pub enum Uniform {
    Constant(u64),
    Register {
        first: u8,
        dwords: u8,
    },
    /// Whether the lane mask that starts here is empty.
    IsZero(u8),
}

impl Uniform {
    pub fn register(first: usize, dwords: u8) -> Self {
        Self::Register { first: first as u8, dwords }
    }

    /// Any operand but a vector or a constant. `off` and `null` are zero.
    pub fn of(operand: Operand, dwords: u8) -> Self {
        let aperture = |address: u64| Self::Constant(address & low_bits(32 * u32::from(dwords)));
        match number(operand) {
            Some(first) => Self::register(first, if first == SCC { 1 } else { dwords }),
            None if operand.is(Operand::VCCZ) => Self::IsZero(VCC as u8),
            None if operand.is(Operand::EXECZ) => Self::IsZero(EXEC as u8),
            None if operand.is(Operand::SHARED_BASE) => aperture(SHARED_APERTURE),
            None if operand.is(Operand::SHARED_LIMIT) => aperture(SHARED_APERTURE | low_bits(32)),
            None if operand.is(Operand::PRIVATE_BASE) => aperture(PRIVATE_APERTURE),
            None if operand.is(Operand::PRIVATE_LIMIT) => aperture(PRIVATE_APERTURE | low_bits(32)),
            None => Self::Constant(0),
        }
    }
}

pub struct Registers {
    pub lanes: usize,
    /// One more than there are, so that any of them can be read as a pair.
    scalars: [u32; 257],
    undefined_scalars: [u32; 257],
    vectors: Vec<Vector>,
    allocated: [Range<usize>; 2],
}

impl Registers {
    pub fn new(lanes: usize, Allocation { vgprs, agprs, .. }: Allocation) -> Self {
        let allocated = [FIRST_VGPR..FIRST_VGPR + vgprs, FIRST_AGPR..FIRST_AGPR + agprs];
        let vectors = vec![Vector::default(); allocated[usize::from(agprs > 0)].end - STAGING];
        Self { lanes, scalars: [0; 257], undefined_scalars: [0; 257], vectors, allocated }
    }

    /// Makes every register undefined, with junk that differs from one to the next.
    pub fn reset(&mut self) {
        let junk = |register: usize| 0xDBDB_0000 | (register as u32).wrapping_mul(0x9E37) & 0xFFFF;
        self.scalars = array::from_fn(junk);
        self.undefined_scalars.fill(u32::MAX);
        self.set_scalar(SCC, 1, Word { bits: 0, undefined: 1 });
        for register in self.allocated.clone().into_iter().flatten() {
            self[register] = Vector { bits: [junk(register); 64], tainted: u64::MAX, undefined: [u32::MAX; 64] };
        }
    }

    #[inline]
    pub fn scalar(&self, first: usize, dwords: u8) -> Word {
        let read =
            |file: &[u32; 257]| u64::from(file[first]) | if dwords > 1 { u64::from(file[first + 1]) << 32 } else { 0 };
        Word { bits: read(&self.scalars), undefined: read(&self.undefined_scalars) }
    }

    #[inline]
    pub fn set_scalar(&mut self, first: usize, dwords: u8, word: Word) {
        (self.scalars[first], self.undefined_scalars[first]) = (word.bits as u32, word.undefined as u32);
        if dwords > 1 {
            self.scalars[first + 1] = (word.bits >> 32) as u32;
            self.undefined_scalars[first + 1] = (word.undefined >> 32) as u32;
        }
    }

    #[inline]
    pub fn mask(&self, first: usize) -> Word {
        self.scalar(first, (self.lanes / 32) as u8)
    }

    #[inline]
    pub fn uniform(&self, source: Uniform) -> Word {
        match source {
            Uniform::Constant(bits) => bits.into(),
            Uniform::Register { first, dwords } => self.scalar(first.into(), dwords),
            Uniform::IsZero(first) => {
                let Word { bits, undefined } = self.mask(first.into());
                Word { bits: (bits == 0).into(), undefined: (undefined != 0 && bits & !undefined == 0).into() }
            }
        }
    }

    /// One lane of one or two vectors.
    #[inline]
    pub fn lane(&self, first: usize, dwords: usize, lane: usize) -> Word {
        let high = if dwords > 1 { self[first + 1].get(lane).rearranged(|bits| bits << 32) } else { Word::default() };
        self[first].get(lane) | high
    }

    pub fn set_lane(&mut self, first: usize, dwords: usize, lane: usize, word: Word) {
        (0..dwords).for_each(|dword| self[first + dword].set(lane, word.rearranged(|bits| bits >> (32 * dword))));
    }

    /// Copies a vector to a staging register, with junk that counts as defined outside `lanes`.
    #[inline(always)]
    pub fn stage(&mut self, to: usize, from: usize, lanes: u64) {
        if let Ok([to, from]) = self.vectors.get_disjoint_mut([to - STAGING, from - STAGING]) {
            (to.bits, to.tainted) = (from.bits, from.tainted & lanes);
            if to.tainted != 0 {
                to.undefined = from.undefined;
            }
        }
    }

    /// Copies some lanes of one vector to another.
    pub fn copy(&mut self, to: usize, from: usize, lanes: u64) {
        if let Ok([to, from]) = self.vectors.get_disjoint_mut([to - STAGING, from - STAGING]) {
            to.merge(from, lanes);
        }
    }
}

impl Index<usize> for Registers {
    type Output = Vector;

    #[inline]
    fn index(&self, register: usize) -> &Vector {
        &self.vectors[register - STAGING]
    }
}

impl IndexMut<usize> for Registers {
    #[inline]
    fn index_mut(&mut self, register: usize) -> &mut Vector {
        &mut self.vectors[register - STAGING]
    }
}
