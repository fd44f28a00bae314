//! Copies of an array in another distribution, with its axes in any order.

use std::ops::Range;

use bytemuck::Pod;
use hpc_comm::Comm;
use hpc_comm::internal::collective::{Signature, agree};
use hpc_comm::internal::progress::time_call;
use hpc_comm::internal::ranks::{has_same_ranks, shm_groups};
use ndarray::Dimension;

use super::{DistributedArray, Distribution, same_distribution};
use crate::copy::Input;
use crate::error::{Error, Result};
use crate::route::flatten;
use crate::shape::{Patch, PerAxis, within};

/// Between nodes, up to this many bytes a rank go through one all-to-all. An epoch would save a
/// copy, but takes three more round trips.
const LONGEST_EXCHANGED: usize = 1 << 20;

impl<T: Pod, D: Dimension> DistributedArray<T, D> {
    /// Returns a copy with the same shape and ghost widths, in another distribution. Collective,
    /// with the same `distribution` on all ranks.
    pub fn redistribute(&self, distribution: &Distribution) -> Result<Self> {
        let _call = time_call(self.comm(), "redistribute");
        self.transpose(&Vec::from_iter(0..self.block.len()), distribution)
    }

    /// Copies the elements to `dest`, which has the same shape and ranks. Collective: all ranks
    /// pass the same two arrays.
    pub fn redistribute_into(&self, dest: &mut Self) -> Result<()> {
        let _call = time_call(self.comm(), "redistribute");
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
        let _call = time_call(self.comm(), "transpose");
        agree(self.comm(), &self.signature(axes, distribution, self.comm()))?;
        let ghosts = Vec::from_iter(axes.iter().map(|&axis| self.ghosts()[axis]));
        let mut dest = Self::with_ghosts(self.comm(), distribution, &ghosts)?;
        self.transpose_into(axes, &mut dest).map(|()| dest)
    }

    /// Copies the elements to `dest`, an array on the same ranks whose axis `i` is this array's
    /// axis `axes[i]`. Collective: all ranks pass the same two arrays and `axes`.
    ///
    /// The ghosts of `dest` stay as they are.
    pub fn transpose_into(&self, axes: &[usize], dest: &mut Self) -> Result<()> {
        let _call = time_call(self.comm(), "transpose");
        let comm = self.comm();
        let call = dest.window.bytes.check(self.signature(axes, dest.distribution(), dest.comm()));
        let len = self.distribution().shape().iter().product::<usize>();
        let is_short = len / comm.size() <= LONGEST_EXCHANGED / size_of::<T>();
        if is_short && shm_groups(comm).count() > 1 {
            return self.exchange_into(&call, axes, dest);
        }
        agree(comm, &call)?;
        let block = self.local().into_dyn().permuted_axes(axes);
        dest.epoch(|global| Ok(global.put(&permuted(&self.block, axes), block)?))
    }

    fn signature(&self, axes: &[usize], dest: &Distribution, dest_comm: &Comm) -> Signature {
        let (ours, theirs) = (self.comm(), dest_comm);
        let problem = check(self.distribution().shape(), axes, dest.shape()).err().or_else(|| {
            let message = "the two arrays are not on the same ranks".to_owned();
            (!has_same_ranks(ours, theirs)).then_some(Error::InvalidArgument(message))
        });
        let call = same_distribution(Signature::new("a redistribution"), self.distribution());
        call.same("axes", axes).failing(problem)
    }

    fn exchange_into(&self, call: &Signature, axes: &[usize], dest: &mut Self) -> Result<()> {
        let comm = self.comm();
        if call.is_failing() {
            return Ok(agree(comm, call)?);
        }
        let (patch, block) =
            (permuted(&self.block, axes), self.local().into_dyn().permuted_axes(axes));
        let with_part = |part: &Patch, body: &mut dyn FnMut(Input<'_>)| {
            Input::of::<T>(&block).with_part(block.shape(), &within(part, &patch), body);
        };
        let mut packed = Vec::new();
        for (owner, part) in dest.distribution().parts(&patch)? {
            if owner != comm.rank() {
                with_part(&part, &mut |part| {
                    packed.push((owner, flatten(part, size_of::<T>(), None)))
                });
            }
        }
        let parts = Vec::from_iter(packed.iter().map(|(owner, bytes)| (*owner, &**bytes)));
        let arrived = hpc_collectives::internal::exchange(comm, call, &parts)?;

        let (mut wanted, mut rest) = (dest.block.clone(), bytemuck::cast_slice::<u8, T>(&arrived));
        axes.iter().zip(&dest.block).for_each(|(&axis, range)| wanted[axis] = range.clone());
        for (source, part) in self.distribution().parts(&wanted)? {
            let part = permuted(&part, axes);
            let section = dest.layout.section(comm.rank(), &part);
            let stored = bytemuck::cast_slice_mut::<T, u8>(
                &mut dest.window.local_mut()[section.plan().remote()],
            );
            let mut store = |part: Input<'_>| part.put(&section, None, (&mut *stored).into());
            match source == comm.rank() {
                true => with_part(&part, &mut store),
                false => {
                    store(Input::of(rest.split_off(..section.len()).expect("it has sent its part")))
                }
            }
        }
        Ok(())
    }
}

fn permuted(patch: &[Range<usize>], axes: &[usize]) -> Patch {
    axes.iter().map(|&axis| patch[axis].clone()).collect()
}

fn check(shape: &[usize], axes: &[usize], dest_shape: &[usize]) -> Result<()> {
    if axes.len() != shape.len() || !(0..shape.len()).all(|axis| axes.contains(&axis)) {
        let message = format!("{axes:?} does not name each of {} axes once", shape.len());
        return Err(Error::InvalidArgument(message));
    }
    let moved = PerAxis::from_iter(axes.iter().map(|&axis| shape[axis]));
    if *moved != *dest_shape {
        let message =
            format!("the copy has the shape {moved:?}, but its destination has {dest_shape:?}");
        return Err(Error::InvalidArgument(message));
    }
    Ok(())
}
