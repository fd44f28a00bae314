//! One-sided calls: the few that a back end provides, and the bookkeeping that makes them safe.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::native::{NativeAction, NativeCall, NativeLayout, NativeOp, NativeType};
use crate::base::buffer::Buffer;
use crate::base::lengths::Lengths;
use crate::base::settings::LARGEST_MESSAGE_LIMIT;

/// A call counts as at least this many bytes against the backlog.
const CALL_WEIGHT: usize = 64 << 10;
/// A target is flushed once its unflushed calls weigh more, which bounds the memory that they hold.
const LARGEST_BACKLOG: usize = 32 << 20;

/// An `MPI_Win` inside `MPI_Win_lock_all`, or the simulator's stand-in for one.
pub(crate) trait RawWindow {
    /// `MPI_Put`, `MPI_Get`, `MPI_Accumulate`, `MPI_Get_accumulate` or `MPI_Compare_and_swap`.
    ///
    /// # Safety
    /// The call must stay inside its target's memory. `operand` and `result` must have the lengths
    /// that it needs, and stay valid and untouched until its target is flushed, locally or fully.
    unsafe fn issue(&self, call: &NativeCall<'_>, operand: *const [u8], result: *mut [u8]);

    /// `MPI_Win_flush_local`: results have arrived and operands are free, but puts and accumulates
    /// may not have taken effect.
    fn flush_local(&self, target: usize);

    /// `MPI_Win_flush`, or `MPI_Win_flush_all` for `None`.
    fn flush(&self, target: Option<usize>);

    /// A poll: whether `target` has answered an `MPI_Rget` since its last flush. If it has, a flush
    /// is unlikely to block for long.
    fn responds(&self, target: usize) -> bool;

    /// `MPI_Win_sync`.
    fn sync(&self);

    /// `MPI_Win_free`, which is collective and blocks.
    ///
    /// # Safety
    /// All targets must be flushed, and no rank may use the window again.
    unsafe fn free(&self);

    /// See [`NativeWindow::can_fetch_with_gaps`].
    fn can_fetch_with_gaps(&self, target: usize) -> bool;

    /// See [`NativeWindow::packs_short_runs`].
    fn packs_short_runs(&self) -> bool;
}

/// An MPI window that all ranks may access for as long as it lives. It keeps each call's buffers
/// until MPI is done with them.
///
/// Offsets are in bytes, and a call that leaves its target's bytes panics.
pub struct NativeWindow {
    raw: Box<dyn RawWindow>,
    lens: Lengths,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    unflushed: BTreeMap<usize, Unflushed>,
    results: BTreeMap<u64, Buffer>,
    tickets: u64,
}

/// The memory that MPI may use until one target is flushed.
#[derive(Default)]
struct Unflushed {
    /// The ticket, operand and result of each call, oldest first.
    calls: Vec<(u64, Buffer, Buffer)>,
    weight: usize,
}

impl Drop for State {
    /// Only a job that is ending leaves calls unflushed, and MPI may still use their memory.
    fn drop(&mut self) {
        std::mem::forget(std::mem::take(&mut self.unflushed));
    }
}

impl NativeWindow {
    /// # Safety
    /// Each rank must have exposed at least its bytes of `lens` in `raw`.
    pub(crate) unsafe fn new(raw: Box<dyn RawWindow>, lens: Lengths) -> Self {
        Self { raw, lens, state: RefCell::default() }
    }

    fn assert_inside(&self, target: usize, offset: usize, len: usize) {
        let end = offset.checked_add(len);
        assert!(end.is_some_and(|end| end <= self.lens.of(target)), "outside the window");
    }

    /// Copies `data` to `target`. Returns once `data` may be reused; it is in place after a flush.
    pub(crate) fn put(&self, target: usize, offset: usize, data: &[u8]) {
        self.assert_inside(target, offset, data.len());
        self.state.borrow_mut().unflushed.entry(target).or_default();
        for (index, piece) in data.chunks(LARGEST_MESSAGE_LIMIT).enumerate() {
            let call = piece_call(NativeAction::Put, target, offset, index, piece.len());
            // SAFETY: the range is inside the window, and the flush below frees `data`.
            unsafe { self.raw.issue(&call, piece, &mut []) };
        }
        self.raw.flush_local(target);
    }

    /// Copies from `target`. Returns once `into` is filled.
    pub(crate) fn get(&self, target: usize, offset: usize, into: &mut [u8]) {
        self.assert_inside(target, offset, into.len());
        for (index, piece) in into.chunks_mut(LARGEST_MESSAGE_LIMIT).enumerate() {
            let call = piece_call(NativeAction::Get, target, offset, index, piece.len());
            // SAFETY: as in `put`.
            unsafe { self.raw.issue(&call, &[], piece) };
        }
        self.raw.flush_local(target);
    }

