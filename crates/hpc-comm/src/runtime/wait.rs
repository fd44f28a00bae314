//! The wait loop: poll, advance everything in flight, give up the core.

use std::time::{Duration, Instant};

use super::audit::Audit;
use super::clock::jiffy;
use super::report::Wait;
use super::watchdog::{PATIENCE, PATIENCE_WITH_POLLS, Timer};
use super::{Effort, Runtime};
use crate::error::Result;
use crate::net::endpoint::Endpoint;

/// Whether a peer's failure in an open epoch ends a wait. Not so in mid-protocol.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Interruptible {
    Yes,
    No,
}

/// A wait on shared memory still takes in messages once in this many turns.
const TURNS_PER_PUMP: u32 = 64;
/// A wait on shared memory rests this often before it calls MPI each time. On a crowded node MPI
/// yields too, which would cost the rank a second turn.
const QUIET_RESTS: u32 = 4;
/// A wait that keeps making progress reads the time once in this many turns.
const TURNS_PER_READING: u32 = 4096;
/// A program's own polls yield the core once in this many.
const POLLS_PER_YIELD: u32 = 64;
/// Polls that have failed for this long are watched for work between them.
const TIME_TO_AUDIT: Duration = Duration::from_millis(100);
/// After a long absence, a rank pumps until this many pumps in a row have brought nothing: one may
/// only make MPI read the network, and each takes in few messages.
const QUIET_PUMPS: u32 = 3;
const MOST_PUMPS: u32 = 1024;

/// A program's own polls, which count as one wait while nothing moves and it does no work.
#[derive(Default)]
pub(super) struct Polls {
    count: u32,
    last_jiffy: u64,
    timer: Option<Timer>,
    audit: Option<Audit>,
}

impl Polls {
    /// Starts a poll. Lends out the timer if the watchdog is to look at this one.
    fn start(&mut self, endpoint: &Endpoint) -> Option<Timer> {
        let runtime = &*endpoint.runtime;
        let has_worked = self.audit.as_mut().is_some_and(Audit::close_gap);
        if has_worked || self.timer.as_ref().is_some_and(|timer| timer.has_moved(runtime)) {
            (self.timer, self.audit) = (None, None);
        }
        self.count = self.count.wrapping_add(1);
        let is_later = std::mem::replace(&mut self.last_jiffy, jiffy()) != self.last_jiffy;
        let now = match runtime.host.simulator() {
            Some(simulator) => simulator.time(),
            None => (is_later || self.count.is_multiple_of(POLLS_PER_YIELD)).then(Instant::now),
        }?;
        let timer = self.timer.get_or_insert_with(|| Timer::new(runtime, PATIENCE_WITH_POLLS));
        if self.audit.as_mut().is_some_and(Audit::has_blocked) {
            // The rank is not idle, but `HPC_TIMEOUT` goes on counting.
            runtime.new_stamp();
        }
        if timer.update(runtime, now) >= TIME_TO_AUDIT && runtime.host.simulator().is_none() {
            self.audit.get_or_insert_with(Audit::start);
        }
        self.timer.take_if(|timer| timer.is_due(endpoint))
    }

    fn end(&mut self, should_yield: bool) {
        if should_yield && self.count.is_multiple_of(POLLS_PER_YIELD) {
            std::thread::yield_now();
        }
        self.audit.iter_mut().for_each(Audit::open_gap);
    }
}

impl Endpoint {
    /// Calls `poll` until it returns a value. `what` names the wait in reports.
    #[inline]
    pub fn wait<R>(
        &self,
        what: &'static str,
        interruptible: Interruptible,
        mut poll: impl FnMut() -> Option<R>,
    ) -> Result<R> {
        self.runtime.start_call()?;
        if let Some(value) = poll() {
            return Ok(value);
        }
        let mut value = None;
        self.wait_slowly(what, interruptible, &mut || {
            value = poll();
            value.is_some()
        })?;
        Ok(value.expect("the poll succeeded"))
    }

    /// One turn of the wait loop, for a caller that polls by itself.
    pub fn poll<R>(&self, what: &str, poll: impl FnOnce() -> Option<R>) -> Result<Option<R>> {
        let runtime = &*self.runtime;
        runtime.host.checkpoint()?;
        let timer = runtime.polls.borrow_mut().start(self);
        runtime.serve_if_due();
        runtime.advance(true);
        // One pump is too few for a program that polls seldom.
        runtime.schedule.has_pumped.set(false);
        let value = match timer {
            Some(mut timer) => {
                let value = self.poll_watched(what, &mut timer, poll);
                runtime.polls.borrow_mut().timer = Some(timer);
                value?
            }
            None => poll(),
        };
        runtime.polls.borrow_mut().end(value.is_none() && runtime.host.simulator().is_none());
        if value.is_none() {
            runtime.check_interruption()?;
        }
        Ok(value)
    }

