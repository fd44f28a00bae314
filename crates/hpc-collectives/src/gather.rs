//! Gather and scatter: personal exchanges with one receiver, or one sender.

use bytemuck::Pod;
use hpc_comm::Comm;
use hpc_comm::internal::collective::Signature;

use crate::bytes::Store;
use crate::error::{Result, rooted, typed};
use crate::exchange::{Letters, Senders, exchange};

/// Returns `None`, and leaves `into` alone, except on the root.
pub(crate) fn gather(
    comm: &Comm,
    call: Signature,
    own: &[u8],
    root: usize,
    into: &mut dyn Store,
) -> Result<Option<Senders>> {
    let letter = (root < comm.size() && !own.is_empty()).then_some((root, own));
    let (is_root, mut nothing) = (comm.rank() == root, Vec::<u8>::new());
    let into = if is_root { into } else { &mut nothing };
    let senders = exchange(comm, &rooted(comm, call, root), letter.as_slice(), into)?;
    Ok(is_root.then_some(senders))
}

/// Only the root calls `letters`.
pub(crate) fn scatter<'a, T: Pod>(
    comm: &Comm,
    name: &'static str,
    letters: impl FnOnce() -> Result<Letters<'a>, String>,
    root: usize,
    into: &mut Vec<T>,
) -> Result<()> {
    let letters = if comm.rank() == root { letters() } else { Ok(Letters::new()) };
    let call = rooted(comm, typed::<T>(name), root).failing(letters.as_ref().err());
    exchange(comm, &call, letters.as_deref().unwrap_or_default(), into).map(drop)
}
