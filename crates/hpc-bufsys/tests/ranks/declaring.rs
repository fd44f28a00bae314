//! Declaring and changing peers and sizes.

use hpc_bufsys::{BufferSystem, Error, Peers, Ranks, Size};
use hpc_comm::testing::RankTest;
use hpc_comm::{Comm, rank_tests};

use crate::{Outcome, check_next_round, exchange, ring, ring_peers};

pub fn tests() -> Vec<RankTest> {
    let on_any = rank_tests![
        ready_made_sets_hold_on_sub_communicators,
        unmatched_sets_name_a_pair_on_every_rank,
        a_bad_set_on_one_rank_fails_on_all,
        packed_data_survives_a_change_of_peers,
        a_wrong_size_is_an_error_on_both_ranks,
    ];
    let on_two = rank_tests![
        ranks_must_agree_on_discovery,
        ranks_must_change_the_same_system,
        lopsided_packing_is_refused_and_kept,
        unknown_and_undeclared_ranks_are_refused,
    ];
    on_any.into_iter().chain(on_two.into_iter().map(|test| test.at_least_ranks(2))).collect()
}

fn ready_made_sets_hold_on_sub_communicators(world: &Comm) -> Outcome {
    let comm = world.split(world.rank() % 2, world.size() - world.rank())?;
    let (rank, size) = (comm.rank(), comm.size());
    let last = size - 1;
    let cases = [
        (Peers::symmetric(Ranks::none()), 0..0),
        (Peers::symmetric(Ranks::all()), 0..size),
        match rank {
            0 => (Peers::directed(Ranks::none(), Ranks::all_but_root()), 1..size),
            _ => (Peers::directed(Ranks::root(), Ranks::none()), 0..0),
        },
        match rank == last {
            true => (Peers::directed(Ranks::all(), Ranks::only(last)), last..size),
            false => (Peers::directed(Ranks::none(), Ranks::only(last)), last..size),
        },
    ];
    for (peers, sources) in cases {
        let mut buffers = BufferSystem::new(&comm, peers)?;
        for mut buffer in buffers.to_each() {
            let dest = buffer.dest();
            buffer.put(&dest).put(&(world.rank() % 2));
        }
        let expected = sources.map(|source| (source, vec![rank, world.rank() % 2]));
        assert_eq!(exchange(&mut buffers)?, Vec::from_iter(expected));
    }
    Ok(())
}

fn unmatched_sets_name_a_pair_on_every_rank(comm: &Comm) -> Outcome {
    let (mut buffers, last) = (BufferSystem::new(comm, ring_peers(comm))?, comm.size() - 1);
    let only_sent = Peers::directed((comm.rank() == 0).then_some(last), []);
    let only_expected = match comm.rank() == last {
        true => Peers::directed([], [0]).expecting(0, 100),
        false => Peers::symmetric([]),
    };
    for (peers, culprit) in [(only_sent, 0), (only_expected, last)] {
        let errors = [BufferSystem::new(comm, peers.clone()).err(), buffers.set_peers(peers).err()];
        for error in errors {
            let Some(Error::UnmatchedPeers { sender, receiver, declared_by, .. }) = error else {
                panic!("{error:?}")
            };
            assert_eq!((sender, receiver, declared_by), (0, last, culprit));
        }
        check_next_round(comm, &mut buffers, culprit)?;
    }
    Ok(())
}

fn a_bad_set_on_one_rank_fails_on_all(comm: &Comm) -> Outcome {
    let (size, last) = (comm.size(), comm.size() - 1);
    let peers = Peers::symmetric((comm.rank() == last).then_some(size));
    let error = BufferSystem::new(comm, peers).unwrap_err().to_string();
    assert_eq!(error, format!("rank {last} failed: there is no rank {size} among {size} ranks"));
    Ok(())
}

fn ranks_must_agree_on_discovery(comm: &Comm) -> Outcome {
    let peers = if comm.rank() == 1 { Peers::discover() } else { Peers::symmetric([]) };
    let error = BufferSystem::new(comm, peers).unwrap_err().to_string();
    assert!(error.contains("rank 0 has declared peers but rank 1 has discovered peers"), "{error}");
    Ok(())
}

