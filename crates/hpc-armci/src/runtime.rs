//! All that a rank keeps from `ARMCI_Init` to `ARMCI_Finalize`.

use std::ffi::c_int;

use hpc_comm::Comm;
use hpc_comm::internal::progress::has_thread;

use crate::error::Result;
use crate::groups::Groups;
use crate::job::print_line;
use crate::mutexes::Mutexes;
use crate::one_sided::OneSided;

pub struct Runtime {
    pub memory: OneSided,
    pub mutexes: Option<Mutexes>,
    pub groups: Groups,
    pub world: Comm,
    /// The calls of `ARMCI_Init` that no `ARMCI_Finalize` has matched yet.
    pub users: usize,
}

impl Runtime {
    /// Collective.
    pub fn new(world: Comm) -> Result<Self> {
        let groups = Groups::new(&world)?;
        if world.rank() == 0 && groups.world().nodes().count() > 1 && !has_thread(&world) {
            let cause = match world.node_count() {
                1 => "some ranks share no memory, and a job on one node has no progress thread",
                _ => "HPC_PROGRESS is off",
            };
            print_line(format_args!(
                "warning: ARMCI: {cause}, so a rank serves the others only during its calls to ARMCI, \
                 and the job may hang if it waits anywhere else"
            ));
        }
        Ok(Self { memory: OneSided::new(&world), mutexes: None, groups, world, users: 1 })
    }

    /// Checks an absolute rank.
    #[inline]
    pub fn rank(&self, rank: c_int) -> Result<usize> {
        self.memory.allocations.rank(rank)
    }

    /// Collective.
    pub fn barrier(&mut self) -> Result {
        self.memory.fence(None)?;
        Ok(self.world.barrier()?)
    }

    /// Collective. It frees all that the program has left.
    pub fn finish(mut self) -> Result {
        self.mutexes.take().map_or(Ok(()), Mutexes::destroy)?;
        self.barrier()
    }
}
