//! Shared file systems: stale names, unstable inodes, missing calls and interrupted ones.

use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::ExitCode;
use std::time::SystemTime;

use hpc_comm::{Comm, run};
use hpc_rma_aggr::npy::ArrayPlan;
use hpc_rma_aggr::{Block, Config, Error, Extent, Plan};
use test_launch::{Check, Job, Launcher, Scenario, checks};

use crate::quirks::with_quirks;
use crate::sign_off;

pub const SCENARIOS: &[Scenario] =
    &[("cycle", cycle), ("stale", stale), ("stuck", stuck), ("copies", copies), ("array", array)];

pub fn checks() -> Vec<Check> {
    let mut checks = checks![stale_names_are_refreshed, missing_and_interrupted_calls_do_no_harm];
    // A launcher adds nothing to these but time.
    let on_threads = checks![
        a_failure_that_may_lose_data_is_an_error,
        two_files_are_an_error,
        equal_copies_are_read_but_not_updated,
        a_header_belongs_to_the_file_that_is_read
    ];
    checks.extend(on_threads.into_iter().map(|check| check.only_if(|l| l.mpi.is_none())));
    checks
}

const PATH: &str = "disk/run/state";
const LEN: usize = 64 << 10;

/// Each of two ranks opens the file, and moves its own half.
fn halves(comm: &Comm) -> Result<Plan, Error> {
    let extent = Extent::new((comm.rank() * LEN) as u64, LEN as u64);
    Plan::new(comm, &Config::new().direct_size(1), &[extent])
}

/// The file holds ones, and an older one of the same length zeros.
fn job(launcher: &Launcher, scenario: &str, quirks: &str) -> (Job, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir_all(folder.path().join("disk/run")).unwrap();
    for (name, byte) in [("disk/old", 0), (PATH, 1)] {
        let path = folder.path().join(name);
        fs::write(&path, [byte; 2 * LEN]).unwrap();
        fs::set_permissions(&path, PermissionsExt::from_mode(0o640)).unwrap();
        File::open(path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    }
    symlink("run/state", folder.path().join("disk/latest")).unwrap();
    (with_quirks(launcher.scenario(2, scenario).in_folder(folder.path()), quirks), folder)
}

fn cycle() -> ExitCode {
    run(|comm| {
        let (mut plan, mut data, link) = (halves(comm)?, vec![0; LEN], "disk/latest");
        drop(plan.icreate(link, &[&data])?);
        plan.create(link, &[&[2; LEN]])?;
        plan.read(link, &mut [&mut data])?;
        assert!(data == [2; LEN]);
        plan.update(link, &[&[3; LEN]])?;
        sign_off(comm)
    })
}

fn missing_and_interrupted_calls_do_no_harm(launcher: &Launcher) {
    let cases = [
        "fchmod=1 sync_folder=95 lock=37 fdatasync=38 INODES=1",
        "fchmod=95 sync_folder=9 lock=38 opendir=13",
        "INTERRUPTS=1",
    ];
    for quirks in cases.into_iter().take(if launcher.mpi.is_some() { 1 } else { 3 }) {
        let (job, folder) = job(launcher, "cycle", quirks);
        job.expect_sign_off();
        let path = folder.path().join(PATH);
        assert!(fs::read(&path).unwrap() == [3; 2 * LEN], "{quirks}");
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o707, 0o600, "{quirks}");
        assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1, "{quirks}");
    }
}

fn a_failure_that_may_lose_data_is_an_error(launcher: &Launcher) {
    for (quirk, phrase, byte) in [
        ("fdatasync=5", "rank 0 failed: it cannot sync", 1),
        ("fdatasync=13", "rank 0 failed: it cannot sync", 1),
        ("fsync=13", "rank 0 failed: it cannot sync", 1),
        ("close=122", "rank 0 failed: it cannot finish writing", 1),
        ("sync_folder=5", "rank 0 failed: it cannot sync the folder", 2),
    ] {
        let (job, folder) = job(launcher, "cycle", quirk);
        job.run().expect_failure(&[phrase]);
        assert!(fs::read(folder.path().join(PATH)).unwrap() == [byte; 2 * LEN], "{quirk}");
    }
}

