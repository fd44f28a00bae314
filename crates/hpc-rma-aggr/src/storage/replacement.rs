//! A temporary file that takes another's place once it is whole.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::leftovers::{self, Owner};
use super::lookup::{self, Access, Refresh};
use super::system::{self, is_lacking, is_lacking_for_folders, retry};
use super::{Hook, Step};
use crate::error::Fault;

/// Dropping it removes the temporary file, unless that has been committed.
pub(crate) struct Replacement {
    /// It stays open, and so locked, for as long as it has its temporary name, `path`.
    file: File,
    pub path: PathBuf,
    is_renamed: bool,
    destination: PathBuf,
    old_permissions: Option<Permissions>,
    hook: Hook,
}

impl Drop for Replacement {
    fn drop(&mut self) {
        if !self.is_renamed {
            _ = retry(|| fs::remove_file(&self.path));
        }
    }
}

impl Replacement {
    /// Makes the temporary file beside the one that `path` leads to.
    pub fn new(path: &Path, hook: &Hook) -> io::Result<Self> {
        retry(|| hook.before(Step::MakeTemporary))?;
        // A rename would replace even a file that its owner has protected.
        let old_permissions = match lookup::open(path, Access::Write, Refresh::Folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            old => Some(old?.1.permissions()),
        };
        // The program may change its folder before a background write ends.
        let destination = lookup::links(&std::path::absolute(path)?).last().unwrap_or_default();
        let ends_in_name = !destination.to_string_lossy().ends_with(std::path::is_separator);
        let (Some(folder), Some(name), true) =
            (destination.parent(), destination.file_name(), ends_in_name)
        else {
            return Err(ErrorKind::IsADirectory.into());
        };
        let owner = Owner::this_process(&retry(|| fs::metadata(folder))?);
        leftovers::clear(folder, name, owner);

        // Some file systems refuse `chmod`, so start with the old mode. The owner must be able to
        // read and write, since the other ranks open the file.
        let mode = old_permissions.as_ref().map_or(0o666, |old| old.mode() & 0o777 | 0o600);
        let open = |path: &Path| File::options().write(true).create_new(true).mode(mode).open(path);
        let create = |owner: Owner| -> io::Result<Self> {
            let (mut builder, prefix) = (tempfile::Builder::new(), owner.prefix(name));
            let made = builder.prefix(&prefix).suffix(leftovers::SUFFIX).make_in(folder, open)?;
            let ((file, path), hook) = (made.keep()?, hook.clone());
            let (destination, old_permissions) = (destination.clone(), old_permissions.clone());
            Ok(Self { file, path, is_renamed: false, destination, old_permissions, hook })
        };
        let made = create(owner)?;
        if system::lock(&made.file).is_err() && owner.has_shared_locks {
            // Its name must not promise a lock that it lacks.
            return create(Owner { has_shared_locks: false, ..owner });
        }
        Ok(made)
    }

    /// Puts the file in place. All ranks have written it, and synced if they are to.
    pub fn commit(mut self, sync: bool) -> Result<(), Fault> {
        let Self { file, path, is_renamed, destination, old_permissions, hook } = &mut self;
        if let Some(Err(error)) = old_permissions.take().map(|old| file.set_permissions(old)) {
            tracing::warn!(%error, ?destination, "the new file may not have the old one's mode");
        }
        // As much as possible comes before the rename, so that a failure keeps the old file.
        let mut folder = None;
        if sync {
            // The data has been synced, and this adds the mode.
            optional(file.sync_all(), is_lacking).map_err(Fault::io("sync"))?;
            let opened = File::open(destination.parent().unwrap_or(destination));
            folder = optional(opened, is_lacking_for_folders)
                .map_err(Fault::io("open the folder of"))?;
        }
        let rename = |_| fs::rename(&path, &destination);
        retry(|| hook.before(Step::Rename).and_then(rename)).map_err(Fault::io("replace"))?;
        *is_renamed = true;
        let Some(folder) = folder else { return Ok(()) };
        let synced = retry(|| hook.before(Step::SyncFolder).and_then(|_| folder.sync_all()));
        let synced = optional(synced, is_lacking_for_folders);
        synced.map(drop).map_err(Fault::io("sync the folder of the new, complete file"))
    }
}

/// `None` if the error says that the file system `lacks` the call.
fn optional<T>(outcome: io::Result<T>, lacks: fn(&io::Error) -> bool) -> io::Result<Option<T>> {
    outcome.map(Some).or_else(|error| if lacks(&error) { Ok(None) } else { Err(error) })
}
