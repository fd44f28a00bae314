//! Packing.

use std::fmt::Write;

use bytemuck::Pod;
use hpc_comm::internal::bytes::{Copier, Sink, write_value};
use hpc_comm::internal::link::Draft;
use serde::Serialize;

use super::item::Item;
use super::{LENGTH, Size, first_element};
use crate::error::{Error, Result};

/// What is known of a message beside its bytes.
#[derive(Default)]
pub(crate) struct Remarks {
    /// One line for each item, if types are checked.
    pub tags: Option<String>,
    /// Tells this message from all others, once space has been reserved in it.
    pub identity: Option<u64>,
    /// Why an item was left out, until the user has been told.
    pub refusal: Option<Box<Error>>,
    /// Where the user's part starts, while a message holds those of several directions.
    pub start: usize,
}

/// The message for one rank, while it is packed. It is `Send`, and never calls MPI.
///
/// The receiver reads the items in the same order. An item whose packing fails or panics leaves the
/// buffer as it was. The elements of a slice must take up space, and be aligned to 64 bytes at most.
///
/// A slice, iterator or array for which there is no memory is left out. The next send then sends
/// nothing and returns [`Error::NoMemory`], once.
pub struct SendBuffer<'a> {
    pub(crate) rank: usize,
    pub(crate) draft: &'a mut Draft,
    pub(crate) remarks: &'a mut Remarks,
}

impl SendBuffer<'_> {
    /// The rank that it goes to.
    pub fn dest(&self) -> usize {
        self.rank
    }

    /// The bytes packed so far.
    pub fn len(&self) -> usize {
        self.draft.len - self.remarks.start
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
        let item = Item::slice::<T>();
        let Some((place, end)) = self.start_slice(self.draft.len, values.len()) else {
            return self.refuse(item, values.len());
        };
        if size_of_val(values) < Copier::SHORTEST {
            place.copy_from_slice(values);
        } else {
            self.draft.write_long(end, bytemuck::cast_slice(values));
        }
        self.commit(end, item)
    }

    /// Packs a slice of `len` elements, all of which `write` must overwrite.
    #[inline]
    pub(crate) fn put_with<T: Pod>(
        &mut self,
        len: usize,
        write: impl FnOnce(&mut [T]),
    ) -> &mut Self {
        let Some((_, end)) = self.start_slice::<T>(self.draft.len, len) else {
            return self.refuse(Item::slice::<T>(), len);
        };
        self.draft.write_with(end - len * size_of::<T>()..end, |bytes| {
            write(bytemuck::cast_slice_mut(bytes))
        });
        self.commit(end, Item::slice::<T>())
    }

    /// Packs the values of an iterator of any length, as one slice.
    pub fn put_iter<T: Pod>(&mut self, values: impl IntoIterator<Item = T>) -> &mut Self {
        match self.write_values(values.into_iter()) {
            Ok(end) => self.commit(end, Item::slice::<T>()),
            Err(len) => self.refuse(Item::slice::<T>(), len),
        }
    }

    /// Returns the end of the slice, or else the length for which there was no memory.
    fn write_values<T: Pod>(
        &mut self,
        mut values: impl Iterator<Item = T>,
    ) -> Result<usize, usize> {
        let start = self.draft.len;
        let (_, mut end) = self.start_slice::<T>(start, 0).ok_or(0_usize)?;
        let first = end;
        // Only a value that exists may make the buffer grow.
        while let Some(value) = values.next() {
            let least = values.size_hint().0.saturating_add(1 + (end - first) / size_of::<T>());
            let room = self.draft.room(end, Size::from(start).slice::<T>(least).bytes());
            let room = &mut room.ok_or(least)?[end..];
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
        Ok(end)
    }

    /// Packs any serde value, for [`Message::deserialize`](crate::Message::deserialize).
    ///
    /// The encoding describes itself, and serde's attributes mean what they mean in JSON. A value
    /// may be nested 4,096 levels deep.
    pub fn serialize<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<&mut Self> {
        let (start, item) = (self.draft.len, Item::serde::<T>());
        let first = first_element::<u8>(start);
        let mut tail = Tail { draft: self.draft, end: start };
        // The length comes first, and is filled in once it is known.
        tail.put(&[0; LENGTH]).ok_or_else(|| no_memory(item, 1))?;
        write_value(value, &mut tail).map_err(|cause| Error::Serialize {
            item: item.to_string(),
            cause: cause.to_string(),
        })?;
        let end = tail.end;
        self.write_length(start, end - first);
        Ok(self.commit(end, item))
    }

    /// Writes the head of a slice at `start`. Returns the place of its elements and its end, unless
    /// there is no memory for them.
    #[inline]
    pub(super) fn start_slice<T: Pod>(
        &mut self,
        start: usize,
        len: usize,
    ) -> Option<(&mut [T], usize)> {
        let (first, end) = (first_element::<T>(start), Size::from(start).slice::<T>(len).bytes());
        let bytes = self.draft.room(start, end)?;
        bytes[start..start + LENGTH].copy_from_slice(&(len as u64).to_ne_bytes());
        if first > start + LENGTH {
            bytes[start + LENGTH..first].fill(0);
        }
        Some((bytemuck::cast_slice_mut(&mut bytes[first..end]), end))
    }

    /// Leaves out an item of `len` elements, and keeps the error for the next send.
    #[cold]
    pub(super) fn refuse(&mut self, item: Item, len: usize) -> &mut Self {
        self.remarks.refusal.get_or_insert_with(|| Box::new(no_memory(item, len)));
        self
    }

    /// The error of an item that was left out, unless the user has been told.
    #[inline]
    pub(crate) fn take_refusal(&mut self) -> Result<()> {
        self.remarks.refusal.take().map_or(Ok(()), |refusal| Err(*refusal))
    }

    /// Ends the message with its tags and the length of its items. Returns whether it has tags.
    #[inline]
    pub(crate) fn close(self) -> bool {
        let Some(tags) = self.remarks.tags.take() else { return false };
        let items = self.draft.len as u64;
        self.draft.append(tags.as_bytes());
        self.draft.append(&items.to_ne_bytes());
        true
    }

    fn write_length(&mut self, start: usize, len: usize) {
        self.draft.bytes()[start..start + LENGTH].copy_from_slice(&(len as u64).to_ne_bytes());
    }

    /// Makes the bytes up to `end` part of the message.
    #[inline]
    pub(super) fn commit(&mut self, end: usize, item: Item) -> &mut Self {
        self.draft.len = end;
        if let Some(tags) = &mut self.remarks.tags {
            add_tag(tags, item);
        }
        self
    }
}

#[cold]
pub(super) fn no_memory(item: Item, len: usize) -> Error {
    Error::NoMemory { item: item.to_string(), len }
}

#[cold]
fn add_tag(tags: &mut String, item: Item) {
    writeln!(tags, "{item}").expect("a string takes any text");
}

/// Lets a serde value be written past the end of the message.
struct Tail<'a> {
    draft: &'a mut Draft,
    end: usize,
}

impl Sink for Tail<'_> {
    #[inline]
    fn put(&mut self, bytes: &[u8]) -> Option<()> {
        let (start, end) = (self.end, self.end + bytes.len());
        match self.draft.bytes().get_mut(start..end) {
            Some(place) => place.copy_from_slice(bytes),
            None => self.draft.room(start, end)?[start..end].copy_from_slice(bytes),
        }
        self.end = end;
        Some(())
    }
}

impl std::fmt::Debug for SendBuffer<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SendBuffer").field("rank", &self.rank).field("len", &self.len()).finish()
    }
}
