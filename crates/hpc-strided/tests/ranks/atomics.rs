//! Atomics, flags, and the order of calls.

use hpc_comm::testing::RankTest;
use hpc_comm::{Comm, rank_tests};
use hpc_strided::num_complex::Complex64;
use hpc_strided::{Op, Section, Window};

use crate::{Outcome, ring};

pub fn tests() -> Vec<RankTest> {
    rank_tests![
        fetch_add_hands_out_each_ticket_once,
        a_counter_stays_atomic_beside_every_other_update,
        small_operations_keep_their_order,
        exactly_one_compare_swap_wins,
        compare_swap_works_at_every_width,
        polling_a_flag_ends,
        a_flag_follows_its_data,
        a_flush_makes_data_visible_to_third_ranks,
        an_atomic_get_never_sees_half_an_element,
        a_target_that_only_waits_still_serves,
    ]
}

fn fetch_add_hands_out_each_ticket_once(comm: &Comm) -> Outcome {
    let mut window = Window::<i64>::new(comm, 1 + 30 * comm.size())?;
    window.epoch(|rma| {
        let tickets = (0..30).map(|_| Ok(1 + rma.fetch_add(0, 0, 1)? as usize));
        let tickets = tickets.collect::<Result<Vec<_>, hpc_strided::Error>>()?;
        assert!(tickets.is_sorted());
        Ok(rma.accumulate(0, tickets, [1; 30], 1)?)
    })?;
    assert!(comm.rank() > 0 || window.local()[1..].iter().all(|&takers| takers == 1));
    Ok(())
}

fn a_counter_stays_atomic_beside_every_other_update(comm: &Comm) -> Outcome {
    const ROUNDS: i32 = 40;
    let mut window = Window::<i32>::new(comm, 8)?;
    let odd = Section::new(1, &[4], &[2])?;
    for epoch in 1..=2 {
        window.epoch(|rma| {
            for _ in 0..ROUNDS {
                (0..3).try_for_each(|_| rma.fetch_add(0, 3, 1).map(drop))?;
                rma.accumulate(0, 0..8, [1; 8], 2)?;
                rma.accumulate(0, [3, 4, 3], [1; 3], 1)?;
                let (mut old, mut now) = ([0; 4], [0; 4]);
                rma.fetch_accumulate(0, &odd, [1; 4], Op::Sum, &mut old)?;
                rma.atomic_get(0, &odd, &mut now)?;
                assert!(old.iter().zip(now).all(|(&old, now)| old < now));
            }
            let total = 8 * ROUNDS * comm.size() as i32 * epoch;
            (comm.rank() == 0).then(|| rma.wait_until(3, |count| count == total)).transpose()?;
            Ok(())
        })?;
        let expected =
            [2, 3, 2, 8, 3, 3, 2, 3].map(|each| each * ROUNDS * comm.size() as i32 * epoch);
        assert!(comm.rank() > 0 || window.local() == expected, "{:?}", window.local());
    }
    Ok(())
}

/// Each rank works on the next rank's elements alone, so a copy of them is the model.
fn small_operations_keep_their_order(comm: &Comm) -> Outcome {
    let (mut window, next) = (Window::<u16>::new(comm, 400)?, ring(comm).0);
    let (mut model, mut rng) = ([0_u16; 400], fastrand::Rng::with_seed(5));
    window.epoch(|rma| {
        for step in 0..300 {
            let longest = if step % 20 == 0 { 300 } else { 12 };
            let (start, data) = (rng.usize(..20), vec![step; rng.usize(1..longest)]);
            let range = start..start + data.len();
            match rng.u8(..16) {
                0 => rma.flush(next)?,
                1 => {
                    let mut found = data;
                    rma.get(next, &range, &mut found)?;
                    assert_eq!(found, model[range]);
                }
                2..6 => {
                    rma.accumulate(next, &range, data, 1)?;
                    model[range].iter_mut().for_each(|value| *value += step);
                }
                _ => {
                    rma.put(next, &range, data)?;
                    model[range].fill(step);
                }
            }
        }
        Ok(())
    })?;
    assert_eq!(window.local(), model);
    Ok(())
}

/// Open MPI 4's default component crashes in a compare-and-swap of 64 bits.
fn exactly_one_compare_swap_wins(comm: &Comm) -> Outcome {
    let (mut window, me) = (Window::<i64>::new(comm, 2)?, comm.rank() as i64 + 1);
    Ok(window.epoch(|rma| {
        let old = rma.compare_swap(0, 0, 0, me)?;
        rma.fetch_add(0, 1, i64::from(old == 0))?;
        rma.barrier()?;
        assert_eq!(rma.iget(0, 0..2, [0; 2])?.wait()?, [if old == 0 { me } else { old }, 1]);
        Ok(())
    })?)
}

