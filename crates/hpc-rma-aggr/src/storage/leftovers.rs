//! Names temporary files after their owners, and removes those whose owners have died.
//!
//! A name is `.NAME.OWNER.XXXXXX.tmp`. A name without an owner may be a user's, so it always stays.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, DirEntry, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use super::system::{self, retry};

pub(super) const SUFFIX: &str = ".tmp";
const RANDOM_LEN: usize = 6;
/// The most characters of `NAME` to keep. At 4 bytes each, the whole name still fits 255 bytes.
const LONGEST_STEM: usize = 50;
/// If neither a lock nor the owner's process tells whether a file is in use, it counts as dead
/// once nobody has written it for this long.
const LONGEST_SILENCE: Duration = Duration::from_secs(24 * 3600);
/// On average, one call lists no more entries than this, however large its folder.
const ENTRIES_PER_CALL: usize = 256;

/// The large folders, and for how many more calls each is left alone.
static PAUSES: Mutex<BTreeMap<PathBuf, usize>> = Mutex::new(BTreeMap::new());

/// The process that made a temporary file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Owner {
    /// Stands for the running kernel and the namespace in which `pid` counts. 0 if unknown.
    pub host: u64,
    pub pid: i32,
    /// Whether its locks show on all hosts. It then locks the file before anything is written.
    pub has_shared_locks: bool,
}

impl Owner {
    pub fn this_process(folder: &Metadata) -> Self {
        let mounts = fs::read("/proc/self/mountinfo").unwrap_or_default();
        let device =
            format!("{}:{}", libc::major(folder.dev() as _), libc::minor(folder.dev() as _));
        Self {
            host: this_host().unwrap_or(0),
            pid: std::process::id() as i32,
            has_shared_locks: shares_locks(&String::from_utf8_lossy(&mounts), &device),
        }
    }

    /// The start of the name of its temporary file for the file `name`.
    pub fn prefix(self, name: &OsStr) -> String {
        let locks = if self.has_shared_locks { "shared" } else { "local" };
        format!(".{}.{:016x}-{}-{locks}.", stem(name), self.host, self.pid)
    }

    fn parse(text: &str) -> Option<Self> {
        let (host, rest) = text.split_once('-').filter(|(host, _)| host.len() == 16)?;
        let (pid, locks) = rest.split_once('-')?;
        Some(Self {
            host: u64::from_str_radix(host, 16).ok()?,
            pid: pid.parse().ok().filter(|&pid| pid > 0)?,
            has_shared_locks: ["local", "shared"].iter().position(|&word| word == locks)? == 1,
        })
    }
}

fn stem(name: &OsStr) -> String {
    name.to_string_lossy().chars().take(LONGEST_STEM).collect()
}

fn this_host() -> Option<u64> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?.replace('-', "");
    let namespace = retry(|| fs::metadata("/proc/self/ns/pid")).ok()?.ino();
    Some(u64::from_str_radix(boot.get(..16)?, 16).ok()? ^ namespace)
}

/// Whether all who can reach the file system on `device` see each other's locks. With NFS's
/// `nolock`, Lustre's `localflock` or FUSE, a lock is granted but may stay on its host.
fn shares_locks(mounts: &str, device: &str) -> bool {
    let mount = mounts.lines().find(|line| line.split(' ').nth(2) == Some(device));
    let Some((_, details)) = mount.and_then(|line| line.split_once(" - ")) else { return false };
    let has = |option| details.split([' ', ',']).any(|word| word == option);
    match details.split(' ').next() {
        Some("nfs" | "nfs4") => has("local_lock=none") || has("local_lock=flock"),
        Some("lustre") => has("flock"),
        Some("gpfs" | "ceph") => true,
        Some("ext2" | "ext3" | "ext4" | "xfs" | "btrfs" | "zfs" | "tmpfs" | "overlay") => true,
        _ => false,
    }
}

/// Removes the dead temporary files in `folder`, before `us` replaces the file `name` there. A
/// file that cannot be judged or removed stays.
pub(super) fn clear(folder: &Path, name: &OsStr, us: Owner) {
    let pauses = || PAUSES.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(calls @ 1..) = pauses().get_mut(folder) {
        return *calls -= 1;
    }
    let Ok(entries) = retry(|| fs::read_dir(folder)) else { return };
    let (stem, mut count) = (stem(name), 0);
    for entry in entries.flatten() {
        count += 1;
        if retry(|| is_dead(&entry, &stem, us)).unwrap_or(false) {
            _ = retry(|| fs::remove_file(entry.path()));
        }
    }
    if count > ENTRIES_PER_CALL {
        pauses().insert(folder.to_owned(), count / ENTRIES_PER_CALL);
    }
}

