//! How each rank's messages and bytes grow with the job.

use fastrand::Rng;
use hpc_collectives::{Collectives, Sum};
use hpc_comm::{BoxError, Comm, Sim, Traffic};

fn traffic_of<E>(comm: &Comm, call: impl FnOnce() -> Result<(), E>) -> Result<Traffic, E> {
    let before = comm.traffic();
    call().map(|()| comm.traffic() - before)
}

/// A barrier, an allreduce, an exact sum, a shift, and a round with six unannounced neighbours.
fn short_calls(ranks: usize, per_node: usize) {
    let job = Sim::new(ranks).ranks_per_node(per_node).seed(7).run(|comm| {
        let rank = comm.rank();
        let (mut total, mut exact) = (0, 0.0);
        for traffic in [
            traffic_of(comm, || comm.barrier())?,
            traffic_of(comm, || comm.allreduce_one(rank, Sum).map(|sum| total = sum))?,
            traffic_of(comm, || comm.sum_exact(&[1e16, 1.0, -1e16]).map(|sum| exact = sum))?,
        ] {
            assert!(traffic.messages_sent <= 2 + u64::from((ranks / per_node).ilog2()));
            assert!(comm.node_rank() == 0 || traffic.messages_sent_off_node == 0);
        }
        assert_eq!((total, exact), (ranks * (ranks - 1) / 2, ranks as f64));
        let previous = (rank + ranks - 1) % ranks;
        assert_eq!(comm.sendrecv(&[rank], (rank + 1) % ranks, previous)?, [previous]);
        let mut neighbours =
            [1, 4, 16].map(|step| [(rank + step) % ranks, (rank + ranks - step) % ranks]).concat();
        neighbours.sort_unstable();
        let heard = comm.alltoall_sparse(neighbours.iter().map(|&peer| (peer, [rank])))?;
        assert_eq!((heard.sources(), heard.as_flat()), (&neighbours[..], &neighbours[..]));
        Ok(())
    });
    job.unwrap();
}

#[test]
fn short_calls_take_logarithmic_messages_and_one_rank_a_node() {
    for (ranks, per_node) in [(64, 1), (64, 8), (512, 8), (512, 64)] {
        short_calls(ranks, per_node);
    }
}

#[test]
fn four_thousand_ranks_run_a_barrier_sums_and_a_neighbour_round() {
    short_calls(4096, 64);
}

/// Each rank's traffic in a dense and in a sparse sum, with non-zeros at `count` seeded places.
fn sum_traffic(comm: &Comm, len: usize, count: usize, seed: u64) -> Result<[Traffic; 2], BoxError> {
    let (mut dense, mut rng) = (vec![0.0; len], Rng::with_seed(seed));
    (0..count).for_each(|_| dense[rng.usize(..len)] = 1.0);
    let mut sparse = dense.clone();
    let traffic = [
        traffic_of(comm, || comm.allreduce(&mut dense, Sum))?,
        traffic_of(comm, || comm.sum_sparse(&mut sparse))?,
    ];
    assert!(sparse == dense);
    Ok(traffic)
}

#[test]
fn a_sparse_sums_bytes_follow_the_non_zeros_and_stay_near_the_dense_sums() {
    for (ranks, per_node, len) in
        [(64, 1, 1 << 15), (64, 8, 40_000), (512, 8, 1 << 13), (4096, 64, 1 << 12)]
    {
        let job = Sim::new(ranks).ranks_per_node(per_node).run(|comm| {
            // The first long call sets up shared memory.
            comm.sum_sparse(&mut vec![0.0; len])?;
            let most_messages = 12 + 3 * u64::from(ranks.ilog2());
            for (count, seed) in [(0, 0), (20, 0), (len / 5, comm.rank() as u64)] {
                let [dense, sparse] = sum_traffic(comm, len, count, seed)?;
                assert!(sparse.bytes_sent * 10 <= dense.bytes_sent * 11, "{sparse:?} {dense:?}");
                assert!(sparse.messages_sent.max(dense.messages_sent) <= most_messages);
                if seed == 0 {
                    // A lone non-zero takes 18 bytes, and at most a cache line more in shared memory.
                    let bound =
                        200 + 12 * per_node + count * (18 * ranks.ilog2() as usize + 3 * 64);
                    assert!(sparse.bytes_sent as usize <= bound, "{sparse:?}");
                }
            }
            Ok(())
        });
        job.unwrap();
    }
}

#[test]
fn short_parts_cross_between_nodes_in_combined_messages() {
    let job = Sim::new(256).ranks_per_node(8).run(|comm| {
        let outgoing: Vec<_> = (0..256).map(|dest| [comm.rank(), dest]).collect();
        let before = comm.traffic();
        let incoming = comm.alltoallv(&outgoing)?;
        assert!(incoming.iter().enumerate().all(|(source, part)| part == [source, comm.rank()]));
        Ok((comm.traffic() - before).messages_sent_off_node)
    });
    // Five steps for the header of 32 nodes, and five for the parts in each rank's lane.
    assert!(job.unwrap().chunks(8).all(|node| node == [10, 5, 5, 5, 5, 5, 5, 5]));
}

