//! The wait loop: poll, advance everything in flight, give up the core.

use std::time::Instant;

use super::Runtime;
use super::report::Wait;
use super::watchdog::Watchdog;
use crate::error::Result;
use crate::net::endpoint::Endpoint;

/// Whether a peer's failure in an open epoch ends a wait. Not so in mid-protocol.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Interruptible {
    Yes,
    No,
}

/// Calls that find no work still serve the network this often.
const SERVICE_PERIOD: u32 = 64;
/// A wait on shared memory rests this often before it calls MPI each time. On a crowded node MPI
/// yields too, which would cost the rank a second turn.
const QUIET_RESTS: u32 = 4;
/// A pump may take in a single message, and each turn polls all jobs. So while messages keep
/// coming, a turn makes one more pump for this many jobs.
const JOBS_PER_PUMP: usize = 16;

impl Endpoint {
    /// Calls `poll` until it returns a value. `what` names the wait in reports.
    #[inline]
    pub fn wait<R>(
        &self,
        what: &'static str,
        interruptible: Interruptible,
        mut poll: impl FnMut() -> Option<R>,
    ) -> Result<R> {
        self.runtime.host.checkpoint()?;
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
        runtime.advance(true);
        let (value, peers) = match runtime.vigil.is_due() && runtime.host.simulator().is_none() {
            true => {
                let (value, peers) = runtime.with_awaited(poll);
                (value, Some(peers))
            }
            false => (poll(), None),
        };
        if value.is_none() {
            runtime.check_interruption()?;
            if let Some(peers) = peers {
                std::thread::yield_now();
                runtime.vigil.look(self, Wait::new(what, peers))?;
            }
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
        assert!(!runtime.jobs.is_running(), "a reduction's closure must not communicate");
        let simulator = runtime.host.simulator();
        let mut watchdog = Watchdog::default();
        let (mut seen, mut misses) = (None, 0_u32);
        loop {
            let worked = seen.replace(runtime.activity.get()) != seen;
            misses = if worked { 0 } else { misses.saturating_add(1) };
            let describe = if let Some(simulator) = simulator {
                let describe = simulator.idle(worked)?;
                runtime.advance(true);
                describe
            } else if misses < runtime.backoff.spins() {
                std::hint::spin_loop();
                runtime.advance(runtime.wants_messages.take() || runtime.tick_is_due());
                if worked {
                    watchdog.note_progress();
                }
                watchdog.is_due_anyway()
            } else {
                let now = Instant::now();
                runtime.backoff.rest(now, watchdog.quiet_time(now), self.is_transferring());
                runtime.host.checkpoint()?;
                let is_long = misses >= runtime.backoff.spins() + QUIET_RESTS;
                runtime.advance(runtime.wants_messages.take() || is_long || runtime.tick_is_due());
                watchdog.is_due(self, now)
            };
            if describe {
                let (done, peers) = runtime.with_awaited(&mut *poll);
                if done {
                    return Ok(());
                }
                match simulator {
                    Some(simulator) => simulator.report(Wait::new(what, peers)),
                    None => watchdog.look(self, Wait::new(what, peers))?,
                }
            } else if poll() {
                return Ok(());
            }
            if interruptible == Interruptible::Yes {
                runtime.check_interruption()?;
            }
        }
    }
}

impl Runtime {
    pub fn advance(&self, with_messages: bool) {
        if with_messages {
            for _ in 0..=self.jobs.count() / JOBS_PER_PUMP {
                let before = self.activity.get();
                self.for_each_endpoint(Endpoint::pump);
                if self.activity.get() == before {
                    break;
                }
            }
        }
        self.jobs.advance();
    }

    #[inline]
    fn tick_is_due(&self) -> bool {
        self.ticks.set(self.ticks.get().wrapping_add(1));
        self.ticks.get().is_multiple_of(SERVICE_PERIOD)
    }

    #[inline]
    pub fn check_interruption(&self) -> Result<()> {
        self.epochs.borrow().iter().find_map(|epoch| epoch.failure.clone()).map_or(Ok(()), Err)
    }

    /// Runs `poll`, and collects the ranks that it found itself waiting for.
    fn with_awaited<R>(&self, poll: impl FnOnce() -> R) -> (R, Vec<usize>) {
        let outer = self.awaited.replace(Some(Vec::new()));
        (poll(), self.awaited.replace(outer).unwrap_or_default())
    }

    /// Starts a call that needs no peer. A loop of those must still serve the peers that need us.
    #[inline]
    pub fn tick(&self) -> Result<()> {
        self.host.checkpoint()?;
        if self.tick_is_due() {
            self.advance(true);
        }
        self.check_interruption()
    }
}
