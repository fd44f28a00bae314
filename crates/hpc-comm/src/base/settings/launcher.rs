//! Whether this process is one of a launcher's ranks.
//!
//! A launcher's variables do not settle that, since every descendant inherits them. A wrapper
//! script's child is the rank, but a command in an interactive shell is not, nor a rank's child.

use std::{env, fs};

/// The variables through which a launcher tells a process the job's size and its rank.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Signs {
    size: &'static str,
    rank: &'static str,
}

const OPEN_MPI: Signs = Signs { size: "OMPI_COMM_WORLD_SIZE", rank: "OMPI_COMM_WORLD_RANK" };
const PMI: Signs = Signs { size: "PMI_SIZE", rank: "PMI_RANK" };
const SLURM: Signs = Signs { size: "SLURM_STEP_NUM_TASKS", rank: "SLURM_PROCID" };

/// The variable through which this rank's launcher states the job's size, and that size.
///
/// Without MPI, a job of one rank is no launch: `srun cargo test` is like `cargo test`.
pub(crate) fn launcher() -> Option<(&'static str, usize)> {
    let (signs, ranks): (_, usize) = [OPEN_MPI, PMI, SLURM]
        .into_iter()
        .find_map(|signs| Some((signs, env::var(signs.size).ok()?.parse().ok()?)))?;
    let is_by_mpirun = signs == OPEN_MPI || (signs == PMI && is_set("MPI_LOCALNRANKS"));
    // One task is how Slurm runs a program of threads, and every launcher gives its ranks a number.
    let is_doubtful = (ranks == 1 && !is_by_mpirun) || !is_set(signs.rank);
    let wants_threads = matches!(super::thread_ranks(), Ok(Some(2..)));
    let is_no_rank = (ranks == 1 && !cfg!(feature = "mpi"))
        || (is_doubtful && wants_threads)
        || (!is_by_mpirun && is_in_slurm_s_shell())
        || descends_from_a_rank(signs);
    (!is_no_rank).then_some((signs.size, ranks))
}

fn is_set(name: &str) -> bool {
    env::var_os(name).is_some()
}

/// Whether this is a command in the shell of `srun --pty` or `salloc`.
pub fn is_in_slurm_s_shell() -> bool {
    // The tasks of an `srun` in that shell inherit its variables, but not its terminal.
    let is_the_shell =
        |task: String| task != std::process::id().to_string() && fs::File::open("/dev/tty").is_ok();
    is_set("SLURM_PTY_PORT") && env::var("SLURM_TASK_PID").ok().is_none_or(is_the_shell)
}

/// Whether a rank that has started MPI has started this process, under any launcher.
pub fn is_child_of_a_rank() -> bool {
    [OPEN_MPI, PMI, SLURM]
        .into_iter()
        .find(|signs| is_set(signs.size))
        .is_some_and(descends_from_a_rank)
}

/// Whether an ancestor holds the same place in the job, and has taken it. Only Linux tells.
fn descends_from_a_rank(signs: Signs) -> bool {
    let entry = |name| format!("{name}={}", env::var(name).unwrap_or_default());
    let place = [entry(signs.size), entry(signs.rank)];
    let has_our_place = |process: &String| {
        let variables = about(process, "environ");
        place.iter().all(|ours| variables.split('\0').any(|theirs| theirs == ours))
    };
    std::iter::successors(parent("self"), |process| parent(process))
        .take_while(has_our_place)
        .any(|process| has_started_mpi(&process))
}

/// A wrapper may have the library too, through `LD_PRELOAD`. But MPI shares memory once it starts.
fn has_started_mpi(process: &str) -> bool {
    let mappings = about(process, "maps");
    mappings.contains("/libmpi") && mappings.contains(" rw-s ")
}

fn parent(process: &str) -> Option<String> {
    let status = about(process, "status");
    status.lines().find_map(|line| Some(line.strip_prefix("PPid:")?.trim().to_owned()))
}

/// Empty if the process is gone or hidden.
fn about(process: &str, file: &str) -> String {
    let bytes = fs::read(format!("/proc/{process}/{file}")).unwrap_or_default();
    String::from_utf8_lossy(&bytes).into_owned()
}
