//! The steps of a round on one rank. All of its state is here, and none in a [`Round`](crate::Round).

use hpc_comm::Comm;
use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::link::Mail;
use hpc_comm::internal::progress;
use tracing::Span;
use tracing::field::Empty;

use crate::declare::Links;
use crate::error::Result;
use crate::links::{Context, Inbound, Order, Outbound, RoundStats};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// The last round has finished, though its messages may not have been let go of.
    Finished,
    /// Some buffers may have been sent, but not all.
    Sending,
    Receiving,
}

/// What the user is to be handed next.
#[derive(Clone, Copy)]
pub(crate) enum Event {
    /// The position of a message.
    Message(usize),
    Fault,
    End,
}

pub(crate) struct Exchange {
    pub context: Context,
    pub outbound: Outbound,
    pub inbound: Inbound,
    phase: Phase,
    /// Lasts from a round's first send to its end.
    span: Span,
}

impl Exchange {
    pub fn new(comm: &Comm, links: Links, is_discovered: bool) -> Self {
        let Links { channel, sending, receiving } = links;
        let (counts, faults) = (RoundStats::default(), Vec::new());
        Self {
            context: Context { comm: comm.clone(), channel, is_discovered, counts, faults },
            outbound: Outbound::new(sending),
            inbound: Inbound::new(receiving),
            phase: Phase::Finished,
            span: Span::none(),
        }
    }

    pub fn is_sending(&self) -> bool {
        self.phase == Phase::Sending
    }

    /// The wait loop, inside the round's span.
    #[inline]
    pub fn wait<R>(
        &mut self,
        comm: &Comm,
        what: &'static str,
        mut poll: impl FnMut(&mut Self) -> Option<R>,
    ) -> Result<R> {
        let _entered = (!self.span.is_none()).then(|| self.span.clone().entered());
        Ok(progress::wait(comm, what, || poll(self))?)
    }

    /// Ends the last round, if it was left early, and discards what was not read of it.
    #[inline]
    pub fn drain(&mut self, comm: &Comm) -> Result<()> {
        if self.phase == Phase::Receiving {
            self.wait(comm, "the rest of a round", |exchange| {
                exchange.collect();
                exchange.inbound.discard();
                exchange.try_finish().then_some(())
            })?;
        }
        self.inbound.discard();
        Ok(())
    }

    /// Sends the buffer at `only`, or else all that are open.
    #[inline]
    pub fn send(&mut self, comm: &Comm, only: Option<usize>) -> Result<()> {
        if self.phase != Phase::Sending {
            self.drain(comm)?;
            self.context.counts = RoundStats::default();
            self.context.faults.clear();
            self.span =
                tracing::debug_span!("round", rank = comm.rank(), bytes = Empty, route = Empty);
            self.phase = Phase::Sending;
        }
        self.wait(comm, "a send to a peer that is rounds behind", |exchange| {
            exchange.sort_mail();
            exchange.outbound.try_send(&mut exchange.context, only).then_some(())
        })
    }

    /// Once all is sent.
    #[inline]
    pub fn start_receiving(&mut self) {
        if !self.span.is_disabled() {
            self.span.record("bytes", self.context.counts.bytes_sent);
            self.span.record("route", self.outbound.route());
        }
        let round = self.outbound.round;
        if let Some(message) = self.outbound.end_round(self.context.is_discovered) {
            let rank = self.context.comm.rank();
            self.inbound.deliver(&mut self.context, rank, message);
        }
        self.inbound.start(&mut self.context, round);
        self.phase = Phase::Receiving;
        // Rounds in shared memory need no buffers, so the pool would keep those of a huge one.
        Buffer::age_pool();
    }

    /// For use inside a poll.
    #[inline]
    pub fn poll_event(&mut self, order: Order) -> Option<Event> {
        let mut next = self.inbound.next(order);
        if next.is_none() {
            self.collect();
            next = self.inbound.next(order);
        }
        match next {
            _ if !self.context.faults.is_empty() => Some(Event::Fault),
            Some(position) => Some(Event::Message(position)),
            None => self.try_finish().then_some(Event::End),
        }
    }

    /// For use inside a poll: whether the round has finished. Its messages stay.
    pub fn poll_end(&mut self) -> bool {
        self.collect();
        self.try_finish()
    }

    /// Waits until the round has finished. Its messages stay.
    #[inline]
    pub fn wait_for_end(&mut self, comm: &Comm, what: &'static str) -> Result<()> {
        self.wait(comm, what, |exchange| exchange.poll_end().then_some(()))
    }

    #[inline]
    fn collect(&mut self) {
        if !self.inbound.is_complete() {
            self.inbound.check_nbx();
            self.sort_mail();
            self.inbound.watch(&mut self.context);
        }
    }

    #[inline]
    fn sort_mail(&mut self) {
        while let Some(mail) = Mail::take(&self.context.channel) {
            match mail {
                Mail::Credit(dest) => self.outbound.credit(dest),
                Mail::Data(source, data) => self.inbound.deliver(&mut self.context, source, data),
            }
        }
    }

    /// A round has finished once no peer needs this rank for it.
    #[inline]
    fn try_finish(&mut self) -> bool {
        if !self.inbound.is_complete() {
            self.inbound.note_awaited();
            return false;
        }
        let is_flushed = self.context.channel.is_flushed();
        if is_flushed && self.phase == Phase::Receiving {
            self.outbound.count_round();
            (self.phase, self.span) = (Phase::Finished, Span::none());
        }
        is_flushed
    }
}
