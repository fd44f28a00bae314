//! Undoes the filters through which a chunk was written.

use std::io::Read;

use serde::{Deserialize, Serialize};

/// Deflate turns no byte into more than this many.
pub(super) const GREATEST_RATIO: u64 = 1032;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Filter {
    Gzip,
    Shuffle { element_size: usize },
    Fletcher32,
}

impl Filter {
    /// The result may not exceed `most` bytes. An error says what is wrong with the chunk.
    pub fn undo(self, mut bytes: Vec<u8>, most: usize) -> Result<Vec<u8>, String> {
        match self {
            Self::Gzip => {
                let mut plain = Vec::new();
                let room = most.min(bytes.len().saturating_mul(GREATEST_RATIO as usize));
                plain.try_reserve_exact(room).map_err(|_| "does not fit in memory")?;
                let mut decoder = flate2::bufread::ZlibDecoder::new(&bytes[..]).take(most as u64);
                decoder.read_to_end(&mut plain).map_err(|error| format!("fails gzip: {error}"))?;
                Ok(plain)
            }
            Self::Shuffle { element_size } => Ok(unshuffle(bytes, element_size)),
            Self::Fletcher32 => {
                let (data, &stored) = bytes.split_last_chunk().ok_or("has no checksum")?;
                let (sum @ [a, b, c, d], len) = (fletcher32(data).to_le_bytes(), data.len());
                // HDF5 before 1.6.3 swapped the bytes of each half.
                if stored != sum && stored != [b, a, d, c] {
                    return Err("does not match its Fletcher-32 checksum".to_owned());
                }
                bytes.truncate(len);
                Ok(bytes)
            }
        }
    }
}

/// Shuffling put the first bytes of all elements first, then the second ones, and left any bytes
/// behind the last whole element as they were.
fn unshuffle(shuffled: Vec<u8>, element_size: usize) -> Vec<u8> {
    let count = shuffled.len() / element_size;
    if count <= 1 || element_size == 1 {
        return shuffled;
    }
    let mut plain = shuffled.clone();
    for (byte, plane) in shuffled.chunks_exact(count).take(element_size).enumerate() {
        let elements = plain.chunks_exact_mut(element_size);
        elements.zip(plane).for_each(|(element, &value)| element[byte] = value);
    }
    plain
}

/// Two running sums of big-endian 16-bit words, in ones' complement.
fn fletcher32(bytes: &[u8]) -> u32 {
    let reduced = |sum: u64| if sum == 0 { 0 } else { (sum - 1) % 0xffff + 1 };
    let (mut low, mut high) = (0, 0);
    // A stretch is short enough that the sums cannot overflow.
    for stretch in bytes.chunks(1 << 20) {
        let (words, odd) = stretch.as_chunks();
        for word in words.iter().copied().chain(odd.iter().map(|&last| [last, 0])) {
            low += u64::from(u16::from_be_bytes(word));
            high += low;
        }
        (low, high) = (reduced(low), reduced(high));
    }
    (high << 16 | low) as u32
}
