//! Takes a dataset's checksum from the blocks that the ranks have read, if those cover it.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;

use hpc_collectives::internal::allgather_shared;
use hpc_collectives::{BitXor, Collectives, Error, Sum};
use hpc_comm::Comm;

use super::boxes::{self, Ranges};
use crate::hdf5::checksum::{self, Share};

/// Collective. `bytes` are this rank's `block` of a dataset of numbers of `size` bytes in this
/// `shape`. `None` if some element is in no rank's block.
pub(super) fn checksum(
    comm: &Comm,
    (shape, size): (&[usize], usize),
    (bytes, block): (&[u8], &[Range<usize>]),
) -> Result<Option<u32>, Error> {
    let whole = boxes::whole(shape);
    let Some(own) = own_boxes(comm, &whole, block)? else { return Ok(None) };
    let len = (boxes::volume(&whole) * size) as u64;
    let share = |ranges: &Ranges| {
        let mut share = Share::new(&boxes::pattern(&whole, ranges, size), len);
        boxes::runs(&boxes::pattern(block, ranges, size)).for_each(|run| share.add(&bytes[run]));
        share.finish()
    };
    let own = own.iter().map(share).fold(0, |all, share| all ^ share);
    Ok(Some(checksum::of_shares(comm.allreduce_one(own, BitXor)?, len)))
}

/// The parts of `block` that no lower rank holds, if all blocks together cover `whole`.
fn own_boxes(
    comm: &Comm,
    whole: &[Range<usize>],
    block: &[Range<usize>],
) -> Result<Option<Vec<Ranges>>, Error> {
    let mut own = Vec::from_iter(boxes::common(block, whole));
    let (mut sums, wanted) = (measure(block), measure(whole));
    comm.allreduce(&mut sums, Sum)?;
    if sums == wanted || sums[0] < wanted[0] {
        return Ok((sums == wanted).then_some(own));
    }
    // Blocks overlap, as with ghost cells. Only then does a rank need the blocks of others.
    let own_block = boxes::flatten(block);
    let all = allgather_shared(comm, &own_block)?;
    for lower in all.chunks_exact(own_block.len().max(1)).take(comm.rank()) {
        let lower = boxes::from_flat(lower);
        own = own.into_iter().flat_map(|ranges| boxes::subtract(ranges, &lower)).collect();
    }
    let volume: usize = own.iter().map(|ranges| boxes::volume(ranges)).sum();
    Ok((comm.allreduce_one(volume as u64, Sum)? == wanted[0]).then_some(own))
}

/// A box's volume, and its volume if each index had a random width. The second adds up to that of
/// the whole only if the boxes tile it.
fn measure(ranges: &[Range<usize>]) -> [u64; 2] {
    let place = |axis, index| BuildHasherDefault::<DefaultHasher>::new().hash_one((axis, index));
    let widths = ranges.iter().enumerate();
    let widths = widths.map(|(axis, it)| place(axis, it.end).wrapping_sub(place(axis, it.start)));
    [boxes::volume(ranges) as u64, widths.fold(1, u64::wrapping_mul)]
}
