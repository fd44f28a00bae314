//! A queue of records in shared memory, from one writer to one reader, which reads them in place.
//!
//! A record has a *head*, which shares one cache line with the flag that announces it, and a *body* of
//! any length up to a limit. Heads and bodies each go round an area of their own. The writer looks at
//! what the reader has released only when it runs out of room.
#![allow(unsafe_code)]

use std::io;

use super::address::SegmentAddress;
use super::atomics::SeqFlag;
use super::cache_hints;
use super::handshake::{Pairing, attach_as_reader, has_reader, offer_to_reader};
use super::segment::{Offer, Segment, Sharing};

const LINE: usize = 64;
pub(crate) const HEAD_LEN: usize = LINE - size_of::<SeqFlag>();
/// The heads start here, after the two lines that the reader writes.
const HEADS: usize = 256;
/// Where the word of [`RingReader::signal`] lies. The writer polls it, so it has a line of its own.
const SIGNAL: usize = 128;
/// The writer fetches the head that is this far ahead, which the reader does not poll yet.
const LINES_AHEAD: u64 = 4;

#[repr(C)]
struct Receipt {
    _pairing: Pairing,
    records: SeqFlag,
    bytes: SeqFlag,
}

/// How much a ring holds. Both numbers are powers of two.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct RingSize {
    records: u64,
    bytes: u64,
}

impl RingSize {
    pub const SMALL: Self = Self { records: 64, bytes: 16 << 10 };
    pub const LARGE: Self = Self { records: 1024, bytes: 256 << 10 };

    /// A body must not wrap around, so only half of the area is sure to be in one piece.
    #[inline]
    pub fn longest_body(self) -> usize {
        self.bytes as usize / 2
    }

    fn segment_len(self) -> usize {
        HEADS + self.records as usize * LINE + self.bytes as usize
    }
}

/// How many records, and how many bytes of the bodies' area, have passed.
#[derive(Clone, Copy, Default)]
struct Position {
    records: u64,
    bytes: u64,
}

struct Ring {
    segment: Segment,
    size: RingSize,
    /// Of the next record that this end writes or reads.
    next: Position,
}

impl Ring {
    #[inline]
    fn receipt(&self) -> &Receipt {
        // SAFETY: both ends use these bytes as a receipt only.
        unsafe { self.segment.atomics(0) }
    }

    #[inline]
    fn signal(&self) -> &SeqFlag {
        // SAFETY: both ends use these bytes as a flag only.
        unsafe { self.segment.atomics(SIGNAL) }
    }

    /// The next record's flag and head. The flag holds [`Ring::stamp`] and the length of the body.
    #[inline]
    fn line(&self) -> (&SeqFlag, *mut [u8; HEAD_LEN]) {
        let start = HEADS + (self.next.records & (self.size.records - 1)) as usize * LINE;
        let head = self.segment.bytes(start + size_of::<SeqFlag>(), HEAD_LEN).cast();
        // SAFETY: both ends use the first word of each line as a flag only.
        (unsafe { self.segment.atomics(start) }, head)
    }

    /// Tells the next record from the one that had its line a lap ago.
    #[inline]
    fn stamp(&self) -> u32 {
        (self.next.records + 1) as u32
    }

    /// Where the next record's body of `len` bytes lies, and the position after that record.
    #[inline]
    fn body(&self, len: usize) -> (*mut [u8], Position) {
        let (area, lines) = (self.size.bytes, len.next_multiple_of(LINE) as u64);
        let offset = self.next.bytes & (area - 1);
        let (offset, skipped) =
            if offset + lines > area { (0, area - offset) } else { (offset, 0) };
        let start = HEADS + self.size.records as usize * LINE + offset as usize;
        let bytes = self.next.bytes + skipped + lines;
        (self.segment.bytes(start, len), Position { records: self.next.records + 1, bytes })
    }
}

pub(crate) struct RingWriter {
    ring: Ring,
    /// What the reader had released when the writer last looked.
    released: Position,
}

