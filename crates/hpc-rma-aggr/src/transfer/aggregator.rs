//! An aggregator's side of its rounds.
//!
//! To write, it invites the ranks to fill a buffer, and writes the buffer once all have replied. To
//! read, it fills the buffer from the file, and then invites the ranks to take their bytes. Each
//! buffer takes the next domain as soon as it is free.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::progress;
use hpc_comm::internal::window::Route;
use hpc_comm::{Comm, Error};
use tracing::Span;

use super::Transfer;
use super::context::EpochCtx;
use super::copy::{Stores, gather, scatter};
use super::messages::{Invitation, Reply, RoundMessage};
use super::worker::{Pending, Worker};
use crate::layout::{Claim, OwnDomains, Part, Round, Rounds, coverage};

/// A round that has a buffer.
struct Active {
    round: Arc<Round>,
    span: Span,
    /// The ranks that owe a reply, each with the indices of its parts.
    invited: BTreeMap<usize, Range<usize>>,
    io: Io,
}

enum Io {
    NotNow,
    Running(Pending),
    Finished,
}

pub(super) struct Aggregator<'a> {
    rounds: Rounds<'a>,
    claims: &'a Arc<[Claim]>,
    worker: Option<&'a Worker>,
    active: [Option<Active>; 2],
}

const IN_USE: &str = "only a buffer in use has replies and I/O";

fn len(part: &Part) -> usize {
    (part.positions.end - part.positions.start) as usize
}

impl<'a> Aggregator<'a> {
    pub fn new(
        owned: &'a OwnDomains,
        claims: &'a Arc<[Claim]>,
        worker: Option<&'a Worker>,
    ) -> Self {
        Self { rounds: Rounds::new(owned, claims), claims, worker, active: [None, None] }
    }

    pub fn is_done(&self) -> bool {
        self.active.iter().all(Option::is_none)
    }

    pub fn awaited(&self) -> impl Iterator<Item = usize> {
        self.active.iter().flatten().flat_map(|active| active.invited.keys().copied())
    }

    /// A poll: a buffer whose I/O has ended.
    pub fn finished_io(&mut self, comm: &Comm) -> Option<usize> {
        self.active.iter_mut().position(|active| {
            let Some(Active { io, .. }) = active else { return false };
            let has_ended = match io {
                Io::NotNow => false,
                Io::Running(pending) => pending.poll(comm),
                Io::Finished => true,
            };
            has_ended.then(|| *io = Io::NotNow).is_some()
        })
    }

    /// Gives `buffer` to the next domain, if there is one.
    pub fn start_round(
        &mut self,
        ctx: &mut EpochCtx<'_>,
        transfer: &mut Transfer<'_, '_>,
        buffer: usize,
    ) -> Result<(), Error> {
        self.active[buffer] = None;
        let Some(round) = self.rounds.next() else { return Ok(()) };
        let (rank, bytes, domain) = (ctx.epoch.comm().rank(), round.bytes, round.domain);
        let span = tracing::debug_span!("round", rank, bytes, route = "aggregated", domain);
        let (round, invited) = (Arc::new(round), BTreeMap::new());
        self.active[buffer] = Some(Active { round, span, invited, io: Io::NotNow });
        match transfer.data.is_source() {
            true => self.invite(ctx, buffer, false),
            false => self.start_io(ctx, transfer, buffer),
        }
    }

    pub fn after_io(
        &mut self,
        ctx: &mut EpochCtx<'_>,
        transfer: &mut Transfer<'_, '_>,
        buffer: usize,
    ) -> Result<(), Error> {
        match transfer.data.is_source() {
            true => self.start_round(ctx, transfer, buffer),
            false => self.invite(ctx, buffer, true),
        }
    }

