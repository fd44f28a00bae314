//! All that one rank sends in a round.

use hpc_comm::internal::bytes::Buffer;

use super::outlet::{Dispatch, Stage};
use super::sizing::REVIEW_PERIOD;
use super::table::Table;
use super::{Context, Outlet, Reach};
use crate::packing::SendBuffer;

pub(crate) struct Outbound {
    outlets: Table<Outlet>,
    dispatch: Dispatch,
}

impl Outbound {
    pub fn new(outlets: Vec<Outlet>) -> Self {
        let dispatch = Dispatch { round: 1, looped: None };
        Self { outlets: Table::new(outlets), dispatch }
    }

    /// The number of the round that is being packed.
    #[inline]
    pub fn round(&self) -> u64 {
        self.dispatch.round
    }

    #[inline]
    pub fn position(&self, dest: usize) -> Option<usize> {
        self.outlets.position(dest)
    }

    pub fn add(&mut self, context: &Context, dest: usize) -> usize {
        self.outlets.add(Outlet::new(&context.comm, dest))
    }

    /// The buffer at `position`, unless it has been sent.
    #[inline]
    pub fn open(&mut self, position: usize, has_tags: bool) -> Option<SendBuffer<'_>> {
        let outlet = &mut self.outlets[position];
        outlet.open(has_tags).then(|| SendBuffer::new(outlet.dest, &mut outlet.draft))
    }

    #[inline]
    pub fn open_all(&mut self, has_tags: bool) {
        self.outlets.iter_mut().for_each(|outlet| _ = outlet.open(has_tags));
    }

    pub fn open_buffers(&mut self) -> impl Iterator<Item = SendBuffer<'_>> {
        let open = self.outlets.iter_mut().filter(|outlet| matches!(outlet.stage, Stage::Open));
        open.map(|outlet| SendBuffer::new(outlet.dest, &mut outlet.draft))
    }

    /// Drops the messages that are open and that `is_unwanted` picks.
    pub fn discard(&mut self, is_unwanted: impl Fn(SendBuffer<'_>) -> bool) {
        for outlet in self.outlets.iter_mut().filter(|outlet| matches!(outlet.stage, Stage::Open)) {
            if is_unwanted(SendBuffer::new(outlet.dest, &mut outlet.draft)) {
                outlet.draft.discard();
                outlet.stage = Stage::Unopened;
            }
        }
    }

    /// Takes over the open messages of `old`.
    pub fn inherit(&mut self, context: &Context, mut old: Self) {
        for old in old.outlets.iter_mut().filter(|outlet| matches!(outlet.stage, Stage::Open)) {
            let position = self.position(old.dest).unwrap_or_else(|| self.add(context, old.dest));
            let outlet = &mut self.outlets[position];
            (outlet.draft, outlet.stage) = (std::mem::take(&mut old.draft).detach(), Stage::Open);
        }
    }

    /// Sends the message at `only`, or else all. Returns `false` while some must wait.
    #[inline]
    pub fn try_send(&mut self, context: &mut Context, only: Option<usize>) -> bool {
        let outlets = match only {
            Some(position) => std::slice::from_mut(&mut self.outlets[position]),
            None => &mut self.outlets,
        };
        let mut is_done = true;
        for outlet in outlets {
            if !outlet.try_send(context, &mut self.dispatch) {
                context.channel.note_awaited([outlet.dest]);
                is_done = false;
            }
        }
        is_done
    }

    pub fn credit(&mut self, dest: usize) {
        let position = self.position(dest).expect("only a declared peer sends credit");
        self.outlets[position].credit();
    }

    /// How this round's messages travel, for traces.
    pub fn route(&self) -> &'static str {
        let sent = || {
            let sent = self.outlets.iter().filter(|outlet| matches!(outlet.stage, Stage::Sent));
            sent.filter(|outlet| outlet.reach != Reach::Itself)
        };
        let in_shm_buffer = |outlet: &Outlet| outlet.draft.capacity() >= Some(outlet.draft.len);
        match (sent().any(in_shm_buffer), sent().all(in_shm_buffer)) {
            (false, true) => "none",
            (true, true) => "shared memory",
            (false, false) => "messages",
            (true, false) => "shared memory and messages",
        }
    }

    /// Once all is sent: readies the next round. Returns what this rank has sent to itself.
    #[inline]
    pub fn end_round(&mut self, is_discovered: bool) -> Option<Buffer> {
        if self.dispatch.round.is_multiple_of(REVIEW_PERIOD) {
            self.outlets.retain(|outlet| outlet.review() || !is_discovered);
        }
        self.dispatch.round += 1;
        for outlet in self.outlets.iter_mut() {
            if let Stage::Sent = std::mem::replace(&mut outlet.stage, Stage::Unopened) {
                outlet.draft.warm_up();
            }
            outlet.take_up_offer();
        }
        self.dispatch.looped.take()
    }
}
