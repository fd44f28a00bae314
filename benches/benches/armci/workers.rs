//! A job of `worker.c`, whose ranks take orders over a socket.

use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Child;
use std::time::Duration;

use hpc_benches::BoxError;
use rustix::process::{Pid, Signal, kill_process};
use test_launch::Job;

/// Between orders its ranks are stopped, so that a progress thread takes no time from another side.
pub struct Workers {
    launcher: Child,
    ranks: Vec<(Pid, UnixStream)>,
}

fn read<const BYTES: usize>(stream: &mut UnixStream) -> Result<[u8; BYTES], BoxError> {
    let mut bytes = [0; BYTES];
    stream.read_exact(&mut bytes).map_err(|error| format!("a worker has gone: {error}"))?;
    Ok(bytes)
}

impl Workers {
    pub fn start(job: Job, ranks: usize) -> Result<Self, BoxError> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("socket");
        let listener = UnixListener::bind(&path)?;
        listener.set_nonblocking(true)?;
        let job = job.args([path]).time_limit(Some(Duration::from_secs(1200)));
        let mut workers = Self { launcher: job.command().spawn()?, ranks: Vec::new() };
        while workers.ranks.len() < ranks {
            match listener.accept() {
                Ok((mut stream, _)) => {
                    let process = Pid::from_raw(i32::from_ne_bytes(read(&mut stream)?));
                    workers.ranks.push((process.ok_or("a worker has no process id")?, stream));
                }
                Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error.into()),
                Err(_) if workers.launcher.try_wait()?.is_some() => {
                    return Err("the workers have ended at their start".into());
                }
                Err(_) => std::thread::sleep(Duration::from_millis(10)),
            }
        }
        workers.signal(Signal::STOP).map(|()| workers)
    }

    fn signal(&self, signal: Signal) -> Result<(), BoxError> {
        Ok(self.ranks.iter().try_for_each(|&(process, _)| kill_process(process, signal))?)
    }

    /// The slowest rank's time for one iteration of an operation, given with its rows and columns.
    pub fn time(&mut self, order: [u64; 3]) -> Result<Duration, BoxError> {
        self.signal(Signal::CONT)?;
        for (_, stream) in &mut self.ranks {
            stream.write_all(bytemuck::bytes_of(&order))?;
        }
        let mut slowest = 0.0_f64;
        for (_, stream) in &mut self.ranks {
            slowest = slowest.max(f64::from_ne_bytes(read(stream)?));
        }
        self.signal(Signal::STOP).map(|()| Duration::from_secs_f64(slowest))
    }

    /// A rank ends when its socket closes.
    fn dismiss(&mut self) {
        for (process, _) in self.ranks.drain(..) {
            // It may have died, which is then the error that the caller reports.
            _ = kill_process(process, Signal::CONT);
        }
    }

    pub fn finish(mut self) -> Result<(), BoxError> {
        self.dismiss();
        let status = self.launcher.wait()?;
        if status.success() {
            Ok(())
        } else {
            Err(format!("the workers ended with {status}").into())
        }
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.dismiss();
    }
}
