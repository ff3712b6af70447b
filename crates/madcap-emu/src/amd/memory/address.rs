//! The address of each lane, and the memory that it falls in.

use madcap_amd_isa::{Feature, Format, Generation, Inst, Modifier, Slot};

use super::{PRIVATE_APERTURE, Piece, SHARED_APERTURE};
use crate::amd::registers::{self, FLAT_SCRATCH, M0, Registers, Uniform};
use crate::amd::step::uniform;
use crate::amd::wave::Wave;
use crate::amd::{Checks, Machine, Trap};
use crate::bits::{lanes_of, low_bits};
use crate::fault::Fault;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Region {
    Global,
    Lds,
    Scratch,
}

pub struct Route {
    pub addresses: [u64; 64],
    /// For each region.
    pub lanes: [u64; 3],
    /// The lanes that are wholly or partly beyond the range of a buffer resource, and how much of each is within it.
    pub clipped: u64,
    pub dwords_in_range: [u8; 64],
}

impl Default for Route {
    fn default() -> Self {
        Self { addresses: [0; 64], lanes: [0; 3], clipped: 0, dwords_in_range: [0; 64] }
    }
}

impl Route {
    pub fn add(&mut self, region: Region, lane: usize, address: u64) {
        self.addresses[lane] = address;
        self.lanes[region as usize] |= 1 << lane;
    }
}

/// The part of an address that differs between lanes.
#[derive(Clone, Copy)]
pub enum Varying {
    None,
    Dword(usize),
    Pair(usize),
    /// Four times the lane's number.
    Lane,
}

impl Varying {
    fn of(inst: &Inst) -> Self {
        match registers::number(inst[Slot::ADDR]) {
            _ if inst.op().name().contains("addtid") => Self::Lane,
            Some(first) if inst[Slot::ADDR].dwords() == 2 => Self::Pair(first),
            Some(first) => Self::Dword(first),
            None => Self::None,
        }
    }

    /// Adds `base` to each lane's part.
    #[inline]
    fn add_to(
        self,
        base: u64,
        addresses: &mut [u64; 64],
        exec: u64,
        registers: &Registers,
        checks: Checks,
    ) -> Result<(), Trap> {
        let addresses = addresses[..registers.lanes].iter_mut();
        let tainted = match self {
            Self::None | Self::Lane => {
                let step = if matches!(self, Self::Lane) { 4 } else { 0 };
                addresses.zip(0..).for_each(|(address, lane)| *address = base.wrapping_add(step * lane));
                0
            }
            Self::Dword(first) => {
                addresses
                    .zip(&registers[first].bits)
                    .for_each(|(address, &low)| *address = base.wrapping_add(low.into()));
                registers[first].tainted
            }
            Self::Pair(first) => {
                let pairs = registers[first].bits.iter().zip(&registers[first + 1].bits);
                for (address, (&low, &high)) in addresses.zip(pairs) {
                    *address = base.wrapping_add(u64::from(high) << 32 | u64::from(low));
                }
                registers[first].tainted | registers[first + 1].tainted
            }
        };
        checks.require_defined(tainted & exec, "an address")
    }
}

pub enum Addressing {
    Flat { base: Uniform, varying: Varying, offset: i64, may_be_local: bool },
    Scratch { base: Uniform, varying: Varying, offset: i64 },
    Lds { varying: Varying },
    Buffer { resource: usize, index: Varying, varying: Varying, scalar_offset: Uniform, offset: u32 },
}

/// A uniform part of an address.
pub fn defined(source: Uniform, registers: &Registers, checks: Checks) -> Result<u64, Trap> {
    let word = registers.uniform(source);
    checks.require_defined((word.undefined != 0).into(), "an address")?;
    Ok(word.bits)
}

impl Addressing {
    pub fn decode(inst: &Inst) -> Option<Self> {
        let (varying, offset) = (Varying::of(inst), i64::from(inst.immediate));
        let base = Uniform::of(inst[Slot::BASE], inst[Slot::BASE].dwords());
        Some(match inst.row.format {
            Format::Flat | Format::Global => {
                Self::Flat { base, varying, offset, may_be_local: inst.row.format == Format::Flat }
            }
            Format::Scratch => Self::Scratch { base, varying, offset },
            Format::Ds => Self::Lds { varying },
            Format::Mubuf => {
                let (index, varying) = match varying {
                    Varying::Pair(first) if inst.is_set(Modifier::Idxen) => {
                        (Varying::Dword(first), Varying::Dword(first + 1))
                    }
                    _ if inst.is_set(Modifier::Idxen) => (varying, Varying::None),
                    _ => (Varying::None, varying),
                };
                let (resource, scalar_offset) = (registers::number(inst[Slot::BASE])?, uniform(inst, Slot::SOFFSET));
                Self::Buffer { resource, index, varying, scalar_offset, offset: offset as u32 }
            }
            _ => return None,
        })
    }

