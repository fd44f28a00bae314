//! Puts and gets of one value.

use std::ffi::{c_int, c_long, c_void};

use super::completion::{Completion, transfer};
use super::transfers::{Action, move_bytes};
use crate::arguments::write;
use crate::pending::Handle;
use crate::store::Put;

/// The operation owns the value, since a non-blocking one outlives the caller's argument.
unsafe fn put<const BYTES: usize>(
    call: &str,
    value: [u8; BYTES],
    destination: *mut c_void,
    rank: c_int,
    completion: Completion,
) -> c_int {
    // SAFETY: the program vouches for its pointers.
    unsafe {
        transfer(call, rank, completion, |memory, rank, ticket| {
            if memory.is_private(rank, destination.addr()) {
                return write("destination", destination.cast(), value);
            }
            let place = memory.locate::<u8>(rank, destination.addr(), BYTES)?;
            memory.store_elements::<u8>(Put, place, 0..BYTES, (value, BYTES), ticket)
        })
    }
}

macro_rules! values {
    ($($type:ty: $put:ident, $start_put:ident, $get:ident;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $put(value: $type, destination: *mut c_void, rank: c_int) -> c_int {
            let (call, completion) = (stringify!($put), Completion::Blocking);
            // SAFETY: the program vouches for its pointer.
            unsafe { put(call, value.to_ne_bytes(), destination, rank, completion) }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $start_put(
            value: $type,
            destination: *mut c_void,
            rank: c_int,
            handle: *mut Handle,
        ) -> c_int {
            let (call, completion) = (stringify!($start_put), Completion::Handle(handle));
            // SAFETY: the program vouches for its pointers.
            unsafe { put(call, value.to_ne_bytes(), destination, rank, completion) }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $get(source: *mut c_void, rank: c_int) -> $type {
            let mut value = <$type>::default();
            let sides = (source, (&raw mut value).cast(), size_of::<$type>() as c_int);
            // SAFETY: the program vouches for its pointer, and the call ends before `value` does.
            unsafe { move_bytes(stringify!($get), Action::Get, sides, rank, Completion::Blocking) };
            value
        }
    )*};
}

values! {
    c_int: ARMCI_PutValueInt, ARMCI_NbPutValueInt, ARMCI_GetValueInt;
    c_long: ARMCI_PutValueLong, ARMCI_NbPutValueLong, ARMCI_GetValueLong;
    f32: ARMCI_PutValueFloat, ARMCI_NbPutValueFloat, ARMCI_GetValueFloat;
    f64: ARMCI_PutValueDouble, ARMCI_NbPutValueDouble, ARMCI_GetValueDouble;
}
