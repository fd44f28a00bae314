//! Chooses a node for each aggregator.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::{Strategy, Topology};

/// The most candidates whose cost is added up. Each takes a step for every contributor.
const MOST_WEIGHED: usize = 256;

/// What the ranks of one node contribute to one aggregator.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Share {
    /// The node, as the topology numbers it.
    pub node: usize,
    /// The bytes of all its ranks.
    pub bytes: u64,
}

impl Share {
    /// `bytes` from `node`.
    pub fn new(node: usize, bytes: u64) -> Self {
        Self { node, bytes }
    }
}

/// Where one aggregator goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Site {
    /// The node, as the topology numbers it.
    pub node: usize,
    /// Bytes times hops, from the contributors to the aggregator.
    pub gather_hop_bytes: u64,
    /// Bytes times hops, from the aggregator to storage.
    pub storage_hop_bytes: u64,
}

/// The result of [`place`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Placement {
    /// One for each aggregator, `None` if nobody contributes to it.
    pub sites: Vec<Option<Site>>,
    /// The bytes that cross the busiest link, gathering and writing together.
    pub busiest_link_bytes: u64,
}

/// Places aggregator `i` on one of the nodes in `shares[i]`. Only [`Strategy::Random`] uses `seed`.
///
/// The strategy chooses among the candidates that have the fewest aggregators so far, and no node
/// ends with two while a candidate for either has none. The two strategies that add up costs weigh
/// the 256 candidates with the most bytes, if there are more.
pub fn place(
    strategy: Strategy,
    seed: u64,
    topology: &dyn Topology,
    shares: &[Vec<Share>],
) -> Placement {
    let nodes: BTreeSet<_> = shares.iter().flatten().map(|share| share.node).collect();
    let mut election = Election {
        strategy,
        topology,
        random: fastrand::Rng::with_seed(seed),
        nodes: nodes.into_iter().collect(),
        seated: HashMap::new(),
        loads: HashMap::new(),
    };
    let seats: Vec<_> = (0..shares.len()).filter(|&seat| !shares[seat].is_empty()).collect();
    let mut chosen = vec![None; shares.len()];
    let mut is_settled = false;
    // An early choice can take the only candidate of a later aggregator, so go round again. Each
    // move fills an empty node, which makes this end.
    while !std::mem::replace(&mut is_settled, true) {
        for (turn, &seat) in seats.iter().enumerate() {
            let shares = &shares[seat];
            if let Some(node) = chosen[seat] {
                if election.seated(node) == 1 || shares.iter().all(|s| election.seated(s.node) > 0)
                {
                    continue;
                }
                election.book(shares, node, -1);
            }
            let node = election.choose(shares, Turn { index: turn, of: seats.len() });
            election.book(shares, node, 1);
            (chosen[seat], is_settled) = (Some(node), false);
        }
    }
    let site = |(node, shares): (Option<usize>, &Vec<Share>)| Some(election.site(shares, node?));
    Placement {
        sites: chosen.into_iter().zip(shares).map(site).collect(),
        busiest_link_bytes: saturate(election.loads.values().copied().max().unwrap_or(0)),
    }
}

struct Election<'a> {
    strategy: Strategy,
    topology: &'a dyn Topology,
    random: fastrand::Rng,
    /// All that contribute, ascending.
    nodes: Vec<usize>,
    /// The aggregators on each node, and the bytes on each link.
    seated: HashMap<usize, i128>,
    loads: HashMap<usize, i128>,
}

fn saturate(bytes: i128) -> u64 {
    bytes.try_into().unwrap_or(u64::MAX)
}

fn total(shares: &[Share]) -> i128 {
    shares.iter().map(|share| i128::from(share.bytes)).sum()
}

