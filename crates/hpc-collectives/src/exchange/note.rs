//! A note tells a rank how much it gets from another, and carries the bytes if they are few.

use bytemuck::{Pod, Zeroable};
use hpc_comm::internal::bytes::Buffer;
use smallvec::SmallVec;

/// `(rank, bytes)` for each part that is not empty, ascending.
pub(crate) type Letters<'a> = SmallVec<[(usize, &'a [u8]); 8]>;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Note<'a> {
    pub source: usize,
    pub dest: usize,
    pub len: usize,
    /// `None` if they travel on their own.
    pub bytes: Option<&'a [u8]>,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Head {
    source: u32,
    dest: u32,
    /// Twice the length, plus one if the bytes follow.
    size: u64,
}

pub(super) const HEAD_LEN: usize = size_of::<Head>();

impl<'a> Note<'a> {
    #[inline]
    pub fn new(source: usize, dest: usize, bytes: &'a [u8], carries: bool) -> Self {
        Self { source, dest, len: bytes.len(), bytes: carries.then_some(bytes) }
    }

    #[inline]
    pub fn write(self, into: &mut Buffer) {
        let size = 2 * self.len as u64 + u64::from(self.bytes.is_some());
        let bytes = self.bytes.unwrap_or_default();
        let start = into.len();
        into.resize(start + HEAD_LEN + bytes.len());
        let (head, rest) = into[start..].split_at_mut(HEAD_LEN);
        let (source, dest) = (self.source as u32, self.dest as u32);
        head.copy_from_slice(bytemuck::bytes_of(&Head { source, dest, size }));
        rest.copy_from_slice(bytes);
    }
}

/// The notes that were written end to end.
#[inline]
pub(crate) fn read(mut written: &[u8]) -> impl Iterator<Item = Note<'_>> {
    std::iter::from_fn(move || {
        let head: Head = bytemuck::pod_read_unaligned(written.split_off(..HEAD_LEN)?);
        let len = (head.size / 2) as usize;
        let bytes = if head.size % 2 == 1 { written.split_off(..len) } else { None };
        Some(Note { source: head.source as usize, dest: head.dest as usize, len, bytes })
    })
}

/// Lays the parts end to end in `into`, and tells `missing` the source and place of those to come.
#[inline]
pub(crate) fn unpack<'a>(
    notes: &[Note<'_>],
    mut into: &'a mut [u8],
    mut missing: impl FnMut(usize, &'a mut [u8]),
) {
    for note in notes {
        let place = into.split_off_mut(..note.len).expect("the parts make up the total");
        match note.bytes {
            Some(bytes) => place.copy_from_slice(bytes),
            None => missing(note.source, place),
        }
    }
}
