//! What only whole processes show: their descriptors, their mappings and their exit status.

use std::fs::{self, File};
use std::process::ExitCode;

use hpc_bufsys::{BufferSystem, Peers, Ranks};
use hpc_comm::{BoxError, Comm};
use test_launch::{Launcher, checks};

fn main() -> ExitCode {
    let on_any =
        checks![a_rank_that_leaves_early_ends_the_job, a_round_that_nobody_receives_fails_the_job];
    let on_one_node =
        checks![shm_buffers_come_and_go_and_need_no_descriptors, many_systems_hold_few_descriptors]
            .into_iter()
            .map(|check| check.only_if(|launcher| launcher.mpi.is_some() && launcher.nodes == 1));
    test_launch::main(
        &[
            ("leave", || hpc_comm::run(leave)),
            ("surplus", || hpc_comm::run(surplus)),
            ("many systems", || hpc_comm::run(many_systems)),
            ("starve", || hpc_comm::run(starve)),
        ],
        on_any.into_iter().chain(on_one_node),
    )
}

fn rounds(buffers: &mut BufferSystem, count: usize, len: usize) -> Result<(), BoxError> {
    for step in 0..count {
        let values = vec![step; len];
        buffers.to_each().for_each(|mut buffer| _ = buffer.put_slice(&values));
        let mut round = buffers.send_all()?;
        while let Some(mut message) = round.recv()? {
            assert!(message.get_slice::<usize>()? == values);
        }
    }
    Ok(())
}

fn a_rank_that_leaves_early_ends_the_job(launcher: &Launcher) {
    let outcome = launcher.scenario(2, "leave").run();
    outcome.expect_failure(&["rank 0 waits in a round for rank 1"]);
}

fn leave(comm: &Comm) -> Result<(), BoxError> {
    rounds(&mut BufferSystem::new(comm, Peers::symmetric(Ranks::all()))?, 10 - comm.rank(), 1)
}

fn a_round_that_nobody_receives_fails_the_job(launcher: &Launcher) {
    let outcome = launcher.scenario(2, "surplus").run();
    outcome.expect_failure(&["messages that nobody received", "rank 1: from rank 0"]);
}

fn surplus(comm: &Comm) -> Result<(), BoxError> {
    let peers = match comm.rank() {
        0 => Peers::directed([1], Ranks::none()),
        _ => Peers::directed(Ranks::none(), [0]),
    };
    rounds(&mut BufferSystem::new(comm, peers)?, 10 - comm.rank(), 1)
}

fn shm_buffers_come_and_go_and_need_no_descriptors(launcher: &Launcher) {
    let stdout = launcher.scenario(2, "starve").run().expect_success();
    assert_eq!(stdout.matches("all was as it should be").count(), 2, "{stdout}");
}

/// How many of the library's segments this process has mapped, and how many it holds open.
fn segments() -> Result<(usize, usize), BoxError> {
    let mapped = fs::read_to_string("/proc/self/maps")?.matches("hpc-comm-").count();
    let targets =
        fs::read_dir("/proc/self/fd")?.filter_map(|fd| fs::read_link(fd.ok()?.path()).ok());
    Ok((mapped, targets.filter(|path| path.to_string_lossy().contains("hpc-comm-")).count()))
}

/// Rank 1 can neither make shm buffers nor attach to any, for a while.
fn starve(comm: &Comm) -> Result<(), BoxError> {
    let (before, _) = segments()?;
    let mut buffers = BufferSystem::new(comm, Peers::symmetric([1 - comm.rank()]))?;
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    let lowered = rustix::process::Rlimit { current: Some(256), ..limit };
    rustix::process::setrlimit(rustix::process::Resource::Nofile, lowered)?;
    let files = std::iter::from_fn(|| File::open("/dev/null").ok());
    let hoard: Vec<_> = files.take(if comm.rank() == 1 { 256 } else { 0 }).collect();
    rounds(&mut buffers, 20, 100)?;
    drop(hoard);
    assert!(comm.rank() == 0 || segments()? == (before, 0));

    rounds(&mut buffers, 300, 100)?;
    assert_eq!(segments()?, (before + 2, 0));
    rounds(&mut buffers, 10, 100_000)?;
    rounds(&mut buffers, 40_000, 1)?;
    assert_eq!(segments()?, (before + 2, 0));
    drop(buffers);
    assert_eq!(segments()?, (before, 0));
    println!("all was as it should be");
    Ok(())
}

fn many_systems_hold_few_descriptors(launcher: &Launcher) {
    let stdout = launcher.scenario(4, "many systems").run().expect_success();
    assert_eq!(stdout.matches("all was as it should be").count(), 4, "{stdout}");
}

/// In its second round a system offers shm buffers, and only its third would see that they were taken.
fn many_systems(comm: &Comm) -> Result<(), BoxError> {
    let (before, mut systems) = (segments()?.0, Vec::new());
    for _ in 0..100 {
        let mut buffers = BufferSystem::new(comm, Peers::symmetric(Ranks::all()))?;
        rounds(&mut buffers, 2, 1)?;
        systems.push(buffers);
        assert!(segments()?.1 <= 64);
    }
    assert_eq!(segments()?.0, before + 100 * 3 * 2);
    println!("all was as it should be");
    Ok(())
}
