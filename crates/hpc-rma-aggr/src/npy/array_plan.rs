//! Reads and writes the blocks of one array.

use std::cell::RefCell;
use std::fmt;
use std::marker::PhantomData;
use std::path::Path;
use std::rc::Rc;

use bytemuck::{cast_slice, cast_slice_mut};
use hpc_comm::Comm;
use hpc_comm::internal::collective::Signature;
use hpc_comm::internal::errors::agreed;

use super::element::{self, Element};
use super::header::{self, Header, bytes_in};
use crate::error::{Error, Fault, Result};
use crate::placement::Topology;
use crate::plan::{self, Mode, agree_on};
use crate::transfer::Data;
use crate::{Block, Config, Extent, PendingCreate, Plan, Progress, Report, Stats};

/// As in NumPy 2.
const MOST_AXES: usize = 64;

/// How a file lays out the array. Each needs its own [`Plan`].
#[derive(Clone, Copy, PartialEq, Eq)]
struct Layout {
    offset: u64,
    is_fortran_order: bool,
}

/// A [`Plan`] for each rank's [`Block`] of one array of `T`, in `.npy` files.
///
/// A rank's data is its block alone, with the last axis fastest. All calls that take a path are
/// collective.
pub struct ArrayPlan<T> {
    comm: Comm,
    config: Config,
    topology: Option<Box<dyn Topology>>,
    block: Block,
    /// Empty except on rank 0.
    header: Vec<u8>,
    /// The plan for the files that this writes. Rank 0's extents include the header.
    own: (Layout, Plan),
    /// The plan for the last file read that had another layout.
    foreign: Option<(Layout, Plan)>,
    on_progress: Rc<RefCell<dyn FnMut(Progress)>>,
    element: PhantomData<T>,
}

impl<T: Element> ArrayPlan<T> {
    /// Plans for this rank's `block`, which may be empty. Blocks that are only read may overlap or
    /// leave gaps.
    ///
    /// Collective: all ranks must pass the same `T`, `config` and shape, of at most 64 axes. Each
    /// gets its part of the plan, or all get the same error.
    pub fn new(comm: &Comm, config: &Config, block: &Block) -> Result<Self> {
        Self::make(comm, config, block, None)
    }

    /// Plans for this rank's `block` as [`ArrayPlan::new`] does, but places the aggregators on the
    /// network that `topology` describes.
    ///
    /// Collective, with the same arguments to agree on. Only rank 0's `topology` is used.
    pub fn with_topology(
        comm: &Comm,
        config: &Config,
        block: &Block,
        topology: impl Topology + 'static,
    ) -> Result<Self> {
        Self::make(comm, config, block, Some(Box::new(topology)))
    }

    fn make(
        comm: &Comm,
        config: &Config,
        block: &Block,
        topology: Option<Box<dyn Topology>>,
    ) -> Result<Self> {
        let cause = match block.shape.len() {
            ..=MOST_AXES => block.check().err(),
            axes => Some(format!("has {axes} axes, and NumPy allows {MOST_AXES}")),
        };
        let fault = cause.map(|cause| Fault::Plan(format!("its block {cause}")));
        let call = Signature::new("ArrayPlan::new").same_type::<T>();
        agree_on(comm, call.same("shape", format!("{:?}", block.shape)), Path::new(""), fault)?;

        let mut header = header::encode::<T>(&block.shape);
        let layout = Layout { offset: header.len() as u64, is_fortran_order: false };
        if comm.rank() != 0 {
            header.clear();
        }
        let elements = Extent::block(layout.offset, size_of::<T>() as u64, block);
        let extents = [Extent::new(0, header.len() as u64), elements];
        Ok(Self {
            own: (layout, plan::make(comm, config, &extents, topology.as_deref())?),
            comm: comm.clone(),
            config: config.clone(),
            topology,
            block: block.clone(),
            header,
            foreign: None,
            on_progress: Rc::new(RefCell::new(|_| {})),
            element: PhantomData,
        })
    }

    /// What the plan does to write. Its bytes include the header. Local, and the same on every
    /// rank.
    pub fn report(&self) -> &Report {
        self.own.1.report()
    }

    /// Has every later call on this rank report its progress to `callback`. Local. The rules of
    /// [`Plan::on_progress`] apply.
    pub fn on_progress(&mut self, callback: impl FnMut(Progress) + 'static) -> &mut Self {
        self.on_progress = Rc::new(RefCell::new(callback));
        for (_, plan) in [&mut self.own].into_iter().chain(&mut self.foreign) {
            forward(plan, &self.on_progress);
        }
        self
    }

    /// Writes the array, as [`Plan::create`] does. The blocks must cover it exactly once. The file
    /// has the same bytes however the array is split.
    ///
    /// Collective: all ranks must pass the same `path`. All get the same [`Stats`] or error.
    pub fn create(&mut self, path: impl AsRef<Path>, data: &[T]) -> Result<Stats> {
        self.check(path.as_ref(), data, true)?;
        self.own.1.create(path, &[&self.header, cast_slice(data)])
    }

