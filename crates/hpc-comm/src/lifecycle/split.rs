//! New `Comm`s from old ones.
//!
//! A new `Comm` takes a slot in its parent's arena. Only if a rank has none left does it get an arena
//! of its own, which shares the staging areas of its parent's.

use std::rc::Rc;

use super::connect::{Sharers, find_sharers};
use super::membership::{Choice, Membership};
use crate::base::error::Result;
use crate::base::group::{Group, Partition};
use crate::collective::context::{CollectiveCtx, collective};
use crate::collective::signature::Signature;
use crate::collective::tables::shares_tables;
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
            let choice = Choice { colour, key, is_full: is_full.into() };
            let choices = ctx.gather_records(&Signature::new("split"), &[choice]).await?;
            let (parent, old_groups) = ((&**self.group(), self.shm_groups()), self.shm_groups());
            let (membership, rank) = match choices {
                Some(choices) if !shares_tables(self) => Membership::own(parent, &choices),
                choices => {
                    let neighbours = old_groups.members(old_groups.part_of(self.rank()));
                    let table = choices.map(|all| Membership::encode_for(parent, &all, neighbours));
                    let table = Box::pin(ctx.share_table(table)).await;
                    Membership::decode(&table, old_groups.index_in_part(self.rank()))
                }
            };
            let Membership { parent_ranks, addresses, nodes, shm_groups, is_any_full } = membership;
            let channel = port.bind(&Rc::new(Group { rank, addresses, nodes }));
            let inherited = (!is_any_full).then_some(shm_groups);
            Ok(child(ctx, channel, seat, inherited, |rank| parent_ranks.get(rank)).await)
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
        (seat, seat.is_some_and(|seat| !seat.has_slot()))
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
    let shared = parent.0.arena.as_ref().zip(ctx.shm.as_ref());
    let seat_of = |shm: &ShmAllgather, member: usize| -> Seat {
        let index = parent.shm_groups().index_in_part(parent_rank(member));
        bytemuck::pod_read_unaligned(shm.part(index))
    };
    let Some(shm_groups) = inherited else {
        let (nodes, old_nodes) = (&channel.group().nodes, &parent.group().nodes);
        let neighbours = nodes.members(nodes.part_of(rank));
        // Otherwise the new arena might join ranks that have no staging areas in common.
        let older = shared.filter(|_| parent.shm_groups().count() == old_nodes.count());
        let seats =
            older.map(|(_, shm)| Vec::from_iter(neighbours.iter().map(|r| seat_of(shm, r))));
        let older = older.map(|(arena, _)| &**arena).zip(seats.as_deref());
        let sharers = Box::pin(find_sharers(&channel, older)).await;
        return sharers.into_comm(channel, &parent.0.matcher);
    };
    let members = shm_groups.members(shm_groups.part_of(rank));
    let memory = shared.filter(|_| members.len() > 1).map(|(arena, shm)| {
        let seat_of = |member| seat_of(shm, member);
        let member =
            arena.join(members.iter().map(seat_of).collect(), shm_groups.index_in_part(rank));
        (Rc::clone(arena), ShmAllgather::new(member, &channel, members))
    });
    Sharers { shm_groups, memory }.into_comm(channel, &parent.0.matcher)
}
