//! The ranks' own watchdogs, in the simulator: they end every job that is stuck, and no other.

use hpc_comm::{Error, Sim};
use hpc_programs::{Program, seeds};

/// A random layout with one slow rank, and its number of ranks. Odd seeds use MPI's windows.
fn job(seed: u64) -> (Sim, usize) {
    let mut random = fastrand::Rng::with_seed(!seed);
    let (ranks, nodes) = (random.usize(1..8), random.usize(1..4));
    let sim = Sim::new(ranks).seed(seed).slow_rank(random.usize(..ranks)).with_watchdogs();
    let sim = sim.mpi_windows(seed % 2 == 1);
    (sim.nodes((0..ranks).map(|_| random.usize(..nodes))), ranks)
}

#[test]
fn no_correct_program_is_ended() {
    let folder = tempfile::tempdir().unwrap();
    for seed in seeds(150) {
        let (program, (sim, ranks)) = (Program::random(seed), job(seed));
        let results = sim.run(|comm| program.run(comm, folder.path(), None));
        assert_eq!(results, Ok(program.expected(ranks)), "with HPC_TEST_SEED={seed}: {program:?}");
    }
}

#[test]
fn a_program_in_which_one_rank_skips_a_call_ends_or_is_reported() {
    let (folder, mut deadlocks) = (tempfile::tempdir().unwrap(), 0);
    for seed in seeds(300) {
        let (program, (sim, ranks)) = (Program::random(seed), job(seed));
        let (culprit, skipped) = (seed as usize % ranks, seed as usize / 7 % program.step_count());
        let outcome = sim.step_budget(3_000_000).run(|comm| {
            program.run(comm, folder.path(), (comm.rank() == culprit).then_some(skipped))
        });
        let cause = outcome.err().map(|failure| failure.cause);
        let text = cause.as_ref().map(Error::to_string).unwrap_or_default();
        let is_silent = text.contains("has not ended") || text.contains("panicked");
        assert!(!is_silent, "with HPC_TEST_SEED={seed}: {text}\n{program:?}");
        deadlocks += usize::from(matches!(cause, Some(Error::Stuck { .. })));
    }
    assert!(deadlocks >= seeds(300).count() / 10, "only {deadlocks} programs were stuck");
}
