//! How far a rank that only sends gets ahead of a slow receiver.

use std::cell::Cell;

use hpc_bufsys::{BufferSystem, Peers, Size};
use hpc_comm::Sim;
use hpc_comm::internal::progress;

use crate::round;

/// The most rounds that rank 0 has finished and rank 1 has not, once the link is warm.
fn lead(nodes: [usize; 2], len: usize, is_sized: bool) -> usize {
    let (sent, rounds) = (Cell::new(0_usize), if len < 1000 { 400 } else { 30 });
    let leads = Sim::new(2).nodes(nodes).slow_rank(1).run(|comm| {
        let peers = match comm.rank() {
            0 => Peers::directed([1], []),
            _ if is_sized => Peers::directed([], [0]).expecting(0, Size::new().slice::<u8>(len)),
            _ => Peers::directed([], [0]),
        };
        let (mut buffers, mut lead) = (BufferSystem::new(comm, peers)?, 0);
        for step in 0..rounds {
            if step < 4 {
                comm.barrier()?;
            }
            if comm.rank() == 0 {
                round(&mut buffers, &[1], len)?;
                sent.set(step + 1);
            } else {
                // Any other call takes messages in, so the transport alone holds nobody back.
                (0..10).try_for_each(|_| progress::poll(comm, || Some(())).map(drop))?;
                lead = lead.max(sent.get().saturating_sub(step));
                assert_eq!(round(&mut buffers, &[], len)?, 1);
            }
        }
        Ok(lead)
    });
    leads.unwrap()[1]
}

#[test]
fn a_sender_waits_for_a_free_shm_buffer() {
    assert_eq!(lead([0, 0], 100, false), 2);
}

#[test]
fn a_sender_on_another_node_waits_for_credit() {
    assert!((33..=64).contains(&lead([0, 1], 100, false)));
    assert_eq!(lead([0, 1], 1 << 20, false), 2);
    assert!((1..=64).contains(&lead([0, 1], 100, true)));
}
