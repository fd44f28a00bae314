//! The checks of settings and launchers by themselves, so that a build without MPI is quick to test.

#[path = "launch/common.rs"]
mod common;
#[path = "launch/settings.rs"]
mod settings;

use self::common::{sign_off, window};

fn main() -> std::process::ExitCode {
    test_launch::main(settings::SCENARIOS, settings::checks())
}
