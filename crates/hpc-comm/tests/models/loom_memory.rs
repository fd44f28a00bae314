//! Lets loom watch the memory of a segment.
//!
//! The protocols cast zeroed bytes to atomics, but loom's atomics are objects that a constructor
//! must register. So the types here are placeholders with the layout of the real atomics, and each
//! address gets one of loom's from a pool when it is first used. Plain bytes get a loom cell in the
//! same way, which checks that their reads and writes are ordered.

use std::cell::RefCell;
use std::ops::Deref;
pub use std::sync::atomic::Ordering;

use loom::cell::UnsafeCell;
use loom::sync::atomic;

/// Loom's objects, and the addresses that the first of them stand for.
struct Pool<T>(Vec<T>, RefCell<Vec<usize>>);

impl<T: Default> Pool<T> {
    fn new(len: usize) -> Self {
        Self((0..len).map(|_| T::default()).collect(), RefCell::default())
    }

    fn at<U>(&self, place: *const U) -> &T {
        let mut addresses = self.1.borrow_mut();
        let known = addresses.iter().position(|&address| address == place.addr());
        let index = known.unwrap_or(addresses.len());
        addresses.extend(known.is_none().then_some(place.addr()));
        self.0.get(index).expect("the pool is large enough")
    }
}

struct Pools {
    narrow: Pool<atomic::AtomicU32>,
    wide: Pool<atomic::AtomicU64>,
    bytes: Pool<UnsafeCell<()>>,
}

loom::lazy_static! {
    static ref POOLS: Pools = Pools { narrow: Pool::new(2), wide: Pool::new(56), bytes: Pool::new(12) };
}

/// Starts an execution. Loom counts the making of an atomic as a write, so it must come before the
/// other threads start.
pub fn start() {
    let _ = &*POOLS;
}

#[derive(Default)]
#[repr(transparent)]
pub struct AtomicU32(std::sync::atomic::AtomicU32);

#[derive(Default)]
#[repr(transparent)]
pub struct AtomicU64(std::sync::atomic::AtomicU64);

impl Deref for AtomicU32 {
    type Target = atomic::AtomicU32;

    fn deref(&self) -> &Self::Target {
        POOLS.narrow.at(self)
    }
}

impl Deref for AtomicU64 {
    type Target = atomic::AtomicU64;

    fn deref(&self) -> &Self::Target {
        POOLS.wide.at(self)
    }
}

/// Reads the first of `bytes`. Panics if that races with a [`write`].
pub fn read(bytes: &[u8]) -> u8 {
    POOLS.bytes.at(bytes.as_ptr()).with(|_| bytes[0])
}

/// Writes the first of `bytes`. Panics if that races with a [`read`] or another write.
pub fn write(bytes: &mut [u8], value: u8) {
    POOLS.bytes.at(bytes.as_ptr()).with_mut(|_| bytes[0] = value);
}
