//! Point-to-point calls on our own duplicate of a communicator.

use std::cell::RefCell;
use std::ffi::c_int;
use std::mem::MaybeUninit;

use slab::Slab;

use super::ffi::{self, MPI_Comm, MPI_Request, MPI_Status, ask, call, int};
use super::group::MpiGroup;
use super::window::MpiWindow;
use crate::transport::messages::{Handle, Transport};
use crate::transport::native::{NativeGroup, NativeType, RmaSupport};
use crate::transport::tags::Tag;
use crate::transport::window::RawWindow;

struct Request {
    raw: MPI_Request,
    is_receive: bool,
}

/// Its calls need MPI to be alive: every caller has passed a checkpoint, or asked the host.
pub(super) struct MpiTransport {
    comm: MPI_Comm,
    requests: RefCell<Slab<Request>>,
    rma_support: RmaSupport,
}

impl MpiTransport {
    pub fn new(comm: MPI_Comm, has_thread: bool) -> Self {
        let (library, components) = (ffi::library(), std::env::var("OMPI_MCA_osc"));
        let rma_support = match has_thread && ffi::is_old_open_mpi(&library) {
            // Some of its calls only work at their target, where the progress thread makes none.
            true => RmaSupport::Broken,
            false => rma_support(&library, &components.unwrap_or_default()),
        };
        Self { comm, requests: RefCell::default(), rma_support }
    }

    fn track(&self, raw: MPI_Request, is_receive: bool) -> Handle {
        Handle(self.requests.borrow_mut().insert(Request { raw, is_receive }))
    }
}

/// How the libraries on which the tests pass with one-sided calls start their descriptions.
/// MPICH's offspring share its interface but not its network code, so they do not count.
const TESTED: [&str; 4] =
    ["Open MPI v5.", "MPICH Version: 4.", "MPICH Version: 5.", "MVAPICH Version: 4."];

fn rma_support(library: &str, components: &str) -> RmaSupport {
    let avoids_rdma =
        !components.is_empty() && components.starts_with('^') == components.contains("rdma");
    // Open MPI 4's default component crashes in a 64-bit compare-and-swap. Intel's library confuses
    // the windows of communicators with different ranks: a get reads from the wrong one.
    if (ffi::is_old_open_mpi(library) && !avoids_rdma) || library.starts_with("Intel") {
        RmaSupport::Broken
    } else if TESTED.iter().any(|tested| library.starts_with(tested)) {
        RmaSupport::Preferred
    } else {
        RmaSupport::OnRequest
    }
}

fn received_len(status: &MPI_Status) -> usize {
    // SAFETY: the status is that of a finished receive or probe.
    let count: c_int = unsafe { ask!(MPI_Get_count(status, ffi::datatype(NativeType::U8))) };
    count as usize
}

impl Transport for MpiTransport {
    unsafe fn send(&self, dest: usize, tag: Tag, data: *const [u8], synchronous: bool) -> Handle {
        let (start, count, byte) =
            (ffi::address(data), int(data.len()), ffi::datatype(NativeType::U8));
        // SAFETY: the caller vouches for `data`.
        let raw = unsafe {
            match synchronous {
                true => ask!(MPI_Issend(start, count, byte, int(dest), tag.into(), self.comm)),
                false => ask!(MPI_Isend(start, count, byte, int(dest), tag.into(), self.comm)),
            }
        };
        self.track(raw, false)
    }

    fn probe(&self, tag: Tag) -> Option<(usize, usize)> {
        let mut found = 0;
        // SAFETY: a probe touches only its results.
        let status: MPI_Status =
            unsafe { ask!(MPI_Iprobe(ffi::RSMPI_ANY_SOURCE, tag.into(), self.comm, &mut found)) };
        (found != 0).then(|| (status.MPI_SOURCE as usize, received_len(&status)))
    }

    unsafe fn receive(&self, source: usize, tag: Tag, into: *mut [u8]) -> Handle {
        let (start, count, byte) =
            (ffi::address(into), int(into.len()), ffi::datatype(NativeType::U8));
        // SAFETY: the caller vouches for `into`, and for the message's length.
        let raw =
            unsafe { ask!(MPI_Irecv(start, count, byte, int(source), tag.into(), self.comm)) };
        self.track(raw, true)
    }

    fn test(&self, handle: Handle) -> Option<usize> {
        if ffi::is_finalized() {
            return None;
        }
        let (mut requests, mut done) = (self.requests.borrow_mut(), 0);
        // SAFETY: the request is in flight, since a handle is tested only until it is done.
        let status = unsafe { ask!(MPI_Test(&mut requests[handle.0].raw, &mut done)) };
        (done != 0)
            .then(|| if requests.remove(handle.0).is_receive { received_len(&status) } else { 0 })
    }

    fn cancel(&self, handle: Handle) {
        let raw = &mut self.requests.borrow_mut().remove(handle.0).raw;
        // SAFETY: as in `test`. A cancelled receive finishes whatever other ranks do.
        unsafe {
            call!(MPI_Cancel(raw));
            call!(MPI_Wait(raw, MaybeUninit::zeroed().as_mut_ptr()));
        }
    }

    fn twin(&self) -> Box<dyn Transport> {
        Box::new(Self { requests: RefCell::default(), ..*self })
    }

    fn rma_support(&self) -> RmaSupport {
        self.rma_support
    }

    unsafe fn window(
        &self,
        addresses: &[usize],
        memory: *mut [u8],
        element: Option<NativeType>,
    ) -> Option<Box<dyn RawWindow>> {
        let comm = MpiGroup::new(self.comm, addresses).create();
        // SAFETY: the communicator is new, and the caller vouches for `memory`.
        Some(Box::new(unsafe { MpiWindow::new(comm, memory, element) }?))
    }

    fn native_group(&self, addresses: &[usize]) -> Option<Box<dyn NativeGroup>> {
        Some(Box::new(MpiGroup::new(self.comm, addresses)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn open_mpi_4_makes_windows_only_without_its_rdma_component() {
        for components in ["", "rdma", "sm,rdma", "^ucx"] {
            assert_eq!(
                rma_support("Open MPI v4.1.4", components),
                RmaSupport::Broken,
                "{components}"
            );
        }
        for components in ["sm,pt2pt", "ucx", "^rdma"] {
            assert_eq!(
                rma_support("Open MPI v4.1.4", components),
                RmaSupport::OnRequest,
                "{components}"
            );
        }
    }

    #[test]
    fn only_tested_libraries_make_windows_by_default() {
        for library in ["Open MPI v5.0.11", "MPICH Version: 4.0.2", "MPICH Version: 5.0.2"] {
            assert_eq!(rma_support(library, ""), RmaSupport::Preferred, "{library}");
        }
        let cray = "MPI VERSION : CRAY MPICH version 8.1.28.29 (ANL base 3.4a2)";
        let others = ["MVAPICH2 Version : 2.3.7", "MPICH Version: 3.4.3", "Open MPI v10.4.0", ""];
        for library in others.into_iter().chain([cray]) {
            assert_eq!(rma_support(library, ""), RmaSupport::OnRequest, "{library}");
        }
        let intel = "Intel(R) MPI Library 2021.18.1 for Linux* OS";
        assert_eq!(rma_support(intel, ""), RmaSupport::Broken);
    }
}
