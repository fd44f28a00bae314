//! The protocol of a stream, on bytes: each batch is answered by a receipt once it is handled.

use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::channel::{Channel, Kind, Message};
use hpc_comm::internal::progress::{self, Task};
use hpc_comm::{BoxError, Comm};

use super::batches::{Batch, Batches};
use super::quiet::{Quiet, Sponsor};
use crate::error::{Error, Result, check_rank};

const BATCH: Kind = 0;
const RECEIPT: Kind = 1;
/// From a rank that has become quiet, to the one that answered for it.
const RESTING: Kind = 2;

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Receipt {
    /// What the batch counted against its sender's budget.
    size: u64,
    needs_sponsor: u32,
    is_stopped: u32,
}

/// What one rank has done in a [`stream`](crate::stream()).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StreamStats {
    /// The items that it pushed, from both closures.
    pub items_pushed: u64,
    /// The items that it handled.
    pub items_handled: u64,
    /// The batches that it sent.
    pub batches_sent: u64,
    /// The most bytes by which the pushes of its handler took it over the budget.
    pub peak_overflow: usize,
}

/// Handles the items of one batch.
pub(super) type Handler<'a> = dyn FnMut(&mut Engine, &[u8]) -> Result<(), BoxError> + 'a;

pub(super) struct Engine {
    pub batches: Batches,
    comm: Comm,
    channel: Channel,
    quiet: Quiet,
    barrier: Option<Task<()>>,
    report: StreamStats,
    /// Set once a closure is known to have failed, here or elsewhere.
    is_stopped: bool,
    failure: Option<String>,
}

impl Engine {
    pub fn new(comm: &Comm, channel: Channel, batches: Batches) -> Self {
        Self {
            batches,
            comm: comm.clone(),
            channel,
            quiet: Quiet::new(),
            barrier: None,
            report: StreamStats::default(),
            is_stopped: false,
            failure: None,
        }
    }

    /// Adds an item that needs more room. With a `handler` it waits for the budget, serving peers.
    pub fn push(
        &mut self,
        dest: usize,
        item: &[u8],
        mut handler: Option<&mut Handler<'_>>,
    ) -> Result<()> {
        check_rank(dest, self.comm.size())?;
        loop {
            if self.is_stopped {
                return Err(Error::Stopped);
            }
            let has_room = self.batches.try_make_room(dest, handler.is_some());
            let is_added = has_room && self.batches.try_append(dest, item);
            let has_sent = self.dispatch();
            match handler.as_deref_mut() {
                Some(handler) if !is_added => _ = self.idle(handler)?,
                Some(handler) if has_sent => return self.serve_waiting(handler),
                _ => return Ok(()),
            }
        }
    }

    /// Serves the peers until all ranks are quiet.
    pub fn finish(
        &mut self,
        produced: Result<(), BoxError>,
        handler: &mut Handler<'_>,
    ) -> Result<()> {
        self.note_outcome(produced);
        loop {
            match self.batches.is_settled().then(|| self.quiet.rest()).flatten() {
                Some(Sponsor::Itself) => {
                    let channel = self.channel.clone();
                    let barrier = async move { channel.barrier().await };
                    self.barrier = Some(progress::spawn(&self.comm, "a stream", barrier));
                }
                Some(Sponsor::Rank(rank)) => self.channel.send(rank, RESTING, Buffer::new()),
                None => {}
            }
            if self.idle(handler)? {
                let flushed = || self.channel.is_flushed().then_some(());
                return Ok(progress::wait(&self.comm, "a stream", flushed)?);
            }
        }
    }

    /// Waits for a message and serves it. Returns `true` instead if the barrier ends.
    fn idle(&mut self, handler: &mut Handler<'_>) -> Result<bool> {
        let message = match progress::poll(&self.comm, || self.channel.take_any())? {
            Some(message) => Some(message),
            None => {
                self.batches.close_if_starved();
                self.dispatch();
                progress::wait(&self.comm, "a stream", || match self.channel.take_any() {
                    Some(message) => Some(Some(message)),
                    None => self.barrier.as_ref()?.try_take().map(|()| None),
                })?
            }
        };
        Ok(message.map(|message| self.serve(message, handler)).is_none())
    }

    fn serve_waiting(&mut self, handler: &mut Handler<'_>) -> Result<()> {
        while let Some(message) = progress::poll(&self.comm, || self.channel.take_any())? {
            self.serve(message, handler);
        }
        Ok(())
    }

    fn serve(&mut self, Message { source, kind, mut data }: Message, handler: &mut Handler<'_>) {
        match kind {
            BATCH => {
                let size = data.pop();
                if !self.is_stopped {
                    self.report.items_handled += (data.len() / self.batches.item_size) as u64;
                    let outcome = handler(self, &data);
                    self.note_outcome(outcome);
                }
                let needs_sponsor = self.quiet.wake(source, !self.batches.is_settled()).into();
                let receipt = Receipt { size, needs_sponsor, is_stopped: self.is_stopped.into() };
                self.channel.send(source, RECEIPT, Buffer::copy_of(bytemuck::bytes_of(&receipt)));
            }
            RECEIPT => {
                let receipt: Receipt = data.pop();
                self.batches.settle(receipt.size as usize);
                if receipt.needs_sponsor != 0 {
                    self.quiet.sponsor_another();
                }
                if receipt.is_stopped != 0 {
                    self.stop();
                }
                self.dispatch();
            }
            _ => self.quiet.release_another(),
        }
    }

    /// Sends the closed batches that the budget lets go. Returns whether there were any.
    fn dispatch(&mut self) -> bool {
        let before = self.report.batches_sent;
        while let Some(Batch { dest, items: mut data, room }) = self.batches.depart() {
            let len = data.len();
            data.push(room as u64);
            self.channel.send(dest, BATCH, data);
            self.report.batches_sent += 1;
            self.report.items_pushed += (len / self.batches.item_size) as u64;
        }
        self.report.batches_sent > before
    }

    /// An error after the stop is probably its echo, and must not hide the cause.
    fn note_outcome(&mut self, outcome: Result<(), BoxError>) {
        let Err(error) = outcome else { return };
        // `produce` might catch a panic of the error's `Display` or `Drop`, in the middle of a batch.
        let describe = move || hpc_comm::internal::errors::describe(&*error);
        let cause = progress::end_job_on_panic(&self.comm, "a stream", describe);
        if !self.is_stopped {
            self.failure = Some(cause);
            self.stop();
        }
    }

    fn stop(&mut self) {
        self.is_stopped = true;
        self.batches.discard();
    }

    pub fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }

    pub fn report(&self) -> StreamStats {
        StreamStats { peak_overflow: self.batches.peak_overflow, ..self.report }
    }
}
