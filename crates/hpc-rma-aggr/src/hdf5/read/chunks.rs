//! Reads a block of a chunked dataset: rank 0 tells each rank its chunks, and each decodes its own.

use std::ops::Range;

use hpc_collectives::Collectives;
use hpc_comm::Comm;

use super::boxes;
use super::storage::{Chunk, Chunking};
use crate::error::{Error, Result};
use crate::storage::OpenFile;

/// The numbers that come before a chunk's origin when it travels.
const FIELDS: usize = 3;

/// Collective. The chunks that reach into this rank's `block`. Only rank 0 has `all`.
pub(super) fn deal_out(
    comm: &Comm,
    chunking: &Chunking,
    all: &[Chunk],
    block: &[Range<usize>],
) -> Result<Vec<Chunk>> {
    let (axes, mut records, mut counts) = (chunking.shape.len(), Vec::new(), Vec::new());
    let blocks = comm.gatherv(&boxes::flatten(&block[..axes]), 0).map_err(Error::of_collective)?;
    for block in blocks.iter().flat_map(|blocks| blocks.iter()).map(boxes::from_flat) {
        let before = records.len();
        let near = block.first().map_or(all, |rows| {
            let first = rows.start - rows.start % chunking.shape[0];
            let from = &all[all.partition_point(|chunk| chunk.origin[0] < first)..];
            &from[..from.partition_point(|chunk| chunk.origin[0] < rows.end)]
        });
        for chunk in near {
            if boxes::common(&chunk.ranges(&chunking.shape), &block).is_some() {
                records.extend([chunk.address, chunk.len, chunk.skipped]);
                records.extend(&chunk.origin);
            }
        }
        counts.push(records.len() - before);
    }
    let own = comm.scatterv((&records, &counts), 0).map_err(Error::of_collective)?;
    let chunk = |record: &[usize]| {
        let origin = record[FIELDS..].to_vec();
        Chunk { address: record[0], len: record[1], skipped: record[2], origin }
    };
    Ok(own.chunks(FIELDS + axes).map(chunk).collect())
}

/// Fills `bytes` with the `block` of a dataset of numbers of `size` bytes in this `shape`. An error
/// is the rest of a sentence that starts with the dataset. A failed read stays with `file`.
pub(super) fn assemble(
    file: &OpenFile,
    (chunking, chunks): (&Chunking, &[Chunk]),
    (shape, size): (&[usize], usize),
    (bytes, block): (&mut [u8], &[Range<usize>]),
) -> Result<(), String> {
    if bytes.is_empty() {
        return Ok(());
    }
    let axes = chunking.shape.len();
    let element = boxes::whole(&shape[axes..]);
    if chunking.unwritten > 0 {
        let mut fill = vec![0; boxes::volume(&block[axes..]) * size];
        boxes::copy((&chunking.fill, &element), (&mut fill, &block[axes..]), size);
        bytes.chunks_exact_mut(fill.len()).for_each(|element| element.copy_from_slice(&fill));
    }
    for chunk in chunks {
        let ranges = [chunk.ranges(&chunking.shape), element.clone()].concat();
        let plain = decode(file, chunking, chunk, boxes::volume(&ranges) * size)
            .map_err(|how| format!("is damaged: its chunk at {:?} {how}", chunk.origin))?;
        boxes::copy((&plain, &ranges), (bytes, block), size);
    }
    Ok(())
}

fn decode(
    file: &OpenFile,
    chunking: &Chunking,
    chunk: &Chunk,
    len: usize,
) -> Result<Vec<u8>, String> {
    let mut bytes = bytemuck::try_zeroed_vec(chunk.len).map_err(|()| "does not fit in memory")?;
    file.read(chunk.address as u64, &mut bytes);
    // A step in between may hold checksums, or what gzip could not make smaller.
    let most = len.saturating_add(len / 8 + 1024);
    for (index, filter) in chunking.filters.iter().enumerate().rev() {
        if chunk.skipped >> (index % 32) & 1 == 0 {
            bytes = filter.undo(bytes, most)?;
        }
    }
    match bytes.len() {
        found if found == len => Ok(bytes),
        found => Err(format!("holds {found} bytes in place of {len}")),
    }
}