    fn invite(
        &mut self,
        ctx: &mut EpochCtx<'_>,
        buffer: usize,
        has_data: bool,
    ) -> Result<(), Error> {
        let Active { round, span, invited, .. } = self.active[buffer].as_mut().expect(IN_USE);
        let (_entered, claims, epoch) = (span.enter(), self.claims, ctx.epoch);
        let mut end = 0;
        for parts in round.parts.chunk_by(|a, b| claims[a.claim].rank == claims[b.claim].rank) {
            let peer = claims[parts[0].claim].rank;
            invited.insert(peer, end..end + parts.len());
            end += parts.len();
            let mut payload = Buffer::new();
            if has_data && epoch.route(peer) != Route::Direct {
                payload = Buffer::with_len(parts.iter().map(len).sum());
                epoch.read(
                    epoch.comm().rank(),
                    ctx.buffers.place(buffer, &round.hull),
                    |from| {
                        let (mut rest, from) = (&mut payload[..], from.whole());
                        for part in parts {
                            let packed =
                                rest.split_off_mut(..len(part)).expect("it holds all parts");
                            let pattern = &claims[part.claim].pattern;
                            gather(pattern, part.positions.clone(), packed, round.hull.start, from);
                        }
                    },
                )?;
            }
            let patterns = parts.iter().map(|part| claims[part.claim].index).collect();
            let invitation = Invitation { domain: round.domain, buffer, patterns, payload };
            ctx.messages.send(peer, RoundMessage::Invitation(invitation));
        }
        Ok(())
    }

    pub fn take_reply(
        &mut self,
        ctx: &mut EpochCtx<'_>,
        transfer: &mut Transfer<'_, '_>,
        peer: usize,
        Reply { buffer, payload }: Reply,
    ) -> Result<(), Error> {
        let Active { round, invited, .. } = self.active[buffer].as_mut().expect(IN_USE);
        let parts = &round.parts[invited.remove(&peer).expect("only invited ranks reply")];
        if !payload.is_empty() {
            let (epoch, place) = (ctx.epoch, ctx.buffers.place(buffer, &round.hull));
            epoch.write(epoch.comm().rank(), place, |to| {
                let (mut rest, to) = (&payload[..], to.whole());
                for part in parts {
                    let packed = rest.split_off(..len(part)).expect("it holds all parts");
                    let pattern = &self.claims[part.claim].pattern;
                    let (positions, base) = (part.positions.clone(), round.hull.start);
                    scatter(pattern, positions, packed, base, to, Stores::Cached);
                }
            })?;
        }
        match (invited.is_empty(), transfer.data.is_source()) {
            (false, _) => Ok(()),
            (true, true) => self.start_io(ctx, transfer, buffer),
            (true, false) => self.start_round(ctx, transfer, buffer),
        }
    }

    fn start_io(
        &mut self,
        ctx: &EpochCtx<'_>,
        transfer: &mut Transfer<'_, '_>,
        buffer: usize,
    ) -> Result<(), Error> {
        let active = self.active[buffer].as_mut().expect(IN_USE);
        let (comm, place) = (ctx.epoch.comm(), ctx.buffers.place(buffer, &active.round.hull));
        let lease = || ctx.epoch.try_lease(place.clone());
        let mut lease = progress::wait(comm, "an aggregator's own buffer", lease)?;
        let (rank, bytes) = (comm.rank(), active.round.bytes);
        let span =
            tracing::debug_span!(parent: &active.span, "io", rank, bytes, route = "aggregated");
        let (round, claims) = (Arc::clone(&active.round), Arc::clone(self.claims));
        let (file, base) = (Arc::clone(transfer.file), round.hull.start);
        let inside = move |run: &Range<u64>| (run.start - base) as usize..(run.end - base) as usize;

        let work: Box<dyn FnOnce() + Send> = if transfer.data.is_source() {
            let write = move |bytes: &[u8]| {
                let write = |run: Range<u64>| file.write(run.start, &bytes[inside(&run)]);
                span.in_scope(|| coverage::runs_to_write(&round, &claims, write));
            };
            if let Some(backlog) = &mut transfer.backlog {
                active.io = Io::Finished;
                return backlog.write(&lease, write);
            }
            Box::new(move || write(&lease))
        } else {
            Box::new(move || {
                let read = |run: Range<u64>| file.read(run.start, &mut lease[inside(&run)]);
                span.in_scope(|| coverage::runs_to_read(&round, &claims, read));
            })
        };
        active.io = match self.worker {
            Some(worker) => Io::Running(worker.submit(comm, work)),
            None => {
                work();
                Io::Finished
            }
        };
        Ok(())
    }
}
