//! HDF5 files, written and read without the C library.
//!
//! A [`Snapshot`] puts named arrays and attributes into one file, which appears whole or not at
//! all. A [`Reader`] takes them out again on any number of ranks, and also reads the files of other
//! programs.
//!
//! ```
//! use hpc_rma_aggr::hdf5::{Reader, Snapshot};
//! use hpc_rma_aggr::hpc_comm::{BoxError, Comm};
//! use hpc_rma_aggr::{Block, Config};
//!
//! fn snapshot(
//!     comm: &Comm,
//!     block: &Block,
//!     density: &[f32],
//!     positions: &[[f64; 3]],
//!     ids: &[u64],
//! ) -> Result<(), BoxError> {
//!     let config = Config::new();
//!     Snapshot::new(comm, &config)
//!         .attribute("Header", "Time", 0.25)
//!         .array("fields/density", block, density) // this rank's block of a global array
//!         .rows("PartType1/Coordinates", positions) // the ranks' rows, end to end
//!         .rows("PartType1/ParticleIDs", ids)
//!         .create("snap.hdf5")?;
//!
//!     let mut file = Reader::open(comm, &config, "snap.hdf5")?;
//!     let time: f64 = file.attribute("Header", "Time")?;
//!     let share: Vec<[f64; 3]> = file.rows("PartType1/Coordinates")?; // an even share
//!     let wider: Vec<f64> = file.array("fields/density", block)?; // f32 widens
//!     Ok(())
//! }
//! ```
//!
//! A name is a path from the file's root group, with `/` between its parts. `""` and `"/"` name the
//! root group itself.

mod attribute;
mod checksum;
mod element;
mod lookup3;
mod name;
mod read;
mod write;

pub use self::attribute::{FromAttribute, IntoAttribute};
pub use self::element::{Element, Elements};
pub use self::read::{Dtype, Reader};
pub use self::write::{Series, Snapshot};
