//! Messages and memory for each rank, as the job grows.

use hpc_bufsys::{BufferSystem, DirectedExchange, GhostPlan, Grid, Peers, Stencil, stream};
use hpc_comm::{Comm, Sim};

use crate::counting::usage;
use crate::round;

const SIZES: [usize; 3] = [64, 512, 4096];

/// Six ranks, on and off the node.
fn neighbours(comm: &Comm) -> [usize; 6] {
    let size = comm.size();
    [1, 5, 30, size - 30, size - 5, size - 1].map(|offset| (comm.rank() + offset) % size)
}

fn job(ranks: usize) -> Sim {
    Sim::new(ranks).ranks_per_node(if ranks > 64 { 64 } else { 16 })
}

#[test]
fn four_thousand_ranks_run_a_barrier_and_a_neighbour_round() {
    let heard = Sim::new(4096).ranks_per_node(64).seed(7).run(|comm| {
        comm.barrier()?;
        let mut buffers = BufferSystem::new(comm, Peers::symmetric(neighbours(comm)))?;
        Ok(round(&mut buffers, &neighbours(comm), 1000)?)
    });
    assert_eq!(heard.unwrap(), [6; 4096]);
}

#[test]
fn a_declared_round_is_one_message_a_peer_and_memory_follows_the_peers() {
    let bytes_per_rank = SIZES.map(|ranks| {
        let held = job(ranks).run(|comm| {
            let live = || comm.barrier().map(|()| usage().live);
            let (before, _) = (live()?, comm.barrier()?);
            let mut buffers = BufferSystem::new(comm, Peers::symmetric(neighbours(comm)))?;
            for _ in 0..4 {
                let before = comm.traffic();
                round(&mut buffers, &neighbours(comm), 100)?;
                assert_eq!((comm.traffic() - before).messages_sent, 6);
            }
            let (after, _) = (live()?, comm.barrier()?);
            Ok(after - before)
        });
        held.unwrap()[0] / ranks as isize
    });
    // On the heap, each pair's shm buffers take two pages.
    assert!(bytes_per_rank.iter().all(|&bytes| bytes < 6 * 10_000), "{bytes_per_rank:?}");
}

#[test]
fn a_discovered_round_adds_a_logarithm_to_the_messages_sent() {
    for ranks in SIZES {
        let sent = job(ranks).run(|comm| {
            let mut buffers = BufferSystem::new(comm, Peers::discover())?;
            let before = comm.traffic();
            assert_eq!(round(&mut buffers, &neighbours(comm), 100)?, 6);
            Ok((comm.traffic() - before).messages_sent)
        });
        // The barrier's trees have two messages for each rank, of which a node's root sends most.
        let (sent, steps) = (sent.unwrap(), u64::from(ranks.ilog2()));
        assert!(sent.iter().all(|sent| (7..=9 + steps).contains(sent)), "{sent:?}");
        assert!(sent.iter().sum::<u64>() < 9 * ranks as u64);
    }
}

#[test]
fn a_stream_adds_a_logarithm_to_its_batches_and_receipts() {
    for ranks in [64, 512] {
        let sent = job(ranks).run(|comm| {
            let (before, ranks) = (comm.traffic(), neighbours(comm));
            let mut pushes = (0..600).map(|item| (ranks[item % 6], item));
            let produce = |outbox: &mut hpc_bufsys::Outbox<'_, usize>| {
                Ok(pushes.try_for_each(|(rank, item)| outbox.push(rank, item))?)
            };
            assert_eq!(stream(comm, 1 << 20, produce, |_, _| Ok(()))?.items_handled, 600);
            Ok((comm.traffic() - before).messages_sent)
        });
        let most = sent.unwrap().into_iter().max().unwrap();
        assert!(most <= 12 + 4 * u64::from(ranks.ilog2()), "{most} on {ranks} ranks");
    }
}

#[test]
fn ghost_plans_migrations_and_directions_cost_what_their_peers_do() {
    let costs = [64, 1024].map(|ranks| {
        let job = Sim::new(ranks).ranks_per_node(8).run(|comm| {
            let wanted = neighbours(comm).map(|rank| 1000 * rank as u64 + 7);
            let before = comm.traffic();
            let mut plan = GhostPlan::from_global(comm, 1000, &wanted)?;
            let set_up = comm.traffic() - before;
            let mut buffers = BufferSystem::new(comm, Peers::symmetric(neighbours(comm)))?;
            let mut halo =
                DirectedExchange::new(comm, &Grid::new(ranks, [true; 3])?, Stencil::Corners)?;
            let before = comm.traffic();
            plan.forward(&[0_u8; 1000], &mut [0; 6])?;
            buffers.migrate(&mut neighbours(comm).to_vec(), |&rank| rank)?;
            halo.send_all(|_, _| Ok(()))?.recv()?;
            assert_eq!((comm.traffic() - before).messages_sent, 6 + 6 + 26);
            Ok(set_up.messages_sent.max(set_up.bytes_received / 8))
        });
        job.unwrap().into_iter().max().unwrap()
    });
    assert!(costs[1] < 2 * costs[0], "the set-up grows from {} to {}", costs[0], costs[1]);
}
