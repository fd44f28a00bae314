//! A read or a write that has started, and its last steps: sync, agree and commit.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use hpc_comm::Comm;
use hpc_comm::internal::collective::Signature;
use hpc_comm::internal::progress;
use tracing::{Span, debug_span};

use super::agreement::{agree_on, call_on, fold};
use crate::error::{Error, Result};
use crate::stats::{self, Stats, Times};
use crate::storage::{OpenFile, Replacement};
use crate::transfer::Backlog;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Create,
    Background,
    Update,
    Read,
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "Plan::create",
            Self::Background => "Plan::icreate",
            Self::Update => "Plan::update",
            Self::Read => "Plan::read",
        }
    }
}

/// One rank's state of a read or a write, from the opening of the file to the commit. Dropping it
/// stops this rank's I/O and removes the temporary file.
pub(crate) struct Started {
    pub comm: Comm,
    pub path: PathBuf,
    /// The file that is open: `path`, or the temporary one.
    pub opened: PathBuf,
    pub file: Arc<OpenFile>,
    /// On rank 0 of a call that creates.
    pub replacement: Option<Replacement>,
    pub backlog: Option<Backlog>,
    pub mode: Mode,
    pub syncs: bool,
    /// The bytes of this rank, and of all ranks.
    pub bytes: [u64; 2],
    pub times: Times,
    pub span: Span,
}

impl Started {
    /// Syncs the file if the call is to: at once, or behind the queued background writes.
    pub fn sync(&mut self) {
        if self.syncs {
            let _files = progress::time_files(&self.comm);
            let (file, rank, bytes) = (Arc::clone(&self.file), self.comm.rank(), self.bytes[0]);
            let span = debug_span!("sync", rank, bytes, route = "direct");
            let sync = move || span.in_scope(|| file.sync());
            match &mut self.backlog {
                Some(backlog) => backlog.then(sync),
                None => sync(),
            }
        }
    }

    /// Removes the temporary file, before any rank returns the `error` that all have agreed on.
    pub fn abandon(&mut self, error: Error) -> Error {
        self.replacement = None;
        match error {
            Error::Comm(_) => error,
            _ => self.comm.barrier().map_or_else(Error::from, |()| error),
        }
    }

    /// Collective. Waits for this rank's I/O, agrees on the outcome, and has rank 0 put a new file
    /// in place.
    pub fn finish(mut self) -> Result<Stats> {
        let (began, _entered) = (Instant::now(), self.span.clone().entered());
        let _files = progress::time_files(&self.comm);
        self.backlog.as_mut().map_or(Ok(()), Backlog::finish)?;
        if self.mode != Mode::Read {
            self.file.close_after_writing();
        }
        let fault = self.file.outcome(&mut self.times);
        self.file = Arc::default();

        let (comm, rank, bytes) = (self.comm.clone(), self.comm.rank(), self.bytes[0]);
        let _commit = debug_span!("commit", rank, bytes, route = "direct").entered();
        let committing = Instant::now();
        let call = call_on("the end of a read or write", &self.path);
        let call = call.same("temporary file", format!("{:?}", self.opened));
        agree_on(&comm, call, &self.path, fault).map_err(|error| self.abandon(error))?;
        let committed = self.replacement.take().map_or(Ok(()), |new| new.commit(self.syncs));
        self.times.commit = committing.elapsed();
        self.times.total += began.elapsed();

        let call = Signature::new("the commit of a file").failing_with(committed.as_ref().err());
        let totals = fold(&comm, &call, self.times.totals(), stats::merge)
            .map_err(|error| Error::agreed(&comm, error, &self.path))?;
        Ok(Stats::new(self.bytes[1], totals, comm.size()))
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        self.file.stop();
    }
}

/// A file that the aggregators' threads are writing. See [`Plan::icreate`](crate::Plan::icreate).
///
/// Dropping it, on all ranks, stops the writes, removes the temporary file and keeps the old one.
#[must_use = "the file is put in place only by `wait`"]
pub struct PendingCreate(pub(crate) Started);

impl PendingCreate {
    /// Whether this rank's own writes and sync have ended, well or not. Local, and it never waits.
    /// Only [`wait`](Self::wait) reports a failure of the file.
    pub fn test(&mut self) -> Result<bool> {
        let Started { comm, backlog, .. } = &mut self.0;
        let is_done = || backlog.as_mut().is_none_or(|backlog| backlog.is_done()).then_some(());
        Ok(progress::poll(comm, is_done)?.is_some())
    }

    /// Waits for all writes, agrees on their outcome, and puts the file in place.
    ///
    /// Collective: all ranks must wait for the same write. All get the same [`Stats`] or error.
    pub fn wait(self) -> Result<Stats> {
        let _call = progress::time_call(&self.0.comm, "PendingCreate::wait");
        self.0.finish()
    }
}

impl progress::Sealed for PendingCreate {
    fn wait_loop(this: &Self) -> progress::WaitLoop {
        progress::wait_loop(&this.0.comm)
    }

    fn is_finished(this: &mut Self) -> bool {
        this.0.backlog.as_mut().is_none_or(|backlog| backlog.is_done())
    }
}

hpc_comm::impl_waitable!([] PendingCreate => Stats, Error);

impl fmt::Debug for PendingCreate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PendingCreate").field("path", &self.0.path).finish_non_exhaustive()
    }
}
