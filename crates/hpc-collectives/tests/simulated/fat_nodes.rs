//! How the ranks of a node share a call's traffic, on even, uneven and interleaved nodes.

use hpc_collectives::{Collectives, Sum};
use hpc_comm::{BoxError, Comm, Sim, Traffic};

/// Each rank's node: 8 nodes of `per_node` in a row, dealt in turn, and of uneven sizes in no order.
fn layouts(per_node: usize) -> [Vec<usize>; 3] {
    let ranks = 0..8 * per_node;
    let mut uneven =
        Vec::from_iter(ranks.clone().map(|rank| rank.saturating_sub(per_node / 4) / per_node));
    fastrand::Rng::with_seed(3).shuffle(&mut uneven);
    [
        ranks.clone().map(|rank| rank / per_node).collect(),
        ranks.map(|rank| rank % 8).collect(),
        uneven,
    ]
}

fn traffic(nodes: &[usize], call: impl Fn(&Comm) -> Result<(), BoxError>) -> Vec<Traffic> {
    let job = Sim::new(nodes.len()).nodes(nodes.iter().copied()).run(|comm| {
        let before = comm.traffic();
        call(comm).map(|()| comm.traffic() - before)
    });
    job.unwrap()
}

#[test]
fn no_rank_of_an_alltoall_sends_more_than_twice_its_own_bytes_off_the_node() {
    for nodes in layouts(64) {
        let all = traffic(&nodes, |comm| {
            let label = |source: usize, dest: usize| [(source << 16 | dest) as u64; 128];
            let outgoing = Vec::from_iter((0..512).map(|dest| label(comm.rank(), dest)));
            let incoming = comm.alltoall(outgoing.as_flattened())?;
            assert!(incoming.chunks(128).zip(0..).all(|(part, at)| part == label(at, comm.rank())));
            Ok(())
        });
        for (traffic, node) in all.iter().zip(&nodes) {
            let own = 1024 * nodes.iter().filter(|&other| other != node).count() as u64;
            assert!(traffic.bytes_sent_off_node <= 2 * own, "{traffic:?}");
            assert!(traffic.messages_sent_off_node <= 20, "{traffic:?}");
        }
    }
}

/// Checks that no rank sends, or receives, more than a quarter of its node's bytes.
fn spreads_its_traffic(call: impl Fn(&Comm) -> Result<(), BoxError>) {
    for nodes in layouts(64) {
        let all = traffic(&nodes, &call);
        for node in 0..8 {
            let members = all.iter().zip(&nodes).filter(|&(_, &own)| own == node);
            let bytes = Vec::from_iter(
                members.map(|(of, _)| of.bytes_sent_off_node + of.bytes_received_off_node),
            );
            let (most, total) = (*bytes.iter().max().unwrap(), bytes.iter().sum::<u64>());
            assert!(total > 800_000 && 4 * most <= total, "{most} of {total} on node {node}");
        }
    }
}

const WORDS: usize = (1 << 20) / 8;

#[test]
fn a_long_allreduce_has_several_leaders_a_node() {
    spreads_its_traffic(|comm| {
        let mut data = Vec::from_iter(comm.rank()..comm.rank() + WORDS);
        comm.allreduce(&mut data, Sum)?;
        assert!(data.into_iter().eq((0..WORDS).map(|index| 512 * index + 256 * 511)));
        Ok(())
    });
}

#[test]
fn a_long_broadcast_has_several_leaders_a_node() {
    spreads_its_traffic(|comm| {
        let mut data = Vec::from_iter(comm.rank()..comm.rank() + WORDS);
        comm.broadcast(&mut data, 77)?;
        assert!(data.into_iter().eq(77..77 + WORDS));
        Ok(())
    });
}

#[test]
fn a_long_allgather_has_several_leaders_a_node() {
    spreads_its_traffic(|comm| {
        let own = Vec::from_iter(256 * comm.rank()..256 * (comm.rank() + 1));
        assert!(comm.allgather(&own)?.into_iter().eq(0..WORDS));
        Ok(())
    });
}

#[test]
fn a_short_allreduce_reads_a_logarithm_of_the_nodes_flags_and_contributions() {
    let most = |nodes: &[usize]| {
        let all = traffic(nodes, |comm| {
            let mut data = [comm.rank(); 128];
            comm.allreduce(&mut data, Sum)?;
            assert_eq!(data, [comm.size() * (comm.size() - 1) / 2; 128]);
            Ok(comm.barrier()?)
        });
        let flags = all.iter().map(|of| of.messages_received - of.messages_received_off_node);
        (flags.max().unwrap(), all.iter().map(|of| of.bytes_received).max().unwrap())
    };
    let (flags, bytes) = most(&[0; 128]);
    assert!((1024..=24 << 10).contains(&bytes), "{bytes} bytes");
    // The square of the ranks takes twice the levels.
    let [few, many] = [most(&[0; 32]).0, most(&[0; 1024]).0];
    assert!(few <= flags && many <= 2 * few + 8, "{few}, {flags} and {many} flags");
    for nodes in layouts(128) {
        let (_, bytes) = most(&nodes);
        assert!(bytes <= 24 << 10, "{bytes} bytes");
    }
}

/// Lanes divide a node's traffic among its ranks, and must not add to it.
#[test]
fn a_node_of_many_ranks_sends_no_more_than_a_node_of_one_in_sparse_sums_and_scans() {
    let sparse = |comm: &Comm| {
        let mut data = Vec::from_iter((0..1 << 15).map(|index| f64::from(index % 16 == 0)));
        Ok(comm.sum_sparse(&mut data)?)
    };
    let scan = |comm: &Comm| Ok(comm.inclusive_scan(&mut vec![1_u64; 500], Sum)?);
    let busiest_node = |per_node: usize, call: &dyn Fn(&Comm) -> Result<(), BoxError>| {
        let all = traffic(&Vec::from_iter((0..4 * per_node).map(|rank| rank % 4)), call);
        let of_node =
            |node| all.iter().skip(node).step_by(4).map(|own| own.bytes_sent_off_node).sum::<u64>();
        (0..4).map(of_node).max().unwrap()
    };
    let [one, eight] = [1, 8].map(|per_node| busiest_node(per_node, &sparse));
    assert!(10 * eight <= 11 * one, "{eight} bytes against {one}");
    // Interleaved operands must all be brought into rank order, and the results taken back. The scan
    // between the nodes adds less than a third pass.
    let eight = busiest_node(8, &scan);
    assert!(eight < 3 * 8 * 4000, "{eight} bytes");
}
