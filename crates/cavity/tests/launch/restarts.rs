//! Going on from a checkpoint.

use std::fs;

use test_launch::Launcher;

use crate::{CHECKPOINT, assert_same_arrays, cavity, load, load_dataset, stored};

pub fn a_restart_on_other_ranks_changes_nothing(launcher: &Launcher) {
    let folder = tempfile::tempdir().unwrap();
    let run = |launcher, ranks, options| {
        cavity(launcher, ranks, folder.path(), options).run().expect_success()
    };
    run(&Launcher::THREADS, 1, "--size 23 --re 33.3333333333333339 --steps 606 --out whole");
    run(launcher, 3, "--size 23 --re 33.3333333333333339 --steps 303 --out halves");
    let summary = run(launcher, 2, "--steps 606 --restart halves --out halves");
    assert!(summary.contains("303 to 606"), "{summary}");
    assert_same_arrays(&folder.path().join("whole"), &folder.path().join("halves"));
    assert_eq!(fs::read_dir(folder.path().join("halves")).unwrap().count(), 3);
}

pub fn each_format_restarts_to_the_same_flow(launcher: &Launcher) {
    let (old, new) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    for entry in fs::read_dir(stored(1)).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), old.path().join(entry.file_name())).unwrap();
    }
    cavity(launcher, 2, old.path(), "--steps 100 --restart . --out .").run().expect_success();
    for (name, shape) in [("lattice", &[9, 8, 8][..]), ("tracers", &[2048, 3])] {
        let before = load(&stored(1).join(name).with_extension("npy"), shape);
        assert_eq!(load_dataset(old.path(), name, shape), before);
    }
    assert_same_arrays(&stored(2), old.path());
    assert_eq!(fs::read_dir(&old).unwrap().count(), 3, "the old checkpoint is replaced");

    let job = cavity(launcher, 3, new.path(), "--steps 100 --out . --restart");
    job.args([stored(2).join(CHECKPOINT)]).run().expect_success();
    assert_same_arrays(&stored(2), new.path());
}
