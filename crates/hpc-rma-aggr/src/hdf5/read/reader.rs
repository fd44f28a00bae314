//! The calls that list a file's contents and read them.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hpc_comm::internal::collective::Signature;
use hpc_comm::internal::errors::agreed;
use hpc_comm::internal::progress::time_call;
use hpc_comm::internal::ranks::even_start;
use hpc_comm::{Comm, ErrorKind};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::catalog::{Catalog, Numbers};
use super::datatype::Dtype;
use super::source::Source;
use super::storage::{Chunk, MOST_UNWRITTEN_BYTES, Problem, Storage};
use super::{boxes, chunks, verify};
use crate::error::{Error, Fault, Result};
use crate::hdf5::attribute::FromAttribute;
use crate::hdf5::checksum;
use crate::hdf5::element::Element;
use crate::hdf5::name::normal;
use crate::plan::{self, Mode, Target, agree_on, call_on, open_everywhere, publish};
use crate::scalar::Destination;
use crate::storage::OpenFile;
use crate::transfer::Data;
use crate::{Block, Config, Extent};

/// An HDF5 file that all ranks have open. Only rank 0 reads its metadata.
///
/// Every call is collective: all ranks must pass the same names and types, and all get an error if
/// any does. An error leaves the reader usable. It keeps reading the file that it opened, even if a
/// newer snapshot takes that file's name.
///
/// Numbers convert as [`Scalar`](crate::Scalar) says. If a [`Snapshot`](crate::hdf5::Snapshot) wrote
/// the dataset, and the ranks' parts together cover it, its checksum is checked.
pub struct Reader {
    comm: Comm,
    config: Config,
    path: PathBuf,
    file: Arc<OpenFile>,
    /// On rank 0.
    catalog: Option<Catalog>,
}

/// A dataset of numbers that is about to be read.
struct Found {
    call: &'static str,
    name: String,
    numbers: Numbers,
    /// On rank 0.
    chunks: Vec<Chunk>,
}

impl Reader {
    /// Collective: all ranks must pass the same `config` and `path`.
    pub fn open(comm: &Comm, config: &Config, path: impl AsRef<Path>) -> Result<Self> {
        let _call = time_call(comm, "Reader::open");
        const NAME: &str = "Reader::open";
        let (path, fault) = (path.as_ref(), config.check().err().map(Fault::Plan));
        agree_on(comm, config.same_in(call_on(NAME, path)), path, fault)?;
        let (file, len) = open_everywhere(comm, path)?;
        let file = Arc::new(file);
        let catalog =
            (comm.rank() == 0).then(|| Catalog::open(Source::new(&file, len))).transpose();
        agree_on(comm, Signature::new(NAME), path, catalog.as_ref().err().cloned())?;
        let catalog = catalog.unwrap_or_default();
        Ok(Self {
            comm: comm.clone(),
            config: config.clone(),
            path: path.to_owned(),
            file,
            catalog,
        })
    }

    /// The names of the groups in `group`, sorted.
    pub fn groups(&mut self, group: &str) -> Result<Vec<String>> {
        self.ask(Signature::new("Reader::groups"), group, Catalog::groups)
    }

    /// The names of the datasets in `group`, sorted.
    pub fn datasets(&mut self, group: &str) -> Result<Vec<String>> {
        self.ask(Signature::new("Reader::datasets"), group, Catalog::datasets)
    }

    /// The names of the attributes of a group or a dataset, sorted, without that of the checksum.
    pub fn attributes(&mut self, object: &str) -> Result<Vec<String>> {
        self.ask(Signature::new("Reader::attributes"), object, Catalog::attributes)
    }

    /// The lengths of a dataset's axes. Elements that are fixed arrays add theirs.
    pub fn shape(&mut self, dataset: &str) -> Result<Vec<usize>> {
        Ok(self.ask(Signature::new("Reader::shape"), dataset, Catalog::describe)?.1)
    }

    /// What a dataset holds.
    pub fn dtype(&mut self, dataset: &str) -> Result<Dtype> {
        Ok(self.ask(Signature::new("Reader::dtype"), dataset, Catalog::describe)?.0.into())
    }

    /// The attribute `name` of a group or a dataset.
    pub fn attribute<T: FromAttribute>(&mut self, object: &str, name: &str) -> Result<T> {
        let call = Signature::new("Reader::attribute").same("attribute", name.to_owned());
        let call = call.same_type::<T>();
        let value = self.ask(call, object, |catalog, object| catalog.attribute(object, name))?;
        T::from_attribute(value).map_err(|cause| {
            let cause = format!("has an attribute {name:?} that {cause}");
            self.known_to_all(&normal(object), ErrorKind::InvalidData, cause)
        })
    }

