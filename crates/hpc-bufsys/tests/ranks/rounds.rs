//! Rounds that change size, overlap, or are left early.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Duration;

use hpc_bufsys::{BufferSystem, Error, Peers, Ranks};
use hpc_comm::testing::RankTest;
use hpc_comm::{Comm, rank_tests};
use rayon::prelude::*;

use crate::{Outcome, check_next_round, exchange, ring, ring_peers};

pub fn tests() -> Vec<RankTest> {
    let usual = rank_tests![
        a_peer_may_pack_nothing_in_some_rounds,
        discovered_messages_stay_in_their_rounds,
        a_round_that_is_left_early_is_drained_by_the_next,
        a_rank_may_only_send,
        systems_in_flight_finish_in_any_order,
        an_early_buffer_is_closed_for_the_round,
        threads_pack_and_unpack_side_by_side,
        a_system_may_be_dropped_in_mid_round,
    ];
    let large = rank_tests![messages_go_beyond_2_gib];
    let patient = |test: RankTest| test.large().time_limit(Duration::from_secs(600));
    usual.into_iter().chain(large.into_iter().map(patient)).collect()
}

fn a_peer_may_pack_nothing_in_some_rounds(comm: &Comm) -> Outcome {
    let ((next, previous), mut buffers) = (ring(comm), BufferSystem::new(comm, ring_peers(comm))?);
    for value in [Some(1), None, Some(3)].repeat(3) {
        if let Some(value) = &value {
            buffers.to(next)?.put(value);
        }
        assert_eq!(exchange(&mut buffers)?, [(previous, Vec::from_iter(value))]);
        let (counts, bytes) = (buffers.last_round(), if value.is_some() { 8 } else { 0 });
        assert_eq!((counts.messages_sent, counts.bytes_sent), (1, bytes));
        assert_eq!((counts.messages_received, counts.bytes_received), (1, bytes));
    }
    Ok(())
}

fn discovered_messages_stay_in_their_rounds(comm: &Comm) -> Outcome {
    let (rank, size) = (comm.rank(), comm.size());
    let mut buffers = BufferSystem::new(comm, Peers::discover())?;
    let dest = |round: usize, from: usize| (from * round / 3 + round) % (size + 1);
    for round in 0..if size <= 3 { 10_000 } else { 500 } {
        if rank == size / 2 && round % 100 == 0 {
            std::thread::sleep(Duration::from_micros(300));
        }
        if dest(round, rank) < size {
            buffers.to(dest(round, rank))?.put(&round);
        }
        let sources = (0..size).filter(|&from| dest(round, from) == rank);
        assert!(sources.map(|from| (from, vec![round])).eq(exchange(&mut buffers)?), "{round}");
    }
    Ok(())
}

fn a_round_that_is_left_early_is_drained_by_the_next(comm: &Comm) -> Outcome {
    for peers in [Peers::symmetric(Ranks::all()), Peers::discover()] {
        let mut buffers = BufferSystem::new(comm, peers)?;
        let pack = |buffers: &mut BufferSystem, step: usize| {
            (0..comm.size()).try_for_each(|dest| buffers.to(dest).map(|mut to| _ = to.put(&step)))
        };
        for step in 0..16 {
            pack(&mut buffers, usize::MAX)?;
            let mut round = buffers.send_all()?;
            let message = round.recv()?;
            match (step + comm.rank()) % 4 {
                0 => {}
                // Neither has a destructor today, and nothing may come to depend on one.
                #[allow(clippy::forget_non_drop)]
                1 => {
                    std::mem::forget(message);
                    std::mem::forget(round);
                }
                2 => {
                    let fails = move || resume_unwind(Box::new(round.recv().is_ok()));
                    assert!(catch_unwind::<_, ()>(AssertUnwindSafe(fails)).is_err());
                }
                _ => assert_eq!(round.finish()?.messages_received, comm.size() as u64),
            }
            pack(&mut buffers, step)?;
            assert!((0..comm.size()).map(|from| (from, vec![step])).eq(exchange(&mut buffers)?));
        }
    }
    Ok(())
}

fn a_rank_may_only_send(comm: &Comm) -> Outcome {
    let (is_root, others) = (comm.rank() == 0, 1..comm.size());
    let declared = match is_root {
        true => Peers::directed(Ranks::none(), Ranks::all_but_root()),
        false => Peers::directed(Ranks::root(), Ranks::none()),
    };
    for peers in [declared, Peers::discover()] {
        let mut buffers = BufferSystem::new(comm, peers)?;
        for step in 0..200 {
            if is_root {
                assert!(others.clone().map(|from| (from, vec![step])).eq(exchange(&mut buffers)?));
            } else {
                buffers.to(0)?.put(&step);
                let _ = buffers.send_all()?;
            }
        }
    }
    Ok(())
}

