//! The aggregated part of a call: one epoch, in which each rank serves its two roles.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use hpc_comm::Error;
use hpc_comm::internal::channel::Channel;
use hpc_comm::internal::progress::{self, Worker};
use hpc_comm::internal::window::{ByteWindow, Epoch, stripe_len_for};

use super::Transfer;
use super::aggregator::Aggregator;
use super::post::{Letter, Post, Reply};
use crate::layout::{Claim, Domains, Hand, Placed};

/// How domains lie in an aggregator's window. The same on all ranks.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Buffers {
    pub(super) domains: Domains,
    /// The first declared offset. A small file needs only small buffers.
    first_offset: u64,
    /// From the start of one buffer to the next.
    pitch: u64,
    pub(super) count: usize,
}

impl Buffers {
    pub fn new(domains: Domains, span: &Range<u64>, count: usize) -> Self {
        let len = domains.size.min(span.end - span.start);
        // Two buffers that shared one of the window's locks could not be in use at once.
        let lock = stripe_len_for(4 * len as usize) as u64;
        let pitch = if len > lock { len.next_multiple_of(lock) } else { len };
        Self { domains, first_offset: span.start, pitch, count }
    }

    pub fn window_len(self) -> usize {
        (self.pitch * self.count as u64).try_into().unwrap_or(usize::MAX)
    }

    /// Where `offsets`, which lie in one domain, are in the window while that is in `buffer`.
    pub(super) fn place(self, buffer: usize, offsets: &Range<u64>) -> Range<usize> {
        let base = (offsets.start - offsets.start % self.domains.size).max(self.first_offset);
        let start = buffer as u64 * self.pitch + offsets.start - base;
        start as usize..(start + offsets.end - offsets.start) as usize
    }
}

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

/// What both roles work with during the epoch.
pub(super) struct Stage<'a> {
    pub epoch: &'a Epoch<'a>,
    pub buffers: Buffers,
    pub post: Post<'a>,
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
                    aggregator.finished_io().map(Event::IoDone)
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
