//! Builds a plan: sums up the ranks' extents, elects aggregators and makes their buffers.

use std::ops::Range;
use std::path::Path;

use hpc_comm::Comm;
use hpc_comm::internal::collective::{CollectiveCtx, Signature, collective};
use hpc_comm::internal::errors::agreed;
use hpc_comm::internal::progress::time_call;
use hpc_comm::internal::window::{ByteWindow, RmaRoute};
use serde::{Deserialize, Serialize};

use super::owners::{Decision, DomainOwners, concatenate};
use super::{Aggregator, Plan, Report};
use crate::error::{Error, Fault, Result};
use crate::layout::{Claim, Declared, Domains, OwnDomains};
use crate::placement::{Site, Topology};
use crate::transfer::{Buffers, Exchange, Worker, reads_of};
use crate::{Config, Extent};

const NAME: &str = "Plan::new";

/// The extents of some ranks, in sum.
#[derive(Serialize, Deserialize)]
struct Totals {
    span: Option<Range<u64>>,
    bytes: u64,
    direct_bytes: u64,
    /// The system calls that would read the other bytes without aggregators.
    reads: u64,
    has_short_pieces: bool,
    /// The plan's id, which the lowest rank picks. As bytes it always encodes to the same length,
    /// so that traffic counts repeat from run to run.
    id: [u8; 8],
}

impl Totals {
    fn of(comm: &Comm, declared: &Declared) -> Self {
        let direct_bytes = declared.direct.iter().map(|placed| placed.pattern.bytes()).sum();
        // A rank's count of messages serves as the id: it grows from one plan to the next, unless
        // the rank is alone, and then no other can disagree with it.
        let id = comm.traffic().messages_sent.to_le_bytes();
        let reads = declared.aggregated.iter().map(|p| reads_of(comm, &p.pattern)).sum();
        let Declared { bytes, has_short_pieces, .. } = *declared;
        Self { span: declared.span(), bytes, direct_bytes, reads, has_short_pieces, id }
    }

    fn merge(self, other: Self) -> Self {
        let spans = [self.span, other.span].into_iter().flatten();
        Self {
            span: spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)),
            bytes: self.bytes.saturating_add(other.bytes),
            direct_bytes: self.direct_bytes.saturating_add(other.direct_bytes),
            reads: self.reads.saturating_add(other.reads),
            has_short_pieces: self.has_short_pieces || other.has_short_pieces,
            id: self.id,
        }
    }
}

impl Plan {
    /// Plans for this rank's `extents`, which may be none and in any order.
    ///
    /// Collective: all ranks must pass the same `config`. Each gets its part of the plan, or all
    /// get the same error.
    ///
    /// The topology is the `Comm`'s nodes, under the switches in `SLURM_TOPOLOGY_ADDR` if that is
    /// set. Extents may overlap as long as the plan is only used to read.
    pub fn new(comm: &Comm, config: &Config, extents: &[Extent]) -> Result<Self> {
        make(comm, config, extents, None)
    }

    /// Plans for this rank's `extents` as [`Plan::new`] does, but places the aggregators on the
    /// network that `topology` describes.
    ///
    /// Collective: all ranks must pass the same `config`. Only rank 0's `topology` is used.
    pub fn with_topology(
        comm: &Comm,
        config: &Config,
        extents: &[Extent],
        topology: impl Topology,
    ) -> Result<Self> {
        make(comm, config, extents, Some(&topology))
    }
}

pub(crate) fn make(
    comm: &Comm,
    config: &Config,
    extents: &[Extent],
    topology: Option<&dyn Topology>,
) -> Result<Plan> {
    let _call = time_call(comm, "Plan::new");
    build(comm, config, extents, topology, true)
}

/// A plan that only reads, and so has no aggregators unless its reads use them.
pub(crate) fn make_for_reading(comm: &Comm, config: &Config, extents: &[Extent]) -> Result<Plan> {
    build(comm, config, extents, None, false)
}

