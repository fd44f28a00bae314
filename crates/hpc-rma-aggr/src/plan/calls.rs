//! The steps of a read or a write: check, open, transfer, sync and commit, with agreement between.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use hpc_comm::Comm;
use hpc_comm::internal::collective::{Signature, collective};
use hpc_comm::internal::progress;
use tracing::{Span, debug_span};

use super::{Plan, agree_on, call_on};
use crate::error::{Error, Fault, Result};
use crate::layout::{Sweep, coverage};
use crate::stats::{self, Times, timed};
use crate::storage::{OpenFile, Replacement};
use crate::transfer::{Backlog, Data, Transfer};
use crate::{Progress, Stats};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Create,
    Background,
    Update,
    Read,
}

impl Mode {
    fn name(self) -> &'static str {
        match self {
            Self::Create => "Plan::create",
            Self::Background => "Plan::icreate",
            Self::Update => "Plan::update",
            Self::Read => "Plan::read",
        }
    }
}

/// A call whose data has left the slices, or reached them. Dropping it abandons the new file.
pub(super) struct Started {
    pub comm: Comm,
    pub path: PathBuf,
    /// The file that is open: `path`, or the temporary one.
    pub opened: PathBuf,
    pub file: Arc<OpenFile>,
    /// On rank 0 of a call that creates.
    pub replacement: Option<Replacement>,
    pub backlog: Option<Backlog>,
    writes: bool,
    syncs: bool,
    /// Of this rank, and of all.
    bytes: [u64; 2],
    times: Times,
    span: Span,
}

impl Plan {
    pub(super) fn start(&mut self, mode: Mode, path: &Path, data: Data<'_, '_>) -> Result<Started> {
        self.start_after(&[], mode, path, data)
    }

    /// Like [`Plan::read`], if the file still starts with the `header` that this rank has read.
    pub(crate) fn read_after(
        &mut self,
        header: &[u8],
        path: &Path,
        data: &mut [&mut [u8]],
    ) -> Result<Stats> {
        self.start_after(header, Mode::Read, path, Data::sink(data))?.finish()
    }

    fn start_after(
        &mut self,
        header: &[u8],
        mode: Mode,
        path: &Path,
        data: Data<'_, '_>,
    ) -> Result<Started> {
        let (began, rank, bytes) = (Instant::now(), self.comm.rank(), self.declared.bytes);
        let aggregates = self.aggregates(mode);
        let route = match (self.declared.direct.is_empty(), self.declared.aggregated.is_empty()) {
            (true, _) if aggregates => "aggregated",
            (false, false) if aggregates => "direct and aggregated",
            _ => "direct",
        };
        let span = debug_span!("file", call = mode.name(), rank, bytes, route, ?path);
        let _entered = span.clone().entered();
        let mut started = Started {
            comm: self.comm.clone(),
            path: path.to_owned(),
            opened: path.to_owned(),
            file: Arc::default(),
            replacement: None,
            backlog: None,
            writes: mode != Mode::Read,
            syncs: self.config.sync && mode != Mode::Read,
            bytes: [bytes, self.report.bytes],
            times: Times::default(),
            span,
        };
        debug_span!("open", rank, bytes, route).in_scope(|| {
            self.check(mode, path, data.len())?;
            self.open(mode, header, &mut started).map_err(|error| started.abandon(error))
        })?;
        started.times.open = began.elapsed();

        let Started { file, backlog, times, .. } = &mut started;
        let progress = Progress { done: 0, total: bytes };
        let on_progress = &mut |progress| {
            let report = || (self.on_progress)(progress);
            progress::end_job_on_panic(&self.comm, "a progress callback", report);
        };
        on_progress(progress);
        let mut transfer =
            Transfer { data, file, backlog: backlog.as_mut(), progress, on_progress };
        timed(&mut times.transfer, || {
            let _span = debug_span!("transfer", rank, bytes, route).entered();
            transfer.move_directly(&self.comm, &self.declared.direct)?;
            match self.exchange.as_mut().filter(|_| aggregates) {
                Some(exchange) => exchange.run(&self.declared.aggregated, &mut transfer),
                None => transfer.move_directly(&self.comm, &self.declared.aggregated),
            }
        })?;
        started.sync();
        started.times.total = began.elapsed();
        Ok(started)
    }

