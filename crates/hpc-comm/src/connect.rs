//! How the ranks of a new `Comm` find out who shares memory, and how a job's ranks part.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::rc::Rc;

use crate::buffer::Buffer;
use crate::collective::call::{Call, mix};
use crate::collective::doubling::Partial;
use crate::collective::session::{Turns, collective};
use crate::comm::{Comm, State};
use crate::error::{Error, Result};
use crate::group::{Group, Partition};
use crate::net::channel::{Channel, Port, kinds};
use crate::net::endpoint::Endpoint;
use crate::p2p::{Peers, Post};
use crate::runtime::report::name_ranks;
use crate::runtime::task::{poll_once, until};
use crate::runtime::{Gone, Interruptible};
use crate::shm::board::{Board, Shape};
use crate::shm::segment::{Offer, Segment};

/// The inboxes of a `Comm` to be.
pub(crate) struct Ports {
    collectives: Port,
    point_to_point: Port,
    peers: Rc<Peers>,
}

impl Ports {
    /// `id` must differ from that of every other `Comm`.
    pub fn open(endpoint: &Rc<Endpoint>, id: u64) -> Self {
        let peers = Rc::<Peers>::default();
        let filed = Rc::clone(&peers);
        let file = move |endpoint: &Endpoint, from, message| filed.deliver(endpoint, from, message);
        let point_to_point = Port::open(endpoint, mix(id, 2), Some(Box::new(file)));
        Self { collectives: Port::open(endpoint, mix(id, 1), None), point_to_point, peers }
    }
}

/// The `Comm` of all ranks of a new endpoint.
pub(crate) fn whole(endpoint: &Rc<Endpoint>, nodes: Rc<Partition>) -> Result<Comm> {
    let ports = Ports::open(endpoint, endpoint.id());
    let group = Rc::new(Group { rank: endpoint.address, addresses: None, nodes });
    let mut future = pin!(establish(ports, &group));
    endpoint.wait("the start of the program", Interruptible::No, || poll_once(future.as_mut()))?
}

pub(crate) async fn establish(ports: Ports, group: &Rc<Group>) -> Result<Comm> {
    let channel = ports.collectives.bind(group);
    let (rank, nodes) = (group.rank, &group.nodes);
    let neighbours = nodes.members(nodes.part_of(rank));
    let (segment, offer) = board_segment(&channel, neighbours).await;

    // Ranks that have not attached, in a container of their own perhaps, each become a cell.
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
    let cells = match loners {
        [] => Rc::clone(nodes),
        _ => Rc::new(nodes.with_loners(|rank| loners.binary_search(&(rank as u32)).is_ok())),
    };
    channel.endpoint().runtime.has_remote_peers.update(|has| has || cells.count() > 1);
    let members = cells.members(cells.part_of(rank));
    let segment = segment.filter(|_| members.len() > 1);
    let turns =
        Turns::new(segment.map(|segment| Board::new(segment, Shape::NARROW, &channel, members)));
    Ok(Comm(Rc::new(State {
        channel,
        cells,
        turns,
        post: Post { channel: ports.point_to_point.bind(group), peers: ports.peers },
    })))
}

/// The first rank of a node makes the segment, and the others try to attach to it.
async fn board_segment(channel: &Channel, neighbours: &[u32]) -> (Option<Segment>, Option<Offer>) {
    let runtime = &channel.endpoint().runtime;
    let (sharing, is_wanted) = (runtime.host.sharing(), runtime.settings.shared_memory);
    let len = Shape::NARROW.bytes_of(0..neighbours.len()).end;
    let leader = neighbours[0] as usize;
    if leader != channel.group().rank {
        let message = channel.receive(leader, kinds::SEGMENT).await;
        let address = bytemuck::try_pod_read_unaligned(&message).ok().filter(|_| is_wanted);
        let attached = address.map(|address| Segment::attach(sharing, address, 0..0));
        return (attached.and_then(|segment| channel.or_messages(segment)), None);
    }
    let created =
        (is_wanted && neighbours.len() > 1).then(|| Segment::create(sharing, len, 0..len));
    let (segment, offer) = created.and_then(|created| channel.or_messages(created)).unzip();
    let address = offer.as_ref().map(Offer::address);
    for &neighbour in &neighbours[1..] {
        let message = Buffer::copy_of(bytemuck::cast_slice(address.as_slice()));
        channel.send(neighbour as usize, kinds::SEGMENT, message);
    }
    (segment, offer)
}

