//! What only a whole process shows: how a job ends, and what the launcher's settings change.

use std::process::ExitCode;

use hpc_strided::{Op, Section, Window};
use test_launch::{Flavour, Launcher, checks};

fn main() -> ExitCode {
    let mut checks = checks![
        a_panic_in_an_epoch_ends_the_job,
        a_deadlock_of_mutexes_is_reported,
        a_flag_that_nobody_can_set_is_reported,
        ranks_on_all_nodes_get_their_share_of_the_tasks,
        a_leaked_window_ends_cleanly,
        windows_may_outnumber_mpichs_communicators,
        asking_for_mpis_route_is_safe_with_its_default_settings,
    ];
    let is_open_mpi_4 =
        |launcher: &Launcher| launcher.mpi.as_ref().is_some_and(|m| m.flavour == Flavour::OpenMpi4);
    checks.push(checks![messages_stand_in_if_mpi_cannot_make_the_window][0].only_if(is_open_mpi_4));
    let in_namespaces = |launcher: &Launcher| {
        launcher.mpi.is_some() && launcher.nodes == 1 && test_launch::can_make_namespaces()
    };
    checks.push(checks![a_window_may_be_larger_than_dev_shm][0].only_if(in_namespaces));
    // Intel's library never gets a window.
    let has_mpi_windows = |launcher: &Launcher| {
        launcher.nodes > 1 && launcher.mpi.as_ref().is_some_and(|m| m.flavour != Flavour::Intel)
    };
    checks.push(checks![a_timeout_ends_a_wait_inside_mpi][0].only_if(has_mpi_windows));
    test_launch::main(
        &[
            ("panic", panic_in_an_epoch),
            ("deadlock", deadlock),
            ("lone flag", lone_flag),
            ("shared tasks", shared_tasks),
            ("deaf target", deaf_target),
            ("leak", leak_a_window),
            ("race", race),
            ("hoard", hoard),
        ],
        checks,
    )
}

fn panic_in_an_epoch() -> ExitCode {
    hpc_comm::run(|comm| {
        let mut window = Window::<u8>::new(comm, 1)?;
        let epoch = || {
            window.epoch(|rma| {
                assert!(comm.rank() == 0, "a fault of the program");
                Ok(rma.wait_until(0, |flag| flag == 1)?)
            })
        };
        // Not even a rank that catches it may go on, since its peers are still inside.
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(epoch));
        println!("read {}", window.local()[0]);
        Ok(())
    })
}

fn a_panic_in_an_epoch_ends_the_job(launcher: &Launcher) {
    let outcome = launcher.scenario(2, "panic").run();
    assert!(!outcome.stdout.contains("read"), "{outcome}");
    outcome.expect_failure(&["rank 1", "panicked during an epoch"]);
}

fn deadlock() -> ExitCode {
    hpc_comm::run(|comm| {
        Ok(Window::<i32>::with_mutexes(comm, 0, 1)?.epoch(|rma| {
            let _first = rma.lock(comm.rank(), 0)?;
            rma.barrier()?;
            Ok(rma.lock(1 - comm.rank(), 0)?.unlock()?)
        })?)
    })
}

fn a_deadlock_of_mutexes_is_reported(launcher: &Launcher) {
    launcher.scenario(2, "deadlock").env("HPC_TIMEOUT", "1").run().expect_failure(&["a mutex"]);
}

fn lone_flag() -> ExitCode {
    hpc_comm::run(|comm| {
        Ok(Window::<i32>::new(comm, 1)?
            .epoch(|rma| Ok(rma.wait_until(0, |flag| flag == 1 || comm.rank() > 0).map(drop)?))?)
    })
}

fn a_flag_that_nobody_can_set_is_reported(launcher: &Launcher) {
    let lines = ["deadlock", "rank 0: in a flag", "in the end of an epoch"];
    launcher.scenario(3, "lone flag").run().expect_failure(&lines);
}

fn shared_tasks() -> ExitCode {
    hpc_comm::run(|comm| {
        let mut done = 0;
        Window::<i64>::new(comm, 1)?.epoch(|rma| {
            while rma.fetch_add(0, 0, 1)? < 100 {
                std::thread::sleep(std::time::Duration::from_millis(10));
                done += 1;
            }
            Ok(())
        })?;
        println!("rank {} did {done} tasks", comm.rank());
        assert!(done >= 25);
        Ok(())
    })
}

/// Rank 0 holds the counter, and calls the library only for its own tasks.
fn ranks_on_all_nodes_get_their_share_of_the_tasks(launcher: &Launcher) {
    launcher.scenario(2, "shared tasks").env("HPC_SHM", "off").run().expect_success();
}

