//! Ranks that stop calling the library, or fail, while others depend on them.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use hpc_comm::{Sim, Threads};
use hpc_strided::ndarray::Ix1;
use hpc_strided::{DistributedArray, Distribution, Ghosts, Section, Window};

/// Rank 2's puts keep busy the stripe that holds the mutex's word.
#[test]
fn a_guard_dropped_on_the_node_needs_no_further_call() {
    const LEN: usize = 1 << 20;
    const ROUNDS: usize = 20;
    let (taken, puts) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let job = Threads::new(3).run(|comm| {
        let (mut window, data) = (Window::<u8>::with_mutexes(comm, LEN, 1)?, vec![1; LEN]);
        Ok(window.epoch(|rma| {
            for round in 0..ROUNDS {
                let guard = (comm.rank() == 0).then(|| rma.lock(0, 0)).transpose()?;
                let puts_before = puts.load(SeqCst);
                rma.barrier()?;
                let give_up = Instant::now() + Duration::from_secs(30);
                match comm.rank() {
                    0 => {
                        while puts.load(SeqCst) == puts_before {
                            std::thread::yield_now();
                        }
                        drop(guard);
                        while taken.load(SeqCst) == round {
                            if Instant::now() > give_up {
                                return Err("the mutex is still held".into());
                            }
                            std::thread::yield_now();
                        }
                    }
                    1 => {
                        rma.lock(0, 0)?.unlock()?;
                        taken.fetch_add(1, SeqCst);
                    }
                    _ => {
                        for _ in 0..20 {
                            rma.put(0, 0..LEN, &data)?;
                            puts.fetch_add(1, SeqCst);
                        }
                    }
                }
                rma.barrier()?;
            }
            Ok(())
        })?)
    });
    job.unwrap();
}

/// Rank 1 never starts the update, so its next one would be paired with rank 0's old one.
#[test]
fn an_array_refuses_updates_after_one_that_failed() {
    for (nodes, is_dropped) in [([0, 0], false), ([0, 1], false), ([0, 0], true), ([0, 1], true)] {
        let job = Threads::new(2).nodes(nodes).run(|comm| {
            let (distribution, ghosts) = (Distribution::new(&[4], 2)?, [Ghosts::Periodic(1)]);
            let mut array =
                DistributedArray::<i64, Ix1>::with_ghosts(comm, &distribution, &ghosts)?;
            let failed = Window::<i64>::new(comm, 0)?.epoch(|_| {
                if comm.rank() == 1 {
                    comm.recv::<u8>(0)?;
                    return Err("no".into());
                }
                let update = array.iupdate_ghosts()?;
                comm.send(1, &[0_u8])?;
                if is_dropped {
                    comm.recv::<u8>(1)?;
                }
                Ok(update.wait()?)
            });
            assert_eq!(failed.unwrap_err().to_string(), "rank 1 failed: no");
            if comm.rank() == 0 {
                let error = array.update_ghosts().unwrap_err().to_string();
                assert!(error.contains("an earlier ghost update of this array failed"), "{error}");
            }
            Ok(comm.barrier()?)
        });
        job.unwrap();
    }
}

#[test]
fn an_epoch_after_the_end_of_the_job_is_an_error() {
    let refusal = std::cell::RefCell::new(String::new());
    let job = Sim::new(2).run(|comm| {
        let mut window = Window::<u8>::with_mutexes(comm, 1, 1)?;
        let first = window.epoch(|rma| match comm.rank() {
            0 => Ok(rma.barrier()?),
            _ => comm.abort("enough"),
        });
        assert!(first.is_err());
        *refusal.borrow_mut() = window.epoch(|_| Ok(())).unwrap_err().to_string();
        Ok(())
    });
    assert!(job.is_err() && refusal.borrow().contains("the job has ended"), "{refusal:?}");
}

/// Rank 0 leaves the epoch first, and serves the mutex for three more seconds.
#[test]
fn a_long_queue_for_a_mutex_is_no_deadlock() {
    let job = Threads::new(32).ranks_per_node(8).run(|comm| {
        Ok(Window::<u8>::with_mutexes(comm, 0, 1)?.epoch(|rma| {
            let guard = rma.lock(0, 0)?;
            std::thread::sleep(Duration::from_millis(100));
            Ok(guard.unlock()?)
        })?)
    });
    job.unwrap();
}

/// The column has an element in each stripe, and the other ranks stop only once it has been read.
#[test]
fn a_get_across_all_stripes_ends_while_others_keep_accumulating() {
    const ROW: usize = 8 << 10;
    for nodes in [[0; 9], [0, 0, 0, 0, 0, 0, 0, 0, 1]] {
        let (gets, give_up) = (AtomicUsize::new(0), Instant::now() + Duration::from_secs(30));
        let job = Threads::new(9).nodes(nodes).run(|comm| {
            let (column, row) = (Section::new(0, &[8], &[ROW as isize])?, vec![1.0; ROW]);
            Ok(Window::<f64>::new(comm, 8 * ROW)?.epoch(|rma| {
                while gets.load(SeqCst) < 20 && Instant::now() < give_up {
                    match comm.rank() {
                        8 => rma
                            .get(0, &column, &mut [0.0; 8])
                            .map(|()| gets.fetch_add(1, SeqCst))
                            .map(drop)?,
                        own => rma.accumulate(0, own * ROW..(own + 1) * ROW, &row[..], 1.0)?,
                    }
                }
                Ok(Instant::now() < give_up)
            })?)
        });
        assert_eq!(job, Ok(vec![true; 9]));
    }
}