    /// Starts `call`, in no order with other calls. Returns the ticket for [`NativeWindow::take`].
    pub fn start(&self, call: &NativeCall<'_>, operand: Buffer) -> u64 {
        let (count, size) = (call.count(), call.element.size());
        assert!((1..=LARGEST_MESSAGE_LIMIT / size).contains(&count), "a call moves 1 B to 1 GiB");
        let (operands, results) = match call.action {
            NativeAction::Put | NativeAction::Accumulate(_) => (count, 0),
            NativeAction::Get | NativeAction::Fetch(NativeOp::NoOp) => (0, count),
            NativeAction::Fetch(_) => (count, count),
            NativeAction::CompareSwap => (2, 1),
        };
        assert_eq!(operand.len(), operands * size, "the operand fits the layout");
        self.assert_inside(call.target, call.offset, call.reach());
        let mut result = Buffer::with_len(results * size);
        // SAFETY: the call and the lengths are checked. Both buffers go among the unflushed calls,
        // and their bytes are on the heap.
        unsafe { self.raw.issue(call, &*operand, &mut *result) };
        let mut state = self.state.borrow_mut();
        state.tickets += 1;
        let ticket = state.tickets;
        let unflushed = state.unflushed.entry(call.target).or_default();
        unflushed.weight += operand.len().max(CALL_WEIGHT);
        unflushed.calls.push((ticket, operand, result));
        if unflushed.weight > LARGEST_BACKLOG {
            drop(state);
            self.flush(Some(call.target));
        }
        ticket
    }

    /// The result of a call, once `target` has been flushed. It is empty if the call has none.
    pub fn take(&self, target: usize, ticket: u64) -> Option<Buffer> {
        let mut state = self.state.borrow_mut();
        match state.unflushed.get(&target).and_then(|unflushed| unflushed.calls.first()) {
            Some(&(oldest, ..)) if oldest <= ticket => None,
            _ => Some(state.results.remove(&ticket).unwrap_or_default()),
        }
    }

    /// Carries out `call`, and returns its result. It waits in MPI, not in the wait loop.
    pub fn complete(&self, call: &NativeCall<'_>, operand: Buffer) -> Buffer {
        self.sync();
        let ticket = self.start(call, operand);
        self.flush(Some(call.target));
        self.sync();
        self.take(call.target, ticket).expect("the target is flushed")
    }

    /// Whether a fetching accumulate with an operand may have several runs at `target`.
    pub fn can_fetch_with_gaps(&self, target: usize) -> bool {
        self.raw.can_fetch_with_gaps(target)
    }

    /// Whether MPI itself sends many short runs as one message.
    pub fn packs_short_runs(&self) -> bool {
        self.raw.packs_short_runs()
    }

    /// Frees the results that nobody has taken.
    pub(crate) fn discard_results(&self) {
        self.state.borrow_mut().results.clear();
    }

    fn unflushed_among(&self, target: Option<usize>) -> Vec<usize> {
        let ranks = target.map_or(0..=usize::MAX, |target| target..=target);
        self.state.borrow().unflushed.range(ranks).map(|(&rank, _)| rank).collect()
    }

    /// Completes this rank's operations at `target`, or at all ranks. It waits in MPI.
    pub fn flush(&self, target: Option<usize>) {
        let ranks = self.unflushed_among(target);
        match ranks[..] {
            [] => {}
            [rank] => self.raw.flush(Some(rank)),
            _ => self.raw.flush(None),
        }
        let State { unflushed, results, .. } = &mut *self.state.borrow_mut();
        for Unflushed { calls, .. } in ranks.iter().filter_map(|rank| unflushed.remove(rank)) {
            let fetched = calls.into_iter().filter(|(.., result)| !result.is_empty());
            results.extend(fetched.map(|(ticket, _, result)| (ticket, result)));
        }
    }

    /// For use inside a poll: flushes `target`, or each rank, once it is seen to respond. Returns
    /// whether nothing is left to flush there.
    pub fn try_flush(&self, target: Option<usize>) -> bool {
        let mut silent = self.unflushed_among(target);
        let responding = silent.extract_if(.., |rank| self.raw.responds(*rank));
        responding.for_each(|rank| self.flush(Some(rank)));
        silent.is_empty()
    }

    /// Orders this rank's own loads and stores with MPI's access to the memory.
    pub fn sync(&self) {
        self.raw.sync();
    }

    /// Collective and blocking.
    ///
    /// # Safety
    /// No rank may use the window again.
    pub(crate) unsafe fn free(&self) {
        self.flush(None);
        // SAFETY: all targets are flushed, and the caller vouches for the rest.
        unsafe { self.raw.free() };
    }
}

/// The call for the piece number `index`, of `len` bytes, of a contiguous copy at `offset`.
fn piece_call(
    action: NativeAction,
    target: usize,
    offset: usize,
    index: usize,
    len: usize,
) -> NativeCall<'static> {
    let (offset, layout) =
        (offset + index * LARGEST_MESSAGE_LIMIT, NativeLayout::Strided(len, &[]));
    NativeCall { target, offset, element: NativeType::U8, layout, action }
}
