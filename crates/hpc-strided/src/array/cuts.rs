//! Where the blocks of a distributed array start, along one axis.

use std::sync::Arc;

use hpc_comm::internal::collective::checksum;
use hpc_comm::internal::ranks::{even_part_of, even_start};

/// Equal cuts always have the same form, so they compare equal.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum AxisCuts {
    /// The first blocks are one longer than the rest, if `len` does not divide evenly.
    Even { len: usize, blocks: usize },
    /// The start of every block, and then the end of the last.
    Listed(Arc<[usize]>),
}

impl AxisCuts {
    /// `cuts` rise from 0, and are two at least.
    pub fn new(cuts: &[usize]) -> Self {
        let even = Self::Even { len: cuts[cuts.len() - 1], blocks: cuts.len() - 1 };
        let is_even = cuts.iter().enumerate().all(|(block, &cut)| even.start_of(block) == cut);
        if is_even { even } else { Self::Listed(cuts.into()) }
    }

    pub fn blocks(&self) -> usize {
        match self {
            Self::Even { blocks, .. } => *blocks,
            Self::Listed(cuts) => cuts.len() - 1,
        }
    }

    /// The block after the last starts at the axis's length.
    #[inline]
    pub fn start_of(&self, block: usize) -> usize {
        match *self {
            Self::Even { len, blocks } => even_start(len, blocks, block),
            Self::Listed(ref cuts) => cuts[block],
        }
    }

    /// The block that holds `index`, which must lie on the axis.
    #[inline]
    pub fn block_at(&self, index: usize) -> usize {
        match *self {
            Self::Even { len, blocks } => even_part_of(len, blocks, index),
            Self::Listed(ref cuts) => cuts.partition_point(|&cut| cut <= index) - 1,
        }
    }

    pub fn checksum(&self) -> u64 {
        match self {
            Self::Even { len, blocks } => checksum(&[usize::MAX, *len, *blocks]),
            Self::Listed(cuts) => checksum(cuts),
        }
    }
}
