//! A lowered message limit makes small data take the paths of data past 2 GiB.

use hpc_collectives::{Collectives, Sum};
use hpc_comm::Sim;

fn jobs(limit: usize) -> impl Iterator<Item = Sim> {
    let layouts = [(4, 1), (4, 2), (4, 4), (5, 1), (7, 2)];
    layouts
        .into_iter()
        .map(move |(ranks, per_node)| Sim::new(ranks).ranks_per_node(per_node).message_limit(limit))
}

#[test]
fn offsets_may_pass_the_limit_when_no_count_does() {
    for job in jobs(1000) {
        job.run(|comm| {
            let part = |rank: usize| -> Vec<u8> {
                (0..400).map(|index| (index + 7 * rank) as u8).collect()
            };
            let (own, all) = (part(comm.rank()), Vec::from_iter((0..comm.size()).flat_map(part)));
            let mut outgoing = vec![&own[..0]; comm.size()];
            outgoing[2] = &own;
            let expected = (comm.rank() == 2).then_some(&all[..]);
            assert_eq!(comm.alltoallv(&outgoing)?.as_flat(), expected.unwrap_or_default());
            assert_eq!(comm.gatherv(&own, 2)?.as_ref().map(|parts| parts.as_flat()), expected);
            assert_eq!(comm.allgatherv(&own)?.as_flat(), all);
            Ok(())
        })
        .unwrap();
    }
}

#[test]
fn sums_around_the_limit_are_whole() {
    for (job, len) in jobs(64).flat_map(|job| [7, 8, 9, 17, 2049].map(|len| (job.clone(), len))) {
        job.run(|comm| {
            let (rank, size) = (comm.rank() as u64, comm.size() as u64);
            let mut dense: Vec<u64> = (0..len).map(|index| index + rank).collect();
            let mut sparse = dense.clone();
            comm.allreduce(&mut dense, Sum)?;
            comm.sum_sparse(&mut sparse)?;
            assert!(
                dense
                    .iter()
                    .copied()
                    .eq((0..len).map(|index| index * size + size * (size - 1) / 2))
            );
            assert_eq!(sparse, dense);
            Ok(())
        })
        .unwrap();
    }
}

#[test]
fn a_rank_that_everybody_asks_stays_within_its_budget() {
    const BUDGET: usize = 4096;
    type Question = [u64; 8];
    let most = BUDGET / (2 * size_of::<Question>());
    let job = Sim::new(12).ranks_per_node(3).run(|comm| {
        let (taken, mut accepted) = (std::cell::Cell::new(0), 0);
        let requests =
            (0..100).map(|index| (0, [index; 8])).inspect(|_| taken.set(taken.get() + 1));
        // Answers between which nothing moves are held at the same time.
        let (mut traffic, mut held) = (comm.traffic(), 0);
        let answer = |_, question: &Question| {
            held = if std::mem::replace(&mut traffic, comm.traffic()) == traffic {
                held + 1
            } else {
                1
            };
            assert!(held <= most);
            *question
        };
        comm.request_reply(requests, BUDGET, answer, |position, reply| {
            assert!(taken.get() - accepted <= most);
            assert_eq!((position, reply), (accepted, [accepted as u64; 8]));
            accepted += 1;
        })?;
        Ok(accepted)
    });
    assert_eq!(job.unwrap(), [100; 12]);
}

/// Its receive could otherwise take a longer message of the outer call.
#[test]
fn a_closure_that_moves_long_data_on_another_comm_ends_the_job() {
    let job = Sim::new(2).ranks_per_node(1).run(|comm| {
        let other = comm.duplicate()?;
        let add = |a: u8, b: u8| {
            other.broadcast(&mut vec![0_u8; 1 << 16], 0).unwrap();
            a + b
        };
        Ok(comm.allreduce_one(1, add)?)
    });
    let message = job.unwrap_err().to_string();
    assert!(message.contains("it panicked during broadcast"), "{message}");
}

#[test]
fn narrow_terms_do_not_wrap_on_many_ranks() {
    let totals = Sim::new(300)
        .ranks_per_node(50)
        .run(|comm| Ok((comm.sum_widening(&[u8::MAX])?, comm.sum_widening(&[i8::MIN])?)));
    assert!(totals.unwrap().iter().all(|totals| *totals == (vec![76_500], vec![-38_400])));
}
