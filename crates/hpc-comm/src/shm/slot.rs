//! A pair of slots through which one rank hands bytes to another, which reads them in place.
//!
//! The ends are `Send` and never call MPI. So their owner must tell the `Comm` of each handover,
//! with `Channel::count_sent` and `Channel::count_received`.
#![allow(unsafe_code)]

use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::prefetch;
use super::protocol::{Beacon, Claim};
use super::segment::{Offer, Segment, SegmentAddress};
use crate::Comm;

/// Written by the reader, on a cache line of its own.
#[repr(C)]
struct Receipt {
    released: Beacon,
    claim: Claim,
    attached: Beacon,
}

#[repr(C)]
struct Header {
    published: Beacon,
    len: AtomicU64,
    label: AtomicU64,
    abandoned: Beacon,
}

const HEADER_OFFSET: usize = 128;
const DATA_OFFSET: usize = HEADER_OFFSET + 64;

struct Slot {
    /// The start of `DATA_OFFSET + capacity` bytes of the segment, aligned to a cache line.
    base: *mut u8,
    capacity: usize,
    /// How many messages this end has published or released.
    count: u64,
    _segment: Segment,
}

// SAFETY: `base` points into the segment, which is `Send` and `Sync`, and the protocol says which
// end may touch the bytes, whatever its thread.
unsafe impl Send for Slot {}
// SAFETY: as above. Shared references only read.
unsafe impl Sync for Slot {}

impl Slot {
    fn both(segment: &Segment) -> [Self; 2] {
        let len = segment.len() / 2;
        assert!(len >= DATA_OFFSET && len.is_multiple_of(64), "the segment holds no slots");
        [0, len].map(|start| Self {
            base: segment.bytes(start, len).cast(),
            capacity: len - DATA_OFFSET,
            count: 0,
            _segment: segment.clone(),
        })
    }

    #[inline]
    fn receipt(&self) -> &Receipt {
        // SAFETY: inside the slot and aligned. Both ends use these bytes as a receipt only.
        unsafe { &*self.base.cast() }
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: inside the slot and aligned. Both ends use these bytes as a header only.
        unsafe { &*self.base.add(HEADER_OFFSET).cast() }
    }

    #[inline]
    fn data(&self, len: usize) -> *mut [u8] {
        assert!(len <= self.capacity);
        std::ptr::slice_from_raw_parts_mut(self.base.wrapping_add(DATA_OFFSET), len)
    }
}

/// The sending end of one slot.
pub struct SlotWriter {
    slot: Slot,
    /// Saves the look at the receipt for each item that is packed.
    is_known_free: bool,
}

impl SlotWriter {
    /// Makes two slots of at least `capacity` bytes each, for a reader in this rank's cell.
    pub fn pair(comm: &Comm, capacity: usize) -> io::Result<([Self; 2], Offer)> {
        let slot =
            capacity.checked_add(DATA_OFFSET).and_then(|len| len.checked_next_multiple_of(2048));
        let len = slot.and_then(|len| len.checked_mul(2)).ok_or(io::ErrorKind::OutOfMemory)?;
        let is_taken = |segment: &Segment| Slot::both(segment)[0].receipt().attached.has_reached(1);
        let sharing = comm.runtime().host.sharing();
        let (segment, offer) = Segment::create_for_later(sharing, len, is_taken)?;
        let slots = Slot::both(&segment);
        slots[0].receipt().claim.offer();
        Ok((slots.map(|slot| Self { slot, is_known_free: true }), offer))
    }

    /// The longest message that fits.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.slot.capacity
    }

    /// Whether the reader has attached, so that the offer is no longer needed.
    pub fn has_reader(&self) -> bool {
        self.slot.receipt().attached.has_reached(1)
    }

    /// Whether the reader has released the last message.
    #[inline]
    pub fn is_free(&self) -> bool {
        self.is_known_free || self.slot.receipt().released.has_reached(self.slot.count)
    }

    /// The slot's bytes, aligned to 64, if it is free.
    #[inline]
    pub fn draft(&mut self) -> Option<&mut [u8]> {
        if !self.is_known_free {
            self.is_known_free = self.is_free();
        }
        // SAFETY: the reader is done with the bytes, and looks again only after `publish`, which
        // needs `&mut self`.
        self.is_known_free.then(|| unsafe { &mut *self.slot.data(self.slot.capacity) })
    }

    /// If the slot is free, starts to fetch the memory for a message of about `len` bytes.
    #[inline]
    pub fn warm_up(&mut self, len: usize) {
        if let Some(bytes) = self.draft() {
            prefetch::for_writing(&bytes[..len.min(bytes.len())]);
        }
    }

    /// Hands over the first `len` bytes, and a `label`. Panics unless the slot is free.
    #[inline]
    pub fn publish(&mut self, len: usize, label: u64) {
        assert!(self.is_free() && len <= self.capacity());
        self.is_known_free = false;
        self.slot.count += 1;
        let header = self.slot.header();
        header.len.store(len as u64, Relaxed);
        header.label.store(label, Relaxed);
        header.published.raise(self.slot.count);
    }
}

impl Drop for SlotWriter {
    fn drop(&mut self) {
        self.slot.header().abandoned.raise(1);
    }
}

/// The receiving end of one slot.
pub struct SlotReader(Slot);

impl SlotReader {
    /// Attaches to the slots of [`SlotWriter::pair`]. This succeeds once at most.
    pub fn pair(comm: &Comm, address: SegmentAddress) -> io::Result<[Self; 2]> {
        let slots = Slot::both(&Segment::attach(comm.runtime().host.sharing(), address, 0..0)?);
        if !slots[0].receipt().claim.take() {
            return Err(io::Error::new(
                io::ErrorKind::AddrInUse,
                "the slots have a reader already",
            ));
        }
        slots.iter().for_each(|slot| slot.receipt().attached.raise(1));
        Ok(slots.map(Self))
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

    /// Starts to fetch the message that is waiting, and what [`SlotReader::release`] writes.
    #[inline]
    pub fn warm_up(&self) {
        if let Some((_, bytes)) = self.peek() {
            prefetch::for_reading(bytes);
            prefetch::for_writing(std::ptr::slice_from_raw_parts(
                self.0.base,
                size_of::<Receipt>(),
            ));
        }
    }

    /// Frees the slot for the next message. Panics unless one is waiting.
    #[inline]
    pub fn release(&mut self) {
        assert!(self.0.header().published.has_reached(self.0.count + 1));
        self.0.count += 1;
        self.0.receipt().released.raise(self.0.count);
    }
}
