//! Every atomic operation on shared memory. All of these types start as zero bytes.

use super::atomic::Ordering::{Acquire, Relaxed, Release};
use super::atomic::{AtomicU32, AtomicU64};

/// A counter that one rank raises after its writes, and others watch before their reads.
#[derive(Default)]
#[repr(transparent)]
pub(crate) struct SeqFlag(AtomicU64);

impl SeqFlag {
    #[inline]
    pub fn raise(&self, step: u64) {
        self.0.store(step, Release);
    }

    #[inline]
    pub fn has_reached(&self, step: u64) -> bool {
        self.get() >= step
    }

    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Acquire)
    }

    /// Raises a flag that several ranks raise.
    pub fn raise_by_one(&self) {
        self.0.fetch_add(1, Release);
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
/// Any rank may take it ahead of one that waits, unless that one has *reserved* it. Of several
/// reservations the one with the highest *seniority* holds: a number that is higher the earlier the
/// wait began, and 0 for a rank that has not waited.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Lock {
    /// `WRITER`, or else the number of readers.
    holders: AtomicU32,
    reservation: AtomicU64,
}

const WRITER: u32 = u32::MAX;

impl Lock {
    #[inline]
    pub fn try_lock(&self, access: Access, seniority: u64) -> bool {
        let next = |holders: u32| match access {
            Access::Shared => (holders < WRITER - 1).then(|| holders + 1),
            Access::Exclusive => (holders == 0).then_some(WRITER),
        };
        self.reservation.load(Relaxed) <= seniority
            && self.holders.fetch_update(Acquire, Relaxed, next).is_ok()
    }

    /// A more senior rank displaces the reservation, so a waiter renews it with each try.
    pub fn reserve(&self, seniority: u64) {
        if self.reservation.load(Relaxed) < seniority {
            self.reservation.fetch_max(seniority, Relaxed);
        }
    }

    /// Ends this waiter's reservation, unless a more senior one has displaced it.
    pub fn withdraw(&self, seniority: u64) {
        let _ = self.reservation.compare_exchange(seniority, 0, Relaxed, Relaxed);
    }

    #[inline]
    pub fn unlock(&self, access: Access) {
        match access {
            Access::Shared => _ = self.holders.fetch_sub(1, Release),
            Access::Exclusive => self.holders.store(0, Release),
        }
    }
}

/// Lets exactly one rank take what another has set up and offered.
#[derive(Default)]
#[repr(transparent)]
pub(crate) struct Claim(AtomicU64);

const CLAIMABLE: u64 = u64::from_le_bytes(*b"hpc-free");

impl Claim {
    pub fn offer(&self) {
        self.0.store(CLAIMABLE, Release);
    }

    pub fn take(&self) -> bool {
        self.0.compare_exchange(CLAIMABLE, 0, Acquire, Relaxed).is_ok()
    }
}
