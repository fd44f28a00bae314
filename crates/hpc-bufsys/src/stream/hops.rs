//! Where the batch for an item goes.
//!
//! A *slot* holds the open batch for one next hop. In a small job each rank has a slot. In a large one,
//! an item for another node goes to the rank on this node that has the destination's position on its
//! own, as in YGM and Conveyors. That rank forwards it.

use hpc_comm::Comm;
use hpc_comm::internal::ranks::{Partition, nodes};

/// The slots are: the ranks of this node; the same, for what they forward; and then `per_node` for
/// each node.
pub(super) struct Hops {
    comm: Comm,
    pub is_by_node: bool,
    node: usize,
    node_rank: usize,
    node_size: usize,
    per_node: usize,
}

impl Hops {
    pub fn new(comm: &Comm) -> Self {
        let (nodes, node_size) = (nodes(comm), comm.node_size());
        Self {
            comm: comm.clone(),
            // The second hop must pay for itself with batches that are twice as long.
            is_by_node: 2 * (2 * nodes.largest() + nodes.count()) <= comm.size(),
            node: comm.node(),
            node_rank: comm.node_rank(),
            node_size,
            per_node: nodes.largest().div_ceil(node_size),
        }
    }

    fn nodes(&self) -> &Partition {
        nodes(&self.comm)
    }

    pub fn slots(&self) -> usize {
        match self.is_by_node {
            true => 2 * self.node_size + self.nodes().count() * self.per_node,
            false => self.comm.size(),
        }
    }

    /// The slot for the items to `dest`, which must be a rank.
    #[inline]
    pub fn slot_for(&self, dest: usize) -> usize {
        if !self.is_by_node {
            return dest;
        }
        let (node, index) = (self.nodes().part_of(dest), self.nodes().index_in_part(dest));
        match index % self.node_size {
            _ if node == self.node => index,
            forwarder if forwarder != self.node_rank => self.node_size + forwarder,
            _ => 2 * self.node_size + node * self.per_node + index / self.node_size,
        }
    }

    /// Whether the rank of `slot` forwards its items, which then each end with their destination.
    #[inline]
    pub fn is_forwarded(&self, slot: usize) -> bool {
        self.is_by_node && (self.node_size..2 * self.node_size).contains(&slot)
    }

    pub fn rank_of(&self, slot: usize) -> usize {
        match slot.checked_sub(2 * self.node_size) {
            _ if !self.is_by_node => slot,
            None => self.nodes().members(self.node).get(slot % self.node_size),
            Some(far) => {
                let index = far % self.per_node * self.node_size + self.node_rank;
                self.nodes().members(far / self.per_node).get(index)
            }
        }
    }
}
