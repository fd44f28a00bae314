//! Collectives on serde values. Users' code runs between the collective steps, never inside one.

use hpc_comm::internal::bytes::{read_value, write_value};
use hpc_comm::internal::collective::{Signature, agree};
use hpc_comm::{Comm, ErrorKind};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::allgather::allgather;
use crate::broadcast::broadcast;
use crate::error::{Result, typed};
use crate::exchange::gather;
use crate::parts::Parts;
use crate::shield::shielded;

fn encode<T: Serialize>(value: &T) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    write_value(value, &mut bytes)
        .map_err(|cause| format!("its value does not serialize: {cause}"))?;
    Ok(bytes)
}

/// A value's bytes, and the signature of the call that sends them.
fn with_signature<T>(name: &'static str, bytes: Result<Vec<u8>, String>) -> (Vec<u8>, Signature) {
    let call = typed::<T>(name).failing(bytes.as_ref().err());
    (bytes.unwrap_or_default(), call)
}

fn decode<T: DeserializeOwned>(source: usize, bytes: &[u8]) -> Result<T, String> {
    read_value(bytes)
        .map_err(|cause| format!("the value of rank {source} does not deserialize: {cause}"))
}

/// Leaves `into` empty unless every value is there.
fn decode_all<T: DeserializeOwned>(parts: &Parts<u8>, into: &mut Vec<T>) -> Result<(), String> {
    let mut values = std::mem::take(into);
    values.clear();
    for (source, bytes) in parts.iter().enumerate() {
        values.push(decode(source, bytes)?);
    }
    *into = values;
    Ok(())
}

/// Fails on every rank if one could not decode.
fn settle<T>(comm: &Comm, name: &'static str, decoded: Result<T, String>) -> Result<T> {
    agree(comm, &Signature::new(name).failing_as(ErrorKind::InvalidData, decoded.as_ref().err()))?;
    decoded.map_err(hpc_comm::Error::InvalidArgument)
}

pub(crate) fn broadcast_value<T: Serialize + DeserializeOwned>(
    comm: &Comm,
    value: Option<T>,
    root: usize,
) -> Result<T> {
    const NAME: &str = "broadcast_value";
    shielded(|shield| {
        // The closure owns the value, since its `Drop` may panic too.
        let bytes = shield.run(move || match (value, comm.rank() == root) {
            (Some(value), true) => encode(&value),
            (None, true) => Err("it is the root, and has no value".to_owned()),
            (_, false) => Ok(Vec::new()),
        });
        let (mut bytes, call) = with_signature::<T>(NAME, bytes);
        let len = bytes.len();
        broadcast(comm, call, (&mut bytes, len), root)?;
        // The root decodes too. So all ranks return the same value, and a value that does not
        // deserialize fails in a job of one rank as well.
        settle(comm, NAME, shield.run(|| decode(root, &bytes)))
    })
}

/// Gives all ranks' values to the `root`, or to every rank if there is none.
pub(crate) fn gather_values<T: Serialize + DeserializeOwned>(
    comm: &Comm,
    value: &T,
    root: Option<usize>,
    into: &mut Vec<T>,
) -> Result<()> {
    let name = if root.is_some() { "gather_values" } else { "allgather_values" };
    shielded(|shield| {
        let (bytes, call) = with_signature::<T>(name, shield.run(|| encode(value)));
        let mut parts = Parts::new();
        let senders = match root {
            Some(root) => gather(comm, call, &bytes, root, &mut parts.flat)?,
            None => Some(allgather(comm, &call, &bytes, &mut parts.flat)?),
        };
        let decoded = senders.map_or(Ok(()), |senders| {
            parts.divide(comm.size(), senders);
            shield.run(|| decode_all(&parts, into))
        });
        settle(comm, name, decoded)
    })
}
