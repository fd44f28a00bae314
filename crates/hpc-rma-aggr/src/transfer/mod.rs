//! Moves the data of one call: between slices, aggregators' buffers and the file.

mod aggregator;
mod backlog;
mod context;
mod contributor;
mod copy;
mod data;
mod direct;
mod exchange;
mod messages;
mod worker;

use std::sync::Arc;

pub(crate) use backlog::Backlog;
pub(crate) use context::Buffers;
pub(crate) use data::{Data, Source};
pub(crate) use direct::reads_of;
pub(crate) use exchange::Exchange;
pub(crate) use worker::Worker;

use hpc_comm::Comm;

use crate::Progress;
use crate::storage::OpenFile;

/// A transfer fails only if communication does. The faults of the file stay in the [`OpenFile`].
type Result<T = ()> = std::result::Result<T, hpc_comm::Error>;

/// The state of one call on one rank.
pub(crate) struct Transfer<'a, 'data> {
    pub comm: &'a Comm,
    pub data: Data<'a, 'data>,
    pub file: &'a Arc<OpenFile>,
    /// Set for a background write.
    pub backlog: Option<&'a mut Backlog>,
    pub progress: Progress,
    pub on_progress: &'a mut Box<dyn FnMut(Progress)>,
}

impl Transfer<'_, '_> {
    /// Counts `bytes` more as done, and tells the user's callback.
    pub fn advance(&mut self, bytes: u64) {
        self.progress.done += bytes;
        let report = || (self.on_progress)(self.progress);
        hpc_comm::internal::progress::end_job_on_panic(self.comm, "a progress callback", report);
    }
}
