//! The protocol by which the members of a shm group publish bytes to each other, in lockstep.
//!
//! Each member has two buffers in one segment, and uses them in turn. In each *step* a member
//! fills a buffer, raises its flag, and waits for the flags of all others. It raises the flag only
//! after its reads of the step before, so once all flags are up, that step's buffers are free.
//!
//! A cache line is several times cheaper to write for the core that read it last. So the members of
//! a pair keep trading their buffers, and a member avoids reading back what it has published.
#![allow(unsafe_code)]

use std::ops::Range;

use super::atomic::{AtomicU64, Ordering::Relaxed};
use super::atomics::SeqFlag;
use super::segment::Segment;

#[repr(C)]
struct Header {
    flag: SeqFlag,
    len: AtomicU64,
    fingerprint: AtomicU64,
}

/// The size of the buffers.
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

    /// Where the buffers of `members` lie.
    pub fn bytes_of(self, members: Range<usize>) -> Range<usize> {
        2 * self.stride() * members.start..2 * self.stride() * members.end
    }
}

/// One member's side of the protocol. Nothing here waits.
pub(crate) struct Member {
    segment: Segment,
    shape: Shape,
    members: usize,
    index: usize,
    step: u64,
    /// The members before this one are known to have published in the current step. It stays below
    /// `members` for good if the step is abandoned.
    arrived: usize,
    /// The length and the fingerprint that this member published last.
    own_header: (usize, u64),
}

impl Member {
    /// Each of the `members` must make exactly one of these for a fresh `segment`.
    pub fn new(segment: Segment, shape: Shape, index: usize, members: usize) -> Self {
        Self { segment, shape, members, index, step: 0, arrived: members, own_header: (0, 0) }
    }

    #[inline]
    pub fn index(&self) -> usize {
        self.index
    }

    #[inline]
    pub fn capacity(&self) -> usize {
        self.shape.capacity
    }

    #[inline]
    fn buffer_offset(&self, index: usize, step: u64) -> usize {
        assert!(index < self.members);
        let traded = usize::from(self.members == 2 && step / 2 % 2 == 1);
        (2 * (index ^ traded) + (step % 2) as usize) * self.shape.stride()
    }

    #[inline]
    fn header(&self, index: usize) -> &Header {
        // SAFETY: a buffer starts with a header on every rank, and its data comes after that.
        unsafe { self.segment.atomics(self.buffer_offset(index, self.step)) }
    }

    #[inline]
    fn assert_between_steps(&self) {
        assert!(self.arrived == self.members, "an exchange was abandoned");
    }

    /// The length and the fingerprint that the member at `index` published in the last step.
    #[inline]
    pub fn published(&self, index: usize) -> (usize, u64) {
        if index == self.index {
            return self.own_header;
        }
        let header = self.header(index);
        (header.len.load(Relaxed) as usize, header.fingerprint.load(Relaxed))
    }

    /// The bytes that the member at `index` published in the last step.
    #[inline]
    pub fn part(&self, index: usize) -> &[u8] {
        self.assert_between_steps();
        let offset = self.buffer_offset(index, self.step) + self.shape.data_offset;
        // SAFETY: its writer has raised the flag, and nobody writes here again until our next step
        // has begun, which needs `&mut self`.
        unsafe { &*self.segment.bytes(offset, self.published(index).0.min(self.capacity())) }
    }

    /// The space for what this member publishes next, and `self` to read the last step's parts.
    #[inline]
    pub fn split(&mut self) -> (&Self, &mut [u8]) {
        self.assert_between_steps();
        let offset = self.buffer_offset(self.index, self.step + 1) + self.shape.data_offset;
        // SAFETY: all members have finished reading this buffer (see the module's comment), and
        // read it again only after we raise its flag. `part` reaches the other buffers only.
        (self, unsafe { &mut *self.segment.bytes(offset, self.capacity()) })
    }

    /// Starts a step. Of a `len` above the capacity, the others see only the first bytes.
    #[inline]
    pub fn publish(&mut self, len: usize, fingerprint: u64) {
        self.assert_between_steps();
        (self.step, self.arrived, self.own_header) = (self.step + 1, 0, (len, fingerprint));
        let header = self.header(self.index);
        header.len.store(len as u64, Relaxed);
        header.fingerprint.store(fingerprint, Relaxed);
        header.flag.raise(self.step);
    }

    /// The members that have yet to publish in the current step.
    #[inline]
    pub fn late(&self) -> impl Iterator<Item = usize> {
        let is_late =
            |&index: &usize| index != self.index && !self.header(index).flag.has_reached(self.step);
        (self.arrived..self.members).filter(is_late)
    }

    /// A poll: ends the step if all members have published.
    #[inline]
    pub fn try_finish(&mut self) -> bool {
        let first_late = self.late().next();
        self.arrived = first_late.unwrap_or(self.members);
        first_late.is_none()
    }
}
