//! The `HPC_*` variables as people type them, and launchers that do not fit the build.

use std::process::{Command, ExitCode};

use hpc_comm::internal::channel::message_limit;
use hpc_comm::internal::ranks::shm_groups;
use hpc_comm::run;
use hpc_comm::testing::{self, RankTest};
use test_launch::{Check, Installation, Job, Launcher, SCENARIO, Scenario, checks};

pub const SCENARIOS: &[Scenario] =
    &[("layout", layout), ("harness", harness), ("size", size), ("parent", parent), ("wait", wait)];

pub fn checks() -> Vec<Check> {
    let any = checks![
        case_and_spaces_do_not_matter,
        a_job_script_s_spellings_are_understood,
        a_bad_value_names_its_variable,
        a_waiting_rank_uses_its_core_as_hpc_wait_says
    ];
    let on_mpi = checks![
        nodes_follow_the_hosts,
        a_setting_of_one_rank_reaches_all,
        a_rank_s_child_is_no_rank,
        a_wrapper_s_child_is_a_rank
    ];
    let on_one_node = checks![a_command_in_slurm_s_shell_is_no_rank];
    let on_threads = checks![
        a_launcher_needs_the_mpi_feature,
        slurm_s_tasks_need_the_mpi_feature_whatever_hpc_ranks_says,
        the_thread_count_is_checked,
        a_batch_job_of_one_task_tests_all_layouts
    ];
    let on_debian = checks![the_other_launcher_is_refused];
    any.into_iter()
        .chain(on_mpi.into_iter().map(Check::needing_mpi))
        .chain(on_one_node.into_iter().map(|check| check.only_if(|l| l.nodes == 1)))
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
            let (shm_groups, limit) = (shm_groups(comm).count(), message_limit(comm));
            println!("{} nodes, {shm_groups} shm groups, limit {limit}", comm.node_count());
        }
        crate::sign_off(comm)
    })
}

fn case_and_spaces_do_not_matter(launcher: &Launcher) {
    let job = launcher.scenario(3, "layout").env("HPC_SHM", " Off\t").env("HPC_RMA", "MESSAGES ");
    let stdout =
        job.env("HPC_MESSAGE_LIMIT", "1 kib").env("HPC_TIMEOUT", "").expect_sign_off().stdout;
    assert!(stdout.contains("3 shm groups, limit 1024"), "{stdout}");
}

fn a_job_script_s_spellings_are_understood(launcher: &Launcher) {
    let job = launcher.scenario(2 * launcher.nodes, "layout").env("HPC_TIMEOUT", "1-12:00:00");
    let job = job.env("HPC_RMA", "Auto").env("HPC_SHM", "default");
    let stdout = job.env("HPC_MESSAGE_LIMIT", "UNLIMITED").expect_sign_off().stdout;
    assert!(
        stdout.contains(&format!("{} shm groups, limit 1073741824", launcher.nodes)),
        "{stdout}"
    );
}

fn a_bad_value_names_its_variable(launcher: &Launcher) {
    let bad = [
        ("HPC_SHM", "maybe"),
        ("HPC_TIMEOUT", "-3"),
        ("HPC_WAIT", "idle"),
        ("HPC_MESSAGE_LIMIT", "2GiB"),
    ];
    for (name, value) in bad {
        let message = format!("{name} is {value:?}, but must be");
        launcher.scenario(2, "layout").env(name, value).run().expect_failure(&[&message]);
    }
}

/// Rank 0 waits for rank 1, and says whether it has slept meanwhile.
fn wait() -> ExitCode {
    run(|comm| {
        let sleeps = || {
            let status = std::fs::read_to_string("/proc/thread-self/status")?;
            let count =
                status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
            Ok::<u64, hpc_comm::BoxError>(count.ok_or("no count")?.trim().parse()?)
        };
        comm.barrier()?;
        let before = sleeps()?;
        std::thread::sleep(std::time::Duration::from_millis(200 * comm.rank() as u64));
        comm.barrier()?;
        if comm.rank() == 0 {
            println!("slept: {}", sleeps()? - before > 20);
        }
        crate::sign_off(comm)
    })
}

fn a_waiting_rank_uses_its_core_as_hpc_wait_says(launcher: &Launcher) {
    for (value, sleeps) in [(" Spin", false), ("YIELD", false), ("sleep", true), ("auto", true)] {
        let stdout = launcher.scenario(2, "wait").env("HPC_WAIT", value).expect_sign_off().stdout;
        assert!(stdout.contains(&format!("slept: {sleeps}")), "{value}: {stdout}");
    }
}

fn nodes_follow_the_hosts(launcher: &Launcher) {
    for ranks in [launcher.nodes, 4] {
        let stdout = launcher.scenario(ranks, "layout").expect_sign_off().stdout;
        assert!(stdout.contains(&format!("{0} nodes, {0} shm groups", launcher.nodes)), "{stdout}");
    }
}

