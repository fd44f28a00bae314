//! Reductions after which a rank has only some of the results, or none. A rank's operand stays as it is.

use std::ops::Range;

use hpc_comm::Comm;
use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::collective::{CollectiveCtx, ShmAllgather, Signature, collective};
use hpc_comm::internal::ranks::{has_tree, shm_groups};
use smallvec::SmallVec;

use super::halving;
use super::method::{Method, rides_in_header};
use super::vector::{Origin, Reducer};
use crate::bytes::{Store, header_room, is_one_shm_group};
use crate::error::Result;
use crate::exchange::exchange_in;
use crate::lanes::Lanes;
use crate::shm_group::{self, one_way_step, window};
use crate::team::{Team, segment_len};
use crate::transposed::{self, overlap_in};

/// Up to this many members, one of them merges all operands faster than all can share the work.
const MOST_FOR_ONE_MERGER: usize = 3;

/// A header exchange carries operands both ways, which pays only for short ones.
const LONGEST_IN_HEADER: usize = 4 << 10;

/// The bytes of each rank, or of each member of a shm group.
pub(super) type Blocks = SmallVec<[Range<usize>; 8]>;

/// A header exchange that returns the results for the `wanted` bytes.
async fn in_header(
    ctx: &mut CollectiveCtx<'_>,
    call: &Signature,
    (data, reducer): (&[u8], Reducer<'_>),
    wanted: Range<usize>,
) -> Result<Buffer> {
    let comm = ctx.comm();
    if is_one_shm_group(comm) && !has_tree(comm) {
        let shm = ctx.agree_publishing(call, data).await?;
        let operand = |rank| match rank == comm.rank() {
            true => &data[wanted.clone()],
            false => shm.parts().slice(rank, wanted.clone()),
        };
        return Ok(if wanted.is_empty() {
            Buffer::new()
        } else {
            reducer.fold(comm.size(), operand)
        });
    }
    let mut total = Buffer::copy_of(data);
    ctx.fold(call, &mut total, |ours, theirs| (reducer.merge)(ours, theirs, Origin::Later)).await?;
    total.copy_within(wanted.clone(), 0);
    total.resize(wanted.len());
    Ok(total)
}

/// Whether two ranks on two nodes should send `len` bytes to each other as parts of an exchange.
fn suits_parts(comm: &Comm, len: usize) -> bool {
    comm.size() == 2 && !is_one_shm_group(comm) && len < header_room(comm)
}

/// An exchange that takes each operand only to the rank that has `wanted` its results, which it
/// returns. That saves the message of a header exchange of its own.
async fn in_parts(
    ctx: &mut CollectiveCtx<'_>,
    call: &Signature,
    (data, reducer): (&[u8], Reducer<'_>),
    wanted: &dyn Fn(usize) -> Range<usize>,
) -> Result<Buffer> {
    let (rank, other) = (ctx.comm().rank(), 1 - ctx.comm().rank());
    let part = Some((other, &data[wanted(other)])).filter(|(_, part)| !part.is_empty());
    let mut results = Buffer::new();
    Box::pin(exchange_in(ctx, call, part.as_slice(), &mut results)).await?;
    let origin = if rank < other { Origin::Earlier } else { Origin::Later };
    (reducer.merge)(&mut results, &data[wanted(rank)], origin);
    Ok(results)
}

pub(super) fn reduce(
    comm: &Comm,
    call: &Signature,
    data: &mut [u8],
    reducer: Reducer<'_>,
    root: usize,
) -> Result<()> {
    collective(comm, call.name(), async |ctx| {
        let is_root = comm.rank() == root;
        if data.len() <= LONGEST_IN_HEADER && rides_in_header(comm, data.len(), reducer) {
            let wanted = 0..if is_root { data.len() } else { 0 };
            let results = in_header(ctx, call, (data, reducer), wanted).await?;
            data[..results.len()].copy_from_slice(&results);
            return Ok(());
        }
        if suits_parts(comm, data.len()) {
            let len = data.len();
            let wanted = |rank| 0..if rank == root { len } else { 0 };
            let results = in_parts(ctx, call, (data, reducer), &wanted).await?;
            data[..results.len()].copy_from_slice(&results);
            return Ok(());
        }
        ctx.agree(call).await?;
        for segment in data.chunks_mut(segment_len(comm).next_multiple_of(reducer.unit_len)) {
            Box::pin(reduce_segment(ctx, segment, reducer, root)).await?;
        }
        Ok(())
    })
}

async fn reduce_segment(
    ctx: &mut CollectiveCtx<'_>,
    data: &mut [u8],
    reducer: Reducer<'_>,
    root: usize,
) -> Result<()> {
    let (comm, len) = (ctx.comm(), data.len());
    let (mut team, mut copy, lanes) =
        (Team::around(comm, root), None, Lanes::for_long_data(comm, len));
    match Method::of(ctx, len, reducer) {
        Method::ByShmGroup if lanes != Lanes::ONE => {
            return Box::pin(reduce_by_lanes(ctx, (data, reducer), lanes, root)).await;
        }
        Method::Transposed => {
            let wanted = |rank| 0..if rank == root { len } else { 0 };
            let results = transposed::reduce_scatter(ctx, data, reducer, &wanted).await?;
            data[..results.len()].copy_from_slice(&results);
            return Ok(());
        }
        Method::Messages => team = Team::everyone(comm),
        Method::ByShmGroup => {
            if let Some(shm) = ctx.shm_allgather().await {
                let holder = shm_groups(comm).index_in_part(team.rank_of(team.index));
                match team.includes(comm) {
                    true if comm.rank() == root => reduce_into(shm, data, reducer).await,
                    true => reduce_into(shm, copy.insert(Buffer::copy_of(data)), reducer).await,
                    false => contribute(shm, data, holder, reducer).await,
                }
            }
        }
    }
    if team.count == 1 || !team.includes(comm) {
        return Ok(());
    }
    halving::reduce(ctx, team, copy.as_deref_mut().unwrap_or(data), reducer, team.index_of(root))
}

/// The results of each shm group for the lanes that this rank leads.
async fn own_lanes(
    ctx: &mut CollectiveCtx<'_>,
    (data, reducer): (&[u8], Reducer<'_>),
    lanes: Lanes,
) -> (Buffer, Vec<Range<usize>>) {
    let Some(shm) = ctx.shm_allgather().await else { return (Buffer::copy_of(data), Vec::new()) };
    let shares = lanes.shares(shm.members(), data.len() / reducer.unit_len);
    let blocks = Vec::from_iter(shares.into_iter().map(|units| reducer.bytes_of(units)));
    (own_results(shm, data, &blocks, reducer).await, blocks)
}

/// Each lane's team reduces to its member in the root's shm group, and the root gathers from those.
async fn reduce_by_lanes(
    ctx: &mut CollectiveCtx<'_>,
    (data, reducer): (&mut [u8], Reducer<'_>),
    lanes: Lanes,
    root: usize,
) -> Result<()> {
    let (comm, units) = (ctx.comm(), data.len() / reducer.unit_len);
    let (mut results, blocks) = own_lanes(ctx, (data, reducer), lanes).await;
    let (home, mut rest) = (shm_groups(comm).part_of(root), &mut results[..]);
    for lane in lanes.own(comm) {
        let len = reducer.bytes_of(lanes.share(lane..lane + 1, units)).len();
        let share = rest.split_off_mut(..len).expect("the lanes make up the results");
        halving::reduce(ctx, Team::of_lane(comm, lane, lanes), share, reducer, home)?;
    }
    if Team::leaders(comm).index == home {
        match ctx.shm_allgather().await {
            Some(shm) => {
                let into = (comm.rank() == root).then_some(data);
                shm_group::gather(shm, &results, &blocks, into).await;
            }
            None => data.copy_from_slice(&results),
        }
    }
    Ok(())
}

/// Gives this rank the results for its one of the `blocks`.
pub(super) fn reduce_scatter(
    comm: &Comm,
    call: &Signature,
    (data, reducer): (&[u8], Reducer<'_>),
    blocks: &[Range<usize>],
    into: &mut dyn Store,
) -> Result<()> {
    collective(comm, call.name(), async |ctx| {
        let own = blocks.get(comm.rank()).cloned().unwrap_or_default();
        let block = |rank| blocks.get(rank).cloned().unwrap_or_default();
        let longest = blocks.iter().map(Range::len).max().unwrap_or(0);
        if data.len() > LONGEST_IN_HEADER && suits_parts(comm, longest) {
            let results = in_parts(ctx, call, (data, reducer), &block).await?;
            into.resize(results.len()).copy_from_slice(&results);
            return Ok(());
        }
        if rides_in_header(comm, data.len(), reducer) {
            let results = in_header(ctx, call, (data, reducer), own).await?;
            into.resize(results.len()).copy_from_slice(&results);
            return Ok(());
        }
        ctx.agree(call).await?;
        let into = into.resize(own.len());
        if is_one_shm_group(comm) && Method::of(ctx, data.len(), reducer) == Method::ByShmGroup {
            let shm = ctx.shm_allgather().await.expect("the ranks share memory");
            scatter_in_group(shm, data, blocks, (Some(&data[own]), into), reducer).await;
            return Ok(());
        }
        let len = segment_len(comm).next_multiple_of(reducer.unit_len);
        for segment in
            (0..data.len().div_ceil(len)).map(|index| window(&(0..data.len()), index, len))
        {
            let wanted = |rank: usize| overlap_in(&segment, &blocks[rank]);
            let into = &mut into[overlap_in(&own, &segment)];
            Box::pin(scatter_segment(ctx, &data[segment.clone()], reducer, &wanted, into)).await?;
        }
        Ok(())
    })
}

async fn scatter_segment(
    ctx: &mut CollectiveCtx<'_>,
    data: &[u8],
    reducer: Reducer<'_>,
    wanted: &dyn Fn(usize) -> Range<usize>,
    into: &mut [u8],
) -> Result<()> {
    let comm = ctx.comm();
    let (method, mut lanes) = (Method::of(ctx, data.len(), reducer), Lanes::ONE);
    let mut copy = None;
    match method {
        Method::Transposed => {
            into.copy_from_slice(&transposed::reduce_scatter(ctx, data, reducer, wanted).await?);
            return Ok(());
        }
        Method::Messages => {}
        Method::ByShmGroup => {
            lanes = Lanes::for_long_data(comm, data.len());
            if lanes != Lanes::ONE {
                copy = Some(Box::pin(own_lanes(ctx, (data, reducer), lanes)).await.0);
            } else if let Some(shm) = ctx.shm_allgather().await {
                match shm.index() {
                    0 => reduce_into(shm, copy.insert(Buffer::copy_of(data)), reducer).await,
                    _ => contribute(shm, data, 0, reducer).await,
                }
            }
        }
    }
    let (units, mut operands) = (data.len() / reducer.unit_len, copy.as_deref().unwrap_or(data));
    let team_of = |lane| match method {
        Method::Messages => Team::everyone(comm),
        _ => Team::of_lane(comm, lane, lanes),
    };
    // The bytes whose results end up with the member at `index` of a lane's team.
    let share = |lane: usize, index| {
        let all = lanes.share(lane..lane + 1, units);
        let own = halving::share(index, team_of(lane).count, all.len());
        reducer.bytes_of(all.start + own.start..all.start + own.end)
    };
    let mut held = Vec::new();
    for lane in (0..lanes.count()).filter(|&lane| team_of(lane).includes(comm)) {
        let (team, len) =
            (team_of(lane), reducer.bytes_of(lanes.share(lane..lane + 1, units)).len());
        let operand = operands.split_off(..len).expect("the lanes make up the operand");
        held.push((share(lane, team.index), halving::reduce_scatter(ctx, team, operand, reducer)?));
    }
    // Each result goes straight from the member that holds it to the rank that wants it. Both take
    // the results in the order of their bytes.
    let (rank, own) = (comm.rank(), wanted(comm.rank()));
    let parts_for = |other: usize| {
        let parts =
            held.iter().map(move |(bytes, results)| &results[overlap_in(bytes, &wanted(other))]);
        parts.filter(|part| !part.is_empty()).map(move |part| (other, part))
    };
    let sends = Vec::from_iter((0..comm.size()).filter(|&other| other != rank).flat_map(parts_for));
    let holders =
        (0..lanes.count()).flat_map(|lane| (0..team_of(lane).count).map(move |i| (lane, i)));
    let source =
        |(lane, index)| (overlap_in(&own, &share(lane, index)), team_of(lane).rank_of(index));
    let mut sources = Vec::from_iter(holders.map(source).filter(|(place, _)| !place.is_empty()));
    sources.sort_unstable_by_key(|(place, _)| place.start);
    let (mut rest, mut receives, mut kept) = (into, Vec::new(), parts_for(rank));
    for (place, source) in sources {
        let place = rest.split_off_mut(..place.len()).expect("the shares make up the whole");
        match source == rank {
            true => place.copy_from_slice(kept.next().expect("this rank holds it").1),
            false => receives.push((source, place)),
        }
    }
    ctx.transfer("a reduction", &sends, &mut receives)
}

/// The bytes that each member merges, if the result is for `holder`.
fn shares(shm: &ShmAllgather, len: usize, holder: usize, reducer: Reducer<'_>) -> Blocks {
    let share = len.div_ceil(shm.members()).next_multiple_of(reducer.unit_len);
    let block = |member| match shm.members() {
        ..=MOST_FOR_ONE_MERGER => 0..if member == holder { len } else { 0 },
        _ => window(&(0..len), member, share),
    };
    (0..shm.members()).map(block).collect()
}

/// Turns `data` into the result of the shm group, whose other members [`contribute`].
async fn reduce_into(shm: &mut ShmAllgather, data: &mut [u8], reducer: Reducer<'_>) {
    let blocks = shares(shm, data.len(), shm.index(), reducer);
    if shm.members() <= MOST_FOR_ONE_MERGER {
        return scatter_in_group(shm, &[], &blocks, (None, data), reducer).await;
    }
    let results = own_results(shm, data, &blocks, reducer).await;
    shm_group::gather(shm, &results, &blocks, Some(data)).await;
}

async fn contribute(shm: &mut ShmAllgather, data: &[u8], holder: usize, reducer: Reducer<'_>) {
    let blocks = shares(shm, data.len(), holder, reducer);
    let results = own_results(shm, data, &blocks, reducer).await;
    if shm.members() > MOST_FOR_ONE_MERGER {
        shm_group::gather(shm, &results, &blocks, None).await;
    }
}

async fn own_results(
    shm: &mut ShmAllgather,
    data: &[u8],
    blocks: &[Range<usize>],
    reducer: Reducer<'_>,
) -> Buffer {
    let own = &data[blocks[shm.index()].clone()];
    let mut results = Buffer::with_len(own.len());
    scatter_in_group(shm, data, blocks, (Some(own), &mut results), reducer).await;
    results
}

/// Fills `into` with the results for this member's one of the `blocks`. Its own operand for that is
/// `own`, or else in `into` already.
///
/// In each step, a member publishes a slice of its operand for each of the other blocks.
async fn scatter_in_group(
    shm: &mut ShmAllgather,
    data: &[u8],
    blocks: &[Range<usize>],
    (own, into): (Option<&[u8]>, &mut [u8]),
    reducer: Reducer<'_>,
) {
    let (me, unit) = (shm.index(), reducer.unit_len);
    let owners =
        SmallVec::<[usize; 8]>::from_iter((0..blocks.len()).filter(|&i| !blocks[i].is_empty()));
    for owners in owners.chunks(shm.capacity() / unit) {
        let longest = owners.iter().map(|&owner| blocks[owner].len()).max().unwrap_or(0);
        let room = if owners.len() == 1 { one_way_step(shm, longest) } else { shm.capacity() };
        let steps = longest.div_ceil((room / owners.len() / unit).max(1) * unit);
        let slice = longest.div_ceil(steps).next_multiple_of(unit);
        for step in 0..steps {
            let mut len = 0;
            for (position, &owner) in owners.iter().filter(|&&owner| owner != me).enumerate() {
                let bytes = &data[window(&blocks[owner], step, slice)];
                len = position * slice + bytes.len();
                shm.write(position * slice, bytes);
            }
            shm.exchange(len).await;
            let Ok(position) = owners.binary_search(&me) else { continue };
            let range = window(&(0..into.len()), step, slice);
            let total = &mut into[range.clone()];
            own.inspect(|own| total.copy_from_slice(&own[range.clone()]));
            // A member leaves out the slice for itself.
            let start =
                |member| position - usize::from(owners[..position].binary_search(&member).is_ok());
            let operand = |member| match range.len() {
                0 => &[][..],
                len => {
                    shm.parts().slice(member, start(member) * slice..start(member) * slice + len)
                }
            };
            reducer.merge_around(total, (me, blocks.len()), operand);
        }
    }
}
