//! Carries part headers between shm groups in one hop, for exchanges in which most ranks have a short
//! part for most others.
//!
//! The ranks of other groups are dealt out among a group's members. A member collects what its group has
//! for each of its own, and sends that as one bundle. So every byte crosses the network once, and every
//! rank sends an even share.

use hpc_comm::Comm;
use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::collective::CollectiveCtx;
use hpc_comm::internal::ranks::shm_groups;

use super::bundles::{Bundles, hand_over, sort_into};
use crate::kinds;

/// Shorter bundles gain more from [fewer messages](super::bruck) than they lose by further hops.
const SHORTEST_BUNDLE: u64 = 4 << 10;

/// Whether it suits an exchange whose headers hold `inline_bytes` of parts in all.
pub(super) fn suits(comm: &Comm, inline_bytes: u64) -> bool {
    inline_bytes >= SHORTEST_BUNDLE * (comm.size() * shm_groups(comm).count()) as u64
}

/// Takes this rank's part headers, and returns those for it.
pub(super) async fn deliver(ctx: &mut CollectiveCtx<'_>, written: Buffer) -> Buffer {
    let (rank, groups, channel) = (ctx.comm().rank(), shm_groups(ctx.comm()), ctx.channel());
    let (home, count) = (groups.part_of(rank), groups.count());
    let mut starts = vec![0];
    (0..count).for_each(|group| starts.push(starts[group] + groups.members(group).len()));
    // The position in `group` of the member that forwards to `dest`.
    let forwarder = |group: usize, dest: usize| match groups.part_of(dest) {
        theirs if theirs == group => groups.index_in_part(dest),
        theirs => (starts[theirs] + groups.index_in_part(dest)) % groups.members(group).len(),
    };
    let mut bundles = Bundles::new();
    for headers in hand_over(ctx, written, |dest| forwarder(home, dest)).await {
        sort_into(&mut bundles, &headers, |dest| dest);
    }
    let (index, members) = (groups.index_in_part(rank), groups.members(home).len());
    // The groups start at different others, so that no node is flooded.
    let others = || (1..count).map(|distance| (home + distance) % count);
    for group in others() {
        let (theirs, first) =
            (groups.members(group), (index + members - starts[group] % members) % members);
        for dest in (first..theirs.len()).step_by(members).map(|index| theirs.get(index)) {
            channel.send(dest, kinds::BUNDLE, bundles.remove(&dest).unwrap_or_default());
        }
    }
    let mut own = bundles.remove(&rank).unwrap_or_default();
    for source in others().rev().map(|group| groups.members(group).get(forwarder(group, rank))) {
        own.extend_from_slice(&channel.receive(source, kinds::BUNDLE).await);
    }
    own
}
