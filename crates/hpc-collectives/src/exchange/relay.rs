//! Carries notes between nodes, combined by node, in a logarithmic number of messages.

use std::collections::BTreeMap;

use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::collective::CollectiveCtx;
use hpc_comm::internal::ranks::shm_groups;

use super::note::{self, Note};
use crate::team::Team;
use crate::{kinds, shm_group};

/// Notes, by the shm group or the member that they go to.
type Bundles = BTreeMap<usize, Buffer>;

fn sort_into(bundles: &mut Bundles, notes: &[u8], key: impl Fn(usize) -> usize) {
    note::read(notes).for_each(|note| note.write(bundles.entry(key(note.dest)).or_default()));
}

/// Takes this rank's notes, and returns those for it.
pub(super) async fn relay(ctx: &mut CollectiveCtx<'_>, written: Buffer) -> Buffer {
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
        for notes in by_source.into_values() {
            sort_into(&mut by_shm_group, &notes, |dest| shm_groups.part_of(dest));
        }
        arrived = route(ctx, leaders, by_shm_group).await;
    }
    let Some(shm) = ctx.shm_allgather().await else { return arrived };
    let mut by_member = Bundles::new();
    sort_into(&mut by_member, &arrived, |dest| shm_groups.index_in_part(dest));
    let outgoing: Vec<_> = by_member.iter().map(|(&member, notes)| (member, &notes[..])).collect();
    let mut own = Buffer::new();
    shm_group::alltoall(shm, &outgoing, &mut |_, piece| own.extend_from_slice(piece)).await;
    own
}

/// Bruck's all-to-all: a bundle makes one hop for each bit of its distance.
async fn route(ctx: &CollectiveCtx<'_>, team: Team<'_>, mut bundles: Bundles) -> Buffer {
    let Team { index, count, .. } = team;
    for distance in team.distances() {
        let mut message = Buffer::new();
        bundles.retain(|&shm_group, notes| {
            let hops = ((shm_group + count - index) % count) & distance != 0;
            if hops {
                Note::new(index, shm_group, notes, true).write(&mut message);
            }
            !hops
        });
        ctx.channel().send(team.rank_of((index + distance) % count), kinds::RELAYED, message);
        let source = team.rank_of((index + count - distance) % count);
        for bundle in note::read(&ctx.channel().receive(source, kinds::RELAYED).await) {
            bundles
                .entry(bundle.dest)
                .or_default()
                .extend_from_slice(bundle.bytes.unwrap_or_default());
        }
    }
    bundles.remove(&index).unwrap_or_default()
}
