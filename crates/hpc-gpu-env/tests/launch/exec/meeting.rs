//! How ranks find each other, and what happens if they do not.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use hpc_comm::internal::collective::checksum;
use rustix::process::{Pid, Signal, kill_process};
use test_launch::{Check, Launcher, checks};

use super::by_hand::{
    SHOW, WRAPPER, end, expect_failure, new_job, outputs, place, run, spawn, wrapper,
};
use crate::conditions::{on_threads, only_if};
use crate::doubles;

pub fn checks() -> Vec<Check> {
    [
        only_if(
            on_threads,
            checks![
                each_launchers_jobs_keep_apart,
                a_batch_script_is_alone,
                bad_variables_are_named,
                a_rank_that_never_comes_is_named,
                a_killed_job_leaves_nothing_behind,
                a_suspension_does_not_count_as_waiting,
                jobs_of_one_name_are_noticed,
                one_ranks_failure_reaches_all,
                a_job_can_run_the_wrapper_again
            ],
        ),
        only_if(
            |launcher| on_threads(launcher) && rustix::process::geteuid().is_root(),
            checks![users_keep_apart],
        ),
    ]
    .concat()
}

fn socket_name(user: u32, job: &str) -> String {
    let bytes = Vec::from_iter(format!("HPC_GPU_JOB={job}").bytes().map(usize::from));
    format!("hpc-gpu-env/{user}/{:x}", checksum(&bytes))
}

