//! A link without rounds: it carries any number of messages, in order.
//!
//! A message has a label of type `L`, and bytes. It goes through a ring in shared memory if the pipe
//! has one with room, and otherwise through the channel. Messages are numbered, so the two routes need
//! no order among themselves. A ring is offered as a link's shm buffers are: first a small one, and a
//! large one if the traffic needs it.
//!
//! A large ring also carries *pieces*: bytes with no label, which the receiver has asked for.

use std::cell::Cell;
use std::collections::VecDeque;
use std::marker::PhantomData;
use std::rc::Rc;

use bytemuck::{Pod, Zeroable};

use super::wire::{DATA, Reach, or_messages};
use crate::base::buffer::Buffer;
use crate::base::group::Partition;
use crate::kernels::copy::Copier;
use crate::net::channel::Channel;
use crate::net::inbox::{Unsent, kinds};
use crate::net::prefetch::Upcoming;
use crate::shm::address::SegmentAddress;
use crate::shm::ring::{HEAD_LEN, RingReader, RingSize, RingWriter};
use crate::shm::segment::Offer;

/// A ring costs as much as a hundred messages, so a pair that exchanges fewer than this gets none.
const MISSES_FOR_A_RING: u32 = 3;
/// An offer is withdrawn once this many later messages have not found it taken up.
const MISSES_FOR_AN_ANSWER: u32 = 1 << 14;
/// Both ranks copy at once, each a piece of this length.
const PIECE: usize = 16 << 10;

/// Comes first in a ring's record, and last in a message on the channel.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Frame {
    number: u32,
    /// In a ring, how many bytes follow the label in the record's head.
    inline_len: u16,
    flags: u16,
}

const IS_PIECE: u16 = 1;
/// The address of a new ring stands between the bytes and the label.
const HAS_OFFER: u16 = 2;

/// How many more large rings a rank may make, which bounds the memory of its pipes.
pub(crate) type RingBudget = Rc<Cell<usize>>;

pub(crate) struct PipeTx<L> {
    channel: Channel,
    dest: usize,
    reach: Reach,
    ring: Option<RingWriter>,
    offered: Option<Box<(RingWriter, Offer)>>,
    budget: RingBudget,
    number: u32,
    /// The messages that have taken the channel since the last offer, and how many make the next due.
    misses: (u32, u32),
    needs_large_ring: bool,
    /// The sends on the channel that have not finished.
    pub unsent: Rc<Unsent>,
    copier: Copier,
    label: PhantomData<L>,
}

impl<L: Pod> PipeTx<L> {
    const INLINE: usize = HEAD_LEN - size_of::<Frame>() - size_of::<L>();

    pub fn new(
        shm_groups: &Partition,
        channel: &Channel,
        dest: usize,
        budget: &RingBudget,
    ) -> Self {
        Self {
            channel: channel.clone(),
            dest,
            reach: Reach::of(shm_groups, channel, dest),
            ring: None,
            offered: None,
            budget: Rc::clone(budget),
            number: 0,
            misses: (0, MISSES_FOR_A_RING),
            needs_large_ring: false,
            unsent: Rc::default(),
            copier: Copier::default(),
            label: PhantomData,
        }
    }

    pub fn is_in_shm_group(&self) -> bool {
        self.reach != Reach::Messages
    }

    /// Whether the ring is as large as it gets, and has no room for a message of `len` bytes.
    #[inline]
    pub fn is_backlogged(&mut self, len: usize) -> bool {
        let Some(ring) = &mut self.ring else { return false };
        !ring.has_room(len) && ring.size() == RingSize::LARGE
    }

    /// Sends `label` with the two `parts` end to end. It never waits.
    #[inline]
    pub fn send(&mut self, label: L, parts: [&[u8]; 2]) {
        if !self.try_write(label, parts) {
            self.send_slowly(label, parts, None);
        }
        self.number = self.number.wrapping_add(1);
    }

    /// Like [`PipeTx::send`] to another shm group, and tells its progress thread of a send to come.
    pub fn announce(&mut self, label: L, parts: [&[u8]; 2], upcoming: Upcoming) {
        self.send_slowly(label, parts, Some(upcoming));
        self.number = self.number.wrapping_add(1);
    }