    #[inline]
    pub fn route(
        &self,
        route: &mut Route,
        exec: u64,
        piece: Piece,
        wave: &Wave,
        machine: &Machine<'_>,
    ) -> Result<(), Trap> {
        let (registers, checks, generation) = (&wave.registers, machine.checks, machine.target.generation);
        match *self {
            Self::Flat { base, varying, offset, may_be_local } => {
                let base = defined(base, registers, checks)?.wrapping_add_signed(offset);
                varying.add_to(base, &mut route.addresses, exec, registers, checks)?;
                // The aperture is chosen before the offset is added.
                let is_in =
                    |aperture: u64, lane: &usize| route.addresses[*lane].wrapping_sub(base) >> 32 == aperture >> 32;
                let lanes_in =
                    |aperture| lanes_of(exec).filter(|lane| is_in(aperture, lane)).map(|lane| 1 << lane).sum();
                let [lds, scratch] =
                    if may_be_local { [SHARED_APERTURE, PRIVATE_APERTURE].map(lanes_in) } else { [0; 2] };
                route.lanes = [exec & !lds & !scratch, lds, scratch];
                check_flat_scratch(scratch, wave, machine)
            }
            Self::Scratch { base, varying, offset } => {
                route.lanes[Region::Scratch as usize] = exec;
                let base = defined(base, registers, checks)?.wrapping_add_signed(offset);
                varying.add_to(base, &mut route.addresses, exec, registers, checks)?;
                if checks.hazards && generation < Generation::Gfx12 {
                    check_scratch_sum(route, exec, base, offset, varying, generation)?;
                }
                check_flat_scratch(exec, wave, machine)
            }
            Self::Lds { varying } => {
                route.lanes[Region::Lds as usize] = exec;
                let needs_m0 = matches!(varying, Varying::Lane) || generation < Generation::Gfx9;
                let m0 = if needs_m0 { defined(Uniform::register(M0, 1), registers, checks)? } else { 0 };
                let base = if matches!(varying, Varying::Lane) { m0 & 0xFFFF } else { 0 };
                varying.add_to(base, &mut route.addresses, exec, registers, checks)?;
                if generation < Generation::Gfx9 { check_lds_limit(route, exec, piece, m0, generation) } else { Ok(()) }
            }
            Self::Buffer { resource, index, varying, scalar_offset, offset } => {
                let resource = Resource::read(resource, registers, machine)?;
                let scalar_offset = defined(scalar_offset, registers, checks)?;
                let mut indices = [0; 64];
                index.add_to(0, &mut indices, exec, registers, checks)?;
                varying.add_to(offset.into(), &mut route.addresses, exec, registers, checks)?;
                if resource.adds_lane() {
                    let start =
                        resource.scratch_offset(scalar_offset, wave).map_err(|fault| Trap::first_of(fault, exec))?;
                    route.addresses.iter_mut().for_each(|address| *address = address.wrapping_add(start));
                    route.lanes[Region::Scratch as usize] = exec;
                    return Ok(());
                } else if resource.swizzles() && !matches!(varying, Varying::Pair(_)) {
                    return Err(Fault::not_emulated("a swizzled buffer other than scratch memory").into());
                }
                let (is_wide, is_indexed) = (matches!(varying, Varying::Pair(_)), !matches!(index, Varying::None));
                for lane in lanes_of(exec) {
                    let offset = route.addresses[lane] & if is_wide { u64::MAX } else { low_bits(32) };
                    let start = resource.base() + scalar_offset + indices[lane] * resource.stride();
                    route.addresses[lane] = start.wrapping_add(offset) & low_bits(48);
                    let room = if is_wide {
                        u64::MAX
                    } else {
                        resource.room(is_indexed.then_some(indices[lane]), offset, scalar_offset, generation)
                    };
                    if room < piece.size.into() {
                        route.clipped |= 1 << lane;
                        route.dwords_in_range[lane] = room as u8 / 4;
                    }
                }
                route.lanes[Region::Global as usize] = exec & !route.clipped;
                Ok(())
            }
        }
    }
}

/// Before gfx9 `m0` limits LDS addresses, and gfx6 applies the limit before it adds the offset.
fn check_lds_limit(route: &Route, exec: u64, piece: Piece, m0: u64, generation: Generation) -> Result<(), Trap> {
    lanes_of(exec).try_for_each(|lane| {
        let base = route.addresses[lane] as u32;
        let message = match base.wrapping_add(piece.offset) {
            _ if generation == Generation::Gfx6 && (base as i32) < 0 => {
                format!("gfx6 drops an LDS access whose base, {}, is negative", base as i32)
            }
            address if u64::from(address) >= m0 => {
                format!("the LDS address {address:#x} is beyond the limit of {m0:#x} in m0")
            }
            _ => return Ok(()),
        };
        Err(Trap { fault: Fault::new(message), lane })
    })
}