    fn wait_slowly(
        &self,
        what: &'static str,
        interruptible: Interruptible,
        poll: &mut dyn FnMut() -> bool,
    ) -> Result<()> {
        let runtime = &*self.runtime;
        assert!(!runtime.tasks.is_running(), "a reduction's closure must not communicate");
        let simulator = runtime.host.simulator();
        let mut timer = Timer::new(runtime, PATIENCE);
        let (mut seen, mut misses, mut turns) = (None, 0_u32, 0_u32);
        loop {
            let worked = seen.replace(runtime.activity.get()) != seen;
            misses = if worked { 0 } else { misses.saturating_add(1) };
            turns = turns.wrapping_add(1);
            let wants_messages =
                runtime.wants_messages.take() || turns.is_multiple_of(TURNS_PER_PUMP);
            let has_read_time = if let Some(simulator) = simulator {
                let is_asked = simulator.idle(worked)?;
                runtime.advance(true);
                if is_asked {
                    match runtime.with_awaited(&mut *poll) {
                        (true, _) => return Ok(()),
                        (false, peers) => simulator.report(Wait::new(what, peers)),
                    }
                }
                simulator.time().map(|now| timer.update(runtime, now)).is_some()
            } else if misses < runtime.backoff.spins() {
                std::hint::spin_loop();
                runtime.advance(wants_messages);
                let now = turns.is_multiple_of(TURNS_PER_READING).then(Instant::now);
                now.map(|now| timer.update(runtime, now)).is_some()
            } else {
                let now = Instant::now();
                runtime.backoff.rest(now, timer.update(runtime, now), self.is_transferring());
                runtime.host.checkpoint()?;
                runtime.advance(wants_messages || misses >= runtime.backoff.spins() + QUIET_RESTS);
                true
            };
            let is_done = match has_read_time && timer.is_due(self) {
                true => self.poll_watched(what, &mut timer, || poll().then_some(()))?.is_some(),
                false => poll(),
            };
            if is_done {
                return Ok(());
            }
            if interruptible == Interruptible::Yes {
                runtime.check_interruption()?;
            }
        }
    }

    /// Calls `poll`, and then the watchdog if it has failed.
    #[cold]
    fn poll_watched<R>(
        &self,
        what: &str,
        timer: &mut Timer,
        poll: impl FnOnce() -> Option<R>,
    ) -> Result<Option<R>> {
        let runtime = &*self.runtime;
        // The end of the job goes on by itself, once all ranks have reached it.
        let is_settled = timer.is_quiet(runtime) && !self.is_ending() && runtime.settle();
        let (value, peers) = runtime.with_awaited(poll);
        if value.is_none() {
            let is_idle = is_settled && timer.is_quiet(runtime);
            runtime.watchdog.borrow_mut().look(self, timer, Wait::new(what, peers), is_idle)?;
        }
        Ok(value)
    }
}

impl Runtime {
    /// Advances what is in flight, in a time that does not depend on how much that is.
    #[inline]
    pub fn advance(&self, with_messages: bool) {
        self.advance_with(self.usual_effort, with_messages);
    }

    #[inline]
    fn advance_with(&self, effort: Effort, with_messages: bool) {
        if with_messages {
            self.schedule.has_pumped.set(true);
            self.for_each_endpoint(|_, endpoint| endpoint.pump(effort));
        }
        self.tasks.advance(effort);
    }

    /// Advances all that is in flight. Returns whether only a peer could make this rank go on now.
    fn settle(&self) -> bool {
        let mut is_settled = !self.has_work_on_threads();
        self.for_each_endpoint(|_, endpoint| is_settled &= endpoint.settle());
        self.advance_with(Effort::Full, true);
        is_settled && self.moving_transfers.count() == 0
    }

    #[inline]
    pub fn check_interruption(&self) -> Result<()> {
        let epochs = self.epochs.borrow();
        let failure = epochs.iter().find_map(|epoch| epoch.failure.as_ref());
        failure.map_or(Ok(()), |(_, error)| Err(error.clone()))
    }

    /// Runs `poll`, and collects the ranks that it found itself waiting for.
    fn with_awaited<R>(&self, poll: impl FnOnce() -> R) -> (R, Vec<usize>) {
        let outer = self.awaited.replace(Some(Vec::new()));
        (poll(), self.awaited.replace(outer).unwrap_or_default())
    }

    /// Starts a call that does not wait, and that a peer's failure in an epoch ends.
    #[inline]
    pub fn tick(&self) -> Result<()> {
        self.start_call()?;
        self.check_interruption()
    }

    /// Every call starts here, so that a rank that never has to wait still serves its peers.
    #[inline]
    pub fn start_call(&self) -> Result<()> {
        self.host.checkpoint().map(|()| self.serve_if_due())
    }

    #[inline]
    fn serve_if_due(&self) {
        // Each open epoch has a task, which has little to do where all ranks share memory.
        let has_duties =
            || self.has_remote_peers.get() || self.tasks.count() > self.epochs.borrow().len();
        if self.schedule.is_due(has_duties) {
            self.serve();
        }
    }

    #[inline(never)]
    fn serve(&self) {
        self.schedule.serve(|was_absent| {
            let mut quiet_pumps = 0;
            for _ in 0..if was_absent { MOST_PUMPS } else { 1 } {
                let before = self.activity.get();
                self.advance(true);
                quiet_pumps = if self.activity.get() == before { quiet_pumps + 1 } else { 0 };
                if quiet_pumps == QUIET_PUMPS {
                    break;
                }
            }
        });
    }
}
