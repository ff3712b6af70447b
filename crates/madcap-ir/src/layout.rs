//! The part of LLVM's data layout in which GPUs differ.

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DataLayout {
    /// By address space. Higher spaces are as wide as space 0.
    pointer_bits: [u8; 16],
    offset_bits: [u8; 16],
    pub widest_int_align: u64,
    /// Where the stack is.
    pub stack_space: u32,
}

impl DataLayout {
    /// An address space that LLVM does not have, for the PTX back end's own use.
    pub const NVPTX_SHORT_SHARED: u32 = 15;

    /// With `short_pointers`, those to shared, constant and local memory are 32 bits wide.
    pub fn nvptx(address_bits: u8, short_pointers: bool) -> Self {
        let mut bits = [address_bits; 16];
        bits[6] = 32;
        bits[Self::NVPTX_SHORT_SHARED as usize] = 32;
        if short_pointers {
            bits[3..=7].fill(32);
        }
        Self { pointer_bits: bits, offset_bits: bits, widest_int_align: 16, stack_space: 5 }
    }

    pub fn amdgcn() -> Self {
        Self {
            pointer_bits: [64, 64, 32, 32, 64, 32, 32, 160, 128, 192, 64, 64, 64, 64, 64, 64],
            offset_bits: [64, 64, 32, 32, 64, 32, 32, 32, 48, 32, 64, 64, 64, 64, 64, 64],
            widest_int_align: 8,
            stack_space: 5,
        }
    }

    #[inline]
    pub fn pointer_bits(&self, space: u32) -> u32 {
        (*self.pointer_bits.get(space as usize).unwrap_or(&self.pointer_bits[0])).into()
    }

    /// The width of the low part of a pointer that address arithmetic changes.
    #[inline]
    pub fn offset_bits(&self, space: u32) -> u32 {
        (*self.offset_bits.get(space as usize).unwrap_or(&self.offset_bits[0])).into()
    }
}
