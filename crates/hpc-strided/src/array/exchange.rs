//! Carries ghost cells between neighbours: one message each way, and no collective.
//!
//! Values are packed when an update starts, so the block is free to change while they travel. A rank
//! that starts an update has heard from its neighbours in the last one, and they had then finished
//! the one before. So a link never holds back the start of an update.

use std::collections::BTreeMap;
use std::ops::Range;

use hpc_comm::Comm;
use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::channel::Channel;
use hpc_comm::internal::collective::{Signature, collective};
use hpc_comm::internal::link::{self, LinkRx, LinkTx, Mail, REVIEW_PERIOD};
use hpc_comm::internal::progress;
use hpc_comm::internal::ranks::shm_groups;
use hpc_comm::internal::window::failed_epochs;
use tracing::Span;
use tracing::field::Empty;

use super::layout::{Repeat, Traffic};
use crate::copy::Plan;
use crate::error::{Error, Result};
use crate::section::Section;

struct Neighbour {
    traffic: Traffic,
    tx: LinkTx,
    rx: LinkRx,
    is_awaited: bool,
}

pub(super) struct Exchange {
    comm: Comm,
    channel: Channel,
    /// Of one element.
    size: usize,
    /// In rank order.
    neighbours: Vec<Neighbour>,
    /// The ghosts that wrap around to this rank itself, and their values during an update.
    own: (Traffic, Buffer),
    repeats: Vec<Repeat>,
    updates: u64,
    is_in_flight: bool,
    /// A neighbour may have missed the update that failed, and would pair it with its next one.
    has_failed: bool,
    /// The count of failed epochs when the last update started.
    failed_epochs: u64,
}

fn bytes_of(sections: &[Section], size: usize) -> usize {
    sections.iter().map(Section::len).sum::<usize>() * size
}

fn span(plan: &Plan, size: usize) -> Range<usize> {
    plan.remote().start * size..plan.remote().end * size
}

fn pack(sections: &[Section], size: usize, stored: &[u8], mut packed: &mut [u8]) {
    for plan in sections.iter().map(Section::plan) {
        plan.get(size, stored[span(plan, size)].into(), packed);
        packed = &mut packed[plan.len() * size..];
    }
}

fn unpack(sections: &[Section], size: usize, stored: &mut [u8], mut packed: &[u8]) {
    for plan in sections.iter().map(Section::plan) {
        plan.put(size, None, (&mut stored[span(plan, size)]).into(), packed);
        packed = &packed[plan.len() * size..];
    }
}

fn repeat(Repeat { from, to }: &Repeat, size: usize, stored: &mut [u8]) {
    let mut packed = Buffer::with_len(from.len() * size);
    pack(std::slice::from_ref(from), size, stored, &mut packed);
    unpack(std::slice::from_ref(to), size, stored, &packed);
}

impl Exchange {
    /// Collective.
    pub fn new(
        comm: &Comm,
        size: usize,
        mut traffic: BTreeMap<usize, Traffic>,
        repeats: Vec<Repeat>,
    ) -> Result<Self> {
        const NAME: &str = "the linking of ghost cells";
        let own = (traffic.remove(&comm.rank()).unwrap_or_default(), Buffer::new());
        collective(comm, NAME, async |ctx| {
            let channel = ctx.open_channel();
            ctx.agree(&Signature::new(NAME)).await?;
            let size_from = |(&peer, t): (_, &Traffic)| (peer, Some(bytes_of(&t.incoming, size)));
            let sources = traffic.iter().map(size_from).collect();
            let peers = Vec::from_iter(traffic.keys().copied());
            let (txs, rxs) = link::connect(shm_groups(comm), &channel, &sources, &peers).await;
            assert!(txs.iter().map(|tx| tx.dest).eq(peers), "neighbourhood is mutual");
            let neighbours = (traffic.into_values().zip(txs).zip(rxs))
                .map(|((traffic, tx), rx)| Neighbour { traffic, tx, rx, is_awaited: false })
                .collect();
            Ok(Self {
                comm: comm.clone(),
                channel,
                size,
                neighbours,
                own,
                repeats,
                updates: 0,
                is_in_flight: false,
                has_failed: false,
                failed_epochs: 0,
            })
        })
    }

