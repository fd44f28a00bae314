//! Particles that drift with the flow. Each lives on the rank that owns its cell.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use hpc_bufsys::{BufferSystem, Grid, Peers};
use hpc_collectives::Collectives;
use hpc_comm::{BoxError, Comm};

use crate::lattice::Lattice;

pub const COUNT: usize = 2048;
pub const STEPS_PER_MOVE: u64 = 5;

/// A row of `tracers.npy`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Tracer {
    id: f64,
    /// x and y, from 0 to 1.
    position: [f64; 2],
}

impl Tracer {
    fn cell(&self, size: usize) -> [usize; 2] {
        self.position.map(|at| ((at * size as f64) as usize).min(size - 1))
    }
}

pub struct Tracers {
    own: Vec<Tracer>,
    buffers: BufferSystem,
}

/// The ids that this rank writes to a checkpoint, and reads from one.
pub fn share_of_ids(comm: &Comm) -> Result<Range<usize>, BoxError> {
    let [ids] = Grid::new(comm.size(), [false])?.share(comm.rank(), [COUNT]);
    Ok(ids)
}

impl Tracers {
    /// Takes any tracers, and sends them to where they belong.
    pub fn new(comm: &Comm, own: Vec<Tracer>, lattice: &Lattice) -> Result<Self, BoxError> {
        let mut tracers = Self { own, buffers: BufferSystem::new(comm, Peers::discover())? };
        tracers.follow_cells(lattice)?;
        Ok(tracers)
    }

    /// A line through the main vortex, which winds it into a spiral.
    pub fn on_a_line(comm: &Comm, lattice: &Lattice) -> Result<Self, BoxError> {
        let tracer = |id| Tracer { id, position: [(id + 0.5) / COUNT as f64, 0.75] };
        Self::new(comm, share_of_ids(comm)?.map(|id| tracer(id as f64)).collect(), lattice)
    }

    /// One move, by the midpoint rule.
    pub fn drift(&mut self, lattice: &Lattice) -> Result<(), BoxError> {
        let _region = lattice.populations.comm().region("tracers");
        let time = STEPS_PER_MOVE as f64 / lattice.size as f64;
        let probe = lattice.probe();
        let velocity_at = |position| interpolate(&probe, lattice.size, position);
        for Tracer { position, .. } in &mut self.own {
            let moved = |time: f64, velocity: [f64; 2]| {
                [0, 1].map(|axis| (position[axis] + time * velocity[axis]).clamp(0.0, 1.0))
            };
            let midpoint = moved(time / 2.0, velocity_at(*position));
            *position = moved(time, velocity_at(midpoint));
        }
        self.follow_cells(lattice)
    }

    /// How many tracers each cell of the whole cavity has, indexed `[y, x]`. Most have none.
    pub fn histogram(&self, comm: &Comm, size: usize) -> Result<Vec<u32>, BoxError> {
        let mut counts = vec![0; size * size];
        self.own
            .iter()
            .map(|tracer| tracer.cell(size))
            .for_each(|[x, y]| counts[y * size + x] += 1);
        comm.sum_sparse(&mut counts)?;
        Ok(counts)
    }

    /// The tracers of this rank's [`share_of_ids`], in order.
    pub fn sorted_by_id(mut self, comm: &Comm) -> Result<Vec<Tracer>, BoxError> {
        let shares = Grid::new(comm.size(), [false])?;
        let owner = |tracer: &Tracer| shares.owner([tracer.id as usize], [COUNT]);
        self.buffers.migrate(&mut self.own, |tracer| owner(tracer).unwrap_or(usize::MAX))?;
        self.own.sort_by_key(|tracer| tracer.id as usize);
        Ok(self.own)
    }

    fn follow_cells(&mut self, lattice: &Lattice) -> Result<(), BoxError> {
        let (rank, block) = (lattice.populations.comm().rank(), lattice.populations.block());
        Ok(self.buffers.migrate(&mut self.own, |tracer| {
            let [x, y] = tracer.cell(lattice.size);
            // Nearly all stay, and the other ranks wait for the one with the most tracers.
            if block[1].contains(&y) && block[2].contains(&x) {
                return rank;
            }
            lattice.populations.distribution().owner(&[0, y, x]).expect("the cell is inside")
        })?)
    }
}

/// The velocity between the four nearest cell centres.
fn interpolate(
    probe: impl Fn(isize, isize) -> [f64; 2],
    size: usize,
    position: [f64; 2],
) -> [f64; 2] {
    let [x, y] = position.map(|at| at * size as f64 - 0.5);
    let (left, below) = (x.floor(), y.floor());
    let mut sum = [0.0; 2];
    for (column, row) in [(0.0, 0.0), (1.0, 0.0), (0.0, 1.0), (1.0, 1.0)] {
        let weight = (1.0 - (left + column - x).abs()) * (1.0 - (below + row - y).abs());
        let velocity = probe((left + column) as isize, (below + row) as isize);
        sum = [0, 1].map(|axis| sum[axis] + weight * velocity[axis]);
    }
    // Only an unstable flow is faster, and it would carry the midpoint past the ghost cells.
    sum.map(|speed| if speed.abs() < 0.19 { speed } else { 0.0 })
}
