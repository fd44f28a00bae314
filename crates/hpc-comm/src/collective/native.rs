//! The steps of a collective that MPI's own collectives take.

use super::session::Session;
use crate::net::native::{NativeGroup, NativeOp, NativeType};

impl<'a> Session<'a> {
    /// Reduces `data` over the leaders of the cells with MPI's own collectives. Exactly the leaders
    /// must call it. Returns `false` on all of them if there is no MPI, or the session must not block.
    pub async fn native_allreduce(
        &mut self,
        data: &mut [u8],
        element: NativeType,
        op: NativeOp,
    ) -> bool {
        let Some(leaders) = self.native_leaders().await else { return false };
        let (next, moved) = (self.next_leader(), data.len() / self.comm().cells().count());
        self.channel().count_sent(next, 2 * (data.len() - moved));
        self.channel().count_received(next, 2 * (data.len() - moved));
        let piece = self.comm().endpoint().message_limit() / element.size() * element.size();
        data.chunks_mut(piece).for_each(|piece| leaders.allreduce(piece, element, op));
        true
    }

    /// Like [`Session::native_allreduce`], to copy `data` from the leader of `cell` to the others.
    pub async fn native_broadcast(&mut self, data: &mut [u8], cell: usize) -> bool {
        let Some(leaders) = self.native_leaders().await else { return false };
        match self.comm().cells().leader(cell) {
            root if root == self.comm().rank() => {
                self.channel().count_sent(self.next_leader(), data.len());
            }
            root => self.channel().count_received(root, data.len()),
        }
        let limit = self.comm().endpoint().message_limit();
        data.chunks_mut(limit).for_each(|piece| leaders.broadcast(piece, cell));
        true
    }

    /// Stands for MPI's choice of peers in the counts of traffic.
    fn next_leader(&self) -> usize {
        let cells = self.comm().cells();
        cells.leader((cells.part_of(self.comm().rank()) + 1) % cells.count())
    }

    async fn native_leaders(&self) -> Option<&'a dyn NativeGroup> {
        if !self.is_blocking() {
            return None;
        }
        // MPI's calls block, and until then our peers may need our sends.
        self.channel().flush().await;
        let (cells, endpoint) = (self.comm().cells(), self.comm().endpoint());
        let leaders = self.comm().turns().leaders.get_or_init(|| {
            let address = |cell| self.channel().address(cells.leader(cell));
            endpoint.transport.native_group(&(0..cells.count()).map(address).collect::<Vec<_>>())
        });
        leaders.as_deref()
    }

    /// MPI's communicator for all ranks, which must call this straight after a header exchange.
    pub(crate) async fn native_group(&mut self) -> Option<Box<dyn NativeGroup>> {
        self.channel().flush().await;
        let addresses: Vec<_> =
            (0..self.comm().size()).map(|rank| self.channel().address(rank)).collect();
        self.comm().endpoint().transport.native_group(&addresses)
    }
}
