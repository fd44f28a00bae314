//! The order that windows promise, on the route of MPI's one-sided calls, which promise none.

use hpc_comm::{BoxError, Comm, Sim};
use hpc_programs::seeds;
use hpc_strided::Window;

#[track_caller]
fn on_many_schedules(nodes: &[usize], program: impl Fn(&Comm) -> Result<(), BoxError>) {
    for seed in seeds(60) {
        let sim = Sim::new(nodes.len()).nodes(nodes.to_vec()).mpi_windows(true);
        sim.seed(seed).run(&program).unwrap();
    }
}

/// A contiguous copy goes through MPI, a listed one as a message, and an atomic through MPI again.
#[test]
fn blocking_calls_to_one_target_keep_their_order_across_routes() {
    on_many_schedules(&[0, 1], |comm| {
        let (target, mut seen) = (1 - comm.rank(), [0; 2]);
        Ok(Window::<i64>::new(comm, 2)?.epoch(|rma| {
            rma.put(target, 0..2, [1, 2])?;
            rma.get(target, [1, 0], &mut seen)?;
            assert_eq!(seen, [2, 1]);
            rma.put(target, [1, 0], [4, 3])?;
            rma.get(target, 0..2, &mut seen)?;
            assert_eq!(seen, [3, 4]);
            rma.put(target, [1, 0], [6, 5])?;
            assert_eq!(rma.fetch_add(target, 1, 1)?, 6);
            rma.accumulate(target, 0..2, [10, 10], 1)?;
            rma.get(target, [1, 0], &mut seen)?;
            assert_eq!(seen, [17, 15]);
            Ok(())
        })?)
    });
}

/// The data is on another rank than the mutex, so the release's own flush does not cover it.
#[test]
fn a_dropped_guard_releases_its_mutex_after_the_holder_s_requests() {
    on_many_schedules(&[0, 0, 1, 2], |comm| {
        let mut window = Window::<i64>::with_mutexes(comm, 1, 1)?;
        window.epoch(|rma| {
            let (guard, mut value) = (rma.lock(0, 0)?, [0]);
            rma.get(3, 0..1, &mut value)?;
            let request = rma.iput(3, 0..1, [value[0] + 1])?;
            drop(guard);
            comm.barrier()?;
            Ok(request.wait().map(drop)?)
        })?;
        assert!(comm.rank() < 3 || window.local() == [4]);
        Ok(())
    });
}
