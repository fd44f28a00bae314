//! Messages whose receivers stay outside the library.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::collective::{Signature, collective};
use hpc_comm::internal::progress::{has_thread, stay_away, wait};
use hpc_comm::{BoxError, Comm, Sim, Threads};

/// The sends end before rank 0 comes back, and it takes them in another order. They all get the same
/// tag of the transport.
fn send_to_an_absent_rank(
    comm: &Comm,
    [is_away, is_sent]: &[AtomicBool; 2],
) -> Result<(), BoxError> {
    let message = |tag: u32| vec![tag; 20_000 + tag as usize];
    if comm.rank() == 1 {
        while !is_away.load(SeqCst) {
            comm.progress()?;
        }
        (0..3).try_for_each(|tag| comm.tagged(tag).send(0, &message(tag)))?;
        is_sent.store(true, SeqCst);
        return Ok(());
    }
    let posted = comm.tagged(1).irecv::<u32>(1)?;
    is_away.store(true, SeqCst);
    while !is_sent.load(SeqCst) {
        stay_away(comm)?;
    }
    assert!(comm.tagged(2).recv::<u32>(1)? == message(2));
    assert!(posted.wait()? == message(1) && comm.tagged(0).recv::<u32>(1)? == message(0));
    Ok(())
}

#[test]
fn long_messages_arrive_while_their_receiver_is_away() {
    for seed in 0..20 {
        let (sim, flags) = (Sim::new(2).ranks_per_node(1).seed(seed), Default::default());
        let sim = sim.message_limit([5000, 1 << 20][seed as usize % 2]).progress_thread(true);
        sim.run(|comm| send_to_an_absent_rank(comm, &flags)).unwrap();
    }
    let (job, flags) = (Threads::new(2).ranks_per_node(1), Default::default());
    job.progress_thread(true).run(|comm| send_to_an_absent_rank(comm, &flags)).unwrap();
}

#[test]
fn a_long_message_that_only_the_thread_has_received_is_reported() {
    for seed in 0..20 {
        let sim = Sim::new(2).ranks_per_node(1).seed(seed).progress_thread(true);
        let outcome = sim.run(|comm| match comm.rank() {
            0 => Ok((0..50).try_for_each(|_| stay_away(comm))?),
            _ => Ok(comm.isend(0, vec![0_u8; 100_000]).map(drop)?),
        });
        let report = outcome.unwrap_err().to_string();
        assert!(report.contains("nobody received:\n  rank 0: from rank 1"), "{report}");
    }
}

#[test]
fn only_a_job_on_several_nodes_that_asks_for_threads_gets_them() {
    for (ranks_per_node, is_asked_for) in [(1, false), (1, true), (2, true)] {
        let job = Threads::new(2).ranks_per_node(ranks_per_node).progress_thread(is_asked_for);
        let expected = [is_asked_for && ranks_per_node == 1; 2];
        assert_eq!(job.run(|comm| Ok(has_thread(comm))).unwrap(), expected);
    }
}

/// With a limit of 1,000 bytes, these messages are paced.
#[test]
fn paced_messages_cross_whole_by_every_kind_of_receive() {
    let message = |rank: usize, round: usize| {
        Vec::from_iter((0..30_000 + round).map(|at| (at * (rank + 1)) as u32))
    };
    let exchange = |comm: &Comm| {
        let (peer, mut channel) = (1 - comm.rank(), None);
        collective(comm, "a test", async |ctx| {
            channel = Some(ctx.open_channel());
            ctx.agree(&Signature::new("a test")).await
        })?;
        let channel = channel.expect("the call has opened it");
        for round in 0..4 {
            let (early, own) =
                ((round % 2 == 0).then(|| comm.irecv(peer)), message(comm.rank(), round));
            channel.send(peer, 0, Buffer::copy_of(bytemuck::cast_slice(&own)));
            let sent = comm.isend(peer, own)?;
            (0..40 * (round / 2)).try_for_each(|_| stay_away(comm))?;
            let received: Vec<u32> =
                early.map_or_else(|| comm.recv(peer), |early| early?.wait())?;
            let mail = wait(comm, "a test", || channel.take(peer, 0))?;
            assert!(received == message(peer, round) && *mail == *bytemuck::cast_slice(&received));
            sent.wait()?;
        }
        Ok(wait(comm, "a test", || channel.is_flushed().then_some(()))?)
    };
    for seed in 0..10 {
        let sim =
            Sim::new(2).ranks_per_node(1).seed(seed).message_limit(1000).progress_thread(true);
        if seed < 8 { sim } else { sim.with_watchdogs() }.run(exchange).unwrap();
    }
    Threads::new(2)
        .ranks_per_node(1)
        .message_limit(1000)
        .progress_thread(true)
        .run(exchange)
        .unwrap();
}

#[test]
fn a_paced_message_arrives_while_its_sender_only_polls() {
    for seed in 0..10 {
        let sim = Sim::new(2).ranks_per_node(1).seed(seed).message_limit(1000);
        let job = sim.progress_thread(true).step_budget(100_000).run(|comm| {
            if comm.rank() == 1 {
                return Ok(comm.irecv::<u8>(0)?.wait()?.len());
            }
            let sent = comm.isend(1, vec![0_u8; 120_000])?;
            while !sent.test()? {}
            Ok(0)
        });
        assert_eq!(job.unwrap(), [0, 120_000]);
    }
}
