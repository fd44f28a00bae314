//! Carries ghost cells between neighbours: one message each way, and no collective.
//!
//! Values are packed when an update starts, so the block is free to change while they travel. A rank
//! that starts an update has heard from its neighbours in the last one, and they had then finished
//! the one before. So of two shm buffers, one is always free.

use std::collections::BTreeMap;
use std::ops::Range;

use hpc_comm::Comm;
use hpc_comm::internal::bytes::{Buffer, Copier, decode};
use hpc_comm::internal::channel::{
    Channel, Kind, Offer, PrepostedAddress, PrepostedRecv, PrepostedSend, SegmentAddress,
    ShmBufferReader, ShmBufferWriter,
};
use hpc_comm::internal::collective::{Signature, collective};
use hpc_comm::internal::progress;

use super::layout::{Repeat, Traffic};
use crate::copy::Plan;
use crate::error::{Error, Result};
use crate::section::Section;

const GREETING: Kind = 0;
const ATTACHED: Kind = 1;
const CELLS: Kind = 2;

enum Outlet {
    ShmBuffers([ShmBufferWriter; 2]),
    PrepostedRecv(PrepostedSend),
    Channel,
}

enum Inlet {
    ShmBuffers([ShmBufferReader; 2]),
    PrepostedRecv(PrepostedRecv),
    Channel,
}

struct Link {
    peer: usize,
    traffic: Traffic,
    outlet: Outlet,
    inlet: Inlet,
    copier: Copier,
    is_awaited: bool,
}

pub(super) struct Exchange {
    comm: Comm,
    channel: Channel,
    /// Of one element.
    size: usize,
    links: Vec<Link>,
    /// The ghosts that wrap around to this rank itself, and their values during an update.
    own: (Traffic, Buffer),
    repeats: Vec<Repeat>,
    updates: usize,
    is_in_flight: bool,
    /// A neighbour may have missed the update that failed, and would pair it with its next one.
    has_failed: bool,
}

fn bytes_of(sections: &[Section], size: usize) -> usize {
    sections.iter().map(Section::len).sum::<usize>() * size
}

fn span(plan: &Plan, size: usize) -> Range<usize> {
    plan.remote().start * size..plan.remote().end * size
}

fn pack(sections: &[Section], size: usize, stored: &[u8], mut packed: &mut [u8]) {
    for plan in sections.iter().map(Section::plan) {
        plan.get(size, stored[span(plan, size)].into(), packed);
        packed = &mut packed[plan.len() * size..];
    }
}

fn unpack(sections: &[Section], size: usize, stored: &mut [u8], mut packed: &[u8]) {
    for plan in sections.iter().map(Section::plan) {
        plan.put(size, None, (&mut stored[span(plan, size)]).into(), packed);
        packed = &packed[plan.len() * size..];
    }
}

fn repeat(Repeat { from, to }: &Repeat, size: usize, stored: &mut [u8]) {
    let mut packed = Buffer::with_len(from.len() * size);
    pack(std::slice::from_ref(from), size, stored, &mut packed);
    unpack(std::slice::from_ref(to), size, stored, &packed);
}

impl Link {
    /// Makes this rank's ends, and tells the peer where they are.
    fn open(
        comm: &Comm,
        channel: &Channel,
        peer: usize,
        traffic: Traffic,
        size: usize,
    ) -> (Self, Option<Offer>) {
        let shm_groups = hpc_comm::internal::ranks::shm_groups(comm);
        let is_near = shm_groups.part_of(peer) == shm_groups.part_of(comm.rank());
        let shm_buffers =
            is_near.then(|| channel.offer_shm_buffers(bytes_of(&traffic.outgoing, size)));
        let (shm_buffers, offer) =
            shm_buffers.and_then(|shm_buffers| channel.or_messages(shm_buffers)).unzip();
        let preposted = (!is_near)
            .then(|| PrepostedRecv::open(channel, peer, bytes_of(&traffic.incoming, size)))
            .flatten();
        let greeting =
            (offer.as_ref().map(Offer::address), preposted.as_ref().map(PrepostedRecv::address));
        channel.send(peer, GREETING, Buffer::encoded(&greeting));
        let (outlet, inlet) = (
            shm_buffers.map_or(Outlet::Channel, Outlet::ShmBuffers),
            preposted.map_or(Inlet::Channel, Inlet::PrepostedRecv),
        );
        (Self { peer, traffic, outlet, inlet, copier: Copier::default(), is_awaited: false }, offer)
    }

    /// Connects to the peer's ends, and tells it whether its shm buffers could be attached.
    fn answer(&mut self, channel: &Channel, greeting: &[u8]) {
        let (shm_buffers, preposted): (Option<SegmentAddress>, Option<PrepostedAddress>) =
            decode(greeting);
        if let Some(preposted) = preposted {
            self.outlet = Outlet::PrepostedRecv(PrepostedSend::new(channel, self.peer, preposted));
        }
        if let Some(shm_buffers) = shm_buffers {
            let readers = channel.or_messages(channel.attach_shm_buffers(shm_buffers));
            self.inlet = readers.map_or(Inlet::Channel, Inlet::ShmBuffers);
            let is_attached = matches!(self.inlet, Inlet::ShmBuffers(_));
            channel.send(self.peer, ATTACHED, Buffer::copy_of(&[is_attached.into()]));
        }
    }