    /// Starts to write the array in the background, as [`Plan::icreate`] does. The blocks must
    /// cover it exactly once.
    ///
    /// Collective: all ranks must pass the same `path`. All get the same error, or each gets a
    /// [`PendingCreate`], whose [`wait`](PendingCreate::wait) puts the file in place.
    pub fn icreate(&mut self, path: impl AsRef<Path>, data: &[T]) -> Result<PendingCreate> {
        self.check(path.as_ref(), data, true)?;
        self.own.1.icreate(path, &[&self.header, cast_slice(data)])
    }

    /// Fills `data` with this rank's block. The file must hold an array of `T` with the plan's
    /// shape, in either byte order. Fortran order works too, through a second copy of the block.
    ///
    /// Collective: all ranks must pass the same `path`. All get the same [`Stats`] or error.
    pub fn read(&mut self, path: impl AsRef<Path>, data: &mut [T]) -> Result<Stats> {
        let path = path.as_ref();
        self.check(path, data, false)?;
        let (header, start) = Header::read_with_bytes(&self.comm, path)?;
        let mismatch = |cause| Error::Npy { path: path.to_owned(), cause };
        self.check_match(&header).map_err(|cause| agreed(&self.comm, mismatch(cause), None))?;
        let is_fortran_order = header.0.is_fortran_order && header.shape().len() > 1;
        let layout = Layout { offset: header.0.offset, is_fortran_order };
        // The call fails if the file no longer starts with the header that rank 0 has read.
        let read = |plan: &mut Plan, slices: &mut [&mut [u8]]| {
            plan.start(Mode::Read, path, &start, Data::sink(slices))?.finish()
        };
        let stats = if layout == self.own.0 {
            read(&mut self.own.1, &mut [&mut self.header.clone(), cast_slice_mut(data)])?
        } else if is_fortran_order {
            let mut transposed = Vec::new();
            let room = transposed.try_reserve_exact(data.len());
            self.comm.agree(room.map_err(|_| "it has no memory to transpose its block"))?;
            transposed.extend_from_slice(data);
            let stats = read(self.foreign_plan(layout)?, &mut [cast_slice_mut(&mut transposed)])?;
            element::from_fortran_order(&self.block.counts(), &transposed, data);
            stats
        } else {
            read(self.foreign_plan(layout)?, &mut [cast_slice_mut(data)])?
        };
        if header.0.is_swapped() {
            element::swap_bytes(data);
        }
        Ok(stats)
    }

    fn foreign_plan(&mut self, layout: Layout) -> Result<&mut Plan> {
        if let Some(kept) = self.foreign.take().filter(|(kept, _)| *kept == layout) {
            return Ok(&mut self.foreign.insert(kept).1);
        }
        let block = if layout.is_fortran_order { &self.block.reversed() } else { &self.block };
        let extents = [Extent::block(layout.offset, size_of::<T>() as u64, block)];
        let mut plan = plan::make(&self.comm, &self.config, &extents, self.topology.as_deref())?;
        forward(&mut plan, &self.on_progress);
        Ok(&mut self.foreign.insert((layout, plan)).1)
    }

    fn check(&self, path: &Path, data: &[T], must_cover: bool) -> Result<()> {
        let size = size_of::<T>() as u64;
        let (given, declared) = (size_of_val(data) as u64, bytes_in(size, &self.block.counts()));
        let whole = bytes_in(size, &self.block.shape);
        // More than the whole is an overlap, which the plan reports with its place.
        let covered = self.report().bytes - self.own.0.offset;
        let fault = if given != declared {
            Some(Fault::Length { given, declared })
        } else if must_cover && covered < whole {
            let [covered, whole] = [covered, whole].map(|bytes| bytes / size);
            let cause =
                format!("is not written: the blocks hold {covered} of its {whole} elements");
            Some(Fault::Npy(cause))
        } else {
            None
        };
        let name = if must_cover { "ArrayPlan::create" } else { "ArrayPlan::read" };
        agree_on(&self.comm, Signature::new(name), path, fault)
    }

    fn check_match(&self, header: &Header) -> Result<(), String> {
        if !header.holds::<T>() {
            let name = |dtype: &str| match header::rust_name(dtype) {
                Some(name) => format!("{name} ({dtype:?})"),
                None => format!("{dtype:?}"),
            };
            let (found, wanted) = (name(header.dtype()), name(&element::code::<T>()));
            return Err(format!("holds elements of {found}, but {wanted} was asked for"));
        }
        let (found, wanted) = (header.shape(), &self.block.shape);
        if found != wanted {
            return Err(format!("has the shape {found:?}, but {wanted:?} was asked for"));
        }
        Ok(())
    }
}

fn forward(plan: &mut Plan, callback: &Rc<RefCell<dyn FnMut(Progress)>>) {
    let callback = Rc::clone(callback);
    plan.on_progress(move |progress| callback.borrow_mut()(progress));
}

impl<T> fmt::Debug for ArrayPlan<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut plan = f.debug_struct("ArrayPlan");
        plan.field("block", &self.block).field("plan", &self.own.1).finish_non_exhaustive()
    }
}
