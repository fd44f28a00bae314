//! Opens the file of a call, and makes sure that it is one file on all ranks.
//!
//! The ranks compare the inode, length and time of what they have opened. If those differ, a
//! client's cache may be stale, so they refresh the whole path, open the file a second time, and
//! compare samples of its contents too.

use std::ffi::OsString;
use std::fs::File;
use std::hash::{DefaultHasher, Hasher};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use hpc_comm::Comm;
use hpc_comm::internal::collective::Signature;

use super::Plan;
use super::agreement::{agree_on, fold, publish};
use super::started::{Mode, Started};
use crate::error::{Error, Fault, Result};
use crate::storage::lookup::{self, Access, Refresh};
use crate::storage::{OpenFile, Replacement, Step, system};
use crate::transfer::Backlog;

const NAME: &str = "the opening of a file";
/// Where inodes or times differ, the ranks compare this many evenly spread pieces of the file.
const SAMPLES: u64 = 64;
const SAMPLE_LEN: u64 = 4096;

/// What tells files apart. The device does not: each NFS client has its own number for it.
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
struct FileId {
    inode: u64,
    len: u64,
    modified: [i64; 2],
    /// A hash of the samples at the second opening, and 0 at the first.
    contents: u64,
}

/// The files that some ranks have opened, compared. It has a fixed size, so that traffic counts
/// repeat from run to run.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Comparison {
    /// The file of the lowest of these ranks.
    first: FileId,
    shortest: u64,
    /// How many ranks have opened the file.
    ranks: u64,
    /// Not 0 if their ids differ.
    mismatches: u64,
    /// How many have seen the file change between their two openings.
    changes: u64,
}

/// The file that a rank has opened. `None` if it has no I/O to do.
type Opened = Result<Option<FileId>, Fault>;

impl FileId {
    /// Inodes alone do not decide it. On CIFS and FUSE each client may make up its own numbers,
    /// and two nodes' own disks may give two files the same one.
    fn is_same_file(self, other: Self, is_being_written: bool) -> bool {
        let is_alike = (self.len, self.contents) == (other.len, other.contents);
        match self.inode == other.inode {
            true => is_alike || is_being_written,
            false => is_alike && self.modified == other.modified,
        }
    }
}

impl Comparison {
    /// Collective. `before` is what this rank found at the first opening, if this is the second.
    fn of_all(comm: &Comm, path: &Path, opened: &Opened, before: Option<FileId>) -> Result<Self> {
        let mut own = Self::zeroed();
        if let &Ok(Some(now)) = opened {
            let has_changed = before.is_some_and(|old| {
                now.inode == old.inode && (now.len, now.modified) != (old.len, old.modified)
            });
            own = Self {
                first: now,
                shortest: now.len,
                ranks: 1,
                changes: has_changed.into(),
                ..own
            };
        }
        let call = Signature::new(NAME).failing_with(opened.as_ref().err());
        fold(comm, &call, own, Self::merge).map_err(|error| Error::agreed(comm, error, path))
    }

    fn merge(self, other: Self) -> Self {
        if self.ranks == 0 || other.ranks == 0 {
            return if self.ranks == 0 { other } else { self };
        }
        Self {
            first: self.first,
            shortest: self.shortest.min(other.shortest),
            ranks: self.ranks + other.ranks,
            mismatches: self.mismatches + other.mismatches + u64::from(self.first != other.first),
            changes: self.changes + other.changes,
        }
    }
}

fn hash_of_samples(file: &File, len: u64) -> io::Result<u64> {
    let (mut hasher, mut sample) = (DefaultHasher::new(), vec![0; len.min(SAMPLE_LEN) as usize]);
    let last = len - sample.len() as u64;
    let step = last.div_ceil(SAMPLES - 1).max(SAMPLE_LEN);
    for offset in (0..last).step_by(step as usize).chain([last]) {
        file.read_exact_at(&mut sample, offset)?;
        hasher.write(&sample);
    }
    Ok(hasher.finish())
}

