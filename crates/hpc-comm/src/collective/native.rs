//! The steps of a collective that MPI's own collectives take.

use super::context::CollectiveCtx;
use crate::transport::native::{NativeGroup, NativeOp, NativeType};

impl<'a> CollectiveCtx<'a> {
    /// Reduces `data` over the leaders of the shm groups with MPI's own collectives. Exactly the
    /// leaders must call it. Returns `false` on all of them if there is no MPI, or the call must
    /// not block.
    pub async fn native_allreduce(
        &mut self,
        data: &mut [u8],
        element: NativeType,
        op: NativeOp,
    ) -> bool {
        let Some(leaders) = self.native_leaders().await else { return false };
        let (next, moved) = (self.next_leader(), data.len() / self.comm().shm_groups().count());
        self.channel().count_sent(next, 2 * (data.len() - moved));
        self.channel().count_received(next, 2 * (data.len() - moved));
        let piece = self.comm().endpoint().message_limit() / element.size() * element.size();
        data.chunks_mut(piece).for_each(|piece| leaders.allreduce(piece, element, op));
        true
    }

    /// Like [`CollectiveCtx::native_allreduce`], to copy `data` from the leader of `shm_group` to
    /// the others.
    pub async fn native_broadcast(&mut self, data: &mut [u8], shm_group: usize) -> bool {
        let Some(leaders) = self.native_leaders().await else { return false };
        match self.comm().shm_groups().leader(shm_group) {
            root if root == self.comm().rank() => {
                self.channel().count_sent(self.next_leader(), data.len());
            }
            root => self.channel().count_received(root, data.len()),
        }
        let limit = self.comm().endpoint().message_limit();
        data.chunks_mut(limit).for_each(|piece| leaders.broadcast(piece, shm_group));
        true
    }

    /// Stands for MPI's choice of peers in the counts of traffic.
    fn next_leader(&self) -> usize {
        let shm_groups = self.comm().shm_groups();
        shm_groups.leader((shm_groups.part_of(self.comm().rank()) + 1) % shm_groups.count())
    }

    async fn native_leaders(&self) -> Option<&'a dyn NativeGroup> {
        if !self.is_blocking() {
            return None;
        }
        // MPI's calls block, and until then our peers may need our sends.
        self.channel().flush().await;
        let (shm_groups, endpoint) = (self.comm().shm_groups(), self.comm().endpoint());
        let leaders = self.comm().turns().leaders.get_or_init(|| {
            let address = |shm_group| self.channel().address(shm_groups.leader(shm_group));
            endpoint
                .carrier
                .transport
                .native_group(&(0..shm_groups.count()).map(address).collect::<Vec<_>>())
        });
        leaders.as_deref()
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
