//! Serde values arrive as themselves, or not at all. The collectives use the same encoding.

mod attributes;
mod foreign;
mod plain;

use hpc_bufsys::{BufferSystem, Error, Message, Peers, SendBuffer};
use hpc_comm::Threads;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Packs a message to oneself, and unpacks it on a thread with Rust's usual stack of 2 MiB.
fn looped<R: Send>(
    pack: impl Fn(&mut SendBuffer<'_>) -> Result<(), Error> + Sync,
    unpack: impl Fn(&mut Message<'_>) -> Result<R, Error> + Sync,
) -> Result<R, Error> {
    let job = Threads::new(1).run(|comm| {
        let mut buffers = BufferSystem::new(comm, Peers::symmetric([0]))?;
        if let Err(error) = pack(&mut buffers.to(0)?) {
            return Ok(Err(error));
        }
        let mut round = buffers.send_all()?;
        let mut message = round.recv()?.ok_or("no message")?;
        Ok(std::thread::scope(|scope| scope.spawn(|| unpack(&mut message)).join().unwrap()))
    });
    job.unwrap().remove(0)
}

fn sent_as<T: DeserializeOwned + Send>(value: &(impl Serialize + Sync)) -> Result<T, Error> {
    looped(|buffer| buffer.serialize(value).map(drop), |message| message.deserialize())
}

#[track_caller]
fn arrives<T: Serialize + DeserializeOwned + PartialEq + std::fmt::Debug + Send + Sync>(value: T) {
    assert_eq!(sent_as::<T>(&value).unwrap(), value);
}

#[track_caller]
fn refused<T>(outcome: Result<T, Error>, phrase: &str) {
    let message = outcome.err().expect(phrase).to_string();
    assert!(message.contains(phrase), "{message:?} lacks {phrase:?}");
}

fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
