//! The aggregated part of a call: one epoch, in which a rank both contributes and aggregates.

use std::collections::BTreeMap;
use std::sync::Arc;

use hpc_comm::internal::channel::Channel;
use hpc_comm::internal::progress;
use hpc_comm::internal::window::ByteWindow;

use super::aggregator::Aggregator;
use super::context::{Buffers, EpochCtx};
use super::messages::RoundMessage::{self, Invitation, Reply};
use super::messages::RoundMessages;
use super::worker::Worker;
use super::{Result, Transfer};
use crate::layout::{Claim, OwnDomains, Placed};

/// What a plan keeps for its aggregated bytes.
pub(crate) struct Exchange {
    pub window: ByteWindow,
    pub channel: Channel,
    pub buffers: Buffers,
    /// The bytes that this rank has for each aggregator.
    pub contributions: BTreeMap<usize, u64>,
    /// Both are empty unless this rank aggregates. The claims are in the order of their ranks.
    pub owned: OwnDomains,
    pub claims: Arc<[Claim]>,
    pub worker: Option<Worker>,
    pub calls: u32,
}

enum Event {
    Message(usize, RoundMessage),
    IoDone(usize),
}

impl Exchange {
    /// Collective. A failed read or write does not end it: the `OpenFile` keeps the fault, and the
    /// ranks agree on it afterwards.
    pub fn run(&mut self, patterns: &[Placed], transfer: Transfer<'_, '_>) -> Result {
        self.window.epoch(|epoch| {
            let comm = epoch.comm();
            self.calls = self.calls.wrapping_add(1);
            let messages = RoundMessages::new(&self.channel, comm.rank(), self.calls);
            let ctx = &mut EpochCtx { transfer, epoch, buffers: self.buffers, messages };
            let mut aggregator = Aggregator::new(&self.owned, &self.claims, self.worker.as_ref());
            let mut owed = self.contributions.clone();
            for buffer in 0..self.buffers.count {
                aggregator.start_round(ctx, buffer)?;
            }
            while !(owed.is_empty() && aggregator.is_done()) {
                let event = progress::wait(comm, "an aggregated transfer", || {
                    if let Some((peer, message)) = ctx.messages.take() {
                        return Some(Event::Message(peer, message));
                    }
                    self.channel.note_awaited(aggregator.awaited().chain(owed.keys().copied()));
                    aggregator.finished_io(comm).map(Event::IoDone)
                })?;
                match event {
                    Event::IoDone(buffer) => aggregator.after_io(ctx, buffer)?,
                    Event::Message(peer, Reply { buffer, payload }) => {
                        aggregator.take_reply(ctx, peer, buffer, &payload)?;
                    }
                    Event::Message(peer, Invitation(invitation)) => {
                        let (bytes, payload) = ctx.accept(patterns, peer, &invitation)?;
                        ctx.messages.send(peer, Reply { buffer: invitation.buffer, payload });
                        match owed[&peer] - bytes {
                            0 => owed.remove(&peer),
                            left => owed.insert(peer, left),
                        };
                        ctx.transfer.advance(bytes);
                    }
                }
            }
            let is_flushed = || self.channel.is_flushed().then_some(());
            Ok(progress::wait(comm, "the end of an aggregated transfer", is_flushed)?)
        })
    }
}
