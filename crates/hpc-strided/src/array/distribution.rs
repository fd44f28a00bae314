//! Who owns which block of a global array.

use std::ops::Range;

use hpc_collectives::internal::best_grid;
use hpc_comm::internal::collective::checksum;

use super::cuts::AxisCuts;
use crate::error::{Error, Result, check_axes};
use crate::shape::{self, Patch, PerAxis};

/// The cutting of a global array into a grid of blocks, one for each rank. All of its calls are
/// local.
///
/// Ranks fill the grid with its last axis fastest. Blocks may be empty, and ranks beyond the grid
/// own nothing.
///
/// ```
/// use hpc_strided::Distribution;
///
/// // The first axis stays whole, and the others are cut as suits 6 ranks.
/// let distribution = Distribution::with_grid(&[9, 90, 60], &[1, 0, 0], 6)?;
/// assert_eq!(distribution.grid(), [1, 3, 2]);
/// assert_eq!(distribution.block(3), [0..9, 30..60, 30..60]);
/// assert_eq!(distribution.owner(&[8, 89, 0]), Some(4));
/// # Ok::<(), hpc_strided::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Distribution {
    shape: Vec<usize>,
    grid: Vec<usize>,
    cuts: Vec<AxisCuts>,
}

/// More ranks than MPI can count.
const MOST_BLOCKS: usize = i32::MAX as usize;
/// The most blocks that are listed one by one: those along one axis, or the owners of one patch.
const MOST_LISTED: usize = 1 << 22;

impl Distribution {
    /// Even blocks for `ranks` ranks, on the grid with the fewest empty ones and the least surface.
    pub fn new(shape: &[usize], ranks: usize) -> Result<Self> {
        Self::with_grid(shape, &vec![0; shape.len()], ranks)
    }

    /// Even blocks, `grid[axis]` of them along each axis. Entries of 0 are chosen as by
    /// [`Distribution::new`], and 1 leaves an axis whole. The grid may have fewer blocks than
    /// `ranks`.
    pub fn with_grid(shape: &[usize], grid: &[usize], ranks: usize) -> Result<Self> {
        check_axes("grid lengths", grid.len(), shape.len())?;
        let given = grid.iter().fold(1_usize, |blocks, &len| blocks.saturating_mul(len.max(1)));
        if given > ranks || ranks > MOST_BLOCKS {
            let message = format!("the grid {grid:?} cannot be laid over {ranks} ranks");
            return Err(Error::InvalidArgument(message));
        }
        let free = Vec::from_iter((0..grid.len()).filter(|&axis| grid[axis] == 0));
        let lens = Vec::from_iter(free.iter().map(|&axis| shape[axis]));
        let mut grid = grid.to_vec();
        free.iter().zip(best_grid(&lens, ranks / given)).for_each(|(&axis, len)| grid[axis] = len);
        if grid.iter().any(|&blocks| blocks > MOST_LISTED) {
            let message = format!("the grid {grid:?} has over {MOST_LISTED} blocks along one axis");
            return Err(Error::InvalidArgument(message));
        }
        let even = |(&len, &blocks): (&usize, &usize)| AxisCuts::Even { len, blocks };
        Self::of_axes(shape.iter().zip(&grid).map(even).collect())
    }

    /// Blocks of any lengths. For each axis, the cuts are 0, the start of each further block, and
    /// the axis's length. Equal cuts make an empty block.
    ///
    /// ```
    /// let distribution = hpc_strided::Distribution::with_cuts(&[vec![0, 1, 10], vec![0, 5]])?;
    /// assert_eq!(distribution.block(1), [1..10, 0..5]);
    /// # Ok::<(), hpc_strided::Error>(())
    /// ```
    pub fn with_cuts(cuts: &[impl AsRef<[usize]>]) -> Result<Self> {
        let cuts = Vec::from_iter(cuts.iter().map(|cuts| cuts.as_ref()));
        if let Some(axis) =
            cuts.iter().position(|cuts| cuts.len() < 2 || cuts[0] != 0 || !cuts.is_sorted())
        {
            return Err(Error::InvalidArgument(format!(
                "the cuts of axis {axis} must rise from 0 to its length, but are {:?}",
                cuts[axis]
            )));
        }
        Self::of_axes(cuts.into_iter().map(AxisCuts::new).collect())
    }

    fn of_axes(cuts: Vec<AxisCuts>) -> Result<Self> {
        let grid = Vec::from_iter(cuts.iter().map(AxisCuts::blocks));
        let shape = Vec::from_iter(cuts.iter().map(|cuts| cuts.start_of(cuts.blocks())));
        let at_least_one = Vec::from_iter(shape.iter().map(|&len| len.max(1)));
        shape::checked_len(&at_least_one).ok_or(Error::TooLarge { what: "the array's length" })?;
        shape::checked_len(&grid).ok_or(Error::TooLarge { what: "the number of blocks" })?;
        Ok(Self { shape, grid, cuts })
    }

