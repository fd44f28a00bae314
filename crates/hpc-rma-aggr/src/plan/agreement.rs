//! The header exchanges between the steps of a call.

use std::path::Path;

use bytemuck::{Pod, bytes_of, bytes_of_mut, pod_read_unaligned};
use hpc_comm::Comm;
use hpc_comm::internal::collective::{Signature, agree, collective};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Fault, Result};

/// A call in which all ranks must name the same file.
pub(crate) fn call_on(name: &'static str, path: &Path) -> Signature {
    // The quoted form keeps apart paths that are not Unicode.
    Signature::new(name).same("path", format!("{path:?}"))
}

/// Collective. All ranks get the same error if any has a `fault`.
pub(crate) fn agree_on(
    comm: &Comm,
    call: Signature,
    path: &Path,
    fault: Option<Fault>,
) -> Result<()> {
    agree(comm, &call.failing_with(fault.as_ref()))
        .map_err(|error| Error::agreed(comm, error, path))
}

/// Collective. All ranks get the `merge` of their values, in rank order, unless `call` fails.
pub(super) fn fold<T: Pod>(
    comm: &Comm,
    call: &Signature,
    mut value: T,
    merge: fn(T, T) -> T,
) -> Result<T, hpc_comm::Error> {
    let merge = |ours: &mut [u8], theirs: &[u8]| {
        let merged = merge(pod_read_unaligned(ours), pod_read_unaligned(theirs));
        ours.copy_from_slice(bytes_of(&merged));
    };
    let bytes = bytes_of_mut(&mut value);
    collective(comm, call.name(), async |ctx| ctx.fold_in_place(call, bytes, merge).await)?;
    Ok(value)
}

/// Collective. All ranks get the value of the lowest rank that has one, or the same error if any
/// rank has a fault.
pub(crate) fn publish<T: Serialize + DeserializeOwned>(
    comm: &Comm,
    call: Signature,
    path: &Path,
    outcome: Result<Option<T>, Fault>,
) -> Result<Option<T>> {
    let call = call.failing_with(outcome.as_ref().err());
    let value = outcome.ok().flatten();
    collective(comm, call.name(), async |ctx| ctx.fold_value(&call, &value, Option::or).await)
        .map_err(|error| Error::agreed(comm, error, path))
}
