//! Gather, scatter and all-to-all of parts that all have one length.

use bytemuck::Pod;
use hpc_comm::Comm;
use hpc_comm::internal::collective::{ShmAllgather, Signature};

use crate::bytes::{Store, bytes, is_one_shm_group};
use crate::error::{Result, rooted};
use crate::exchange::{self, PartList, try_exchange};
use crate::short;

/// For a `call` that fixes the length of the parts.
pub(crate) fn gather(
    comm: &Comm,
    call: Signature,
    own: &[u8],
    root: usize,
    into: &mut dyn Store,
) -> Result<()> {
    if !short::fits(comm, own.len()) {
        return exchange::gather(comm, call, own, root, into).map(drop);
    }
    let is_root = comm.rank() == root;
    short::publish(comm, &rooted(comm, call, root), if is_root { &[] } else { own }, |shm| {
        if is_root {
            short::collect(shm, own, 0, into.resize(own.len() * comm.size()));
        }
    })
}

/// Cuts the root's `data` into equal parts, and gives each rank its own.
pub(crate) fn scatter<T: Pod>(
    comm: &Comm,
    call: Signature,
    data: &[T],
    root: usize,
    into: &mut Vec<T>,
) -> Result<()> {
    let data = if comm.rank() == root { data } else { &[] };
    let call = rooted(comm, call, root).failing(check_division(data.len(), comm.size()).err());
    if is_one_shm_group(comm) {
        // Only the root knows whether the call is short. If it publishes nothing, it is not.
        let published = if short::fits(comm, size_of_val(data)) { bytes(data) } else { &[] };
        let take = |shm: &ShmAllgather| {
            let len = shm.parts().len_of(root) / comm.size();
            let own = comm.rank() * len..(comm.rank() + 1) * len;
            let own =
                if comm.rank() == root { &published[own] } else { shm.parts().slice(root, own) };
            (len > 0).then(|| Store::resize(into, len).copy_from_slice(own))
        };
        if short::publish(comm, &call, published, take)?.is_some() {
            return Ok(());
        }
    }
    try_exchange(comm, call, equal_parts(data, comm.size()), into).map(drop)
}

/// Cuts `data` into equal parts, and sends each rank its own. `call` fixes the length.
pub(crate) fn alltoall<T: Pod>(
    comm: &Comm,
    call: Signature,
    data: &[T],
    into: &mut Vec<T>,
) -> Result<()> {
    if !short::fits(comm, size_of_val(data)) || !data.len().is_multiple_of(comm.size()) {
        return try_exchange(comm, call, equal_parts(data, comm.size()), into).map(drop);
    }
    let (all, len) = (bytes(data), size_of_val(data) / comm.size());
    let offset = comm.rank() * len;
    short::publish(comm, &call, all, |shm| {
        short::collect(shm, &all[offset..][..len], offset, Store::resize(into, all.len()));
    })
}

#[inline]
fn check_division(len: usize, ranks: usize) -> Result<(), String> {
    match len.is_multiple_of(ranks) {
        true => Ok(()),
        false => Err(format!("{len} elements do not divide evenly among {ranks} ranks")),
    }
}

/// Cuts `data` into one part of equal length for each rank.
fn equal_parts<T: Pod>(data: &[T], ranks: usize) -> Result<PartList<'_>, String> {
    check_division(data.len(), ranks)?;
    Ok(data.chunks((data.len() / ranks).max(1)).map(bytes).enumerate().collect())
}
