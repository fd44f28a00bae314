//! The library inside a program that owns MPI, through rsmpi.

use std::process::ExitCode;
use std::sync::Mutex;
use std::time::Duration;

use hpc_comm::mpi::collective::SystemOperation;
use hpc_comm::mpi::topology::{Color, SimpleCommunicator};
use hpc_comm::mpi::traits::*;
use hpc_comm::{BoxError, Comm, Error, mpi};
use test_launch::{Check, Launcher, Scenario, checks};

use crate::sign_off;

pub const SCENARIOS: &[Scenario] = &[
    ("guest", || host(guest)),
    ("many guests", || host(many_guests)),
    ("host panic", || host(host_panic)),
    ("absent rank", || host(absent_rank)),
    ("finalized", finalized),
    ("two groups", || host(two_groups)),
    ("retry", || host(retry)),
    ("bystander", || host(bystander)),
    ("posted receive", || host(posted_receive)),
    ("nested epochs", || host(nested_epochs)),
    ("crossed grid", || host(crossed_grid)),
    ("at exit", at_exit),
    ("other thread", other_thread),
];

pub fn checks() -> Vec<Check> {
    let checks = checks![
        our_traffic_and_the_host_s_stay_apart,
        comms_do_not_use_up_mpi_s_communicators,
        a_panic_of_the_host_ends_the_job,
        a_timeout_covers_from_mpi,
        calls_after_finalize_are_errors,
        a_bad_setting_fails_every_from_mpi,
        a_finished_rank_is_noticed_from_another_group,
        a_send_waits_for_its_own_destination_only,
        a_small_send_ends_while_its_receiver_is_in_the_host_s_barrier,
        epochs_on_separately_adopted_comms_nest,
        a_deadlock_across_separately_adopted_comms_is_reported,
        the_host_may_finalize_as_the_process_exits,
        finalizing_on_another_thread_ends_the_job,
    ];
    checks.into_iter().map(Check::needing_mpi).collect()
}

fn host(program: fn(&SimpleCommunicator) -> Result<(), BoxError>) -> ExitCode {
    let universe = mpi::initialize().expect("MPI starts");
    program(&universe.world()).unwrap();
    ExitCode::SUCCESS
}

fn guest(world: &SimpleCommunicator) -> Result<(), BoxError> {
    let comm = Comm::from_mpi(world)?;
    let (rank, size) = (comm.rank(), comm.size());
    assert_eq!([rank, size], [world.rank(), world.size()].map(|n| n as usize));
    let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);

    // A wildcard receive would take any message of ours that it could see.
    let wildcard = world.any_process().immediate_receive::<u64>();
    let sent = comm.isend(next, vec![rank; 50_000])?;
    assert_eq!(comm.recv::<usize>(previous)?[49_999], previous);
    sent.wait()?;
    world.process_at_rank(next as i32).send(&77_u64);
    assert_eq!(wildcard.get().0, 77);

    // Blocking calls of MPI straight after ours: no peer may still need this rank.
    let reversed = comm.split(rank % 2, size - rank)?;
    world.barrier();
    let (theirs, mut sum) = (reversed.to_mpi()?, 0_usize);
    assert_eq!(theirs.rank() as usize, reversed.rank());
    theirs.all_reduce_into(&rank, &mut sum, SystemOperation::sum());
    assert_eq!(sum, (rank % 2..size).step_by(2).sum::<usize>());

    let half = world.split_by_color(Color::with_value(world.rank() / 2)).expect("a colour");
    let part = Comm::from_mpi(&half)?;
    drop(half);
    assert_eq!(part.rank(), rank % 2);
    part.barrier()?;
    sign_off(&comm)
}

fn our_traffic_and_the_host_s_stay_apart(launcher: &Launcher) {
    launcher.scenario(3, "guest").expect_sign_off();
}

fn many_guests(world: &SimpleCommunicator) -> Result<(), BoxError> {
    let comms = (0..2100).map(|_| Comm::from_mpi(world)).collect::<Result<Vec<_>, _>>()?;
    sign_off(&comms[2099])
}

fn comms_do_not_use_up_mpi_s_communicators(launcher: &Launcher) {
    launcher.scenario(2, "many guests").expect_sign_off();
}

