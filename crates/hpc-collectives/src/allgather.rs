//! Allgather, of equal and of unequal parts.

use std::ops::Range;

use hpc_comm::Comm;
use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::collective::{CollectiveCtx, Signature, collective};
use hpc_comm::internal::ranks::shm_groups;
use smallvec::SmallVec;

use crate::bytes::{Store, agree_on_memory, header_room, no_memory};
use crate::error::Result;
use crate::exchange::Senders;
use crate::exchange::part_header::{self, PartHeader};
use crate::lanes::Lanes;
use crate::team::Team;
use crate::{shm_group, short};

/// A part travels in the header exchange if its length times the number of ranks is at most this.
const MOST_IN_HEADER: usize = 128 << 10;

/// For a `call` that fixes the length of the parts.
pub(crate) fn allgather_equal(
    comm: &Comm,
    call: &Signature,
    own: &[u8],
    into: &mut dyn Store,
) -> Result<()> {
    if !short::fits(comm, own.len()) {
        return allgather(comm, call, own, into).map(drop);
    }
    short::publish(comm, call, own, |shm| {
        short::collect(shm, own, 0, into.resize(own.len() * comm.size()))
    })
}

pub(crate) fn allgather(
    comm: &Comm,
    call: &Signature,
    own: &[u8],
    into: &mut dyn Store,
) -> Result<Senders> {
    collective(comm, call.name(), async |ctx| allgather_in(ctx, call, own, into).await)
}

/// An allgather that is a step of another call, or all of one.
#[inline]
pub(crate) async fn allgather_in(
    ctx: &mut CollectiveCtx<'_>,
    call: &Signature,
    own: &[u8],
    into: &mut dyn Store,
) -> Result<Senders> {
    let (comm, mut written) = (ctx.comm(), Buffer::new());
    if !own.is_empty() {
        let rides = own.len() <= header_room(comm) && own.len() * comm.size() <= MOST_IN_HEADER;
        PartHeader::new(comm.rank(), comm.rank(), own, rides).write(&mut written);
    }
    ctx.fold(call, &mut written, Buffer::extend_from_slice).await?;
    let mut headers: SmallVec<[_; 8]> = part_header::read(&written).collect();
    headers.sort_unstable_by_key(|header| header.source);
    let senders: Senders = headers.iter().map(|header| (header.source, header.len)).collect();
    let total = headers.iter().fold(0_usize, |total, header| total.saturating_add(header.len));
    if headers.iter().all(|header| header.bytes.is_some()) {
        part_header::unpack(
            &headers,
            part_header::end_to_end(&headers, into.resize(total)),
            |_, _| {},
        );
    } else {
        Box::pin(long(ctx, own, &senders, total, into)).await?;
    }
    Ok(senders)
}

async fn long(
    ctx: &mut CollectiveCtx<'_>,
    own: &[u8],
    senders: &Senders,
    total: usize,
    into: &mut dyn Store,
) -> Result<()> {
    let comm = ctx.comm();
    let shm_groups = shm_groups(comm);
    // Each shm group's parts must lie side by side while they travel.
    let (mut staging, lanes) = (None, Lanes::for_long_data(comm, total));
    let mut packed = Buffer::new();
    agree_on_memory(ctx, total as u64, || {
        if !shm_groups.is_contiguous() {
            staging = Some(Buffer::try_with_len(total).ok_or_else(|| no_memory(total))?);
        }
        if lanes != Lanes::ONE && !lanes.own(comm).is_empty() {
            let longest = total / lanes.count() + shm_groups.count();
            packed = Buffer::try_with_len(longest).ok_or_else(|| no_memory(longest))?;
        }
        into.reserve(total)
    })
    .await?;
    let mut places = vec![0..0; comm.size()];
    senders.iter().for_each(|&(rank, len)| places[rank] = 0..len);
    let mut shm_group_starts = vec![0];
    for shm_group in 0..shm_groups.count() {
        let mut end = shm_group_starts[shm_group];
        for rank in shm_groups.members(shm_group).iter() {
            let place = &mut places[rank];
            *place = end..end + place.end;
            end = place.end;
        }
        shm_group_starts.push(end);
    }
    let mut result = into.resize(total);
    if shm_groups.is_contiguous() {
        return gather_by_shm_group(ctx, own, &places, &shm_group_starts, (lanes, packed), result)
            .await;
    }
    let mut staging = staging.unwrap_or_else(|| Buffer::with_len(total));
    gather_by_shm_group(ctx, own, &places, &shm_group_starts, (lanes, packed), &mut staging)
        .await?;
    for place in places {
        let part = result.split_off_mut(..place.len()).expect("the parts make up the total");
        part.copy_from_slice(&staging[place]);
    }
    Ok(())
}