fn ranks_must_change_the_same_system(comm: &Comm) -> Outcome {
    let new = || BufferSystem::new(comm, ring_peers(comm));
    let mut systems = [new()?, new()?];
    let error = systems[comm.rank() % 2].set_peers(Peers::discover()).unwrap_err().to_string();
    assert!(error.contains("ranks disagree on the buffer system"), "{error}");
    systems.iter_mut().try_for_each(|buffers| check_next_round(comm, buffers, 1))
}

fn lopsided_packing_is_refused_and_kept(comm: &Comm) -> Outcome {
    let (rank, mut buffers) = (comm.rank(), BufferSystem::new(comm, Peers::packed())?);
    if rank == 0 {
        buffers.to(1)?.put(&5_usize);
    }
    let error = buffers.send_all().unwrap_err().to_string();
    assert!(error.contains("only rank 0 says that rank 0 sends to rank 1"), "{error}");
    if rank == 1 {
        buffers.to(0)?;
        buffers.send(0)?;
    }
    let expected = [vec![(1, vec![])], vec![(0, vec![5])]].into_iter().nth(rank);
    assert_eq!(exchange(&mut buffers)?, expected.unwrap_or_default());
    assert!(matches!(buffers.to(rank), Err(Error::Undeclared { .. })));
    Ok(())
}

fn unknown_and_undeclared_ranks_are_refused(comm: &Comm) -> Outcome {
    let mut buffers = BufferSystem::new(comm, ring_peers(comm))?;
    assert!(matches!(buffers.to(comm.rank()), Err(Error::Undeclared { .. })));
    assert!(matches!(buffers.send(comm.rank()), Err(Error::Undeclared { .. })));
    for peers in [ring_peers(comm), Peers::discover()] {
        buffers.set_peers(peers)?;
        assert!(matches!(buffers.to(comm.size()), Err(Error::NoSuchRank { .. })));
        assert!(matches!(buffers.send(usize::MAX), Err(Error::NoSuchRank { .. })));
        check_next_round(comm, &mut buffers, 1)?;
    }
    Ok(())
}

fn packed_data_survives_a_change_of_peers(comm: &Comm) -> Outcome {
    let ((next, previous), mut buffers) = (ring(comm), BufferSystem::new(comm, ring_peers(comm))?);
    for peers in [Peers::discover(), ring_peers(comm)] {
        (0..5).try_for_each(|step| check_next_round(comm, &mut buffers, step))?;
        buffers.to(next)?.put(&7_usize);
        let error = buffers.set_peers(Peers::symmetric([])).unwrap_err().to_string();
        assert!(error.contains("which is not among the new peers"), "{error}");
        buffers.set_peers(peers)?;
        buffers.to(next)?.put(&8_usize);
        buffers.send(next)?;
        let error = buffers.set_peers(Peers::discover()).unwrap_err().to_string();
        assert!(error.contains("between a send and its send_all"), "{error}");
        assert_eq!(exchange(&mut buffers)?, [(previous, vec![7, 8])]);
    }
    buffers.to(next)?.put(&9_usize);
    buffers.clear();
    check_next_round(comm, &mut buffers, 10)
}

fn a_wrong_size_is_an_error_on_both_ranks(comm: &Comm) -> Outcome {
    let ((next, previous), size) = (ring(comm), Size::new().slice::<u8>(100));
    let mut buffers = BufferSystem::new(comm, ring_peers(comm).expecting(previous, size))?;
    for len in [100, 99, 100, 100, 100, 0, 100, 200_000, 100] {
        let len_of = |rank| if rank == 0 { len } else { 100 };
        buffers.to(next)?.put_slice(&vec![7_u8; len_of(comm.rank())]);
        let (mut round, mut errors, mut lens) = (buffers.send_all()?, 0, Vec::new());
        while let Some(outcome) = round.recv().transpose() {
            match outcome {
                Ok(mut message) => lens.push(message.get_slice::<u8>()?.len()),
                Err(Error::WrongSize { sender: 0, receiver, declared: 108, given, .. }) => {
                    assert_eq!((receiver, given), (1 % comm.size(), len + 8));
                    errors += 1;
                }
                Err(error) => return Err(error.into()),
            }
        }
        let roles = usize::from(comm.rank() == 0) + usize::from(previous == 0);
        assert_eq!((errors, lens), (if len == 100 { 0 } else { roles }, vec![len_of(previous)]));
    }
    Ok(())
}
