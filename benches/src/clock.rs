//! Tells the time that a mini-app spends on communication from that of its physics.

use std::cell::Cell;
use std::time::{Duration, Instant};

use hpc_comm::{Comm, Region};
use mini_apps::Observer;

/// Runs whenever the physics does not.
pub struct Clock<'a> {
    after_physics: &'a dyn Fn(),
    /// The rank whose simulated time counts, in place of the real time since `start`.
    rank: Option<&'a Comm>,
    start: Instant,
    since: Cell<Duration>,
    communication: Cell<Duration>,
    steps: Cell<u32>,
}

impl<'a> Clock<'a> {
    /// A clock that calls `barrier` before it runs again, so that it leaves out load imbalance.
    pub fn lining_up(barrier: &'a dyn Fn()) -> Self {
        let (since, communication, steps) = Default::default();
        let start = Instant::now();
        Self { after_physics: barrier, rank: None, start, since, communication, steps }
    }

    /// A clock that shows simulated time where the simulator predicts it, and otherwise real time.
    pub fn of(comm: &'a Comm) -> Self {
        let since = comm.simulated_time().unwrap_or_default().into();
        Self { rank: Some(comm), since, ..Self::lining_up(&|| ()) }
    }

    fn now(&self) -> Duration {
        self.rank.and_then(Comm::simulated_time).unwrap_or_else(|| self.start.elapsed())
    }

    /// The mean time of communication in one step, after the set-up and the first steps.
    pub fn per_step(&self) -> Duration {
        self.communication.get() / self.steps.get().max(1)
    }
}

impl Observer for Clock<'_> {
    fn start_physics(&self, _: &str) -> Option<Region> {
        self.communication.update(|time| time + (self.now() - self.since.get()));
        None
    }

    fn end_physics(&self) {
        (self.after_physics)();
        self.since.set(self.now());
    }

    fn end_step(&self, is_warm_up: bool) {
        self.steps.update(|steps| steps + 1);
        if is_warm_up {
            _ = (self.communication.take(), self.steps.take());
        }
    }
}
