//! The program's code may panic at any point, and catch that.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use hpc_comm::{Sim, Threads};

use crate::window;

#[derive(Debug)]
struct Unprintable;

impl std::fmt::Display for Unprintable {
    fn fmt(&self, _: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        resume_unwind(Box::new(()))
    }
}

impl std::error::Error for Unprintable {}

#[test]
fn a_window_stays_refused_after_its_epoch_s_error_has_panicked() {
    let refusals = std::cell::Cell::new([false; 2]);
    let job = Sim::new(2).run(|comm| {
        let mut window = window(comm, 8)?;
        if comm.rank() == 1 {
            return Ok(window.epoch(|epoch| {
                loop {
                    epoch.put(0, 0, &[1])?;
                }
            })?);
        }
        let fail = || window.epoch(|_| Err::<(), _>(Unprintable.into()));
        assert!(catch_unwind(AssertUnwindSafe(fail)).is_err());
        refusals.set([window.epoch(|_| Ok(())).is_err(), window.is_poisoned()]);
        Ok(())
    });
    assert_eq!(refusals.get(), [true; 2]);
    assert_eq!(job.unwrap_err().cause.to_string(), "rank 0 failed: it panicked during an epoch");
}

#[test]
fn a_panic_whose_payload_panics_as_it_is_dropped_ends_the_job() {
    struct Undroppable;
    impl Drop for Undroppable {
        fn drop(&mut self) {
            resume_unwind(Box::new(Self))
        }
    }
    let job = Threads::new(2).run(|comm| match comm.rank() {
        0 => Ok(comm.barrier()?),
        _ => resume_unwind(Box::new(Undroppable)),
    });
    assert!(job.unwrap_err().to_string().starts_with("rank 1 failed: it panicked"));
}

#[test]
fn a_simulated_rank_has_as_much_stack_as_any_other() {
    let job = Sim::new(2).run(|comm| {
        let frame = std::hint::black_box([comm.rank() as u8; 3 << 20]);
        comm.barrier()?;
        Ok(std::hint::black_box(&frame)[1 << 20])
    });
    assert_eq!(job, Ok(vec![0, 1]));
}
