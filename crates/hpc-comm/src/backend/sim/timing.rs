//! Simulated time: events happen in its order, and a cost model says when each is due.
//!
//! Times are in nanoseconds. A rank's clock moves while it works, and jumps ahead when it is woken.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};
use std::time::Duration;

use super::cost_model::CostModel;
use crate::base::traffic::Traffic;

/// A rank overlaps its reads of several flags, so each takes this part of a latency.
const FLAGS_IN_A_LATENCY: u64 = 8;
/// Even a poll takes time, or a loop of polls would stop the clock.
pub(super) const SHORTEST_CALL: Duration = Duration::from_nanos(30);
/// A shorter piece of real time may be the simulator's own.
const SHORTEST_REAL_WORK: Duration = Duration::from_micros(50);

fn nanos(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// The times from which the ways into and out of one rank, or one node, are free.
#[derive(Clone, Copy, Default)]
struct Port {
    outgoing: u64,
    incoming: u64,
}

/// Queues `bytes` at a way that is `free` from some time on, and returns when they are through.
fn pass(free: &mut u64, ready: u64, bytes: usize, bandwidth: f64) -> u64 {
    *free = ready.max(*free).saturating_add((bytes as f64 * 1e9 / bandwidth) as u64);
    *free
}

pub(super) struct Timing<E> {
    model: CostModel,
    /// With a serial number, so that events of equal times keep their order.
    agenda: BinaryHeap<Reverse<(u64, u64, E)>>,
    scheduled: u64,
    now: u64,
    clocks: Vec<u64>,
    ranks: Vec<Port>,
    nodes: Vec<Port>,
    /// The nodes whose ranks are to be woken, and when.
    stirs: HashSet<(usize, u64)>,
}

impl<E: Ord> Timing<E> {
    pub fn new(model: &CostModel, ranks: usize, nodes: usize) -> Self {
        Self {
            model: model.clone(),
            agenda: BinaryHeap::new(),
            scheduled: 0,
            now: 0,
            clocks: vec![0; ranks],
            ranks: vec![Port::default(); ranks],
            nodes: vec![Port::default(); nodes],
            stirs: HashSet::new(),
        }
    }

    pub fn schedule(&mut self, time: u64, event: E) {
        self.scheduled += 1;
        self.agenda.push(Reverse((time.max(self.now), self.scheduled, event)));
    }

    pub fn next(&mut self) -> Option<E> {
        let Reverse((time, _, event)) = self.agenda.pop()?;
        self.now = time;
        Some(event)
    }

    /// The time of `rank`, which is never behind that of the job.
    pub fn clock(&mut self, rank: usize) -> u64 {
        self.clocks[rank] = self.clocks[rank].max(self.now);
        self.clocks[rank]
    }

    pub fn spend(&mut self, rank: usize, time: Duration) {
        self.clocks[rank] = self.clock(rank).saturating_add(nanos(time));
    }

    /// What a piece of real `time` takes on the modelled machine, if it is long enough to count.
    pub fn real_work(&self, time: Duration) -> Option<Duration> {
        (time >= SHORTEST_REAL_WORK).then(|| time.mul_f64(self.model.work_factor))
    }

    /// Charges `rank` for its part in some `traffic`, apart from the time on the network.
    pub fn spend_on(&mut self, rank: usize, traffic: Traffic) {
        let (latency, bandwidth) = self.model.on_node;
        let far_bytes = traffic.bytes_sent_off_node + traffic.bytes_received_off_node;
        let near_bytes = traffic.bytes_sent + traffic.bytes_received - far_bytes;
        let flags = traffic.messages_received - traffic.messages_received_off_node;
        let time = flags * nanos(latency) / FLAGS_IN_A_LATENCY
            + traffic.messages_received_off_node * nanos(self.model.overhead)
            + (near_bytes as f64 * 1e9 / bandwidth) as u64;
        self.spend(rank, Duration::from_nanos(time));
    }

    /// When the ranks of `node` see what `rank` has written, unless they are woken then anyway.
    pub fn next_stir(&mut self, rank: usize, node: usize) -> Option<u64> {
        let latency = nanos(self.model.on_node.0).max(2);
        // Writers that are close in time share a stir. Rounding to the nearest adds no delay on average.
        let time = (self.clock(rank) + latency * 3 / 4).next_multiple_of(latency / 2);
        self.stirs.insert((node, time)).then_some(time)
    }

    pub fn end_stir(&mut self, node: usize) {
        self.stirs.remove(&(node, self.now));
    }

    /// When a message arrives that leaves now. Each end is a rank and its node.
    pub fn arrival(&mut self, source: (usize, usize), dest: (usize, usize), bytes: usize) -> u64 {
        if source.1 == dest.1 {
            return self.clock(source.0) + nanos(self.model.on_node.0);
        }
        self.spend(source.0, self.model.overhead);
        let CostModel { off_node: (latency, wire), rank_injection, node_injection, .. } =
            self.model;
        // The bytes flow through all five at once, so the slowest decides.
        let start = self.clock(source.0);
        let through = [
            pass(&mut { start }, start, bytes, wire),
            pass(&mut self.ranks[source.0].outgoing, start, bytes, rank_injection),
            pass(&mut self.nodes[source.1].outgoing, start, bytes, node_injection),
            pass(&mut self.nodes[dest.1].incoming, start, bytes, node_injection),
            pass(&mut self.ranks[dest.0].incoming, start, bytes, rank_injection),
        ];
        through.into_iter().max().unwrap_or(start).saturating_add(nanos(latency))
    }
}
