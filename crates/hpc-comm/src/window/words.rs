//! Access to a few bytes of a window with atomic instructions, which needs no lock.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

/// Beyond this many bytes, a lock and `memcpy` are faster than a copy by words.
pub const LONGEST_SMALL: usize = 256;

/// Some bytes that other ranks may use at the same time.
pub(super) struct Words(*mut [u8]);

/// Evaluates `$body` with the integer and the atomic type of `$size` bytes.
macro_rules! with_types {
    ($size:expr, |$int:ident, $atomic:ident| $body:expr) => {
        match $size {
            8 => with_types!(@ $int = u64, $atomic = AtomicU64, $body),
            4 => with_types!(@ $int = u32, $atomic = AtomicU32, $body),
            2 => with_types!(@ $int = u16, $atomic = AtomicU16, $body),
            _ => with_types!(@ $int = u8, $atomic = AtomicU8, $body),
        }
    };
    (@ $int:ident = $its:ty, $atomic:ident = $atomics:ty, $body:expr) => {{
        type $int = $its;
        type $atomic = $atomics;
        $body
    }};
}

impl Words {
    /// # Safety
    /// The bytes must be valid for as long as this lives. Others may access them without atomics only
    /// if the program has two operations race.
    #[inline(always)]
    pub unsafe fn new(bytes: *mut [u8]) -> Self {
        Self(bytes)
    }

    /// The widest word that both ends are aligned to.
    #[inline(always)]
    fn word_len(&self) -> usize {
        1 << (self.0.addr() | self.0.len() | 8).trailing_zeros()
    }

    #[inline(always)]
    fn as_atomics<A>(&self) -> &[A] {
        assert!(self.word_len() >= size_of::<A>(), "the bytes are not whole words");
        // SAFETY: the bytes are valid and aligned, and any bits are valid atomics.
        unsafe { std::slice::from_raw_parts(self.0.cast(), self.0.len() / size_of::<A>()) }
    }

    /// Has `data`, which is as long, take effect after this rank's earlier stores.
    #[inline(always)]
    pub fn store(&self, data: &[u8]) {
        with_types!(self.word_len(), |Int, Atomic| {
            for (word, bytes) in self.as_atomics::<Atomic>().iter().zip(data.as_chunks().0) {
                word.store(Int::from_ne_bytes(*bytes), Release);
            }
        });
    }

    #[inline(always)]
    pub fn load(&self, into: &mut [u8]) {
        with_types!(self.word_len(), |Int, Atomic| {
            for (word, bytes) in self.as_atomics::<Atomic>().iter().zip(into.as_chunks_mut().0) {
                *bytes = Int::to_ne_bytes(word.load(Acquire));
            }
        });
    }

    /// Adds `value` to these bytes, which are one integer, and replaces it with the old one.
    #[inline(always)]
    pub fn fetch_add(&self, value: &mut [u8]) {
        with_types!(self.0.len(), |Int, Atomic| {
            let amount: Int = bytemuck::pod_read_unaligned(value);
            value.copy_from_slice(
                &self.as_atomics::<Atomic>()[0].fetch_add(amount, AcqRel).to_ne_bytes(),
            );
        });
    }

    /// Has `change` work on an aligned copy of these bytes, which are one integer, until its result
    /// can be stored with no other change in between.
    pub fn update(&self, mut change: impl FnMut(&mut [u8])) {
        with_types!(self.0.len(), |Int, Atomic| {
            assert_eq!(self.0.len(), size_of::<Int>());
            let _ = self.as_atomics::<Atomic>()[0].fetch_update(AcqRel, Acquire, |old| {
                let mut new = old;
                change(bytemuck::bytes_of_mut(&mut new));
                (new != old).then_some(new)
            });
        });
    }
}
