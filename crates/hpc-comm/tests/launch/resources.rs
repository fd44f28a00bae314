//! Memory, mappings and descriptors: level over a long run, and gone after a crash.

use std::collections::BTreeSet;
use std::fs;
use std::process::ExitCode;

use hpc_comm::internal::ranks::shm_groups;
use hpc_comm::{BoxError, Comm, run};
use rustix::process::{Signal, getpid, kill_process};
use test_launch::{Check, Launcher, Scenario, can_make_namespaces, checks};

use crate::{sign_off, window};

pub const SCENARIOS: &[Scenario] = &[
    ("many rounds", many_rounds),
    ("many objects", many_objects),
    ("killed", killed),
    ("large window", large_window),
];

pub fn checks() -> Vec<Check> {
    let on_one_node = |launcher: &Launcher| launcher.mpi.is_some() && launcher.nodes == 1;
    let in_namespaces = |l: &Launcher| l.mpi.is_some() && l.nodes == 1 && can_make_namespaces();
    let on_linux = |_: &Launcher| cfg!(target_os = "linux");
    let mut checks = vec![checks![memory_stays_level_over_40_000_rounds][0].only_if(on_linux)];
    checks.extend(
        checks![dropped_objects_free_what_they_made, a_killed_rank_leaves_no_file]
            .into_iter()
            .map(|check| check.only_if(on_one_node)),
    );
    checks.push(checks![windows_do_not_need_dev_shm][0].only_if(in_namespaces));
    checks
}

/// This process's resident memory, MPI's included, without files and shared segments.
pub fn private_kib() -> usize {
    crate::status_kib("RssAnon:")
}

fn many_rounds() -> ExitCode {
    run(|comm| {
        let (rank, size) = (comm.rank(), comm.size());
        let round = |round: usize| -> Result<(), BoxError> {
            // Only a large message takes a tag.
            let sent = comm.isend((rank + 1) % size, vec![round; 2100])?;
            assert_eq!(comm.recv::<usize>((rank + size - 1) % size)?[2099], round);
            sent.wait()?;
            // In all that makes more communicators than MPICH has room for.
            if round.is_multiple_of(16) {
                comm.duplicate()?.barrier()?;
            }
            Ok(())
        };
        (0..4000).try_for_each(round)?;
        let warm = private_kib();
        (4000..40_000).try_for_each(round)?;
        // The allocator's arenas settle within a MiB or two. The simulator counts exactly.
        assert!(private_kib() < warm + 4096, "from {warm} to {} KiB", private_kib());
        sign_off(comm)
    })
}

/// With more ranks than cores, this also shows that waits yield: MPICH's own would take minutes.
fn memory_stays_level_over_40_000_rounds(launcher: &Launcher) {
    launcher.scenario(if launcher.nodes == 1 { 3 } else { 2 }, "many rounds").expect_sign_off();
}

/// The lines of this process's shared mappings.
fn shared_mappings() -> BTreeSet<String> {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    maps.lines().filter(|line| line.contains(" rw-s ")).map(str::to_owned).collect()
}

fn our_mappings_and_descriptors() -> [usize; 2] {
    let is_ours = |name: &str| name.contains("memfd:hpc-comm");
    let files = fs::read_dir("/proc/self/fd").unwrap().flatten();
    let files = files.filter_map(|file| fs::read_link(file.path()).ok());
    [
        shared_mappings().iter().filter(|line| is_ours(line)).count(),
        files.filter(|path| is_ours(&path.to_string_lossy())).count(),
    ]
}

fn many_objects() -> ExitCode {
    run(|comm| {
        let [mappings, _] = our_mappings_and_descriptors();
        let make = |_| comm.duplicate().and_then(|own: Comm| window(&own, 1 << 16));
        let mut windows = (0..50).map(make).collect::<Result<Vec<_>, _>>()?;
        // Each window has a segment, and so has each `Comm` after the 31 that fit their parent's.
        assert_eq!(our_mappings_and_descriptors(), [mappings + 50 + (50 - 31), 0]);
        fastrand::Rng::with_seed(comm.rank() as u64).shuffle(&mut windows);
        drop(windows);
        assert_eq!(our_mappings_and_descriptors(), [mappings, 0]);
        sign_off(comm)
    })
}

fn dropped_objects_free_what_they_made(launcher: &Launcher) {
    launcher.scenario(3, "many objects").expect_sign_off();
}

/// Only a file with a name can outlive its processes, so no new mapping may have one.
fn killed() -> ExitCode {
    run(|comm| {
        let before = shared_mappings();
        let _window = window(&comm.duplicate()?, 1 << 20)?;
        let new = &shared_mappings() - &before;
        let is_anonymous = |line: &String| line.contains("/memfd:") && line.ends_with("(deleted)");
        assert!(!new.is_empty() && new.iter().all(is_anonymous), "{new:?}");
        comm.barrier()?;
        if comm.rank() == 1 {
            eprintln!("no segment has a name");
            // The launcher must have time to forward that.
            std::thread::sleep(std::time::Duration::from_millis(200));
            kill_process(getpid(), Signal::KILL)?;
        }
        Ok(comm.barrier()?)
    })
}

fn a_killed_rank_leaves_no_file(launcher: &Launcher) {
    launcher.scenario(2, "killed").run().expect_failure(&["no segment has a name"]);
}

fn large_window() -> ExitCode {
    run(|comm| {
        const LEN: usize = 80 << 20;
        let mut window = window(comm, LEN)?;
        window.local_mut().fill(1);
        window.epoch(|epoch| Ok(epoch.put(1 - comm.rank(), LEN - 1, &[2])?))?;
        assert_eq!(window.local()[LEN - 2..], [1, 2]);
        assert_eq!(shm_groups(comm).count(), 1);
        sign_off(comm)
    })
}

/// Docker gives a container 64 MB there.
fn windows_do_not_need_dev_shm(launcher: &Launcher) {
    launcher.scenario(2, "large window").with_tmpfs("/dev/shm", "64m").expect_sign_off();
}
