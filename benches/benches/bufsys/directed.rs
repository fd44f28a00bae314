//! The faces, edges and corners of a periodic block go to its 26 neighbours, which sum them.

use std::hint::black_box;

use hpc_benches::{BoxError, Case, Side, Suite, by_hand};
use hpc_bufsys::{DirectedExchange, Grid, Stencil};

pub fn measure(suite: &mut Suite<'_>) -> Result<(), BoxError> {
    let comm = suite.comm();
    let grid = Grid::new(comm.size(), [true; 3])?;
    let mut halo = DirectedExchange::new(comm, &grid, Stencil::Corners)?;
    for edge in [8_usize, 64] {
        let name = format!("bufsys/by direction/26 neighbours of {edge}^3");
        let edge = edge * suite.scale().isqrt();
        let len = |direction: [isize; 3]| {
            edge.pow(direction.iter().filter(|&&step| step == 0).count() as u32)
        };
        let directions =
            (0..27).filter(|&n| n != 13).map(|n| [n / 9 - 1, n / 3 % 3 - 1, n % 3 - 1]);
        let neighbours = Vec::from_iter(
            directions.map(|to| (grid.neighbour(comm.rank(), to).unwrap(), len(to))),
        );
        let (face, total) =
            (vec![1_u64; edge * edge], neighbours.iter().map(|(_, len)| len).sum::<usize>());
        let sum = |words: &[u64]| words.iter().sum::<u64>() as usize;
        let case = Case::new(&name, &["one persistent request for each rank"], [1.0, 0.9]);
        suite.measure(case, |side, timer| match side {
            Side::Ours => timer.repeat(|| {
                let mut round = halo.send_all(|to, buffer| Ok(_ = buffer.put_slice(&face[..len(to)])))?;
                let mut arrived = 0;
                while let Some((_, mut message)) = round.recv()? {
                    arrived += sum(message.get_slice()?);
                }
                assert_eq!(arrived, total);
                Ok(())
            }),
            Side::Limit => timer.repeat(|| {
                assert_eq!(neighbours.iter().map(|&(_, len)| sum(black_box(&face[..len]))).sum::<usize>(), total);
                Ok(())
            }),
            Side::Peer(_) => by_hand! {
                // It packs by rank, and reads what it has for itself in place.
                let mut by_rank = neighbours.clone();
                by_rank.sort_by_key(|&(rank, _)| (rank == comm.rank(), rank));
                let (mut packed, mut arrived, mut requests, mut far) = (vec![0; total], vec![0; total], Vec::new(), 0);
                for same in by_rank.chunk_by(|a, b| a.0 == b.0).filter(|same| same[0].0 != comm.rank()) {
                    let (peer, len) = (same[0].0 as i32, same.iter().map(|(_, len)| len).sum::<usize>());
                    let mut pair = [RSMPI_REQUEST_NULL; 2];
                    MPI_Recv_init(arrived.as_mut_ptr().add(far).cast(), len as i32, RSMPI_UINT64_T, peer, 0, RSMPI_COMM_WORLD, &mut pair[0]);
                    MPI_Send_init(packed.as_ptr().add(far).cast(), len as i32, RSMPI_UINT64_T, peer, 0, RSMPI_COMM_WORLD, &mut pair[1]);
                    requests.extend(pair);
                    far += len;
                }
                let timed = timer.repeat(|| {
                    by_rank.iter().fold(0, |at, &(_, len)| {
                        packed[at..at + len].copy_from_slice(&face[..len]);
                        at + len
                    });
                    MPI_Startall(requests.len() as i32, requests.as_mut_ptr());
                    MPI_Waitall(requests.len() as i32, requests.as_mut_ptr(), RSMPI_STATUSES_IGNORE);
                    assert_eq!(sum(&arrived[..far]) + sum(&packed[far..]), total);
                    Ok(())
                });
                requests.iter_mut().for_each(|request| _ = MPI_Request_free(request));
                timed
            },
        })?;
    }
    Ok(())
}
