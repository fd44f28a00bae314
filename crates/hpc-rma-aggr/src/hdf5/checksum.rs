//! A dataset's CRC-32, put together from the blocks that the ranks hold.
//!
//! A CRC is linear. So each rank takes the remainder of the dataset with zeros in place of the
//! others' bytes, which is its *share*, and the XOR of all shares gives the CRC. Long runs of zeros are
//! not walked: passing over `n` of them multiplies the remainder by a constant.

use crc32fast::Hasher;

use crate::layout::Pattern;

/// The attribute that holds a dataset's checksum, as a `u32`.
pub(super) const ATTRIBUTE: &str = "hpc_crc32";

/// The polynomial of zlib's CRC-32, whose lowest power is the highest bit.
const POLYNOMIAL: u32 = 0xedb8_8320;

/// Pieces this close are hashed with the zeros between them. A hash of its own takes each as long.
const LONGEST_PADDED_STRIDE: u64 = 512;
/// So many pieces are padded at a time, which stay in the first cache.
const PADDED_PIECES: usize = 64;

fn after_bytes(remainder: u32, bytes: &[u8]) -> u32 {
    let mut hasher = Hasher::new_with_initial(!remainder);
    hasher.update(bytes);
    !hasher.finalize()
}

fn after_zeros(remainder: u32, count: u64) -> u32 {
    let mut hasher = Hasher::new_with_initial(remainder);
    hasher.combine(&Hasher::new_with_initial_len(0, count));
    hasher.finalize()
}

/// The checksum of a dataset of `len` bytes, from the XOR of all its `shares`.
pub(super) fn of_shares(shares: u32, len: u64) -> u32 {
    !(shares ^ after_zeros(!0, len))
}

/// Passes over a fixed number of zeros, with one look-up for each byte of the remainder.
struct Gap([[u32; 256]; 4]);

impl Gap {
    fn new(len: u64) -> Self {
        let (mut tables, mut power) = ([[0; 256]; 4], after_zeros(1 << 31, len));
        for table in tables.iter_mut().rev() {
            for bit in (0..8).rev() {
                table[1 << bit] = power;
                power = (power >> 1) ^ ((power & 1) * POLYNOMIAL);
            }
            for byte in 1..256_usize {
                table[byte] = table[byte & (byte - 1)] ^ table[byte & byte.wrapping_neg()];
            }
        }
        Self(tables)
    }

    fn pass(&self, remainder: u32) -> u32 {
        let bytes = remainder.to_le_bytes().into_iter().zip(&self.0);
        bytes.fold(0, |sum, (byte, table)| sum ^ table[usize::from(byte)])
    }
}

/// One step of an axis of a pattern.
struct Step {
    index: u64,
    count: u64,
    gap: Gap,
}

/// Takes the share of one block, from its bytes in order.
pub(super) struct Share {
    remainder: u32,
    piece_len: u64,
    left_in_piece: u64,
    steps: Vec<Step>,
    zeros_behind: u64,
    /// Room for pieces at the stride of the first axis, if that is short. The gaps stay zero.
    padded: Vec<u8>,
}

impl Share {
    /// `pattern` says where the block lies in a dataset of `len` bytes.
    pub fn new(pattern: &Pattern, len: u64) -> Self {
        let mut span = pattern.len;
        let steps = pattern.axes.iter().map(|axis| {
            let gap = Gap::new(axis.stride - span);
            span += axis.stride * (axis.count - 1);
            Step { index: 0, count: axis.count, gap }
        });
        let (steps, zeros_behind) = (steps.collect(), len - pattern.end());
        let stride = pattern.axes.first().map(|axis| axis.stride);
        let stride = stride.filter(|&stride| stride <= LONGEST_PADDED_STRIDE).unwrap_or(0);
        Self {
            padded: vec![0; stride as usize * PADDED_PIECES],
            remainder: 0,
            piece_len: pattern.len,
            left_in_piece: pattern.len,
            steps,
            zeros_behind,
        }
    }

    pub fn add(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            if self.left_in_piece == 0 {
                self.start_next_piece();
            }
            let is_at_start = self.left_in_piece == self.piece_len;
            if is_at_start && !self.padded.is_empty() && bytes.len() as u64 >= self.piece_len {
                bytes = self.add_padded(bytes);
                continue;
            }
            let (part, rest) = bytes.split_at(self.left_in_piece.min(bytes.len() as u64) as usize);
            self.remainder = after_bytes(self.remainder, part);
            self.left_in_piece -= part.len() as u64;
            bytes = rest;
        }
    }

    /// Adds one or more whole pieces along the first axis, and returns the other bytes.
    fn add_padded<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        let (len, stride) = (self.piece_len as usize, self.padded.len() / PADDED_PIECES);
        let step = &mut self.steps[0];
        let count = (step.count - step.index).min(PADDED_PIECES as u64) as usize;
        let count = count.min(bytes.len() / len);
        let (pieces, rest) = bytes.split_at(count * len);
        for (place, piece) in self.padded.chunks_exact_mut(stride).zip(pieces.chunks_exact(len)) {
            place[..len].copy_from_slice(piece);
        }
        self.remainder = after_bytes(self.remainder, &self.padded[..(count - 1) * stride + len]);
        (step.index, self.left_in_piece) = (step.index + count as u64 - 1, 0);
        rest
    }

    fn start_next_piece(&mut self) {
        self.left_in_piece = self.piece_len;
        for step in &mut self.steps {
            step.index += 1;
            if step.index < step.count {
                self.remainder = step.gap.pass(self.remainder);
                return;
            }
            step.index = 0;
        }
    }

    pub fn finish(self) -> u32 {
        after_zeros(self.remainder, self.zeros_behind)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Block, Extent};

    #[test]
    fn the_shares_of_any_tiling_give_the_crc_of_the_whole() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..60 {
            let (shape, size) = ([7, 150, 30].map(|most| rng.usize(1..most)), rng.usize(1..40));
            let mut whole = vec![0; shape.iter().product::<usize>() * size];
            rng.fill(&mut whole);
            let (cuts, mut shares) = (shape.map(|len| rng.usize(..=len)), 0);
            for corner in 0..8 {
                let ranges = [0, 1, 2].map(|axis| match corner >> axis & 1 {
                    0 => 0..cuts[axis],
                    _ => cuts[axis]..shape[axis],
                });
                let extent = Extent::block(0, size as u64, &Block::new(&shape, &ranges));
                let Some(pattern) = extent.pattern().unwrap() else { continue };
                let runs = pattern.runs(0..pattern.bytes());
                let own = Vec::from_iter(runs.flatten().map(|offset| whole[offset as usize]));
                let mut share = Share::new(&pattern, whole.len() as u64);
                own.chunks(rng.usize(1..[200, 50_000][corner % 2]))
                    .for_each(|part| share.add(part));
                shares ^= share.finish();
            }
            assert_eq!(of_shares(shares, whole.len() as u64), crc32fast::hash(&whole));
        }
    }
}
