//! Buffers in shared memory through which one rank hands bytes to another, which reads them in
//! place. A buffer holds one message, from the writer's `publish` to the reader's `release`. They
//! come in pairs, so that the writer can fill one while the other is being read.
//!
//! The ends are `Send` and never call MPI. So their owner must tell the `Comm` of each handover,
//! with `Channel::count_sent` and `Channel::count_received`.
#![allow(unsafe_code)]

use std::io;

use super::address::SegmentAddress;
use super::atomic::{AtomicU64, Ordering::Relaxed};
use super::atomics::SeqFlag;
use super::cache_hints;
use super::handshake::{Pairing, attach_as_reader, has_reader, offer_to_reader};
use super::segment::{Offer, Segment, Sharing};

/// Written by the reader, on a cache line of its own.
#[repr(C)]
struct Receipt {
    _pairing: Pairing,
    released: SeqFlag,
}

#[repr(C)]
struct Header {
    published: SeqFlag,
    len: AtomicU64,
    label: AtomicU64,
    abandoned: SeqFlag,
}

const HEADER_OFFSET: usize = 128;
const DATA_OFFSET: usize = HEADER_OFFSET + 64;

struct ShmBuffer {
    /// The start of `DATA_OFFSET + capacity` bytes of the segment, aligned to a cache line.
    base: *mut u8,
    capacity: usize,
    /// How many messages this end has published or released.
    count: u64,
    segment: Segment,
}

// SAFETY: `base` points into the segment, which is `Send` and `Sync`, and the protocol says which
// end may touch the bytes, whatever its thread.
unsafe impl Send for ShmBuffer {}
// SAFETY: as above. Shared references only read.
unsafe impl Sync for ShmBuffer {}

impl ShmBuffer {
    fn both(segment: &Segment) -> [Self; 2] {
        let len = segment.len() / 2;
        assert!(len >= DATA_OFFSET && len.is_multiple_of(64), "the segment holds no buffers");
        [0, len].map(|start| Self {
            base: segment.bytes(start, len).cast(),
            capacity: len - DATA_OFFSET,
            count: 0,
            segment: segment.clone(),
        })
    }

    #[inline]
    fn receipt(&self) -> &Receipt {
        // SAFETY: inside the buffer and aligned. Both ends use these bytes as a receipt only.
        unsafe { &*self.base.cast() }
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: inside the buffer and aligned. Both ends use these bytes as a header only.
        unsafe { &*self.base.add(HEADER_OFFSET).cast() }
    }

    #[inline]
    fn data(&self, len: usize) -> *mut [u8] {
        assert!(len <= self.capacity);
        std::ptr::slice_from_raw_parts_mut(self.base.wrapping_add(DATA_OFFSET), len)
    }
}

/// The sending end of one shm buffer.
pub(crate) struct ShmBufferWriter {
    buffer: ShmBuffer,
    /// Spares a read of the receipt, which is on the reader's cache line, for each packed item.
    is_known_free: bool,
}

impl ShmBufferWriter {
    /// Makes two buffers of at least `capacity` bytes each, for a reader in this rank's shm group.
    pub(crate) fn pair(sharing: Sharing, capacity: usize) -> io::Result<([Self; 2], Offer)> {
        let buffer =
            capacity.checked_add(DATA_OFFSET).and_then(|len| len.checked_next_multiple_of(2048));
        let len = buffer.and_then(|len| len.checked_mul(2)).ok_or(io::ErrorKind::OutOfMemory)?;
        let (segment, offer) = offer_to_reader(sharing, len)?;
        let buffers = ShmBuffer::both(&segment);
        Ok((buffers.map(|buffer| Self { buffer, is_known_free: true }), offer))
    }

    /// The longest message that fits.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.buffer.capacity
    }

    /// Whether the reader has attached, so that the offer is no longer needed.
    pub fn has_reader(&self) -> bool {
        has_reader(&self.buffer.segment)
    }

    /// Whether the reader has released the last message.
    #[inline]
    pub fn is_free(&self) -> bool {
        self.is_known_free || self.buffer.receipt().released.has_reached(self.buffer.count)
    }

    /// The buffer's bytes, aligned to 64, if it is free.
    #[inline]
    pub fn draft(&mut self) -> Option<&mut [u8]> {
        if !self.is_known_free {
            self.is_known_free = self.is_free();
        }
        // SAFETY: the reader is done with the bytes, and looks again only after `publish`, which
        // needs `&mut self`.
        self.is_known_free.then(|| unsafe { &mut *self.buffer.data(self.buffer.capacity) })
    }

    /// If the buffer is free, starts to fetch the memory for a message of about `len` bytes.
    #[inline]
    pub fn warm_up(&mut self, len: usize) {
        if let Some(bytes) = self.draft() {
            cache_hints::for_writing(&bytes[..len.min(bytes.len())]);
        }
    }

    /// Hands over the first `len` bytes, and a `label`. Panics unless the buffer is free.
    #[inline]
    pub fn publish(&mut self, len: usize, label: u64) {
        assert!(self.is_free() && len <= self.capacity());
        self.is_known_free = false;
        self.buffer.count += 1;
        let header = self.buffer.header();
        header.len.store(len as u64, Relaxed);
        header.label.store(label, Relaxed);
        header.published.raise(self.buffer.count);
    }
}

impl Drop for ShmBufferWriter {
    fn drop(&mut self) {
        self.buffer.header().abandoned.raise(1);
    }
}

/// The receiving end of one shm buffer.
pub(crate) struct ShmBufferReader(ShmBuffer);

impl ShmBufferReader {
    /// Attaches to the buffers of [`ShmBufferWriter::pair`]. This succeeds once at most.
    pub(crate) fn pair(sharing: Sharing, address: SegmentAddress) -> io::Result<[Self; 2]> {
        Ok(ShmBuffer::both(&attach_as_reader(sharing, address)?).map(Self))
    }

    /// Whether the writer is gone, and has left no message.
    pub fn is_abandoned(&self) -> bool {
        self.0.header().abandoned.has_reached(1) && self.peek().is_none()
    }

    /// The label and bytes of the message that is waiting, if one is.
    #[inline]
    pub fn peek(&self) -> Option<(u64, &[u8])> {
        let header = self.0.header();
        header.published.has_reached(self.0.count + 1).then(|| {
            // SAFETY: the writer touches the bytes again only after `release`, which needs
            // `&mut self`, and there is no other reader.
            let bytes = unsafe { &*self.0.data(header.len.load(Relaxed) as usize) };
            (header.label.load(Relaxed), bytes)
        })
    }

    /// Starts to fetch the message that is waiting, and what [`ShmBufferReader::release`] writes.
    #[inline]
    pub fn warm_up(&self) {
        if let Some((_, bytes)) = self.peek() {
            cache_hints::for_reading(bytes);
            cache_hints::for_writing(std::ptr::slice_from_raw_parts(
                self.0.base,
                size_of::<Receipt>(),
            ));
        }
    }

    /// Frees the buffer for the next message. Panics unless one is waiting.
    #[inline]
    pub fn release(&mut self) {
        assert!(self.0.header().published.has_reached(self.0.count + 1));
        self.0.count += 1;
        self.0.receipt().released.raise(self.0.count);
    }
}
