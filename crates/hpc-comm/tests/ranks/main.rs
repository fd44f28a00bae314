//! The tests that run on threads, in the simulator and on MPI.

mod agreement;
mod matching;
mod point_to_point;
mod sharing;
mod splitting;
mod windows;

use hpc_comm::BoxError;

type Outcome = Result<(), BoxError>;

fn main() -> std::process::ExitCode {
    let tests = [
        agreement::tests(),
        matching::tests(),
        point_to_point::tests(),
        sharing::tests(),
        splitting::tests(),
        windows::tests(),
    ];
    hpc_comm::testing::main(tests.concat())
}

/// The next and the previous rank of a ring.
fn ring(comm: &hpc_comm::Comm) -> (usize, usize) {
    ((comm.rank() + 1) % comm.size(), (comm.rank() + comm.size() - 1) % comm.size())
}

/// Bytes that differ with the seed and with the position.
fn pattern(seed: usize, len: usize) -> Vec<u8> {
    (0..len).map(|index| ((index + 31 * seed) % 251) as u8).collect()
}
