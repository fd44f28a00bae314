//! A global array in blocks, one on each rank.

mod access;
mod cuts;
mod distribution;
mod exchange;
mod ghost_update;
mod layout;
mod open;
mod redistribute;

use std::ops::Range;

use bytemuck::Pod;
use hpc_collectives::internal::best_grid;
use hpc_comm::internal::collective::{CheckedArg, Signature, agree};
use hpc_comm::internal::progress::time_call;
use hpc_comm::{BoxError, Comm};
use ndarray::{ArrayBase, ArrayView, ArrayViewMut, Dimension, IntoDimension, RawData, Slice};

pub use self::access::ArrayRma;
pub use self::distribution::Distribution;
use self::exchange::Exchange;
pub use self::ghost_update::GhostUpdate;
pub use self::layout::Ghosts;
use self::layout::Layout;
pub use self::open::OpenArray;
use crate::error::{Error, Result};
use crate::window::Window;

/// An N-dimensional array of which each rank owns one block, with ghost cells around it if wanted.
///
/// Outside epochs a rank works on its own block as an `ndarray` view. During an epoch it reads and
/// updates any part of the array by global indices. `D` is `Ix1` to `Ix6`, or `IxDyn`.
///
/// ```
/// use hpc_strided::ndarray::{Array2, Ix2};
/// use hpc_strided::{DistributedArray, Distribution};
///
/// hpc_comm::Threads::new(4).run(|comm| {
///     let distribution = Distribution::new(&[6, 6], comm.size())?;
///     let mut array = DistributedArray::<usize, Ix2>::new(comm, &distribution)?;
///     array.local_mut().fill(comm.rank());
///
///     let mut middle = Array2::zeros((2, 2));
///     array.epoch(|global| Ok(global.get(&[2..4, 2..4], &mut middle)?))?;
///     assert_eq!(middle.as_slice(), Some(&[0, 1, 2, 3][..]));
///     Ok(())
/// })?;
/// # Ok::<(), hpc_comm::Error>(())
/// ```
pub struct DistributedArray<T, D> {
    window: Window<T>,
    layout: Layout,
    exchange: Exchange,
    block: Vec<Range<usize>>,
    stored_shape: D,
}

impl<T: Pod, D: Dimension> DistributedArray<T, D> {
    /// Makes a zeroed array without ghosts. Collective, with the same type and distribution on all
    /// ranks.
    pub fn new(comm: &Comm, distribution: &Distribution) -> Result<Self> {
        Self::with_ghosts(comm, distribution, &vec![Ghosts::None; distribution.shape().len()])
    }

    /// Makes a zeroed array of which each rank holds whole lines along the last axis, as the passes of
    /// an FFT need. Collective, with the same type and shape on all ranks.
    ///
    /// The grid of ranks is the same for any shape, and as even as can be. So a
    /// [transposition](Self::transpose_into) that swaps the last axis with another stays within the
    /// rows of that grid.
    pub fn pencils(comm: &Comm, shape: impl IntoDimension<Dim = D>) -> Result<Self> {
        let shape = shape.into_dimension();
        let mut grid = vec![1; shape.ndim()];
        if let Some(cut @ 1..) = shape.ndim().checked_sub(1) {
            grid[..cut].copy_from_slice(&best_grid(&vec![comm.size(); cut], comm.size()));
        }
        let shape = Vec::from_iter((0..shape.ndim()).map(|axis| shape[axis]));
        let distribution = Distribution::with_grid(&shape, &grid, comm.size());
        agree(
            comm,
            &Signature::new("DistributedArray::pencils").failing(distribution.as_ref().err()),
        )?;
        Self::new(comm, &distribution?)
    }