#[test]
fn exchanges_with_few_peers_cost_those_and_a_logarithm() {
    for ranks in [64, 512] {
        let job = Sim::new(ranks).ranks_per_node(4).run(|comm| {
            let peers = [5, 40].map(|distance| (comm.rank() + distance) % ranks);
            let sources = [5, 40].map(|distance| (comm.rank() + ranks - distance) % ranks);
            let part = [comm.rank(); 300];
            let mut outgoing = vec![&part[..0]; ranks];
            peers.iter().for_each(|&peer| outgoing[peer] = &part);
            let before = comm.traffic();
            let dense = comm.alltoallv(&outgoing)?;
            let between = comm.traffic();
            let sparse = comm.alltoall_sparse(peers.map(|peer| (peer, &part)))?;
            for traffic in [between - before, comm.traffic() - between] {
                assert!(traffic.messages_sent_off_node <= 2 + 2 * u64::from(ranks.ilog2()));
            }
            assert!(sources.iter().all(|&source| dense.part(source) == [source; 300]));
            assert_eq!(dense.as_flat(), sparse.as_flat());
            Ok(())
        });
        job.unwrap();
    }
}

#[test]
fn a_reduce_and_a_reduce_scatter_send_much_less_than_an_allreduce() {
    for (ranks, per_node) in [(2, 1), (3, 3), (16, 1), (64, 8)] {
        let job = Sim::new(ranks).ranks_per_node(per_node).run(|comm| {
            let (mut data, counts) = (vec![1_u64; 192 << 8], vec![(192 << 8) / ranks; ranks]);
            Ok([
                traffic_of(comm, || comm.allreduce(&mut data, Sum))?,
                traffic_of(comm, || comm.reduce(&mut data, Sum, ranks - 1))?,
                traffic_of(comm, || comm.reduce_scatter(&data, &counts, Sum).map(drop))?,
            ])
        });
        let all = job.unwrap();
        let between = |traffic: Traffic| {
            if ranks > per_node { traffic.bytes_sent_off_node } else { traffic.bytes_sent }
        };
        let [allreduce, reduce, scatter] =
            [0, 1, 2].map(|call| all.iter().map(|rank| between(rank[call])).sum::<u64>());
        assert!(
            10 * reduce.max(scatter) < 7 * allreduce,
            "{ranks}: {allreduce}, {reduce}, {scatter}"
        );
    }
}

/// Ranks that are dealt to the nodes in turn have no neighbours of consecutive rank.
#[test]
fn closures_and_scans_on_interleaved_ranks_cross_between_nodes_once_a_node() {
    let job = Sim::new(32).nodes((0..32).map(|rank| rank % 4)).run(|comm| {
        for len in [1, 100] {
            let mut data = vec![1_u64; len];
            for traffic in [
                traffic_of(comm, || comm.allreduce(&mut data, |a, _| a))?,
                traffic_of(comm, || comm.inclusive_scan(&mut data, Sum))?,
            ] {
                assert!(
                    comm.node_rank() == 0 || traffic.messages_sent_off_node == 0,
                    "{traffic:?}"
                );
            }
            assert_eq!(data, vec![comm.rank() as u64 + 1; len]);
        }
        Ok(())
    });
    job.unwrap();
}

#[test]
fn displacements_cost_no_further_message() {
    let job = Sim::new(64).ranks_per_node(8).run(|comm| {
        let (ones, backwards) = ([1; 64], Vec::from_iter((0..64).rev()));
        let packed = traffic_of(comm, || comm.alltoallv((&[0; 64], &ones)).map(drop))?;
        let outgoing = (&[0; 64], &ones, &backwards);
        let placed =
            traffic_of(comm, || comm.alltoallv_at(outgoing, &mut [0; 64], &ones, &backwards))?;
        assert_eq!(placed.messages_sent, packed.messages_sent);
        Ok(())
    });
    job.unwrap();
}

#[test]
fn sorting_and_balancing_take_few_steps_and_gather_no_keys() {
    const KEYS: usize = 4000;
    for ranks in [8, 64] {
        let job = Sim::new(ranks).ranks_per_node(1).run(|comm| {
            let mut rng = Rng::with_seed(comm.rank() as u64);
            let mut keys = Vec::from_iter((0..KEYS).map(|_| rng.u64(..) >> rng.u8(..40)));
            let balance = traffic_of(comm, || comm.balance(&keys, &[1.0; KEYS]).map(drop))?;
            Ok([balance, traffic_of(comm, || comm.sort_by_key(&mut keys, |&key| key))?])
        });
        let (steps, ranks) = (u64::from(ranks.ilog2()), ranks as u64);
        for [balance, sort] in job.unwrap() {
            assert!(
                balance.messages_sent <= 17 * steps && sort.messages_sent <= 25 * steps + ranks
            );
            // Beside the items themselves, the bytes depend on the ranks only.
            assert!(balance.bytes_received < 2000 * steps * ranks, "{balance:?}");
            assert!(
                sort.bytes_received < 8 * steps * KEYS as u64 + 1000 * steps * ranks,
                "{sort:?}"
            );
        }
    }
}
