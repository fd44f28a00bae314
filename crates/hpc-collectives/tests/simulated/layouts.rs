//! Every property of the model with seeded nodes, schedules and message limits.

use fastrand::Rng;
use hpc_comm::{BoxError, Comm, Sim};

use crate::model;

/// Nodes of more than 8 ranks have trees, and jobs of more than 64 share their tables.
const FAT: [(usize, usize); 3] = [(22, 1), (27, 2), (67, 4)];

fn job(ranks: usize, node_count: usize, rng: &mut Rng) -> Sim {
    let mut nodes: Vec<_> = (0..ranks).map(|_| rng.usize(..node_count)).collect();
    if rng.bool() {
        nodes.sort_unstable();
    }
    let job = Sim::new(ranks).nodes(nodes).seed(rng.u64(..)).shared_memory(rng.u8(..6) > 0);
    let job = if rng.bool() { job.slow_rank(rng.usize(..ranks)) } else { job };
    if rng.bool() { job.message_limit(rng.usize(1000..9000)) } else { job }
}

fn check(property: fn(&Comm, &mut Rng) -> Result<(), BoxError>, name: &str) {
    // `HPC_TEST_SEED` explores further.
    let seed =
        std::env::var("HPC_TEST_SEED").map_or(0, |text| text.trim().parse().expect("a number"));
    let mut rng = Rng::with_seed(
        name.bytes().fold(seed, |seed: u64, byte| seed.rotate_left(5) ^ u64::from(byte)),
    );
    let small =
        Vec::from_iter((1..=17_usize).map(|ranks| (ranks, rng.usize(1..=ranks.div_ceil(2)))));
    for (ranks, node_count) in small.into_iter().chain(FAT) {
        let (job, inputs) = (job(ranks, node_count, &mut rng), rng.u64(..));
        if let Err(error) = job.run(|comm| property(comm, &mut Rng::with_seed(inputs))) {
            panic!("{error}\nwith inputs from seed {inputs} in {job:?}");
        }
    }
}

macro_rules! tests {
    ($($property:ident),*) => {$(
        #[test]
        fn $property() {
            check(model::$property, stringify!($property));
        }
    )*};
}
model::with_properties!(tests);