/// Rank 0 is the client that made the change, so its cache is right.
fn refresh_rank_0(comm: &Comm) {
    if comm.rank() == 0 {
        _ = fs::read_dir(std::env::var("QUIRK_STALE").unwrap());
    }
}

fn stale() -> ExitCode {
    run(|comm| {
        refresh_rank_0(comm);
        let mut data = vec![9; LEN];
        halves(comm)?.read(PATH, &mut [&mut data])?;
        assert!(data == [1; LEN], "it has read the old file");
        sign_off(comm)
    })
}

/// The file has been replaced, or its whole folder.
fn stale_names_are_refreshed(launcher: &Launcher) {
    for quirk in ["STALE=disk/run", "STALE=disk"] {
        let (job, _folder) = job(launcher, "stale", quirk);
        job.expect_sign_off();
    }
}

fn stuck() -> ExitCode {
    run(|comm| {
        refresh_rank_0(comm);
        let (mut plan, mut data) = (halves(comm)?, vec![9; LEN]);
        for outcome in [plan.read(PATH, &mut [&mut data]), plan.update(PATH, &[&data])] {
            let message = outcome.expect_err("they are two files").to_string();
            assert!(message.starts_with("rank 1 cannot open"), "{message}");
            assert!(message.contains("another file"), "{message}");
        }
        assert!(data == [9; LEN] && fs::read("disk/old")? == [0; 2 * LEN]);
        sign_off(comm)
    })
}

fn two_files_are_an_error(launcher: &Launcher) {
    for quirks in ["STALE=disk/nowhere", "STALE=disk/nowhere INODES=1"] {
        let (job, _folder) = job(launcher, "stuck", quirks);
        job.expect_sign_off();
    }
}

fn copies() -> ExitCode {
    run(|comm| {
        refresh_rank_0(comm);
        let (mut plan, mut data) = (halves(comm)?, vec![9; LEN]);
        plan.read(PATH, &mut [&mut data])?;
        assert!(data == [1; LEN]);
        let message = plan.update(PATH, &[&[2; LEN]]).expect_err("they are two files").to_string();
        assert!(message.starts_with("rank 1 cannot open"), "{message}");
        assert!(message.contains("the folder is not shared"), "{message}");
        sign_off(comm)
    })
}

/// Each rank finds its own copy, with the same bytes and the same time.
fn equal_copies_are_read_but_not_updated(launcher: &Launcher) {
    let (job, folder) = job(launcher, "copies", "STALE=disk/nowhere UNSHARED=1");
    let [path, copy] = [PATH, "disk/old"].map(|name| folder.path().join(name));
    fs::copy(&path, &copy).unwrap();
    File::open(&copy).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    job.expect_sign_off();
    assert!([&path, &copy].iter().all(|path| fs::read(path).unwrap() == [1; 2 * LEN]));
    assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);
}

/// Rank 0 finds the header of an old array, and then all ranks find a new one of another type.
fn array() -> ExitCode {
    run(|comm| {
        let block = Block::new(&[2, 1], &[comm.rank()..comm.rank() + 1, 0..1]);
        let config = Config::new().direct_size(1);
        let mut plan = ArrayPlan::<f64>::new(comm, &config, &block)?;
        plan.create("disk/old", &[1.0])?;
        ArrayPlan::<u64>::new(comm, &config, &block)?.create("disk/new", &[7])?;
        if comm.rank() == 0 {
            fs::rename("disk/new", PATH)?;
        }
        let message = plan.read(PATH, &mut [0.0]).expect_err("it holds integers").to_string();
        assert!(message.contains("was replaced while it was being read"), "{message}");
        sign_off(comm)
    })
}

fn a_header_belongs_to_the_file_that_is_read(launcher: &Launcher) {
    let (job, _folder) = job(launcher, "array", "STALE=disk/nowhere STALE_ONCE=1");
    job.expect_sign_off();
}
