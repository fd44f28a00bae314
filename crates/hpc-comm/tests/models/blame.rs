//! An error that all ranks get names the rank that caused it, once, however it is passed on.

use hpc_comm::{BoxError, Comm, Error, Sim};

use crate::window;

/// The one text that all schedules give.
fn ending(program: fn(&Comm) -> Result<(), BoxError>) -> String {
    let text = |seed| Sim::new(4).seed(seed).run(program).unwrap_err().cause.to_string();
    let mut texts = Vec::from_iter((0..20).map(text));
    texts.dedup();
    assert_eq!(texts.len(), 1, "{texts:?}");
    texts.remove(0)
}

/// Fails on all ranks of `comm`, because of the job's rank 2.
fn fail(world: &Comm, comm: &Comm) -> Result<(), Error> {
    comm.agree(if world.rank() == 2 { Err("no mesh") } else { Ok(()) })
}

#[test]
fn an_error_may_be_wrapped_or_come_from_a_split_comm() {
    let wrapped = ending(|comm| Ok(fail(comm, comm).map_err(|e| format!("in step 3: {e}"))?));
    assert_eq!(wrapped, "rank 2 failed: in step 3: no mesh");
    let split = ending(|comm| Ok(fail(comm, &comm.split(comm.rank() % 2, 0)?)?));
    assert_eq!(split, "rank 2 failed: no mesh");
    let aborted = ending(|comm| comm.abort(fail(comm, comm).unwrap_err()));
    assert_eq!(aborted, "rank 2 failed: no mesh");
}

#[test]
fn a_later_agreement_or_an_epoch_passes_the_blame_on() {
    let agreed = ending(|comm| {
        let error = comm.agree(fail(comm, &comm.split(comm.rank() % 2, 0)?)).unwrap_err();
        assert_eq!(error.to_string(), "rank 2 failed: no mesh");
        Err(error.into())
    });
    assert_eq!(agreed, "rank 2 failed: no mesh");
    let nested = ending(|comm| {
        let [row, column] = [comm.split(comm.rank() / 2, 0)?, comm.split(comm.rank() % 2, 0)?];
        Ok(window(&column, 1)?.epoch(|_| Ok(fail(comm, &row)?))?)
    });
    assert_eq!(nested, "rank 2 failed: no mesh");
}

#[test]
fn a_disagreement_on_a_split_comm_names_the_ranks_of_the_job() {
    let text = ending(|comm| {
        let half = comm.split(comm.rank() % 2, 0)?;
        Ok(if comm.rank() == 3 { half.duplicate().map(drop) } else { half.barrier() }?)
    });
    assert_eq!(text, "ranks disagree on the call: rank 1 is in barrier but rank 3 is in duplicate");
}

#[test]
fn an_error_that_was_handled_is_not_blamed_for_the_next() {
    let text = ending(|comm| match (fail(comm, comm).is_err(), comm.rank()) {
        (true, 1) => Err("no memory".into()),
        _ => Ok(()),
    });
    assert_eq!(text, "rank 1 failed: no memory");
}