    /// The shape of the global array.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of blocks along each axis.
    pub fn grid(&self) -> &[usize] {
        &self.grid
    }

    /// The global indices that `rank` owns. For a rank beyond the grid, every range is `0..0`.
    pub fn block(&self, rank: usize) -> Vec<Range<usize>> {
        self.patch_of(rank).into_vec()
    }

    /// The rank that owns the element at `index`, or `None` if that is outside the array.
    pub fn owner(&self, index: &[usize]) -> Option<usize> {
        let is_inside = index.len() == self.shape.len()
            && index.iter().zip(&self.shape).all(|(at, len)| at < len);
        is_inside.then(|| {
            self.rank_at(index.iter().enumerate().map(|(axis, &at)| self.place_along(axis, at)))
        })
    }

    /// Each rank that owns some of `patch`, in ascending order, with the global indices of its part.
    pub fn owners(&self, patch: &[Range<usize>]) -> Result<Vec<(usize, Vec<Range<usize>>)>> {
        Ok(self.parts(patch)?.into_iter().map(|(rank, part)| (rank, part.into_vec())).collect())
    }

    pub(super) fn parts(&self, patch: &[Range<usize>]) -> Result<Vec<(usize, Patch)>> {
        check_axes("ranges", patch.len(), self.shape.len())?;
        let is_outside =
            |(range, &len): (&Range<usize>, _)| range.start > range.end || range.end > len;
        if patch.iter().zip(&self.shape).any(is_outside) {
            let message = format!("the patch {patch:?} is not inside the shape {:?}", self.shape);
            return Err(Error::out_of_bounds(message));
        }
        let along = |(axis, range): (usize, &Range<usize>)| {
            Vec::from_iter(self.overlaps(axis, range.clone()))
        };
        let choices = Vec::from_iter(patch.iter().enumerate().map(along));
        if choices.iter().map(Vec::len).product::<usize>() > MOST_LISTED {
            let message = format!("the patch {patch:?} has over {MOST_LISTED} owners");
            return Err(Error::InvalidArgument(message));
        }
        let part = |chosen: PerAxis<&(usize, Range<usize>)>| {
            let owner = self.rank_at(chosen.iter().map(|choice| choice.0));
            (owner, chosen.iter().map(|choice| choice.1.clone()).collect())
        };
        Ok(shape::combinations(&choices).map(part).collect())
    }

    /// The place of each block along `axis` that holds some of `range`, and those indices.
    pub(super) fn overlaps(
        &self,
        axis: usize,
        mut range: Range<usize>,
    ) -> impl Iterator<Item = (usize, Range<usize>)> {
        std::iter::from_fn(move || {
            let place = (!range.is_empty()).then(|| self.place_along(axis, range.start))?;
            let end = range.end.min(self.cuts[axis].start_of(place + 1));
            Some((place, std::mem::replace(&mut range.start, end)..end))
        })
    }

    fn place_along(&self, axis: usize, index: usize) -> usize {
        self.cuts[axis].block_at(index)
    }

    /// Stands for the cuts in a header, which has no room for one from each rank.
    pub(super) fn checksum(&self) -> u64 {
        self.cuts.iter().fold(0, |all, cuts| checksum(&[all as usize, cuts.checksum() as usize]))
    }

    pub(super) fn block_count(&self) -> usize {
        self.grid.iter().product()
    }

    pub(super) fn rank_at(&self, places: impl Iterator<Item = usize>) -> usize {
        places.zip(&self.grid).fold(0, |rank, (place, len)| rank * len + place)
    }

    /// Where `rank` lies along each axis of the grid.
    pub(super) fn places_of(&self, mut rank: usize) -> Option<PerAxis<usize>> {
        let mut places = PerAxis::from_elem(0, self.grid.len());
        for (place, len) in places.iter_mut().zip(&self.grid).rev() {
            (*place, rank) = (rank % len, rank / len);
        }
        (rank == 0).then_some(places)
    }

    pub(super) fn range_at(&self, axis: usize, place: usize) -> Range<usize> {
        self.cuts[axis].start_of(place)..self.cuts[axis].start_of(place + 1)
    }

    pub(super) fn patch_of(&self, rank: usize) -> Patch {
        let places = self.places_of(rank);
        let along = |axis| places.as_ref().map_or(0..0, |places| self.range_at(axis, places[axis]));
        (0..self.shape.len()).map(along).collect()
    }
}