fn build(
    comm: &Comm,
    config: &Config,
    extents: &[Extent],
    topology: Option<&dyn Topology>,
    may_write: bool,
) -> Result<Plan> {
    let declare = |()| Declared::new(extents, config.domain_size(comm), config.direct_rule(comm));
    let declared = config.check().and_then(declare).map_err(Fault::Plan);
    let call = config.same_in(Signature::new(NAME)).failing_with(declared.as_ref().err());
    let declared = declared.unwrap_or_default();
    let (rank, bytes) = (comm.rank(), declared.bytes);
    let _span = tracing::debug_span!("plan", rank, bytes, route = "messages").entered();

    let restore = |error| Error::agreed(comm, error, Path::new(""));
    let sum_up = async |ctx: &mut CollectiveCtx<'_>| {
        let channel = ctx.open_channel();
        Ok((channel, ctx.fold_value(&call, &Totals::of(comm, &declared), Totals::merge).await?))
    };
    let (channel, totals) = collective(comm, NAME, sum_up).map_err(restore)?;
    let Totals { span, bytes, direct_bytes, reads, has_short_pieces, id } = totals;
    if bytes == u64::MAX {
        let cause = "the extents of all ranks hold 2^64 bytes or more".to_owned();
        return Err(agreed(comm, Error::Plan { rank: 0, cause }, None));
    }
    let mean_read = (bytes - direct_bytes).checked_div(reads);
    let aggregates_reads =
        mean_read.is_some_and(|mean| !config.reads_directly(mean, has_short_pieces));
    let (span, domain_size) = (span.unwrap_or_default(), config.domain_size(comm));
    let domains = Domains::new(domain_size, config.most_aggregators(comm), &span);
    let mut plan = Plan {
        comm: comm.clone(),
        id: u64::from_le_bytes(id),
        config: config.clone(),
        declared,
        owners: DomainOwners::new(domains, comm.size()),
        channel,
        exchange: None,
        report: Report {
            strategy: config.strategy,
            domain_size,
            file_len: span.end,
            bytes,
            direct_bytes,
            aggregates_reads,
            busiest_link_bytes: 0,
            aggregators: Vec::new(),
        },
        is_disjoint: false,
        on_progress: Box::new(|_| {}),
        hook: Default::default(),
    };
    if bytes > direct_bytes && (may_write || aggregates_reads) {
        add_aggregators(&mut plan, &span, topology).map_err(restore)?;
    }
    if config.dev_null && may_write && rank == 0 {
        // Not through `tracing`: a user without a subscriber must learn of this too.
        eprintln!("warning: TAPIOCA_DEVNULL (Config::dev_null) is on, so nothing will be written");
    }
    Ok(plan)
}

/// Collective. Elects the aggregators, which then get their claims, buffers and threads.
fn add_aggregators(
    plan: &mut Plan,
    span: &Range<u64>,
    topology: Option<&dyn Topology>,
) -> Result<(), hpc_comm::Error> {
    let Plan { comm, config, declared, owners, channel, report, .. } = plan;
    let (contributions, owned, claims) = collective(comm, NAME, async |ctx| {
        let patterns = &declared.aggregated;
        let (decision, contributions) =
            owners.elect(ctx, channel, config, topology, patterns).await?;
        let claims = owners.deliver(comm, channel, patterns).await;
        let mut owned = owners.domains_of(comm.rank());
        owned.seats.retain(|seat| decision.sites.contains_key(seat));
        let own = (!owned.seats.is_empty()).then(|| describe(comm, &decision, &owned, &claims));
        let own = Vec::from_iter(own);
        report.aggregators = ctx.fold_value(&Signature::new(NAME), &own, concatenate).await?;
        report.aggregators.sort_by_key(|aggregator| aggregator.rank);
        report.busiest_link_bytes = decision.busiest_link_bytes;
        Ok::<_, hpc_comm::Error>((contributions, owned, claims))
    })?;

    let buffers = Buffers::new(owners.domains, span, if config.pipelining { 2 } else { 1 });
    let len = if claims.is_empty() { 0 } else { buffers.window_len() };
    let worker = (len > 0 && config.pipelining).then(|| Worker::new(comm, "hpc-aggregator"));
    let worker = worker.transpose().map_err(|error| format!("it cannot start a thread: {error}"));
    let call =
        Signature::new(NAME).failing_as(hpc_comm::ErrorKind::Unavailable, worker.as_ref().err());
    // Between nodes a domain's pieces travel packed, so MPI need not know of the window.
    let window = ByteWindow::new(comm, &call, len, None, Some(RmaRoute::Messages), |_, _, _| {})?;
    plan.exchange = Some(Exchange {
        window,
        channel: channel.clone(),
        buffers,
        contributions,
        owned,
        claims: claims.into(),
        worker: worker.unwrap_or_default(),
        calls: 0,
    });
    Ok(())
}

/// This rank's line of the report.
fn describe(comm: &Comm, decision: &Decision, owned: &OwnDomains, claims: &[Claim]) -> Aggregator {
    let over_seats = |cost: fn(&Site) -> u64| {
        owned.seats.iter().map(|seat| cost(&decision.sites[seat].1)).fold(0, u64::saturating_add)
    };
    let is_off_node = |claim: &&Claim| comm.node_of(claim.rank) != Some(comm.node());
    Aggregator {
        rank: comm.rank(),
        node: comm.node(),
        rounds: owned.rounds(claims),
        contributors: claims.chunk_by(|a, b| a.rank == b.rank).count(),
        bytes: claims.iter().map(|claim| claim.bytes).sum(),
        bytes_off_node: claims.iter().filter(is_off_node).map(|claim| claim.bytes).sum(),
        gather_hop_bytes: over_seats(|site| site.gather_hop_bytes),
        storage_hop_bytes: over_seats(|site| site.storage_hop_bytes),
    }
}