fn compare_swap_works_at_every_width(comm: &Comm) -> Outcome {
    macro_rules! check {
        ($($type:ty),*) => {$(
            let (mut window, next) = (Window::<$type>::new(comm, 3)?, ring(comm).0);
            window.epoch(|rma| {
                assert_eq!(rma.compare_swap(next, 1, 0, <$type>::MAX)?, 0);
                assert_eq!(rma.compare_swap(next, 1, 0, 5)?, <$type>::MAX);
                assert_eq!(rma.compare_swap(next, 1, <$type>::MAX, 6)?, <$type>::MAX);
                Ok(())
            })?;
            assert_eq!(window.local(), [0, 6, 0]);
        )*};
    }
    check!(u8, i8, i16, u32, i32, u64, i64);
    Ok(())
}

fn polling_a_flag_ends(comm: &Comm) -> Outcome {
    let (mut window, last) = (Window::<i32>::new(comm, 3)?, comm.size() - 1);
    Ok(window.epoch(|rma| {
        if comm.rank() == last {
            rma.put(0, 0..2, [7, 8])?;
            rma.put(0, 2..3, [1])?;
        }
        let (mut flag, mut data) = ([0], [0; 2]);
        while flag == [0] {
            rma.get(0, 2..3, &mut flag)?;
        }
        rma.get(0, 0..2, &mut data)?;
        assert_eq!(data, [7, 8]);
        Ok(())
    })?)
}

/// On MPI's route, the first layout travels as a message and the second does not.
fn a_flag_follows_its_data(comm: &Comm) -> Outcome {
    const LEN: usize = 10_000;
    let (mut window, (next, previous)) = (Window::<i64>::new(comm, 2 + 2 * LEN)?, ring(comm));
    Ok(window.epoch(|rma| {
        for round in 1..=6 {
            let section = Section::new(2, &[LEN], &[1 + round as isize % 2])?;
            rma.put_with_flag(next, &section, vec![round; LEN], 0, round)?;
            assert_eq!(rma.wait_until(0, |flag| flag >= round)?, round);
            assert!(rma.iget(comm.rank(), &section, vec![0; LEN])?.wait()? == [round; LEN]);
            rma.swap(previous, 1, round)?;
            rma.wait_until(1, |read| read == round)?;
        }
        Ok(())
    })?)
}

fn a_flush_makes_data_visible_to_third_ranks(comm: &Comm) -> Outcome {
    let (mut window, (next, previous)) = (Window::<i64>::new(comm, 5001)?, ring(comm));
    Ok(window.epoch(|rma| {
        for round in 1..=2 {
            drop(rma.iput(next, 1..5001, vec![round + comm.rank() as i64; 5000])?);
            if round == 1 {
                rma.flush(next)?
            } else {
                rma.flush_all()?
            }
            rma.swap(previous, 0, round)?;
            rma.wait_until(0, |flag| flag == round)?;
            let theirs = rma.iget((next + 1) % comm.size(), 1..5001, vec![0; 5000])?.wait()?;
            assert!(theirs == [round + next as i64; 5000]);
            rma.barrier()?;
        }
        Ok(())
    })?)
}

fn an_atomic_get_never_sees_half_an_element(comm: &Comm) -> Outcome {
    let mut window = Window::<Complex64>::new(comm, 100)?;
    Ok(window.epoch(|rma| {
        let mut seen = [Complex64::ZERO; 100];
        for round in 0..20 {
            let part = (round * comm.size() + comm.rank()) as f64;
            rma.accumulate_with(0, 0..100, [Complex64::new(part, part); 100], Op::Replace)?;
            rma.atomic_get(0, 0..100, &mut seen)?;
            assert!(seen.iter().all(|value| value.re == value.im));
        }
        Ok(())
    })?)
}

/// Over TCP, a get waits until its target calls MPI. Every wait of this library does that.
fn a_target_that_only_waits_still_serves(comm: &Comm) -> Outcome {
    let (mut window, last) = (Window::<i32>::new(comm, 1)?, comm.size() - 1);
    window.local_mut()[0] = 42;
    Ok(window.epoch(|rma| {
        if comm.rank() == last {
            comm.send(0, &rma.iget(0, 0..1, [0])?.wait()?)?;
        }
        if comm.rank() == 0 {
            assert_eq!(comm.recv::<i32>(last)?, [42]);
        }
        Ok(())
    })?)
}
