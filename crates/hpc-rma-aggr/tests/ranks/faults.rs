//! System calls that fail or fall short, in every phase.

use std::io::{self, ErrorKind};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hpc_comm::testing::RankTest;
use hpc_comm::{Comm, rank_tests};
use hpc_rma_aggr::{Config, Error, Plan, Step};

use crate::support::{Folder, Interleaved, Outcome, refusal, small};

pub fn tests() -> Vec<RankTest> {
    rank_tests![
        a_fault_in_any_phase_of_create_keeps_the_old_file,
        a_fault_after_the_rename_says_that_the_file_is_new,
        faults_of_update_and_read_reach_all_ranks,
        short_and_interrupted_calls_are_repeated,
        a_file_that_takes_or_gives_nothing_is_an_error,
        paths_that_cannot_be_files_are_refused,
        modes_links_and_odd_names_are_kept,
        dead_temporary_files_go_and_a_background_write_stays,
    ]
}

const OLD: &[u8] = b"the last checkpoint";

/// With a thread, without one, and without aggregation.
fn routes() -> [Config; 3] {
    [small(32).aggregators(3), small(32).pipelining(false), small(32).direct_size(1)]
}

fn fail(plan: &mut Plan, when: impl Fn(Step) -> bool + Send + Sync + 'static) {
    plan.inject(move |step| match when(step) {
        true => Err(ErrorKind::StorageFull.into()),
        false => Ok(usize::MAX),
    });
}

fn touches(step: Step, byte: u64) -> bool {
    matches!(step, Step::Write { offset, len } | Step::Read { offset, len }
        if (offset..offset + len as u64).contains(&byte))
}

fn a_fault_in_any_phase_of_create_keeps_the_old_file(comm: &Comm) -> Outcome {
    let records = Interleaved::new(comm, 8, 20);
    let (data, len) = (&[&records.own[..]], records.file.len() as u64);
    let write = |offset| Step::Write { offset, len: 0 };
    let faults = [
        (Step::MakeTemporary, "cannot create"),
        (Step::Open, "cannot open rank 0's temporary file"),
        (write(0), "cannot write"),
        (write(len / 2), "cannot write"),
        (write(len - 1), "cannot write"),
        (Step::Sync, "cannot sync"),
        (Step::Rename, "cannot replace"),
    ];
    Folder::with(comm, |folder| {
        for (route, config) in routes().into_iter().enumerate() {
            let path = folder.file("state", OLD)?;
            let mut plan = Plan::new(comm, &config.sync(true), &records.extents)?;
            for (index, (fault, phrase)) in faults.into_iter().enumerate() {
                fail(&mut plan, move |step| match fault {
                    Step::Write { offset, .. } => touches(step, offset),
                    _ => step == fault,
                });
                let outcome = match (route + index) % 2 {
                    0 => plan.create(&path, data),
                    _ => plan.icreate(&path, data).and_then(|pending| pending.wait()),
                };
                folder.expect(&[("state", OLD)])?;
                let error = refusal(comm, outcome, &[phrase, "state", "no storage space"])?;
                assert!(matches!(error, Error::Io { kind: ErrorKind::StorageFull, .. }));
            }
            fail(&mut plan, |_| false);
            plan.create(&path, data)?;
            folder.expect(&[("state", &records.file)])?;
        }
        Ok(())
    })
}

fn a_fault_after_the_rename_says_that_the_file_is_new(comm: &Comm) -> Outcome {
    let records = Interleaved::new(comm, 8, 4);
    Folder::with(comm, |folder| {
        let mut plan = Plan::new(comm, &Config::new(), &records.extents)?;
        fail(&mut plan, |step| step == Step::SyncFolder);
        let outcome = plan.create(folder.file("state", OLD)?, &[&records.own]);
        refusal(comm, outcome, &["rank 0 cannot sync the folder of the new, complete file"])?;
        folder.expect(&[("state", &records.file)])
    })
}

fn faults_of_update_and_read_reach_all_ranks(comm: &Comm) -> Outcome {
    let (records, last) = (Interleaved::new(comm, 8, 20), comm.size() - 1);
    let (mut back, middle) = (vec![0; records.own.len()], records.file.len() as u64 / 2);
    Folder::with(comm, |folder| {
        let path = folder.file("state", &records.file)?;
        for config in routes() {
            let mut plan = Plan::new(comm, &config, &records.extents)?;
            fail(&mut plan, move |step| touches(step, middle));
            refusal(comm, plan.update(&path, &[&records.own]), &["cannot write", "state"])?;
            refusal(comm, plan.read(&path, &mut [&mut back]), &["cannot read", "state"])?;
            fail(&mut plan, |_| false);
            plan.read(&path, &mut [&mut back])?;
            assert_eq!(back, records.own);
        }
        let config = Config::new().direct_size(1).page_size(1);
        let (mut plan, is_last) =
            (Plan::new(comm, &config, &records.extents)?, comm.rank() == last);
        for (fault, action) in [(Step::Open, "open"), (Step::Sync, "sync")] {
            fail(&mut plan, move |step| is_last && step == fault);
            let phrase = format!("rank {last} cannot {action}");
            refusal(comm, plan.update(&path, &[&records.own]), &[&phrase])?;
        }
        folder.expect(&[("state", &records.file)])
    })
}

