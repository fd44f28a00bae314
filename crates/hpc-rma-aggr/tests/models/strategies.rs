//! The six strategies, on a network whose costs can be worked out by hand.

use fastrand::Rng;
use hpc_rma_aggr::placement::{Host, Share, Strategy, Topology, place};

const NODES: usize = 12;

/// Nodes in a row. Link `2 * n` leaves node `n` to the left, and node 0 for the storage.
struct Row {
    latency: f64,
}

const ROW: Row = Row { latency: 0.0 };

impl Topology for Row {
    fn node(&self, host: &Host) -> Option<usize> {
        Some(host.index)
    }

    fn route(&self, from: usize, to: usize, links: &mut Vec<usize>) {
        links.extend((to + 1..=from).map(|n| 2 * n).chain((from..to).map(|n| 2 * n + 1)));
    }

    fn route_to_storage(&self, from: usize, links: &mut Vec<usize>) {
        links.extend((0..=from).map(|node| 2 * node));
    }

    fn latency(&self) -> f64 {
        self.latency
    }

    fn bandwidth(&self) -> f64 {
        1.0
    }
}

fn nodes(strategy: Strategy, seed: u64, row: &dyn Topology, shares: &[Vec<Share>]) -> Vec<usize> {
    place(strategy, seed, row, shares).sites.iter().flatten().map(|site| site.node).collect()
}

fn even(aggregators: usize) -> Vec<Vec<Share>> {
    vec![(0..NODES).map(|node| Share::new(node, 10)).collect(); aggregators]
}

fn draw(rng: &mut Rng) -> Vec<Share> {
    let count = rng.usize(..5);
    let nodes = rng.choose_multiple(0..NODES, count);
    nodes.into_iter().map(|node| Share::new(node, rng.u64(1..100))).collect()
}

#[test]
fn paths_and_spreads_pick_the_nodes_that_their_names_promise() {
    assert_eq!(nodes(Strategy::ShortestPath, 0, &ROW, &even(3)), [0, 1, 2]);
    assert_eq!(nodes(Strategy::LongestPath, 0, &ROW, &even(3)), [11, 10, 9]);
    assert_eq!(nodes(Strategy::Uniform, 0, &ROW, &even(3)), [0, 4, 8]);
}

#[test]
fn random_follows_its_seed_and_reaches_every_candidate() {
    let pick = |seed| nodes(Strategy::Random, seed, &ROW, &even(3));
    assert_eq!(pick(5), pick(5));
    assert!((0..NODES).all(|node| (0..200).any(|seed| pick(seed)[0] == node)));
}

#[test]
fn topology_aware_takes_the_least_cost() {
    let rng = &mut Rng::with_seed(1);
    for latency in [0, 30, 1000].repeat(100) {
        let shares = draw(rng);
        let total: u64 = shares.iter().map(|share| share.bytes).sum();
        let cost = |node: usize| {
            let gather = |share: &Share| share.node.abs_diff(node) as u64 * (latency + share.bytes);
            shares.iter().map(gather).sum::<u64>() + (node as u64 + 1) * (latency + total)
        };
        let (row, seats) = (Row { latency: latency as f64 }, std::slice::from_ref(&shares));
        let chosen = nodes(Strategy::TopologyAware, 0, &row, seats).pop();
        assert_eq!(chosen.map(cost), shares.iter().map(|share| cost(share.node)).min());
    }
}

#[test]
fn contention_aware_keeps_off_the_links_that_earlier_aggregators_load() {
    // Nodes 0 and 1 reach the storage through one gateway, and node 2, further off, through another.
    let json = r#"{"nodes": ["0", "1", "2"], "switches": ["near", "mid", "far"], "storage": ["s"],
        "links": [["0", "near"], ["1", "near"], ["near", "s"],
                  ["2", "mid"], ["mid", "far"], ["far", "s"], ["near", "far"]]}"#;
    let graph: hpc_rma_aggr::placement::Graph = serde_json::from_str(json).unwrap();
    let shares = [vec![Share::new(0, 100)], vec![Share::new(1, 10), Share::new(2, 10)]];
    for (strategy, node, load) in
        [(Strategy::TopologyAware, 1, 120), (Strategy::ContentionAware, 2, 100)]
    {
        assert_eq!(nodes(strategy, 0, &graph, &shares), [0, node]);
        assert_eq!(place(strategy, 0, &graph, &shares).busiest_link_bytes, load);
    }
}

#[test]
fn aggregators_do_not_crowd_under_one_of_several_equal_switches() {
    let tree = hpc_rma_aggr::placement::Graph::fat_tree(3, 4, 1, &[0, 1]).unwrap();
    for strategy in [Strategy::ShortestPath, Strategy::TopologyAware, Strategy::ContentionAware] {
        let mut leaves = Vec::from_iter(nodes(strategy, 0, &tree, &even(4)).iter().map(|n| n / 3));
        leaves.sort_unstable();
        assert_eq!(leaves, [0, 0, 1, 1], "{strategy}");
    }
}

#[test]
fn every_strategy_seats_contributors_spreads_them_and_counts_their_traffic() {
    let rng = &mut Rng::with_seed(2);
    for (seed, &strategy) in (0..1200).zip(Strategy::ALL.iter().cycle()) {
        let seats: Vec<_> = (0..rng.usize(..15)).map(|_| draw(rng)).collect();
        let placement = place(strategy, seed, &ROW, &seats);
        let seated = |node| placement.sites.iter().flatten().filter(|s| s.node == node).count();
        let (mut leftwards, mut rightwards) = ([0; NODES], [0; NODES]);
        for (shares, site) in seats.iter().zip(&placement.sites) {
            assert_eq!(site.is_none(), shares.is_empty());
            let Some(site) = site else { continue };
            assert!(shares.iter().any(|share| share.node == site.node));
            assert!(seated(site.node) == 1 || shares.iter().all(|share| seated(share.node) > 0));
            let (mut gather, mut storage) = (0, 0);
            for &Share { node, bytes, .. } in shares {
                (0..=node.max(site.node)).for_each(|link| leftwards[link] += bytes);
                (node..site.node).for_each(|link| rightwards[link] += bytes);
                gather += bytes * node.abs_diff(site.node) as u64;
                storage += bytes * (site.node as u64 + 1);
            }
            assert_eq!((site.gather_hop_bytes, site.storage_hop_bytes), (gather, storage));
        }
        assert_eq!(
            Some(placement.busiest_link_bytes),
            leftwards.into_iter().chain(rightwards).max()
        );
    }
}
