//! How the ranks of a new `Comm` find out who shares memory.

use std::pin::pin;
use std::rc::Rc;

use crate::base::buffer::Buffer;
use crate::base::error::Result;
use crate::base::future::poll_once;
use crate::base::group::{Group, Partition};
use crate::base::hash::mix;
use crate::collective::doubling::Partial;
use crate::comm::handle::{Comm, CommData};
use crate::comm::peers::{P2pState, Peers};
use crate::comm::turns::Turns;
use crate::net::channel::{Channel, Port};
use crate::net::inbox::kinds;
use crate::net::shm_allgather::{Shape, ShmAllgather};
use crate::progress::wait::{Interruptible, Waiter};
use crate::shm::handshake::share;
use crate::shm::segment::{Offer, Segment};

/// The inboxes of a `Comm` to be.
pub(crate) struct Ports {
    collectives: Port,
    point_to_point: Port,
    peers: Rc<Peers>,
    waiter: Waiter,
}

impl Ports {
    /// `id` must differ from that of every other `Comm`.
    pub fn open(waiter: &Waiter, id: u64) -> Self {
        let (endpoint, waiter) = (&waiter.endpoint, waiter.clone());
        let peers = Rc::<Peers>::default();
        let filed = Rc::clone(&peers);
        let file = move |from, message| filed.deliver(from, message);
        let point_to_point = Port::open(endpoint, mix(id, 2), Some(Box::new(file)));
        Self { collectives: Port::open(endpoint, mix(id, 1), None), point_to_point, peers, waiter }
    }
}

/// The `Comm` of all ranks of a new endpoint.
pub(crate) fn whole(waiter: &Waiter, nodes: Rc<Partition>) -> Result<Comm> {
    let ports = Ports::open(waiter, waiter.endpoint.id());
    let group = Rc::new(Group { rank: waiter.endpoint.address, addresses: None, nodes });
    let mut future = pin!(establish(ports, &group));
    waiter.wait("the start of the program", Interruptible::No, || poll_once(future.as_mut()))?
}

pub(crate) async fn establish(ports: Ports, group: &Rc<Group>) -> Result<Comm> {
    let channel = ports.collectives.bind(group);
    let (rank, nodes) = (group.rank, &group.nodes);
    let neighbours = nodes.members(nodes.part_of(rank));
    let (segment, offer) = shm_allgather_segment(&channel, neighbours).await;

    // Ranks that have not attached, in a container of their own perhaps, each become a shm group.
    let mut loners = Buffer::new();
    if segment.is_none() && neighbours.len() > 1 {
        loners.push(rank as u32);
    }
    let mut partial = Partial { fingerprint: 1, value: &mut loners };
    partial
        .double(&channel, (rank, group.size()), |rank| rank, &mut Buffer::extend_from_slice)
        .await;
    channel.flush().await;
    drop(offer);
    let loners: &[u32] = bytemuck::cast_slice(&loners);
    let shm_groups = match loners {
        [] => Rc::clone(nodes),
        _ => Rc::new(nodes.with_loners(|rank| loners.binary_search(&(rank as u32)).is_ok())),
    };
    channel.endpoint().state.has_remote_peers.update(|has| has || shm_groups.count() > 1);
    let members = shm_groups.members(shm_groups.part_of(rank));
    let segment = segment.filter(|_| members.len() > 1);
    let turns = Turns::new(
        segment.map(|segment| ShmAllgather::new(segment, Shape::NARROW, &channel, members)),
    );
    Ok(Comm(Rc::new(CommData {
        channel,
        waiter: ports.waiter.clone(),
        shm_groups,
        turns,
        p2p: P2pState {
            channel: ports.point_to_point.bind(group),
            waiter: ports.waiter,
            peers: ports.peers,
        },
    })))
}

/// The first rank of a node makes the segment, and the others try to attach to it.
async fn shm_allgather_segment(
    channel: &Channel,
    neighbours: &[u32],
) -> (Option<Segment>, Option<Offer>) {
    let (leader, others) = (neighbours[0] as usize, &neighbours[1..]);
    let is_leader = leader == channel.group().rank;
    let is_wanted = channel.endpoint().state.settings.shared_memory && !others.is_empty();
    let broadcast = async |address: &[u8]| {
        if !is_leader {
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
    let len = Shape::NARROW.bytes_of(0..neighbours.len()).end;
    let own = if is_leader { 0..len } else { 0..0 };
    let (segment, offer) = share(channel.sharing(), is_leader, (len, own), broadcast).await;
    (channel.or_messages(segment).flatten(), offer)
}
