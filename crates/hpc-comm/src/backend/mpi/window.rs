//! MPI's one-sided calls, on memory of ours.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::rc::Rc;

use super::arithmetic;
use super::call_watchdog::{self, Target};
use super::datatypes::{self, Datatypes};
use super::ffi::{self, MPI_Aint, MPI_Comm, MPI_Request, MPI_Win, ask, call, int};
use crate::base::buffer::Buffer;
use crate::base::settings::LARGEST_MESSAGE_LIMIT;
use crate::transport::native::{NativeAction, NativeCall, NativeOp, NativeType, NativeWindow};

/// A call counts as at least this many bytes against the backlog.
const CALL_WEIGHT: usize = 64 << 10;
const LARGEST_BACKLOG: usize = 32 << 20;

pub(super) struct MpiWindow {
    raw: MPI_Win,
    /// MPICH 4 names a window after its communicator. If that is freed, a later window gets the same
    /// name, and with it this one's calls.
    comm: MPI_Comm,
    rank: usize,
    lens: Rc<[usize]>,
    is_old_open_mpi: bool,
    is_mpich: bool,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    datatypes: Datatypes,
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
    /// A get of one byte, whose end shows that the target responds. The calls themselves have no
    /// requests, since MPICH 4 ends those early when the datatype is derived.
    probe: Option<(MPI_Request, Buffer)>,
}

impl Drop for State {
    /// Only a job that is ending leaves calls unflushed, and MPI may still use their memory.
    fn drop(&mut self) {
        std::mem::forget(std::mem::take(&mut self.unflushed));
    }
}

impl MpiWindow {
    /// Collective and blocking. `None` on every rank if MPI refuses, as some do over TCP.
    /// The window takes `comm` over.
    ///
    /// # Safety
    /// As for [`NativeGroup::window`](crate::transport::native::NativeGroup::window).
    pub unsafe fn new(
        comm: MPI_Comm,
        memory: *mut [u8],
        lens: Rc<[usize]>,
        element: Option<NativeType>,
    ) -> Option<Self> {
        let ops = [NativeOp::Sum, NativeOp::Min, NativeOp::Max];
        let is_fit = |element| {
            ffi::holds_on_all(comm, ops.iter().all(|&op| arithmetic::is_right(element, op)))
        };
        if !element.is_none_or(is_fit) {
            return None;
        }
        // SAFETY: the caller vouches for `memory`; the rest are results.
        unsafe {
            let (mut window, len) = (ffi::RSMPI_WIN_NULL, memory.len() as MPI_Aint);
            let code = call_watchdog::watch(&"MPI_Win_create", || {
                ffi::MPI_Win_create(memory.cast(), len, 1, ffi::RSMPI_INFO_NULL, comm, &mut window)
            });
            ffi::holds_on_all(comm, code == 0).then(|| {
                call!(MPI_Win_set_errhandler(window, ffi::RSMPI_ERRORS_RETURN));
                call!(MPI_Win_lock_all(ffi::hpc_comm_mode_nocheck(), window));
                let rank: c_int = ask!(MPI_Comm_rank(comm));
                let library = ffi::library();
                Self {
                    raw: window,
                    comm,
                    rank: rank as usize,
                    lens,
                    is_old_open_mpi: ffi::is_old_open_mpi(&library),
                    is_mpich: library.starts_with("MPICH"),
                    state: RefCell::default(),
                }
            })
        }
    }

    fn assert_inside(&self, target: usize, offset: usize, len: usize) {
        let end = offset.checked_add(len);
        assert!(end.is_some_and(|end| end <= self.lens[target]), "outside the window");
    }

