//! Checkpoints on file systems that lack calls, and under a limit on the size of files.

use std::fs;

use test_launch::{Check, Launcher, checks};

use crate::quirks::with_quirks;
use crate::{assert_same_arrays, cavity};

pub fn checks() -> Vec<Check> {
    let checks =
        checks![only_a_fault_of_the_storage_fails_a_checkpoint, a_size_limit_keeps_the_old_files];
    checks.into_iter().map(|check| check.only_if(|at| at.mpi.is_none())).collect()
}

const RUN: &str = "--size 8 --re 5 --steps 10 --out";

fn only_a_fault_of_the_storage_fails_a_checkpoint(launcher: &Launcher) {
    let folder = tempfile::tempdir().unwrap();
    let job = |out| cavity(launcher, 2, folder.path(), &format!("{RUN} {out}"));
    job("plain").run().expect_success();
    for quirks in ["sync_folder=22", "sync_folder=95 fchmod=1 lock=37 INODES=1", "INTERRUPTS=1"] {
        with_quirks(job("disk"), quirks).run().expect_success();
        assert_same_arrays(&folder.path().join("plain"), &folder.path().join("disk"));
    }
    with_quirks(job("disk"), "sync_folder=5").run().expect_failure(&["Input/output error"]);
}

fn a_size_limit_keeps_the_old_files(launcher: &Launcher) {
    let folder = tempfile::tempdir().unwrap();
    let job = cavity(launcher, 2, folder.path(), &format!("{RUN} ."));
    job.run().expect_success();
    // The limits count blocks of 512 bytes.
    for (blocks, name) in [(20, "tracers.npy"), (100, "flow.png")] {
        let old = fs::read(folder.path().join(name)).unwrap();
        let limited = job.clone().on_each_rank(&format!("ulimit -f {blocks}"));
        limited.run().expect_failure(&[name, "ulimit -f"]);
        assert!(fs::read(folder.path().join(name)).unwrap() == old, "{name}");
    }
}
