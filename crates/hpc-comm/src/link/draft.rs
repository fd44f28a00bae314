//! The memory into which a message is packed: a shm buffer while it fits, and otherwise the heap.

use std::ops::Range;

use super::wire::{Alternating, Label};
use crate::base::buffer::Buffer;
use crate::kernels::copy::Copier;
use crate::shm::buffer::ShmBufferWriter;

/// Left free at the end of a heap buffer, for a label, an offer and the channel's own trailer.
const TRAILER_ROOM: usize = 64;
/// The last message's length is a good guess at the next one's, unless it was exceptional.
const LARGEST_GUESS: usize = 32 << 20;

/// A message being packed. It never calls MPI, so any thread may work on it.
#[derive(Default)]
pub struct Draft {
    /// How many of the bytes belong to the message.
    pub len: usize,
    pub(super) shm: Option<Alternating<ShmBufferWriter>>,
    is_in_shm: bool,
    heap: Buffer,
    last_len: usize,
    copier: Copier,
}

impl Draft {
    /// Starts an empty message.
    #[inline]
    pub(super) fn open(&mut self) {
        self.len = 0;
        self.is_in_shm = self.shm.as_mut().is_some_and(|shm| shm.draft().is_some());
        if !self.is_in_shm {
            // Buffers return to the pool of the rank's thread, so they must come from there too.
            self.spill(0, 0);
        }
    }

    /// All the room that there is, aligned to 64.
    #[inline]
    pub fn bytes(&mut self) -> &mut [u8] {
        match &mut self.shm {
            Some(shm) if self.is_in_shm => shm.draft().unwrap_or_default(),
            _ => &mut self.heap,
        }
    }

    /// All the room, which reaches at least to `end`. Only the first `keep` bytes are sure to stay.
    /// `None` if there is no memory for it.
    #[inline]
    pub fn room(&mut self, keep: usize, end: usize) -> Option<&mut [u8]> {
        if end > self.bytes().len() {
            self.try_spill(keep, end)?;
        }
        Some(self.bytes())
    }

    #[inline(never)]
    fn try_spill(&mut self, keep: usize, end: usize) -> Option<()> {
        Buffer::try_with_len(self.next_len(keep, end)).map(|larger| self.move_to(larger, keep))
    }

    /// Makes room on the heap as a `Vec` does, where the size cannot be absurd.
    #[inline(never)]
    fn spill(&mut self, keep: usize, end: usize) {
        self.move_to(Buffer::with_len(self.next_len(keep, end)), keep);
    }

    fn next_len(&self, keep: usize, end: usize) -> usize {
        end.max(2 * keep).max(self.last_len.min(LARGEST_GUESS))
    }

    fn move_to(&mut self, mut larger: Buffer, keep: usize) {
        larger.resize(larger.len().max(larger.capacity().saturating_sub(TRAILER_ROOM)));
        larger[..keep].copy_from_slice(&self.bytes()[..keep]);
        (self.heap, self.is_in_shm) = (larger, false);
    }

    /// Appends `bytes` to the message.
    #[inline]
    pub fn append(&mut self, bytes: &[u8]) {
        let (start, end) = (self.len, self.len + bytes.len());
        match self.bytes().get_mut(start..end) {
            Some(place) => place.copy_from_slice(bytes),
            None => {
                self.spill(start, end);
                self.heap[start..end].copy_from_slice(bytes);
            }
        }
        self.len = end;
    }

    /// Writes `bytes`, which are many, into the room before `end`.
    pub fn write_long(&mut self, end: usize, bytes: &[u8]) {
        let place = end - bytes.len()..end;
        match self.shm.as_mut().filter(|_| self.is_in_shm).and_then(|shm| shm.draft()) {
            Some(room) => self.copier.copy(&mut room[place], bytes),
            None => self.heap[place].copy_from_slice(bytes),
        }
    }

    /// Has `write` overwrite this `place` of the room, or a copy of it that is aligned to 64.
    #[inline]
    pub fn write_with(&mut self, place: Range<usize>, write: impl FnOnce(&mut [u8])) {
        match self.shm.as_mut().filter(|_| self.is_in_shm).and_then(|shm| shm.draft()) {
            Some(room) => self.copier.fill(&mut room[place], write),
            None => write(&mut self.heap[place]),
        }
    }

    /// Makes the message `len` bytes long, all of which `write` must overwrite.
    #[inline]
    pub fn fill(&mut self, len: usize, write: impl FnOnce(&mut [u8])) {
        if len > self.bytes().len() {
            self.spill(0, len);
        }
        self.write_with(0..len, write);
        self.len = len;
    }

    /// Whether the link has shm buffers that are large enough for the message.
    #[inline]
    pub(super) fn fits_shm(&self) -> bool {
        self.shm.as_ref().is_some_and(|shm| self.len <= shm.capacity())
    }

    /// Hands the message over in a shm buffer that it fits. Returns `None` while that is not free.
    #[inline]
    pub(super) fn publish(&mut self, label: Label) -> Option<()> {
        let shm = self.shm.as_mut()?;
        if !self.is_in_shm {
            let room = shm.draft()?;
            room[..self.len].copy_from_slice(&std::mem::take(&mut self.heap)[..self.len]);
        }
        shm.publish(self.len, label.0);
        shm.advance();
        (self.last_len, self.is_in_shm) = (self.len, false);
        Some(())
    }

    /// Readies the next shm buffer for a message like the last, while that one travels.
    #[inline]
    pub fn warm_up(&mut self) {
        if let Some(shm) = &mut self.shm {
            shm.warm_up(self.last_len);
        }
    }

    /// Takes out a message that is on the heap.
    pub(super) fn take(&mut self) -> Buffer {
        let mut message = std::mem::take(&mut self.heap);
        message.resize(self.len);
        self.last_len = self.len;
        message
    }

    /// Takes out the message for another link to the same rank. The shm buffers are given up.
    pub fn detach(&mut self) -> Self {
        if self.is_in_shm {
            self.spill(self.len, self.len);
        }
        Self { shm: None, ..std::mem::take(self) }
    }

    /// Drops the message. The link must be opened again before the next is packed.
    pub fn discard(&mut self) {
        (self.heap, self.is_in_shm) = (Buffer::new(), false);
    }
}
