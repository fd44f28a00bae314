//! The tests that run on threads, in the simulator and on MPI.
//!
//! Most windows hold signed integers of 32 or 64 bits, since others may not take MPI's route.

mod arrays;
mod atomics;
mod bad_input;
mod classic;
mod ghosts;
mod lifetimes;
mod model;
mod mutexes;
mod numbers;
mod open;
mod transfers;

use hpc_comm::{BoxError, Comm};

type Outcome = Result<(), BoxError>;

fn main() -> std::process::ExitCode {
    let tests = [
        arrays::tests(),
        atomics::tests(),
        bad_input::tests(),
        classic::tests(),
        ghosts::tests(),
        lifetimes::tests(),
        model::tests(),
        mutexes::tests(),
        numbers::tests(),
        open::tests(),
        transfers::tests(),
    ];
    hpc_comm::testing::main(tests.concat())
}

/// The next and the previous rank of a ring.
fn ring(comm: &Comm) -> (usize, usize) {
    ((comm.rank() + 1) % comm.size(), (comm.rank() + comm.size() - 1) % comm.size())
}
