//! Handles, waits and fences.

use std::ffi::c_int;

use crate::arguments::{slice_mut, write};
use crate::entry::{enter, guarded, status};
use crate::error::Result;
use crate::one_sided::OneSided;
use crate::pending::{Handle, Ticket};

/// How a transfer ends.
#[derive(Clone, Copy)]
pub enum Completion {
    Blocking,
    /// The pointer may be NULL.
    Handle(*mut Handle),
}

/// Runs the `body` of a transfer with its checked rank, and with its ticket unless it blocks.
#[inline]
pub unsafe fn transfer(
    call: &str,
    rank: c_int,
    completion: Completion,
    body: impl FnOnce(&mut OneSided, usize, Option<Ticket>) -> Result,
) -> c_int {
    status(call, |runtime| {
        let (rank, memory) = (runtime.rank(rank)?, &mut runtime.memory);
        let ticket = match completion {
            Completion::Blocking => None,
            // SAFETY: the program vouches for its handle.
            Completion::Handle(handle) => Some(match unsafe { handle.as_mut() } {
                Some(handle) => memory.pending.extend(handle),
                None => Ticket::IMPLICIT,
            }),
        };
        body(memory, rank, ticket)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ARMCI_INIT_HANDLE(handle: *mut Handle) {
    // SAFETY: the program vouches for its handle.
    guarded("ARMCI_INIT_HANDLE", || unsafe { write("handle", handle, Handle::IDLE) });
}

unsafe fn mark_aggregate(call: &str, handle: *mut Handle, is_aggregate: bool) {
    // SAFETY: the program vouches for its handle.
    let handle = guarded(call, || unsafe { slice_mut("handle", handle, 1) });
    handle[0].is_aggregate = is_aggregate.into();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ARMCI_SET_AGGREGATE_HANDLE(handle: *mut Handle) {
    // SAFETY: the program vouches for its handle.
    unsafe { mark_aggregate("ARMCI_SET_AGGREGATE_HANDLE", handle, true) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ARMCI_UNSET_AGGREGATE_HANDLE(handle: *mut Handle) {
    // SAFETY: the program vouches for its handle.
    unsafe { mark_aggregate("ARMCI_UNSET_AGGREGATE_HANDLE", handle, false) }
}

/// `None` if the handle is idle.
#[inline]
unsafe fn ticket_of(memory: &OneSided, handle: *const Handle) -> Result<Option<Ticket>> {
    // SAFETY: the program vouches for its handle.
    let handle = unsafe { handle.as_ref() };
    handle.map_or(Ok(Some(Ticket::IMPLICIT)), |&handle| memory.pending.ticket_of(handle))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ARMCI_Wait(handle: *mut Handle) -> c_int {
    status("ARMCI_Wait", |runtime| {
        // SAFETY: the program vouches for its handle.
        let ticket = unsafe { ticket_of(&runtime.memory, handle)? };
        ticket.map_or(Ok(()), |ticket| runtime.memory.pending.wait(ticket))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ARMCI_Test(handle: *mut Handle) -> c_int {
    let is_done = enter("ARMCI_Test", |runtime| {
        // SAFETY: the program vouches for its handle.
        let ticket = unsafe { ticket_of(&runtime.memory, handle)? };
        ticket.map_or(Ok(true), |ticket| runtime.memory.pending.test(ticket))
    });
    (!is_done).into()
}

#[unsafe(no_mangle)]
extern "C" fn ARMCI_WaitProc(rank: c_int) -> c_int {
    status("ARMCI_WaitProc", |runtime| {
        let rank = runtime.rank(rank)?;
        runtime.memory.pending.wait_for_rank(Some(rank))
    })
}

#[unsafe(no_mangle)]
extern "C" fn ARMCI_WaitAll() -> c_int {
    status("ARMCI_WaitAll", |runtime| runtime.memory.pending.wait_for_rank(None))
}

#[unsafe(no_mangle)]
extern "C" fn ARMCI_Fence(rank: c_int) {
    enter("ARMCI_Fence", |runtime| runtime.memory.fence(Some(runtime.rank(rank)?)));
}

#[unsafe(no_mangle)]
extern "C" fn ARMCI_AllFence() {
    enter("ARMCI_AllFence", |runtime| runtime.memory.fence(None));
}
