//! The state that all `Comm`s of one rank share.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::backoff::Backoff;
use super::blame::AgreedErrors;
use super::host::{Cue, Host};
use super::notices::Notices;
use super::regions::OpenRegions;
use super::report::{Gone, Wait};
use crate::base::clock::nanoseconds;
use crate::base::error::{Error, Result};
use crate::base::in_progress::InProgress;
use crate::base::settings::Settings;
use crate::base::traffic::Traffic;
use crate::record::recorder::Recorder;
use crate::shm::spares::SpareSegments;

/// How long a rank leaves it to another to print an error that both have, and to end the job.
pub const TIME_TO_REPORT: Duration = Duration::from_secs(2);

const MOST_DETAILS: usize = 4;

#[derive(Default)]
struct Awaited {
    addresses: Vec<usize>,
    details: BTreeSet<String>,
}

pub(crate) struct RankState {
    pub host: Box<dyn Host>,
    pub settings: Settings,
    pub traffic: RefCell<Traffic>,
    /// The failures in the epochs that this rank is inside of, which end its interruptible waits.
    /// Each comes with a number that stands for its window.
    pub interruptions: RefCell<Vec<(usize, Error)>>,
    /// The epochs whose closures are running.
    pub epoch_closures: InProgress,
    /// The epochs in which peers send requests, so that each turn of a wait must look for those.
    pub served_epochs: InProgress,
    pub failed_epochs: Cell<u64>,
    /// Why this rank will start nothing new, for peers that still wait for it.
    pub gone: RefCell<Option<Gone>>,
    /// The channel of the `Comm` in whose blocking collective this rank is.
    pub blocking_collective: Cell<Option<u64>>,
    /// The transfers that both sides have started. They end whatever the programs do next.
    pub moving_transfers: InProgress,
    /// The non-blocking receives that no message has matched. A long message waits for their rank.
    pub posted_receives: InProgress,
    /// Whether some peer can reach this rank by messages only.
    pub has_remote_peers: Cell<bool>,
    pub agreed_errors: AgreedErrors,
    pub notices: Notices,
    pub spare_segments: RefCell<SpareSegments>,
    pub backoff: Backoff,
    /// Each piece of work that another thread does for this rank holds a clone.
    pub work_on_threads: Arc<()>,
    /// Rises whenever something moves, so that a wait can tell that it is not stuck.
    pub activity: Cell<u64>,
    waits: Cell<u64>,
    /// Set by a poll that needs messages; waits on shared memory alone seldom call the transport.
    pub wants_messages: Cell<bool>,
    /// In the simulator: what the last poll has failed for want of.
    pub cue: Cell<Option<Cue>>,
    /// Collects whom the running poll waits for, when somebody wants to know.
    awaited: RefCell<Option<Awaited>>,
    pub(super) regions: RefCell<OpenRegions>,
    /// Set once a profile has started.
    pub recorder: OnceCell<Box<RefCell<Recorder>>>,
    /// Set by a poll that waits for a thread's file I/O, for the profile.
    pub awaits_files: Cell<bool>,
}

