//! What a rank was doing at instants that are the same on all ranks.
//!
//! Totals cannot tell who was late: a rank often waits for one that waits itself. With all ranks' states
//! at one instant, such a chain can be followed to its end. No timer is needed, since the recorder
//! notes the instants that have passed whenever it reads the clock.
//!
//! The time since the *origin* is cut into *periods*, each with one instant at a pseudo-random place, so
//! that the instants cannot fall into step with a program's loop. When the table is full the period
//! doubles, and one of each two samples stays.

use serde::{Deserialize, Serialize};

use crate::base::hash::mix;

/// The samples of all ranks together, which one rank must hold at the end.
const MOST_IN_A_JOB: usize = 1 << 22;
const MOST: usize = 4096;

/// What a rank does with its time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Activity {
    /// It computes, or copies inside the library.
    Working,
    /// It reads, writes or syncs a file, or waits for a thread that does.
    Files,
    /// It waits for this rank.
    WaitingFor(u32),
    /// It waits, and does not know for whom.
    Waiting,
    /// It has not started to record.
    Absent,
}

impl Activity {
    pub fn is_waiting(self) -> bool {
        matches!(self, Self::Waiting | Self::WaitingFor(_))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Sample {
    pub scope: u32,
    pub activity: Activity,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Samples {
    /// The instant at which the job's time is zero, on this rank's clock.
    pub origin: u64,
    /// The period is two to this power.
    pub level: u32,
    pub taken: Vec<Sample>,
    pub next_instant: u64,
    finest_level: u32,
    most: usize,
}

/// Which half of a period holds its instant.
fn half(level: u32, period: u64) -> u64 {
    mix(level.into(), period) & 1
}

impl Samples {
    /// For a job of so many `ranks`, on a rank that has been absent until `now`.
    pub fn new(origin: u64, now: u64, finest_level: u32, ranks: usize) -> Self {
        let (level, most) = (finest_level, MOST.min(MOST_IN_A_JOB / ranks).max(2) & !1);
        let mut samples =
            Self { origin, level, taken: Vec::new(), next_instant: origin, finest_level, most };
        samples.take_until(now, Sample { scope: 0, activity: Activity::Absent });
        samples
    }

    /// Notes that `sample` has held from the last call until `now`.
    #[inline]
    pub fn take_until(&mut self, now: u64, sample: Sample) {
        while self.next_instant < now {
            self.take(sample);
        }
    }

    #[inline(never)]
    fn take(&mut self, sample: Sample) {
        self.taken.push(sample);
        if self.taken.len() == self.most {
            self.double_period();
        }
        let halves = (self.finest_level + 1..=self.level).rev();
        let finest = halves.fold(self.taken.len() as u64, |at, level| 2 * at + half(level, at));
        self.next_instant = self.origin.saturating_add(finest << self.finest_level);
    }

    pub fn double_period(&mut self) {
        self.level += 1;
        let kept =
            |period| self.taken.get((2 * period + half(self.level, period)) as usize).copied();
        self.taken = (0..).map_while(kept).collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each sample's scope is the microsecond in which it was taken.
    fn record(microseconds: u32, ranks: usize) -> Samples {
        let mut samples = Samples::new(7000, 7000, 4, ranks);
        for scope in 0..microseconds {
            let sample = Sample { scope, activity: Activity::Working };
            samples.take_until(7000 + 1000 * u64::from(scope + 1), sample);
        }
        samples
    }

    #[test]
    fn ranks_that_stop_at_different_times_share_their_instants() {
        let (mut early, late) = (record(30_000, 1), record(100_000, 2048));
        assert!((1024..2048).contains(&late.taken.len()) && early.level < late.level);
        (early.level..late.level).for_each(|_| early.double_period());
        assert!(early.taken.len() > 300 && late.taken.starts_with(&early.taken));
    }

    #[test]
    fn a_loop_whose_period_is_a_power_of_two_is_sampled_evenly() {
        let mut samples = Samples::new(0, 0, 4, 1);
        for quarter in 0..1 << 18 {
            let sample = Sample { scope: quarter % 4, activity: Activity::Working };
            samples.take_until(u64::from(quarter + 1) << 8, sample);
        }
        let first = samples.taken.iter().filter(|sample| sample.scope == 0).count();
        assert!((22..28).contains(&(100 * first / samples.taken.len())), "{first}");
    }
}
