//! What a back end does for a rank, apart from moving bytes.

use std::time::{Duration, Instant};

use super::report::Wait;
use crate::base::error::{Error, Result};
use crate::shm::allgather::AwaitedFlag;
use crate::shm::segment::Sharing;

/// What a back end does for one rank, apart from moving bytes.
pub(crate) trait Host {
    /// Starts every call: fails once the job has ended, and lets the simulator switch ranks.
    fn checkpoint(&self) -> Result<()>;

    /// Ends the whole job. On MPI this never returns; elsewhere every later checkpoint fails.
    fn end_job(&self, reason: Error);

    /// Gives another rank `time` to end the job, where each rank that does so prints its reason.
    fn stand_by(&self, _time: Duration) {}

    fn sharing(&self) -> Sharing;

    /// Whether the transport must no longer be called.
    fn is_finalized(&self) -> bool {
        false
    }

    fn simulator(&self) -> Option<&dyn Simulator> {
        None
    }
}

/// The one thing that a poll is waiting for. On a large node, the simulator saves most turns by it.
pub(crate) enum Cue {
    Flag(AwaitedFlag),
    /// Any arrival wakes a rank anyway.
    Message,
}

/// The simulator's hooks in the wait loop.
pub(crate) trait Simulator {
    /// Suspends this rank until something may have changed for it. `worked` says whether it did
    /// anything that others could see since it was last resumed. Returns whether the scheduler
    /// wants to know what the rank waits for.
    ///
    /// With a `cue`, no other change of shared memory matters to the rank.
    fn idle(&self, worked: bool, cue: Option<Cue>) -> Result<bool>;

    fn report(&self, wait: Wait);

    /// A made-up time, if the ranks' own watchdogs are to find a deadlock and not the scheduler.
    fn time(&self) -> Option<Instant>;

    /// Whether checkpoints count as calls of the program. Returns what held before.
    fn count_calls(&self, is_counting: bool) -> bool;

    /// A seeded choice between two behaviours that MPI allows.
    fn coin(&self) -> bool;

    /// Under a cost model: moves the rank's clock on by `work`, and returns its time.
    fn spend(&self, work: Duration) -> Option<Duration>;

    /// The nanoseconds since the job started: simulated ones under a cost model, and otherwise real ones.
    /// If the program `has_worked`, the model first charges it for that.
    fn clock(&self, has_worked: bool) -> u64;

    /// A seeded order among things that MPI may take in any.
    fn shuffle(&self, ranks: &mut [usize]);
}