    /// Makes a zeroed array with the given ghosts along each axis. Collective, with the same type,
    /// distribution and ghosts on all ranks.
    pub fn with_ghosts(
        comm: &Comm,
        distribution: &Distribution,
        ghosts: &[Ghosts],
    ) -> Result<Self> {
        let _call = time_call(comm, "DistributedArray::new");
        let axes = distribution.shape().len();
        let layout = match D::NDIM.unwrap_or(axes) {
            0 => Err(Error::InvalidArgument("a distributed array needs an axis".to_owned())),
            ndim if ndim != axes => Err(Error::InvalidArgument(format!(
                "the distribution has {axes} axes, but the array's type has {ndim}"
            ))),
            _ => Layout::new(distribution, ghosts, comm.size()),
        };
        let planned = layout.and_then(|layout| Ok((layout.traffic(comm.rank())?, layout)));
        let call = same_distribution(Signature::new("DistributedArray::new"), distribution)
            .same("ghosts", format!("{ghosts:?}"))
            .failing(planned.as_ref().err());
        let block = distribution.block(comm.rank());
        let shape =
            planned.as_ref().map(|(_, layout)| layout.stored_shape(&block)).unwrap_or_default();
        let mut window = Window::create(comm, call, shape.iter().product(), 0, None)?;
        let (traffic, layout) = planned?;
        let repeats = layout.repeats(comm.rank());
        let mut exchange = Exchange::new(comm, size_of::<T>(), traffic, repeats)?;
        if ghosts.iter().any(|ghosts| ghosts.width() > 0) {
            exchange.warm_up(bytemuck::cast_slice_mut::<T, u8>(window.local_mut()))?;
        }
        let mut stored_shape = D::zeros(axes);
        shape.iter().enumerate().for_each(|(axis, &len)| stored_shape[axis] = len);
        Ok(Self { window, layout, exchange, block, stored_shape })
    }

    /// The array's communicator. Local.
    pub fn comm(&self) -> &Comm {
        self.window.comm()
    }

    /// The global shape, and who owns what. Local.
    pub fn distribution(&self) -> &Distribution {
        &self.layout.distribution
    }

    /// The ghosts along each axis. Local.
    pub fn ghosts(&self) -> &[Ghosts] {
        &self.layout.ghosts
    }

    /// The global indices that this rank owns. Some range is empty if it owns nothing. Local.
    pub fn block(&self) -> &[Range<usize>] {
        &self.block
    }

    /// The elements that this rank owns. Local.
    pub fn local(&self) -> ArrayView<'_, T, D> {
        without_ghosts(self.local_with_ghosts(), &self.layout.ghosts)
    }

    /// The elements that this rank owns, to change. Local.
    pub fn local_mut(&mut self) -> ArrayViewMut<'_, T, D> {
        let ghosts = self.layout.ghosts.clone();
        without_ghosts(self.local_with_ghosts_mut(), &ghosts)
    }

    /// This rank's elements with the ghosts around them: contiguous, last axis fastest. Local.
    ///
    /// A rank that owns nothing has ghosts too, which no update touches.
    pub fn local_with_ghosts(&self) -> ArrayView<'_, T, D> {
        ArrayView::from_shape(self.stored_shape.clone(), self.window.local())
            .expect("the window has this shape")
    }

    /// This rank's elements with the ghosts around them, to change. Local.
    pub fn local_with_ghosts_mut(&mut self) -> ArrayViewMut<'_, T, D> {
        ArrayViewMut::from_shape(self.stored_shape.clone(), self.window.local_mut())
            .expect("the window has this shape")
    }

    /// Runs `body` while the array is open to all ranks, and returns its value. Collective at entry
    /// and at exit. [`Window::epoch`] says what holds afterwards, and what a failure does.
    pub fn epoch<R>(
        &mut self,
        body: impl FnOnce(&ArrayRma<'_, T>) -> Result<R, BoxError>,
    ) -> Result<R> {
        self.window.epoch(|rma| body(&ArrayRma::new(rma.cast(0), &self.layout)))
    }

    /// Drops the array, and frees MPI's part of it at once, which a plain drop leaves for later.
    /// Collective.
    pub fn close(self) -> Result<()> {
        self.window.close()
    }
}

fn without_ghosts<S: RawData, D: Dimension>(
    mut view: ArrayBase<S, D>,
    ghosts: &[Ghosts],
) -> ArrayBase<S, D> {
    view.slice_each_axis_inplace(|axis| {
        let width = ghosts[axis.axis.index()].width();
        Slice::from(width..axis.len - width)
    });
    view
}

fn same_distribution(call: Signature, distribution: &Distribution) -> Signature {
    call.same("shape", distribution.shape())
        .same("grid", distribution.grid())
        .same("cuts", CheckedArg::Hash(distribution.checksum()))
}

impl<T: Pod, D: Dimension> std::fmt::Debug for DistributedArray<T, D> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("DistributedArray")
            .field("shape", &self.distribution().shape())
            .field("block", &self.block)
            .field("ghosts", &self.ghosts())
            .finish_non_exhaustive()
    }
}
