//! The window memory of a shm group: guards and leases for its bytes, and the wait for their locks.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use super::view::{View, ViewMut};
use super::words::Words;
use crate::base::clock::seniority;
use crate::base::error::Result;
use crate::shm::atomics::Access;
use crate::shm::segment::Segment;
use crate::shm::stripes::{Layout, LockRange};

/// Most locks are held for a short copy, and are free again within this many tries.
const TRIES_BEFORE_RESERVING: u32 = 100;
/// A waiter gives the wait loop a turn after this long. Each further reservation lasts twice as
/// long as the one before, up to `LONGEST_RESERVATION`.
const FIRST_RESERVATION: Duration = Duration::from_millis(100);
const LONGEST_RESERVATION: Duration = Duration::from_millis(3200);

/// Some bytes, and their locks.
pub(super) struct Guard<'a>(&'a Segment, LockRange);

impl Guard<'_> {
    #[inline(always)]
    pub fn bytes(&self) -> View<'_> {
        // SAFETY: see `view` for the accesses that hold no locks. Ours keep all other writers out.
        unsafe { View::new(self.1.bytes(self.0)) }
    }

    #[inline(always)]
    pub fn bytes_mut(&mut self) -> ViewMut<'_> {
        assert!(self.1.access == Access::Exclusive);
        // SAFETY: see `view` for the accesses that hold no locks. Ours keep all others out.
        unsafe { ViewMut::new(self.1.bytes(self.0)) }
    }

    pub fn add_counter(&self) {
        assert!(self.1.access == Access::Exclusive);
        self.1.add_counter(self.0);
    }
}

impl Drop for Guard<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.1.unlock(self.0);
    }
}

/// One rank's handle to the segment. The calls that take a member's `index` are for use during an
/// epoch only.
pub(super) struct Memory {
    segment: Segment,
    layout: Layout,
    pub own_index: usize,
    leases: Arc<AtomicUsize>,
    /// The seniority and the next time limit of each wait whose reservation has run out, by the
    /// member and the first stripe. A rank's program and its tasks may wait at the same time.
    waits: RefCell<BTreeMap<(usize, usize), (u64, Duration)>>,
}

impl Memory {
    pub fn new(segment: Segment, layout: Layout, own_index: usize) -> Self {
        Self { segment, layout, own_index, leases: Arc::default(), waits: RefCell::default() }
    }

    /// A second handle, in which this rank is the only member.
    pub fn own_part(&self) -> Self {
        Self::new(self.segment.clone(), self.layout.only(self.own_index), 0)
    }

    #[inline(always)]
    pub fn try_lock(&self, index: usize, range: Range<usize>, access: Access) -> Option<Guard<'_>> {
        let lock_range = self.layout.lock_range(index, range, access);
        lock_range.try_lock(&self.segment, 0).then(|| Guard(&self.segment, lock_range))
    }

    /// `wait` must poll its argument until that holds the locks.
    #[inline(always)]
    pub fn lock(
        &self,
        index: usize,
        range: Range<usize>,
        access: Access,
        wait: impl FnOnce(&mut dyn FnMut() -> Option<()>) -> Result<()>,
    ) -> Result<Guard<'_>> {
        let lock_range = self.layout.lock_range(index, range, access);
        // No guard comes out of the slow path, so that the fast one keeps its own in registers.
        if !lock_range.try_lock(&self.segment, 0) {
            let lock_range = lock_range.clone();
            wait(&mut move || self.lock_in_turn(index, &lock_range).then_some(()))?;
        }
        Ok(Guard(&self.segment, lock_range))
    }

    /// One round of a wait for `lock_range`. Returns whether it is locked.
    ///
    /// With plain tries, ranks whose copies overlap in time would starve one that needs several
    /// stripes, or that tries less often. So a waiter reserves its stripes. Others can slip in
    /// between two rounds, so the rounds grow until one outlasts the holders.
    #[cold]
    fn lock_in_turn(&self, index: usize, lock_range: &LockRange) -> bool {
        let (mut waits, key) = (self.waits.borrow_mut(), (index, lock_range.stripes().start));
        let earlier = waits.remove(&key);
        for _ in 0..TRIES_BEFORE_RESERVING {
            if lock_range.try_lock(&self.segment, 0) {
                return true;
            }
            std::hint::spin_loop();
        }
        let (seniority, limit) = earlier.unwrap_or_else(|| (seniority(), FIRST_RESERVATION));
        let is_locked = lock_range.lock_reserving(&self.segment, seniority, limit);
        if !is_locked {
            waits.insert(key, (seniority, LONGEST_RESERVATION.min(2 * limit)));
        }
        is_locked
    }

    /// For use inside a poll: runs `write`, unless the bytes stay locked for long.
    pub fn write_in_turn<R>(
        &self,
        index: usize,
        range: Range<usize>,
        write: impl FnOnce(ViewMut<'_>) -> R,
    ) -> Option<R> {
        let lock_range = self.layout.lock_range(index, range, Access::Exclusive);
        let is_locked =
            lock_range.try_lock(&self.segment, 0) || self.lock_in_turn(index, &lock_range);
        is_locked.then(|| write(Guard(&self.segment, lock_range).bytes_mut()))
    }

    /// Has `access` use some bytes without their locks.
    #[inline(always)]
    pub fn unlocked(&self, index: usize, range: Range<usize>, access: impl FnOnce(&Words)) {
        let lock_range = self.layout.lock_range(index, range, Access::Shared);
        lock_range.assert_inside();
        // SAFETY: the segment lives, and holders of the locks borrow only their operation's elements.
        access(&unsafe { Words::new(lock_range.bytes(&self.segment)) });
    }

    #[inline(always)]
    pub fn has_counter(&self, index: usize, range: Range<usize>) -> bool {
        self.layout.lock_range(index, range, Access::Shared).has_counter(&self.segment)
    }

    /// Between epochs.
    pub fn remove_own_counters(&self) {
        let (_, len) = self.layout.pages_of(self.own_index);
        self.layout
            .lock_range(self.own_index, 0..len, Access::Exclusive)
            .remove_counters(&self.segment);
    }

    pub fn try_lease(&self, range: Range<usize>) -> Option<Lease> {
        let lock_range = self.layout.lock_range(self.own_index, range, Access::Exclusive);
        lock_range.try_lock(&self.segment, 0).then(|| {
            self.leases.fetch_add(1, Ordering::Relaxed);
            Lease { segment: self.segment.clone(), lock_range, count: Arc::clone(&self.leases) }
        })
    }

    /// The length of the stripes of the member at `index`.
    pub fn stripe_len(&self, index: usize) -> usize {
        self.layout.stripe_len(index)
    }

    pub fn own_bytes_unleased(&self) -> *mut [u8] {
        assert_eq!(self.leases.load(Ordering::Acquire), 0, "part of the window is still on lease");
        let (pages, len) = self.layout.pages_of(self.own_index);
        self.segment.bytes(pages.start, len)
    }

    /// Where this process finds the bytes of the member at `index`.
    pub fn address_of(&self, index: usize) -> *mut u8 {
        self.segment.bytes(self.layout.pages_of(index).0.start, 0).cast()
    }

    /// This rank's bytes up to the end of their last page, and what keeps them alive.
    pub fn own_pages(&self) -> (*mut [u8], Segment) {
        let (pages, _) = self.layout.pages_of(self.own_index);
        (self.segment.bytes(pages.start, pages.len()), self.segment.clone())
    }
}

