//! The calls that describe a snapshot and write it.

use std::fmt;
use std::path::Path;

use hpc_comm::Comm;
use hpc_comm::internal::progress::time_call;

use super::contents::Contents;
use super::transfer::{self, KeptPlan};
use crate::error::{Fault, Result};
use crate::hdf5::attribute::IntoAttribute;
use crate::hdf5::element::{Element, Elements};
use crate::hdf5::name::normal;
use crate::plan::{Mode, Started, agree_on, call_on};
use crate::{Block, Config, PendingCreate, Stats};

/// The contents of one HDF5 file, which [`create`](Self::create) writes in one transfer.
///
/// The calls that add contents are local and copy no dataset. All ranks must add the same names,
/// types, shapes and attributes, in any order. A mistake in any of them is reported by `create`, to
/// all ranks. Groups are made as names need them.
#[must_use = "nothing is written before `create`"]
pub struct Snapshot<'a> {
    pub(super) comm: Comm,
    config: Config,
    series: Option<&'a mut KeptPlan>,
    contents: Contents<'a>,
    /// This rank's first mistake.
    fault: Option<Fault>,
}

impl<'a> Snapshot<'a> {
    /// An empty snapshot. Local. To write many of one shape, see [`Series`].
    pub fn new(comm: &Comm, config: &Config) -> Self {
        let contents = Contents::new(comm);
        Self { comm: comm.clone(), config: config.clone(), series: None, contents, fault: None }
    }

    pub(super) fn with(mut self, add: impl FnOnce(&mut Contents<'a>) -> Result<(), Fault>) -> Self {
        self.fault = self.fault.or_else(|| add(&mut self.contents).err());
        self
    }

    /// Has `complete` run when all contents are there and the rows are counted.
    pub(super) fn completed_by(
        mut self,
        complete: impl FnOnce(&mut Contents<'a>) -> Result<(), Fault> + 'static,
    ) -> Self {
        self.contents.completions.push(Box::new(complete));
        self
    }

    /// Adds a group, which may stay empty.
    pub fn group(self, name: &str) -> Self {
        self.with(|contents| contents.tree.add_group(&normal(name)))
    }

    /// Adds an attribute to `object`, which becomes a group unless the snapshot has a dataset of
    /// that name. All ranks must pass the same `value`. Its numbers may take 65,000 bytes, less the
    /// length of its `name`.
    pub fn attribute(self, object: &str, name: &str, value: impl IntoAttribute) -> Self {
        self.with(|contents| {
            contents.tree.add_attribute(&normal(object), name, value.into_attribute())
        })
    }

    /// Adds a global array, of which this rank holds `block`. The ranks' blocks must cover it
    /// exactly once, and may be empty. An array without axes gets the element of rank 0.
    ///
    /// For a `DistributedArray` of `hpc-strided`, `block` is made of its distribution's shape and
    /// its `block()`, and `elements` is its `local()`.
    pub fn array<T: Element>(
        self,
        name: &str,
        block: &Block,
        elements: impl Into<Elements<'a, T>>,
    ) -> Self {
        self.with(|contents| contents.add_array(&normal(name), block, elements.into()))
    }

    /// Adds a dataset of all ranks' `rows`, end to end in the order of the ranks. Each rank may have
    /// any number of them. The rows of a view lie along its first axis.
    pub fn rows<T: Element>(self, name: &str, rows: impl Into<Elements<'a, T>>) -> Self {
        self.with(|contents| contents.add_rows(&normal(name), rows.into()))
    }

    /// Writes the file, as [`Plan::create`](crate::Plan::create) does: it is whole and durable, or
    /// the old file stays. Its bytes do not depend on the number of ranks.
    ///
    /// Collective: all ranks must pass the same `path`. All get the same [`Stats`] or error.
    pub fn create(self, path: impl AsRef<Path>) -> Result<Stats> {
        let _call = time_call(&self.comm, "Snapshot::create");
        self.start("Snapshot::create", Mode::Create, path.as_ref())?.finish()
    }

    /// Starts to write the file in the background, as [`Plan::icreate`](crate::Plan::icreate) does.
    /// The elements may change as soon as it returns.
    ///
    /// Collective: all ranks must pass the same `path`. All get the same error, or each gets a
    /// [`PendingCreate`], whose [`wait`](PendingCreate::wait) puts the file in place.
    pub fn icreate(self, path: impl AsRef<Path>) -> Result<PendingCreate> {
        let _call = time_call(&self.comm, "Snapshot::icreate");
        self.start("Snapshot::icreate", Mode::Background, path.as_ref()).map(PendingCreate)
    }

    fn start(self, name: &'static str, mode: Mode, path: &Path) -> Result<Started> {
        let Self { comm, config, series, mut contents, fault } = self;
        agree_on(&comm, config.same_in(call_on(name, path)), path, fault)?;
        let fault = contents.settle(&comm, path)?;
        transfer::start(
            (&comm, &config),
            series.unwrap_or(&mut None),
            &contents,
            fault,
            (mode, path),
        )
    }
}

impl fmt::Debug for Snapshot<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut snapshot = f.debug_struct("Snapshot");
        snapshot.field("objects", &self.contents.tree.objects.keys()).finish_non_exhaustive()
    }
}

/// Snapshots that share a plan and its buffers, for as long as the datasets and the ranks' parts of
/// them keep their shapes. When one changes, the series plans again.
///
/// ```
/// # use hpc_rma_aggr::{Config, Error, hdf5::Series, hpc_comm::Comm};
/// # fn run(comm: &Comm, energies: &[f64]) -> Result<(), Error> {
/// let mut series = Series::new(comm, &Config::new());
/// for step in 0..100_u32 {
///     let snapshot = series.snapshot().attribute("/", "step", step).rows("energy", energies);
///     snapshot.create(format!("step-{step}.h5"))?;
/// }
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Series {
    comm: Comm,
    config: Config,
    kept: KeptPlan,
}

impl Series {
    /// Local. The first snapshot makes the plan.
    pub fn new(comm: &Comm, config: &Config) -> Self {
        Self { comm: comm.clone(), config: config.clone(), kept: None }
    }

    /// The next snapshot, which is empty. Local.
    pub fn snapshot(&mut self) -> Snapshot<'_> {
        Snapshot { series: Some(&mut self.kept), ..Snapshot::new(&self.comm, &self.config) }
    }
}
