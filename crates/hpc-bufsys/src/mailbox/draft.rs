//! The memory into which a message is packed: a shm buffer while it fits, and otherwise the heap.

use hpc_comm::internal::bytes::{Buffer, Copier};
use hpc_comm::internal::channel::ShmBufferWriter;

use super::{Label, ShmBuffers};
use crate::error::Error;

/// Left free at the end of a heap buffer, for a label, an offer and the channel's own trailer.
const TRAILER_ROOM: usize = 64;
/// The last message's length is a good guess at the next one's, unless it was exceptional.
const LARGEST_GUESS: usize = 32 << 20;

/// A message being packed. It never calls MPI, so any thread may work on it.
#[derive(Default)]
pub(crate) struct Draft {
    /// The length of the items that are complete.
    pub len: usize,
    /// One line for each item, if types are checked.
    pub tags: Option<String>,
    /// Tells this message from all others, once space has been reserved in it.
    pub identity: Option<u64>,
    /// Why an item was left out, until the user has been told.
    pub refusal: Option<Box<Error>>,
    pub(super) shm_buffers: Option<ShmBuffers<ShmBufferWriter>>,
    is_in_shm_buffer: bool,
    heap: Buffer,
    last_len: usize,
    copier: Copier,
}

impl Draft {
    /// Starts an empty message.
    #[inline]
    pub(super) fn open(&mut self, has_tags: bool) {
        (self.len, self.identity, self.tags) = (0, None, has_tags.then(String::new));
        self.is_in_shm_buffer = self.shm_buffer().is_some();
        if !self.is_in_shm_buffer {
            // Buffers return to the pool of the rank's thread, so they must come from there too.
            self.spill(0, 0);
        }
    }

    /// The shm buffer whose turn it is, if it is free.
    #[inline]
    fn shm_buffer(&mut self) -> Option<&mut [u8]> {
        self.shm_buffers.as_mut()?.current_mut().draft()
    }

    /// All the room that there is, aligned to 64.
    #[inline]
    pub fn bytes(&mut self) -> &mut [u8] {
        match &mut self.shm_buffers {
            Some(shm_buffers) if self.is_in_shm_buffer => {
                shm_buffers.current_mut().draft().unwrap_or_default()
            }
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
        (self.heap, self.is_in_shm_buffer) = (larger, false);
    }

    /// Appends `bytes` as a complete item.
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
        let shm_buffers = self.shm_buffers.as_mut().filter(|_| self.is_in_shm_buffer);
        match shm_buffers.and_then(|shm_buffers| shm_buffers.current_mut().draft()) {
            Some(shm_buffer) => self.copier.copy(&mut shm_buffer[place], bytes),
            None => self.heap[place].copy_from_slice(bytes),
        }
    }

    /// Ends the message with its tags and the length of its items. Returns whether it has tags.
    #[inline]
    pub(super) fn close(&mut self) -> bool {
        let Some(tags) = self.tags.take() else { return false };
        let items = self.len as u64;
        self.append(tags.as_bytes());
        self.append(&items.to_ne_bytes());
        true
    }

    #[inline]
    pub(super) fn capacity(&self) -> Option<usize> {
        self.shm_buffers.as_ref().map(|shm_buffers| shm_buffers.current().capacity())
    }

    /// Hands the message over in a shm buffer that it fits. Returns `false` while that is not free.
    #[inline]
    pub(super) fn publish(&mut self, label: Label) -> bool {
        let Some(shm_buffers) = &mut self.shm_buffers else { return false };
        let writer = shm_buffers.current_mut();
        if !self.is_in_shm_buffer {
            let Some(shm_buffer) = writer.draft() else { return false };
            shm_buffer[..self.len].copy_from_slice(&std::mem::take(&mut self.heap)[..self.len]);
        }
        writer.publish(self.len, label.0);
        shm_buffers.advance();
        (self.last_len, self.is_in_shm_buffer) = (self.len, false);
        true
    }

    /// Readies the next shm buffer for a message like the last, while that one travels.
    #[inline]
    pub(super) fn warm_up(&mut self) {
        if let Some(shm_buffers) = &mut self.shm_buffers {
            shm_buffers.current_mut().warm_up(self.last_len);
        }
    }

    /// Takes out a message that is on the heap.
    pub(super) fn take(&mut self) -> Buffer {
        let mut message = std::mem::take(&mut self.heap);
        message.resize(self.len);
        self.last_len = self.len;
        message
    }

    /// Moves the message to the heap, and gives up the shm buffers.
    pub(super) fn detach(mut self) -> Self {
        if self.is_in_shm_buffer {
            self.spill(self.len, self.len);
        }
        Self { shm_buffers: None, ..self }
    }

    pub(super) fn discard(&mut self) {
        (self.heap, self.is_in_shm_buffer, self.refusal) = (Buffer::new(), false, None);
    }
}
