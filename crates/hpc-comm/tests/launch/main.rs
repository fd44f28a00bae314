//! What only a whole job shows: its exit status, its messages, and what it leaves behind.

mod endings;
#[cfg(feature = "mpi")]
mod hosts;
mod resources;
mod settings;

use std::process::ExitCode;

use hpc_comm::internal::{ByteWindow, Call};
use hpc_comm::{Comm, Error};

fn main() -> ExitCode {
    let (scenarios, checks): (Vec<_>, Vec<_>) = [
        (endings::SCENARIOS, endings::checks()),
        #[cfg(feature = "mpi")]
        (hosts::SCENARIOS, hosts::checks()),
        (resources::SCENARIOS, resources::checks()),
        (settings::SCENARIOS, settings::checks()),
    ]
    .into_iter()
    .unzip();
    test_launch::main(&scenarios.concat(), checks.concat())
}

fn window(comm: &Comm, len: usize) -> Result<ByteWindow, Error> {
    ByteWindow::new(comm, &Call::new("a test window"), len, None, |_, _, _| {})
}

/// The positive sign that all ranks have come this far.
fn sign_off(comm: &Comm) -> Result<(), hpc_comm::BoxError> {
    comm.barrier()?;
    if comm.rank() == 0 {
        println!("{}", test_launch::SIGN_OFF);
    }
    Ok(())
}
