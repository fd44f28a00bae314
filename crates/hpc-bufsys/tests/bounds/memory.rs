//! The heap of a whole simulated job, whose shared memory lies there too.

use hpc_bufsys::{BufferSystem, Outbox, Peers, Ranks, stream};
use hpc_comm::{BoxError, Comm, Sim};

use crate::counting::usage;
use crate::round;

/// Every pair of routes: to oneself, on the node and off it.
const ALL: [usize; 3] = [0, 1, 2];

fn job() -> Sim {
    Sim::new(3).nodes([0, 0, 1])
}

/// The bytes that the job holds while no rank is in a round.
fn live(comm: &Comm) -> Result<isize, BoxError> {
    comm.barrier()?;
    let live = usage().live;
    Ok(comm.barrier().map(|()| live)?)
}

#[test]
fn forty_thousand_rounds_keep_memory_level() {
    for peers in [Peers::symmetric(Ranks::all()), Peers::discover()] {
        let growth = job().run(|comm| {
            let (mut buffers, mut warm) = (BufferSystem::new(comm, peers.clone())?, 0);
            for step in 0..40_000 {
                assert_eq!(round(&mut buffers, &ALL, step % 100)?, 3);
                if step == 2000 {
                    warm = live(comm)?;
                }
            }
            Ok(live(comm)? - warm)
        });
        let growth = growth.unwrap()[0];
        assert!(growth < 8000, "{growth} bytes with {peers:?}");
    }
}

#[test]
fn huge_rounds_give_their_memory_back() {
    const HUGE: usize = 4 << 20;
    // One goes by message, and several get shm buffers. Idle links must let go too.
    let cases = [(1, &ALL[..]), (5, &ALL), (5, &[])];
    let (declared, discovered) = (Peers::symmetric(Ranks::all()), Peers::discover());
    for ((huge_rounds, later), peers) in cases.into_iter().zip([&declared, &declared, &discovered])
    {
        let held = job().run(|comm| {
            let mut buffers = BufferSystem::new(comm, peers.clone())?;
            let before = live(comm)?;
            (0..huge_rounds).try_for_each(|_| round(&mut buffers, &ALL, HUGE).map(drop))?;
            let during = live(comm)? - before;
            (0..1000).try_for_each(|_| round(&mut buffers, later, 10).map(drop))?;
            Ok((during, live(comm)? - before))
        });
        let (during, after) = held.unwrap()[0];
        assert!(during > HUGE as isize && after < 100_000, "{during}, then {after} bytes");
    }
}

#[test]
fn a_stream_holds_its_budget_however_much_is_pushed() {
    const BUDGET: usize = 64 << 10;
    let peaks = job().slow_rank(0).run(|comm| {
        let before = live(comm)?;
        let produce = |outbox: &mut Outbox<'_, [u64; 8]>| {
            Ok((0..200_000).try_for_each(|_| outbox.push(0, [0; 8]))?)
        };
        stream(comm, BUDGET, produce, |_, _| Ok(()))?;
        Ok(usage().peak - before)
    });
    // Three ranks push 600 budgets. The simulated wire and the receiver each hold a copy of a batch,
    // and the pool keeps the small buffers from which batches grew.
    let peak = peaks.unwrap().into_iter().max().unwrap() as usize;
    assert!((BUDGET..3 * 4 * BUDGET).contains(&peak), "{peak}");
}
