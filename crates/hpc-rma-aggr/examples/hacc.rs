//! A particle checkpoint in the manner of HACC, restarted on another number of ranks.
//!
//! The file holds the number of particles, and then one array for each variable. It says nothing of
//! the ranks that wrote it, so any number of them can read it.

use std::ops::Range;
use std::process::ExitCode;

use hpc_rma_aggr::bytemuck::{cast_slice, cast_slice_mut};
use hpc_rma_aggr::hpc_comm::{self, BoxError, Comm};
use hpc_rma_aggr::{Config, Extent, Plan};

const PATH: &str = "particles.bin";
const PARTICLES: u64 = 100_003;
const HEADER_LEN: u64 = 8;
const VARIABLE_SIZES: [u64; 9] = [4, 4, 4, 4, 4, 4, 4, 8, 2];

#[derive(PartialEq)]
struct Particles {
    /// Position, velocity and potential.
    floats: [Vec<f32>; 7],
    ids: Vec<i64>,
    masks: Vec<u16>,
}

impl Particles {
    fn new(indices: Range<u64>) -> Self {
        let float = |variable| indices.clone().map(|i| (7 * i + variable as u64) as f32).collect();
        Self {
            floats: std::array::from_fn(float),
            ids: indices.clone().map(|index| index as i64).collect(),
            masks: indices.map(|index| index as u16).collect(),
        }
    }

    fn zeroed(count: usize) -> Self {
        let floats = std::array::from_fn(|_| vec![0.0; count]);
        Self { floats, ids: vec![0; count], masks: vec![0; count] }
    }

    fn drift(&mut self) {
        let [x, _, _, vx, ..] = &mut self.floats;
        x.iter_mut().zip(vx).for_each(|(x, vx)| *x += 0.01 * *vx);
    }

    fn variables(&mut self) -> Vec<&mut [u8]> {
        let floats = self.floats.iter_mut().map(|values| cast_slice_mut(values));
        floats.chain([cast_slice_mut(&mut self.ids), cast_slice_mut(&mut self.masks)]).collect()
    }
}

/// This rank's particles, of `total`.
fn share(comm: &Comm, total: u64) -> Range<u64> {
    let first = |rank: usize| total * rank as u64 / comm.size() as u64;
    first(comm.rank())..first(comm.rank() + 1)
}

/// Where the particles `own` lie in each variable's array.
fn extents(own: &Range<u64>, total: u64) -> [Extent; 9] {
    let mut start = HEADER_LEN;
    VARIABLE_SIZES.map(|size| {
        let extent = Extent::new(start + own.start * size, (own.end - own.start) * size);
        start += total * size;
        extent
    })
}

fn checkpoint(comm: &Comm, config: &Config) -> Result<(), BoxError> {
    let own = share(comm, PARTICLES);
    let mut particles = Particles::new(own.clone());
    let header: &[u8] = if comm.rank() == 0 { cast_slice(&[PARTICLES]) } else { &[] };
    let mut declared = vec![Extent::new(0, header.len() as u64)];
    declared.extend(extents(&own, PARTICLES));
    let mut plan = Plan::new(comm, config, &declared)?;

    let mut data = vec![header];
    data.extend(particles.variables().into_iter().map(|bytes| &*bytes));
    let pending = plan.icreate(PATH, &data)?;
    particles.drift(); // the simulation goes on while the aggregators write
    let stats = pending.wait()?;
    if comm.rank() == 0 {
        println!("Checkpoint on {} rank(s): {plan}\n{stats}\n", comm.size());
    }
    Ok(())
}

fn restart(comm: &Comm, config: &Config) -> Result<(), BoxError> {
    // Reads may overlap, so every rank asks for the header.
    let mut header = [0; HEADER_LEN as usize];
    Plan::new(comm, config, &[Extent::new(0, HEADER_LEN)])?.read(PATH, &mut [&mut header])?;
    let total = u64::from_ne_bytes(header);

    let own = share(comm, total);
    let mut particles = Particles::zeroed((own.end - own.start) as usize);
    Plan::new(comm, config, &extents(&own, total))?.read(PATH, &mut particles.variables())?;
    assert!(total == PARTICLES && particles == Particles::new(own), "the particles have changed");
    if comm.rank() == 0 {
        println!("Restarted {total} particles on {} rank(s)", comm.size());
    }
    Ok(())
}

fn main() -> ExitCode {
    hpc_comm::run(|world| {
        let config = Config::from_env()?;
        checkpoint(world, &config)?;

        // The next job is smaller: two thirds of the ranks, or a lone rank again.
        let takes_part = world.rank() < (2 * world.size() / 3).max(1);
        let next_job = world.split(usize::from(takes_part), world.rank())?;
        if takes_part {
            restart(&next_job, &config)?;
        }
        world.barrier()?;
        if world.rank() == 0 {
            std::fs::remove_file(PATH)?;
        }
        Ok(())
    })
}
