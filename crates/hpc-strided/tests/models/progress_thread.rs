//! Windows whose owners stay outside the library: in the simulator, and on real threads.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use hpc_comm::internal::progress::stay_away;
use hpc_comm::{BoxError, Comm, Sim, Threads};
use hpc_strided::{Section, Window};

const NODES: [usize; 5] = [0, 1, 0, 2, 1];

/// Rank 0 makes no call that could serve its window until all others are done with it.
fn use_an_absent_owner(comm: &Comm, done: &AtomicUsize) -> Result<Vec<i64>, BoxError> {
    let window = Window::<i64>::with_mutexes(comm, 2000, 1)?.open()?;
    let (rma, rank) = (window.rma(), comm.rank());
    if rank == 0 {
        while done.load(SeqCst) < comm.size() - 1 {
            stay_away(comm)?;
        }
    } else {
        let (guard, mut value) = (rma.lock(0, 0)?, [0]);
        rma.get(0, 0..1, &mut value)?;
        rma.put(0, 0..1, [value[0] + 1])?;
        guard.unlock()?;
        rma.fetch_add(0, 1, 1)?;
        rma.accumulate(0, Section::new(2, &[500], &[2])?, vec![1; 500], 1)?;
        (0..9).try_for_each(|_| rma.accumulate(0, [3], [1], 1))?;
        let own = 1200 + 150 * rank..1350 + 150 * rank;
        rma.put(0, own.clone(), vec![7; 150])?;
        let mut back = vec![0; 150];
        rma.get(0, own, &mut back)?;
        assert_eq!(back, [7; 150]);
        rma.flush(0)?;
        done.fetch_add(1, SeqCst);
    }
    let window = window.close()?;
    Ok([0, 1, 2, 3, 1000, 1949].map(|index| window.local()[index]).into())
}

const EXPECTED: [i64; 6] = [4, 4, 4, 36, 4, 7];

#[test]
fn the_simulated_thread_serves_an_absent_owner_and_nothing_else_does() {
    for seed in 0..40 {
        let sim =
            Sim::new(5).nodes(NODES).seed(seed).message_limit([100, 1 << 20][seed as usize % 2]);
        let (sim, done) = (sim.mpi_windows(seed % 4 == 3), AtomicUsize::new(0));
        let ranks = sim.progress_thread(true).run(|comm| use_an_absent_owner(comm, &done));
        assert_eq!(ranks.unwrap()[0], EXPECTED);
    }
    let (sim, done) = (Sim::new(5).nodes(NODES).step_budget(20_000), AtomicUsize::new(0));
    let report = sim.run(|comm| use_an_absent_owner(comm, &done)).unwrap_err().to_string();
    assert!(report.contains("has not ended after 20000 steps"), "{report}");
}

#[test]
fn a_real_thread_serves_an_absent_owner() {
    for limit in [100, 1 << 20] {
        let job = Threads::new(5).nodes(NODES).message_limit(limit).progress_thread(true);
        let done = AtomicUsize::new(0);
        assert_eq!(job.run(|comm| use_an_absent_owner(comm, &done)).unwrap()[0], EXPECTED);
    }
}

#[test]
fn what_the_thread_has_served_counts_as_the_owner_s_traffic() {
    let traffic = |has_thread| {
        let sim = Sim::new(2).ranks_per_node(1).progress_thread(has_thread);
        let job = sim.run(|comm| {
            let window = Window::<i64>::new(comm, 1000)?.open()?;
            window.rma().get(0, 0..1000 * comm.rank(), &mut vec![0; 1000 * comm.rank()])?;
            window.close()?;
            Ok(comm.traffic())
        });
        job.unwrap()[0]
    };
    assert!(traffic(true).bytes_sent_off_node > 8000);
    assert_eq!(traffic(true), traffic(false));
}

#[test]
fn the_watchdogs_find_a_deadlock_of_mutexes_and_no_other() {
    for (seed, is_crossed) in (0..24).zip([false, true].into_iter().cycle()) {
        let sim = Sim::new(2).ranks_per_node(1).seed(seed).progress_thread(true).with_watchdogs();
        let outcome = sim.run(|comm| {
            let window = Window::<i32>::with_mutexes(comm, 0, 1)?.open()?;
            let first = window.rma().lock(1 - comm.rank(), 0)?;
            window.rma().barrier()?;
            let _still_held = is_crossed.then_some(first);
            Ok(window.rma().lock(comm.rank(), 0)?.unlock()?)
        });
        match outcome {
            Ok(_) => assert!(!is_crossed),
            Err(report) => {
                assert!(is_crossed && report.to_string().contains("in a mutex"), "{report}")
            }
        }
    }
}

#[test]
fn an_idle_window_costs_no_polls_and_a_dropped_one_no_memory() {
    let job = Sim::new(2).ranks_per_node(1).run(|comm| {
        let open = |_| Window::<u8>::new(comm, 1)?.open();
        let windows = (0..300).map(open).collect::<Result<Vec<_>, _>>()?;
        let polls = hpc_comm::internal::progress::task_polls(comm);
        windows[150].rma().get(1 - comm.rank(), 0..1, &mut [0])?;
        comm.barrier()?;
        Ok(hpc_comm::internal::progress::task_polls(comm) - polls)
    });
    assert_eq!(job.unwrap(), [0, 0]);

    let peak = |windows| {
        let churn = |comm: &Comm| {
            let one = |_| Window::<u8>::new(comm, 100_000)?.open()?.rma().put(0, 0..1, [1]);
            Ok((0..windows).try_for_each(one)?)
        };
        let sim = Sim::new(3).ranks_per_node(2);
        allocation_counter::measure(|| drop(sim.run(churn).unwrap())).bytes_max
    };
    assert!(peak(500) < 2 * peak(5));
}
