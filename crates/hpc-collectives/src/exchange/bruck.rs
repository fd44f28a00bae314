//! Carries part headers between shm groups, in a logarithmic number of messages.
//!
//! A header takes the [lane](crate::lanes) of its destination's place in its group. That lane's leader
//! collects its group's headers, exchanges bundles of them with the lane's other leaders, and hands out
//! those that arrive.

use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::collective::CollectiveCtx;
use hpc_comm::internal::ranks::{distances, shm_groups};

use super::bundles::{Bundles, hand_over, sort_into};
use super::part_header::{self, PartHeader};
use crate::kinds;
use crate::lanes::Lanes;
use crate::team::Team;

/// Takes this rank's part headers, and returns those for it. The headers of all ranks hold
/// `inline_bytes` of parts.
pub(super) async fn deliver(
    ctx: &mut CollectiveCtx<'_>,
    written: Buffer,
    inline_bytes: u64,
) -> Buffer {
    let (comm, groups) = (ctx.comm(), shm_groups(ctx.comm()));
    let lanes = Lanes::for_bundles(comm, (inline_bytes / groups.count() as u64) as usize);
    let size_of_group = |rank| groups.members(groups.part_of(rank)).len();
    let lane_of = |dest| lanes.nearest(groups.index_in_part(dest), size_of_group(dest));
    let members = size_of_group(comm.rank());
    let mut bundles = Bundles::new();
    for headers in hand_over(ctx, written, |dest| lanes.leader(lane_of(dest), members)).await {
        sort_into(&mut bundles, &headers, |dest| (lane_of(dest), groups.part_of(dest)));
    }
    let arrived = route(ctx, lanes, bundles).await;
    let mut own = Buffer::new();
    let from_leaders = hand_over(ctx, arrived, |dest| groups.index_in_part(dest)).await;
    from_leaders.iter().for_each(|headers| own.extend_from_slice(headers));
    own
}

/// Bruck's all-to-all in each lane that this rank leads: a bundle makes one hop for each bit of its
/// distance. The keys are a lane and a shm group.
async fn route(
    ctx: &CollectiveCtx<'_>,
    lanes: Lanes,
    mut bundles: Bundles<(usize, usize)>,
) -> Buffer {
    let (comm, channel) = (ctx.comm(), ctx.channel());
    let Team { index, count, .. } = Team::leaders(comm);
    let leader = |lane, shm_group| Team::of_lane(comm, lane, lanes).rank_of(shm_group % count);
    for distance in distances(count) {
        for lane in lanes.own(comm) {
            let mut message = Buffer::new();
            bundles.retain(|&(of_lane, shm_group), headers| {
                let hops = of_lane == lane && ((shm_group + count - index) % count) & distance != 0;
                if hops {
                    PartHeader::new(index, shm_group, headers, true).write(&mut message);
                }
                !hops
            });
            channel.send(leader(lane, index + distance), kinds::BUNDLE, message);
        }
        for lane in lanes.own(comm) {
            let message =
                channel.receive(leader(lane, index + count - distance), kinds::BUNDLE).await;
            for bundle in part_header::read(&message) {
                let bytes = bundle.bytes.unwrap_or_default();
                bundles.entry((lane, bundle.dest)).or_default().extend_from_slice(bytes);
            }
        }
    }
    let mut bundles = bundles.into_values();
    let mut arrived = bundles.next().unwrap_or_default();
    bundles.for_each(|headers| arrived.extend_from_slice(&headers));
    arrived
}