impl RankState {
    pub fn new(host: Box<dyn Host>, settings: Settings) -> Rc<Self> {
        Rc::new(Self {
            host,
            traffic: RefCell::default(),
            interruptions: RefCell::default(),
            epoch_closures: InProgress::default(),
            served_epochs: InProgress::default(),
            failed_epochs: Cell::default(),
            blocking_collective: Cell::default(),
            gone: RefCell::default(),
            moving_transfers: InProgress::default(),
            posted_receives: InProgress::default(),
            has_remote_peers: Cell::default(),
            agreed_errors: AgreedErrors::default(),
            notices: Notices::default(),
            spare_segments: RefCell::default(),
            backoff: Backoff::new(settings.wait),
            settings,
            work_on_threads: Arc::default(),
            activity: Cell::default(),
            waits: Cell::default(),
            wants_messages: Cell::default(),
            cue: Cell::default(),
            awaited: RefCell::default(),
            regions: RefCell::default(),
            recorder: OnceCell::new(),
            awaits_files: Cell::default(),
        })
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

    pub fn has_work_on_threads(&self) -> bool {
        Arc::strong_count(&self.work_on_threads) > 1
    }

    /// A number that changes whenever something moves, or another wait starts.
    #[inline]
    pub fn stamp(&self) -> u64 {
        self.activity.get() + self.waits.get()
    }

    pub fn new_stamp(&self) -> u64 {
        self.waits.set(self.waits.get() + 1);
        self.stamp()
    }

    #[inline]
    pub fn note_progress(&self) {
        self.activity.set(self.activity.get() + 1);
    }

    /// Records an access to the memory of this rank's shm group, as traffic and as progress.
    #[inline(always)]
    pub fn count_nearby(&self, sent: Option<usize>, received: Option<usize>) {
        let mut traffic = self.traffic.borrow_mut();
        sent.inspect(|&bytes| traffic.add_sent(bytes, false));
        received.inspect(|&bytes| traffic.add_received(bytes, false));
        self.note_progress();
    }

    #[inline]
    pub fn want_messages(&self) {
        self.wants_messages.set(true);
    }

    /// Tells the simulator all that a poll that just failed is waiting for.
    pub fn note_cue(&self, cue: impl FnOnce() -> Cue) {
        if self.host.simulator().is_some() {
            self.cue.set(Some(cue()));
        }
    }

    /// Tells the reports of stuck jobs whom a poll that just failed depends on.
    #[inline]
    pub fn note_awaited<I: IntoIterator<Item = usize>>(&self, addresses: impl FnOnce() -> I) {
        if let Some(awaited) = self.awaited.borrow_mut().as_mut() {
            awaited.addresses.extend(addresses());
        }
    }

    /// Tells those reports more of what the poll waits for, such as a tag.
    #[inline]
    pub fn note_detail(&self, detail: impl FnOnce() -> String) {
        if let Some(Awaited { details, .. }) = self.awaited.borrow_mut().as_mut() {
            details.extend((details.len() < MOST_DETAILS).then(detail));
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

    #[inline]
    pub fn check_interruption(&self) -> Result<()> {
        self.interruptions.borrow().first().map_or(Ok(()), |(_, error)| Err(error.clone()))
    }

    /// Runs a `poll` of the wait called `what`, and collects what it found itself waiting for.
    pub fn with_awaited<R>(&self, what: &str, poll: impl FnOnce() -> R) -> (R, Wait) {
        let (value, Awaited { addresses, details }) = self.collect_awaited(poll);
        let mut what = what.to_owned();
        if !details.is_empty() {
            what = format!("{what} ({})", Vec::from_iter(details).join("; "));
        }
        if let Some(path) = self.regions.borrow().path() {
            what = format!("{what} in region {path:?}");
        }
        (value, Wait::new(&what, addresses))
    }

    /// Runs `poll`, and returns the addresses that it found itself waiting for.
    pub fn with_awaited_addresses<R>(&self, poll: impl FnOnce() -> R) -> (R, Vec<usize>) {
        let (value, awaited) = self.collect_awaited(poll);
        (value, awaited.addresses)
    }

    fn collect_awaited<R>(&self, poll: impl FnOnce() -> R) -> (R, Awaited) {
        let outer = self.awaited.replace(Some(Awaited::default()));
        (poll(), self.awaited.replace(outer).unwrap_or_default())
    }

    #[inline(always)]
    pub fn is_recording(&self) -> bool {
        self.recorder.get().is_some()
    }

    /// Lends out the recorder, if a profile has started.
    #[inline(always)]
    pub fn record<R>(&self, body: impl FnOnce(&mut Recorder) -> R) -> Option<R> {
        self.recorder.get().map(|recorder| body(&mut recorder.borrow_mut()))
    }

    /// A reading of the profile's clock.
    #[inline]
    pub fn time(&self) -> u64 {
        self.host.simulator().map_or_else(nanoseconds, |simulator| simulator.clock(false))
    }

    /// The same, where the program's own code may have run since the last.
    #[inline]
    pub fn time_after_work(&self) -> u64 {
        self.host.simulator().map_or_else(nanoseconds, |simulator| simulator.clock(true))
    }
}
