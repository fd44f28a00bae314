//! Benchmarks across ranks, each beside its hand-written MPI peer and its limit.
//!
//! Criterion runs on rank 0 and leads. For each of its samples all ranks time our code, the peers
//! and the limit in turn, so that all three meet the same machine. A sample is the slowest rank's
//! time. Without the `mpi` feature the ranks are threads, and there are no peers.

mod row;
mod suite;
mod timer;

use std::process::ExitCode;

pub use hpc_comm::{BoxError, Comm};
#[cfg(feature = "mpi")]
pub use mpi_sys;
pub use suite::{Case, Side, Suite};
pub use timer::Timer;

/// Measures those of `cases` that the command line names, on this rank.
pub fn run(cases: fn(&mut Suite<'_>) -> Result<(), BoxError>) -> ExitCode {
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    hpc_comm::run(|comm| cases(&mut Suite::new(comm, filter.clone())?))
}

/// The manual's examples are tested here, since this package sees the crates that they use.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/testing.md")]
struct Manual;
