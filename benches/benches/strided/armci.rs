//! The same puts and gets through ARMCI-MPI, with its default settings.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_long};

use hpc_benches::{BoxError, Comm, Timer};

use crate::patches::{Calls, Operation, Remote};
use crate::{EDGE, repeat_warm};

unsafe extern "C" {
    /// Only ARMCI-MPI has this name, so the other calls fail if the linker takes them from `hpc-armci`.
    #[link_name = "PARMCI_Init"]
    fn ARMCI_Init() -> c_int;
    fn ARMCI_Finalize() -> c_int;
    fn ARMCI_Malloc(starts: *mut *mut f64, bytes: c_long) -> c_int;
    fn ARMCI_Free(start: *mut f64) -> c_int;
    fn ARMCI_Barrier();
    fn ARMCI_Fence(rank: c_int);
    fn ARMCI_PutS(
        from: *const f64,
        from_strides: *const c_int,
        to: *mut f64,
        to_strides: *const c_int,
        counts: *const c_int,
        levels: c_int,
        rank: c_int,
    ) -> c_int;
    fn ARMCI_GetS(
        from: *const f64,
        from_strides: *const c_int,
        to: *mut f64,
        to_strides: *const c_int,
        counts: *const c_int,
        levels: c_int,
        rank: c_int,
    ) -> c_int;
}

/// ARMCI from its start to its end, with one array on each rank of `MPI_COMM_WORLD`.
pub struct Arrays {
    /// Each is an address on its own rank.
    starts: Vec<*mut f64>,
    own: *mut f64,
    len: usize,
}

impl Arrays {
    pub fn new(comm: &Comm, len: usize) -> Result<Self, BoxError> {
        let mut starts = vec![std::ptr::null_mut(); comm.size()];
        comm.barrier()?;
        // SAFETY: MPI is alive, and there is room for an address from each rank.
        unsafe {
            assert_eq!(ARMCI_Init(), 0);
            assert_eq!(ARMCI_Malloc(starts.as_mut_ptr(), 8 * len as c_long), 0);
            starts[comm.rank()].write_bytes(0, len);
        }
        Ok(Self { own: starts[comm.rank()], starts, len })
    }
}

impl Remote for Arrays {
    fn local(&mut self) -> &mut [f64] {
        // SAFETY: other ranks use these elements only between the barriers of `time`.
        unsafe { std::slice::from_raw_parts_mut(self.own, self.len) }
    }

    fn time(&mut self, calls: Calls<'_>, timer: &mut Timer<'_>) -> Result<usize, BoxError> {
        let (Calls { operation, patch, target, data }, mut count) = (calls, 0);
        let ([planes, rows, columns], edge) = (patch.shape.map(|len| len as c_int), EDGE as c_int);
        let counts = [8 * columns, rows, planes];
        let (packed, spread) = ([8 * columns, 8 * columns * rows], [8 * edge, 8 * edge * edge]);
        let (counts, packed, spread) = (counts.as_ptr(), packed.as_ptr(), spread.as_ptr());
        let (local, remote) = (data.as_mut_ptr(), self.starts[target].wrapping_add(patch.offset()));
        let rank = target as c_int;
        // SAFETY: `data` holds the patch, which lies inside the target's array.
        unsafe {
            ARMCI_Barrier();
            repeat_warm(timer, || {
                count += 1;
                match operation {
                    Operation::Put => ARMCI_PutS(local, packed, remote, spread, counts, 2, rank),
                    Operation::Get => ARMCI_GetS(remote, spread, local, packed, counts, 2, rank),
                    Operation::Accumulate => unreachable!("there is no such row"),
                };
                ARMCI_Fence(rank);
                Ok(())
            })?;
            ARMCI_Barrier();
        }
        Ok(count)
    }
}

impl Drop for Arrays {
    fn drop(&mut self) {
        // SAFETY: all ranks come here at the same point, while MPI is alive.
        unsafe {
            ARMCI_Free(self.own);
            ARMCI_Finalize();
        }
    }
}
