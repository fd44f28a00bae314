//! Rounds and streams that go by node, on even, uneven and interleaved nodes.

use std::collections::BTreeSet;

use fastrand::Rng;
use hpc_bufsys::{BufferSystem, Outbox, Peers, stream};
use hpc_comm::Sim;

/// Each rank's node: in a row, dealt in turn, and of uneven sizes in no order.
fn layouts(nodes: usize, per_node: usize) -> [Vec<usize>; 3] {
    let (ranks, mut rng) = (0..nodes * per_node, Rng::with_seed(5));
    [
        ranks.clone().map(|rank| rank / per_node).collect(),
        ranks.clone().map(|rank| rank % nodes).collect(),
        ranks.map(|_| rng.usize(..nodes)).collect(),
    ]
}

fn job(nodes: &[usize]) -> Sim {
    Sim::new(nodes.len()).nodes(nodes.iter().copied())
}

#[test]
fn the_barrier_of_a_discovered_round_crosses_nodes_once_a_node() {
    for nodes in layouts(16, 32) {
        let sent = job(&nodes).run(|comm| {
            let mut buffers = BufferSystem::new(comm, Peers::discover())?;
            let before = comm.traffic();
            assert!(buffers.send_all()?.recv()?.is_none());
            Ok((comm.node_rank(), (comm.traffic() - before).messages_sent_off_node))
        });
        for (node_rank, sent) in sent.unwrap() {
            assert_eq!(sent, if node_rank == 0 { 4 } else { 0 });
        }
    }
}

/// The words that `source` has for `dest` in a round: mostly few, and now and then none or many.
fn words(round: usize, source: usize, dest: usize) -> Option<Vec<u64>> {
    let mut rng = Rng::with_seed((round << 32 | source << 16 | dest) as u64);
    let len = if rng.u8(..20) == 0 { 200 } else { rng.usize(..6) };
    (rng.u8(..3) > 0).then(|| (0..len).map(|_| rng.u64(..)).collect())
}

#[test]
fn short_messages_to_many_peers_cross_nodes_together_and_stay_in_their_round() {
    for (seed, nodes) in (0..).zip(layouts(7, 11)) {
        let sent = job(&nodes).seed(seed).slow_rank(9).run(|comm| {
            let (rank, ranks) = (comm.rank(), 0..comm.size());
            let mut buffers = BufferSystem::new(comm, Peers::discover_by_node())?;
            let before = comm.traffic();
            for step in 0..3 {
                for dest in ranks.clone() {
                    if let Some(words) = words(step, rank, dest) {
                        buffers.to(dest)?.put_slice(&words);
                    }
                }
                let (mut round, mut heard) = (buffers.send_all()?, vec![None; ranks.len()]);
                while let Some(mut message) = round.recv()? {
                    let source = message.source();
                    assert!(heard[source].replace(message.get_slice::<u64>()?.to_vec()).is_none());
                }
                assert!(
                    heard.into_iter().eq(ranks.clone().map(|source| words(step, source, rank)))
                );
            }
            Ok((comm.traffic() - before).messages_sent_off_node)
        });
        // One by one, a round would take 44 a rank.
        let most = sent.unwrap().into_iter().max().unwrap();
        assert!(most < 3 * 20, "{most} messages");
    }
}

#[test]
fn otherwise_a_message_arrives_before_all_ranks_have_started_the_round() {
    let job = Sim::new(24).ranks_per_node(2).run(|comm| {
        let mut buffers = BufferSystem::new(comm, Peers::discover())?;
        match comm.rank() {
            0 => (2..24).try_for_each(|dest| buffers.to(dest).map(|mut to| _ = to.put(&1_u8)))?,
            1 => drop(comm.recv::<u8>(23)?),
            _ => {}
        }
        let mut round = buffers.send_all()?;
        while round.recv()?.is_some() {
            if comm.rank() == 23 {
                comm.send(1, &[0_u8])?;
            }
        }
        Ok(())
    });
    job.unwrap();
}

#[test]
fn a_stream_to_every_rank_has_batches_for_the_nodes_and_the_ranks_of_one() {
    for nodes in layouts(16, 32) {
        let sent = job(&nodes).run(|comm| {
            let (before, mut heard) = (comm.traffic(), BTreeSet::new());
            let produce = |outbox: &mut Outbox<'_, [usize; 2]>| {
                Ok((0..512).try_for_each(|dest| outbox.push(dest, [comm.rank(), dest]))?)
            };
            stream(comm, 1 << 20, produce, |[source, dest], _| {
                assert!(dest == comm.rank() && heard.insert(source));
                Ok(())
            })?;
            assert_eq!(heard.len(), 512);
            Ok(comm.traffic() - before)
        });
        // Each batch has a receipt. Straight to each rank, they would be 960 and 1,024.
        let sent = sent.unwrap();
        let far = sent.iter().map(|of| of.messages_sent_off_node).sum::<u64>() / 512;
        let all = sent.iter().map(|of| of.messages_sent).sum::<u64>() / 512;
        assert!(far <= 6 * 16 && all <= 6 * (16 + 32), "{far} of {all} messages leave the node");
    }
}

#[test]
fn items_that_handlers_push_on_arrive_through_a_small_budget() {
    for (seed, nodes) in (0..).zip(layouts(9, 9)) {
        let next = |rank: usize, hops: u32| (rank * 7 + hops as usize) % 81;
        let handled = job(&nodes).seed(seed).slow_rank(4).run(|comm| {
            let produce = |outbox: &mut Outbox<'_, u32>| {
                Ok((0..400).try_for_each(|item| outbox.push(item as usize % 7, item % 4))?)
            };
            let report = stream(comm, 4096, produce, |hops, outbox| match hops {
                0 => Ok(()),
                _ => Ok(outbox.push(next(comm.rank(), hops), hops - 1)?),
            })?;
            Ok(report.items_handled)
        });
        let mut expected = [0; 81];
        for item in 0..400 {
            (0..=item % 4).rev().fold(item as usize % 7, |rank, hops| {
                expected[rank] += 81;
                next(rank, hops)
            });
        }
        assert_eq!(handled.unwrap(), expected);
    }
}