fn a_setting_of_one_rank_reaches_all(launcher: &Launcher) {
    let on_rank_1 = |setting: &str| {
        let script = format!("if [ $RANK = 1 ]; then export {setting}; fi");
        launcher.scenario(3 * launcher.nodes, "layout").on_each_rank(&script)
    };
    let stdout = on_rank_1("HPC_SHM=off").expect_sign_off().stdout;
    assert!(stdout.contains(&format!("{} shm groups", launcher.nodes + 1)), "{stdout}");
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
    let cpus = std::thread::available_parallelism().unwrap().get();
    expect_size(&launcher.scenario(1, "size").env("HPC_RANKS", "auto"), cpus);
}

/// Debian's other MPI, if this is one of Debian's on one node.
fn other_mpi(launcher: &Launcher) -> Option<Installation> {
    let mpi = launcher.mpi.as_ref().filter(|mpi| mpi.libraries.is_none() && launcher.nodes == 1)?;
    Installation::find(if mpi.uses_hydra() { "openmpi" } else { "mpich" }).ok()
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

fn size() -> ExitCode {
    run(|comm| {
        if comm.rank() == 0 {
            println!("a job of {}.", comm.size());
        }
        crate::sign_off(comm)
    })
}

#[track_caller]
fn expect_size(job: &Job, ranks: usize) {
    let stdout = job.expect_sign_off().stdout;
    assert!(stdout.contains(&format!("a job of {ranks}.")), "{stdout}");
}

/// One process with `HPC_RANKS=4`, and the variables of the first of Slurm's `tasks`.
fn under_slurm(launcher: &Launcher, scenario: &str, tasks: &str) -> Job {
    let job = Launcher::THREADS.scenario(4, scenario).env("SLURM_STEP_NUM_TASKS", tasks);
    let libraries = launcher.mpi.iter().flat_map(Installation::variables);
    libraries.fold(job, |job, (name, value)| job.env(name, value)).env("SLURM_PROCID", "0")
}

/// Gives `job` a terminal, as `srun --pty` does. `command` runs it as `$PROGRAM`.
fn in_terminal(job: Job, command: &str) -> Job {
    let command = format!("export SLURM_TASK_PID=$$; {command}");
    let script = format!("PROGRAM=$1 SHELL=/bin/sh exec script -qec '{command}' /dev/null");
    job.env("SLURM_PTY_PORT", "40405").on_each_rank(&script)
}

const AS_A_COMMAND: &str = r#""$PROGRAM" && true"#;

fn a_command_in_slurm_s_shell_is_no_rank(launcher: &Launcher) {
    for tasks in ["1", "3"] {
        let job = in_terminal(under_slurm(launcher, "size", tasks), AS_A_COMMAND);
        expect_size(&job, 4);
        // With `MpiDefault=pmi2`, the shell has these too.
        expect_size(&job.env("PMI_SIZE", tasks).env("PMI_RANK", "0"), 4);
        let tests = in_terminal(under_slurm(launcher, "harness", tasks), AS_A_COMMAND);
        let stdout = tests.run().expect_success();
        assert!(stdout.contains("2 passed"), "{stdout}");
    }
    expect_size(&under_slurm(launcher, "size", "1"), 4);
    expect_size(&under_slurm(launcher, "size", "3").on_each_rank("unset SLURM_PROCID"), 4);
}

fn slurm_s_tasks_need_the_mpi_feature_whatever_hpc_ranks_says(launcher: &Launcher) {
    let task = || under_slurm(launcher, "size", "3");
    let wrapped = r#"SLURM_TASK_PID=$$ setsid --wait "$@"; exit"#;
    let from_the_shell = task().env("SLURM_PTY_PORT", "40405").on_each_rank(wrapped);
    for job in [task(), from_the_shell, in_terminal(task(), r#"exec "$PROGRAM""#)] {
        let outcome = job.run();
        // A terminal merges the two streams.
        let output = format!("{}{}", outcome.stdout, outcome.stderr);
        assert!(!outcome.succeeded && output.contains("without the `mpi` feature"), "{outcome}");
    }
}

/// Rank 1 starts the program and the tests with `HPC_RANKS=4`, through a shell.
fn parent() -> ExitCode {
    run(|comm| {
        for scenario in ["size", "harness"].into_iter().filter(|_| comm.rank() == 1) {
            let mut child = Command::new("sh");
            child.args(["-c", r#""$0" && true"#]).arg(std::env::current_exe()?);
            assert!(child.env(SCENARIO, scenario).env("HPC_RANKS", "4").status()?.success());
        }
        crate::sign_off(comm)
    })
}

fn a_rank_s_child_is_no_rank(launcher: &Launcher) {
    let stdout = launcher.scenario(2 * launcher.nodes, "parent").expect_sign_off().stdout;
    assert!(stdout.contains("a job of 4.") && stdout.contains("2 passed"), "{stdout}");
}

fn a_wrapper_s_child_is_a_rank(launcher: &Launcher) {
    let job = |ranks| launcher.scenario(ranks, "size").env("HPC_RANKS", "4");
    expect_size(&job(2).on_each_rank(r#""$@"; exit"#), 2);
    expect_size(&job(1), 1);
}
