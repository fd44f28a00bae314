//! Epochs and ghost updates are spans with the rank, the bytes and the route.

use hpc_comm::Sim;
use hpc_strided::ndarray::Ix1;
use hpc_strided::{DistributedArray, Distribution, Ghosts};
use test_launch::spans_of;

#[test]
fn epochs_and_ghost_updates_have_spans() {
    let log = spans_of(|| {
        for ranks_per_node in [1, 2] {
            Sim::new(2)
                .ranks_per_node(ranks_per_node)
                .run(|comm| {
                    let (halves, ghosts) = (Distribution::new(&[6], 2)?, [Ghosts::Bounded(1)]);
                    let mut array =
                        DistributedArray::<f64, Ix1>::with_ghosts(comm, &halves, &ghosts)?;
                    // The first updates offer the shared memory that later ones use.
                    (0..3).try_for_each(|_| array.update_ghosts())?;
                    Ok(array.epoch(|_| Ok(()))?)
                })
                .unwrap();
        }
    });
    for route in ["messages", "shared memory"] {
        for span in ["epoch{rank=1 bytes=40", "ghost update{rank=0 bytes=8"] {
            assert!(log.contains(&format!("{span} route={route:?}}}")), "{log}");
        }
    }
}
