//! Copies of an array in another distribution, with its axes in any order.

use bytemuck::Pod;
use hpc_comm::Comm;
use hpc_comm::internal::collective::{Signature, agree};
use hpc_comm::internal::ranks::has_same_ranks;
use ndarray::Dimension;

use super::{DistributedArray, Distribution, same_distribution};
use crate::error::{Error, Result};

impl<T: Pod, D: Dimension> DistributedArray<T, D> {
    /// Returns a copy with the same shape and ghost widths, in another distribution. Collective,
    /// with the same `distribution` on all ranks.
    pub fn redistribute(&self, distribution: &Distribution) -> Result<Self> {
        self.transpose(&Vec::from_iter(0..self.block.len()), distribution)
    }

    /// Copies the elements to `dest`, which has the same shape and ranks. Collective: all ranks
    /// pass the same two arrays.
    pub fn redistribute_into(&self, dest: &mut Self) -> Result<()> {
        self.transpose_into(&Vec::from_iter(0..self.block.len()), dest)
    }

    /// Returns a copy whose axis `i` is this array's axis `axes[i]`, with that axis's ghost width.
    /// Collective, with the same `axes` and `distribution` on all ranks.
    ///
    /// This is the step between the passes of a parallel FFT:
    ///
    /// ```
    /// # use hpc_strided::{DistributedArray, Distribution, ndarray::Ix2};
    /// # hpc_comm::Threads::new(2).run(|comm| {
    /// let whole_rows = |shape: [usize; 2]| Distribution::with_grid(&shape, &[0, 1], comm.size());
    /// let mut array = DistributedArray::<usize, Ix2>::new(comm, &whole_rows([2, 6])?)?;
    /// array.local_mut().fill(comm.rank());
    ///
    /// let transposed = array.transpose(&[1, 0], &whole_rows([6, 2])?)?;
    /// assert_eq!(transposed.local().as_slice(), Some(&[0, 1, 0, 1, 0, 1][..]));
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn transpose(&self, axes: &[usize], distribution: &Distribution) -> Result<Self> {
        self.agree_on(axes, distribution, self.comm())?;
        let ghosts = Vec::from_iter(axes.iter().map(|&axis| self.ghosts()[axis]));
        let mut dest = Self::with_ghosts(self.comm(), distribution, &ghosts)?;
        self.copy_into(axes, &mut dest).map(|()| dest)
    }

    /// Copies the elements to `dest`, an array on the same ranks whose axis `i` is this array's
    /// axis `axes[i]`. Collective: all ranks pass the same two arrays and `axes`.
    ///
    /// The ghosts of `dest` stay as they are.
    pub fn transpose_into(&self, axes: &[usize], dest: &mut Self) -> Result<()> {
        self.agree_on(axes, dest.distribution(), dest.comm())?;
        self.copy_into(axes, dest)
    }

    fn agree_on(&self, axes: &[usize], dest: &Distribution, dest_comm: &Comm) -> Result<()> {
        let (ours, theirs) = (self.comm(), dest_comm);
        let problem = check(self.distribution().shape(), axes, dest.shape()).err().or_else(|| {
            let message = "the two arrays are not on the same ranks".to_owned();
            (!has_same_ranks(ours, theirs)).then_some(Error::InvalidArgument(message))
        });
        let call = same_distribution(Signature::new("a redistribution"), self.distribution());
        Ok(agree(ours, &call.same("axes", format!("{axes:?}")).failing(problem))?)
    }

    fn copy_into(&self, axes: &[usize], dest: &mut Self) -> Result<()> {
        let patch = Vec::from_iter(axes.iter().map(|&axis| self.block[axis].clone()));
        let block = self.local().into_dyn().permuted_axes(axes);
        dest.epoch(|global| Ok(global.put(&patch, block)?))
    }
}

fn check(shape: &[usize], axes: &[usize], dest_shape: &[usize]) -> Result<()> {
    let mut sorted = axes.to_vec();
    sorted.sort_unstable();
    if !sorted.into_iter().eq(0..shape.len()) {
        let message = format!("{axes:?} does not name each of {} axes once", shape.len());
        return Err(Error::InvalidArgument(message));
    }
    let moved = Vec::from_iter(axes.iter().map(|&axis| shape[axis]));
    if moved != dest_shape {
        let message =
            format!("the copy has the shape {moved:?}, but its destination has {dest_shape:?}");
        return Err(Error::InvalidArgument(message));
    }
    Ok(())
}