    /// Collective. Makes a first update, in which the links get their shm buffers. Later updates on
    /// a node then finish even while the neighbour is in an MPI call of its own.
    pub fn warm_up(&mut self, stored: &mut [u8]) -> Result<()> {
        self.send(stored)?;
        self.finish(stored)?;
        Ok(self.comm.barrier()?)
    }

    /// Starts an update, and returns the span that lasts as long.
    pub fn start(&mut self, stored: &mut [u8]) -> Result<Span> {
        let span = tracing::debug_span!(
            "ghost update",
            rank = self.comm.rank(),
            bytes = Empty,
            route = Empty
        );
        span.in_scope(|| self.send(stored))?;
        if !span.is_disabled() {
            let links = || self.neighbours.iter().map(|neighbour| &neighbour.tx);
            span.record("bytes", links().map(|link| link.draft.len).sum::<usize>());
            span.record("route", link::route(links()));
        }
        Ok(span)
    }

    fn send(&mut self, stored: &mut [u8]) -> Result<()> {
        let failed_before = std::mem::replace(&mut self.failed_epochs, failed_epochs(&self.comm));
        self.has_failed |= self.is_in_flight && failed_before != self.failed_epochs;
        if self.has_failed {
            let message = "an earlier ghost update of this array failed, so its ranks may be out \
                           of step: go on with a copy from `redistribute`";
            return Err(Error::InvalidArgument(message.to_owned()));
        }
        if self.is_in_flight {
            self.finish(stored)?;
        }
        progress::tick(&self.comm).inspect_err(|_| self.has_failed = true)?;
        (self.updates, self.is_in_flight) = (self.updates + 1, true);
        for Neighbour { traffic: Traffic { outgoing, .. }, tx, rx, is_awaited } in
            &mut self.neighbours
        {
            if self.updates.is_multiple_of(REVIEW_PERIOD) {
                _ = (tx.review(), rx.review());
            }
            tx.open()
                .fill(bytes_of(outgoing, self.size), |to| pack(outgoing, self.size, stored, to));
            *is_awaited = tx.try_send(self.updates, false);
            assert!(*is_awaited, "a neighbour is never two updates behind");
        }
        let (own, packed) = &mut self.own;
        packed.resize(bytes_of(&own.outgoing, self.size));
        pack(&own.outgoing, self.size, stored, packed);
        Ok(())
    }

    pub fn poll(&mut self, stored: &mut [u8]) -> Option<()> {
        let (own, packed) = &mut self.own;
        if !packed.is_empty() {
            unpack(&own.incoming, self.size, stored, packed);
            packed.resize(0);
        }
        while let Some(Mail::Data(source, data)) = Mail::take(&self.channel) {
            let index = self.neighbours.partition_point(|neighbour| neighbour.rx.source < source);
            self.neighbours[index].rx.deliver(data);
        }
        let mut has_all = true;
        for Neighbour { traffic, rx, is_awaited, .. } in &mut self.neighbours {
            if *is_awaited && rx.poll(self.updates) {
                unpack(&traffic.incoming, self.size, stored, rx.message().0);
                rx.release();
                *is_awaited = false;
            } else if *is_awaited {
                rx.note_awaited();
                has_all = false;
            }
        }
        let is_done = self.channel.is_flushed() && has_all;
        if std::mem::replace(&mut self.is_in_flight, !is_done) && is_done {
            self.repeats.iter().for_each(|copy| repeat(copy, self.size, stored));
        }
        is_done.then_some(())
    }

    pub fn test(&mut self, stored: &mut [u8]) -> Result<bool> {
        let outcome = progress::poll(&self.comm.clone(), || self.poll(stored));
        self.has_failed |= outcome.is_err();
        Ok(outcome?.is_some())
    }

    pub fn finish(&mut self, stored: &mut [u8]) -> Result<()> {
        let outcome = progress::wait(&self.comm.clone(), "a ghost update", || self.poll(stored));
        self.has_failed |= outcome.is_err();
        Ok(outcome?)
    }
}
