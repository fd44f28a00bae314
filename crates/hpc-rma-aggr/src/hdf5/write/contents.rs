//! What one rank brings to a snapshot, and how the ranks' contents become one description.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;
use std::path::Path;

use hpc_collectives::{Collectives, Max, Sum};
use hpc_comm::internal::collective::Signature;
use hpc_comm::{Comm, ErrorKind};

use super::tree::{Dataset, Tree, invalid};
use crate::Block;
use crate::error::{Error, Fault, Result};
use crate::hdf5::element::{Element, Elements};
use crate::plan::{agree_on, publish};
use crate::scalar::sealed::Scalar as _;
use crate::transfer::Source;

/// This rank's numbers of one dataset.
pub(super) struct Part<'a> {
    /// With the axes of the element type.
    pub block: Block,
    pub source: Box<dyn Source + 'a>,
}

/// Adds what depends on the numbers of rows, once those are known. It must do alike on all ranks.
type Completion<'a> = Box<dyn FnOnce(&mut Contents<'a>) -> Result<(), Fault>>;

pub(super) struct Contents<'a> {
    pub tree: Tree,
    /// One for each dataset, by its normal name.
    pub parts: BTreeMap<String, Part<'a>>,
    pub completions: Vec<Completion<'a>>,
    is_on_rank_0: bool,
}

impl<'a> Contents<'a> {
    pub fn new(comm: &Comm) -> Self {
        Self {
            tree: Tree::new(),
            parts: BTreeMap::new(),
            completions: Vec::new(),
            is_on_rank_0: comm.rank() == 0,
        }
    }

    pub fn add_array<T: Element>(
        &mut self,
        name: &str,
        block: &Block,
        elements: Elements<'a, T>,
    ) -> Result<(), Fault> {
        block
            .check()
            .map_err(|cause| invalid(name, format!("is not written: the block {cause}")))?;
        if block.shape.is_empty() && !self.is_on_rank_0 && elements.len() <= 1 {
            self.add(name, block, Elements::<T>::from(Vec::new()), false)?;
            // A block without axes cannot be empty, so this rank's part gets one.
            let part = self.parts.get_mut(name).expect("it has just been added");
            part.block = Block { shape: vec![1], ranges: vec![Range::default()] };
            return Ok(());
        }
        let (given, wanted) = (elements.shape(), block.counts());
        // Only a flat list fits any block of its length: a view of another shape is a mistake.
        if elements.len() != block.len() || given.len() > 1 && !block.is_empty() && given != wanted
        {
            let cause =
                format!("is given elements in the shape {given:?} for a block of {wanted:?}");
            return Err(invalid(name, cause));
        }
        self.add(name, block, elements, false)
    }

    pub fn add_rows<T: Element>(&mut self, name: &str, rows: Elements<'a, T>) -> Result<(), Fault> {
        let mut shape = rows.shape();
        let ranges = Vec::from_iter(shape.iter().map(|&len| 0..len));
        *shape.first_mut().ok_or_else(|| invalid(name, "is given a view without rows"))? = 0;
        self.add(name, &Block { shape, ranges }, rows, true)
    }

    fn add<T: Element>(
        &mut self,
        name: &str,
        block: &Block,
        elements: Elements<'a, T>,
        is_rows: bool,
    ) -> Result<(), Fault> {
        let (block, stored) = (block.extended(&T::element_axes()), T::Number::STORED_TYPE);
        self.tree.add_dataset(name, Dataset { stored, shape: block.shape.clone(), is_rows })?;
        self.parts.insert(name.to_owned(), Part { block, source: Box::new(elements) });
        Ok(())
    }

    /// Each dataset with its name and this rank's part, in the order of the file.
    pub fn datasets(&self) -> impl Iterator<Item = (&str, &Dataset, &Part<'a>)> {
        let datasets = self.tree.objects.values().filter_map(|object| object.dataset.as_ref());
        datasets.zip(&self.parts).map(|(dataset, (name, part))| (name.as_str(), dataset, part))
    }

    /// Collective. Checks that all ranks describe the same file, and places their rows. The fault
    /// that it returns is not agreed on yet.
    pub fn settle(&mut self, comm: &Comm, path: &Path) -> Result<Option<Fault>> {
        self.compare(comm, path)?;
        let amount = |(_, dataset, part): (&str, &Dataset, &Part<'_>)| match dataset.is_rows {
            true => part.block.ranges[0].len(),
            false => part.block.len(),
        };
        let mut totals = Vec::from_iter(self.datasets().map(amount));
        let mut starts = totals.clone();
        comm.allreduce(&mut totals, Sum).map_err(Error::of_collective)?;
        if self.datasets().any(|(_, dataset, _)| dataset.is_rows) {
            comm.exclusive_scan(&mut starts, 0, Sum).map_err(Error::of_collective)?;
        }
        let placed = self.place(&starts, &totals);
        let mut completions = std::mem::take(&mut self.completions).into_iter();
        Ok(placed.and_then(|()| completions.try_for_each(|complete| complete(self))).err())
    }

    fn compare(&self, comm: &Comm, path: &Path) -> Result<()> {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(&self.tree.objects);
        let mut extremes = [hash, !hash];
        comm.allreduce(&mut extremes, Max).map_err(Error::of_collective)?;
        if extremes[0] == !extremes[1] {
            return Ok(());
        }
        let call = || Signature::new("the comparison of snapshots");
        let own = (comm.rank() == 0).then(|| self.tree.objects.clone());
        let on_rank_0 = publish(comm, call(), path, Ok(own))?.unwrap_or_default();
        agree_on(comm, call(), path, self.tree.difference(comm.rank(), &on_rank_0))
    }

    /// `totals` count the rows of all ranks, or the numbers in their blocks.
    fn place(&mut self, starts: &[usize], totals: &[usize]) -> Result<(), Fault> {
        let datasets = self.tree.objects.values_mut().filter_map(|object| object.dataset.as_mut());
        for (index, (dataset, (name, part))) in datasets.zip(&mut self.parts).enumerate() {
            let (start, total, block) = (starts[index], totals[index], &mut part.block);
            let whole = dataset.shape.iter().copied().fold(1, usize::saturating_mul);
            if dataset.is_rows {
                (dataset.shape[0], block.shape[0]) = (total, total);
                block.ranges[0] = start..start.saturating_add(block.ranges[0].len());
            } else if total < whole {
                // More than the whole is an overlap, which the plan reports with its place.
                let cause =
                    format!("is not written: the blocks hold {total} of its {whole} numbers");
                return Err(Fault::hdf5(name, ErrorKind::Disagreement, cause));
            }
        }
        Ok(())
    }
}
