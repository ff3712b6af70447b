//! The hash of the mnemonic table, shared with the build script that fills it.

pub const NAME_SLOTS: usize = 8192;

pub fn name_hash(name: &[u8]) -> usize {
    let mix = |hash: u64, word: u64| (hash.rotate_left(29) ^ word).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let (words, tail) = name.as_chunks::<8>();
    let tail = name
        .last_chunk()
        .map_or_else(|| tail.iter().fold(0, |word, &b| word << 8 | u64::from(b)), |last| u64::from_le_bytes(*last));
    (words.iter().fold(mix(0, tail), |hash, word| mix(hash, u64::from_le_bytes(*word))) >> 51) as usize
}