fn systems_in_flight_finish_in_any_order(comm: &Comm) -> Outcome {
    let (next, previous) = ring(comm);
    let peers = [Peers::discover(), Peers::discover(), ring_peers(comm)];
    let systems = peers.into_iter().map(|peers| BufferSystem::new(comm, peers));
    let mut systems = systems.collect::<Result<Vec<_>, _>>()?;
    for len in [1, 1, 1, 1, 30_000, 1] {
        let mut rounds = Vec::new();
        for (system, buffers) in systems.iter_mut().enumerate() {
            buffers.to(next)?.put_slice(&vec![system; len]);
            rounds.push((system, buffers.send_all()?));
        }
        if comm.rank() % 2 == 1 {
            rounds.reverse();
        }
        for (system, mut round) in rounds {
            let mut message = round.recv()?.ok_or("no message")?;
            assert_eq!(message.source(), previous);
            assert!(message.get_slice::<usize>()? == vec![system; len]);
            assert!(round.recv()?.is_none());
        }
    }
    Ok(())
}

fn an_early_buffer_is_closed_for_the_round(comm: &Comm) -> Outcome {
    let ((next, previous), mut buffers) = (ring(comm), BufferSystem::new(comm, ring_peers(comm))?);
    for step in 0..5 {
        let before = comm.traffic();
        buffers.to(next)?.put(&step);
        buffers.send(next)?;
        assert_eq!((comm.traffic() - before).messages_sent, 1);
        assert!(matches!(buffers.to(next), Err(Error::AlreadySent { .. })));
        assert!(matches!(buffers.send(next), Err(Error::AlreadySent { .. })));
        assert_eq!(buffers.to_each().count(), 0);
        assert_eq!(exchange(&mut buffers)?, [(previous, vec![step])]);
    }
    Ok(())
}

fn threads_pack_and_unpack_side_by_side(comm: &Comm) -> Outcome {
    let (rank, mut buffers) =
        (comm.rank(), BufferSystem::new(comm, Peers::symmetric(Ranks::all()))?);
    for len in [10, 10, 10, 10, 5000, 5000, 5000, 5000, 0] {
        buffers.to_each().collect::<Vec<_>>().into_par_iter().for_each(|mut buffer| {
            let pair = [rank, buffer.dest()];
            buffer.put_iter(std::iter::repeat_n(pair, len));
        });
        let mut round = buffers.send_all()?;
        let messages = round.recv_all()?.collect::<Vec<_>>().into_par_iter();
        let right = messages.filter_map(|mut message| {
            let expected = vec![[message.source(), rank]; len];
            (message.get_slice() == Ok(&expected[..])).then_some(message.source())
        });
        assert_eq!(right.collect::<Vec<_>>(), Vec::from_iter(0..comm.size()));
    }
    Ok(())
}

fn a_system_may_be_dropped_in_mid_round(comm: &Comm) -> Outcome {
    let (next, previous) = ring(comm);
    for peers in [ring_peers(comm), ring_peers(comm).expecting(previous, 8), Peers::discover()] {
        // The last message is the first, one that offers shm buffers, or one in a shm buffer.
        for warm_rounds in [0, 1, 5] {
            let mut buffers = BufferSystem::new(comm, peers.clone())?;
            (0..warm_rounds).try_for_each(|step| check_next_round(comm, &mut buffers, step))?;
            buffers.to(next)?.put(&99_usize);
            if comm.rank() % 2 == 1 {
                assert_eq!(exchange(&mut buffers)?, [(previous, vec![99])]);
            } else {
                let _ = buffers.send_all()?;
            }
        }
    }
    Ok(())
}

fn messages_go_beyond_2_gib(comm: &Comm) -> Outcome {
    const LEN: usize = (1 << 28) + 3;
    // Blocks are copied and compared whole, which is quick in a debug build. Each starts elsewhere.
    const BLOCK: usize = 100_003;
    let numbers = Vec::from_iter(0..2 * BLOCK as u64);
    let (sends, receives) = (comm.rank() == 0, comm.rank() == comm.size() - 1);
    let dest = sends.then_some(comm.size() - 1);
    let mut buffers = BufferSystem::new(comm, Peers::directed(dest, receives.then_some(0)))?;
    for first in 0..2 {
        for mut buffer in buffers.to_each() {
            let place = buffer.reserve_slice::<u64>(LEN);
            for (block, start) in buffer.reserved_mut(&place)?.chunks_mut(BLOCK).zip(first..) {
                block.copy_from_slice(&numbers[start..][..block.len()]);
            }
        }
        let mut round = buffers.send_all()?;
        while let Some(mut message) = round.recv()? {
            let values = message.get_slice::<u64>()?;
            assert_eq!(values.len(), LEN);
            for (block, start) in values.chunks(BLOCK).zip(first..) {
                assert!(block == &numbers[start..][..block.len()], "block {}", start - first);
            }
        }
        let expected = if receives { 8 + 8 * LEN as u64 } else { 0 };
        assert_eq!(buffers.last_round().bytes_received, expected);
        comm.barrier()?;
    }
    Ok(())
}
