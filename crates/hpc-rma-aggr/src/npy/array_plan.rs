//! Reads and writes the blocks of one array.

use std::cell::RefCell;
use std::fmt;
use std::marker::PhantomData;
use std::path::Path;
use std::rc::Rc;

use bytemuck::cast_slice;
use hpc_comm::internal::collective::{Signature, agree};
use hpc_comm::internal::errors::agreed;
use hpc_comm::internal::progress::time_call;
use hpc_comm::{Comm, ErrorKind};

use super::element;
use super::header::{self, Header};
use crate::error::{Error, Fault, Result};
use crate::placement::Topology;
use crate::plan::{self, Mode, Target, agree_on};
use crate::scalar::{Destination, StoredType};
use crate::transfer::Data;
use crate::{Block, Config, Extent, PendingCreate, Plan, Progress, Report, Scalar, Stats};

/// As in NumPy 2.
const MOST_AXES: usize = 64;
const READ: &str = "ArrayPlan::read";

/// How a file lays out the array. Each needs its own [`Plan`].
#[derive(Clone, Copy, PartialEq, Eq)]
struct Layout {
    offset: u64,
    element_size: u64,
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

impl<T: Scalar> ArrayPlan<T> {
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
        let _call = time_call(comm, "ArrayPlan::new");
        let cause = match block.shape.len() {
            ..=MOST_AXES => block.check().err(),
            axes => Some(format!("has {axes} axes, and NumPy allows {MOST_AXES}")),
        };
        let fault = cause.map(|cause| Fault::Plan(format!("its block {cause}")));
        let call = Signature::new("ArrayPlan::new").same_type::<T>();
        agree_on(comm, call.same("shape", format!("{:?}", block.shape)), Path::new(""), fault)?;

        let mut header = header::encode::<T>(&block.shape);
        let element_size = size_of::<T>() as u64;
        let layout = Layout { offset: header.len() as u64, element_size, is_fortran_order: false };
        if comm.rank() != 0 {
            header.clear();
        }
        let elements = Extent::block(layout.offset, layout.element_size, block);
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
        let _call = time_call(&self.comm, "ArrayPlan::create");
        self.check(path.as_ref(), data, true)?;
        self.own.1.create(path, &[&self.header, cast_slice(data)])
    }

    /// Starts to write the array in the background, as [`Plan::icreate`] does. The blocks must
    /// cover it exactly once.
    ///
    /// Collective: all ranks must pass the same `path`. All get the same error, or each gets a
    /// [`PendingCreate`], whose [`wait`](PendingCreate::wait) puts the file in place.
    pub fn icreate(&mut self, path: impl AsRef<Path>, data: &[T]) -> Result<PendingCreate> {
        let _call = time_call(&self.comm, "ArrayPlan::icreate");
        self.check(path.as_ref(), data, true)?;
        self.own.1.icreate(path, &[&self.header, cast_slice(data)])
    }

    /// Fills `data` with this rank's block. The file must hold an array of the plan's shape, in
    /// either byte order, whose numbers `T` holds exactly: see [`Scalar`]. Fortran order, `bool`
    /// and a type that is narrower than the file's each take another copy of the block.
    ///
    /// Collective: all ranks must pass the same `path`. All get the same [`Stats`] or error. After
    /// an error that names a value, `data` holds arbitrary numbers.
    pub fn read(&mut self, path: impl AsRef<Path>, data: &mut [T]) -> Result<Stats> {
        let _call = time_call(&self.comm, "ArrayPlan::read");
        let path = path.as_ref();
        self.check(path, data, false)?;
        let (header, start) = Header::read_with_bytes(&self.comm, path)?;
        let mismatch =
            |cause| agreed(&self.comm, Error::Npy { path: path.to_owned(), cause }, None);
        let stored = self.check_match(&header).map_err(mismatch)?;
        let is_fortran_order = header.0.is_fortran_order && header.shape().len() > 1;
        let element_size = stored.size as u64;
        let layout = Layout { offset: header.0.offset, element_size, is_fortran_order };

        let mut transposed = is_fortran_order.then(|| bytemuck::try_zeroed_vec::<T>(data.len()));
        let mut destination = match &mut transposed {
            Some(room) => room.as_mut().ok().and_then(|room| Destination::new(stored, room)),
            None => Destination::new(stored, data),
        };
        let lack = destination.is_none().then_some("it has no memory for a copy of its block");
        agree(&self.comm, &Signature::new(READ).failing_as(ErrorKind::OutOfMemory, lack))?;
        let bytes = destination.as_mut().expect("all ranks have memory").bytes();

        let (mut own_header, plan) = match layout == self.own.0 {
            true => (self.header.clone(), &mut self.own.1),
            false => (Vec::new(), self.foreign_plan(layout)?),
        };
        // The call fails if the file no longer starts with the header that rank 0 has read.
        let (target, slices) = (Target::StartingWith(&start), &mut [&mut own_header[..], bytes]);
        let stats = plan.start(Mode::Read, path, target, Data::sink(slices))?.finish()?;
        let lost = destination.and_then(|destination| destination.finish().err());
        if !header.holds::<T>() {
            agree_on(&self.comm, Signature::new(READ), path, lost.map(Fault::Npy))?;
        }
        if let Some(Ok(transposed)) = transposed {
            element::from_fortran_order(&self.block.counts(), &transposed, data);
        }
        Ok(stats)
    }

    fn foreign_plan(&mut self, layout: Layout) -> Result<&mut Plan> {
        if let Some(kept) = self.foreign.take().filter(|(kept, _)| *kept == layout) {
            return Ok(&mut self.foreign.insert(kept).1);
        }
        let block = if layout.is_fortran_order { &self.block.reversed() } else { &self.block };
        let extents = [Extent::block(layout.offset, layout.element_size, block)];
        let mut plan = plan::make(&self.comm, &self.config, &extents, self.topology.as_deref())?;
        forward(&mut plan, &self.on_progress);
        Ok(&mut self.foreign.insert((layout, plan)).1)
    }

    fn check(&self, path: &Path, data: &[T], must_cover: bool) -> Result<()> {
        let size = size_of::<T>() as u64;
        let (given, declared) =
            (size_of_val(data) as u64, T::STORED_TYPE.bytes_in(&self.block.counts()));
        let whole = T::STORED_TYPE.bytes_in(&self.block.shape);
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
        let name = if must_cover { "ArrayPlan::create" } else { READ };
        agree_on(&self.comm, Signature::new(name), path, fault)
    }

    /// The file's type, or the rest of a sentence that starts with the file's name.
    fn check_match(&self, header: &Header) -> Result<StoredType, String> {
        let (dtype, wanted) = (header.dtype(), T::STORED_TYPE);
        let stored = element::stored_type(dtype).map_err(|what| {
            format!("holds {what} ({dtype:?}), but plain numbers of {wanted} were asked for")
        })?;
        let (found, shape) = (header.shape(), &self.block.shape);
        match found == shape {
            true => Ok(stored),
            false => Err(format!(
                "holds {stored} ({dtype:?}) in the shape {found:?}, \
                 but {wanted} in the shape {shape:?} was asked for"
            )),
        }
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
