//! Positioned reads and writes, which remember their first failure.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock};
use std::time::{Duration, Instant};

use super::system::{self, is_lacking, retry};
use super::{Hook, Step};
use crate::error::Fault;
use crate::stats::Times;

/// Before a sync, the disk starts on each write of these lengths while the next is made.
const SHORTEST_STARTED: usize = 1 << 20;
const LONGEST_UNSTARTED: usize = 8 << 20;

/// One rank's view of the file during a call, shared with its I/O thread.
///
/// After a failure it does nothing more. The exchange runs to its end regardless, so no peer is
/// left waiting, and the ranks then agree on the fault.
#[derive(Default)]
pub(crate) struct OpenFile {
    /// `None` if this rank has no I/O to do, or writes are discarded.
    file: RwLock<Option<File>>,
    hook: Hook,
    will_be_synced: bool,
    is_stopped: AtomicBool,
    record: Mutex<Record>,
}

#[derive(Default)]
struct Record {
    fault: Option<Fault>,
    io: Duration,
    sync: Duration,
}

impl OpenFile {
    pub fn new(file: File, hook: &Hook, will_be_synced: bool) -> Self {
        Self { file: Some(file).into(), hook: hook.clone(), will_be_synced, ..Self::default() }
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes all later calls do nothing.
    pub fn stop(&self) {
        self.is_stopped.store(true, Relaxed);
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped.load(Relaxed)
    }

    /// Makes `call` unless the file is stopped, and records its failure. Returns the time it took.
    fn attempt(
        &self,
        action: &'static str,
        call: impl FnOnce(&File) -> io::Result<()>,
    ) -> Duration {
        let file = self.file.read().unwrap_or_else(PoisonError::into_inner);
        let Some(file) = file.as_ref().filter(|_| !self.is_stopped()) else {
            return Duration::ZERO;
        };
        let start = Instant::now();
        if let Err(error) = call(file) {
            self.stop();
            self.record().fault.get_or_insert(Fault::io(action)(error));
        }
        start.elapsed()
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) {
        let time = self.attempt("write", |file| {
            repeat(bytes.len(), ErrorKind::WriteZero, |done| {
                let (offset, len) = (offset + done as u64, bytes.len() - done);
                let len = self.hook.before(Step::Write { offset, len })?.min(len);
                let len = if self.will_be_synced { len.min(LONGEST_UNSTARTED) } else { len };
                file.write_at(&bytes[done..done + len], offset).inspect(|&written| {
                    if self.will_be_synced && written >= SHORTEST_STARTED {
                        system::start_writeback(file, offset, written);
                    }
                })
            })
        });
        self.record().io += time;
    }

    pub fn read(&self, offset: u64, bytes: &mut [u8]) {
        let time = self.attempt("read", |file| {
            repeat(bytes.len(), ErrorKind::UnexpectedEof, |done| {
                let (offset, len) = (offset + done as u64, bytes.len() - done);
                let len = self.hook.before(Step::Read { offset, len })?.min(len);
                file.read_at(&mut bytes[done..done + len], offset)
            })
        });
        self.record().io += time;
    }

    /// Every rank that wrote must do this: on a network file system each node has its own cache.
    pub fn sync(&self) {
        let sync = |file: &File| {
            retry(|| self.hook.before(Step::Sync))?;
            file.sync_data().or_else(|e| if is_lacking(&e) { file.sync_all() } else { Err(e) })
        };
        let time = self.attempt("sync", sync);
        self.record().sync += time;
    }

    /// A network file system sends what it has cached when the file is closed, and may fail then.
    pub fn close_after_writing(&self) {
        let file = self.file.write().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(Err(error)) = file.map(system::close) {
            self.record().fault.get_or_insert(Fault::io("finish writing")(error));
        }
    }

    /// Returns the first failure and forgets it, with the times, so that another call can begin.
    pub fn take_fault(&self) -> Option<Fault> {
        self.is_stopped.store(false, Relaxed);
        std::mem::take(&mut *self.record()).fault
    }

    /// Notes the times so far, and returns the first failure.
    pub fn outcome(&self, times: &mut Times) -> Option<Fault> {
        let record = self.record();
        (times.io, times.sync) = (record.io, record.sync);
        record.fault.clone()
    }
}

/// Calls `step` with the bytes done so far until they are `len`.
fn repeat(
    len: usize,
    if_stuck: ErrorKind,
    mut step: impl FnMut(usize) -> io::Result<usize>,
) -> io::Result<()> {
    let mut done = 0;
    while done < len {
        match step(done) {
            Ok(0) => return Err(if_stuck.into()),
            Ok(more) => done += more,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
