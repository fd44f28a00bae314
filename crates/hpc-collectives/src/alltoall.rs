//! All-to-all, of equal and of unequal parts.

use bytemuck::Pod;
use hpc_comm::Comm;

use crate::bytes::bytes;
use crate::error::{Result, typed};
use crate::exchange::{Letters, exchange};
use crate::parts::{Outgoing, Parts, check_part_count};
use crate::shield::shielded;

/// One letter for each part of `outgoing` that is not empty.
#[inline]
pub(crate) fn letters<'a, T: Pod>(
    outgoing: &'a impl Outgoing<T>,
    ranks: usize,
) -> Result<Letters<'a>, String> {
    let (parts, mut letters) = (outgoing.parts()?, Letters::new());
    check_part_count(parts.len(), ranks)?;
    for (rank, part) in parts.enumerate() {
        if !part.is_empty() {
            letters.push((rank, bytes(part)));
        }
    }
    Ok(letters)
}

/// The same for `data` in equal parts.
pub(crate) fn equal_letters<T: Pod>(data: &[T], ranks: usize) -> Result<Letters<'_>, String> {
    if !data.len().is_multiple_of(ranks) {
        return Err(format!("{} elements do not divide evenly among {ranks} ranks", data.len()));
    }
    Ok(data.chunks((data.len() / ranks).max(1)).map(bytes).enumerate().collect())
}

pub(crate) fn alltoall<T: Pod>(comm: &Comm, data: &[T], into: &mut Vec<T>) -> Result<()> {
    let letters = equal_letters(data, comm.size());
    let call = typed::<T>("alltoall").same("length", data.len()).failing(letters.as_ref().err());
    exchange(comm, &call, letters.as_deref().unwrap_or_default(), into).map(drop)
}

pub(crate) fn alltoallv<T: Pod>(
    comm: &Comm,
    outgoing: impl Outgoing<T>,
    into: &mut Parts<T>,
) -> Result<()> {
    shielded(|shield| {
        let letters = shield.run(|| letters(&outgoing, comm.size()));
        let call = typed::<T>("alltoallv").failing(letters.as_ref().err());
        let letters = letters.as_deref().unwrap_or_default();
        let senders = exchange(comm, &call, letters, &mut into.flat)?;
        into.divide(comm.size(), senders);
        Ok(())
    })
}
