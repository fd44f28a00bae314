//! The wrapper under a real launcher, in front of an MPI program in C.

use std::time::Duration;

use test_launch::{Check, Job, Launcher, checks};

use super::by_hand::WRAPPER;
use crate::conditions::only_if;
use crate::doubles::{job, mpi_program};

pub fn checks() -> Vec<Check> {
    only_if(
        |launcher| launcher.mpi.is_some(),
        checks![
            two_mpi_programs_run_at_once,
            the_child_of_a_rank_is_alone,
            a_failure_on_one_node_ends_the_whole_job
        ],
    )
}

fn wrapped(launcher: &Launcher, settings: [&str; 4]) -> Job {
    let job =
        job(launcher, "program", &settings).args(["exec", "--"]).args([mpi_program(launcher)]);
    job.time_limit(Some(Duration::from_secs(60)))
}

fn two_mpi_programs_run_at_once(launcher: &Launcher) {
    // The last rank of each job comes only once the other job's first is on its way too.
    let folder = tempfile::tempdir().unwrap();
    let run = |own: &str, other: &str, settings| {
        let script = format!(
            r#"touch {own}; if [ "$RANK" = 3 ]; then until [ -e {other} ]; do sleep 0.05; done; sleep 0.2; fi"#
        );
        // Open MPI 4 may fail to make its session folder while another job makes or removes it.
        let session = folder.path().join(format!("{own}.tmp"));
        std::fs::create_dir(&session).unwrap();
        let job = wrapped(launcher, settings).on_each_rank(&script).env("TMPDIR", session);
        job.in_folder(folder.path()).run().expect_success()
    };
    let (first, second) = std::thread::scope(|scope| {
        let first = scope.spawn(|| run("a", "b", ["SEES=0,1,2"; 4]));
        let second = run("b", "a", ["SEES=4,5", "SEES=4", "SEES=6", "SEES=6,7"]);
        (first.join().unwrap(), second)
    });
    let line = |gpu| if gpu == 3 { "0: none".to_owned() } else { format!("1: Double {gpu}") };
    let in_order = [0, 1, 2, 3].map(|rank| rank % 4_usize.div_ceil(launcher.nodes));
    assert_eq!(Vec::from_iter(first.lines()), in_order.map(line));
    assert_eq!(Vec::from_iter(second.lines()), [5, 4, 6, 7].map(line));
}

fn the_child_of_a_rank_is_alone(launcher: &Launcher) {
    let job = wrapped(launcher, ["SEES=0,1,2,3"; 4]).env("WRAPPER", WRAPPER);
    let output =
        job.env("COMMAND", r#""$WRAPPER" exec --timeout 20 echo child"#).run().expect_success();
    assert_eq!(output.matches("child\n").count(), 1, "{output}");
}

fn a_failure_on_one_node_ends_the_whole_job(launcher: &Launcher) {
    let outcome = wrapped(launcher, ["", "", "", "DOUBLE_CUDA_INIT=803"]).run();
    outcome.expect_failure(&["rank 3 failed: it cannot list its GPUs: cuInit failed"]);
}
