//! The made-up nodes of ranks that live in one process.

use crate::base::error::{Error, Result};
use crate::base::group::Partition;

#[derive(Debug, Clone)]
pub(super) enum Layout {
    RanksPerNode(usize),
    Labels(Vec<usize>),
}

impl Layout {
    pub const ONE_NODE: Self = Self::RanksPerNode(usize::MAX);

    pub fn check(&self, ranks: usize, most_ranks: usize) -> Result<()> {
        Err(Error::InvalidArgument(match self {
            _ if !(1..=most_ranks).contains(&ranks) => {
                format!("{ranks} ranks are not from 1 to {most_ranks}")
            }
            Self::RanksPerNode(0) => "a node cannot hold 0 ranks".to_owned(),
            Self::Labels(nodes) if nodes.len() != ranks => {
                format!("{} nodes are given for {ranks} ranks", nodes.len())
            }
            _ => return Ok(()),
        }))
    }

    pub fn nodes(&self, ranks: usize) -> Partition {
        match self {
            Self::RanksPerNode(count) => {
                Partition::from_labels((0..ranks).map(|rank| rank / count))
            }
            Self::Labels(nodes) => Partition::from_labels(nodes.iter().copied()),
        }
    }
}
