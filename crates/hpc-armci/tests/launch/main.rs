//! C programs on the library that cargo has built beside this test. None can run on threads.

mod interface;
mod programs;

use std::process::ExitCode;

use test_launch::{Check, Launcher, checks};

use self::programs::{calls, global_arrays, has_debian_library};

/// On two nodes, these are one rank on each, two and one, and two on each.
fn sizes(launcher: &Launcher) -> std::ops::RangeInclusive<usize> {
    launcher.nodes..=launcher.nodes + 2
}

/// The programs call a plain `MPI_Init`, whose level the library raises on several nodes only.
fn every_call_agrees_with_its_model(launcher: &Launcher) {
    for ranks in sizes(launcher) {
        let outcome = calls(launcher, ranks, "all").expect_sign_off();
        let level = format!("multiple: {}", u8::from(launcher.nodes > 1));
        assert!(outcome.stdout.contains(&level), "{outcome}");
        assert!(!outcome.stderr.contains("warning: ARMCI"), "{outcome}");
    }
}

fn global_arrays_runs_on_the_static_library(launcher: &Launcher) {
    sizes(launcher).for_each(|ranks| drop(global_arrays(launcher, ranks).expect_sign_off()));
    if launcher.nodes == 2 {
        global_arrays(launcher, 4).args(["interleaved"]).expect_sign_off();
    }
}

fn it_starts_mpi_and_starts_again(launcher: &Launcher) {
    calls(launcher, 2, "starts").expect_sign_off();
}

fn without_a_thread_it_warns_once_and_works(launcher: &Launcher) {
    let variable = if launcher.nodes > 1 { "HPC_PROGRESS" } else { "HPC_SHM" };
    let outcome = calls(launcher, 2, "present").env(variable, "off").expect_sign_off();
    assert_eq!(outcome.stderr.matches("warning: ARMCI").count(), 1, "{outcome}");
    assert!(outcome.stdout.contains("multiple: 0"), "{outcome}");
}

fn a_lower_thread_level_is_refused_on_several_nodes(launcher: &Launcher) {
    let job = calls(launcher, 2, "funneled");
    if launcher.nodes == 1 {
        return drop(job.expect_sign_off());
    }
    job.run().expect_failure(&["ARMCI_Init", "ask MPI_Init_thread for MPI_THREAD_MULTIPLE"]);
}

fn each_wrong_argument_is_refused_by_name(launcher: &Launcher) {
    calls(launcher, 1, "misuse").expect_sign_off();
    calls(launcher, 1, "early").run().expect_failure(&["ARMCI_Barrier", "before ARMCI_Init"]);
}

fn a_failure_ends_the_whole_job(launcher: &Launcher) {
    let fail = |how| calls(launcher, 2, "fail").args([how]).run();
    fail("address").expect_failure(&["ARMCI_Put on rank 1", "reach past the 8 that rank 0"]);
    fail("error").expect_failure(&["ARMCI_Error on rank 1: the program gives up (code 256)"]);
    fail("mismatch").expect_failure(&["armci_msg_igop", "length"]);
}

fn main() -> ExitCode {
    let anywhere = checks![
        every_call_agrees_with_its_model,
        it_starts_mpi_and_starts_again,
        without_a_thread_it_warns_once_and_works,
        a_lower_thread_level_is_refused_on_several_nodes,
        a_failure_ends_the_whole_job,
    ];
    let on_one_node = checks![
        each_wrong_argument_is_refused_by_name,
        interface::the_headers_declare_what_the_library_exports,
    ];
    let beside_armci_mpi = checks![interface::the_interface_is_that_of_armci_mpi];
    let with_global_arrays = checks![global_arrays_runs_on_the_static_library];
    let only_if = |checks: Vec<Check>, applies: fn(&Launcher) -> bool| {
        checks.into_iter().map(move |check| check.only_if(applies))
    };
    let checks = [
        only_if(anywhere, |launcher| launcher.mpi.is_some()),
        only_if(on_one_node, |launcher| launcher.mpi.is_some() && launcher.nodes == 1),
        only_if(beside_armci_mpi, |launcher| has_debian_library(launcher, "armci")),
        only_if(with_global_arrays, |launcher| has_debian_library(launcher, "ga")),
    ];
    test_launch::main(&[], checks.into_iter().flatten())
}