fn short_and_interrupted_calls_are_repeated(comm: &Comm) -> Outcome {
    let records = Interleaved::new(comm, 20, 6);
    Folder::with(comm, |folder| {
        for config in routes() {
            let (mut plan, is_due) =
                (Plan::new(comm, &config, &records.extents)?, AtomicBool::new(false));
            plan.inject(move |step| match step {
                Step::Read { .. } | Step::Write { .. } if is_due.fetch_xor(true, Relaxed) => {
                    Err(ErrorKind::Interrupted.into())
                }
                _ => Ok(7),
            });
            let (path, mut back) = (folder.file("state", OLD)?, vec![0; records.own.len()]);
            plan.create(&path, &[&records.own])?;
            folder.expect(&[("state", &records.file)])?;
            plan.read(&path, &mut [&mut back])?;
            assert_eq!(back, records.own);
        }
        Ok(())
    })
}

fn a_file_that_takes_or_gives_nothing_is_an_error(comm: &Comm) -> Outcome {
    let mut records = Interleaved::new(comm, 8, 10);
    Folder::with(comm, |folder| {
        let path = folder.file("state", &records.file)?;
        for config in routes() {
            let mut plan = Plan::new(comm, &config, &records.extents)?;
            plan.inject(|_| Ok(0));
            refusal(comm, plan.create(&path, &[&records.own]), &["write zero"])?;
            refusal(comm, plan.read(&path, &mut [&mut records.own]), &["unexpected end of file"])?;
        }
        folder.expect(&[("state", &records.file)])
    })
}

fn paths_that_cannot_be_files_are_refused(comm: &Comm) -> Outcome {
    let Interleaved { extents, mut own, file } = Interleaved::new(comm, 8, 4);
    Folder::with(comm, |folder| {
        let (mut plan, path) = (Plan::new(comm, &small(16), &extents)?, folder.file("state", OLD)?);
        let too_long = "n".repeat(300);
        for (name, cause) in [
            ("missing/state", "No such file"),
            ("state/inner", "Not a directory"),
            ("", "is a directory"),
            (&too_long, "too long"),
        ] {
            let (path, phrases) = (folder.join(name), [name, cause]);
            refusal(comm, plan.create(&path, &[&own]), &phrases)?;
            refusal(comm, plan.icreate(&path, &[&own]), &phrases)?;
            refusal(comm, plan.update(&path, &[&own]), &phrases)?;
            refusal(comm, plan.read(&path, &mut [&mut own]), &phrases)?;
        }
        refusal(comm, plan.create(folder.join("new/"), &[&own]), &["is a directory"])?;
        let error = refusal(comm, plan.update(folder.join("new"), &[&own]), &["new"])?;
        assert!(matches!(error, Error::Io { kind: ErrorKind::NotFound, .. }));

        let socket = folder.join("socket");
        folder.arrange(|| std::os::unix::net::UnixDatagram::bind(&socket).map(drop))?;
        refusal(comm, plan.create(&socket, &[&own]), &["not a regular file"])?;
        refusal(comm, plan.read(&socket, &mut [&mut own]), &["not a regular file"])?;
        folder.arrange(|| std::fs::remove_file(&socket))?;
        folder.expect(&[("state", OLD)])?;
        plan.create(&path, &[&own])?;
        folder.expect(&[("state", &file)])
    })
}

fn modes_links_and_odd_names_are_kept(comm: &Comm) -> Outcome {
    let Interleaved { extents, own, file } = Interleaved::new(comm, 8, 4);
    let mode = |path: &Path| io::Result::Ok(std::fs::metadata(path)?.permissions().mode() & 0o777);
    Folder::with(comm, |folder| {
        let odd = format!("-$(a) 'b'\n{}", "é".repeat(120));
        let [plain, old] = ["plain", "old"].map(|name| folder.file(name, OLD));
        let (plain, old, new, link) = (plain?, old?, folder.join(&odd), folder.join("latest"));
        folder.arrange(|| std::fs::set_permissions(&old, PermissionsExt::from_mode(0o640)))?;
        folder.arrange(|| symlink("old", &link))?;
        let mut plan = Plan::new(comm, &small(16), &extents)?;
        plan.create(&link, &[&own])?;
        plan.create(&new, &[&own])?;
        assert!(link.is_symlink());
        assert_eq!([mode(&old)?, mode(&new)?], [0o640, mode(&plain)?]);
        folder.expect(&[("plain", OLD), ("old", &file), ("latest", &file), (&odd, &file)])
    })
}

fn dead_temporary_files_go_and_a_background_write_stays(comm: &Comm) -> Outcome {
    let Interleaved { extents, own, file } = Interleaved::new(comm, 8, 4);
    Folder::with(comm, |folder| {
        // Both are old, but only the first names an owner: a process of another host.
        let users = ".state.backup.tmp";
        for name in [".state.0000000000000001-1-local.aB3dE6.tmp", users] {
            let path = folder.file(name, OLD)?;
            folder.arrange(|| std::fs::File::open(path)?.set_modified(std::time::UNIX_EPOCH))?;
        }
        let (mut plan, path) = (Plan::new(comm, &small(16), &extents)?, folder.join("state"));
        let mut pending = plan.icreate(&path, &[&own])?;
        while !pending.test()? {}
        comm.barrier()?;
        plan.create(&path, &[&vec![0; own.len()]])?;
        pending.wait()?;
        folder.expect(&[("state", &file), (users, OLD)])
    })
}
