//! The layout of a window's segment, and the locks under which the ranks of a shm group touch it.
//!
//! Each member has a page of locks and then its bytes, in whole pages. The bytes are divided into
//! at most 64 equal *stripes*, and each stripe has one lock.
//!
//! A stripe can also have a few *counters*: integers that ranks change with atomic instructions, and
//! without the lock. So the holder of the lock must update those atomically too.
#![allow(unsafe_code)]

use std::ops::Range;
use std::time::{Duration, Instant};

use super::address::PAGE;
use super::atomic::{
    AtomicU64,
    Ordering::{Acquire, Relaxed, Release},
};
use super::atomics::{Access, Lock};
use super::segment::Segment;

const STRIPES: usize = 64;
const LOCK_SPACING: usize = PAGE / STRIPES;
pub(crate) const SMALLEST_STRIPE: usize = 64 << 10;
/// After this long a waiter sleeps between its tries.
const TIME_TO_NAP: Duration = Duration::from_millis(2);

#[repr(C)]
struct Stripe {
    lock: Lock,
    /// The offset of each counter plus one, and then zeros.
    counters: [AtomicU64; 4],
}

/// The bytes that one lock covers, on a rank that has `window_len`.
pub fn stripe_len_for(window_len: usize) -> usize {
    window_len.div_ceil(STRIPES).max(SMALLEST_STRIPE).next_power_of_two()
}

/// One member's page of locks, at `start`, and the `len` bytes after it.
#[derive(Clone, Copy)]
struct Part {
    start: usize,
    len: usize,
    stripe_bits: u32,
}

impl Part {
    /// MPICH 4 puts data in the wrong place unless sizes are multiples of 16, hence whole pages.
    fn padded_len(self) -> usize {
        self.len.max(1).div_ceil(PAGE).saturating_mul(PAGE)
    }

    /// Saturates, so that an absurd length becomes a failed allocation.
    fn end(self) -> usize {
        self.start.saturating_add(PAGE).saturating_add(self.padded_len())
    }
}

/// Where each member's locks and bytes lie in the segment.
pub(crate) struct Layout(Box<[Part]>);

impl Layout {
    pub fn new(lens: impl Iterator<Item = usize>) -> Self {
        let mut start = 0;
        let place = |len: usize| {
            let part = Part { start, len, stripe_bits: stripe_len_for(len).ilog2() };
            start = part.end();
            part
        };
        Self(lens.map(place).collect())
    }

    /// The layout of the member at `index` alone, at the same place.
    pub fn only(&self, index: usize) -> Self {
        Self([self.0[index]].into())
    }

    pub fn total(&self) -> usize {
        self.0.last().map_or(0, |part| part.end())
    }

    /// The locks and the bytes of the member at `index`.
    pub fn bytes_of(&self, index: usize) -> Range<usize> {
        self.0[index].start..self.0[index].end()
    }

    /// The bytes of the member at `index`, up to the end of their last page, and their own length.
    pub fn pages_of(&self, index: usize) -> (Range<usize>, usize) {
        let part = self.0[index];
        (part.start + PAGE..part.end(), part.len)
    }

    pub fn stripe_len(&self, index: usize) -> usize {
        1 << self.0[index].stripe_bits
    }

    #[inline(always)]
    pub fn lock_range(&self, index: usize, range: Range<usize>, access: Access) -> LockRange {
        LockRange { part: self.0[index], range, access }
    }
}

/// A range of one member's bytes, and the way in which it is to be locked.
#[derive(Clone)]
pub(crate) struct LockRange {
    part: Part,
    range: Range<usize>,
    pub access: Access,
}

impl LockRange {
    #[inline]
    pub fn stripes(&self) -> Range<usize> {
        let (bits, Range { start, end }) = (self.part.stripe_bits, &self.range);
        if start == end { 0..0 } else { start >> bits..((end - 1) >> bits) + 1 }
    }

