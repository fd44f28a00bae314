//! A stable sort, after which each rank has as many items as before.

use bytemuck::Pod;
use hpc_comm::Comm;
use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::progress::end_job_on_panic;

use super::select::Sorted;
use crate::allgather::allgather_equal;
use crate::bytes::{bytes, bytes_mut};
use crate::error::{Result, typed};
use crate::exchange::{PartList, try_exchange};
use crate::shield::shielded;

const NO_ORDER: &str = "the keys give no one order: each item must always have the same key";

pub(crate) fn sort_by_key<T: Pod, K: Ord>(
    comm: &Comm,
    items: &mut [T],
    key: impl Fn(&T) -> K,
) -> Result<()> {
    let (call, mut ends) = (typed::<T>("sort_by_key"), Vec::<u64>::new());
    shielded(|shield| {
        let sorted = shield.run(|| {
            items.sort_by_key(&key);
            Ok(())
        });
        let len = (items.len() as u64).to_ne_bytes();
        allgather_equal(comm, &call.clone().failing(sorted.err()), &len, &mut ends)
    })?;
    let total = ends.iter_mut().fold(0, |sum, len| {
        *len += sum;
        *len
    });
    // The last rank with items takes all that are left.
    let targets = &ends[..ends.partition_point(|&end| end < total)];
    if targets.last().is_none_or(|&last| last == 0) {
        return Ok(());
    }
    // The program's key runs between the steps, which the peers could not finish.
    let select = || Sorted { items, key: &key, total }.select(comm, &call, targets);
    let cuts = end_job_on_panic(comm, call.name(), select)?;
    let parts = cuts.and_then(|cuts| {
        let ends = cuts.into_iter().chain([items.len()]);
        let (mut parts, mut start) = (PartList::new(), 0);
        for (rank, end) in ends.enumerate() {
            let part = bytes(items.get(std::mem::replace(&mut start, end)..end)?);
            parts.extend((!part.is_empty()).then_some((rank, part)));
        }
        Some(parts)
    });
    let mut arrived = Buffer::new();
    try_exchange(comm, call, parts.ok_or_else(|| NO_ORDER.to_owned()), &mut arrived)?;
    bytes_mut(items).copy_from_slice(&std::mem::take(&mut arrived));
    // This finds the sorted run from each rank, and merges them.
    items.sort_by_key(key);
    Ok(())
}
