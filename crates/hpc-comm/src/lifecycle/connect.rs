//! How the ranks of a new `Comm` find out who shares memory.

use std::pin::pin;
use std::rc::Rc;

use crate::base::buffer::Buffer;
use crate::base::cores::Cores;
use crate::base::error::Result;
use crate::base::future::poll_once;
use crate::base::group::{Group, Partition};
use crate::base::hash::mix;
use crate::collective::doubling::Partial;
use crate::comm::handle::{Comm, CommData};
use crate::comm::turns::Turns;
use crate::net::channel::{Channel, Port};
use crate::net::inbox::kinds;
use crate::net::shm_allgather::ShmAllgather;
use crate::p2p::matcher::Matcher;
use crate::progress::wait::{Interruptible, Waiter};
use crate::shm::arena::{Arena, ArenaLayout};
use crate::shm::handshake::share;
use crate::shm::segment::{Offer, Segment};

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
    let group = Rc::new(Group { rank: endpoint.address, addresses: None, nodes });
    let [channel, messages] =
        [1, 2].map(|n| Port::open(endpoint, mix(endpoint.id(), n)).bind(&group));
    let mut future = pin!(async {
        let mut sharers = find_sharers(&channel).await;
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

/// Collective, on the `channel` of a new `Comm`. Gives each node an arena.
pub(super) async fn find_sharers(channel: &Channel) -> Sharers {
    let (group, rank) = (channel.group(), channel.group().rank);
    let neighbours = group.nodes.members(group.nodes.part_of(rank));
    let (layout, index) = (ArenaLayout::new(neighbours.len()), group.nodes.index_in_part(rank));
    let (segment, offer) = arena_segment(channel, neighbours, layout, index).await;

    // Ranks that have not attached, in a container of their own perhaps, each become a shm group.
    let mut loners = Buffer::new();
    if segment.is_none() && neighbours.len() > 1 {
        loners.push(rank as u32);
    }
    let mut partial = Partial { fingerprint: 1, value: &mut loners };
    partial
        .double(channel, (rank, group.size()), |rank| rank, &mut Buffer::extend_from_slice)
        .await;
    channel.flush().await;
    drop(offer);
    let loners: &[u32] = bytemuck::cast_slice(&loners);
    let shm_groups = match loners {
        [] => Rc::clone(&group.nodes),
        _ => Rc::new(group.nodes.with_loners(|rank| loners.binary_search(&(rank as u32)).is_ok())),
    };
    channel.endpoint().state.has_remote_peers.update(|has| has || shm_groups.count() > 1);
    let members = shm_groups.members(shm_groups.part_of(rank));
    let memory = segment.filter(|_| members.len() > 1).map(|segment| {
        let arena = Rc::new(Arena::new(segment, layout, index));
        let seat = |&member: &u32| layout.first_seat(group.nodes.index_in_part(member as usize));
        let member = arena.join(members.iter().map(seat).collect(), shm_groups.index_in_part(rank));
        (arena, ShmAllgather::new(member, channel, members))
    });
    Sharers { shm_groups, memory }
}

/// The first rank of a node makes the segment, and the others try to attach to it.
async fn arena_segment(
    channel: &Channel,
    neighbours: &[u32],
    layout: ArenaLayout,
    index: usize,
) -> (Option<Segment>, Option<Offer>) {
    let (leader, others) = (neighbours[0] as usize, &neighbours[1..]);
    let is_wanted = channel.endpoint().state.settings.shared_memory && !others.is_empty();
    let broadcast = async |address: &[u8]| {
        if index > 0 {
            return channel.receive(leader, kinds::SEGMENT).await.to_vec();
        }
        for &other in others {
            channel.send(other as usize, kinds::SEGMENT, Buffer::copy_of(address));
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
