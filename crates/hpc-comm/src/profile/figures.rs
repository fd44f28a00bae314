//! The figures of a profile. Their serde form is the stored format of `profile.json`.

use serde::{Deserialize, Serialize};

use crate::record::scopes::RegionKind;

pub(super) const VERSION: u32 = 1;

/// The times and the traffic of all ranks of a `Comm`. `Display` gives the table that `HPC_PROFILE=on`
/// prints.
///
/// Times are in seconds, and ranks are counted in that `Comm`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Profile {
    /// The version of the stored format, which is 1. Later releases may add fields to it.
    pub version: u32,
    /// Whether the times are those of [`Sim::predict`](crate::Sim::predict).
    pub is_predicted: bool,
    /// What stands out, in plain sentences. Their wording may change.
    pub findings: Vec<String>,
    /// The node of each rank.
    pub nodes: Vec<usize>,
    /// The whole program, and then the regions and calls. Each is followed by those inside it.
    pub regions: Vec<RegionTimes>,
    /// Whom the ranks have waited for, from the longest time down.
    pub lateness: Vec<Lateness>,
    /// The traffic between pairs of ranks, ordered by sender and receiver.
    ///
    /// Each rank gives only its heaviest peers: 64 in a job of up to 2,048 ranks, and down to 8 in
    /// larger ones.
    pub traffic: Vec<PairTraffic>,
    /// All traffic, between up to 128 *blocks* of ranks, which stand in place of the ranks here.
    pub block_traffic: Vec<PairTraffic>,
    /// The size of a block. The ranks fill the blocks node by node.
    pub ranks_per_block: usize,
}

/// One region or call, inside one chain of regions. Its times include those of all that is inside it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RegionTimes {
    /// Its own name, without those of the regions around it.
    pub name: String,
    /// Whether the program or the library has named it.
    pub kind: RegionKind,
    /// The index of the region around it, or `None` for the whole program.
    pub parent: Option<usize>,
    /// The most times that one rank has entered it.
    pub calls: u64,
    /// Each rank's total time in it.
    pub seconds: Spread,
    /// The lowest of the ranks with the greatest time.
    pub slowest_rank: usize,
    /// The part of the time in which a rank waited for others, and nothing moved.
    pub waiting: Spread,
    /// The part that it spent in the file system. The rest is computing, or in a call, copying.
    pub files: Spread,
    /// The ranks that have entered it, ascending.
    pub ranks: Vec<RankTimes>,
}

/// A time over all ranks. A rank that has never entered the region counts with zero.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Spread {
    /// The least.
    pub min: f64,
    /// The mean.
    pub mean: f64,
    /// The greatest.
    pub max: f64,
}

/// One rank's figures in one region.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RankTimes {
    /// The rank.
    pub rank: usize,
    /// How often it has entered the region.
    pub calls: u64,
    /// Its total time there.
    pub seconds: f64,
    /// See [`RegionTimes::waiting`].
    pub waiting: f64,
    /// See [`RegionTimes::files`].
    pub files: f64,
}

/// Waiting that one rank has caused by being busy in one region. It is an estimate from samples.
///
/// Where a rank waits for one that waits itself, the last of the chain is the cause.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Lateness {
    /// The rank that was late.
    pub rank: usize,
    /// The index in [`Profile::regions`] of the innermost region or call that it was in.
    pub region: usize,
    /// Whether it was in the file system.
    pub in_files: bool,
    /// How long the others have waited for it, all added up.
    pub seconds: f64,
}

/// What has gone from one rank to another, by messages, shared memory and windows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PairTraffic {
    /// The rank that had the bytes. For a get, that is its target.
    pub from: usize,
    /// The rank that has them now.
    pub to: usize,
    /// The messages, one-sided calls and reads of shared memory that carried them.
    pub messages: u64,
    /// Their bytes.
    pub bytes: u64,
}

impl Profile {
    /// The indices of the regions from the outermost to the one at `index`, without the whole program.
    pub(super) fn chain(&self, index: usize) -> Vec<usize> {
        // A file that was edited may have a parent anywhere.
        let parent = |&index: &usize| self.regions[index].parent.filter(|&parent| parent < index);
        let mut chain = Vec::from_iter(std::iter::successors(Some(index), parent));
        chain.pop();
        chain.reverse();
        chain
    }

    /// The indices of the `most` regions with the greatest times, ascending.
    pub(super) fn longest(&self, most: usize) -> Vec<usize> {
        let mut indices = Vec::from_iter(0..self.regions.len());
        indices
            .sort_by(|&a, &b| self.regions[b].seconds.max.total_cmp(&self.regions[a].seconds.max));
        indices.truncate(most);
        indices.sort_unstable();
        indices
    }
}
