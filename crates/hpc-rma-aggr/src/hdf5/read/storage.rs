//! How a dataset lies in the file, as rank 0 finds it and checks it against the file's length.

use hdf5_pure::{
    ChunkIndex, Dataset, Datatype, Error, FilterDisposition, FilterId, FilterParameters,
    FormatError, Layout,
};
use hpc_comm::ErrorKind;
use serde::{Deserialize, Serialize};

use super::boxes::{self, Ranges};
use super::filters::{Filter, GREATEST_RATIO};

/// A damaged shape can claim any number of elements that were never written. So a call that sizes
/// its result by the file takes only this many bytes of them.
pub(super) const MOST_UNWRITTEN_BYTES: usize = 256 << 20;
const MOST_FILL_BYTES: usize = 16 << 20;

/// Why a question about the metadata has no answer.
pub(super) enum Problem {
    Parser(Error),
    /// The rest of a sentence that starts with the object's name.
    Own(ErrorKind, String),
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self::Parser(error)
    }
}

impl From<FormatError> for Problem {
    fn from(error: FormatError) -> Self {
        Self::Parser(error.into())
    }
}

pub(super) fn damaged(how: &str) -> Problem {
    Problem::Own(ErrorKind::InvalidData, format!("is damaged: {how}"))
}

pub(super) fn unsupported(what: &str) -> Problem {
    Problem::Own(ErrorKind::InvalidData, format!("{what}, which cannot be read"))
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Storage {
    /// From this byte of the file.
    Contiguous(u64),
    /// These bytes, which were in the metadata.
    Compact(Vec<u8>),
    /// A dataset that was never written has no chunks.
    Chunked(Chunking),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Chunking {
    /// Without the axes of a datatype that is an array.
    pub shape: Vec<usize>,
    pub filters: Vec<Filter>,
    /// The element that stands wherever no chunk does. Empty if there is no such place.
    pub fill: Vec<u8>,
    /// The number of such elements.
    pub unwritten: usize,
}

pub(super) struct Chunk {
    /// The index of its first element.
    pub origin: Vec<usize>,
    pub address: usize,
    pub len: usize,
    /// A bit for each filter that it did not go through.
    pub skipped: usize,
}

impl Chunk {
    /// It may reach past the dataset's end.
    pub fn ranges(&self, shape: &[usize]) -> Ranges {
        self.origin
            .iter()
            .zip(shape)
            .map(|(&start, &len)| start..start.saturating_add(len))
            .collect()
    }
}

/// The storage of a dataset of this `shape`, and its chunks in row-major order.
pub(super) fn find(
    dataset: &Dataset,
    shape: &[usize],
    file_len: u64,
) -> Result<(Storage, Vec<Chunk>), Problem> {
    let size = dataset.datatype()?.type_size() as usize;
    let count = boxes::volume(&boxes::whole(shape));
    let len = count.checked_mul(size).filter(|&len| len <= isize::MAX as usize);
    let len = len.ok_or_else(|| unsupported("holds 2^63 bytes or more"))? as u64;
    let (chunk_shape, filters, chunks) = match dataset.layout()? {
        _ if len == 0 => return Ok((Storage::Compact(Vec::new()), Vec::new())),
        Layout::Compact { size, .. } | Layout::Contiguous { address: Some(_), size, .. }
            if size < len =>
        {
            return Err(damaged(&format!("its shape needs {len} bytes, but it has {size}")));
        }
        Layout::Compact { .. } => {
            let bytes = dataset.read_raw()?;
            let bytes = bytes.get(..len as usize).ok_or_else(|| damaged("it is too short"))?;
            return Ok((Storage::Compact(bytes.to_vec()), Vec::new()));
        }
        Layout::Contiguous { address: Some(address), .. } => {
            return match address.saturating_add(len) <= file_len {
                true => Ok((Storage::Contiguous(address), Vec::new())),
                false => Err(damaged("it ends past the end of the file")),
            };
        }
        Layout::Contiguous { .. } => (shape.to_vec(), Vec::new(), Vec::new()),
        Layout::Chunked { chunk_shape, .. } => {
            let chunk_shape = Vec::from_iter(chunk_shape.iter().map(|&len| len as usize));
            if chunk_shape.len() != shape.len() || chunk_shape.contains(&0) {
                return Err(damaged(&format!("its chunks have the shape {chunk_shape:?}")));
            }
            let filters = filters(dataset, size)?;
            let ratio = if filters.contains(&Filter::Gzip) { GREATEST_RATIO } else { 1 };
            let plain_len = boxes::volume(&boxes::whole(&chunk_shape)).saturating_mul(size) as u64;
            let chunks = chunks(dataset, [shape, &chunk_shape], plain_len / ratio, file_len)?;
            (chunk_shape, filters, chunks)
        }
        _ => return Err(unsupported("is a virtual dataset")),
    };
    let whole = boxes::whole(shape);
    let inside =
        chunks.iter().filter_map(|chunk| boxes::common(&chunk.ranges(&chunk_shape), &whole));
    let unwritten = count - inside.map(|ranges| boxes::volume(&ranges)).sum::<usize>();
    let mut fill = Vec::new();
    if unwritten > 0 {
        if size > MOST_FILL_BYTES {
            return Err(unsupported("has unwritten elements of over 16 MiB each"));
        }
        // Only a read tells the fill value, or that the data is in other files.
        let origin = first_gap(&chunks, shape, &chunk_shape);
        fill = dataset.read_raw_region(&origin, &vec![1; shape.len()])?;
        if fill.is_empty() && shape.is_empty() {
            return Err(unsupported("has a null dataspace"));
        } else if fill.len() != size {
            return Err(damaged("its fill value has another size than its elements"));
        }
    }
    Ok((Storage::Chunked(Chunking { shape: chunk_shape, filters, fill, unwritten }), chunks))
}

fn filters(dataset: &Dataset, size: usize) -> Result<Vec<Filter>, Problem> {
    let pipeline = match dataset.filter_pipeline() {
        // HDF5 gives the filter no element size then, and the parser insists on one.
        Err(Error::Format(_)) if matches!(dataset.datatype()?, Datatype::VariableLength(_)) => {
            return Err(unsupported("has text of variable length with the shuffle filter"));
        }
        pipeline => pipeline?,
    };
    let known = pipeline.iter().map(|filter| match (filter.id(), filter.parameters()) {
        (FilterId::Deflate, _) => Ok(Filter::Gzip),
        (FilterId::Fletcher32, _) => Ok(Filter::Fletcher32),
        (_, FilterParameters::Shuffle(own)) => {
            Ok(Filter::Shuffle { element_size: own.get() as usize })
        }
        (FilterId::Shuffle, _) => Ok(Filter::Shuffle { element_size: size }),
        (id, _) => {
            let name = filter.name().map_or_else(|| format!("{id:?}"), str::to_owned);
            Err(unsupported(&format!(
                "uses the filter {:?} (number {})",
                name.to_lowercase(),
                id.get()
            )))
        }
    });
    known.collect()
}

/// The chunks that reach into the dataset. None can take fewer than `least_len` bytes of the file.
fn chunks(
    dataset: &Dataset,
    [shape, chunk_shape]: [&[usize]; 2],
    least_len: u64,
    file_len: u64,
) -> Result<Vec<Chunk>, Problem> {
    let (mut chunks, mut total) = (Vec::new(), 0_u64);
    let all = dataset.chunks().map_err(|error| match (error, dataset.chunk_index()) {
        // This index is the one that `headers` cannot pass off as version 4.
        (Error::Format(FormatError::DataSizeMismatch { .. }), Ok(Some(ChunkIndex::BTreeV2))) => {
            unsupported("has filters and two unlimited axes in the format of HDF5 2.0")
        }
        (error, _) => error.into(),
    });
    for chunk in all? {
        let origin = Vec::from_iter(chunk.offset.iter().take(shape.len()).map(|&at| at as usize));
        let len = chunk.storage_size;
        total = total.saturating_add(len);
        if chunk.address.saturating_add(len).max(total) > file_len {
            return Err(damaged(&format!("its chunk at {origin:?} ends past the end of the file")));
        }
        let is_on_grid = origin.iter().zip(chunk_shape).all(|(at, &len)| at.is_multiple_of(len));
        if origin.len() != shape.len() || !is_on_grid || len < least_len {
            return Err(damaged(&format!("its chunk at {origin:?} has a wrong place or length")));
        }
        let filters = chunk.filters();
        let steps = filters.dispositions().enumerate();
        let skipped = steps.filter(|(_, (_, step))| !matches!(step, FilterDisposition::Applied));
        let skipped = skipped.fold(0, |mask, (index, _)| mask | 1 << (index % 32));
        if origin.iter().zip(shape).all(|(at, len)| at < len) {
            chunks.push(Chunk {
                origin,
                address: chunk.address as usize,
                len: len as usize,
                skipped,
            });
        }
    }
    chunks.sort_unstable_by(|a, b| a.origin.cmp(&b.origin));
    match chunks.windows(2).find(|pair| pair[0].origin == pair[1].origin) {
        Some(pair) => Err(damaged(&format!("it has two chunks at {:?}", pair[0].origin))),
        None => Ok(chunks),
    }
}

/// The origin of the first chunk that is missing.
fn first_gap(chunks: &[Chunk], shape: &[usize], chunk_shape: &[usize]) -> Vec<u64> {
    let mut next = vec![0_usize; shape.len()];
    for chunk in chunks {
        if chunk.origin != next {
            break;
        }
        for axis in (0..shape.len()).rev() {
            next[axis] = next[axis].saturating_add(chunk_shape[axis]);
            if next[axis] < shape[axis] {
                break;
            }
            next[axis] = 0;
        }
    }
    next.into_iter().map(|at| at as u64).collect()
}
