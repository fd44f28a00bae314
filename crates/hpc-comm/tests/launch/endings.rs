//! A job that cannot go on ends, with a non-zero status and the reason.

use std::process::ExitCode;
use std::time::Duration;

use hpc_comm::internal::collective::Signature;
use hpc_comm::internal::window::{ByteWindow, Handler, RmaRoute};
use hpc_comm::{BoxError, Comm, run};
use test_launch::{Check, Launcher, Scenario, checks};

pub const SCENARIOS: &[Scenario] = &[
    ("error", || beside_busy_ranks(|_| Err("the mesh is inverted".into()))),
    ("panic", || beside_busy_ranks(|_| panic!("the mesh is inverted"))),
    ("abort", || beside_busy_ranks(|comm| comm.abort("the mesh is inverted"))),
    ("agreed error", agreed_error),
    ("early finish", early_finish),
    ("skipped barrier", || {
        run(|comm| {
            if comm.rank() == 0 {
                comm.barrier()?;
            }
            Ok(())
        })
    }),
    ("unreceived", || {
        run(|comm| {
            if comm.rank() == 0 {
                comm.send(comm.size() - 1, &[1_u8])?;
            }
            Ok(())
        })
    }),
    ("tangle", tangle),
    ("polling", || run(|comm| poll_for(comm, 1 - comm.rank()))),
    ("slow rank", slow_rank),
    ("late answers", late_answers),
    ("loose requests", loose_requests),
    ("unobserved", unobserved),
];

pub fn checks() -> Vec<Check> {
    checks![
        a_failure_of_one_rank_ends_all,
        an_agreed_error_is_printed_once,
        waiting_for_a_finished_rank_ends_the_job,
        a_skipped_collective_is_named,
        an_unreceived_message_fails_the_job,
        a_timeout_reports_who_waits_for_whom,
        a_timeout_covers_a_program_s_own_polling,
        a_slow_rank_is_waited_for,
        answers_to_old_queries_raise_no_alarm,
        loose_requests_do_not_hide_a_finished_rank,
        unobserved_transfers_end_before_the_job,
    ]
}

fn compute_for_ever() -> ! {
    loop {
        std::thread::park();
    }
}

/// Rank 1 runs `fail`, while rank 0 waits and rank 2 never calls the library.
fn beside_busy_ranks(fail: fn(&Comm) -> Result<(), BoxError>) -> ExitCode {
    run(|comm| match comm.rank() {
        0 => Ok(comm.barrier()?),
        1 => fail(comm),
        _ => compute_for_ever(),
    })
}

fn a_failure_of_one_rank_ends_all(launcher: &Launcher) {
    for (scenario, how) in [("error", ""), ("panic", "it panicked: "), ("abort", "it aborted: ")] {
        let message = format!("error: rank 1 failed: {how}the mesh is inverted");
        launcher.scenario(3, scenario).run().expect_failure(&[&message]);
    }
}

fn agreed_error() -> ExitCode {
    run(|comm| {
        let outcome = if comm.rank() == 2 { Err("the mesh is inverted") } else { Ok(()) };
        let reversed = comm.split(0, comm.size() - comm.rank())?;
        Ok(reversed.agree(outcome).map_err(|error| format!("at the start: {error}"))?)
    })
}

fn an_agreed_error_is_printed_once(launcher: &Launcher) {
    let outcome = launcher.scenario(4, "agreed error").run();
    assert_eq!(outcome.stderr.matches("the mesh is inverted").count(), 1, "{outcome}");
    outcome.expect_failure(&["error: rank 2 failed: at the start: the mesh is inverted"]);
}

fn early_finish() -> ExitCode {
    run(|comm| {
        if comm.rank() == 0 {
            comm.recv::<u8>(1)?;
        }
        Ok(())
    })
}

fn waiting_for_a_finished_rank_ends_the_job(launcher: &Launcher) {
    let message = "rank 0 waits in recv for rank 1, which has finished its program";
    launcher.scenario(2, "early finish").run().expect_failure(&[message]);
}

fn a_skipped_collective_is_named(launcher: &Launcher) {
    let message = "rank 0 is in barrier but rank 1 is in the end of the program";
    launcher.scenario(2, "skipped barrier").run().expect_failure(&[message]);
}

fn an_unreceived_message_fails_the_job(launcher: &Launcher) {
    let phrases = ["messages that nobody received", "rank 1: from rank 0"];
    launcher.scenario(2, "unreceived").run().expect_failure(&phrases);
    launcher.scenario(1, "unreceived").run().expect_failure(&["rank 0: from rank 0"]);
}

