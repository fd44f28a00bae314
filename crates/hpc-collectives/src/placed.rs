//! Calls that fill the caller's slice at the caller's displacements.

use std::ops::Range;

use bytemuck::Pod;
use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::collective::{Signature, checksum, collective};
use hpc_comm::{Comm, ErrorKind};
use smallvec::SmallVec;

use crate::allgather::allgather;
use crate::bytes::{bytes, bytes_mut, is_one_shm_group, no_memory};
use crate::error::{Result, typed};
use crate::exchange::{PartList, Places, exchange_to_places};
use crate::parts::{check_part_count, ranges};
use crate::{shm_group, short};

/// `(rank, bytes)` for each part that is not empty, in the order in which they lie.
type Layout = SmallVec<[(usize, Range<usize>); 4]>;

#[inline]
fn layout<T>(
    into: &[T],
    counts: &[usize],
    displacements: &[usize],
    ranks: usize,
) -> Result<Layout, String> {
    check_part_count(counts.len(), ranks)?;
    let in_bytes = |range: Range<usize>| range.start * size_of::<T>()..range.end * size_of::<T>();
    let parts = ranges(counts, displacements, into.len())?.map(in_bytes).enumerate();
    let mut layout: Layout = parts.filter(|(_, range)| !range.is_empty()).collect();
    layout.sort_unstable_by_key(|(rank, range)| (range.start, *rank));
    match layout.windows(2).find(|pair| pair[0].1.end > pair[1].1.start) {
        Some(pair) => Err(format!("the places for ranks {} and {} overlap", pair[0].0, pair[1].0)),
        None => Ok(layout),
    }
}

#[inline]
fn cut(layout: Layout, mut rest: &mut [u8]) -> Places<'_> {
    let mut end = 0;
    let take = |(rank, range): (usize, Range<usize>)| {
        let taken = rest.split_off_mut(..range.end - end).expect("the places are in bounds");
        let gap = range.start - std::mem::replace(&mut end, range.end);
        (rank, &mut taken[gap..])
    };
    let mut places: Places<'_> = layout.into_iter().map(take).collect();
    places.sort_unstable_by_key(|(rank, _)| *rank);
    places
}

/// The place in `into` for each rank's part.
#[inline]
pub(crate) fn places<'a, T: Pod>(
    comm: &Comm,
    into: &'a mut [T],
    counts: &[usize],
    displacements: &[usize],
) -> Result<Places<'a>, String> {
    Ok(cut(layout(into, counts, displacements, comm.size())?, bytes_mut(into)))
}

/// Sends the `parts` and fills the `places`, or fails on every rank if one could not make its own.
#[inline]
pub(crate) fn exchange<T>(
    comm: &Comm,
    call: Signature,
    parts: Result<PartList<'_>, String>,
    mut places: Result<Places<'_>, String>,
) -> Result<()> {
    let call = call.failing(parts.as_ref().err()).failing(places.as_ref().err());
    let places = (places.as_deref_mut().unwrap_or_default(), size_of::<T>());
    exchange_to_places(comm, &call, parts.as_deref().unwrap_or_default(), places)
}

pub(crate) fn allgatherv<T: Pod>(
    comm: &Comm,
    data: &[T],
    into: &mut [T],
    counts: &[usize],
    displacements: &[usize],
) -> Result<()> {
    let layout = layout(into, counts, displacements, comm.size()).and_then(|layout| {
        match counts[comm.rank()] {
            count if count == data.len() => Ok(layout),
            count => Err(format!("its own count is {count}, but it sends {} elements", data.len())),
        }
    });
    let call = typed::<T>("allgatherv_at")
        .same("checksum of the counts", checksum(counts))
        .failing(layout.as_ref().err());
    let (layout, own, into) = (layout.unwrap_or_default(), bytes(data), bytes_mut(into));
    let total: usize = layout.iter().map(|(_, range)| range.len()).sum();
    if short::fits(comm, total) {
        return short::publish(comm, &call, own, |shm| {
            for (rank, range) in layout {
                into[range].copy_from_slice(if rank == shm.index() { own } else { shm.part(rank) });
            }
        });
    }
    if is_one_shm_group(comm) {
        let mut places = vec![0..0; comm.size()];
        layout.into_iter().for_each(|(rank, range)| places[rank] = range);
        return collective(comm, call.name(), async |ctx| {
            ctx.agree(&call).await?;
            let shm = ctx.shm_allgather().await.expect("the ranks share memory");
            shm_group::gather(shm, own, &places, Some(into)).await;
            Ok(())
        });
    }
    if layout.windows(2).all(|pair| pair[0].0 < pair[1].0 && pair[0].1.end == pair[1].1.start) {
        let start = layout.first().map_or(0, |(_, range)| range.start);
        return allgather(comm, &call, own, &mut &mut into[start..]).map(drop);
    }
    // Between nodes, the parts of one node travel as one run.
    let staged = Buffer::try_with_len(total);
    let call = call.failing_as(ErrorKind::OutOfMemory, staged.is_none().then(|| no_memory(total)));
    let mut staged = staged.unwrap_or_default();
    allgather(comm, &call, own, &mut &mut staged[..])?;
    let mut rest = &staged[..];
    for (_, place) in cut(layout, into) {
        place.copy_from_slice(rest.split_off(..place.len()).expect("the parts make up the total"));
    }
    Ok(())
}
