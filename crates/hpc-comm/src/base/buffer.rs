//! Aligned byte vectors that recycle their memory.

use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use serde::{Deserialize, Serialize};

use super::pool::{self, LARGEST_CLASS};

const ALIGNMENT: usize = 64;
/// Room past each size class, so that a trailer never makes a full buffer grow.
const SLACK: usize = 64;

/// A growable byte vector that starts on a cache line.
///
/// Dropping it returns its memory to a bounded pool of the thread, so steady traffic allocates
/// nothing.
#[derive(Default)]
pub struct Buffer {
    storage: Vec<u8>,
    start: usize,
    len: usize,
}

impl Buffer {
    /// An empty buffer, which holds no memory yet.
    pub const fn new() -> Self {
        Self { storage: Vec::new(), start: 0, len: 0 }
    }

    /// A buffer of `len` bytes with arbitrary contents.
    pub fn with_len(len: usize) -> Self {
        let storage = match class_of(len) {
            class @ ..=LARGEST_CLASS => {
                pool::take(class).unwrap_or_else(|| vec![0; (1 << class) + SLACK + ALIGNMENT])
            }
            _ => vec![0; len.saturating_add(SLACK + ALIGNMENT)],
        };
        Self::over(storage, len)
    }

    /// An empty buffer with room for `capacity` bytes.
    pub fn with_capacity(capacity: usize) -> Self {
        let mut buffer = Self::with_len(capacity);
        buffer.len = 0;
        buffer
    }

    /// Like [`Buffer::with_len`], but `None` when the system refuses the memory.
    pub fn try_with_len(len: usize) -> Option<Self> {
        if class_of(len) <= LARGEST_CLASS {
            return Some(Self::with_len(len));
        }
        let storage = bytemuck::try_zeroed_vec(len.checked_add(SLACK + ALIGNMENT)?).ok()?;
        Some(Self::over(storage, len))
    }

    /// A copy of `bytes`.
    pub fn copy_of(bytes: &[u8]) -> Self {
        let mut buffer = Self::with_len(bytes.len());
        buffer.copy_from_slice(bytes);
        buffer
    }

    /// One of the library's own values, for [`decode`] on another rank.
    pub fn encoded(value: &impl Serialize) -> Self {
        Self::copy_of(&postcard::to_stdvec(value).expect("the library's values are plain data"))
    }

    /// Counts as a request to the thread's pool, so that it decays even while nobody needs buffers.
    #[inline]
    pub fn age_pool() {
        pool::age();
    }

    fn over(storage: Vec<u8>, len: usize) -> Self {
        Self { start: storage.as_ptr().addr().wrapping_neg() % ALIGNMENT, storage, len }
    }

    /// The length that the buffer can reach without moving.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.storage.len().saturating_sub(ALIGNMENT)
    }

    /// Changes the length. Added bytes have arbitrary contents.
    #[inline]
    pub fn resize(&mut self, len: usize) {
        if len > self.capacity() {
            self.grow(len);
        }
        self.len = len;
    }

    #[cold]
    fn grow(&mut self, len: usize) {
        let mut larger = Self::with_len(len.max(2 * self.capacity().saturating_sub(SLACK)));
        larger[..self.len].copy_from_slice(self);
        *self = larger;
    }

    /// Appends `bytes`.
    #[inline]
    pub fn extend_from_slice(&mut self, bytes: &[u8]) {
        let end = self.len;
        self.resize(end + bytes.len());
        self[end..].copy_from_slice(bytes);
    }

    /// Replaces the contents with `bytes`.
    #[inline]
    pub fn assign(&mut self, bytes: &[u8]) {
        self.len = 0;
        self.extend_from_slice(bytes);
    }

    /// Appends the bytes of `value`. Trailers, unlike headers, leave the data aligned.
    #[inline]
    pub fn push<T: Pod>(&mut self, value: T) {
        self.extend_from_slice(bytemuck::bytes_of(&value));
    }

    /// Removes a value that [`Buffer::push`] appended. Panics if the buffer is too short.
    #[inline]
    pub fn pop<T: Pod>(&mut self) -> T {
        let rest = self.len.checked_sub(size_of::<T>()).expect("the buffer ends with a trailer");
        let value = bytemuck::pod_read_unaligned(&self[rest..]);
        self.len = rest;
        value
    }
}

/// Whether the system would grant memory for `len` elements of `size` bytes.
///
/// Ask it before following an iterator's lower bound, which may be absurd.
#[inline]
pub fn has_memory_for(len: usize, size: usize) -> bool {
    const SURELY: usize = 1 << 30;
    let bytes = len.saturating_mul(size);
    bytes <= SURELY || {
        let mut trial = Vec::<u8>::new();
        let is_granted = trial.try_reserve_exact(bytes).is_ok();
        // The optimiser may assume that an allocation which nothing uses succeeds.
        std::hint::black_box(trial);
        is_granted
    }
}

/// The reverse of [`Buffer::encoded`].
pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> T {
    postcard::from_bytes(bytes).expect("all ranks run the same library")
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // Even an empty buffer is aligned, so that it can be cast to a slice of any element.
        self.storage
            .get(self.start..self.start + self.len)
            .filter(|_| self.len > 0)
            .unwrap_or(bytemuck::cast_slice::<Line, u8>(&[]))
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        if self.len == 0 {
            return bytemuck::cast_slice_mut::<Line, u8>(&mut []);
        }
        &mut self.storage[self.start..self.start + self.len]
    }
}

#[derive(Clone, Copy, Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct Line([u8; ALIGNMENT]);

impl Clone for Buffer {
    fn clone(&self) -> Self {
        Self::copy_of(self)
    }
}

impl std::fmt::Debug for Buffer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Buffer").field("len", &self.len).finish_non_exhaustive()
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(size) = self.capacity().checked_sub(SLACK) {
            pool::put(class_of(size), std::mem::take(&mut self.storage));
        }
    }
}

fn class_of(len: usize) -> usize {
    (usize::BITS - (len.max(ALIGNMENT) - 1).leading_zeros()) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn grows_like_a_vec_and_stays_aligned() {
        let (mut buffer, mut model) = (Buffer::new(), Vec::new());
        for step in 0..200_u8 {
            assert_eq!(buffer.as_ptr().addr() % ALIGNMENT, 0);
            let bytes = vec![step; usize::from(step)];
            buffer.extend_from_slice(&bytes);
            model.extend_from_slice(&bytes);
            assert_eq!(*buffer, *model);
        }
        buffer.push(7_u64);
        assert_eq!(buffer.pop::<u64>(), 7);
        assert_eq!(*buffer, *model);
    }

    #[test]
    fn an_impossible_size_is_refused() {
        assert!(Buffer::try_with_len(1 << 60).is_none());
        assert!(Buffer::try_with_len(usize::MAX).is_none());
    }
}
