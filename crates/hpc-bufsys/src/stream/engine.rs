//! The protocol of a stream, on bytes: each batch is answered by a receipt once it is handled.
//!
//! A rank that is over the budget for what it forwards leaves further such batches waiting, which holds
//! their senders back. That cannot deadlock, since a batch on its last hop never waits.

use std::collections::VecDeque;

use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::channel::{Channel, Kind, Message};
use hpc_comm::internal::progress::{self, Task};
use hpc_comm::{BoxError, Comm};

use super::batches::{Batch, Batches};
use super::hops::Hops;
use super::quiet::{Quiet, Sponsor};
use crate::error::{Error, Result, check_rank};

const BATCH: Kind = 0;
const RECEIPT: Kind = 1;
/// From a rank that has become quiet, to the one that answered for it.
const RESTING: Kind = 2;
/// A batch whose items each end with their destination.
const TO_FORWARD: Kind = 3;

type Destination = u32;

/// Ends a batch, and comes back in its receipt.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
struct Charge(u64);

impl Charge {
    /// `room` is what the batch counts against a budget: that for forwarding, or else the rank's own.
    fn new(room: usize, is_forwarding: bool) -> Self {
        Self((room as u64) << 1 | u64::from(is_forwarding))
    }
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Receipt {
    charge: Charge,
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
    /// The batches that it sent, those that it forwarded for other ranks included.
    pub batches_sent: u64,
    /// The most bytes by which the pushes of its handler took it over the budget.
    pub peak_overflow: usize,
}

/// Handles the items of one batch.
pub(super) type Handler<'a> = dyn FnMut(&mut Engine, &[u8]) -> Result<(), BoxError> + 'a;

pub(super) struct Engine {
    batches: Batches,
    hops: Hops,
    /// What it forwards for the other ranks of its node, if it does.
    forwarding: Option<Batches>,
    /// The batches that wait for room there.
    unforwarded: VecDeque<Message>,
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
    pub fn new(comm: &Comm, channel: Channel, hops: Hops, batches: Batches) -> Self {
        Self {
            forwarding: hops.is_by_node.then(|| batches.empty_twin()),
            unforwarded: VecDeque::new(),
            hops,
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

    /// Adds `item` if its batch is open and has room.
    #[inline(always)]
    pub fn try_append(&mut self, dest: usize, item: &[u8]) -> bool {
        if !self.hops.is_by_node {
            return self.batches.try_append(dest, item, &[]);
        }
        dest < self.comm.size() && {
            let (slot, suffix) = (self.hops.slot_for(dest), (dest as Destination).to_ne_bytes());
            self.batches.try_append(slot, item, &suffix[..self.suffix_len(slot)])
        }
    }

    #[inline]
    fn suffix_len(&self, slot: usize) -> usize {
        if self.hops.is_forwarded(slot) { size_of::<Destination>() } else { 0 }
    }

    /// Adds an item that needs more room. With a `handler` it waits for the budget, serving peers.
    pub fn push(
        &mut self,
        dest: usize,
        item: &[u8],
        mut handler: Option<&mut Handler<'_>>,
    ) -> Result<()> {
        check_rank(dest, self.comm.size())?;
        let slot = self.hops.slot_for(dest);
        let needed = item.len() + self.suffix_len(slot);
        loop {
            if self.is_stopped {
                return Err(Error::Stopped);
            }
            let has_room = self.batches.try_make_room(slot, needed, handler.is_some());
            let is_added = has_room && self.try_append(dest, item);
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
            match self.is_settled().then(|| self.quiet.rest()).flatten() {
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
                self.forwarding.iter_mut().for_each(Batches::close_if_starved);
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

    fn is_settled(&self) -> bool {
        self.batches.is_settled() && self.forwarding.as_ref().is_none_or(Batches::is_settled)
    }

    fn serve(&mut self, mut message: Message, handler: &mut Handler<'_>) {
        match message.kind {
            BATCH => {
                let charge = message.data.pop();
                if !self.is_stopped {
                    self.report.items_handled +=
                        (message.data.len() / self.batches.item_size) as u64;
                    let outcome = handler(self, &message.data);
                    self.note_outcome(outcome);
                }
                self.send_receipt(message.source, charge);
            }
            TO_FORWARD => self.unforwarded.push_back(message),
            RECEIPT => {
                let Receipt { charge: Charge(charge), needs_sponsor, is_stopped } =
                    message.data.pop();
                let forwarding = self.forwarding.as_mut().filter(|_| charge & 1 == 1);
                forwarding.unwrap_or(&mut self.batches).settle((charge >> 1) as usize);
                if needs_sponsor != 0 {
                    self.quiet.sponsor_another();
                }
                if is_stopped != 0 {
                    self.stop();
                }
                self.dispatch();
            }
            _ => self.quiet.release_another(),
        }
        self.forward();
    }

    fn send_receipt(&mut self, source: usize, charge: Charge) {
        let needs_sponsor = self.quiet.wake(source, !self.is_settled()).into();
        let receipt = Receipt { charge, needs_sponsor, is_stopped: self.is_stopped.into() };
        self.channel.send(source, RECEIPT, Buffer::copy_of(bytemuck::bytes_of(&receipt)));
    }

    /// Sorts the batches to forward by their destinations, as far as the budget allows.
    fn forward(&mut self) {
        while let Some(forwarding) = &mut self.forwarding
            && !self.unforwarded.is_empty()
        {
            if forwarding.is_over_budget() {
                forwarding.close_if_starved();
                self.dispatch();
                return;
            }
            let Message { source, mut data, .. } = self.unforwarded.pop_front().expect("one waits");
            let (charge, size) = (data.pop(), forwarding.item_size);
            for record in
                data.chunks_exact(size + size_of::<Destination>()).filter(|_| !self.is_stopped)
            {
                let (item, dest) = record.split_at(size);
                let slot =
                    self.hops.slot_for(bytemuck::pod_read_unaligned::<Destination>(dest) as usize);
                while !forwarding.try_append(slot, item, &[]) {
                    forwarding.try_make_room(slot, size, false);
                }
            }
            self.dispatch();
            self.send_receipt(source, charge);
        }
    }

    /// Sends the closed batches that the budgets let go. Returns whether there were any.
    fn dispatch(&mut self) -> bool {
        let before = self.report.batches_sent;
        while let Some(batch) = self.batches.depart() {
            let record_len = self.batches.item_size + self.suffix_len(batch.slot);
            self.report.items_pushed += (batch.items.len() / record_len) as u64;
            self.send(batch, false);
        }
        while let Some(batch) = self.forwarding.as_mut().and_then(Batches::depart) {
            self.send(batch, true);
        }
        self.report.batches_sent > before
    }

    fn send(&mut self, Batch { slot, mut items, room }: Batch, is_forwarding: bool) {
        items.push(Charge::new(room, is_forwarding));
        let kind = if self.hops.is_forwarded(slot) { TO_FORWARD } else { BATCH };
        self.channel.send(self.hops.rank_of(slot), kind, items);
        self.report.batches_sent += 1;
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
        self.forwarding.iter_mut().for_each(Batches::discard);
    }

    pub fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }

    pub fn report(&self) -> StreamStats {
        StreamStats { peak_overflow: self.batches.peak_overflow, ..self.report }
    }
}