    /// Whether the call goes through the aggregators. The same on all ranks.
    pub(super) fn aggregates(&self, mode: Mode) -> bool {
        self.exchange.is_some() && (mode != Mode::Read || self.report.aggregates_reads)
    }

    /// Finds all bad arguments, before any file is touched.
    fn check(&mut self, mode: Mode, path: &Path, given: u64) -> Result<()> {
        let (comm, declared) = (&self.comm, self.declared.bytes);
        let must_check_overlap = mode != Mode::Read && !self.is_disjoint;
        let direct = self.declared.direct.iter().filter(|_| must_check_overlap);
        let fault = match direct.filter_map(|placed| placed.pattern.own_overlap()).min() {
            _ if given != declared => Err(Fault::Length { given, declared }),
            Some(offset) => Err(Fault::Overlap { ranks: [comm.rank(); 2], offset }),
            None => Ok(()),
        };
        agree_on(comm, call_on(mode.name(), path).same("plan", self.id), path, fault)?;
        if must_check_overlap {
            self.refuse_overlap().map_err(|error| Error::agreed(&self.comm, error, path))?;
            self.is_disjoint = true;
        }
        Ok(())
    }

    /// Each rank checks the domains of its seats. It learns of their direct pieces only for this.
    fn refuse_overlap(&self) -> Result<(), hpc_comm::Error> {
        const NAME: &str = "the search for overlapping writes";
        collective(&self.comm, NAME, async |ctx| {
            let aggregated = self.exchange.as_ref().map_or(&[][..], |exchange| &exchange.claims);
            let mut all = Vec::new();
            if self.report.direct_bytes > 0 {
                all = self.seating.deliver(&self.comm, &self.channel, &self.declared.direct).await;
                all.extend_from_slice(aggregated);
            }
            let claims = if all.is_empty() { aggregated } else { &all };
            let hand = self.seating.hand(self.comm.rank());
            let overlap =
                Sweep::new(&hand, claims).find_map(|round| coverage::overlap(&round, claims));
            let fault = overlap.map(|(offset, ranks)| Fault::Overlap { ranks, offset });
            ctx.agree(&Signature::new(NAME).failing_with(fault.as_ref())).await
        })
    }
}

impl Started {
    fn sync(&mut self) {
        if self.syncs {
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
    fn abandon(&mut self, error: Error) -> Error {
        self.replacement = None;
        match error {
            Error::Comm(_) => error,
            _ => self.comm.barrier().map_or_else(Error::from, |()| error),
        }
    }

    /// Collective.
    pub fn finish(mut self) -> Result<Stats> {
        const NAME: &str = "the end of a read or write";
        let (began, _entered) = (Instant::now(), self.span.clone().entered());
        self.backlog.as_mut().map_or(Ok(()), Backlog::finish)?;
        if self.writes {
            self.file.close_after_writing();
        }
        let fault = self.file.outcome(&mut self.times).map_or(Ok(()), Err);
        self.file = Arc::default();

        let (comm, rank, bytes) = (self.comm.clone(), self.comm.rank(), self.bytes[0]);
        let _commit = debug_span!("commit", rank, bytes, route = "direct").entered();
        let committing = Instant::now();
        let call = call_on(NAME, &self.path).same("temporary file", format!("{:?}", self.opened));
        agree_on(&comm, call, &self.path, fault).map_err(|error| self.abandon(error))?;
        let committed = self.replacement.take().map_or(Ok(()), |new| new.commit(self.syncs));
        self.times.commit = committing.elapsed();
        self.times.total += began.elapsed();

        let call = Signature::new("the commit of a file").failing_with(committed.as_ref().err());
        let mut tally = self.times.tally();
        let read = bytemuck::pod_read_unaligned;
        let merge = |ours: &mut [u8], theirs: &[u8]| {
            let merged = stats::merge(read(ours), read(theirs));
            ours.copy_from_slice(bytemuck::bytes_of(&merged));
        };
        collective(&comm, NAME, async |ctx| {
            ctx.fold_in_place(&call, bytemuck::bytes_of_mut(&mut tally), merge).await
        })
        .map_err(|error| Error::agreed(&self.comm, error, &self.path))?;
        Ok(Stats::new(self.bytes[1], tally, comm.size()))
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        self.file.stop();
    }
}
