//! Sends and receives of any size, which own their memory while the transport uses it.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::mem::ManuallyDrop;

use bytemuck::Pod;
use smallvec::SmallVec;

use crate::base::buffer::Buffer;
use crate::transport::messages::{Handle, Transport};
use crate::transport::tags::{self, Tag};

/// Beside a progress thread, a message longer than so many pieces of this size is *paced*: its receiver
/// asks for a few more pieces in each poll.
///
/// MPI sends a long message only once its receiver has asked for it. On TCP that request queues behind
/// the receiver's own data, so with whole messages the two directions of an exchange would take turns.
/// They would too if a request waited for earlier pieces to arrive.
const PACED_PIECES: usize = 4;
const PACED_PIECE_LEN: usize = 256 << 10;

/// A transport, and the size at which messages are cut for it.
pub(crate) struct Carrier {
    pub transport: Box<dyn Transport>,
    /// The same on all ranks.
    pub message_limit: usize,
    /// Whether the endpoint has a progress thread. The same on all ranks.
    pub has_thread: Cell<bool>,
}

impl Carrier {
    pub fn new(transport: Box<dyn Transport>, message_limit: usize) -> Self {
        Self { transport, message_limit, has_thread: Cell::new(false) }
    }

    #[inline]
    pub fn is_paced(&self, tag: Tag, len: usize) -> bool {
        self.has_thread.get()
            && len > PACED_PIECES * PACED_PIECE_LEN.min(self.message_limit)
            && (tag == tags::PIECES || tags::RENDEZVOUS.contains(&tag))
    }

    /// Where both sides cut a message of `len` bytes.
    #[inline]
    fn piece_len(&self, tag: Tag, len: usize) -> usize {
        self.message_limit.min(if self.is_paced(tag, len) { PACED_PIECE_LEN } else { usize::MAX })
    }
}

/// Bytes on the heap.
///
/// # Safety
/// The bytes must stay where they are when the value moves.
pub(crate) unsafe trait Heap {
    fn bytes(&mut self) -> &mut [u8];
}

// SAFETY: the bytes are in a `Vec`.
unsafe impl Heap for Buffer {
    fn bytes(&mut self) -> &mut [u8] {
        self
    }
}

// SAFETY: the elements are on the heap.
unsafe impl<T: Pod> Heap for Vec<T> {
    fn bytes(&mut self) -> &mut [u8] {
        if size_of::<T>() == 0 { &mut [] } else { bytemuck::cast_slice_mut(self) }
    }
}

/// The handles of one message's pieces, each within the size limit. No bytes make one empty piece.
#[derive(Default)]
pub(crate) struct Pieces {
    handles: SmallVec<[Handle; 2]>,
    finished: usize,
    bytes: usize,
}

impl Pieces {
    /// # Safety
    /// As for [`Transport::send`], until `test` succeeds.
    pub unsafe fn send(
        carrier: &Carrier,
        dest: usize,
        tag: Tag,
        data: &[u8],
        synchronous: bool,
    ) -> Self {
        let pieces =
            data.chunks(carrier.piece_len(tag, data.len())).chain(data.is_empty().then_some(data));
        // SAFETY: each piece lies in `data`, for which the caller vouches.
        let send = |piece: &[u8]| unsafe { carrier.transport.send(dest, tag, piece, synchronous) };
        Self { handles: pieces.map(send).collect(), ..Self::default() }
    }

    /// # Safety
    /// As for [`Transport::receive`], until `test` succeeds.
    pub unsafe fn receive(carrier: &Carrier, source: usize, tag: Tag, into: &mut [u8]) -> Self {
        // SAFETY: each piece lies in `into`, for which the caller vouches. All ranks have the same
        // limit, so the sender cuts the message at the same places.
        let receive = |piece: &mut [u8]| unsafe { carrier.transport.receive(source, tag, piece) };
        let handles = if into.is_empty() {
            smallvec::smallvec![receive(into)]
        } else {
            into.chunks_mut(carrier.piece_len(tag, into.len())).map(receive).collect()
        };
        Self { handles, ..Self::default() }
    }

    /// The length received, once every piece is done.
    pub fn test(&mut self, transport: &dyn Transport) -> Option<usize> {
        while let Some(&handle) = self.handles.get(self.finished) {
            self.bytes += transport.test(handle)?;
            self.finished += 1;
        }
        Some(self.bytes)
    }

