use fastrand::Rng;
use hpc_collectives::Collectives;
use hpc_comm::{Comm, ErrorKind};

use super::{Outcome, inputs, length, payload, same};

const UNTOUCHED: u64 = u64::MAX;

/// Parts at their displacements, end to end or else in any order and with gaps.
struct Placed {
    data: Vec<u64>,
    counts: Vec<usize>,
    displacements: Vec<usize>,
}

impl Placed {
    fn new(seed: u64, parts: impl Iterator<Item = Vec<u64>>) -> Self {
        let (parts, mut rng) = (Vec::from_iter(parts), Rng::with_seed(seed));
        let (mut order, longest_gap) = (Vec::from_iter(0..parts.len()), rng.usize(..3));
        if longest_gap > 0 {
            rng.shuffle(&mut order);
        }
        let (mut data, mut displacements) = (vec![UNTOUCHED], vec![0; parts.len()]);
        for rank in order {
            displacements[rank] = data.len();
            data.extend(parts[rank].iter().chain(&vec![UNTOUCHED; rng.usize(..=longest_gap)]));
        }
        Self { data, counts: parts.iter().map(Vec::len).collect(), displacements }
    }

    fn blank(&self) -> Vec<u64> {
        vec![UNTOUCHED; self.data.len()]
    }
}

pub fn parts_land_at_their_displacements(comm: &Comm, rng: &mut Rng) -> Outcome {
    let (rank, ranks, root) = (comm.rank(), 0..comm.size(), rng.usize(..comm.size()));
    let (longest, seed) = (length(rng, 9000), rng.u64(..) ^ rank as u64);
    let lens = inputs(comm, comm.size(), || length(rng, longest));
    let part = |source: usize, dest: usize| payload(source, dest, lens[source][dest]);
    let sent = Placed::new(seed, ranks.clone().map(|dest| part(rank, dest)));
    let outgoing = (&sent.data, &sent.counts, &sent.displacements);
    let due = Placed::new(!seed, ranks.clone().map(|source| part(source, rank)));

    let mut into = due.blank();
    comm.alltoallv_at(outgoing, &mut into, &due.counts, &due.displacements)?;
    same(&into, &due.data);

    let mut into = due.blank();
    comm.gatherv_at(&part(rank, root), root, &mut into, &due.counts, &due.displacements)?;
    same(&into, &if rank == root { due.data.clone() } else { due.blank() });

    let mut into = vec![0; lens[root][rank]];
    comm.scatterv_at(outgoing, root, &mut into)?;
    same(&into, &part(root, rank));

    let all = Placed::new(seed, ranks.map(|source| part(source, 0)));
    let mut into = all.blank();
    comm.allgatherv_at(&part(rank, 0), &mut into, &all.counts, &all.displacements)?;
    same(&into, &all.data);

    // The root expects one element too many from rank 0, and then has no room for that.
    let expected = |source: usize| {
        payload(0, 0, lens[source][rank] + usize::from((source, rank) == (0, root)))
    };
    let wrong = Placed::new(seed, (0..comm.size()).map(expected));
    let (mut into, sends) = (wrong.blank(), lens[0][root]);
    let error =
        comm.alltoallv_at(outgoing, &mut into, &wrong.counts, &wrong.displacements).unwrap_err();
    let cause = format!("it expects {} elements from rank 0, which sends {sends}", sends + 1);
    assert_eq!(
        (error.kind(), error.to_string()),
        (ErrorKind::Disagreement, format!("rank {root} failed: {cause}"))
    );
    same(&into, &wrong.blank());
    let error =
        comm.gatherv_at(&[0_u64], root, &mut [], &wrong.counts, &wrong.displacements).unwrap_err();
    assert!(error.to_string().ends_with("but the buffer has 0"), "{error}");
    if comm.size() > 1 {
        let (ones, zeros) = (vec![1; comm.size()], vec![0; comm.size()]);
        let error = comm.allgatherv_at(&[1_u64], &mut [0; 9], &ones, &zeros).unwrap_err();
        assert_eq!(error.to_string(), "rank 0 failed: the places for ranks 0 and 1 overlap");
    }
    Ok(())
}
