//! Each rank sends many numbers to the ranks that own them, which add them up.

use std::hint::black_box;

use hpc_benches::{BoxError, Case, Side, Suite, by_hand};
use hpc_collectives::{Collectives, Sum};

/// How many items the peer sorts into batches before it sends them.
const ROUNDS: [usize; 2] = [1 << 13, 1 << 16];

pub fn measure(suite: &mut Suite<'_>) -> Result<(), BoxError> {
    let (comm, name) = (suite.comm(), "bufsys/stream/2^19 u64");
    let mut rng = fastrand::Rng::with_seed(comm.rank() as u64);
    let items = Vec::from_iter((0..suite.scale() << 19).map(|_| u64::from(rng.u32(..))));
    let size = comm.size();
    let owner = move |item: u64| ((item * size as u64) >> 32) as usize;
    let expected = comm.allreduce_one(items.iter().sum::<u64>(), Sum)?;
    let (mut outgoing, mut incoming) =
        (vec![Vec::<u64>::new(); size], vec![vec![0_u64; ROUNDS[1]]; size]);
    let peers = ["batches of 64 KiB in all", "batches of 512 KiB in all"];
    suite.measure(Case::new(name, &peers, [1.1, 0.9]), |side, timer| {
        let mut total = 0;
        timer.repeat(|| {
            total = 0;
            match side {
                Side::Ours => _ = hpc_bufsys::stream(
                    comm,
                    1 << 20,
                    |outbox| items.iter().try_for_each(|&item| Ok(outbox.push(owner(item), item)?)),
                    |item: u64, _| {
                        total += item;
                        Ok(())
                    },
                )?,
                Side::Limit => total = black_box(&items).iter().sum(),
                Side::Peer(way) => by_hand! {
                    let (word, world, mut requests) = (RSMPI_UINT64_T, RSMPI_COMM_WORLD, vec![RSMPI_REQUEST_NULL; 2 * size]);
                    let mut statuses = vec![std::mem::zeroed::<MPI_Status>(); 2 * size];
                    let others = || (0..size).filter(|&rank| rank != comm.rank());
                    for round in items.chunks(ROUNDS[way]) {
                        for rank in others() {
                            let into = incoming[rank].as_mut_ptr().cast();
                            MPI_Irecv(into, round.len() as i32, word, rank as i32, 0, world, &mut requests[rank]);
                        }
                        outgoing.iter_mut().for_each(Vec::clear);
                        round.iter().for_each(|&item| outgoing[owner(item)].push(item));
                        for rank in others() {
                            let (from, len) = (outgoing[rank].as_ptr().cast(), outgoing[rank].len() as i32);
                            MPI_Isend(from, len, word, rank as i32, 0, world, &mut requests[size + rank]);
                        }
                        total += outgoing[comm.rank()].iter().sum::<u64>();
                        MPI_Waitall(2 * size as i32, requests.as_mut_ptr(), statuses.as_mut_ptr());
                        for rank in others() {
                            let mut len = 0;
                            MPI_Get_count(&statuses[rank], word, &mut len);
                            total += incoming[rank][..len as usize].iter().sum::<u64>();
                        }
                    }
                },
            }
            Ok(())
        })?;
        assert_eq!(comm.allreduce_one(total, Sum)?, expected);
        Ok(())
    })
}
