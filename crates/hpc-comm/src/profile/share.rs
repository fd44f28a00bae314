//! What one rank gives to a profile. Its size is bounded, however many peers the rank has.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::comm::handle::Comm;
use crate::record::recorder::{Direction, Flow};
use crate::record::samples::Samples;
use crate::record::scopes::Scope;
use crate::record::timeline::Timeline;

const MOST_BLOCKS: usize = 128;
/// The pairs that all ranks together may name, in each direction.
const MOST_PAIRS: usize = 1 << 17;

/// Traffic by its sender and its receiver.
pub(super) type Flows = BTreeMap<(usize, usize), Flow>;

#[derive(Serialize, Deserialize)]
pub(super) struct Share {
    pub job_rank: usize,
    pub node: usize,
    pub scopes: Vec<Scope>,
    pub samples: Samples,
    /// Samples are of the same instants only where this is equal.
    pub aligned_by: (usize, u64),
    pub heaviest_pairs: Flows,
    pub blocks: Flows,
    /// In the job's time.
    pub timeline: Option<Timeline>,
}

pub(super) fn ranks_per_block(ranks: usize) -> usize {
    ranks.div_ceil(MOST_BLOCKS)
}

pub(super) fn add_flow(flows: &mut Flows, pair: (usize, usize), [messages, bytes]: Flow) {
    let sum = flows.entry(pair).or_default();
    *sum = [sum[0] + messages, sum[1] + bytes];
}

impl Share {
    /// This rank's figures until now, or `None` if it records none.
    pub fn of(comm: &Comm) -> Option<Self> {
        let (state, rank) = (comm.state(), comm.rank());
        state.record(|recorder| {
            let scopes = recorder.scopes_at(state.time());
            let (mut heaviest_pairs, mut blocks) = (Flows::new(), Flows::new());
            let (ranks, block_of) =
                (ranks_in(comm, recorder.flows.keys().map(|key| key.0)), blocks_of(comm));
            for direction in [Direction::Sent, Direction::Fetched] {
                let flows = recorder.flows.iter().filter(|(key, _)| key.1 == direction);
                let mut pairs = Vec::from_iter(flows.filter_map(|((peer, _), &flow)| {
                    let peer = *ranks.get(peer)?;
                    Some((
                        if direction == Direction::Sent { (rank, peer) } else { (peer, rank) },
                        flow,
                    ))
                }));
                for &((from, to), flow) in &pairs {
                    add_flow(&mut blocks, (block_of(from), block_of(to)), flow);
                }
                pairs.sort_by_key(|&(_, [_, bytes])| std::cmp::Reverse(bytes));
                pairs.truncate((MOST_PAIRS / comm.size()).clamp(8, 64));
                heaviest_pairs.extend(pairs);
            }
            let (job_rank, node, samples) =
                (comm.job_rank(rank), comm.node(), recorder.samples.clone());
            let (aligned_by, timeline) = (recorder.aligned_by, None);
            Self { job_rank, node, scopes, samples, aligned_by, heaviest_pairs, blocks, timeline }
        })
    }
}

/// The numbers in `comm` of those of the job's ranks `peers` that it has.
fn ranks_in(comm: &Comm, peers: impl Iterator<Item = u32>) -> BTreeMap<u32, usize> {
    let mut ranks = BTreeMap::from_iter(peers.map(|peer| (peer, peer as usize)));
    let is_right =
        |&peer: &u32, &rank: &usize| rank < comm.size() && comm.job_rank(rank) == peer as usize;
    // The whole job needs no search.
    if !ranks.iter().all(|(peer, rank)| is_right(peer, rank)) {
        for rank in 0..comm.size() {
            ranks.entry(comm.job_rank(rank) as u32).and_modify(|found| *found = rank);
        }
        ranks.retain(|peer, rank| is_right(peer, rank));
    }
    ranks
}

/// Gives each rank's block.
fn blocks_of(comm: &Comm) -> impl Fn(usize) -> usize {
    let (nodes, mut firsts, mut ranks) = (&comm.group().nodes, Vec::new(), 0);
    for node in (0..nodes.count()).take_while(|_| !nodes.is_contiguous()) {
        firsts.push(ranks);
        ranks += nodes.members(node).len();
    }
    move |rank| {
        let place = firsts.get(nodes.part_of(rank)).map(|first| first + nodes.index_in_part(rank));
        place.unwrap_or(rank) / ranks_per_block(comm.size())
    }
}
