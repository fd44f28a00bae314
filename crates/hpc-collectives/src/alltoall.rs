//! All-to-all, of equal and of unequal parts.

use bytemuck::Pod;
use hpc_comm::Comm;

use crate::bytes::bytes;
use crate::error::{Result, typed};
use crate::exchange::{PartList, exchange};
use crate::parts::{Outgoing, Parts, check_part_count};
use crate::shield::shielded;

/// The parts of `outgoing` that are not empty.
#[inline]
pub(crate) fn uneven_parts<'a, T: Pod>(
    outgoing: &'a impl Outgoing<T>,
    ranks: usize,
) -> Result<PartList<'a>, String> {
    let (all, mut parts) = (outgoing.parts()?, PartList::new());
    check_part_count(all.len(), ranks)?;
    for (rank, part) in all.enumerate() {
        if !part.is_empty() {
            parts.push((rank, bytes(part)));
        }
    }
    Ok(parts)
}

/// Cuts `data` into one part of equal length for each rank.
pub(crate) fn equal_parts<T: Pod>(data: &[T], ranks: usize) -> Result<PartList<'_>, String> {
    if !data.len().is_multiple_of(ranks) {
        return Err(format!("{} elements do not divide evenly among {ranks} ranks", data.len()));
    }
    Ok(data.chunks((data.len() / ranks).max(1)).map(bytes).enumerate().collect())
}

pub(crate) fn alltoall<T: Pod>(comm: &Comm, data: &[T], into: &mut Vec<T>) -> Result<()> {
    let parts = equal_parts(data, comm.size());
    let call = typed::<T>("alltoall").same("length", data.len()).failing(parts.as_ref().err());
    exchange(comm, &call, parts.as_deref().unwrap_or_default(), into).map(drop)
}

pub(crate) fn alltoallv<T: Pod>(
    comm: &Comm,
    outgoing: impl Outgoing<T>,
    into: &mut Parts<T>,
) -> Result<()> {
    shielded(|shield| {
        let parts = shield.run(|| uneven_parts(&outgoing, comm.size()));
        let call = typed::<T>("alltoallv").failing(parts.as_ref().err());
        let parts = parts.as_deref().unwrap_or_default();
        let senders = exchange(comm, &call, parts, &mut into.flat)?;
        into.divide(comm.size(), senders);
        Ok(())
    })
}
