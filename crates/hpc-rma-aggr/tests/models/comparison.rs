//! The tables of `docs/placement.md`: all strategies for 4,096 ranks, on a torus and a fat tree.

use std::collections::BTreeMap;

use hpc_comm::Sim;
use hpc_rma_aggr::placement::{Graph, Share, Strategy, place};
use hpc_rma_aggr::{Config, Extent, Plan};

const RANKS: u64 = 4096;
const RANKS_PER_NODE: u64 = 16;
const AGGREGATORS: u64 = 32;
/// The bytes of each rank, and of a domain.
const SHARE: u64 = 4 << 20;
const DOMAIN: u64 = 16 << 20;

fn torus() -> Graph {
    Graph::torus(&[8, 8, 4], &[0, 32, 64, 96, 128, 160, 192, 224]).unwrap()
}

fn fat_tree() -> Graph {
    Graph::fat_tree(16, 16, 4, &[0, 1, 2, 3, 4, 5, 6, 7]).unwrap()
}

/// What each node has for each aggregator, if the ranks take turns with pieces of `len` bytes.
fn shares(len: u64) -> Vec<Vec<Share>> {
    let mut seats = vec![BTreeMap::<u64, u64>::new(); AGGREGATORS as usize];
    let of_node = len * RANKS_PER_NODE;
    let step = of_node.min(DOMAIN);
    for offset in (0..RANKS * SHARE).step_by(step as usize) {
        let node = offset / of_node % (RANKS / RANKS_PER_NODE);
        *seats[(offset / DOMAIN % AGGREGATORS) as usize].entry(node).or_default() += step;
    }
    let share = |(node, bytes)| Share::new(node as usize, bytes);
    seats.into_iter().map(|seat| seat.into_iter().map(share).collect()).collect()
}

fn table(graph: &Graph, shares: &[Vec<Share>]) -> String {
    let row = |&strategy: &Strategy| {
        let placement = place(strategy, 0, graph, shares);
        let sites = placement.sites.iter().flatten();
        let gather: u64 = sites.clone().map(|site| site.gather_hop_bytes).sum();
        let storage: u64 = sites.map(|site| site.storage_hop_bytes).sum();
        let [gather, storage, both, link] =
            [gather, storage, gather + storage, placement.busiest_link_bytes]
                .map(|bytes| bytes as f64 / f64::from(1 << 30));
        format!("| `{strategy}` | {gather:.1} | {storage:.1} | {both:.1} | {link:.2} |\n")
    };
    Strategy::ALL.iter().map(row).collect()
}

#[test]
fn the_manual_has_the_current_tables() {
    let mut tables = Vec::new();
    for (name, graph) in [("torus", torus()), ("fat tree", fat_tree())] {
        for len in [SHARE, 4096] {
            tables.push(table(&graph, &shares(len)));
            println!("{name}, pieces of {len} bytes\n{}", tables[tables.len() - 1]);
        }
    }
    let manual = std::fs::read_to_string(test_launch::workspace().join("docs/placement.md"));
    let manual = manual.unwrap().replace("\r\n", "\n");
    tables.iter().for_each(|table| assert!(manual.contains(table), "it lacks\n{table}"));
}

#[test]
fn a_plan_reports_what_the_tables_count() {
    let (torus, strategy) = (torus(), Strategy::ContentionAware);
    // A smaller copy of the job: two ranks a node, and KiB for MiB.
    const SCALE: u64 = 1024;
    let config = Config::new().strategy(strategy).buffer_size(DOMAIN / SCALE).page_size(1);
    let config = config.aggregators(AGGREGATORS as usize).direct_size(u64::MAX);
    let len = SHARE / SCALE * RANKS_PER_NODE / 2;
    let reports = Sim::new((2 * RANKS / RANKS_PER_NODE) as usize).ranks_per_node(2).run(|comm| {
        let extent = Extent::new(comm.rank() as u64 * len, len);
        Ok(Plan::with_topology(comm, &config, &[extent], &torus)?.report().clone())
    });
    let (report, placement) = (&reports.unwrap()[0], place(strategy, 0, &torus, &shares(SHARE)));
    let sites = placement.sites.iter().flatten();
    let mut expected: Vec<_> =
        sites.map(|s| (s.node, s.gather_hop_bytes / SCALE, s.storage_hop_bytes / SCALE)).collect();
    expected.sort_unstable();
    let found =
        report.aggregators.iter().map(|a| (a.node, a.gather_hop_bytes, a.storage_hop_bytes));
    assert_eq!(Vec::from_iter(found), expected);
    assert_eq!(report.busiest_link_bytes, placement.busiest_link_bytes / SCALE);
}
