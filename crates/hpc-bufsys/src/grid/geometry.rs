//! Where the ranks lie on a grid.

use std::array::from_fn;
use std::ops::Range;

use hpc_collectives::internal::best_grid;
use hpc_comm::Comm;
use hpc_comm::internal::collective::{Signature, agree};
use hpc_comm::internal::ranks::nodes;
use hpc_comm::internal::ranks::{even_part_of, even_start};

use super::numbering::place_along_curve;
use crate::error::{Result, invalid};

/// More ranks than MPI can count.
const MOST_RANKS: usize = i32::MAX as usize;

/// A Cartesian grid of ranks in `N` dimensions, numbered with the last axis fastest. Only the calls that
/// take a `Comm` are collective, and they need the same grid, of that `Comm`'s size, on all ranks.
///
/// ```
/// let grid = hpc_bufsys::Grid::new(6, [true, false])?;
/// assert_eq!((grid.shape(), grid.coordinates(1)), ([3, 2], Some([0, 1])));
/// assert_eq!((grid.neighbour(1, [-1, 0]), grid.neighbour(1, [0, 1])), (Some(5), None));
/// assert_eq!(grid.share(1, [100, 10]), [0..34, 5..10]);
/// # Ok::<(), hpc_bufsys::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Grid<const N: usize> {
    shape: [usize; N],
    periodic: [bool; N],
}

impl<const N: usize> Grid<N> {
    /// A grid of `ranks` ranks whose sides are as even as can be, longest first.
    pub fn new(ranks: usize, periodic: [bool; N]) -> Result<Self> {
        Self::with_shape(ranks, [0; N], periodic)
    }

    /// A grid with `shape[axis]` ranks along each axis. Entries of 0 are chosen as by [`Grid::new`].
    pub fn with_shape(ranks: usize, mut shape: [usize; N], periodic: [bool; N]) -> Result<Self> {
        let given = shape.iter().fold(1_usize, |given, &len| given.saturating_mul(len.max(1)));
        let free = shape.iter().filter(|&&len| len == 0).count();
        let fits = if free == 0 { ranks == given } else { ranks.is_multiple_of(given) };
        if !fits || !(1..=MOST_RANKS).contains(&ranks) {
            return Err(invalid(format!("no grid of the shape {shape:?} has {ranks} ranks")));
        }
        let mut chosen = best_grid(&vec![ranks; free], ranks / given);
        chosen.sort_unstable();
        let free = shape.iter_mut().filter(|len| **len == 0);
        free.zip(chosen.into_iter().rev()).for_each(|(len, chosen)| *len = chosen);
        Ok(Self { shape, periodic })
    }

    /// The number of ranks along each axis.
    pub fn shape(&self) -> [usize; N] {
        self.shape
    }

    /// Whether each axis wraps around.
    pub fn periodic(&self) -> [bool; N] {
        self.periodic
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    /// Where `rank` lies along each axis, or `None` if the grid has no such rank.
    pub fn coordinates(&self, mut rank: usize) -> Option<[usize; N]> {
        let mut coordinates = [0; N];
        for (at, len) in coordinates.iter_mut().zip(self.shape).rev() {
            (*at, rank) = (rank % len, rank / len);
        }
        (rank == 0).then_some(coordinates)
    }

    /// The rank at `coordinates`, or `None` if those are outside the grid.
    pub fn rank_at(&self, coordinates: [usize; N]) -> Option<usize> {
        let add_axis = |rank, (at, len)| (at < len).then(|| rank * len + at);
        coordinates.into_iter().zip(self.shape).try_fold(0, add_axis)
    }

    /// The rank at any `offset` from `rank`, or `None` beyond the end of an axis that is not periodic.
    pub fn neighbour(&self, rank: usize, offset: [isize; N]) -> Option<usize> {
        let mut coordinates = self.coordinates(rank)?;
        for (axis, at) in coordinates.iter_mut().enumerate() {
            let len = self.shape[axis];
            *at = match self.periodic[axis] {
                true => (*at + offset[axis].rem_euclid(len as isize) as usize) % len,
                false => at.checked_add_signed(offset[axis])?,
            };
        }
        self.rank_at(coordinates)
    }

    /// The part of a global `extent` that `rank` has if all share it evenly. Along each axis, the first
    /// ranks take one more. For a rank beyond the grid, every range is `0..0`.
    pub fn share(&self, rank: usize, extent: [usize; N]) -> [Range<usize>; N] {
        let coordinates = self.coordinates(rank);
        from_fn(|axis| {
            let start = |at| even_start(extent[axis], self.shape[axis], at);
            coordinates.map_or(0..0, |at| start(at[axis])..start(at[axis] + 1))
        })
    }

    /// The rank whose [`share`](Self::share) of `extent` holds `index`, or `None` if that is outside.
    pub fn owner(&self, index: [usize; N], extent: [usize; N]) -> Option<usize> {
        (0..N).all(|axis| index[axis] < extent[axis]).then_some(())?;
        self.rank_at(from_fn(|axis| even_part_of(extent[axis], self.shape[axis], index[axis])))
    }

    /// The ranks that differ from this one only `along` the axes named, in their order on the grid: a
    /// row for one axis, and a plane for two. Collective, with the same axes on all ranks.
    pub fn sub_comm(&self, comm: &Comm, along: [bool; N]) -> Result<Comm> {
        let call = Signature::new("Grid::sub_comm").same("axes", &along.map(usize::from)[..]);
        let here = self.agree(comm, call)?;
        let first = self.rank_at(from_fn(|axis| if along[axis] { 0 } else { here[axis] }));
        Ok(comm.split(first.expect("it lies on the grid"), comm.rank())?)
    }

    /// The ranks of `comm` in a new order, in which each node holds a compact block of the grid. Use it
    /// in place of `comm`, and fewer neighbours are on other nodes. Collective.
    pub fn renumber(&self, comm: &Comm) -> Result<Comm> {
        self.agree(comm, Signature::new("Grid::renumber"))?;
        let (nodes, rank) = (nodes(comm), comm.rank());
        let sizes = (0..nodes.count()).map(|node| nodes.members(node).len());
        let before: usize = sizes.clone().take(nodes.part_of(rank)).sum();
        let place = place_along_curve(self.shape, sizes, before + nodes.index_in_part(rank));
        Ok(comm.split(0, self.rank_at(place).expect("it lies on the grid"))?)
    }

    /// Checks that all ranks have this grid and make this `call`. Returns this rank's coordinates.
    pub(super) fn agree(&self, comm: &Comm, call: Signature) -> Result<[usize; N]> {
        let (ours, theirs) = (self.size(), comm.size());
        let call = call
            .same("shape of the grid", &self.shape[..])
            .same("periodic axes", &self.periodic.map(usize::from)[..])
            .failing(
                (ours != theirs)
                    .then(|| format!("the grid has {ours} ranks, but the Comm has {theirs}")),
            );
        agree(comm, &call)?;
        Ok(self.coordinates(comm.rank()).expect("the grid has every rank"))
    }
}
