//! A fast hash for fingerprints and ids. All ranks get the same value from the same input.

#[inline]
pub(crate) fn mix(state: u64, word: u64) -> u64 {
    // SplitMix64's finalizer: a bijection, so a change in any one word changes the state.
    let mut x = (state.rotate_left(23) ^ word).wrapping_add(0x9e37_79b9_7f4a_7c15);
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

#[inline]
pub(crate) fn mix_text(state: u64, text: &str) -> u64 {
    let (words, rest) = text.as_bytes().as_chunks::<8>();
    let state = words.iter().fold(state, |state, word| mix(state, u64::from_le_bytes(*word)));
    mix(state, rest.iter().fold(1, |word, &byte| word << 8 | u64::from(byte)))
}

/// A hash of `numbers`, for a signature.
#[inline]
pub fn checksum(numbers: &[usize]) -> u64 {
    numbers.iter().fold(0, |state, &number| mix(state, number as u64))
}
