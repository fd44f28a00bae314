//! Opens the file of a call, and makes sure that it is one file on all ranks.
//!
//! The ranks compare the inode, length and time of what they have opened. If those differ, a
//! client's cache may be stale, so they refresh the whole path, open the file a second time, and
//! compare samples of its contents too.

use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::hash::{DefaultHasher, Hasher};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use hpc_comm::Comm;
use hpc_comm::internal::collective::{Signature, collective};

use super::started::{Mode, Started};
use super::{Plan, agree_on, publish};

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

impl FileId {
    fn new(metadata: &Metadata, contents: u64) -> Self {
        let modified = [metadata.mtime(), metadata.mtime_nsec()];
        Self { inode: metadata.ino(), len: metadata.len(), modified, contents }
    }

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
    fn of(id: Option<FileId>) -> Self {
        let one = |first: FileId| Self { first, shortest: first.len, ranks: 1, ..Self::zeroed() };
        id.map_or(Self::zeroed(), one)
    }

    fn merge(self, other: Self) -> Self {
        match (self.ranks, other.ranks) {
            (0, _) => other,
            (_, 0) => self,
            _ => Self {
                first: self.first,
                shortest: self.shortest.min(other.shortest),
                ranks: self.ranks + other.ranks,
                mismatches: self.mismatches
                    + other.mismatches
                    + u64::from(self.first != other.first),
                changes: self.changes + other.changes,
            },
        }
    }