fn host_panic(world: &SimpleCommunicator) -> Result<(), BoxError> {
    let comm = Comm::from_mpi(world)?;
    assert_ne!(comm.rank(), 1, "the mesh is inverted");
    world.barrier();
    Ok(())
}

fn a_panic_of_the_host_ends_the_job(launcher: &Launcher) {
    launcher.scenario(2, "host panic").run().expect_failure(&["rank 1 failed: it panicked"]);
}

fn absent_rank(world: &SimpleCommunicator) -> Result<(), BoxError> {
    if world.rank() == 0 {
        Comm::from_mpi(world)?;
    }
    world.any_process().receive::<u8>();
    Ok(())
}

fn a_timeout_covers_from_mpi(launcher: &Launcher) {
    let job = launcher.scenario(2, "absent rank").env("HPC_TIMEOUT", "500ms");
    job.run().expect_failure(&["rank 0 has waited longer than HPC_TIMEOUT", "Comm::from_mpi"]);
}

fn retry(world: &SimpleCommunicator) -> Result<(), BoxError> {
    for _ in 0..2 {
        let error = Comm::from_mpi(world).expect_err("the setting is bad");
        assert!(error.to_string().contains("HPC_TIMEOUT"), "{error}");
    }
    println!("{}", test_launch::SIGN_OFF);
    Ok(())
}

fn a_bad_setting_fails_every_from_mpi(launcher: &Launcher) {
    launcher.scenario(2, "retry").env("HPC_TIMEOUT", "soon").expect_sign_off();
}

fn finalized() -> ExitCode {
    let universe = mpi::initialize().expect("MPI starts");
    let world = universe.world();
    let comm = Comm::from_mpi(&world).unwrap();
    let mut window = crate::window(&comm, 64).unwrap();
    let request = comm.irecv::<u8>(0).unwrap();
    // The goodbye on this one still polls the first, whose communicator must be alive for that.
    let reversed = world.split_by_color_with_key(Color::with_value(0), -world.rank());
    let second = Comm::from_mpi(&reversed.expect("a colour")).unwrap();
    drop(universe);

    assert_eq!(second.barrier(), Err(Error::Finalized));
    assert_eq!(comm.barrier(), Err(Error::Finalized));
    assert_eq!(comm.send(0, &[1_u8]), Err(Error::Finalized));
    assert_eq!(request.wait(), Err(Error::Finalized));
    assert_eq!(window.epoch(|_| Ok(())), Err(Error::Finalized));
    assert_eq!(Comm::from_mpi(&world).err(), Some(Error::Finalized));
    drop((comm, window));
    println!("{}", test_launch::SIGN_OFF);
    ExitCode::SUCCESS
}

fn calls_after_finalize_are_errors(launcher: &Launcher) {
    let stdout = launcher.scenario(2, "finalized").expect_sign_off().stdout;
    assert_eq!(stdout.matches(test_launch::SIGN_OFF).count(), 2);
}

/// Rank 1 finalizes, and so waits on the first `Comm`, while rank 0 waits for it on the second.
fn two_groups(world: &SimpleCommunicator) -> Result<(), BoxError> {
    let comm = Comm::from_mpi(world)?;
    let half = world.split_by_color(Color::with_value(world.rank() / 2)).expect("a colour");
    let part = Comm::from_mpi(&half)?;
    if comm.rank() == 0 {
        part.barrier()?;
    }
    Ok(())
}

fn a_finished_rank_is_noticed_from_another_group(launcher: &Launcher) {
    let message = "rank 0 waits in barrier for rank 1, which has finished its program";
    launcher.scenario(3, "two groups").run().expect_failure(&[message]);
}

/// Rank 2 is in a call of the host, with a message waiting that is over MPI's eager limit.
fn bystander(world: &SimpleCommunicator) -> Result<(), BoxError> {
    let comm = Comm::from_mpi(world)?;
    match comm.rank() {
        0 => {
            world.process_at_rank(2).receive::<u8>();
            let request = comm.isend(2, vec![0_u8; 16_000])?;
            comm.send(1, &[1_u8])?;
            world.barrier();
            request.wait()?;
        }
        1 => {
            comm.recv::<u8>(0)?;
            world.barrier();
        }
        _ => {
            world.process_at_rank(0).send(&0_u8);
            world.barrier();
            comm.recv::<u8>(0)?;
        }
    }
    sign_off(&comm)
}

fn a_send_waits_for_its_own_destination_only(launcher: &Launcher) {
    launcher.scenario(3, "bystander").expect_sign_off();
}

