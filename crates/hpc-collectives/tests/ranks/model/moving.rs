use std::collections::BTreeMap;

use fastrand::Rng;
use hpc_collectives::{Collectives, Parts, SparseParts};
use hpc_comm::Comm;

use super::{Outcome, length, payload, same};

#[track_caller]
fn same_parts(found: &Parts<u64>, expected: &[Vec<u64>]) {
    assert!(found.counts().eq(expected.iter().map(Vec::len)));
    same(found.as_flat(), &expected.concat());
    expected.iter().enumerate().for_each(|(rank, part)| same(found.part(rank), part));
}

/// A serde value whose length depends on the rank.
fn value(rank: usize, len: usize) -> BTreeMap<String, Vec<Option<usize>>> {
    BTreeMap::from([(format!("rank {rank}"), (0..len * rank).map(|i| i.checked_sub(1)).collect())])
}

pub fn broadcasts_copy_the_root(comm: &Comm, rng: &mut Rng) -> Outcome {
    let (rank, root, len) = (comm.rank(), rng.usize(..comm.size()), length(rng, 80_000));
    let mut data = payload(rank, 0, len);
    comm.broadcast(&mut data, root)?;
    same(&data, &payload(root, 0, len));

    let lengths: Vec<_> = (0..comm.size()).map(|_| length(rng, 80_000)).collect();
    let mut data = payload(rank, 1, lengths[rank]);
    comm.broadcast_vec(&mut data, root)?;
    same(&data, &payload(root, 1, lengths[root]));

    let len = length(rng, 2100);
    assert!(
        comm.broadcast_value((rank == root).then(|| value(rank, len)), root)? == value(root, len)
    );
    Ok(())
}

pub fn gathers_and_scatters_keep_rank_order(comm: &Comm, rng: &mut Rng) -> Outcome {
    let (rank, size, root) = (comm.rank(), comm.size(), rng.usize(..comm.size()));
    let longest = [30, 200, 50_000][rng.usize(..3)];
    let uneven: Vec<_> = (0..size).map(|r| payload(r, 0, length(rng, longest))).collect();
    let len = length(rng, longest);
    let even: Vec<_> = (0..size).map(|r| payload(r, 1, len)).collect();

    let mut parts = comm.allgatherv(&uneven[rank])?;
    same_parts(&parts, &uneven);
    same(&comm.scatterv(&parts, root)?, &uneven[rank]);
    comm.allgatherv_into(&even[rank], &mut parts)?;
    same_parts(&parts, &even);
    same(&comm.allgather(&even[rank])?, &even.concat());

    let gathered = comm.gatherv(&uneven[rank], root)?;
    assert_eq!(gathered.inspect(|parts| same_parts(parts, &uneven)).is_some(), rank == root);
    comm.gatherv_into(&uneven[rank], root, &mut parts)?;
    same_parts(&parts, if rank == root { &uneven } else { &even });
    let gathered = comm.gather(&even[rank], root)?;
    assert!(gathered == (rank == root).then(|| even.concat()));
    same(&comm.scatter(&gathered.unwrap_or_default(), root)?, &even[rank]);

    let len = length(rng, 200);
    let values: Vec<_> = (0..size).map(|r| value(r, len)).collect();
    assert!(comm.allgather_values(&values[rank])? == values);
    let mut reused = vec![value(1, 1); size + 3];
    let memory = reused.as_ptr();
    comm.allgather_values_into(&values[rank], &mut reused)?;
    comm.gather_values_into(&value(0, 0), root, &mut reused)?;
    assert!(reused == if rank == root { vec![value(0, 0); size] } else { values.clone() });
    assert_eq!(reused.as_ptr(), memory);
    assert!(comm.gather_values(&values[rank], root)? == (rank == root).then_some(values));
    Ok(())
}

