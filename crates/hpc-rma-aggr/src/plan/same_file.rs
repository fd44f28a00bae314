//! Makes sure that a path leads to one file on all ranks.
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

use bytemuck::{Pod, Zeroable};
use hpc_comm::Comm;
use hpc_comm::internal::collective::Signature;

use super::agreement::{agree_on, fold, publish};
use crate::error::{Error, Fault, Result};
use crate::storage::lookup::{self, Access, Refresh};
use crate::storage::{Hook, OpenFile, Replacement};

pub(super) const NAME: &str = "the opening of a file";
/// Where inodes or times differ, the ranks compare this many evenly spread pieces of the file.
const SAMPLES: u64 = 64;
const SAMPLE_LEN: u64 = 4096;

/// What tells files apart. The device does not: each NFS client has its own number for it.
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct FileId {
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
pub(super) type Opened = Result<Option<FileId>, Fault>;

impl FileId {
    /// That of `file`, just opened from `path`. With [`Refresh::WholePath`] it takes samples too.
    pub fn of(
        (file, metadata): &(File, Metadata),
        path: &Path,
        access: Access,
        refresh: Refresh,
    ) -> Result<Self, Fault> {
        let (len, modified) = (metadata.len(), [metadata.mtime(), metadata.mtime_nsec()]);
        let contents = match (refresh, access) {
            (Refresh::Folder, _) => Ok(0),
            (_, Access::Read) => hash_of_samples(file, len),
            // A file that may only be written goes by its metadata alone.
            (_, Access::Write) => match File::open(path) {
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(0),
                readable => readable.and_then(|file| hash_of_samples(&file, len)),
            },
        };
        let contents = contents.map_err(Fault::io("read"))?;
        Ok(Self { inode: metadata.ino(), len, modified, contents })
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

/// Collective. Calls `open` once or twice, and returns the least length that a rank has seen.
///
/// Copies on the nodes' own disks look alike, and an update would write a part to each. So with a
/// hook `for_update`, rank 0 puts a temporary file beside its own, which the others must find too.
pub(super) fn open_and_compare(
    comm: &Comm,
    path: &Path,
    for_update: Option<&Hook>,
    mut open: impl FnMut(Refresh) -> Opened,
) -> Result<u64> {
    let first = open(Refresh::Folder);
    let all = Comparison::of_all(comm, path, &first, None)?;
    if all.mismatches == 0 {
        return Ok(all.shortest);
    }
    let on_rank_0 = for_update.filter(|_| comm.rank() == 0);
    let marker = on_rank_0.and_then(|hook| Replacement::new(path, hook).ok());
    let mut name = marker.as_ref().and_then(|made| made.path.file_name()).map(Into::into);
    if for_update.is_some() {
        name = publish::<OsString>(comm, Signature::new(NAME), path, Ok(name))?;
    }
    let second = open(Refresh::WholePath);
    let all = Comparison::of_all(comm, path, &second, first.ok().flatten())?;
    let cause = |own: FileId| match own.is_same_file(all.first, all.changes > 0) {
        true => missing_marker(path, name?),
        false => Some(other_file(own, all.first)),
    };
    let error = second.ok().flatten().and_then(cause).map(io::Error::other);
    agree_on(comm, Signature::new(NAME), path, error.map(Fault::io("open")))?;
    Ok(all.shortest)
}

/// Collective. Opens one file for reading on every rank, and returns it with its length.
pub(crate) fn open_everywhere(comm: &Comm, path: &Path) -> Result<(OpenFile, u64)> {
    let mut file = OpenFile::default();
    let len = open_and_compare(comm, path, None, |refresh| {
        let opened = lookup::open(path, Access::Read, refresh).map_err(Fault::io("open"))?;
        let id = FileId::of(&opened, path, Access::Read, refresh)?;
        file = OpenFile::new(opened.0, &Hook::default(), false);
        Ok(Some(id))
    })?;
    Ok((file, len))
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
