//! The update of an array's ghost cells.

use bytemuck::Pod;
use hpc_comm::internal::progress;
use ndarray::{ArrayView, ArrayViewMut, Dimension};

use super::DistributedArray;
use super::exchange::Exchange;
use crate::error::Result;

impl<T: Pod, D: Dimension> DistributedArray<T, D> {
    /// Gives every ghost cell, corners included, the value of the element that it mirrors.
    ///
    /// Every rank must call it, but each waits for its neighbours only. If a rank's failure in
    /// an epoch cuts an update short, the array refuses further updates on this rank. A neighbour
    /// that had not started that update would get its values, so after such a failure all ranks
    /// should go on with a copy from [`redistribute`](Self::redistribute).
    pub fn update_ghosts(&mut self) -> Result<()> {
        let _call = progress::time_call(self.comm(), "update_ghosts");
        self.iupdate_ghosts()?.wait()
    }

    /// Starts an update of the ghosts, with the values that the elements have now, and returns it
    /// to be waited for. Every rank must call it or [`update_ghosts`](Self::update_ghosts).
    ///
    /// ```
    /// # use hpc_strided::{DistributedArray, Distribution, Ghosts, ndarray::Ix1};
    /// # hpc_comm::Threads::new(2).run(|comm| {
    /// let distribution = Distribution::new(&[4], comm.size())?;
    /// let mut array = DistributedArray::<usize, Ix1>::with_ghosts(comm, &distribution, &[Ghosts::Periodic(1)])?;
    /// array.local_mut().fill(comm.rank());
    ///
    /// let update = array.iupdate_ghosts()?;
    /// let sum = update.local().sum(); // work that needs no ghosts
    /// update.wait()?;
    /// assert_eq!(array.local_with_ghosts()[0], 1 - comm.rank());
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn iupdate_ghosts(&mut self) -> Result<GhostUpdate<'_, T, D>> {
        let _call = progress::time_call(self.comm(), "iupdate_ghosts");
        let (exchange, stored) = self.exchange_and_bytes();
        let span = exchange.start(stored)?;
        Ok(GhostUpdate { array: self, span })
    }

    fn exchange_and_bytes(&mut self) -> (&mut Exchange, &mut [u8]) {
        (&mut self.exchange, bytemuck::cast_slice_mut(self.window.local_mut()))
    }
}

/// A ghost update in flight. It lends out the rank's own block, but not the ghosts:
///
/// ```compile_fail,E0502
/// # use hpc_strided::{DistributedArray, ndarray::Ix1};
/// fn too_early(array: &mut DistributedArray<f64, Ix1>) {
///     let update = array.iupdate_ghosts().unwrap();
///     let ghost = array.local_with_ghosts()[0];
///     update.wait().unwrap();
/// }
/// ```
///
/// If it is dropped or forgotten, the next update finishes it first.
#[must_use = "the ghosts are up to date only after the wait"]
pub struct GhostUpdate<'a, T, D> {
    array: &'a mut DistributedArray<T, D>,
    span: tracing::Span,
}

impl<T: Pod, D: Dimension> GhostUpdate<'_, T, D> {
    /// The elements that this rank owns.
    pub fn local(&self) -> ArrayView<'_, T, D> {
        self.array.local()
    }

    /// The elements that this rank owns, to change. Changes do not reach the update in flight.
    pub fn local_mut(&mut self) -> ArrayViewMut<'_, T, D> {
        self.array.local_mut()
    }

    /// Advances the update, and says whether [`GhostUpdate::wait`] would return at once.
    pub fn test(&mut self) -> Result<bool> {
        let (exchange, stored) = self.array.exchange_and_bytes();
        self.span.in_scope(|| exchange.test(stored))
    }

    /// Waits until all ghosts are up to date.
    pub fn wait(self) -> Result<()> {
        let _call = progress::time_call(self.array.comm(), "GhostUpdate::wait");
        let (exchange, stored) = self.array.exchange_and_bytes();
        self.span.in_scope(|| exchange.finish(stored))
    }
}

impl<T: Pod, D: Dimension> progress::Sealed for GhostUpdate<'_, T, D> {
    fn wait_loop(this: &Self) -> progress::WaitLoop {
        progress::wait_loop(this.array.comm())
    }

    fn is_finished(this: &mut Self) -> bool {
        let (exchange, stored) = this.array.exchange_and_bytes();
        exchange.poll(stored).is_some()
    }
}

hpc_comm::impl_waitable!([T: Pod, D: Dimension] GhostUpdate<'_, T, D> => (), crate::Error);

impl<T, D> std::fmt::Debug for GhostUpdate<'_, T, D> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("GhostUpdate").finish_non_exhaustive()
    }
}
