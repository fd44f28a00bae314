//! Gather and scatter: exchanges with one receiver, or one sender.

use bytemuck::Pod;
use hpc_comm::Comm;
use hpc_comm::internal::collective::Signature;

use crate::bytes::Store;
use crate::error::{Result, rooted, typed};
use crate::exchange::{PartList, Senders, exchange};

/// Returns `None`, and leaves `into` alone, except on the root.
pub(crate) fn gather(
    comm: &Comm,
    call: Signature,
    own: &[u8],
    root: usize,
    into: &mut dyn Store,
) -> Result<Option<Senders>> {
    let part = (root < comm.size() && !own.is_empty()).then_some((root, own));
    let (is_root, mut nothing) = (comm.rank() == root, Vec::<u8>::new());
    let into = if is_root { into } else { &mut nothing };
    let senders = exchange(comm, &rooted(comm, call, root), part.as_slice(), into)?;
    Ok(is_root.then_some(senders))
}

/// Only the root calls `parts`.
pub(crate) fn scatter<'a, T: Pod>(
    comm: &Comm,
    name: &'static str,
    parts: impl FnOnce() -> Result<PartList<'a>, String>,
    root: usize,
    into: &mut Vec<T>,
) -> Result<()> {
    let parts = if comm.rank() == root { parts() } else { Ok(PartList::new()) };
    let call = rooted(comm, typed::<T>(name), root).failing(parts.as_ref().err());
    exchange(comm, &call, parts.as_deref().unwrap_or_default(), into).map(drop)
}
