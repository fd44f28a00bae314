//! The sending end of a link.

use super::credit::{MOST_RUNS_AHEAD, OneWay};
use super::draft::Draft;
use super::sizing::Sizing;
use super::wire::{Alternating, DATA, Label, Reach, is_passing, or_messages};
use crate::base::buffer::Buffer;
use crate::base::group::Partition;
use crate::net::channel::Channel;
use crate::net::preposted::PrepostedSend;
use crate::shm::buffer::ShmBufferWriter;
use crate::shm::segment::Offer;

/// An unanswered offer is withdrawn after 4 reviews (256 rounds). Flow control bounds the receiver's
/// lag, so by then its attach must have failed.
const REVIEWS_OF_AN_OFFER: u8 = 4;

/// Shm buffers to which the receiver has yet to attach.
struct Offered {
    writers: [ShmBufferWriter; 2],
    _offer: Offer,
    reviews: u8,
}

/// The sending end of a link. In each round: [`open`](Self::open), pack, [`try_send`](Self::try_send).
pub struct LinkTx {
    /// The receiver's rank.
    pub dest: usize,
    /// The message, between `open` and `try_send`.
    pub draft: Draft,
    /// The size of every message, if the receiver has declared one. Other sizes are carried too.
    pub declared_size: Option<usize>,
    /// The message that this rank has sent to itself, which the owner must deliver.
    pub looped: Option<Buffer>,
    /// Whether the receiver knows of this link.
    pub(super) is_expected: bool,
    pub(super) preposted: Option<PrepostedSend>,
    pub(super) one_way: Option<OneWay>,
    channel: Channel,
    reach: Reach,
    sizing: Sizing,
    offered: Option<Box<Offered>>,
    runs_ahead: usize,
}

impl LinkTx {
    /// A link that `dest` does not expect. Each round must end with [`Channel::nbx_finish`].
    pub fn new(shm_groups: &Partition, channel: &Channel, dest: usize) -> Self {
        Self {
            dest,
            draft: Draft::default(),
            declared_size: None,
            looped: None,
            is_expected: false,
            preposted: None,
            one_way: None,
            channel: channel.clone(),
            reach: Reach::of(shm_groups, channel, dest),
            sizing: Sizing::default(),
            offered: None,
            runs_ahead: 0,
        }
    }

    /// Starts an empty message.
    #[inline]
    pub fn open(&mut self) -> &mut Draft {
        self.take_up_offer();
        self.draft.open();
        &mut self.draft
    }

    /// Between messages: starts to use the offered shm buffers, if the receiver has attached.
    #[inline]
    pub fn take_up_offer(&mut self) {
        if let Some(offered) = self.offered.take_if(|offered| offered.writers[0].has_reader()) {
            self.draft.shm = Some(Alternating::new(offered.writers));
        }
    }

    /// For use inside a poll: sends the message as that of `round`, with one flag for the receiver.
    ///
    /// Returns `false` while the receiver is too far behind. That cannot be if this rank has received
    /// a message that the peer sent after it had released the one from two rounds ago.
    #[inline]
    pub fn try_send(&mut self, round: u64, is_marked: bool) -> bool {
        let (label, len) = (Label::new(round, is_marked), self.draft.len);
        self.sizing.note(len);
        let sent = match self.draft.fits_shm() {
            false if !self.is_expected && self.channel.suits_parcel(self.dest, len) => {
                let mut message = self.draft.take();
                message.push(Label(label.0 | Label::PARCEL));
                self.channel.send_as_parcel(self.dest, DATA, &message);
                return true;
            }
            true => self.draft.publish(label),
            false => self.try_post(label),
        };
        match sent {
            Some(()) => self.channel.count_sent(self.dest, len),
            None => self.channel.note_awaited([self.dest]),
        }
        sent.is_some()
    }

    fn try_post(&mut self, label: Label) -> Option<()> {
        if self.runs_ahead == MOST_RUNS_AHEAD {
            self.channel.expect_messages();
            return None;
        }
        let mut message = self.draft.take();
        let len = message.len();
        let ends_run = self.one_way.as_mut().is_some_and(|one_way| one_way.ends_run_with(len));
        self.runs_ahead += usize::from(ends_run);
        let offer = self.offer(&mut message).map_or(0, |()| Label::OFFER);
        message.push(Label(label.0 | offer));
        match &self.preposted {
            _ if self.reach == Reach::Itself => self.looped = Some(message),
            Some(preposted) if preposted.message_len() == message.len() => preposted.send(message),
            _ => self.channel.post(
                self.dest,
                DATA,
                message,
                !self.is_expected,
                self.channel.unsent(),
            ),
        }
        Some(())
    }

    /// Makes shm buffers if they are due, and appends their address. If that fails, messages go on.
    fn offer(&mut self, message: &mut Buffer) -> Option<()> {
        let may_offer = self.offered.is_none() && !self.sizing.has_failed;
        (may_offer && self.reach == Reach::SharedMemory).then_some(())?;
        let capacity = self.sizing.missed(message.len(), self.declared_size)?;
        let made = ShmBufferWriter::pair(self.channel.sharing(), capacity);
        self.sizing.has_failed = made.as_ref().is_err_and(|error| !is_passing(error));
        let (writers, offer) = or_messages(&self.channel, made)?;
        message.push(offer.address());
        // The receiver lets go of the old shm buffers when it reads this message.
        self.draft.shm = None;
        self.offered = Some(Box::new(Offered { writers, _offer: offer, reviews: 0 }));
        Some(())
    }

    /// Takes in a [`Mail::Credit`](super::wire::Mail::Credit).
    pub fn credit(&mut self) {
        self.runs_ahead -= 1;
    }

    /// Counts a round that has finished here. If the link is one-way and the receiver never starts
    /// that round, the job ends with [`Error::Unreceived`](crate::Error::Unreceived).
    #[inline]
    pub fn count_round(&self) {
        self.one_way.iter().for_each(|one_way| one_way.rounds.add_one());
    }

    /// Between rounds: frees the memory that has not been needed since the last review. Returns
    /// whether the link was used.
    pub fn review(&mut self) -> bool {
        let seen = std::mem::take(&mut self.sizing);
        self.draft.shm.take_if(|shm| !seen.justifies(shm.capacity()));
        self.offered.take_if(|offered| {
            offered.reviews += 1;
            offered.reviews == REVIEWS_OF_AN_OFFER
        });
        !seen.is_idle()
    }
}

/// How the last messages of `links` have travelled, for traces.
pub fn route<'a>(links: impl Iterator<Item = &'a LinkTx>) -> &'static str {
    let routes = links.filter(|link| link.reach != Reach::Itself).map(|link| link.draft.fits_shm());
    match routes.fold((false, false), |(near, far), in_shm| (near || in_shm, far || !in_shm)) {
        (false, false) => "none",
        (true, false) => "shared memory",
        (false, true) => "messages",
        (true, true) => "shared memory and messages",
    }
}
