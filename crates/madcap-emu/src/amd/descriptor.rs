//! The 64 bytes that tell the hardware how to start a kernel.

use madcap_amd_isa::{Feature, Generation, Target};

use crate::bits::low_bits;
use crate::memory::read_le;

#[derive(Clone, Copy)]
pub struct Descriptor(pub [u8; 64]);

const RSRC3: usize = 44;
const RSRC1: usize = 48;
const RSRC2: usize = 52;
const PROPERTIES: usize = 56;

/// How many registers of each file a wave is given.
#[derive(Clone, Copy)]
pub struct Allocation {
    /// `None` where every wave has them all.
    pub sgprs: Option<usize>,
    pub vgprs: usize,
    pub agprs: usize,
}

impl Descriptor {
    fn field(&self, dword: usize, shift: u32, width: u32) -> u32 {
        (read_le(&self.0[dword..dword + 4]) >> shift & low_bits(width)) as u32
    }

    pub fn lds_bytes(&self) -> u32 {
        self.field(0, 0, 32)
    }

    pub fn scratch_bytes(&self) -> u32 {
        self.field(4, 0, 32)
    }

    pub fn kernarg_bytes(&self) -> u32 {
        self.field(8, 0, 32)
    }

    /// From the descriptor. Firmware that preloads arguments skips the 256 bytes of code that would load them.
    pub fn entry_offset(&self) -> u64 {
        read_le(&self.0[16..24]).wrapping_add(if self.preloaded_dwords().is_empty() { 0 } else { 256 })
    }

    /// The first value of the `MODE` register.
    pub fn mode(&self) -> u32 {
        let field = |shift, width| self.field(RSRC1, shift, width);
        field(12, 8) | field(21, 1) << 8 | field(23, 1) << 9 | field(26, 1) << 23
    }

    pub fn is_wgp_mode(&self) -> bool {
        self.field(RSRC1, 29, 1) == 1
    }

    pub fn has_scratch(&self) -> bool {
        self.field(RSRC2, 0, 1) == 1
    }

    pub fn user_sgprs(&self) -> usize {
        self.field(RSRC2, 1, 5) as usize
    }

    /// Whether a system SGPR is asked for: the three coordinates of the block, then the work-group information.
    pub fn wants_system_value(&self, index: usize) -> bool {
        self.field(RSRC2, 7 + index as u32, 1) == 1
    }

    pub fn thread_axes(&self) -> usize {
        (self.field(RSRC2, 11, 2) as usize + 1).min(3)
    }

    /// Whether a user SGPR value is asked for, by its place in their order.
    pub fn wants_user_value(&self, index: usize) -> bool {
        self.field(PROPERTIES, index as u32, 1) == 1
    }

    pub fn is_wave32(&self) -> bool {
        self.field(PROPERTIES, 10, 1) == 1
    }

    pub fn has_dynamic_stack(&self) -> bool {
        self.field(PROPERTIES, 11, 1) == 1
    }

    pub fn preloaded_dwords(&self) -> std::ops::Range<usize> {
        let first = self.field(PROPERTIES, 23, 9) as usize;
        first..first + self.field(PROPERTIES, 16, 7) as usize
    }

    pub fn allocation(&self, target: &Target) -> Allocation {
        let is_unified = target.has(Feature::UnifiedAccumulators);
        let granule = if is_unified || target.has(Feature::Wave32) { 8 } else { 4 };
        let total = (self.field(RSRC1, 0, 6) as usize + 1) * granule;
        let vgprs = total.min(if is_unified { (self.field(RSRC3, 0, 6) as usize + 1) * 4 } else { 256 });
        let agprs = match () {
            () if is_unified => total - vgprs,
            () if target.has(Feature::Matrix) => total,
            () => 0,
        };
        let sgprs = (target.generation < Generation::Gfx10).then(|| (self.field(RSRC1, 6, 4) as usize + 1) * 8);
        Allocation { sgprs, vgprs, agprs: agprs.min(256) }
    }
}
