//! The calls that wait, and that move a long message straight from or to the caller's slice.
//!
//! The transport holds such a slice only inside [`Matcher::block_on`]. A wait on MPI cannot fail, and a
//! panic ends the job before it unwinds past the borrow. The other back ends touch the memory only
//! during `send` and `test`, so there a failed wait may leave early.
#![allow(unsafe_code)]

use std::pin::pin;
use std::rc::Rc;

use super::label::{Envelope, Route};
use super::matcher::{Accepted, Matcher, Pattern};
use super::peer::Peer;
use super::room::Room;
use super::sending::{Announced, Outgoing};
use crate::base::error::Result;
use crate::base::future::{poll_once, until};
use crate::net::endpoint::EndJobOnPanic;
use crate::net::transfer::Pieces;
use crate::progress::wait::Interruptible;

impl Matcher {
    #[inline(never)]
    fn block_on<R>(&self, what: &'static str, future: impl Future<Output = R>) -> Result<R> {
        let mut future = pin!(future);
        let wait = || self.wait_on(what, || poll_once(future.as_mut()));
        EndJobOnPanic::guard(&self.waiter.endpoint, what, wait)
    }

    /// A further wait of a call, which no failure in an epoch ends.
    #[inline]
    fn wait_on<R>(&self, what: &'static str, mut poll: impl FnMut() -> Option<R>) -> Result<R> {
        match poll() {
            Some(value) => Ok(value),
            None => self.state().within_call(|| self.waiter.wait(what, Interruptible::No, poll)),
        }
    }

    async fn send_long(&self, peer: &Peer, message: Outgoing<'_>, announced: Announced) {
        let (topic, place) = (message.label.topic(), &announced.place);
        let Route::Transport(tag, _) = announced.route else {
            return self.send_pieces(peer, topic, place, message.bytes).await;
        };
        let carrier = &self.waiter.endpoint.carrier;
        // SAFETY: see the module's comment.
        let mut pieces = unsafe { Pieces::send(carrier, peer.address, tag, message.bytes, true) };
        self.complete_send(peer, (topic, tag), place, || pieces.test(&*carrier.transport)).await;
    }

    async fn receive_rest(self: &Rc<Self>, accepted: Accepted, room: &mut dyn Room) -> Envelope {
        let Accepted { envelope, rest: Some((peer, route)) } = accepted else {
            return accepted.envelope;
        };
        let into = room.for_elements(envelope.len).ok().expect("the message was accepted");
        match route {
            Route::Pieces(number) => self.receive_pieces(&peer, number, into).await,
            Route::Transport(_, serial) if self.is_prefetched(&peer, serial) => {
                self.receive_prefetched(&peer, serial, into).await;
            }
            Route::Transport(tag, _) => {
                let carrier = &self.waiter.endpoint.carrier;
                // SAFETY: see the module's comment. The sender has announced this length.
                let mut pieces = unsafe { Pieces::receive(carrier, peer.address, tag, into) };
                self.complete_receive(&peer, || pieces.test(&*carrier.transport)).await;
            }
        }
        envelope
    }

    #[inline]
    fn poll_receive(
        self: &Rc<Self>,
        pattern: &Pattern,
        room: &mut dyn Room,
    ) -> Option<Result<Accepted>> {
        let found = self.next_to_take(pattern, |peer, label, bytes| {
            let accepted = self.accept((pattern.rank, &mut *room), peer, label, bytes);
            let is_taken = accepted.is_ok();
            (accepted, is_taken)
        });
        if found.is_none() {
            self.note_awaited(pattern);
        }
        found
    }

    pub fn send(&self, peer: &Rc<Peer>, message: Outgoing<'_>) -> Result<()> {
        let _call = self.waiter.time_call("send");
        self.waiter.wait("send", Interruptible::No, || self.has_room(peer, message))?;
        if let Some(announced) = self.start_send(peer, message) {
            self.block_on("send", self.send_long(peer, message, announced))?;
        }
        self.wait_on("send", || self.has_reached(peer))
    }

    pub fn receive(self: &Rc<Self>, pattern: &Pattern, room: &mut dyn Room) -> Result<Envelope> {
        let _call = self.waiter.time_call("recv");
        let poll = || self.poll_receive(pattern, room);
        match self.waiter.wait("recv", Interruptible::Yes, poll)?? {
            Accepted { envelope, rest: None } => Ok(envelope),
            accepted => self.block_on("recv", self.receive_rest(accepted, room)),
        }
    }

    /// A send and a receive at once.
    pub fn exchange(
        self: &Rc<Self>,
        (peer, message): (&Rc<Peer>, Outgoing<'_>),
        pattern: &Pattern,
        room: &mut dyn Room,
    ) -> Result<Envelope> {
        self.waiter.wait("send", Interruptible::No, || self.has_room(peer, message))?;
        let received = match self.start_send(peer, message) {
            None => self.receive(pattern, room),
            Some(announced) => {
                let receive = async {
                    let interruption = || self.state().check_interruption().err().map(Err);
                    let accepted = until(|| self.poll_receive(pattern, room).or_else(interruption));
                    Ok(self.receive_rest(accepted.await?, room).await)
                };
                self.block_on("sendrecv", join(self.send_long(peer, message, announced), receive))?
            }
        };
        self.wait_on("send", || self.has_reached(peer)).and(received)
    }

    fn poll_probe(self: &Rc<Self>, pattern: &Pattern) -> Option<Envelope> {
        let found =
            self.next(pattern, |_, label, bytes| (label.open(bytes).envelope(label), false));
        if found.is_none() {
            self.note_awaited(pattern);
        }
        found
    }

    pub fn probe(self: &Rc<Self>, pattern: &Pattern) -> Result<Envelope> {
        self.waiter.wait("probe", Interruptible::Yes, || self.poll_probe(pattern))
    }

    pub fn try_probe(self: &Rc<Self>, pattern: &Pattern) -> Result<Option<Envelope>> {
        self.waiter.poll("iprobe", || self.poll_probe(pattern))
    }
}

/// Runs both futures, and returns the second's output once both have ended.
async fn join<R>(first: impl Future<Output = ()>, second: impl Future<Output = R>) -> R {
    let (mut first, mut second, mut ended) = (pin!(first), pin!(second), (None, None));
    until(|| {
        ended.0 = ended.0.or_else(|| poll_once(first.as_mut()));
        ended.1 = ended.1.take().or_else(|| poll_once(second.as_mut()));
        ended.0.and_then(|()| ended.1.take())
    })
    .await
}
