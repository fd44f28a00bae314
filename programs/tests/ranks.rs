//! Random programs against their model, on threads, in the simulator and on MPI.

use std::path::PathBuf;

use hpc_collectives::Collectives;
use hpc_comm::{BoxError, Comm, rank_tests, testing};
use hpc_programs::{Program, seeds};

fn main() -> std::process::ExitCode {
    testing::main(rank_tests![random_programs_compute_what_the_model_does])
}

fn random_programs_compute_what_the_model_does(comm: &Comm) -> Result<(), BoxError> {
    let folder = (comm.rank() == 0).then(tempfile::tempdir).transpose()?;
    let own = folder.as_ref().map(|folder| folder.path().to_owned()).unwrap_or_default();
    let path: PathBuf = comm.allgather_values(&own)?.swap_remove(0);
    for seed in seeds(12) {
        let program = Program::random(seed);
        let result = program.run(&comm.duplicate()?, &path, None);
        let result = result.map_err(|error| format!("with HPC_TEST_SEED={seed}: {error}"))?;
        let expected = program.expected(comm.size())[comm.rank()];
        assert_eq!(result, expected, "with HPC_TEST_SEED={seed}: {program:?}");
    }
    Ok(comm.barrier()?)
}
