//! What it costs to give a rank each of the devices that it can use.

use std::collections::{BTreeMap, BTreeSet};

use hpc_comm::internal::ranks::even_start;

use super::flow::{Cost, DISORDER, DISTANCE};
use super::node::Node;
use crate::{Config, CpuSet, Gpu, Policy};

/// For each rank, the cost of each device.
pub(super) fn costs(config: &Config, node: &Node<'_>) -> Vec<BTreeMap<usize, Cost>> {
    let mut alike = BTreeMap::<BTreeSet<usize>, Vec<usize>>::new();
    for (rank, usable) in node.usable.iter().enumerate().filter(|(_, usable)| !usable.is_empty()) {
        alike.entry(usable.iter().map(|&(device, _)| device).collect()).or_default().push(rank);
    }
    let mut costs = vec![BTreeMap::new(); node.views.len()];
    for (devices, ranks) in alike {
        for (turn, &rank) in ranks.iter().enumerate() {
            let in_order = places_in_order(config, turn, ranks.len(), devices.len());
            for (place, &(device, gpu)) in node.usable[rank].iter().enumerate() {
                // How far this place is from those that the order gives. It is squared below, so
                // that ranks which cannot have those places still keep their order.
                let stray =
                    in_order.iter().map(|in_order| in_order.abs_diff(place)).min().unwrap_or(0);
                let cost = DISTANCE * distance(&node.views[rank].cpus, gpu)
                    + DISORDER * (stray as Cost).pow(2);
                costs[rank].insert(device, cost);
            }
        }
    }
    costs
}

/// Which places of its list the rank number `turn` gets, if `devices` devices are handed out in
/// order to `ranks` ranks that all see them. A surplus rank's place lies past the end.
fn places_in_order(config: &Config, turn: usize, ranks: usize, devices: usize) -> Vec<usize> {
    let wanted = config.gpus_per_rank.min(devices);
    if config.policy == Policy::Share {
        return (turn * wanted..(turn + 1) * wanted).map(|place| place % devices).collect();
    }
    let in_order = devices.clamp(ranks, ranks * wanted);
    let first_of = |turn| even_start(in_order, ranks, turn);
    (first_of(turn)..first_of(turn + 1)).collect()
}

/// From 0, if all of `cpus` are on the GPU's NUMA node, to 4, if none is on its socket.
///
/// Only all, some or none count. Sockets that differ by a few CPUs must not reorder unbound ranks.
fn distance(cpus: &CpuSet, gpu: &Gpu) -> Cost {
    let from = |domain: &Option<CpuSet>| match domain {
        Some(domain) if !cpus.is_empty() => {
            Cost::from(cpus.iter().any(|cpu| !domain.contains(cpu)))
                + Cost::from(cpus.iter().all(|cpu| !domain.contains(cpu)))
        }
        _ => 1,
    };
    from(&gpu.near_cpus) + from(&gpu.socket_cpus)
}
