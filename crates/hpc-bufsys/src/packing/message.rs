//! Unpacking.

use std::fmt::Display;

use bytemuck::Pod;
use hpc_comm::internal::bytes::read_value;
use serde::Deserialize;

use super::item::Item;
use super::{LENGTH, first_element};
use crate::error::{Error, Result};

/// What one rank has sent, read in place and in the order in which it was packed. It is `Send`, and
/// never calls MPI.
///
/// Every read is checked against the message's end, and one that fails takes nothing.
#[derive(Clone)]
pub struct Message<'a> {
    source: usize,
    /// Aligned to 64.
    bytes: &'a [u8],
    position: usize,
    /// One line for each item that has not been read, if the sender checks types.
    tags: Option<&'a str>,
}

impl<'a> Message<'a> {
    #[inline]
    pub(crate) fn new(source: usize, bytes: &'a [u8], has_tags: bool) -> Self {
        let (bytes, tags) = if has_tags { split_tags(bytes) } else { (bytes, None) };
        Self { source, bytes, position: 0, tags }
    }

    /// The rank that sent it.
    #[inline]
    pub fn source(&self) -> usize {
        self.source
    }

    /// The bytes that have not been read.
    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len() - self.position
    }

    /// Whether nothing is left to read.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The same message, with only the last `len` of its bytes left to read.
    #[inline]
    pub(crate) fn last(self, len: usize) -> Self {
        Self { position: self.bytes.len() - len, ..self }
    }

    /// All of its bytes, read or not.
    #[inline]
    pub(crate) fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// Reads plain data.
    #[inline]
    pub fn get<T: Pod>(&mut self) -> Result<T> {
        let item = Item::value::<T>();
        let tags = self.tags_after(item)?;
        let value = self.value_at(self.position, item)?;
        self.advance(self.position + size_of::<T>(), tags);
        Ok(value)
    }

    /// Borrows a slice, with no copy.
    #[inline]
    pub fn get_slice<T: Pod>(&mut self) -> Result<&'a [T]> {
        self.read(Item::slice::<T>(), |message, start, item| message.slice_at(start, item))
    }

    /// Reads a serde value, which may borrow strings and bytes from the message.
    pub fn deserialize<T: Deserialize<'a>>(&mut self) -> Result<T> {
        self.read(Item::serde::<T>(), |message, start, item| {
            let (bytes, end) = message.slice_at(start, item)?;
            let value = read_value(bytes).map_err(|cause| message.malformed(item, cause))?;
            Ok((value, end))
        })
    }

    /// Takes the next item if `parse` succeeds. That gets the item's start, and returns its end.
    #[inline]
    pub(super) fn read<T>(
        &mut self,
        item: Item,
        parse: impl FnOnce(&Self, usize, Item) -> Result<(T, usize)>,
    ) -> Result<T> {
        let tags = self.tags_after(item)?;
        let (value, end) = parse(self, self.position, item)?;
        self.advance(end, tags);
        Ok(value)
    }

    #[inline]
    fn advance(&mut self, position: usize, tags: Option<&'a str>) {
        (self.position, self.tags) = (position, tags);
    }

    #[inline]
    fn tags_after(&self, item: Item) -> Result<Option<&'a str>> {
        self.tags.map(|tags| check_tag(self.source, tags, item)).transpose()
    }

    #[inline]
    fn value_at<T: Pod>(&self, start: usize, item: Item) -> Result<T> {
        match self.bytes.get(start..start + size_of::<T>()) {
            Some(bytes) => Ok(bytemuck::pod_read_unaligned(bytes)),
            None => Err(self.too_short(item, (start + size_of::<T>()) as u128)),
        }
    }

    #[inline]
    pub(super) fn slice_at<T: Pod>(&self, start: usize, item: Item) -> Result<(&'a [T], usize)> {
        let (len, first) = (self.value_at::<u64>(start, item)?, first_element::<T>(start));
        let end = first as u128 + u128::from(len) * size_of::<T>() as u128;
        if end > self.bytes.len() as u128 {
            return Err(self.too_short(item, end));
        }
        Ok((bytemuck::cast_slice(&self.bytes[first..end as usize]), end as usize))
    }

    #[inline]
    fn too_short(&self, item: Item, end: u128) -> Error {
        let needed = end - self.position as u128;
        Error::TooShort { sender: self.source, item: name(item), needed, left: self.len() }
    }

    pub(super) fn malformed(&self, item: Item, cause: impl Display) -> Error {
        Error::Malformed { sender: self.source, item: name(item), cause: cause.to_string() }
    }
}

#[cold]
fn name(item: Item) -> String {
    item.to_string()
}

#[cold]
fn split_tags(bytes: &[u8]) -> (&[u8], Option<&str>) {
    let (rest, len) = bytes.split_last_chunk::<LENGTH>().expect("tags end with a length");
    let (items, tags) = rest.split_at(u64::from_ne_bytes(*len) as usize);
    (items, Some(std::str::from_utf8(tags).expect("tags are text")))
}

/// Returns the tags after the first. With none left, the read fails for lack of bytes.
#[cold]
fn check_tag(sender: usize, tags: &str, item: Item) -> Result<&str> {
    match tags.split_once('\n') {
        Some((tag, rest)) if item.matches(tag) => Ok(rest),
        Some((tag, _)) => {
            Err(Error::WrongType { sender, packed: tag.into(), unpacked: name(item) })
        }
        None => Ok(tags),
    }
}

impl std::fmt::Debug for Message<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Message").field("source", &self.source).field("len", &self.len()).finish()
    }
}
