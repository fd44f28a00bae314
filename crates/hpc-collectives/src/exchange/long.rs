//! Moves the long parts of an exchange, whose lengths both sides know by now.

use hpc_comm::internal::collective::CollectiveCtx;
use hpc_comm::internal::ranks::shm_groups;

use super::part_header::PartList;
use crate::error::Result;
use crate::shm_group;

/// The most sends, and the most receives, that a rank has in flight.
const WINDOW: usize = 32;

/// Both lists are ascending by rank.
pub(super) async fn deliver(
    ctx: &mut CollectiveCtx<'_>,
    sends: &[(usize, &[u8])],
    receives: &mut [(usize, &mut [u8])],
) -> Result<()> {
    let comm = ctx.comm();
    let (shm_groups, rank, size) = (shm_groups(comm), comm.rank(), comm.size());
    let shm_group = shm_groups.part_of(rank);
    let (near, mut far): (PartList<'_>, PartList<'_>) =
        sends.iter().copied().partition(|&(dest, _)| shm_groups.part_of(dest) == shm_group);
    if let Some(shm) = ctx.shm_allgather().await {
        let outgoing: PartList<'_> =
            near.iter().map(|&(dest, bytes)| (shm_groups.index_in_part(dest), bytes)).collect();
        // Each piece shortens its slice in `receives`, so parts from this group end up empty.
        let store = &mut |member: usize, piece: &[u8]| {
            let source = shm_groups.members(shm_group).get(member);
            let index = receives.partition_point(|&(rank, _)| rank < source);
            let place = receives[index].1.split_off_mut(..piece.len());
            place.expect("the header gave the length").copy_from_slice(piece);
        };
        shm_group::alltoall(shm, &outgoing, store).await;
    }

    // Both ends of a pair put it in the same window, and all ranks take the windows in order.
    let window = |source: usize, dest: usize| (dest + size - source) % size / WINDOW;
    far.sort_unstable_by_key(|&(dest, _)| window(rank, dest));
    receives.sort_unstable_by_key(|&(source, _)| window(source, rank));
    let (mut sends, mut receives) = (&far[..], receives);
    for current in 0..size.div_ceil(WINDOW) {
        let (sent, received);
        (sent, sends) =
            sends.split_at(sends.partition_point(|&(to, _)| window(rank, to) == current));
        let count = receives.partition_point(|&(from, _)| window(from, rank) == current);
        (received, receives) = receives.split_at_mut(count);
        if !sent.is_empty() || received.iter().any(|(_, place)| !place.is_empty()) {
            ctx.transfer("an exchange of parts", sent, received)?;
        }
    }
    Ok(())
}
