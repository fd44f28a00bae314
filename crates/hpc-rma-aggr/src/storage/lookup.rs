//! Finds the file that a path names at present, whatever a network client has cached.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::system::retry;

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
}

/// Which folders to open before the file. An NFS client trusts the names that it has cached for up
/// to a minute, but asks the server whether a folder has changed when that is opened.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Refresh {
    Folder,
    WholePath,
}

/// Opens a regular file that exists.
pub(crate) fn open(path: &Path, access: Access, refresh: Refresh) -> io::Result<(File, Metadata)> {
    let depth = if refresh == Refresh::Folder { 1 } else { usize::MAX };
    for link in links(path) {
        for folder in Vec::from_iter(link.ancestors().skip(1).take(depth)).into_iter().rev() {
            // A folder that may not be listed can still hold the file.
            _ = retry(|| fs::read_dir(Path::new(".").join(folder)));
        }
    }
    let opened = retry(|| {
        check_regular(&fs::metadata(path)?)?;
        let (reads, writes) = (access == Access::Read, access == Access::Write);
        let file = File::options().read(reads).write(writes).open(path)?;
        // A network file system refreshes the length on opening.
        let metadata = retry(|| file.metadata())?;
        Ok((file, metadata))
    });
    match (opened.as_ref().map_err(io::Error::kind), refresh) {
        (Err(ErrorKind::NotFound | ErrorKind::StaleNetworkFileHandle), Refresh::Folder) => {
            open(path, access, Refresh::WholePath)
        }
        _ => opened,
    }
}

/// `path`, and then the target of each symbolic link in turn, whether or not the last one exists.
/// A link is read only when its target is asked for.
pub(crate) fn links(path: &Path) -> impl Iterator<Item = PathBuf> {
    let mut last = None::<PathBuf>;
    let next = move || {
        last = Some(match &last {
            None => path.to_owned(),
            Some(link) => link.parent()?.join(retry(|| fs::read_link(link)).ok()?),
        });
        last.clone()
    };
    std::iter::from_fn(next).take(1 + MOST_LINKS)
}

/// Refuses folders, devices and pipes. Opening a pipe would block, and a device must never be
/// replaced.
fn check_regular(metadata: &Metadata) -> io::Result<()> {
    match metadata.file_type() {
        kind if kind.is_file() => Ok(()),
        kind if kind.is_dir() => Err(ErrorKind::IsADirectory.into()),
        _ => Err(io::Error::new(ErrorKind::InvalidInput, "it is not a regular file")),
    }
}
