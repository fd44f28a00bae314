//! Runs the demo as a user would, and reads its files with an independent `.npy` reader.

#[cfg(target_os = "linux")]
mod file_systems;
mod flow;
#[cfg(target_os = "linux")]
#[path = "../../../hpc-rma-aggr/tests/launch/quirks.rs"]
mod quirks;
mod refusals;
mod restarts;

use std::path::Path;
use std::process::ExitCode;

use test_launch::{Job, Launcher, checks};

const ARRAYS: [&str; 3] = ["lattice.npy", "tracers.npy", "velocity.npy"];

fn main() -> ExitCode {
    let on_one_node = checks![
        flow::centre_lines_match_ghia,
        refusals::bad_options_are_named,
        refusals::bad_checkpoints_are_named,
        refusals::an_unstable_flow_is_an_error,
    ];
    let on_any = checks![
        flow::files_do_not_depend_on_the_ranks,
        flow::ranks_may_own_no_cells,
        restarts::a_restart_on_other_ranks_changes_nothing,
        restarts::format_1_opens,
    ];
    let on_one_node = on_one_node.into_iter().map(|check| check.only_if(|at| at.nodes == 1));
    let checks = on_one_node.chain(on_any);
    #[cfg(target_os = "linux")]
    let checks = checks.chain(file_systems::checks());
    test_launch::main(&[], checks)
}

/// `options` are split at spaces, and paths in them are relative to `folder`.
fn cavity(launcher: &Launcher, ranks: usize, folder: &Path, options: &str) -> Job {
    launcher.job(ranks, env!("CARGO_BIN_EXE_cavity")).args(options.split(' ')).in_folder(folder)
}

fn load(path: &Path, shape: &[u64]) -> Vec<f64> {
    let file = npyz::NpyFile::new(std::fs::File::open(path).unwrap()).unwrap();
    assert_eq!((file.shape(), file.order()), (shape, npyz::Order::C));
    file.into_vec().unwrap()
}

#[track_caller]
fn assert_same_arrays(one: &Path, other: &Path) {
    for name in ARRAYS {
        let [one, other] = [one, other].map(|folder| folder.join(name));
        assert!(
            std::fs::read(&one).unwrap() == std::fs::read(&other).unwrap(),
            "{other:?} differs"
        );
    }
}
