//! Who is to blame when a node has too few GPUs.

use std::collections::{BTreeMap, BTreeSet};

use pathfinding::directed::bfs::bfs_reach;

use super::node::Node;
use crate::{Competitors, Shortage};

/// Finds the competitors: the ranks that got too few devices, the holders of the devices that
/// those can use, and so on.
///
/// `granted` is a largest matching, so the competitors hold every device that any of them can use.
pub(super) fn explain(
    node: &Node<'_>,
    ranks: &[usize],
    granted: &[BTreeSet<usize>],
    gpus_per_rank: usize,
) -> Shortage {
    let mut holders = BTreeMap::new();
    for (rank, held) in granted.iter().enumerate() {
        holders.extend(held.iter().map(|&device| (device, rank)));
    }
    // The search starts from `None`, which leads to all ranks that got too few.
    let rivals = |rank: &Option<usize>| -> Vec<Option<usize>> {
        let is_short = |&rank: &usize| granted[rank].len() < gpus_per_rank;
        let Some(rank) = *rank else {
            return (0..ranks.len()).filter(is_short).map(Some).collect();
        };
        node.usable[rank].iter().map(|(device, _)| Some(holders[device])).collect()
    };
    let competing: BTreeSet<usize> = bfs_reach(None, rivals).flatten().collect();

    let (mut alike, mut usable) = (BTreeMap::<_, Vec<usize>>::new(), BTreeSet::new());
    for &index in &competing {
        let (devices, gpus): (Vec<_>, Vec<_>) =
            node.usable[index].iter().map(|&(device, gpu)| (device, gpu.uuid)).unzip();
        usable.extend(devices.iter().copied());
        let sight = (node.views[index].visibility.clone(), gpus, node.prohibited[index].clone());
        alike.entry((sight, devices)).or_default().push(ranks[index]);
    }
    let mut competitors = Vec::new();
    for (((visibility, gpus, prohibited), _), ranks) in alike {
        competitors.push(Competitors { ranks, visibility, gpus, prohibited });
    }
    competitors.sort_by_key(|group| group.ranks[0]);
    Shortage { host: node.views[0].host.clone(), gpus_per_rank, competitors, usable: usable.len() }
}
