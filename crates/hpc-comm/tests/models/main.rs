//! The simulator, and model checks of the shared-memory protocols.

mod blame;
mod costs;
mod growth;
mod interleavings;
mod loom_memory;
mod messages;
mod mpi_windows;
mod panics;
mod profile;
mod progress_thread;
mod schedules;
mod stuck_jobs;

/// The library's own files, compiled against loom's atomics.
#[allow(dead_code)]
#[path = "../../src/shm"]
mod shm {
    pub(crate) mod address;
    pub(crate) mod allgather;
    pub(crate) mod arena;
    pub(crate) mod atomics;
    pub(crate) mod buffer;
    mod cache_hints;
    #[cfg(target_os = "linux")]
    mod cgroup;
    mod handshake;
    #[cfg(target_os = "linux")]
    mod memfd;
    pub(crate) mod ring;
    pub(crate) mod segment;
    pub(crate) mod stripes;
    pub(crate) mod tree;

    use crate::loom_memory as atomic;
}

use hpc_comm::internal::collective::Signature;
use hpc_comm::internal::window::ByteWindow;

fn window(comm: &hpc_comm::Comm, len: usize) -> Result<ByteWindow, hpc_comm::Error> {
    ByteWindow::new(comm, &Signature::new("a test window"), len, None, None, |_, _, _| {})
}
