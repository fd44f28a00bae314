//! What messages cost, how reports name them, and the orders in which the simulator matches them.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use hpc_comm::{BoxError, Comm, Error, Sim, Threads, wait_all, wait_any};

#[test]
fn the_simulator_matches_waiting_sources_in_every_order() {
    let order = |seed| {
        let job = Sim::new(4).seed(seed).run(|comm| {
            if comm.rank() > 0 {
                wait_all([comm.isend(0, vec![0_u8])?])?;
                return Ok(Vec::new());
            }
            (1..4).try_for_each(|source| comm.probe(source).map(drop))?;
            (1..4).map(|_| Ok(comm.recv_any::<u8>()?.0)).collect()
        });
        job.unwrap().swap_remove(0)
    };
    assert_eq!((0..40).map(order).collect::<BTreeSet<_>>().len(), 6);
}

#[test]
fn a_deadlock_report_names_tags_and_any_source() {
    let job = Sim::new(5).run(|comm| {
        match comm.rank() {
            0 => _ = comm.tagged(7).recv::<u8>(1)?,
            1 => _ = comm.recv_any::<u8>()?,
            2 => _ = comm.tagged(8).probe_any()?,
            3 => comm.tagged(9).send(0, &[0_u8; 100_000])?,
            _ => _ = wait_any(&mut vec![comm.tagged(1).irecv::<u8>(0)?, comm.tagged(2).irecv(1)?])?,
        }
        Ok(())
    });
    let report = job.unwrap_err().to_string();
    for line in [
        "rank 0: in recv (tag 7), waiting for rank 1",
        "rank 1: in recv (any source)",
        "rank 2: in probe (any source, tag 8)",
        "rank 3: in send (tag 9), waiting for rank 0",
        "rank 4: in wait_any (tag 1; tag 2), waiting for ranks 0-1",
    ] {
        assert!(report.contains(line), "{report}");
    }
}

#[test]
fn a_deadlock_is_found_behind_long_sends_that_end_out_of_order() {
    let job = Threads::new(2).nodes([0, 1]).run(|comm| {
        if comm.rank() == 0 {
            let sends = [1, 2].map(|tag| comm.tagged(tag).isend(1, vec![0_u8; 100_000]).unwrap());
            return Ok(wait_all(sends).map(drop)?);
        }
        Ok([2, 3].into_iter().try_for_each(|tag| comm.tagged(tag).recv::<u8>(0).map(drop))?)
    });
    let report = job.unwrap_err().to_string();
    assert!(report.contains("rank 1: in recv (tag 3), waiting for rank 0"), "{report}");
}

#[test]
fn a_posted_receive_answers_a_long_message_within_a_few_slow_calls() {
    let is_sent = AtomicBool::new(false);
    let calls = Threads::new(2).run(|comm| {
        if comm.rank() == 0 {
            comm.barrier()?;
            comm.send(1, &[0_u8; 100_000])?;
            is_sent.store(true, Ordering::Relaxed);
            return Ok(0);
        }
        let (request, mut calls) = (comm.irecv::<u8>(0)?, 0);
        comm.barrier()?;
        while !is_sent.load(Ordering::Relaxed) {
            std::thread::sleep(Duration::from_millis(50));
            comm.send(1, &[0_u8])?;
            calls += 1;
        }
        (0..calls).try_for_each(|_| comm.recv::<u8>(1).map(drop))?;
        Ok(request.wait().map(|_| calls)?)
    });
    assert!(calls.as_ref().unwrap()[1] < 30, "{calls:?}");
}

#[test]
fn a_message_in_shared_memory_that_nobody_receives_fails_the_job() {
    let job = Threads::new(2).run(|comm| {
        for round in 0..10 {
            match comm.rank() {
                0 => comm.tagged(round / 9).send(1, &[0_u8])?,
                _ if round < 9 => _ = comm.tagged(0).recv::<u8>(0)?,
                _ => {}
            }
            comm.barrier()?;
        }
        Ok(())
    });
    assert!(
        matches!(job, Err(Error::Unreceived { report, .. }) if report.contains("rank 1: from rank 0"))
    );
}

#[test]
fn warm_small_messages_on_a_node_allocate_nothing() {
    fn round(comm: &Comm, [sent, received]: &mut [Vec<u64>; 2]) -> Result<(), BoxError> {
        let (peer, tagged) = (1 - comm.rank(), comm.tagged(7));
        comm.send(peer, &[1_u64])?;
        tagged.send(peer, &[2_u64; 100])?;
        // These wait for the second message first, so the first is filed.
        tagged.recv_any_into(&mut [0_u64; 100])?;
        comm.recv_into(peer, &mut [0_u64])?;
        let receive = comm.irecv_into(peer, std::mem::take(received))?;
        *sent = comm.isend(peer, std::mem::take(sent))?.wait()?;
        *received = receive.wait()?;
        Ok(comm.barrier()?)
    }
    let allocations = Threads::new(2).run(|comm| {
        let mut buffers = [vec![3], Vec::new()];
        let mut rounds = || (0..300).for_each(|_| round(comm, &mut buffers).unwrap());
        // A rare order of arrival may first come late, so one quiet stretch is enough.
        Ok((0..5).map(|_| allocation_counter::measure(&mut rounds).count_total).min())
    });
    assert_eq!(allocations.unwrap(), [Some(0); 2]);
}

#[test]
fn a_master_s_memory_and_traffic_grow_with_its_messages_only() {
    let cost = |ranks: usize| {
        let program = |comm: &Comm| {
            let before = comm.traffic();
            match comm.rank() {
                0 => (0..5 * (ranks - 1)).try_for_each(|_| comm.recv_any::<u8>().map(drop))?,
                _ => (0..5).try_for_each(|_| comm.send(0, &[0_u8]))?,
            }
            Ok((comm.traffic() - before).messages_sent)
        };
        let mut sent = Vec::new();
        let job = || sent = Sim::new(ranks).ranks_per_node(8).run(program).unwrap();
        let bytes = allocation_counter::measure(job).bytes_max;
        assert!(sent[0] == 0 && sent[1..].iter().all(|&messages| messages == 5));
        bytes / ranks as u64
    };
    let (few, many) = (cost(64), cost(512));
    assert!(many < few + few / 10, "from {few} to {many} bytes for each rank");
}

#[test]
fn a_new_comm_takes_one_header_exchange_and_no_new_segment() {
    let job = Sim::new(64).ranks_per_node(8).run(|comm| {
        let before = comm.traffic();
        let (copy, half) = (comm.duplicate()?, comm.split(comm.rank() % 2, 0)?);
        let off_node = (comm.traffic() - before).messages_sent_off_node;
        assert_eq!(off_node, if comm.node_rank() == 0 { 2 * 3 } else { 0 });
        Ok(copy.barrier().and(half.barrier())?)
    });
    job.unwrap();
    let bytes = Threads::new(2).run(|comm| {
        let make = || (0..100).for_each(|_| comm.duplicate().unwrap().barrier().unwrap());
        Ok(allocation_counter::measure(make).bytes_total / 100)
    });
    assert!(bytes.as_ref().unwrap().iter().all(|&bytes| bytes < 2000), "{bytes:?}");
}
