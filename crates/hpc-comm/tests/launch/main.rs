//! What only a whole job shows: its exit status, its messages, and what it leaves behind.

mod common;
mod endings;
#[cfg(feature = "mpi")]
mod hosts;
mod limits;
mod one_sided;
mod profile;
mod profile_page;
#[cfg(feature = "mpi")]
mod progress_thread;
mod resources;
mod settings;
mod waiting;

use std::process::ExitCode;

use self::common::{sign_off, window};

fn main() -> ExitCode {
    let (scenarios, checks): (Vec<_>, Vec<_>) = [
        (waiting::SCENARIOS, waiting::checks()),
        (endings::SCENARIOS, endings::checks()),
        #[cfg(feature = "mpi")]
        (hosts::SCENARIOS, hosts::checks()),
        (limits::SCENARIOS, limits::checks()),
        (one_sided::SCENARIOS, one_sided::checks()),
        (profile::SCENARIOS, profile::checks()),
        (profile_page::SCENARIOS, profile_page::checks()),
        #[cfg(feature = "mpi")]
        (progress_thread::SCENARIOS, progress_thread::checks()),
        (resources::SCENARIOS, resources::checks()),
        (settings::SCENARIOS, settings::checks()),
    ]
    .into_iter()
    .unzip();
    test_launch::main(&scenarios.concat(), checks.concat())
}

/// One of this process's sizes, such as `VmSize:`.
fn status_kib(key: &str) -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(key)).unwrap();
    line.trim_end_matches("kB").trim().parse().unwrap()
}