pub fn alltoalls_transpose(comm: &Comm, rng: &mut Rng) -> Outcome {
    let (rank, size) = (comm.rank(), comm.size());
    let longest = [10, 200, 150_000 / size][rng.usize(..3)];
    let lengths: Vec<Vec<_>> =
        (0..size).map(|_| (0..size).map(|_| length(rng, longest)).collect()).collect();
    let outgoing: Vec<_> = (0..size).map(|r| payload(rank, r, lengths[rank][r])).collect();
    let expected: Vec<_> = (0..size).map(|r| payload(r, rank, lengths[r][rank])).collect();
    let mut incoming = comm.alltoallv(&outgoing)?;
    same_parts(&incoming, &expected);
    incoming = comm.alltoallv(&incoming)?;
    same_parts(&incoming, &outgoing);
    comm.alltoallv_into((outgoing.concat(), &lengths[rank]), &mut incoming)?;
    same_parts(&incoming, &expected);

    let len = length(rng, longest);
    let outgoing: Vec<_> = (0..size).flat_map(|r| payload(rank, r, len)).collect();
    let expected: Vec<_> = (0..size).flat_map(|r| payload(r, rank, len)).collect();
    same(&comm.alltoall(&outgoing)?, &expected);
    Ok(())
}

pub fn sparse_exchanges_never_mix(comm: &Comm, rng: &mut Rng) -> Outcome {
    let (rank, size, mut incoming) = (comm.rank(), comm.size(), SparseParts::new());
    for round in 0..8 {
        let count = rng.usize(..2 * size);
        let draw = |serial: usize| {
            (rng.usize(..size), rng.usize(..size), payload(round, serial, length(rng, 3000)))
        };
        let messages: Vec<_> = (0..count).map(draw).collect();
        let own = messages.iter().filter(|message| message.0 == rank);
        comm.alltoall_sparse_into(own.map(|(_, dest, part)| (*dest, part)), &mut incoming)?;

        let mut expected = BTreeMap::<usize, Vec<u64>>::new();
        for (source, _, part) in messages.iter().filter(|m| m.1 == rank && !m.2.is_empty()) {
            expected.entry(*source).or_default().extend(part);
        }
        assert!(incoming.iter().eq(expected.iter().map(|(&source, part)| (source, &part[..]))));
        (0..size).for_each(|r| same(incoming.part(r), expected.get(&r).map_or(&[], |part| part)));
    }
    Ok(())
}

pub fn every_request_gets_its_reply(comm: &Comm, rng: &mut Rng) -> Outcome {
    let (rank, size, favourite) = (comm.rank(), comm.size(), rng.usize(..comm.size()));
    let list = |_| -> Vec<(usize, u32)> {
        let len = length(rng, 200);
        (0..len)
            .map(|_| (if rng.bool() { favourite } else { rng.usize(..size) }, rng.u32(..)))
            .collect()
    };
    let all: Vec<_> = (0..size).map(list).collect();
    let budgets: Vec<_> = (0..size).map(|_| [6000, 20_000, usize::MAX][rng.usize(..3)]).collect();
    let (mut replies, mut answered) = (vec![None; all[rank].len()], 0);
    comm.request_reply(
        all[rank].iter().copied(),
        budgets[rank],
        |source, &question| {
            answered += 1;
            [source as u64, rank as u64, question.into()]
        },
        |position, reply| assert_eq!(replies[position].replace(reply), None),
    )?;
    let reply =
        |&(dest, question): &(usize, u32)| Some([rank as u64, dest as u64, question.into()]);
    same(&replies, &all[rank].iter().map(reply).collect::<Vec<_>>());
    assert_eq!(answered, all.iter().flatten().filter(|(dest, _)| *dest == rank).count());
    Ok(())
}

pub fn shifts_move_any_length(comm: &Comm, rng: &mut Rng) -> Outcome {
    let (rank, size, shift) = (comm.rank(), comm.size(), rng.usize(..comm.size()));
    let all: Vec<_> = (0..size).map(|r| payload(r, 0, length(rng, 20_000))).collect();
    let source = (rank + size - shift) % size;
    same(&comm.sendrecv(&all[rank], (rank + shift) % size, source)?, &all[source]);

    let (next, previous) = (Some(rank + 1).filter(|&next| next < size), rank.checked_sub(1));
    let mut into = vec![7; 20_000];
    let memory = into.as_ptr();
    comm.sendrecv_into(&all[rank], next, previous, &mut into)?;
    same(&into, previous.map_or(&[], |previous| &all[previous]));
    assert_eq!(into.as_ptr(), memory);
    Ok(())
}
