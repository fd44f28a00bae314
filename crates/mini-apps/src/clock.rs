//! Tells the time that a program spends on communication from that of its physics.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// Runs whenever the physics does not.
pub struct Clock<'a> {
    after_physics: &'a dyn Fn(),
    since: Cell<Instant>,
    communication: Cell<Duration>,
    steps: Cell<u32>,
}

/// Stops the clock until it is dropped.
pub(crate) struct Physics<'a>(&'a Clock<'a>);

impl Default for Clock<'_> {
    fn default() -> Self {
        Self::lining_up(&|| ())
    }
}

impl<'a> Clock<'a> {
    /// A clock that calls `barrier` before it runs again, so that it leaves out load imbalance.
    pub fn lining_up(barrier: &'a dyn Fn()) -> Self {
        let (communication, steps) = Default::default();
        Self { after_physics: barrier, since: Instant::now().into(), communication, steps }
    }

    /// The mean time of communication in one step, after the set-up and the first steps.
    pub fn per_step(&self) -> Duration {
        self.communication.get() / self.steps.get().max(1)
    }

    pub(crate) fn physics(&'a self) -> Physics<'a> {
        self.communication.update(|time| time + self.since.get().elapsed());
        Physics(self)
    }

    /// Ends a step. One that `is_warm_up` drops the time so far.
    pub(crate) fn end_step(&self, is_warm_up: bool) {
        self.steps.update(|steps| steps + 1);
        if is_warm_up {
            _ = (self.communication.take(), self.steps.take());
        }
    }
}

impl Drop for Physics<'_> {
    fn drop(&mut self) {
        (self.0.after_physics)();
        self.0.since.set(Instant::now());
    }
}
