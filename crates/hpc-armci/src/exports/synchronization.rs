//! The barrier, read-modify-write, and mutexes.

use std::ffi::{c_int, c_long, c_void};

use hpc_strided::Number;

use crate::arguments::{count, read, write};
use crate::entry::{enter, status};
use crate::error::{Result, ensure};
use crate::mutexes::Mutexes;
use crate::one_sided::OneSided;
use crate::runtime::Runtime;

const FETCH_AND_ADD: c_int = 0;
const FETCH_AND_ADD_LONG: c_int = 1;
const SWAP: c_int = 2;
const SWAP_LONG: c_int = 3;

const NO_MUTEXES: &str = "there are no mutexes: ARMCI_Create_mutexes makes them";

#[unsafe(no_mangle)]
extern "C" fn ARMCI_Barrier() {
    enter("ARMCI_Barrier", Runtime::barrier);
}

/// Adds `amount` to the remote element, or without one swaps it with `local`, which gets the old value.
#[inline]
unsafe fn modify<T: Number>(
    memory: &mut OneSided,
    (local, remote): (*mut c_void, *mut c_void),
    amount: Option<T>,
    rank: usize,
) -> Result {
    let (rma, target) = memory.element::<T>(rank, remote.addr())?;
    let old = match amount {
        Some(amount) => rma.fetch_add(target, 0, amount)?,
        // SAFETY: the program vouches for its value.
        None => rma.swap(target, 0, unsafe { read("local value", local.cast())? })?,
    };
    // SAFETY: the program vouches for its value.
    unsafe { write("local value", local.cast(), old) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ARMCI_Rmw(
    operation: c_int,
    local: *mut c_void,
    remote: *mut c_void,
    amount: c_int,
    rank: c_int,
) -> c_int {
    status("ARMCI_Rmw", |runtime| {
        let (rank, memory, sides) = (runtime.rank(rank)?, &mut runtime.memory, (local, remote));
        // SAFETY: the program vouches for its value.
        unsafe {
            match operation {
                FETCH_AND_ADD => modify::<c_int>(memory, sides, Some(amount), rank),
                FETCH_AND_ADD_LONG => modify::<c_long>(memory, sides, Some(amount.into()), rank),
                SWAP => modify::<c_int>(memory, sides, None, rank),
                SWAP_LONG => modify::<c_long>(memory, sides, None, rank),
                _ => Err(format!("there is no operation {operation}").into()),
            }
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn ARMCI_Create_mutexes(own: c_int) -> c_int {
    status("ARMCI_Create_mutexes", |runtime| {
        ensure!(runtime.mutexes.is_none(), "there are mutexes already");
        runtime.mutexes = Some(Mutexes::new(&runtime.world, count("number of mutexes", own)?)?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ARMCI_Destroy_mutexes() -> c_int {
    status("ARMCI_Destroy_mutexes", |runtime| runtime.mutexes.take().ok_or(NO_MUTEXES)?.destroy())
}

#[unsafe(no_mangle)]
extern "C" fn ARMCI_Lock(mutex: c_int, rank: c_int) {
    enter("ARMCI_Lock", |runtime| {
        let rank = runtime.rank(rank)?;
        runtime.mutexes.as_mut().ok_or(NO_MUTEXES)?.lock(rank, mutex)
    });
}

#[unsafe(no_mangle)]
extern "C" fn ARMCI_Unlock(mutex: c_int, rank: c_int) {
    enter("ARMCI_Unlock", |runtime| {
        let rank = runtime.rank(rank)?;
        // The next holder must see what this rank has done to any allocation.
        runtime.memory.fence(None)?;
        runtime.mutexes.as_mut().ok_or(NO_MUTEXES)?.unlock(rank, mutex)
    });
}
