//! The memory of dropped buffers, which each thread keeps for its next ones.
//!
//! A block of the size class `c` counts as 2^`c` bytes.

use std::cell::RefCell;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub(super) const LARGEST_CLASS: usize = 25;
/// From this size on, the allocator may map fresh pages for each block.
const SMALLEST_SHARED_CLASS: usize = 17;
const MOST_BYTES: usize = 128 << 20;
/// A size class that goes unused for this many requests gives its memory back.
const DECAY_PERIOD: u32 = 1024;

#[derive(Default)]
struct Blocks {
    free: [Vec<Vec<u8>>; LARGEST_CLASS + 1],
    bytes: usize,
    used_classes: u32,
}

impl Blocks {
    #[inline]
    fn take(&mut self, class: usize) -> Option<Vec<u8>> {
        self.used_classes |= 1 << class;
        self.free[class].pop().inspect(|_| self.bytes -= 1 << class)
    }

    #[inline]
    fn put(&mut self, class: usize, block: Vec<u8>) {
        if class <= LARGEST_CLASS && self.bytes + (1 << class) <= MOST_BYTES {
            self.bytes += 1 << class;
            self.free[class].push(block);
        }
    }

    #[cold]
    fn free_unused(&mut self) {
        for idle in (0..=LARGEST_CLASS).filter(|class| self.used_classes & (1 << class) == 0) {
            self.bytes -= std::mem::take(&mut self.free[idle]).len() << idle;
        }
        self.used_classes = 0;
    }
}

/// The long blocks of a rank and its progress thread.
///
/// The thread takes buffers for what arrives, and the rank drops them. With a pool each, every long
/// message would land in fresh pages.
#[derive(Clone, Default)]
pub(crate) struct SharedBlocks(Arc<Mutex<Blocks>>);

impl SharedBlocks {
    /// Has the calling thread keep its long blocks here from now on.
    pub fn use_on_this_thread(&self) {
        POOL.with_borrow_mut(|pool| pool.shared = Some(self.clone()));
    }

    #[cold]
    fn lock(&self) -> MutexGuard<'_, Blocks> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Default)]
struct Pool {
    own: Blocks,
    shared: Option<SharedBlocks>,
    requests: u32,
}

impl Pool {
    #[inline]
    fn shared_for(&self, class: usize) -> Option<&SharedBlocks> {
        self.shared.as_ref().filter(|_| class >= SMALLEST_SHARED_CLASS)
    }

    #[inline]
    fn age(&mut self) {
        self.requests += 1;
        if self.requests == DECAY_PERIOD {
            self.requests = 0;
            self.own.free_unused();
            self.shared.iter().for_each(|shared| shared.lock().free_unused());
        }
    }
}

thread_local! {
    static POOL: RefCell<Pool> = RefCell::default();
}

/// `None` while the thread exits, since its pool is gone then.
#[inline]
fn with_pool<R>(body: impl FnOnce(&mut Pool) -> R) -> Option<R> {
    POOL.try_with(|pool| body(&mut pool.borrow_mut())).ok()
}

#[inline]
pub(super) fn take(class: usize) -> Option<Vec<u8>> {
    with_pool(|pool| {
        pool.age();
        match pool.shared_for(class) {
            Some(shared) => shared.lock().take(class),
            None => pool.own.take(class),
        }
    })?
}

/// Keeps `block`, or frees it if there is no room.
#[inline]
pub(super) fn put(class: usize, block: Vec<u8>) {
    with_pool(|pool| match pool.shared_for(class) {
        Some(shared) => shared.lock().put(class, block),
        None => pool.own.put(class, block),
    });
}

/// Counts a request that takes nothing.
#[inline]
pub(super) fn age() {
    with_pool(Pool::age);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pooled_bytes() -> usize {
        POOL.with_borrow(|pool| {
            pool.own.bytes + pool.shared.as_ref().map_or(0, |shared| shared.lock().bytes)
        })
    }

    #[test]
    fn sizes_that_fell_out_of_use_are_freed() {
        for is_shared in [false, true] {
            if is_shared {
                SharedBlocks::default().use_on_this_thread();
            }
            let cycle = |class| put(class, take(class).unwrap_or_default());
            cycle(20);
            assert_eq!(pooled_bytes(), 1 << 20);
            (0..2 * DECAY_PERIOD).for_each(|_| cycle(6));
            assert_eq!(pooled_bytes(), 64);
            (0..2 * DECAY_PERIOD).for_each(|_| age());
            assert_eq!(pooled_bytes(), 0);
        }
    }

    #[test]
    fn threads_share_their_long_blocks_only() {
        let shared = SharedBlocks::default();
        shared.use_on_this_thread();
        put(6, vec![1]);
        put(22, vec![2]);
        let other = std::thread::spawn(move || {
            shared.use_on_this_thread();
            (take(6), take(22))
        });
        assert_eq!(other.join().unwrap(), (None, Some(vec![2])));
    }
}
