//! Compiles each C program once, and makes its jobs.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use test_launch::{Armci, Installation, Job, Launcher};

const TIME_LIMIT: Option<Duration> = Some(Duration::from_secs(90));

pub fn in_crate(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn in_target(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("armci-{name}"))
}

pub fn mpi(launcher: &Launcher) -> &Installation {
    launcher.mpi.as_ref().expect("these checks need an MPI")
}

pub fn has_debian_library(launcher: &Launcher, name: &str) -> bool {
    launcher.mpi.as_ref().is_some_and(|mpi| mpi.debian_library(name).is_ok())
}

/// A job of one of the scenarios in `calls/main.c`.
pub fn calls(launcher: &Launcher, ranks: usize, scenario: &str) -> Job {
    static PROGRAM: OnceLock<PathBuf> = OnceLock::new();
    let program = PROGRAM.get_or_init(|| {
        let (mut compiler, program) = (mpi(launcher).compiler(), in_target("calls"));
        let files = std::fs::read_dir(in_crate("tests/launch/calls")).unwrap();
        let files = files.map(|entry| entry.unwrap().path());
        compiler.args(files.filter(|file| file.extension().is_some_and(|ending| ending == "c")));
        compiler.arg("-I").arg(in_crate("include"));
        Armci::Shared.link(mpi(launcher), &mut compiler, &program).unwrap();
        program
    });
    launcher.job(ranks, program).args([scenario]).time_limit(TIME_LIMIT)
}

pub fn global_arrays(launcher: &Launcher, ranks: usize) -> Job {
    static PROGRAM: OnceLock<PathBuf> = OnceLock::new();
    let program = PROGRAM.get_or_init(|| {
        let (source, program) = (in_crate("tests/launch/global_arrays.c"), in_target("ga"));
        Armci::Static.link_global_arrays(mpi(launcher), &source, &program).unwrap();
        program
    });
    launcher.job(ranks, program).time_limit(TIME_LIMIT)
}
