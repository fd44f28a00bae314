//! New communicators, and their nodes.

use hpc_comm::testing::RankTest;
use hpc_comm::{Comm, rank_tests};

use crate::{Outcome, ring};

pub fn tests() -> Vec<RankTest> {
    rank_tests![
        a_split_orders_by_key_and_keeps_the_nodes,
        duplicates_keep_their_messages_apart,
        a_part_outlives_its_parent,
        ranks_drop_their_communicators_at_different_times
    ]
}

fn a_split_orders_by_key_and_keeps_the_nodes(comm: &Comm) -> Outcome {
    let part = comm.split(usize::MAX - comm.rank() % 2, (comm.size() - comm.rank()) / 3)?;
    let mut members: Vec<_> = (0..comm.size()).filter(|rank| rank % 2 == comm.rank() % 2).collect();
    members.sort_by_key(|rank| (comm.size() - rank) / 3);
    assert_eq!((members[part.rank()], members.len()), (comm.rank(), part.size()));

    let neighbours: Vec<_> =
        members.iter().filter(|&&rank| comm.node_of(rank) == Some(comm.node())).collect();
    assert_eq!((*neighbours[part.node_rank()], neighbours.len()), (comm.rank(), part.node_size()));
    assert_eq!(
        (0..part.size()).filter_map(|rank| part.node_of(rank)).max(),
        Some(part.node_count() - 1)
    );

    let (next, previous) = ring(&part);
    let sent = part.isend(next, vec![comm.rank()])?;
    assert_eq!(part.recv::<usize>(previous)?, [members[previous]]);
    Ok(sent.wait().map(drop)?)
}

fn duplicates_keep_their_messages_apart(comm: &Comm) -> Outcome {
    let (twin, (next, previous)) = (comm.duplicate()?, ring(comm));
    let sent = [comm.isend(next, vec![1_u8])?, twin.isend(next, vec![2_u8])?];
    assert_eq!([twin.recv::<u8>(previous)?, comm.recv::<u8>(previous)?], [[2], [1]]);
    Ok(sent.into_iter().try_for_each(|request| request.wait().map(drop))?)
}

fn a_part_outlives_its_parent(comm: &Comm) -> Outcome {
    let part = comm.duplicate()?.split(comm.rank() / 2, 0)?.split(0, 0)?;
    assert_eq!(part.rank(), comm.rank() % 2);
    Ok(part.barrier()?)
}

/// More are alive than an arena has slots, and a slot is free on some ranks long before on others.
fn ranks_drop_their_communicators_at_different_times(comm: &Comm) -> Outcome {
    let mut kept = std::collections::VecDeque::new();
    for step in 0..60 {
        let part = match step % 3 {
            0 => comm.duplicate()?,
            _ => comm.split((comm.rank() + step) / 3, step * comm.rank() % 5)?,
        };
        let outcome = part.agree(if part.rank() == 0 { Err(step) } else { Ok(()) });
        assert_eq!(outcome.unwrap_err().to_string(), format!("rank 0 failed: {step}"));
        kept.push_back(part);
        kept.get(kept.len().wrapping_sub(2)).map(Comm::barrier).transpose()?;
        kept.drain(..kept.len().saturating_sub(if comm.rank() == 1 { 40 } else { 2 }));
    }
    Ok(())
}