    #[inline(always)]
    fn try_write(&mut self, label: L, [first, second]: [&[u8]; 2]) -> bool {
        let Some(ring) = &mut self.ring else { return false };
        let len = first.len() + second.len();
        let inline_len = if len <= Self::INLINE { len } else { 0 };
        let frame = Frame { number: self.number, inline_len: inline_len as u16, flags: 0 };
        ring.try_write(len - inline_len, |head, body| {
            // The reader polls the head's cache line, so that is written last, and all at once.
            let mut staged = [0; HEAD_LEN];
            let (fixed, inline) = staged.split_at_mut(HEAD_LEN - Self::INLINE);
            fixed[..size_of::<Frame>()].copy_from_slice(bytemuck::bytes_of(&frame));
            fixed[size_of::<Frame>()..].copy_from_slice(bytemuck::bytes_of(&label));
            let bytes = if body.is_empty() { &mut inline[..len] } else { body };
            let (start, end) = bytes.split_at_mut(first.len());
            self.copier.copy_if_long(start, first);
            end.copy_from_slice(second);
            *head = staged;
        })
    }

    #[inline(never)]
    fn send_slowly(&mut self, label: L, parts: [&[u8]; 2], upcoming: Option<Upcoming>) {
        if self.take_up_offer() && self.try_write(label, parts) {
            return;
        }
        let len = parts[0].len() + parts[1].len();
        let mut message = Buffer::with_len(len);
        message[..parts[0].len()].copy_from_slice(parts[0]);
        message[parts[0].len()..].copy_from_slice(parts[1]);
        self.needs_large_ring |= self.ring.is_some() || len > RingSize::SMALL.longest_body();
        let flags = self.offer(&mut message).map_or(0, |()| HAS_OFFER);
        message.push(label);
        message.push(Frame { number: self.number, inline_len: 0, flags });
        let kind = upcoming.map(|upcoming| message.push(upcoming)).map_or(DATA, |()| kinds::LONG);
        self.channel.post(self.dest, kind, message, false, &self.unsent);
    }

    fn take_up_offer(&mut self) -> bool {
        let taken = self.offered.take_if(|offered| offered.0.has_reader());
        taken.map(|offered| (self.ring, self.misses.0) = (Some(offered.0), 0)).is_some()
    }

    /// Counts a miss. Makes a ring if one is due, and appends its address.
    fn offer(&mut self, message: &mut Buffer) -> Option<()> {
        (self.reach == Reach::SharedMemory).then_some(())?;
        let (misses, due) = &mut self.misses;
        *misses = misses.saturating_add(1);
        self.offered.take_if(|_| *misses > MISSES_FOR_AN_ANSWER);
        let size = match self.ring.as_ref().map(RingWriter::size) {
            _ if self.offered.is_some() || misses < due => return None,
            Some(RingSize::LARGE) => return None,
            _ if self.needs_large_ring && self.budget.get() > 0 => RingSize::LARGE,
            Some(_) => return None,
            None => RingSize::SMALL,
        };
        *misses = 0;
        let made = or_messages(&self.channel, RingWriter::new(self.channel.sharing(), size));
        let Some((ring, offer)) = made else {
            *due = due.saturating_mul(4);
            return None;
        };
        self.budget.update(|left| left - usize::from(size == RingSize::LARGE));
        message.push(offer.address());
        // The receiver lets go of the old ring when it reads this message.
        (self.ring, self.offered) = (None, Some(Box::new((ring, offer))));
        Some(())
    }

    /// Whether the pipe can carry pieces. If not, and a small ring could not hold `len` bytes, the
    /// next messages offer a large one.
    pub fn prepare_pieces(&mut self, len: usize) -> bool {
        self.take_up_offer();
        let size = self.ring.as_ref().map(RingWriter::size);
        self.needs_large_ring |= len > RingSize::SMALL.longest_body();
        if size == Some(RingSize::SMALL) && self.needs_large_ring && self.budget.get() > 0 {
            // Offers ride on the channel, which a ring would keep the messages from.
            self.ring = None;
        }
        size == Some(RingSize::LARGE)
    }

    /// The last number of [`PipeRx::ask`], or zero.
    pub fn asked(&self) -> u64 {
        self.ring.as_ref().map_or(0, RingWriter::signal)
    }

    /// Sends the start of `bytes`, as far as there is room, and cuts it off.
    pub fn send_pieces(&mut self, bytes: &mut &[u8]) {
        let ring = self.ring.as_mut().expect("a large ring stays");
        while !bytes.is_empty() {
            let (piece, rest) = bytes.split_at(bytes.len().min(PIECE));
            let frame = Frame { number: 0, inline_len: 0, flags: IS_PIECE };
            let is_written = ring.try_write(piece.len(), |head, body| {
                self.copier.copy_if_long(body, piece);
                head[..size_of::<Frame>()].copy_from_slice(bytemuck::bytes_of(&frame));
            });
            if !is_written {
                return;
            }
            *bytes = rest;
        }
    }
}

