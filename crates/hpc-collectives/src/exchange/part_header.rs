//! A part header tells a rank how much it gets from another. A short part follows it inline.

use bytemuck::{Pod, Zeroable};
use hpc_comm::internal::bytes::Buffer;
use smallvec::SmallVec;

/// `(rank, bytes)` for each part that is not empty, ascending.
pub(crate) type PartList<'a> = SmallVec<[(usize, &'a [u8]); 4]>;

#[derive(Debug, Clone, Copy)]
pub(crate) struct PartHeader<'a> {
    pub source: usize,
    pub dest: usize,
    pub len: usize,
    /// The part itself if it is inline, or `None` if it travels on its own.
    pub bytes: Option<&'a [u8]>,
}

/// A part header as it travels.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Encoded {
    source: u32,
    dest: u32,
    /// Twice the length, plus one if the bytes follow.
    size: u64,
}

pub(super) const ENCODED_LEN: usize = size_of::<Encoded>();

impl<'a> PartHeader<'a> {
    #[inline]
    pub fn new(source: usize, dest: usize, bytes: &'a [u8], is_inline: bool) -> Self {
        Self { source, dest, len: bytes.len(), bytes: is_inline.then_some(bytes) }
    }

    #[inline]
    pub fn write(self, into: &mut Buffer) {
        let size = 2 * self.len as u64 + u64::from(self.bytes.is_some());
        let bytes = self.bytes.unwrap_or_default();
        let start = into.len();
        into.resize(start + ENCODED_LEN + bytes.len());
        let (head, rest) = into[start..].split_at_mut(ENCODED_LEN);
        let (source, dest) = (self.source as u32, self.dest as u32);
        head.copy_from_slice(bytemuck::bytes_of(&Encoded { source, dest, size }));
        rest.copy_from_slice(bytes);
    }
}

/// Parses the part headers that were written end to end.
#[inline]
pub(crate) fn read(mut written: &[u8]) -> impl Iterator<Item = PartHeader<'_>> {
    std::iter::from_fn(move || {
        let head: Encoded = bytemuck::pod_read_unaligned(written.split_off(..ENCODED_LEN)?);
        let len = (head.size / 2) as usize;
        let bytes = if head.size % 2 == 1 { written.split_off(..len) } else { None };
        Some(PartHeader { source: head.source as usize, dest: head.dest as usize, len, bytes })
    })
}

/// The places of the parts, if they are to lie end to end in `into`.
#[inline]
pub(crate) fn end_to_end<'a>(
    headers: &[PartHeader<'_>],
    mut into: &'a mut [u8],
) -> impl Iterator<Item = &'a mut [u8]> {
    headers
        .iter()
        .map(move |header| into.split_off_mut(..header.len).expect("they make up the total"))
}

/// Copies the inline parts to their `places`. Calls `missing` with the source and place of each of
/// the others.
#[inline]
pub(crate) fn unpack<'a>(
    headers: &[PartHeader<'_>],
    places: impl Iterator<Item = &'a mut [u8]>,
    mut missing: impl FnMut(usize, &'a mut [u8]),
) {
    for (header, place) in headers.iter().zip(places) {
        match header.bytes {
            Some(bytes) => place.copy_from_slice(bytes),
            None => missing(header.source, place),
        }
    }
}
