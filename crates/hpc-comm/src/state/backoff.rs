//! How a waiting rank gives up its core.

use std::cell::Cell;
use std::time::{Duration, Instant};

const SPINS_ALONE: u32 = 400;
const SPINS_CROWDED: u32 = 4;
/// A yield that takes longer than this ran another thread.
const SWITCH: Duration = Duration::from_micros(4);
/// A yield that takes longer than this handed a busy thread a whole time slice.
const TIME_SLICE: Duration = Duration::from_micros(500);
const NAP: Duration = Duration::from_micros(20);
const NAPS_AFTER_A_LOST_SLICE: u32 = 32;
/// After this long, a nap's delay is a small part of the wait.
const LONG_WAIT: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(crate) struct Backoff {
    crowded: Cell<bool>,
    naps_due: Cell<u32>,
    /// Set by a poll that waits for a worker thread, which needs the core more than we do.
    pub wants_nap: Cell<bool>,
}

impl Backoff {
    /// How many fruitless polls are worth making before [`Backoff::rest`].
    #[inline]
    pub fn spins(&self) -> u32 {
        if self.crowded.get() { SPINS_CROWDED } else { SPINS_ALONE }
    }

    /// `quiet` is how long nothing has moved; `transferring`, whether MPI needs our polls.
    pub fn rest(&self, now: Instant, quiet: Duration, transferring: bool) {
        let naps_due = self.naps_due.get();
        let awaits_worker = self.wants_nap.take();
        let patient = awaits_worker || quiet > LONG_WAIT;
        if naps_due > 0 || (patient && !transferring) {
            self.naps_due.set(naps_due.saturating_sub(1));
            // A worker unparks us. Otherwise sleep, since parking panics during `atexit`.
            return if awaits_worker {
                std::thread::park_timeout(NAP)
            } else {
                std::thread::sleep(NAP)
            };
        }
        std::thread::yield_now();
        let away = now.elapsed();
        self.crowded.set(away > SWITCH);
        if away > TIME_SLICE {
            // Linux lets a thread that wakes from sleep preempt a busy one, but not one that yields.
            self.naps_due.set(NAPS_AFTER_A_LOST_SLICE);
        }
    }
}