    /// Collective.
    fn of_all(mut self, comm: &Comm, path: &Path, fault: Option<&Fault>) -> Result<Self> {
        let (call, read) = (Signature::new(NAME).failing_with(fault), bytemuck::pod_read_unaligned);
        let merge = |ours: &mut [u8], theirs: &[u8]| {
            let merged = Self::merge(read(ours), read(theirs));
            ours.copy_from_slice(bytemuck::bytes_of(&merged));
        };
        collective(comm, NAME, async |ctx| {
            ctx.fold_in_place(&call, bytemuck::bytes_of_mut(&mut self), merge).await
        })
        .map_err(|error| Error::agreed(comm, error, path))?;
        Ok(self)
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

fn check_start(file: &File, header: &[u8]) -> Result<(), Fault> {
    let mut start = vec![0; header.len()];
    file.read_exact_at(&mut start, 0).map_err(Fault::io("read"))?;
    if start == header {
        Ok(())
    } else {
        Err(Fault::Npy("was replaced while it was being read".into()))
    }
}

impl Plan {
    /// Collective. The file must start with `header`, on each rank that gives one.
    pub(super) fn open(&self, mode: Mode, header: &[u8], started: &mut Started) -> Result<()> {
        let (comm, path) = (&self.comm, &started.path.clone());
        if self.config.dev_null && mode != Mode::Read {
            return Ok(());
        }
        if matches!(mode, Mode::Create | Mode::Background) {
            let made = (comm.rank() == 0).then(|| Replacement::new(path, &self.hook)).transpose();
            let name = made.map(|made| {
                started.replacement = made;
                started.replacement.as_ref().map(|made| made.path().as_os_str().to_owned())
            });
            let name = publish(comm, Signature::new("the making of a temporary file"), path, name)?;
            started.opened = name.expect("rank 0 has made it").into();
        }

        let (first, mut comparison) = self.open_and_compare(mode, header, started, None)?;
        if comparison.mismatches > 0 {
            // Copies on the nodes' own disks look alike, and an update would write a part to each.
            // So rank 0 puts a temporary file beside its own, which the others must find too.
            let makes_marker = mode == Mode::Update && comm.rank() == 0;
            let marker = makes_marker.then(|| Replacement::new(path, &self.hook).ok()).flatten();
            let mut name = marker.as_ref().and_then(|made| made.path().file_name()).map(Into::into);
            if mode == Mode::Update {
                name = publish::<OsString>(comm, Signature::new(NAME), path, Ok(name))?;
            }
            let second;
            (second, comparison) = self.open_and_compare(mode, header, started, Some(first))?;
            let check =
                |own: FileId| match own.is_same_file(comparison.first, comparison.changes > 0) {
                    true => name.map_or(Ok(()), |name| find_marker(path, name)),
                    false => Err(other_file(own, comparison.first)),
                };
            agree_on(comm, Signature::new(NAME), path, second.map_or(Ok(()), check))?;
        }
        let len = comparison.shortest;
        if mode == Mode::Read && len < self.report.file_len {
            let needed = self.declared.span().map_or(0, |span| span.end);
            let fault = if len < needed { Err(Fault::PastEnd { needed, len }) } else { Ok(()) };
            agree_on(comm, Signature::new(NAME), path, fault)?;
        }
        Ok(())
    }

    /// Opens the file on the ranks that need it. Collective. The second opening is more thorough,
    /// and is given what this rank found at the `first`.
    fn open_and_compare(
        &self,
        mode: Mode,
        header: &[u8],
        started: &mut Started,
        first: Option<Option<FileId>>,
    ) -> Result<(Option<FileId>, Comparison)> {
        let refresh = if first.is_some() { Refresh::WholePath } else { Refresh::Folder };
        // Rank 0 opens it even if nobody has bytes, so that a missing file is always an error.
        let end = self.end_of_io(mode).or((self.comm.rank() == 0).then_some(0));
        let opened = end.map(|end| self.open_here(mode, header, started, end, refresh)).transpose();
        let own = opened.as_ref().ok().copied().flatten();
        let has_changed = own.zip(first.flatten()).is_some_and(|(now, before)| {
            now.inode == before.inode && (now.len, now.modified) != (before.len, before.modified)
        });
        let comparison = Comparison { changes: has_changed.into(), ..Comparison::of(own) };
        Ok((own, comparison.of_all(&self.comm, &started.path, opened.as_ref().err())?))
    }

    /// Where the last byte that this rank reads or writes ends, at most. `None` if it does no I/O.
    fn end_of_io(&self, mode: Mode) -> Option<u64> {
        match self.exchange.as_ref().filter(|_| self.aggregates(mode)) {
            Some(exchange) => {
                let direct = self.declared.direct.iter().map(|placed| placed.pattern.end());
                direct.chain(exchange.claims.iter().map(|claim| claim.pattern.end())).max()
            }
            None => self.declared.span().map(|span| span.end),
        }
    }

    fn open_here(
        &self,
        mode: Mode,
        header: &[u8],
        started: &mut Started,
        end: u64,
        refresh: Refresh,
    ) -> Result<FileId, Fault> {
        let Started { path, opened, file: kept, backlog, .. } = started;
        let access = if mode == Mode::Read { Access::Read } else { Access::Write };
        if access == Access::Write {
            system::check_size_limit(end).map_err(Fault::io("write"))?;
        }
        // If the nodes do not share the folder, the temporary file is missing here, so name it.
        let action = if opened == path { "open" } else { "open rank 0's temporary file for" };
        *kept = Arc::default();
        system::retry(|| self.hook.before(Step::Open)).map_err(Fault::io(action))?;
        let (file, metadata) = lookup::open(opened, access, refresh).map_err(Fault::io(action))?;
        check_start(&file, header)?;
        let contents = match (refresh, access) {
            (Refresh::Folder, _) => 0,
            (_, Access::Read) => {
                hash_of_samples(&file, metadata.len()).map_err(Fault::io("read"))?
            }
            // A file that may only be written goes by its metadata alone.
            (_, Access::Write) => match File::open(&opened) {
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => 0,
                readable => readable
                    .and_then(|file| hash_of_samples(&file, metadata.len()))
                    .map_err(Fault::io("read"))?,
            },
        };
        *kept = Arc::new(OpenFile::new(file, &self.hook));
        if mode == Mode::Background && backlog.is_none() {
            let made = Backlog::new(&self.comm, self.config.background_budget);
            *backlog = Some(made.map_err(Fault::io("start a thread to write"))?);
        }
        Ok(FileId::new(&metadata, contents))
    }
}

/// Looks for rank 0's temporary file `name` beside the file that `path` leads to on this rank.
fn find_marker(path: &Path, name: OsString) -> Result<(), Fault> {
    let marker = lookup::links(path).last().unwrap_or_default().with_file_name(name);
    lookup::open(&marker, Access::Read, Refresh::Folder).map(drop).map_err(|error| {
        let cause = format!(
            "it may find another file there than rank 0, whose temporary file it cannot open \
             ({error}); the folder is not shared"
        );
        Fault::io("open")(io::Error::other(cause))
    })
}

fn other_file(own: FileId, first: FileId) -> Fault {
    let [own, first] = [own, first].map(|it| format!("inode {}, {} bytes", it.inode, it.len));
    Fault::io("open")(io::Error::other(format!(
        "it finds another file there ({own}) than rank 0 ({first}); \
         the folder is not shared, or the file is being replaced"
    )))
}