/// The stem and the owner in the name of a temporary file. `None` for any other name.
fn parse(name: &str) -> Option<(&str, Owner)> {
    let (rest, random) = name.strip_prefix('.')?.strip_suffix(SUFFIX)?.rsplit_once('.')?;
    let (stem, owner) = rest.rsplit_once('.')?;
    (random.len() == RANDOM_LEN && random.bytes().all(|byte| byte.is_ascii_alphanumeric()))
        .then_some((stem, Owner::parse(owner)?))
}

fn is_dead(entry: &DirEntry, our_stem: &str, us: Owner) -> io::Result<bool> {
    let name = entry.file_name();
    let Some((stem, owner)) = name.to_str().and_then(parse) else { return Ok(false) };
    if !entry.file_type()?.is_file() {
        return Ok(false);
    }
    let file = File::open(entry.path())?;
    // Read the length before testing the lock. An owner locks its file before any data is written,
    // so a file that had data and then has no lock is dead.
    let metadata = file.metadata()?;
    let is_locked = system::is_locked(&file).ok();
    let lock_would_show = owner.has_shared_locks && us.has_shared_locks;
    Ok(match is_locked {
        Some(true) => false,
        Some(false) if lock_would_show && metadata.len() > 0 => true,
        _ if owner.host == us.host && us.host != 0 => system::is_gone(owner.pid),
        _ => {
            let silence = metadata.modified()?.elapsed().unwrap_or_default();
            stem == our_stem && silence > LONGEST_SILENCE
        }
    })
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn locks_are_trusted_only_where_all_hosts_see_them() {
        for (details, expected) in [
            ("nfs4 server:/ rw,vers=4.2,local_lock=none,addr=x", true),
            ("nfs server:/ rw,vers=3,nolock,local_lock=all", false),
            ("lustre mds:/fs rw,flock,lazystatfs", true),
            ("lustre mds:/fs rw,localflock", false),
            ("fuse.sshfs host: rw", false),
        ] {
            let mounts = format!("1 0 8:1 / / rw - ext4 /dev/a rw\n2 1 0:52 / /m rw - {details}\n");
            assert_eq!(shares_locks(&mounts, "0:52"), expected, "{details}");
            assert!(!shares_locks(&mounts, "0:5"));
        }
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn only_files_that_are_known_to_be_dead_are_removed() {
        let us = Owner { host: 1, pid: std::process::id() as i32, has_shared_locks: true };
        let name = |host, pid, has_shared_locks, file: &str| {
            Owner { host, pid, has_shared_locks }.prefix(file.as_ref()) + "aB3dE6.tmp"
        };
        let (gone, release) = (i32::MAX, ".state.aB3dE6.tmp");
        // Each has a length, an age in days, a lock or none, and whether it stays.
        let cases = [
            (name(2, gone, true, "state"), 1, 9, true, true),
            (name(2, gone, true, "other"), 1, 0, false, false),
            (name(2, gone, true, "state"), 0, 0, false, true),
            (name(2, gone, false, "state"), 1, 0, false, true),
            (name(2, gone, false, "state"), 1, 2, false, false),
            (name(2, gone, false, "other"), 1, 2, false, true),
            (name(1, gone, false, "other"), 0, 0, false, false),
            (name(1, us.pid, false, "state"), 1, 9, false, true),
            (release.to_owned(), 1, 0, false, true),
            (release.to_owned(), 1, 2, false, true),
            (".state.backup.tmp".to_owned(), 1, 2, false, true),
            (".other.aB3dE6.tmp".to_owned(), 1, 2, false, true),
            (".state.my-own.tmp".to_owned(), 1, 2, false, true),
        ];
        for case @ (name, len, days, is_locked, stays) in &cases {
            let folder = tempfile::tempdir().unwrap();
            let file = File::create(folder.path().join(name)).unwrap();
            file.set_len(*len).unwrap();
            file.set_modified(SystemTime::now() - LONGEST_SILENCE * *days).unwrap();
            if *is_locked {
                system::lock(&file).unwrap();
            }
            clear(folder.path(), "state".as_ref(), us);
            assert_eq!(folder.path().join(name).exists(), *stays, "{case:?}");
        }
    }

    #[test]
    fn a_large_folder_is_listed_only_now_and_then() {
        let (folder, us) = (tempfile::tempdir().unwrap(), Owner::parse("0000000000000001-1-local"));
        let (us, plant) = (us.unwrap(), |name: &str| File::create(folder.path().join(name)));
        (0..2 * ENTRIES_PER_CALL).for_each(|index| drop(plant(&index.to_string()).unwrap()));
        let dead = Owner { pid: i32::MAX, ..us }.prefix("state".as_ref()) + "aB3dE6.tmp";
        let is_removed = [(); 4].map(|()| {
            plant(&dead).unwrap();
            clear(folder.path(), "state".as_ref(), us);
            !folder.path().join(&dead).exists()
        });
        assert_eq!(is_removed, [true, false, false, true]);
    }
}
