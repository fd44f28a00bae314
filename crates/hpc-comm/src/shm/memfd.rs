//! Anonymous files, which a peer opens through `/proc` and which no crash can leave behind.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;

use memmap2::MmapRaw;
use rustix::fs::{FallocateFlags, MemfdFlags, fallocate, memfd_create};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

use super::address::{Location, PAGE};

/// The most that one call reserves, which takes about a millisecond.
const LARGEST_RESERVATION: usize = 4 << 20;

fn name(token: u64) -> String {
    format!("hpc-comm-{token:016x}")
}

pub(super) fn create(len: usize) -> io::Result<(File, Location)> {
    // The limit holds for these files too, and Linux kills a process that passes it.
    if let Some(limit) = getrlimit(Resource::Fsize).current.filter(|&limit| len as u64 > limit) {
        let message = format!("the limit on a file's size (ulimit -f) is {limit} bytes");
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
    }
    let token = RandomState::new().hash_one(std::process::id());
    let file = File::from(memfd_create(name(token), MemfdFlags::CLOEXEC)?);
    file.set_len(len as u64)?;
    let (process, descriptor) = (std::process::id(), file.as_raw_fd());
    Ok((file, Location { token, len: len as u64, process, descriptor }))
}

pub(super) fn open(location: &Location) -> io::Result<File> {
    const CURE: &str =
        "ranks must share their user and PID namespaces, as with Apptainer's --sharens";
    open_through_proc(location).map_err(|error| match error.kind() {
        kind @ (io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) => {
            io::Error::new(kind, format!("{error}; {CURE}"))
        }
        _ => error,
    })
}

fn open_through_proc(location: &Location) -> io::Result<File> {
    // In another container the same PID is another process, whose files must not even be opened.
    let check =
        |path: &str| match fs::read_link(path)?.to_string_lossy().contains(&name(location.token)) {
            true => Ok(()),
            false => Err(io::Error::new(
                io::ErrorKind::NotFound,
                "the segment's owner is not visible from here",
            )),
        };
    let path = format!("/proc/{}/fd/{}", location.process, location.descriptor);
    check(&path)?;
    let file = File::options().read(true).write(true).open(path)?;
    check(&format!("/proc/self/fd/{}", file.as_raw_fd()))?;
    Ok(file)
}

/// Maps the whole file. Reserving the pages of `own` now turns a later SIGBUS into an error, and
/// puts them on this rank's NUMA node.
pub(super) fn map(file: &File, len: usize, own: Range<usize>) -> io::Result<MmapRaw> {
    // The peers' parts must not take the room that the program needs for its own data.
    if let Some(left) = address_space_left().filter(|&left| len > left / 2) {
        let message = format!("only {left} bytes of address space are left (ulimit -v)");
        return Err(io::Error::new(io::ErrorKind::OutOfMemory, message));
    }
    let map = MmapRaw::map_raw(file)?;
    let flags = FallocateFlags::empty();
    reserve_in_pieces(own, |start, len| fallocate(file, flags, start as u64, len as u64))?;
    Ok(map)
}

/// Linux 6.1 undoes a whole `fallocate` when any signal comes, so a profiler's timer could keep a
/// long one from ever ending.
fn reserve_in_pieces(
    mut range: Range<usize>,
    mut reserve: impl FnMut(usize, usize) -> Result<(), Errno>,
) -> Result<(), Errno> {
    let mut piece = LARGEST_RESERVATION;
    while !range.is_empty() {
        match reserve(range.start, piece.min(range.len())) {
            Err(Errno::INTR) => piece = (piece / 2).max(PAGE),
            outcome => {
                outcome?;
                (range.start, piece) = (range.start + piece, LARGEST_RESERVATION.min(2 * piece));
            }
        }
    }
    Ok(())
}

fn address_space_left() -> Option<usize> {
    let limit = usize::try_from(getrlimit(Resource::As).current?).ok()?;
    Some(limit.saturating_sub(kib_entry("/proc/self/status", "VmSize:")?))
}

/// How many descriptors may wait for peers that attach in their own time.
pub(super) fn most_open_offers() -> usize {
    getrlimit(Resource::Nofile).current.map_or(64, |limit| (limit / 8).min(64) as usize)
}

/// What the kernel could hand out without calling the out-of-memory killer, on the host or in a
/// control group.
pub(super) fn available_memory(is_shared: bool) -> Option<usize> {
    [kib_entry("/proc/meminfo", "MemAvailable:"), super::cgroup::room(is_shared)]
        .into_iter()
        .flatten()
        .min()
}

/// In bytes, the value that follows `key` in one of the kernel's tables.
fn kib_entry(path: &str, key: &str) -> Option<usize> {
    let table = fs::read_to_string(path).ok()?;
    let line = table.lines().find_map(|line| line.strip_prefix(key))?;
    line.trim_end_matches("kB").trim().parse::<usize>().ok()?.checked_mul(1024)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The stand-in for the kernel is interrupted each time that it has worked on `period` bytes.
    #[test]
    fn a_reservation_ends_under_a_timer_of_any_period() {
        for period in [5 * PAGE, 3 << 20, 100 << 20] {
            let (mut end, mut until_signal, mut calls) = (PAGE, period, 0);
            let reserve = |start, len| {
                calls += 1;
                assert!(start == end && calls < 1_000_000);
                if len > until_signal {
                    until_signal = period;
                    return Err(Errno::INTR);
                }
                (end, until_signal) = (end + len, until_signal - len);
                Ok(())
            };
            reserve_in_pieces(PAGE..(256 << 20) + 7, reserve).unwrap();
            assert_eq!(end, (256 << 20) + 7);
        }
        assert_eq!(reserve_in_pieces(0..1, |_, _| Err(Errno::NOSPC)), Err(Errno::NOSPC));
    }
}
