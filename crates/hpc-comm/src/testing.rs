//! Write a multi-rank test once, and run it on threads, in the simulator and on MPI.
//!
//! Give the test target `harness = false`, and list the bodies in its `main`:
//!
//! ```
//! use hpc_comm::{BoxError, Comm, rank_tests, testing};
//!
//! fn the_ring_closes(comm: &Comm) -> Result<(), BoxError> {
//!     let (rank, size) = (comm.rank(), comm.size());
//!     let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
//!     let sent = comm.isend(next, vec![rank])?;
//!     assert_eq!(comm.recv::<usize>(previous)?, [previous]);
//!     sent.wait()?;
//!     Ok(())
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     testing::main(rank_tests![the_ring_closes])
//! }
//! ```
//!
//! `cargo test` runs each body on threads and in the simulator, on 1 to 8 ranks in several node
//! layouts. Some of the simulated runs have a slow rank and a low message limit, and some have
//! [`Sim::mpi_windows`]. Some runs of both kinds have progress threads.
//!
//! Built with the `mpi` feature and started by `mpirun`, the same binary runs each body on the
//! launcher's ranks, and every rank ends with the line `rank R of P passed N tests`. Look for those
//! lines: MPICH reports success for a job whose ranks exit early with status 0.

use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use libtest_mimic::{Arguments, Failed, Trial};

use crate::backend::sim::builder::Sim;
use crate::backend::threads::Threads;
use crate::base::clock::Stopwatch;
use crate::base::error::{BoxError, Result};
use crate::base::print::print_failure;
use crate::base::settings;
use crate::comm::handle::Comm;

/// Node labels for the ranks: one rank, full and lone nodes, and uneven, interleaved ones.
const THREAD_LAYOUTS: &[&[usize]] =
    &[&[0], &[0, 0], &[0, 0, 0], &[0, 1], &[0, 0, 1, 1], LAYOUT_WITH_PROGRESS_THREAD];
const LAYOUT_WITH_PROGRESS_THREAD: &[usize] = &[0, 1, 0, 2, 0];
const SIMULATED_LAYOUTS: &[&[usize]] =
    &[&[0], &[0, 0, 0, 0], &[0, 1, 2], &[0, 0, 0, 1, 1, 2, 2], &[0, 1, 2, 0, 1, 2, 0, 0]];
const LOWERED_MESSAGE_LIMIT: usize = 1000;

/// One test body, which every rank runs. It fails by returning an error or by panicking.
#[derive(Debug, Clone)]
#[must_use]
pub struct RankTest {
    name: String,
    body: fn(&Comm) -> Result<(), BoxError>,
    fewest_ranks: usize,
    is_large: bool,
    is_simulated: bool,
    time_limit: Duration,
}

/// A `Vec` of [`RankTest`]s, one for each function given, named after its module and itself.
#[macro_export]
macro_rules! rank_tests {
    ($($body:path),* $(,)?) => {
        vec![$($crate::testing::RankTest::new(
            concat!(module_path!(), "::", stringify!($body)).split_once("::").map_or("", |(_, name)| name),
            $body,
        )),*]
    };
}

impl RankTest {
    /// A test for any number of ranks, with a time limit of two minutes.
    pub fn new(name: impl Into<String>, body: fn(&Comm) -> Result<(), BoxError>) -> Self {
        let time_limit = Duration::from_secs(120);
        Self {
            name: name.into(),
            body,
            fewest_ranks: 1,
            is_large: false,
            is_simulated: true,
            time_limit,
        }
    }

    /// Skips jobs of fewer than `ranks` ranks.
    pub fn at_least_ranks(self, ranks: usize) -> Self {
        Self { fewest_ranks: ranks, ..self }
    }

    /// Runs only under a launcher, and only with `--ignored` or `--include-ignored`.
    pub fn large(self) -> Self {
        Self { is_large: true, ..self }
    }

    /// Keeps a test that needs real time or real threads out of the simulator.
    pub fn without_simulator(self) -> Self {
        Self { is_simulated: false, ..self }
    }

    /// Ends the process if one run of the body takes longer.
    pub fn time_limit(self, time_limit: Duration) -> Self {
        Self { time_limit, ..self }
    }

    fn within_time_limit<R>(&self, run: impl FnOnce() -> R) -> R {
        let (_running, finished) = mpsc::channel::<()>();
        let (name, limit) = (self.name.clone(), self.time_limit);
        std::thread::spawn(move || {
            let mut stopwatch = Stopwatch::default();
            while finished.recv_timeout(Duration::from_millis(100))
                == Err(RecvTimeoutError::Timeout)
            {
                if stopwatch.read(Instant::now()) > limit {
                    print_failure(format_args!("the test {name} has not ended after {limit:?}"));
                    std::process::exit(1);
                }
            }
        });
        run()
    }

