//! Ends a job that has been inside one call of MPI's for longer than `HPC_TIMEOUT`.
//!
//! The wait loop cannot run during such a call, so a thread of its own checks now and then which
//! call is under way. That thread never calls MPI.

use std::ffi::c_int;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::base::clock::{IS_PROGRESS_THREAD, Stopwatch, timed_out};
use crate::base::print::TIME_TO_FORWARD_OUTPUT;

/// Each check wakes a thread on a core that is busy computing, so there are few.
const CHECKS_IN_A_TIMEOUT: u32 = 16;
const SHORTEST_PERIOD: Duration = Duration::from_millis(10);
const NOBODY: usize = usize::MAX;

// Only the rank's own thread writes these.
/// How many calls have started, which tells one long call from many short ones.
static CALLS: AtomicU64 = AtomicU64::new(0);
/// Null between calls.
static FUNCTION: AtomicPtr<&str> = AtomicPtr::new(ptr::null_mut());
static TARGET: AtomicUsize = AtomicUsize::new(NOBODY);

/// Runs `call`, and tells the watchdog that `function` is under way meanwhile. Calls nest, since
/// `MPI_Finalize` runs a hook of ours.
#[inline(always)]
pub(super) fn watch<R>(function: &'static &'static str, call: impl FnOnce() -> R) -> R {
    // The progress thread's calls never block, and would hide one of the rank's that does.
    let _outer = (!IS_PROGRESS_THREAD.get()).then(|| {
        let outer = Outer(FUNCTION.load(Relaxed));
        CALLS.store(CALLS.load(Relaxed) + 1, Relaxed);
        FUNCTION.store(ptr::from_ref(function).cast_mut(), Relaxed);
        outer
    });
    call()
}

/// Restores `FUNCTION` after a call, even if its arguments panic.
struct Outer(*mut &'static str);

impl Drop for Outer {
    #[inline(always)]
    fn drop(&mut self) {
        FUNCTION.store(self.0, Relaxed);
    }
}

/// While it lives, a report names the rank of a window that MPI's calls go to.
#[must_use]
pub(super) struct Target(());

impl Target {
    #[inline]
    pub fn name(rank: usize) -> Self {
        TARGET.store(rank, Relaxed);
        Self(())
    }
}

impl Drop for Target {
    #[inline]
    fn drop(&mut self) {
        TARGET.store(NOBODY, Relaxed);
    }
}

/// Starts the thread.
pub(super) fn start(rank: usize, limit: Duration) -> io::Result<()> {
    // The program may hold the lock of `io::stderr` while it is stuck.
    let mut stderr = File::from(io::stderr().as_fd().try_clone_to_owned()?);
    let watchdog = move || {
        let function = await_stuck_call(limit);
        let target = match TARGET.load(Relaxed) {
            NOBODY => String::new(),
            target => format!(", for rank {target} of a window"),
        };
        let report = format!("error: {} in {function}{target}\n", timed_out(rank, limit));
        let _ = stderr.write_all(report.as_bytes());
        kill_this_rank()
    };
    std::thread::Builder::new().name("hpc-timeout".to_owned()).spawn(watchdog).map(drop)
}

unsafe extern "C" {
    safe fn raise(signal: c_int) -> c_int;
    safe fn _exit(status: c_int) -> !;
}

/// Has the launcher end the job. Exit handlers might call MPI, and after a plain exit MPICH 4 lets
/// the ranks on other nodes run on.
fn kill_this_rank() -> ! {
    const SIGKILL: c_int = 9;
    std::thread::sleep(TIME_TO_FORWARD_OUTPUT);
    raise(SIGKILL);
    // A container's first process cannot kill itself.
    _exit(1)
}

/// Returns the name of a call that has lasted longer than `limit`. As in the wait loop, the time
/// during which the job is suspended does not count.
fn await_stuck_call(limit: Duration) -> &'static str {
    let period = (limit / CHECKS_IN_A_TIMEOUT).max(SHORTEST_PERIOD);
    let (mut stopwatch, mut calls, mut since) = (Stopwatch::default(), 0, Duration::ZERO);
    loop {
        let now = stopwatch.read(Instant::now());
        // SAFETY: the pointer is null, or was a static reference.
        let function = unsafe { FUNCTION.load(Relaxed).as_ref() };
        let earlier_calls = std::mem::replace(&mut calls, CALLS.load(Relaxed));
        match function.filter(|_| calls == earlier_calls) {
            Some(function) if now - since > limit => return function,
            Some(_) => {}
            None => since = now,
        }
        std::thread::sleep(period);
    }
}
