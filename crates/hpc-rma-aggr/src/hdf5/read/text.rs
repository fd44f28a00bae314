//! Reads a dataset of texts, on rank 0 alone.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;

use hdf5_pure::{Dataset, Datatype, Source as _, StringPadding, Superblock};
use hpc_comm::ErrorKind;

use super::source::Source;
use super::storage::{self, MOST_UNWRITTEN_BYTES, Problem, Storage, damaged, unsupported};
use super::{boxes, chunks};

/// All texts of a `dataset` of this `shape`. Bytes that are not UTF-8 become U+FFFD.
pub(super) fn read(
    source: &Source,
    superblock: &Superblock,
    dataset: &Dataset,
    shape: &[usize],
) -> Result<Vec<String>, Problem> {
    let too_much = || unsupported("has over 256 MiB of text that is not in the file");
    let (datatype, whole) = (dataset.datatype()?, boxes::whole(shape));
    let size = datatype.type_size() as usize;
    let (storage, all_chunks) = storage::find(dataset, shape, source.len)?;
    let len = boxes::volume(&whole) * size;
    let bytes = match storage {
        Storage::Compact(bytes) => bytes,
        Storage::Contiguous(address) => source.read_exact_at(address, len)?,
        Storage::Chunked(chunking) => {
            if chunking.unwritten.saturating_mul(size + size_of::<String>()) > MOST_UNWRITTEN_BYTES
            {
                return Err(too_much());
            }
            let lack = |()| Problem::Own(ErrorKind::OutOfMemory, "does not fit in memory".into());
            let mut bytes = bytemuck::try_zeroed_vec(len).map_err(lack)?;
            chunks::assemble(
                &source.file,
                (&chunking, &all_chunks),
                (shape, size),
                (&mut bytes, &whole),
            )
            .map_err(|cause| Problem::Own(ErrorKind::InvalidData, cause))?;
            bytes
        }
    };
    let elements = bytes.chunks_exact(size.max(1));
    if let Datatype::String { padding, .. } = datatype {
        let has_spaces = padding == StringPadding::SpacePad;
        return Ok(elements
            .map(|text| decode(if has_spaces { text.trim_ascii_end() } else { text }))
            .collect());
    }
    // Each element is a reference: the text's length, the address of its collection, and its index.
    if size != 8 + usize::from(superblock.offset_size.get()) {
        return Err(damaged("its texts have references of a wrong size"));
    }
    let total = elements.clone().map(|it| number(&it[..4])).fold(0, u64::saturating_add);
    if total > source.len + MOST_UNWRITTEN_BYTES as u64 {
        return Err(too_much());
    }
    let mut heap = HashMap::new();
    let resolve = |reference: &[u8]| {
        let [len, address, index] =
            [0..4, 4..size - 4, size - 4..size].map(|at| number(&reference[at]));
        if len == 0 {
            return Ok(String::new());
        }
        let collection = match heap.entry(address) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Collection::read(source, superblock, address)?),
        };
        let object = collection.objects.get(&index).and_then(|at| collection.bytes.get(at.clone()));
        let text = object.and_then(|object| object.get(..len as usize));
        text.map(decode).ok_or_else(|| damaged("a text is missing from its heap"))
    };
    elements.map(resolve).collect()
}

/// A text ends at its first NUL.
fn decode(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

fn number(little_endian: &[u8]) -> u64 {
    little_endian.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// A part of the global heap, which holds the texts of variable length.
struct Collection {
    bytes: Vec<u8>,
    objects: HashMap<u64, Range<usize>>,
}

impl Collection {
    fn read(source: &Source, superblock: &Superblock, address: u64) -> Result<Self, Problem> {
        // The collection's header and each object's have 8 bytes, and then a length.
        let len_at = 8..8 + usize::from(superblock.length_size.get());
        let (header_len, address) =
            (len_at.end.next_multiple_of(8), address.saturating_add(superblock.base_address.get()));
        let header = source.read_exact_at(address, header_len)?;
        if !header.starts_with(b"GCOL\x01") {
            return Err(damaged("a text points to no heap"));
        }
        let bytes = source.read_exact_at(address, number(&header[len_at.clone()]) as usize)?;
        let (mut objects, mut next) = (HashMap::new(), header_len);
        // Object 0 is the free space at the end.
        while let Some(header) = bytes.get(next..next + header_len)
            && let index @ 1.. = number(&header[..2])
        {
            let (start, len) = (next + header_len, number(&header[len_at.clone()]) as usize);
            let end = start + len.min(bytes.len());
            objects.insert(index, start..end);
            next = end.next_multiple_of(8);
        }
        Ok(Self { bytes, objects })
    }
}
