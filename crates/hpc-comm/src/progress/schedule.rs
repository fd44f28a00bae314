//! When a call that needs no peer serves the peers that need this rank.
//!
//! Serving costs a call to MPI, and reading the time costs as much as a small put. So calls that
//! follow each other closely are counted, and a coarse clock notices when they slow down.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::base::clock::jiffy;

/// The most calls from one reading of the time to the next.
const LONGEST_PERIOD: u32 = 64;
/// The period is chosen so that services lie about this far apart.
const INTERVAL: Duration = Duration::from_micros(50);

pub(super) struct Schedule {
    calls: Cell<u32>,
    period: Cell<u32>,
    /// When the last service ended. `None` in the simulator, which must not depend on the time.
    last: Cell<Option<Instant>>,
    last_jiffy: Cell<u64>,
    /// Whether a wait has taken in messages since the last service, which saves the next.
    pub has_pumped: Cell<bool>,
}

impl Schedule {
    pub fn new(is_simulated: bool) -> Self {
        Self {
            calls: Cell::new(0),
            period: Cell::new(LONGEST_PERIOD),
            last: Cell::new((!is_simulated).then(Instant::now)),
            last_jiffy: Cell::new(jiffy()),
            has_pumped: Cell::new(false),
        }
    }

    /// Counts a call. Even the coarse clock is read only if the rank `has_duties`.
    #[inline]
    pub fn is_due(&self, has_duties: impl FnOnce() -> bool) -> bool {
        self.calls.set(self.calls.get() + 1);
        self.calls.get() >= self.period.get()
            || (has_duties() && jiffy() != self.last_jiffy.get() && self.last.get().is_some())
    }

    /// Puts off a service that is due, if the last was only a moment ago. Returns whether it has.
    ///
    /// It is for a rank without duties. Where ranks outnumber cores, each call to MPI gives the core away.
    pub fn try_put_off(&self) -> bool {
        let is_early = self.last.get().is_some_and(|last| last.elapsed() < INTERVAL);
        if is_early {
            self.period.set(self.calls.get() + LONGEST_PERIOD);
        }
        is_early
    }

    /// Runs `serve`, and tells it whether the peers have been left alone for long.
    pub fn serve(&self, serve: impl FnOnce(bool)) {
        let calls = self.calls.take().max(1);
        let mut was_absent = false;
        if let Some(last) = self.last.get() {
            let period = INTERVAL.as_nanos() / (last.elapsed() / calls).as_nanos().max(1);
            self.period.set(period.clamp(1, LONGEST_PERIOD.into()) as u32);
            was_absent = period == 0;
        }
        if !self.has_pumped.get() {
            serve(was_absent);
        }
        self.has_pumped.set(false);
        self.last.update(|last| last.map(|_| Instant::now()));
        self.last_jiffy.set(jiffy());
    }
}
