//! One collective's turn on a `Comm`. Blocking and non-blocking ones run in the order of their calls.

use std::pin::pin;

use super::signature::Signature;
use crate::base::error::{Error, Result};
use crate::base::future::{poll_once, until};
use crate::base::hash::mix;
use crate::comm::handle::Comm;
use crate::net::channel::{Channel, Port};
use crate::net::endpoint::EndJobOnPanic;
use crate::net::shm_allgather::ShmAllgather;
use crate::progress::scheduler::Wakeup;
use crate::progress::task::Task;
use crate::progress::wait::Interruptible;
use crate::shm::allgather::Width;

/// The means of one collective call.
///
/// Its first step must be a header exchange (`agree`, a `fold` or an `allgather`), on every rank
/// and whatever went wrong locally. After that, all ranks must take the same steps.
pub struct CollectiveCtx<'a> {
    comm: &'a Comm,
    pub(crate) shm: Option<Box<ShmAllgather>>,
    ticket: u64,
    ids_made: u64,
    is_blocking: bool,
}

/// Runs a blocking collective. `name` appears in traces and in reports of stuck jobs.
///
/// `body` is polled by the wait loop, and may await only what that loop advances. It returns once
/// its sends have finished. A panic in it ends the job.
#[inline]
pub fn collective<R, E: From<Error>>(
    comm: &Comm,
    name: &'static str,
    body: impl AsyncFnOnce(&mut CollectiveCtx<'_>) -> Result<R, E>,
) -> Result<R, E> {
    let (turns, endpoint) = (comm.turns(), comm.endpoint());
    if turns.is_blocking.replace(true) {
        let message = format!("{name} was called from inside another collective on the same Comm");
        return Err(Error::InvalidArgument(message).into());
    }
    let span = Span::open(comm, name);
    let _entered = span.span.enter();
    let outer = endpoint.state.blocking_collective.replace(Some(comm.channel().id()));
    turns.is_nested.set(outer.is_some());
    let mut future = pin!(CollectiveCtx::run(comm, turns.ticket(), true, body));
    let wait = || comm.waiter().wait(name, Interruptible::No, || poll_once(future.as_mut()));
    let result = EndJobOnPanic::guard(endpoint, name, wait);
    endpoint.state.blocking_collective.set(outer);
    turns.is_blocking.set(false);
    span.close(comm);
    result?
}

/// Starts a collective that goes on during any wait of this rank.
pub fn spawn_collective<R: 'static>(
    comm: &Comm,
    name: &'static str,
    body: impl AsyncFnOnce(&mut CollectiveCtx<'_>) -> R + 'static,
) -> Result<Task<R>> {
    let _call = comm.waiter().time_call(name);
    comm.engine().start_call()?;
    let (owned, ticket) = (comm.clone(), comm.turns().ticket());
    Ok(Task::spawn(comm.waiter(), name, async move {
        let span = Span::open(&owned, name);
        let running = CollectiveCtx::run(&owned, ticket, false, body);
        let result = tracing::Instrument::instrument(running, span.span.clone()).await;
        span.close(&owned);
        result
    }))
}

struct Span {
    span: tracing::Span,
    bytes_before: u64,
}

impl Span {
    #[inline(always)]
    fn open(comm: &Comm, call: &'static str) -> Self {
        let route = || match comm.shm_groups().count() {
            1 => "shared memory",
            shm_groups if shm_groups == comm.size() => "messages",
            _ => "shared memory and messages",
        };
        let bytes = tracing::field::Empty;
        let span =
            tracing::debug_span!("collective", call, rank = comm.rank(), bytes, route = route());
        Self { bytes_before: if span.is_disabled() { 0 } else { comm.traffic().bytes_sent }, span }
    }

    #[inline]
    fn close(&self, comm: &Comm) {
        if !self.span.is_disabled() {
            self.span.record("bytes", comm.traffic().bytes_sent - self.bytes_before);
        }
    }
}

impl<'a> CollectiveCtx<'a> {
    #[inline]
    async fn run<R>(
        comm: &'a Comm,
        ticket: u64,
        is_blocking: bool,
        body: impl AsyncFnOnce(&mut CollectiveCtx<'_>) -> R,
    ) -> R {
        let turns = comm.turns();
        let shm = until(|| {
            if turns.finished.get() == ticket {
                return Some(turns.shm.take());
            }
            if !is_blocking && let Some(wakeup) = comm.engine().tasks.park() {
                turns.parked.borrow_mut().insert(ticket, wakeup);
            }
            None
        })
        .await;
        let mut ctx = CollectiveCtx { comm, shm, ticket, ids_made: 0, is_blocking };
        let result = body(&mut ctx).await;
        if let Some(shm) = &mut ctx.shm
            && std::mem::replace(&mut shm.member.width, Width::Narrow) == Width::Staged
        {
            // The next user of the staging areas may be another `Comm`, with other members.
            shm.exchange(0).await;
        }
        comm.channel().flush().await;
        turns.shm.set(ctx.shm);
        turns.finished.set(ticket + 1);
        if turns.issued.get() > ticket + 1 {
            turns.parked.borrow_mut().remove(&(ticket + 1)).into_iter().for_each(Wakeup::wake);
        }
        result
    }

    /// The `Comm` of the call.
    #[inline]
    pub fn comm(&self) -> &'a Comm {
        self.comm
    }

    /// The channel that all collectives of the `Comm` share. Each must take what it was sent.
    #[inline]
    pub fn channel(&self) -> &'a Channel {
        self.comm.channel()
    }

    /// Whether the call may block, and so use [`CollectiveCtx::transfer`] and MPI's own collectives.
    #[inline]
    pub fn is_blocking(&self) -> bool {
        self.is_blocking
    }

    /// The same number on all ranks, and a new one each time.
    pub(crate) fn new_id(&mut self) -> u64 {
        self.ids_made += 1;
        mix(mix(self.channel().id(), self.ticket), self.ids_made)
    }

    /// A private channel for a new object. Open it *before* a header exchange and send only after
    /// that, so that no message finds it closed.
    pub fn open_channel(&mut self) -> Channel {
        Port::open(self.comm.endpoint(), self.new_id()).bind(self.channel().group())
    }

    /// Sends and receives straight between slices, all at once, as `(rank, bytes)`.
    ///
    /// Empty slices are skipped on both sides; several for one peer pair up in order. The lengths
    /// must have been agreed on: Open MPI writes a longer message past the end of its slice. Only a
    /// blocking collective may call this.
    pub fn transfer(
        &self,
        what: &'static str,
        sends: &[(usize, &[u8])],
        receives: &mut [(usize, &mut [u8])],
    ) -> Result<()> {
        assert!(self.is_blocking, "a transfer blocks");
        // All `Comm`s share one tag, so this could take a message that is meant for the outer call.
        self.assert_outermost();
        self.comm.waiter().transfer(self.channel(), what, sends, receives)
    }

    pub(super) fn assert_outermost(&self) {
        assert!(!self.comm.turns().is_nested.get(), "a collective's closure must not communicate");
    }
}

/// A blocking collective that is a header exchange and nothing more.
pub fn agree(comm: &Comm, call: &Signature) -> Result<()> {
    collective(comm, call.name, async |ctx| ctx.agree(call).await)
}
