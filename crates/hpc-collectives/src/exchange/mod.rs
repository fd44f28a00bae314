//! Personalized exchanges: all-to-all, gather and scatter.
//!
//! A *part* is the bytes that one rank has for one other. First every rank gets a `PartHeader` for
//! each part that is addressed to it. Short parts come inline with their headers. Long ones then move
//! straight into the result. A pair of ranks with nothing to exchange costs nothing.

mod announce;
mod bruck;
mod long;
pub(crate) mod part_header;

use bytemuck::Pod;
use hpc_comm::Comm;
use hpc_comm::internal::collective::{Signature, collective};
use smallvec::SmallVec;

use self::part_header::PartHeader;
pub(crate) use self::part_header::PartList;
use crate::bytes::{Store, agree_on_memory, bytes};
use crate::error::{Result, rooted};
use crate::parts::{Outgoing, check_part_count};

/// `(rank, length in bytes)` for each part that is not empty, ascending.
pub(crate) type Senders = SmallVec<[(usize, usize); 8]>;

/// Sends the `parts`, and lays what arrives end to end in rank order.
pub(crate) fn exchange(
    comm: &Comm,
    call: &Signature,
    parts: &[(usize, &[u8])],
    into: &mut dyn Store,
) -> Result<Senders> {
    collective(comm, call.name(), async |ctx| {
        let (rank, announced) = (comm.rank(), announce::announce(ctx, call, parts).await?);
        let own = parts.binary_search_by_key(&rank, |&(dest, _)| dest).ok();
        let own = own.map(|index| PartHeader::new(rank, rank, parts[index].1, true));
        let mut headers: SmallVec<[_; 8]> =
            part_header::read(&announced.headers).chain(own).collect();
        headers.sort_unstable_by_key(|header| header.source);
        let total = headers.iter().fold(0_usize, |total, header| total.saturating_add(header.len));
        agree_on_memory(ctx, announced.job.all, || into.reserve(total)).await?;
        let mut missing = SmallVec::<[_; 8]>::new();
        part_header::unpack(&headers, into.resize(total), |source, place| {
            missing.push((source, place))
        });
        if announced.job.long > 0 {
            Box::pin(long::deliver(ctx, &announced.long, &mut missing)).await?;
        }
        Ok(headers.iter().map(|header| (header.source, header.len)).collect())
    })
}

/// Exchanges the `parts`, or fails the call on every rank if one could not make its own.
#[inline]
pub(crate) fn try_exchange(
    comm: &Comm,
    call: Signature,
    parts: Result<PartList<'_>, String>,
    into: &mut dyn Store,
) -> Result<Senders> {
    exchange(comm, &call.failing(parts.as_ref().err()), parts.as_deref().unwrap_or_default(), into)
}

/// Returns `None`, and leaves `into` alone, except on the root.
pub(crate) fn gather(
    comm: &Comm,
    call: Signature,
    own: &[u8],
    root: usize,
    into: &mut dyn Store,
) -> Result<Option<Senders>> {
    let part = (root < comm.size() && !own.is_empty()).then_some((root, own));
    let (is_root, mut nothing) = (comm.rank() == root, Vec::<u8>::new());
    let into = if is_root { into } else { &mut nothing };
    let senders = exchange(comm, &rooted(comm, call, root), part.as_slice(), into)?;
    Ok(is_root.then_some(senders))
}

/// The parts of `outgoing` that are not empty.
#[inline]
pub(crate) fn uneven_parts<'a, T: Pod>(
    outgoing: &'a impl Outgoing<T>,
    ranks: usize,
) -> Result<PartList<'a>, String> {
    let (all, mut parts) = (outgoing.parts()?, PartList::new());
    check_part_count(all.len(), ranks)?;
    for (rank, part) in all.enumerate() {
        if !part.is_empty() {
            parts.push((rank, bytes(part)));
        }
    }
    Ok(parts)
}

/// Cuts `data` into one part of equal length for each rank.
pub(crate) fn equal_parts<T: Pod>(data: &[T], ranks: usize) -> Result<PartList<'_>, String> {
    if !data.len().is_multiple_of(ranks) {
        return Err(format!("{} elements do not divide evenly among {ranks} ranks", data.len()));
    }
    Ok(data.chunks((data.len() / ranks).max(1)).map(bytes).enumerate().collect())
}
