//! Particles fly around a ring of slabs, one for each rank, and move to whichever rank they land on.
//!
//! Fast ones skip slabs, so no rank knows who will send to it, or how much.

use hpc_bufsys::bytemuck::{Pod, Zeroable};
use hpc_bufsys::hpc_comm::{self, BoxError, Comm};
use hpc_bufsys::{BufferSystem, Peers};

const PARTICLES: u32 = 10_000;
const STEPS: usize = 50;

#[derive(Debug, Clone, Copy, PartialEq, Pod, Zeroable)]
#[bytemuck(crate = "hpc_bufsys::bytemuck")]
#[repr(C)]
struct Particle {
    /// From 0 to 1.
    position: f64,
    velocity: f32,
    id: u32,
}

impl Particle {
    fn new(id: u32) -> Self {
        let velocity = 0.6 * (id as f32).sin().powi(9);
        Self { position: f64::from(id) / f64::from(PARTICLES), velocity, id }
    }

    fn fly(&mut self) {
        self.position = (self.position + f64::from(self.velocity)).rem_euclid(1.0);
    }

    fn owner(&self, comm: &Comm) -> usize {
        (self.position * comm.size() as f64) as usize % comm.size()
    }
}

fn main() -> std::process::ExitCode {
    hpc_comm::run(migrate)
}

fn migrate(comm: &Comm) -> Result<(), BoxError> {
    let is_ours = |particle: &Particle| particle.owner(comm) == comm.rank();
    let mut particles: Vec<_> = (0..PARTICLES).map(Particle::new).filter(is_ours).collect();
    let mut buffers = BufferSystem::new(comm, Peers::discover())?;

    for _ in 0..STEPS {
        particles.iter_mut().for_each(Particle::fly);
        buffers.migrate(&mut particles, |particle| particle.owner(comm))?;
    }

    let mut serial: Vec<_> = (0..PARTICLES).map(Particle::new).collect();
    (0..STEPS).for_each(|_| serial.iter_mut().for_each(Particle::fly));
    serial.retain(is_ours);
    particles.sort_by_key(|particle| particle.id);
    assert_eq!(particles, serial);
    println!("rank {} has the right {} particles", comm.rank(), particles.len());
    Ok(())
}
