//! `hpc-bufsys` beside hand-written MPI: each rank exchanges an edge with its neighbours in a ring.
//!
//! The edge is contiguous, so MPI sends it as it lies. Every side sums what it receives. MPI is
//! told the size; our receiver is not, except in the rows of declared sizes.
#![cfg_attr(not(feature = "mpi"), allow(unused))]

#[cfg(feature = "mpi")]
mod by_hand;
mod directed;
mod ghosts;
mod migration;
#[cfg(petsc)]
mod petsc;
mod stream;

use std::hint::black_box;

use hpc_benches::{BoxError, Case, Comm, Side, Suite};
use hpc_bufsys::{BufferSystem, Peers, Size};

const SIZES: [(&str, usize); 5] = [
    ("64 B", 64),
    ("1 KiB", 1 << 10),
    ("16 KiB", 16 << 10),
    ("256 KiB", 256 << 10),
    ("4 MiB", 4 << 20),
];

fn main() -> std::process::ExitCode {
    test_launch::on_two_ranks(cfg!(feature = "mpi"), || hpc_benches::run(cases))
}

fn cases(suite: &mut Suite<'_>) -> Result<(), BoxError> {
    for (family, is_declared) in [("exchange", false), ("declared size", true)] {
        for (size, bytes) in SIZES {
            exchange(suite, &format!("bufsys/{family}/{size}"), bytes, is_declared)?;
        }
    }
    stream::measure(suite)?;
    ghosts::measure(suite)?;
    migration::measure(suite)?;
    directed::measure(suite)?;
    let (comm, case) = (suite.comm(), Case::new("bufsys/set-up/two neighbours", &[], [0.0; 2]));
    let neighbours = Edge::new(comm, 0).neighbours;
    suite.measure(case, |side, timer| match side {
        Side::Ours => timer.repeat(|| {
            Ok(BufferSystem::new(comm, Peers::symmetric(neighbours.clone())).map(drop)?)
        }),
        _ => timer.repeat(|| Ok(comm.barrier()?)),
    })
}

/// What one rank sends. Its first word counts the steps, so that stale data would be noticed.
struct Edge {
    words: Vec<u64>,
    /// The sum of all other words of all neighbours.
    constant: u64,
    neighbours: Vec<usize>,
}

impl Edge {
    fn new(comm: &Comm, bytes: usize) -> Self {
        let (rank, size) = (comm.rank(), comm.size());
        let mut neighbours = vec![(rank + size - 1) % size, (rank + 1) % size];
        neighbours.dedup();
        let of = |rank: usize| Vec::from_iter((0..bytes / 8).map(|at| (at * (rank + 1)) as u64));
        let constant = neighbours.iter().map(|&neighbour| sum(&of(neighbour))).sum();
        Self { words: of(rank), constant, neighbours }
    }

    /// `exchange` takes the neighbours and the edge, and returns the sum of what it received.
    fn step(
        &mut self,
        exchange: impl FnOnce(&[usize], &[u64]) -> Result<u64, BoxError>,
    ) -> Result<(), BoxError> {
        self.words[0] += 1;
        let total = exchange(&self.neighbours, &self.words)?;
        assert_eq!(total, self.constant + self.words[0] * self.neighbours.len() as u64);
        Ok(())
    }
}

/// Not inlined, so that all sides read with the same code.
#[inline(never)]
fn sum(words: &[u64]) -> u64 {
    words.iter().sum()
}

fn exchange(
    suite: &mut Suite<'_>,
    name: &str,
    bytes: usize,
    is_declared: bool,
) -> Result<(), BoxError> {
    let comm = suite.comm();
    // Inside a node, a declared size changes nothing.
    if !suite.wants(name) || (is_declared && comm.node_count() == 1) {
        return Ok(());
    }
    let mut edge = Edge::new(comm, bytes * suite.scale());
    let mut peers = Peers::symmetric(edge.neighbours.clone());
    for &neighbour in edge.neighbours.iter().filter(|_| is_declared) {
        peers = peers.expecting(neighbour, Size::new().slice::<u64>(edge.words.len()));
    }
    let mut buffers = BufferSystem::new(comm, peers)?;
    #[cfg(feature = "mpi")]
    let mut by_hand = by_hand::Exchange::new(&edge.neighbours, &edge.words);
    let mut copies = vec![edge.words.clone(); edge.neighbours.len()];
    let case = Case::new(name, &["Irecv and Isend", "persistent requests"], [1.0, 0.9]);
    suite.measure(case, |side, timer| match side {
        Side::Ours => timer.repeat(|| edge.step(|to, words| ours(&mut buffers, to, words))),
        #[cfg(feature = "mpi")]
        Side::Peer(way) => timer.repeat(|| edge.step(|_, words| Ok(by_hand.run(words, way == 1)))),
        _ => timer.repeat(|| {
            for copy in &mut copies {
                copy.copy_from_slice(&edge.words);
                black_box(sum(black_box(copy)));
            }
            Ok(())
        }),
    })
}

fn ours(buffers: &mut BufferSystem, neighbours: &[usize], words: &[u64]) -> Result<u64, BoxError> {
    for &neighbour in neighbours {
        buffers.to(neighbour)?.put_slice(words);
    }
    let (mut round, mut total) = (buffers.send_all()?, 0);
    while let Some(mut message) = round.recv()? {
        total += sum(message.get_slice()?);
    }
    Ok(total)
}
