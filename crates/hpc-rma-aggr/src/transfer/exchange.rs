//! The aggregated part of a call: one epoch, in which each rank serves its two roles.

use std::collections::BTreeMap;
use std::sync::Arc;

use hpc_comm::Error;
use hpc_comm::internal::channel::Channel;
use hpc_comm::internal::progress;
use hpc_comm::internal::window::ByteWindow;

use super::Transfer;
use super::aggregator::Aggregator;
use super::post::{Letter, Post, Reply};
use super::stage::{Buffers, Stage};
use super::worker::Worker;
use crate::layout::{Claim, Hand, Placed};

/// What a plan keeps for its aggregated bytes.
pub(crate) struct Exchange {
    pub window: ByteWindow,
    pub channel: Channel,
    pub buffers: Buffers,
    /// The bytes that this rank has for each aggregator.
    pub contributions: BTreeMap<usize, u64>,
    /// Both are empty unless this rank aggregates. The claims are in the order of their ranks.
    pub hand: Hand,
    pub claims: Arc<[Claim]>,
    pub worker: Option<Worker>,
    pub calls: u32,
}

enum Event {
    Letter(usize, Letter),
    IoDone(usize),
}

impl Exchange {
    /// Collective. Faults of the file do not end it: they stay in the `OpenFile`.
    pub fn run(
        &mut self,
        patterns: &[Placed],
        transfer: &mut Transfer<'_, '_>,
    ) -> Result<(), Error> {
        self.window.epoch(|epoch| {
            let comm = epoch.comm();
            self.calls = self.calls.wrapping_add(1);
            let post = Post::new(&self.channel, comm.rank(), self.calls);
            let mut stage = Stage { epoch, buffers: self.buffers, post };
            let mut aggregator = Aggregator::new(&self.hand, &self.claims, self.worker.as_ref());
            let mut owed = self.contributions.clone();
            for buffer in 0..self.buffers.count {
                aggregator.start_round(&mut stage, transfer, buffer)?;
            }
            while !(owed.is_empty() && aggregator.is_done()) {
                let event = progress::wait(comm, "an aggregated transfer", || {
                    if let Some((peer, letter)) = stage.post.take() {
                        return Some(Event::Letter(peer, letter));
                    }
                    self.channel.note_awaited(aggregator.awaited().chain(owed.keys().copied()));
                    aggregator.finished_io(comm).map(Event::IoDone)
                })?;
                match event {
                    Event::IoDone(buffer) => aggregator.after_io(&mut stage, transfer, buffer)?,
                    Event::Letter(peer, Letter::Reply(reply)) => {
                        aggregator.take_reply(&mut stage, transfer, peer, reply)?;
                    }
                    Event::Letter(peer, Letter::Invitation(invitation)) => {
                        let (bytes, payload) =
                            transfer.accept(&stage, patterns, peer, &invitation)?;
                        let reply = Reply { buffer: invitation.buffer, payload };
                        stage.post.send(peer, Letter::Reply(reply));
                        match owed[&peer] - bytes {
                            0 => owed.remove(&peer),
                            left => owed.insert(peer, left),
                        };
                        transfer.advance(bytes);
                    }
                }
            }
            let is_flushed = || self.channel.is_flushed().then_some(());
            Ok(progress::wait(comm, "the end of an aggregated transfer", is_flushed)?)
        })
    }
}
