//! A distributed array that stays open for as long as the program likes.

use std::fmt::Display;
use std::ops::Range;

use bytemuck::Pod;
use hpc_comm::Comm;
use ndarray::Dimension;

use super::exchange::Exchange;
use super::layout::Layout;
use super::{ArrayRma, DistributedArray, Distribution};
use crate::error::Result;
use crate::window::OpenWindow;

/// A [`DistributedArray`] in an epoch that is no closure, so that it can live in a struct.
/// [`OpenWindow`] says who serves it, and what dropping it does.
///
/// ```
/// use hpc_strided::ndarray::Ix1;
/// use hpc_strided::{DistributedArray, Distribution, OpenArray};
///
/// struct Histogram(OpenArray<u64, Ix1>);
///
/// hpc_comm::Threads::new(3).run(|comm| {
///     let bins = Distribution::new(&[6], comm.size())?;
///     let histogram = Histogram(DistributedArray::new(comm, &bins)?.open()?);
///     histogram.0.rma().scatter_add(&[[0], [5]], &[1, 1], 1)?;
///     let counts = histogram.0.close()?;
///     assert_eq!(counts.local().sum(), [3, 0, 3][comm.rank()]);
///     Ok(())
/// })?;
/// # Ok::<(), hpc_comm::Error>(())
/// ```
pub struct OpenArray<T: Pod, D> {
    window: OpenWindow<T>,
    layout: Layout,
    exchange: Exchange,
    block: Vec<Range<usize>>,
    stored_shape: D,
}

impl<T: Pod, D: Dimension> DistributedArray<T, D> {
    /// Starts an epoch that lasts until [`OpenArray::close`]. Collective.
    pub fn open(self) -> Result<OpenArray<T, D>> {
        let Self { window, layout, exchange, block, stored_shape } = self;
        Ok(OpenArray { window: window.open()?, layout, exchange, block, stored_shape })
    }
}

impl<T: Pod, D: Dimension> OpenArray<T, D> {
    /// The calls on any part of the array, by global indices. Local, and free.
    #[inline]
    pub fn rma(&self) -> ArrayRma<'_, T> {
        ArrayRma::new(self.window.rma(), &self.layout)
    }

    /// The array's communicator. Local.
    pub fn comm(&self) -> &Comm {
        self.window.comm()
    }

    /// The global shape, and who owns what. Local.
    pub fn distribution(&self) -> &Distribution {
        &self.layout.distribution
    }

    /// The global indices that this rank owns. Some range is empty if it owns nothing. Local.
    pub fn block(&self) -> &[Range<usize>] {
        &self.block
    }

    /// Makes all ranks' calls and waits fail with `cause`, as [`OpenWindow::fail`] does. Local.
    pub fn fail(&self, cause: impl Display) {
        self.window.fail(cause);
    }

    /// Ends the epoch, as [`OpenWindow::close`] does. Collective.
    pub fn close(self) -> Result<DistributedArray<T, D>> {
        let Self { window, layout, exchange, block, stored_shape } = self;
        Ok(DistributedArray { window: window.close()?, layout, exchange, block, stored_shape })
    }
}

impl<T: Pod, D: Dimension> std::fmt::Debug for OpenArray<T, D> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("OpenArray")
            .field("shape", &self.distribution().shape())
            .field("block", &self.block)
            .finish_non_exhaustive()
    }
}
