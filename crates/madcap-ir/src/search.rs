//! Finds bytes in text.
//!
//! `memchr` is quicker on long texts, but its first call asks the processor for its features. In a virtual machine that
//! takes a tenth of the time of a small compilation.

use wide::u8x16;

/// The index of the first byte that is one of `wanted`.
#[inline]
pub fn find_any<const N: usize>(text: &[u8], wanted: [u8; N]) -> Option<usize> {
    let (chunks, tail) = text.as_chunks::<16>();
    for (index, &chunk) in chunks.iter().enumerate() {
        let matches = |all, &byte: &u8| all | u8x16::from_array(chunk).simd_eq(u8x16::splat(byte));
        let found = wanted.iter().fold(u8x16::ZERO, matches).to_bitmask();
        if found != 0 {
            return Some(16 * index + found.trailing_zeros() as usize);
        }
    }
    Some(16 * chunks.len() + tail.iter().position(|byte| wanted.iter().any(|other| other == byte))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_first_at_every_place() {
        for length in 0..50 {
            let mut text = vec![b'.'; length];
            assert_eq!(find_any(&text, *b"ab"), None);
            for place in (0..length).rev() {
                text[place] = b"ab"[place % 2];
                assert_eq!(find_any(&text, *b"ab"), Some(place));
            }
        }
    }
}
