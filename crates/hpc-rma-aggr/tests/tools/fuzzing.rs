//! Damaged files give an error or values, and never a panic, a hang or a huge allocation.
//!
//! `HPC_FUZZ_CASES` sets the number of cases for each file.

use std::fmt::Debug;
use std::fs;
use std::path::Path;

use hpc_comm::{Comm, Sim};
use hpc_rma_aggr::hdf5::{FromAttribute, Reader};
use hpc_rma_aggr::num_complex::Complex;
use hpc_rma_aggr::{Config, Error};

/// The 256 MiB that a read may take for unwritten elements, and a little more.
const MOST_BYTES: u64 = 300 << 20;

fn attribute<T: Debug>(file: &mut Reader, group: &str, name: &str) -> Result<String, Error>
where
    Vec<T>: FromAttribute,
{
    Ok(format!("{:?}", file.attribute::<Vec<T>>(group, name)?))
}

/// All that can be read of a group, in words.
fn read_group(file: &mut Reader, group: &str, depth: usize) -> Result<Vec<String>, Error> {
    let member = |name| format!("{group}/{name}");
    let mut found = Vec::new();
    for name in file.attributes(group)? {
        let value = attribute::<String>(file, group, &name);
        let value = value.or_else(|_| attribute::<u64>(file, group, &name));
        found.push(value.or_else(|_| attribute::<f64>(file, group, &name))?);
    }
    let mut last_error = None;
    for name in file.datasets(group)?.into_iter().map(member) {
        let start = |all: Vec<Complex<f64>>| format!("{:?}", &all[..all.len().min(1000)]);
        let text = file.text(&name).map(|all| format!("{:?}", all.first()));
        match text.or_else(|_| file.rows(&name).map(start)) {
            Ok(values) => found.push(values),
            // The reader says this of a panic that it has caught.
            Err(error) if error.to_string().contains("senseless") => panic!("{error}"),
            Err(error) => last_error = Some(error),
        }
    }
    for name in file.groups(group)?.into_iter().map(member).filter(|_| depth > 0) {
        found.extend(read_group(file, &name, depth - 1)?);
    }
    last_error.map_or(Ok(found), Err)
}

fn read_all(path: &Path) -> Result<Vec<String>, Error> {
    let read = |comm: &Comm| read_group(&mut Reader::open(comm, &Config::new(), path)?, "", 2);
    let mut outcome = None;
    let run = || outcome = Sim::new(1).run(|comm| Ok(read(comm))).unwrap().pop();
    let bytes = allocation_counter::measure(run).bytes_max;
    assert!(bytes < MOST_BYTES, "{bytes} bytes for {path:?}");
    outcome.unwrap()
}

fn damage(bytes: &mut Vec<u8>, rng: &mut fastrand::Rng) {
    // Most of a small file is padding.
    let used = Vec::from_iter((0..bytes.len() - 16).filter(|&at| bytes[at] != 0));
    for _ in 0..rng.usize(1..4) {
        let at = used[rng.usize(..used.len())] + rng.usize(..4);
        match rng.u8(..5) {
            0 => bytes[at] ^= 1 << rng.u8(..8),
            1 => bytes[at] = rng.u8(..),
            2 => bytes[at..at + rng.usize(1..=8)].fill([0, 0xff][rng.usize(..2)]),
            3 => bytes[at..at + 4].copy_from_slice(&(rng.u32(..) >> rng.u8(..32)).to_le_bytes()),
            _ => {
                let from = used[rng.usize(..used.len())] / 8 * 8;
                bytes.copy_within(from..from + 8, at / 8 * 8);
            }
        }
    }
    if rng.u8(..20) == 0 {
        bytes.truncate(rng.usize(..bytes.len()));
    }
}

/// Calls `judge` with what is read from each damaged copy. Returns how many were refused.
fn fuzz(original: &Path, judge: impl Fn(&[String], &[String])) -> u64 {
    let (whole, folder) = (fs::read(original).unwrap(), tempfile::tempdir().unwrap());
    let expected = read_all(original).unwrap();
    let cases = std::env::var("HPC_FUZZ_CASES").map_or(400, |cases| cases.parse().unwrap());
    let is_refused = |&seed: &u64| {
        let (mut bytes, path) = (whole.clone(), folder.path().join(format!("seed-{seed}")));
        damage(&mut bytes, &mut fastrand::Rng::with_seed(seed));
        fs::write(&path, bytes).unwrap();
        let outcome = read_all(&path).map(|found| judge(&found, &expected));
        fs::remove_file(path).unwrap();
        outcome.is_err()
    };
    (0..cases).filter(is_refused).count() as u64
}

#[test]
fn a_damaged_snapshot_gives_no_wrong_number() {
    let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/hdf5/sample.h5");
    let judge = |found: &[String], expected: &[String]| {
        // HDF5's heap of texts has no checksum.
        let numbers =
            |all: &[String]| Vec::from_iter(all.iter().filter(|it| !it.contains('"')).cloned());
        assert_eq!(numbers(found), numbers(expected));
    };
    assert!(fuzz(&sample, judge) > 0);
}

#[test]
fn damaged_files_of_h5py_end_well() {
    let folder = tempfile::tempdir().unwrap();
    if crate::python("make_seeds.py", folder.path()) {
        for name in ["earliest.h5", "latest.h5"] {
            assert!(fuzz(&folder.path().join(name), |_, _| {}) > 0);
        }
    }
}

#[test]
fn a_float_of_a_vast_size_is_refused_without_a_panic() {
    let folder = tempfile::tempdir().unwrap();
    if crate::python("make_seeds.py", folder.path()) {
        // The start of the datatype message of `f32`, which ends with its size.
        const F32: [u8; 8] = [0x11, 0x20, 0x1f, 0, 4, 0, 0, 0];
        let path = folder.path().join("earliest.h5");
        let mut bytes = fs::read(&path).unwrap();
        let at = bytes.windows(F32.len()).position(|window| window == F32).unwrap();
        bytes[at + 7] = 0x40;
        fs::write(&path, bytes).unwrap();
        let error = read_all(&path).unwrap_err().to_string();
        assert!(error.contains("floats of an unusual format"), "{error}");
    }
}
