//! Contiguous and strided puts, gets and accumulates.

use std::ffi::{c_int, c_void};
use std::ptr::null;

use super::completion::{Completion, transfer};
use crate::blocks::{Blocks, Counts};
use crate::entry::status;
use crate::error::Result;
use crate::pending::Handle;
use crate::store::{Put, with_accumulate};

#[derive(Clone, Copy)]
pub enum Action {
    Put,
    Get,
    /// It has an `ARMCI_ACC_*` type, and a pointer to the factor.
    Accumulate(c_int, *const c_void),
}

/// The start and the strides of the source, and then those of the destination.
type Sides = [(*mut c_void, *const c_int); 2];

#[inline]
unsafe fn move_blocks<'a>(
    call: &str,
    action: Action,
    (sides, counts): (Sides, impl FnOnce() -> Result<Counts<'a>>),
    rank: c_int,
    completion: Completion,
) -> c_int {
    // SAFETY: the program vouches for its pointers, and both sides have the same counts.
    unsafe {
        transfer(call, rank, completion, |memory, rank, ticket| {
            let counts = counts()?;
            if counts.total == 0 {
                return Ok(());
            }
            let [(from, from_strides), (to, to_strides)] = sides;
            let (mut source, mut destination) = (Blocks::unset(), Blocks::unset());
            source.set(from, from_strides, &counts)?;
            destination.set(to, to_strides, &counts)?;
            let sides = (&source, &destination);
            match action {
                Action::Put => memory.store::<u8, _>(Put, sides, rank, ticket),
                Action::Get => memory.get(sides, rank, ticket),
                Action::Accumulate(kind, scale) => {
                    with_accumulate!(kind, scale, |store| memory.store(store, sides, rank, ticket))
                }
            }
        })
    }
}

#[inline]
pub unsafe fn move_bytes(
    call: &str,
    action: Action,
    (source, destination, bytes): (*mut c_void, *mut c_void, c_int),
    rank: c_int,
    completion: Completion,
) -> c_int {
    let shape = ([(source, null()), (destination, null())], || Counts::one_block(bytes));
    // SAFETY: the program vouches for its pointers.
    unsafe { move_blocks(call, action, shape, rank, completion) }
}

/// Defines a contiguous and a strided call. Their own arguments come before and after the common ones.
macro_rules! transfers {
    ($(
        $contiguous:ident, $strided:ident($($first:ident: $first_type:ty),*; $($handle:ident)?)
            => $action:expr, $completion:expr;
    )*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $contiguous(
            $($first: $first_type,)*
            source: *mut c_void,
            destination: *mut c_void,
            bytes: c_int,
            rank: c_int,
            $($handle: *mut Handle)?
        ) -> c_int {
            let (call, sides) = (stringify!($contiguous), (source, destination, bytes));
            // SAFETY: the program vouches for its pointers.
            unsafe { move_bytes(call, $action, sides, rank, $completion) }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $strided(
            $($first: $first_type,)*
            source: *mut c_void,
            source_strides: *const c_int,
            destination: *mut c_void,
            destination_strides: *const c_int,
            counts: *const c_int,
            levels: c_int,
            rank: c_int,
            $($handle: *mut Handle)?
        ) -> c_int {
            let sides = [(source, source_strides), (destination, destination_strides)];
            // SAFETY: the program vouches for its pointers.
            unsafe {
                let shape = (sides, || Counts::new(counts, levels));
                move_blocks(stringify!($strided), $action, shape, rank, $completion)
            }
        }
    )*};
}

transfers! {
    ARMCI_Put, ARMCI_PutS(;) => Action::Put, Completion::Blocking;
    ARMCI_Get, ARMCI_GetS(;) => Action::Get, Completion::Blocking;
    ARMCI_Acc, ARMCI_AccS(kind: c_int, scale: *const c_void;)
        => Action::Accumulate(kind, scale), Completion::Blocking;
    ARMCI_NbPut, ARMCI_NbPutS(; handle) => Action::Put, Completion::Handle(handle);
    ARMCI_NbGet, ARMCI_NbGetS(; handle) => Action::Get, Completion::Handle(handle);
    ARMCI_NbAcc, ARMCI_NbAccS(kind: c_int, scale: *const c_void; handle)
        => Action::Accumulate(kind, scale), Completion::Handle(handle);
}

unsafe fn set_flag(
    call: &str,
    data: *mut c_void,
    (flag, value): (*mut c_int, c_int),
    rank: c_int,
) -> c_int {
    status(call, |runtime| {
        let rank = runtime.rank(rank)?;
        // SAFETY: the program vouches for its flag.
        unsafe { runtime.memory.set_flag(rank, data.addr(), flag, value) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ARMCI_Put_flag(
    source: *mut c_void,
    destination: *mut c_void,
    bytes: c_int,
    flag: *mut c_int,
    value: c_int,
    rank: c_int,
) -> c_int {
    let call = "ARMCI_Put_flag";
    // SAFETY: the program vouches for its pointers.
    unsafe {
        move_bytes(call, Action::Put, (source, destination, bytes), rank, Completion::Blocking);
        set_flag(call, destination, (flag, value), rank)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ARMCI_PutS_flag(
    source: *mut c_void,
    source_strides: *const c_int,
    destination: *mut c_void,
    destination_strides: *const c_int,
    counts: *const c_int,
    levels: c_int,
    flag: *mut c_int,
    value: c_int,
    rank: c_int,
) -> c_int {
    let (call, sides) =
        ("ARMCI_PutS_flag", [(source, source_strides), (destination, destination_strides)]);
    // SAFETY: the program vouches for its pointers.
    unsafe {
        let shape = (sides, || Counts::new(counts, levels));
        move_blocks(call, Action::Put, shape, rank, Completion::Blocking);
        set_flag(call, destination, (flag, value), rank)
    }
}
