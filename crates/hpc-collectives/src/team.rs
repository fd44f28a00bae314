//! The ranks that take part in a step between nodes.

use hpc_comm::Comm;
use hpc_comm::internal::collective::NativeTeam;
use hpc_comm::internal::ranks::{Partition, distances, shm_groups};

use crate::lanes::Lanes;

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
    /// The leader of this lane.
    Lane(usize, Lanes),
    Last,
    /// The first, except in the group of this rank.
    Around(usize),
}

impl<'a> Team<'a> {
    pub fn everyone(comm: &'a Comm) -> Self {
        Self { index: comm.rank(), count: comm.size(), choice: Choice::All, ..Self::leaders(comm) }
    }

    /// The first rank of each shm group. `index` is this rank's group, even if it is not the
    /// leader.
    pub fn leaders(comm: &'a Comm) -> Self {
        let shm_groups = shm_groups(comm);
        let (index, count) = (shm_groups.part_of(comm.rank()), shm_groups.count());
        Self { index, count, shm_groups, choice: Choice::Lane(0, Lanes::ONE) }
    }

    /// The leaders of `lane`. `index` is as for [`Team::leaders`].
    pub fn of_lane(comm: &'a Comm, lane: usize, lanes: Lanes) -> Self {
        Self { choice: Choice::Lane(lane, lanes), ..Self::leaders(comm) }
    }

    /// Lends out the leaders of a lane, in the form that MPI's own collectives take.
    pub async fn as_native<R>(self, call: impl AsyncFnOnce(NativeTeam<'_>) -> R) -> R {
        let Choice::Lane(lane, lanes) = self.choice else { unreachable!("only lanes use MPI") };
        // The leaders depend only on the lane's place between 0 and 1.
        let number = (lane << 16) / lanes.count();
        call(NativeTeam { number, rank_of: &|index| self.rank_of(index) }).await
    }

    /// The leaders, with `root` in place of its group's. `index` is as for [`Team::leaders`].
    pub fn around(comm: &'a Comm, root: usize) -> Self {
        Self { choice: Choice::Around(root), ..Self::leaders(comm) }
    }

    /// The index of the member that stands for `rank`.
    pub fn index_of(self, rank: usize) -> usize {
        if matches!(self.choice, Choice::All) { rank } else { self.shm_groups.part_of(rank) }
    }

    /// The last rank of each shm group. `index` is as for [`Team::leaders`].
    pub fn last_of_each_shm_group(comm: &'a Comm) -> Self {
        Self { choice: Choice::Last, ..Self::leaders(comm) }
    }

    pub fn rank_of(self, index: usize) -> usize {
        let members = || self.shm_groups.members(index);
        match self.choice {
            Choice::All => index,
            Choice::Around(root) if self.shm_groups.part_of(root) == index => root,
            Choice::Lane(0, _) | Choice::Around(_) => self.shm_groups.leader(index),
            Choice::Lane(lane, lanes) => members().get(lanes.leader(lane, members().len())),
            Choice::Last => members().get(members().len() - 1),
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

/// A long call handles this many bytes at a time, inside and between nodes. A segment should stay
/// in the cache, yet grows with the number of shm groups, so that the messages between them stay
/// long.
pub(crate) fn segment_len(comm: &Comm) -> usize {
    (shm_groups(comm).count() << 20).clamp(4 << 20, 32 << 20)
}
