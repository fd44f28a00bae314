//! How the ranks of a node share the traffic of a call between the nodes.
//!
//! The data is cut into *lanes*. In each shm group one rank is a lane's *leader*, and the leaders of a
//! lane form a team of their own. In a group with fewer ranks than lanes, a rank leads a run of them.

use std::ops::Range;

use hpc_comm::Comm;
use hpc_comm::internal::ranks::shm_groups;

/// A lane's leader reduces its share of the whole node's data, so many are better. But a rank that is
/// alone on its node leads them all, each with an MPI communicator.
const MOST_FOR_LONG_DATA: usize = 32;
/// With less, a lane's messages would cost more in overhead than they gain.
const FEWEST_BYTES: usize = 4 << 10;

/// A number of lanes, which is the same on all ranks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Lanes(usize);

impl Lanes {
    pub const ONE: Self = Self(1);

    /// For `bytes` that each node sends or receives whole.
    pub fn for_long_data(comm: &Comm, bytes: usize) -> Self {
        // Each number of lanes may need MPI communicators of its own, so there are few numbers.
        Self(1 << Self::for_bundles(comm, bytes).0.min(MOST_FOR_LONG_DATA).ilog2())
    }

    /// For the `bytes` that a node has for all others together. Every rank may get a lane.
    pub fn for_bundles(comm: &Comm, bytes: usize) -> Self {
        match shm_groups(comm) {
            groups if groups.count() == 1 => Self::ONE,
            groups => Self((bytes / FEWEST_BYTES).clamp(1, groups.largest().next_power_of_two())),
        }
    }

    pub fn count(self) -> usize {
        self.0
    }

    /// The position of the leader of `lane` among so many `members`. Leaders are evenly spread, and so
    /// near different ports.
    pub fn leader(self, lane: usize, members: usize) -> usize {
        lane * members / self.0
    }

    /// The lanes that the member at `index` leads.
    pub fn led_by(self, index: usize, members: usize) -> Range<usize> {
        (index * self.0).div_ceil(members)..((index + 1) * self.0).div_ceil(members)
    }

    /// A lane that the member at `index` leads, or else the last that a member before it leads.
    pub fn nearest(self, index: usize, members: usize) -> usize {
        self.led_by(index, members).end - 1
    }

    /// The lanes that this rank leads.
    pub fn own(self, comm: &Comm) -> Range<usize> {
        let (groups, rank) = (shm_groups(comm), comm.rank());
        self.led_by(groups.index_in_part(rank), groups.members(groups.part_of(rank)).len())
    }

    /// The share of `lanes` in so many `units`.
    pub fn share(self, lanes: Range<usize>, units: usize) -> Range<usize> {
        let start = |lane| (units as u128 * lane as u128 / self.0 as u128) as usize;
        start(lanes.start)..start(lanes.end)
    }

    /// The units that each of so many `members` holds, once the lanes' teams are done.
    pub fn shares(self, members: usize, units: usize) -> Vec<Range<usize>> {
        (0..members).map(|index| self.share(self.led_by(index, members), units)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_lane_has_one_leader_and_the_shares_tile_the_data() {
        for (lanes, members) in (1..20).flat_map(|lanes| (1..20).map(move |m| (Lanes(lanes), m))) {
            for lane in 0..lanes.count() {
                let leaders = (0..members).filter(|&m| lanes.led_by(m, members).contains(&lane));
                assert!(leaders.eq([lanes.leader(lane, members)]));
            }
            assert!(lanes.shares(members, 37).into_iter().flatten().eq(0..37));
        }
    }
}
