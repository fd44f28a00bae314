//! The sending end of a link.

use std::io::ErrorKind;

use hpc_comm::Comm;
use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::channel::{Offer, PrepostedSend, ShmBufferWriter};

use super::credit::{MOST_RUNS_AHEAD, Run};
use super::sizing::Sizing;
use super::table::Link;
use super::{Context, Draft, Label, Reach, ShmBuffers, kinds};

/// A receiver that has not attached after this many reviews has failed to: it is never so far behind.
const REVIEWS_OF_AN_OFFER: u8 = 4;

#[derive(Clone, Copy)]
pub(super) enum Stage {
    Unopened,
    Open,
    /// Complete, and waiting for the receiver to catch up.
    Closed(Label),
    Sent,
}

/// Shm buffers to which the receiver has yet to attach.
struct Offered {
    writers: [ShmBufferWriter; 2],
    _offer: Offer,
    reviews: u8,
}

/// What the sends of one round share.
pub(super) struct Dispatch {
    pub round: u64,
    /// The message that this rank has sent to itself.
    pub looped: Option<Buffer>,
}

pub(crate) struct Outlet {
    pub(super) dest: usize,
    pub(super) stage: Stage,
    pub(super) draft: Draft,
    pub(super) reach: Reach,
    sizing: Sizing,
    offered: Option<Box<Offered>>,
    declared_size: Option<usize>,
    preposted: Option<PrepostedSend>,
    /// `None` unless the link is one-way.
    run: Option<Run>,
    runs_ahead: usize,
}

impl Link for Outlet {
    fn peer(&self) -> usize {
        self.dest
    }
}

impl Outlet {
    pub fn new(comm: &Comm, dest: usize) -> Self {
        Self {
            dest,
            stage: Stage::Unopened,
            draft: Draft::default(),
            reach: Reach::of(comm, dest),
            sizing: Sizing::default(),
            offered: None,
            declared_size: None,
            preposted: None,
            run: None,
            runs_ahead: 0,
        }
    }

    pub fn declared(
        self,
        size: Option<usize>,
        preposted: Option<PrepostedSend>,
        is_one_way: bool,
    ) -> Self {
        Self { declared_size: size, preposted, run: is_one_way.then(Run::default), ..self }
    }

    /// Starts this round's message if there is none. Returns whether it can still be added to.
    #[inline]
    pub(super) fn open(&mut self, has_tags: bool) -> bool {
        if let Stage::Unopened = self.stage {
            self.take_up_offer();
            self.draft.open(has_tags);
            self.stage = Stage::Open;
        }
        matches!(self.stage, Stage::Open)
    }

    /// Takes up the offered shm buffers if the receiver has attached.
    #[inline]
    pub(super) fn take_up_offer(&mut self) {
        if let Some(offered) = self.offered.take_if(|offered| offered.writers[0].has_reader()) {
            self.draft.shm_buffers = Some(ShmBuffers::new(offered.writers));
        }
    }

    /// Sends the message, if there is one. Returns `false` while the receiver is too far behind.
    #[inline]
    pub(super) fn try_send(&mut self, context: &mut Context, dispatch: &mut Dispatch) -> bool {
        let label = match self.stage {
            Stage::Unopened | Stage::Sent => return true,
            Stage::Open => self.close(context, dispatch.round),
            Stage::Closed(label) => label,
        };
        let len = self.draft.len;
        let is_sent = if self.draft.capacity().is_some_and(|capacity| len <= capacity) {
            let is_published = self.draft.publish(label);
            if is_published {
                context.channel.count_sent(self.dest, len);
            }
            is_published
        } else {
            self.try_post(context, dispatch, label)
        };
        self.stage = if is_sent { Stage::Sent } else { Stage::Closed(label) };
        is_sent
    }

    #[inline]
    fn close(&mut self, context: &mut Context, round: u64) -> Label {
        context.counts.messages_sent += 1;
        context.counts.bytes_sent += self.draft.len as u64;
        context.check_size(context.comm.rank(), self.dest, self.declared_size, self.draft.len);
        let has_tags = self.draft.close();
        self.sizing.note(self.draft.len);
        Label::new(round, has_tags)
    }

    fn try_post(&mut self, context: &Context, dispatch: &mut Dispatch, mut label: Label) -> bool {
        let channel = &context.channel;
        if self.runs_ahead == MOST_RUNS_AHEAD {
            channel.expect_messages();
            return false;
        }
        let mut message = self.draft.take();
        let len = message.len();
        self.runs_ahead += usize::from(self.run.as_mut().is_some_and(|run| run.ends_with(len)));
        if self.reach == Reach::SharedMemory && self.offer(context, &mut message) {
            label = label.with_offer();
        }
        message.push(label);
        match &self.preposted {
            _ if self.reach == Reach::Itself => {
                channel.count_sent(self.dest, len);
                channel.count_received(self.dest, len);
                dispatch.looped = Some(message);
            }
            Some(preposted) if preposted.message_len() == message.len() => preposted.send(message),
            _ if context.is_discovered => channel.send_synchronous(self.dest, kinds::DATA, message),
            _ => channel.send(self.dest, kinds::DATA, message),
        }
        true
    }

    /// Makes shm buffers if they are due, and appends their address. If that fails, messages go on.
    fn offer(&mut self, context: &Context, message: &mut Buffer) -> bool {
        if self.offered.is_some() {
            return false;
        }
        let capacity = self.sizing.missed(message.len());
        let made = capacity.map(|bytes| context.channel.offer_shm_buffers(bytes));
        // With too many offers open, a later round tries again.
        let made = made.filter(|made| !matches!(made, Err(e) if e.kind() == ErrorKind::WouldBlock));
        let Some((writers, offer)) = made.and_then(|made| context.channel.or_messages(made)) else {
            return false;
        };
        message.push(offer.address());
        // The receiver lets go of the old shm buffers when it reads this message.
        self.draft.shm_buffers = None;
        self.offered = Some(Box::new(Offered { writers, _offer: offer, reviews: 0 }));
        true
    }

    pub(super) fn credit(&mut self) {
        self.runs_ahead -= 1;
    }

    /// Between rounds: frees the memory that has not been needed. Returns whether the link was used.
    pub(super) fn review(&mut self) -> bool {
        let seen = std::mem::take(&mut self.sizing);
        self.draft
            .shm_buffers
            .take_if(|shm_buffers| !seen.justifies(shm_buffers.current().capacity()));
        self.offered.take_if(|offered| {
            offered.reviews += 1;
            offered.reviews == REVIEWS_OF_AN_OFFER
        });
        !seen.is_idle()
    }
}
