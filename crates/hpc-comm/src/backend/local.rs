//! MPI's matching rules for ranks in one process, over any means of moving packets.
//!
//! The caller's memory is read only in `send` and written only in `test`.
#![allow(unsafe_code)]

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use slab::Slab;

use crate::base::buffer::Buffer;
use crate::transport::messages::{Handle, Transport};
use crate::transport::native::{NativeType, RmaSupport};
use crate::transport::tags::Tag;
use crate::transport::window::RawWindow;

pub(super) enum Packet {
    Data(Letter),
    /// A receive has matched the send with this handle.
    Receipt(Handle),
}

pub(super) struct Letter {
    source: usize,
    pub tag: Tag,
    pub data: Buffer,
    receipt: Option<Handle>,
}

/// How packets get from one rank to another.
pub(super) trait Wire: Clone + 'static {
    /// Messages to one rank with one tag must stay in order.
    fn post(&self, dest: usize, packet: Packet);

    /// Moves the packets that have arrived into the empty `packets`.
    fn collect(&self, packets: &mut Vec<Packet>);

    /// Whether a plain send of so many bytes should wait for its receive, as MPI's may.
    fn holds_send(&self, _len: usize) -> bool {
        false
    }

    /// Whether [`Wire::window`] makes windows.
    fn has_windows(&self) -> bool {
        false
    }

    /// # Safety
    /// As for [`Transport::window`].
    unsafe fn window(
        &self,
        _addresses: &[usize],
        _memory: *mut [u8],
    ) -> Option<Box<dyn RawWindow>> {
        None
    }
}

enum Operation {
    Sending,
    Sent,
    Receiving(*mut [u8]),
    Matched(*mut [u8], Buffer),
}

/// What waits for a match under one tag, oldest first.
#[derive(Default)]
struct Unmatched {
    letters: VecDeque<Letter>,
    /// The source and handle of each receive.
    receives: VecDeque<(usize, Handle)>,
}

#[derive(Default)]
struct State {
    operations: Slab<Operation>,
    unmatched: BTreeMap<Tag, Unmatched>,
    arrived: Vec<Packet>,
    surplus: i64,
}

impl State {
    fn pair(&mut self, wire: &impl Wire, handle: Handle, letter: Letter) {
        self.surplus -= 1;
        if let Operation::Receiving(into) = self.operations[handle.0] {
            self.operations[handle.0] = Operation::Matched(into, letter.data);
        }
        if let Some(send) = letter.receipt {
            wire.post(letter.source, Packet::Receipt(send));
        }
    }
}

/// The transport of one rank, on threads or in the simulator. Its clones are its twins: each uses only
/// its own handles, so a receive's memory is written by the thread that has posted it.
#[derive(Clone)]
pub(super) struct Local<W> {
    wire: W,
    address: usize,
    state: Arc<Mutex<State>>,
}

impl<W> Local<W> {
    pub fn new(wire: W, address: usize) -> Self {
        Self { wire, address, state: Arc::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The messages that this rank has sent, less those that it has matched with a receive.
    pub fn surplus(&self) -> i64 {
        self.state().surplus
    }
}

/// The results of a job that succeeded, given each rank's result and [`Local::surplus`].
pub(super) fn results<T>(ranks: impl IntoIterator<Item = (T, i64)>) -> Vec<T> {
    let (values, surpluses): (_, Vec<_>) = ranks.into_iter().unzip();
    // MPICH 5 aborts when it frees a communicator that holds an unmatched message.
    debug_assert_eq!(surpluses.iter().sum::<i64>(), 0, "hpc-comm has left messages unmatched");
    values
}

impl<W: Wire> Transport for Local<W> {
    unsafe fn send(&self, dest: usize, tag: Tag, data: *const [u8], synchronous: bool) -> Handle {
        let waits = synchronous || self.wire.holds_send(data.len());
        let operation = if waits { Operation::Sending } else { Operation::Sent };
        let mut state = self.state();
        state.surplus += 1;
        let handle = Handle(state.operations.insert(operation));
        // SAFETY: the caller vouches for `data`.
        let data = Buffer::copy_of(unsafe { &*data });
        let letter = Letter { source: self.address, tag, data, receipt: waits.then_some(handle) };
        self.wire.post(dest, Packet::Data(letter));
        handle
    }

    fn probe(&self, tag: Tag) -> Option<(usize, usize)> {
        let state = self.state();
        let letter = state.unmatched.get(&tag)?.letters.front()?;
        Some((letter.source, letter.data.len()))
    }

    unsafe fn receive(&self, source: usize, tag: Tag, into: *mut [u8]) -> Handle {
        let mut state = self.state();
        let handle = Handle(state.operations.insert(Operation::Receiving(into)));
        let Unmatched { letters, receives } = state.unmatched.entry(tag).or_default();
        let index = letters.iter().position(|letter| letter.source == source);
        match index.and_then(|index| letters.remove(index)) {
            Some(letter) => state.pair(&self.wire, handle, letter),
            None => receives.push_back((source, handle)),
        }
        handle
    }

    fn test(&self, handle: Handle) -> Option<usize> {
        let mut state = self.state();
        if matches!(state.operations[handle.0], Operation::Sending | Operation::Receiving(_)) {
            return None;
        }
        let Operation::Matched(into, data) = state.operations.remove(handle.0) else {
            return Some(0);
        };
        // SAFETY: the caller of `receive` vouches for `into` until this call reports the end.
        let into = unsafe { &mut *into };
        into[..data.len()].copy_from_slice(&data);
        Some(data.len())
    }

    fn cancel(&self, handle: Handle) {
        let mut state = self.state();
        for unmatched in state.unmatched.values_mut() {
            unmatched.receives.retain(|(_, posted)| posted.0 != handle.0);
        }
        state.operations.remove(handle.0);
    }

    fn progress(&self) {
        let state = &mut *self.state();
        let mut arrived = std::mem::take(&mut state.arrived);
        self.wire.collect(&mut arrived);
        for packet in arrived.drain(..) {
            match packet {
                Packet::Receipt(send) => state.operations[send.0] = Operation::Sent,
                Packet::Data(letter) => {
                    let Unmatched { letters, receives } =
                        state.unmatched.entry(letter.tag).or_default();
                    let index = receives.iter().position(|&(source, _)| source == letter.source);
                    match index.and_then(|index| receives.remove(index)) {
                        Some((_, handle)) => state.pair(&self.wire, handle, letter),
                        None => letters.push_back(letter),
                    }
                }
            }
        }
        state.arrived = arrived;
    }

    fn twin(&self) -> Box<dyn Transport> {
        Box::new(self.clone())
    }

    fn rma_support(&self) -> RmaSupport {
        if self.wire.has_windows() { RmaSupport::Preferred } else { RmaSupport::Broken }
    }

    unsafe fn window(
        &self,
        addresses: &[usize],
        memory: *mut [u8],
        _: Option<NativeType>,
    ) -> Option<Box<dyn RawWindow>> {
        // SAFETY: the caller vouches for `memory`.
        unsafe { self.wire.window(addresses, memory) }
    }
}
