//! Personalized exchanges: all-to-all, gather and scatter.
//!
//! A *part* is the bytes that one rank has for one other. First every rank gets a `PartHeader` for
//! each part that is addressed to it. Short parts come inline with their headers. Long ones then move
//! straight into the result. A pair of ranks with nothing to exchange costs nothing.

mod announce;
mod bruck;
mod bundles;
mod forwarding;
mod long;
pub(crate) mod part_header;

use std::collections::BTreeMap;

use bytemuck::Pod;
use hpc_comm::internal::collective::{CollectiveCtx, Signature, checksum, collective};
use hpc_comm::{Comm, ErrorKind};
use smallvec::SmallVec;

use self::announce::{Announced, announce};
use self::part_header::PartHeader;
pub(crate) use self::part_header::PartList;
use crate::bytes::{Store, agree_on_memory, bytes, is_one_shm_group};
use crate::error::{Result, rooted};
use crate::parts::{Outgoing, check_part_count};
use crate::short;

/// `(rank, length in bytes)` for each part that is not empty, ascending.
pub(crate) type Senders = SmallVec<[(usize, usize); 8]>;

/// `(rank, where its part goes)` for each part that is not empty, ascending.
pub(crate) type Places<'a> = SmallVec<[(usize, &'a mut [u8]); 4]>;

/// Sends the `parts`, and lays what arrives end to end in rank order.
pub(crate) fn exchange(
    comm: &Comm,
    call: &Signature,
    parts: &[(usize, &[u8])],
    into: &mut dyn Store,
) -> Result<Senders> {
    collective(comm, call.name(), async |ctx| exchange_in(ctx, call, parts, into).await)
}

/// An [`exchange`] that is a step of another call, or all of one.
#[inline]
pub(crate) async fn exchange_in(
    ctx: &mut CollectiveCtx<'_>,
    call: &Signature,
    parts: &[(usize, &[u8])],
    into: &mut dyn Store,
) -> Result<Senders> {
    let announced = announce(ctx, call, parts, 0).await?;
    let headers = sorted_headers(ctx.comm().rank(), &announced, parts);
    let total = headers.iter().fold(0_usize, |total, header| total.saturating_add(header.len));
    agree_on_memory(ctx, announced.job.all, || into.reserve(total)).await?;
    fill(ctx, &announced, &headers, part_header::end_to_end(&headers, into.resize(total))).await?;
    Ok(headers.iter().map(|header| (header.source, header.len)).collect())
}

/// Sends the `parts`, and fills the `places`, whose elements have `element_len` bytes. If any rank
/// would get other lengths than those, all fail and nothing is written.
pub(crate) fn exchange_to_places(
    comm: &Comm,
    call: &Signature,
    parts: &[(usize, &[u8])],
    (places, element_len): (&mut [(usize, &mut [u8])], usize),
) -> Result<()> {
    let rank = comm.rank();
    let checksum = |part: [usize; 3]| checksum(&part);
    let sent = parts.iter().map(|(dest, bytes)| checksum([rank, *dest, bytes.len()]));
    let expected = places.iter().map(|(source, place)| checksum([*source, rank, place.len()]));
    let unexpected = sent.chain(expected.map(u64::wrapping_neg)).fold(0, u64::wrapping_add);
    if is_one_shm_group(comm) && short::try_exchange(comm, call, parts, places, unexpected)? {
        return Ok(());
    }
    collective(comm, call.name(), async |ctx| {
        let announced = announce(ctx, call, parts, unexpected).await?;
        let headers = sorted_headers(rank, &announced, parts);
        if announced.job.unexpected != 0 {
            let problem = wrong_count(&headers, places, element_len);
            Box::pin(ctx.agree(&call.clone().failing_as(ErrorKind::Disagreement, problem))).await?;
        }
        fill(ctx, &announced, &headers, places.iter_mut().map(|(_, place)| &mut **place)).await
    })
}

#[cold]
fn wrong_count(
    headers: &[PartHeader<'_>],
    places: &[(usize, &mut [u8])],
    element_len: usize,
) -> Option<String> {
    let mut counts = BTreeMap::<usize, (usize, usize)>::new();
    headers
        .iter()
        .for_each(|part| counts.entry(part.source).or_default().0 = part.len / element_len);
    places
        .iter()
        .for_each(|(rank, place)| counts.entry(*rank).or_default().1 = place.len() / element_len);
    let (source, (sent, expected)) =
        counts.into_iter().find(|(_, (sent, expected))| sent != expected)?;
    Some(format!("it expects {expected} elements from rank {source}, which sends {sent}"))
}

/// The headers of the parts for `rank`, its own included, by their sources.
#[inline]
fn sorted_headers<'a>(
    rank: usize,
    announced: &'a Announced<'_>,
    parts: &[(usize, &'a [u8])],
) -> SmallVec<[PartHeader<'a>; 8]> {
    let own = parts.binary_search_by_key(&rank, |&(dest, _)| dest).ok();
    let own = own.map(|index| PartHeader::new(rank, rank, parts[index].1, true));
    let theirs = part_header::read(&announced.headers).filter(|header| header.dest == rank);
    let mut headers: SmallVec<_> = theirs.chain(own).collect();
    headers.sort_unstable_by_key(|header: &PartHeader<'_>| header.source);
    headers
}

#[inline]
async fn fill<'a>(
    ctx: &mut CollectiveCtx<'_>,
    announced: &Announced<'_>,
    headers: &[PartHeader<'_>],
    places: impl Iterator<Item = &'a mut [u8]>,
) -> Result<()> {
    let mut missing = Places::new();
    part_header::unpack(headers, places, |source, place| missing.push((source, place)));
    if announced.job.long > 0 {
        Box::pin(long::deliver(ctx, &announced.long, &mut missing)).await?;
    }
    Ok(())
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
