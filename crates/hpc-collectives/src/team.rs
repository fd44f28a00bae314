//! The ranks that take part in a step between nodes.

use hpc_comm::Comm;
use hpc_comm::internal::ranks::{Partition, shm_groups};

/// Either one rank of each shm group or all ranks, numbered from 0.
#[derive(Clone, Copy)]
pub(crate) struct Team<'a> {
    pub index: usize,
    pub count: usize,
    shm_groups: &'a Partition,
    choice: Choice,
}

#[derive(Clone, Copy)]
enum Choice {
    All,
    First,
    Last,
}

impl<'a> Team<'a> {
    pub fn everyone(comm: &'a Comm) -> Self {
        Self {
            index: comm.rank(),
            count: comm.size(),
            shm_groups: shm_groups(comm),
            choice: Choice::All,
        }
    }

    /// The first rank of each shm group. `index` is this rank's shm group, even if it is not in the
    /// team.
    pub fn leaders(comm: &'a Comm) -> Self {
        let shm_groups = shm_groups(comm);
        Self {
            index: shm_groups.part_of(comm.rank()),
            count: shm_groups.count(),
            shm_groups,
            choice: Choice::First,
        }
    }

    /// Like [`Team::leaders`], with the last rank of each shm group.
    pub fn last_of_each_shm_group(comm: &'a Comm) -> Self {
        Self { choice: Choice::Last, ..Self::leaders(comm) }
    }

    pub fn rank_of(self, index: usize) -> usize {
        match self.choice {
            Choice::All => index,
            Choice::First => self.shm_groups.leader(index),
            Choice::Last => {
                self.shm_groups.members(index)[self.shm_groups.members(index).len() - 1] as usize
            }
        }
    }

    pub fn includes(self, comm: &Comm) -> bool {
        self.rank_of(self.index) == comm.rank()
    }

    /// 1, 2, 4 and so on, below the team's size.
    pub fn distances(self) -> impl Iterator<Item = usize> {
        distances(self.count)
    }
}

/// 1, 2, 4 and so on, below `count`.
pub(crate) fn distances(count: usize) -> impl Iterator<Item = usize> {
    (0..usize::BITS).map(|bit| 1 << bit).take_while(move |&distance| distance < count)
}

/// The bytes that go through all levels of a long call before the next ones start. They should stay
/// in the cache, but the pieces that nodes exchange must not become small.
pub(crate) fn segment_len(comm: &Comm) -> usize {
    (shm_groups(comm).count() << 20).clamp(4 << 20, 32 << 20)
}