fn deaf_target() -> ExitCode {
    hpc_comm::run(|comm| {
        let _held = std::io::stderr().lock();
        Window::<i64>::new(comm, 1)?.epoch(|rma| {
            loop {
                match comm.rank() {
                    0 => _ = rma.fetch_add(1, 0, 1)?,
                    _ => std::thread::park(),
                }
            }
        })?
    })
}

/// Over TCP, MPI's one-sided calls wait until their target calls MPI. No rank is in the wait loop.
fn a_timeout_ends_a_wait_inside_mpi(launcher: &Launcher) {
    let job = launcher.scenario(2, "deaf target").env("HPC_RMA", "mpi").env("HPC_TIMEOUT", "2");
    let variables = launcher.mpi.iter().flat_map(|mpi| mpi.window_variables());
    variables.fold(job, |job, (name, value)| job.env(name, value)).run().expect_failure(&[
        "error: rank 0 has waited longer than HPC_TIMEOUT (2s) in MPI_",
        ", for rank 1 of a window",
    ]);
}

fn leak_a_window() -> ExitCode {
    hpc_comm::run(|comm| {
        let (mut window, section) = (Window::<i64>::new(comm, 9)?, Section::new(0, &[3], &[4])?);
        window.epoch(|rma| Ok(rma.accumulate_with(0, &section, [1, 2, 3], Op::Sum)?))?;
        println!("sum {}", window.local().iter().sum::<i64>());
        std::mem::forget(window);
        Ok(())
    })
}

/// MPICH 4 complains at its end about datatypes and windows that were not freed.
fn a_leaked_window_ends_cleanly(launcher: &Launcher) {
    let job = launcher.scenario(2, "leak").env("HPC_SHM", "off").env("HPC_RMA", "mpi");
    let outcome = job.run();
    assert!(
        !outcome.stderr.contains("leaked") && !outcome.stderr.contains("Assertion"),
        "{outcome}"
    );
    assert!(outcome.expect_success().contains("sum 12"));
}

/// All ranks compare-and-swap the last of `LEN` elements of rank 0.
fn race() -> ExitCode {
    hpc_comm::run(|comm| {
        let len = std::env::var("LEN").map_or(Ok(1), |len| len.parse())?;
        let mut window = Window::<i64>::new(comm, len)?;
        window.local_mut().fill(-1);
        if window.epoch(|rma| Ok(rma.compare_swap(0, len - 1, -1, comm.rank() as i64)?))? == -1 {
            println!("this rank won");
        }
        Ok(window.close()?)
    })
}

#[track_caller]
fn expect_one_winner(job: test_launch::Job) {
    assert_eq!(job.run().expect_success().matches("this rank won").count(), 1);
}

/// Open MPI 4's default component crashes in this call, and cannot make a window of one rank.
fn asking_for_mpis_route_is_safe_with_its_default_settings(launcher: &Launcher) {
    for ranks in [1, 2] {
        expect_one_winner(
            launcher.scenario(ranks, "race").env("HPC_SHM", "off").env("HPC_RMA", "mpi"),
        );
    }
}

/// Open MPI's `sm` component refuses all memory but its own.
fn messages_stand_in_if_mpi_cannot_make_the_window(launcher: &Launcher) {
    let job = launcher.scenario(2, "race").env("HPC_SHM", "off").env("HPC_RMA", "mpi");
    expect_one_winner(job.env("OMPI_MCA_osc", "sm"));
}

/// MPI's own shared windows hang or crash there.
fn a_window_may_be_larger_than_dev_shm(launcher: &Launcher) {
    let job = launcher.scenario(2, "race").env("LEN", (10 << 20).to_string());
    expect_one_winner(job.with_tmpfs("/dev/shm", "64m"));
}

fn hoard() -> ExitCode {
    hpc_comm::run(|comm| {
        let windows = (0..2100).map(|_| Window::<i32>::new(comm, 1));
        let mut total = 0;
        for window in windows.collect::<Result<Vec<_>, _>>()?.iter_mut().step_by(100) {
            window.epoch(|rma| Ok(rma.fetch_add(1 - comm.rank(), 0, 1)?))?;
            total += window.local()[0];
        }
        println!("total {total}");
        Ok(())
    })
}

fn windows_may_outnumber_mpichs_communicators(launcher: &Launcher) {
    let job = launcher.scenario(2, "hoard").env("HPC_SHM", "off");
    assert_eq!(job.run().expect_success().matches("total 21").count(), 2);
}
