//! Every atomic operation on shared memory. All of these types start as zero bytes.

use super::atomic::Ordering::{Acquire, Relaxed, Release};
use super::atomic::{AtomicU32, AtomicU64};

/// A counter that one rank raises after its writes, and others watch before their reads.
#[derive(Default)]
#[repr(transparent)]
pub(crate) struct Beacon(AtomicU64);

impl Beacon {
    #[inline]
    pub fn raise(&self, step: u64) {
        self.0.store(step, Release);
    }

    #[inline]
    pub fn has_reached(&self, step: u64) -> bool {
        self.0.load(Acquire) >= step
    }
}

/// Whether a lock admits other readers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Shared,
    Exclusive,
}

/// A readers-writer lock that never blocks.
///
/// It holds `WRITER`, or else two counts: of its readers, and of the tries of new readers that it
/// will still refuse for a waiting writer. A writer that gives up thus delays readers only briefly.
#[derive(Default)]
#[repr(transparent)]
pub(crate) struct Lock(AtomicU32);

const WRITER: u32 = u32::MAX;
const READERS: u32 = 0xffff;
const ONE_REFUSAL: u32 = READERS + 1;
/// All readers share them. They last about as long as a few naps of a waiting writer.
pub(crate) const REFUSALS: u32 = 1024;

impl Lock {
    #[inline]
    pub fn try_lock(&self, access: Access) -> bool {
        let next = |state: u32| match access {
            Access::Shared => (state < READERS - 1).then(|| state + 1),
            Access::Exclusive => (state & READERS == 0).then_some(WRITER),
        };
        self.0.fetch_update(Acquire, Relaxed, next).is_ok()
    }

    /// For a reader that has been refused: wears down a reservation that its writer could have used.
    pub fn spend_refusal(&self) {
        let next = |state: u32| state.checked_sub(ONE_REFUSAL).filter(|_| state & READERS == 0);
        let _ = self.0.fetch_update(Relaxed, Relaxed, next);
    }

    pub fn has_readers(&self) -> bool {
        (1..READERS).contains(&(self.0.load(Relaxed) & READERS))
    }

    /// Keeps new readers out until a writer has had the lock, or they have tried often enough.
    pub fn reserve(&self) {
        let reserved = |state: u32| (state & READERS) + REFUSALS * ONE_REFUSAL;
        let next = |state| (state != WRITER && state != reserved(state)).then(|| reserved(state));
        let _ = self.0.fetch_update(Relaxed, Relaxed, next);
    }

    #[inline]
    pub fn unlock(&self, access: Access) {
        match access {
            Access::Shared => _ = self.0.fetch_sub(1, Release),
            Access::Exclusive => self.0.store(0, Release),
        }
    }
}

/// Lets exactly one rank take what another has set up.
#[derive(Default)]
#[repr(transparent)]
pub(crate) struct Claim(AtomicU64);

const CLAIMABLE: u64 = u64::from_le_bytes(*b"hpc-slot");

impl Claim {
    pub fn offer(&self) {
        self.0.store(CLAIMABLE, Release);
    }

    pub fn take(&self) -> bool {
        self.0.compare_exchange(CLAIMABLE, 0, Acquire, Relaxed).is_ok()
    }
}
