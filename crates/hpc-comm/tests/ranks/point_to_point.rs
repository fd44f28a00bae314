//! Messages between two ranks.

use hpc_comm::testing::RankTest;
use hpc_comm::{Comm, Error, rank_tests};

use crate::{Outcome, pattern, ring};

pub fn tests() -> Vec<RankTest> {
    let any = rank_tests![
        messages_of_every_size_arrive_in_order,
        an_unallocated_vec_is_an_ordinary_message,
        another_type_is_an_error_and_the_message_stays,
        an_unknown_rank_is_refused,
        a_dropped_receive_takes_nothing,
        a_forgotten_request_still_finishes,
        traffic_tells_the_nodes_apart,
    ];
    let large =
        rank_tests![a_message_beyond_4_gib].into_iter().map(|test| test.large().at_least_ranks(2));
    any.into_iter().chain(large).collect()
}

fn messages_of_every_size_arrive_in_order(comm: &Comm) -> Outcome {
    let (next, previous) = ring(comm);
    let lens = [300_000, 0, 1, 983, 984, 985, 1000, 16_384, 16_385, 7, 70_000];
    let receives: Vec<_> =
        lens.iter().map(|_| comm.irecv::<u8>(previous)).collect::<Result<_, _>>()?;
    for (index, &len) in lens.iter().enumerate() {
        let data = pattern(comm.rank() + index, len);
        match index % 2 {
            0 => comm.send(next, &data)?,
            _ => assert!(comm.isend(next, data.clone())?.wait()? == data),
        }
    }
    for (index, receive) in receives.into_iter().enumerate().rev() {
        assert!(receive.wait()? == pattern(previous + index, lens[index]), "message {index}");
    }
    Ok(())
}

fn an_unallocated_vec_is_an_ordinary_message(comm: &Comm) -> Outcome {
    let (next, previous) = ring(comm);
    for empty_ranks in [1, comm.size()] {
        let data = |rank| if rank < empty_ranks { Vec::new() } else { vec![7_u8] };
        let sent = comm.isend(next, data(comm.rank()))?;
        assert_eq!(comm.recv::<u8>(previous)?, data(previous));
        sent.wait()?;
    }
    let sent = comm.isend(next, vec![(); 3])?;
    assert_eq!(comm.recv::<()>(previous)?.len(), 3);
    Ok(sent.wait().map(drop)?)
}

fn another_type_is_an_error_and_the_message_stays(comm: &Comm) -> Outcome {
    let (next, previous) = ring(comm);
    for len in [1, 10_000] {
        let sent = comm.isend(next, vec![1.5_f64; len])?;
        let error = comm.recv::<u64>(previous).unwrap_err().to_string();
        assert_eq!(
            error,
            format!(
                "ranks disagree on the type: rank {previous} sent f64 but rank {} receives u64",
                comm.rank()
            )
        );
        assert_eq!(comm.recv::<f64>(previous)?, vec![1.5; len]);
        sent.wait()?;
    }
    Ok(())
}

fn an_unknown_rank_is_refused(comm: &Comm) -> Outcome {
    let size = comm.size();
    let message = comm.send(size, &[0_u8]).unwrap_err().to_string();
    assert_eq!(message, format!("there is no rank {size} among {size} ranks"));
    assert!(matches!(comm.recv::<u8>(usize::MAX), Err(Error::NoSuchRank { rank: usize::MAX, .. })));
    assert_eq!(comm.node_of(size), None);
    Ok(())
}

fn a_dropped_receive_takes_nothing(comm: &Comm) -> Outcome {
    let (next, previous) = ring(comm);
    let (dropped, kept) = (comm.irecv::<u8>(previous)?, comm.irecv::<u8>(previous)?);
    assert!(!dropped.test()?);
    drop(dropped);
    comm.barrier()?;
    comm.send(next, &[9_u8])?;
    while !kept.test()? {}
    assert_eq!(kept.wait()?, [9]);
    Ok(())
}

fn a_forgotten_request_still_finishes(comm: &Comm) -> Outcome {
    let (next, previous) = ring(comm);
    std::mem::forget(comm.irecv::<u8>(previous)?);
    std::mem::forget(comm.isend(next, pattern(1, 100_000))?);
    std::mem::forget(comm.isend(next, pattern(2, 100_000))?);
    assert!(comm.recv::<u8>(previous)? == pattern(2, 100_000));
    Ok(comm.barrier()?)
}

fn traffic_tells_the_nodes_apart(comm: &Comm) -> Outcome {
    let ((next, previous), before) = (ring(comm), comm.traffic());
    let sent = comm.isend(next, vec![0_u8; 50_000])?;
    comm.recv::<u8>(previous)?;
    sent.wait()?;
    let traffic = comm.traffic() - before;
    for bytes in [traffic.bytes_sent, traffic.bytes_received] {
        assert!((50_000..50_100).contains(&bytes), "{traffic:?}");
    }
    let off_node = |rank, bytes| if comm.node_of(rank) == Some(comm.node()) { 0 } else { bytes };
    assert_eq!(traffic.bytes_sent_off_node, off_node(next, traffic.bytes_sent));
    assert_eq!(traffic.bytes_received_off_node, off_node(previous, traffic.bytes_received));
    Ok(())
}

fn a_message_beyond_4_gib(comm: &Comm) -> Outcome {
    let values = 0..(1_u64 << 29) + 5;
    match comm.rank() {
        0 => comm.send(1, &values.collect::<Vec<_>>())?,
        1 => assert!(comm.recv::<u64>(0)?.into_iter().eq(values)),
        _ => {}
    }
    Ok(())
}