    /// # Safety
    /// The bytes of `operand` must stay alive until the target is flushed, and so must the result.
    unsafe fn issue(&self, call: &NativeCall<'_>, operand: &Buffer) -> Buffer {
        let (element, size) = (ffi::datatype(call.element), call.element.size());
        let count = datatypes::count(call.layout);
        let (operands, results) = match call.action {
            NativeAction::Put | NativeAction::Accumulate(_) => (count, 0),
            NativeAction::Get | NativeAction::Fetch(NativeOp::NoOp) => (0, count),
            NativeAction::Fetch(_) => (count, count),
            NativeAction::CompareSwap => (2, 1),
        };
        assert_eq!(operand.len(), operands * size, "the operand fits the layout");
        self.assert_inside(call.target, call.offset, datatypes::reach(call));
        let (mut result, _named) = (Buffer::with_len(results * size), Target::name(call.target));
        let (from, into) = (ffi::address(&**operand), ffi::address(&raw mut *result));
        let (ins, outs) = (int(operands), int(results));
        let (rank, at, window) = (int(call.target), call.offset as MPI_Aint, self.raw);
        // SAFETY: the call is inside the window, both buffers have the lengths that MPI is told, and
        // the caller keeps them.
        self.state.borrow_mut().datatypes.with(call, |repeats, layout| unsafe {
            match call.action {
                NativeAction::Put => {
                    call!(MPI_Put(from, ins, element, rank, at, repeats, layout, window));
                }
                NativeAction::Get => {
                    call!(MPI_Get(into, outs, element, rank, at, repeats, layout, window));
                }
                NativeAction::Accumulate(op) => {
                    let op = ffi::operation(op);
                    call!(MPI_Accumulate(
                        from, ins, element, rank, at, repeats, layout, op, window
                    ));
                }
                NativeAction::Fetch(op) => {
                    let op = ffi::operation(op);
                    call!(MPI_Get_accumulate(
                        from, ins, element, into, outs, element, rank, at, repeats, layout, op,
                        window
                    ));
                }
                NativeAction::CompareSwap => {
                    let expected = from.byte_add(size);
                    call!(MPI_Compare_and_swap(from, expected, into, element, rank, at, window));
                }
            }
        });
        result
    }

    fn unflushed_among(&self, target: Option<usize>) -> Vec<usize> {
        let ranks = target.map_or(0..=usize::MAX, |target| target..=target);
        self.state.borrow().unflushed.range(ranks).map(|(&rank, _)| rank).collect()
    }

    fn responds(&self, target: usize) -> bool {
        let (mut state, _named) = (self.state.borrow_mut(), Target::name(target));
        let probe = &mut state.unflushed.entry(target).or_default().probe;
        // SAFETY: every rank exposes a page at least, and the byte lives until the flush.
        unsafe {
            let (request, _) = probe.get_or_insert_with(|| {
                let (mut into, byte) = (Buffer::with_len(1), ffi::datatype(NativeType::U8));
                let address = into.as_mut_ptr().cast();
                (ask!(MPI_Rget(address, 1, byte, int(target), 0, 1, byte, self.raw)), into)
            });
            let mut is_done = 0;
            call!(MPI_Test(request, &mut is_done, ffi::RSMPI_STATUS_IGNORE));
            is_done != 0
        }
    }
}

impl NativeWindow for MpiWindow {
    fn put(&self, target: usize, offset: usize, data: &[u8]) {
        self.assert_inside(target, offset, data.len());
        self.state.borrow_mut().unflushed.entry(target).or_default();
        let _named = Target::name(target);
        let (target, byte) = (int(target), ffi::datatype(NativeType::U8));
        for (index, piece) in data.chunks(LARGEST_MESSAGE_LIMIT).enumerate() {
            let (at, len) =
                ((offset + index * LARGEST_MESSAGE_LIMIT) as MPI_Aint, int(piece.len()));
            // SAFETY: the range is inside the window, and MPI is done with `data` on return.
            unsafe {
                call!(MPI_Put(piece.as_ptr().cast(), len, byte, target, at, len, byte, self.raw))
            };
        }
        // SAFETY: the window is locked for all ranks.
        unsafe { call!(MPI_Win_flush_local(target, self.raw)) };
    }

