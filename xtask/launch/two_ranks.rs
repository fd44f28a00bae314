//! Lets `cargo bench` start a program that needs ranks.

use std::process::ExitCode;
use std::time::Duration;

use crate::{Installation, Launcher};

/// Runs `rank` if something has started this program's ranks. Otherwise it starts two, with the
/// same arguments: on the MPI of `MPICC` if `uses_mpi`, or else on threads.
pub fn on_two_ranks(uses_mpi: bool, rank: impl FnOnce() -> ExitCode) -> ExitCode {
    let signs = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "HPC_RANKS"];
    if signs.iter().any(|name| std::env::var_os(name).is_some()) {
        return rank();
    }
    let mpi = uses_mpi.then(|| Installation::of_environment().expect("the MPI of this build"));
    let program = std::env::current_exe().expect("a program knows its path");
    let job = Launcher { mpi, nodes: 1 }.job(2, program).args(std::env::args_os().skip(1));
    let status = job.time_limit(Some(Duration::from_secs(1200))).command().status();
    match status.expect("the launcher starts").success() {
        true => ExitCode::SUCCESS,
        false => ExitCode::FAILURE,
    }
}
