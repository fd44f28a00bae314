//! Benchmarks across ranks, each beside its hand-written MPI peer and its limit.
//!
//! Criterion runs on rank 0 and leads. For each of its samples all ranks time our code, the peers
//! and the limit in turn, so that all three meet the same machine. A sample is the slowest rank's
//! time. Without the `mpi` feature the ranks are threads, and there are no peers.

mod clock;
mod limit;
mod row;
mod suite;
mod timer;

use std::process::ExitCode;

pub use clock::Clock;
pub use hpc_comm::{BoxError, Comm};
pub use limit::Handover;
#[cfg(feature = "mpi")]
pub use mpi_sys;
pub use row::LAYOUT_VARIABLE;
pub use suite::{Case, Side, Suite};
pub use timer::Timer;

/// Makes a peer's calls to MPI, which must be sound. A build without MPI never asks for a peer.
#[macro_export]
macro_rules! by_hand {
    ($($code:tt)*) => {{
        #[cfg(feature = "mpi")]
        #[allow(unsafe_code, clippy::macro_metavars_in_unsafe)]
        // SAFETY: the peers pass live handles, and buffers of the lengths that they state. Errors on
        // their communicators are fatal.
        let result = unsafe {
            use $crate::mpi_sys::*;
            $($code)*
        };
        #[cfg(not(feature = "mpi"))]
        let result = $crate::no_peer();
        result
    }};
}

/// Stands for a peer in a build without MPI.
pub fn no_peer<T>() -> T {
    unreachable!("there are no peers")
}

#[cfg(feature = "mpi")]
#[allow(unsafe_code)]
unsafe extern "C" {
    /// `MPI_IN_PLACE`, which `mpi-sys` lacks and `hpc-comm` links in.
    #[link_name = "hpc_comm_in_place"]
    pub safe fn in_place() -> *mut std::ffi::c_void;
}

/// A number of bytes, as the names of cases give it.
pub fn size_name(bytes: usize) -> String {
    match bytes {
        ..1024 => format!("{bytes} B"),
        1024..0x10_0000 => format!("{} KiB", bytes >> 10),
        _ => format!("{} MiB", bytes >> 20),
    }
}

type Cases = fn(&mut Suite<'_>) -> Result<(), BoxError>;

fn measure(comm: &Comm, cases: Cases) -> Result<(), BoxError> {
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    cases(&mut Suite::new(comm, filter)?)
}

/// Measures those of `cases` that the command line names, on this rank.
pub fn run(cases: Cases) -> ExitCode {
    hpc_comm::run(|comm| measure(comm, cases))
}

/// Like [`run`], on one thread, for `cases` that start jobs of their own.
pub fn run_alone(cases: Cases) -> ExitCode {
    let outcome = hpc_comm::Threads::new(1).run(|comm| measure(comm, cases));
    outcome.map_err(|error| eprintln!("error: {error}")).map_or(1, |_| 0).into()
}

/// The manual's examples are tested here, since this package sees the crates that they use.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/testing.md")]
#[doc = include_str!("../../docs/scaling.md")]
#[doc = include_str!("../../docs/profiling.md")]
struct Manual;
