//! System calls that `std` lacks, or makes with side effects that the program would notice.
#![allow(unsafe_code)]

use std::ffi::{CString, OsString, c_int};
use std::io::{Error, Result};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::ptr::null;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// Linux numbers its signals up to 64.
static WAS_IGNORED: [AtomicBool; 65] = [const { AtomicBool::new(false) }; 65];
/// For standard input, output and error.
static WAS_CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

/// Before `main`, Rust ignores `SIGPIPE` and opens closed standard streams, and an MPI's libraries
/// may catch signals as they are loaded. glibc calls this ahead of both.
#[used]
#[cfg_attr(target_env = "gnu", unsafe(link_section = ".preinit_array"))]
#[cfg_attr(not(target_env = "gnu"), unsafe(link_section = ".init_array"))]
static AT_START: extern "C" fn() = note_what_was_inherited;

extern "C" fn note_what_was_inherited() {
    for (signal, was_ignored) in (0..).zip(&WAS_IGNORED) {
        // SAFETY: zeros are a valid `sigaction`, and without a new action the call only reads.
        let action = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, null(), &mut action);
            action
        };
        was_ignored.store(action.sa_sigaction == libc::SIG_IGN, Relaxed);
    }
    for (descriptor, was_closed) in (0..).zip(&WAS_CLOSED) {
        // SAFETY: this only reads a flag, and fails on a closed descriptor.
        was_closed.store(unsafe { libc::fcntl(descriptor, libc::F_GETFD) } < 0, Relaxed);
    }
}

/// Replaces this process by the program at `path`, with the signals and streams that it inherited.
///
/// `Command::exec` would reset `SIGPIPE`, and hand a file of unknown format to a shell.
pub fn execute(path: &Path, words: &[OsString], environment: &[OsString]) -> Error {
    let c_string = |word: &std::ffi::OsStr| {
        CString::new(word.as_bytes()).expect("arguments and variables hold no NUL")
    };
    let path = c_string(path.as_os_str());
    let lists = [words, environment].map(|list| Vec::from_iter(list.iter().map(|w| c_string(w))));
    let [words, environment] = lists
        .each_ref()
        .map(|list| Vec::from_iter(list.iter().map(|word| word.as_ptr()).chain([null()])));
    // SAFETY: no handler is installed, and numbers that are no signal are refused. The descriptors
    // stay open unless the program starts. Both lists end in null, and their strings are alive.
    unsafe {
        for (signal, was_ignored) in (0..).zip(&WAS_IGNORED) {
            let action = if was_ignored.load(Relaxed) { libc::SIG_IGN } else { libc::SIG_DFL };
            libc::signal(signal, action);
        }
        for (descriptor, _) in (0..).zip(&WAS_CLOSED).filter(|(_, was)| was.load(Relaxed)) {
            libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
        }
        libc::execve(path.as_ptr(), words.as_ptr(), environment.as_ptr());
        let error = Error::last_os_error();
        libc::signal(libc::SIGPIPE, libc::SIG_IGN);
        error
    }
}

/// A copy of a descriptor that the launcher has left open. If it is no socket, calls on it fail.
pub fn copy_of_socket(descriptor: RawFd) -> Result<UnixStream> {
    // SAFETY: any number may be passed, and what it names is left as it is.
    let copy = checked(unsafe { libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, 3) })?;
    // SAFETY: the copy is open, and nothing else owns it.
    Ok(unsafe { UnixStream::from_raw_fd(copy) })
}

/// Who made the other end. Its `pid` is 0 outside this PID namespace, which `rustix` cannot express.
pub fn peer(socket: &UnixStream) -> Result<libc::ucred> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut len = size_of_val(&peer) as libc::socklen_t;
    let (socket, place) = (socket.as_raw_fd(), (&raw mut peer).cast());
    // SAFETY: the kernel writes no more than `len` bytes, which `peer` has.
    checked(unsafe {
        libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, place, &mut len)
    })?;
    Ok(peer)
}

fn checked(result: c_int) -> Result<c_int> {
    if result < 0 { Err(Error::last_os_error()) } else { Ok(result) }
}
