//! Where the ranks of a shm group show each other bytes, in lockstep.
//!
//! Each member has two shm buffers and uses them in turn. A step ends when every member has raised its
//! flag for it. A member does that only after its reads of the step before, so by then that
//! step's shm buffers are free again.
//!
//! A cache line is several times cheaper to write for the core that read it last. So the members of
//! a pair keep trading their shm buffers, and a member avoids reading back what it has shown.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::channel::Channel;
use crate::base::buffer::Buffer;
use crate::base::future::until;
use crate::shm::atomics::SeqFlag;
use crate::shm::segment::Segment;

#[repr(C)]
struct Header {
    flag: SeqFlag,
    len: AtomicU64,
    fingerprint: AtomicU64,
}

/// The size of a shm allgather's shm buffers.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    data_offset: usize,
    capacity: usize,
}

impl Shape {
    /// For headers. A few values share the flag's cache line, and so arrive with it.
    pub const NARROW: Self = Self { data_offset: 32, capacity: 16 << 10 };
    /// For bulk data, in pieces that stay in the L2 cache.
    pub const WIDE: Self = Self { data_offset: 64, capacity: 256 << 10 };

    fn stride(self) -> usize {
        (self.data_offset + self.capacity).next_multiple_of(128)
    }

    /// Where the shm buffers of `members` lie.
    pub fn bytes_of(self, members: Range<usize>) -> Range<usize> {
        2 * self.stride() * members.start..2 * self.stride() * members.end
    }
}

/// One member's handle to a shm allgather. All members must make the same number of exchanges.
pub struct ShmAllgather {
    segment: Segment,
    shape: Shape,
    channel: Channel,
    ranks: Box<[u32]>,
    index: usize,
    step: u64,
    /// Set while an exchange is under way, and for good if it was abandoned.
    pending: bool,
    /// The length and the fingerprint that this rank showed last.
    own_header: (usize, u64),
    /// The parts of the last `share`, if one of them was too long for a shm buffer.
    assembled: Vec<Buffer>,
}

/// What the members showed in the last exchange.
#[derive(Clone, Copy)]
pub struct Parts<'a>(&'a ShmAllgather);

impl<'a> Parts<'a> {
    /// The bytes of the member at `index`, aligned to at least 32.
    #[inline]
    pub fn get(self, index: usize) -> &'a [u8] {
        self.0.part(index)
    }
}

impl ShmAllgather {
    /// `ranks` are the members, ascending. Each must make exactly one handle to a fresh `segment`.
    pub(crate) fn new(segment: Segment, shape: Shape, channel: &Channel, ranks: &[u32]) -> Self {
        let rank = channel.group().rank as u32;
        let index = ranks.binary_search(&rank).expect("this rank is a member");
        let (channel, ranks) = (channel.clone(), ranks.into());
        Self {
            segment,
            shape,
            channel,
            ranks,
            index,
            step: 0,
            pending: false,
            own_header: (0, 0),
            assembled: Vec::new(),
        }
    }

    /// The number of members.
    #[inline]
    pub fn members(&self) -> usize {
        self.ranks.len()
    }

    /// This rank's position among the members, which are in rank order.
    #[inline]
    pub fn index(&self) -> usize {
        self.index
    }

