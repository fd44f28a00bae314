//! `hpc-comm` beside hand-written MPI.
#![cfg_attr(not(feature = "mpi"), allow(unused))]

mod communicators;
mod messages;
mod regions;

fn main() -> std::process::ExitCode {
    test_launch::on_two_ranks(cfg!(feature = "mpi"), || hpc_benches::run(cases))
}

fn cases(suite: &mut hpc_benches::Suite<'_>) -> Result<(), hpc_benches::BoxError> {
    messages::measure(suite)?;
    communicators::measure(suite)?;
    regions::measure(suite)
}
