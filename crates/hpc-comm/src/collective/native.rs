//! The steps of a collective that MPI's own collectives take.

use std::rc::Rc;

use super::context::CollectiveCtx;
use crate::transport::native::{NativeGroup, NativeOp, NativeType};

/// One rank of each shm group, which together make a step between the groups.
#[derive(Clone, Copy)]
pub struct NativeTeam<'t> {
    /// Equal numbers on one `Comm` must mean the same ranks.
    pub number: usize,
    /// The rank that stands for a shm group.
    pub rank_of: &'t dyn Fn(usize) -> usize,
}

impl CollectiveCtx<'_> {
    /// Reduces `data` over the `team` with MPI's own collectives. Exactly its ranks must call it.
    /// Returns `false` on all of them if there is no MPI, or the call must not block.
    pub async fn native_allreduce(
        &mut self,
        team: NativeTeam<'_>,
        data: &mut [u8],
        element: NativeType,
        op: NativeOp,
    ) -> bool {
        let Some(group) = self.native_team(team).await else { return false };
        let (next, moved) = (self.next_in(team), data.len() / self.comm().shm_groups().count());
        self.channel().count_sent(next, 2 * (data.len() - moved));
        self.channel().count_received(next, 2 * (data.len() - moved));
        let piece = self.comm().endpoint().message_limit() / element.size() * element.size();
        data.chunks_mut(piece).for_each(|piece| group.allreduce(piece, element, op));
        true
    }

    /// Like [`CollectiveCtx::native_allreduce`], to copy `data` from the team's rank in `shm_group`
    /// to the others.
    pub async fn native_broadcast(
        &mut self,
        team: NativeTeam<'_>,
        data: &mut [u8],
        shm_group: usize,
    ) -> bool {
        let Some(group) = self.native_team(team).await else { return false };
        // MPI does not say who forwards to whom, so the traffic counts as that of a chain.
        let (root, next) = ((team.rank_of)(shm_group), self.next_in(team));
        if next != root {
            self.channel().count_sent(next, data.len());
        }
        if root != self.comm().rank() {
            self.channel().count_received(root, data.len());
        }
        let limit = self.comm().endpoint().message_limit();
        data.chunks_mut(limit).for_each(|piece| group.broadcast(piece, shm_group));
        true
    }

    /// Stands for MPI's choice of peers in the counts of traffic.
    fn next_in(&self, team: NativeTeam<'_>) -> usize {
        let shm_groups = self.comm().shm_groups();
        (team.rank_of)((shm_groups.part_of(self.comm().rank()) + 1) % shm_groups.count())
    }

    async fn native_team(&self, team: NativeTeam<'_>) -> Option<Rc<dyn NativeGroup>> {
        if !self.is_blocking() {
            return None;
        }
        // MPI's calls block, and until then our peers may need our sends.
        self.channel().flush().await;
        let (comm, mut teams) = (self.comm(), self.comm().turns().teams.borrow_mut());
        let make = || {
            let address = |shm_group| self.channel().address((team.rank_of)(shm_group));
            let addresses = Vec::from_iter((0..comm.shm_groups().count()).map(address));
            comm.endpoint().carrier.transport.native_group(&addresses).map(Rc::from)
        };
        teams.entry(team.number).or_insert_with(make).clone()
    }

    /// MPI's communicator for all ranks, which must call this straight after a header exchange.
    #[cfg(feature = "mpi")]
    pub(crate) async fn native_group(&mut self) -> Option<Box<dyn NativeGroup>> {
        self.channel().flush().await;
        let addresses: Vec<_> =
            (0..self.comm().size()).map(|rank| self.channel().address(rank)).collect();
        self.comm().endpoint().carrier.transport.native_group(&addresses)
    }
}
