//! Collectives on serde values. Users' code runs between the collective steps, never inside one.

use hpc_comm::Comm;
use hpc_comm::internal::bytes::{read_value, write_value};
use hpc_comm::internal::collective::{Signature, agree};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::allgather::allgather;
use crate::broadcast::broadcast;
use crate::error::{Result, typed};
use crate::exchange::Senders;
use crate::gather::gather;
use crate::parts::Parts;
use crate::shield::{Shield, shielded};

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

fn decode_all<T: DeserializeOwned>(
    comm: &Comm,
    shield: &mut Shield,
    mut parts: Parts<u8>,
    senders: Senders,
    into: &mut Vec<T>,
) -> Result<(), String> {
    parts.divide(comm.size(), senders);
    shield.run(|| {
        // `into` stays empty until every value is there.
        let mut values = std::mem::take(into);
        values.clear();
        for (source, bytes) in parts.iter().enumerate() {
            values.push(decode(source, bytes)?);
        }
        *into = values;
        Ok(())
    })
}

/// Fails on every rank if one could not decode.
fn settle<T>(comm: &Comm, name: &'static str, decoded: Result<T, String>) -> Result<T> {
    agree(comm, &Signature::new(name).failing(decoded.as_ref().err()))?;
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

pub(crate) fn gather_values<T: Serialize + DeserializeOwned>(
    comm: &Comm,
    value: &T,
    root: usize,
    into: &mut Vec<T>,
) -> Result<()> {
    const NAME: &str = "gather_values";
    shielded(|shield| {
        let (bytes, call) = with_signature::<T>(NAME, shield.run(|| encode(value)));
        let mut parts = Parts::new();
        let senders = gather(comm, call, &bytes, root, &mut parts.flat)?;
        let decode = |senders| decode_all(comm, shield, parts, senders, into);
        settle(comm, NAME, senders.map_or(Ok(()), decode))
    })
}

pub(crate) fn allgather_values<T: Serialize + DeserializeOwned>(
    comm: &Comm,
    value: &T,
    into: &mut Vec<T>,
) -> Result<()> {
    const NAME: &str = "allgather_values";
    shielded(|shield| {
        let (bytes, call) = with_signature::<T>(NAME, shield.run(|| encode(value)));
        let mut parts = Parts::new();
        let senders = allgather(comm, &call, &bytes, &mut parts.flat)?;
        settle(comm, NAME, decode_all(comm, shield, parts, senders, into))
    })
}
