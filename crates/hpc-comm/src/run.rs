//! The entry point of a program.

use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use crate::backend::threads::Threads;
use crate::base::error::{BoxError, Error, Result};
use crate::base::print::print_failure;
use crate::base::settings;
use crate::comm::handle::Comm;

/// How long the other threads get to stop by themselves after one has failed.
const GRACE: Duration = Duration::from_secs(2);

/// Runs `program` on every rank, and returns the status for `main` to exit with.
///
/// With the `mpi` feature the ranks are MPI's processes. Without it they are `HPC_RANKS` threads
/// (1 by default), and so they are if `HPC_RANKS` is set and no launcher started the program. A
/// command in the shell of `srun --pty`, or a rank's child process, does not count as launched.
///
/// An error or a panic on one rank ends the whole job within seconds, with a non-zero status and a
/// message that names the rank. On MPI this can be called once in a process.
///
/// ```
/// fn main() -> std::process::ExitCode {
///     hpc_comm::run(|comm| {
///         println!("rank {} of {} on node {}", comm.rank(), comm.size(), comm.node());
///         Ok(comm.barrier()?)
///     })
/// }
/// ```
pub fn run(program: impl Fn(&Comm) -> Result<(), BoxError> + Sync) -> ExitCode {
    Options::new().run(program)
}

/// What a program chooses before its first [`Comm`] exists.
///
/// ```
/// fn main() -> std::process::ExitCode {
///     hpc_comm::Options::new().progress_thread(true).run(|comm| Ok(comm.barrier()?))
/// }
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Options {
    progress_thread: bool,
}

impl Options {
    /// The choices of [`run`]: no progress thread.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives each rank a thread that serves its windows and moves its transfers, while the rank
    /// computes, sleeps or blocks in MPI calls of its own. All ranks must choose alike, and
    /// `HPC_PROGRESS` overrides the choice.
    ///
    /// A job on one node never starts the thread. On several, it needs `MPI_THREAD_MULTIPLE`. It
    /// never runs any of the program's code.
    pub fn progress_thread(mut self, progress_thread: bool) -> Self {
        self.progress_thread = progress_thread;
        self
    }

    /// Does what [`run`] does, with these choices.
    pub fn run(&self, program: impl Fn(&Comm) -> Result<(), BoxError> + Sync) -> ExitCode {
        let outcome = try_run(self, program);
        outcome.map_err(print_failure).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
    }

    /// Does what [`Comm::from_mpi`] does, with these choices.
    #[cfg(feature = "mpi")]
    pub fn adopt(&self, communicator: &impl mpi::topology::Communicator) -> Result<Comm> {
        Comm::adopt(communicator, self.progress_thread)
    }
}

fn try_run(
    options: &Options,
    program: impl Fn(&Comm) -> Result<(), BoxError> + Sync,
) -> Result<()> {
    let launcher = settings::launcher();
    let threads = if launcher.is_some() { None } else { settings::thread_ranks()? };
    #[cfg(feature = "mpi")]
    if threads.is_none() {
        return crate::backend::mpi::process::run(options.progress_thread, program);
    }
    if let Some((variable, ranks)) = launcher {
        return Err(Error::Launcher {
            cause: format!(
                "a launcher started {ranks} ranks (says {variable}), but this program was built without \
             the `mpi` feature, so each would run alone: rebuild it with `--features hpc-comm/mpi`, \
             or with the `mpi` feature of the crate that it depends on"
            ),
        });
    }
    let (failures, failure) = mpsc::channel();
    std::thread::scope(|scope| {
        // A rank that computes for hours would learn of the end only at its next call.
        scope.spawn(move || {
            if let Ok(reason) = failure.recv()
                && failure.recv_timeout(GRACE) == Err(RecvTimeoutError::Timeout)
            {
                print_failure(reason);
                std::process::exit(1);
            }
        });
        let job = Threads::new(threads.unwrap_or(1)).progress_thread(options.progress_thread);
        job.run_watched(program, Some(failures)).map(drop)
    })
}
