//! The progress thread beside a real MPI.

use std::process::ExitCode;

use hpc_comm::mpi::traits::*;
use hpc_comm::mpi::{self, Threading};
use hpc_comm::{BoxError, Comm, ErrorKind, Options};
use test_launch::{Check, Launcher, Scenario, checks};

use crate::{sign_off, window};

pub const SCENARIOS: &[Scenario] = &[
    ("owner in MPI", owner_in_mpi),
    ("two endpoints", two_endpoints),
    ("funneled host", funneled_host),
    ("count threads", || hpc_comm::run(count_threads)),
    ("crossed polls", || Options::new().progress_thread(true).run(crossed_polls)),
];

pub fn checks() -> Vec<Check> {
    let anywhere = checks![
        a_rank_in_its_own_mpi_call_serves_its_window,
        a_host_with_too_low_a_thread_level_is_told_so,
        the_thread_runs_only_if_asked_for_and_on_several_nodes,
        ranks_must_agree_on_the_thread,
    ];
    let between_nodes = checks![
        a_deadlock_is_reported_beside_the_thread,
        a_window_takes_no_memory_of_another_endpoint
    ];
    let between_nodes = between_nodes.into_iter().map(|check| check.only_if(|on| on.nodes > 1));
    anywhere.into_iter().map(Check::needing_mpi).chain(between_nodes).collect()
}

fn owner_in_mpi() -> ExitCode {
    let (universe, _) = mpi::initialize_with_threading(Threading::Multiple).expect("MPI starts");
    let world = universe.world();
    let program = || -> Result<(), BoxError> {
        // A `Comm` of the same ranks without the thread must not be reused.
        let _plain = Comm::from_mpi(&world)?;
        let comm = Options::new().progress_thread(true).adopt(&world)?;
        let mut window = window(&comm, 1 << 20)?;
        window.begin_epoch()?;
        if comm.rank() == 1 {
            let (epoch, mut back) = (window.current_epoch(), vec![0; 1 << 20]);
            epoch.put(0, 0, &vec![7; 1 << 20])?;
            epoch.flush(None)?;
            epoch.get(0, 0, &mut back)?;
            assert!(back == [7; 1 << 20]);
        }
        world.barrier();
        sign_off(&comm)?;
        // The window is still open when MPI ends.
        std::mem::forget(window);
        Ok(())
    };
    program().map(|()| ExitCode::SUCCESS).unwrap()
}

fn a_rank_in_its_own_mpi_call_serves_its_window(launcher: &Launcher) {
    for route in ["auto", "mpi"] {
        launcher.scenario(2, "owner in MPI").env("HPC_RMA", route).expect_sign_off();
    }
}

/// The same ranks have an endpoint with the thread and one without, and both number their windows alike.
fn two_endpoints() -> ExitCode {
    let (universe, _) = mpi::initialize_with_threading(Threading::Multiple).expect("MPI starts");
    let world = universe.world();
    let program = || -> Result<(), BoxError> {
        let plain = Comm::from_mpi(&world)?;
        let (mut kept, mut back) = (window(&plain, 64)?, [0; 64]);
        kept.epoch(|epoch| Ok(epoch.put(plain.rank(), 0, &[7; 64])?))?;
        let threaded = Options::new().progress_thread(true).adopt(&world)?;
        for _ in 0..2 {
            window(&threaded, 64)?.epoch(|epoch| Ok(epoch.put(plain.rank(), 0, &[9; 64])?))?;
        }
        kept.epoch(|epoch| Ok(epoch.get(plain.rank(), 0, &mut back)?))?;
        assert_eq!(back, [7; 64]);
        sign_off(&plain)
    };
    program().map(|()| ExitCode::SUCCESS).unwrap()
}

fn a_window_takes_no_memory_of_another_endpoint(launcher: &Launcher) {
    launcher.scenario(4, "two endpoints").expect_sign_off();
}

fn funneled_host() -> ExitCode {
    let (universe, _) = mpi::initialize_with_threading(Threading::Funneled).expect("MPI starts");
    match Comm::from_mpi(&universe.world()) {
        Ok(comm) => println!("{} node(s)", comm.node_count()),
        Err(error) if error.kind() == ErrorKind::Unavailable => println!("{error}"),
        Err(error) => panic!("{error}"),
    }
    ExitCode::SUCCESS
}

fn a_host_with_too_low_a_thread_level_is_told_so(launcher: &Launcher) {
    let job = launcher.scenario(2, "funneled host").env("HPC_PROGRESS", "thread");
    let expected = match launcher.nodes {
        1 => "1 node(s)",
        _ => "needs MPI_THREAD_MULTIPLE, but MPI was initialized with MPI_THREAD_FUNNELED",
    };
    assert_eq!(job.run().expect_success().matches(expected).count(), 2);
}

fn count_threads(comm: &Comm) -> Result<(), BoxError> {
    // A thread takes its name once it runs.
    std::thread::sleep(std::time::Duration::from_millis(100));
    let mut count = 0;
    for task in std::fs::read_dir("/proc/self/task")? {
        count += usize::from(std::fs::read(task?.path().join("comm"))? == b"hpc-progress\n");
    }
    println!("{count} progress thread(s)");
    Ok(comm.barrier()?)
}

fn the_thread_runs_only_if_asked_for_and_on_several_nodes(launcher: &Launcher) {
    for (setting, is_asked_for) in [("", false), (" Thread\r", true)] {
        let job = launcher.scenario(2, "count threads").env("HPC_PROGRESS", setting);
        let expected = format!("{} progress", usize::from(is_asked_for && launcher.nodes > 1));
        assert_eq!(job.run().expect_success().matches(&expected).count(), 2);
    }
}

fn ranks_must_agree_on_the_thread(launcher: &Launcher) {
    let job = launcher.scenario(2, "count threads");
    let outcome = job.on_each_rank("[ $RANK = 0 ] || export HPC_PROGRESS=thread").run();
    outcome.expect_failure(&["value of HPC_PROGRESS: rank 0 has off but rank 1 has thread"]);
}

/// The thread's own time must not count as the work of a rank that only polls.
fn crossed_polls(comm: &Comm) -> Result<(), BoxError> {
    let request = comm.irecv::<u8>(1 - comm.rank())?;
    while comm.rank() == 0 && !request.test()? {}
    Ok(request.wait().map(drop)?)
}

fn a_deadlock_is_reported_beside_the_thread(launcher: &Launcher) {
    let lines = ["deadlock", "rank 1: in recv, waiting for rank 0"];
    launcher.scenario(2, "crossed polls").run().expect_failure(&lines);
}
