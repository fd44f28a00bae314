//! Puts, gets and accumulates of segments at arbitrary addresses.

use std::ffi::{c_int, c_void};

use super::completion::{Completion, transfer};
use super::transfers::Action;
use crate::arguments::{count, slice};
use crate::pending::Handle;
use crate::store::with_accumulate;
use crate::vectors::Vector;

unsafe fn move_segments(
    call: &str,
    action: Action,
    (vectors, len): (*const Vector, c_int),
    rank: c_int,
    completion: Completion,
) -> c_int {
    // SAFETY: the program vouches for its pointers.
    unsafe {
        transfer(call, rank, completion, |memory, rank, ticket| {
            let mut vectors = slice("vectors", vectors, count("number of vectors", len)?)?.iter();
            match action {
                Action::Put => vectors.try_for_each(|vector| vector.put(memory, rank, ticket)),
                Action::Accumulate(kind, scale) => with_accumulate!(kind, scale, |store| {
                    vectors.try_for_each(|vector| vector.store(memory, store, rank, ticket))
                }),
                Action::Get => {
                    // A blocking call too starts all of its gets before it waits for any.
                    let shared = ticket.unwrap_or_else(|| memory.pending.new_ticket());
                    vectors.try_for_each(|vector| vector.get(memory, rank, shared))?;
                    if ticket.is_none() { memory.pending.wait(shared) } else { Ok(()) }
                }
            }
        })
    }
}

/// Defines calls whose own arguments come before and after the common ones.
macro_rules! vectors {
    ($(
        $name:ident($($first:ident: $first_type:ty),*; $($handle:ident)?)
            => $action:expr, $completion:expr;
    )*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            $($first: $first_type,)*
            vectors: *const Vector,
            len: c_int,
            rank: c_int,
            $($handle: *mut Handle)?
        ) -> c_int {
            // SAFETY: the program vouches for its pointers.
            unsafe { move_segments(stringify!($name), $action, (vectors, len), rank, $completion) }
        }
    )*};
}

vectors! {
    ARMCI_PutV(;) => Action::Put, Completion::Blocking;
    ARMCI_GetV(;) => Action::Get, Completion::Blocking;
    ARMCI_AccV(kind: c_int, scale: *const c_void;)
        => Action::Accumulate(kind, scale), Completion::Blocking;
    ARMCI_NbPutV(; handle) => Action::Put, Completion::Handle(handle);
    ARMCI_NbGetV(; handle) => Action::Get, Completion::Handle(handle);
    ARMCI_NbAccV(kind: c_int, scale: *const c_void; handle)
        => Action::Accumulate(kind, scale), Completion::Handle(handle);
}
