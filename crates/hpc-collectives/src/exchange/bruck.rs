//! Carries part headers between shm groups, in a logarithmic number of messages.
//!
//! Each group's leader collects its members' headers, exchanges bundles of them with the other
//! leaders, and hands out those that arrive.

use std::collections::BTreeMap;

use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::collective::CollectiveCtx;
use hpc_comm::internal::ranks::shm_groups;

use super::part_header::{self, PartHeader};
use crate::team::Team;
use crate::{kinds, shm_group};

/// Part headers, by the shm group or the member that they go to.
type Bundles = BTreeMap<usize, Buffer>;

fn sort_into(bundles: &mut Bundles, headers: &[u8], key: impl Fn(usize) -> usize) {
    part_header::read(headers)
        .for_each(|header| header.write(bundles.entry(key(header.dest)).or_default()));
}

/// Takes this rank's part headers, and returns those for it.
pub(super) async fn deliver(ctx: &mut CollectiveCtx<'_>, written: Buffer) -> Buffer {
    let comm = ctx.comm();
    let (shm_groups, leaders) = (shm_groups(comm), Team::leaders(comm));
    let mut by_source = Bundles::new();
    match ctx.shm_allgather().await {
        Some(shm) => {
            let collect = &mut |member, piece: &[u8]| {
                by_source.entry(member).or_default().extend_from_slice(piece);
            };
            shm_group::alltoall(shm, &[(0, &written)], collect).await;
        }
        None => drop(by_source.insert(0, written)),
    }
    let mut arrived = Buffer::new();
    if leaders.includes(comm) {
        let mut by_shm_group = Bundles::new();
        for headers in by_source.into_values() {
            sort_into(&mut by_shm_group, &headers, |dest| shm_groups.part_of(dest));
        }
        arrived = route(ctx, leaders, by_shm_group).await;
    }
    let Some(shm) = ctx.shm_allgather().await else { return arrived };
    let mut by_member = Bundles::new();
    sort_into(&mut by_member, &arrived, |dest| shm_groups.index_in_part(dest));
    let outgoing: Vec<_> =
        by_member.iter().map(|(&member, headers)| (member, &headers[..])).collect();
    let mut own = Buffer::new();
    shm_group::alltoall(shm, &outgoing, &mut |_, piece| own.extend_from_slice(piece)).await;
    own
}

/// Bruck's all-to-all: a bundle makes one hop for each bit of its distance.
async fn route(ctx: &CollectiveCtx<'_>, team: Team<'_>, mut bundles: Bundles) -> Buffer {
    let Team { index, count, .. } = team;
    for distance in team.distances() {
        let mut message = Buffer::new();
        bundles.retain(|&shm_group, headers| {
            let hops = ((shm_group + count - index) % count) & distance != 0;
            if hops {
                PartHeader::new(index, shm_group, headers, true).write(&mut message);
            }
            !hops
        });
        ctx.channel().send(team.rank_of((index + distance) % count), kinds::BUNDLE, message);
        let source = team.rank_of((index + count - distance) % count);
        for bundle in part_header::read(&ctx.channel().receive(source, kinds::BUNDLE).await) {
            let bytes = bundle.bytes.unwrap_or_default();
            bundles.entry(bundle.dest).or_default().extend_from_slice(bytes);
        }
    }
    bundles.remove(&index).unwrap_or_default()
}