    fn get(&self, target: usize, offset: usize, into: &mut [u8]) {
        self.assert_inside(target, offset, into.len());
        let _named = Target::name(target);
        let (target, byte) = (int(target), ffi::datatype(NativeType::U8));
        for (index, piece) in into.chunks_mut(LARGEST_MESSAGE_LIMIT).enumerate() {
            let (at, len) =
                ((offset + index * LARGEST_MESSAGE_LIMIT) as MPI_Aint, int(piece.len()));
            // SAFETY: as in `put`.
            unsafe {
                call!(MPI_Get(
                    piece.as_mut_ptr().cast(),
                    len,
                    byte,
                    target,
                    at,
                    len,
                    byte,
                    self.raw
                ))
            };
        }
        // SAFETY: the window is locked for all ranks.
        unsafe { call!(MPI_Win_flush_local(target, self.raw)) };
    }

    fn start(&self, call: &NativeCall<'_>, operand: Buffer) -> u64 {
        // SAFETY: both buffers go among the unflushed calls, and their bytes are on the heap.
        let result = unsafe { self.issue(call, &operand) };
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

    fn take(&self, target: usize, ticket: u64) -> Option<Buffer> {
        let mut state = self.state.borrow_mut();
        match state.unflushed.get(&target).and_then(|unflushed| unflushed.calls.first()) {
            Some(&(oldest, ..)) if oldest <= ticket => None,
            _ => Some(state.results.remove(&ticket).unwrap_or_default()),
        }
    }

    /// For a long one from another rank, Open MPI 4's `pt2pt` takes the operand to have the gaps,
    /// and the window to have none.
    fn can_fetch_with_gaps(&self, target: usize) -> bool {
        !self.is_old_open_mpi || target == self.rank
    }

    fn packs_short_runs(&self) -> bool {
        self.is_mpich
    }

    fn discard_results(&self) {
        self.state.borrow_mut().results.clear();
    }

    fn flush(&self, target: Option<usize>) {
        let ranks = self.unflushed_among(target);
        // SAFETY: the window is locked for all ranks.
        unsafe {
            match ranks[..] {
                [] => {}
                [rank] => {
                    let _named = Target::name(rank);
                    call!(MPI_Win_flush(int(rank), self.raw));
                }
                _ => call!(MPI_Win_flush_all(self.raw)),
            }
        }
        let State { unflushed, results, .. } = &mut *self.state.borrow_mut();
        for Unflushed { calls, probe, .. } in ranks.iter().filter_map(|r| unflushed.remove(r)) {
            if let Some((mut request, _byte)) = probe {
                // SAFETY: the request is ours or null, and the flush has completed its get.
                unsafe { call!(MPI_Wait(&mut request, ffi::RSMPI_STATUS_IGNORE)) };
            }
            let fetched = calls.into_iter().filter(|(.., result)| !result.is_empty());
            results.extend(fetched.map(|(ticket, _, result)| (ticket, result)));
        }
    }

    fn try_flush(&self, target: Option<usize>) -> bool {
        let mut silent = self.unflushed_among(target);
        silent.extract_if(.., |rank| self.responds(*rank)).for_each(|rank| self.flush(Some(rank)));
        silent.is_empty()
    }

    fn sync(&self) {
        // SAFETY: the window is locked for all ranks.
        unsafe { call!(MPI_Win_sync(self.raw)) };
    }

    unsafe fn free(&self) {
        self.flush(None);
        self.state.borrow_mut().datatypes.clear();
        // SAFETY: the caller vouches that the window is out of use.
        unsafe {
            call!(MPI_Win_unlock_all(self.raw));
            call!(MPI_Win_free(&mut { self.raw }));
            call!(MPI_Comm_free(&mut { self.comm }));
        }
    }
}
