//! How the ranks of a new `Comm` find out who shares memory.

use std::collections::BTreeSet;
use std::pin::pin;
use std::rc::Rc;

use crate::base::buffer::Buffer;
use crate::base::cores::Cores;
use crate::base::error::Result;
use crate::base::future::poll_once;
use crate::base::group::{Group, Partition};
use crate::base::hash::mix;
use crate::base::ranks::{Members, Ranks};
use crate::collective::doubling::{Merge, Partial};
use crate::comm::handle::{Comm, CommData};
use crate::comm::turns::Turns;
use crate::net::channel::{Channel, Port};
use crate::net::inbox::kinds;
use crate::net::shm_allgather::ShmAllgather;
use crate::p2p::matcher::Matcher;
use crate::progress::wait::{Interruptible, Waiter};
use crate::shm::allgather::Seat;
use crate::shm::arena::{Arena, ArenaLayout};
use crate::shm::handshake::share;
use crate::shm::segment::{Offer, Segment};
use crate::shm::tree;

/// What the ranks of a new `Comm` have found out.
pub(super) struct Sharers {
    pub shm_groups: Rc<Partition>,
    /// `None` on a rank that is alone in its shm group.
    pub memory: Option<(Rc<Arena>, ShmAllgather)>,
}

impl Sharers {
    pub fn into_comm(self, channel: Channel, matcher: &Rc<Matcher>) -> Comm {
        let (Self { shm_groups, memory }, matcher) = (self, Rc::clone(matcher));
        let ((arena, shm), waiter) = (memory.unzip(), matcher.waiter.clone());
        Comm(Rc::new(CommData {
            channel,
            waiter,
            shm_groups,
            arena,
            turns: Turns::new(shm),
            matcher,
        }))
    }
}

/// The `Comm` of all ranks of a new endpoint.
pub(crate) fn whole(waiter: &Waiter, nodes: Rc<Partition>) -> Result<Comm> {
    let endpoint = &waiter.endpoint;
    let group =
        Rc::new(Group { rank: endpoint.address, addresses: Ranks::all(endpoint.size), nodes });
    let [channel, messages] =
        [1, 2].map(|n| Port::open(endpoint, mix(endpoint.id(), n)).bind(&group));
    let mut future = pin!(async {
        let mut sharers = find_sharers(&channel, None).await;
        if let Some((_, shm)) = &mut sharers.memory
            && endpoint.state.host.simulator().is_none()
        {
            shm.publish(bytemuck::bytes_of(&Cores::of_this_thread())).await;
            let cores =
                (0..shm.members()).map(|index| bytemuck::pod_read_unaligned(shm.part(index)));
            endpoint.state.backoff.note_ranks(shm.members(), Cores::count_together(cores));
        }
        sharers
    });
    let start = "the start of the program";
    let sharers = waiter.wait(start, Interruptible::No, || poll_once(future.as_mut()))?;
    let matcher = Matcher::new(waiter, messages, &sharers.shm_groups);
    Ok(sharers.into_comm(channel.clone(), &matcher))
}

/// Collective, on the `channel` of a new `Comm`. Gives each node an arena. That uses the staging areas
/// of an `older` arena, if the node's ranks all give one, with the seat that each has there.
pub(super) async fn find_sharers(channel: &Channel, older: Option<(&Arena, &[Seat])>) -> Sharers {
    let (group, rank) = (channel.group(), channel.group().rank);
    let neighbours = group.nodes.members(group.nodes.part_of(rank));
    let (layout, index) = (ArenaLayout::new(neighbours.len()), group.nodes.index_in_part(rank));
    let layout = if older.is_some() { layout.without_staging() } else { layout };
    let (segment, offer) = arena_segment(channel, neighbours, layout, index).await;

    // Ranks that have not attached, in a container of their own perhaps, each become a shm group.
    let shm_groups = find_shm_groups(channel, segment.is_some()).await;
    channel.flush().await;
    drop(offer);
    channel.endpoint().state.has_remote_peers.update(|has| has || shm_groups.count() > 1);
    let members = shm_groups.members(shm_groups.part_of(rank));
    let memory = segment.filter(|_| members.len() > 1).map(|segment| {
        let arena = Arena::new(segment, layout, index);
        let arena = Rc::new(older.iter().fold(arena, |new, (older, _)| new.with_staging_of(older)));
        let seat = |index| {
            let seat = layout.first_seat(index);
            older.map_or(seat, |(_, seats)| seat.with_staging_of(seats[index]))
        };
        let seats = members.iter().map(|member| seat(group.nodes.index_in_part(member)));
        let member = arena.join(seats.collect(), shm_groups.index_in_part(rank));
        (arena, ShmAllgather::new(member, channel, members))
    });
    Sharers { shm_groups, memory }
}

