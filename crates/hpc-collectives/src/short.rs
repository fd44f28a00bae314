//! Short calls whose lengths the receivers know, in a single shm group.
//!
//! Each rank publishes its bytes with its header, and the others copy what is theirs straight out of
//! shared memory. That is one exchange, and no buffer in between.

use hpc_comm::Comm;
use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::collective::{ShmAllgather, Signature, collective};

use crate::bytes::{HEADER_ROOM, is_one_shm_group, read_at};

use crate::error::Result;

/// Whether a call may be short, in which no rank publishes more than `len` bytes.
#[inline]
pub(crate) fn fits(comm: &Comm, len: usize) -> bool {
    len <= HEADER_ROOM && is_one_shm_group(comm)
}

/// Publishes `bytes`, and has `read` look at what all ranks have published.
#[inline]
pub(crate) fn publish<R>(
    comm: &Comm,
    call: &Signature,
    bytes: &[u8],
    read: impl FnOnce(&ShmAllgather) -> R,
) -> Result<R> {
    collective(comm, call.name(), async |ctx| Ok(read(ctx.agree_publishing(call, bytes).await?)))
}

/// Fills `into` with one part from each rank: the bytes from `offset` of what that has published.
#[inline]
pub(crate) fn collect(shm: &ShmAllgather, own: &[u8], offset: usize, into: &mut [u8]) {
    let len = own.len();
    for (rank, place) in into.chunks_exact_mut(len.max(1)).enumerate() {
        place.copy_from_slice(if rank == shm.index() {
            own
        } else {
            shm.parts().slice(rank, offset..offset + len)
        });
    }
}

/// Sends the `parts` and fills the `places`. Both are ascending by rank. Returns `false` on all ranks,
/// with nothing written, if one has too much to send or their `unexpected` do not add up to zero.
///
/// A rank publishes its `unexpected`, the offset of its part for each rank, and the parts. For two
/// ranks and one number, that arrives in the cache line of the flag.
#[inline]
pub(crate) fn try_exchange(
    comm: &Comm,
    call: &Signature,
    parts: &[(usize, &[u8])],
    places: &mut [(usize, &mut [u8])],
    unexpected: u64,
) -> Result<bool> {
    let (rank, table) = (comm.rank(), size_of::<u64>() + comm.size() * size_of::<u16>());
    let for_others = || parts.iter().filter(|&&(dest, _)| dest != rank);
    let len = for_others().fold(table, |len, (_, part)| len.saturating_add(part.len()));
    let (mut on_stack, mut pooled) = ([0; 64], Buffer::new());
    let written = match len {
        ..=64 => &mut on_stack[..len],
        65..=HEADER_ROOM => {
            pooled.resize(len);
            &mut pooled[..]
        }
        _ => &mut [],
    };
    if !written.is_empty() {
        written[..size_of::<u64>()].copy_from_slice(&unexpected.to_ne_bytes());
        for_others().fold(table, |start, (dest, part)| {
            written[size_of::<u64>() + 2 * dest..][..2]
                .copy_from_slice(&(start as u16).to_ne_bytes());
            written[start..][..part.len()].copy_from_slice(part);
            start + part.len()
        });
    }
    publish(comm, call, written, |shm| {
        let parts_of_all = shm.parts();
        let of = |source, start: usize, len: usize| match source == rank {
            true => &written[start..][..len],
            false => parts_of_all.slice(source, start..start + len),
        };
        let add = |sum: u64, source| {
            let has_written = parts_of_all.len_of(source) > 0;
            has_written.then(|| sum.wrapping_add(read_at(of(source, 0, size_of::<u64>()), 0)))
        };
        if (0..comm.size()).try_fold(0, add) != Some(0) {
            return false;
        }
        for (source, place) in places {
            place.copy_from_slice(match *source == rank {
                true => parts[parts.partition_point(|&(dest, _)| dest < rank)].1,
                false => {
                    let start: u16 = read_at(of(*source, size_of::<u64>() + 2 * rank, 2), 0);
                    of(*source, start.into(), place.len())
                }
            });
        }
        true
    })
}
