//! One-sided access to a distributed array, by global indices.

use std::collections::BTreeMap;
use std::ops::Range;

use bytemuck::Pod;
use hpc_comm::Comm;
use hpc_comm::internal::progress::time_call;

use super::layout::Layout;
use crate::copy::{Extent, Input, Output, Sink, Source};
use crate::error::{Error, Result};
use crate::number::{Number, Op, Update};
use crate::route::{Action, Mode, Operation, Place, Router, Transfer};
use crate::section::Section;
use crate::shape::{self, Patch};
use crate::window::Rma;

/// Access to the whole of a [`DistributedArray`](super::DistributedArray), while that is open.
///
/// A patch is a range of global indices for each axis, and may span any number of owners. Ghosts
/// are never touched. Order and atomicity are those of [`Rma`].
pub struct ArrayRma<'a, T> {
    rma: Rma<'a, T>,
    owners: Owners<'a>,
}

impl<'a, T: Pod> ArrayRma<'a, T> {
    pub(super) fn new(rma: Rma<'a, T>, layout: &'a Layout) -> Self {
        Self { owners: Owners { router: rma.router, layout }, rma }
    }

    /// The array's communicator. Local.
    pub fn comm(&self) -> &Comm {
        self.rma.comm()
    }

    /// Copies `data` to `patch`. One-sided.
    pub fn put(&self, patch: &[Range<usize>], data: impl Source<T>) -> Result<()> {
        let _call = time_call(self.comm(), "put");
        self.owners.store(patch, Action::Put, data.input())
    }

    /// Copies `patch` to `into`. One-sided.
    pub fn get(&self, patch: &[Range<usize>], mut into: impl Sink<T>) -> Result<()> {
        let _call = time_call(self.comm(), "get");
        self.owners.fetch(patch, into.output())
    }

    /// Copies the elements at `indices`, such as `&[[0, 5], [7, 2]]`, to `into`. One-sided.
    pub fn gather(&self, indices: &[impl AsRef<[usize]>], into: &mut [T]) -> Result<()> {
        let _call = time_call(self.comm(), "ArrayRma::gather");
        let shares = self.share_out(indices, into.len())?;
        // A non-blocking get could overtake this rank's earlier puts.
        shares.keys().try_for_each(|&owner| self.rma.flush(owner))?;
        let start = |(&owner, share): (&usize, &Share)| {
            self.rma.iget(owner, &share.offsets, vec![T::zeroed(); share.offsets.len()])
        };
        let requests = shares.iter().map(start).collect::<Result<Vec<_>>>()?;
        for (share, request) in shares.values().zip(requests) {
            share.positions.iter().zip(request.wait()?).for_each(|(&at, value)| into[at] = value);
        }
        Ok(())
    }

    /// Copies `values` to the elements at `indices`. Where an index repeats, the last value stays.
    /// One-sided.
    pub fn scatter(&self, indices: &[impl AsRef<[usize]>], values: &[T]) -> Result<()> {
        let _call = time_call(self.comm(), "ArrayRma::scatter");
        let put = |(owner, share): (usize, Share)| {
            self.rma.put(owner, &share.offsets, share.pick(values))
        };
        self.share_out(indices, values.len())?.into_iter().try_for_each(put)
    }

    /// Waits until all of this rank's operations have taken effect. One-sided.
    pub fn flush_all(&self) -> Result<()> {
        self.rma.flush_all()
    }

    /// Waits until all ranks have called it, and their operations so far have taken effect.
    /// Collective.
    pub fn barrier(&self) -> Result<()> {
        self.rma.barrier()
    }

    fn share_out(
        &self,
        indices: &[impl AsRef<[usize]>],
        values: usize,
    ) -> Result<BTreeMap<usize, Share>> {
        if values != indices.len() {
            return Err(Error::shapes(&[values], &[indices.len()]));
        }
        let mut shares = BTreeMap::<usize, Share>::new();
        for (position, index) in indices.iter().enumerate() {
            let (owner, offset) = self.owners.layout.locate(index.as_ref())?;
            let share = shares.entry(owner).or_default();
            share.positions.push(position);
            share.offsets.push(offset);
        }
        Ok(shares)
    }
}