    /// All texts of a dataset, in row-major order, on every rank.
    pub fn text(&mut self, dataset: &str) -> Result<Vec<String>> {
        self.ask(Signature::new("Reader::text"), dataset, Catalog::text)
    }

    /// This rank's even share of a dataset's rows, which lie along its first axis. If they do not
    /// divide evenly, the first ranks get one more.
    ///
    /// `T` may take up any of the last axes: 10 rows of a dataset in the shape `[n, 3]` are 10 of
    /// `[f64; 3]`, or 30 of `f64`.
    pub fn rows<T: Element>(&mut self, dataset: &str) -> Result<Vec<T>> {
        let _call = time_call(&self.comm, "Reader::rows");
        let found = self.find::<T>("Reader::rows", dataset)?;
        let (rows, ranks) = (found.numbers.shape.first().copied().unwrap_or(0), self.comm.size());
        let start = |rank| even_start(rows, ranks, rank);
        let share = start(self.comm.rank())..start(self.comm.rank() + 1);
        let block =
            found.check_written(size_of::<T::Number>()).and_then(|()| found.rows::<T>(share));
        self.read_new(&found, block)
    }

    /// The `rows` of a dataset, as [`rows`](Self::rows) gives them. Each rank may ask for any.
    pub fn row_range<T: Element>(&mut self, dataset: &str, rows: Range<usize>) -> Result<Vec<T>> {
        let _call = time_call(&self.comm, "Reader::row_range");
        let found = self.find::<T>("Reader::row_range", dataset)?;
        self.read_new(&found, found.rows::<T>(rows))
    }

    /// A `block` of a dataset, in row-major order. Each rank may ask for any. The dataset must have
    /// the shape of the block's array, followed by the axes of `T`.
    pub fn array<T: Element>(&mut self, dataset: &str, block: &Block) -> Result<Vec<T>> {
        let _call = time_call(&self.comm, "Reader::array");
        let found = self.find::<T>("Reader::array", dataset)?;
        self.read_new(&found, found.block::<T>(block))
    }

    /// Like [`array`](Self::array), into `elements`, which must have the block's length. After an
    /// error they hold arbitrary values.
    pub fn array_into<T: Element>(
        &mut self,
        dataset: &str,
        block: &Block,
        elements: &mut [T],
    ) -> Result<()> {
        let _call = time_call(&self.comm, "Reader::array");
        let found = self.find::<T>("Reader::array_into", dataset)?;
        let selection = found.block::<T>(block).and_then(|(block, len)| match elements.len() {
            given if given == len => Ok((block, elements)),
            given => {
                Err(found.invalid(format!("cannot put a block of {len} elements into {given}")))
            }
        });
        self.read(&found, selection)
    }

    /// Has rank 0 answer a `question` about `object` for all.
    fn ask<T: Serialize + DeserializeOwned>(
        &mut self,
        call: Signature,
        object: &str,
        question: impl FnOnce(&mut Catalog, &str) -> Result<T, Problem>,
    ) -> Result<T> {
        let object = normal(object);
        let answer = self.catalog.as_mut().map(|catalog| catalog.ask(&object, question));
        let call = call.same("path", format!("{:?}", self.path)).same("name", object);
        Ok(publish(&self.comm, call, &self.path, answer.transpose())?.expect("rank 0 has answered"))
    }

    fn find<T: Element>(&mut self, call: &'static str, name: &str) -> Result<Found> {
        let mut chunks = Vec::new();
        let numbers = self.ask(Signature::new(call).same_type::<T>(), name, |catalog, name| {
            let numbers;
            (numbers, chunks) = catalog.numbers(name)?;
            Ok(numbers)
        })?;
        Ok(Found { call, name: normal(name), numbers, chunks })
    }

    /// The error for a `cause` that every rank has found.
    fn known_to_all(&self, object: &str, kind: ErrorKind, cause: String) -> Error {
        let (path, object) = (self.path.clone(), object.to_owned());
        agreed(&self.comm, Error::Hdf5 { path, object, kind, cause }, None)
    }

    fn agree(&self, found: &Found, fault: Option<Fault>) -> Result<()> {
        agree_on(&self.comm, Signature::new(found.call), &self.path, fault)
    }

    fn read_new<T: Element>(&self, found: &Found, selection: Selection) -> Result<Vec<T>> {
        let mut elements = Vec::new();
        let selection = selection.and_then(|(block, len)| {
            elements = bytemuck::try_zeroed_vec(len).map_err(|()| found.too_large(&block))?;
            Ok(block)
        });
        self.read(found, selection.map(|block| (block, &mut elements[..])))?;
        Ok(elements)
    }

