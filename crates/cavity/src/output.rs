//! The folder for the results, and the files in it that are no checkpoint.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use hpc_comm::{BoxError, Comm};
use hpc_rma_aggr::npy::ArrayPlan;
use hpc_rma_aggr::{Block, Config, Extent, Plan};

use crate::lattice::Field;

/// A file that was discarded could not be put in place.
pub fn config() -> Result<Config, BoxError> {
    Ok(Config::from_env()?.dev_null(false))
}

pub fn block_of(field: &Field) -> Block {
    Block::new(field.distribution().shape(), field.block())
}

/// Finds out before the run whether its results can be kept.
pub fn prepare(comm: &Comm, folder: &Path) -> Result<(), BoxError> {
    Plan::new(comm, &config()?, &[])?;
    let try_to_write = || {
        let probe = folder.join(".probe");
        retry(|| fs::create_dir_all(folder))?;
        File::create(&probe)?;
        retry(|| fs::remove_file(&probe))
    };
    let outcome = if comm.rank() == 0 { try_to_write() } else { Ok(()) };
    Ok(comm.agree(outcome.map_err(|cause| format!("cannot write to {folder:?}: {cause}")))?)
}

pub fn retry(call: impl Fn() -> io::Result<()>) -> io::Result<()> {
    loop {
        match call() {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            outcome => return outcome,
        }
    }
}

/// Writes a file that holds rank 0's `bytes`. Collective.
pub fn write_file(comm: &Comm, path: &Path, bytes: &[u8]) -> Result<(), BoxError> {
    let bytes = if comm.rank() == 0 { bytes } else { &[] };
    Plan::new(comm, &config()?, &[Extent::new(0, bytes.len() as u64)])?.create(path, &[bytes])?;
    Ok(())
}

/// Writes a field without ghosts as a `.npy` file. Collective.
pub fn write_array(path: &Path, field: &Field) -> Result<(), BoxError> {
    let mut plan = ArrayPlan::new(field.comm(), &config()?, &block_of(field))?;
    plan.create(path, field.local().as_slice().expect("it has no ghosts"))?;
    Ok(())
}
