//! The checkpoint: one HDF5 file, which is also a VTKHDF image of the velocity.

mod format_1;
mod run;

use std::path::Path;

use bytemuck::{cast_slice, cast_vec};
use hpc_collectives::Collectives;
use hpc_comm::{BoxError, Comm};
use hpc_rma_aggr::Block;
use hpc_rma_aggr::hdf5::{Reader, Snapshot};
use hpc_strided::ndarray::{Axis, Zip};

use self::run::{Run, Stored};
use crate::lattice::{Field, Lattice};
use crate::options::Options;
use crate::output::{block_of, config};
use crate::tracers::{self, Tracers};

pub const FILE: &str = "checkpoint.vtkhdf";
const FORMAT: u64 = 2;
const GROUP: &str = "checkpoint";
const LATTICE: &str = "checkpoint/lattice";
const TRACERS: &str = "checkpoint/tracers";

pub fn save(
    comm: &Comm,
    folder: &Path,
    lattice: &Lattice,
    tracers: Tracers,
    velocity: &Field,
) -> Result<(), BoxError> {
    let (size, tracers) = (lattice.size, tracers.sorted_by_id(comm)?);
    // ParaView takes three components for a vector.
    let vectors = Zip::from(velocity.local().lanes(Axis(2))).map_collect(|uv| [uv[0], uv[1], 0.0]);
    let cell = 1.0 / size as f64;
    Snapshot::new(comm, &config()?)
        .vtk_image([size; 2], [cell / 2.0; 2], [cell; 2])
        .array(
            "VTKHDF/PointData/velocity",
            &Block::new(&[size; 2], &velocity.block()[..2]),
            &vectors,
        )
        .attribute(GROUP, "format", FORMAT)
        .attribute(GROUP, "size", size)
        .attribute(GROUP, "reynolds", lattice.reynolds)
        .attribute(GROUP, "step", lattice.step)
        .array(LATTICE, &block_of(&lattice.populations), lattice.populations.local())
        .rows(TRACERS, cast_slice::<_, [f64; 3]>(&tracers))
        .create(folder.join(FILE))?;
    if comm.rank() == 0 {
        format_1::remove(folder);
    }
    Ok(())
}

/// `from` is the folder of a checkpoint of either format, or the file itself.
pub fn restore(
    comm: &Comm,
    from: &Path,
    options: &Options,
) -> Result<(Lattice, Tracers), BoxError> {
    // Rank 0 decides, so that all ranks take the same way. `None` stands for format 1.
    let name = (comm.rank() == 0).then(|| {
        // This makes an NFS client check the names that it has cached.
        _ = std::fs::read_dir(from);
        let is_old = !from.join(FILE).exists() && from.join(format_1::MANIFEST).exists();
        (!is_old).then(|| {
            if from.is_file() { from.to_owned() } else { from.join(FILE) }.into_os_string()
        })
    });
    let (mut lattice, populations, tracers) = match comm.broadcast_value(name, 0)? {
        Some(name) => read(comm, name.as_ref(), options)?,
        None => format_1::read(comm, from, options)?,
    };
    lattice.populations.local_mut().iter_mut().zip(populations).for_each(|(to, f)| *to = f);
    lattice.fill_ghosts()?;
    let tracers = Tracers::new(comm, cast_vec(tracers), &lattice)?;
    Ok((lattice, tracers))
}

fn read(comm: &Comm, path: &Path, options: &Options) -> Result<Stored, BoxError> {
    let refuse = |cause: Option<String>| {
        comm.agree(
            cause.map_or(Ok(()), |cause| Err(format!("cannot restart from {path:?}: {cause}"))),
        )
    };
    let mut file = Reader::open(comm, &config()?, path)?;
    let format: u64 = file.attribute(GROUP, "format")?;
    refuse(
        (format != FORMAT)
            .then(|| format!("it has format {format}, and this program knows {FORMAT}")),
    )?;
    let run = Run {
        size: file.attribute(GROUP, "size")?,
        reynolds: file.attribute(GROUP, "reynolds")?,
        step: file.attribute(GROUP, "step")?,
    };
    refuse(run.mismatch(options))?;
    let lattice = run.lattice(comm)?;
    let populations = file.array(LATTICE, &block_of(&lattice.populations))?;
    let ids = Block::new(&[tracers::COUNT], &[tracers::share_of_ids(comm)?]);
    Ok((lattice, populations, file.array(TRACERS, &ids)?))
}
