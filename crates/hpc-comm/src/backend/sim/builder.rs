//! The settings of a simulated job.

use crate::backend::layout::Layout;
use crate::backend::life::STACK_SIZE;
use crate::base::error::{Error, Result};
use crate::base::group::Partition;
use crate::base::settings::profile::ProfileSettings;
use crate::base::settings::{LARGEST_MESSAGE_LIMIT, RmaRoute, Settings, checked_message_limit};

const MOST_RANKS: usize = 65_536;

/// Runs an unchanged program on any number of ranks and any node layout, on the calling thread.
///
/// The seed decides which rank runs after each communication call, and the order in which messages
/// arrive, within what MPI allows. The same seed gives the same run. A deadlock is an error that
/// says what each rank waits for:
///
/// ```
/// let failure = hpc_comm::Sim::new(64).seed(7).run(|comm| {
///     Ok(comm.recv::<u8>((comm.rank() + 1) % comm.size())?)
/// });
/// let report = failure.unwrap_err().to_string();
/// assert!(report.contains("ranks 0-63: in recv, waiting for rank+1"), "{report}");
/// ```
///
/// Of the `HPC_*` variables it reads only those of the [profile](crate::profile). Ranks share the
/// thread's thread-local values, and must not hold a lock across a communication call.
#[derive(Debug, Clone)]
#[must_use]
pub struct Sim {
    pub(super) ranks: usize,
    pub(super) layout: Layout,
    pub(super) seed: u64,
    pub(super) shared_memory: bool,
    pub(super) mpi_windows: bool,
    pub(super) progress_thread: bool,
    pub(super) message_limit: usize,
    pub(super) step_budget: u64,
    pub(super) stack_size: usize,
    pub(super) slow_rank: Option<usize>,
    pub(super) failure: Option<(usize, u64)>,
    pub(super) has_watchdogs: bool,
}

/// Why a simulated job failed, and the seed that repeats it.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("{cause}\n(simulated with seed {seed})")]
#[non_exhaustive]
pub struct SimError {
    /// The seed of the run.
    pub seed: u64,
    /// The first failure.
    pub cause: Error,
}

/// The same as `Display`, so that `unwrap` prints a report that can be read.
impl std::fmt::Debug for SimError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

impl Sim {
    /// A job of 1 to 65,536 `ranks`, all on one node, with seed 0.
    pub fn new(ranks: usize) -> Self {
        Self {
            ranks,
            layout: Layout::ONE_NODE,
            seed: 0,
            shared_memory: true,
            mpi_windows: false,
            progress_thread: false,
            message_limit: LARGEST_MESSAGE_LIMIT,
            step_budget: (ranks as u64).saturating_mul(20_000).saturating_add(20_000_000),
            stack_size: STACK_SIZE,
            slow_rank: None,
            failure: None,
            has_watchdogs: false,
        }
    }

    /// Fills nodes with `count` consecutive ranks each.
    pub fn ranks_per_node(self, count: usize) -> Self {
        Self { layout: Layout::RanksPerNode(count), ..self }
    }

    /// Gives each rank its node, for uneven or interleaved layouts. Equal labels mean one node.
    pub fn nodes(self, labels: impl IntoIterator<Item = usize>) -> Self {
        Self { layout: Layout::Labels(labels.into_iter().collect()), ..self }
    }

    /// Chooses the schedule: the order of the ranks' turns, and of the messages' arrivals.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// With `false`, ranks of one node use messages too, as under `HPC_SHM=off`.
    pub fn shared_memory(self, shared_memory: bool) -> Self {
        Self { shared_memory, ..self }
    }

    /// With `true`, windows that span nodes take the route of MPI's one-sided calls, as under
    /// `HPC_RMA=mpi`, and not that of messages.
    ///
    /// A stand-in for MPI then delays, splits and reorders those calls by the seed, as far as the
    /// standard allows. That exposes a missing flush.
    pub fn mpi_windows(self, mpi_windows: bool) -> Self {
        Self { mpi_windows, ..self }
    }

    /// With `true`, each rank of a job on several nodes has a stand-in for its
    /// [progress thread](crate::Options::progress_thread). The seed gives that turns of its own,
    /// between any two calls of its rank.
    pub fn progress_thread(self, progress_thread: bool) -> Self {
        Self { progress_thread, ..self }
    }

    /// Splits messages at `bytes` (32 B to 1 GiB), so that small data takes the paths of huge data.
    pub fn message_limit(self, bytes: usize) -> Self {
        Self { message_limit: bytes, ..self }
    }

    /// Fails the job after this many turns of ranks, to catch endless polling. The default is 20
    /// million, and 20,000 more for each rank.
    pub fn step_budget(self, steps: u64) -> Self {
        Self { step_budget: steps, ..self }
    }

    /// The stack of each rank, 8 MiB by default, as on threads and MPI. Only the pages in use cost
    /// memory.
    pub fn stack_size(self, bytes: usize) -> Self {
        Self { stack_size: bytes, ..self }
    }

    /// Makes `rank` fifty times less likely to run next, whenever anything else can happen.
    pub fn slow_rank(self, rank: usize) -> Self {
        Self { slow_rank: Some(rank), ..self }
    }

    /// Ends the job as if `rank` had crashed at the `call`-th communication call of its program,
    /// counted from 1. A call of a sibling crate may count as several.
    pub fn fail_rank(self, rank: usize, call: u64) -> Self {
        Self { failure: Some((rank, call)), ..self }
    }

    /// Leaves it to the ranks' own watchdogs to find a deadlock, as on MPI. For this library's tests.
    #[doc(hidden)]
    pub fn with_watchdogs(self) -> Self {
        Self { has_watchdogs: true, ..self }
    }

    pub(super) fn has_threads(&self, nodes: &Partition) -> bool {
        self.progress_thread && nodes.count() > 1
    }

    pub(super) fn settings(&self) -> Result<Settings, Error> {
        self.layout.check(self.ranks, MOST_RANKS)?;
        let mut chosen = self.slow_rank.into_iter().chain(self.failure.map(|(rank, _)| rank));
        if let Some(rank) = chosen.find(|&rank| rank >= self.ranks) {
            return Err(Error::InvalidArgument(format!(
                "rank {rank} is not among the {} ranks",
                self.ranks
            )));
        }
        if self.failure.is_some_and(|(_, call)| call == 0) {
            return Err(Error::InvalidArgument("calls are counted from 1".to_owned()));
        }
        let message_limit = checked_message_limit(self.message_limit)?;
        let rma = (self.mpi_windows && self.progress_thread).then_some(RmaRoute::Mpi);
        let profile = ProfileSettings::from_env()?;
        profile.check_folder()?;
        Ok(Settings {
            profile,
            shared_memory: self.shared_memory,
            rma,
            message_limit,
            ..Settings::default()
        })
    }
}
