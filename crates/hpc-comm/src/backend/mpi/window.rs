//! MPI's one-sided calls, on memory of ours.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::mem::ManuallyDrop;

use super::arithmetic;
use super::call_watchdog::{self, Target};
use super::datatypes::Datatypes;
use super::ffi::{self, MPI_Aint, MPI_Comm, MPI_Request, MPI_Win, ask, call, int};
use crate::base::buffer::Buffer;
use crate::transport::native::{NativeAction, NativeCall, NativeOp, NativeType};
use crate::transport::window::RawWindow;

pub(super) struct MpiWindow {
    raw: MPI_Win,
    /// MPICH 4 names a window after its communicator. If that is freed, a later window gets the
    /// same name, and with it this one's calls.
    comm: MPI_Comm,
    rank: usize,
    is_old_open_mpi: bool,
    is_mpich: bool,
    datatypes: RefCell<Datatypes>,
    /// For each target that is being polled, a get of one byte, which MPI may write until the
    /// flush. The calls themselves have no requests, since MPICH 4 ends those early when the
    /// datatype is derived.
    probes: RefCell<BTreeMap<usize, (MPI_Request, ManuallyDrop<Buffer>)>>,
}

impl MpiWindow {
    /// Collective and blocking. `None` on every rank if MPI refuses, as some do over TCP.
    ///
    /// # Safety
    /// As for [`Transport::window`](crate::transport::messages::Transport::window). This takes
    /// `comm` over, and frees it.
    pub unsafe fn new(
        mut comm: MPI_Comm,
        memory: *mut [u8],
        element: Option<NativeType>,
    ) -> Option<Self> {
        let ops = [NativeOp::Sum, NativeOp::Min, NativeOp::Max];
        let is_fit = |element| {
            ffi::holds_on_all(comm, ops.iter().all(|&op| arithmetic::is_right(element, op)))
        };
        // SAFETY: the caller vouches for `memory` and `comm`; the rest are results.
        unsafe {
            let (mut raw, len) = (ffi::RSMPI_WIN_NULL, memory.len() as MPI_Aint);
            let create =
                || ffi::MPI_Win_create(memory.cast(), len, 1, ffi::RSMPI_INFO_NULL, comm, &mut raw);
            if !element.is_none_or(is_fit)
                || !ffi::holds_on_all(comm, call_watchdog::watch(&"MPI_Win_create", create) == 0)
            {
                call!(MPI_Comm_free(&mut comm));
                return None;
            }
            call!(MPI_Win_set_errhandler(raw, ffi::RSMPI_ERRORS_RETURN));
            call!(MPI_Win_lock_all(ffi::hpc_comm_mode_nocheck(), raw));
            let (rank, library): (c_int, _) = (ask!(MPI_Comm_rank(comm)), ffi::library());
            Some(Self {
                raw,
                comm,
                rank: rank as usize,
                is_old_open_mpi: ffi::is_old_open_mpi(&library),
                is_mpich: library.starts_with("MPICH"),
                datatypes: RefCell::default(),
                probes: RefCell::default(),
            })
        }
    }
}

impl RawWindow for MpiWindow {
    unsafe fn issue(&self, call: &NativeCall<'_>, operand: *const [u8], result: *mut [u8]) {
        let _named = Target::name(call.target);
        let (element, size) = (ffi::datatype(call.element), call.element.size());
        let (from, into) = (ffi::address(operand), ffi::address(result));
        // Sizes are powers of two, and a shift is much faster than a division.
        let [ins, outs] = [operand.len(), result.len()].map(|len| int(len >> size.ilog2()));
        let (rank, at, window) = (int(call.target), call.offset as MPI_Aint, self.raw);
        // SAFETY: the caller vouches for the call and for both buffers.
        self.datatypes.borrow_mut().with(call, |repeats, layout| unsafe {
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
    }

    fn flush_local(&self, target: usize) {
        let _named = Target::name(target);
        // SAFETY: the window is locked for all ranks.
        unsafe { call!(MPI_Win_flush_local(int(target), self.raw)) };
    }

    fn flush(&self, target: Option<usize>) {
        let _named = target.map(Target::name);
        // SAFETY: the window is locked for all ranks. A probe's request is ours or null, and its
        // byte is free once that has ended.
        unsafe {
            match target {
                Some(rank) => call!(MPI_Win_flush(int(rank), self.raw)),
                None => call!(MPI_Win_flush_all(self.raw)),
            }
            self.probes.borrow_mut().retain(|&rank, (request, byte)| {
                let is_flushed = target.is_none_or(|target| target == rank);
                if is_flushed {
                    call!(MPI_Wait(request, ffi::RSMPI_STATUS_IGNORE));
                    ManuallyDrop::drop(byte);
                }
                !is_flushed
            });
        }
    }

    fn responds(&self, target: usize) -> bool {
        let (mut probes, _named) = (self.probes.borrow_mut(), Target::name(target));
        // SAFETY: every rank exposes a page at least, and the byte lives until the flush.
        unsafe {
            let (request, _) = probes.entry(target).or_insert_with(|| {
                let mut into = ManuallyDrop::new(Buffer::with_len(1));
                let (address, byte) = (into.as_mut_ptr().cast(), ffi::datatype(NativeType::U8));
                (ask!(MPI_Rget(address, 1, byte, int(target), 0, 1, byte, self.raw)), into)
            });
            let mut is_done = 0;
            call!(MPI_Test(request, &mut is_done, ffi::RSMPI_STATUS_IGNORE));
            is_done != 0
        }
    }

    fn sync(&self) {
        // SAFETY: the window is locked for all ranks.
        unsafe { call!(MPI_Win_sync(self.raw)) };
    }

    unsafe fn free(&self) {
        self.datatypes.borrow_mut().clear();
        // SAFETY: the caller vouches that the window is out of use.
        unsafe {
            call!(MPI_Win_unlock_all(self.raw));
            call!(MPI_Win_free(&mut { self.raw }));
            call!(MPI_Comm_free(&mut { self.comm }));
        }
    }

    /// For a long fetching accumulate from another rank, Open MPI 4's `pt2pt` takes the operand to
    /// have the gaps, and the window to have none.
    fn can_fetch_with_gaps(&self, target: usize) -> bool {
        !self.is_old_open_mpi || target == self.rank
    }

    fn packs_short_runs(&self) -> bool {
        self.is_mpich
    }
}
