//! MPI's own windows and communicators, which differ most from one library to the next.

use std::process::ExitCode;

use hpc_comm::internal::window::ByteWindow;
use hpc_comm::{BoxError, Comm, run};
use test_launch::{Check, Launcher, Scenario, checks};

use crate::resources::private_kib;
use crate::{sign_off, window};

pub const SCENARIOS: &[Scenario] = &[("two windows", two_windows), ("many windows", many_windows)];

pub fn checks() -> Vec<Check> {
    let on_nodes = checks![windows_of_different_comms_stay_apart, dropped_windows_leave_no_memory];
    on_nodes.into_iter().map(|check| check.only_if(|launcher| launcher.nodes > 1)).collect()
}

/// A window in which each rank holds `label`, plus its rank.
fn labelled(comm: &Comm, label: u8) -> Result<ByteWindow, BoxError> {
    let mut window = window(comm, 64)?;
    window.local_mut().fill(label + comm.rank() as u8);
    Ok(window)
}

fn expect_label(window: &mut ByteWindow, label: u8) -> Result<(), BoxError> {
    Ok(window.epoch(|epoch| {
        for target in 0..epoch.comm().size() {
            let mut bytes = [0; 64];
            epoch.get(target, 0, &mut bytes)?;
            assert_eq!(bytes, [label + target as u8; 64]);
        }
        Ok(())
    })?)
}

fn two_windows() -> ExitCode {
    run(|world| {
        // Each rank is left out once, so the ranks come to hold different numbers of windows.
        let mut windows = Vec::new();
        for lone in 0..world.size() {
            let (part, label) =
                (world.split(usize::from(world.rank() == lone), 0)?, 20 * lone as u8);
            windows.push((labelled(&part, label + 10)?, label + 10));
            windows.push((labelled(world, label + 20)?, label + 20));
            windows.iter_mut().try_for_each(|(window, label)| expect_label(window, *label))?;
        }
        sign_off(world)
    })
}

/// Intel's library reads from the wrong window here, or crashes.
fn windows_of_different_comms_stay_apart(launcher: &Launcher) {
    launcher.scenario(3, "two windows").expect_sign_off();
    launcher.scenario(3, "two windows").env("HPC_RMA", "mpi").expect_sign_off();
}

fn many_windows() -> ExitCode {
    run(|comm| {
        let round = |_| expect_label(&mut labelled(comm, 1)?, 1);
        (0..50).try_for_each(round)?;
        let warm = private_kib();
        (0..300).try_for_each(round)?;
        assert!(private_kib() < warm + 200, "from {warm} to {} KiB", private_kib());
        sign_off(comm)
    })
}

fn dropped_windows_leave_no_memory(launcher: &Launcher) {
    launcher.scenario(2, "many windows").expect_sign_off();
}