/// Collective. The ranks are listed only if some have attached and others have not.
async fn find_shm_groups(channel: &Channel, has_attached: bool) -> Rc<Partition> {
    let (nodes, rank) = (&channel.group().nodes, channel.group().rank);
    let has_failed = !has_attached && nodes.members(nodes.part_of(rank)).len() > 1;
    let mut flags = Buffer::copy_of(&[u8::from(has_attached) | u8::from(has_failed) << 1]);
    fold_by_node(channel, &mut flags, &mut |ours, theirs| ours[0] |= theirs[0]).await;
    match (flags[0] & 1 != 0, flags[0] & 2 != 0) {
        (_, false) => Rc::clone(nodes),
        (false, true) => Rc::new(Partition::of_loners(nodes.ranks())),
        (true, true) => {
            let mut loners = Buffer::new();
            if has_failed {
                loners.push(rank as u32);
            }
            fold_by_node(channel, &mut loners, &mut Buffer::extend_from_slice).await;
            let loners = BTreeSet::<u32>::from_iter(bytemuck::cast_slice(&loners).iter().copied());
            Rc::new(nodes.with_loners(|rank| loners.contains(&(rank as u32))))
        }
    }
}

/// A fold by messages alone: up a tree on each node, among the nodes' leaders, and down again.
async fn fold_by_node(channel: &Channel, value: &mut Buffer, merge: &mut Merge<'_>) {
    let (nodes, rank) = (&channel.group().nodes, channel.group().rank);
    let (node, index) = (nodes.part_of(rank), nodes.index_in_part(rank));
    let members = nodes.members(node);
    let children = || tree::children(index, members.len()).map(|child| members.get(child));
    for child in children() {
        merge(value, &channel.receive(child, kinds::FOLD).await);
    }
    if let Some(parent) = tree::parent(index).map(|parent| members.get(parent)) {
        channel.send(parent, kinds::FOLD, value.clone());
        *value = channel.receive(parent, kinds::FOLD).await;
    } else {
        let mut partial = Partial { fingerprint: 1, value };
        partial.double(channel, (node, nodes.count()), |node| nodes.leader(node), merge).await;
    }
    children().for_each(|child| channel.send(child, kinds::FOLD, value.clone()));
}

/// The first rank of a node makes the segment, and the others try to attach to it.
async fn arena_segment(
    channel: &Channel,
    neighbours: Members<'_>,
    layout: ArenaLayout,
    index: usize,
) -> (Option<Segment>, Option<Offer>) {
    let is_wanted = channel.endpoint().state.settings.shared_memory && neighbours.len() > 1;
    let broadcast = async |address: &[u8]| {
        if index > 0 {
            return channel.receive(neighbours.get(0), kinds::SEGMENT).await.to_vec();
        }
        for other in neighbours.iter().skip(1) {
            channel.send(other, kinds::SEGMENT, Buffer::copy_of(address));
        }
        Vec::new()
    };
    if !is_wanted {
        // The setting may differ between ranks, so the message passes all the same.
        broadcast(&[]).await;
        return (None, None);
    }
    let size = (layout.len(), layout.first_slot(index));
    let (segment, offer) = share(channel.sharing(), index == 0, size, broadcast).await;
    (channel.or_messages(segment).flatten(), offer)
}
