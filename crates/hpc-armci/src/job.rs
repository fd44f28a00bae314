//! The start and the end of the MPI job.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::fmt::Display;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering};

use hpc_comm::internal::errors::{TIME_TO_FORWARD_OUTPUT, TIME_TO_REPORT};
use hpc_comm::mpi::environment::{is_finalized, is_initialized};
use hpc_comm::mpi::ffi::{self, MPI_Comm};
use hpc_comm::mpi::raw::FromRaw;
use hpc_comm::mpi::topology::SimpleCommunicator;
use hpc_comm::{Comm, Options};

use crate::error::{Result, ensure};

/// Whether some thread is between `ARMCI_Init` and `ARMCI_Finalize`.
pub static IS_RUNNING: AtomicBool = AtomicBool::new(false);

pub fn world_communicator() -> MPI_Comm {
    // SAFETY: the static is a constant.
    unsafe { ffi::RSMPI_COMM_WORLD }
}

pub fn null_communicator() -> MPI_Comm {
    // SAFETY: the static is a constant.
    unsafe { ffi::RSMPI_COMM_NULL }
}

/// The ranks of `communicator`, with a progress thread if they are on several nodes. It initializes
/// MPI if the program has not.
///
/// # Safety
/// `communicator` must be predefined, or alive.
pub unsafe fn join(communicator: MPI_Comm) -> Result<Comm> {
    crate::thread_level::keep_constructor();
    ensure!(!is_finalized(), "MPI has been finalized");
    ensure!(communicator != null_communicator(), "the communicator is MPI_COMM_NULL");
    // SAFETY: MPI is initialized once only, and the program's communicator is never dropped.
    let communicator = unsafe {
        if !is_initialized() {
            ffi::MPI_Init_thread(null_mut(), null_mut(), ffi::RSMPI_THREAD_MULTIPLE, &mut 0);
            libc::atexit(finalize_mpi);
        }
        ManuallyDrop::new(match communicator {
            raw if raw == world_communicator() => SimpleCommunicator::world(),
            raw if raw == ffi::RSMPI_COMM_SELF => SimpleCommunicator::self_comm(),
            raw => SimpleCommunicator::from_raw(raw),
        })
    };
    let adopted = Options::new().progress_thread(true).adopt(&*communicator);
    if adopted.is_err() && world_rank() != Some(0) {
        std::thread::sleep(TIME_TO_REPORT);
    }
    Ok(adopted?)
}

/// `ARMCI_Finalize` would be too early: Global Arrays calls MPI after it.
extern "C" fn finalize_mpi() {
    // A rank that leaves without `ARMCI_Finalize` has failed, and must not wait for the others.
    if !IS_RUNNING.load(Ordering::Relaxed) && !is_finalized() {
        // SAFETY: this library has initialized MPI, and has done with it.
        unsafe { ffi::MPI_Finalize() };
    }
}

/// `None` unless MPI is alive.
fn world_rank() -> Option<c_int> {
    (is_initialized() && !is_finalized()).then(|| {
        let mut rank = 0;
        // SAFETY: MPI is alive.
        unsafe { ffi::MPI_Comm_rank(world_communicator(), &mut rank) };
        rank
    })
}

/// One write, so that the lines of different ranks do not mix.
pub fn print_line(line: impl Display) {
    _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Ends all ranks with `code`, or with 1 if that would read as success.
///
/// `Comm::abort` cannot serve: there may be no `Comm` on this thread, and for an error that all ranks
/// have it prints its own words, which lack the name of the call.
#[cold]
pub fn abort(call: &str, cause: impl Display, code: c_int) -> ! {
    let (rank, status) = (world_rank(), if code & 0xff == 0 { 1 } else { code & 0xff });
    // SAFETY: NULL stands for all of C's streams, which hold the program's last output.
    unsafe { libc::fflush(null_mut()) };
    let place = rank.map(|rank| format!(" on rank {rank}")).unwrap_or_default();
    print_line(format_args!("error: {call}{place}: {cause}"));
    if rank.is_some() {
        std::thread::sleep(TIME_TO_FORWARD_OUTPUT);
        // SAFETY: MPI is alive.
        unsafe { ffi::MPI_Abort(world_communicator(), status) };
    }
    // SAFETY: it may be called at any time. Unlike `exit`, it runs no handler that could wait.
    unsafe { libc::_exit(status) }
}
