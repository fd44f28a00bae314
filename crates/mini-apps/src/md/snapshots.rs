//! The atoms as a GADGET snapshot, from which any number of ranks can go on.

use std::path::Path;

use hpc_comm::{BoxError, Comm};
use hpc_rma_aggr::Config;
use hpc_rma_aggr::hdf5::{Reader, Snapshot};

use super::space::{Atom, CELLS, REACH, Space, Vector};
use super::system::System;
use crate::observer::Observer;

const POSITIONS: &str = "PartType1/Coordinates";
const VELOCITIES: &str = "PartType1/Velocities";
const IDS: &str = "PartType1/ParticleIDs";

/// Writes the system to `path`. Collective.
pub fn save(comm: &Comm, md: &System<'_>, path: &Path) -> Result<(), BoxError> {
    let atoms = ndarray::aview1(&md.atoms);
    Snapshot::new(comm, &Config::from_env()?)
        .gadget_header(md.time(), md.space.edge(), [0.0, 1.0, 0.0, 0.0, 0.0, 0.0])
        .rows(POSITIONS, &atoms.map(|atom| atom.position))
        .rows(VELOCITIES, &atoms.map(|atom| atom.velocity))
        .rows(IDS, &atoms.map(|atom| atom.id))
        .create(path)?;
    Ok(())
}

/// Reads what [`save`] has written. Each rank gets an even share of the atoms. Collective.
pub fn restore<'a>(
    comm: &Comm,
    path: &Path,
    observer: &'a dyn Observer,
) -> Result<System<'a>, BoxError> {
    let mut file = Reader::open(comm, &Config::from_env()?, path)?;
    let (time, edge): (_, f64) =
        (file.attribute("Header", "Time")?, file.attribute("Header", "BoxSize")?);
    let positions: Vec<Vector> = file.rows(POSITIONS)?;
    let (velocities, ids): (Vec<Vector>, Vec<u64>) = (file.rows(VELOCITIES)?, file.rows(IDS)?);
    let cells = CELLS.map(|cells| cells as usize).find(|&cells| cells as f64 * REACH == edge);
    let cells = match cells {
        _ if [velocities.len(), ids.len()] != [positions.len(); 2] => {
            Err("its datasets differ in length".into())
        }
        _ if positions.as_flattened().iter().any(|at| !(0.0..=edge).contains(at)) => {
            Err("an atom is outside its box".into())
        }
        cells => cells.ok_or(format!("its box of {edge} is not {CELLS:?} cells of {REACH}")),
    };
    let space = Space::new(
        comm.agree(cells.map_err(|cause| format!("cannot restart from {path:?}: {cause}")))?,
    );
    let atom =
        |((position, velocity), id)| Atom { position, velocity, id, cell: space.cell_of(position) };
    let atoms = positions.into_iter().zip(velocities).zip(ids).map(atom).collect();
    Ok(System::at(time, space, atoms, observer))
}
