//! An aggregator's side of its rounds.
//!
//! To write, it invites the ranks to fill a buffer, and writes the buffer once all have replied. To
//! read, it fills the buffer from the file, and then invites the ranks to take their bytes. Each
//! buffer takes the next domain as soon as it is free.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use hpc_comm::Comm;
use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::progress;
use hpc_comm::internal::window::Route;
use tracing::Span;

use super::Result;
use super::context::EpochCtx;
use super::copy::{Stores, gather, scatter};
use super::messages::{Invitation, RoundMessage};
use super::worker::{Pending, Worker};
use crate::layout::{Claim, OwnDomains, Part, Round, Rounds, coverage};

/// A round that has a buffer.
struct Active {
    round: Arc<Round>,
    span: Span,
    /// The ranks that owe a reply, each with the indices of its parts.
    invited: BTreeMap<usize, Range<usize>>,
    /// `None` while the buffer is open to the ranks.
    io: Option<Pending>,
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
            io.take_if(|io| io.poll(comm)).is_some()
        })
    }

    /// Gives `buffer` to the next domain, if there is one.
    pub fn start_round(&mut self, ctx: &mut EpochCtx<'_, '_>, buffer: usize) -> Result {
        self.active[buffer] = None;
        let Some(round) = self.rounds.next() else { return Ok(()) };
        let (rank, bytes, domain) = (ctx.epoch.comm().rank(), round.bytes, round.domain);
        let span = tracing::debug_span!("round", rank, bytes, route = "aggregated", domain);
        let (round, invited) = (Arc::new(round), BTreeMap::new());
        self.active[buffer] = Some(Active { round, span, invited, io: None });
        match ctx.transfer.data.is_source() {
            true => self.invite(ctx, buffer),
            false => self.start_io(ctx, buffer),
        }
    }

    /// Goes on once the I/O of `buffer` has ended.
    pub fn after_io(&mut self, ctx: &mut EpochCtx<'_, '_>, buffer: usize) -> Result {
        match ctx.transfer.data.is_source() {
            true => self.start_round(ctx, buffer),
            false => self.invite(ctx, buffer),
        }
    }

    /// Opens `buffer` to the ranks that have bytes in its domain. In a read, those that do not
    /// share memory with this rank get their bytes with the invitation.
    fn invite(&mut self, ctx: &mut EpochCtx<'_, '_>, buffer: usize) -> Result {
        let Active { round, span, invited, .. } = self.active[buffer].as_mut().expect(IN_USE);
        let (_entered, claims, epoch) = (span.enter(), self.claims, ctx.epoch);
        let mut end = 0;
        for parts in round.parts.chunk_by(|a, b| claims[a.claim].rank == claims[b.claim].rank) {
            let peer = claims[parts[0].claim].rank;
            invited.insert(peer, end..end + parts.len());
            end += parts.len();
            let mut payload = Buffer::new();
            if !ctx.transfer.data.is_source() && epoch.route(peer) != Route::Direct {
                payload = Buffer::with_len(parts.iter().map(len).sum());
                let place = ctx.buffers.place(buffer, &round.hull);
                epoch.read(epoch.comm().rank(), place, |from| {
                    let (mut rest, from) = (&mut payload[..], from.whole());
                    for part in parts {
                        let packed = rest.split_off_mut(..len(part)).expect("it holds all parts");
                        let pattern = &claims[part.claim].pattern;
                        gather(pattern, part.positions.clone(), packed, round.hull.start, from);
                    }
                })?;
            }
            let patterns = parts.iter().map(|part| claims[part.claim].index).collect();
            let invitation = Invitation { domain: round.domain, buffer, patterns, payload };
            ctx.messages.send(peer, RoundMessage::Invitation(invitation));
        }
        Ok(())
    }

    /// Unpacks what `peer` has sent, if anything, and goes on if its reply was the last.
    pub fn take_reply(
        &mut self,
        ctx: &mut EpochCtx<'_, '_>,
        peer: usize,
        buffer: usize,
        payload: &[u8],
    ) -> Result {
        let Active { round, invited, .. } = self.active[buffer].as_mut().expect(IN_USE);
        let parts = &round.parts[invited.remove(&peer).expect("only invited ranks reply")];
        if !payload.is_empty() {
            let (epoch, place) = (ctx.epoch, ctx.buffers.place(buffer, &round.hull));
            epoch.write(epoch.comm().rank(), place, |to| {
                let (mut rest, to) = (payload, to.whole());
                for part in parts {
                    let packed = rest.split_off(..len(part)).expect("it holds all parts");
                    let pattern = &self.claims[part.claim].pattern;
                    let (positions, base) = (part.positions.clone(), round.hull.start);
                    scatter(pattern, positions, packed, base, to, Stores::Cached);
                }
            })?;
        }
        match (invited.is_empty(), ctx.transfer.data.is_source()) {
            (false, _) => Ok(()),
            (true, true) => self.start_io(ctx, buffer),
            (true, false) => self.start_round(ctx, buffer),
        }
    }

    /// Writes `buffer` to the file or fills it from there, on a thread if there is one.
    fn start_io(&mut self, ctx: &mut EpochCtx<'_, '_>, buffer: usize) -> Result {
        let active = self.active[buffer].as_mut().expect(IN_USE);
        let (comm, place) = (ctx.epoch.comm(), ctx.buffers.place(buffer, &active.round.hull));
        let lease = || ctx.epoch.try_lease(place.clone());
        let mut lease = progress::wait(comm, "an aggregator's own buffer", lease)?;
        let (rank, bytes) = (comm.rank(), active.round.bytes);
        let span =
            tracing::debug_span!(parent: &active.span, "io", rank, bytes, route = "aggregated");
        let (round, claims) = (Arc::clone(&active.round), Arc::clone(self.claims));
        let (file, base) = (Arc::clone(ctx.transfer.file), round.hull.start);
        let inside = move |run: &Range<u64>| (run.start - base) as usize..(run.end - base) as usize;

        let work: Box<dyn FnOnce() + Send> = if ctx.transfer.data.is_source() {
            let write = move |bytes: &[u8]| {
                let write = |run: Range<u64>| file.write(run.start, &bytes[inside(&run)]);
                span.in_scope(|| coverage::runs_to_write(&round, &claims, write));
            };
            if let Some(backlog) = &mut ctx.transfer.backlog {
                active.io = Some(Pending::DONE);
                return backlog.write(&lease, write);
            }
            Box::new(move || write(&lease))
        } else {
            Box::new(move || {
                let read = |run: Range<u64>| file.read(run.start, &mut lease[inside(&run)]);
                span.in_scope(|| coverage::runs_to_read(&round, &claims, read));
            })
        };
        let _files = progress::time_files(comm);
        active.io = Some(match self.worker {
            Some(worker) => worker.submit(comm, work),
            None => {
                work();
                Pending::DONE
            }
        });
        Ok(())
    }
}