    /// The layouts that are large enough, or else one of the smallest size that is.
    fn layouts(&self, usual: &[&[usize]]) -> Vec<Vec<usize>> {
        let layouts: Vec<_> =
            usual.iter().filter(|l| l.len() >= self.fewest_ranks).map(|l| l.to_vec()).collect();
        if layouts.is_empty() {
            vec![(0..self.fewest_ranks).map(|rank| rank / 3).collect()]
        } else {
            layouts
        }
    }

    fn on_threads(&self) -> Result<(), Failed> {
        for nodes in self.layouts(THREAD_LAYOUTS) {
            let job = Threads::new(nodes.len()).nodes(nodes.clone());
            let job = job.progress_thread(nodes == LAYOUT_WITH_PROGRESS_THREAD);
            self.within_time_limit(|| job.run(self.body))
                .map_err(|error| format!("on nodes {nodes:?}: {error}"))?;
        }
        Ok(())
    }

    fn simulated(&self) -> Result<(), Failed> {
        for (seed, nodes) in (0..).step_by(2).zip(self.layouts(SIMULATED_LAYOUTS)) {
            let plain = Sim::new(nodes.len()).nodes(nodes.clone()).seed(seed);
            let harsh = plain
                .clone()
                .seed(seed + 1)
                .slow_rank(nodes.len() / 2)
                .progress_thread(seed % 8 != 0)
                .message_limit(LOWERED_MESSAGE_LIMIT);
            // Only windows that span nodes use MPI's calls.
            let spans_nodes = nodes.iter().any(|&node| node != nodes[0]);
            let base = if seed % 4 == 0 { &plain } else { &harsh };
            let one_sided = spans_nodes.then(|| base.clone().mpi_windows(true));
            for job in [plain, harsh].into_iter().chain(one_sided) {
                self.within_time_limit(|| job.run(self.body))
                    .map_err(|error| format!("{error}\n{job:?}"))?;
            }
        }
        Ok(())
    }

    fn trial(&self, back_end: &str, run: fn(&Self) -> Result<(), Failed>) -> Trial {
        let test = self.clone();
        let trial = Trial::test(format!("{}::{back_end}", self.name), move || run(&test));
        trial.with_ignored_flag(self.is_large)
    }
}

/// The `main` of a test target. It takes the usual arguments of a test binary, such as a filter.
pub fn main(tests: impl IntoIterator<Item = RankTest>) -> ExitCode {
    let (arguments, tests) = (Arguments::from_args(), Vec::from_iter(tests));
    if settings::launcher().is_some() {
        return crate::run(|comm| under_launcher(comm, &arguments, &tests));
    }
    let trials = tests.iter().flat_map(|test| match test.is_large {
        true => vec![test.trial("mpi", |_| Err("this test runs only under a launcher".into()))],
        false => {
            let simulated = test.is_simulated.then(|| test.trial("simulated", RankTest::simulated));
            [test.trial("threads", RankTest::on_threads)].into_iter().chain(simulated).collect()
        }
    });
    libtest_mimic::run(&arguments, trials.collect()).exit_code()
}

fn under_launcher(world: &Comm, arguments: &Arguments, tests: &[RankTest]) -> Result<(), BoxError> {
    let mut passed = 0;
    for test in tests {
        let trial = Trial::test(&test.name, || Ok(())).with_ignored_flag(test.is_large);
        if arguments.is_filtered_out(&trial) {
            continue;
        }
        let outcome = if arguments.is_ignored(&trial) {
            "skipped: it is large".to_owned()
        } else if world.size() < test.fewest_ranks {
            format!("skipped: it needs {} ranks", test.fewest_ranks)
        } else {
            let run = || -> Result<(), BoxError> {
                (test.body)(&world.duplicate()?)?;
                Ok(world.barrier()?)
            };
            test.within_time_limit(run)
                .map_err(|error| format!("in the test {}: {error}", test.name))?;
            passed += 1;
            "ok".to_owned()
        };
        if world.rank() == 0 {
            println!("test {} ... {outcome}", test.name);
        }
    }
    // One write, so that the launcher keeps the line whole.
    let line = format!("rank {} of {} passed {passed} tests\n", world.rank(), world.size());
    Ok(std::io::Write::write_all(&mut std::io::stdout(), line.as_bytes())?)
}
