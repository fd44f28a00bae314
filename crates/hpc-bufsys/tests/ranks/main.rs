//! The tests that run on threads, in the simulator and on MPI.

mod absurd_sizes;
mod allocation;
#[path = "../bounds/counting.rs"]
mod counting;
mod declaring;
mod ghosts;
mod grids;
mod migration;
mod packing;
mod random_graphs;
mod rounds;
mod streaming;

use hpc_bufsys::{BufferSystem, Error, Peers};
use hpc_collectives::Collectives;
use hpc_comm::{BoxError, Comm};

type Outcome = Result<(), BoxError>;

fn main() -> std::process::ExitCode {
    let tests = [
        absurd_sizes::tests(),
        allocation::tests(),
        declaring::tests(),
        ghosts::tests(),
        grids::tests(),
        migration::tests(),
        packing::tests(),
        random_graphs::tests(),
        rounds::tests(),
        streaming::tests(),
    ];
    hpc_comm::testing::main(tests.concat())
}

/// The next and the previous rank of a ring.
fn ring(comm: &Comm) -> (usize, usize) {
    ((comm.rank() + 1) % comm.size(), (comm.rank() + comm.size() - 1) % comm.size())
}

/// Each rank sends to the next, and hears from the previous one.
fn ring_peers(comm: &Comm) -> Peers {
    let (next, previous) = ring(comm);
    Peers::directed([next], [previous])
}

/// Sends what is packed. Returns the source and the `usize`s of each message, in rank order.
fn exchange(buffers: &mut BufferSystem) -> Result<Vec<(usize, Vec<usize>)>, Error> {
    let (mut round, mut heard) = (buffers.send_all()?, Vec::new());
    while let Some(mut message) = round.recv_in_rank_order()? {
        heard.push((message.source(), std::iter::from_fn(|| message.get().ok()).collect()));
    }
    Ok(heard)
}

/// One round around the ring, which must bring exactly `value`.
fn check_next_round(comm: &Comm, buffers: &mut BufferSystem, value: usize) -> Outcome {
    let (next, previous) = ring(comm);
    buffers.to(next)?.put(&value);
    assert_eq!(exchange(buffers)?, [(previous, vec![value])]);
    Ok(())
}

/// All ranks must have got one error, which holds `phrase`.
fn refused<T: std::fmt::Debug>(comm: &Comm, outcome: Result<T, Error>, phrase: &str) -> Outcome {
    let message = outcome.expect_err(phrase).to_string();
    assert!(message.contains(phrase), "{message:?} lacks {phrase:?}");
    assert_eq!(comm.allgather_values(&message)?, vec![message; comm.size()]);
    Ok(())
}
