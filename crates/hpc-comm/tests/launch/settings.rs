//! The `HPC_*` variables as people type them, and launchers that do not fit the build.

use std::process::ExitCode;

use hpc_comm::testing::{self, RankTest};
use hpc_comm::{internal, run};
use test_launch::{Check, Installation, Launcher, Scenario, checks};

pub const SCENARIOS: &[Scenario] = &[("layout", layout), ("harness", harness)];

pub fn checks() -> Vec<Check> {
    let any = checks![case_and_spaces_do_not_matter, a_bad_value_names_its_variable];
    let on_mpi = checks![nodes_follow_the_hosts, a_setting_of_one_rank_reaches_all];
    let on_threads = checks![
        a_launcher_needs_the_mpi_feature,
        the_thread_count_is_checked,
        a_batch_job_of_one_task_tests_all_layouts
    ];
    let on_debian = checks![the_other_launcher_is_refused];
    any.into_iter()
        .chain(on_mpi.into_iter().map(Check::needing_mpi))
        .chain(on_threads.into_iter().map(|check| check.only_if(|_| !cfg!(feature = "mpi"))))
        .chain(on_debian.into_iter().map(|check| check.only_if(|l| other_mpi(l).is_some())))
        .collect()
}

fn layout() -> ExitCode {
    run(|comm| {
        let mut window = crate::window(comm, 1)?;
        window.epoch(|epoch| Ok(epoch.put((comm.rank() + 1) % comm.size(), 0, &[7])?))?;
        assert_eq!(window.local(), [7]);
        if comm.rank() == 0 {
            let (cells, limit) = (internal::cells(comm).count(), internal::message_limit(comm));
            println!("{} nodes, {cells} cells, limit {limit}", comm.node_count());
        }
        crate::sign_off(comm)
    })
}

fn case_and_spaces_do_not_matter(launcher: &Launcher) {
    let job = launcher.scenario(3, "layout").env("HPC_SHM", " Off\t").env("HPC_RMA", "MESSAGES ");
    let stdout =
        job.env("HPC_MESSAGE_LIMIT", "1 kib").env("HPC_TIMEOUT", "").expect_sign_off().stdout;
    assert!(stdout.contains("3 cells, limit 1024"), "{stdout}");
}

fn a_bad_value_names_its_variable(launcher: &Launcher) {
    let bad = [("HPC_SHM", "maybe"), ("HPC_TIMEOUT", "-3"), ("HPC_MESSAGE_LIMIT", "2GiB")];
    for (name, value) in bad {
        let message = format!("{name} is {value:?}, but must be");
        launcher.scenario(2, "layout").env(name, value).run().expect_failure(&[&message]);
    }
}

fn nodes_follow_the_hosts(launcher: &Launcher) {
    let stdout = launcher.scenario(4, "layout").expect_sign_off().stdout;
    assert!(stdout.contains(&format!("{0} nodes, {0} cells", launcher.nodes)), "{stdout}");
}

fn a_setting_of_one_rank_reaches_all(launcher: &Launcher) {
    let on_rank_1 = |setting: &str| {
        let script = format!("if [ $RANK = 1 ]; then export {setting}; fi");
        launcher.scenario(3 * launcher.nodes, "layout").on_each_rank(&script)
    };
    let stdout = on_rank_1("HPC_SHM=off").expect_sign_off().stdout;
    assert!(stdout.contains(&format!("{} cells", launcher.nodes + 1)), "{stdout}");
    on_rank_1("HPC_RMA=fast").run().expect_failure(&["rank 1 failed: HPC_RMA is \"fast\""]);
    let message = "HPC_MESSAGE_LIMIT: rank 0 has 1073741824 but rank 1 has 64";
    on_rank_1("HPC_MESSAGE_LIMIT=64").run().expect_failure(&[message]);
}

fn a_launcher_needs_the_mpi_feature(launcher: &Launcher) {
    for variable in ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"] {
        let phrases = [variable, "built without the `mpi` feature"];
        launcher.scenario(1, "layout").env(variable, "4").run().expect_failure(&phrases);
    }
}

fn the_thread_count_is_checked(launcher: &Launcher) {
    for count in ["0", "four", "4097"] {
        let job = launcher.scenario(1, "layout").env("HPC_RANKS", count);
        job.run().expect_failure(&["HPC_RANKS", "from 1 to 4096"]);
    }
    launcher.scenario(1, "layout").env("HPC_RANKS", " 2\r").expect_sign_off();
}

/// Debian's other MPI, if this is one of Debian's on one node.
fn other_mpi(launcher: &Launcher) -> Option<Installation> {
    let mpi = launcher.mpi.as_ref().filter(|mpi| mpi.libraries.is_none() && launcher.nodes == 1)?;
    Installation::find(if mpi.is_mpich() { "openmpi" } else { "mpich" }).ok()
}

fn the_other_launcher_is_refused(launcher: &Launcher) {
    let other = Launcher { mpi: other_mpi(launcher), nodes: 1 };
    let phrases = ["the launcher started 2 ranks", "needs the launcher of that MPI"];
    other.scenario(2, "layout").run().expect_failure(&phrases);
}

fn harness() -> ExitCode {
    testing::main([RankTest::new("pairs", |comm| Ok(comm.barrier()?)).at_least_ranks(2)])
}

fn a_batch_job_of_one_task_tests_all_layouts(launcher: &Launcher) {
    let job = launcher.scenario(1, "harness").env("SLURM_STEP_NUM_TASKS", "1");
    let stdout = job.run().expect_success();
    assert!(stdout.contains("2 passed"), "{stdout}");
}
