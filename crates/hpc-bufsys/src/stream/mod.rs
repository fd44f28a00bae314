//! Small items to any ranks, under a memory budget, until all ranks are quiet.

mod batches;
mod engine;
mod hops;
mod quiet;

use std::marker::PhantomData;

use bytemuck::Pod;
use hpc_comm::internal::collective::{Signature, agree, collective};
use hpc_comm::internal::progress;
use hpc_comm::{BoxError, Comm, ErrorKind};

use self::batches::Batches;
pub use self::engine::StreamStats;
use self::engine::{Engine, Handler};
use self::hops::Hops;
use crate::error::Result;

/// Where the closures of a [`stream`] push their items.
pub struct Outbox<'a, T> {
    engine: &'a mut Engine,
    /// `None` inside the handler, whose pushes must not wait.
    handler: Option<&'a mut Handler<'a>>,
    item: PhantomData<fn(T)>,
}

impl<T: Pod> Outbox<'_, T> {
    /// Sends `item` to the handler on `rank`, which may be this one. Items from one rank to another
    /// are handled in the order of their pushes.
    #[inline]
    pub fn push(&mut self, rank: usize, item: T) -> Result<()> {
        let item = bytemuck::bytes_of(&item);
        if self.engine.try_append(rank, item) {
            return Ok(());
        }
        self.engine.push(rank, item, self.handler.as_deref_mut())
    }
}

impl<T> std::fmt::Debug for Outbox<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Outbox").finish_non_exhaustive()
    }
}

/// Runs `produce` once, and `handle` for each item that any rank pushes to this one. Returns when
/// all ranks have produced everything and every item has been handled. Collective.
///
/// Items travel in batches. `budget` bounds the bytes of the batches that this rank has started and
/// that have not been handled yet, and must be at least 1 KiB and 8 items. A push in `produce` waits
/// for room, and calls `handle` meanwhile. A push in `handle` never waits: what is over the budget
/// stays on this rank until there is room, and shows in [`StreamStats::peak_overflow`].
///
/// In a large job, an item for another node first goes to a rank of this node, which forwards it with
/// those of its neighbours. So a rank keeps batches for the nodes and for the ranks of its own, and not
/// for all ranks. What it forwards has a second `budget`.
///
/// If a closure fails on one rank, the remaining items are discarded and every rank gets that
/// error. A panic ends the job. Neither closure may make a collective call.
///
/// ```
/// # hpc_bufsys::hpc_comm::Threads::new(3).run(|comm| {
/// // Each rank counts the numbers that it owns.
/// let mut count = 0;
/// hpc_bufsys::stream(
///     comm,
///     1 << 20,
///     |outbox| (0..3000).try_for_each(|n| Ok(outbox.push(n % comm.size(), n)?)),
///     |_number: usize, _outbox| Ok(count += 1),
/// )?;
/// assert_eq!(count, 3000);
/// # Ok(()) }).unwrap();
/// ```
pub fn stream<T: Pod>(
    comm: &Comm,
    budget: usize,
    produce: impl FnOnce(&mut Outbox<'_, T>) -> Result<(), BoxError>,
    mut handle: impl FnMut(T, &mut Outbox<'_, T>) -> Result<(), BoxError>,
) -> Result<StreamStats> {
    const { assert!(size_of::<T>() > 0, "the items of a stream must take up space") };
    let span = span(comm);
    let _entered = span.enter();
    let mut engine =
        start(comm, Signature::new("stream").same_type::<T>(), budget, size_of::<T>())?;
    let mut handler = |engine: &mut Engine, batch: &[u8]| {
        let mut outbox = Outbox { engine, handler: None, item: PhantomData };
        let mut items = batch.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned);
        // `produce` might catch a panic of `handle`, and the batch would never get its receipt.
        progress::end_job_on_panic(comm, "a stream", || {
            items.try_for_each(|item| handle(item, &mut outbox))
        })
    };
    progress::end_job_on_panic(comm, "a stream", || {
        let (engine, handler) = (&mut engine, &mut handler);
        let produced = produce(&mut Outbox { engine, handler: Some(handler), item: PhantomData });
        engine.finish(produced, handler)
    })?;
    let report = engine.report();
    span.record("bytes", report.items_pushed * size_of::<T>() as u64);
    agree(
        comm,
        &Signature::new("the end of a stream").failing_as(ErrorKind::PeerFailed, engine.failure()),
    )?;
    Ok(report)
}

fn span(comm: &Comm) -> tracing::Span {
    let bytes = tracing::field::Empty;
    tracing::debug_span!("stream", rank = comm.rank(), bytes, route = "messages")
}

fn start(comm: &Comm, call: Signature, budget: usize, item_size: usize) -> Result<Engine> {
    let hops = Hops::new(comm);
    let batches = Batches::new(hops.slots(), budget, item_size);
    collective(comm, "stream", async |ctx| {
        let channel = ctx.open_channel();
        ctx.agree(&call.failing(batches.as_ref().err())).await?;
        Ok(Engine::new(comm, channel, hops, batches?))
    })
}
