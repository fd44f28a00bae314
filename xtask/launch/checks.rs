//! The `main` of a `launch` test target, which is both the test and the program under test.

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};

use crate::Launcher;

/// The variable that names the scenario of a process.
pub const SCENARIO: &str = "HPC_TEST_SCENARIO";

/// A program that checks start with [`Launcher::scenario`]: its name, and its `main`.
pub type Scenario = (&'static str, fn() -> ExitCode);

/// A test that starts jobs, and fails by panicking.
#[derive(Clone, Copy)]
pub struct Check {
    name: &'static str,
    body: fn(&Launcher),
    applies: fn(&Launcher) -> bool,
}

/// A `Vec` of [`Check`]s, each named after its function.
#[macro_export]
macro_rules! checks {
    ($($body:path),* $(,)?) => { vec![$($crate::Check::new(stringify!($body), $body)),*] };
}

impl Check {
    /// A check for threads and for every MPI.
    pub fn new(name: &'static str, body: fn(&Launcher)) -> Self {
        Self { name, body, applies: |_| true }
    }

    /// Reports the check as ignored with the launchers that it does not apply to.
    #[must_use]
    pub fn only_if(self, applies: fn(&Launcher) -> bool) -> Self {
        Self { applies, ..self }
    }

    /// Reports the check as ignored on threads.
    #[must_use]
    pub fn needing_mpi(self) -> Self {
        self.only_if(|launcher| launcher.mpi.is_some())
    }
}

/// Runs the scenario that this process was started for, or else the checks.
pub fn main(scenarios: &[Scenario], checks: impl IntoIterator<Item = Check>) -> ExitCode {
    if let Ok(wanted) = std::env::var(SCENARIO) {
        let found = scenarios.iter().find(|(name, _)| *name == wanted);
        return found.unwrap_or_else(|| panic!("there is no scenario {wanted:?}")).1();
    }
    let handed = std::env::var(Launcher::VARIABLE).ok();
    let launcher = handed
        .map_or(Launcher::THREADS, |json| serde_json::from_str(&json).expect("xtask wrote this"));
    let trial = |check: Check| {
        let (launcher, applies) = (launcher.clone(), (check.applies)(&launcher));
        let run = move || {
            (check.body)(&launcher);
            Ok(())
        };
        Trial::test(check.name, run).with_ignored_flag(!applies)
    };
    libtest_mimic::run(&Arguments::from_args(), checks.into_iter().map(trial).collect()).exit_code()
}
