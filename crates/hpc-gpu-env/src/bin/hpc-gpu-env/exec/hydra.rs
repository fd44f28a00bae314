//! The socket that Hydra, the launcher of MPICH and Intel MPI, leaves open for each rank.

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use super::deadline::Deadline;
use super::system;
use super::wire::Wire;

/// How long Hydra gets to pass on the ranks' messages, which it drops once it ends the job.
const TIME_TO_PRINT: Duration = Duration::from_millis(200);
const TIME_TO_ANSWER: Duration = Duration::from_secs(2);

fn socket() -> Option<UnixStream> {
    system::copy_of_socket(std::env::var("PMI_FD").ok()?.parse().ok()?).ok()
}

/// The process that has started this node's ranks. Hydra states no name for a job, but each job
/// has such a proxy of its own. Nothing is read or written here.
pub fn proxy() -> Option<i32> {
    Some(system::peer(&socket()?).ok()?.pid).filter(|&pid| pid > 0)
}

/// Hydra lets a job go on when a rank exits before `MPI_Init`, so the ranks of other nodes would
/// wait there for ever. This spends the rank's one start on the request that `MPI_Abort` makes.
pub fn end_job(status: u8) -> Option<()> {
    let mut socket = socket()?;
    std::thread::sleep(TIME_TO_PRINT);
    system::peer(&socket).ok()?;
    socket.write_all(b"cmd=init pmi_version=1 pmi_subversion=1\n").ok()?;
    let mut wire = Wire::new(socket.try_clone().ok()?);
    wire.line(&Deadline::after(TIME_TO_ANSWER)).ok()?;
    socket.write_all(format!("cmd=abort exitcode={status}\n").as_bytes()).ok()?;
    // An exit before Hydra has read that would be reported as a crash.
    wire.line(&Deadline::after(TIME_TO_ANSWER)).ok().map(drop)
}
