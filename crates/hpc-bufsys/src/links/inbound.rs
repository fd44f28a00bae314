//! All that one rank receives in a round.

use std::collections::VecDeque;

use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::link::{LinkRx, REVIEW_PERIOD};
use hpc_comm::internal::progress::{self, Task};

use super::context::Context;
use super::table::{HasPeer, Table};
use crate::packing::Message;

/// Where this round's message from one peer stands.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// None is known to come, or it has been read.
    Idle,
    Awaited,
    Arrived,
    /// The user may be reading it.
    Lent,
}

struct Source {
    link: LinkRx,
    stage: Stage,
}

impl HasPeer for Source {
    fn peer(&self) -> usize {
        self.link.source
    }
}

impl Source {
    fn new(link: LinkRx) -> Self {
        Self { link, stage: Stage::Idle }
    }

    /// Returns `true` once, when the message of `round` has arrived.
    #[inline]
    fn poll(&mut self, context: &mut Context, round: u64) -> bool {
        if !self.link.poll(round) {
            return false;
        }
        self.stage = Stage::Arrived;
        let len = self.message().len();
        context.counts.messages_received += 1;
        context.counts.bytes_received += len as u64;
        context.check_size(self.peer(), context.comm.rank(), self.link.declared_size, len);
        true
    }

    #[inline]
    fn message(&self) -> Message<'_> {
        let (bytes, has_tags) = self.link.message();
        Message::new(self.peer(), bytes, has_tags)
    }

    #[inline]
    fn release(&mut self) {
        self.stage = Stage::Idle;
        self.link.release();
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Order {
    Arrival,
    Rank,
}

pub(crate) struct Inbound {
    sources: Table<Source>,
    round: u64,
    /// How many declared peers have not been heard from.
    missing: usize,
    /// With discovered peers: ends when all messages of the round can be found.
    nbx_finish: Option<Task<()>>,
    /// The positions of the links that must be polled for their message.
    watched: Vec<usize>,
    /// Positions in order of arrival. Some may have been taken in rank order since.
    arrived: VecDeque<usize>,
    lent: Option<usize>,
    /// The messages of all lower ranks have been taken.
    next_rank: usize,
}

impl Inbound {
    pub fn new(sources: Vec<LinkRx>) -> Self {
        Self {
            round: 0,
            missing: 0,
            nbx_finish: None,
            watched: Vec::with_capacity(sources.len()),
            arrived: VecDeque::with_capacity(sources.len()),
            lent: None,
            next_rank: 0,
            sources: Table::new(sources.into_iter().map(Source::new).collect()),
        }
    }

    /// Starts to receive, once this rank has sent everything and discarded the last round.
    #[inline]
    pub fn start(&mut self, context: &mut Context, round: u64) {
        let is_discovered = context.is_discovered;
        if round.is_multiple_of(REVIEW_PERIOD) {
            self.sources.retain(|source| source.link.review() || !is_discovered);
        }
        (self.round, self.next_rank, self.missing) = (round, 0, 0);
        self.watched.clear();
        for (position, source) in self.sources.iter_mut().enumerate() {
            source.link.count_round();
            if source.poll(context, round) {
                self.arrived.push_back(position);
                continue;
            }
            if source.link.needs_polls() {
                self.watched.push(position);
            }
            if !is_discovered {
                source.stage = Stage::Awaited;
                self.missing += 1;
            }
        }
        if is_discovered {
            let channel = context.channel.clone();
            let nbx_finish = async move { channel.nbx_finish().await };
            self.nbx_finish = Some(progress::spawn(&context.comm, "a round", nbx_finish));
        }
    }

    /// Takes in a message that has come through the channel, for this round or a later one.
    pub fn deliver(&mut self, context: &mut Context, rank: usize, message: Buffer) {
        let position = self
            .sources
            .position(rank)
            .unwrap_or_else(|| self.sources.add(Source::new(LinkRx::new(&context.channel, rank))));
        let source = &mut self.sources[position];
        source.link.deliver(message);
        if source.poll(context, self.round) {
            self.arrived.push_back(position);
            self.missing -= usize::from(!context.is_discovered);
            if let Some(index) = self.watched.iter().position(|&watched| watched == position) {
                self.watched.swap_remove(index);
            }
        }
    }

    /// Notes whether all messages of the round can be found. This must come before the mail is
    /// sorted and the links are polled, or the round could end without the last ones.
    #[inline]
    pub fn check_nbx(&mut self) {
        self.nbx_finish.take_if(|nbx_finish| nbx_finish.try_take().is_some());
    }

    /// Looks for the messages that do not come as mail.
    #[inline]
    pub fn watch(&mut self, context: &mut Context) {
        let mut index = 0;
        while let Some(&position) = self.watched.get(index) {
            if self.sources[position].poll(context, self.round) {
                self.watched.swap_remove(index);
                self.arrived.push_back(position);
                self.missing -= usize::from(!context.is_discovered);
            } else {
                index += 1;
            }
        }
    }

    /// Whether every message of the round has arrived.
    #[inline]
    pub fn is_complete(&self) -> bool {
        self.missing == 0 && self.nbx_finish.is_none()
    }

    /// For a poll that has failed: tells the wait loop what it waits for.
    #[inline]
    pub fn note_awaited(&self) {
        let awaited = self.sources.iter().filter(|source| source.stage == Stage::Awaited);
        awaited.for_each(|source| source.link.note_awaited());
    }

    /// The position of the next message, if that has arrived.
    #[inline]
    pub fn next(&mut self, order: Order) -> Option<usize> {
        let stage = |position: usize| self.sources[position].stage;
        match order {
            Order::Arrival => {
                while stage(*self.arrived.front()?) != Stage::Arrived {
                    self.arrived.pop_front();
                }
                self.arrived.front().copied()
            }
            // A lower rank may yet be discovered.
            Order::Rank if self.nbx_finish.is_some() => None,
            Order::Rank => {
                let mut positions = self.sources.in_rank_order(self.next_rank);
                let position = positions.find(|&position| stage(position) != Stage::Idle)?;
                self.next_rank = self.sources[position].peer();
                (stage(position) == Stage::Arrived).then_some(position)
            }
        }
    }

    /// The message at `position`, which stays until `release_lent`.
    #[inline]
    pub fn lend(&mut self, position: usize) -> Message<'_> {
        self.lent = Some(position);
        self.sources[position].stage = Stage::Lent;
        self.sources[position].message()
    }

    #[inline]
    pub fn release_lent(&mut self) {
        if let Some(position) = self.lent.take() {
            self.sources[position].release();
        }
    }

    /// The messages that have arrived and have not been taken, in rank order.
    pub fn messages(&self) -> impl Iterator<Item = Message<'_>> {
        let sources = self.sources.in_rank_order(0).map(|position| &self.sources[position]);
        sources.filter(|source| source.stage == Stage::Arrived).map(Source::message)
    }

    /// The message from each declared peer, in rank order. All must have arrived.
    #[inline]
    pub fn declared_messages(&self) -> impl Iterator<Item = Message<'_>> {
        self.sources.iter().map(Source::message)
    }

    /// Lets go of all that has arrived.
    #[inline]
    pub fn discard(&mut self) {
        self.release_lent();
        while let Some(position) = self.arrived.pop_front() {
            if self.sources[position].stage == Stage::Arrived {
                self.sources[position].release();
            }
        }
    }
}
