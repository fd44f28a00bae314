//! A folder of `.npy` files, and a manifest that ties them together.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use hpc_collectives::{Collectives, Sum};
use hpc_comm::{BoxError, Comm};
use hpc_rma_aggr::npy::ArrayPlan;
use hpc_rma_aggr::{Block, Config, Extent, Plan};
use hpc_strided::ndarray::{ArrayView, Dimension, IxDyn};
use serde::{Deserialize, Serialize};

use crate::lattice::{Field, Lattice};
use crate::options::{Options, SIZES};
use crate::tracers::{self, Tracer, Tracers};

const FORMAT: u64 = 1;
const MANIFEST: &str = "checkpoint.json";
const LATTICE: &str = "lattice.npy";
const TRACERS: &str = "tracers.npy";
const VELOCITY: &str = "velocity.npy";
/// New files wait in this subfolder until all are whole, so a full disk spares the old checkpoint.
const STAGING: &str = ".partial";

#[derive(Serialize, Deserialize)]
pub struct Checkpoint {
    format: u64,
    size: u16,
    reynolds: f64,
    step: u64,
    lattice_checksum: String,
    tracers_checksum: String,
    #[serde(skip)]
    folder: PathBuf,
}

/// This rank's part of one file's array.
struct Part<'a> {
    comm: &'a Comm,
    shape: Vec<usize>,
    ranges: Vec<Range<usize>>,
}

impl<'a> Part<'a> {
    fn of_field(field: &'a Field) -> Self {
        let shape = field.distribution().shape().to_vec();
        Self { comm: field.comm(), shape, ranges: field.block().to_vec() }
    }

    fn of_tracers(comm: &'a Comm) -> Result<Self, BoxError> {
        let ranges = vec![tracers::share_of_ids(comm)?, 0..3];
        Ok(Self { comm, shape: vec![tracers::COUNT, 3], ranges })
    }

    fn plan(&self) -> Result<ArrayPlan<f64>, BoxError> {
        Ok(ArrayPlan::new(self.comm, &config()?, &Block::new(&self.shape, &self.ranges))?)
    }

    /// A sum of hashes, so that it does not depend on how the array is split.
    fn checksum(&self, data: &[f64], lattice: &Lattice) -> Result<String, BoxError> {
        let mix = |hash: u64, word: u64| {
            let product = (hash ^ word).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            product ^ (product >> 29)
        };
        let seed = mix(mix(0, lattice.step), lattice.reynolds.to_bits());
        let counts = Vec::from_iter(self.ranges.iter().map(Range::len));
        let hash = |(index, value): (IxDyn, &f64)| {
            let place = index.slice().iter().zip(&self.ranges).map(|(at, r)| (r.start + at) as u64);
            place.chain([value.to_bits()]).fold(seed, mix)
        };
        let own = ArrayView::from_shape(counts, data)?
            .indexed_iter()
            .map(hash)
            .fold(0, u64::wrapping_add);
        Ok(format!("{:016x}", self.comm.allreduce_one(own, Sum)?))
    }
}

/// A checkpoint that was discarded could not be put in place.
fn config() -> Result<Config, BoxError> {
    Ok(Config::from_env()?.dev_null(false))
}

/// Finds out before the run whether its results can be kept.
pub fn prepare(comm: &Comm, folder: &Path) -> Result<(), BoxError> {
    Plan::new(comm, &config()?, &[])?;
    let staging = folder.join(STAGING);
    on_rank_0(comm, folder, || {
        let probe = staging.join("probe");
        retry(|| fs::create_dir_all(&staging))?;
        File::create(&probe)?;
        _ = retry(|| fs::remove_file(&probe));
        // Whatever a killed job has left there, the next checkpoint replaces or clears.
        _ = retry(|| fs::remove_dir(&staging));
        Ok(())
    })
}

/// Writes a file that holds rank 0's `bytes`. Collective.
pub fn write_file(comm: &Comm, path: &Path, bytes: &[u8]) -> Result<(), BoxError> {
    let bytes = if comm.rank() == 0 { bytes } else { &[] };
    Plan::new(comm, &config()?, &[Extent::new(0, bytes.len() as u64)])?.create(path, &[bytes])?;
    Ok(())
}

pub fn save(
    comm: &Comm,
    folder: &Path,
    lattice: &Lattice,
    tracers: Tracers,
    velocity: &Field,
) -> Result<(), BoxError> {
    let staging = folder.join(STAGING);
    on_rank_0(comm, folder, || retry(|| fs::create_dir_all(&staging)))?;
    let write = |name, part: Part<'_>, data: &[f64]| {
        part.plan()?.create(staging.join(name), data)?;
        part.checksum(data, lattice)
    };
    write(VELOCITY, Part::of_field(velocity), velocity.local().as_slice().expect("no ghosts"))?;
    let (populations, tracers) = (lattice.own_populations(), tracers.sorted_by_id(comm)?);
    let manifest = Checkpoint {
        format: FORMAT,
        size: lattice.size.try_into()?,
        reynolds: lattice.reynolds,
        step: lattice.step,
        lattice_checksum: write(LATTICE, Part::of_field(&lattice.populations), &populations)?,
        tracers_checksum: write(TRACERS, Part::of_tracers(comm)?, cast_slice(&tracers))?,
        folder: folder.to_owned(),
    };
    let text = serde_json::to_string_pretty(&manifest)? + "\n";
    write_file(comm, &staging.join(MANIFEST), text.as_bytes())?;

    on_rank_0(comm, folder, || {
        for name in [VELOCITY, LATTICE, TRACERS, MANIFEST] {
            retry(|| fs::rename(staging.join(name), folder.join(name)))?;
        }
        // The checkpoint is in place even if something else keeps that folder from going.
        _ = retry(|| fs::remove_dir(&staging));
        sync_folder(folder)
    })
}