/// Some of this rank's own bytes, locked until this is dropped. It can go to another thread.
///
/// It is only for windows on which all access takes the locks: on the route of messages, and without
/// small puts or counters.
pub struct Lease {
    segment: Segment,
    lock_range: LockRange,
    count: Arc<AtomicUsize>,
}

impl Deref for Lease {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the locks keep out accesses during epochs, and the count those between them.
        unsafe { &*self.lock_range.bytes(&self.segment) }
    }
}

impl DerefMut for Lease {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`.
        unsafe { &mut *self.lock_range.bytes(&self.segment) }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.lock_range.unlock(&self.segment);
        self.count.fetch_sub(1, Ordering::Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shm::stripes::SMALLEST_STRIPE;

    const LEN: usize = 3 * SMALLEST_STRIPE;

    fn memory() -> Memory {
        let layout = Layout::new([LEN].into_iter());
        Memory::new(Segment::private(layout.total()).unwrap(), layout, 0)
    }

    fn read(memory: &Memory, stripe: usize) -> Option<Guard<'_>> {
        let start = stripe * SMALLEST_STRIPE;
        memory.try_lock(0, start..start + 1, Access::Shared)
    }

    /// The holder of a stripe always has another before it lets go, so they are never all free.
    #[test]
    fn a_waiter_goes_before_later_readers_and_writers_of_any_of_its_stripes() {
        for access in [Access::Shared, Access::Exclusive] {
            let memory = memory();
            let take = |stripe: usize| {
                memory.try_lock(0, stripe * SMALLEST_STRIPE..stripe * SMALLEST_STRIPE + 1, access)
            };
            let mut held = take(0);
            let peer = Memory::new(memory.segment.clone(), Layout::new([LEN].into_iter()), 0);
            std::thread::scope(|scope| {
                let waiter =
                    scope.spawn(move || while peer.write_in_turn(0, 0..LEN, |_| ()).is_none() {});
                for stripe in (1..).take_while(|_| !waiter.is_finished()) {
                    held = take(stripe % 3);
                }
            });
        }
    }

    /// A new holder slips in before each round, and stays for longer than the first reservation.
    #[test]
    fn a_waiter_keeps_its_seniority_and_outlasts_slow_holders() {
        let (memory, mut seniorities) = (memory(), Vec::new());
        let round = |_| {
            let holder = read(&memory, 0).unwrap();
            seniorities.extend(memory.waits.borrow().values().map(|wait| wait.0));
            std::thread::scope(|scope| {
                scope.spawn(move || (std::thread::sleep(3 * FIRST_RESERVATION), drop(holder)));
                memory.write_in_turn(0, 0..LEN, |_| ()).is_some()
            })
        };
        assert!((0..6).any(round));
        assert!(seniorities.windows(2).all(|pair| pair[0] == pair[1]));
        assert!(memory.waits.borrow().is_empty());
    }

    #[test]
    fn a_waiter_that_gives_up_keeps_nobody_out() {
        let memory = memory();
        let _reader = read(&memory, 0).unwrap();
        assert_eq!(memory.write_in_turn(0, 0..LEN, |_| ()), None);
        assert!((0..3).all(|stripe| read(&memory, stripe).is_some()));
    }
}
