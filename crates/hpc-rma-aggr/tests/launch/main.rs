//! What only a whole job shows: a real full disk, a real kill, permissions and the environment.

#[cfg(target_os = "linux")]
mod disasters;
#[cfg(target_os = "linux")]
mod quirks;
mod settings;
#[cfg(target_os = "linux")]
mod shared;

use std::process::ExitCode;

use hpc_comm::{BoxError, Comm};
use hpc_rma_aggr::{Config, Error, Extent, Plan};

fn main() -> ExitCode {
    let (scenarios, checks): (Vec<_>, Vec<_>) = [
        #[cfg(target_os = "linux")]
        (disasters::SCENARIOS, disasters::checks()),
        #[cfg(target_os = "linux")]
        (shared::SCENARIOS, shared::checks()),
        (settings::SCENARIOS, settings::checks()),
    ]
    .into_iter()
    .unzip();
    test_launch::main(&scenarios.concat(), checks.concat())
}

/// A plan in which the ranks take turns with 64 bytes, until each has `len`.
fn interleaved(comm: &Comm, config: &Config, len: usize) -> Result<Plan, Error> {
    let (rank, ranks) = (comm.rank() as u64, comm.size() as u64);
    Plan::new(comm, config, &[Extent::strided(64 * rank, 64, 64 * ranks, len as u64 / 64)])
}

/// The positive sign that all ranks have come this far.
fn sign_off(comm: &Comm) -> Result<(), BoxError> {
    comm.barrier()?;
    if comm.rank() == 0 {
        println!("{}", test_launch::SIGN_OFF);
    }
    Ok(())
}
