//! Who belongs to a `Comm`, and how its ranks fall into nodes.

use std::collections::HashMap;

/// A division of ranks into parts, numbered in the order of their lowest ranks.
#[derive(Debug)]
pub struct Partition {
    part_of: Box<[u32]>,
    /// The ranks, part after part.
    members: Box<[u32]>,
    starts: Box<[u32]>,
    contiguous: bool,
}

impl Partition {
    /// Ranks with equal labels form a part.
    pub(crate) fn from_labels(labels: impl IntoIterator<Item = usize>) -> Self {
        let mut parts = HashMap::new();
        let mut previous = None;
        let part_of: Box<[u32]> = labels
            .into_iter()
            .map(|label| match previous {
                // Neighbours mostly share a node, and thousands of simulated ranks each do this.
                Some((same, part)) if same == label => part,
                _ => {
                    let next = parts.len() as u32;
                    previous.insert((label, *parts.entry(label).or_insert(next))).1
                }
            })
            .collect();
        let mut members: Box<[u32]> = (0..part_of.len() as u32).collect();
        let contiguous = part_of.is_sorted();
        if !contiguous {
            members.sort_by_key(|&rank| part_of[rank as usize]);
        }
        let start = |part| members.partition_point(|&rank| part_of[rank as usize] < part) as u32;
        let starts = (0..=parts.len() as u32).map(start).collect();
        Self { part_of, members, starts, contiguous }
    }

    /// The same parts, except that each rank that `is_alone` gets one of its own.
    pub(crate) fn with_loners(&self, is_alone: impl Fn(usize) -> bool) -> Self {
        let label = |rank| if is_alone(rank) { self.count() + rank } else { self.part_of(rank) };
        Self::from_labels((0..self.ranks()).map(label))
    }

    /// The number of parts.
    #[inline]
    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    /// The part that holds `rank`.
    #[inline]
    pub fn part_of(&self, rank: usize) -> usize {
        self.part_of[rank] as usize
    }

    /// The ranks of `part`, ascending.
    #[inline]
    pub fn members(&self, part: usize) -> &[u32] {
        &self.members[self.starts[part] as usize..self.starts[part + 1] as usize]
    }

    /// The lowest rank of `part`.
    #[inline]
    pub fn leader(&self, part: usize) -> usize {
        self.members(part)[0] as usize
    }

    /// The position of `rank` among the members of its part.
    pub fn index_in_part(&self, rank: usize) -> usize {
        self.members(self.part_of(rank)).partition_point(|&member| (member as usize) < rank)
    }

    /// Whether each part is a run of consecutive ranks.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.contiguous
    }

    pub(crate) fn ranks(&self) -> usize {
        self.part_of.len()
    }
}

/// The ranks of one `Comm`.
#[derive(Debug)]
pub(crate) struct Group {
    pub rank: usize,
    /// Each rank's address on the transport; `None` when that is the rank itself.
    pub addresses: Option<Box<[u32]>>,
    pub nodes: std::rc::Rc<Partition>,
}

impl Group {
    #[inline]
    pub fn size(&self) -> usize {
        self.nodes.ranks()
    }

    #[inline]
    pub fn address(&self, rank: usize) -> usize {
        assert!(rank < self.size(), "rank {rank} is not among {} ranks", self.size());
        self.addresses.as_ref().map_or(rank, |addresses| addresses[rank] as usize)
    }

    #[inline]
    pub fn is_off_node(&self, rank: usize) -> bool {
        self.nodes.part_of(rank) != self.nodes.part_of(self.rank)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_are_numbered_by_their_lowest_rank() {
        let partition = Partition::from_labels([9, 4, 9, 9, 7, 4]);
        let parts: Vec<_> = (0..partition.count()).map(|part| partition.members(part)).collect();
        assert_eq!(parts, [&[0, 2, 3][..], &[1, 5], &[4]]);
        assert_eq!((partition.part_of(5), partition.index_in_part(5)), (1, 1));
        assert!(!partition.is_contiguous());
        assert!(Partition::from_labels([5, 5, 2]).is_contiguous());
    }
}
