//! New `Comm`s from old ones.

use std::rc::Rc;

use super::connect::{Ports, establish};
use crate::base::error::Result;
use crate::base::group::{Group, Partition};
use crate::collective::context::collective;
use crate::collective::signature::Signature;
use crate::comm::handle::Comm;

impl Comm {
    /// A communicator of the ranks that pass the same `colour`, ordered by `key` and then by their
    /// rank here.
    ///
    /// Collective. No argument must agree, and every rank gets a communicator.
    pub fn split(&self, colour: usize, key: usize) -> Result<Self> {
        collective(self, "split", async |ctx| {
            let ports = Ports::open(self.waiter(), ctx.new_id());
            let mut members = Vec::new();
            let choice = [colour, key];
            let visit = |rank, bytes: &[u8]| {
                let [theirs, key] = bytemuck::pod_read_unaligned::<[usize; 2]>(bytes);
                members.extend((theirs == colour).then_some((key, rank)));
            };
            ctx.allgather(&Signature::new("split"), bytemuck::bytes_of(&choice), visit).await?;
            members.sort_unstable();
            let (old, ranks) = (self.group(), members.iter().map(|&(_, rank)| rank));
            let group = Group {
                rank: members.partition_point(|&member| member < (key, old.rank)),
                addresses: Some(ranks.clone().map(|rank| old.address(rank) as u32).collect()),
                nodes: Rc::new(Partition::from_labels(ranks.map(|rank| old.nodes.part_of(rank)))),
            };
            establish(ports, &Rc::new(group)).await
        })
    }

    /// A communicator of the same ranks, whose calls and messages never meet this one's.
    ///
    /// Collective.
    pub fn duplicate(&self) -> Result<Self> {
        collective(self, "duplicate", async |ctx| {
            let ports = Ports::open(self.waiter(), ctx.new_id());
            ctx.agree(&Signature::new("duplicate")).await?;
            establish(ports, self.group()).await
        })
    }
}
