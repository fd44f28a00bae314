//! Faults that come from the kernel itself.

use std::fs;
use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::process::ExitCode;

use hpc_comm::{BoxError, Comm, run};
use hpc_rma_aggr::{Config, Error, Stats, Step};
use rustix::process::{Resource, Rlimit, Signal, getpid, getrlimit, kill_process, setrlimit};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};
use test_launch::{Check, Launcher, Scenario, can_make_namespaces, checks};

use crate::{interleaved, sign_off};

pub const SCENARIOS: &[Scenario] = &[
    ("full disk", full_disk),
    ("no permission", no_permission),
    ("killed", killed),
    ("limits", limits),
];

pub fn checks() -> Vec<Check> {
    let mut checks = checks![
        a_missing_permission_is_an_error,
        kill_9_leaves_the_old_file_whole,
        limits_of_the_process_are_errors
    ];
    checks.push(checks![a_full_tmpfs_keeps_the_old_file][0].only_if(|_| can_make_namespaces()));
    checks
}

const OLD: &[u8] = b"the last checkpoint";
const LEN: usize = 1 << 20;

fn on_first_rank(comm: &Comm, step: impl FnOnce() -> std::io::Result<()>) -> Result<(), BoxError> {
    comm.barrier()?;
    Ok(comm.agree(if comm.rank() == 0 { step() } else { Ok(()) })?)
}

/// Checks the error, and that the folder holds the old file and no other.
#[track_caller]
fn expect(comm: &Comm, outcome: Result<Stats, Error>, cause: ErrorKind) -> Result<(), BoxError> {
    let is_right = |error: &Error| matches!(error, Error::Io { kind, .. } if *kind == cause);
    assert!(outcome.as_ref().is_err_and(is_right), "{outcome:?}");
    assert_eq!((fs::read_dir("disk")?.count(), &*fs::read("disk/state")?), (1, OLD));
    Ok(comm.barrier()?)
}

fn folder_with_disk() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("disk")).unwrap();
    folder
}

fn full_disk() -> ExitCode {
    run(|comm| {
        on_first_rank(comm, || fs::write("disk/state", OLD))?;
        let (config, data) = (Config::new().buffer_size(64 << 10), vec![1; LEN]);
        for config in [config.clone(), config.clone().pipelining(false), config.direct_size(1)] {
            let mut plan = interleaved(comm, &config, LEN)?;
            expect(comm, plan.create("disk/state", &[&data]), ErrorKind::StorageFull)?;
            let later = plan.icreate("disk/state", &[&data])?.wait();
            expect(comm, later, ErrorKind::StorageFull)?;
        }
        // The failed calls have given their space back.
        interleaved(comm, &Config::new(), LEN / 4)?.create("disk/state", &[&data[..LEN / 4]])?;
        assert!(fs::read("disk/state")? == data[..LEN / 4 * comm.size()]);
        sign_off(comm)
    })
}

fn a_full_tmpfs_keeps_the_old_file(launcher: &Launcher) {
    let folder = folder_with_disk();
    let job = launcher.scenario(3, "full disk").in_folder(folder.path());
    job.with_tmpfs(folder.path().join("disk"), "1m").expect_sign_off();
}

fn no_permission() -> ExitCode {
    run(|comm| {
        let (mut plan, mut data) = (interleaved(comm, &Config::new(), 64)?, [1; 64]);
        // Root may write anywhere, unless its thread gives that up.
        let mut sets = capabilities(None)?;
        sets.effective -= CapabilitySet::DAC_OVERRIDE | CapabilitySet::DAC_READ_SEARCH;
        set_capabilities(None, sets)?;
        let chmod = |path, mode| {
            on_first_rank(comm, || fs::set_permissions(path, PermissionsExt::from_mode(mode)))
        };
        let denied = |outcome| expect(comm, outcome, ErrorKind::PermissionDenied);
        on_first_rank(comm, || fs::write("disk/state", OLD))?;
        chmod("disk", 0o555)?;
        denied(plan.create("disk/state", &[&data]))?;
        chmod("disk", 0o755)?;
        chmod("disk/state", 0o444)?;
        denied(plan.create("disk/state", &[&data]))?;
        denied(plan.update("disk/state", &[&data]))?;
        chmod("disk/state", 0o200)?;
        let read = plan.read("disk/state", &mut [&mut data]);
        chmod("disk/state", 0o644)?;
        denied(read)?;
        plan.create("disk/state", &[&data])?;
        sign_off(comm)
    })
}

