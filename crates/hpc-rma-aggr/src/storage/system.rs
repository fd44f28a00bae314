//! The system calls that `std` lacks, and what their errors mean.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::IntoRawFd;

/// Repeats `call` for as long as signals interrupt it. On FUSE and CIFS they interrupt any call.
pub(crate) fn retry<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match call() {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            outcome => return outcome,
        }
    }
}

/// Whether a file system says that it does not offer a call, rather than that the call went wrong.
pub(super) fn is_lacking(error: &io::Error) -> bool {
    /// The kernel's own `ENOTSUPP`, which NFS lets out.
    const ENOTSUPP: i32 = 524;
    let codes = [libc::ENOSYS, libc::EINVAL, libc::ENOTSUP, libc::EOPNOTSUPP, ENOTSUPP];
    error.raw_os_error().is_some_and(|code| codes.contains(&code))
}

/// Whether a folder cannot be opened or synced at all. File systems have more ways to say so than
/// [`is_lacking`] knows. For a file, these further errors may mean that its data is lost.
pub(super) fn is_lacking_for_folders(error: &io::Error) -> bool {
    use ErrorKind::{InvalidInput, IsADirectory, PermissionDenied, Unsupported};
    is_lacking(error)
        || matches!(error.kind(), InvalidInput | IsADirectory | PermissionDenied | Unsupported)
        || matches!(error.raw_os_error(), Some(libc::EBADF | libc::ENOTTY))
}

fn check(status: libc::c_int) -> io::Result<()> {
    if status == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Closes `file` and reports the error, which dropping it would hide.
pub(super) fn close(file: File) -> io::Result<()> {
    // SAFETY: the descriptor is ours, and nothing uses it afterwards.
    match check(unsafe { libc::close(file.into_raw_fd()) }) {
        // The descriptor is gone all the same, so the call must not be repeated.
        Err(error) if error.kind() == ErrorKind::Interrupted => Ok(()),
        closed => closed,
    }
}

/// Starts to write cached bytes to the disk. It is a hint: the sync that follows reports any failure.
pub(super) fn start_writeback(_file: &File, _offset: u64, _len: usize) {
    // SAFETY: the descriptor is open, and the call touches no memory.
    #[cfg(target_os = "linux")]
    unsafe {
        let descriptor = std::os::fd::AsRawFd::as_raw_fd(_file);
        libc::sync_file_range(descriptor, _offset as _, _len as _, libc::SYNC_FILE_RANGE_WRITE);
    }
}

/// Refuses writes up to `end` if the kernel would answer them with SIGXFSZ.
pub(crate) fn check_size_limit(end: u64) -> io::Result<()> {
    let mut limits = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limits` is there to be written.
    check(unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limits) })?;
    let limit = limits.rlim_cur;
    if limit == libc::RLIM_INFINITY || u128::from(end) <= u128::from(limit) {
        return Ok(());
    }
    let cause = format!("it needs a file of {end} bytes, and `ulimit -f` allows {limit}");
    Err(io::Error::new(ErrorKind::FileTooLarge, cause))
}

/// Whether no process of this process's namespace has the number `pid`.
pub(super) fn is_gone(pid: i32) -> bool {
    // SAFETY: signal 0 is never sent, and the call touches no memory.
    check(unsafe { libc::kill(pid, 0) }).is_err_and(|e| e.raw_os_error() == Some(libc::ESRCH))
}

/// Marks `file` as in use until this descriptor is closed.
pub(super) fn lock(file: &File) -> io::Result<()> {
    last_byte(file, true).map(drop)
}

/// Whether another descriptor, of this process or any other, has [locked](lock) `file`.
pub(super) fn is_locked(file: &File) -> io::Result<bool> {
    last_byte(file, false)
}

/// Takes or tests a lock on the last byte that a file can have. On CIFS, a lock on the data would
/// keep the other ranks from writing it.
#[cfg(target_os = "linux")]
fn last_byte(file: &File, takes: bool) -> io::Result<bool> {
    use std::os::fd::AsRawFd;
    // SAFETY: it is a struct of integers.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    (lock.l_type, lock.l_start, lock.l_len) = (libc::F_WRLCK as _, libc::off_t::MAX - 1, 1);
    let command = if takes { libc::F_OFD_SETLK } else { libc::F_OFD_GETLK };
    // SAFETY: the descriptor is open, and both commands take a pointer to a `flock`.
    retry(|| check(unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) }))?;
    Ok(i32::from(lock.l_type) != libc::F_UNLCK)
}

#[cfg(not(target_os = "linux"))]
fn last_byte(_: &File, _: bool) -> io::Result<bool> {
    Err(ErrorKind::Unsupported.into())
}