    /// The most bytes that a member can show in one exchange.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.shape.capacity
    }

    #[inline]
    fn shm_buffer(&self, index: usize, step: u64) -> usize {
        assert!(index < self.members());
        let traded = usize::from(self.members() == 2 && step / 2 % 2 == 1);
        (2 * (index ^ traded) + (step % 2) as usize) * self.shape.stride()
    }

    #[inline]
    fn header(&self, index: usize, step: u64) -> &Header {
        // SAFETY: a shm buffer starts with a header on every rank, and its data comes after that.
        unsafe { self.segment.atomics(self.shm_buffer(index, step)) }
    }

    /// The length and the fingerprint that the member at `index` showed in the last exchange.
    #[inline]
    fn shown(&self, index: usize) -> (usize, u64) {
        if index == self.index {
            return self.own_header;
        }
        let header = self.header(index, self.step);
        (header.len.load(Relaxed) as usize, header.fingerprint.load(Relaxed))
    }

    /// What the member at `index` showed in the last exchange.
    #[inline]
    pub fn part(&self, index: usize) -> &[u8] {
        assert!(!self.pending, "an exchange was abandoned");
        if let Some(assembled) = self.assembled.get(index) {
            return assembled;
        }
        let offset = self.shm_buffer(index, self.step) + self.shape.data_offset;
        // SAFETY: its writer has raised the flag, and nobody writes here again until our next
        // exchange has begun, which needs `&mut self`.
        unsafe { &*self.segment.bytes(offset, self.shown(index).0.min(self.capacity())) }
    }

    /// The last exchange's parts, and the space for what this rank shows in the next.
    #[inline]
    pub fn split(&mut self) -> (Parts<'_>, &mut [u8]) {
        assert!(!self.pending, "an exchange was abandoned");
        let offset = self.shm_buffer(self.index, self.step + 1) + self.shape.data_offset;
        // SAFETY: all members have finished reading this shm buffer (see the module's comment), and
        // read it again only after we raise its flag. `Parts` reaches the other shm buffers only.
        let draft = unsafe { &mut *self.segment.bytes(offset, self.capacity()) };
        (Parts(self), draft)
    }

    /// The space for what this rank shows in the next exchange.
    #[inline]
    pub fn draft(&mut self) -> &mut [u8] {
        self.split().1
    }

    /// Shows the first `len` bytes of the draft, and waits until all members have shown theirs.
    #[inline]
    pub async fn exchange(&mut self, len: usize) {
        assert!(len <= self.capacity());
        self.exchange_marked(len, 0).await;
    }

    #[inline]
    async fn exchange_marked(&mut self, len: usize, fingerprint: u64) {
        assert!(!self.pending, "an exchange was abandoned");
        self.assembled.clear();
        (self.step, self.pending) = (self.step + 1, true);
        self.own_header = (len, fingerprint);
        let header = self.header(self.index, self.step);
        header.len.store(len as u64, Relaxed);
        header.fingerprint.store(fingerprint, Relaxed);
        header.flag.raise(self.step);
        let rank = self.ranks[self.index] as usize;
        self.channel.count_sent(rank, len.min(self.capacity()));

        let is_late = |&index: &usize| {
            index != self.index && !self.header(index, self.step).flag.has_reached(self.step)
        };
        let mut arrived = 0;
        until(|| {
            let Some(late) = (arrived..self.members()).find(is_late) else { return Some(()) };
            arrived = late;
            let address = |index: usize| self.channel.address(self.ranks[index] as usize);
            let state = &self.channel.endpoint().state;
            state.note_awaited(|| (late..self.members()).filter(is_late).map(address));
            None
        })
        .await;
        self.pending = false;
        let others = (0..self.members()).filter(|&index| index != self.index);
        self.channel.count_received(rank, others.map(|index| self.part(index).len()).sum());
    }

    /// An exchange of `bytes` of any length. All members copy the parts if one exceeds a shm buffer.
    pub async fn publish(&mut self, bytes: &[u8]) {
        self.publish_checked(0, bytes).await;
    }

    /// Shows `bytes` of any length. Returns `fingerprint` if all members gave the same, else zero.
    #[inline]
    pub(crate) async fn publish_checked(&mut self, fingerprint: u64, bytes: &[u8]) -> u64 {
        let head = &bytes[..bytes.len().min(self.capacity())];
        self.draft()[..head.len()].copy_from_slice(head);
        self.exchange_marked(bytes.len(), fingerprint).await;
        let mut longest = 0;
        for index in 0..self.members() {
            let (len, theirs) = self.shown(index);
            if theirs != fingerprint {
                return 0;
            }
            longest = longest.max(len);
        }
        if longest > self.capacity() {
            Box::pin(self.assemble(bytes, longest)).await;
        }
        fingerprint
    }

    async fn assemble(&mut self, bytes: &[u8], longest: usize) {
        let mut parts: Vec<_> =
            (0..self.members()).map(|i| Buffer::copy_of(self.part(i))).collect();
        let mut pieces = bytes.chunks(self.capacity()).skip(1);
        for _ in 1..longest.div_ceil(self.capacity()) {
            let piece = pieces.next().unwrap_or_default();
            self.draft()[..piece.len()].copy_from_slice(piece);
            self.exchange(piece.len()).await;
            parts.iter_mut().enumerate().for_each(|(i, part)| part.extend_from_slice(self.part(i)));
        }
        self.assembled = parts;
    }
}
