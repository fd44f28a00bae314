//! The simulator, and model checks of the shared-memory protocols.

mod blame;
mod growth;
mod interleavings;
mod mpi_windows;
mod panics;
mod schedules;
mod stuck_jobs;

/// What `protocol` is compiled against.
use loom::sync::atomic;
#[path = "../../src/shm/atomics.rs"]
mod protocol;

use hpc_comm::internal::collective::Signature;
use hpc_comm::internal::window::ByteWindow;

fn window(comm: &hpc_comm::Comm, len: usize) -> Result<ByteWindow, hpc_comm::Error> {
    ByteWindow::new(comm, &Signature::new("a test window"), len, None, |_, _, _| {})
}
