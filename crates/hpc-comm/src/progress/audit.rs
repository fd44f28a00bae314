//! Tells a program that only polls from one that polls between pieces of work.
//!
//! Only the gaps between the polls show the difference. They are measured on the thread's own clock,
//! so that losing the core does not look like work.

use std::time::{Duration, Instant};

use crate::base::clock::{cpu_time, cpu_time_beside_ranks, times_blocked};

/// A shorter gap is the time of the loop itself, with a yield perhaps.
const SHORTEST_WORK: Duration = Duration::from_micros(1);
/// The same for a gap in which the thread has left its core, which takes time too.
const SHORTEST_WORK_WITH_SWITCH: Duration = Duration::from_micros(50);
/// No interrupt takes this long, so after one such gap the rank is not idle.
const SURELY_WORK: Duration = Duration::from_micros(500);
const LONGEST_THEFT: Duration = Duration::from_millis(50);
/// Shorter gaps are work if they add up to this much, within ten times as much of the thread's time.
const SAMPLE: Duration = Duration::from_millis(2);
/// The process's other threads are at work if they use a tenth of a core over this long.
const THREAD_SAMPLE: Duration = Duration::from_secs(1);

/// Watches the gaps between a rank's polls. That costs two system calls for each poll.
pub(super) struct Audit {
    /// Raised where reading the clock is slow, as in virtual machines.
    shortest_work: Duration,
    /// When the last poll returned, on the wall and on the thread's clock.
    gap_start: (Instant, Duration),
    sample_start: Duration,
    /// The sum of the gaps since `sample_start` that may have been work.
    work: Duration,
    has_had_long_gap: bool,
    times_blocked: libc::c_long,
    /// When the other threads' time was last read, and what it was.
    other_threads: (Instant, Duration),
}

impl Audit {
    pub fn start() -> Self {
        let empty_gap = (0..8).map(|_| cpu_time().abs_diff(cpu_time())).min().unwrap_or_default();
        Self {
            shortest_work: SHORTEST_WORK.max(3 * empty_gap),
            gap_start: (Instant::now(), cpu_time()),
            sample_start: cpu_time(),
            work: Duration::ZERO,
            has_had_long_gap: false,
            times_blocked: times_blocked(),
            other_threads: (Instant::now(), cpu_time_beside_ranks()),
        }
    }

    pub fn open_gap(&mut self) {
        self.gap_start = (Instant::now(), cpu_time());
    }

    /// Returns whether the program has turned out to compute.
    pub fn close_gap(&mut self) -> bool {
        let now = cpu_time();
        let gap = now.saturating_sub(self.gap_start.1);
        let has_switched = self.gap_start.0.elapsed() > gap + self.shortest_work;
        // Falling asleep and waking can take as long as a short piece of work.
        if has_switched && gap < LONGEST_THEFT && self.has_blocked() {
            self.has_had_long_gap = true;
            // One long gap may be time that the host of a virtual machine took, so it takes several.
            self.sample_start += gap.saturating_sub(SURELY_WORK);
            return gap >= SURELY_WORK && self.finds_work(now, SURELY_WORK, true);
        }
        self.finds_work(now, gap, has_switched)
    }

    fn has_blocked(&mut self) -> bool {
        std::mem::replace(&mut self.times_blocked, times_blocked()) != self.times_blocked
    }

    fn finds_work(&mut self, now: Duration, gap: Duration, has_switched: bool) -> bool {
        if gap > if has_switched { SHORTEST_WORK_WITH_SWITCH } else { self.shortest_work } {
            self.work += gap;
        }
        self.has_had_long_gap |= gap >= SURELY_WORK;
        if self.work < SAMPLE {
            return false;
        }
        let time = now.saturating_sub(std::mem::replace(&mut self.sample_start, now));
        time < 10 * std::mem::take(&mut self.work)
    }

    /// Whether the program may have been busy since the last call, though it mostly waits: it had a
    /// long gap, its other threads have computed, or it has blocked, for a GPU or a disk perhaps.
    pub fn may_be_busy(&mut self, now: Instant) -> bool {
        let (then, before) = self.other_threads;
        if now - then >= THREAD_SAMPLE {
            self.other_threads = (now, cpu_time_beside_ranks());
        }

        (std::mem::take(&mut self.has_had_long_gap) | self.has_blocked())
            || self.other_threads.1 > before + (now - then) / 10
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a million polls of 400 ns look like work, given the nanoseconds before each.
    fn finds_work(has_switched: bool, gap: impl Fn(u64) -> u64) -> bool {
        let mut audit = Audit { shortest_work: SHORTEST_WORK, ..Audit::start() };
        let mut now = audit.sample_start;
        (0..1_000_000).map(|poll| Duration::from_nanos(gap(poll))).any(|gap| {
            now += gap + Duration::from_nanos(400);
            audit.finds_work(now, gap, has_switched) || audit.has_had_long_gap
        })
    }

    #[test]
    fn interrupts_and_switches_are_no_work_but_short_or_rare_pieces_are() {
        assert!(!finds_work(false, |poll| if poll % 2000 == 0 { 30_000 } else { 200 }));
        assert!(!finds_work(true, |_| 5000));
        assert!(finds_work(true, |_| 100_000));
        assert!(finds_work(false, |_| 1500));
        assert!(finds_work(false, |poll| if poll % 26 == 0 { 5000 } else { 200 }));
        assert!(finds_work(false, |poll| if poll == 900_000 { 1_000_000 } else { 200 }));
    }
}
