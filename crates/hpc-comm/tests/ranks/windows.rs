//! Byte windows and their epochs.

use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::collective::Signature;
use hpc_comm::internal::progress;
use hpc_comm::internal::window::{ByteWindow, Route, ViewMut};
use hpc_comm::testing::RankTest;
use hpc_comm::{Comm, Error, rank_tests};

use crate::{Outcome, pattern, ring};

pub fn tests() -> Vec<RankTest> {
    let any = rank_tests![
        puts_land_in_windows_of_odd_lengths,
        updates_under_the_lock_lose_nothing,
        a_failure_ends_the_waits_of_the_others,
        a_failure_reaches_ranks_inside_a_collective,
        windows_can_be_dropped_in_any_order,
        a_window_beyond_memory_is_an_error_on_all,
        a_lease_keeps_others_out,
        a_new_window_is_zero_and_shares_nothing_with_one_that_any_rank_still_has,
    ];
    let several = rank_tests![epochs_on_different_windows_are_an_error];
    any.into_iter().chain(several.into_iter().map(|test| test.at_least_ranks(2))).collect()
}

fn increment(_request: &[u8], bytes: ViewMut<'_>, answer: &mut Buffer) {
    let bytes = bytes.whole();
    answer.assign(bytes);
    *bytemuck::from_bytes_mut::<u64>(bytes) += 1;
}

fn window(comm: &Comm, len: usize) -> Result<ByteWindow, Error> {
    ByteWindow::new(comm, &Signature::new("a test window"), len, None, None, increment)
}

fn puts_land_in_windows_of_odd_lengths(comm: &Comm) -> Outcome {
    let (len_of, (next, previous)) = (|rank: usize| [200_003, 0, 9][rank % 3], ring(comm));
    let mut window = window(comm, len_of(comm.rank()))?;
    assert!(window.local() == vec![0; len_of(comm.rank())]);
    window.epoch(|epoch| {
        let (data, mut back) = (pattern(comm.rank(), len_of(next)), vec![0; len_of(next)]);
        epoch.put(next, 0, &data)?;
        epoch.flush(Some(next))?;
        epoch.get(next, 0, &mut back)?;
        assert!(back == data);
        Ok(())
    })?;
    assert!(window.local() == pattern(previous, len_of(comm.rank())));
    Ok(window.close()?)
}

fn updates_under_the_lock_lose_nothing(comm: &Comm) -> Outcome {
    let mut window = window(comm, 8)?;
    window.epoch(|epoch| {
        for round in 0..200 {
            match (epoch.route(0), round % 2) {
                (Route::Direct, _) => {
                    epoch.write(0, 0..8, |bytes| increment(&[], bytes, &mut Buffer::new()))?
                }
                (_, 0) => epoch.post(0, 0..8, Buffer::new())?,
                _ => {
                    assert!(epoch.answer(epoch.ask(0, 0..8, Buffer::new())?)?.pop::<u64>() >= round)
                }
            }
        }
        Ok(())
    })?;
    let expected = if comm.rank() == 0 { 200 * comm.size() as u64 } else { 0 };
    assert_eq!(window.local(), expected.to_ne_bytes());
    Ok(())
}

fn a_failure_ends_the_waits_of_the_others(comm: &Comm) -> Outcome {
    let (mut window, last) = (window(comm, 8)?, comm.size() - 1);
    for attempt in 0..3 {
        let result = window.epoch(|_| match comm.rank() == last {
            true => Err(format!("attempt {attempt}").into()),
            false => Ok(progress::wait(comm, "a flag", || None::<()>)?),
        });
        assert_eq!(
            result.unwrap_err().to_string(),
            format!("rank {last} failed: attempt {attempt}")
        );
        window.epoch(|epoch| Ok(epoch.put(0, 0, &[])?))?;
    }
    Ok(())
}

fn a_failure_reaches_ranks_inside_a_collective(comm: &Comm) -> Outcome {
    let (mut window, last) = (window(comm, 8)?, comm.size() - 1);
    let result =
        window.epoch(|_| if comm.rank() == last { Err("no".into()) } else { Ok(comm.barrier()?) });
    assert_eq!(result.unwrap_err().to_string(), format!("rank {last} failed: no"));
    assert_eq!(window.local(), [0; 8]);
    Ok(comm.barrier()?)
}

fn epochs_on_different_windows_are_an_error(comm: &Comm) -> Outcome {
    let mut windows = [window(comm, 8)?, window(comm, 8)?];
    let result = windows[comm.rank().min(1)].epoch(|_| Ok(()));
    assert!(matches!(result, Err(Error::Mismatch { subject, .. }) if subject == "window"));
    Ok(windows[0].epoch(|_| Ok(()))?)
}

fn windows_can_be_dropped_in_any_order(comm: &Comm) -> Outcome {
    let half = comm.split(comm.rank() % 2, 0)?;
    for _ in 0..2 {
        let mut windows = [window(comm, 8)?, window(&half, 8)?, window(comm, 8)?];
        windows.rotate_left(comm.rank() % 3);
    }
    let mut window = window(&half, 1)?;
    window.epoch(|epoch| Ok(epoch.put(ring(&half).0, 0, &[comm.rank() as u8 % 2 + 1])?))?;
    assert_eq!(window.local(), [comm.rank() as u8 % 2 + 1]);
    Ok(())
}

fn a_window_beyond_memory_is_an_error_on_all(comm: &Comm) -> Outcome {
    for len in [1 << 46, usize::MAX] {
        let error = window(comm, if comm.rank() == comm.size() - 1 { len } else { 8 })
            .err()
            .ok_or("it was made")?;
        assert!(error.to_string().contains("cannot allocate a segment of"), "{error}");
    }
    Ok(comm.barrier()?)
}

fn a_lease_keeps_others_out(comm: &Comm) -> Outcome {
    let mut window = window(comm, 1 << 20)?;
    let mut lease = window.epoch(|epoch| {
        let lease = epoch.try_lease(10..100_000).ok_or("locked")?;
        assert_eq!(epoch.try_read(comm.rank(), 99_999..1 << 20, |_| ()), None);
        assert_eq!(epoch.try_write(comm.rank(), 500_000..1 << 20, |_| ()), Some(()));
        Ok(lease)
    })?;
    lease[0] = 5;
    let peek = std::panic::AssertUnwindSafe(|| window.local().len());
    assert!(std::panic::catch_unwind(peek).is_err());
    drop(lease);
    assert_eq!(window.local()[10], 5);
    Ok(())
}

/// Small windows take over each other's segments.
fn a_new_window_is_zero_and_shares_nothing_with_one_that_any_rank_still_has(
    comm: &Comm,
) -> Outcome {
    let (mut random, mut kept) = (fastrand::Rng::with_seed(comm.rank() as u64), Vec::new());
    for round in 1..40 {
        // The ranks' parts change places while their sum stays.
        let len_of = |rank: usize| 5000 * (1 + (rank + usize::from(round) / 10) % 2);
        let (mut window, (next, _)) = (window(comm, len_of(comm.rank()))?, ring(comm));
        assert!(window.local().iter().all(|&byte| byte == 0));
        window.epoch(|epoch| Ok(epoch.put(next, 0, &vec![round; len_of(next)])?))?;
        kept.push((round, window));
        assert!(kept.iter().all(|(round, old)| old.local().iter().all(|byte| byte == round)));
        kept.retain(|_| random.u8(..4) == 0);
    }
    Ok(())
}
