//! The receiving end of a link.

use std::collections::VecDeque;

use super::credit::OneWay;
use super::wire::{Alternating, CREDIT, Label, or_messages};
use crate::base::buffer::Buffer;
use crate::net::channel::Channel;
use crate::net::preposted::PrepostedRecv;
use crate::shm::buffer::ShmBufferReader;

/// The message that [`LinkRx::poll`] has found.
enum Accepted {
    InShm,
    Mail(Label, Buffer),
}

/// The receiving end of a link. In each round: [`poll`](Self::poll), read the
/// [`message`](Self::message), [`release`](Self::release).
pub struct LinkRx {
    /// The sender's rank.
    pub source: usize,
    /// The size of every message, if this rank has declared one. Other sizes are carried too.
    pub declared_size: Option<usize>,
    pub(super) preposted: Option<PrepostedRecv>,
    pub(super) one_way: Option<OneWay>,
    channel: Channel,
    shm: Option<Alternating<ShmBufferReader>>,
    accepted: Option<Accepted>,
    /// Messages that have been delivered, and wait for their round.
    early: VecDeque<(Label, Buffer)>,
    /// Whether the next message will probably bypass the shm buffers.
    expects_mail: bool,
    is_used: bool,
}

impl LinkRx {
    /// The end for mail from a rank that was not expected.
    pub fn new(channel: &Channel, source: usize) -> Self {
        Self {
            source,
            declared_size: None,
            preposted: None,
            one_way: None,
            channel: channel.clone(),
            shm: None,
            accepted: None,
            early: VecDeque::new(),
            expects_mail: true,
            is_used: false,
        }
    }

    /// Whether a message can come without being delivered, so that only a poll finds it.
    #[inline]
    pub fn needs_polls(&self) -> bool {
        self.shm.is_some() || self.preposted.is_some()
    }

    /// Takes in a [`Mail::Data`](super::wire::Mail::Data), of this round or a later one.
    pub fn deliver(&mut self, mut message: Buffer) {
        self.early.push_back((message.pop(), message));
    }

    /// For use inside a poll: looks for the message of `round`. Returns `true` once, on finding it.
    #[inline]
    pub fn poll(&mut self, round: u64) -> bool {
        if self.accepted.is_some() {
            return false;
        }
        if let Some(shm) = &self.shm
            && let Some((_, bytes)) = shm.peek().filter(|&(label, _)| Label(label).round() == round)
        {
            shm.warm_up();
            self.channel.count_received(self.source, bytes.len());
            (self.accepted, self.expects_mail, self.is_used) = (Some(Accepted::InShm), false, true);
        } else if self.preposted.is_some() || !self.early.is_empty() {
            self.accepted = self.accept_mail(round);
        }
        self.accepted.is_some()
    }

    fn accept_mail(&mut self, round: u64) -> Option<Accepted> {
        let find = |this: &Self| this.early.iter().position(|(label, _)| label.round() == round);
        if find(self).is_none() {
            self.deliver(self.preposted.as_ref()?.take()?);
        }
        let (label, mut message) = self.early.remove(find(self)?)?;
        if label.has(Label::OFFER) {
            // If this fails, the sender sees no reader and keeps to messages.
            let readers = ShmBufferReader::pair(self.channel.sharing(), message.pop());
            self.shm = or_messages(&self.channel, readers).map(Alternating::new);
        }
        if self.one_way.as_mut().is_some_and(|one_way| one_way.ends_run_with(message.len())) {
            self.channel.send(self.source, CREDIT, Buffer::new());
        }
        match label.has(Label::PARCEL) {
            true => self.channel.endpoint().state.note_progress(),
            false => self.channel.count_received(self.source, message.len()),
        }
        (self.expects_mail, self.is_used) = (true, true);
        Some(Accepted::Mail(label, message))
    }

    /// For a poll that fails for want of this link's message: tells the wait loop what it waits for.
    #[inline]
    pub fn note_awaited(&self) {
        if self.expects_mail {
            self.channel.expect_messages();
        }
        self.channel.note_awaited([self.source]);
    }

    /// The bytes and the sender's flag of the message that `poll` has found. Panics without one.
    #[inline]
    pub fn message(&self) -> (&[u8], bool) {
        let found = self.accepted.as_ref().and_then(|accepted| match accepted {
            Accepted::Mail(label, bytes) => Some((label.0, &**bytes)),
            Accepted::InShm => self.shm.as_ref()?.peek(),
        });
        let (label, bytes) = found.expect("an accepted message stays until its release");
        (bytes, Label(label).has(Label::MARKED))
    }

    /// Lets go of the message, so that the sender can use its memory again.
    #[inline]
    pub fn release(&mut self) {
        if let (Some(Accepted::InShm), Some(shm)) = (self.accepted.take(), &mut self.shm) {
            shm.release();
            shm.advance();
            self.channel.endpoint().state.note_progress();
        }
    }

    /// Counts a round that has started here, to match the sender's count if the link is one-way.
    #[inline]
    pub fn count_round(&self) {
        self.one_way.iter().for_each(|one_way| one_way.rounds.add_one());
    }

    /// Between rounds: frees shm buffers that the sender has given up. Returns whether the link is
    /// in use.
    pub fn review(&mut self) -> bool {
        self.expects_mail |= self.shm.take_if(|shm| shm.is_abandoned()).is_some();
        std::mem::take(&mut self.is_used) || self.shm.is_some() || !self.early.is_empty()
    }
}
