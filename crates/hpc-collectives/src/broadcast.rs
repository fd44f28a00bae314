//! Broadcast.

use hpc_comm::Comm;
use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::collective::{CollectiveCtx, Signature, collective};
use hpc_comm::internal::ranks::shm_groups;
use smallvec::SmallVec;

use crate::bytes::{Store, agree_on_memory, header_room};
use crate::error::{Result, rooted};
use crate::exchange::part_header::{self, PartHeader};
use crate::lanes::Lanes;
use crate::team::{Team, segment_len};
use crate::{shm_group, short};

/// For a `call` that fixes the length.
pub(crate) fn broadcast_slice(
    comm: &Comm,
    call: Signature,
    mut data: &mut [u8],
    root: usize,
) -> Result<()> {
    let len = data.len();
    if !short::fits(comm, len) {
        return broadcast(comm, call, (&mut data, len), root);
    }
    let (own, into) = data.split_at_mut(if comm.rank() == root { len } else { 0 });
    short::publish(comm, &rooted(comm, call, root), own, |shm| {
        into.copy_from_slice(if into.is_empty() { &[] } else { shm.part(root) });
    })
}

/// Gives `data` on every rank the length and contents that it has on `root`. `len` is its length now.
pub(crate) fn broadcast(
    comm: &Comm,
    call: Signature,
    (data, len): (&mut dyn Store, usize),
    root: usize,
) -> Result<()> {
    let call = rooted(comm, call, root);
    collective(comm, call.name(), async |ctx| {
        let mut headers = Buffer::new();
        if comm.rank() == root {
            PartHeader::new(root, root, data.resize(len), len <= header_room(comm))
                .write(&mut headers);
        }
        ctx.fold(&call, &mut headers, Buffer::extend_from_slice).await?;
        let header = part_header::read(&headers).next().expect("the root wrote a header");
        if let Some(bytes) = header.bytes {
            data.resize(header.len).copy_from_slice(bytes);
            return Ok(());
        }
        agree_on_memory(ctx, header.len as u64, || data.reserve(header.len)).await?;
        for segment in data.resize(header.len).chunks_mut(segment_len(comm)) {
            Box::pin(spread(ctx, segment, root)).await?;
        }
        Ok(())
    })
}

async fn spread(ctx: &mut CollectiveCtx<'_>, data: &mut [u8], root: usize) -> Result<()> {
    let comm = ctx.comm();
    let (leaders, home) = (Team::leaders(comm), shm_groups(comm).part_of(root));
    if leaders.index == home
        && let Some(shm) = ctx.shm_allgather().await
    {
        shm_group::broadcast(shm, data, shm_groups(comm).index_in_part(root)).await;
    }
    let (lanes, len) = (Lanes::for_long_data(comm, data.len()), data.len());
    for lane in lanes.own(comm).filter(|_| leaders.count > 1) {
        let team = Team::of_lane(comm, lane, lanes);
        let share = &mut data[lanes.share(lane..lane + 1, len)];
        if !team.as_native(async |team| ctx.native_broadcast(team, share, home).await).await {
            binomial_tree(ctx, team, share, home)?;
        }
    }
    if leaders.index != home
        && let Some(shm) = ctx.shm_allgather().await
    {
        let held = lanes.shares(shm.members(), len).into_iter().map(|share| Vec::from([share]));
        shm_group::complete(shm, data, held.collect()).await;
    }
    Ok(())
}

fn binomial_tree(
    ctx: &CollectiveCtx<'_>,
    team: Team<'_>,
    data: &mut [u8],
    root: usize,
) -> Result<()> {
    let place = (team.index + team.count - root) % team.count;
    let rank_at = |place| team.rank_of((place + root) % team.count);
    if let Some(bit) = place.checked_ilog2() {
        ctx.transfer("broadcast", &[], &mut [(rank_at(place - (1 << bit)), data)])?;
    }
    let children = team.distances().filter(|&step| step > place && place + step < team.count);
    let sends: SmallVec<[_; 16]> = children.map(|step| (rank_at(place + step), &*data)).collect();
    ctx.transfer("broadcast", &sends, &mut [])
}