/// Before gfx12 the registers of a scratch address are unsigned, and gfx11 drops a carry out of their low two bits.
fn check_scratch_sum(
    route: &Route,
    exec: u64,
    uniform: u64,
    offset: i64,
    varying: Varying,
    generation: Generation,
) -> Result<(), Trap> {
    let scalar = uniform.wrapping_sub(offset as u64);
    let has_both = scalar != 0 && !matches!(varying, Varying::None);
    lanes_of(exec).try_for_each(|lane| {
        let vector = route.addresses[lane].wrapping_sub(uniform);
        let why = match () {
            () if (scalar | vector) >> 31 != 0 => "before gfx12 a register of a scratch address must not be negative",
            () if generation == Generation::Gfx11 && has_both && vector % 4 + uniform % 4 > 3 => {
                "on gfx11 the two parts of a scratch address must not carry out of their low two bits"
            }
            () => return Ok(()),
        };
        Err(Trap { fault: Fault::new(format!("hazard: {why}")), lane })
    })
}

/// Unless the hardware sets up `flat_scratch`, the kernel must.
fn check_flat_scratch(lanes: u64, wave: &Wave, machine: &Machine<'_>) -> Result<(), Trap> {
    if lanes == 0 || machine.target.has(Feature::ArchitectedFlatScratch) {
        return Ok(());
    }
    let wanted = match machine.target.generation {
        generation if generation < Generation::Gfx9 => {
            u64::from(wave.scratch.offset >> 8) << 32 | u64::from(wave.scratch.bytes)
        }
        _ => wave.scratch.base(),
    };
    match wave.registers.scalar(FLAT_SCRATCH, 2) == wanted.into() {
        true => Ok(()),
        false => Err(Trap::first_of(Fault::new("flat_scratch does not point at the wave's scratch memory"), lanes)),
    }
}

/// A buffer resource: four SGPRs.
#[derive(Clone, Copy)]
pub struct Resource([u64; 2]);

impl Resource {
    pub fn read(first: usize, registers: &Registers, machine: &Machine<'_>) -> Result<Self, Trap> {
        let half = |first| defined(Uniform::register(first, 2), registers, machine.checks);
        Ok(Self([half(first)?, half(first + 2)?]))
    }

    pub fn base(self) -> u64 {
        self.0[0] & low_bits(48)
    }

    pub fn stride(self) -> u64 {
        self.0[0] >> 48 & low_bits(14)
    }

    pub fn records(self) -> u64 {
        self.0[1] & low_bits(32)
    }

    /// Before gfx11 the bit below is only a hint for the cache.
    fn swizzles(self) -> bool {
        self.0[0] >> 63 == 1
    }

    fn adds_lane(self) -> bool {
        self.0[1] >> 55 & 1 == 1
    }

    /// Where an unswizzled offset from the wave's scratch memory lies in each lane's.
    fn scratch_offset(self, scalar_offset: u64, wave: &Wave) -> Result<u64, Fault> {
        let lanes = wave.registers.lanes as u64;
        let distance = (self.base() + scalar_offset).wrapping_sub(wave.scratch.base());
        if !self.swizzles() || 8 << (self.0[1] >> 53 & 3) != lanes || distance > low_bits(32) {
            Err(Fault::new("the buffer resource does not describe the wave's scratch memory"))
        } else if !distance.is_multiple_of(4 * lanes) {
            Err(Fault::new(format!("the scalar offset into scratch memory, {distance}, is not a dword of every lane")))
        } else {
            Ok(distance / lanes)
        }
    }

    /// How many bytes from an offset on are in range.
    fn room(self, index: Option<u64>, offset: u64, scalar_offset: u64, generation: Generation) -> u64 {
        let all_if = |holds: bool| if holds { u64::MAX } else { 0 };
        let by_index = all_if(index.unwrap_or(0) < self.records());
        if generation < Generation::Gfx10 {
            return if index.is_some() && self.stride() != 0 {
                by_index
            } else {
                self.records().saturating_sub(offset + scalar_offset)
            };
        }
        match self.0[1] >> 60 & 3 {
            0 => by_index.min(self.stride().saturating_sub(offset)),
            1 => by_index,
            2 => all_if(self.records() != 0),
            _ => self.records().saturating_sub(offset + scalar_offset),
        }
    }
}
