//! The simulator's stand-in for MPI's windows takes the liberties that MPI may take, and no others.

use std::collections::BTreeSet;

use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::native::{NativeAction, NativeCall, NativeLayout, NativeOp, NativeType};
use hpc_comm::internal::window::{Epoch, Route};
use hpc_comm::{BoxError, Error, Sim};

use crate::window;

fn sim(seed: u64) -> Sim {
    Sim::new(2).ranks_per_node(1).mpi_windows(true).seed(seed)
}

/// All that rank 1 finds in its two bytes, over many seeds, after rank 0 has run `origin` and both
/// have passed a barrier.
fn outcomes(origin: impl Fn(&Epoch) -> Result<(), BoxError>) -> BTreeSet<[u8; 2]> {
    let run = |seed| {
        let seen = sim(seed).run(|comm| {
            Ok(window(comm, 2)?.epoch(|epoch| {
                if comm.rank() == 0 {
                    origin(epoch)?;
                }
                comm.barrier()?;
                let mut seen = [0; 2];
                epoch.get(comm.rank(), 0, &mut seen)?;
                Ok(seen)
            })?)
        });
        seen.unwrap()[1]
    };
    (0..200).map(run).collect()
}

fn call(action: NativeAction) -> NativeCall<'static> {
    let layout = NativeLayout::Strided(2, &[]);
    NativeCall { target: 1, offset: 0, element: NativeType::U8, layout, action }
}

/// Stores 1 and then 2 in both bytes, and flushes.
fn store_twice(epoch: &Epoch, action: NativeAction) -> Result<(), BoxError> {
    for value in [1, 2] {
        epoch.native().unwrap().start(&call(action), Buffer::copy_of(&[value; 2]));
    }
    Ok(epoch.flush(Some(1))?)
}

#[test]
fn windows_take_mpi_s_route_only_on_request() {
    for (is_on, route) in [(true, Route::Native), (false, Route::Messages)] {
        let routes = sim(0)
            .mpi_windows(is_on)
            .run(|comm| Ok(window(comm, 1)?.epoch(|epoch| Ok(epoch.route(1 - comm.rank())))?));
        assert_eq!(routes.unwrap(), [route; 2]);
    }
}

#[test]
fn a_put_takes_effect_in_pieces_and_at_any_time_up_to_its_flush() {
    let put = |epoch: &Epoch| epoch.put(1, 0, &[7, 7]);
    assert_eq!(outcomes(|epoch| Ok(put(epoch)?)), [[0, 0], [0, 7], [7, 0], [7, 7]].into());
    assert_eq!(outcomes(|epoch| Ok(put(epoch).and(epoch.flush(Some(1)))?)), [[7, 7]].into());
}

#[test]
fn puts_overtake_each_other_and_accumulates_do_not() {
    let puts = outcomes(|epoch| store_twice(epoch, NativeAction::Put));
    assert_eq!(puts, [[1, 1], [1, 2], [2, 1], [2, 2]].into());
    let replace = NativeAction::Accumulate(NativeOp::Replace);
    assert_eq!(outcomes(|epoch| store_twice(epoch, replace)), [[2, 2]].into());
}

#[test]
fn a_wait_that_polls_a_window_in_vain_is_a_deadlock() {
    for seed in 0..10 {
        let failure = sim(seed).step_budget(100_000).run(|comm| {
            Ok(window(comm, 2)?.epoch(|epoch| {
                let (native, read) = (epoch.native().unwrap(), NativeAction::Fetch(NativeOp::NoOp));
                let is_set = || (native.complete(&call(read), Buffer::new())[0] != 0).then_some(());
                Ok(hpc_comm::internal::progress::wait(comm, "a flag", is_set)?)
            })?)
        });
        let Error::Stuck { report, .. } = failure.unwrap_err().cause else { panic!("seed {seed}") };
        assert!(report.starts_with("deadlock") && report.contains("a flag"), "{report}");
    }
}
