//! What traces show of a round, and what a stuck job says.

use std::io::Write;
use std::sync::{Arc, Mutex};

use hpc_bufsys::{BufferSystem, Peers, Ranks, stream};
use hpc_comm::{Sim, SimError};
use tracing_subscriber::fmt::format::FmtSpan;

use crate::round;

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[test]
fn spans_give_the_rank_the_bytes_and_the_route() {
    let log = Log::default();
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt()
        .with_ansi(false)
        .with_max_level(tracing::Level::DEBUG)
        .with_span_events(FmtSpan::CLOSE)
        .with_writer(move || writer.clone());
    // With one subscriber, tracing asks only the thread that first meets a span whether it is wanted.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let _traced = tracing::subscriber::set_default(subscriber.finish());
    let job = Sim::new(3).nodes([0, 0, 1]).run(|comm| {
        let ranks = [&[1][..], &[0, 2], &[1]][comm.rank()];
        let mut buffers = BufferSystem::new(comm, Peers::symmetric(ranks.iter().copied()))?;
        (0..5).try_for_each(|_| round(&mut buffers, ranks, 92).map(drop))?;
        Ok(stream(comm, 1024, |outbox| Ok(outbox.push(0, 1_u32)?), |_, _| Ok(()))?)
    });
    job.unwrap();
    let log = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
    for span in [
        r#"round{rank=0 bytes=100 route="messages"}"#,
        r#"round{rank=0 bytes=100 route="shared memory"}"#,
        r#"round{rank=1 bytes=200 route="shared memory and messages"}"#,
        r#"stream{rank=2 route="messages" bytes=4}"#,
    ] {
        assert!(log.contains(span), "no {span} in {log}");
    }
    assert_eq!(log.matches("round{rank=2").count(), 5);
}

#[test]
fn a_skipped_round_is_reported_with_the_rank_that_skipped_it() {
    for nodes in [[0, 0, 0], [0, 1, 2]] {
        let job = Sim::new(3).nodes(nodes).run(|comm| {
            let mut buffers = BufferSystem::new(comm, Peers::symmetric(Ranks::all()))?;
            let rounds = if comm.rank() == 2 { 5 } else { 6 };
            Ok((0..rounds).try_for_each(|_| round(&mut buffers, &[0, 1, 2], 8).map(drop))?)
        });
        let report = job.unwrap_err().to_string();
        assert!(report.contains("ranks 0-1: in a round, waiting for rank 2"), "{report}");
    }
}

/// The job's rank 0 sends to its rank 2 on a `Comm` that numbers them the other way round. It
/// starts one round more than the receiver, which abandons its last.
fn one_way_rounds(sim: Sim, rounds: usize, finishes_last: bool) -> Result<Vec<()>, SimError> {
    sim.run(|whole| {
        let comm = whole.split(0, 2 - whole.rank())?;
        let (to, from): (&[usize], &[usize]) = match comm.rank() {
            2 => (&[0], &[]),
            0 => (&[], &[2]),
            _ => (&[], &[]),
        };
        let peers = Peers::directed(to.iter().copied(), from.iter().copied());
        let mut buffers = BufferSystem::new(&comm, peers)?;
        let whole_rounds = if comm.rank() == 2 { rounds } else { rounds - 1 };
        (0..whole_rounds).try_for_each(|_| round(&mut buffers, to, 8).map(drop))?;
        let last = buffers.send_all()?;
        if comm.rank() == 2 && finishes_last {
            last.finish()?;
        }
        // The counts must not depend on a destructor.
        std::mem::forget(buffers);
        Ok(())
    })
}

#[test]
fn rounds_that_only_the_sender_has_made_fail_the_job() {
    for (nodes, rounds) in [([0, 0, 0], 1), ([0, 0, 0], 9), ([0, 1, 2], 9)] {
        for seed in 0..10 {
            let sim = || Sim::new(3).nodes(nodes).seed(seed);
            one_way_rounds(sim(), rounds, false).unwrap();
            let report = one_way_rounds(sim(), rounds, true).unwrap_err().to_string();
            assert!(report.contains("nobody received:\n  rank 2: from rank 0"), "{report}");
        }
    }
}

#[test]
fn a_panic_in_a_stream_ends_the_job_even_if_it_is_caught() {
    let job = Sim::new(2).run(|comm| {
        let handle =
            |_: u8, _: &mut hpc_bufsys::Outbox<'_, u8>| std::panic::resume_unwind(Box::new(()));
        let run = || stream(comm, 1024, |outbox| Ok(outbox.push(1, 0)?), handle);
        Ok(std::panic::catch_unwind(std::panic::AssertUnwindSafe(run)).is_ok())
    });
    let report = job.unwrap_err().to_string();
    assert!(report.contains("rank 1 failed: it panicked during a stream"), "{report}");
}

#[test]
fn so_does_a_panic_of_the_handler_that_the_producer_catches() {
    let job = Sim::new(1).run(|comm| {
        let produce = |outbox: &mut hpc_bufsys::Outbox<'_, u8>| {
            let pushes = || (0..5000).try_for_each(|_| outbox.push(0, 0));
            Ok(_ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(pushes)))
        };
        let mut is_first = true;
        let handle = |_: u8, _: &mut hpc_bufsys::Outbox<'_, u8>| match std::mem::take(&mut is_first)
        {
            true => std::panic::resume_unwind(Box::new(())),
            false => Ok(()),
        };
        Ok(stream(comm, 1024, produce, handle)?)
    });
    let report = job.unwrap_err().to_string();
    assert!(report.contains("rank 0 failed: it panicked during a stream"), "{report}");
}

#[test]
fn so_does_a_panic_of_the_error_that_the_handler_returns() {
    #[derive(Debug)]
    struct Unspeakable;

    impl std::fmt::Display for Unspeakable {
        fn fmt(&self, _: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            std::panic::resume_unwind(Box::new(()))
        }
    }

    impl std::error::Error for Unspeakable {}

    let job = Sim::new(1).run(|comm| {
        let produce = |outbox: &mut hpc_bufsys::Outbox<'_, u8>| {
            let pushes = || (0..5000).try_for_each(|_| outbox.push(0, 0));
            Ok(_ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(pushes)))
        };
        let mut error = Some(Unspeakable);
        Ok(stream(comm, 1024, produce, |_, _| error.take().map_or(Ok(()), |e| Err(e.into())))?)
    });
    let report = job.unwrap_err().to_string();
    assert!(report.contains("rank 0 failed: it panicked during a stream"), "{report}");
}

#[test]
fn a_caught_panic_while_ghosts_are_read_still_ends_the_job() {
    let job = hpc_comm::Sim::new(2).run(|comm| {
        let mut plan = hpc_bufsys::GhostPlan::from_owners(comm, 1, &[(0, 0), (1, 0)])?;
        let mut round = plan.start_forward().lists(|_| [1_u8]).lists(|_| [2_u8]).send()?;
        let read = || round.for_each_list::<u8>(|ghost, _| assert_eq!(ghost, 0)).map(drop);
        _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(read));
        Ok(comm.barrier()?)
    });
    assert!(job.unwrap_err().to_string().contains("panicked during a round of a ghost plan"));
}
