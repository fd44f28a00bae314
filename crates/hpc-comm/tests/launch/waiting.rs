//! With no `HPC_TIMEOUT`, a job ends when no rank can go on, and only then.

use std::process::Command;
use std::time::{Duration, Instant};

use hpc_comm::{BoxError, Comm, run};
use test_launch::{Check, Launcher, Scenario, checks};

use crate::sign_off;

pub const SCENARIOS: &[Scenario] = &[
    ("ring beside work", || run(ring_beside_work)),
    ("polls", || run(polls)),
    ("polls and work", || run(|comm| poll_between(comm, compute))),
    ("polls and naps", || run(|comm| poll_between(comm, std::thread::sleep))),
    ("polls and sleep", || run(|comm| poll_between(comm, |nap| std::thread::sleep(1000 * nap)))),
    ("polls beside a thread", || run(poll_beside_a_thread)),
    ("stopped", || run(stopped)),
];

pub fn checks() -> Vec<Check> {
    // Each of these takes its seconds, and how a rank polls does not depend on the MPI.
    let slow = checks![
        polling_for_a_finished_rank_ends_the_job,
        a_program_that_computes_between_polls_goes_on,
        one_that_polls_while_its_threads_compute_goes_on,
        one_that_sleeps_between_polls_goes_on_after_a_warning,
    ];
    let on_some = |l: &Launcher| l.mpi.as_ref().is_none_or(|mpi| !mpi.uses_hydra() && l.nodes > 1);
    checks![a_deadlock_is_reported_once_and_after_all_work, a_stopped_job_is_not_late]
        .into_iter()
        .chain(slow.into_iter().map(|check| check.only_if(on_some)))
        .collect()
}

fn ring_beside_work(comm: &Comm) -> Result<(), BoxError> {
    if comm.rank() < 3 {
        comm.recv::<u8>((comm.rank() + 1) % 3)?;
    }
    std::thread::sleep(Duration::from_millis(2500));
    println!("the checkpoint is safe");
    Ok(())
}

fn a_deadlock_is_reported_once_and_after_all_work(launcher: &Launcher) {
    let outcome = launcher.scenario(4, "ring beside work").run();
    assert!(outcome.stdout.contains("the checkpoint is safe"), "{outcome}");
    assert_eq!(outcome.stderr.matches("error: deadlock").count(), 1, "{outcome}");
    outcome.expect_failure(&["rank 2: in recv, waiting for rank 0", "rank 3: in the end of"]);
}

/// Rank 0 polls in a bare loop, and rank 1 yields between its polls.
fn polls(comm: &Comm) -> Result<(), BoxError> {
    let request = comm.irecv::<u8>(2)?;
    while comm.rank() < 2 && !request.test()? {
        if comm.rank() == 1 {
            std::thread::yield_now();
        }
    }
    Ok(())
}

fn polling_for_a_finished_rank_ends_the_job(launcher: &Launcher) {
    let message = "rank 0 waits in recv for rank 2, which has finished its program";
    launcher.scenario(3, "polls").run().expect_failure(&[message]);
}

fn compute(time: Duration) {
    let start = Instant::now();
    while start.elapsed() < time {}
}

/// Rank 0 keeps looking for an order to stop, which rank 1 never gives.
fn poll_between(comm: &Comm, work: fn(Duration)) -> Result<(), BoxError> {
    let (order, start) = (comm.irecv::<u8>(1)?, Instant::now());
    while comm.rank() == 0 && start.elapsed() < Duration::from_secs(9) && !order.test()? {
        work(Duration::from_micros(20));
    }
    println!("{}", test_launch::SIGN_OFF);
    Ok(())
}

fn a_program_that_computes_between_polls_goes_on(launcher: &Launcher) {
    let outcome = launcher.scenario(2, "polls and work").expect_sign_off();
    assert!(!outcome.stderr.contains("warning"), "{outcome}");
}

fn poll_beside_a_thread(comm: &Comm) -> Result<(), BoxError> {
    if comm.rank() == 0 {
        let order = comm.irecv::<u8>(1)?;
        let worker = std::thread::spawn(|| compute(Duration::from_secs(7)));
        while !worker.is_finished() && !order.test()? {}
    }
    sign_off(comm)
}

fn one_that_polls_while_its_threads_compute_goes_on(launcher: &Launcher) {
    launcher.scenario(2, "polls beside a thread").expect_sign_off();
}

fn one_that_sleeps_between_polls_goes_on_after_a_warning(launcher: &Launcher) {
    // Among many short naps, time that a virtual machine's host takes may pass for work and put the
    // warning off.
    let outcome = std::thread::scope(|scope| {
        scope.spawn(|| launcher.scenario(2, "polls and naps").expect_sign_off());
        launcher.scenario(2, "polls and sleep").expect_sign_off()
    });
    let warning = "warning: rank 0 waits in recv for rank 1, which has finished its program";
    assert_eq!(outcome.stderr.matches(warning).count(), 1, "{outcome}");
}

/// Each process has itself stopped, while rank 0 waits, rank 1 polls and rank 2 works.
fn stopped(comm: &Comm) -> Result<(), BoxError> {
    comm.barrier()?;
    let script = r#"sleep 0.2; kill -STOP "$0"; sleep 3; kill -CONT "$0""#;
    let mut stopper =
        Command::new("sh").args(["-c", script, &std::process::id().to_string()]).spawn()?;
    if comm.rank() == 2 {
        stopper.wait()?;
        std::thread::sleep(Duration::from_millis(300));
        (0..2).try_for_each(|rank| comm.send(rank, &[0_u8]))?;
    } else {
        let request = comm.irecv::<u8>(2)?;
        while comm.rank() == 1 && !request.test()? {}
        request.wait()?;
    }
    stopper.wait()?;
    sign_off(comm)
}

fn a_stopped_job_is_not_late(launcher: &Launcher) {
    launcher.scenario(3, "stopped").env("HPC_TIMEOUT", "2").expect_sign_off();
}
