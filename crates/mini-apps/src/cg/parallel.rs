//! The calls between ranks.

use hpc_bufsys::{GhostPlan, Grid};
use hpc_collectives::Collectives;
use hpc_comm::{BoxError, Comm};

use super::matrix::Matrix;
use super::solver::Solver;
use crate::observer::Observer;

/// Solves the system, with its rows dealt out evenly. Collective.
pub fn run<'a>(
    comm: &Comm,
    matrix: &Matrix,
    observer: &'a dyn Observer,
) -> Result<Solver<'a>, BoxError> {
    let [rows] = Grid::new(comm.size(), [false])?.share(comm.rank(), [matrix.rows()]);
    let mut cg = Solver::new(matrix, rows, observer);
    let mut plan = GhostPlan::from_global(comm, cg.solution.len(), &cg.ghosts)?;
    comm.allreduce_exact(cg.residual())?;
    while let Some((own, ghosts)) = cg.next_direction()? {
        plan.forward(own, ghosts)?;
        comm.allreduce_exact(cg.multiply())?;
        comm.allreduce_exact(cg.advance()?)?;
    }
    Ok(cg)
}