/// Only a fault of the storage is an error. File systems that cannot sync a folder say so in many
/// ways.
fn sync_folder(folder: &Path) -> io::Result<()> {
    use ErrorKind::{QuotaExceeded, ReadOnlyFilesystem, StaleNetworkFileHandle, StorageFull};
    const EIO: i32 = 5;
    File::open(folder).and_then(|folder| folder.sync_all()).or_else(|error| match error.kind() {
        QuotaExceeded | ReadOnlyFilesystem | StaleNetworkFileHandle | StorageFull => Err(error),
        _ if error.raw_os_error() == Some(EIO) => Err(error),
        _ => Ok(()),
    })
}

fn retry(call: impl Fn() -> io::Result<()>) -> io::Result<()> {
    loop {
        match call() {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            outcome => return outcome,
        }
    }
}

fn on_rank_0(
    comm: &Comm,
    folder: &Path,
    write: impl FnOnce() -> io::Result<()>,
) -> Result<(), BoxError> {
    let outcome = if comm.rank() == 0 { write() } else { Ok(()) };
    Ok(comm.agree(outcome.map_err(|cause| format!("cannot write to {folder:?}: {cause}")))?)
}

impl Checkpoint {
    /// Rank 0 reads the manifest, so that all ranks have the same, and compares it with the options.
    pub fn open(comm: &Comm, folder: &Path, options: &Options) -> Result<Self, BoxError> {
        let path = folder.join(MANIFEST);
        let open = || {
            // This makes an NFS client check the names that it has cached.
            _ = fs::read_dir(folder);
            Self::read(&path)?.matching(options)
        };
        let opened = (comm.rank() == 0).then(open).transpose();
        let checkpoint =
            comm.agree(opened.map_err(|cause| format!("cannot restart from {path:?}: {cause}")))?;
        Ok(Self { folder: folder.to_owned(), ..comm.broadcast_value(checkpoint, 0)? })
    }

    fn read(path: &Path) -> Result<Self, BoxError> {
        let damaged = |cause| format!("it is damaged: {cause}");
        let json: serde_json::Value = serde_json::from_slice(&fs::read(path)?).map_err(damaged)?;
        match json["format"].as_u64() {
            Some(format) if format != FORMAT => {
                Err(format!("it has format {format}, and this program knows {FORMAT}").into())
            }
            _ => Ok(serde_json::from_value(json).map_err(damaged)?),
        }
    }

    fn matching(self, options: &Options) -> Result<Self, BoxError> {
        let Self { size, reynolds, step, .. } = self;
        let mismatch = if !SIZES.contains(&size.into()) {
            format!("it is damaged: it has a size of {size}")
        } else if let Some(wanted) = options.size.filter(|&wanted| wanted != size) {
            format!("it was made with --size {size}, not {wanted}")
        } else if let Some(wanted) = options.re.filter(|&wanted| wanted != reynolds) {
            format!("it was made with --re {reynolds}, not {wanted}")
        } else if options.steps < step {
            format!("it is at step {step}, past --steps {}, which is the total", options.steps)
        } else {
            return Ok(self);
        };
        Err(mismatch.into())
    }

    pub fn restore(self, comm: &Comm) -> Result<(Lattice, Tracers), BoxError> {
        let mut lattice = Lattice::at_rest(comm, self.size, self.reynolds)?;
        lattice.step = self.step;
        let read = |name, part: Part<'_>, data: &mut [f64], checksum: &str| {
            let path = self.folder.join(name);
            part.plan()?.read(&path, data)?;
            if part.checksum(data, &lattice)? != checksum {
                let cause = "one of them is damaged, or from another run";
                return Err(
                    format!("{path:?} does not match its checksum in {MANIFEST}: {cause}").into()
                );
            }
            Ok::<(), BoxError>(())
        };
        let mut populations = lattice.own_populations();
        read(
            LATTICE,
            Part::of_field(&lattice.populations),
            &mut populations,
            &self.lattice_checksum,
        )?;
        let mut own = vec![Tracer::zeroed(); tracers::share_of_ids(comm)?.len()];
        read(TRACERS, Part::of_tracers(comm)?, cast_slice_mut(&mut own), &self.tracers_checksum)?;

        lattice.populations.local_mut().iter_mut().zip(populations).for_each(|(to, f)| *to = f);
        lattice.fill_ghosts()?;
        let tracers = Tracers::new(comm, own, &lattice)?;
        Ok((lattice, tracers))
    }
}
