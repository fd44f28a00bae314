//! The tests that run on threads, in the simulator and on MPI.
// A block of one axis is a list of one range.
#![allow(clippy::single_range_in_vec_init)]

mod arrays;
mod background;
#[cfg(unix)]
mod faults;
mod refusals;
mod reports;
mod snapshots;
mod support;
mod writing;

fn main() -> std::process::ExitCode {
    let tests = [
        arrays::tests(),
        background::tests(),
        #[cfg(unix)]
        faults::tests(),
        refusals::tests(),
        reports::tests(),
        snapshots::tests(),
        writing::tests(),
    ];
    hpc_comm::testing::main(tests.concat())
}
