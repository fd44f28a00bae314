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
    let holdings = granted.iter().enumerate();
    let holders: BTreeMap<_, _> = holdings
        .flat_map(|(index, held)| held.iter().map(move |&device| (device, index)))
        .collect();
    let rivals = |rank: &Option<usize>| -> Vec<Option<usize>> {
        match *rank {
            None => {
                (0..ranks.len()).filter(|&r| granted[r].len() < gpus_per_rank).map(Some).collect()
            }
            Some(rank) => {
                node.usable[rank].iter().map(|(device, _)| Some(holders[device])).collect()
            }
        }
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
    let group = |(((visibility, gpus, prohibited), _), ranks)| Competitors {
        ranks,
        visibility,
        gpus,
        prohibited,
    };
    let mut competitors: Vec<_> = alike.into_iter().map(group).collect();
    competitors.sort_by_key(|group| group.ranks[0]);
    Shortage { host: node.views[0].host.clone(), gpus_per_rank, competitors, usable: usable.len() }
}