/// Waits for all ranks of `whole` to finish, and for their last messages, and then frees what the
/// transport still holds.
pub(crate) fn finish(whole: &Comm) -> Result<()> {
    const NAME: &str = "the end of the program";
    const CAUSES: &str = "a send had no recv, or a sender made more rounds than its receiver";
    let endpoint = whole.endpoint();
    endpoint.runtime.gone.replace(Some(Gone::FromProgram));
    let unreceived = collective(whole, NAME, async |session| {
        let call = Call::new(NAME);
        session.agree(&call).await?;
        endpoint.begin_ending();
        for (dest, counts) in endpoint.counts.peers() {
            if let rounds @ 1.. = counts.rounds_sent.get() {
                whole.channel().send(
                    dest,
                    kinds::STATEMENT,
                    Buffer::copy_of(&rounds.to_ne_bytes()),
                );
            }
        }
        // One count could balance a message still in flight against another sent after it.
        let mut quiet_waves = 0;
        while quiet_waves < 2 {
            until(|| {
                endpoint.runtime.want_messages();
                endpoint.is_drained().then_some(())
            })
            .await;
            let surplus = endpoint.counts.surplus_for_ending();
            let balance = session.fold_value(&call, &surplus, |a, b| a + b).await?;
            quiet_waves = if balance == 0 { quiet_waves + 1 } else { 0 };
            if balance != 0 {
                // A rank that never waits in a fold, such as the only one, would take nothing in.
                endpoint.runtime.want_messages();
                endpoint.runtime.note_progress();
                let mut has_waited = false;
                until(|| std::mem::replace(&mut has_waited, true).then_some(())).await;
            }
        }
        let senders = unheard_senders(whole);
        let rank = endpoint.job_rank(whole.rank());
        let ours = BTreeMap::from_iter((!senders.is_empty()).then_some((rank, senders)));
        let first_few = |mut a: BTreeMap<_, _>, b| {
            a.extend(b);
            a.into_iter().take(8).collect()
        };
        session.fold_value(&call, &ours, first_few).await
    })?;
    if !unreceived.is_empty() {
        let line = |(rank, senders): (_, &Vec<_>)| {
            format!("\n  rank {rank}: from {}", name_ranks(senders))
        };
        let lines: String = unreceived.iter().map(line).collect();
        let report = format!("the job ended with messages that nobody received:{lines}\n{CAUSES}");
        let error = Error::Unreceived { report };
        whole.remember_agreed(error.to_string(), error.clone());
        return Err(error);
    }
    // Every large message has its receive by now, but those of dropped requests may still be moving.
    endpoint.wait(NAME, Interruptible::No, || {
        let is_sent = endpoint.rendezvous_tags.borrow().is_full();
        (is_sent && endpoint.runtime.moving_transfers.count() == 0).then_some(())
    })?;
    endpoint.shut_down();
    Ok(())
}

/// Once all messages have arrived: the ranks that have sent this one more than it has taken.
fn unheard_senders(whole: &Comm) -> Vec<usize> {
    let (endpoint, channel) = (whole.endpoint(), whole.channel());
    let statements = std::iter::from_fn(|| channel.take_if(|_, kind| kind == kinds::STATEMENT));
    let of_rounds = statements.filter_map(|mut statement| {
        let accepted = endpoint.counts.with_peer(statement.source).rounds_accepted.get();
        (statement.data.pop::<u64>() > accepted).then_some(statement.source)
    });
    let of_messages = endpoint.counts.peers().into_iter().filter_map(|(source, counts)| {
        (counts.messages_arrived.get() > counts.messages_received.get()).then_some(source)
    });
    let senders = of_rounds.chain(of_messages).map(|address| endpoint.job_rank(address));
    BTreeSet::from_iter(senders).into_iter().collect()
}
