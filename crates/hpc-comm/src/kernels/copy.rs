//! Long copies into memory that another core reads next.
//!
//! An ordinary store must first take its line from the core that read it last. Between cores with
//! no common cache that costs many times the copy, and streaming stores, which go to memory, are
//! far faster. With a common cache they are slower. Ranks move, and a virtual machine hides its
//! caches, so the choice is made by timing both on a small part of the memory now and then.
#![allow(unsafe_code)]

use std::hint::black_box;
use std::sync::atomic::{Ordering, fence};
use std::time::{Duration, Instant};

use crate::base::buffer::Buffer;

/// The bytes in a cache line.
pub const LINE: usize = 64;
const BYTES_BETWEEN_TRIALS: usize = 2 << 20;
const LONGEST_SAMPLE: usize = 8 << 10;
/// Streaming must win by this factor, since the reader then has to fetch from memory.
const MARGIN: u32 = 3;

/// Copies to one reader, with the kind of store that has proved faster.
#[derive(Debug, Default)]
pub struct Copier {
    is_streaming: bool,
    bytes_until_trial: usize,
}

impl Copier {
    /// Shorter copies are too short to time, and gain nothing.
    pub const SHORTEST: usize = 8 << 10;

    /// Copies `from` to `to`, which has the same length.
    pub fn copy(&mut self, to: &mut [u8], from: &[u8]) {
        match self.streams_to(to) {
            true => stream(to, from),
            false => to.copy_from_slice(from),
        }
    }

    /// The same for bytes that may be few.
    #[inline]
    pub(crate) fn copy_if_long(&mut self, to: &mut [u8], from: &[u8]) {
        if from.len() < Self::SHORTEST { to.copy_from_slice(from) } else { self.copy(to, from) }
    }

    /// Has `write` overwrite all of `to`, or a buffer that is then streamed there.
    pub fn fill(&mut self, to: &mut [u8], write: impl FnOnce(&mut [u8])) {
        if to.len() < Self::SHORTEST || !self.streams_to(to) {
            return write(to);
        }
        let mut staged = Buffer::with_len(to.len());
        write(&mut staged);
        stream(to, &staged);
    }

    /// Whether to use streaming stores for `to`. A trial may overwrite some of it.
    fn streams_to(&mut self, to: &mut [u8]) -> bool {
        if self.bytes_until_trial == 0 {
            self.hold_trial(to);
        }
        self.bytes_until_trial = self.bytes_until_trial.saturating_sub(to.len());
        self.is_streaming
    }

    #[cold]
    fn hold_trial(&mut self, to: &mut [u8]) {
        let (zeros, len) = (black_box([0; LONGEST_SAMPLE]), (to.len() / 8 * 3).min(LONGEST_SAMPLE));
        // The samples are at the end, since the start of a shm buffer has been prefetched.
        let start = to.len() - 2 * len;
        let (first, second) = to[start..].split_at_mut(len);
        let streamed = time(|| stream(first, &zeros[..len]));
        let stored = time(|| second.copy_from_slice(&zeros[..len]));
        self.is_streaming = stored > MARGIN * streamed;
        self.bytes_until_trial = BYTES_BETWEEN_TRIALS;
    }
}

/// The fences keep earlier stores out of the time, and those of `copy` in it.
fn time(copy: impl FnOnce()) -> Duration {
    fence(Ordering::SeqCst);
    let start = Instant::now();
    copy();
    fence(Ordering::SeqCst);
    start.elapsed()
}

/// Copies `from` to `to`, which has the same length, with streaming stores.
pub fn stream(to: &mut [u8], from: &[u8]) {
    assert_eq!(to.len(), from.len());
    stream_pieces(from.len(), std::iter::once((to, from)));
}

/// Copies the first `len` bytes of each pair, with streaming stores for the whole cache lines.
#[cfg(target_arch = "x86_64")]
#[inline]
pub fn stream_pieces<'a>(len: usize, pairs: impl Iterator<Item = (&'a mut [u8], &'a [u8])>) {
    use std::arch::x86_64::{__m128i, _mm_sfence, _mm_stream_si128};

    struct Fence;
    impl Drop for Fence {
        fn drop(&mut self) {
            // SAFETY: every x86-64 has SSE.
            unsafe { _mm_sfence() }
        }
    }

    let _fence = Fence;
    for (to, from) in pairs {
        let head = (to.as_ptr().addr().wrapping_neg() % LINE).min(len);
        let (to_head, to) = to[..len].split_at_mut(head);
        let (from_head, from) = from[..len].split_at(head);
        let ((to_lines, to_tail), (from_lines, from_tail)) =
            (to.as_chunks_mut::<LINE>(), from.as_chunks::<LINE>());
        for (to, from) in to_lines.iter_mut().zip(from_lines) {
            let quarters: [__m128i; 4] = bytemuck::cast(*from);
            for (index, quarter) in quarters.into_iter().enumerate() {
                // SAFETY: the line is ours alone, holds four such values, and is aligned by `head`.
                // Nothing touches it again before the fence, which unwinding runs too.
                unsafe { _mm_stream_si128(to.as_mut_ptr().cast::<__m128i>().add(index), quarter) }
            }
        }
        for (to, from) in [(to_head, from_head), (to_tail, from_tail)] {
            if !to.is_empty() {
                to.copy_from_slice(from);
            }
        }
    }
}

/// Copies the first `len` bytes of each pair.
#[cfg(not(target_arch = "x86_64"))]
pub fn stream_pieces<'a>(len: usize, pairs: impl Iterator<Item = (&'a mut [u8], &'a [u8])>) {
    pairs.for_each(|(to, from)| to[..len].copy_from_slice(&from[..len]));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_copy_writes_its_bytes_and_no_others() {
        let from = Vec::from_iter((0..30_000).map(|at| (at % 251 + 1) as u8));
        for (is_streaming, bytes_until_trial) in [(false, 1), (true, 1), (false, 0)] {
            for len in [0, 1, 63, 64, 65, 200, Copier::SHORTEST, 29_999] {
                for start in 0..=64 {
                    let mut to = vec![0; start + len + 64];
                    let mut expected = to.clone();
                    expected[start..][..len].copy_from_slice(&from[1..][..len]);
                    let (mut filled, from) = (to.clone(), &from[1..][..len]);
                    let copier = || Copier { is_streaming, bytes_until_trial };
                    copier().copy(&mut to[start..][..len], from);
                    copier().fill(&mut filled[start..][..len], |to| to.copy_from_slice(from));
                    assert!(to == expected && filled == expected, "{len} bytes at {start}");
                }
            }
        }
    }
}
