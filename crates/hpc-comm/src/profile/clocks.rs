//! Aligns the ranks' clocks, down a tree, by Cristian's method.

use super::messages::{receive, send};
use crate::base::buffer::Buffer;
use crate::base::clock::nanoseconds;
use crate::net::channel::Channel;
use crate::shm::tree;

/// The quickest of these round trips decides. The error is at most half of it, on each level of the tree.
const ROUND_TRIPS: usize = 8;

/// Collective. Returns what this rank's clock showed when that of rank 0 showed its `origin`.
pub(super) async fn align(channel: &Channel, mut origin: u64) -> u64 {
    let (rank, size) = (channel.group().rank, channel.group().size());
    if let Some(parent) = tree::parent(rank) {
        let (mut earliest, mut latest, mut parents) = (0, u64::MAX, 0);
        for _ in 0..ROUND_TRIPS {
            let asked = nanoseconds();
            send(channel, parent, Buffer::new());
            let [since, theirs] = receive(channel, parent).await.pop::<[u64; 2]>();
            latest = latest.min(nanoseconds().saturating_sub(since));
            (earliest, parents) = (earliest.max(asked.saturating_sub(since)), theirs);
        }
        // Ranks that read the same clock get no error at all.
        let is_same_clock = (earliest..=latest).contains(&parents);
        origin = if is_same_clock { parents } else { earliest.midpoint(latest) };
    }
    // The last children have the deepest subtrees.
    for child in Vec::from_iter(tree::children(rank, size)).into_iter().rev() {
        for _ in 0..ROUND_TRIPS {
            receive(channel, child).await;
            let answer = [nanoseconds().saturating_sub(origin), origin];
            send(channel, child, Buffer::copy_of(bytemuck::bytes_of(&answer)));
        }
    }
    origin
}
