//! `hpc-strided` beside hand-written MPI and ARMCI-MPI, on arrays of 128³ `f64`.
#![cfg_attr(not(feature = "mpi"), allow(unused))]

#[cfg(armci)]
mod armci;
#[cfg(feature = "mpi")]
mod by_hand;
mod ghosts;
mod patches;
mod small;
mod transpose;

use hpc_benches::{BoxError, Timer};

/// The length of each axis. To measure growth, one axis is made longer.
const EDGE: usize = 128;

fn main() -> std::process::ExitCode {
    test_launch::on_two_ranks(cfg!(feature = "mpi"), || hpc_benches::run(cases))
}

fn cases(suite: &mut hpc_benches::Suite<'_>) -> Result<(), hpc_benches::BoxError> {
    small::measure(suite)?;
    patches::measure(suite)?;
    ghosts::measure(suite)?;
    transpose::measure(suite)
}

/// Between nodes, the aim is not to lose much.
fn target_on_two_nodes(bytes: usize) -> f64 {
    if bytes >= 64 << 10 { 0.9 } else { 0.7 }
}

/// Makes one step before the timed ones, since setting up a sample has moved its data between caches.
fn repeat_warm(
    timer: &mut Timer<'_>,
    mut step: impl FnMut() -> Result<(), BoxError>,
) -> Result<(), BoxError> {
    step()?;
    timer.repeat(step)
}
