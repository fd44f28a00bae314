//! Windows and arrays that are open outside a closure.

use hpc_comm::testing::RankTest;
use hpc_comm::{Comm, ErrorKind, rank_tests};
use hpc_strided::ndarray::{Array2, Ix2};
use hpc_strided::{DistributedArray, Distribution, OpenWindow, Window};

use crate::{Outcome, ring};

pub fn tests() -> Vec<RankTest> {
    let mut tests = rank_tests![
        many_are_open_at_once_and_close_in_any_shared_order,
        guards_and_requests_outlive_the_rma_that_made_them,
        a_failure_reaches_every_wait_and_the_close,
        peers_go_on_using_a_dropped_or_forgotten_window,
        dropping_releases_the_mutexes,
        an_array_keeps_its_ghosts_across_an_open_time,
    ];
    let for_several = rank_tests![
        closing_in_different_orders_is_an_error,
        closing_different_failed_windows_is_an_error,
        a_lock_that_another_windows_failure_cuts_short_fails_its_own,
    ];
    tests.extend(for_several.into_iter().map(|test| test.at_least_ranks(2)));
    tests
}

fn open(comm: &Comm, len: usize) -> Result<OpenWindow<i64>, hpc_strided::Error> {
    Window::with_mutexes(comm, len, 1)?.open()
}

fn many_are_open_at_once_and_close_in_any_shared_order(comm: &Comm) -> Outcome {
    let mut windows = Vec::new();
    for number in 0..6 {
        windows.push((number, open(comm, comm.size())?));
        // Every window so far gets one more addition from each rank, between the constructors.
        for (number, window) in &windows {
            window.rma().accumulate(*number % comm.size(), [comm.rank()], [1], 10)?;
        }
    }
    fastrand::Rng::with_seed(comm.size() as u64).shuffle(&mut windows);
    for (number, window) in windows {
        let expected = if number % comm.size() == comm.rank() { 60 - 10 * number } else { 0 };
        let closed = window.close()?;
        assert_eq!(closed.local(), vec![expected as i64; comm.size()]);
        assert_eq!(closed.open()?.close()?.local()[0], expected as i64);
    }
    Ok(())
}

fn guards_and_requests_outlive_the_rma_that_made_them(comm: &Comm) -> Outcome {
    let window = open(comm, 1)?;
    let guard = window.rma().lock(0, 0)?;
    let request = window.rma().iget(0, 0..1, [0])?;
    window.rma().put(0, 0..1, [request.wait()?[0] + 1])?;
    std::mem::forget(guard);
    // Only the close releases the forgotten guard, so the ranks pass one by one.
    let total = window.close()?.local()[0];
    assert_eq!(total, if comm.rank() == 0 { comm.size() as i64 } else { 0 });
    Ok(())
}

fn a_failure_reaches_every_wait_and_the_close(comm: &Comm) -> Outcome {
    let (window, other, last) = (open(comm, 1)?, open(comm, 1)?, comm.size() - 1);
    let expected = format!("rank {last} failed: the mesh is inverted");
    let outcome = match comm.rank() {
        rank if rank == last => {
            window.fail("the mesh is inverted");
            window.rma().put(0, 0..1, [1])
        }
        0 => other.rma().wait_until(0, |flag| flag == 1).map(drop),
        _ => window.rma().barrier(),
    };
    assert_eq!(outcome.unwrap_err().to_string(), expected);
    let error = window.close().unwrap_err();
    assert_eq!((error.to_string(), error.kind()), (expected, ErrorKind::PeerFailed));

    other.rma().fetch_add(0, 0, 1)?;
    assert_eq!(other.close()?.local()[0], if comm.rank() == 0 { comm.size() as i64 } else { 0 });
    Ok(())
}

fn peers_go_on_using_a_dropped_or_forgotten_window(comm: &Comm) -> Outcome {
    let ways: [fn(OpenWindow<i64>); 2] = [drop, std::mem::forget];
    for let_go in ways {
        let (window, last) = (open(comm, 3)?, comm.size() - 1);
        let window = if comm.rank() == 0 && last > 0 {
            let_go(window);
            None
        } else {
            Some(window)
        };
        // A new window must not take the memory of one that only some ranks have dropped.
        open(comm, 3)?.close()?;
        if let Some(window) = window.as_ref().filter(|_| comm.rank() == last) {
            window.rma().put(0, 0..2, [4, 5])?;
            assert_eq!(window.rma().fetch_add(0, 1, 1)?, 5);
        }
        comm.barrier()?;
    }
    Ok(())
}

fn dropping_releases_the_mutexes(comm: &Comm) -> Outcome {
    let (window, turns) = (open(comm, 1)?, Window::<i64>::new(comm, 1)?.open()?);
    std::mem::forget(window.rma().lock(0, 0)?);
    window.rma().accumulate(0, [0], [1], 1)?;
    let seen = window.rma().fetch_add(0, 0, 0)?;
    drop(window);
    turns.rma().accumulate(0, [0], [seen], 1)?;
    let (sum, size) = (turns.close()?.local()[0], comm.size() as i64);
    assert!(comm.rank() > 0 || sum == size * (size + 1) / 2);
    Ok(())
}

fn closing_in_different_orders_is_an_error(comm: &Comm) -> Outcome {
    let mut windows = vec![open(comm, 1)?, open(comm, 1)?];
    let error = windows.swap_remove(comm.rank().min(1)).close().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Disagreement);
    assert!(error.to_string().contains("disagree on the window"), "{error}");
    windows[0].rma().put(ring(comm).0, 0..1, [1])?;
    Ok(comm.barrier()?)
}

fn closing_different_failed_windows_is_an_error(comm: &Comm) -> Outcome {
    let mut windows = vec![open(comm, 1)?, open(comm, 1)?];
    let own = windows.swap_remove(comm.rank().min(1));
    drop(windows);
    own.fail("out of fuel");
    assert!(own.close().unwrap_err().to_string().contains("out of fuel"));
    Ok(comm.barrier()?)
}

fn a_lock_that_another_windows_failure_cuts_short_fails_its_own(comm: &Comm) -> Outcome {
    let (failing, locked) = (open(comm, 1)?, open(comm, 1)?);
    let guard = (comm.rank() == 0).then(|| locked.rma().lock(0, 0)).transpose()?;
    // The news may come before a rank has left the barrier.
    _ = comm.barrier();
    if comm.rank() == 1 {
        failing.fail("out of fuel");
        locked.rma().lock(0, 0).unwrap_err();
    }
    failing.close().unwrap_err();
    drop(guard);
    assert!(locked.close().unwrap_err().to_string().contains("out of fuel"));
    Ok(())
}

fn an_array_keeps_its_ghosts_across_an_open_time(comm: &Comm) -> Outcome {
    let distribution = Distribution::new(&[5, 7], comm.size())?;
    let ghosts = [hpc_strided::Ghosts::Periodic(1); 2];
    let array = DistributedArray::<i64, Ix2>::with_ghosts(comm, &distribution, &ghosts)?.open()?;
    array.rma().accumulate(&[0..5, 0..7], Array2::from_elem((5, 7), 1), 2)?;
    let mut array = array.close()?;
    array.update_ghosts()?;
    let is_filled = array.local_with_ghosts().iter().all(|&value| value == 2 * comm.size() as i64);
    assert!(is_filled || array.local().is_empty());
    Ok(())
}
