//! Collectives on serde values. Users' code runs between the collective steps, never inside one.

use hpc_comm::Comm;
use hpc_comm::internal::{Call, agree};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::allgather::allgather;
use crate::broadcast::broadcast;
use crate::error::{Result, typed};
use crate::exchange::Senders;
use crate::gather::gather;
use crate::parts::Parts;

/// The value's bytes, and the header of the call that sends them.
fn encode<T: Serialize>(name: &'static str, value: &T) -> (Vec<u8>, Call) {
    let bytes = postcard::to_stdvec(value);
    let cause = bytes.as_ref().err().map(|error| format!("its value does not serialize: {error}"));
    (bytes.unwrap_or_default(), typed::<T>(name).failing(cause))
}

fn decode<T: DeserializeOwned>(source: usize, bytes: &[u8]) -> Result<T, String> {
    let cause = match postcard::take_from_bytes(bytes) {
        Ok((value, [])) => return Ok(value),
        Ok((_, rest)) => format!("{} bytes are left over", rest.len()),
        Err(postcard::Error::WontImplement) => "it needs a self-describing format".to_owned(),
        Err(error) => error.to_string(),
    };
    Err(format!("the value of rank {source} does not deserialize: {cause}"))
}

fn decode_all<T: DeserializeOwned>(
    comm: &Comm,
    mut parts: Parts<u8>,
    senders: Senders,
    into: &mut Vec<T>,
) -> Result<(), String> {
    parts.divide(comm.size(), senders);
    into.clear();
    for (source, bytes) in parts.iter().enumerate() {
        let value = decode(source, bytes).inspect_err(|_| into.clear())?;
        into.push(value);
    }
    Ok(())
}

/// Fails on every rank if one could not decode.
fn settle<T>(comm: &Comm, name: &'static str, decoded: Result<T, String>) -> Result<T> {
    agree(comm, &Call::new(name).failing(decoded.as_ref().err()))?;
    decoded.map_err(hpc_comm::Error::InvalidArgument)
}

pub(crate) fn broadcast_value<T: Serialize + DeserializeOwned>(
    comm: &Comm,
    value: Option<T>,
    root: usize,
) -> Result<T> {
    const NAME: &str = "broadcast_value";
    let value = value.filter(|_| comm.rank() == root);
    let missing = (comm.rank() == root).then_some("it is the root, and has no value");
    let (mut bytes, call) = match &value {
        Some(value) => encode(NAME, value),
        None => (Vec::new(), typed::<T>(NAME).failing(missing)),
    };
    let len = bytes.len();
    broadcast(comm, call, (&mut bytes, len), root)?;
    // The root decodes too, so that all ranks hold the same and one rank alone meets the same errors.
    drop(value);
    settle(comm, NAME, decode(root, &bytes))
}

pub(crate) fn gather_values<T: Serialize + DeserializeOwned>(
    comm: &Comm,
    value: &T,
    root: usize,
    into: &mut Vec<T>,
) -> Result<()> {
    const NAME: &str = "gather_values";
    let ((bytes, call), mut parts) = (encode(NAME, value), Parts::new());
    let senders = gather(comm, call, &bytes, root, &mut parts.flat)?;
    settle(comm, NAME, senders.map_or(Ok(()), |senders| decode_all(comm, parts, senders, into)))
}

pub(crate) fn allgather_values<T: Serialize + DeserializeOwned>(
    comm: &Comm,
    value: &T,
    into: &mut Vec<T>,
) -> Result<()> {
    const NAME: &str = "allgather_values";
    let ((bytes, call), mut parts) = (encode(NAME, value), Parts::new());
    let senders = allgather(comm, &call, &bytes, &mut parts.flat)?;
    settle(comm, NAME, decode_all(comm, parts, senders, into))
}
