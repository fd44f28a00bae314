//! The calls between ranks.

use hpc_bufsys::{BufferSystem, GhostPlan, Peers};
use hpc_collectives::{Collectives, Sum};
use hpc_comm::{BoxError, Comm};

use super::system::{STEPS_IN_AN_EPOCH, System};

/// Runs the system for so many `epochs`. Collective.
pub fn run(comm: &Comm, md: &mut System<'_>, epochs: usize) -> Result<(), BoxError> {
    let mut buffers = BufferSystem::new(comm, Peers::discover())?;
    let mut plan = GhostPlan::from_exports(comm, 0, &[])?;
    let mut cuts = comm.balance(&[], &[])?;
    for _ in 0..epochs {
        if let Some((keys, costs)) = md.costs_if_due() {
            cuts = comm.balance(&keys, &costs)?;
        }
        buffers.migrate(&mut md.atoms, |atom| cuts.owner(atom.cell))?;
        plan.set_exports(md.atoms.len(), &md.exports(comm.rank(), |cell| cuts.owner(cell)))?;
        for _ in 0..STEPS_IN_AN_EPOCH {
            let (own, ghosts) = md.positions(plan.ghosts());
            plan.forward(own, ghosts)?;
            let (ghosts, own) = md.forces();
            plan.reverse(ghosts, own, Sum)?;
            md.advance();
        }
    }
    Ok(comm.allreduce(&mut md.history, Sum)?)
}
