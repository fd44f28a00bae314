//! Sends and receives of any size, which own their memory while the transport uses it.
#![allow(unsafe_code)]

use std::mem::ManuallyDrop;

use bytemuck::Pod;
use smallvec::SmallVec;

use crate::base::buffer::Buffer;
use crate::transport::messages::{Handle, Transport};
use crate::transport::tags::Tag;

/// A transport, and the size at which messages are cut for it.
pub(crate) struct Carrier {
    pub transport: Box<dyn Transport>,
    /// The same on all ranks.
    pub message_limit: usize,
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
        let pieces = data.chunks(carrier.message_limit).chain(data.is_empty().then_some(data));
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
            into.chunks_mut(carrier.message_limit).map(receive).collect()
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

/// A message in flight. If dropped before it is done, it leaks its memory, which MPI may still use.
pub(crate) struct Transfer<H: Heap> {
    memory: ManuallyDrop<Option<H>>,
    pieces: Pieces,
}

impl<H: Heap> Transfer<H> {
    pub fn send(carrier: &Carrier, dest: usize, tag: Tag, mut data: H, synchronous: bool) -> Self {
        // SAFETY: the bytes move into `Self`, which neither frees nor lends them until it is done.
        let pieces = unsafe { Pieces::send(carrier, dest, tag, data.bytes(), synchronous) };
        Self { memory: ManuallyDrop::new(Some(data)), pieces }
    }

    /// The caller has learnt the length from a probe or from the sender.
    pub fn receive(carrier: &Carrier, source: usize, tag: Tag, mut into: H) -> Self {
        // SAFETY: as in `send`.
        let pieces = unsafe { Pieces::receive(carrier, source, tag, into.bytes()) };
        Self { memory: ManuallyDrop::new(Some(into)), pieces }
    }

    /// Hands the memory back, with the length received, once the transfer is done. Only once.
    pub fn finish(&mut self, carrier: &Carrier) -> Option<(H, usize)> {
        let bytes = self.pieces.test(&*carrier.transport)?;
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