fn a_missing_permission_is_an_error(launcher: &Launcher) {
    let folder = folder_with_disk();
    launcher.scenario(2, "no permission").in_folder(folder.path()).expect_sign_off();
}

/// The process that is about to take the step named by the first argument kills itself.
fn killed() -> ExitCode {
    run(|comm| {
        let moment = std::env::args().nth(1).unwrap_or_default();
        let mut plan = interleaved(comm, &Config::new().buffer_size(64 << 10), LEN)?;
        plan.inject(move |step| {
            let is_due = match step {
                Step::Write { offset, .. } => moment == "write" && offset == LEN as u64,
                _ => moment == format!("{step:?}"),
            };
            if is_due {
                kill_process(getpid(), Signal::KILL)?;
            }
            Ok(usize::MAX)
        });
        plan.create("state", &[&vec![1; LEN]])?;
        sign_off(comm)
    })
}

fn kill_9_leaves_the_old_file_whole(launcher: &Launcher) {
    let folder = tempfile::tempdir().unwrap();
    let (job, path) = (launcher.scenario(2, "killed"), folder.path().join("state"));
    let job = job.in_folder(folder.path());
    fs::write(&path, OLD).unwrap();
    // Each job clears away the temporary file of the one before.
    for moment in ["write", "Rename"] {
        job.clone().args([moment]).run().expect_failure(&[]);
        assert_eq!(fs::read(&path).unwrap(), OLD);
        // The temporary file is still empty if one aggregator dies before the other has written.
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 2, "at {moment}");
    }
    job.expect_sign_off();
    assert!(fs::read(&path).unwrap() == vec![1; 2 * LEN]);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

/// MPI and the plans need files of their own, so the limit holds during `call` alone.
fn limited<T>(
    comm: &Comm,
    resource: Resource,
    limit: usize,
    call: impl FnOnce() -> T,
) -> Result<T, BoxError> {
    let before = getrlimit(resource);
    comm.barrier()?;
    setrlimit(resource, Rlimit { current: Some(limit as u64), ..before })?;
    comm.barrier()?;
    let outcome = call();
    comm.barrier()?;
    setrlimit(resource, before)?;
    comm.barrier()?;
    Ok(outcome)
}

fn limits() -> ExitCode {
    run(|comm| {
        on_first_rank(comm, || fs::write("disk/state", OLD))?;
        let (path, data, len) = ("disk/state", &[&vec![1; LEN][..]], LEN * comm.size());
        let mut plan = interleaved(comm, &Config::new().buffer_size(64 << 10), LEN)?;
        let calls = || {
            [
                plan.create(path, data),
                plan.icreate(path, data).and_then(|p| p.wait()),
                plan.update(path, data),
            ]
        };
        for outcome in limited(comm, Resource::Fsize, len - 1, calls)? {
            assert!(outcome.as_ref().is_err_and(|e| e.to_string().contains("ulimit -f")));
            expect(comm, outcome, ErrorKind::FileTooLarge)?;
        }
        let calls = || [plan.create(path, data), plan.update(path, data)];
        // The lowest free descriptor. MPI's `poll` would fail under a limit below its open ones.
        comm.barrier()?;
        let limit = match std::env::var_os("HPC_RANKS") {
            Some(_) => 0,
            None => fs::File::open(".")?.as_raw_fd() as usize,
        };
        for outcome in limited(comm, Resource::Nofile, limit, calls)? {
            assert!(outcome.is_err_and(|error| error.to_string().contains("ulimit -n")));
        }
        limited(comm, Resource::Fsize, len, || plan.create(path, data))??;
        sign_off(comm)
    })
}

fn limits_of_the_process_are_errors(launcher: &Launcher) {
    let folder = folder_with_disk();
    launcher.scenario(2, "limits").in_folder(folder.path()).expect_sign_off();
}
