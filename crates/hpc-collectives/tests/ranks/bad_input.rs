//! Bad input gives every rank the same error, changes no data, and leaves the `Comm` usable.

use std::fmt::{Debug, Display};

use hpc_collectives::bytemuck::{Pod, Zeroable};
use hpc_collectives::{Collectives, ExactSum, Max, Sum};
use hpc_comm::testing::RankTest;
use hpc_comm::{Comm, rank_tests};
use serde::{Deserialize, Serialize};

use crate::Outcome;

pub fn tests() -> Vec<RankTest> {
    let disagreements =
        rank_tests![lengths_must_agree, calls_types_operations_and_roots_must_agree];
    let others = rank_tests![
        ranks_and_indices_must_be_in_range,
        counts_must_add_up,
        costs_must_be_finite_and_not_negative,
        a_sort_by_keys_that_differ_between_ranks_loses_no_item,
        values_must_survive_serde,
        absurd_sizes_are_refused_at_once,
        a_budget_must_hold_one_request,
    ];
    disagreements.into_iter().map(|test| test.at_least_ranks(2)).chain(others).collect()
}

#[track_caller]
fn refused(comm: &Comm, outcome: Result<impl Debug, impl Display>, phrase: &str) -> Outcome {
    let message = outcome.expect_err(phrase).to_string();
    assert!(message.contains(phrase), "{message:?} lacks {phrase:?}");
    assert_eq!(comm.allgather_values(&message)?, vec![message; comm.size()]);
    Ok(())
}

fn is_last(comm: &Comm) -> bool {
    comm.rank() + 1 == comm.size()
}

fn lengths_must_agree(comm: &Comm) -> Outcome {
    const LENGTH: &str = "ranks disagree on the length";
    for (usual, odd) in [(64 << 10, 4 << 10), (4 << 10, 64 << 10), (1, 0)] {
        let len = comm.size() * if is_last(comm) { odd } else { usual };
        let mut guarded = vec![0xee_u8; len + 128];
        let data = &mut guarded[64..][..len];
        refused(comm, comm.allreduce(data, Sum), LENGTH)?;
        refused(comm, comm.iallreduce(data.to_vec(), Sum)?.wait(), LENGTH)?;
        refused(comm, comm.reduce(data, Sum, 0), LENGTH)?;
        refused(comm, comm.inclusive_scan(data, Sum), LENGTH)?;
        refused(comm, comm.exclusive_scan(data, 0, Sum), LENGTH)?;
        refused(comm, comm.sum_sparse(data), LENGTH)?;
        refused(comm, comm.sum_checked(data), LENGTH)?;
        refused(comm, comm.sum_widening(data), LENGTH)?;
        refused(comm, comm.broadcast(data, 0), LENGTH)?;
        refused(comm, comm.gather(data, 0), LENGTH)?;
        refused(comm, comm.alltoall(data), LENGTH)?;
        refused(comm, comm.sum_sparse_list(len as u64, &[(0, 1); 0]), LENGTH)?;
        let mut into = vec![1, 2, 3];
        refused(comm, comm.allgather_into(data, &mut into), LENGTH)?;
        assert!(into == [1, 2, 3] && guarded.iter().all(|&byte| byte == 0xee));
    }
    refused(comm, comm.allreduce_exact(&mut vec![ExactSum::new(); comm.rank()]), LENGTH)
}

fn calls_types_operations_and_roots_must_agree(comm: &Comm) -> Outcome {
    let (last, parts) = (is_last(comm), vec![[1_u8]; comm.size()]);
    let outcome = if last { comm.alltoallv(&parts) } else { comm.allgatherv(&[1_u8]) };
    refused(comm, outcome, "ranks disagree on the call: rank 0 is in allgatherv")?;
    let outcome =
        if last { comm.allreduce(&mut [1_u8], Sum) } else { comm.allreduce(&mut [1_i8], Sum) };
    refused(comm, outcome, "ranks disagree on the type")?;
    macro_rules! broadcast_a_cell {
        ($field:ty) => {{
            #[derive(Clone, Copy, Pod, Zeroable)]
            #[repr(C)]
            struct Cell($field);
            comm.broadcast(&mut [Cell(0)], 0)
        }};
    }
    let outcome = if last { broadcast_a_cell!(u8) } else { broadcast_a_cell!(u64) };
    refused(comm, outcome, "ranks disagree on the size of the type")?;
    let outcome = if last { comm.allreduce_one(1_u8, Sum) } else { comm.allreduce_one(1_u8, Max) };
    refused(comm, outcome, "ranks disagree on the operation")?;
    refused(comm, comm.broadcast(&mut [1_u8], comm.rank()), "ranks disagree on the root")?;
    refused(comm, comm.scatterv(&parts, comm.rank()), "ranks disagree on the root")?;
    let mut counts = vec![0; comm.size()];
    counts[comm.rank()] = 1;
    refused(comm, comm.reduce_scatter(&[1_u8], &counts, Sum), "of the counts")
}

