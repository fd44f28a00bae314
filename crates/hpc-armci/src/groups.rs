//! Groups of ranks, and the scopes inside each.

use std::ffi::c_int;
use std::ptr::null;

use hpc_collectives::Collectives;
use hpc_comm::Comm;
use hpc_comm::internal::ranks::{Partition, shm_groups};
use hpc_comm::mpi::ffi::MPI_Comm;
use hpc_comm::mpi::raw::AsRaw;
use hpc_comm::mpi::topology::SimpleCommunicator;

use crate::error::{Result, ensure, refusal};
use crate::job::null_communicator;

pub const SCOPE_ALL: c_int = 0;
pub const SCOPE_NODE: c_int = 1;
const SCOPE_MASTERS: c_int = 2;

/// C's `ARMCI_Group`. Programs copy it, and Global Arrays reads its communicator.
#[derive(Clone, Copy, PartialEq)]
#[repr(C)]
pub struct GroupHandle {
    comm: MPI_Comm,
    unused_comm: MPI_Comm,
    absolute_ranks: *const c_int,
    unused_ranks: *const c_int,
    pub rank: c_int,
    pub size: c_int,
}

impl GroupHandle {
    /// What a rank gets for a group that it is not in.
    pub fn null() -> Self {
        let (comm, ranks) = (null_communicator(), null());
        Self {
            comm,
            unused_comm: comm,
            absolute_ranks: ranks,
            unused_ranks: ranks,
            rank: -1,
            size: 0,
        }
    }
}

/// The ranks that take part in a collective.
pub struct Team {
    pub comm: Comm,
    /// The number that each has in the world group.
    pub absolute_ranks: Box<[c_int]>,
}

impl Team {
    /// Collective over `comm`.
    fn new(comm: Comm, absolute_rank: c_int) -> Result<Self> {
        Ok(Self { absolute_ranks: comm.allgather(&[absolute_rank])?.into(), comm })
    }

    /// Collective.
    fn split(&self, colour: usize, key: usize) -> Result<Self> {
        Self::new(self.comm.split(colour, key)?, self.absolute_ranks[self.comm.rank()])
    }

    pub fn rank_of(&self, absolute: c_int) -> Result<usize> {
        let rank = self.absolute_ranks.iter().position(|&rank| rank == absolute);
        rank.ok_or_else(|| refusal(format_args!("rank {absolute} is not in this group and scope")))
    }
}

pub struct Group {
    pub all: Team,
    domain: Team,
    /// The first rank of each domain. The others do not have it.
    masters: Option<Team>,
    communicator: SimpleCommunicator,
}

impl Group {
    /// Collective. The scopes are made now, since only their own ranks call when they are used.
    fn new(all: Team, domain_size: usize) -> Result<Self> {
        let domain = all.split(all.absolute_ranks[all.comm.rank()] as usize / domain_size, 0)?;
        let is_master = domain.comm.rank() == 0;
        let masters = Some(all.split(is_master.into(), 0)?).filter(|_| is_master);
        Ok(Self { communicator: all.comm.to_mpi()?, all, domain, masters })
    }

    pub fn handle(&self) -> GroupHandle {
        GroupHandle {
            comm: self.communicator.as_raw(),
            absolute_ranks: self.all.absolute_ranks.as_ptr(),
            rank: self.all.comm.rank() as c_int,
            size: self.all.comm.size() as c_int,
            ..GroupHandle::null()
        }
    }

    /// `None` if this rank is not in that scope.
    pub fn scope(&self, scope: c_int) -> Result<Option<&Team>> {
        match scope {
            SCOPE_ALL => Ok(Some(&self.all)),
            SCOPE_NODE => Ok(Some(&self.domain)),
            SCOPE_MASTERS => Ok(self.masters.as_ref()),
            _ => Err(refusal(format_args!("there is no scope {scope}"))),
        }
    }

    /// To ARMCI, a node is a set of ranks that share memory.
    pub fn nodes(&self) -> &Partition {
        shm_groups(&self.all.comm)
    }

    pub fn shares_memory(&self) -> bool {
        self.nodes().count() < self.all.comm.size()
    }
}

/// The groups that this rank is in.
pub struct Groups {
    /// Oldest first, so that all ranks free the last communicators in one order.
    live: Vec<Group>,
    pub default: GroupHandle,
    /// Each *domain* is this many absolute ranks in a row, which share memory.
    pub domain_size: usize,
}

/// Global Arrays assumes that domains are equal runs of ranks: otherwise it fails at its start, or
/// when it merges a mirrored array. So if the nodes are not, each rank is a domain, as in ARMCI-MPI.
fn domain_size(nodes: &Partition) -> usize {
    let size = nodes.members(0).len();
    let are_equal = (0..nodes.count()).all(|node| nodes.members(node).len() == size);
    if are_equal && nodes.is_contiguous() { size } else { 1 }
}

impl Groups {
    /// Collective.
    pub fn new(world: &Comm) -> Result<Self> {
        let domain_size = domain_size(shm_groups(world));
        let world = Group::new(Team::new(world.clone(), world.rank() as c_int)?, domain_size)?;
        Ok(Self { default: world.handle(), live: vec![world], domain_size })
    }

    #[inline]
    pub fn world(&self) -> &Group {
        &self.live[0]
    }

    fn position(&self, handle: GroupHandle) -> Result<usize> {
        ensure!(handle != GroupHandle::null(), "this rank is not in the group, or has freed it");
        let position = self.live.iter().position(|group| group.handle() == handle);
        position.ok_or_else(|| "the group was never created, or has been freed".into())
    }

    pub fn get(&self, handle: GroupHandle) -> Result<&Group> {
        Ok(&self.live[self.position(handle)?])
    }

    /// Checks that `handle` is a live group or the null group.
    pub fn check(&self, handle: GroupHandle) -> Result<GroupHandle> {
        if handle != GroupHandle::null() {
            self.position(handle)?;
        }
        Ok(handle)
    }

    /// Collective over `parent`, whose ranks `members` lists.
    pub fn create(&mut self, members: &[c_int], parent: GroupHandle) -> Result<GroupHandle> {
        let parent = &self.get(parent)?.all;
        let size = parent.comm.size();
        let absolute = |&member: &c_int| {
            let absolute = parent.absolute_ranks.get(member as usize).copied();
            absolute.ok_or_else(|| format!("there is no rank {member} in the parent's {size}"))
        };
        let wanted: Vec<c_int> =
            members.iter().map(absolute).collect::<std::result::Result<_, _>>()?;
        let Some(key) = members.iter().position(|&member| member as usize == parent.comm.rank())
        else {
            return parent.split(size, 0).map(|_| GroupHandle::null());
        };
        // Lists that differ are disjoint, so the first member tells them apart.
        let team = parent.split(members[0] as usize, key)?;
        ensure!(
            *team.absolute_ranks == wanted,
            "the list {members:?} repeats a rank, or one of its ranks has passed another list"
        );
        let group = Group::new(team, self.domain_size)?;
        let handle = group.handle();
        self.live.push(group);
        Ok(handle)
    }

    /// Collective over the group, since it frees the communicator.
    pub fn free(&mut self, handle: GroupHandle) -> Result {
        if handle != GroupHandle::null() {
            let position = self.position(handle)?;
            ensure!(position > 0, "the world group cannot be freed");
            self.live.remove(position);
        }
        Ok(())
    }
}
