//! The steps of a read or a write: check, open, transfer, sync and commit, with agreement between.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use hpc_comm::internal::collective::{Signature, collective};
use hpc_comm::internal::progress::time_call;
use tracing::debug_span;

use super::opening::Target;
use super::started::{Mode, PendingCreate, Started};
use super::{Plan, agree_on, call_on};
use crate::error::{Error, Fault, Result};
use crate::layout::{Rounds, coverage};
use crate::stats::{Progress, Stats, Times};
use crate::transfer::{Data, Transfer};

impl Plan {
    /// Writes a new file, which ends with the last extent and has zeros in the holes. The slices of
    /// `data`, end to end, fill the extents in the order declared.
    ///
    /// Collective: all ranks must pass the same `path`. All get the same [`Stats`] or error.
    ///
    /// The file is written under a temporary name beside `path`, synced and renamed. So whenever
    /// the call fails or the job is killed, `path` holds the whole old file or the whole new one.
    /// An error means the old one, unless it says that only the folder could not be synced.
    /// Temporary files that killed jobs have left in the folder are removed.
    pub fn create(&mut self, path: impl AsRef<Path>, data: &[&[u8]]) -> Result<Stats> {
        let _call = time_call(&self.comm, "Plan::create");
        self.start(Mode::Create, path.as_ref(), Target::ANY, Data::source(data))?.finish()
    }

    /// Starts to write a new file as [`Plan::create`] does, and returns once the aggregators have
    /// the data, which the caller may then change. Their threads go on writing.
    ///
    /// Collective: all ranks must pass the same `path`. All get the same error, or each gets a
    /// [`PendingCreate`], whose [`wait`](PendingCreate::wait) puts the file in place.
    ///
    /// It waits for the file only as far as the data exceeds the
    /// [budget](crate::Config::background_budget). The plan is free for other calls meanwhile.
    pub fn icreate(&mut self, path: impl AsRef<Path>, data: &[&[u8]]) -> Result<PendingCreate> {
        let _call = time_call(&self.comm, "Plan::icreate");
        self.start(Mode::Background, path.as_ref(), Target::ANY, Data::source(data))
            .map(PendingCreate)
    }

    /// Writes into a file that exists, and keeps all its other bytes. The file grows if it has to.
    ///
    /// Collective: all ranks must pass the same `path`. All get the same [`Stats`] or error.
    ///
    /// Bad arguments change nothing. After a fault in mid-write, each declared byte is old or new.
    /// Equal copies of the file in folders that the ranks do not share are refused, provided that
    /// rank 0 can make a temporary file beside its own.
    pub fn update(&mut self, path: impl AsRef<Path>, data: &[&[u8]]) -> Result<Stats> {
        let _call = time_call(&self.comm, "Plan::update");
        self.start(Mode::Update, path.as_ref(), Target::ANY, Data::source(data))?.finish()
    }

    /// Fills the slices of `data`, end to end, from the extents in the order declared.
    ///
    /// Collective: all ranks must pass the same `path`. All get the same [`Stats`] or error.
    ///
    /// Bad arguments and a file that is too short change nothing. After a fault in mid-read, the
    /// slices hold arbitrary bytes.
    pub fn read(&mut self, path: impl AsRef<Path>, data: &mut [&mut [u8]]) -> Result<Stats> {
        let _call = time_call(&self.comm, "Plan::read");
        self.start(Mode::Read, path.as_ref(), Target::ANY, Data::sink(data))?.finish()
    }

    /// Does a call up to its commit.
    pub(crate) fn start(
        &mut self,
        mode: Mode,
        path: &Path,
        target: Target<'_>,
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
            mode,
            syncs: self.config.sync && mode != Mode::Read,
            bytes: [bytes, self.report.bytes],
            times: Times::default(),
            span,
        };
        debug_span!("open", rank, bytes, route).in_scope(|| {
            self.check(mode, path, data.len())?;
            started.open(self, target).map_err(|error| started.abandon(error))
        })?;
        started.times.open = began.elapsed();

        let (comm, on_progress) = (&self.comm, &mut self.on_progress);
        let (file, backlog) = (&started.file, started.backlog.as_mut());
        let progress = Progress { done: 0, total: bytes };
        let mut transfer = Transfer { comm, data, file, backlog, progress, on_progress };
        transfer.advance(0);
        let transferring = Instant::now();
        debug_span!("transfer", rank, bytes, route).in_scope(|| {
            transfer.move_directly(&self.declared.direct)?;
            match self.exchange.as_mut().filter(|_| aggregates) {
                Some(exchange) => exchange.run(&self.declared.aggregated, transfer),
                None => transfer.move_directly(&self.declared.aggregated),
            }
        })?;
        started.times.transfer = transferring.elapsed();
        started.sync();
        started.times.total = began.elapsed();
        Ok(started)
    }

    /// Collective. Finds all bad arguments, before any file is touched.
    fn check(&mut self, mode: Mode, path: &Path, given: u64) -> Result<()> {
        let (comm, declared) = (&self.comm, self.declared.bytes);
        let must_check_overlap = mode != Mode::Read && !self.is_disjoint;
        let direct = self.declared.direct.iter().filter(|_| must_check_overlap);
        let fault = match direct.filter_map(|placed| placed.pattern.own_overlap()).min() {
            _ if given != declared => Some(Fault::Length { given, declared }),
            overlap => overlap.map(|offset| Fault::Overlap { ranks: [comm.rank(); 2], offset }),
        };
        agree_on(comm, call_on(mode.name(), path).same("plan", self.id), path, fault)?;
        if must_check_overlap {
            self.refuse_overlap().map_err(|error| Error::agreed(&self.comm, error, path))?;
            self.is_disjoint = true;
        }
        Ok(())
    }

    /// Collective. Each rank searches the domains of its seats for a byte that is declared twice.
    /// The direct pieces are sent to it for this search alone, and are not kept.
    fn refuse_overlap(&self) -> Result<(), hpc_comm::Error> {
        const NAME: &str = "the search for overlapping writes";
        collective(&self.comm, NAME, async |ctx| {
            let aggregated = self.exchange.as_ref().map_or(&[][..], |exchange| &exchange.claims);
            let mut all = Vec::new();
            if self.report.direct_bytes > 0 {
                all = self.owners.deliver(&self.comm, &self.channel, &self.declared.direct).await;
                all.extend_from_slice(aggregated);
            }
            let claims = if all.is_empty() { aggregated } else { &all };
            let owned = self.owners.domains_of(self.comm.rank());
            let overlap =
                Rounds::new(&owned, claims).find_map(|round| coverage::overlap(&round, claims));
            let fault = overlap.map(|(offset, ranks)| Fault::Overlap { ranks, offset });
            ctx.agree(&Signature::new(NAME).failing_with(fault.as_ref())).await
        })
    }
}
