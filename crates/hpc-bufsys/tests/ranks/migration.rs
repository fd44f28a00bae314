//! Migration, against a model in which each rank moves all ranks' items.

use fastrand::Rng;
use hpc_bufsys::{BufferSystem, Error, Peers, Ranks};
use hpc_collectives::Collectives;
use hpc_comm::testing::RankTest;
use hpc_comm::{Comm, rank_tests};

use crate::{Outcome, check_next_round, ring, ring_peers};

pub fn tests() -> Vec<RankTest> {
    rank_tests![
        items_and_their_columns_end_where_the_model_puts_them,
        an_item_without_a_peer_stays_and_the_others_move,
        odd_columns_and_packed_data_keep_all_items_here,
        items_are_not_read_as_another_type,
    ]
}

/// The documented order: arrivals fill the gaps, and the last items fill those that are left.
fn model(all: &[Vec<u32>], rank: usize, owner: impl Fn(&u32) -> usize) -> Vec<u32> {
    let others = all.iter().enumerate().filter(|&(source, _)| source != rank);
    let mut arrivals =
        others.flat_map(|(_, items)| items).filter(|item| owner(item) == rank).copied();
    let mut places = Vec::from_iter(
        all[rank]
            .iter()
            .map(|item| if owner(item) == rank { Some(*item) } else { arrivals.next() }),
    );
    while let Some(gap) = places.iter().rposition(Option::is_none) {
        places.swap_remove(gap);
    }
    places.into_iter().flatten().chain(arrivals).collect()
}

fn items_and_their_columns_end_where_the_model_puts_them(comm: &Comm) -> Outcome {
    let (rank, size, mut rng) = (comm.rank(), comm.size(), Rng::with_seed(comm.size() as u64));
    for (peers, checks_types) in
        [(Peers::discover(), false), (Peers::symmetric(Ranks::all()), true)]
    {
        let mut buffers = BufferSystem::new(comm, peers)?;
        buffers.check_types(checks_types);
        let mut all = Vec::from_iter(
            (0..size)
                .map(|_| Vec::from_iter((0..[0, 3, 700][rng.usize(..3)]).map(|_| rng.u32(..)))),
        );
        for shift in [0, 0, 4, 31, 30, 8] {
            let owner = |item: &u32| (item >> shift) as usize % size;
            let mut items = all[rank].clone();
            let (mut bytes, mut wide): (Vec<_>, Vec<_>) =
                items.iter().map(|&item| (item as u8, [f64::from(item); 3])).unzip();
            let leavers = items.iter().filter(|item| owner(item) != rank).count() as u64;
            buffers.migrate_with(&mut items, &mut [&mut bytes, &mut wide], owner)?;
            all = (0..size).map(|rank| model(&all, rank, owner)).collect();
            assert!(
                items == all[rank] && bytes.into_iter().eq(items.iter().map(|&item| item as u8))
            );
            assert!(wide.into_iter().eq(items.iter().map(|&item| [f64::from(item); 3])));
            assert!(
                buffers.last_round().bytes_sent <= 29 * leavers + 128 * leavers.min(size as u64)
            );
        }
    }
    Ok(())
}

fn an_item_without_a_peer_stays_and_the_others_move(comm: &Comm) -> Outcome {
    let (mut buffers, (next, previous)) = (BufferSystem::new(comm, ring_peers(comm))?, ring(comm));
    let mut items = vec![[usize::MAX, comm.rank()], [next, comm.rank()]];
    let outcome = buffers.migrate(&mut items, |item| item[0]);
    assert!(matches!(outcome, Err(Error::NoSuchRank { rank: usize::MAX, .. })));
    assert_eq!(items, [[usize::MAX, comm.rank()], [comm.rank(), previous]]);
    let mut items = vec![previous];
    let outcome = buffers.migrate(&mut items, |&item| item);
    assert_eq!(
        matches!(outcome, Err(Error::Undeclared { .. })) && items == [previous],
        comm.size() > 2
    );
    check_next_round(comm, &mut buffers, 1)
}

fn odd_columns_and_packed_data_keep_all_items_here(comm: &Comm) -> Outcome {
    let (mut buffers, next) = (BufferSystem::new(comm, ring_peers(comm))?, ring(comm).0);
    let (mut items, mut column) =
        (vec![comm.rank()], vec![0_u8; if comm.rank() == 0 { 2 } else { 1 }]);
    let outcome = buffers.migrate_with(&mut items, &mut [&mut column], |_| next);
    let message = outcome.err().map(|error| error.to_string());
    assert_eq!(
        message.as_deref(),
        (comm.rank() == 0).then_some("column 0 has 2 elements for 1 items")
    );
    let mut all = comm.allgatherv(&items)?.into_flat();
    all.sort_unstable();
    assert!(all.into_iter().eq(0..comm.size()));

    let before = items.clone();
    buffers.to(next)?.put(&1_u8);
    assert!(
        buffers.migrate(&mut items, |_| next).unwrap_err().to_string().contains("has been packed")
    );
    assert_eq!(items, before);
    buffers.clear();
    check_next_round(comm, &mut buffers, 1)
}

fn items_are_not_read_as_another_type(comm: &Comm) -> Outcome {
    let (mut buffers, next) = (BufferSystem::new(comm, ring_peers(comm))?, ring(comm).0);
    let outcome = match comm.rank() {
        0 => buffers.migrate(&mut vec![1.0_f64], |_| next),
        _ => buffers.migrate(&mut vec![1_u64], |_| next),
    };
    assert_eq!(matches!(outcome, Err(Error::WrongType { .. })), comm.size() > 1 && comm.rank() < 2);
    check_next_round(comm, &mut buffers, 1)
}