/// Waits until the job's socket is listed so often: once for the host, and once for each guest.
fn wait_for(job: &str, ranks: usize) {
    let (name, start) = (socket_name(rustix::process::geteuid().as_raw(), job), Instant::now());
    let sockets =
        || String::from_utf8_lossy(&std::fs::read("/proc/net/unix").unwrap()).into_owned();
    while sockets().matches(&name).count() < ranks {
        assert!(start.elapsed().as_secs() < 60, "{ranks} ranks did not come to {name}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn each_launchers_jobs_keep_apart(_: &Launcher) {
    let daemon = "SLURM_STEP_ID=0 SLURM_LOCALID=0 SLURM_GTIDS=0";
    for variables in [
        "SLURM_JOB_ID=7 SLURM_STEP_ID=<job> SLURM_LOCALID=<rank> SLURM_GTIDS=1,3 PMI_RANK=3",
        "PALS_APID=<job> PALS_LOCAL_RANKID=<rank> PALS_LOCAL_SIZE=2 PMIX_RANK=3",
        // As `srun` on a Cray sets them.
        "SLURM_STEP_ID=<job> SLURM_LOCALID=<rank> SLURM_GTIDS=1,3 PALS_LOCAL_RANKID=<rank>",
        "PALS_APID=<job> PALS_LOCAL_RANKID=5 PALS_LOCAL_SIZE=8 HPC_GPU_LOCAL_RANK=<rank> HPC_GPU_LOCAL_SIZE=2",
        &format!("{daemon} PMI_PORT=n1:<job> MPI_LOCALRANKID=<rank> MPI_LOCALNRANKS=2"),
        &format!(
            "{daemon} PMIX_NAMESPACE=1 PMIX_SERVER_URI2=<job> OMPI_COMM_WORLD_LOCAL_RANK=<rank> \
             OMPI_COMM_WORLD_LOCAL_SIZE=2"
        ),
    ] {
        let jobs = [(new_job(), "0,1"), (new_job(), "2,3")];
        let start = |(job, rank): (usize, &str)| {
            let variables = variables.replace("<job>", &jobs[job].0).replace("<rank>", rank);
            spawn(&mut wrapper(&format!("{variables} SEES={}", jobs[job].1), &SHOW))
        };
        let ends = [(0, "1"), (1, "1"), (1, "0"), (0, "0")].map(start).map(end);
        assert_eq!(outputs(&ends), ["1", "3", "2", "0"], "{variables}");
    }
}

fn a_batch_script_is_alone(_: &Launcher) {
    let script = "SLURM_JOB_ID=7 SLURM_LOCALID=0 SLURM_PROCID=0 SLURM_NTASKS=4 SEES=2,1";
    assert_eq!(outputs(&[end(spawn(&mut wrapper(script, &SHOW)))]), ["2"]);
}

fn bad_variables_are_named(_: &Launcher) {
    for (variables, cause) in [
        ("PMIX_RANK=0", "PMIX_RANK is set, but this launcher does not say which ranks share"),
        ("FLUX_TASK_RANK=0 SLURM_STEP_ID=0 SLURM_LOCALID=0 SLURM_GTIDS=0", "FLUX_TASK_RANK is set"),
        ("HPC_GPU_LOCAL_SIZE=2", "HPC_GPU_LOCAL_RANK is not set"),
        ("PALS_LOCAL_RANKID=one PALS_LOCAL_SIZE=2", r#"PALS_LOCAL_RANKID="one" is not a whole"#),
        ("PALS_LOCAL_RANKID=2 PALS_LOCAL_SIZE=2", "is 2, but PALS_LOCAL_SIZE counts 2 ranks"),
        ("MPI_LOCALRANKID=0 MPI_LOCALNRANKS=2 PMI_FD=99", "set HPC_GPU_JOB"),
    ] {
        expect_failure(&[end(spawn(&mut wrapper(variables, &SHOW)))], 125, cause);
    }
}

fn a_rank_that_never_comes_is_named(_: &Launcher) {
    let (job, words) = (new_job(), ["--timeout", "0:02", "echo", "started"]);
    let ends = [3, 2].map(|rank| spawn(&mut wrapper(&place(&job, rank, 4), &words))).map(end);
    expect_failure(&ends, 125, "local ranks 0-1 of 4 did not arrive within 2s (--timeout)");
}

fn a_killed_job_leaves_nothing_behind(_: &Launcher) {
    let job = new_job();
    let start = |rank| spawn(&mut wrapper(&format!("SEES=0,1,2 {}", place(&job, rank, 3)), &SHOW));
    let mut host = start(0);
    wait_for(&job, 1);
    let guest = start(1);
    wait_for(&job, 2);
    host.kill().unwrap();
    host.wait().unwrap();
    expect_failure(&[end(guest)], 125, "came first to this node's meeting has ended");
    assert_eq!(outputs(&[0, 1, 2].map(start).map(end)), ["0", "1", "2"]);
}

fn a_suspension_does_not_count_as_waiting(_: &Launcher) {
    let (job, words) = (new_job(), [&["--timeout", "2"][..], &SHOW].concat());
    let start = |rank| spawn(&mut wrapper(&format!("SEES=0,1 {}", place(&job, rank, 2)), &words));
    let host = start(0);
    wait_for(&job, 1);
    kill_process(Pid::from_child(&host), Signal::STOP).unwrap();
    std::thread::sleep(Duration::from_millis(2200));
    kill_process(Pid::from_child(&host), Signal::CONT).unwrap();
    assert_eq!(outputs(&[host, start(1)].map(end)), ["0", "1"]);
}

fn jobs_of_one_name_are_noticed(_: &Launcher) {
    let twice = [("HPC_GPU_LOCAL_RANK=1", &SHOW[..]); 2];
    expect_failure(&run(&twice), 125, "two processes are local rank 1");
    let words = ["--timeout", " None", "echo"];
    let ends = run(&[("", &words), ("HPC_GPU_LOCAL_SIZE=3", &words)]);
    expect_failure(&ends, 125, "ranks on this node; if two jobs have the name");
}

fn one_ranks_failure_reaches_all(_: &Launcher) {
    let beside_good_ones = |rank| run(&[("", &SHOW), rank, ("", &SHOW)]);
    let ends = beside_good_ones(("DOUBLE_CUDA_INIT=803", &SHOW));
    expect_failure(&ends, 125, "rank 1 failed: it cannot list its GPUs: cuInit failed");
    let ends = beside_good_ones(("", &["--timeout", "soon", "echo"]));
    expect_failure(&ends, 125, "rank 1 failed: its command line is wrong");
    assert!(ends[1].stderr.contains("expected a time such as"), "{ends:?}");
    let ends = beside_good_ones(("", &["--policy", "share", "echo"]));
    expect_failure(&ends, 125, "ranks 0 and 1 differ in --policy");

    let words = ["--policy", "require", "echo"];
    let ends = run(&[("SEES=1 PMI_RANK=8", &words), ("SEES=1 PMI_RANK=9", &words)]);
    expect_failure(&ends, 125, r#"ranks 8-9 (CUDA_VISIBLE_DEVICES="1")"#);
}

fn a_job_can_run_the_wrapper_again(_: &Launcher) {
    let words = [&["--gpus-per-rank", "2", WRAPPER, "exec"][..], &SHOW].concat();
    assert_eq!(outputs(&run(&[("SEES=0,1,2,3", &words[..]); 2])), ["0", "2"]);
}

fn users_keep_apart(_: &Launcher) {
    const NOBODY: u32 = 65534;
    // The build's folder may be closed to other users.
    let (folder, job) = (tempfile::tempdir().unwrap(), new_job());
    let mut copy = Command::new("sh");
    copy.args(["-c", r#"install "$0" wrapper && chmod 755 ."#, WRAPPER]).current_dir(&folder);
    assert!(copy.status().unwrap().success());
    let start = |(user, rank)| {
        let settings = format!("DRIVER=none {}", place(&job, rank, 2));
        let mut command = doubles::command(folder.path().join("wrapper"), &settings);
        spawn(command.args(["exec", "--vendor", "nvidia", "/usr/bin/id", "-u"]).uid(user))
    };
    let ends = [(0, 0), (NOBODY, 0), (NOBODY, 1), (0, 1)].map(start).map(end);
    assert_eq!(outputs(&ends), ["0", "65534", "65534", "0"]);

    let address = SocketAddr::from_abstract_name(socket_name(NOBODY, &job)).unwrap();
    let _held = UnixListener::bind_addr(&address).unwrap();
    expect_failure(&[end(start((NOBODY, 0)))], 125, "another user holds the socket");
}
