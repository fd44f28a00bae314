//! Runs the demo as a user would, and reads its files with independent readers.

#[cfg(target_os = "linux")]
mod file_systems;
mod flow;
#[cfg(target_os = "linux")]
#[path = "../../../hpc-rma-aggr/tests/launch/quirks.rs"]
mod quirks;
mod refusals;
mod restarts;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use test_launch::{Job, Launcher, checks};

const CHECKPOINT: &str = "checkpoint.vtkhdf";

fn main() -> ExitCode {
    let on_one_node = checks![
        flow::centre_lines_match_ghia,
        refusals::bad_options_are_named,
        flow::vtk_opens_the_checkpoint,
        refusals::bad_checkpoints_are_named,
        refusals::an_unstable_flow_is_an_error,
    ];
    let on_any = checks![
        flow::files_do_not_depend_on_the_ranks,
        flow::ranks_may_own_no_cells,
        restarts::a_restart_on_other_ranks_changes_nothing,
        restarts::each_format_restarts_to_the_same_flow,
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

fn load_dataset(folder: &Path, name: &str, shape: &[u64]) -> Vec<f64> {
    let file = hdf5_pure::File::open(folder.join(CHECKPOINT)).unwrap();
    let dataset = file.dataset(&format!("checkpoint/{name}")).unwrap();
    assert_eq!(dataset.shape().unwrap(), shape);
    dataset.read_f64().unwrap()
}

/// A checkpoint that a release made with `--size 8 --re 5 --steps 100`.
fn stored(format: u8) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/format-{format}"))
}

#[track_caller]
fn assert_same_arrays(one: &Path, other: &Path) {
    for name in [CHECKPOINT, "velocity.npy"] {
        let [one, other] = [one, other].map(|folder| folder.join(name));
        assert!(
            std::fs::read(&one).unwrap() == std::fs::read(&other).unwrap(),
            "{other:?} differs"
        );
    }
}
