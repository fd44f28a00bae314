//! Where a process cannot have shared memory, the same calls work by messages, and the job says why.

use hpc_comm::{BoxError, Comm, run};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use test_launch::{Check, Job, Launcher, Scenario, can_make_namespaces, checks};

use crate::{sign_off, status_kib, window};

const MIB: usize = 1 << 20;

pub const SCENARIOS: &[Scenario] = &[
    ("file size", || {
        run(|comm| limit(Resource::Fsize, 100 * MIB).and_then(|()| puts(comm, 64 * MIB)))
    }),
    ("no files", || run(|comm| limit(Resource::Fsize, 0).and_then(|()| puts(comm, MIB)))),
    ("address space", || run(address_space)),
    ("no descriptors", || run(no_descriptors)),
    ("signals", || run(signals)),
    ("no limit", || run(|comm| puts(comm, MIB))),
];

pub fn checks() -> Vec<Check> {
    let checks = checks![
        a_limit_on_the_size_of_files_is_no_error,
        a_limit_on_the_address_space_is_no_error,
        a_rank_without_descriptors_is_no_error,
        a_profilers_timer_costs_no_shared_memory,
    ];
    // MPICH's own shared memory does not work across user namespaces.
    let in_namespaces = |l: &Launcher| {
        l.mpi.as_ref().is_some_and(|mpi| !mpi.uses_hydra()) && l.nodes == 1 && can_make_namespaces()
    };
    let in_namespaces = checks![separate_user_namespaces_get_their_cure][0].only_if(in_namespaces);
    checks.into_iter().map(Check::needing_mpi).chain([in_namespaces]).collect()
}

fn limit(resource: Resource, most: usize) -> Result<(), BoxError> {
    Ok(setrlimit(resource, Rlimit { current: Some(most as u64), ..getrlimit(resource) })?)
}

/// Each rank writes to the last byte of the next one's window, on two `Comm`s.
fn puts(comm: &Comm, len: usize) -> Result<(), BoxError> {
    for comm in [comm.clone(), comm.split(0, comm.size() - comm.rank())?] {
        let (next, mut window) = ((comm.rank() + 1) % comm.size(), window(&comm, len)?);
        window.epoch(|epoch| Ok(epoch.put(next, len - 1, &[next as u8 + 1])?))?;
        assert_eq!(window.local()[len - 2..], [0, comm.rank() as u8 + 1]);
    }
    sign_off(comm)
}

#[track_caller]
fn expect_one_warning(job: Job, cause: &str) {
    let outcome = job.env("HPC_RMA", "messages").expect_sign_off();
    let warnings = Vec::from_iter(outcome.stderr.lines().filter(|l| l.starts_with("warning: ")));
    assert!(matches!(warnings[..], [line] if line.contains(cause)), "{outcome}");
}

fn a_limit_on_the_size_of_files_is_no_error(launcher: &Launcher) {
    for scenario in ["file size", "no files"] {
        expect_one_warning(launcher.scenario(2 * launcher.nodes, scenario), "ulimit -f");
    }
}

/// There is room for one and a half parts of the window.
fn address_space(comm: &Comm) -> Result<(), BoxError> {
    limit(Resource::As, 1024 * status_kib("VmSize:") + 375 * MIB)?;
    puts(comm, 250 * MIB)
}

fn a_limit_on_the_address_space_is_no_error(launcher: &Launcher) {
    expect_one_warning(launcher.scenario(4, "address space"), "ulimit -v");
}

/// MPI connects to a peer at their first message, and needs a descriptor for that.
fn no_descriptors(comm: &Comm) -> Result<(), BoxError> {
    puts(comm, MIB)?;
    limit(Resource::Nofile, 256)?;
    let files = std::iter::from_fn(|| std::fs::File::open("/dev/null").ok());
    let _hoard = Vec::from_iter(files.take(if comm.rank() == 1 { 256 } else { 0 }));
    puts(comm, MIB)
}

fn a_rank_without_descriptors_is_no_error(launcher: &Launcher) {
    expect_one_warning(launcher.scenario(2 * launcher.nodes, "no descriptors"), "rank 1 cannot");
}

fn separate_user_namespaces_get_their_cure(launcher: &Launcher) {
    let job = launcher.scenario(3, "no limit").on_each_rank(r#"set -- unshare -Ur "$@""#);
    expect_one_warning(job.env("OMPI_MCA_btl_vader_single_copy_mechanism", "none"), "--sharens");
}

/// A timer interrupts system calls a thousand times a second, as a sampling profiler does.
#[allow(unsafe_code)]
fn signals(comm: &Comm) -> Result<(), BoxError> {
    extern "C" fn ignore(_: libc::c_int) {}
    let set_timer = |tv_usec| {
        let period = libc::timeval { tv_sec: 0, tv_usec };
        let timer = libc::itimerval { it_interval: period, it_value: period };
        // SAFETY: the call only reads `timer`.
        assert_eq!(unsafe { libc::setitimer(libc::ITIMER_REAL, &timer, std::ptr::null_mut()) }, 0);
    };
    // SAFETY: zeros are an action with no flags, so with no `SA_RESTART`. The handler does nothing.
    unsafe {
        let action =
            libc::sigaction { sa_sigaction: ignore as *const () as usize, ..std::mem::zeroed() };
        assert_eq!(libc::sigaction(libc::SIGALRM, &action, std::ptr::null_mut()), 0);
    }
    set_timer(1000);
    let outcome = puts(comm, 64 * MIB);
    set_timer(0);
    outcome
}

fn a_profilers_timer_costs_no_shared_memory(launcher: &Launcher) {
    let outcome = launcher.scenario(2 * launcher.nodes, "signals").expect_sign_off();
    assert!(!outcome.stderr.contains("warning"), "{outcome}");
}
