//! Starts programs under an MPI launcher, on one node or on several, or on threads.
//!
//! `cargo xtask` uses it, and so do the `launch` test targets: tests of what only a whole process
//! shows, such as its exit status. Under `cargo test` those run on threads.

mod armci;
mod checks;
mod installation;
mod job;
mod spans;
mod two_ranks;

pub use armci::Armci;
pub use checks::{Check, SCENARIO, Scenario, main};
pub use installation::{Flavour, Installation};
pub use job::{Job, Launcher, Outcome, SIGN_OFF, can_make_namespaces, workspace};
pub use spans::spans_of;
pub use two_ranks::on_two_ranks;

/// The Python that has h5py, netCDF4, VTK and yt, which `cargo xtask test --install` sets up. If it
/// is missing, this says on stderr that the caller's test is skipped.
pub fn python() -> Option<std::process::Command> {
    use std::io::Write;
    let path = workspace().join("target/python/bin/python");
    if !path.exists() {
        // Past the harness, which hides what a passing test prints.
        _ = writeln!(
            std::io::stderr(),
            "SKIPPED: a test needs {path:?}: `cargo xtask test --install`"
        );
        return None;
    }
    Some(std::process::Command::new(path))
}
