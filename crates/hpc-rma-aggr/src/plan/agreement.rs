//! The header exchanges between the steps of a call.

use std::path::Path;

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

/// Collective. Each rank gets its own value back if all succeeded, and otherwise the same error.
pub(crate) fn agree_on<T>(
    comm: &Comm,
    call: Signature,
    path: &Path,
    outcome: Result<T, Fault>,
) -> Result<T> {
    agree(comm, &call.failing_with(outcome.as_ref().err()))
        .map_err(|error| Error::agreed(comm, error, path))?;
    Ok(outcome.expect("a fault fails the agreement"))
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