impl<T: Number> ArrayRma<'_, T> {
    /// Adds `scale * data` to `patch`. One-sided.
    pub fn accumulate(&self, patch: &[Range<usize>], data: impl Source<T>, scale: T) -> Result<()> {
        let _call = time_call(self.comm(), "accumulate");
        let action = Action::Accumulate(Update::scaled_sum(scale));
        self.owners.store(patch, action, data.input())
    }

    /// Combines `data` with `patch`. One-sided.
    pub fn accumulate_with(
        &self,
        patch: &[Range<usize>],
        data: impl Source<T>,
        op: Op,
    ) -> Result<()> {
        let _call = time_call(self.comm(), "accumulate");
        let action = Action::Accumulate(Update::new::<T>(op));
        self.owners.store(patch, action, data.input())
    }

    /// Adds `scale * values` to the elements at `indices`, which may repeat. One-sided.
    pub fn scatter_add(
        &self,
        indices: &[impl AsRef<[usize]>],
        values: &[T],
        scale: T,
    ) -> Result<()> {
        let _call = time_call(self.comm(), "ArrayRma::scatter_add");
        let add = |(owner, share): (usize, Share)| {
            self.rma.accumulate(owner, &share.offsets, share.pick(values), scale)
        };
        self.share_out(indices, values.len())?.into_iter().try_for_each(add)
    }

    /// Adds `amount` to the element at `index`, and returns its old value. One-sided.
    pub fn fetch_add(&self, index: &[usize], amount: T) -> Result<T> {
        let (owner, offset) = self.owners.layout.locate(index)?;
        self.rma.fetch_add(owner, offset, amount)
    }
}

/// One owner's part of a list of indices.
#[derive(Default)]
struct Share {
    positions: Vec<usize>,
    offsets: Vec<usize>,
}

impl Share {
    fn pick<T: Copy>(&self, values: &[T]) -> Vec<T> {
        self.positions.iter().map(|&position| values[position]).collect()
    }
}

/// One owner's part of a patch.
struct Part {
    owner: usize,
    section: Section,
    /// The box of the local data.
    local: Patch,
}

/// Carries out calls on patches, each part at its owner. It is not generic, so it is compiled once.
struct Owners<'a> {
    router: Router<'a>,
    layout: &'a Layout,
}

impl Owners<'_> {
    /// The parts of `patch`. Ranks start at different owners, so that they seldom meet.
    fn divide(&self, patch: &[Range<usize>], extent: Extent<'_>) -> Result<Vec<Part>> {
        let (mut parts, shape) = (self.layout.distribution.parts(patch)?, shape::shape_of(patch));
        extent.check_shape(&shape, shape.iter().product())?;
        let below = parts.partition_point(|&(owner, _)| owner <= self.router.epoch.comm().rank());
        parts.rotate_left(below);
        let locate = |(owner, part): (usize, Patch)| {
            let local = shape::within(&part, patch);
            Part { owner, section: self.layout.section(owner, &part), local }
        };
        Ok(parts.into_iter().map(locate).collect())
    }

    fn store(&self, patch: &[Range<usize>], action: Action, data: Input<'_>) -> Result<()> {
        let (parts, shape) = (self.divide(patch, data.extent())?, shape::shape_of(patch));
        let start = |part: &Part| {
            data.with_part(&shape, &part.local, |data| {
                let (target, place) = (part.owner, Place::Strided(&part.section));
                let operation = Operation { target, place, action, operand: Some(data) };
                self.router.start(&operation, Mode::Blocking, None)
            })
        };
        let transfers: Vec<Transfer> = parts.iter().map(start).collect::<Result<_>>()?;
        transfers.into_iter().try_for_each(|transfer| transfer.finish(&self.router, None))
    }

    fn fetch(&self, patch: &[Range<usize>], mut into: Output<'_>) -> Result<()> {
        let (parts, shape) = (self.divide(patch, into.extent())?, shape::shape_of(patch));
        let router = &self.router;
        let start = |part: &Part| {
            let place = Place::Strided(&part.section);
            let get = Operation { target: part.owner, place, action: Action::Get, operand: None };
            into.with_part(&shape, &part.local, |to| router.start(&get, Mode::Blocking, Some(to)))
        };
        let transfers: Vec<Transfer> = parts.iter().map(start).collect::<Result<_>>()?;
        parts.iter().zip(transfers).try_for_each(|(part, transfer)| {
            into.with_part(&shape, &part.local, |into| transfer.finish(router, Some(into)))
        })
    }
}

impl<T: Pod> std::fmt::Debug for ArrayRma<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ArrayRma").field("comm", self.comm()).finish_non_exhaustive()
    }
}
