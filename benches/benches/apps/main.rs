//! The communication in one step of each mini-app, beside its twin on plain MPI.
//!
//! A sample is a whole run. Its clock stops while the physics runs, and starts again after a barrier,
//! so load imbalance does not count. The limit is such a barrier for each of a step's calls.
#![cfg_attr(not(feature = "mpi"), allow(unused))]

/// The twins pass MPI live handles, and buffers of the lengths that they state.
#[cfg(feature = "mpi")]
#[allow(unsafe_code, clippy::undocumented_unsafe_blocks)]
mod twins {
    pub mod cg;
    pub mod fft;
    pub mod md;
}

use hpc_benches::{BoxError, Case, Clock, Comm, Side, Suite};
use mini_apps::{cg, fft, md};

/// Picks our program or its twin.
macro_rules! either {
    ($side:expr, $ours:expr, $twin:expr) => {
        match $side {
            #[cfg(feature = "mpi")]
            Side::Peer(_) => $twin,
            _ => $ours,
        }
    };
}

fn main() -> std::process::ExitCode {
    test_launch::on_two_ranks(cfg!(feature = "mpi"), || hpc_benches::run(cases))
}

fn cases(suite: &mut Suite<'_>) -> Result<(), BoxError> {
    let (comm, mut first) = (suite.comm(), None);
    measure(suite, "apps/communication/conjugate gradients, 24^3", 3, |side, clock| {
        let matrix = &cg::Matrix::Stencil(24);
        let solver = either!(side, cg::run(comm, matrix, clock), twins::cg::run(matrix, clock))?;
        assert!(*first.get_or_insert_with(|| solver.solution.clone()) == solver.solution);
        Ok(())
    })?;
    let mut first = None;
    measure(suite, "apps/communication/molecular dynamics, 1,400 atoms", 2, |side, clock| {
        let system = &mut md::System::new(8, (comm.rank(), comm.size()), clock);
        either!(side, md::run(comm, system, 10)?, twins::md::run(system, 10));
        let [energy, atoms] = system.history[9];
        let expected = first.get_or_insert([energy, atoms]);
        assert!((energy - expected[0]).abs() < 1e-6 && atoms == expected[1]);
        Ok(())
    })?;
    measure(suite, "apps/communication/FFT, 48^3", 2, |side, clock| {
        let transform = &mut fft::Transform::new([48; 3], clock);
        assert!(
            either!(side, fft::run(comm, transform, 10)?, twins::fft::run(transform, 10)) < 1e-11
        );
        Ok(())
    })
}

fn measure(
    suite: &mut Suite<'_>,
    name: &str,
    calls: usize,
    mut run: impl FnMut(Side, &Clock<'_>) -> Result<(), BoxError>,
) -> Result<(), BoxError> {
    let comm: &Comm = suite.comm();
    let barrier = || comm.barrier().unwrap_or_else(|error| comm.abort(error));
    suite.measure(Case::new(name, &["its twin"], [1.5, 0.95]), |side, timer| match side {
        Side::Limit => timer.repeat(|| Ok((0..calls).try_for_each(|_| comm.barrier())?)),
        _ => timer.add_up(|| {
            let clock = Clock::lining_up(&barrier);
            run(side, &clock).map(|()| clock.per_step())
        }),
    })
}
