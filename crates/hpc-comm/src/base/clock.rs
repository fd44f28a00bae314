//! The clocks that the wait loop reads.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

/// A longer time between two readings may mean that the process was stopped.
const LONGEST_LAP: Duration = Duration::from_millis(100);

/// Measures the time during which the process runs. Read it often.
#[derive(Default)]
pub(crate) struct Stopwatch {
    last_reading: Option<Instant>,
    last_lap: Duration,
    elapsed: Duration,
}

impl Stopwatch {
    /// The time since the first reading. A long lap counts only if the one before was as long, which
    /// tells a caller that is always slow from a process that got `SIGSTOP`.
    pub fn read(&mut self, now: Instant) -> Duration {
        let lap = self.last_reading.replace(now).map_or(Duration::ZERO, |last| now - last);
        self.elapsed += lap.min(self.last_lap.max(LONGEST_LAP));
        self.last_lap = lap;
        self.elapsed
    }
}

/// How every report of a wait that has outlasted `limit` begins.
pub(crate) fn timed_out(rank: usize, limit: Duration) -> String {
    format!("rank {rank} has waited longer than HPC_TIMEOUT ({limit:?})")
}

/// A number that changes every 1 to 10 ms, and is several times cheaper to read than the time.
#[inline]
pub(crate) fn jiffy() -> u64 {
    #[cfg(target_os = "linux")]
    let time = clock_gettime(ClockId::MonotonicCoarse);
    #[cfg(not(target_os = "linux"))]
    let time = clock_gettime(ClockId::Monotonic);
    (time.tv_sec as u64) << 10 | time.tv_nsec as u64 >> 20
}

/// The time in nanoseconds, on a clock that all processes of a node share.
#[inline]
pub(crate) fn nanoseconds() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// A number above zero that falls with the time, and that all processes of a node can compare.
pub(crate) fn seniority() -> u64 {
    u64::MAX - nanoseconds()
}

/// How long this thread has been on a core.
pub(crate) fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

#[cfg(feature = "mpi")]
thread_local! {
    /// Set on a progress thread, whose calls to MPI are not timed.
    pub(crate) static IS_PROGRESS_THREAD: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// The CPU clocks of this process's threads that run ranks, and of their progress threads.
static RANK_CLOCKS: Mutex<Vec<libc::clockid_t>> = Mutex::new(Vec::new());

/// A thread's entry in [`RANK_CLOCKS`].
struct RankClock(libc::clockid_t);

impl Drop for RankClock {
    fn drop(&mut self) {
        RANK_CLOCKS.lock().expect("no holder panics").retain(|&clock| clock != self.0);
    }
}

/// Leaves this thread out of [`cpu_time_beside_ranks`] for the rest of its life.
#[allow(unsafe_code)]
pub(crate) fn mark_rank_thread() {
    thread_local!(static OWN: RankClock = {
        let mut clock = libc::CLOCK_THREAD_CPUTIME_ID;
        // SAFETY: the thread is alive, and the call writes only `clock`.
        #[cfg(target_os = "linux")]
        unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut clock) };
        RANK_CLOCKS.lock().expect("no holder panics").push(clock);
        RankClock(clock)
    });
    OWN.with(|_| ());
}

/// How long the threads of this process that run no rank have been on cores.
#[allow(unsafe_code)]
pub(crate) fn cpu_time_beside_ranks() -> Duration {
    let read = |&clock: &libc::clockid_t| {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the call writes only `time`.
        unsafe { libc::clock_gettime(clock, &mut time) };
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    };
    let ranks = RANK_CLOCKS.lock().expect("no holder panics").iter().map(read).sum();
    read(&libc::CLOCK_PROCESS_CPUTIME_ID).saturating_sub(ranks)
}

/// How often this thread has blocked: in a sleep, for I/O, or for another thread. A yield does not
/// count. Outside Linux the count is that of the whole process.
#[allow(unsafe_code)]
pub(crate) fn times_blocked() -> libc::c_long {
    #[cfg(target_os = "linux")]
    let who = libc::RUSAGE_THREAD;
    #[cfg(not(target_os = "linux"))]
    let who = libc::RUSAGE_SELF;
    // SAFETY: the structure holds only integers, and the call writes nothing else.
    unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(who, &mut usage);
        usage.ru_nvcsw
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn elapsed_millis(laps: &[u64]) -> u128 {
        let (mut stopwatch, mut now) = (Stopwatch::default(), Instant::now());
        for &lap in laps {
            stopwatch.read(now);
            now += Duration::from_millis(lap);
        }
        stopwatch.read(now).as_millis()
    }

    #[test]
    fn a_stop_does_not_count_but_a_slow_pace_does() {
        assert_eq!(elapsed_millis(&[1, 2, 3]), 6);
        assert_eq!(elapsed_millis(&[1, 3_600_000, 1, 3_600_000, 1]), 203);
        assert_eq!(elapsed_millis(&[500; 11]), 5100);
    }
}