fn posted_receive(world: &SimpleCommunicator) -> Result<(), BoxError> {
    let comm = Comm::from_mpi(world)?;
    for len in [300, 4096, 16 << 10] {
        let data = vec![7_u8; len];
        if comm.rank() == 0 {
            let requests = (0..3).map(|_| comm.irecv::<u8>(1)).collect::<Result<Vec<_>, _>>()?;
            (0..2).for_each(|_| world.barrier());
            for request in requests {
                assert!(request.wait()? == data);
            }
        } else {
            world.barrier();
            (0..2).try_for_each(|_| comm.send(0, &data))?;
            comm.isend(0, data)?.wait()?;
            world.barrier();
        }
    }
    sign_off(&comm)
}

fn a_small_send_ends_while_its_receiver_is_in_the_host_s_barrier(launcher: &Launcher) {
    launcher.scenario(2, "posted receive").expect_sign_off();
}

/// This rank's row and column in a grid of two by two.
fn row_and_column(world: &SimpleCommunicator) -> Result<[Comm; 2], BoxError> {
    let part = |colour| Comm::from_mpi(&world.split_by_color(Color::with_value(colour)).unwrap());
    Ok([part(world.rank() / 2)?, part(world.rank() % 2)?])
}

fn nested_epochs(world: &SimpleCommunicator) -> Result<(), BoxError> {
    let [row, column] = row_and_column(world)?;
    let (mut outer, mut inner) = (crate::window(&row, 8)?, crate::window(&column, 8)?);
    let fail = || if world.rank() == 2 { Err("out of bounds".into()) } else { Ok(()) };
    let outcome = outer.epoch(|_| Ok(inner.epoch(|_| fail())))?.map_err(|error| error.to_string());
    let expected = (row.rank() == 0).then(|| "rank 1 failed: out of bounds".to_owned());
    assert_eq!(outcome.err(), expected);
    sign_off(&row)
}

fn epochs_on_separately_adopted_comms_nest(launcher: &Launcher) {
    launcher.scenario(4, "nested epochs").expect_sign_off();
}

/// Each rank waits for the next one round the square, and no `Comm` holds them all.
fn crossed_grid(world: &SimpleCommunicator) -> Result<(), BoxError> {
    let comm = &row_and_column(world)?[[0, 1, 1, 0][world.rank() as usize]];
    Ok(comm.recv::<u8>(1 - comm.rank()).map(drop)?)
}

fn a_deadlock_across_separately_adopted_comms_is_reported(launcher: &Launcher) {
    let lines = ["rank 1: in recv, waiting for rank 3", "rank 2: in recv, waiting for rank 0"];
    launcher.scenario(4, "crossed grid").run().expect_failure(&lines);
}

/// As a host does whose MPI belongs to a static object of C++.
#[allow(unsafe_code)]
fn at_exit() -> ExitCode {
    static UNIVERSE: Mutex<Option<mpi::environment::Universe>> = Mutex::new(None);
    // SAFETY: this is C's signature.
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
    }
    extern "C" fn finalize() {
        drop(UNIVERSE.lock().unwrap().take());
    }
    let world = UNIVERSE.lock().unwrap().insert(mpi::initialize().expect("MPI starts")).world();
    let comm = Comm::from_mpi(&world).unwrap();
    assert_eq!(atexit(finalize), 0);
    for _ in 0..2 {
        sign_off(&comm).unwrap();
        // Rank 0 waits long enough to nap: once before its thread's end, and once after.
        std::thread::sleep(Duration::from_millis(200) * comm.rank() as u32);
    }
    ExitCode::SUCCESS
}

fn the_host_may_finalize_as_the_process_exits(launcher: &Launcher) {
    launcher.scenario(2, "at exit").expect_sign_off();
}

fn other_thread() -> ExitCode {
    let universe = mpi::initialize().expect("MPI starts");
    if Comm::from_mpi(&universe.world()).unwrap().rank() == 1 {
        std::thread::spawn(move || drop(universe)).join().unwrap();
    }
    ExitCode::SUCCESS
}

fn finalizing_on_another_thread_ends_the_job(launcher: &Launcher) {
    let message = "rank 1 failed: it finalized MPI on another thread";
    launcher.scenario(2, "other thread").run().expect_failure(&[message]);
}
