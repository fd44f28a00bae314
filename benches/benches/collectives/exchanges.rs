//! `alltoallv` and `allgatherv` whose receivers do not know the counts. Every side writes its input first, as a program would.

use std::hint::black_box;

use hpc_benches::{BoxError, Case, Side, Suite};
use hpc_collectives::{Collectives, Parts};

use crate::peer::{self, Receiver};

#[derive(Clone, Copy, PartialEq)]
enum Exchange {
    Alltoallv,
    Allgatherv,
}

pub fn measure(suite: &mut Suite<'_>) -> Result<(), BoxError> {
    let scale = suite.scale();
    for (exchange, family, peer) in [
        (Exchange::Alltoallv, "alltoallv", "MPI_Alltoall and MPI_Alltoallv"),
        (Exchange::Allgatherv, "allgatherv", "MPI_Allgather and MPI_Allgatherv"),
    ] {
        for (size, bytes, target, target_on_two_nodes) in
            [("1 KiB", 1 << 10, 1.5, 0.7), ("1 MiB", 1 << 20, 1.0, 0.9)]
        {
            let name = &format!("collectives/unknown counts/{family}, {size}");
            let case = Case { name, peers: &[peer], target, target_on_two_nodes };
            measure_one(suite, case, exchange, scale * bytes / size_of::<f64>())?;
        }
    }
    Ok(())
}

fn measure_one(
    suite: &mut Suite<'_>,
    case: Case<'_>,
    exchange: Exchange,
    len: usize,
) -> Result<(), BoxError> {
    let comm = suite.comm();
    let (rank, size) = (comm.rank(), comm.size());
    let (parts, own_part) = if exchange == Exchange::Alltoallv { (size, rank) } else { (1, 0) };
    let value =
        |step: usize, source: usize, part: usize| ((step * size + source) * size + part) as f64;
    let (counts, int_counts) = (vec![len; size], vec![len as i32; size]);
    let (mut input, mut copy) = (vec![0.0; parts * len], vec![0.0; size * len]);
    let (mut ours, mut theirs, mut step) = (Parts::new(), Receiver::new(size), 0);
    suite.measure(case, |side, timer| {
        timer.repeat(|| {
            step += 1;
            input
                .chunks_mut(len)
                .enumerate()
                .for_each(|(part, data)| data.fill(value(step, rank, part)));
            match (side, exchange) {
                (Side::Ours, Exchange::Alltoallv) => {
                    comm.alltoallv_into((&input, &counts), &mut ours)?
                }
                (Side::Ours, Exchange::Allgatherv) => comm.allgatherv_into(&input, &mut ours)?,
                (Side::Peer(_), Exchange::Alltoallv) => {
                    peer::alltoallv(&input, &int_counts, &mut theirs)
                }
                (Side::Peer(_), Exchange::Allgatherv) => peer::allgatherv(&input, &mut theirs),
                (Side::Limit, _) => {
                    black_box(&mut copy)
                        .chunks_mut(input.len())
                        .for_each(|to| to.copy_from_slice(&input));
                }
            }
            Ok(())
        })?;
        let expected =
            (0..size).flat_map(|from| std::iter::repeat_n(value(step, from, own_part), len));
        match side {
            Side::Ours => assert!(ours.as_flat().iter().copied().eq(expected)),
            Side::Peer(_) => assert!(theirs.data.iter().copied().eq(expected)),
            Side::Limit => {}
        }
        Ok(())
    })
}