    fn send(&mut self, channel: &Channel, shm_buffer: usize, size: usize, stored: &[u8]) {
        let (sections, len) = (&self.traffic.outgoing, bytes_of(&self.traffic.outgoing, size));
        let packed = || {
            let mut data = Buffer::with_len(len);
            pack(sections, size, stored, &mut data);
            data
        };
        match &mut self.outlet {
            Outlet::ShmBuffers(shm_buffers) => {
                let draft = shm_buffers[shm_buffer].draft().expect("see the module's comment");
                self.copier.fill(&mut draft[..len], |to| pack(sections, size, stored, to));
                shm_buffers[shm_buffer].publish(len, 0);
                channel.count_sent(self.peer, len);
            }
            Outlet::PrepostedRecv(preposted) => preposted.send(packed()),
            Outlet::Channel => channel.send(self.peer, CELLS, packed()),
        }
        self.is_awaited = true;
    }

    fn try_receive(
        &mut self,
        channel: &Channel,
        shm_buffer: usize,
        size: usize,
        stored: &mut [u8],
    ) -> Option<()> {
        let sections = &self.traffic.incoming;
        match &mut self.inlet {
            Inlet::ShmBuffers(shm_buffers) => {
                let Some((_, packed)) = shm_buffers[shm_buffer].peek() else {
                    channel.note_awaited([self.peer]);
                    return None;
                };
                unpack(sections, size, stored, packed);
                channel.count_received(self.peer, packed.len());
                shm_buffers[shm_buffer].release();
            }
            Inlet::PrepostedRecv(preposted) => unpack(sections, size, stored, &preposted.take()?),
            Inlet::Channel => unpack(sections, size, stored, &channel.take(self.peer, CELLS)?),
        }
        Some(())
    }
}

impl Exchange {
    /// Collective.
    pub fn new(
        comm: &Comm,
        size: usize,
        mut traffic: BTreeMap<usize, Traffic>,
        repeats: Vec<Repeat>,
    ) -> Result<Self> {
        const NAME: &str = "the linking of ghost cells";
        let own = (traffic.remove(&comm.rank()).unwrap_or_default(), Buffer::new());
        collective(comm, NAME, async |ctx| {
            let channel = ctx.open_channel();
            ctx.agree(&Signature::new(NAME)).await?;
            let open = |(peer, traffic)| Link::open(comm, &channel, peer, traffic, size);
            let (mut links, offers): (Vec<_>, Vec<_>) = traffic.into_iter().map(open).unzip();
            for link in &mut links {
                link.answer(&channel, &channel.receive(link.peer, GREETING).await);
            }
            for (link, _offer) in links.iter_mut().zip(offers).filter(|(_, offer)| offer.is_some())
            {
                if channel.receive(link.peer, ATTACHED).await[0] == 0 {
                    link.outlet = Outlet::Channel;
                }
            }
            channel.flush().await;
            Ok(Self {
                comm: comm.clone(),
                channel,
                size,
                links,
                own,
                repeats,
                updates: 0,
                is_in_flight: false,
                has_failed: false,
            })
        })
    }

    pub fn span(&self) -> tracing::Span {
        let links = || self.links.iter();
        let route =
            || match links().filter(|link| matches!(link.outlet, Outlet::ShmBuffers(_))).count() {
                near if near == self.links.len() => "shared memory",
                0 => "messages",
                _ => "shared memory and messages",
            };
        let bytes =
            || links().map(|link| bytes_of(&link.traffic.outgoing, self.size)).sum::<usize>();
        tracing::debug_span!(
            "ghost update",
            rank = self.comm.rank(),
            bytes = bytes(),
            route = route()
        )
    }

    pub fn start(&mut self, stored: &mut [u8]) -> Result<()> {
        if self.has_failed {
            let message = "an earlier ghost update of this array failed, so its ranks may be out \
                           of step: go on with a copy from `redistribute`";
            return Err(Error::InvalidArgument(message.to_owned()));
        }
        if self.is_in_flight {
            self.finish(stored)?;
        }
        progress::tick(&self.comm)?;
        (self.updates, self.is_in_flight) = (self.updates + 1, true);
        for link in &mut self.links {
            link.send(&self.channel, self.updates % 2, self.size, stored);
        }
        let (own, packed) = &mut self.own;
        packed.resize(bytes_of(&own.outgoing, self.size));
        pack(&own.outgoing, self.size, stored, packed);
        Ok(())
    }

    fn poll(&mut self, stored: &mut [u8]) -> Option<()> {
        let (own, packed) = &mut self.own;
        if !packed.is_empty() {
            unpack(&own.incoming, self.size, stored, packed);
            packed.resize(0);
        }
        let mut has_all = true;
        for link in self.links.iter_mut().filter(|link| link.is_awaited) {
            link.is_awaited =
                link.try_receive(&self.channel, self.updates % 2, self.size, stored).is_none();
            has_all &= !link.is_awaited;
        }
        let is_done = self.channel.is_flushed() && has_all;
        if std::mem::replace(&mut self.is_in_flight, !is_done) && is_done {
            self.repeats.iter().for_each(|copy| repeat(copy, self.size, stored));
        }
        is_done.then_some(())
    }

    pub fn test(&mut self, stored: &mut [u8]) -> Result<bool> {
        let outcome = progress::poll(&self.comm.clone(), || self.poll(stored));
        self.has_failed |= outcome.is_err();
        Ok(outcome?.is_some())
    }

    pub fn finish(&mut self, stored: &mut [u8]) -> Result<()> {
        let outcome = progress::wait(&self.comm.clone(), "a ghost update", || self.poll(stored));
        self.has_failed |= outcome.is_err();
        Ok(outcome?)
    }
}
