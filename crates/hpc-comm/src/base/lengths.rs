//! The length of each rank's part of a window.

use super::table::Table;

/// One number for each rank, or a single one if they are all the same.
#[derive(Clone)]
pub struct Lengths {
    table: Table<usize>,
    /// Turns a rank into its index in the table, without a branch.
    mask: usize,
    ranks: usize,
}

impl Lengths {
    /// `table` has an entry for each of the `ranks`, or one for all.
    pub(crate) fn new(table: Table<usize>, ranks: usize) -> Self {
        assert!([1, ranks].contains(&table.len()));
        Self { mask: if table.len() == ranks { usize::MAX } else { 0 }, table, ranks }
    }

    /// The number of ranks.
    #[inline(always)]
    pub fn ranks(&self) -> usize {
        self.ranks
    }

    /// The length on `rank`, if there is such a rank.
    #[inline(always)]
    pub fn get(&self, rank: usize) -> Option<usize> {
        self.table.get(rank & self.mask).copied().filter(|_| rank < self.ranks)
    }

    /// The length on `rank`. Panics if there is no such rank.
    #[inline(always)]
    pub fn of(&self, rank: usize) -> usize {
        self.get(rank).expect("the window has this rank")
    }
}
