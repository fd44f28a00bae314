//! What goes wrong gets a message that names the cause.

use std::fs;

use test_launch::Launcher;

use crate::{CHECKPOINT, cavity, stored};

pub fn bad_options_are_named(launcher: &Launcher) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("file"), "").unwrap();
    let cases: [(_, &[_]); 5] = [
        ("--size 3", &["--size", "4..=4096"]),
        ("--re nan", &["--re", "a number above 0"]),
        ("--steps -1", &["--steps", "-1"]),
        ("--out file/inside", &["cannot write to \"file/inside\"", "Not a directory"]),
        ("--restart nowhere", &["nowhere/checkpoint.vtkhdf", "No such file"]),
    ];
    for (options, phrases) in cases {
        cavity(launcher, 2, folder.path(), options).run().expect_failure(phrases);
    }
    let endless = cavity(launcher, 2, folder.path(), "--size 8 --re 5 --steps 999999999999");
    endless.env("TAPIOCA_NBAGGR", "0").run().expect_failure(&["TAPIOCA_NBAGGR"]);
}

pub fn an_unstable_flow_is_an_error(launcher: &Launcher) {
    let folder = tempfile::tempdir().unwrap();
    let outcome = cavity(launcher, 2, folder.path(), "--size 16 --re 1e6 --out .").run();
    outcome.expect_failure(&["unstable", "raise --size or lower --re"]);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

pub fn bad_checkpoints_are_named(launcher: &Launcher) {
    type Damage = fn(Vec<u8>) -> Vec<u8>;
    fn replace(bytes: Vec<u8>, from: &str, to: &str) -> Vec<u8> {
        String::from_utf8(bytes).unwrap().replace(from, to).into_bytes()
    }
    let flip: Damage = |mut bytes| {
        bytes[3000] ^= 1;
        bytes
    };
    let (cut, keep): (Damage, Damage) = (|bytes| bytes[..bytes.len() - 9].to_vec(), |bytes| bytes);
    let manifest = "checkpoint.json";
    let cases: [(_, Damage, _, &[_]); 13] = [
        (manifest, keep, "--size 9", &["made with --size 8, not 9"]),
        (manifest, keep, "--re 6", &["made with --re 5, not 6"]),
        (manifest, keep, "--steps 99", &["at step 100, past --steps 99"]),
        (manifest, cut, "--size 8", &[manifest, "damaged"]),
        (
            manifest,
            |json| replace(json, "\"format\": 1", "\"format\": 2"),
            "--size 8",
            &["format 2"],
        ),
        (
            manifest,
            |json| replace(json, "\"step\": 100", "\"step\": 101"),
            "--size 8",
            &["checksum"],
        ),
        (manifest, |json| replace(json, "\"size\": 8", "\"size\": 9"), "--re 5", &["[9, 8, 8]"]),
        ("lattice.npy", flip, "--size 8", &["lattice.npy", "checksum"]),
        ("tracers.npy", flip, "--size 8", &["tracers.npy", "checksum"]),
        ("tracers.npy", cut, "--size 8", &["tracers.npy"]),
        (CHECKPOINT, keep, "--re 6", &[CHECKPOINT, "made with --re 5, not 6"]),
        (CHECKPOINT, cut, "--size 8", &[CHECKPOINT, "truncated"]),
        (CHECKPOINT, flip, "--size 8", &[CHECKPOINT, "checkpoint/lattice", "checksum"]),
    ];
    // Open MPI lingers for seconds after a failure, so it gets a few cases only.
    for (name, damage, options, phrases) in
        cases.into_iter().step_by(if launcher.mpi.is_some() { 12 } else { 1 })
    {
        let folder = tempfile::tempdir().unwrap();
        let stored = stored(if name == CHECKPOINT { 2 } else { 1 });
        for file in fs::read_dir(&stored).unwrap().map(|entry| entry.unwrap().file_name()) {
            let damage = if file == name { damage } else { keep };
            fs::write(folder.path().join(&file), damage(fs::read(stored.join(file)).unwrap()))
                .unwrap();
        }
        let options = format!("--restart . {options}");
        cavity(launcher, 2, folder.path(), &options).run().expect_failure(phrases);
    }
}
