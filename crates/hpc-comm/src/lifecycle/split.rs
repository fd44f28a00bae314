//! New `Comm`s from old ones.
//!
//! A new `Comm` takes a slot in its parent's arena. Only if a rank has none left does it get an arena
//! of its own.

use std::rc::Rc;

use super::connect::{Sharers, find_sharers};
use crate::base::error::Result;
use crate::base::group::{Group, Partition};
use crate::collective::context::{CollectiveCtx, collective};
use crate::collective::signature::Signature;
use crate::comm::handle::Comm;
use crate::net::channel::{Channel, Port};
use crate::net::shm_allgather::ShmAllgather;
use crate::shm::allgather::Seat;

impl Comm {
    /// A communicator of the ranks that pass the same `colour`, ordered by `key` and then by their
    /// rank here.
    ///
    /// Collective. No argument must agree, and every rank gets a communicator.
    pub fn split(&self, colour: usize, key: usize) -> Result<Self> {
        collective(self, "split", async |ctx| {
            let port = Port::open(self.endpoint(), ctx.new_id());
            let (seat, is_full) = self.free_seat();
            let (mut members, mut is_any_full) = (Vec::new(), false);
            let choice = [colour, key, is_full.into()];
            let visit = |rank, bytes: &[u8]| {
                let [theirs, key, is_full] = bytemuck::pod_read_unaligned::<[usize; 3]>(bytes);
                members.extend((theirs == colour).then_some((key, rank)));
                is_any_full |= theirs == colour && is_full != 0;
            };
            ctx.allgather(&Signature::new("split"), bytemuck::bytes_of(&choice), visit).await?;
            members.sort_unstable();
            let (old, ranks) = (self.group(), || members.iter().map(|&(_, rank)| rank));
            let restrict = |parts: &Partition| {
                Rc::new(Partition::from_labels(ranks().map(|rank| parts.part_of(rank))))
            };
            let group = Rc::new(Group {
                rank: members.partition_point(|&member| member < (key, old.rank)),
                addresses: Some(ranks().map(|rank| old.address(rank) as u32).collect()),
                nodes: restrict(&old.nodes),
            });
            let shm_groups = match self.shm_groups().count() == old.nodes.count() {
                true => Rc::clone(&group.nodes),
                false => restrict(self.shm_groups()),
            };
            let inherited = (!is_any_full).then_some(shm_groups);
            Ok(child(ctx, port.bind(&group), seat, inherited, |rank| members[rank].1).await)
        })
    }

    /// A communicator of the same ranks, whose calls and messages never meet this one's.
    ///
    /// Collective.
    pub fn duplicate(&self) -> Result<Self> {
        collective(self, "duplicate", async |ctx| {
            let (channel, (seat, is_full)) = (ctx.open_channel(), self.free_seat());
            let mut is_any_full = [u8::from(is_full)];
            let or = |ours: &mut [u8], theirs: &[u8]| ours[0] |= theirs[0];
            ctx.fold_in_place(&Signature::new("duplicate"), &mut is_any_full, or).await?;
            let inherited = (is_any_full == [0]).then(|| Rc::clone(&self.0.shm_groups));
            Ok(child(ctx, channel, seat, inherited, |rank| rank).await)
        })
    }

    /// This rank's seat for a new `Comm`, and whether it has an arena with no free one.
    fn free_seat(&self) -> (Option<Seat>, bool) {
        let seat = self.0.arena.as_ref().map(|arena| arena.free_seat());
        (seat.flatten(), matches!(seat, Some(None)))
    }
}

/// The `Comm` of `channel`. It has `inherited` shm groups if all of its ranks have their seats.
async fn child(
    ctx: &mut CollectiveCtx<'_>,
    channel: Channel,
    seat: Option<Seat>,
    inherited: Option<Rc<Partition>>,
    parent_rank: impl Fn(usize) -> usize,
) -> Comm {
    let (parent, rank) = (ctx.comm(), channel.group().rank);
    if let Some(shm) = &mut ctx.shm {
        shm.publish(bytemuck::cast_slice(seat.as_slice())).await;
    }
    let Some(shm_groups) = inherited else {
        return Box::pin(find_sharers(&channel)).await.into_comm(channel, &parent.0.matcher);
    };
    let members = shm_groups.members(shm_groups.part_of(rank));
    let shared = parent.0.arena.as_ref().zip(ctx.shm.as_ref()).filter(|_| members.len() > 1);
    let memory = shared.map(|(arena, shm)| {
        let seat_of = |&member: &u32| {
            let index = parent.shm_groups().index_in_part(parent_rank(member as usize));
            bytemuck::pod_read_unaligned(shm.part(index))
        };
        let member =
            arena.join(members.iter().map(seat_of).collect(), shm_groups.index_in_part(rank));
        (Rc::clone(arena), ShmAllgather::new(member, &channel, members))
    });
    Sharers { shm_groups, memory }.into_comm(channel, &parent.0.matcher)
}
