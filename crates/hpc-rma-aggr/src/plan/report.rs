//! What a plan will do, for people and for tools.

use std::fmt;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use crate::Strategy;

/// Who aggregates, in how many rounds, moving how many bytes how far. It is the same on every rank,
/// prints as a table, and serializes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The strategy that placed the aggregators.
    pub strategy: Strategy,
    /// The bytes in a domain.
    pub domain_size: u64,
    /// Where the last extent ends: the length of a created file.
    pub file_len: u64,
    /// The bytes of all ranks' extents.
    pub bytes: u64,
    /// The part of `bytes` that skips aggregation.
    pub direct_bytes: u64,
    /// Whether reads go through the aggregators too. See
    /// [`Config::direct_size`](crate::Config::direct_size).
    pub aggregates_reads: bool,
    /// The aggregated bytes that cross the busiest link of the network.
    pub busiest_link_bytes: u64,
    /// In the order of their ranks.
    pub aggregators: Vec<Aggregator>,
}

/// One aggregator in a [`Report`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Aggregator {
    /// Its rank.
    pub rank: usize,
    /// Its node, as the plan's `Comm` numbers it.
    pub node: usize,
    /// The number of its domains that hold something.
    pub rounds: u64,
    /// The number of ranks that have bytes for it, itself included.
    pub contributors: usize,
    /// The bytes that it collects.
    pub bytes: u64,
    /// The part of `bytes` that comes from other nodes.
    pub bytes_off_node: u64,
    /// Bytes times hops, from the contributors to it.
    pub gather_hop_bytes: u64,
    /// Bytes times hops, from it to storage.
    pub storage_hop_bytes: u64,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [bytes, direct, domain, busiest] =
            [self.bytes, self.direct_bytes, self.domain_size, self.busiest_link_bytes]
                .map(ByteSize);
        write!(f, "{bytes}, of which {direct} skip aggregation")?;
        if self.aggregators.is_empty() {
            return Ok(());
        }
        if !self.aggregates_reads {
            write!(f, " (all, when reading)")?;
        }
        writeln!(f, "\n{}, domains of {domain}, {busiest} on the busiest link", self.strategy)?;
        write!(f, "   rank   node  rounds  contributors       bytes    off node")?;
        write!(f, "  hop-bytes in  to storage")?;
        for each in &self.aggregators {
            let Aggregator { rank, node, rounds, contributors, .. } = each;
            let [bytes, off_node, gather, storage] =
                [each.bytes, each.bytes_off_node, each.gather_hop_bytes, each.storage_hop_bytes]
                    .map(|bytes| ByteSize(bytes).to_string());
            write!(f, "\n{rank:>7}{node:>7}{rounds:>8}{contributors:>14}")?;
            write!(f, "{bytes:>12}{off_node:>12}{gather:>14}{storage:>12}")?;
        }
        Ok(())
    }
}
