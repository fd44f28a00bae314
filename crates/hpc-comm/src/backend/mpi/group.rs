//! MPI's own communicators for some of our ranks.
//!
//! `MPI_Comm_free` is collective, and may wait for the other ranks. So no drop calls it: a
//! communicator is freed inside a call that all of its ranks make, or when MPI is finalized.

use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::mem::ManuallyDrop;

use super::ffi::{self, MPI_Comm, ask, call, int};
use crate::transport::native::{NativeGroup, NativeOp, NativeType};
use crate::transport::tags;

/// MPICH has room for 2,046 communicators. Further groups make one for each collective.
const MOST_KEPT: usize = 512;

/// A communicator for collectives. They block and so never overlap, which lets all groups of the
/// same ranks share it.
struct Kept {
    parent: MPI_Comm,
    ranks: Vec<c_int>,
    comm: MPI_Comm,
}

// It has no destructor, since a host may finalize from `atexit`, which comes after those.
thread_local! {
    static KEPT: ManuallyDrop<RefCell<Vec<Kept>>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

/// Frees the kept communicators, oldest first. Collective. That cannot deadlock: making one blocks,
/// so all ranks have made theirs in the same order.
pub(super) fn free_all() {
    for Kept { mut comm, .. } in KEPT.with(|kept| kept.take()) {
        // SAFETY: the communicator is ours, and MPI is being finalized.
        unsafe { call!(MPI_Comm_free(&mut comm)) };
    }
}

pub(super) struct MpiGroup {
    parent: MPI_Comm,
    ranks: Vec<c_int>,
    kept: Cell<Option<MPI_Comm>>,
}

impl MpiGroup {
    /// `addresses` are ranks of `parent`.
    pub fn new(parent: MPI_Comm, addresses: &[usize]) -> Self {
        Self { parent, ranks: addresses.iter().copied().map(int).collect(), kept: Cell::new(None) }
    }

    /// A new communicator, for the caller to free. Blocks until all ranks have called it.
    pub fn create(&self) -> MPI_Comm {
        let Self { parent, ref ranks, .. } = *self;
        // SAFETY: the ranks are distinct members of `parent`, and both groups are ours to free.
        unsafe {
            let mut all = ask!(MPI_Comm_group(parent));
            let mut chosen = ask!(MPI_Group_incl(all, int(ranks.len()), ranks.as_ptr()));
            let comm = ask!(MPI_Comm_create_group(parent, chosen, tags::CREATE_GROUP.into()));
            call!(MPI_Group_free(&mut chosen));
            call!(MPI_Group_free(&mut all));
            call!(MPI_Comm_set_errhandler(comm, ffi::RSMPI_ERRORS_RETURN));
            comm
        }
    }

    /// Lends a communicator to `collective`, which all ranks make.
    fn with_comm(&self, collective: impl FnOnce(MPI_Comm)) {
        let is_ours = |kept: &&Kept| kept.parent == self.parent && kept.ranks == self.ranks;
        let find = || KEPT.with(|kept| kept.borrow().iter().find(is_ours).map(|kept| kept.comm));
        if let Some(comm) = self.kept.get().or_else(find) {
            self.kept.set(Some(comm));
            return collective(comm);
        }
        let mut comm = self.create();
        let is_kept = ffi::holds_on_all(comm, KEPT.with(|kept| kept.borrow().len() < MOST_KEPT));
        collective(comm);
        if is_kept {
            let ours = Kept { parent: self.parent, ranks: self.ranks.clone(), comm };
            KEPT.with(|kept| kept.borrow_mut().push(ours));
        } else {
            // SAFETY: the communicator is ours, and all of its ranks free it here.
            unsafe { call!(MPI_Comm_free(&mut comm)) };
        }
    }
}

/// `MPI_Allreduce` may round differently on each rank. Here each element is reduced only once.
///
/// The blocks are equal, since MPICH's `MPI_Allgatherv` takes twice as long as its
/// `MPI_Allgather`. Rank 0 also reduces what is left over: in place, MPICH aborts if a later
/// block is longer than all before it.
fn allreduce(comm: MPI_Comm, ranks: usize, data: &mut [u8], element: NativeType, op: NativeOp) {
    let (size, datatype) = (element.size(), ffi::datatype(element));
    let (block, left_over) = (data.len() / size / ranks, data.len() / size % ranks);
    let mut counts = vec![int(block); ranks];
    counts[0] += int(left_over);
    // SAFETY: the counts add up to `data`'s length, which the ranks have agreed on.
    unsafe {
        let rank: c_int = ask!(MPI_Comm_rank(comm));
        let (in_place, op) = (ffi::hpc_comm_in_place(), ffi::operation(op));
        let all = ffi::address(&raw mut *data);
        call!(MPI_Reduce_scatter(in_place, all, counts.as_ptr(), datatype, op, comm));
        if rank > 0 {
            // In place, this rank's block lands at the start.
            data.copy_within(..block * size, (left_over + rank as usize * block) * size);
        }
        let blocks = ffi::address(&raw mut data[left_over * size..]);
        call!(MPI_Allgather(in_place, 0, datatype, blocks, int(block), datatype, comm));
    }
    if left_over > 0 {
        broadcast(comm, &mut data[..left_over * size], 0);
    }
}

fn broadcast(comm: MPI_Comm, data: &mut [u8], root: usize) {
    let (count, byte) = (int(data.len()), ffi::datatype(NativeType::U8));
    // SAFETY: the ranks have agreed on the length and the root.
    unsafe { call!(MPI_Bcast(ffi::address(&raw mut *data), count, byte, int(root), comm)) };
}

impl NativeGroup for MpiGroup {
    fn allreduce(&self, data: &mut [u8], element: NativeType, op: NativeOp) {
        self.with_comm(|comm| allreduce(comm, self.ranks.len(), data, element, op));
    }

    fn broadcast(&self, data: &mut [u8], root: usize) {
        self.with_comm(|comm| broadcast(comm, data, root));
    }
}
