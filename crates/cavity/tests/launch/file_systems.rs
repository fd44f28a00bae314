//! Checkpoints on file systems that lack calls, and under a limit on the size of files.

use std::fs;

use test_launch::{Check, Launcher, checks};

use crate::quirks::with_quirks;
use crate::{CHECKPOINT, assert_same_arrays, cavity, stored};

pub fn checks() -> Vec<Check> {
    let checks =
        checks![only_a_fault_of_the_storage_fails_a_checkpoint, a_size_limit_keeps_the_old_files];
    checks.into_iter().map(|check| check.only_if(|at| at.mpi.is_none())).collect()
}

/// As for the stored checkpoint.
const RUN: &str = "--size 8 --re 5 --steps 100 --out";

fn only_a_fault_of_the_storage_fails_a_checkpoint(launcher: &Launcher) {
    let folder = tempfile::tempdir().unwrap();
    let job = |out| cavity(launcher, 2, folder.path(), &format!("{RUN} {out}"));
    for quirks in ["INTERRUPTS=1", "sync_folder=22 fchmod=1 lock=37 INODES=1"] {
        with_quirks(job("disk"), quirks).run().expect_success();
        assert_same_arrays(&stored(2), &folder.path().join("disk"));
    }
    with_quirks(job("disk"), "sync_folder=5").run().expect_failure(&["Input/output error"]);
}

fn a_size_limit_keeps_the_old_files(launcher: &Launcher) {
    let folder = tempfile::tempdir().unwrap();
    let job = cavity(launcher, 2, folder.path(), &format!("{RUN} ."));
    // The limits count blocks of 512 bytes.
    for (blocks, name) in [(20, CHECKPOINT), (130, "flow.png")] {
        fs::write(folder.path().join(name), "old").unwrap();
        let limited = job.clone().on_each_rank(&format!("ulimit -f {blocks}"));
        limited.run().expect_failure(&[name, "ulimit -f"]);
        assert!(fs::read(folder.path().join(name)).unwrap() == b"old", "{name}");
    }
}