    fn is_done(&self) -> bool {
        self.finished == self.handles.len()
    }
}

/// The end of a paced message, whose receives have yet to be posted.
struct Unasked {
    source: usize,
    tag: Tag,
    rest: *mut [u8],
    piece_len: usize,
}

/// A message in flight. If dropped before it is done, it leaks its memory, which MPI may still use.
pub(crate) struct Transfer<H: Heap> {
    memory: ManuallyDrop<Option<H>>,
    pieces: Pieces,
    unasked: Option<Box<Unasked>>,
}

impl<H: Heap> Transfer<H> {
    pub fn send(carrier: &Carrier, dest: usize, tag: Tag, mut data: H, synchronous: bool) -> Self {
        // SAFETY: the bytes move into `Self`, which neither frees nor lends them until it is done.
        let pieces = unsafe { Pieces::send(carrier, dest, tag, data.bytes(), synchronous) };
        Self { memory: ManuallyDrop::new(Some(data)), pieces, unasked: None }
    }

    /// The caller has learnt the length from a probe or from the sender.
    pub fn receive(carrier: &Carrier, source: usize, tag: Tag, mut into: H) -> Self {
        // SAFETY: as in `send`.
        let pieces = unsafe { Pieces::receive(carrier, source, tag, into.bytes()) };
        Self { memory: ManuallyDrop::new(Some(into)), pieces, unasked: None }
    }

    /// Like [`Transfer::receive`], for an intake. A paced message moves only while it is polled, and no
    /// other receive with this source and tag may be posted meanwhile.
    pub fn receive_in_pace(carrier: &Carrier, source: usize, tag: Tag, mut into: H) -> Self {
        let rest: *mut [u8] = into.bytes();
        if !carrier.is_paced(tag, rest.len()) {
            return Self::receive(carrier, source, tag, into);
        }
        let piece_len = carrier.piece_len(tag, rest.len());
        let unasked = Some(Box::new(Unasked { source, tag, rest, piece_len }));
        let mut transfer =
            Self { memory: ManuallyDrop::new(Some(into)), pieces: Pieces::default(), unasked };
        transfer.ask_for_more(carrier);
        transfer
    }

    #[inline(never)]
    fn ask_for_more(&mut self, carrier: &Carrier) {
        // A link that has brought all that was asked for can take twice as much.
        let is_fast = self.pieces.test(&*carrier.transport).is_some();
        let asked = self.pieces.handles.len();
        let enough = asked + 1 + if is_fast { asked } else { asked / 8 };
        // A piece that has arrived already wakes nobody, so this goes on until one is outstanding.
        while (self.pieces.handles.len() < enough
            || self.pieces.test(&*carrier.transport).is_some())
            && let Some(Unasked { source, tag, rest, piece_len }) = self.unasked.as_deref_mut()
        {
            // SAFETY: `rest` is the part of our memory that no receive has been given. As in `send`,
            // that is neither freed nor lent until all are done. The sender cuts at the same places.
            let handle = unsafe {
                let (piece, later) = (&mut **rest).split_at_mut(rest.len().min(*piece_len));
                *rest = later;
                carrier.transport.receive(*source, *tag, piece)
            };
            self.pieces.handles.push(handle);
            self.unasked.take_if(|unasked| unasked.rest.is_empty());
        }
    }

    /// Hands the memory back, with the length received, once the transfer is done. Only once.
    pub fn finish(&mut self, carrier: &Carrier) -> Option<(H, usize)> {
        if self.unasked.is_some() {
            self.ask_for_more(carrier);
        }
        let bytes = self.pieces.test(&*carrier.transport).filter(|_| self.unasked.is_none())?;
        Some((self.memory.take()?, bytes))
    }

    /// Gives up a receive.
    pub fn cancel(mut self, carrier: &Carrier) {
        let unfinished = &self.pieces.handles[self.pieces.finished..];
        unfinished.iter().for_each(|&handle| carrier.transport.cancel(handle));
        self.pieces = Pieces::default();
    }
}

impl<H: Heap> Drop for Transfer<H> {
    fn drop(&mut self) {
        if self.pieces.is_done() {
            self.memory.take();
        }
    }
}
