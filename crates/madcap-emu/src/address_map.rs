//! The address spaces of a running block, and the generic addresses that reach into them.
//!
//! The small spaces use disjoint 32-bit addresses, so a pointer into one is never valid in another, and all appear in
//! one window of the generic space. A global address is its own generic address.

use std::ops::Range;

use crate::fault::Fault;
use crate::launch::{Check, Launch};
use crate::memory::{Access, Action, JUNK, Place, Space};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Region {
    Generic,
    Global,
    Shared,
    Local,
    Constant,
    /// A kernel's parameters.
    Parameter,
}

const SHARED: Range<u64> = 0x400..0x100_0000;
const LOCAL: Range<u64> = 0x100_0000..0x400_0000;
const CONSTANT: Range<u64> = 0x400_0000..0x800_0000;
const PARAMETER: Range<u64> = 0x800_0000..0x900_0000;
const FUNCTIONS: u64 = 0x900_0000;
const FUNCTION_SPACING: u64 = 16;

pub fn function_address(index: usize) -> u64 {
    FUNCTIONS + FUNCTION_SPACING * index as u64
}

pub fn function_at(address: u64) -> Option<usize> {
    let offset = address.checked_sub(FUNCTIONS)?;
    offset.is_multiple_of(FUNCTION_SPACING).then_some((offset / FUNCTION_SPACING) as usize)
}

/// Where the small spaces appear among generic addresses.
#[derive(Clone, Copy)]
pub struct Window(u64);

impl Window {
    pub fn new(pointer_size: usize) -> Self {
        Self(if pointer_size == 4 { 0xF000_0000 } else { 0x7F00_0000_0000 })
    }

    /// What to add to an address in `region` to make it generic.
    pub fn base(self, region: Region) -> u64 {
        if matches!(region, Region::Generic | Region::Global) { 0 } else { self.0 }
    }

    /// The region and address that a possibly generic address stands for.
    #[inline]
    fn resolve(self, region: Region, address: u64) -> (Region, u64) {
        if region != Region::Generic {
            return (region, address);
        }
        let region = self.region_of(address);
        (region, address - self.base(region))
    }

    pub fn region_of(self, generic: u64) -> Region {
        match generic.wrapping_sub(self.0) {
            address if address < SHARED.end => Region::Shared,
            address if address < LOCAL.end => Region::Local,
            address if address < CONSTANT.end => Region::Constant,
            address if address < PARAMETER.end => Region::Parameter,
            _ => Region::Global,
        }
    }
}

pub struct AddressMap {
    pub window: Window,
    pub pointer_size: usize,
    pub global: Space,
    constant: Space,
    parameter: Space,
    shared: Space,
    /// Shared memory as every block first sees it.
    fresh_shared: Option<Space>,
    stacks: Vec<Space>,
    checks_alignment: bool,
}

impl AddressMap {
    pub fn new(launch: &Launch, pointer_size: usize) -> Self {
        let narrow_global = || Space::new("global", 0x1000_0000..0xF000_0000, 1 << 16, 1 << 31);
        Self {
            window: Window::new(pointer_size),
            pointer_size,
            global: if pointer_size == 4 { narrow_global() } else { Space::global() },
            constant: Space::new("constant", CONSTANT, 1024, 1 << 24),
            parameter: Space::new("parameter", PARAMETER, 256, 1 << 16),
            shared: Space::new("shared", SHARED, 1024, 1 << 20),
            fresh_shared: None,
            stacks: vec![Space::new("local", LOCAL, 256, 512 << 10); launch.threads_in_block()],
            checks_alignment: launch.checks(Check::Alignment),
        }
    }

    /// The object that every `extern` shared array names. Kernels cast it to anything, so it is well aligned.
    pub fn allocate_dynamic_shared(&mut self, launch: &Launch) -> Result<u64, Fault> {
        self.shared.allocate("dynamic shared memory".into(), launch.shared_bytes.into(), 1024, JUNK)
    }

    /// Forgets what the last block left in shared memory and on the stacks.
    pub fn start_block(&mut self) {
        match &self.fresh_shared {
            Some(fresh) => self.shared.clone_from(fresh),
            None => self.fresh_shared = Some(self.shared.clone()),
        }
        self.stacks.iter_mut().for_each(|stack| stack.pop_to(0));
    }

    pub fn space(&mut self, region: Region, thread: usize) -> &mut Space {
        match region {
            Region::Generic | Region::Global => &mut self.global,
            Region::Shared => &mut self.shared,
            Region::Local => &mut self.stacks[thread],
            Region::Constant => &mut self.constant,
            Region::Parameter => &mut self.parameter,
        }
    }

    /// Checks an access by `thread`. Gives its bytes, and the region that they are really in.
    #[inline]
    pub fn locate(
        &mut self,
        region: Region,
        thread: usize,
        address: u64,
        mut access: Access,
    ) -> Result<(Place<'_>, Region), Fault> {
        let (region, address) = self.window.resolve(region, address);
        if !self.checks_alignment {
            access.alignment = 1;
        }
        Ok((self.space(region, thread).locate(address, access)?, region))
    }

    /// [`Space::defined_bytes`], in memory that is the same for all threads.
    #[inline]
    pub fn locate_common(&mut self, region: Region, address: u64, access: Access) -> Option<&mut [u8]> {
        let (region, address) =
            Some(self.window.resolve(region, address)).filter(|(region, _)| *region != Region::Local)?;
        self.space(region, 0).defined_bytes(address, access)
    }

    /// Reads up to 8 bytes at a generic address.
    pub fn peek(&mut self, thread: usize, address: u64, size: usize) -> Result<u64, Fault> {
        let access = Access { action: Action::Load, size: size as u64, alignment: 1 };
        Ok(self.locate(Region::Generic, thread, address, access)?.0.read(0, size).bits)
    }

    /// Reads a C string at a generic address.
    pub fn string(&mut self, thread: usize, address: u64) -> Result<Vec<u8>, Fault> {
        let bytes = (0..).map(|offset| self.peek(thread, address.wrapping_add(offset), 1).map(|byte| byte as u8));
        bytes.take_while(|byte| *byte != Ok(0)).collect()
    }
}
