//! MPI's own communicator for some of our ranks.

use std::ffi::c_int;
use std::rc::Rc;

use super::ffi::{self, MPI_Comm, ask, call, int};
use super::window::MpiWindow;
use crate::net::native::{NativeGroup, NativeOp, NativeType, NativeWindow};
use crate::net::tags;

pub(super) struct MpiGroup {
    pub comm: MPI_Comm,
    size: usize,
}

impl MpiGroup {
    /// Blocks until all of `addresses`, which are ranks of `parent`, have called it.
    pub fn new(parent: MPI_Comm, addresses: &[usize]) -> Self {
        let ranks: Vec<c_int> = addresses.iter().copied().map(int).collect();
        // SAFETY: the ranks are distinct members of `parent`, and both groups are ours to free.
        unsafe {
            let mut all = ask!(MPI_Comm_group(parent));
            let mut chosen = ask!(MPI_Group_incl(all, int(ranks.len()), ranks.as_ptr()));
            let comm = ask!(MPI_Comm_create_group(parent, chosen, tags::CREATE_GROUP.into()));
            call!(MPI_Group_free(&mut chosen));
            call!(MPI_Group_free(&mut all));
            call!(MPI_Comm_set_errhandler(comm, ffi::RSMPI_ERRORS_RETURN));
            Self { comm, size: ranks.len() }
        }
    }
}

impl Drop for MpiGroup {
    fn drop(&mut self) {
        if !ffi::is_finalized() {
            // SAFETY: the communicator is ours. No MPI waits for other ranks in this call.
            unsafe { call!(MPI_Comm_free(&mut self.comm)) };
        }
    }
}

impl NativeGroup for MpiGroup {
    /// `MPI_Allreduce` may round differently on each rank. Here each element is reduced only once.
    ///
    /// The blocks are equal, since MPICH's `MPI_Allgatherv` takes twice as long as its
    /// `MPI_Allgather`. Rank 0 also reduces what is left over: in place, MPICH aborts if a later
    /// block is longer than all before it.
    fn allreduce(&self, data: &mut [u8], element: NativeType, op: NativeOp) {
        let (size, datatype) = (element.size(), ffi::datatype(element));
        let (block, left_over) = (data.len() / size / self.size, data.len() / size % self.size);
        let mut counts = vec![int(block); self.size];
        counts[0] += int(left_over);
        // SAFETY: the counts add up to `data`'s length, which the ranks have agreed on.
        unsafe {
            let rank: c_int = ask!(MPI_Comm_rank(self.comm));
            let (in_place, op) = (ffi::hpc_comm_in_place(), ffi::operation(op));
            let all = ffi::address(&raw mut *data);
            call!(MPI_Reduce_scatter(in_place, all, counts.as_ptr(), datatype, op, self.comm));
            if rank > 0 {
                // In place, this rank's block lands at the start.
                data.copy_within(..block * size, (left_over + rank as usize * block) * size);
            }
            let blocks = ffi::address(&raw mut data[left_over * size..]);
            call!(MPI_Allgather(in_place, 0, datatype, blocks, int(block), datatype, self.comm));
        }
        if left_over > 0 {
            self.broadcast(&mut data[..left_over * size], 0);
        }
    }

    fn broadcast(&self, data: &mut [u8], root: usize) {
        let (count, byte) = (int(data.len()), ffi::datatype(NativeType::U8));
        // SAFETY: the ranks have agreed on the length and the root.
        unsafe {
            call!(MPI_Bcast(ffi::address(&raw mut *data), count, byte, int(root), self.comm))
        };
    }

    unsafe fn window(
        &self,
        memory: *mut [u8],
        lens: Rc<[usize]>,
        element: Option<NativeType>,
    ) -> Option<Box<dyn NativeWindow>> {
        // SAFETY: the caller vouches for `memory`.
        Some(Box::new(unsafe { MpiWindow::new(self.comm, memory, lens, element) }?))
    }
}
