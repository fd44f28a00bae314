//! Reads format 1: a folder of `.npy` files, and a manifest that ties them together.

use std::fs;
use std::ops::Range;
use std::path::Path;

use hpc_collectives::{Collectives, Sum};
use hpc_comm::{BoxError, Comm};
use hpc_rma_aggr::Block;
use hpc_rma_aggr::npy::ArrayPlan;
use hpc_strided::ndarray::{ArrayView, Dimension, IxDyn};
use serde::{Deserialize, Serialize};

use super::run::{Run, Stored};
use crate::options::Options;
use crate::output::{config, retry};
use crate::tracers;

pub const MANIFEST: &str = "checkpoint.json";
const LATTICE: &str = "lattice.npy";
const TRACERS: &str = "tracers.npy";

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: u64,
    size: u16,
    reynolds: f64,
    step: u64,
    lattice_checksum: String,
    tracers_checksum: String,
}

fn read_manifest(path: &Path) -> Result<Manifest, BoxError> {
    let damaged = |cause| format!("it is damaged: {cause}");
    let json: serde_json::Value = serde_json::from_slice(&fs::read(path)?).map_err(damaged)?;
    match json["format"].as_u64() {
        Some(format @ (0 | 2..)) => {
            Err(format!("it has format {format}, but only format 1 has a manifest").into())
        }
        _ => Ok(serde_json::from_value(json).map_err(damaged)?),
    }
}

pub fn read(comm: &Comm, folder: &Path, options: &Options) -> Result<Stored, BoxError> {
    let path = folder.join(MANIFEST);
    let refusal = |cause: String| format!("cannot restart from {path:?}: {cause}");
    let manifest = (comm.rank() == 0).then(|| read_manifest(&path)).transpose();
    let manifest = comm.agree(manifest.map_err(|cause| refusal(cause.to_string())))?;
    let Manifest { size, reynolds, step, lattice_checksum, tracers_checksum, .. } =
        comm.broadcast_value(manifest, 0)?;
    let run = Run { size, reynolds, step };
    comm.agree(run.mismatch(options).map(refusal).map_or(Ok(()), Err))?;

    let read = |name, shape: &[usize], ranges: &[Range<usize>], wanted: String| {
        let (path, mut data) =
            (folder.join(name), vec![0.0; ranges.iter().map(Range::len).product()]);
        ArrayPlan::new(comm, &config()?, &Block::new(shape, ranges))?.read(&path, &mut data)?;
        if format!("{:016x}", comm.allreduce_one(checksum(&run, ranges, &data)?, Sum)?) != wanted {
            let cause = "one of them is damaged, or from another run";
            return Err(
                format!("{path:?} does not match its checksum in {MANIFEST}: {cause}").into()
            );
        }
        Ok::<_, BoxError>(data)
    };
    let (lattice, ids) = (run.lattice(comm)?, tracers::share_of_ids(comm)?);
    let field = &lattice.populations;
    let populations = read(LATTICE, field.distribution().shape(), field.block(), lattice_checksum)?;
    let tracers = read(TRACERS, &[tracers::COUNT, 3], &[ids, 0..3], tracers_checksum)?;
    Ok((lattice, populations, tracers.as_chunks().0.to_vec()))
}

/// This rank's term of a sum of hashes, which does not depend on how the array is split.
fn checksum(run: &Run, ranges: &[Range<usize>], data: &[f64]) -> Result<u64, BoxError> {
    let mix = |hash: u64, word: u64| {
        let product = (hash ^ word).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        product ^ (product >> 29)
    };
    let seed = mix(mix(0, run.step), run.reynolds.to_bits());
    let hash = |(index, value): (IxDyn, &f64)| {
        let place = index.slice().iter().zip(ranges).map(|(at, range)| (range.start + at) as u64);
        place.chain([value.to_bits()]).fold(seed, mix)
    };
    let block = ArrayView::from_shape(Vec::from_iter(ranges.iter().map(Range::len)), data)?;
    Ok(block.indexed_iter().map(hash).fold(0, u64::wrapping_add))
}

/// Removes the checkpoint in `folder`, if there is one, which a newer one has replaced.
pub fn remove(folder: &Path) {
    if read_manifest(&folder.join(MANIFEST)).is_ok() {
        // Files that stay do no harm: a restart takes the newer checkpoint.
        for name in [MANIFEST, LATTICE, TRACERS] {
            _ = retry(|| fs::remove_file(folder.join(name)));
        }
    }
}
