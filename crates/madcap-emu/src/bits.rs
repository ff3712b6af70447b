//! Bit fields and lane masks.

/// A mask of the low `width` bits.
pub const fn low_bits(width: u32) -> u64 {
    if width >= 64 { u64::MAX } else { (1 << width) - 1 }
}

/// Reads the low `width` bits, 1 to 64 of them, as a signed number.
pub const fn sign_extend(value: u64, width: u32) -> i64 {
    (value << (64 - width)) as i64 >> (64 - width)
}

/// Element `index` of a word that packs elements of `width` bits.
pub const fn element(word: u64, index: u32, width: u32) -> u64 {
    (word >> (index * width)) & low_bits(width)
}

/// Calls `visit` for each lane of a warp's mask. The loop over a full one has no branches, so it can be vectorised.
#[inline(always)]
pub fn for_lanes(mask: u32, mut visit: impl FnMut(usize)) {
    if mask == u32::MAX { (0..32).for_each(visit) } else { lanes_of(mask).for_each(|lane| visit(lane % 32)) }
}

/// The positions of the set bits, lowest first.
pub fn lanes_of(mask: impl Into<u64>) -> impl Iterator<Item = usize> {
    let mut rest: u64 = mask.into();
    std::iter::from_fn(move || {
        let lane = (rest != 0).then(|| rest.trailing_zeros() as usize);
        rest &= rest.wrapping_sub(1);
        lane
    })
}

/// NVIDIA's `prmt`: each of four selectors picks a byte, or with its top bit set, that byte's sign.
pub fn permute_bytes(low: u64, high: u64, selectors: u64) -> u64 {
    (0..4).fold(0, |result, index| {
        let selector = element(selectors, index, 4) as u32;
        let byte = element(high << 32 | low & low_bits(32), selector & 7, 8);
        result | if selector & 8 == 0 { byte } else { (byte >> 7) * 0xFF } << (8 * index)
    })
}