pub(crate) struct PipeRx<L> {
    channel: Channel,
    ring: Option<RingReader>,
    /// The messages from the channel that have not been taken, oldest first.
    mail: VecDeque<(Frame, L, Buffer)>,
    number: u32,
    /// Whether the next message will probably come through the channel.
    pub expects_mail: bool,
}

impl<L: Pod> PipeRx<L> {
    pub fn new(channel: &Channel) -> Self {
        let channel = channel.clone();
        Self { channel, ring: None, mail: VecDeque::new(), number: 0, expects_mail: true }
    }

    /// Whether a message can come without being delivered, so that only a poll finds it.
    pub fn needs_polls(&self) -> bool {
        self.ring.is_some()
    }

    /// Takes in a message of the channel.
    pub fn deliver(&mut self, mut message: Buffer) {
        self.mail.push_back((message.pop(), message.pop(), message));
    }

    #[inline]
    fn record(&self) -> Option<(Frame, &[u8], &[u8])> {
        let (head, body) = self.ring.as_ref()?.peek()?;
        let (frame, rest) = head.split_at(size_of::<Frame>());
        Some((bytemuck::pod_read_unaligned(frame), rest, body))
    }

    #[inline]
    fn is_mail_next(&self) -> bool {
        self.mail.front().is_some_and(|(frame, ..)| frame.number == self.number)
    }

    /// The label and the bytes of the next message, if it is there and no piece stands before it.
    #[inline]
    pub fn peek(&self) -> Option<(L, &[u8])> {
        if self.is_mail_next() {
            let (frame, label, bytes) = &self.mail[0];
            let offer = if frame.flags == HAS_OFFER { size_of::<SegmentAddress>() } else { 0 };
            return Some((*label, &bytes[..bytes.len() - offer]));
        }
        let (frame, head, body) = self.record()?;
        (frame.flags != IS_PIECE && frame.number == self.number).then(|| {
            let (label, inline) = head.split_at(size_of::<L>());
            let bytes = if body.is_empty() { &inline[..frame.inline_len.into()] } else { body };
            (bytemuck::pod_read_unaligned(label), bytes)
        })
    }

    /// Lets go of the message that [`PipeRx::peek`] has found. Returns its bytes if they are on the heap.
    #[inline]
    pub fn advance(&mut self) -> Option<Buffer> {
        self.expects_mail = self.is_mail_next();
        self.number = self.number.wrapping_add(1);
        if self.expects_mail {
            return self.take_mail();
        }
        self.ring.as_mut().expect("a message was found").release();
        None
    }

    #[inline(never)]
    fn take_mail(&mut self) -> Option<Buffer> {
        let (frame, _, mut bytes) = self.mail.pop_front()?;
        if frame.flags == HAS_OFFER {
            // If this fails, the sender sees no reader and keeps to the channel.
            let ring = RingReader::attach(self.channel.sharing(), bytes.pop());
            self.ring = or_messages(&self.channel, ring);
        }
        Some(bytes)
    }

    /// Takes out the bytes of the message that [`PipeRx::peek`] has found.
    pub fn take(&mut self) -> Buffer {
        let copy =
            (!self.is_mail_next()).then(|| self.peek().map(|(_, bytes)| Buffer::copy_of(bytes)));
        self.advance().or(copy.flatten()).expect("a message was found")
    }

    pub fn has_mail(&self) -> bool {
        !self.mail.is_empty()
    }

    /// Whether nothing at all is waiting.
    pub fn is_empty(&self) -> bool {
        self.mail.is_empty() && self.record().is_none()
    }

    /// Asks for the pieces that the sender knows by `number`. All earlier ones must have been taken.
    pub fn ask(&self, number: u64) {
        self.ring.as_ref().expect("the sender has a large ring").signal(number);
    }

    /// Fills the start of `into` with the pieces that are next in the ring, and cuts it off.
    pub fn take_pieces(&mut self, into: &mut &mut [u8]) {
        while !into.is_empty()
            && let Some((Frame { flags: IS_PIECE, .. }, _, piece)) = self.record()
        {
            let place = into.split_off_mut(..piece.len()).expect("the length was announced");
            place.copy_from_slice(piece);
            self.ring.as_mut().expect("a piece was found").release();
        }
    }
}