async fn gather_by_shm_group(
    ctx: &mut CollectiveCtx<'_>,
    own: &[u8],
    places: &[Range<usize>],
    shm_group_starts: &[usize],
    (lanes, packed): (Lanes, Buffer),
    into: &mut [u8],
) -> Result<()> {
    let comm = ctx.comm();
    let leaders = Team::leaders(comm);
    if let Some(shm) = ctx.shm_allgather().await {
        let members = shm_groups(comm).members(leaders.index);
        let places: Vec<_> = members.iter().map(|rank| places[rank].clone()).collect();
        shm_group::gather(shm, own, &places, Some(into)).await;
    } else {
        into[places[comm.rank()].clone()].copy_from_slice(own);
    }
    if lanes != Lanes::ONE {
        return Box::pin(exchange_by_lanes(ctx, lanes, shm_group_starts, packed, into)).await;
    }
    if leaders.includes(comm) {
        disseminate(ctx, leaders, shm_group_starts, into)?;
    }
    if let Some(shm) = ctx.shm_allgather().await {
        shm_group::broadcast(shm, &mut into[..shm_group_starts[leaders.index]], 0).await;
        shm_group::broadcast(shm, &mut into[shm_group_starts[leaders.index + 1]..], 0).await;
    }
    Ok(())
}

/// Completes `data`, of which each rank has the block of its shm group. A lane has a share of every
/// block. Its leader gathers those end to end in `packed`, and then publishes them.
async fn exchange_by_lanes(
    ctx: &mut CollectiveCtx<'_>,
    lanes: Lanes,
    starts: &[usize],
    mut packed: Buffer,
    data: &mut [u8],
) -> Result<()> {
    let (comm, home) = (ctx.comm(), Team::leaders(ctx.comm()).index);
    let shares_of = |lane: usize| {
        starts.windows(2).map(move |block| {
            let share = lanes.share(lane..lane + 1, block[1] - block[0]);
            block[0] + share.start..block[0] + share.end
        })
    };
    for lane in lanes.own(comm) {
        let mut packed_starts = vec![0];
        shares_of(lane).for_each(|share| {
            packed_starts.push(packed_starts[packed_starts.len() - 1] + share.len())
        });
        packed.resize(packed_starts[starts.len() - 1]);
        let own = shares_of(lane).nth(home).expect("each shm group has a block");
        packed[packed_starts[home]..][..own.len()].copy_from_slice(&data[own]);
        disseminate(ctx, Team::of_lane(comm, lane, lanes), &packed_starts, &mut packed)?;
        for (share, &start) in shares_of(lane).zip(&packed_starts) {
            data[share.clone()].copy_from_slice(&packed[start..][..share.len()]);
        }
    }
    let Some(shm) = ctx.shm_allgather().await else { return Ok(()) };
    let members = shm.members();
    let held = |member| {
        let shares = lanes.led_by(member, members).flat_map(shares_of);
        Vec::from_iter(
            shares.filter(|share| !(starts[home]..starts[home + 1]).contains(&share.start)),
        )
    };
    shm_group::complete(shm, data, Vec::from_iter((0..members).map(held))).await;
    Ok(())
}

/// Bruck's allgather in a team: each step doubles the run of blocks that a member holds.
fn disseminate(
    ctx: &CollectiveCtx<'_>,
    team: Team<'_>,
    starts: &[usize],
    data: &mut [u8],
) -> Result<()> {
    let Team { index, count, .. } = team;
    for distance in team.distances() {
        let blocks = distance.min(count - distance);
        // A run that passes the last block goes on at the first.
        let run = |first: usize| {
            let end = first + blocks;
            [starts[first]..starts[end.min(count)], 0..starts[end.saturating_sub(count)]]
        };
        let (ahead, behind) = ((index + distance) % count, (index + count - distance) % count);
        let ([a, b], [c, d]) = (run(index), run(ahead));
        let [a, b, c, d] = data.get_disjoint_mut([a, b, c, d]).expect("the runs are apart");
        let (source, dest) = (team.rank_of(ahead), team.rank_of(behind));
        ctx.transfer("allgather", &[(dest, a), (dest, b)], &mut [(source, c), (source, d)])?;
    }
    Ok(())
}
