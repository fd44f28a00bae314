//! Ends a job that has been inside one call of MPI's for longer than `HPC_TIMEOUT`.
//!
//! The wait loop cannot run during such a call, so a thread looks on. It never calls MPI.

use std::ffi::c_int;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

/// MPICH's launcher drops output that it has not forwarded yet when a job ends.
pub(super) const TIME_TO_FORWARD_OUTPUT: Duration = Duration::from_millis(100);

/// Each look wakes a thread on a core that is busy computing, so there are few.
const LOOKS_IN_A_TIMEOUT: u32 = 16;
const SHORTEST_PERIOD: Duration = Duration::from_millis(10);
const NOBODY: usize = usize::MAX;

// Only the thread that uses MPI writes these.
static CALLS: AtomicU64 = AtomicU64::new(0);
/// Null between calls.
static FUNCTION: AtomicPtr<&str> = AtomicPtr::new(ptr::null_mut());
static TARGET: AtomicUsize = AtomicUsize::new(NOBODY);

/// Shows `call` to the watchdog. Calls nest, since `MPI_Finalize` runs a hook of ours.
#[inline(always)]
pub(super) fn watch<R>(function: &'static &'static str, call: impl FnOnce() -> R) -> R {
    let _outer = Outer(FUNCTION.load(Relaxed));
    CALLS.store(CALLS.load(Relaxed) + 1, Relaxed);
    FUNCTION.store(ptr::from_ref(function).cast_mut(), Relaxed);
    call()
}

/// Restores what was shown before a call, even if its arguments panic.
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

pub(super) fn start(rank: usize, limit: Duration) -> io::Result<()> {
    // The program may hold the lock of `io::stderr` while it is stuck.
    let mut stderr = File::from(io::stderr().as_fd().try_clone_to_owned()?);
    let look_on = move || {
        let function = await_stuck_call(limit);
        let target = match TARGET.load(Relaxed) {
            NOBODY => String::new(),
            target => format!(", for rank {target} of a window"),
        };
        let report = format!(
            "error: rank {rank} has waited longer than HPC_TIMEOUT ({limit:?}) in {function}{target}\n"
        );
        let _ = stderr.write_all(report.as_bytes());
        kill_this_rank()
    };
    std::thread::Builder::new().name("hpc-timeout".to_owned()).spawn(look_on).map(drop)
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

/// Counts its own naps and not the clock, so that a job may be suspended for any time.
fn await_stuck_call(limit: Duration) -> &'static str {
    let period = (limit / LOOKS_IN_A_TIMEOUT).max(SHORTEST_PERIOD);
    let (mut last, mut waited) = (None, Duration::ZERO);
    loop {
        std::thread::sleep(period);
        // SAFETY: the pointer is null, or was a static reference.
        let function = unsafe { FUNCTION.load(Relaxed).as_ref() };
        let call = function.map(|&function| (function, CALLS.load(Relaxed)));
        waited = if call == last { waited.saturating_add(period) } else { Duration::ZERO };
        last = call;
        if let Some((function, _)) = call.filter(|_| waited > limit) {
            return function;
        }
    }
}