impl RingWriter {
    /// Makes a ring for a reader in this rank's shm group.
    pub fn new(sharing: Sharing, size: RingSize) -> io::Result<(Self, Offer)> {
        let (segment, offer) = offer_to_reader(sharing, size.segment_len())?;
        let ring = Ring { segment, size, next: Position::default() };
        Ok((Self { ring, released: Position::default() }, offer))
    }

    #[inline]
    pub fn size(&self) -> RingSize {
        self.ring.size
    }

    pub fn has_reader(&self) -> bool {
        has_reader(&self.ring.segment)
    }

    /// Whether a record with a body of `len` bytes can be written now.
    #[inline]
    pub fn has_room(&mut self, len: usize) -> bool {
        let size = self.ring.size;
        if len > size.longest_body() {
            return false;
        }
        let (_, end) = self.ring.body(len);
        let fits = |released: Position| {
            end.records - released.records <= size.records
                && end.bytes - released.bytes <= size.bytes
        };
        fits(self.released) || {
            let Receipt { records, bytes, .. } = self.ring.receipt();
            self.released = Position { records: records.get(), bytes: bytes.get() };
            fits(self.released)
        }
    }

    /// Has `fill` write a record's head and its body of `len` bytes, if there is room.
    #[inline]
    pub fn try_write(
        &mut self,
        len: usize,
        fill: impl FnOnce(&mut [u8; HEAD_LEN], &mut [u8]),
    ) -> bool {
        if !self.has_room(len) {
            return false;
        }
        let ((flag, head), (body, end)) = (self.ring.line(), self.ring.body(len));
        // SAFETY: the reader has released both, and looks at them again only after the flag.
        unsafe { fill(&mut *head, &mut *body) };
        flag.raise(u64::from(self.ring.stamp()) << 32 | len as u64);
        self.ring.next = end;
        let ahead = (end.records + LINES_AHEAD) & (self.ring.size.records - 1);
        cache_hints::for_writing(self.ring.segment.bytes(HEADS + ahead as usize * LINE, LINE));
        true
    }

    /// The last value of [`RingReader::signal`], or zero.
    #[inline]
    pub fn signal(&self) -> u64 {
        self.ring.signal().get()
    }
}

pub(crate) struct RingReader(Ring);

impl RingReader {
    /// Attaches to the ring of [`RingWriter::new`]. This succeeds once at most.
    pub fn attach(sharing: Sharing, address: SegmentAddress) -> io::Result<Self> {
        let segment = attach_as_reader(sharing, address)?;
        let is_large = segment.len() == RingSize::LARGE.segment_len();
        let size = if is_large { RingSize::LARGE } else { RingSize::SMALL };
        Ok(Self(Ring { segment, size, next: Position::default() }))
    }

    /// The length of the next record's body, if that record is there.
    #[inline]
    fn waiting(&self) -> Option<usize> {
        let flag = self.0.line().0.get();
        ((flag >> 32) as u32 == self.0.stamp()).then_some(flag as u32 as usize)
    }

    /// The head and the body of the next record, if it is there.
    #[inline]
    pub fn peek(&self) -> Option<(&[u8; HEAD_LEN], &[u8])> {
        let (body, _) = self.0.body(self.waiting()?);
        cache_hints::for_reading(body);
        // SAFETY: the writer touches the record again only after `release`, which needs `&mut self`,
        // and there is no other reader.
        Some(unsafe { (&*self.0.line().1, &*body) })
    }

    /// Gives the next record's memory back to the writer. Panics unless that record is there.
    #[inline]
    pub fn release(&mut self) {
        (_, self.0.next) = self.0.body(self.waiting().expect("a record is waiting"));
        self.0.receipt().bytes.raise(self.0.next.bytes);
        self.0.receipt().records.raise(self.0.next.records);
    }

    /// Tells the writer one number, which replaces the last.
    pub fn signal(&self, number: u64) {
        self.0.signal().raise(number);
    }
}
