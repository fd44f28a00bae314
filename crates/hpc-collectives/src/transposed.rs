//! Reductions and scans in rank order, on any layout of the ranks.
//!
//! If the ranks of a shm group are not consecutive, it cannot combine its own operands first. So the
//! array is cut into pieces, and an exchange brings all operands of a piece to the rank that *owns* it.
//! That goes through shared memory inside a shm group, and each byte leaves its rank once.

use std::ops::Range;

use hpc_comm::Comm;
use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::collective::{CollectiveCtx, Signature};

use crate::allgather::allgather_in;
use crate::bytes::header_room;
use crate::error::Result;
use crate::exchange::{PartList, exchange_in};
use crate::reduce::vector::{Origin, Reducer};
use crate::shm_group::window;

/// Shorter pieces would mostly consist of their headers.
const SHORTEST_PIECE: usize = 256;
/// An owner takes a piece from every rank. With more ranks than this, that pays only for long arrays.
const MOST_RANKS_FOR_ANY_LENGTH: usize = 256;

fn step() -> Signature {
    Signature::new("a step of a reduction")
}

/// Whether this way suits an array of `len` bytes.
pub(crate) fn suits(ctx: &CollectiveCtx<'_>, len: usize) -> bool {
    let ranks = ctx.comm().size();
    ctx.is_blocking() && (ranks <= MOST_RANKS_FOR_ANY_LENGTH || len >= ranks * SHORTEST_PIECE)
}

/// Whether the operands of all ranks but one fit a header exchange, and are few enough for each rank to hold.
#[inline]
pub(crate) fn rides_in_header(comm: &Comm, len: usize) -> bool {
    comm.size() <= MOST_RANKS_FOR_ANY_LENGTH
        && len.saturating_mul(comm.size() - 1) <= header_room(comm)
}

/// A header exchange that returns the result of the operands of the ranks before `end`, if there are
/// any. A rank whose operand nobody needs may pass an empty one.
pub(crate) async fn fold_in_header(
    ctx: &mut CollectiveCtx<'_>,
    call: &Signature,
    own: &[u8],
    (end, reducer): (usize, Reducer<'_>),
) -> Result<Option<Buffer>> {
    let mut operands = vec![Buffer::new(); end];
    let keep = |rank, bytes: &[u8]| {
        operands.get_mut(rank).into_iter().for_each(|to: &mut Buffer| to.assign(bytes))
    };
    ctx.allgather(call, own, keep).await?;
    Ok(operands.into_iter().reduce(|mut total, later| {
        (reducer.merge)(&mut total, &later, Origin::Later);
        total
    }))
}

/// The bytes that `rank` owns, of `len`.
fn piece(comm: &Comm, rank: usize, len: usize, reducer: Reducer<'_>) -> Range<usize> {
    let piece = len.div_ceil(comm.size()).max(SHORTEST_PIECE).next_multiple_of(reducer.unit_len);
    window(&(0..len), rank, piece)
}

fn not_empty<'a>(parts: impl Iterator<Item = &'a [u8]>) -> PartList<'a> {
    parts.enumerate().filter(|(_, part)| !part.is_empty()).collect()
}

/// Returns the bytes that this rank owns, and all ranks' operands for them, end to end.
async fn operands(
    ctx: &mut CollectiveCtx<'_>,
    data: &[u8],
    reducer: Reducer<'_>,
) -> Result<(Range<usize>, Buffer)> {
    let comm = ctx.comm();
    let piece = |rank| piece(comm, rank, data.len(), reducer);
    let parts = not_empty((0..comm.size()).map(|rank| &data[piece(rank)]));
    let mut operands = Buffer::with_len(piece(comm.rank()).len() * comm.size());
    exchange_in(ctx, &step(), &parts, &mut &mut operands[..]).await?;
    Ok((piece(comm.rank()), operands))
}

/// Returns the bytes that this rank owns, and their results.
async fn results(
    ctx: &mut CollectiveCtx<'_>,
    data: &[u8],
    reducer: Reducer<'_>,
) -> Result<(Range<usize>, Buffer)> {
    let (own, all) = operands(ctx, data, reducer).await?;
    let results = reducer.fold(ctx.comm().size(), |rank| &all[rank * own.len()..][..own.len()]);
    Ok((own, results))
}

pub(crate) async fn allreduce(
    ctx: &mut CollectiveCtx<'_>,
    mut data: &mut [u8],
    reducer: Reducer<'_>,
) -> Result<()> {
    let (_, results) = results(ctx, data, reducer).await?;
    allgather_in(ctx, &step(), &results, &mut data).await.map(drop)
}

/// Returns the results for the bytes that this rank has `wanted`.
pub(crate) async fn reduce_scatter(
    ctx: &mut CollectiveCtx<'_>,
    data: &[u8],
    reducer: Reducer<'_>,
    wanted: &dyn Fn(usize) -> Range<usize>,
) -> Result<Buffer> {
    let ((own, results), comm) = (results(ctx, data, reducer).await?, ctx.comm());
    let parts = not_empty((0..comm.size()).map(|rank| &results[overlap_in(&own, &wanted(rank))]));
    let mut into = Buffer::with_len(wanted(comm.rank()).len());
    exchange_in(ctx, &step(), &parts, &mut &mut into[..]).await?;
    Ok(into)
}

/// Returns the result of all earlier ranks, unless this is the first.
pub(crate) async fn earlier_ranks(
    ctx: &mut CollectiveCtx<'_>,
    data: &[u8],
    reducer: Reducer<'_>,
) -> Result<Option<Buffer>> {
    let ((own, mut all), comm) = (operands(ctx, data, reducer).await?, ctx.comm());
    for rank in 1..comm.size() - 1 {
        let (before, rest) = all.split_at_mut(rank * own.len());
        (reducer.merge)(
            &mut rest[..own.len()],
            &before[before.len() - own.len()..],
            Origin::Earlier,
        );
    }
    let prefixes = (0..comm.size() - 1).map(|rank| &all[rank * own.len()..][..own.len()]);
    let parts = not_empty(std::iter::once(&[][..]).chain(prefixes));
    let mut earlier = Buffer::with_len(data.len());
    exchange_in(ctx, &step(), &parts, &mut &mut earlier[..]).await?;
    Ok((comm.rank() > 0).then_some(earlier))
}

/// What `other` has of `range`, counted from the start of `range`.
pub(crate) fn overlap_in(range: &Range<usize>, other: &Range<usize>) -> Range<usize> {
    let [start, end] =
        [other.start, other.end].map(|at| at.clamp(range.start, range.end) - range.start);
    start..end
}
