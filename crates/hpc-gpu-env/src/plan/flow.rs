//! The cheapest of the largest matchings, in which a rank or a device may have several partners.
//!
//! This is a minimum-cost flow, grown along cheapest paths. A path gives one rank a device, and may
//! move others from device to device to make room. A node has few devices and may have hundreds of
//! ranks, so the search runs over the devices alone: an arc is the cheapest move between two.

use std::collections::{BTreeMap, BTreeSet};

use pathfinding::directed::bellman_ford::bellman_ford;

/// Several criteria in one number, with the weights below. One unit of a criterion outweighs all
/// that the lesser ones can add up to on a path.
pub(super) type Cost = i128;

/// For each device that a rank holds already.
const HELD: Cost = 1 << 100;
/// For each rank that a device has already.
const LOAD: Cost = 1 << 80;
/// For each step of distance between a rank's CPUs and its device.
pub(super) const DISTANCE: Cost = 1 << 60;
/// For straying from the order of the lists. Below this, the lower rank is served first.
pub(super) const DISORDER: Cost = 1 << 20;

/// A vertex of the search.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Stop {
    Start,
    Device(usize),
    End,
}

/// The devices of each rank: at most `wanted`, from those that it has a cost for.
pub(super) fn solve(
    costs: &[BTreeMap<usize, Cost>],
    capacities: &[usize],
    wanted: usize,
) -> Vec<BTreeSet<usize>> {
    let mut flow = Flow {
        costs,
        wanted,
        held: vec![BTreeSet::new(); costs.len()],
        loads: vec![0; capacities.len()],
        moves: BTreeMap::new(),
    };
    (0..costs.len()).for_each(|rank| flow.list_moves(rank, true));
    while let Some(path) = flow.cheapest_path(capacities) {
        flow.follow(&path);
    }
    flow.held
}

struct Flow<'a> {
    costs: &'a [BTreeMap<usize, Cost>],
    wanted: usize,
    held: Vec<BTreeSet<usize>>,
    loads: Vec<usize>,
    /// The ranks that could go from a stop to a device, cheapest first. From the start, a rank
    /// gains that device; from another device, it exchanges the two.
    moves: BTreeMap<(Stop, usize), BTreeSet<(Cost, usize)>>,
}

impl Flow<'_> {
    /// Enters the moves that are open to `rank` now, or strikes them out.
    fn list_moves(&mut self, rank: usize, is_listed: bool) {
        let (held, costs) = (&self.held[rank], &self.costs[rank]);
        let gain = (Stop::Start, HELD * held.len() as Cost + rank as Cost);
        let exchanges = held.iter().map(|device| (Stop::Device(*device), -costs[device]));
        for (from, leaving) in exchanges.chain((held.len() < self.wanted).then_some(gain)) {
            for (&to, arriving) in costs.iter().filter(|(to, _)| !held.contains(to)) {
                let (movers, entry) =
                    (self.moves.entry((from, to)).or_default(), (leaving + arriving, rank));
                if is_listed {
                    movers.insert(entry);
                } else {
                    movers.remove(&entry);
                }
            }
        }
    }

    fn cheapest_path(&self, capacities: &[usize]) -> Option<Vec<Stop>> {
        let arcs = |&from: &Stop| {
            let end = match from {
                Stop::Device(device) if self.loads[device] < capacities[device] => {
                    Some((Stop::End, LOAD * self.loads[device] as Cost))
                }
                _ => None,
            };
            let moves = self.moves.range((from, 0)..=(from, usize::MAX));
            moves
                .filter_map(|(&(_, to), ranks)| Some((Stop::Device(to), ranks.first()?.0)))
                .chain(end)
        };
        let found = bellman_ford(&Stop::Start, arcs, |&stop| stop == Stop::End);
        Some(found.expect("a flow grown along cheapest paths has no negative cycle")?.0)
    }

    fn follow(&mut self, path: &[Stop]) {
        // All movers are chosen before any moves, since a move changes the lists.
        let step = |stops: &[Stop]| match *stops {
            [from, Stop::Device(to)] => Some((self.moves[&(from, to)].first()?.1, from, to)),
            _ => None,
        };
        for (rank, from, to) in path.windows(2).filter_map(step).collect::<Vec<_>>() {
            self.list_moves(rank, false);
            if let Stop::Device(from) = from {
                self.held[rank].remove(&from);
                self.loads[from] -= 1;
            }
            self.held[rank].insert(to);
            self.loads[to] += 1;
            self.list_moves(rank, true);
        }
    }
}
