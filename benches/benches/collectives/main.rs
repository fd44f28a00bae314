//! `hpc-collectives` beside hand-written MPI.
#![cfg_attr(not(feature = "mpi"), allow(unused))]

mod each;
mod exchanges;
mod ordering;
mod peer;
mod sums;

fn main() -> std::process::ExitCode {
    test_launch::on_two_ranks(cfg!(feature = "mpi"), || hpc_benches::run(cases))
}

fn cases(suite: &mut hpc_benches::Suite<'_>) -> Result<(), hpc_benches::BoxError> {
    each::measure(suite)?;
    sums::measure(suite)?;
    ordering::measure(suite)?;
    exchanges::measure(suite)
}
