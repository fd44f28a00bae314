//! The state that all `Comm`s of one rank share, and the one loop in which it waits.

mod audit;
mod backoff;
pub(crate) mod blame;
pub(crate) mod clock;
pub(crate) mod line;
pub(crate) mod report;
mod service;
mod stuck;
mod survey;
mod tally;
pub(crate) mod task;
mod wait;
mod watchdog;
pub(crate) mod worker;

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::collective::call::Failure;
use crate::error::{Error, Result};
use crate::net::endpoint::Endpoint;
use crate::net::notice::Notices;
use crate::settings::Settings;
use crate::shm::segment::Sharing;
use crate::traffic::Traffic;
pub(crate) use report::Gone;
pub(crate) use wait::Interruptible;

/// How long a rank leaves it to another to print an error that both have, and to end the job.
const TIME_TO_REPORT: Duration = Duration::from_secs(2);

/// How many of the operations in flight one turn of the wait loop looks at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effort {
    /// A few, in rotation, so that `n` operations do not cost `n` turns of `n` polls.
    Bounded,
    Full,
}

impl Effort {
    #[inline]
    pub fn of(self, operations: usize) -> usize {
        if self == Self::Full { operations } else { operations.min(32) }
    }
}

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

/// The simulator's hooks in the wait loop.
pub(crate) trait Simulator {
    /// Suspends this rank until something may have changed for it. `worked` says whether it did
    /// anything that others could see since it was last resumed. Returns whether the scheduler
    /// wants to know what the rank waits for.
    fn idle(&self, worked: bool) -> Result<bool>;

    fn report(&self, wait: report::Wait);

    /// A made-up time, if the ranks' own watchdogs are to find a deadlock and not the scheduler.
    fn time(&self) -> Option<Instant>;

    /// Whether checkpoints count as calls of the program. Returns what held before.
    fn count_calls(&self, is_counting: bool) -> bool;

    /// A seeded choice between two behaviours that MPI allows.
    fn coin(&self) -> bool;
}

pub(crate) struct OpenEpoch {
    pub id: u64,
    /// A peer's failure, which ends this rank's interruptible waits.
    pub failure: Option<(Failure, Error)>,
}

pub(crate) struct Runtime {
    pub host: Box<dyn Host>,
    pub settings: Settings,
    pub traffic: RefCell<Traffic>,
    /// The epochs that this rank is inside of, outermost first.
    pub epochs: RefCell<Vec<OpenEpoch>>,
    /// Why this rank will start nothing new, for peers that still wait for it.
    pub gone: RefCell<Option<Gone>>,
    /// The channel of the `Comm` in whose blocking collective this rank is.
    pub blocking_collective: Cell<Option<u64>>,
    /// The transfers that both sides have started. They end whatever the programs do next.
    pub moving_transfers: tally::Tally,
    /// Whether some peer can reach this rank by messages only.
    pub has_remote_peers: Cell<bool>,
    pub agreed_errors: blame::AgreedErrors,
    pub notices: Notices,
    pub tasks: task::Tasks,
    /// Each piece of work on a [`worker::Worker`] holds a clone.
    work_on_threads: Arc<()>,
    endpoints: RefCell<Vec<Weak<Endpoint>>>,
    /// The simulator lets a rank sleep after a fruitless turn, so there a turn must see everything.
    usual_effort: Effort,
    backoff: backoff::Backoff,
    schedule: service::Schedule,
    watchdog: RefCell<watchdog::Watchdog>,
    polls: RefCell<wait::Polls>,
    /// Rises whenever something moves, so that a wait can tell that it is not stuck.
    activity: Cell<u64>,
    waits: Cell<u64>,
    /// Set by a poll that needs messages; waits on shared memory alone seldom call the transport.
    wants_messages: Cell<bool>,
    /// Collects whom the running poll waits for, when somebody wants to know.
    awaited: RefCell<Option<Vec<usize>>>,
}

