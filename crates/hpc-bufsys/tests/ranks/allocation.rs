//! What a rank asks of its allocator. Simulated ranks share one thread's count, so they stay out.

use hpc_bufsys::{BufferSystem, GhostPlan, Peers, Ranks, Size};
use hpc_comm::testing::RankTest;
use hpc_comm::{Comm, rank_tests};

use crate::counting::usage;
use crate::{Outcome, ring};

pub fn tests() -> Vec<RankTest> {
    let tests = rank_tests![
        a_warm_round_allocates_nothing,
        nor_do_the_threads_that_pack,
        nor_do_warm_ghost_rounds_and_migrations
    ];
    tests.into_iter().map(RankTest::without_simulator).collect()
}

fn a_warm_round_allocates_nothing(comm: &Comm) -> Outcome {
    let (next, previous) = ring(comm);
    let (ranks, edge) = ([next, previous, comm.rank()], [0.5; 300]);
    let size = Size::new().value::<u8>().slice::<f64>(edge.len());
    let sized = ranks.iter().fold(Peers::symmetric(ranks), |all, &rank| all.expecting(rank, size));
    for peers in [Peers::symmetric(ranks), sized] {
        let mut buffers = BufferSystem::new(comm, peers)?;
        // A pool or a queue may still grow when messages first overlap in a new way.
        let mut allocations = [0; 6];
        for count in &mut allocations {
            let before = usage().allocations;
            for _ in 0..70 {
                buffers.to_each().for_each(|mut buffer| _ = buffer.put(&1_u8).put_slice(&edge));
                let mut round = buffers.send_all()?;
                while let Some(mut message) = round.recv()? {
                    assert_eq!((message.get()?, message.get_slice()?), (1_u8, &edge[..]));
                }
            }
            *count = usage().allocations - before;
        }
        assert!(allocations[0] > 0 && allocations.contains(&0), "{allocations:?}");
    }
    Ok(())
}

fn nor_do_the_threads_that_pack(comm: &Comm) -> Outcome {
    let mut buffers = BufferSystem::new(comm, Peers::symmetric(Ranks::all()))?;
    for step in 0..6 {
        let open: Vec<_> = buffers.to_each().collect();
        let pack = || {
            let before = usage().allocations;
            open.into_iter().for_each(|mut buffer| _ = buffer.put_slice(&[0.5; 300]));
            usage().allocations - before
        };
        let allocations = std::thread::scope(|scope| scope.spawn(pack).join().unwrap());
        assert_eq!(allocations > 0, step == 0);
        buffers.send_all()?.finish()?;
    }
    Ok(())
}

fn nor_do_warm_ghost_rounds_and_migrations(comm: &Comm) -> Outcome {
    let (next, previous) = ring(comm);
    let wanted =
        Vec::from_iter((0..100).map(|ghost| ([next, previous][ghost / 50], ghost * ghost % 97)));
    let mut plan = GhostPlan::from_owners(comm, 100, &wanted)?;
    let mut buffers = BufferSystem::new(comm, Peers::symmetric([next, previous]))?;
    let (mut own, mut ghosts, mut items) = ([0.0; 100], [0.0; 100], vec![0_u8; 100]);
    items[50..].fill(1);
    let mut allocations = [0; 6];
    for count in &mut allocations {
        let before = usage().allocations;
        for _ in 0..70 {
            plan.forward(&own, &mut ghosts)?;
            plan.reverse(&ghosts, &mut own, hpc_collectives::Sum)?;
            buffers.migrate(&mut items, |&item| [next, previous][usize::from(item)])?;
        }
        *count = usage().allocations - before;
    }
    assert!(allocations[0] > 0 && allocations.contains(&0), "{allocations:?}");
    Ok(())
}
