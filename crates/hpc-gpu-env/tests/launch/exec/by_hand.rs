//! Starts the wrapper's ranks with no launcher, so that a test decides who comes, and when.

use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::doubles;

pub const WRAPPER: &str = env!("CARGO_BIN_EXE_hpc-gpu-env");
/// Options and a program that prints its GPUs.
pub const SHOW: [&str; 3] = ["--", "printenv", "CUDA_VISIBLE_DEVICES"];

/// A name that no other job on this host has.
pub fn new_job() -> String {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    format!("{}.{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed))
}

pub fn place(job: &str, rank: usize, size: usize) -> String {
    format!("HPC_GPU_JOB={job} HPC_GPU_LOCAL_RANK={rank} HPC_GPU_LOCAL_SIZE={size}")
}

pub fn wrapper(settings: &str, words: &[&str]) -> Command {
    let mut command = doubles::command(WRAPPER, settings);
    command.arg("exec").args(words);
    command
}

pub fn spawn(command: &mut Command) -> Child {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

#[derive(Debug)]
pub struct End {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn end(rank: Child) -> End {
    let output = rank.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).trim_end().to_owned();
    End { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

/// Runs a job with one rank for each pair of settings and words.
pub fn run(ranks: &[(&str, &[&str])]) -> Vec<End> {
    let job = new_job();
    let start = |(rank, (settings, words)): (_, &(&str, &[&str]))| {
        spawn(&mut wrapper(&format!("{} {settings}", place(&job, rank, ranks.len())), words))
    };
    Vec::from_iter(ranks.iter().enumerate().map(start)).into_iter().map(end).collect()
}

/// What each rank has printed. All must have succeeded.
#[track_caller]
pub fn outputs(ends: &[End]) -> Vec<&str> {
    assert!(ends.iter().all(|end| end.status == Some(0)), "{ends:#?}");
    ends.iter().map(|end| &end.stdout[..]).collect()
}

/// Every rank must have failed before its program started, and one must have named this cause.
#[track_caller]
pub fn expect_failure(ends: &[End], status: i32, cause: &str) {
    assert!(
        ends.iter().all(|end| end.status == Some(status) && end.stdout.is_empty()),
        "{ends:#?}"
    );
    let reports = ends.iter().filter(|end| end.stderr.contains(cause)).count();
    assert_eq!(reports, 1, "{cause:?}: {ends:#?}");
}
