//! Gathers the part headers that the ranks of a shm group have for the same place.

use std::collections::BTreeMap;

use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::collective::CollectiveCtx;

use super::part_header;
use crate::shm_group;

/// Part headers, by where they go next.
pub(super) type Bundles<K> = BTreeMap<K, Buffer>;

pub(super) fn sort_into<K: Ord>(
    bundles: &mut Bundles<K>,
    headers: &[u8],
    key: impl Fn(usize) -> K,
) {
    part_header::read(headers)
        .for_each(|header| header.write(bundles.entry(key(header.dest)).or_default()));
}

/// Gives each header to the member of this shm group that `member_for` its destination names, and
/// returns what each has given this one.
pub(super) async fn hand_over(
    ctx: &mut CollectiveCtx<'_>,
    headers: Buffer,
    member_for: impl Fn(usize) -> usize,
) -> Vec<Buffer> {
    let Some(shm) = ctx.shm_allgather().await else { return vec![headers] };
    let (mut by_member, mut by_source) = (Bundles::new(), Bundles::new());
    sort_into(&mut by_member, &headers, member_for);
    drop(headers);
    let own = by_member.remove(&shm.index());
    let outgoing =
        Vec::from_iter(by_member.iter().map(|(&member, headers)| (member, &headers[..])));
    let collect = &mut |member: usize, piece: &[u8]| {
        by_source.entry(member).or_default().extend_from_slice(piece);
    };
    shm_group::alltoall(shm, &outgoing, collect).await;
    by_source.into_values().chain(own).collect()
}