impl Election<'_> {
    fn seated(&self, node: usize) -> i128 {
        self.seated.get(&node).copied().unwrap_or(0)
    }

    /// Adds an aggregator on `node`, or with a `sign` of -1 takes it away.
    fn book(&mut self, shares: &[Share], node: usize, sign: i128) {
        *self.seated.entry(node).or_default() += sign;
        for (link, bytes) in self.traffic(shares, node) {
            *self.loads.entry(link).or_default() += sign * bytes;
        }
    }

    /// The bytes that an aggregator on `node` puts on each link.
    fn traffic(&self, shares: &[Share], node: usize) -> HashMap<usize, i128> {
        let (mut traffic, mut links) = (HashMap::new(), Vec::new());
        for share in shares {
            self.topology.route(share.node, node, &mut links);
            links.drain(..).for_each(|l| *traffic.entry(l).or_default() += i128::from(share.bytes));
        }
        self.topology.route_to_storage(node, &mut links);
        links.into_iter().for_each(|link| *traffic.entry(link).or_default() += total(shares));
        traffic
    }

    fn site(&self, shares: &[Share], node: usize) -> Site {
        let gather = |s: &Share| i128::from(s.bytes) * self.topology.distance(s.node, node) as i128;
        let storage = total(shares) * self.topology.distance_to_storage(node) as i128;
        Site {
            node,
            gather_hop_bytes: saturate(shares.iter().map(gather).sum()),
            storage_hop_bytes: saturate(storage),
        }
    }

    fn seconds(&self, shares: &[Share], node: usize) -> f64 {
        // Whole numbers add up exactly, so candidates that are equally good tie.
        let mut hops = self.topology.distance_to_storage(node) as i128;
        let mut hop_bytes = hops * total(shares);
        for share in shares {
            let distance = self.topology.distance(share.node, node) as i128;
            (hops, hop_bytes) = (hops + distance, hop_bytes + distance * i128::from(share.bytes));
        }
        hops as f64 * self.topology.latency() + hop_bytes as f64 / self.topology.bandwidth()
    }

    /// The load on the busiest of the links that it would use, and then what it adds to the sum of
    /// squared loads. That keeps the other links even where one carries everything.
    fn contention(&self, shares: &[Share], node: usize) -> (i128, i128) {
        let (mut busiest, mut squares) = (0, 0_i128);
        for (link, bytes) in self.traffic(shares, node) {
            let load = self.loads.get(&link).unwrap_or(&0);
            busiest = busiest.max(load + bytes);
            squares = squares.saturating_add(bytes.saturating_mul(2 * load + bytes));
        }
        (busiest, squares)
    }

    fn choose(&mut self, shares: &[Share], turn: Turn) -> usize {
        let fewest = shares.iter().map(|share| self.seated(share.node)).min();
        let mut all = shares.to_vec();
        all.retain(|share| Some(self.seated(share.node)) == fewest);
        let even = turn.among(self.nodes.len());
        let off_even = |node| self.nodes.partition_point(|&other| other < node).abs_diff(even);
        all.sort_by_cached_key(|share| (Reverse(share.bytes), off_even(share.node), share.node));
        let weighed = &all[..all.len().min(MOST_WEIGHED)];
        let to_storage = |node| self.topology.distance_to_storage(node);
        match self.strategy {
            Strategy::ShortestPath => turn.least(&all, to_storage),
            Strategy::LongestPath => turn.least(&all, |node| Reverse(to_storage(node))),
            // Times are not negative, so their bits sort as they do.
            Strategy::TopologyAware => {
                turn.least(weighed, |node| self.seconds(shares, node).to_bits())
            }
            Strategy::ContentionAware => turn.least(weighed, |node| self.contention(shares, node)),
            Strategy::Uniform => turn.least(&all, off_even),
            Strategy::Random => all[self.random.u64(..all.len() as u64) as usize].node,
        }
    }
}

/// Which of the aggregators is being placed.
#[derive(Clone, Copy)]
struct Turn {
    index: usize,
    of: usize,
}

impl Turn {
    /// Its place in an even spread over `count` places.
    fn among(self, count: usize) -> usize {
        self.index * count / self.of
    }

    /// The node of least `cost`, and then with the most bytes. Successive aggregators spread evenly
    /// over nodes that tie, or they would all crowd under one switch.
    fn least<C: Ord + Copy>(self, candidates: &[Share], cost: impl Fn(usize) -> C) -> usize {
        let rate = |share: &Share| ((cost(share.node), Reverse(share.bytes)), share.node);
        let mut rated = Vec::from_iter(candidates.iter().map(rate));
        rated.sort_unstable();
        let equals = rated.partition_point(|(merit, _)| *merit == rated[0].0);
        rated[self.among(equals)].1
    }
}
