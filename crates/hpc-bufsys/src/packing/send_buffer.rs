//! Packing.

use std::fmt::Write;

use bytemuck::Pod;
use hpc_comm::internal::Copier;
use serde::Serialize;

use super::item::Item;
use super::{LENGTH, Size, first_element};
use crate::error::{Error, Result};
use crate::mailbox::Draft;

/// The message for one rank, while it is packed. It is `Send`, and never calls MPI.
///
/// The receiver reads the items in the same order. An item whose packing fails or panics leaves the
/// buffer as it was. The elements of a slice must take up space, and be aligned to 64 bytes at most.
/// It grows as a `Vec` does, and so panics or aborts if there is no memory for an item.
pub struct SendBuffer<'a> {
    rank: usize,
    pub(super) draft: &'a mut Draft,
}

impl<'a> SendBuffer<'a> {
    #[inline]
    pub(crate) fn new(rank: usize, draft: &'a mut Draft) -> Self {
        Self { rank, draft }
    }

    /// The rank that it goes to.
    pub fn dest(&self) -> usize {
        self.rank
    }

    /// The bytes packed so far.
    pub fn len(&self) -> usize {
        self.draft.len
    }

    /// Whether no bytes have been packed.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Packs plain data, for [`Message::get`](crate::Message::get).
    #[inline]
    pub fn put<T: Pod>(&mut self, value: &T) -> &mut Self {
        self.draft.append(bytemuck::bytes_of(value));
        self.commit(self.draft.len, Item::value::<T>())
    }

    /// Packs a slice and its length, for [`Message::get_slice`](crate::Message::get_slice).
    #[inline]
    pub fn put_slice<T: Pod>(&mut self, values: &[T]) -> &mut Self {
        let (place, end) = self.start_slice(self.draft.len, values.len());
        if size_of_val(values) < Copier::SHORTEST {
            place.copy_from_slice(values);
        } else {
            self.draft.write_long(end, bytemuck::cast_slice(values));
        }
        self.commit(end, Item::slice::<T>())
    }

    /// Packs the values of an iterator of any length, as one slice.
    pub fn put_iter<T: Pod>(&mut self, values: impl IntoIterator<Item = T>) -> &mut Self {
        let (mut values, start) = (values.into_iter(), self.draft.len);
        let (_, mut end) = self.start_slice::<T>(start, 0);
        let first = end;
        // Only a value that exists may make the buffer grow.
        while let Some(value) = values.next() {
            let least = values.size_hint().0.saturating_add(1).saturating_mul(size_of::<T>());
            let room = &mut self.draft.room(end, end.saturating_add(least))[end..];
            let whole = room.len() - room.len() % size_of::<T>();
            let places: &mut [T] = bytemuck::cast_slice_mut(&mut room[..whole]);
            places[0] = value;
            let rest = places[1..].iter_mut().zip(&mut values);
            let count = 1 + rest.map(|(place, value)| *place = value).count();
            end += count * size_of::<T>();
            if count < places.len() {
                break;
            }
        }
        self.write_length(start, (end - first) / size_of::<T>());
        self.commit(end, Item::slice::<T>())
    }

    /// Packs any serde value, for [`Message::deserialize`](crate::Message::deserialize).
    ///
    /// The encoding does not describe itself, so serde's `flatten` and untagged enums do not work.
    pub fn serialize<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<&mut Self> {
        let (start, item) = (self.draft.len, Item::serde::<T>());
        let (_, first) = self.start_slice::<u8>(start, 0);
        let end = postcard::serialize_with_flavor(value, Tail { draft: self.draft, end: first })
            .map_err(|cause| Error::Serialize {
                item: item.to_string(),
                cause: cause.to_string(),
            })?;
        self.write_length(start, end - first);
        Ok(self.commit(end, item))
    }

    /// Writes the head of a slice at `start`. Returns the place of its elements, and its end.
    #[inline]
    pub(super) fn start_slice<T: Pod>(&mut self, start: usize, len: usize) -> (&mut [T], usize) {
        let (first, end) = (first_element::<T>(start), Size::from(start).slice::<T>(len).bytes());
        let bytes = self.draft.room(start, end);
        bytes[start..start + LENGTH].copy_from_slice(&(len as u64).to_ne_bytes());
        if first > start + LENGTH {
            bytes[start + LENGTH..first].fill(0);
        }
        (bytemuck::cast_slice_mut(&mut bytes[first..end]), end)
    }

    fn write_length(&mut self, start: usize, len: usize) {
        self.draft.bytes()[start..start + LENGTH].copy_from_slice(&(len as u64).to_ne_bytes());
    }

    /// Makes the bytes up to `end` part of the message.
    #[inline]
    pub(super) fn commit(&mut self, end: usize, item: Item) -> &mut Self {
        self.draft.len = end;
        if let Some(tags) = &mut self.draft.tags {
            add_tag(tags, item);
        }
        self
    }
}

#[cold]
fn add_tag(tags: &mut String, item: Item) {
    writeln!(tags, "{item}").expect("a string takes any text");
}

/// Lets postcard write past the end of the message.
struct Tail<'a> {
    draft: &'a mut Draft,
    end: usize,
}

impl postcard::ser_flavors::Flavor for Tail<'_> {
    type Output = usize;

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        let (start, end) = (self.end, self.end + bytes.len());
        self.draft.room(start, end)[start..end].copy_from_slice(bytes);
        self.end = end;
        Ok(())
    }

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.try_extend(&[byte])
    }

    fn finalize(self) -> postcard::Result<usize> {
        Ok(self.end)
    }
}

impl std::fmt::Debug for SendBuffer<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SendBuffer").field("rank", &self.rank).field("len", &self.len()).finish()
    }
}
