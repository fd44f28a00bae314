//! The start and the end.

use std::ffi::{CStr, c_char, c_int};
use std::sync::LazyLock;
use std::sync::atomic::Ordering;
use std::time::Instant;

use hpc_comm::mpi::ffi::MPI_Comm;

use crate::entry::{guarded, start, stop};
use crate::job::{IS_RUNNING, abort, join, world_communicator};

fn start_on_all_ranks(call: &str) -> c_int {
    // SAFETY: the communicator is predefined.
    start(call, || unsafe { join(world_communicator()) })
}

#[unsafe(no_mangle)]
extern "C" fn ARMCI_Init() -> c_int {
    start_on_all_ranks("ARMCI_Init")
}

#[unsafe(no_mangle)]
extern "C" fn ARMCI_Init_args(_argc: *mut c_int, _argv: *mut *mut *mut c_char) -> c_int {
    start_on_all_ranks("ARMCI_Init_args")
}

#[unsafe(no_mangle)]
extern "C" fn ARMCI_Init_thread(_level: c_int) -> c_int {
    start_on_all_ranks("ARMCI_Init_thread")
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ARMCI_Init_thread_comm(_level: c_int, communicator: MPI_Comm) -> c_int {
    // SAFETY: the program vouches for its communicator.
    start("ARMCI_Init_thread_comm", || unsafe { join(communicator) })
}

/// Global Arrays takes 0 to mean that this rank has no part in the job, as ComEx's helpers have none.
#[unsafe(no_mangle)]
unsafe extern "C" fn ARMCI_Init_mpi_comm(communicator: MPI_Comm) -> c_int {
    // SAFETY: the program vouches for its communicator.
    start("ARMCI_Init_mpi_comm", || unsafe { join(communicator) });
    1
}

#[unsafe(no_mangle)]
extern "C" fn ARMCI_Initialized() -> c_int {
    IS_RUNNING.load(Ordering::Relaxed).into()
}

#[unsafe(no_mangle)]
extern "C" fn ARMCI_Finalize() -> c_int {
    guarded("ARMCI_Finalize", stop);
    0
}

/// There is nothing to do: the shared memory has no name, and goes with the last process.
#[unsafe(no_mangle)]
extern "C" fn ARMCI_Cleanup() {}

#[unsafe(no_mangle)]
unsafe extern "C" fn ARMCI_Error(message: *const c_char, code: c_int) {
    // SAFETY: the program vouches for its string.
    let message = if message.is_null() { c"" } else { unsafe { CStr::from_ptr(message) } };
    abort("ARMCI_Error", format_args!("{} (code {code})", message.to_string_lossy()), code)
}

#[unsafe(no_mangle)]
extern "C" fn armci_msg_abort(code: c_int) {
    abort("armci_msg_abort", format_args!("code {code}"), code)
}

#[unsafe(no_mangle)]
extern "C" fn armci_timer() -> f64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_secs_f64()
}
