//! The header exchange: folds, and errors that reach every rank.

use hpc_comm::internal::collective::{NativeTeam, Signature, agree, collective, spawn_collective};
use hpc_comm::internal::errors::failure_detail;
use hpc_comm::internal::native::{NativeOp, NativeType};
use hpc_comm::testing::RankTest;
use hpc_comm::{Comm, Error, rank_tests};

use crate::{Outcome, pattern};

pub fn tests() -> Vec<RankTest> {
    let any = rank_tests![
        the_lowest_failure_reaches_every_rank,
        allgathers_take_any_length,
        collectives_in_flight_finish_in_any_order,
        a_collective_inside_another_is_refused,
        mpi_reduces_between_the_shm_groups,
    ];
    let several = rank_tests![
        different_calls_are_one_error,
        different_lengths_are_one_error_and_touch_nothing
    ];
    any.into_iter().chain(several.into_iter().map(|test| test.at_least_ranks(2))).collect()
}

fn the_lowest_failure_reaches_every_rank(comm: &Comm) -> Outcome {
    let first = comm.size() / 2;
    let outcome = if comm.rank() >= first { Err(format!("no {}", comm.rank())) } else { Ok(()) };
    assert_eq!(
        comm.agree(outcome).unwrap_err().to_string(),
        format!("rank {first} failed: no {first}")
    );
    let call = Signature::new("test").failing_with((comm.rank() == first).then_some(&77_u32));
    assert_eq!(failure_detail::<u32>(&agree(comm, &call).unwrap_err()), Some(77));
    assert_eq!(comm.agree(Ok::<_, String>(5))?, 5);
    Ok(())
}

fn different_calls_are_one_error(comm: &Comm) -> Outcome {
    let last = comm.size() - 1;
    let error =
        if comm.rank() == last { comm.split(0, 0).map(drop) } else { comm.barrier() }.unwrap_err();
    let expected =
        format!("ranks disagree on the call: rank 0 is in barrier but rank {last} is in split");
    assert_eq!(error.to_string(), expected);
    Ok(comm.barrier()?)
}

fn different_lengths_are_one_error_and_touch_nothing(comm: &Comm) -> Outcome {
    let len = if comm.rank() == 1 { 4 << 10 } else { 64 << 10 };
    let mut memory = pattern(comm.rank(), 128 << 10);
    let call = Signature::new("sum").same_type::<u8>().same("length", len);
    let fold = collective(comm, "sum", async |s| {
        s.fold_in_place(&call, &mut memory[..len], |a, _| a.fill(0)).await
    });
    let expected = "ranks disagree on the length: in sum, rank 0 has 65536 but rank 1 has 4096";
    assert_eq!(fold.unwrap_err().to_string(), expected);
    assert!(memory == pattern(comm.rank(), 128 << 10));
    Ok(comm.barrier()?)
}

fn allgathers_take_any_length(comm: &Comm) -> Outcome {
    for unit in [0, 1, 9000] {
        let part = |rank: usize| pattern(rank, unit * (rank % 4));
        let (call, mut all) = (Signature::new("gather"), vec![vec![1]; comm.size()]);
        collective(comm, "gather", async |s| {
            s.allgather(&call, &part(comm.rank()), |rank, bytes| all[rank] = bytes.to_vec()).await
        })?;
        assert!(all == (0..comm.size()).map(part).collect::<Vec<_>>());
    }
    Ok(())
}

fn collectives_in_flight_finish_in_any_order(comm: &Comm) -> Outcome {
    let start = |factor: usize| {
        let value = factor * comm.rank();
        spawn_collective(comm, "sum", async move |s| {
            s.fold_value(&Signature::new("sum"), &value, |a, b| a + b).await
        })
    };
    let mut tasks = [(1, start(1)?), (2, start(2)?)];
    drop(start(3)?);
    tasks.rotate_left(comm.rank() % 2);
    for (factor, task) in tasks {
        assert_eq!(task.wait()??, factor * (0..comm.size()).sum::<usize>());
    }
    Ok(comm.barrier()?)
}

fn a_collective_inside_another_is_refused(comm: &Comm) -> Outcome {
    let inner = collective(comm, "outer", async |s| {
        s.agree(&Signature::new("outer")).await.map(|()| comm.barrier())
    })?;
    assert!(matches!(inner, Err(Error::InvalidArgument(_))));
    Ok(comm.barrier()?)
}

fn mpi_reduces_between_the_shm_groups(comm: &Comm) -> Outcome {
    let shm_groups = hpc_comm::internal::ranks::shm_groups(comm);
    let leaders: Vec<_> =
        (0..shm_groups.count()).map(|shm_group| shm_groups.leader(shm_group)).collect();
    let team = NativeTeam { number: 1, rank_of: &|shm_group| leaders[shm_group] };
    for len in [0, 1, 1001, 100_001] {
        let mut values: Vec<u64> = (0..len).map(|index| index + comm.rank() as u64).collect();
        let is_reduced = collective(comm, "sum", async |s| {
            s.agree(&Signature::new("sum")).await?;
            let bytes = bytemuck::cast_slice_mut(&mut values);
            Ok::<_, Error>(
                leaders.contains(&comm.rank())
                    && s.native_allreduce(team, bytes, NativeType::U64, NativeOp::Sum).await,
            )
        })?;
        let contributors = if is_reduced { leaders.clone() } else { vec![comm.rank()] };
        assert!(
            (0..len)
                .map(|index| contributors.iter().map(|&rank| index + rank as u64).sum::<u64>())
                .eq(values)
        );
    }
    Ok(())
}
