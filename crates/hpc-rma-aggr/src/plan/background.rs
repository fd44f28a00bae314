//! A file that is being written while the program goes on.

use std::fmt;

use hpc_comm::internal::progress;

use super::calls::Started;
use crate::Stats;
use crate::error::Result;

/// A file that the aggregators' threads are writing. See [`Plan::icreate`](crate::Plan::icreate).
///
/// Dropping it, on all ranks, stops the writes, removes the temporary file and keeps the old one.
#[must_use = "the file is put in place only by `wait`"]
pub struct PendingCreate(pub(super) Started);

impl PendingCreate {
    /// Whether this rank's own writes and sync have ended, well or not. Not collective.
    pub fn test(&mut self) -> Result<bool> {
        let Started { comm, backlog, .. } = &mut self.0;
        let is_done = || backlog.as_mut().is_none_or(|backlog| backlog.is_done()).then_some(());
        Ok(progress::poll(comm, is_done)?.is_some())
    }

    /// Waits for all writes, agrees on their outcome, and puts the file in place. Collective.
    pub fn wait(self) -> Result<Stats> {
        self.0.finish()
    }
}

impl fmt::Debug for PendingCreate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PendingCreate").field("path", &self.0.path).finish_non_exhaustive()
    }
}
