//! A plan, and the calls that carry it out.

mod agreement;
mod building;
mod calls;
mod opening;
mod owners;
mod report;
mod same_file;
mod started;

use std::fmt;

use hpc_comm::Comm;
use hpc_comm::internal::channel::Channel;

pub(crate) use self::agreement::{agree_on, call_on, publish};
pub(crate) use self::building::{make, make_for_reading};
pub(crate) use self::opening::Target;
use self::owners::DomainOwners;
pub use self::report::{Aggregator, Report};
pub(crate) use self::same_file::open_everywhere;
pub use self::started::PendingCreate;
pub(crate) use self::started::{Mode, Started};
use crate::layout::Declared;
use crate::storage::Hook;
use crate::transfer::Exchange;
use crate::{Config, Progress};

/// Which bytes of a file belong to which rank, and who carries them. It serves any number of calls
/// and files, and prints as its [`Report`].
///
/// All calls that take a path are collective, and all ranks must pass the same path to a file that
/// they all see. For one file a group, make the plan on a [split](Comm::split) `Comm`.
///
/// ```
/// use hpc_comm::{BoxError, Comm};
/// use hpc_rma_aggr::{Config, Extent, Plan};
///
/// fn checkpoint(comm: &Comm, header: &[u8], records: &mut [u8]) -> Result<(), BoxError> {
///     let (rank, ranks) = (comm.rank() as u64, comm.size() as u64);
///     let extents = [
///         Extent::new(rank * 16, 16), // offset, length, in bytes
///         Extent::strided(ranks * 16 + rank * 38, 38, ranks * 38, 1000), // offset, length, stride, count
///     ];
///     let mut plan = Plan::new(comm, &Config::from_env()?, &extents)?; // reusable
///
///     // The slices, end to end, fill the extents in the order declared.
///     plan.create("state.bin", &[header, records])?; // whole and durable, or the old file stays
///     plan.update("state.bin", &[header, records])?; // in place; other bytes are kept
///     plan.read("state.bin", &mut [&mut [0; 16], records])?;
///     Ok(())
/// }
/// # let folder = tempfile::tempdir()?;
/// # std::env::set_current_dir(&folder)?;
/// # hpc_comm::Threads::new(3).run(|comm| checkpoint(comm, &[1; 16], &mut [2; 38_000]))?;
/// # assert_eq!(std::fs::read("state.bin")?, [vec![1; 48], vec![2; 114_000]].concat());
/// # Ok::<(), BoxError>(())
/// ```
pub struct Plan {
    comm: Comm,
    /// The same on all ranks, and different for each plan, so that ranks which mix up two plans
    /// get an error.
    id: u64,
    config: Config,
    declared: Declared,
    owners: DomainOwners,
    channel: Channel,
    /// `None` on all ranks if nothing is aggregated.
    exchange: Option<Exchange>,
    report: Report,
    /// Whether a write has found that no two extents overlap.
    is_disjoint: bool,
    on_progress: Box<dyn FnMut(Progress)>,
    hook: Hook,
}

impl Plan {
    /// What the plan does. Local, and the same on every rank.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// Has every later call on this rank report its progress to `callback`, at its start and after
    /// each step. Local. The callback must not communicate, and a panic in it ends the job.
    pub fn on_progress(&mut self, callback: impl FnMut(Progress) + 'static) -> &mut Self {
        self.on_progress = Box::new(callback);
        self
    }

    /// Whether the call goes through the aggregators. The same on all ranks.
    fn aggregates(&self, mode: Mode) -> bool {
        self.exchange.is_some() && (mode != Mode::Read || self.report.aggregates_reads)
    }

    /// Calls `injector` before each of this rank's system calls. It returns that call's error, or
    /// the most bytes that it may move.
    #[cfg(feature = "fault-injection")]
    #[doc(hidden)]
    pub fn inject(
        &mut self,
        injector: impl Fn(crate::Step) -> std::io::Result<usize> + Send + Sync + 'static,
    ) {
        self.hook = Hook(Some(std::sync::Arc::new(injector)));
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.report.fmt(f)
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut plan = f.debug_struct("Plan");
        plan.field("comm", &self.comm).field("report", &self.report).finish_non_exhaustive()
    }
}
