//! All that one rank sends in a round.

use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::link::{self, LinkTx, REVIEW_PERIOD};
use hpc_comm::internal::ranks::shm_groups;

use super::context::Context;
use super::table::{HasPeer, Table};
use crate::packing::{Remarks, SendBuffer};

/// Where this round's message to one peer stands.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Unopened,
    Open,
    /// Complete, and waiting for the receiver to catch up.
    Closed {
        has_tags: bool,
    },
    Sent,
}

struct Dest {
    link: LinkTx,
    stage: Stage,
    remarks: Remarks,
}

impl HasPeer for Dest {
    fn peer(&self) -> usize {
        self.link.dest
    }
}

impl Dest {
    fn new(link: LinkTx) -> Self {
        Self { link, stage: Stage::Unopened, remarks: Remarks::default() }
    }

    /// Starts this round's message if there is none. Returns it, unless it has been sent.
    #[inline]
    fn open(&mut self, has_tags: bool) -> Option<SendBuffer<'_>> {
        if self.stage == Stage::Unopened {
            self.link.open();
            (self.remarks.identity, self.remarks.tags) = (None, has_tags.then(String::new));
            (self.stage, self.remarks.start) = (Stage::Open, 0);
        }
        self.buffer()
    }

    /// The message, if it is open.
    #[inline]
    fn buffer(&mut self) -> Option<SendBuffer<'_>> {
        let Self { link: LinkTx { dest, draft, .. }, stage, remarks } = self;
        (*stage == Stage::Open).then_some(SendBuffer { rank: *dest, draft, remarks })
    }

    /// Sends the message, if there is one. Returns `false` while the receiver is too far behind.
    #[inline]
    fn try_send(&mut self, context: &mut Context, round: u64) -> bool {
        if let Some(buffer) = self.buffer() {
            let len = buffer.draft.len;
            self.stage = Stage::Closed { has_tags: buffer.close() };
            context.counts.messages_sent += 1;
            context.counts.bytes_sent += len as u64;
            context.check_size(context.comm.rank(), self.peer(), self.link.declared_size, len);
        }
        if let Stage::Closed { has_tags } = self.stage {
            if !self.link.try_send(round, has_tags) {
                return false;
            }
            self.stage = Stage::Sent;
        }
        true
    }
}

pub(crate) struct Outbound {
    dests: Table<Dest>,
    /// The number of the round that is being packed.
    pub round: u64,
}

impl Outbound {
    pub fn new(links: Vec<LinkTx>) -> Self {
        Self { dests: Table::new(links.into_iter().map(Dest::new).collect()), round: 1 }
    }

    #[inline]
    pub fn position(&self, dest: usize) -> Option<usize> {
        self.dests.position(dest)
    }

    pub fn add(&mut self, context: &Context, dest: usize) -> usize {
        self.dests.add(Dest::new(LinkTx::new(shm_groups(&context.comm), &context.channel, dest)))
    }

    /// The buffer at `position`, unless it has been sent.
    #[inline]
    pub fn open(&mut self, position: usize, has_tags: bool) -> Option<SendBuffer<'_>> {
        self.dests[position].open(has_tags)
    }

    #[inline]
    pub fn open_all(&mut self, has_tags: bool) {
        self.dests.iter_mut().for_each(|dest| _ = dest.open(has_tags));
    }

    pub fn open_buffers(&mut self) -> impl Iterator<Item = SendBuffer<'_>> {
        self.dests.iter_mut().filter_map(Dest::buffer)
    }

    /// Drops the messages that are open and that `is_unwanted` picks.
    pub fn discard(&mut self, is_unwanted: impl Fn(SendBuffer<'_>) -> bool) {
        for dest in self.dests.iter_mut() {
            if dest.buffer().is_some_and(&is_unwanted) {
                dest.link.draft.discard();
                (dest.stage, dest.remarks.refusal) = (Stage::Unopened, None);
            }
        }
    }

    /// Takes over the open messages of `old`.
    pub fn inherit(&mut self, context: &Context, mut old: Self) {
        for old in old.dests.iter_mut().filter(|dest| dest.stage == Stage::Open) {
            let position =
                self.position(old.peer()).unwrap_or_else(|| self.add(context, old.peer()));
            let new = &mut self.dests[position];
            (new.link.draft, new.stage) = (old.link.draft.detach(), Stage::Open);
            new.remarks = std::mem::take(&mut old.remarks);
        }
    }

    /// Sends the message at `only`, or else all. Returns `false` while some must wait.
    #[inline]
    pub fn try_send(&mut self, context: &mut Context, only: Option<usize>) -> bool {
        let positions = only.map_or(0..self.dests.len(), |position| position..position + 1);
        let mut is_done = true;
        for dest in &mut self.dests[positions] {
            is_done &= dest.try_send(context, self.round);
        }
        is_done
    }

    pub fn credit(&mut self, dest: usize) {
        let position = self.position(dest).expect("only a declared peer sends credit");
        self.dests[position].link.credit();
    }

    /// How this round's messages travel, for traces.
    pub fn route(&self) -> &'static str {
        link::route(
            self.dests.iter().filter(|dest| dest.stage == Stage::Sent).map(|dest| &dest.link),
        )
    }

    /// Once all is sent: readies the next round. Returns what this rank has sent to itself.
    #[inline]
    pub fn end_round(&mut self, is_discovered: bool) -> Option<Buffer> {
        let mut looped = None;
        for Dest { link, stage, .. } in self.dests.iter_mut() {
            if std::mem::replace(stage, Stage::Unopened) == Stage::Sent {
                link.draft.warm_up();
            }
            link.take_up_offer();
            if link.looped.is_some() {
                looped = link.looped.take();
            }
        }
        if self.round.is_multiple_of(REVIEW_PERIOD) {
            self.dests.retain(|dest| dest.link.review() || !is_discovered);
        }
        self.round += 1;
        looped
    }

    /// Counts a round that has finished.
    #[inline]
    pub fn count_round(&self) {
        self.dests.iter().for_each(|dest| dest.link.count_round());
    }
}
