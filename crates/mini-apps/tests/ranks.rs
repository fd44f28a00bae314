//! Each app on any ranks, against itself on one.

use hpc_collectives::{Collectives, Max, Sum};
use hpc_comm::{BoxError, Comm, rank_tests};
use mini_apps::{cg, fft, md};

type Outcome = Result<(), BoxError>;

fn main() -> std::process::ExitCode {
    hpc_comm::testing::main(rank_tests![
        conjugate_gradients_give_the_same_bits_on_any_ranks,
        the_droplet_keeps_its_energy_and_atoms_and_moves_as_on_one_rank,
        the_transform_equals_the_serial_one,
    ])
}

fn conjugate_gradients_give_the_same_bits_on_any_ranks(comm: &Comm) -> Outcome {
    let alone = comm.split(comm.rank(), 0)?;
    for matrix in [1, 7].map(cg::Matrix::Stencil) {
        let (ours, serial) = (cg::run(comm, &matrix, comm)?, cg::run(&alone, &matrix, comm)?);
        assert_eq!(ours.iterations, serial.iterations);
        assert_eq!(comm.allgatherv(&ours.solution)?.as_flat(), serial.solution);
        assert!(serial.solution.iter().all(|x| (x - 1.0).abs() < 1e-9));
    }
    Ok(())
}

fn the_droplet_keeps_its_energy_and_atoms_and_moves_as_on_one_rank(comm: &Comm) -> Outcome {
    let alone = comm.split(comm.rank(), 0)?;
    let mut ours = md::System::new(4, (comm.rank(), comm.size()), comm);
    md::run(comm, &mut ours, 6)?;
    let pairs = ours.pair_count();
    let (most, all) = (comm.allreduce_one(pairs, Max)?, comm.allreduce_one(pairs, Sum)?);
    let Some(mut atoms) = comm.gatherv(&ours.atoms, 0)?.map(|parts| parts.into_flat()) else {
        return Ok(());
    };
    let mut serial = md::System::new(4, (0, 1), comm);
    let count = serial.atoms.len();
    md::run(&alone, &mut serial, 6)?;
    for ([energy, atoms], [expected, _]) in ours.history.iter().zip(&serial.history) {
        assert!(*atoms == count as f64 && (energy - expected).abs() < 1e-8);
        assert!((energy - ours.history[0][0]).abs() < 1e-3 * count as f64, "{:?}", ours.history);
    }
    atoms.sort_by_key(|atom| atom.id);
    assert!(atoms.iter().map(|atom| atom.id).eq(serial.atoms.iter().map(|atom| atom.id)));
    for (atom, expected) in atoms.iter().zip(&serial.atoms) {
        assert!((0..3).all(|axis| (atom.velocity[axis] - expected.velocity[axis]).abs() < 1e-9));
    }
    // A rank may be one cell above the mean, and the fullest cell has about a sixth of the pairs.
    assert!(all == serial.pair_count() && most < all / comm.size() + all / 5, "{most} of {all}");
    Ok(())
}

fn the_transform_equals_the_serial_one(comm: &Comm) -> Outcome {
    for shape in [[8, 6, 5], [1, 2, 9], [3, 1, 1]] {
        let error = fft::run(comm, &mut fft::Transform::new(shape, comm), 2)?;
        assert!(error < 1e-12, "{error} for {shape:?}");
    }
    Ok(())
}
