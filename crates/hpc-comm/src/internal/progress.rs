//! The one loop in which a rank waits.
//!
//! A *poll* is a closure that the loop calls until it returns a value. It must not block. Whatever it
//! changes for other ranks, it must report with [`note_progress`] or by counting traffic, or else the
//! job may be taken for stuck. A *task* is a future that every wait of the rank polls.

use crate::base::error::Result;
pub use crate::base::future::until;
use crate::comm::handle::Comm;
use crate::net::endpoint::EndJobOnPanic;
pub use crate::progress::request::request;
pub use crate::progress::task::Task;
use crate::progress::wait::Interruptible;
pub use crate::progress::waitable::{Sealed, WaitLoop};
pub use crate::state::timing::{TimedCall, TimedFiles};

/// Gives the profile a line called `name`, for a call that has several waits or work of its own.
#[inline(always)]
pub fn time_call(comm: &Comm, name: &'static str) -> TimedCall {
    comm.waiter().time_call(name)
}

/// Has the profile count this rank's work as time in the file system.
pub fn time_files(comm: &Comm) -> TimedFiles {
    TimedFiles::start(&comm.engine().state)
}

/// The one wait loop: calls `poll` until it returns a value. `what` names the wait in reports.
///
/// Fails once the job has ended, or a peer has failed in an epoch that this rank is inside of.
#[inline]
pub fn wait<R>(comm: &Comm, what: &'static str, poll: impl FnMut() -> Option<R>) -> Result<R> {
    comm.waiter().wait(what, Interruptible::Yes, poll)
}

/// The loop for the requests of `comm`.
pub fn wait_loop(comm: &Comm) -> WaitLoop {
    WaitLoop(comm.waiter().clone())
}

/// One turn of the wait loop, for users' own polling.
#[inline]
pub fn poll<R>(comm: &Comm, poll: impl FnOnce() -> Option<R>) -> Result<Option<R>> {
    comm.waiter().poll("a polling loop", poll)
}

/// Starts a call that does not wait. It fails as [`wait`] does, and now and then serves peers.
#[inline]
pub fn tick(comm: &Comm) -> Result<()> {
    comm.engine().tick()
}

/// Tells the wait loop and the simulator that this rank has changed something.
#[inline]
pub fn note_progress(comm: &Comm) {
    comm.state().note_progress();
}

/// Starts `future`, which every wait of this rank then polls. It must not block.
pub fn spawn<T: 'static>(
    comm: &Comm,
    what: &'static str,
    future: impl Future<Output = T> + 'static,
) -> Task<T> {
    Task::spawn(comm.waiter(), what, future)
}

/// Runs `body`, and ends the job if it panics: for user code in the middle of a protocol.
#[inline]
pub fn end_job_on_panic<R>(comm: &Comm, during: &'static str, body: impl FnOnce() -> R) -> R {
    EndJobOnPanic::guard(comm.endpoint(), during, body)
}

/// How many polls this rank's tasks have had, for tests of how their cost grows.
pub fn task_polls(comm: &Comm) -> u64 {
    comm.engine().tasks.polls.get()
}

/// Whether this rank runs in the simulator, where no other thread may work for it.
pub fn is_simulated(comm: &Comm) -> bool {
    comm.state().host.simulator().is_some()
}

/// A token for work that another thread does for this rank, which does not count as stuck until the
/// token is dropped. That thread should then unpark this one.
pub fn thread_work_token(comm: &Comm) -> std::sync::Arc<()> {
    comm.state().work_on_threads.clone()
}

/// For a poll that waits for a thread's file I/O: the wait loop then parks, and leaves it the core.
pub fn note_awaited_thread(comm: &Comm) {
    comm.state().awaits_files.set(true);
    comm.state().backoff.wants_nap.set(true);
}

/// Whether a progress thread serves the windows of `comm`.
pub fn has_thread(comm: &Comm) -> bool {
    comm.endpoint().has_thread()
}

/// For tests: lets other ranks run for a moment, and serves nobody, as a rank does that computes.
pub fn stay_away(comm: &Comm) -> Result<()> {
    std::thread::yield_now();
    comm.state().host.checkpoint()
}

/// For benchmarks: keeps the progress thread out of MPI during `peer`, which must not call this
/// library.
pub fn without_thread<R>(comm: &Comm, peer: impl FnOnce() -> R) -> R {
    comm.endpoint().with_intake_locked(peer)
}
