//! How a waiting rank gives up its core.
//!
//! A rank with a core of its own spins, and yields only now and then, to find out whether that is
//! still so. One that shares its core yields at once. Either sleeps in a long wait.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::base::settings::WaitPolicy;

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
    /// `HPC_WAIT`, which overrides all else.
    policy: Option<WaitPolicy>,
    /// Whether the node has more ranks than cores.
    is_oversubscribed: Cell<bool>,
    /// Whether the last yield ran another thread.
    crowded: Cell<bool>,
    naps_due: Cell<u32>,
    /// Set by a poll that waits for a worker thread, which needs the core more than we do.
    pub wants_nap: Cell<bool>,
}

impl Backoff {
    pub fn new(policy: Option<WaitPolicy>) -> Self {
        Self { policy, ..Self::default() }
    }

    /// Takes note that so many `ranks` may run on so many `cores`, which is zero if unknown.
    pub fn note_ranks(&self, ranks: usize, cores: usize) {
        self.is_oversubscribed.update(|is| is || (1..ranks).contains(&cores));
    }

    pub fn may_yield(&self) -> bool {
        self.policy != Some(WaitPolicy::Spin)
    }

    /// How many fruitless polls are worth making before [`Backoff::rest`].
    #[inline]
    pub fn spins(&self) -> u32 {
        match self.policy {
            None if !self.crowded.get() && !self.is_oversubscribed.get() => SPINS_ALONE,
            Some(WaitPolicy::Spin) => SPINS_ALONE,
            _ => SPINS_CROWDED,
        }
    }

    /// `quiet` is how long nothing has moved; `transferring`, whether MPI needs our polls.
    pub fn rest(&self, now: Instant, quiet: Duration, transferring: bool) {
        let naps_due = self.naps_due.get();
        let awaits_worker = self.wants_nap.take();
        let patient = awaits_worker || quiet > LONG_WAIT;
        let should_nap = match self.policy {
            None => naps_due > 0 || (patient && !transferring),
            Some(WaitPolicy::Spin) => return,
            Some(policy) => policy == WaitPolicy::Sleep,
        };
        if should_nap {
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
