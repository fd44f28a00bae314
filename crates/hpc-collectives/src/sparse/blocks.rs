//! An array in blocks, each of which travels as a list, as it is, or not at all.
//!
//! A block is scanned just before it is needed. From then on its masks follow what is added, so they
//! hold the union of the operands, and a result overwrites every element that a rank had set.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::kernels::vectorized;

use super::masks::{self, RUN, SPILL};
use crate::bytes::{bytes, bytes_mut, read_all};
use crate::number::Scalar;
use crate::reduce::vector::{Origin, Vector, zip};

const SHORTEST_BLOCK: usize = 512;
const LONGEST_BLOCK: usize = 8 << 10;
/// A block is dense once more than one element in this many is set.
const SPARSITY: usize = 4;
/// The most bytes that are scanned ahead. A long scan is faster, but its data must still be in the
/// cache when it is encoded.
const STRETCH: usize = 256 << 10;
const MOST_LISTED: usize = LONGEST_BLOCK / SPARSITY;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fill {
    Unknown,
    Sparse,
    Dense,
}

/// Starts a block on the wire. The values follow, and then their `u16` indices unless it is dense.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Head {
    block: u32,
    /// Zero if the block is dense.
    listed: u32,
}

pub(super) struct Blocks<'a, S> {
    data: &'a mut [S],
    block_len: usize,
    masks: Buffer,
    fills: Vec<Fill>,
    /// Whether results are sent on, and so need masks too.
    forwards: bool,
}

struct Block<'a, S> {
    data: &'a mut [S],
    masks: &'a mut [u64],
    fill: &'a mut Fill,
}

impl<'a, S: Scalar> Blocks<'a, S> {
    pub fn new(data: &'a mut [S], forwards: bool) -> Self {
        // Enough blocks to share them evenly among the ranks.
        let block_bytes = (size_of_val(data) / 64).clamp(SHORTEST_BLOCK, LONGEST_BLOCK);
        let block_len = (block_bytes / size_of::<S>()).next_multiple_of(RUN);
        let masks = Buffer::with_len(data.len().div_ceil(RUN) * size_of::<u64>());
        let fills = vec![Fill::Unknown; data.len().div_ceil(block_len)];
        Self { data, block_len, masks, fills, forwards }
    }

    #[inline(always)]
    fn block(&mut self, index: usize) -> Block<'_, S> {
        let start = index * self.block_len;
        let end = self.data.len().min(start + self.block_len);
        let masks = &mut bytemuck::cast_slice_mut(&mut self.masks)[start / RUN..end.div_ceil(RUN)];
        Block { data: &mut self.data[start..end], masks, fill: &mut self.fills[index] }
    }

    /// Scans the block at `first`, and the next ones while they are sparse.
    #[inline(always)]
    fn survey(&mut self, first: usize) {
        let end = self.fills.len().min(first + STRETCH / (self.block_len * size_of::<S>()));
        for index in first..end {
            let Block { data, masks, fill } = self.block(index);
            if *fill != Fill::Unknown {
                break;
            }
            if !masks::scan(data, masks, data.len() / SPARSITY) {
                *fill = Fill::Dense;
                break;
            }
            *fill = Fill::Sparse;
        }
    }

    /// Sets each element that `encoded` holds to `update(ours, theirs)`, and its mask bit if
    /// `marks`.
    #[inline(always)]
    fn absorb(&mut self, mut encoded: &[u8], marks: bool, update: impl Fn(S, S) -> S) {
        while let Some(head) = encoded.split_off(..size_of::<Head>()) {
            let Head { block, listed } = bytemuck::pod_read_unaligned(head);
            let (index, listed) = (block as usize, listed as usize);
            if listed > 0 && self.fills[index] == Fill::Unknown {
                self.survey(index);
            }
            let block = self.block(index);
            let (values, indices);
            if listed == 0 {
                (values, encoded) = encoded.split_at(size_of_val(block.data));
                zip(bytes_mut(block.data), values, &update);
                *block.fill = Fill::Dense;
                continue;
            }
            (values, encoded) = encoded.split_at(listed * size_of::<S>());
            (indices, encoded) = encoded.split_at(listed * size_of::<u16>());
            for (index, value) in read_all::<u16>(indices).map(usize::from).zip(read_all(values)) {
                block.data[index] = update(block.data[index], value);
                if marks {
                    block.masks[index / RUN] |= 1 << (index % RUN);
                }
            }
        }
    }
}

impl<S: Scalar> Block<'_, S> {
    /// Returns the length written.
    #[inline(always)]
    fn encode(self, block: u32, indices: &mut [u16], into: &mut [u8]) -> usize {
        let count = if *self.fill == Fill::Dense { usize::MAX } else { masks::count(self.masks) };
        if count == 0 {
            return 0;
        }
        let (head, into) = into.split_at_mut(size_of::<Head>());
        if count > self.data.len() / SPARSITY {
            *self.fill = Fill::Dense;
            head.copy_from_slice(bytemuck::bytes_of(&Head { block, listed: 0 }));
            into[..size_of_val(self.data)].copy_from_slice(bytes(self.data));
            return head.len() + size_of_val(self.data);
        }
        head.copy_from_slice(bytemuck::bytes_of(&Head { block, listed: count as u32 }));
        masks::list(self.masks, count, indices);
        let indices = &indices[..count];
        let (values, into) = into.split_at_mut(count * size_of::<S>());
        for (value, &index) in values.chunks_exact_mut(size_of::<S>()).zip(indices) {
            value.copy_from_slice(bytemuck::bytes_of(&self.data[usize::from(index)]));
        }
        into[..size_of_val(indices)].copy_from_slice(bytes(indices));
        head.len() + values.len() + size_of_val(indices)
    }
}

impl<S: Scalar> Vector for Blocks<'_, S> {
    fn units(&self) -> usize {
        self.fills.len()
    }

    fn unit_len(&self) -> usize {
        size_of::<Head>() + self.block_len * size_of::<S>()
    }

    fn encode(&mut self, units: Range<usize>, into: &mut [u8]) -> usize {
        let mut indices = [0; MOST_LISTED + SPILL];
        vectorized(
            #[inline(always)]
            || {
                let mut len = 0;
                for index in units {
                    if self.fills[index] == Fill::Unknown {
                        self.survey(index);
                    }
                    len += self.block(index).encode(index as u32, &mut indices, &mut into[len..]);
                }
                len
            },
        )
    }

    fn merge(&mut self, _: Range<usize>, encoded: &[u8], _: Origin) {
        vectorized(
            #[inline(always)]
            || self.absorb(encoded, true, S::plus),
        );
    }

    fn assign(&mut self, _: Range<usize>, encoded: &[u8]) {
        vectorized(
            #[inline(always)]
            || self.absorb(encoded, self.forwards, |_, result| result),
        );
    }
}