    fn read<T: Element>(
        &self,
        found: &Found,
        into: Result<(Block, &mut [T]), Fault>,
    ) -> Result<()> {
        let Numbers { stored, shape, checksum, .. } = &found.numbers;
        let into = into.and_then(|(block, elements)| {
            let destination = Destination::new(*stored, T::as_numbers_mut(elements));
            Ok((destination.ok_or_else(|| found.too_large(&block))?, block))
        });
        self.agree(found, into.as_ref().err().cloned())?;
        let Ok((mut destination, block)) = into else { unreachable!("no rank has a fault") };
        self.fetch(found, &block, destination.bytes())?;
        if let Some(wanted) = *checksum {
            let own = (&*destination.bytes(), &block.ranges[..]);
            let sum = verify::checksum(&self.comm, (shape, stored.size), own);
            if sum.map_err(Error::of_collective)?.is_some_and(|sum| sum != wanted) {
                let cause = format!(
                    "is damaged: it does not match its checksum (if another program has changed \
                     it on purpose, remove its attribute {:?})",
                    checksum::ATTRIBUTE
                );
                return Err(self.known_to_all(&found.name, ErrorKind::InvalidData, cause));
            }
        }
        self.agree(found, destination.finish().err().map(|cause| found.bad_data(cause)))
    }

    /// Fills `bytes` with `block` as the file has it.
    fn fetch(&self, found: &Found, block: &Block, bytes: &mut [u8]) -> Result<()> {
        let (shape, size) = (&found.numbers.shape[..], found.numbers.stored.size);
        match &found.numbers.storage {
            Storage::Compact(all) => {
                boxes::copy((all, &boxes::whole(shape)), (bytes, &block.ranges), size);
                Ok(())
            }
            Storage::Contiguous(address) => {
                let extents = [Extent::block(*address, size as u64, block)];
                let mut plan = plan::make_for_reading(&self.comm, &self.config, &extents)?;
                let (target, slices) = (Target::Open(&self.file), &mut [bytes]);
                let started = plan.start(Mode::Read, &self.path, target, Data::sink(slices));
                let outcome = started.and_then(|started| started.finish());
                // The plan has reported any fault, and the next call starts afresh.
                self.file.take_fault();
                outcome.map(drop)
            }
            Storage::Chunked(chunking) => {
                let own = chunks::deal_out(&self.comm, chunking, &found.chunks, &block.ranges)?;
                let into = (bytes, &block.ranges[..]);
                let damage = chunks::assemble(&self.file, (chunking, &own), (shape, size), into);
                let damage = damage.err().map(|cause| found.bad_data(cause));
                self.agree(found, self.file.take_fault().or(damage))
            }
        }
    }
}

/// The block of numbers that a rank reads, and how many elements those make.
type Selection = Result<(Block, usize), Fault>;

impl Found {
    fn invalid(&self, cause: String) -> Fault {
        Fault::hdf5(&self.name, ErrorKind::InvalidInput, cause)
    }

    fn bad_data(&self, cause: String) -> Fault {
        Fault::hdf5(&self.name, ErrorKind::InvalidData, cause)
    }

    fn too_large(&self, block: &Block) -> Fault {
        let cause = format!("is not read: there is no memory for its block {:?}", block.ranges);
        Fault::hdf5(&self.name, ErrorKind::OutOfMemory, cause)
    }

    /// Each number takes `size` bytes once it is read.
    fn check_written(&self, size: usize) -> Result<(), Fault> {
        let widening = size.div_ceil(self.numbers.stored.size);
        match &self.numbers.storage {
            Storage::Chunked(it)
                if it.unwritten * it.fill.len() > MOST_UNWRITTEN_BYTES / widening =>
            {
                Err(self.bad_data(format!(
                    "has {} elements that were never written, which is over 256 MiB; if its shape \
                     {:?} is right, read it with `row_range` or `array`",
                    it.unwritten, self.numbers.shape
                )))
            }
            _ => Ok(()),
        }
    }

    fn rows<T: Element>(&self, rows: Range<usize>) -> Selection {
        let (shape, axes) = (&self.numbers.shape, T::element_axes());
        let Some(outer @ [_, ..]) = shape.strip_suffix(&axes[..]) else {
            let wanted = std::any::type_name::<T>();
            return Err(
                self.invalid(format!("has the shape {shape:?}, and so no rows of {wanted}"))
            );
        };
        let mut block = Block::new(outer, &boxes::whole(outer));
        block.ranges[0] = rows;
        self.block::<T>(&block)
    }

    fn block<T: Element>(&self, block: &Block) -> Selection {
        let (shape, numbers) = (&self.numbers.shape, block.extended(&T::element_axes()));
        if numbers.shape != *shape {
            let cause = format!("has the shape {shape:?}, but {:?} was asked for", numbers.shape);
            return Err(self.invalid(cause));
        }
        block.check().map_err(|cause| self.invalid(format!("is not read: the block {cause}")))?;
        Ok((numbers, block.len()))
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("path", &self.path).finish_non_exhaustive()
    }
}