    #[inline]
    fn stripe<'a>(&self, segment: &'a Segment, stripe: usize) -> &'a Stripe {
        assert!(stripe < STRIPES);
        // SAFETY: every rank uses a part's first page for its stripes only.
        unsafe { segment.atomics(self.part.start + stripe * LOCK_SPACING) }
    }

    #[inline]
    fn lock<'a>(&self, segment: &'a Segment, stripe: usize) -> &'a Lock {
        &self.stripe(segment, stripe).lock
    }

    /// Whether a counter starts in this range.
    #[inline]
    pub fn has_counter(&self, segment: &Segment) -> bool {
        self.stripes().any(|stripe| {
            let counters = self.stripe(segment, stripe).counters.iter();
            let mut offsets = counters.map_while(|word| word.load(Acquire).checked_sub(1));
            offsets.any(|offset| self.range.contains(&(offset as usize)))
        })
    }

    /// Makes this range a counter, if its stripe has room for one more. It must be locked exclusively.
    pub fn add_counter(&self, segment: &Segment) {
        let (counters, ours) =
            (&self.stripe(segment, self.stripes().start).counters, self.range.start as u64 + 1);
        let word = counters.iter().find(|word| [0, ours].contains(&word.load(Relaxed)));
        word.inspect(|word| word.store(ours, Release));
    }

    /// For a time when no rank uses these bytes.
    pub fn remove_counters(&self, segment: &Segment) {
        let words = self.stripes().flat_map(|stripe| &self.stripe(segment, stripe).counters);
        words.filter(|word| word.load(Relaxed) != 0).for_each(|word| word.store(0, Relaxed));
    }

    #[inline(always)]
    pub fn assert_inside(&self) {
        let Range { start, end } = self.range;
        assert!(start <= end && end <= self.part.len, "outside the window");
    }

    /// Takes all of its stripes or none, so nobody waits while holding a lock.
    #[inline(always)]
    pub fn try_lock(&self, segment: &Segment, seniority: u64) -> bool {
        self.assert_inside();
        for stripe in self.stripes() {
            if !self.lock(segment, stripe).try_lock(self.access, seniority) {
                self.clone().give_up(segment, stripe);
                return false;
            }
        }
        true
    }

    #[cold]
    fn give_up(self, segment: &Segment, refused: usize) {
        self.unlock_some(segment, self.stripes().start..refused);
    }

    /// Reserves all of its stripes and tries to lock them, for about `limit` at most. Of the ranks
    /// that have reserved a stripe, the one with the highest `seniority` goes first.
    ///
    /// The reservations end before this returns: the rank may not come back for a long time, and
    /// they would keep all others out meanwhile.
    pub fn lock_reserving(&self, segment: &Segment, seniority: u64, limit: Duration) -> bool {
        let start = Instant::now();
        let locks = || self.stripes().map(|stripe| self.lock(segment, stripe));
        let is_locked = loop {
            locks().for_each(|lock| lock.reserve(seniority));
            match (self.try_lock(segment, seniority), start.elapsed()) {
                (false, waited) if waited < TIME_TO_NAP.min(limit) => std::thread::yield_now(),
                (false, waited) if waited < limit => std::thread::sleep(waited / 128),
                (is_locked, _) => break is_locked,
            }
        };
        locks().for_each(|lock| lock.withdraw(seniority));
        is_locked
    }

    #[inline(always)]
    pub fn unlock(&self, segment: &Segment) {
        self.unlock_some(segment, self.stripes());
    }

    #[inline(always)]
    fn unlock_some(&self, segment: &Segment, stripes: Range<usize>) {
        stripes.for_each(|stripe| self.lock(segment, stripe).unlock(self.access));
    }

    #[inline(always)]
    pub fn bytes(&self, segment: &Segment) -> *mut [u8] {
        segment.bytes(self.part.start + PAGE + self.range.start, self.range.len())
    }
}