fn ranks_and_indices_must_be_in_range(comm: &Comm) -> Outcome {
    let size = comm.size();
    for root in [size, usize::MAX] {
        let phrase = &format!("the root {root} is not among the {size} ranks");
        refused(comm, comm.broadcast(&mut [1_u8], root), phrase)?;
        refused(comm, comm.broadcast_value(Some(1_u8), root), phrase)?;
        refused(comm, comm.reduce(&mut [1_u8], Sum, root), phrase)?;
        refused(comm, comm.gatherv(&[1_u8], root), phrase)?;
        refused(comm, comm.scatter(&[1_u8], root), phrase)?;
    }
    let stray = if is_last(comm) { size } else { 0 };
    let phrase = &format!("the destination {size} is not among the {size} ranks");
    refused(comm, comm.alltoall_sparse([(0, [1_u8]), (stray, [2])]), phrase)?;
    let requests = (0..100).map(|index| (if index == 70 { stray } else { 0 }, 1_u8));
    refused(comm, comm.request_reply(requests, 1000, |_, &q| q, |_, _| {}), phrase)?;
    for (dest, source) in [(size, 0), (0, size)] {
        let outcome = comm.sendrecv(&[1_u8], dest, source);
        assert!(
            matches!(outcome, Err(hpc_collectives::Error::NoSuchRank { rank, .. }) if rank == size)
        );
    }
    let phrase = &format!("rank {} failed: the index {size} is not below the length", size - 1);
    refused(comm, comm.sum_sparse_list(size as u64, &[(stray as u64, 1_u8)]), phrase)
}

fn counts_must_add_up(comm: &Comm) -> Outcome {
    let (size, extra) = (comm.size(), usize::from(is_last(comm)));
    let (ones, data) = (vec![1; size], vec![0_u8; size + extra]);
    let phrase = &format!("the counts add up to {size}, but there are {} elements", size + 1);
    refused(comm, comm.alltoallv((&data, &ones)), phrase)?;
    refused(comm, comm.scatterv((&data, &ones), size - 1), phrase)?;
    refused(comm, comm.reduce_scatter(&data, &ones, Sum), phrase)?;
    refused(comm, comm.alltoallv((&[0_u8; 0], [usize::MAX, 1])), "the counts add up to")?;
    let phrase = &format!("there are {} parts for {size} ranks", size + 1);
    refused(comm, comm.alltoallv(&vec![[0_u8]; size + extra]), phrase)?;
    if size > 1 {
        refused(comm, comm.scatter(&data, size - 1), "do not divide evenly")?;
        refused(comm, comm.alltoall(&vec![0_u8; size + 1]), "do not divide evenly")?;
    }
    Ok(())
}

fn values_must_survive_serde(comm: &Comm) -> Outcome {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Wall {
        Slip,
        #[serde(skip)]
        Callback,
        NoSlip,
        #[serde(skip_deserializing)]
        Inflow,
    }

    let on_last = |wall| if is_last(comm) { wall } else { Wall::Slip };
    refused(comm, comm.broadcast_value(None::<u8>, 0), "it is the root, and has no value")?;
    refused(comm, comm.allgather_values(&on_last(Wall::Callback)), "does not serialize")?;
    refused(comm, comm.gather_values(&on_last(Wall::Inflow), 0), "unknown variant `Inflow`")?;
    assert_eq!(comm.broadcast_value(Some(Wall::NoSlip), 0)?, Wall::NoSlip);
    Ok(())
}

fn absurd_sizes_are_refused_at_once(comm: &Comm) -> Outcome {
    let len = if is_last(comm) { 1 << 50 } else { comm.size() };
    let nothing = &[[0_u8; 0]; 1 << 50][..len];
    refused(comm, comm.alltoallv(nothing), "there are 1125899906842624 parts")?;
    refused(comm, comm.scatterv(nothing, comm.size() - 1), "there are 1125899906842624 parts")?;
    refused(comm, comm.allgather_values(&vec![(); len]), "there is no memory for it")?;
    let parts = std::iter::repeat_n((0, [1_u8]), len);
    refused(comm, comm.alltoall_sparse(parts), "no memory for 1125899906842624 parts")?;
    let outcome = comm.request_reply((0..len).map(|n| (0, n)), usize::MAX, |_, &n| n, |_, _| {});
    refused(comm, outcome, "no memory for the 1125899906842624 requests")
}

fn a_budget_must_hold_one_request(comm: &Comm) -> Outcome {
    let budget = if is_last(comm) { 8 } else { 1000 };
    let outcome = comm.request_reply([(0, 1_u64)], budget, |_, &q| q, |_, _| {});
    refused(comm, outcome, "a budget of 8 bytes is less than")
}

fn costs_must_be_finite_and_not_negative(comm: &Comm) -> Outcome {
    for bad in [f64::NAN, -f64::NAN, -1e-300, f64::INFINITY] {
        let costs = [1.0, if is_last(comm) { bad } else { 0.0 }];
        let phrase = format!("rank {} failed: cost 1 is {bad}", comm.size() - 1);
        refused(comm, comm.balance(&[1, 2], &costs), &phrase)?;
    }
    refused(
        comm,
        comm.balance(&[1, 2], &[1.0; 2][usize::from(is_last(comm))..]),
        "2 keys but 1 costs",
    )
}

fn a_sort_by_keys_that_differ_between_ranks_loses_no_item(comm: &Comm) -> Outcome {
    let mut items = Vec::from_iter((0..100).map(|index| index * comm.size() + comm.rank()));
    let outcome = comm.sort_by_key(&mut items, |&item| if is_last(comm) { !item } else { item });
    if outcome.is_err() {
        refused(comm, outcome, "no one order")?;
    }
    let mut all = comm.allgather(&items)?;
    all.sort_unstable();
    assert!(all.into_iter().eq(0..100 * comm.size()));
    Ok(())
}
