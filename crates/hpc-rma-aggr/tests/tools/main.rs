//! Our files in h5py, `h5dump`, VTK and yt, and the files of h5py, netCDF and NumPy in our readers.
// A block of one axis is a list of one range.
#![allow(clippy::single_range_in_vec_init)]

mod foreign;
mod fuzzing;
mod ours;

use std::path::Path;

/// Runs a script of this folder in `folder`. `false` if the tools are not installed.
fn python(script: &str, folder: &Path) -> bool {
    let Some(mut python) = test_launch::python() else { return false };
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/tools").join(script);
    let output = python.arg(&script).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{script:?}: {}", String::from_utf8_lossy(&output.stderr));
    true
}