fn poll_for(comm: &Comm, source: usize) -> Result<(), BoxError> {
    let request = comm.irecv::<u8>(source)?;
    while !request.test()? {}
    Ok(())
}

fn tangle() -> ExitCode {
    run(|comm| match comm.rank() {
        0 | 1 => Ok(comm.recv::<u8>(3).map(drop)?),
        2 => poll_for(comm, 0),
        _ => compute_for_ever(),
    })
}

fn a_timeout_reports_who_waits_for_whom(launcher: &Launcher) {
    launcher.scenario(4, "tangle").env("HPC_TIMEOUT", "1").run().expect_failure(&[
        "has waited longer than HPC_TIMEOUT (1s)",
        "ranks 0-1: in recv, waiting for rank 3",
        "rank 2: in recv, waiting for rank 0",
        "rank 3: no answer",
    ]);
}

fn a_timeout_covers_a_program_s_own_polling(launcher: &Launcher) {
    let lines = ["rank 0: in recv, waiting for rank 1", "rank 1: in recv, waiting for rank 0"];
    launcher.scenario(2, "polling").env("HPC_TIMEOUT", "1").run().expect_failure(&lines);
}

/// Long enough for the other rank to ask twice whether this one is still there.
fn slow_rank() -> ExitCode {
    run(|comm| {
        std::thread::sleep(Duration::from_millis(2500) * comm.rank() as u32);
        crate::sign_off(comm)
    })
}

fn a_slow_rank_is_waited_for(launcher: &Launcher) {
    launcher.scenario(2, "slow rank").expect_sign_off();
}

/// Rank 1 keeps rank 0 waiting three times, and gets round to its queries at the end of an epoch.
fn late_answers() -> ExitCode {
    run(|comm| {
        let slowly: Handler = |_, _, _| std::thread::sleep(Duration::from_millis(300));
        let route = Some(RmaRoute::Messages);
        let mut window =
            ByteWindow::new(comm, &Signature::new("a test window"), 1, None, route, slowly)?;
        let delay = |rank, millis| {
            if comm.rank() == rank {
                std::thread::sleep(Duration::from_millis(millis));
            }
        };
        for _ in 0..2 {
            delay(1, 1300);
            comm.barrier()?;
        }
        delay(1, 1300);
        window.epoch(|epoch| {
            delay(0, 300);
            if comm.rank() == 0 {
                epoch.answer(epoch.ask(1, 0..1, Default::default())?)?;
            }
            Ok(())
        })?;
        crate::sign_off(comm)
    })
}

fn answers_to_old_queries_raise_no_alarm(launcher: &Launcher) {
    launcher.scenario(2, "late answers").env("HPC_SHM", "off").expect_sign_off();
}

fn loose_requests() -> ExitCode {
    run(|comm| {
        let other = comm.duplicate()?;
        if comm.rank() == 0 {
            return Ok(comm.recv::<u8>(1).map(drop)?);
        }
        std::mem::forget(comm.irecv::<u8>(0)?);
        drop(other.isend(0, vec![0_u8; 100_000])?);
        Ok(())
    })
}

fn loose_requests_do_not_hide_a_finished_rank(launcher: &Launcher) {
    let message = "rank 0 waits in recv for rank 1, which has finished its program";
    launcher.scenario(2, "loose requests").run().expect_failure(&[message]);
}

/// Both programs return while large messages are on their way. A transfer that is given up half way
/// leaks its memory, which shows on MPI, where the rank is this thread.
fn unobserved() -> ExitCode {
    const LEN: usize = 16 << 20;
    let program = |comm: &Comm| {
        let peer = 1 - comm.rank();
        for _ in 0..4 {
            std::mem::forget(comm.irecv::<u8>(peer)?);
        }
        crate::sign_off(comm)?;
        for _ in 0..4 {
            drop(comm.isend(peer, vec![0_u8; LEN])?);
        }
        Ok(())
    };
    let mut status = ExitCode::FAILURE;
    let left = allocation_counter::measure(|| status = run(program)).bytes_current;
    // A forgotten request keeps what it has received.
    assert!(left < 5 * LEN as i64, "{left} bytes are left");
    status
}

fn unobserved_transfers_end_before_the_job(launcher: &Launcher) {
    // Without single copies, Open MPI moves a message in many steps, as it does on a network.
    let job = launcher.scenario(2, "unobserved");
    job.env("OMPI_MCA_btl_vader_single_copy_mechanism", "none").expect_sign_off();
}