impl Started {
    /// Collective. The file must start with `header`, on each rank that gives one.
    pub(super) fn open(&mut self, plan: &Plan, header: &[u8]) -> Result<()> {
        let (comm, path, mode) = (&plan.comm, &self.path.clone(), self.mode);
        if plan.config.dev_null && mode != Mode::Read {
            return Ok(());
        }
        let temporary = || (comm.rank() == 0).then(|| Replacement::new(path, &plan.hook));
        if matches!(mode, Mode::Create | Mode::Background) {
            let name = temporary().transpose().map_err(Fault::io("create")).map(|made| {
                self.replacement = made;
                self.replacement.as_ref().map(|made| made.path.as_os_str().to_owned())
            });
            let name = publish(comm, Signature::new("the making of a temporary file"), path, name)?;
            self.opened = name.expect("rank 0 has made it").into();
        }

        let first = self.open_here(plan, header, Refresh::Folder);
        let mut all = Comparison::of_all(comm, path, &first, None)?;
        if all.mismatches > 0 {
            // Copies on the nodes' own disks look alike, and an update would write a part to each.
            // So rank 0 puts a temporary file beside its own, which the others must find too.
            let marker = (mode == Mode::Update).then(temporary).flatten().and_then(Result::ok);
            let mut name = marker.as_ref().and_then(|made| made.path.file_name()).map(Into::into);
            if mode == Mode::Update {
                name = publish::<OsString>(comm, Signature::new(NAME), path, Ok(name))?;
            }
            let second = self.open_here(plan, header, Refresh::WholePath);
            all = Comparison::of_all(comm, path, &second, first.ok().flatten())?;
            let cause = |own: FileId| match own.is_same_file(all.first, all.changes > 0) {
                true => missing_marker(path, name?),
                false => Some(other_file(own, all.first)),
            };
            let error = second.ok().flatten().and_then(cause).map(io::Error::other);
            agree_on(comm, Signature::new(NAME), path, error.map(Fault::io("open")))?;
        }
        let len = all.shortest;
        if mode == Mode::Read && len < plan.report.file_len {
            let needed = plan.declared.span().map_or(0, |span| span.end);
            let fault = (len < needed).then_some(Fault::PastEnd { needed, len });
            agree_on(comm, Signature::new(NAME), path, fault)?;
        }
        Ok(())
    }

    /// Opens the file if this rank needs it. With [`Refresh::WholePath`] it takes samples too.
    fn open_here(&mut self, plan: &Plan, header: &[u8], refresh: Refresh) -> Opened {
        // Rank 0 opens it even if nobody has bytes, so that a missing file is always an error.
        let end = end_of_io(plan, self.mode).or((plan.comm.rank() == 0).then_some(0));
        let Some(end) = end else { return Ok(None) };
        let access = if self.mode == Mode::Read { Access::Read } else { Access::Write };
        if access == Access::Write {
            system::check_size_limit(end).map_err(Fault::io("write"))?;
        }
        // If the nodes do not share the folder, the temporary file is missing here, so name it.
        let path = &self.opened;
        let action = if *path == self.path { "open" } else { "open rank 0's temporary file for" };
        self.file = Arc::default();
        system::retry(|| plan.hook.before(Step::Open)).map_err(Fault::io(action))?;
        let (file, metadata) = lookup::open(path, access, refresh).map_err(Fault::io(action))?;
        let mut start = vec![0; header.len()];
        file.read_exact_at(&mut start, 0).map_err(Fault::io("read"))?;
        if start != header {
            return Err(Fault::Npy("was replaced while it was being read".into()));
        }
        let (len, modified) = (metadata.len(), [metadata.mtime(), metadata.mtime_nsec()]);
        let contents = match (refresh, access) {
            (Refresh::Folder, _) => Ok(0),
            (_, Access::Read) => hash_of_samples(&file, len),
            // A file that may only be written goes by its metadata alone.
            (_, Access::Write) => match File::open(path) {
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(0),
                readable => readable.and_then(|file| hash_of_samples(&file, len)),
            },
        };
        let contents = contents.map_err(Fault::io("read"))?;
        self.file = Arc::new(OpenFile::new(file, &plan.hook, self.syncs));
        if self.mode == Mode::Background && self.backlog.is_none() {
            let made = Backlog::new(&plan.comm, plan.config.background_budget);
            self.backlog = Some(made.map_err(Fault::io("start a thread to write"))?);
        }
        Ok(Some(FileId { inode: metadata.ino(), len, modified, contents }))
    }
}

/// Where the last byte that this rank reads or writes ends, at most. `None` if it does no I/O.
fn end_of_io(plan: &Plan, mode: Mode) -> Option<u64> {
    let Some(exchange) = plan.exchange.as_ref().filter(|_| plan.aggregates(mode)) else {
        return plan.declared.span().map(|span| span.end);
    };
    let direct = plan.declared.direct.iter().map(|placed| placed.pattern.end());
    direct.chain(exchange.claims.iter().map(|claim| claim.pattern.end())).max()
}

/// A complaint, unless rank 0's temporary file `name` is beside the file that `path` leads to here.
fn missing_marker(path: &Path, name: OsString) -> Option<String> {
    let marker = lookup::links(path).last()?.with_file_name(name);
    let error = lookup::open(&marker, Access::Read, Refresh::Folder).err()?;
    Some(format!(
        "it may find another file there than rank 0, whose temporary file it cannot open \
         ({error}); the folder is not shared"
    ))
}

fn other_file(own: FileId, first: FileId) -> String {
    let [own, first] = [own, first].map(|it| format!("inode {}, {} bytes", it.inode, it.len));
    format!(
        "it finds another file there ({own}) than rank 0 ({first}); \
         the folder is not shared, or the file is being replaced"
    )
}