impl Runtime {
    pub fn new(host: Box<dyn Host>, settings: Settings) -> Rc<Self> {
        let is_simulated = host.simulator().is_some();
        Rc::new(Self {
            host,
            settings,
            traffic: RefCell::default(),
            epochs: RefCell::default(),
            blocking_collective: Cell::default(),
            gone: RefCell::default(),
            moving_transfers: tally::Tally::default(),
            has_remote_peers: Cell::default(),
            agreed_errors: blame::AgreedErrors::default(),
            notices: Notices::default(),
            tasks: task::Tasks::default(),
            work_on_threads: Arc::default(),
            endpoints: RefCell::default(),
            usual_effort: if is_simulated { Effort::Full } else { Effort::Bounded },
            backoff: backoff::Backoff::default(),
            schedule: service::Schedule::new(is_simulated),
            watchdog: RefCell::default(),
            polls: RefCell::default(),
            activity: Cell::default(),
            waits: Cell::default(),
            wants_messages: Cell::default(),
            awaited: RefCell::default(),
        })
    }

    pub fn add_endpoint(&self, endpoint: &Rc<Endpoint>) {
        self.endpoints.borrow_mut().push(Rc::downgrade(endpoint));
    }

    /// Visits each endpoint with its number.
    pub fn for_each_endpoint(&self, mut visit: impl FnMut(usize, &Endpoint)) {
        for (number, endpoint) in self.endpoints.borrow().iter().enumerate() {
            endpoint.upgrade().inspect(|endpoint| visit(number, endpoint));
        }
    }

    /// Ends the job, because the program of `rank` has failed with `text`. If that passes on an
    /// agreed error, the rank that caused it is blamed, and only one rank reports it.
    pub fn fail(&self, rank: usize, text: &str, own: impl FnOnce() -> Error) {
        let agreed = self.agreed_errors.trace(text);
        if agreed.as_ref().is_some_and(|agreed| !agreed.is_reporter) {
            // Should the reporter have handled the error, the lowest of the others goes first.
            self.host.stand_by(TIME_TO_REPORT + TIME_TO_REPORT / 4 * (rank + 1).ilog2());
        }
        self.host.end_job(agreed.map_or_else(own, |agreed| agreed.error));
    }

    fn has_work_on_threads(&self) -> bool {
        Arc::strong_count(&self.work_on_threads) > 1
    }

    /// A number that changes whenever something moves, or another wait starts.
    #[inline]
    fn stamp(&self) -> u64 {
        self.activity.get() + self.waits.get()
    }

    fn new_stamp(&self) -> u64 {
        self.waits.set(self.waits.get() + 1);
        self.stamp()
    }

    #[inline]
    pub fn note_progress(&self) {
        self.activity.set(self.activity.get() + 1);
    }

    #[inline]
    pub fn want_messages(&self) {
        self.wants_messages.set(true);
    }

    /// Tells the reports of stuck jobs whom a poll that just failed depends on.
    #[inline]
    pub fn note_awaited<I: IntoIterator<Item = usize>>(&self, addresses: impl FnOnce() -> I) {
        if let Some(awaited) = self.awaited.borrow_mut().as_mut() {
            awaited.extend(addresses());
        }
    }

    /// Runs the rest of a call that has passed its checkpoint, so that the call counts only once.
    #[inline]
    pub fn within_call<R>(&self, rest: impl FnOnce() -> R) -> R {
        let outer = self.host.simulator().map(|sim| (sim, sim.count_calls(false)));
        let result = rest();
        outer.map(|(sim, was_counting)| sim.count_calls(was_counting));
        result
    }

    #[cfg(feature = "mpi")]
    pub fn is_in_a_call(&self) -> bool {
        self.blocking_collective.get().is_some()
            || !self.epochs.borrow().is_empty()
            || self.tasks.is_running()
    }

    /// Drops the unfinished tasks, which would otherwise keep their `Comm` and this alive.
    pub fn shut_down(&self) {
        self.tasks.clear();
    }
}

/// Ends the job if it is dropped by a panic: peers in mid-protocol could not go on without us.
pub(crate) struct EndJobOnPanic<'a> {
    endpoint: &'a Endpoint,
    during: &'static str,
}

impl<'a> EndJobOnPanic<'a> {
    #[inline]
    pub fn guard<R>(endpoint: &'a Endpoint, during: &'static str, body: impl FnOnce() -> R) -> R {
        let guard = Self { endpoint, during };
        let result = body();
        std::mem::forget(guard);
        result
    }
}

impl Drop for EndJobOnPanic<'_> {
    fn drop(&mut self) {
        let cause = format!("it panicked during {}", self.during);
        let rank = self.endpoint.job_rank(self.endpoint.address);
        self.endpoint.runtime.host.end_job(Error::failed(rank, cause));
    }
}
