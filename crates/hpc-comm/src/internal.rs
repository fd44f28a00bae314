//! What the sibling crates build on. Not part of the public API: it may change in any release.
//!
//! A *cell* is a group of ranks that share memory: a node, unless `HPC_SHM=off` or a rank could not
//! attach. A *poll* is a closure that the wait loop calls; it must not block. Whatever a poll
//! changes for other ranks, it must report with [`note_progress`] or by counting traffic.

pub use crate::buffer::{Buffer, decode};
pub use crate::collective::call::{Call, Fact, failure_detail};
pub use crate::collective::session::{Session, agree, collective, spawn_collective};
pub use crate::error::describe;
pub use crate::group::Partition;
pub use crate::net::channel::{Channel, Kind, Message};
pub use crate::net::counts::Counter;
pub use crate::net::lane::{Lane, LaneAddress, LaneSender};
pub use crate::net::native::{NativeAction, NativeCall, NativeLayout};
pub use crate::net::native::{NativeOp, NativeType, NativeWindow};
pub use crate::request::request;
pub use crate::runtime::report::name_ranks;
pub use crate::runtime::task::{Task, until};
pub use crate::runtime::worker::{Pending, Worker};
pub use crate::settings::{RmaRoute, parse_variable, size, switch};
pub use crate::shm::board::{Board, Parts};
pub use crate::shm::copy::{Copier, LINE, stream, stream_pieces};
pub use crate::shm::segment::{Offer, SegmentAddress};
pub use crate::shm::slot::{SlotReader, SlotWriter};
pub use crate::value::{Sink, from_bytes as read_value, has_memory_for, write as write_value};
pub use crate::window::epoch::{Epoch, Question};
pub use crate::window::memory::{Lease, stripe_len_for};
pub use crate::window::view::{View, ViewMut};
pub use crate::window::{ByteWindow, Handler, Route};

use crate::Comm;
use crate::error::Result;
use crate::runtime::{EndJobOnPanic, Interruptible};

/// The groups of ranks that share memory.
#[inline]
pub fn cells(comm: &Comm) -> &Partition {
    comm.cells()
}

/// The groups of ranks on one host.
#[inline]
pub fn nodes(comm: &Comm) -> &Partition {
    &comm.group().nodes
}

/// The one wait loop: calls `poll` until it returns a value. `what` names the wait in reports.
///
/// Fails once the job has ended, or a peer has failed in an epoch that this rank is inside of.
#[inline]
pub fn wait<R>(comm: &Comm, what: &'static str, poll: impl FnMut() -> Option<R>) -> Result<R> {
    comm.endpoint().wait(what, Interruptible::Yes, poll)
}

/// One turn of the wait loop, for users' own polling.
#[inline]
pub fn poll<R>(comm: &Comm, poll: impl FnOnce() -> Option<R>) -> Result<Option<R>> {
    comm.endpoint().poll("a polling loop", poll)
}

/// Starts a call that does not wait. It fails as [`wait`] does, and now and then serves peers.
#[inline]
pub fn tick(comm: &Comm) -> Result<()> {
    comm.runtime().tick()
}

/// Tells the wait loop and the simulator that this rank has changed something.
#[inline]
pub fn note_progress(comm: &Comm) {
    comm.runtime().note_progress();
}

/// Starts `future`, which every wait of this rank then polls. It must not block.
pub fn spawn<T: 'static>(
    comm: &Comm,
    what: &'static str,
    future: impl Future<Output = T> + 'static,
) -> Task<T> {
    Task::spawn(comm.endpoint(), what, future)
}

/// Runs `body`, and ends the job if it panics: for user code in the middle of a protocol.
#[inline]
pub fn end_job_on_panic<R>(comm: &Comm, during: &'static str, body: impl FnOnce() -> R) -> R {
    EndJobOnPanic::guard(comm.endpoint(), during, body)
}

/// How many polls this rank's tasks have had, for tests of how their cost grows.
pub fn task_polls(comm: &Comm) -> u64 {
    comm.runtime().tasks.polls.get()
}

/// Hands back an `error` of a crate's own type that all ranks of `comm` have. Should it end the job,
/// only one rank prints it, and only the `culprit` is blamed, in the words given with it.
pub fn agreed<E: std::fmt::Display>(comm: &Comm, error: E, culprit: Option<(usize, String)>) -> E {
    let in_job = match culprit {
        Some((rank, cause)) => crate::Error::failed(comm.job_rank(rank), cause),
        None => crate::Error::Agreed { cause: error.to_string() },
    };
    comm.remember_agreed(error.to_string(), in_job);
    error
}

/// The most bytes that one message of the transport carries. Channels split longer ones.
pub fn message_limit(comm: &Comm) -> usize {
    comm.endpoint().message_limit()
}

/// Whether two `Comm`s have the same ranks, in the same order.
pub fn has_same_ranks(a: &Comm, b: &Comm) -> bool {
    let (ours, theirs) = (a.group(), b.group());
    std::rc::Rc::ptr_eq(a.endpoint(), b.endpoint())
        && (std::rc::Rc::ptr_eq(ours, theirs)
            || (a.size() == b.size()
                && (0..a.size()).all(|r| ours.address(r) == theirs.address(r))))
}
